//! The disassembler. The text holds no token or address, so it is the same for any order of rows.
//! A damaged declaration becomes a comment, and the listing goes on.

mod body;
mod literals;
mod manifest;
mod members;
mod names;
mod pattern;
mod positions;

pub use body::instructions;
use cilica_metadata::{Error, Image, Metadata, Result, Token};
use names::Names;
pub use pattern::MethodPattern;
pub use positions::source_lines;
use std::collections::HashMap;
use std::{fmt, io};

#[derive(Debug, Default)]
pub struct Summary {
    pub methods: usize,
    pub damage: Vec<Damage>,
}

/// A declaration that could not be read to its end.
#[derive(Debug)]
pub struct Damage {
    pub declaration: Token,
    pub cause: Error,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "in {}: {}", self.declaration, self.cause)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Options<'o> {
    /// Only the methods that this selects, rather than the whole assembly.
    pub pattern: Option<&'o MethodPattern>,
    pub symbols: Option<&'o cilica_metadata::pdb::Symbols>,
    /// Asks for source lines as comments, and says where to look for a file that has moved.
    pub source_folder: Option<&'o std::path::Path>,
}

pub fn disassemble(image: &Image, options: Options, output: &mut dyn io::Write) -> io::Result<Summary> {
    let pattern = options.pattern;
    let metadata = image.metadata();
    let mut listing = Listing {
        image,
        metadata,
        text: String::new(),
        options,
        sources: positions::Sources::default(),
        depth: 0,
        summary: Summary::default(),
        nested: HashMap::new(),
        overridden: HashMap::new(),
        data_labels: HashMap::new(),
    };
    for row in metadata.nested_classes() {
        listing
            .nested
            .entry(row.enclosing())
            .or_default()
            .push(Token::new(cilica_metadata::Table::TypeDef, row.nested()));
    }
    for row in metadata.method_impls() {
        listing.overridden.entry((row.class(), row.body())).or_default().push(row.declaration());
    }
    if pattern.is_none() {
        listing.manifest();
        output.write_all(std::mem::take(&mut listing.text).as_bytes())?;
    }
    for owner in metadata.type_defs().map(|row| row.token()) {
        listing.declaration(owner, |listing| match pattern {
            Some(pattern) => listing.selected_methods(owner, pattern),
            None if metadata.enclosing_type_of(owner.row()).is_some() => Ok(()),
            None => listing.type_definition(owner),
        });
        output.write_all(std::mem::take(&mut listing.text).as_bytes())?;
    }
    Ok(listing.summary)
}

pub(crate) struct Listing<'m, 'a> {
    pub image: &'m Image<'a>,
    pub metadata: &'m Metadata<'a>,
    pub options: Options<'m>,
    sources: positions::Sources,
    pub summary: Summary,
    /// The types that are yet to be listed inside each other type.
    pub nested: HashMap<u32, Vec<Token>>,
    /// What each method overrides, by the row of the class that says so.
    pub overridden: HashMap<(u32, Token), Vec<Token>>,
    /// The numbers of the labels, by their data's address and size.
    pub data_labels: HashMap<(u32, usize), usize>,
    pub depth: usize,
    text: String,
}

impl<'m, 'a> Listing<'m, 'a> {
    pub fn names(&self) -> Names<'m, 'a> {
        Names::new(self.metadata)
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        self.text.extend(std::iter::repeat_n("  ", if text.is_empty() { 0 } else { self.depth }));
        self.text.extend([text, "\n"]);
    }

    /// A byte list after `head`; a long one takes several lines.
    pub fn bytes(&mut self, head: &str, data: &[u8]) {
        const BYTES_PER_LINE: usize = 32;
        if data.len() <= 2 * BYTES_PER_LINE {
            return self.line(format!("{head} ({}){}", literals::hexadecimal(data), literals::comment_on(data)));
        }
        self.line(format!("{head} ("));
        data.chunks(BYTES_PER_LINE)
            .for_each(|part| self.line(format!("  {}{}", literals::hexadecimal(part), literals::comment_on(part))));
        self.line(")");
    }

    pub fn indented(&mut self, contents: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        let result = contents(self);
        self.depth -= 1;
        result
    }

    pub fn block(&mut self, contents: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.line("{");
        let result = self.indented(contents);
        self.line("}");
        result
    }

    /// Confines damage to one declaration.
    pub fn declaration(&mut self, declaration: Token, write: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(cause) = write(self) {
            let damage = Damage { declaration, cause };
            self.line(format!("// error {damage}"));
            self.summary.damage.push(damage);
        }
    }

    fn selected_methods(&mut self, owner: Token, pattern: &MethodPattern) -> Result<()> {
        let owner_name = self.names().type_token(owner)?.replace('\'', "");
        for row in self.metadata.methods_of(owner.row()) {
            let method = self.metadata.method_def(row)?;
            if pattern.matches(&owner_name, method.name()) {
                self.declaration(method.token(), |listing| listing.method(owner, method));
                self.line("");
            }
        }
        Ok(())
    }
}
