//! The back end's own part of x86-64.

mod emit;
mod kind;
mod select;

use cilica_abi::convention::Register;
use cilica_jit_api::vector::VectorOp;
use cilica_jit_ssa::{AtomicOp, BinaryOp, Condition, UnaryOp, Value};
use cilica_jit_x64::Width::W64;
use cilica_jit_x64::{Assembler, Label, MacroAssembler, Mem, Width};

pub use self::kind::X64Kind;
use crate::allocate::RegisterFile;
use crate::backend::Backend;
use crate::frame::Frame;
use crate::machine::{Address, Arg, Kind, Test};

type Selector<'a> = crate::select::Selector<'a, Assembler>;
type Emitter<'a> = crate::emit::Emitter<'a, Assembler>;

impl Backend for Assembler {
    const REGISTERS: RegisterFile = RegisterFile::new(
        &Self::ABI,
        &[Register::RAX, Register::RCX, Register::R8, Register::R9, Register::RDX, Register::RSI, Register::RDI],
    );
    const HAS_MEMORY_OPERANDS: bool = true;
    const LOOP_ALIGNMENT: u32 = 32;

    type Outcome = cilica_jit_x64::Test;

    fn binary(selector: &mut Selector, op: BinaryOp, left: Value, right: Value) {
        if selector.function.ty(selector.current).is_float() {
            selector.float_binary(op, left, right);
        } else {
            selector.binary(op, left, right);
        }
    }

    fn unary(selector: &mut Selector, op: UnaryOp, operand: Value) {
        if selector.function.ty(selector.current).is_float() {
            selector.float_unary(op, operand);
        } else {
            selector.unary(op, operand);
        }
    }

    fn fused_multiply_add(selector: &mut Selector, left: Value, right: Value, addend: Value) {
        selector.fused_multiply_add(left, right, addend);
    }

    fn vector(selector: &mut Selector, op: VectorOp, args: &[Value]) {
        selector.vector(op, args);
    }

    fn choose(selector: &mut Selector, condition: Condition, args: [Value; 4]) {
        selector.choose(condition, args);
    }

    fn atomic(selector: &mut Selector, op: AtomicOp, width: Width, address: Address, args: &[Value]) -> Kind {
        selector.atomic_instruction(op, width, address, args)
    }

    fn scale(to: Arg, index: Arg, factor: i32) -> Kind {
        select::multiply_by_constant(W64, to, index, factor)
    }

    fn emit(emitter: &mut Emitter, kind: Kind) {
        let Kind::X64(kind) = kind else { unreachable!("{kind:?} is not x86-64's own") };
        emitter.arithmetic(kind);
    }

    fn test(emitter: &mut Emitter, test: Test) -> Self::Outcome {
        emitter.test(test)
    }

    fn jump_on(&mut self, outcome: Self::Outcome, target: Label) {
        self.jump_if_test(outcome, target);
    }

    fn set_on(&mut self, outcome: Self::Outcome, to: Register) {
        self.set_test(outcome, to);
    }

    fn load_address(emitter: &mut Emitter, width: Width, to: Register, address: Address) {
        emitter.add_or_lea(width, to, address);
    }

    fn absolute(address: i32, index: Option<(Register, u8)>) -> Option<Mem> {
        Some(index.map_or(Mem::absolute(address), |(index, scale)| Mem::scaled(index, scale, address)))
    }

    fn open_frame(&mut self, frame: &Frame) {
        self.enter_frame();
        frame.saved_registers.iter().for_each(|&(register, _)| self.push(register));
        self.reserve_stack(frame.reserved_bytes);
    }

    fn close_frame(&mut self, frame: &Frame) {
        if frame.grows {
            self.lea(W64, Register::RSP, Self::frame(-8 * frame.saved_registers.len() as i32));
        } else if frame.reserved_bytes > 0 {
            self.add_immediate(W64, Register::RSP, frame.reserved_bytes as i32);
        }
        frame.saved_registers.iter().rev().for_each(|&(register, _)| self.pop(register));
        self.pop(Register::RBP);
    }

    /// On some processors, native code is slow while the registers' upper halves are in use.
    fn leave_long_vectors(&mut self) {
        self.zero_upper_lanes();
    }
}
