//! Lists what a PDB adds to a method: source positions and, if wanted, the source itself.

use std::collections::HashMap;
use std::path::Path;

use cilica_metadata::pdb::{SequencePoint, Span, Symbols};

use super::{Listing, literals};
use crate::asm::{decode_text, read_file};

/// A longer statement, such as one that holds a lambda, is cut short.
const MOST_LINES: usize = 12;

#[derive(Default)]
pub struct Sources {
    /// The lines of each document that has been looked for.
    lines: HashMap<usize, Vec<String>>,
    /// The document that this method's last `.line` named.
    pub current: Option<usize>,
}

impl Listing<'_, '_> {
    pub fn position(&mut self, symbols: &Symbols, point: &SequencePoint) {
        let Span { lines, columns } = point.span.unwrap_or(Span { lines: [Span::HIDDEN_LINE; 2], columns: [0; 2] });
        let path = &symbols.documents[point.document];
        let is_new = self.sources.current.replace(point.document) != Some(point.document);
        let file = literals::quoted(if is_new { path } else { "" }, '\'');
        self.line(format!(".line {},{} : {},{} {file}", lines[0], lines[1], columns[0], columns[1]));
        let Some(folder) = self.options.source_folder.filter(|_| point.span.is_some()) else { return };
        let text = self.sources.lines.entry(point.document).or_insert_with(|| source_lines(path, folder));
        let comments: Vec<String> = match text.is_empty() {
            true => is_new.then(|| "// The source file was not found.".to_owned()).into_iter().collect(),
            false => (lines[0]..=lines[1])
                .take(MOST_LINES)
                .filter_map(|line| Some(format!("// {line}: {}", text.get((line as usize).checked_sub(1)?)?.trim())))
                .collect(),
        };
        comments.into_iter().for_each(|comment| self.line(comment));
    }
}

/// From where the file was at the build, or else from the given folder.
pub fn source_lines(path: &str, folder: &Path) -> Vec<String> {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let bytes = read_file(Path::new(path)).or_else(|_| read_file(&folder.join(name))).unwrap_or_default();
    decode_text(bytes).lines().map(|line| line.replace('\t', "    ").replace(char::is_control, " ")).collect()
}
