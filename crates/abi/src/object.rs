//! The layout of managed objects. Offsets count from the object reference; CoreLib's IL hard-codes
//! all but the header.

/// The word before the reference holds the hash code and the lock. `BaseSize` includes it.
pub const HEADER_SIZE: u32 = 8;
pub const METHOD_TABLE: u32 = 0;
pub const FIRST_FIELD: u32 = 8;
/// The `u32` element count of an array or a string.
pub const LENGTH: u32 = 8;
pub const STRING_CHARS: u32 = 12;
/// The first element of a `T[]`. Other arrays keep their lengths and lower bounds here.
pub const VECTOR_ELEMENTS: u32 = 16;
pub const ALIGNMENT: u32 = 8;
pub const MIN_SIZE: u32 = 24;
/// `Array.MaxLength`.
pub const MAX_ARRAY_LENGTH: u32 = 0x7FFF_FFC7;
/// Generated code allocates in line only up to this size.
pub const MAX_INLINE_ALLOCATION: u32 = 8 * 1024;

/// An access this close to a null base faults, which the runtime turns into `NullReferenceException`.
pub const NULL_PAGE_SIZE: u32 = 4096;

/// `System.Delegate._target`: the first argument of the call.
pub const DELEGATE_TARGET: u32 = 8;
/// `System.Delegate._methodPtr`: the cell to call.
pub const DELEGATE_CELL: u32 = 24;
/// `System.Delegate._methodPtrAux`: the real target of an open delegate, otherwise zero.
pub const DELEGATE_OPEN_CELL: u32 = 32;
/// `System.MulticastDelegate._invocationCount`: zero if the delegate has one managed target.
pub const DELEGATE_INVOCATION_COUNT: u32 = 48;

/// The bytes an object takes, header included.
pub const fn allocation_size(base_size: u32, component_size: u16, length: u32) -> usize {
    (base_size as usize + component_size as usize * length as usize).next_multiple_of(ALIGNMENT as usize)
}
