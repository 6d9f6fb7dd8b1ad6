//! Compact forms of what is kept beside code. Few methods are ever met in a stack walk, and unpacked,
//! their maps would take more memory than their code.

use cilica_jit_api::{FieldId, MethodId, StringId, Symbol, TypeId};
use cilica_types::Lifetime;
use once_cell::race::OnceBox;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A lasting copy of `prefix`, followed by the value's bytes.
pub(super) fn pack_after(lifetime: Lifetime, prefix: &[u8], value: &impl Serialize) -> &'static [u8] {
    // Writing to a slice is much quicker than to a vector, and most maps are small.
    let mut buffer = [0; 1024];
    let room = buffer.get_mut(prefix.len()..);
    match room.and_then(|room| postcard::to_slice(value, room).ok()).map(|bytes| prefix.len() + bytes.len()) {
        Some(length) => {
            buffer[..prefix.len()].copy_from_slice(prefix);
            lifetime.copy(&buffer[..length])
        }
        None => lifetime.copy(&[prefix, &bytes_of(value)].concat()),
    }
}

pub(crate) fn bytes_of(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(512)).expect("maps are plain data")
}

pub(crate) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Box<T> {
    postcard::from_bytes(bytes).expect("bytes that were packed from this type")
}

/// A value that is kept as bytes until it is first needed.
pub(crate) struct Packed<T> {
    bytes: &'static [u8],
    value: OnceBox<T>,
}

impl<T> Packed<T> {
    /// `value` is what the reader will make a `T` of.
    pub fn new(lifetime: Lifetime, value: &impl Serialize) -> Self {
        Self::from_bytes(pack_after(lifetime, &[], value))
    }

    pub fn from_bytes(bytes: &'static [u8]) -> Self {
        Self { bytes, value: OnceBox::new() }
    }

    /// `read` is [`unpack`], unless the bytes need more than that.
    #[inline]
    pub fn get_with(&self, read: impl FnOnce(&[u8]) -> Box<T>) -> &T {
        self.value.get_or_init(|| read(self.bytes))
    }
}

/// A list of which each item is kept as bytes until it is first needed.
pub(crate) struct PackedList<T>(Box<[PackedItem<T>]>);

struct PackedItem<T>(Box<[u8]>, OnceBox<T>);

impl<T: Serialize + DeserializeOwned> PackedList<T> {
    pub fn new(items: &[T]) -> Self {
        Self(items.iter().map(|item| PackedItem(bytes_of(item)[..].into(), OnceBox::new())).collect())
    }

    pub fn get(&self, index: usize) -> &T {
        let PackedItem(bytes, value) = &self.0[index];
        value.get_or_init(|| unpack(bytes))
    }
}

/// A symbol in one word: an address, under a byte that tells the kind.
#[derive(Clone, Copy)]
pub(crate) struct PackedSymbol(pub [u8; 8]);

const KIND_SHIFT: u32 = 56;
/// The address is that of the symbol's two ids.
const CONSTRAINED: u64 = 0;

macro_rules! symbol_kinds {
    ($($kind:literal $variant:ident $id:ident,)*) => {
        impl PackedSymbol {
            pub fn new(lifetime: Lifetime, symbol: Symbol) -> Self {
                let (kind, address) = match symbol {
                    Symbol::Constrained(ty, method) => {
                        (CONSTRAINED, std::ptr::from_ref(lifetime.keep((ty, method))).expose_provenance() as u64)
                    }
                    $(Symbol::$variant(id) => ($kind, id.0),)*
                };
                Self((kind << KIND_SHIFT | address).to_ne_bytes())
            }

            pub fn get(self) -> Symbol {
                let word = u64::from_ne_bytes(self.0);
                let address = word & ((1 << KIND_SHIFT) - 1);
                match word >> KIND_SHIFT {
                    $($kind => Symbol::$variant($id(address)),)*
                    _ => {
                        // SAFETY: `new` kept the pair there, for as long as the code that names it.
                        let (ty, method) = unsafe { crate::memory::read::<(TypeId, MethodId)>(address as usize) };
                        Symbol::Constrained(ty, method)
                    }
                }
            }
        }
    };
}

symbol_kinds! {
    1 Type TypeId,
    2 TypeObject TypeId,
    3 String StringId,
    4 Method MethodId,
    5 Dispatch MethodId,
    6 MethodHandle MethodId,
    7 FieldHandle FieldId,
    8 StaticAddress FieldId,
    9 ThreadStatic FieldId,
    10 ClassInitialized TypeId,
    11 NativeImport MethodId,
    12 NativeEntry MethodId,
}
