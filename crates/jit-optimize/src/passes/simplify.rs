//! Writes the whole graph again through the emitter, which folds, numbers and forwards with what
//! the builder could not know yet: which parameters are redundant and what each loop writes.
//!
//! Blocks that only lead to each other become one, unreachable ones go, and a branch to an exit
//! becomes a check.

use cilica_jit_api::vector::VectorBuilder;
use cilica_jit_ssa::{
    BinaryOp, Block, Exit, Flow, FrameSlotId, Function, Guess, Id, Instruction, LoopId, Op, Scalar, StateId, Table,
    Value, Writes,
};
use smallvec::SmallVec;

use super::dead_code::remove_dead_code;
use crate::emit::{Emitter, OpenBlock, Position, is_checked};

/// Of a path that can only end in an exception or a deoptimization.
const DOOMED_PROBABILITY: f32 = 1e-5;

/// For a graph that may have dead code in it.
pub(crate) fn simplify(function: &mut Function, flow: &mut Flow) {
    remove_dead_code(function, flow);
    rewrite(function, flow, false);
}

/// Without loops, the builder knew all that a first simplification would.
pub(crate) fn simplify_around_loops(function: &mut Function, flow: &mut Flow) {
    if flow.loops.is_empty() { remove_dead_code(function, flow) } else { simplify(function, flow) }
}

/// Also expands division by constants.
pub(crate) fn simplify_for_machine(function: &mut Function, flow: &mut Flow) {
    rewrite(function, flow, true);
}

fn rewrite(old: &mut Function, flow: &mut Flow, expands_division: bool) {
    let mut new = Function::with_capacity(old.values.len(), old.blocks.len());
    new.states = Table::with_capacity(old.states.len());
    new.parameters = std::mem::take(&mut old.parameters);
    new.replacement_inputs = old.replacement_inputs.take();
    new.sites = std::mem::take(&mut old.sites);
    new.calls = if flow.loops.is_empty() { std::mem::take(&mut old.calls) } else { old.calls.clone() };
    new.vectors = std::mem::take(&mut old.vectors);
    new.own_cell = old.own_cell;
    new.target = old.target;
    new.notes = old.notes.carry_over();
    new.set_source(old.source_of(Value(0)));
    let mut emitter = Emitter::new(new);
    emitter.expands_division = expands_division;
    let mut rewriter = Rewriter {
        doomed: doomed_blocks(old, flow),
        values: Table::filled(old.values.len(), None),
        frame_slots: Table::filled(old.frame_slots.len(), None),
        arrivals: old.blocks.ids().map(|_| Vec::new()).collect(),
        headers: Table::filled(old.blocks.len(), None),
        unknown: emitter.function.values.push(Instruction::new(Op::Parameter, Some(Scalar::Byref), &[])),
        old,
        flow,
        emitter,
    };
    flow.order.iter().for_each(|&block| rewriter.block(block));
    *old = rewriter.emitter.function;
    *flow = Flow::new(old);
    remove_dead_code(old, flow);
}

fn doomed_blocks(function: &Function, flow: &Flow) -> Table<Block, bool> {
    let mut doomed = Table::filled(function.blocks.len(), false);
    for &block in flow.order.iter().rev() {
        let returns = matches!(function[function.terminator(block)].op, Op::Return | Op::TailCall(_));
        doomed[block] = !returns && function[block].edges.iter().all(|edge| doomed[edge.target]);
    }
    doomed
}

struct Rewriter<'a> {
    old: &'a Function,
    flow: &'a Flow,
    emitter: Emitter,
    doomed: Table<Block, bool>,
    values: Table<Value, Option<Value>>,
    frame_slots: Table<FrameSlotId, Option<FrameSlotId>>,
    arrivals: Vec<Vec<(OpenBlock, Vec<Value>)>>,
    headers: Table<Block, Option<Block>>,
    /// Stands for an address that a loop has yet to compute.
    unknown: Value,
}

impl Rewriter<'_> {
    fn block(&mut self, block: Block) {
        let old = self.old;
        let arrivals = std::mem::take(&mut self.arrivals[block.index()]);
        let mut parameters = if block == Function::ENTRY {
            old[block]
                .parameters
                .iter()
                .map(|&value| self.emitter.function.add_parameter(block, old.ty(value)))
                .collect()
        } else if arrivals.is_empty() {
            return;
        } else {
            self.emitter.join(arrivals)
        };
        if let Some(id) = self.flow.loop_headed_by(block) {
            let header;
            (header, parameters) = self.emitter.begin_loop(parameters);
            self.headers[block] = Some(header);
            self.forget_writes_of(id);
        }
        old[block].parameters.iter().zip(parameters).for_each(|(&from, to)| self.values[from] = Some(to));
        for &value in &old[block].instructions {
            if !self.emitter.is_reachable() {
                return;
            }
            self.emitter.function.set_source(old.source_of(value));
            if old[value].op.is_terminator() {
                self.terminator(block, &old[value]);
            } else {
                self.values[value] = self.instruction(&old[value]);
            }
        }
    }

    fn forget_writes_of(&mut self, id: LoopId) {
        let old = self.old;
        for &value in self.flow.loop_blocks(id).iter().flat_map(|&block| &old[block].instructions) {
            match (old.effects(&old[value]).writes, old[value].op) {
                (Writes::Nothing, _) => {}
                (Writes::Access, Op::Store { access, .. }) => {
                    let base = old[value].args[0];
                    if self.values[base].is_some() || old[base].op.floats() {
                        let base = self.value(base);
                        self.emitter.forget_aliases(base, access);
                    } else if !matches!(old[base].op, Op::NewObject { .. } | Op::NewArray { .. }) {
                        self.emitter.forget_aliases(self.unknown, access);
                    }
                }
                _ => return self.emitter.forget_memory(),
            }
        }
    }

    fn value(&mut self, value: Value) -> Value {
        if let Some(new) = self.values[value] {
            return new;
        }
        let function = &mut self.emitter.function;
        let op = match self.old[value].op {
            Op::FrameAddress { slot, offset } => {
                let copy = || function.frame_slots.push(self.old.frame_slots[slot].clone());
                Op::FrameAddress { slot: *self.frame_slots[slot].get_or_insert_with(copy), offset }
            }
            op => op,
        };
        assert!(op.floats(), "{op:?} is used before it is defined");
        *self.values[value].insert(function.floating(op, self.old.ty(value)))
    }

    fn position(&mut self, instruction: &Instruction) -> Position {
        let mut copy = |state: StateId| {
            let mut state = self.old.states[state].clone();
            state.values_mut().for_each(|value| *value = self.value(*value));
            self.emitter.function.states.push(state)
        };
        let at = Position { site: instruction.site, state: instruction.state.map(&mut copy) };
        self.emitter.settle_truths(at, crate::emit::Verdict::Known(true));
        at
    }

    fn instruction(&mut self, instruction: &Instruction) -> Option<Value> {
        let args: SmallVec<[Value; 4]> = instruction.args.iter().map(|&arg| self.value(arg)).collect();
        let at = self.position(instruction);
        let emitter = &mut self.emitter;
        let is_pointer = |value| emitter.ty(value).root_kind().is_some();
        let result = match (instruction.op, instruction.ty, &args[..]) {
            (Op::Binary(BinaryOp::Add), Some(Scalar::Byref), &[pointer, distance]) => {
                emitter.offset_pointer(pointer, distance)
            }
            (Op::Binary(_), Some(Scalar::Byref), _) => emitter.pure(instruction.op, Scalar::Byref, &args),
            (Op::Binary(_), _, &[left, right]) if is_pointer(left) || is_pointer(right) => {
                emitter.pointer_difference(left, right)
            }
            (Op::Binary(op), _, &[left, right]) if is_checked(op) => emitter.checked(op, left, right, at),
            (Op::Binary(op), _, &[left, right]) => emitter.binary(op, left, right),
            (Op::Unary(op), _, &[operand]) => emitter.unary(op, operand),
            (Op::Convert(conversion), Some(ty), &[operand]) => emitter.convert(conversion, ty, operand),
            (Op::Vector(op), Some(ty), _) => emitter.vector(op, ty, &args),
            (Op::Retype, _, &[word]) => word,
            (Op::Compare(condition), _, &[left, right]) => {
                let verdict = emitter.test(condition, left, right);
                emitter.truth(verdict)
            }
            (Op::Select(condition), _, &[left, right, if_true, if_false]) => {
                let verdict = emitter.test(condition, left, right);
                emitter.select(verdict, if_true, if_false)
            }
            (Op::ElementAddress { first, stride }, _, &[array, index]) => {
                emitter.element_address(array, index, first, stride)
            }
            (Op::FusedMultiplyAdd | Op::PureFunction(_) | Op::Bind { .. }, Some(ty), _) => {
                emitter.number(instruction.op, ty, &args, at)
            }
            (Op::Load(access), _, &[base]) => emitter.load(base, access),
            (Op::Store { access, barrier }, _, &[base, value]) => {
                emitter.store(base, access, value, barrier);
                return None;
            }
            (Op::NullCheck, _, &[pointer]) => {
                let verdict = emitter.null_test(pointer);
                emitter.null_check(verdict, at);
                return None;
            }
            (Op::ExitIf(condition, exit), _, &[left, right]) => {
                let verdict = emitter.test(condition, left, right);
                emitter.exit_if(verdict, exit, at);
                return None;
            }
            (op, ty, _) => emitter.append(op, ty, &args, at),
        };
        Some(instruction.ty.map_or(result, |ty| emitter.coerce(result, ty)))
    }

    fn terminator(&mut self, block: Block, instruction: &Instruction) {
        let old = self.old;
        let edges = &old[block].edges;
        let args: SmallVec<[Value; 4]> = instruction.args.iter().map(|&arg| self.value(arg)).collect();
        match instruction.op {
            Op::Jump => {
                let values = edges[0].args.iter().map(|&arg| self.value(arg)).collect();
                match self.headers[edges[0].target] {
                    Some(header) => self.emitter.jump_back(header, values),
                    None => {
                        self.arrivals[edges[0].target.index()].extend(self.emitter.suspend().map(|open| (open, values)))
                    }
                }
            }
            Op::Branch(condition) => {
                let mut verdict = self.emitter.test(condition, args[0], args[1]);
                for (index, edge) in edges.iter().enumerate() {
                    if let &[only] = &old[edge.target].instructions[..]
                        && let Op::Exit(exit) = old[only].op
                        && exit != Exit::Deoptimize(Guess::ColdPath)
                    {
                        let leaves = if index == 0 { verdict } else { self.emitter.negated(verdict) };
                        let at = self.position(&old[only]);
                        self.emitter.exit_if(leaves, exit, at);
                        verdict = crate::emit::Verdict::Known(index != 0);
                        break;
                    }
                }
                let probability = match (self.doomed[edges[0].target], self.doomed[edges[1].target]) {
                    (true, false) => DOOMED_PROBABILITY,
                    (false, true) => 1.0 - DOOMED_PROBABILITY,
                    _ => edges[0].probability,
                };
                for (edge, open) in edges.iter().zip(self.emitter.branch(verdict, probability)) {
                    self.arrive(edge.target, open);
                }
            }
            Op::Switch(table) => {
                let table = &old.jump_tables[table];
                if let Some(bits) = self.emitter.known_bits(args[0]) {
                    let open = self.emitter.suspend();
                    return self
                        .arrive(edges[table[(bits as u32 as usize).min(table.len() - 1)] as usize].target, open);
                }
                let probabilities: Vec<_> = edges.iter().map(|edge| edge.probability).collect();
                for (edge, open) in edges.iter().zip(self.emitter.switch(args[0], table.clone(), &probabilities)) {
                    self.arrive(edge.target, Some(open));
                }
            }
            op => {
                let at = self.position(instruction);
                self.emitter.finish(op, &args, at);
            }
        }
    }

    fn arrive(&mut self, target: Block, open: Option<OpenBlock>) {
        self.arrivals[target.index()].extend(open.map(|open| (open, Vec::new())));
    }
}
