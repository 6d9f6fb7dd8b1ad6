//! Walks an assembly's declarations, and keeps the text and the damage found.

use crate::MethodPattern;
use crate::names::Names;
use cilica_metadata::{Error, Image, Metadata, Result, Token};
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

/// Lists the methods that `pattern` selects, or without one the whole assembly.
pub fn disassemble(image: &Image, pattern: Option<&MethodPattern>, output: &mut dyn io::Write) -> io::Result<Summary> {
    let metadata = image.metadata();
    let mut listing = Listing { image, metadata, text: String::new(), depth: 0, summary: Summary::default() };
    if pattern.is_none() {
        listing.manifest();
        output.write_all(std::mem::take(&mut listing.text).as_bytes())?;
    }
    for owner in metadata.type_defs().map(|row| row.token()) {
        listing.declaration(owner, |listing| match pattern {
            Some(pattern) => listing.selected_methods(owner, pattern),
            None => listing.type_definition(owner),
        });
        output.write_all(std::mem::take(&mut listing.text).as_bytes())?;
    }
    Ok(listing.summary)
}

pub(crate) struct Listing<'m, 'a> {
    pub image: &'m Image<'a>,
    pub metadata: &'m Metadata<'a>,
    pub summary: Summary,
    text: String,
    depth: usize,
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
        let owner_name = self.names().type_token(owner)?;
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
