//! One record for each operation that answers: may it be removed, merged or moved?

use cilica_abi::thread::Helper;
use cilica_jit_api::vector::Form;

use crate::{BinaryOp, Callee, Function, Instruction, Op, Scalar};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// Reads memory that can change.
    pub reads: bool,
    pub writes: Writes,
    /// May throw or deoptimize.
    pub exits: bool,
    /// May collect and then go on.
    pub collects: bool,
    /// Valid only after the checks and branches that dominate it, so it cannot be speculated.
    pub guarded: bool,
    /// Equal arguments need not give an equal result.
    pub unique: bool,
    /// Stays even if nothing uses it.
    pub required: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writes {
    #[default]
    Nothing,
    /// What its `MemoryAccess` says.
    Access,
    /// Also stands for ordering: no load moves across it.
    Anything,
}

impl Effects {
    /// May be computed anywhere its arguments are.
    pub fn is_pure(self) -> bool {
        self == Self::default()
    }
}

impl Function {
    #[inline]
    pub fn effects(&self, instruction: &Instruction) -> Effects {
        let pure = Effects::default();
        let guarded = Effects { guarded: true, ..pure };
        let fixed = Effects { unique: true, required: true, ..guarded };
        let check = Effects { exits: true, required: true, ..guarded };
        let opaque = Effects { reads: true, writes: Writes::Anything, ..fixed };
        let has_site = instruction.site.is_some();
        match instruction.op {
            Op::Const(_) | Op::FrameAddress { .. } | Op::ThreadContext => pure,
            Op::Vector(op) if op.instruction.form() == Form::Quotient => guarded,
            Op::Vector(op) if op.instruction.form().accesses_memory() => opaque,
            Op::Vector(_) | Op::PureFunction(_) => pure,
            Op::Unary(_) | Op::FusedMultiplyAdd | Op::Convert(_) | Op::Compare(_) | Op::Select(_) => pure,
            Op::Binary(_) if has_site => check,
            // A pointer computed too early could lie outside its object at a safepoint.
            Op::Binary(_) if instruction.ty == Some(Scalar::Byref) => guarded,
            Op::Binary(
                BinaryOp::Divide | BinaryOp::DivideUnsigned | BinaryOp::Remainder | BinaryOp::RemainderUnsigned,
            ) if !instruction.ty.is_some_and(Scalar::is_float) => guarded,
            Op::Binary(_) => pure,
            // An address taken as a number holds only until the object moves.
            Op::Retype => Effects { unique: instruction.ty != Some(Scalar::Byref), ..guarded },
            Op::ElementAddress { .. } => guarded,
            Op::Parameter | Op::Result(_) => Effects { unique: true, ..guarded },
            Op::Load(access) if access.volatile => Effects { exits: has_site, ..opaque },
            Op::Load(access) => {
                Effects { reads: !access.alias.is_immutable(), exits: has_site, required: has_site, ..guarded }
            }
            Op::Store { access, .. } if access.volatile => Effects { exits: has_site, ..opaque },
            Op::Store { .. } => Effects { writes: Writes::Access, exits: has_site, ..fixed },
            Op::CopyMemory { .. } | Op::ZeroMemory { .. } | Op::Atomic(..) | Op::Fence { .. } => opaque,
            Op::NewObject { .. } => Effects { exits: true, collects: true, unique: true, ..guarded },
            Op::NewArray { .. } | Op::Poll => Effects { exits: true, collects: true, ..fixed },
            Op::Bind { initializes: true, .. } => Effects { exits: true, collects: true, unique: false, ..opaque },
            Op::Bind { .. } => Effects { collects: true, ..check },
            Op::NullCheck | Op::ExitIf(..) => check,
            Op::StackAllocate { .. } | Op::KeepAlive | Op::ResumePoint { .. } => fixed,
            Op::Call(call) => match self.calls[call].callee {
                Callee::Helper(Helper::RemainderF32 | Helper::RemainderF64) => Effects { unique: true, ..guarded },
                Callee::Helper(helper) if helper.is_leaf() => opaque,
                Callee::Native { transition: false } => opaque,
                Callee::Helper(
                    Helper::NewObject
                    | Helper::NewArray
                    | Helper::IsInstance
                    | Helper::Cast
                    | Helper::CheckUnbox
                    | Helper::CheckArrayStore
                    | Helper::ResolveVirtual
                    | Helper::ThreadStatic,
                ) => Effects { exits: true, collects: true, ..fixed },
                Callee::Helper(_) | Callee::Cell | Callee::Native { .. } => {
                    Effects { exits: true, collects: true, ..opaque }
                }
            },
            Op::Jump | Op::Branch(_) | Op::Switch(_) | Op::Return | Op::Unreachable => fixed,
            Op::TailCall(_) => opaque,
            Op::Exit(_) => Effects { exits: true, ..fixed },
        }
    }
}
