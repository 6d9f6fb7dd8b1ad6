//! Writes the allocated code: the blocks in their order, then slow paths, jump tables and constants.

mod arithmetic;
mod calls;
mod memory;
mod safepoints;
mod slow_paths;

use cilica_abi::convention::{CELL, INCOMING_ARGUMENTS, Register, SCRATCH, THREAD};
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_ssa::{Function, TableId, VectorBits};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{self as x64, Alu, Assembler, Flag, Label, Mem, Rm, Width};

use self::safepoints::Safepoints;
use self::slow_paths::SlowPaths;
use crate::allocate::{Allocation, Move, Place};
use crate::frame::Frame;
use crate::layout::Layout;
use crate::machine::{Address, Arg, Base, Instruction, Kind, Machine, Source, Test};
use crate::roots::Roots;

const LOOP_ALIGNMENT: u32 = 32;

struct Emitter<'a> {
    function: &'a Function,
    machine: &'a Machine,
    allocation: &'a Allocation,
    frame: &'a Frame,
    layout: &'a Layout,
    code: Assembler,
    labels: Vec<Label>,
    block: usize,
    /// The block that follows in the code.
    next: Option<usize>,
    instruction: &'a Instruction,
    safepoints: Safepoints<'a>,
    slow_paths: SlowPaths<'a>,
    /// Each table's label and entries.
    jump_tables: Vec<(Label, Vec<Label>)>,
    /// Each with the number of its bytes that are read.
    constants: Vec<(VectorBits, usize, Label)>,
}

pub fn emit(
    function: &Function,
    machine: &Machine,
    allocation: &Allocation,
    frame: &Frame,
    roots: &[Roots],
    layout: &Layout,
) -> OptimizedCode {
    let mut code = Assembler::relaxing();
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

    let assembled = emitter.code.finish();
    let mut result = emitter.safepoints.finish(&assembled);
    result.instruction_bytes = assembled.offset(end);
    result.code = assembled.code;
    result.outgoing_bytes = machine.outgoing_bytes;
    result.saved_registers = frame.saved_registers.clone();
    result.frame_roots = frame.roots.clone();
    result.inputs = function.replacement_inputs.clone().unwrap_or_default();
    result
}

impl Emitter<'_> {
    fn emit_block(&mut self) {
        if self.layout.aligned[self.block] {
            self.code.align(LOOP_ALIGNMENT, LOOP_ALIGNMENT - 1);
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
        let float = step.class.scalar();
        match (self.place(step.to), self.place(step.from)) {
            (Rm::Register(to), from) if to.is_float() => self.code.load_scalar(float, to, from),
            (Rm::Register(to), from) => self.code.mov(W64, to, from),
            (Rm::Mem(to), Rm::Register(from)) if from.is_float() => self.code.store_scalar(float, to, from),
            (Rm::Mem(to), Rm::Register(from)) => self.code.store(W64, to, from),
            (Rm::Mem(_), Rm::Mem(_)) => unreachable!("the allocator moves between slots through a register"),
        }
    }

    fn emit_instruction(&mut self) {
        match self.instruction.kind {
            Kind::Removed | Kind::Entry | Kind::KeepAlive => {}
            Kind::Set { test, to } => {
                let test = self.test(test);
                self.code.set_test(test, self.register(to));
            }
            Kind::Select { test, scalar, to, chosen } => {
                let (test, to) = (self.test(test), self.register(to));
                let chosen = self.register_or_memory(chosen);
                if scalar.is_float() {
                    let done = self.code.label();
                    self.code.jump_if_test(test.negated(), done);
                    self.code.load_scalar(scalar, to, chosen);
                    self.code.bind(done);
                } else {
                    let flag = self.code.single_flag(test);
                    self.code.move_if(flag, Width::of(scalar), to, chosen);
                }
            }
            Kind::ExitIf { test, exit } => {
                let (test, label) = (self.test(test), self.exit_label(exit));
                self.code.jump_if_test(test, label);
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
            kind @ Kind::Vector { .. } => self.arithmetic(kind),
            kind if kind.is_pure() && !matches!(kind, Kind::New { .. } | Kind::NewArray { .. }) => {
                self.arithmetic(kind)
            }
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
        let test = self.test(test);
        let (taken, other) = (self.successor(0), self.successor(1));
        let edges = &self.machine.blocks[self.block].successors;
        let frequency = |edge: usize| self.machine.blocks[edges[edge]].frequency;
        let negate = self.next == Some(taken) || self.next != Some(other) && frequency(1) > frequency(0);
        let (test, taken, other) = if negate { (test.negated(), other, taken) } else { (test, taken, other) };
        self.code.jump_if_test(test, self.labels[taken]);
        self.continue_at(other);
    }

    fn switch(&mut self, index: Register, table: TableId) {
        let edges = self.function.jump_tables[table].iter();
        let mut entries: Vec<_> = edges.map(|&edge| self.labels[self.successor(edge as usize)]).collect();
        let default = entries.pop().expect("a jump table ends in its default");
        self.code.alu_immediate(Alu::Compare, W32, index, entries.len() as i32);
        self.code.jump_if(Flag::AboveOrEqual, default);
        let label = self.code.label();
        self.code.jump_through_table(label, index);
        self.jump_tables.push((label, entries));
    }

    fn test(&mut self, test: Test) -> x64::Test {
        let (width, flag, left, right, mask) = match test {
            Test::Compare { width, flag, left, right } => (width, flag, left, right, false),
            Test::Mask { width, flag, left, right } => (width, flag, left, right, true),
            Test::Float { condition, precision, left, right } => {
                return self.code.compare_floats(condition, precision, self.register(left), self.register(right));
            }
        };
        if let Some(constant) = immediate(width, right) {
            match self.register_or_memory(left) {
                left if mask => self.code.test_immediate(width, left, constant),
                Rm::Register(left) if constant == 0 => self.code.test(width, left, left),
                left => self.code.alu_immediate(Alu::Compare, width, left, constant),
            }
            return x64::Test::Flag(flag);
        }
        let right = self.register_or_memory(right);
        match (self.register_or_memory(left), right) {
            (left, Rm::Register(right)) if mask => self.code.test(width, left, right),
            (Rm::Register(left), right) => self.code.alu(Alu::Compare, width, left, right),
            (Rm::Mem(left), Rm::Register(right)) => self.code.alu_to_memory(Alu::Compare, width, left, right),
            (Rm::Mem(_), Rm::Mem(_)) => unreachable!("one side of a test is a register"),
        }
        x64::Test::Flag(flag)
    }

    fn place(&self, place: Place) -> Rm {
        match place {
            Place::Register(register) => register.into(),
            Place::Spill(slot) => Mem::frame(self.frame.spill_offset(slot)).into(),
        }
    }

    fn operand(&self, operand: Arg) -> Rm {
        self.place(self.allocation.places(&self.instruction.operands)[operand.0 as usize])
    }

    fn register(&self, operand: Arg) -> Register {
        match self.operand(operand) {
            Rm::Register(register) => register,
            Rm::Mem(_) => unreachable!("the operand was constrained to a register"),
        }
    }

    /// An integer operand. A constant goes to `r10`. The next instruction must be the one to use it.
    fn register_or_memory(&mut self, source: Source) -> Rm {
        match source {
            Source::Operand(operand) => self.operand(operand),
            Source::Memory(address) => self.access(address).into(),
            Source::Constant(value) => {
                self.code.mov_immediate(CELL, value);
                CELL.into()
            }
        }
    }

    /// The memory operand of the next instruction, which is the null check if there is one.
    fn access(&mut self, address: Address) -> Mem {
        let memory = self.memory_at(address);
        if let Some(fault) = self.instruction.fault {
            self.record(fault, true, None);
        }
        memory
    }

    /// A far absolute address goes to `r11`.
    fn memory_at(&mut self, address: Address) -> Mem {
        let index = address.index.map(|(index, scale)| (self.register(index), scale));
        let (base, offset) = match address.base {
            Base::Operand(base) => (self.register(base), 0),
            Base::Slot(slot) => (Register::RBP, self.frame.slot_offset(slot)),
            Base::Thread => (THREAD, 0),
            Base::IncomingArguments => (Register::RBP, INCOMING_ARGUMENTS),
            Base::OutgoingArguments => (Register::RSP, 0),
            Base::Absolute(base) => {
                if let Ok(near) = i32::try_from(base.wrapping_add(address.displacement.into())) {
                    return index.map_or(Mem::absolute(near), |(index, scale)| Mem::scaled(index, scale, near));
                }
                self.code.mov_immediate(SCRATCH, base);
                (SCRATCH, 0)
            }
        };
        let displacement = offset.wrapping_add(address.displacement);
        index.map_or(Mem::at(base, displacement), |(index, scale)| Mem::indexed(base, index, scale, displacement))
    }

    /// A word, followed by zeros up to `size` bytes.
    fn pooled(&mut self, word: i64, size: usize) -> Mem {
        self.pooled_bits(std::array::from_fn(|at| word.to_le_bytes().get(at).copied().unwrap_or(0)), size)
    }

    fn pooled_bits(&mut self, bits: VectorBits, size: usize) -> Mem {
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
fn immediate(width: Width, source: Source) -> Option<i32> {
    match source {
        Source::Constant(value) if width == W64 => i32::try_from(value).ok(),
        Source::Constant(value) => Some(value as i32),
        _ => None,
    }
}
