//! The program's assemblies and their symbols: which code is the user's, and where in the source it is.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use cilica_metadata::Table;
use cilica_metadata::pdb::{SequencePoint, Span, Symbols};
use cilica_types::{Context, Method, Module, Token};

pub(crate) struct Assembly {
    pub module: Module,
    /// Counts the assemblies that the session has seen.
    pub number: usize,
    /// Empty if it has none.
    pub symbols: Symbols,
    /// Why its PDB is not used.
    pub complaint: Option<String>,
    /// Where each of the symbols' documents is on this machine.
    pub paths: Vec<String>,
}

pub(crate) type Assemblies = HashMap<Module, Arc<Assembly>>;

/// A sequence point that belongs to some source text.
#[derive(Clone, Copy)]
pub(crate) struct Statement {
    pub method: u32,
    pub offset: u32,
    pub span: Span,
}

pub(crate) fn has_debugger_attribute(method: Method, name: &str) -> bool {
    let mut owners = std::iter::successors(Some(method.owner()), |owner| owner.enclosing_type().ok().flatten());
    method.has_attribute("System.Diagnostics", name) || owners.any(|ty| ty.has_attribute("System.Diagnostics", name))
}

impl Assembly {
    pub fn read<'a>(module: Module, source_map: impl Iterator<Item = (&'a String, &'a String)> + Clone) -> Self {
        let (symbols, complaint) = match Symbols::find(module.image(), module.path().unwrap_or(Path::new(""))) {
            None => (Symbols::default(), None),
            Some((_, Ok(symbols))) => (symbols, None),
            Some((path, Err(cause))) => (Symbols::default(), Some(format!("{} is ignored: {cause}", path.display()))),
        };
        let locate = |document: &String| {
            let rests = source_map.clone().filter_map(|(from, to)| Some((document.strip_prefix(from.as_str())?, to)));
            rests.min_by_key(|(rest, _)| rest.len()).map_or(document.clone(), |(rest, to)| {
                format!("{}/{}", to.trim_end_matches('/'), rest.replace('\\', "/").trim_start_matches('/'))
            })
        };
        Self { module, number: 0, paths: symbols.documents.iter().map(locate).collect(), symbols, complaint }
    }

    pub fn has_symbols(&self) -> bool {
        !self.symbols.documents.is_empty()
    }

    pub fn can_stop(&self) -> bool {
        self.has_symbols() && self.module.is_debug()
    }

    pub fn points(&self, method: u32) -> &[SequencePoint] {
        self.symbols.of(Token::new(Table::MethodDef, method)).map_or(&[], |symbols| &symbols.points)
    }

    fn points_of(&self, method: Method) -> &[SequencePoint] {
        if method.is_synthetic() || method.is_edited() { &[] } else { self.points(method.token().row()) }
    }

    /// The one whose code has this offset.
    pub fn point_at(&self, method: Method, offset: u32) -> Option<&SequencePoint> {
        let points = self.points_of(method);
        points[..points.partition_point(|point| point.offset <= offset)].last()
    }

    /// What to show for an offset. Hidden code belongs to the statement before it, or else the one after.
    pub fn position(&self, method: Method, offset: u32) -> Option<(&str, Span)> {
        let points = self.points_of(method);
        let (before, after) = points.split_at(points.partition_point(|point| point.offset <= offset));
        before.iter().rev().chain(after).find_map(|point| Some((self.paths[point.document].as_str(), point.span?)))
    }

    /// Whether steps may end in it.
    pub fn is_users(&self, method: Method, just_my_code: bool) -> bool {
        let is_marked = |name| has_debugger_attribute(method, name);
        self.can_stop()
            && self.points_of(method).iter().any(|point| point.span.is_some())
            && !is_marked("DebuggerHiddenAttribute")
            && !is_marked("DebuggerStepThroughAttribute")
            && !(just_my_code && is_marked("DebuggerNonUserCodeAttribute"))
    }

    /// The first statement of a method as it was written, which may be in its state machine.
    pub fn first_statement(&self, method: u32) -> Option<(usize, Statement)> {
        let machine = self.symbols.naming.state_machines.iter().find(|machine| machine.kickoff == method);
        let method = machine.map_or(method, |machine| machine.move_next);
        let statement = |point: &SequencePoint| Some(Statement { method, offset: point.offset, span: point.span? });
        self.points(method).iter().find_map(|point| Some((point.document, statement(point)?)))
    }

    /// The method as it was written, if this one is the `MoveNext` of its state machine.
    pub fn kickoff_of(&self, method: Method) -> Option<Method> {
        let machine = self.symbols.naming.state_machines.iter().find(|it| it.move_next == method.token().row())?;
        self.module.resolve_method(Token::new(Table::MethodDef, machine.kickoff), Context::EMPTY).ok()
    }

    /// The document that is this file: by its path or, if it was built elsewhere, by the longest common ending.
    pub fn document_of(&self, path: &str) -> Option<usize> {
        let parts = |path: &'_ str| path.rsplit(['/', '\\']).map(str::to_owned).collect::<Vec<_>>();
        let (wanted, name) = (parts(path), path.rsplit('/').next()?);
        let namesakes =
            || self.paths.iter().enumerate().filter(|(_, own)| own.rsplit(['/', '\\']).next() == Some(name));
        let real = std::fs::canonicalize(path).ok();
        let is_same = |own: &str| own == path || real.is_some() && std::fs::canonicalize(own).ok() == real;
        if let Some((document, _)) = namesakes().find(|(_, own)| is_same(own)) {
            return Some(document);
        }
        let shared = |own: &str| parts(own).iter().zip(&wanted).take_while(|(own, wanted)| own == wanted).count();
        let moved = namesakes().filter(|(_, own)| !Path::new(own).exists());
        let mut moved: Vec<_> = moved.map(|(document, own)| (shared(own), document)).collect();
        moved.sort_unstable();
        match moved[..] {
            [.., (second, _), (best, _)] if second == best => None,
            _ => moved.last().map(|&(_, document)| document),
        }
    }

    pub fn statements_in(&self, document: usize) -> Vec<Statement> {
        let points = (1..).zip(&self.symbols.methods).flat_map(|(row, it)| it.points.iter().map(move |it| (row, it)));
        let statement = |(method, point): (u32, &SequencePoint)| {
            Some(Statement { method, offset: point.offset, span: point.span? })
        };
        points.filter(|(_, point)| point.document == document).filter_map(statement).collect()
    }
}

/// The text that a breakpoint at this place means: the statement that starts or goes on there, or else the next.
pub(crate) fn span_for(statements: &[Statement], line: u32, column: Option<u32>) -> Option<Span> {
    let start = |statement: &&Statement| (statement.span.lines[0], statement.span.columns[0]);
    let end = |statement: &Statement| (statement.span.lines[1], statement.span.columns[1]);
    let here = (line, column.unwrap_or(0));
    let next = statements.iter().filter(|it| start(it) >= here).min_by_key(start);
    let around = statements.iter().filter(|it| start(it) < here && here < end(it)).max_by_key(start);
    let chosen = match (around, next) {
        (Some(around), Some(next)) => {
            // A lambda lies within a statement of another method.
            let is_in_lambda =
                end(next) <= end(around) && statements.iter().any(|it| it.method == next.method && start(&it) < here);
            let starts_here = start(&next) == here || column.is_none() && start(&next).0 == line;
            if starts_here || is_in_lambda { next } else { around }
        }
        _ => around.or(next)?,
    };
    Some(chosen.span)
}
