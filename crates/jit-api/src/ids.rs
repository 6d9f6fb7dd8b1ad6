//! Names for the runtime's entities. The compilers compare them and hand them back, nothing more.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);
    )*};
}

ids! {
    TypeId;
    MethodId;
    FieldId;
    /// A string literal, wherever it is stored.
    StringId;
}

/// Something whose value only a process knows. Every value is a word, is not zero and never moves.
///
/// In a shared body the ids may contain stand-ins for reference-type arguments; each instantiation
/// substitutes its own arguments before binding. Binding may run managed code, collect and throw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Symbol {
    /// The type handle, with its method table complete.
    Type(TypeId),
    /// The `RuntimeType` object.
    TypeObject(TypeId),
    /// The interned string object.
    String(StringId),
    /// The method's own cell.
    Method(MethodId),
    /// A cell that calls this virtual, interface or generic virtual method on its first argument.
    Dispatch(MethodId),
    /// The own cell of this type's implementation of the method: a static virtual, or an instance
    /// method that a value type implements itself.
    Constrained(TypeId, MethodId),
    /// The runtime's handle, as `RuntimeMethodHandleInternal` holds it.
    MethodHandle(MethodId),
    FieldHandle(FieldId),
    /// Where a static field is stored. Binding does not initialize the class.
    StaticAddress(FieldId),
    /// The argument for `Helper::ThreadStatic`.
    ThreadStatic(FieldId),
    /// Binding runs the static constructor. The symbol stays unbound until that has finished.
    ClassInitialized(TypeId),
    /// The native function that this P/Invoke imports.
    NativeImport(MethodId),
    /// A C function pointer to this `UnmanagedCallersOnly` method.
    NativeEntry(MethodId),
}

/// Why a method has no code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompileError {
    /// The IL breaks a rule: `InvalidProgramException`.
    Invalid { il_offset: u32, rule: String },
    /// A question had no answer. Whoever answered knows why, and which exception that is.
    Unresolved,
    /// Valid, but it needs this, which is not built yet.
    Unsupported(String),
}
