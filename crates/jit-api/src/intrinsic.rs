//! What a call can be replaced by. The runtime knows the methods' names; the importer knows only
//! these meanings, and takes the types from the method's signature.

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use serde::{Deserialize, Serialize};

use crate::TypeId;
use crate::facts::{Storage, TypeFacts};
use crate::slot_ir::{BinaryOp, Condition, UnaryOp};
use crate::vector::neon::ArmIntrinsic;
use crate::vector::{Lane, Length, Operation, Repertoire, VectorOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intrinsic {
    /// Ignores the arguments.
    Nothing,
    Constant(i32),
    Trap(Trap),
    /// The first argument.
    Identity,
    /// The field at this offset from the only argument.
    GetField(u32),
    FieldAddress(u32),
    /// Stores the arguments after the first at these offsets from it; the second may be absent.
    SetFields([u32; 2]),
    /// The same bits as another type of the same size.
    BitCast,

    Unary(UnaryOp),
    Binary(BinaryOp),
    /// With the second argument, or with zero if there is none.
    Compare(Condition),
    /// As the integer types' `CompareTo`.
    Order {
        unsigned: bool,
    },
    Log2,
    MultiplyAdd,
    Reciprocal {
        of_root: bool,
    },
    FloatToInteger {
        unsigned: bool,
    },
    /// Returns the upper half, and stores the lower through the third argument.
    WideMultiply {
        unsigned: bool,
    },

    /// The first argument plus the second times this.
    Advance(i32),
    /// The second address minus the first.
    Distance,
    Read {
        volatile: bool,
    },
    Write {
        volatile: bool,
    },
    /// To the first address from the second.
    Copy(Storage),
    CopyBlock,
    FillBlock,
    Exchange,
    ExchangeAdd,
    CompareExchange,
    Fence {
        full: bool,
    },
    Poll,
    KeepAlive,
    ManagedThreadId,

    MethodTable,
    Unbox(TypeFacts),
    /// The address of the first element of a `T[]`.
    VectorData,
    StringLength,
    StringCharacter,
    /// Of this type, which is `System.String`; the length is the last argument.
    AllocateString(TypeId),
    SpanElement {
        stride: u32,
    },
    InvokeDelegate,
    /// `rank` is zero for a `T[]`.
    Array {
        access: ArrayAccess,
        rank: u32,
        element: TypeFacts,
    },

    Vector(VectorIntrinsic),
    Arm(ArmIntrinsic),

    /// Replaced only where the importer knows enough about the arguments.
    Foldable(Foldable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VectorIntrinsic {
    Portable {
        operation: Operation,
        lane: Lane,
        length: Length,
        repertoire: Repertoire,
    },
    /// `(address)`, or `(address, index)` with lanes of this size.
    Load {
        stride: u8,
    },
    /// The same, after the vector.
    Store {
        stride: u8,
    },

    // The rest are x86's.
    Machine(MachineIntrinsic),
    /// Whether a comparison sets the first lane.
    FirstLaneHolds(VectorOp),
    Test {
        test: MaskTest,
        lane: Lane,
        length: Length,
    },
    StoreLane {
        lane: Lane,
        index: u8,
    },
    MaskedLoad {
        lane: Lane,
        length: Length,
    },
    MaskedStore {
        lane: Lane,
        address_last: bool,
    },
    Gather {
        lane: Lane,
        index: Lane,
    },
    WideProduct,
    WideQuotient {
        unsigned: bool,
    },
}

/// One instruction on the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineIntrinsic {
    pub op: VectorOp,
    pub operands: Operands,
    pub immediate: Immediate,
    /// Where the instruction has a mask, the method has a vector of such lanes.
    pub lane: Lane,
    /// The last argument points at an operand of this size.
    pub loads: Option<Scalar>,
}

/// What the last argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Immediate {
    /// No immediate.
    Fixed,
    Byte,
    /// One below this, or else it throws.
    Below(u8),
    /// A `FloatRoundingMode`.
    Rounding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operands {
    InOrder,
    Swapped,
    /// The only argument, twice.
    Repeated,
    /// The second argument is a shift's count, which goes in a vector.
    Count,
    /// `(first, mask, second)`
    MaskInMiddle,
    /// `(address, mask, vector)`
    MaskedAccess,
}

/// Of the bits of one vector that another selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MaskTest {
    NoneSet,
    AllSet,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArrayAccess {
    Get,
    Set,
    Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Foldable {
    TypeFromHandle,
    GetType,
    /// `Equal` or `NotEqual`.
    CompareTypes(Condition),
    IsValueType,
    IsEnum,
    IsPrimitive,
    IsByrefLike,
    IsAssignableFrom,
    IsAssignableTo,
    EnumUnderlyingType,
    HasFlag,
    CreateSpan {
        stride: u32,
    },
    InitializeArray,
    /// An ordinary call, before which temporaries let go of their objects.
    Collect,
}

impl Intrinsic {
    /// If so, the method's own body is the expansion too.
    pub const fn always_expands(self) -> bool {
        !matches!(self, Self::Foldable(_))
    }
}
