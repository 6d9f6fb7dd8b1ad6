//! Slot IR: a method as a flat array of three-address operations on typed slots. The importer
//! writes it and both tiers read it. It defines the frame, the profile's sites and the points where
//! one tier can take over from the other, so it depends on facts alone.
//!
//! - Reading a small integer slot extends it to `I32`; writing one truncates. Otherwise an
//!   operation's operands have the types it states, except that `I64`, `Byref` and `Ref` mix freely:
//!   the destination slot's type says what the collector sees.
//! - No slot holds a value on entry but the parameters; the importer zeroes locals explicitly.
//! - An operation reads all its operands before it writes, and writes nothing if it throws.
//! - Only exceptions enter handlers. A `leave` is plain control flow through its `finally` bodies.

use cilica_abi::convention::Target;
use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::{Scalar, Shape};
use serde::{Deserialize, Serialize};

use crate::Symbol;
use crate::vector::VectorOp;

macro_rules! indices {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

indices! {
    Slot;
    OpIndex;
    ShapeIndex;
    /// Also the number of the symbol's word in the link table.
    SymbolIndex;
    RegionIndex;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Vector operations, and the structs of native calls, are one processor's.
    pub target: Target,
    /// The parameters come first: `this`, the declared ones, then any result pointer.
    pub slots: Vec<SlotInfo>,
    pub parameter_count: u32,
    /// Never a struct that travels in memory: the importer stores that through the result pointer.
    pub result: Option<Ty>,
    /// Execution starts at the first and falls through; the last never falls through.
    pub ops: Vec<Op>,
    /// One for each operation.
    pub origins: Vec<Origin>,
    pub arguments: Vec<Argument>,
    pub switch_targets: Vec<OpIndex>,
    pub shapes: Vec<Shape>,
    pub symbols: Vec<Symbol>,
    pub regions: Vec<Region>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ty {
    Scalar(Scalar),
    Struct(ShapeIndex),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotInfo {
    pub ty: Ty,
    /// Some `AddressOf` names it, or it is shared with a filter.
    pub exposed: bool,
    /// A filter and the rest of the method both use it. Filters run before the stack unwinds, in
    /// a frame of their own, so optimized code must keep this slot in memory.
    pub shared_with_filter: bool,
    /// Its referent must not move. Optimized code keeps it in memory and keeps every store to it.
    pub pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub il_offset: u32,
    /// The first clause that an exception here meets. Within a filter, none.
    pub region: Option<RegionIndex>,
}

/// One exception clause. The clauses of one `try` are chained through `next` like nested ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub kind: RegionKind,
    /// Entered with the stack unwound to this frame and the exception in `exception`.
    pub handler: OpIndex,
    /// A `Ref` slot that is not exposed. A filter also finds the exception in it, in its own frame.
    pub exception: Slot,
    /// The clause that an exception meets after this one.
    pub next: Option<RegionIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RegionKind {
    /// The symbol is a `Symbol::Type`.
    Catch(SymbolIndex),
    /// Starts at this operation and ends at `EndFilter`.
    Filter(OpIndex),
    /// A `fault`, or a `finally` entered by an exception. The runtime also sets the `I64` slot
    /// `progress`, and the handler ends by calling `Helper::Resume` with both.
    Cleanup { progress: Slot },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Slot(Slot),
    /// Sign-extended to the type in use; zero is also null. Never a float or a struct.
    Const(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub value: Operand,
    /// A struct has the slot's size, but for a native call other pieces than the slot's shape.
    pub ty: Ty,
}

/// A run of `Body::arguments` or `Body::switch_targets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct List {
    pub start: u32,
    pub len: u32,
}

impl List {
    pub const fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// Part of a slot, which this does not expose. The type accessed may differ from the slot's.
    Slot { slot: Slot, offset: u32 },
    /// Throws `NullReferenceException` if `base` is null, even if the value is never used. Beyond
    /// `NULL_PAGE_SIZE` the importer has checked first. A `Ref` base means a field of that object.
    Memory { base: Slot, offset: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// An acquiring load or a releasing store: never removed, merged or hoisted. On a target that is weakly
    /// ordered, only of an aligned scalar.
    pub volatile: bool,
    /// The place is known to be outside the heap, so storing references needs no barrier.
    pub off_heap: bool,
    /// What is loaded never changes, as a bound of an array's dimension does not.
    pub immutable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Condition {
    Equal,
    /// For floats, also true if unordered.
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// These four are unsigned for integers and also true if unordered for floats.
    Below,
    BelowOrEqual,
    Above,
    AboveOrEqual,
}

impl Condition {
    /// True exactly when `self` is false.
    pub const fn negated(self, float: bool) -> Self {
        use Condition::*;
        match (self, float) {
            (Equal, _) => NotEqual,
            (NotEqual, _) => Equal,
            (Less, false) | (Below, true) => GreaterOrEqual,
            (LessOrEqual, false) | (BelowOrEqual, true) => Greater,
            (Greater, false) | (Above, true) => LessOrEqual,
            (GreaterOrEqual, false) | (AboveOrEqual, true) => Less,
            (Below, false) | (Less, true) => AboveOrEqual,
            (BelowOrEqual, false) | (LessOrEqual, true) => Above,
            (Above, false) | (Greater, true) => BelowOrEqual,
            (AboveOrEqual, false) | (GreaterOrEqual, true) => Below,
        }
    }

    /// The same test with its operands exchanged.
    pub const fn swapped(self) -> Self {
        use Condition::*;
        match self {
            Equal | NotEqual => self,
            Less => Greater,
            LessOrEqual => GreaterOrEqual,
            Greater => Less,
            GreaterOrEqual => LessOrEqual,
            Below => Above,
            BelowOrEqual => AboveOrEqual,
            Above => Below,
            AboveOrEqual => BelowOrEqual,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub condition: Condition,
    /// Never a small integer.
    pub ty: Scalar,
    pub left: Operand,
    pub right: Operand,
}

/// Operand and result have the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnaryOp {
    Negate,
    Not,
    ByteSwap,
    PopCount,
    LeadingZeros,
    TrailingZeros,
    // Floats only:
    Abs,
    Sqrt,
    Floor,
    Ceiling,
    Truncate,
    /// To nearest, ties to even.
    Round,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    /// Integer division and remainder never trap: the importer has checked the operands.
    Divide,
    // Integers only:
    DivideUnsigned,
    Remainder,
    RemainderUnsigned,
    And,
    Or,
    Xor,
    /// The count of a shift or rotation is an `I32`, taken modulo the width.
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    RotateLeft,
    RotateRight,
    /// The upper half of the double-width product; `I64` only.
    MultiplyHigh,
    MultiplyHighUnsigned,
    /// These six throw `OverflowException`.
    AddChecked,
    AddCheckedUnsigned,
    SubtractChecked,
    SubtractCheckedUnsigned,
    MultiplyChecked,
    MultiplyCheckedUnsigned,
}

/// None throws. A float operand's width is its slot's, and a float result's is the destination's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Conversion {
    /// The low bits of any integer, as this small type or `I32`, extended to `I32`.
    Narrow(Scalar),
    /// `I32` to `I64`.
    SignExtend,
    ZeroExtend,
    /// From `I32` or `I64`, correctly rounded.
    IntegerToFloat {
        from: Scalar,
        unsigned: bool,
    },
    /// To `I32` or `I64`, towards zero, saturating; NaN gives zero.
    FloatToInteger {
        to: Scalar,
        unsigned: bool,
    },
    FloatToFloat,
    /// Between `I32` and `F32`, or `I64` and `F64`; the operand is a slot.
    Bits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AtomicOp {
    Exchange,
    Add,
    CompareExchange { expected: Operand },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callee {
    /// A `Symbol::Method` or `Symbol::Constrained`. Does not check `this`.
    Direct(SymbolIndex),
    /// Through the cell at this offset in the receiver's method table; throws if the receiver is
    /// null. `method` is the `Symbol::Dispatch` of the method named, and need not be bound.
    Virtual {
        method: SymbolIndex,
        table_offset: u32,
    },
    /// Through a `Symbol::Dispatch` cell. The importer has checked the receiver.
    Dispatch(SymbolIndex),
    /// Through the cell whose address is in the slot: `calli` and delegates.
    Indirect(Slot),
    Helper(Helper),
    /// A C function. With `transition`, collections may run during the call: see `ExitRecord`.
    /// `result` replaces a struct destination's shape by its native one. If that has no pieces, the first
    /// argument goes in `Abi::result_pointer`.
    Native {
        address: Slot,
        transition: bool,
        result: Option<ShapeIndex>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// A scalar, or a whole struct of the same shape.
    Move {
        to: Slot,
        from: Operand,
    },
    /// An `I64`, or the bits of a float.
    Const {
        to: Slot,
        bits: i64,
    },
    Zero {
        to: Slot,
    },
    AddressOf {
        to: Slot,
        slot: Slot,
        offset: u32,
    },
    /// The symbol's value.
    Link {
        to: Slot,
        symbol: SymbolIndex,
    },
    /// Binds a `Symbol::ClassInitialized`.
    InitializeClass {
        symbol: SymbolIndex,
    },
    /// The address of the thread's context, as an `I64`.
    ThreadContext {
        to: Slot,
    },

    /// `ty` is never a small integer. `Add` and `Subtract` also move managed pointers, as `I64`.
    Binary {
        op: BinaryOp,
        ty: Scalar,
        to: Slot,
        left: Operand,
        right: Operand,
    },
    Unary {
        op: UnaryOp,
        ty: Scalar,
        to: Slot,
        from: Operand,
    },
    /// `left * right + addend`, rounded once.
    FusedMultiplyAdd {
        to: Slot,
        left: Slot,
        right: Slot,
        addend: Slot,
    },
    /// On the first `count` operands. A vector is in a slot whose shape has it as its only piece.
    Vector {
        op: VectorOp,
        to: Slot,
        operands: [Slot; 3],
        count: u8,
    },
    Convert {
        conversion: Conversion,
        to: Slot,
        from: Operand,
    },
    /// One or zero.
    Compare {
        to: Slot,
        test: Comparison,
    },
    /// Throws if the test holds.
    TrapIf {
        test: Comparison,
        trap: Trap,
    },
    /// Throws if the reference or pointer is null.
    NullCheck {
        pointer: Slot,
    },

    /// A small `ty` is extended. A struct has the size of `to`.
    Load {
        ty: Ty,
        to: Slot,
        from: Place,
        access: Access,
    },
    /// With the write barrier for each reference. For a struct, `Const(0)` stores zeros.
    Store {
        ty: Ty,
        to: Place,
        value: Operand,
        access: Access,
    },
    /// Yields the old value, with a full fence; throws if `address` is null. `Ref` has its barrier.
    Atomic {
        op: AtomicOp,
        ty: Scalar,
        to: Slot,
        address: Slot,
        value: Operand,
    },
    /// Keeps memory accesses on their sides. Without `full`, the processor may still make a load ahead of a store.
    Fence {
        full: bool,
    },
    /// An object's type handle; throws on null.
    TypeOf {
        to: Slot,
        object: Slot,
    },
    /// The `I32` length of an array or string; throws on null.
    Length {
        to: Slot,
        array: Slot,
    },
    /// The address of an element of an array or string whose first is at `first`; throws on null and
    /// outside the bounds. The index is an `I32` or an `I64`. With `first` beyond `VECTOR_ELEMENTS`,
    /// the array has dimensions, which the importer has checked, so the index is within the bounds.
    ElementAddress {
        to: Slot,
        array: Slot,
        index: Operand,
        first: u8,
        stride: u32,
    },
    /// `Helper::CheckArrayStore`, which null and exact matches can skip. The array is not null.
    CheckArrayStore {
        array: Slot,
        value: Slot,
        /// The `Symbol::Type` that the IL states for the value. An array of just that takes it.
        stated: Option<SymbolIndex>,
    },

    /// A zeroed object or box of a `Symbol::Type` that has no finalizer.
    NewObject {
        to: Slot,
        ty: SymbolIndex,
    },
    /// `ty` is the array's type and `length` an `I64`.
    NewArray {
        to: Slot,
        ty: SymbolIndex,
        length: Operand,
    },
    /// `Helper::Cast` if `throws`, else `Helper::IsInstance`.
    Cast {
        to: Slot,
        object: Slot,
        ty: SymbolIndex,
        throws: bool,
    },
    /// `Helper::CheckUnbox`, which an exact match can skip; throws on null.
    CheckUnbox {
        object: Slot,
        ty: SymbolIndex,
    },
    /// `localloc`: 16-aligned; `size` is an unsigned `I64`. Zero bytes give null.
    StackAllocate {
        to: Slot,
        size: Operand,
        zeroed: bool,
    },
    KeepAlive {
        object: Slot,
    },

    /// `to` is absent if there is no result or it is unused. Does not fall through if the callee is
    /// a helper that never returns.
    Call {
        to: Option<Slot>,
        callee: Callee,
        arguments: List,
    },
    /// Replaces this frame. Never to a helper or native code.
    TailCall {
        callee: Callee,
        arguments: List,
    },

    /// On every cycle of the control-flow graph: counts, polls, and if `replaceable`, lets optimized
    /// code take over here. Only the first of a branch target's operations.
    LoopHead {
        replaceable: bool,
    },
    /// A safepoint.
    Poll,
    /// Calls `Helper::StopPoint` if this one of the thread's stop flags is set. Only in debug code, which is never optimized.
    StopPoint {
        flag: u16,
    },
    Jump {
        target: OpIndex,
    },
    /// Jumps if the test holds.
    Branch {
        test: Comparison,
        target: OpIndex,
    },
    /// Falls through if the unsigned `I32` is past the last target.
    Switch {
        value: Slot,
        targets: List,
    },
    Return {
        value: Option<Operand>,
    },
    /// Returns an `I32` from the filter's frame.
    EndFilter {
        verdict: Operand,
    },
    Trap {
        trap: Trap,
    },
}

impl Op {
    pub const fn falls_through(&self) -> bool {
        match self {
            Self::Jump { .. }
            | Self::Return { .. }
            | Self::EndFilter { .. }
            | Self::Trap { .. }
            | Self::TailCall { .. } => false,
            Self::Call { callee: Callee::Helper(helper), .. } => !helper.never_returns(),
            _ => true,
        }
    }
}

impl Body {
    pub fn slot_type(&self, slot: Slot) -> Ty {
        self.slots[slot.index()].ty
    }

    /// Of a slot that holds a scalar or a vector.
    pub fn register_type(&self, slot: Slot) -> Scalar {
        match self.slot_type(slot) {
            Ty::Scalar(scalar) => scalar,
            Ty::Struct(shape) => self.shape(shape).pieces[0].scalar,
        }
    }

    pub fn shape(&self, shape: ShapeIndex) -> &Shape {
        &self.shapes[shape.index()]
    }

    pub fn size_of(&self, ty: Ty) -> u32 {
        match ty {
            Ty::Scalar(scalar) => scalar.size(),
            Ty::Struct(shape) => self.shape(shape).size,
        }
    }
}
