//! What each target adds to its assembler for the back end: its registers, and how it selects and writes arithmetic.

use cilica_abi::convention::Register;
use cilica_jit_api::vector::VectorOp;
use cilica_jit_machine::{Label, MacroAssembler, Mem, Verdict, Width};
use cilica_jit_ssa::{AtomicOp, BinaryOp, Condition, UnaryOp, Value};

use crate::allocate::RegisterFile;
use crate::emit::Emitter;
use crate::frame::Frame;
use crate::machine::{Address, Arg, Kind, Test};
use crate::select::Selector;

pub(crate) trait Backend: MacroAssembler {
    const REGISTERS: RegisterFile;
    /// Whether arithmetic and tests can read a spill slot, or do a load's work.
    const HAS_MEMORY_OPERANDS: bool;
    const LOOP_ALIGNMENT: u32;

    /// What a test leaves, which may take more than one branch to read.
    type Outcome: Verdict;

    // These select the current value.
    fn binary(selector: &mut Selector<Self>, op: BinaryOp, left: Value, right: Value);
    fn unary(selector: &mut Selector<Self>, op: UnaryOp, operand: Value);
    fn fused_multiply_add(selector: &mut Selector<Self>, left: Value, right: Value, addend: Value);
    fn vector(selector: &mut Selector<Self>, op: VectorOp, args: &[Value]);
    /// `[left, right, if true, if false]`
    fn choose(selector: &mut Selector<Self>, condition: Condition, args: [Value; 4]);
    /// The instruction, with its operands and its result added. Beyond the width, the result may be junk.
    fn atomic(selector: &mut Selector<Self>, op: AtomicOp, width: Width, address: Address, args: &[Value]) -> Kind;
    /// A word times a constant.
    fn scale(to: Arg, index: Arg, factor: i32) -> Kind;

    /// Writes an instruction of the target's own.
    fn emit(emitter: &mut Emitter<Self>, kind: Kind);
    fn test(emitter: &mut Emitter<Self>, test: Test) -> Self::Outcome;
    fn jump_on(&mut self, outcome: Self::Outcome, target: Label);
    fn set_on(&mut self, outcome: Self::Outcome, to: Register);

    fn load_address(emitter: &mut Emitter<Self>, width: Width, to: Register, address: Address) {
        let memory = emitter.memory_at(address);
        emitter.code.lea(width, to, memory);
    }

    /// An operand for a low address, if that needs no register.
    fn absolute(_address: i32, _index: Option<(Register, u8)>) -> Option<Mem> {
        None
    }

    /// Makes the frame, and saves its registers.
    fn open_frame(&mut self, frame: &Frame);
    fn close_frame(&mut self, frame: &Frame);
    /// Comes before code that has used long vectors calls or returns to code that may not.
    fn leave_long_vectors(&mut self) {}
}
