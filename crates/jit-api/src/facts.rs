//! What the importer asks. Facts follow from the assemblies and how they were bound; none depends
//! on what the process has done.
//!
//! A token is read in the module and generic context of `scope`, the method being imported. `None`
//! means that something failed to load, and becomes [`CompileError::Unresolved`](crate::CompileError).
//! Questions are fine-grained so that nothing loads for code that is never imported.

use std::borrow::Cow;

use cilica_abi::convention::Target;
use cilica_abi::value::{Scalar, Shape};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::intrinsic::Intrinsic;
use crate::questions::questions;
use crate::{FieldId, MethodId, StringId, Symbol, TypeId};

questions! {
    pub trait Facts {
        fn method_name(&self, method: MethodId) -> String;
        fn definition(&self, method: MethodId) -> Option<Definition>;
        fn local(&self, scope: MethodId, index: u32) -> Option<Local>;

        fn type_token(&self, scope: MethodId, token: u32) -> Option<TypeFacts>;
        fn field_token(&self, scope: MethodId, token: u32) -> Option<FieldFacts>;
        fn method_token(&self, scope: MethodId, token: u32) -> Option<MethodFacts>;
        fn string_token(&self, scope: MethodId, token: u32) -> Option<StringId>;
        fn signature_token(&self, scope: MethodId, token: u32) -> Option<CallSite>;
        /// The operand of `ldtoken`.
        fn handle_token(&self, scope: MethodId, token: u32) -> Option<Handle>;

        fn shape(&self, ty: TypeId) -> Option<Shape>;
        /// The shape whose pieces are what C has in each register.
        fn native_shape(&self, ty: TypeId) -> Option<Shape>;
        fn vector_of(&self, element: TypeId) -> Option<TypeId>;
        /// Of an enum or a `Nullable<T>`.
        fn underlying_type(&self, ty: TypeId) -> Option<Underlying>;
        /// How `newobj` makes an object with this constructor.
        fn construction(&self, constructor: MethodId) -> Option<Construction>;
        /// How `callvirt` reaches a method that can be overridden.
        fn virtual_call(&self, method: MethodId) -> Option<VirtualCall>;
        /// `ty` is a value type, or the method is static.
        fn constrained_call(&self, ty: TypeId, method: MethodId) -> Option<ConstrainedCall>;
        /// What `ldftn` yields.
        fn function_pointer(&self, method: MethodId) -> Symbol;
        /// How a delegate of this type is bound to the method or, if `overridden`, to an override of it.
        fn delegate_binding(&self, delegate: TypeId, method: MethodId, overridden: bool) -> Option<DelegateBinding>;
        fn library_method(&self, method: LibraryMethod) -> Option<MethodId>;

        /// Here `None` means that the answer depends on what the stand-ins stand for.
        fn same_type(&self, left: TypeId, right: TypeId) -> Option<bool>;
        /// Whether an object of exactly type `from` is a `to`; `None` as for `same_type`.
        fn is_castable(&self, from: TypeId, to: TypeId) -> Option<bool>;
    }
}

/// How a value is held. Enums are their underlying scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    Scalar(Scalar),
    Struct(TypeId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// `this` comes first.
    pub parameters: SmallVec<[Storage; 6]>,
    pub result: Option<Storage>,
    pub has_this: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub target: Target,
    pub method: MethodFacts,
    /// Empty if the method is an intrinsic that always expands.
    pub il: Cow<'static, [u8]>,
    pub max_stack: u32,
    pub local_count: u32,
    /// The `localsinit` flag.
    pub zeroes_locals: bool,
    /// Inner clauses come first.
    pub clauses: Vec<Clause>,
    pub synchronized: bool,
    /// Nothing that it loads ever changes.
    pub reads_only_immutables: bool,
    pub initializes: Initializers,
    /// Of debug code: its row in its module, from which the flags of its stop points follow.
    pub debugged_row: Option<u32>,
}

/// The types whose static constructors must have started first, in order: a module's, then a class's.
pub type Initializers = [Option<TypeId>; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Local {
    pub storage: Storage,
    pub pinned: bool,
}

/// Offsets are into the IL, and not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clause {
    pub kind: ClauseKind,
    pub try_start: u32,
    pub try_end: u32,
    pub handler_start: u32,
    pub handler_end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClauseKind {
    Catch { token: u32 },
    Filter { start: u32 },
    Finally,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeFacts {
    pub id: TypeId,
    pub storage: Storage,
    pub category: Category,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Category {
    Primitive,
    Enum,
    Struct,
    ByrefLike,
    Nullable,
    Void,
    /// `System.Object`.
    Object,
    /// A class to which only its own instances can be cast.
    ExactClass,
    /// Any other reference type, or a stand-in for one.
    Reference,
    /// A pointer, byref or function pointer.
    Pointer,
    /// A generic type definition, or something else that only `ldtoken` can name.
    Open,
}

impl Category {
    pub const fn is_value_type(self) -> bool {
        matches!(self, Self::Primitive | Self::Enum | Self::Struct | Self::ByrefLike | Self::Nullable | Self::Void)
    }

    pub const fn is_reference(self) -> bool {
        matches!(self, Self::Object | Self::ExactClass | Self::Reference)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Underlying {
    pub ty: TypeFacts,
    /// Where a `Nullable<T>` keeps its value. Its flag is at zero.
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldFacts {
    pub id: FieldId,
    pub storage: Storage,
    pub location: FieldLocation,
    pub initializes: Initializers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FieldLocation {
    /// From the object reference, or from the start of a struct.
    Instance {
        offset: u32,
    },
    /// An instance field that its class gained in an edit, which only the runtime can find.
    Apart,
    Static,
    ThreadStatic,
    /// A static whose data is in the image.
    Mapped,
    /// A static that always holds this number.
    Constant(i32),
    /// A static that always holds this literal.
    Literal(StringId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodFacts {
    pub id: MethodId,
    pub owner: TypeId,
    pub signature: Signature,
    /// Virtual, and neither it nor its owner is sealed.
    pub overridable: bool,
    pub intrinsic: Option<Intrinsic>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSite {
    pub signature: Signature,
    pub convention: CallConvention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallConvention {
    Managed,
    Native {
        transition: bool,
    },
    /// Through this stub, which takes the function's address after the arguments.
    Marshalled(MethodId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handle {
    Type(TypeFacts),
    Method(MethodId),
    /// With the size of its data, if that is in the image.
    Field {
        id: FieldId,
        mapped_size: Option<u32>,
    },
    /// Only in stubs: the symbol's value, as a native integer.
    Symbol(Symbol),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Construction {
    Object {
        finalizable: bool,
    },
    Value(Storage),
    /// This static method takes the same arguments and returns the object.
    Factory(MethodId),
    /// `rank` is zero for a `T[]`.
    Array {
        rank: u32,
        element: TypeFacts,
    },
    Delegate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DelegateBinding {
    /// The target is the first argument.
    Closed { target_may_be_null: bool },
    /// The delegate calls this thunk, which calls the method.
    Open(MethodId),
    /// It takes `Helper::ConstructDelegate` to tell, or to keep the method loaded.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VirtualCall {
    /// At this offset in the method table.
    Table(u32),
    Dispatch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConstrainedCall {
    Direct(MethodFacts),
    /// The type has its own implementation, but each instantiation must find it.
    PerInstantiation,
    /// The implementation is inherited, so the receiver is boxed.
    Boxed,
}

/// Methods of the class library that imported code calls of its own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LibraryMethod {
    /// `(object)`.
    MonitorEnter,
    /// `(object)`.
    MonitorExit,
    /// `(object) -> Type`.
    GetType,
    /// `(type handle) -> RuntimeType`; zero gives null.
    TypeFromHandle,
    /// `(method handle) -> IRuntimeMethodInfo`.
    MethodFromHandle,
    /// `(field handle) -> IRuntimeFieldInfo`.
    FieldFromHandle,
    /// `(to: byref, from: byref, bytes: i64)`. Unlike the helpers, these two let collections run.
    CopyManyBytes,
    /// `(to: byref, value: u8, bytes: i64)`.
    FillManyBytes,
    /// `()`: throws because a delegate to an instance method has no target.
    ThrowNullDelegateTarget,
}

impl LibraryMethod {
    pub const COUNT: usize = Self::ThrowNullDelegateTarget as usize + 1;
}
