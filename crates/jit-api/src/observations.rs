//! What the optimizer asks. Observations belong to this process, and all ids in them are exact.
//! Answering never binds an assembly, collects or runs managed code; what would need to is unknown.

use std::sync::Arc;

use cilica_abi::value::Scalar;
use serde::{Deserialize, Serialize};

use crate::optimized_code::Guess;
use crate::questions::questions;
use crate::slot_ir::{Body, OpIndex};
use crate::{FieldId, MethodId, Symbol, TypeId};

questions! {
    pub trait Observations {
        /// For listings and messages.
        fn describe(&self, symbol: Symbol) -> String;
        /// Cheap: asked before `body`.
        fn method_traits(&self, method: MethodId) -> MethodTraits;
        /// Calls a `Builtin::PureFunction` on the bits of its arguments.
        fn evaluate(&self, method: MethodId, arguments: [i64; 2]) -> i64;
        /// None if the runtime implements the method, or it cannot be imported now.
        fn body(&self, method: MethodId) -> Option<ExactBody>;
        /// None if the method has not run instrumented.
        fn profile(&self, method: MethodId) -> Option<Vec<u64>>;
        fn failed_guesses(&self, method: MethodId) -> Vec<(OpIndex, Guess)>;
        fn binding(&self, symbol: Symbol) -> Binding;
        fn type_traits(&self, ty: TypeId) -> Option<TypeTraits>;
        /// `type_cache::hash` of a bound symbol's value; none if the code may run where that value differs.
        fn type_cache_hash(&self, key: u64) -> Option<u32>;
        /// `System.Object`.
        fn object_type(&self) -> TypeId;
        /// The type whose handle a value profile holds.
        fn profiled_type(&self, handle: u64) -> Option<TypeId>;
        /// What calling this cell runs, if that does not depend on the receiver.
        fn cell_target(&self, cell: u64) -> Option<CallTarget>;
        /// What the `Symbol::Dispatch` of `method` runs for an object of exactly this type.
        fn dispatch_target(&self, receiver: TypeId, method: MethodId) -> Option<CallTarget>;
        /// Whether an object of exactly type `from` is a `to`.
        fn can_cast(&self, from: TypeId, to: TypeId) -> Option<bool>;
        /// The scalar at this offset in a `static readonly` field of an initialized class.
        fn constant_static(&self, field: FieldId, offset: u32, scalar: Scalar) -> Option<Constant>;
        /// The scalar at this offset from the symbol's value, if it never changes: a literal's
        /// length and characters, mapped data, a `RuntimeType`'s handle, a method table's fields.
        fn constant_at(&self, symbol: Symbol, offset: u32, scalar: Scalar) -> Option<Constant>;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodTraits {
    pub il_size: u32,
    pub inlining: Inlining,
    pub builtin: Option<Builtin>,
}

/// A method whose meaning the optimizer knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Builtin {
    /// The C function at this address, of one or two floats, which has no effects.
    PureFunction(u64),
    /// `(left, right, count) -> bool`
    BytesEqual,
    /// `(to, from, count)`; the ranges may overlap, and hold no references.
    MoveBytes,
    /// `(to, count)`; likewise.
    ClearBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inlining {
    /// `NoInlining`, `NoOptimization`, debug code, or a method that looks for its caller.
    Never,
    Default,
    Aggressive,
}

/// A shared body, with one instantiation's symbols in place of `body.symbols`. `Constrained`
/// symbols have become `Method` symbols where they resolve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactBody {
    pub body: Arc<Body>,
    pub symbols: Arc<[Symbol]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// The symbol's value. For `ClassInitialized`, nothing is left to do.
    Bound(u64),
    /// The address of a word that is zero until `Stub::BindWord` has bound it.
    Lazy(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeTraits {
    /// Only objects of exactly this type can be cast to it.
    pub exact: bool,
    pub is_interface: bool,
    pub base_size: u32,
    /// Zero unless an array or string.
    pub component_size: u16,
    /// Of an array.
    pub element: Option<TypeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallTarget {
    pub method: MethodId,
    /// The receiver is a box, and the method takes the address of its first field.
    pub unboxes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Constant {
    /// A number, or null.
    Bits(i64),
    /// The value of a symbol.
    Symbol(Symbol),
    /// An object that may move, so it must still be loaded. It is always this one.
    Object { ty: TypeId, length: Option<u32> },
}
