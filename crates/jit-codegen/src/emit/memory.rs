//! Instructions that write memory or allocate it.

use cilica_abi::convention::{CELL, Register, SCRATCH};
use cilica_abi::object::{ALIGNMENT, HEADER_SIZE, LENGTH, MAX_INLINE_ALLOCATION};
use cilica_abi::thread::{ALLOCATION_CURSOR, ALLOCATION_LIMIT};
use cilica_abi::value::RootKind;
use cilica_jit_x64::Width::{W8, W32, W64};
use cilica_jit_x64::{Alu, Flag, Label, Mem, Rm, Width};

use super::slow_paths::SlowPath;
use super::{Emitter, immediate};
use crate::machine::{Address, Arg, Base, FLOAT_SCRATCH, Kind, Source, UNROLLED_BYTES};

const VECTOR_BYTES: u32 = 16;
/// A vector load stalls on words that were just stored one by one, as a small struct's often were.
const MAX_BYTES_COPIED_BY_WORDS: u32 = 40;

impl Emitter<'_> {
    pub(super) fn memory(&mut self, kind: Kind) {
        match kind {
            Kind::Store { scalar, address, value } => {
                let width = Width::of(scalar);
                if let Some(constant) = immediate(width, value) {
                    let to = self.access(address);
                    self.code.store_immediate(width, to, constant);
                } else {
                    let (value, to) = (self.in_register(value), self.access(address));
                    self.code.store_scalar(scalar, to, value);
                }
            }
            Kind::Modify { op, width, address, right } => {
                if let Some(constant) = immediate(width, right) {
                    let to = self.access(address);
                    self.code.alu_immediate(op, width, to, constant);
                } else {
                    let (right, to) = (self.in_register(right), self.access(address));
                    self.code.alu_to_memory(op, width, to, right);
                }
            }
            Kind::Barrier { address, value } => self.barrier(address, self.register(value)),
            Kind::Copy { to, from, size } => self.fill(to, Some(from), size),
            Kind::Zero { to, size } => self.fill(to, None, size),
            Kind::Exchange { width, address, value } => {
                let place = self.access(address);
                self.code.exchange(width, place, self.register(value));
            }
            Kind::AtomicAdd { width, address, value } => {
                let place = self.access(address);
                self.code.atomic_add(width, place, self.register(value));
            }
            Kind::CompareExchange { width, address, value } => {
                let place = self.access(address);
                self.code.compare_exchange(width, place, self.register(value));
            }
            Kind::Fence => self.code.fence(),
            Kind::Touch { address } => {
                let place = self.access(address);
                self.code.alu_to_memory(Alu::Compare, W8, place, Register::RAX);
            }
            Kind::New { to, handle, size, length } => {
                let length = length.map(|length| Source::Constant(length.into()));
                let (slow, done) = self.slow_path(SlowPath::Allocate { to, handle, length });
                self.code.mov(W64, CELL, Mem::thread(ALLOCATION_CURSOR));
                self.code.lea(W64, SCRATCH, Mem::at(CELL, size as i32));
                self.claim(self.register(to), handle, length, slow, done);
            }
            Kind::NewArray { to, handle, length, base_size, component_size } => {
                let elements = Some(Source::Operand(length));
                let (slow, done) = self.slow_path(SlowPath::Allocate { to, handle, length: elements });
                let most = MAX_INLINE_ALLOCATION.saturating_sub(base_size) / u32::from(component_size).max(1);
                self.code.alu_immediate(Alu::Compare, W64, self.register(length), most as i32);
                self.code.jump_if(Flag::Above, slow);
                self.code.mov(W64, CELL, Mem::thread(ALLOCATION_CURSOR));
                self.end_of_array(self.register(length), base_size, component_size);
                self.claim(self.register(to), handle, elements, slow, done);
            }
            Kind::StackAllocate { to, size, zeroed } => {
                self.code.stack_allocate(self.register(to), self.register(size), zeroed, self.machine.outgoing_bytes);
            }
            kind => unreachable!("{kind:?} does not write memory"),
        }
    }

    fn in_register(&mut self, source: Source) -> Register {
        match self.register_or_memory(source) {
            Rm::Register(register) => register,
            Rm::Mem(_) => unreachable!("the source was selected as a constant or a register"),
        }
    }

    /// Sets `r11` to the end of an array that starts at the aligned address in `r10`.
    fn end_of_array(&mut self, length: Register, base_size: u32, component_size: u16) {
        let whole_words = (base_size | u32::from(component_size)).is_multiple_of(ALIGNMENT);
        let fixed = if whole_words { base_size } else { base_size + ALIGNMENT - 1 } as i32;
        if matches!(component_size, 1 | 2 | 4 | 8) {
            self.code.lea(W64, SCRATCH, Mem::indexed(CELL, length, component_size as u8, fixed));
        } else {
            self.code.multiply_immediate(W64, SCRATCH, length, component_size.into());
            self.code.lea(W64, SCRATCH, Mem::indexed(CELL, SCRATCH, 1, fixed));
        }
        if !whole_words {
            self.code.alu_immediate(Alu::And, W64, SCRATCH, -(ALIGNMENT as i32));
        }
    }

    /// Makes an object of the memory from `r10` to `r11`, if that is within the thread's limit.
    fn claim(&mut self, to: Register, handle: Source, length: Option<Source>, slow: Label, done: Label) {
        self.code.alu(Alu::Compare, W64, SCRATCH, Mem::thread(ALLOCATION_LIMIT));
        self.code.jump_if(Flag::Above, slow);
        self.code.store(W64, Mem::thread(ALLOCATION_CURSOR), SCRATCH);
        let object = Mem::at(CELL, HEADER_SIZE as i32);
        self.initialize(W64, object, handle);
        if let Some(length) = length {
            self.initialize(W32, object.offset(LENGTH as i32), length);
        }
        self.code.lea(W64, to, object);
        self.code.bind(done);
    }

    fn initialize(&mut self, width: Width, to: Mem, value: Source) {
        match (immediate(width, value), value) {
            (Some(constant), _) => self.code.store_immediate(width, to, constant),
            (None, Source::Constant(constant)) => {
                self.code.mov_immediate(SCRATCH, constant);
                self.code.store(width, to, SCRATCH);
            }
            _ => {
                let value = self.in_register(value);
                self.code.store(width, to, value);
            }
        }
    }

    /// Both tests are in line: a young value in a young object is too common for a detour.
    fn barrier(&mut self, address: Address, value: Register) {
        let (slow, done) = self.slow_path(SlowPath::Barrier(address));
        let watched = self.code.test_watched(value);
        self.code.jump_if(watched.negated(), done);
        // An object lies wholly in one generation, so any pointer into it will do.
        let holder = match address {
            Address { base: Base::Operand(base), .. } if self.is_reference(base) => self.register(base),
            _ => {
                self.load_address(W64, SCRATCH, address);
                SCRATCH
            }
        };
        let young = self.code.test_young(holder);
        self.code.jump_if(young.negated(), slow);
        self.code.bind(done);
    }

    fn is_reference(&self, operand: Arg) -> bool {
        let register = self.machine.operands_of(self.instruction)[operand.0 as usize].value;
        self.machine.root_kinds[register.index()] == Some(RootKind::Ref)
    }

    /// Copies a block, or zeroes it.
    fn fill(&mut self, to: Address, from: Option<Address>, size: u32) {
        let by_vectors = size > if from.is_some() { MAX_BYTES_COPIED_BY_WORDS } else { VECTOR_BYTES - 1 };
        if by_vectors && from.is_none() {
            self.code.zero(FLOAT_SCRATCH);
        }
        let mut done = 0;
        if size > UNROLLED_BYTES {
            const STEP: u32 = 4 * VECTOR_BYTES;
            done = size / STEP * STEP;
            self.code.zero(SCRATCH);
            let again = self.code.mark();
            let indexed = |this: &Self, address: Address| match address.base {
                Base::Operand(base) => Mem::indexed(this.register(base), SCRATCH, 1, 0),
                _ => unreachable!("a large block's address is in a register"),
            };
            let (to, from) = (indexed(self, to), from.map(|from| indexed(self, from)));
            (0..STEP).step_by(VECTOR_BYTES as usize).for_each(|offset| self.fill_vector(to, from, offset));
            self.code.alu_immediate(Alu::Add, W64, SCRATCH, STEP as i32);
            self.code.alu_immediate(Alu::Compare, W64, SCRATCH, done as i32);
            self.code.jump_if(Flag::Below, again);
        }
        let (to, from) = (self.memory_at(to), from.map(|from| self.memory_at(from)));
        while by_vectors && size - done >= VECTOR_BYTES {
            self.fill_vector(to, from, done);
            done += VECTOR_BYTES;
        }
        while done < size {
            let width = Width::within(size - done);
            if let Some(from) = from {
                self.code.zero_extend(SCRATCH, width, from.offset(done as i32));
                self.code.store(width, to.offset(done as i32), SCRATCH);
            } else {
                self.code.store_immediate(width, to.offset(done as i32), 0);
            }
            done += width.bytes();
        }
    }

    fn fill_vector(&mut self, to: Mem, from: Option<Mem>, offset: u32) {
        if let Some(from) = from {
            self.code.load_vector(FLOAT_SCRATCH, from.offset(offset as i32));
        }
        self.code.store_vector(to.offset(offset as i32), FLOAT_SCRATCH);
    }
}
