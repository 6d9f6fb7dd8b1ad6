//! Writes the allocated code: the blocks in their order, then slow paths, jump tables and constants.

mod calls;
mod memory;
mod safepoints;
mod slow_paths;
mod values;

use cilica_abi::convention::{INCOMING_ARGUMENTS, Register};
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_machine::Width::{W32, W64};
use cilica_jit_machine::{Label, Mem, Rm, Verdict, Width};
use cilica_jit_ssa::{Condition, Function, TableId, VectorBits};

use self::safepoints::Safepoints;
use self::slow_paths::SlowPaths;
use crate::allocate::{Allocation, Move, Place};
use crate::backend::Backend;
use crate::frame::Frame;
use crate::layout::Layout;
use crate::machine::{Address, Arg, Base, Instruction, Kind, Machine, Source, Test};
use crate::roots::Roots;

pub(crate) struct Emitter<'a, A> {
    pub function: &'a Function,
    machine: &'a Machine,
    allocation: &'a Allocation,
    frame: &'a Frame,
    layout: &'a Layout,
    pub code: A,
    labels: Vec<Label>,
    block: usize,
    /// The block that follows in the code.
    next: Option<usize>,
    pub instruction: &'a Instruction,
    safepoints: Safepoints<'a>,
    slow_paths: SlowPaths<'a>,
    /// Each table's label and entries.
    jump_tables: Vec<(Label, Vec<Label>)>,
    /// Each with the number of its bytes that are read.
    constants: Vec<(VectorBits, usize, Label)>,
}

/// Fails as [`MacroAssembler::complete`](cilica_jit_machine::MacroAssembler::complete) does.
pub(crate) fn emit<A: Backend>(
    function: &Function,
    machine: &Machine,
    allocation: &Allocation,
    frame: &Frame,
    roots: &[Roots],
    layout: &Layout,
    reach: u32,
) -> Result<OptimizedCode, u32> {
    let mut code = A::for_optimizer(reach);
    if !frame.grows {
        code.fix_frame_size(frame.size());
    }
    let labels = machine.blocks.iter().map(|_| code.label()).collect();
    let mut emitter = Emitter {
        function,
        machine,
        allocation,
        frame,
        layout,
        code,
        labels,
        block: 0,
        next: None,
        instruction: &machine.instructions[0],
        safepoints: Safepoints::new(function, frame, roots),
        slow_paths: SlowPaths::default(),
        jump_tables: Vec::new(),
        constants: Vec::new(),
    };
    for (position, &block) in layout.order.iter().enumerate() {
        (emitter.block, emitter.next) = (block, layout.order.get(position + 1).copied());
        emitter.emit_block();
    }
    emitter.emit_slow_paths();
    // The last return address must still lie within the instructions.
    emitter.code.breakpoint();
    let end = emitter.code.mark();
    emitter.emit_data();

    let assembled = emitter.code.complete()?;
    let mut result = emitter.safepoints.finish(&assembled);
    result.instruction_bytes = assembled.offset(end);
    result.code = assembled.code;
    result.outgoing_bytes = machine.outgoing_bytes;
    result.saved_registers = frame.saved_registers.clone();
    result.frame_roots = frame.roots.clone();
    result.inputs = function.replacement_inputs.clone().unwrap_or_default();
    result.target = A::ABI.target;
    Ok(result)
}

impl<A: Backend> Emitter<'_, A> {
    fn emit_block(&mut self) {
        if self.layout.aligned[self.block] {
            self.code.align(A::LOOP_ALIGNMENT, A::LOOP_ALIGNMENT - 1);
        }
        self.code.bind(self.labels[self.block]);
        self.note_source(!self.frame.is_set_up_by(self.block), self.machine.blocks[self.block].instructions.start);
        if self.frame.is_set_up_by(self.block) {
            self.prologue();
        }
        for index in self.machine.blocks[self.block].instructions.clone() {
            self.note_source(true, index);
            self.allocation.moves_before(index).iter().for_each(|&step| self.emit_move(step));
            self.instruction = &self.machine.instructions[index];
            self.emit_instruction();
        }
    }

    #[inline]
    fn note_source(&mut self, after_prologue: bool, instruction: usize) {
        if self.function.keeps_sources() {
            self.record_source(
                self.machine.instructions[instruction].value,
                after_prologue && self.frame.covers(self.block),
            );
        }
    }

    fn emit_move(&mut self, step: Move) {
        match (self.place(step.to), self.place(step.from)) {
            (Rm::Register(to), from) => self.code.load_scalar(step.class.scalar(), to, from),
            (Rm::Mem(to), Rm::Register(from)) => self.code.store_scalar(step.class.scalar(), to, from),
            (Rm::Mem(_), Rm::Mem(_)) => unreachable!("the allocator moves between slots through a register"),
        }
    }

    fn emit_instruction(&mut self) {
        match self.instruction.kind {
            Kind::Removed | Kind::Entry | Kind::KeepAlive => {}
            Kind::Set { test, to } => {
                let test = A::test(self, test);
                self.code.set_on(test, self.register(to));
            }
            Kind::ExitIf { test, exit } => {
                let (test, label) = (A::test(self, test), self.exit_label(exit));
                self.code.jump_on(test, label);
            }
            Kind::Exit(exit) => self.exit(exit),
            Kind::Poll => self.poll(),
            Kind::Bind { to, word } => self.bind_word(self.register(to), word),
            Kind::Call(call) => self.call(&self.machine.calls[call as usize]),
            Kind::TailCall(call) => self.tail_call(&self.machine.calls[call as usize]),
            Kind::Return { long_vectors } => {
                self.leave_vector_code(long_vectors);
                self.epilogue();
                self.code.ret();
            }
            Kind::Unreachable => self.code.breakpoint(),
            Kind::Jump => self.continue_at(self.successor(0)),
            Kind::Branch(test) => self.branch(test),
            Kind::Switch { index, table } => self.switch(self.register(index), table),
            kind @ (Kind::Arm64(_) | Kind::X64(_)) => A::emit(self, kind),
            kind if kind.is_pure() && !matches!(kind, Kind::New { .. } | Kind::NewArray { .. }) => self.value(kind),
            kind => self.memory(kind),
        }
    }

    fn successor(&self, edge: usize) -> usize {
        self.layout.destination[self.machine.blocks[self.block].successors[edge]]
    }

    fn continue_at(&mut self, block: usize) {
        if self.next != Some(block) {
            self.code.jump(self.labels[block]);
        }
    }

    fn branch(&mut self, test: Test) {
        let test = A::test(self, test);
        let (taken, other) = (self.successor(0), self.successor(1));
        let edges = &self.machine.blocks[self.block].successors;
        let frequency = |edge: usize| self.machine.blocks[edges[edge]].frequency;
        let negate = self.next == Some(taken) || self.next != Some(other) && frequency(1) > frequency(0);
        let (test, taken, other) = if negate { (test.negated(), other, taken) } else { (test, taken, other) };
        self.code.jump_on(test, self.labels[taken]);
        self.continue_at(other);
    }

    fn switch(&mut self, index: Register, table: TableId) {
        let edges = self.function.jump_tables[table].iter();
        let mut entries: Vec<_> = edges.map(|&edge| self.labels[self.successor(edge as usize)]).collect();
        let default = entries.pop().expect("a jump table ends in its default");
        let is_default = self.code.compare_immediate(Condition::AboveOrEqual, W32, index, entries.len() as i32);
        self.code.jump_if(is_default, default);
        let label = self.code.label();
        self.code.jump_through_table(label, index);
        self.jump_tables.push((label, entries));
    }

    fn place(&self, place: Place) -> Rm {
        match place {
            Place::Register(register) => register.into(),
            Place::Spill(slot) => A::frame(self.frame.spill_offset(slot)).into(),
        }
    }

    pub fn operand(&self, operand: Arg) -> Rm {
        self.place(self.allocation.places(&self.instruction.operands)[operand.0 as usize])
    }

    pub fn register(&self, operand: Arg) -> Register {
        match self.operand(operand) {
            Rm::Register(register) => register,
            Rm::Mem(_) => unreachable!("the operand was constrained to a register"),
        }
    }

    /// An integer operand. A constant goes to the cell register. The next access must be the one to use it.
    pub fn register_or_memory(&mut self, source: Source) -> Rm {
        match source {
            Source::Operand(operand) => self.operand(operand),
            Source::Memory(address) => self.access(address).into(),
            Source::Constant(value) => {
                self.code.mov_immediate(A::CELL, value);
                A::CELL.into()
            }
        }
    }

    /// The memory operand of the next access, which is the null check if there is one.
    pub fn access(&mut self, address: Address) -> Mem {
        let memory = self.memory_at(address);
        if let Some(fault) = self.instruction.fault {
            self.record(fault, true, None);
        }
        memory
    }

    /// A far absolute address goes to the scratch register.
    pub fn memory_at(&mut self, address: Address) -> Mem {
        let index = address.index.map(|(index, scale)| (self.register(index), scale));
        let (base, offset) = match address.base {
            Base::Operand(base) => (self.register(base), 0),
            Base::Slot(slot) => (A::ABI.frame, self.frame.slot_offset(slot)),
            Base::Thread => (A::ABI.thread, 0),
            Base::IncomingArguments => (A::ABI.frame, INCOMING_ARGUMENTS),
            Base::OutgoingArguments => (A::ABI.stack, 0),
            Base::Absolute(base) => {
                let low = i32::try_from(base.wrapping_add(address.displacement.into())).ok();
                if let Some(memory) = low.and_then(|low| A::absolute(low, index)) {
                    return memory;
                }
                self.code.mov_immediate(A::SCRATCH, base);
                (A::SCRATCH, 0)
            }
        };
        let displacement = offset.wrapping_add(address.displacement);
        index.map_or(Mem::at(base, displacement), |(index, scale)| Mem::indexed(base, index, scale, displacement))
    }

    /// A word, followed by zeros up to `size` bytes.
    pub fn pooled(&mut self, word: i64, size: usize) -> Mem {
        self.pooled_bits(std::array::from_fn(|at| word.to_le_bytes().get(at).copied().unwrap_or(0)), size)
    }

    pub fn pooled_bits(&mut self, bits: VectorBits, size: usize) -> Mem {
        let known = self.constants.iter().find(|&&(other, length, _)| (other, length) == (bits, size));
        let label = known.map(|&(.., label)| label).unwrap_or_else(|| {
            let label = self.code.label();
            self.constants.push((bits, size, label));
            label
        });
        Mem::label(label)
    }

    fn emit_data(&mut self) {
        if !self.constants.is_empty() || !self.jump_tables.is_empty() {
            let largest = self.constants.iter().map(|&(_, size, _)| size as u32).max().unwrap_or(4);
            self.code.align(largest, largest - 1);
        }
        self.constants.sort_by_key(|&(_, size, _)| std::cmp::Reverse(size));
        for &(bits, size, label) in &self.constants {
            self.code.bind(label);
            self.code.data(&bits[..size]);
        }
        for (table, entries) in &self.jump_tables {
            self.code.bind(*table);
            entries.iter().for_each(|&entry| self.code.table_entry(*table, entry));
        }
    }
}

/// A constant that an instruction of this width can hold.
pub(crate) fn immediate(width: Width, source: Source) -> Option<i32> {
    match source {
        Source::Constant(value) if width == W64 => i32::try_from(value).ok(),
        Source::Constant(value) => Some(value as i32),
        _ => None,
    }
}
