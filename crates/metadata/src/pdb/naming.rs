//! What a debugger needs beyond source positions: which names are visible where.

use std::ops::Range;

use crate::{Blob, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// The row of the method in which the program's author sees it start, or zero.
    pub entry_point: u32,
    /// In the order of their methods; of one method's, the outer ones first.
    pub scopes: Vec<Scope>,
    pub imports: Vec<Imports>,
    pub state_machines: Vec<StateMachine>,
    /// By the row of a `MoveNext`: where each of the variables that have become its fields is visible.
    pub hoisted_scopes: Vec<(u32, Vec<Range<u32>>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub method: u32,
    pub offsets: Range<u32>,
    /// Without those that the compiler hides.
    pub variables: Vec<LocalVariable>,
    /// Each name with its LocalConstantSig.
    pub constants: Vec<(String, Vec<u8>)>,
    /// A row of [`Naming::imports`], from one; or zero.
    pub imports: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalVariable {
    pub slot: u16,
    pub name: String,
    /// Of the elements of the tuples in its type.
    pub tuple_names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Imports {
    pub parent: u32,
    pub namespaces: Vec<String>,
    /// Those of `using static`, without a name, and the aliases of types.
    pub types: Vec<(Option<String>, crate::Token)>,
}

/// Rows of methods: an iterator or `async` method as it was written, and the one that has its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateMachine {
    pub kickoff: u32,
    pub move_next: u32,
}

/// The kind of custom debug information that holds [`Naming::hoisted_scopes`].
pub(super) const HOISTED_SCOPES: [u8; 16] =
    [0x1E, 0xA6, 0xA9, 0x6D, 0xC7, 0xF8, 0x74, 0x48, 0xBE, 0x62, 0x68, 0xBC, 0x56, 0x30, 0xDF, 0x71];
/// And that which holds [`LocalVariable::tuple_names`].
pub(super) const TUPLE_NAMES: [u8; 16] =
    [0x71, 0xDF, 0x9F, 0xED, 0x79, 0x88, 0x47, 0x47, 0x8E, 0xD3, 0xFE, 0x5E, 0xDE, 0x3C, 0xE7, 0x10];

impl Naming {
    pub fn scopes_at(&self, method: u32, offset: u32) -> impl DoubleEndedIterator<Item = &Scope> {
        let from = &self.scopes[self.scopes.partition_point(|scope| scope.method < method)..];
        from[..from.partition_point(|scope| scope.method == method)]
            .iter()
            .filter(move |it| it.offsets.contains(&offset))
    }

    /// The innermost first.
    pub fn imports_at(&self, method: u32, offset: u32) -> impl Iterator<Item = &Imports> {
        let row = |row: u32| self.imports.get((row as usize).wrapping_sub(1));
        let first = self.scopes_at(method, offset).next().and_then(|scope| row(scope.imports));
        std::iter::successors(first, move |imports| row(imports.parent)).take(self.imports.len())
    }
}

pub(super) fn read_ranges(mut data: Blob) -> Result<Vec<Range<u32>>> {
    let mut ranges = Vec::new();
    while !data.is_empty() {
        let start = data.u32()?;
        ranges.push(start..start.saturating_add(data.u32()?));
    }
    Ok(ranges)
}

/// `text` gives the string in a blob.
pub(super) fn read_imports(
    parent: u32,
    mut data: Blob,
    text: &mut dyn FnMut(u32) -> Result<String>,
) -> Result<Imports> {
    let mut imports = Imports { parent, ..Imports::default() };
    while !data.is_empty() {
        let kind = data.compressed()?;
        let alias = if kind >= 4 { Some(text(data.compressed()?)?) } else { None };
        if matches!(kind, 2 | 6 | 8) {
            let _assembly = data.compressed()?;
        }
        match kind {
            1 | 2 => imports.namespaces.push(text(data.compressed()?)?),
            3 | 9 => imports.types.push((alias, data.type_token()?)),
            4 | 7 | 8 => _ = data.compressed()?,
            _ => {}
        }
    }
    Ok(imports)
}
