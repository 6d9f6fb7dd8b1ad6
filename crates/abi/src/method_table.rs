//! The type descriptor that every object points at. CoreLib reads this prefix itself; our own
//! fields sit in the gaps that it never reads.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// Fields are atomic because types load in stages while other threads read the earlier ones.
/// The virtual slots follow at [`VTABLE`], each the address of a call cell.
#[repr(C, align(16))]
#[derive(Default)]
pub struct MethodTable {
    /// See [`flags`]. With `HAS_COMPONENT_SIZE`, the low half is the element size.
    pub flags: AtomicU32,
    /// Header, type pointer and fields; for an array, all that precedes the elements.
    pub base_size: AtomicU32,
    /// See [`collector_flags`].
    pub collector_flags: AtomicU32,
    /// Zero. Only those of CoreLib's cast helpers that are never called would read the number of interfaces here.
    pub unused: u32,
    pub parent: AtomicUsize,
    /// Which words hold references: bit `i` of the map stands for word `i` of the fields, or of
    /// each element of an array. If the low bit is set, the other 63 are the map. Otherwise this is
    /// the address of a `usize` count of `u64` map words, followed by those words. Meaningful only
    /// with `CONTAINS_REFERENCES`.
    pub reference_map: AtomicUsize,
    /// The address of an [`AuxiliaryData`].
    pub auxiliary: AtomicUsize,
    /// The runtime's table of interface targets and cast results for objects of this type.
    pub dispatch_cache: AtomicUsize,
    /// An array's element type handle; for `Nullable<T>`, a pointer to a pointer to `T`'s handle.
    pub element_type: AtomicUsize,
    /// For `Nullable<T>`, the value's `u32` offset and `u32` size.
    pub nullable_value: AtomicUsize,
}

/// CoreLib's `MethodTableAuxiliaryData`. From [`TYPE_DESC`] on, it is also the `TypeDesc` that describes a pointer,
/// byref, function pointer or generic parameter, whose handle is that address plus [`TYPE_DESC_TAG`].
#[repr(C)]
#[derive(Default)]
pub struct AuxiliaryData {
    pub flags: AtomicU32,
    /// Never read by CoreLib.
    pub hash: u32,
    pub element_type: u32,
    /// Never read by CoreLib.
    pub traits: Traits,
    /// The immovable `RuntimeType` object, or zero.
    pub exposed_object: AtomicUsize,
    /// With `COLLECTIBLE`: the address of a word that refers to the object that keeps the type loaded.
    pub keeper_slot: AtomicUsize,
}

/// What the type system knows of a type, beyond [`MethodTable::flags`].
#[derive(Default)]
pub struct Traits {
    pub is_open: bool,
    pub contains_stand_ins: bool,
    /// One for a reference type; for any other, the sum over its type arguments, as far as it fits.
    pub references: u8,
    pub is_complete: AtomicBool,
}

pub const TYPE_DESC: usize = offset_of!(AuxiliaryData, element_type);
pub const TYPE_DESC_TAG: usize = 2;

pub const FLAGS: u32 = offset_of!(MethodTable, flags) as u32;
pub const BASE_SIZE: u32 = offset_of!(MethodTable, base_size) as u32;
pub const PARENT: u32 = offset_of!(MethodTable, parent) as u32;
pub const AUXILIARY: u32 = offset_of!(MethodTable, auxiliary) as u32;
pub const DISPATCH_CACHE: u32 = offset_of!(MethodTable, dispatch_cache) as u32;
pub const ELEMENT_TYPE: u32 = offset_of!(MethodTable, element_type) as u32;
pub const VTABLE: u32 = size_of::<MethodTable>() as u32;
pub const AUXILIARY_EXPOSED_OBJECT: u32 = offset_of!(AuxiliaryData, exposed_object) as u32;

const _: () = assert!(PARENT == 16 && AUXILIARY == 32 && ELEMENT_TYPE == 48 && VTABLE == 64);
const _: () = assert!(AUXILIARY_EXPOSED_OBJECT == 16 && TYPE_DESC + 8 == AUXILIARY_EXPOSED_OBJECT as usize);

/// What [`MethodTable::dispatch_cache`] points at: an open-addressed table that is probed without a
/// lock. It has a byte mask, a count, then (key, value) pairs, which never change once they are there.
/// A key is a dispatch cell, whose value is the cell to call, or a type handle, whose value is all
/// ones if objects can be cast to it and zero if not.
pub mod type_cache {
    pub const MASK: u32 = 0;
    pub const FIRST_KEY: u32 = 16;
    pub const FIRST_VALUE: u32 = 24;
    pub const HASH_MULTIPLIER: i32 = 0x2545_F491;
    pub const HASH_SHIFT: u32 = 12;

    /// Once masked, the distance from the first pair to the one that is probed first.
    pub const fn hash(key: usize) -> u32 {
        (key as u32).wrapping_mul(HASH_MULTIPLIER as u32) >> HASH_SHIFT
    }
}

/// The bits of [`MethodTable::flags`], as CoreLib tests them.
pub mod flags {
    pub const HAS_COMPONENT_SIZE: u32 = 0x8000_0000;
    pub const CONTAINS_GENERIC_VARIABLES: u32 = 0x2000_0000;
    pub const DYNAMIC_INTERFACE_CASTABLE: u32 = 0x1000_0000;
    pub const CONTAINS_REFERENCES: u32 = 0x0100_0000;
    pub const HAS_FINALIZER: u32 = 0x0010_0000;

    pub const CATEGORY_MASK: u32 = 0x000F_0000;
    pub const CATEGORY_VALUE_TYPE: u32 = 0x0004_0000;
    pub const CATEGORY_NULLABLE: u32 = 0x0005_0000;
    pub const CATEGORY_ENUM: u32 = 0x0006_0000;
    pub const CATEGORY_PRIMITIVE: u32 = 0x0007_0000;
    pub const CATEGORY_ARRAY: u32 = 0x0008_0000;
    pub const CATEGORY_VECTOR: u32 = 0x000A_0000;
    pub const CATEGORY_INTERFACE: u32 = 0x000C_0000;

    // These share the low half with the component size.
    pub const BYREF_LIKE: u32 = 0x1000;
    pub const HAS_DEFAULT_CONSTRUCTOR: u32 = 0x0200;
    pub const GENERIC_INSTANCE: u32 = 0x0010;
    pub const GENERIC_DEFINITION: u32 = 0x0030;
}

/// The bits of [`MethodTable::collector_flags`].
pub mod collector_flags {
    /// Derives from `CriticalFinalizerObject`: finalized after the ordinary objects that died with it.
    pub const CRITICAL_FINALIZER: u32 = 1;
    /// `WeakReference` or `WeakReference<T>`: the collector frees the handle in its first field.
    pub const WEAK_REFERENCE: u32 = 2;
    /// The type can be unloaded, so its objects keep alive what `AuxiliaryData::keeper_slot` names.
    pub const COLLECTIBLE: u32 = 4;
}
