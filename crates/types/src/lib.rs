//! The type system: binds assemblies, and loads types, methods and fields from them. It has no heap
//! and runs no code.
//!
//! [`Module`], [`Type`], [`Method`] and [`Field`] are pointers to records that are made once and last
//! as long as their [`Lifetime`], so equal things have equal handles. Every generic instantiation is exact.
//! A new type has only its identity; its parent, interfaces, layout and slots are each worked out when first
//! asked for, which is why those accessors can fail and why a `Tower<T>` may have a `Tower<Tower<T>>` field.
//!
//! Threads may race to load anything: the first to finish publishes, and readers take no lock. No
//! lock is held while the [`LoadHook`] runs, and failures are not remembered.

/// Gives a wrapper of `&'static $data` its identity, and a way through native code and back.
macro_rules! handle {
    ($handle:ident, $data:ty) => {
        impl $handle {
            /// A number that is never zero, for [`Self::from_raw`].
            #[inline]
            pub fn raw(self) -> usize {
                std::ptr::from_ref::<$data>(self.0).expose_provenance()
            }

            /// # Safety
            /// `raw` must have come from [`Self::raw`].
            #[inline]
            pub unsafe fn from_raw(raw: usize) -> Self {
                // SAFETY: the caller vouches that this is the address of a record that has not been freed.
                Self(unsafe { &*std::ptr::with_exposed_provenance::<$data>(raw) })
            }

            /// A word for the runtime's own use, zero at first.
            #[inline]
            pub fn attachment(self) -> &'static std::sync::atomic::AtomicUsize {
                &self.0.attachment
            }
        }

        impl PartialEq for $handle {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self.0, other.0)
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            #[inline]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::ptr::hash(self.0, state);
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

mod access;
mod arena;
mod arguments;
mod array_method;
mod assembly_name;
mod binding;
mod bound;
mod builder;
mod cast;
mod chunks;
mod closure;
mod compare;
mod construct;
mod definition;
mod dispatch;
mod dynamic;
mod edits;
mod error;
mod field;
mod file;
mod format;
mod hierarchy;
mod import;
mod instruction_sets;
mod interfaces;
mod intern;
mod known;
mod layout;
mod lifetime;
mod method;
mod method_lookup;
mod method_table;
mod module;
mod name_index;
mod parameter;
mod placement;
mod publish;
mod references;
mod resolve;
mod sharing;
mod signature;
mod slots;
mod system;
mod ty;
mod validate;

pub use access::Accessor;
pub use array_method::ArrayMethod;
pub use assembly_name::AssemblyName;
pub use binding::{BindRequest, BindStage, LoadContext, LoadHook};
pub use builder::Builder;
pub use cilica_metadata::{ElementType, Token};
pub use error::{InModule, LoadError, LoadErrorKind, Result};
pub use field::Field;
pub use file::{FileStamp, MappedFile, release_pages};
pub use format::NameFormat;
pub use instruction_sets::{InstructionSets, VectorLevel};
pub use known::Known;
pub use lifetime::Lifetime;
pub use method::{Method, NativeImport};
pub use module::{Assembly, Module};
pub use parameter::GenericParameter;
pub use references::{BoundReference, with_all_bound, without_binding};
pub use resolve::Member;
pub use signature::{CallingConvention, Context, Local, Signature, SignatureReader};
pub use system::TypeSystem;
pub use ty::{Type, TypeKind};
pub use validate::RowSet;

/// Type arguments or parameters, while they are being gathered.
pub type TypeList = smallvec::SmallVec<[Type; 8]>;
