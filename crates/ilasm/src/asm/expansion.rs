//! `#include`, `#define`, `#ifdef` and `.typedef`, which Microsoft's assembler adds to the grammar. They are
//! carried out on the text before it is parsed, and each piece of the result remembers where it came from.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::encoding::decode_text;
use super::lexer::{Kind, Lexer};
use super::{Parsed, Problem, Source};

/// Of included files and macros within each other.
const MOST_NESTING: u32 = 32;
/// The most text, and the most substitutions, that they may add.
const MOST_BYTES: usize = 1 << 26;
const MOST_PIECES: usize = 1 << 22;

struct File<'s> {
    path: PathBuf,
    text: Cow<'s, str>,
    line_starts: OnceCell<Vec<usize>>,
}

/// A place in a file. All of a macro's text stands at the place where it is used.
#[derive(Clone, Copy)]
struct Origin {
    file: usize,
    offset: usize,
    is_macro: bool,
}

impl Origin {
    fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset + if self.is_macro { 0 } else { bytes }, ..self }
    }
}

pub struct Expansion<'s> {
    source: Source<'s>,
    pub text: Cow<'s, str>,
    files: Vec<File<'s>>,
    /// By their starts in `text`.
    pieces: Vec<(usize, Origin)>,
    macros: HashMap<String, Option<Rc<str>>>,
    aliases: HashMap<String, String>,
    alias_bytes: usize,
}

impl<'s> Expansion<'s> {
    pub fn of(source: &Source<'s>) -> (Self, Parsed) {
        let main = File { path: source.path.to_owned(), text: source.text.into(), line_starts: OnceCell::new() };
        let start = Origin { file: 0, offset: 0, is_macro: false };
        let (macros, aliases) = Default::default();
        let mut expansion = Self {
            source: *source,
            text: source.text.into(),
            files: vec![main],
            pieces: vec![(0, start)],
            macros,
            aliases,
            alias_bytes: 0,
        };
        if !["#define", "#i", ".typedef"].iter().any(|directive| source.text.contains(directive)) {
            return (expansion, Ok(()));
        }
        expansion.text = String::new().into();
        let result = expansion.expand(source.text, start, 0);
        (expansion, result)
    }

    /// The file, line and column of a byte of the expanded text.
    pub fn locate(&self, position: usize) -> (&Path, usize, usize) {
        let (start, origin) = self.pieces[self.pieces.partition_point(|piece| piece.0 <= position) - 1];
        let (file, offset) = (&self.files[origin.file], origin.advanced(position - start).offset);
        let starts = || [0].into_iter().chain(file.text.match_indices('\n').map(|found| found.0 + 1)).collect();
        let line_starts = file.line_starts.get_or_init(starts);
        let line = line_starts.partition_point(|&start| start <= offset);
        (&file.path, line, file.text.get(line_starts[line - 1]..offset).map_or(0, |before| before.chars().count()) + 1)
    }

    fn append(&mut self, text: &str, origin: Origin) {
        self.pieces.push((self.text.len(), origin));
        self.text.to_mut().push_str(text);
    }

    fn fail<T>(&mut self, origin: Origin, message: impl Into<String>) -> Parsed<T> {
        self.append("", origin);
        Err(Problem(self.text.len(), message.into()))
    }

    fn expand(&mut self, text: &str, origin: Origin, depth: u32) -> Parsed {
        if depth > MOST_NESTING
            || self.text.len() > self.files[0].text.len() + MOST_BYTES
            || self.pieces.len() > MOST_PIECES
        {
            return self.fail(origin, "macros or included files are nested too deeply, or make too much text");
        }
        // For each open `#ifdef`, whether its text counts; and where the text of an open `.typedef` starts.
        let (mut conditions, mut definition) = (Vec::new(), None);
        let (mut at, mut copied, mut previous) = (Lexer::at(text, 0), 0, "");
        while at.kind != Kind::End {
            let (token, here, is_active) = (at, origin.advanced(at.start), conditions.last() != Some(&false));
            let is_directive = matches!(
                token.text,
                "#define" | "#undef" | "#ifdef" | "#ifndef" | "#else" | "#endif" | "#include" | ".typedef"
            );
            let is_replaced =
                matches!(self.macros.get(token.text), Some(Some(_))) || self.aliases.contains_key(token.text);
            let before = std::mem::replace(&mut previous, token.text);
            at = at.next();
            if !(is_directive || is_active && (is_replaced || token.text == "as" && definition.is_some())) {
                continue;
            }
            if is_active {
                self.append(&text[copied..token.start], origin.advanced(copied));
            }
            let mut last = token;
            let mut operand = |kinds: &[Kind]| {
                kinds.contains(&at.kind).then(|| last = at).map(|()| std::mem::replace(&mut at, last.next()))
            };
            let needs_name = matches!(token.text, "#define" | "#undef" | "#ifdef" | "#ifndef" | "as");
            let name = match needs_name.then(|| operand(&[Kind::Word, Kind::Quoted])) {
                Some(None) => return self.fail(here, format!("`{}` needs a name", token.text)),
                name => name.flatten().map_or("", |name| name.text),
            };
            match token.text {
                "#ifdef" | "#ifndef" => {
                    conditions.push(is_active && self.macros.contains_key(name) == (token.text == "#ifdef"))
                }
                "#else" | "#endif" if conditions.pop().is_none() => return self.fail(here, "no `#ifdef` is open"),
                "#else" => conditions.push(!is_active && conditions.last() != Some(&false)),
                "#endif" => {}
                _ if !is_active => {}
                "#define" => drop(
                    self.macros.insert(name.to_owned(), operand(&[Kind::Text]).and_then(Lexer::unquoted).map(Rc::from)),
                ),
                "#undef" => drop(self.macros.remove(name)),
                "#include" => match operand(&[Kind::Text]).and_then(Lexer::unquoted) {
                    Some(file) => self.include(&file, here, depth)?,
                    None => return self.fail(here, "`#include` needs a file name in double quotes"),
                },
                ".typedef" => definition = Some(self.text.len()),
                "as" if let Some(start) = definition.take() => {
                    self.pieces.truncate(self.pieces.partition_point(|piece| piece.0 <= start));
                    self.alias_bytes += self.text.len() - start;
                    self.aliases.insert(name.to_owned(), self.text.to_mut().split_off(start));
                }
                _ => self.substitute(token.text, before, Origin { is_macro: true, ..here }, depth)?,
            }
            copied = last.start + last.text.len();
        }
        if !conditions.is_empty() || definition.is_some() {
            return self.fail(origin.advanced(text.len()), "an `#ifdef` lacks its `#endif`, or a `.typedef` its `as`");
        }
        self.append(&text[copied..], origin.advanced(copied));
        Ok(())
    }

    fn include(&mut self, name: &str, origin: Origin, depth: u32) -> Parsed {
        let path = self.files[origin.file].path.with_file_name(name);
        let text = match self.source.read(&path) {
            Ok(bytes) => decode_text(bytes) + "\n",
            Err(error) => return self.fail(origin, format!("cannot read {}: {error}", path.display())),
        };
        let known = self.files.iter().position(|file| file.path == path && file.text == text);
        let file = known.unwrap_or(self.files.len());
        self.files.extend(known.is_none().then(|| File {
            path,
            text: text.clone().into(),
            line_starts: OnceCell::new(),
        }));
        self.expand(&text, Origin { file, offset: 0, is_macro: false }, depth + 1)
    }

    fn substitute(&mut self, name: &str, before: &str, origin: Origin, depth: u32) -> Parsed {
        if let Some(Some(text)) = self.macros.get(name).cloned() {
            return self.expand(&text, origin, depth + 1);
        }
        // An alias holds the keyword that only some of its uses want.
        let alias = self.aliases.get(name).cloned().unwrap_or_default();
        let first = Lexer::at(&alias, 0);
        let drops_keyword = match first.text {
            "class" | "valuetype" => matches!(before, "class" | "valuetype"),
            "field" => before != "ldtoken",
            "method" => before != "ldtoken" && alias.contains("::"),
            _ => false,
        };
        if self.text.len() + self.alias_bytes + alias.len() > self.files[0].text.len() + MOST_BYTES {
            return self.fail(origin, "aliases make too much text");
        }
        self.append(if drops_keyword { first.next() } else { first }.rest(), origin);
        Ok(())
    }
}
