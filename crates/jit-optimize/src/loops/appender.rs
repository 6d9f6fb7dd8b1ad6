//! Appends to a block, for the loop passes that write new ones.

use cilica_jit_api::vector::{VectorBuilder, VectorOp};
use cilica_jit_ssa::{BinaryOp, Block, Condition, Conversion, Edge, Function, Instruction, Op, Scalar, Value};

pub(super) struct Appender<'a> {
    pub function: &'a mut Function,
    pub block: Block,
}

impl Appender<'_> {
    pub fn add(&mut self, op: Op, ty: Scalar, args: &[Value]) -> Value {
        self.function.append(self.block, Instruction::new(op, Some(ty), args))
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.add(Op::Binary(op), self.function.ty(left), &[left, right])
    }

    pub fn jump(&mut self, target: Block, args: Vec<Value>) {
        self.function.append(self.block, Instruction::new(Op::Jump, None, &[]));
        self.function[self.block].edges.push(Edge::jump(target, args));
    }

    /// Goes on in the block where the condition fails, and gives the one where it holds.
    pub fn branch(&mut self, condition: Condition, args: [Value; 2], probability: f32) -> Block {
        let [holds, fails] = [(); 2].map(|()| self.function.add_block());
        self.function.append(self.block, Instruction::new(Op::Branch(condition), None, &args));
        self.function[self.block]
            .edges
            .extend([Edge::branch(holds, probability), Edge::branch(fails, 1.0 - probability)]);
        self.block = fails;
        holds
    }
}

impl VectorBuilder for Appender<'_> {
    type Value = Value;

    fn vector(&mut self, op: VectorOp, ty: Scalar, operands: &[Value]) -> Value {
        self.add(Op::Vector(op), ty, operands)
    }

    fn integer(&mut self, ty: Scalar, bits: i64) -> Value {
        self.function.constant(ty, bits)
    }

    fn scalar_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.binary(op, left, right)
    }

    fn scalar_compare(&mut self, condition: Condition, left: Value, right: Value) -> Value {
        self.add(Op::Compare(condition), Scalar::I32, &[left, right])
    }

    fn scalar_narrow(&mut self, to: Scalar, value: Value) -> Value {
        self.add(Op::Convert(Conversion::Narrow(to)), Scalar::I32, &[value])
    }
}
