//! Finds a module's top-level types and type forwarders by name. Built at the first search.

use std::hash::{BuildHasher, Hasher};

use cilica_metadata::flags::type_def;
use cilica_metadata::{Metadata, Table, Token};

/// An open-addressed table of TypeDef and ExportedType tokens, hashed by name without the namespace.
pub(crate) struct NameIndex {
    slots: Box<[Token]>,
}

impl NameIndex {
    pub fn build(metadata: &Metadata<'_>) -> Self {
        let count = metadata.row_count(Table::TypeDef) + metadata.row_count(Table::ExportedType);
        let mut slots = vec![Token(0); (count as usize * 5 / 4 + 2).next_power_of_two()].into_boxed_slice();
        let defined = metadata.type_defs().filter(|row| row.flags() & type_def::VISIBILITY_MASK <= type_def::PUBLIC);
        let exported = metadata.exported_types().filter(|row| !row.implementation().is(Table::ExportedType));
        let mask = slots.len() - 1;
        for token in defined.map(|row| row.token()).chain(exported.map(|row| row.token())) {
            let mut index = hash(metadata.string_bytes(name_of(metadata, token, 0))) & mask;
            while !slots[index].is_nil() {
                index = (index + 1) & mask;
            }
            slots[index] = token;
        }
        Self { slots }
    }

    /// Searches the definitions of a module that is still growing, for which no index would stay good.
    pub fn scan(metadata: &Metadata<'_>, namespace: &str, name: &str) -> Option<Token> {
        let mut named = metadata.type_defs().filter(|row| row.is_named(name) && row.namespace() == namespace);
        named.find(|row| metadata.enclosing_type_of(row.row()).is_none()).map(|row| row.token())
    }

    pub fn find(&self, metadata: &Metadata<'_>, namespace: &str, name: &str) -> Option<Token> {
        let start = hash(name.as_bytes());
        (0..self.slots.len())
            .map(|step| self.slots[start.wrapping_add(step) & (self.slots.len() - 1)])
            .take_while(|token| !token.is_nil())
            .find(|&token| {
                metadata.string_is(name_of(metadata, token, 0), name)
                    && metadata.string_is(name_of(metadata, token, 1), namespace)
            })
    }
}

/// The heap index of the name (part 0) or the namespace (part 1), which are adjacent columns.
#[inline]
fn name_of(metadata: &Metadata<'_>, token: Token, part: usize) -> u32 {
    if token.is(Table::TypeDef) {
        metadata.cell(Table::TypeDef, token.row(), 1 + part)
    } else {
        metadata.cell(Table::ExportedType, token.row(), 2 + part)
    }
}

pub(crate) fn hash(name: &[u8]) -> usize {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    hasher.write(name);
    hasher.finish() as usize
}
