//! The compilers' ids are the addresses of the type system's records.
//! Compilers only hand back the ids that they were given.

use cilica_jit_api::{FieldId, MethodId, StringId, TypeId};
use cilica_metadata::{Blob, Token};
use cilica_types::{Field, InModule, Method, Module, Result, Type};

macro_rules! conversions {
    ($($to_id:ident $from_id:ident: $handle:ident $id:ident;)*) => {$(
        #[inline]
        pub fn $to_id(handle: $handle) -> $id {
            $id(handle.raw() as u64)
        }

        #[inline]
        pub fn $from_id(id: $id) -> $handle {
            // SAFETY: every id in this process was made from a handle, by the function above.
            unsafe { $handle::from_raw(id.0 as usize) }
        }
    )*};
}

conversions! {
    type_id type_of: Type TypeId;
    method_id method_of: Method MethodId;
    field_id field_of: Field FieldId;
}

/// A literal's id is the address of a lasting entry in the format of the user string heap.
fn string_id(entry: &'static [u8]) -> StringId {
    StringId(entry.as_ptr().expose_provenance() as u64)
}

pub(crate) fn empty_literal() -> StringId {
    static EMPTY: [u8; 1] = [0];
    string_id(&EMPTY)
}

pub(crate) fn module_literal(module: Module, token: Token) -> Result<StringId> {
    let metadata = module.metadata();
    metadata.user_string(token).in_module(module)?;
    Ok(string_id(&metadata.heaps().user_strings[token.row() as usize..]))
}

/// A literal that no module holds.
pub fn new_literal(text: &[u16], lifetime: cilica_types::Lifetime) -> StringId {
    const FOUR_BYTE_LENGTH: u32 = 0xC000_0000;
    let text = &text[..text.len().min(0x0FFF_FFFF)];
    let length = (FOUR_BYTE_LENGTH | (2 * text.len() as u32)).to_be_bytes();
    string_id(
        lifetime.keep(length.into_iter().chain(text.iter().flat_map(|unit| unit.to_le_bytes())).collect::<Vec<_>>()),
    )
}

/// The literal's UTF-16.
pub fn literal(id: StringId) -> Vec<u16> {
    let start = std::ptr::with_exposed_provenance::<u8>(id.0 as usize);
    // SAFETY: the id is the address of a whole entry, and each length below comes from the entry's own
    // earlier bytes.
    let bytes = |count: usize| unsafe { std::slice::from_raw_parts(start, count) };
    let prefix = [1, 2, 4][bytes(1)[0].leading_ones().min(2) as usize];
    let size = Blob::new(bytes(prefix)).compressed().unwrap_or(0) as usize;
    bytes(prefix + size)[prefix..].as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect()
}

/// Where a literal's text is.
pub enum Literal {
    Empty,
    /// At this offset in the user string heap.
    InModule(Module, u32),
    Elsewhere(Vec<u16>),
}

impl Literal {
    pub fn locate(id: StringId, candidates: &[Module]) -> Self {
        let within = |&module: &Module| {
            let heap = module.metadata().heaps().user_strings;
            let offset = id.0.wrapping_sub(string_id(heap).0);
            (offset < heap.len() as u64).then_some(Self::InModule(module, offset as u32))
        };
        let elsewhere = || if id == empty_literal() { Self::Empty } else { Self::Elsewhere(literal(id)) };
        candidates.iter().find_map(within).unwrap_or_else(elsewhere)
    }

    pub fn id(&self, lifetime: cilica_types::Lifetime) -> Result<StringId> {
        const USER_STRING: u32 = 0x7000_0000;
        match self {
            Self::Empty => Ok(empty_literal()),
            Self::InModule(module, offset) => module_literal(*module, Token(USER_STRING | offset)),
            Self::Elsewhere(text) => Ok(new_literal(text, lifetime)),
        }
    }
}
