//! One loop being worked on: what is invariant in it, and how to add to its preheader.

use cilica_jit_ssa::{
    BinaryOp, Block, Condition, Exit, Flow, Function, Guess, Instruction, LoopId, Op, Scalar, Table, Value, Writes,
};

pub(super) struct Scope<'a> {
    pub function: &'a mut Function,
    pub flow: &'a Flow,
    pub id: LoopId,
    homes: &'a mut Table<Value, Option<Block>>,
    /// Where a guard in the preheader resumes, if one may be placed there.
    resume_point: Option<Value>,
}

impl<'a> Scope<'a> {
    pub fn new(
        function: &'a mut Function,
        flow: &'a Flow,
        id: LoopId,
        homes: &'a mut Table<Value, Option<Block>>,
    ) -> Self {
        function.set_source(super::remarks::site_of(function, flow, id));
        let resume_point = resume_point(function, flow, flow.preheader(id));
        Self { function, flow, id, homes, resume_point }
    }

    pub fn header(&self) -> Block {
        self.flow.loops[self.id].header
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        self.homes.get(value).copied().flatten().is_none_or(|home| !self.flow.loop_contains(self.id, home))
    }

    /// Whether every turn that is followed by another passes through the block.
    pub fn is_on_every_turn(&self, block: Block) -> bool {
        self.flow.latches(self.id).iter().all(|&latch| self.flow.dominates(block, latch))
    }

    pub fn can_speculate(&self) -> bool {
        self.resume_point.is_some()
    }

    pub fn can_guess_disjoint(&self) -> bool {
        self.resume_point.is_some_and(|point| self.function[point].op == Op::ResumePoint { disjoint: true })
    }

    /// Whether the preheader has a guard for it, as it does before it counts a loop's turns.
    pub fn has_tested_positive(&self, step: Value) -> bool {
        let function = &*self.function;
        function[self.flow.preheader(self.id)].instructions.iter().any(|&value| {
            matches!(function[value].op, Op::ExitIf(Condition::LessOrEqual, _))
                && function[value].args[0] == step
                && function.as_constant(function[value].args[1]) == Some(0)
        })
    }

    pub fn remove_polls(&mut self) {
        for &block in self.flow.loop_blocks(self.id) {
            let Function { blocks, values, .. } = &mut *self.function;
            blocks[block].instructions.retain(|&value| values[value].op != Op::Poll);
        }
    }

    /// Puts at the end of the preheader an instruction that the caller takes out of its block.
    pub fn adopt(&mut self, value: Value) {
        let preheader = self.flow.preheader(self.id);
        let instructions = &mut self.function[preheader].instructions;
        instructions.insert(instructions.len() - 1, value);
        self.set_home(value, preheader);
    }

    pub fn set_home(&mut self, value: Value, block: Block) {
        while self.homes.len() < self.function.values.len() {
            self.homes.push(None);
        }
        self.homes[value] = Some(block);
    }

    pub fn emit(&mut self, op: Op, ty: Scalar, args: &[Value]) -> Value {
        let value = self.function.values.push(Instruction::new(op, Some(ty), args));
        self.adopt(value);
        value
    }

    /// Sums and products of constants are folded, since callers ask whether the result is one.
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        let ty = self.function.ty(left);
        let bits = match (op, self.function.as_constant(left), self.function.as_constant(right)) {
            (BinaryOp::Add, Some(a), Some(b)) => a.wrapping_add(b),
            (BinaryOp::Subtract, Some(a), Some(b)) => a.wrapping_sub(b),
            (BinaryOp::Multiply, Some(a), Some(b)) => a.wrapping_mul(b),
            (BinaryOp::ShiftLeft, Some(a), Some(b)) => a << (b & i64::from(8 * ty.size() - 1)),
            _ => return self.emit(Op::Binary(op), ty, &[left, right]),
        };
        self.function.constant(ty, bits)
    }

    pub fn binary_constant(&mut self, op: BinaryOp, left: Value, bits: i64) -> Value {
        let right = self.function.constant(self.function.ty(left), bits);
        self.binary(op, left, right)
    }

    /// Goes back to baseline code, ahead of the loop, if the condition holds.
    pub fn guard(&mut self, fails: Condition, left: Value, right: Value) {
        self.guard_guess(Guess::HoistedCheck, fails, left, right);
    }

    pub fn guard_guess(&mut self, guess: Guess, fails: Condition, left: Value, right: Value) {
        let resume = &self.function[self.resume_point.expect("the caller has asked whether it can speculate")];
        let op = Op::ExitIf(fails, Exit::Deoptimize(guess));
        let guard =
            Instruction { site: resume.site, state: resume.state, ..Instruction::new(op, None, &[left, right]) };
        let guard = self.function.values.push(guard);
        self.adopt(guard);
    }
}

/// The latest one, if baseline code can do again all that has happened since.
fn resume_point(function: &Function, flow: &Flow, mut block: Block) -> Option<Value> {
    loop {
        for &value in function[block].instructions.iter().rev() {
            let instruction = &function[value];
            if matches!(instruction.op, Op::ResumePoint { .. }) {
                return Some(value);
            }
            let effects = function.effects(instruction);
            if effects.writes != Writes::Nothing || effects.collects && instruction.op != Op::Poll {
                return None;
            }
        }
        let &[only] = &flow.predecessors[block][..] else { return None };
        block = only;
    }
}
