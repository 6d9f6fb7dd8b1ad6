//! The assembler. It parses by recursive descent straight into metadata rows; a first look at the
//! text numbers the classes, so that signatures can name those that come later.

mod attributes;
mod body;
mod classes;
mod encoding;
mod expansion;
mod image;
mod lexer;
mod manifest;
mod members;
mod native_types;
mod symbols;
mod syntax;
mod types;

use foldhash::{HashMap, HashMapExt};
use std::path::{Path, PathBuf};

use cilica_metadata::writer::{OWNER, Writer};
use cilica_metadata::{Table, Token};
pub use encoding::decode_text;
pub(crate) use encoding::read_file;
use expansion::Expansion;
pub(crate) use lexer::is_word_byte;
use lexer::{Kind, Lexer};

/// More errors than this are likely to follow from the first ones.
const MOST_ERRORS: usize = 50;
/// Of classes, blocks and types within each other.
const MOST_NESTING: u32 = 200;

#[derive(Clone, Copy)]
pub struct Source<'s> {
    pub text: &'s str,
    /// Errors and the PDB name it, and resources lie beside it.
    pub path: &'s Path,
    /// The file that is being made. It names the module, and the assembly if the text does not.
    pub output: &'s Path,
    pub wants_pdb: bool,
    /// If not, `#include` and resources from files are errors.
    pub reads_files: bool,
}

impl<'s> Source<'s> {
    pub fn new(text: &'s str, path: &'s Path, output: &'s Path) -> Self {
        Self { text, path, output, wants_pdb: false, reads_files: true }
    }

    fn read(&self, path: &Path) -> std::io::Result<Vec<u8>> {
        if self.reads_files { read_file(path) } else { Err(std::io::ErrorKind::PermissionDenied.into()) }
    }
}

pub struct Assembled {
    pub image: Vec<u8>,
    pub pdb: Option<Vec<u8>>,
    pub has_entry_point: bool,
}

#[derive(Debug)]
pub struct Diagnostic {
    pub file: PathBuf,
    /// Both count from one; a column counts characters.
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}:{}: error: {}", self.file.display(), self.line, self.column, self.message)
    }
}

/// A problem at a byte of the source.
struct Problem(usize, String);

type Parsed<T = ()> = Result<T, Problem>;

struct Assembler<'s> {
    source: &'s Source<'s>,
    expansion: &'s Expansion<'s>,
    at: Lexer<'s>,
    depth: u32,
    problems: Vec<Problem>,
    metadata: Writer,
    /// TypeDefs by their enclosing TypeDef, or nil, and their full name.
    classes: HashMap<(Token, String), Token>,
    /// Those whose first declaration has been parsed.
    declared: foldhash::HashSet<Token>,
    /// AssemblyRefs by name or alias; the Assembly row for its own name.
    assemblies: HashMap<String, Token>,
    /// Where each MemberRef was first written, and its signature without variable arguments.
    references: HashMap<Token, (usize, u32)>,
    /// Fields and methods by owner, name as written, and signature.
    definitions: HashMap<(Token, String, u32), Token>,
    written_names: HashMap<Token, String>,
    generics: types::Generics,
    sections: image::Sections,
    positions: symbols::Positions,
    /// The class that is being declared, or nil.
    class: Token,
    /// The row that a `.custom` would now belong to.
    attribute_owner: Token,
    entry_point: Token,
}

const GLOBALS: Token = Token::new(Table::TypeDef, 1);
const MODULE: Token = Token::new(Table::Module, 1);
const ASSEMBLY: Token = Token::new(Table::Assembly, 1);
const NIL: Token = Token(0);

/// The same text always gives the same bytes.
pub fn assemble(source: &Source<'_>) -> Result<Assembled, Vec<Diagnostic>> {
    let (expansion, expanded) = Expansion::of(source);
    let locate = |Problem(position, message): Problem| {
        let (file, line, column) = expansion.locate(position);
        Diagnostic { file: file.to_owned(), line, column, message }
    };
    expanded.map_err(|problem| vec![locate(problem)])?;
    let mut assembler = Assembler {
        source,
        expansion: &expansion,
        at: Lexer::at(&expansion.text, 0),
        depth: 0,
        problems: Vec::new(),
        metadata: Writer::default(),
        classes: HashMap::new(),
        declared: Default::default(),
        assemblies: HashMap::new(),
        references: HashMap::new(),
        definitions: HashMap::new(),
        written_names: HashMap::new(),
        generics: types::Generics::default(),
        sections: image::Sections::default(),
        positions: symbols::Positions::default(),
        class: NIL,
        attribute_owner: MODULE,
        entry_point: NIL,
    };
    assembler.start();
    assembler.items(Kind::End, &mut |assembler| assembler.declaration(""));
    let definitions = assembler.resolve_references();
    let assembled = assembler.finish(&definitions);
    assembler.problems.sort_by_key(|problem| problem.0);
    if assembler.problems.is_empty() {
        Ok(assembled)
    } else {
        Err(assembler.problems.into_iter().take(MOST_ERRORS).map(locate).collect())
    }
}

impl Assembler<'_> {
    fn start(&mut self) {
        let [module, assembly] = [self.source.output.file_name(), self.source.output.file_stem()]
            .map(|name| self.metadata.string(&name.unwrap_or_default().to_string_lossy()));
        let globals = self.metadata.string("<Module>");
        self.metadata.add(Table::Module, &[0, module, 1]);
        self.metadata.add(Table::Assembly, &[0x8004, 0, 0, 0, 0, 0, 0, assembly]);
        self.metadata.add(Table::TypeDef, &[0, globals]);
        self.classes.insert((NIL, "<Module>".to_owned()), GLOBALS);
        self.preview();
        self.at = Lexer::at(&self.expansion.text, 0);
    }

    /// The references that name this module's own fields and methods.
    fn resolve_references(&mut self) -> HashMap<Token, Token> {
        let mut resolved = HashMap::new();
        for (&reference, &(position, fixed_signature)) in &self.references {
            let &mut [parent, _, signature, ..] = self.metadata.row_mut(reference);
            if !Token(parent).is(Table::TypeDef) {
                continue;
            }
            let name = &self.written_names[&reference];
            match self.definitions.get(&(Token(parent), name.clone(), fixed_signature)) {
                Some(&definition) if signature == fixed_signature => drop(resolved.insert(reference, definition)),
                Some(&definition) => self.metadata.row_mut(reference)[0] = definition.0,
                None if Token(parent) == GLOBALS => {
                    self.problems.push(Problem(position, format!("no global `{name}` has this signature")))
                }
                // It may be inherited.
                None => {}
            }
        }
        let accessors = self.metadata.rows(Table::MethodSemantics).iter().map(|row| Token(row[1]));
        for reference in accessors.filter(|reference| !resolved.contains_key(reference)) {
            self.problems
                .push(Problem(self.references[&reference].0, "an accessor must be a method of this module".to_owned()));
        }
        resolved
    }

    fn owner_of(&mut self, member: Token) -> Token {
        Token(self.metadata.row_mut(member)[OWNER])
    }
}
