//! The back end's own part of arm64.

mod emit;
mod kind;
mod select;

use cilica_abi::convention::Register;
use cilica_abi::convention::arm64::x;
use cilica_jit_api::vector::VectorOp;
use cilica_jit_arm64::{Assembler, Atomic, Flag};
use cilica_jit_machine::{Label, MacroAssembler, Precision, Width};
use cilica_jit_ssa::{AtomicOp, BinaryOp, Condition, UnaryOp, Value};

pub use self::kind::Arm64Kind;
use self::kind::Right;
use crate::allocate::RegisterFile;
use crate::backend::Backend;
use crate::frame::Frame;
use crate::machine::{Address, Arg, Kind, Test};

type Selector<'a> = crate::select::Selector<'a, Assembler>;
type Emitter<'a> = crate::emit::Emitter<'a, Assembler>;

impl Backend for Assembler {
    const REGISTERS: RegisterFile = RegisterFile::new(
        &Self::ABI,
        &[x(8), x(9), x(10), x(11), x(12), x(13), x(7), x(6), x(5), x(4), x(3), x(2), x(1), x(0)],
    );
    const HAS_MEMORY_OPERANDS: bool = false;
    const LOOP_ALIGNMENT: u32 = 16;

    type Outcome = Flag;

    fn binary(selector: &mut Selector, op: BinaryOp, left: Value, right: Value) {
        let ty = selector.function.ty(selector.current);
        if !ty.is_float() {
            return selector.integer_binary(op, left, right);
        }
        let (left, right, to) = (selector.read(left), selector.read(right), selector.result());
        selector.finish(Arm64Kind::FloatBinary { op, precision: Precision::of(ty), to, left, right });
    }

    fn unary(selector: &mut Selector, op: UnaryOp, operand: Value) {
        let (ty, from, to) = (selector.function.ty(selector.current), selector.read(operand), selector.result());
        selector.finish(if ty.is_float() {
            Arm64Kind::FloatUnary { op, precision: Precision::of(ty), to, from }
        } else {
            Arm64Kind::Unary { op, width: Width::of(ty), to, from }
        });
    }

    fn fused_multiply_add(selector: &mut Selector, left: Value, right: Value, addend: Value) {
        let precision = Precision::of(selector.function.ty(selector.current));
        let (operands, to) = ([left, right, addend].map(|value| selector.read(value)), selector.result());
        selector.finish(Arm64Kind::FusedMultiplyAdd { precision, to, operands });
    }

    fn vector(selector: &mut Selector, op: VectorOp, args: &[Value]) {
        let replaced = op.instruction.form().replaces_first().then(|| selector.result_over(args[0]));
        let operands = std::array::from_fn(|at| match (at, replaced) {
            (0, Some(to)) => Some(to),
            _ => args.get(at).map(|&value| selector.read(value)),
        });
        let to = replaced.unwrap_or_else(|| selector.result());
        selector.finish(Arm64Kind::Vector { op, to, operands });
    }

    fn choose(selector: &mut Selector, condition: Condition, [left, right, chosen, otherwise]: [Value; 4]) {
        let (scalar, test) = (selector.function.ty(selector.current), selector.test(condition, left, right));
        let (chosen, otherwise, to) = (selector.read(chosen), selector.read(otherwise), selector.result());
        selector.finish(Arm64Kind::Select { test, scalar, to, chosen, otherwise });
    }

    fn atomic(selector: &mut Selector, op: AtomicOp, width: Width, address: Address, args: &[Value]) -> Kind {
        let value = selector.read(args[1]);
        let (op, old) = match op {
            AtomicOp::Exchange => (Atomic::Exchange, selector.result()),
            AtomicOp::Add => (Atomic::Add, selector.result()),
            AtomicOp::CompareExchange => (Atomic::CompareExchange, selector.result_over(args[2])),
        };
        Arm64Kind::Atomic { op, width, address, old, value }.into()
    }

    fn scale(to: Arg, index: Arg, factor: i32) -> Kind {
        let right = Right::Constant(factor.into());
        Arm64Kind::Binary { op: BinaryOp::Multiply, width: Width::W64, to, left: index, right }.into()
    }

    fn emit(emitter: &mut Emitter, kind: Kind) {
        let Kind::Arm64(kind) = kind else { unreachable!("{kind:?} is not arm64's own") };
        emitter.own_instruction(kind);
    }

    fn test(emitter: &mut Emitter, test: Test) -> Flag {
        emitter.test(test)
    }

    fn jump_on(&mut self, flag: Flag, target: Label) {
        self.jump_if(flag, target);
    }

    fn set_on(&mut self, flag: Flag, to: Register) {
        self.set(flag, to);
    }

    fn open_frame(&mut self, frame: &Frame) {
        self.enter_frame();
        self.reserve_stack(frame.size());
        self.move_words(false, frame.saved_registers.iter().map(|&(register, offset)| (Self::frame(offset), register)));
    }

    fn close_frame(&mut self, frame: &Frame) {
        self.move_words(true, frame.saved_registers.iter().map(|&(register, offset)| (Self::frame(offset), register)));
        self.leave();
    }
}
