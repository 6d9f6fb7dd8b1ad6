//! Finds a method's IL and, through its PDB, its source.

use std::path::{Path, PathBuf};

use cilica_metadata::pdb::Symbols;
use cilica_metadata::{Image, Token};
use cilica_types::Method;
use cilica_vm::watch::full_name;
use hashbrown::HashMap;

use super::report::{Body, IlInstruction};

/// The lines above a method's first statement, which mostly hold its declaration.
const LINES_BEFORE: u32 = 2;
const LINES_AFTER: u32 = 1;

pub type FindSymbols = fn(&Image, &Path) -> Option<Symbols>;

pub struct Bodies {
    find_symbols: FindSymbols,
    symbols: HashMap<PathBuf, Option<Symbols>>,
    files: HashMap<String, Vec<String>>,
    /// Of methods from files.
    known: HashMap<(PathBuf, Token), usize>,
    /// Of the others, which a name must stand for.
    named: HashMap<String, usize>,
}

impl Bodies {
    pub fn new(find_symbols: FindSymbols) -> Self {
        let (symbols, files, known, named) = Default::default();
        Self { find_symbols, symbols, files, known, named }
    }

    /// Adds the method's body to `all` unless it is there.
    pub fn index_of(&mut self, method: Method, all: &mut Vec<Body>) -> usize {
        let index = match method.module().path().filter(|_| !method.is_synthetic()) {
            Some(path) => *self.known.entry((path.to_owned(), method.token())).or_insert(all.len()),
            None => *self.named.entry(full_name(method)).or_insert(all.len()),
        };
        if index == all.len() {
            let mut body = Body { name: format!("{}:{}", method.owner().name(), method.name()), ..Body::default() };
            if !method.is_synthetic() && !method.module().is_dynamic() {
                body.instructions = instructions(method);
                self.add_source(method, &mut body);
            }
            all.push(body);
        }
        index
    }

    fn add_source(&mut self, method: Method, body: &mut Body) -> Option<()> {
        let (module, path) = (method.module(), method.module().path()?);
        let symbols = self
            .symbols
            .entry(path.to_owned())
            .or_insert_with(|| (self.find_symbols)(module.image(), path))
            .as_ref()?;
        let points = &symbols.of(method.token())?.points;
        let document = points.iter().find(|point| point.span.is_some())?.document;
        let file = symbols.documents.get(document)?;
        for instruction in &mut body.instructions {
            let position = symbols.line_of(method.token(), instruction.offset);
            instruction.line = position.filter(|position| position.0 == file).map(|position| position.1);
        }
        body.file = Some(file.clone());
        let spans = || points.iter().filter(|point| point.document == document).filter_map(|point| point.span);
        let (first, last) = (spans().map(|span| span.lines[0]).min()?, spans().map(|span| span.lines[1]).max()?);
        let folder = path.parent()?;
        let lines = self.files.entry(file.clone()).or_insert_with(|| cilica_ilasm::source_lines(file, folder));
        let wanted = first.saturating_sub(LINES_BEFORE)..=last.saturating_add(LINES_AFTER);
        body.source = (1..)
            .zip(&*lines)
            .filter(|(number, _)| wanted.contains(number))
            .map(|(number, line)| (number, line.clone()))
            .collect();
        Some(())
    }
}

fn instructions(method: Method) -> Vec<IlInstruction> {
    let listed = method.body().ok().flatten().map(|body| cilica_ilasm::instructions(method.module().image(), &body));
    listed.into_iter().flatten().map(|(offset, text)| IlInstruction { offset, text, line: None }).collect()
}
