//! Instruction selection: one forward walk over the blocks.
//!
//! Every operation gets instructions where it stands. A user may look through its operands'
//! definitions to repeat their work in an address or a test; pruning then drops what is left unread.
//! A load with one user is folded into it if nothing between them could tell.
//!
//! The upper half of an `I32`'s register is zero unless the value is marked *dirty*, so most
//! extensions and all truncations are just another name for a register.

mod address;
mod calls;
mod control;
mod convert;
mod memory;
mod operands;

use std::marker::PhantomData;

use crate::operand::{Operand, RegisterSet, VReg};
use cilica_jit_ssa::{Block, Flow, Function, Id, LoopId, Op, Table, Value, Writes};

use crate::backend::Backend;
use crate::machine::{Kind, Machine, MachineBlock};

/// A block is cold if it runs less often than this for each turn of its loop, or for each call.
const COLD_SHARE: f32 = 0.01;

#[derive(Clone, Copy, Default)]
pub(crate) struct ValueInfo {
    register: Option<VReg>,
    pub uses: u32,
    /// Those as the base of a load or store.
    address_uses: u32,
    /// Those in the states of exits.
    exit_uses: u32,
    /// Goes to a block parameter, so it needs its register whatever its other users do.
    pub passed: bool,
    dirty: bool,
    /// Has a load folded into it, so its operands have no registers for others to read.
    pub opaque: bool,
    home_loop: Option<LoopId>,
    /// For an element's address, the index as it is scaled in an addressing mode.
    scaled_index: Option<(VReg, u8)>,
}

pub(crate) struct Selector<'a, A> {
    pub function: &'a Function,
    flow: &'a Flow,
    machine: Machine,
    pub values: Table<Value, ValueInfo>,
    first_block: Table<Block, usize>,
    block: Block,
    /// The value being selected, and those after it in its block.
    pub current: Value,
    pub following: &'a [Value],
    /// Loads that could still be done here instead, each with its instruction.
    pub movable_loads: Vec<(Value, usize)>,
    /// Of the instruction being put together.
    operands: Vec<Operand>,
    pub clobbers: RegisterSet,
    fault: Option<u32>,
    /// Failed guards retire the code, so a call of the method itself must then go through its cell.
    may_call_itself: bool,
    /// A new object that no other thread can have seen.
    unpublished: Option<Value>,
    target: PhantomData<A>,
}

pub(crate) fn select<A: Backend>(function: &Function, flow: &Flow) -> Machine {
    let mut selector = Selector::<A> {
        function,
        flow,
        machine: Machine {
            target: A::ABI.target,
            blocks: Vec::with_capacity(flow.order.len()),
            instructions: Vec::with_capacity(function.values.len()),
            operands: Vec::with_capacity(3 * function.values.len()),
            root_kinds: Vec::with_capacity(function.values.len()),
            used_slots: vec![false; function.frame_slots.len()],
            ..Machine::default()
        },
        values: Table::filled(function.values.len(), ValueInfo::default()),
        first_block: Table::filled(function.blocks.len(), 0),
        block: Function::ENTRY,
        current: Value(0),
        following: &[],
        movable_loads: Vec::new(),
        operands: Vec::new(),
        clobbers: RegisterSet::EMPTY,
        fault: None,
        may_call_itself: function.replacement_inputs.is_none(),
        unpublished: None,
        target: PhantomData,
    };
    selector.survey();
    let cold = cold_blocks(function, flow);
    for &block in &flow.order {
        selector.select_block(block, cold[block]);
    }
    let mut machine = selector.machine;
    for from in 0..machine.blocks.len() {
        for to in machine.blocks[from].successors.clone() {
            machine.blocks[to].predecessors.push(from);
        }
    }
    machine
}

fn cold_blocks(function: &Function, flow: &Flow) -> Table<Block, bool> {
    let mut cold = Table::filled(function.blocks.len(), false);
    for &block in &flow.order[1..] {
        let frequency = flow.frequency[block];
        let header = flow.loop_of[block].map(|id| flow.loops[id].header);
        cold[block] = match header {
            Some(header) if header != block => cold[header] || frequency < COLD_SHARE * flow.frequency[header],
            _ => frequency < COLD_SHARE,
        };
    }
    // An exit that an inner loop's long run makes rare would otherwise be cold on the way into another.
    for id in flow.loops.ids() {
        let header = flow.loops[id].header;
        cold[flow.preheader(id)] &= cold[header];
    }
    cold
}

impl<A: Backend> Selector<'_, A> {
    /// Counts uses, and numbers the machine blocks.
    fn survey(&mut self) {
        let function = self.function;
        for &block in &self.flow.order {
            for &value in &function[block].instructions {
                function.uses(value).for_each(|used| self.values[used].uses += 1);
                if matches!(function[value].op, Op::Load(_) | Op::Store { .. }) {
                    self.values[function[value].args[0]].address_uses += 1;
                }
                self.values[value].home_loop = self.flow.loop_of[block];
                if let (Op::ExitIf(..) | Op::Exit(_), Some(state)) = (function[value].op, function[value].state) {
                    function.states[state].values().for_each(|used| self.values[used].exit_uses += 1);
                }
                self.may_call_itself &= !control::retires_code(function[value].op);
            }
            for &value in function[block].edges.iter().flat_map(|edge| &edge.args) {
                self.values[value].uses += 1;
                self.values[value].passed = true;
            }
        }
        let mut blocks = 0;
        for &block in &self.flow.order {
            self.first_block[block] = blocks;
            let exits = function[block].instructions.iter().filter(|&&value| self.exits_through_block(value));
            blocks += 1 + 2 * exits.count();
        }
    }

    fn select_block(&mut self, block: Block, cold: bool) {
        (self.block, self.unpublished) = (block, None);
        self.movable_loads.clear();
        self.start_block(self.flow.frequency[block], cold);
        let data = &self.function[block];
        if block == Function::ENTRY {
            self.entry();
        } else {
            let parameters = data.parameters.iter().map(|&value| self.register_for(value)).collect();
            self.open_block().parameters = parameters;
        }
        self.following = &data.instructions;
        while let Some(value) = self.advance() {
            self.current = value;
            if self.is_left_to_exits(value) {
                continue;
            }
            if A::ABI.target.is_weakly_ordered() {
                self.watch_for_publication(value);
            }
            self.select_value(value);
            self.pass_effects(value);
        }
    }

    pub fn advance(&mut self) -> Option<Value> {
        self.following.split_off_first().copied()
    }

    fn start_block(&mut self, frequency: f32, cold: bool) {
        let start = self.machine.instructions.len();
        let innermost_loop = self.flow.loop_of[self.block].filter(|&id| !self.flow.loops[id].has_inner_loops);
        let loop_header = self.flow.loop_of[self.block].map(|id| self.first_block[self.flow.loops[id].header]);
        let block =
            MachineBlock { instructions: start..start, frequency, cold, innermost_loop, loop_header, ..<_>::default() };
        self.machine.blocks.push(block);
    }

    fn open_block(&mut self) -> &mut MachineBlock {
        self.machine.blocks.last_mut().expect("a block has been started")
    }

    /// Forgets the loads that cannot move past this operation.
    fn pass_effects(&mut self, value: Value) {
        if self.movable_loads.is_empty() {
            return;
        }
        let function = self.function;
        let effects = function.effects(&function[value]);
        if effects.writes != Writes::Nothing
            || effects.collects
            || matches!(function[value].op, Op::KeepAlive | Op::PureFunction(_))
        {
            self.movable_loads.clear();
        } else if effects.exits || matches!(function[value].op, Op::Load(_)) {
            // A null check stays ahead of the next exit, and of any load that may count on it.
            self.movable_loads.retain(|&(load, _)| load == value || function[load].site.is_none());
        }
    }

    fn select_value(&mut self, value: Value) {
        let instruction = &self.function[value];
        let args = &instruction.args[..];
        match instruction.op {
            Op::Binary(op) => A::binary(self, op, args[0], args[1]),
            Op::Unary(op) => A::unary(self, op, args[0]),
            Op::FusedMultiplyAdd => A::fused_multiply_add(self, args[0], args[1], args[2]),
            Op::Vector(op) => A::vector(self, op, args),
            Op::Convert(conversion) => self.convert(conversion, args[0]),
            Op::Retype => self.retype(args[0]),
            Op::Compare(condition) => self.compare(condition, args[0], args[1]),
            Op::Select(condition) => A::choose(self, condition, [args[0], args[1], args[2], args[3]]),
            Op::ElementAddress { stride, .. } => self.element_address(args[1], stride),
            Op::Load(access) => self.load(args[0], access),
            Op::Store { access, barrier } => self.store(args[0], args[1], access, barrier),
            Op::CopyMemory { size } => self.copy_memory(args[0], args[1], size),
            Op::ZeroMemory { size } => self.zero_memory(args[0], size),
            Op::Atomic(op, scalar) => self.atomic(op, scalar, args),
            Op::Fence { full } if full || A::ABI.target.is_weakly_ordered() => self.finish(Kind::Fence { full }),
            Op::NewObject { size } => self.new_object(args[0], size, None),
            Op::NewArray { base_size, component_size } => self.new_array(args[0], args[1], base_size, component_size),
            Op::StackAllocate { zeroed } => {
                let (size, to) = (self.read(args[0]), self.result());
                self.finish(Kind::StackAllocate { to, size, zeroed });
            }
            Op::Bind { word, .. } => {
                // The destination is written before the slow path, where it holds no value yet.
                let to = self.early_result();
                self.finish_safepoint(Kind::Bind { to, word }, true);
            }
            Op::NullCheck => {
                let address = self.address(args[0], 0);
                self.finish_access(Kind::Touch { address });
            }
            Op::ExitIf(condition, exit) => self.exit_if(condition, args[0], args[1], exit),
            Op::Poll => self.finish_safepoint(Kind::Poll, true),
            Op::KeepAlive if !self.function[args[0]].op.floats() => {
                self.read_anywhere(args[0]);
                self.finish(Kind::KeepAlive);
            }
            Op::Call(call) => self.call(call, false),
            Op::PureFunction(address) => self.pure_call(address, args),
            Op::TailCall(call) => self.call(call, true),
            Op::Jump => self.jump(),
            Op::Branch(condition) => {
                let test = self.test(condition, args[0], args[1]);
                self.finish_branch(Kind::Branch(test));
            }
            Op::Switch(table) => {
                let index = self.zero_extended(args[0]);
                let index = self.read_register(index);
                self.finish_branch(Kind::Switch { index, table });
            }
            Op::Return => self.return_values(args),
            Op::Exit(exit) => self.exit(exit),
            Op::Unreachable => self.finish(Kind::Unreachable),
            Op::Fence { .. } | Op::KeepAlive | Op::ResumePoint { .. } | Op::Result(_) => {}
            Op::Const(_) | Op::FrameAddress { .. } | Op::ThreadContext | Op::Parameter => {
                unreachable!("{:?} is in no block's instructions", value.index())
            }
        }
    }
}
