//! Vector operations, which are single instructions already.

use cilica_abi::convention::Register;
use cilica_jit_api::vector::{Form, Instruction, VectorOp};
use cilica_jit_ssa::Value;
use smallvec::SmallVec;

use crate::machine::Source;
use crate::x64::{Selector, X64Kind};

impl Selector<'_> {
    pub(in crate::x64) fn vector(&mut self, op: VectorOp, args: &[Value]) {
        let (function, form) = (self.function, op.instruction.form());
        let ty = function.ty(self.current);
        if form == Form::Quotient {
            self.read_fixed(args[0], Register::RAX);
            self.read_fixed(args[1], Register::RDX);
            let last = Source::Operand(self.read(args[2]));
            self.clobbers |= Register::RDX;
            let to = self.define_fixed(self.current, Register::RAX);
            return self.finish(X64Kind::Vector { op, to, leading: [None; 2], last });
        }
        // The low part of a register needs no instruction, since no user reads beyond its type.
        if op.instruction == Instruction::Movaps && ty.size() <= op.length.bytes() {
            let register = self.register(args[0]);
            return self.rename(register, false);
        }
        // An instruction may read as much memory as its register has, and no lane of it is selected.
        let length = op.length.scalar();
        let takes_memory = matches!(form, Form::Unary | Form::Binary | Form::Commutative | Form::Fused | Form::Compare)
            && op.rounding().is_none()
            && !op.instruction.reads_memory_otherwise();
        let in_memory = |value: Value| {
            let whole = function.ty(value) == length || op.instruction.reads_half();
            let pooled = function[value].op.floats() && function.ty(value).is_vector();
            takes_memory && whole && (self.is_foldable(value) || pooled)
        };
        let mut args = SmallVec::<[Value; 3]>::from_slice(args);
        if form == Form::Commutative && in_memory(args[0]) && !in_memory(args[1]) {
            args.swap(0, 1);
        }
        let last = args.pop().expect("an operand");
        // A spill slot is as wide as its value.
        let folds = in_memory(last) || takes_memory && function.ty(last) == length;
        let to = if form.replaces_first() { self.result_over(args.remove(0)) } else { self.result() };
        let mut leading = [None; 2];
        args.iter().zip(&mut leading).for_each(|(&value, operand)| *operand = Some(self.read(value)));
        let last = if folds { self.source(last) } else { Source::Operand(self.read(last)) };
        self.finish(X64Kind::Vector { op, to, leading, last });
    }
}
