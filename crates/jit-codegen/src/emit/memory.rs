//! Instructions that write memory, order it or allocate it.

use cilica_abi::convention::Register;
use cilica_abi::object::{ALIGNMENT, HEADER_SIZE, LENGTH, MAX_INLINE_ALLOCATION};
use cilica_abi::thread::{ALLOCATION_CURSOR, ALLOCATION_LIMIT};
use cilica_abi::value::{RootKind, Scalar};
use cilica_jit_machine::Width::{W32, W64};
use cilica_jit_machine::{Label, Mem, Rm, Verdict, Width};
use cilica_jit_ssa::Condition;

use super::slow_paths::SlowPath;
use super::{Emitter, immediate};
use crate::backend::Backend;
use crate::machine::{Address, Arg, Base, Kind, Source, UNROLLED_BYTES};

const VECTOR_BYTES: u32 = 16;
/// A vector load stalls on words that were just stored one by one, as a small struct's often were.
const MAX_BYTES_COPIED_BY_WORDS: u32 = 40;

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn memory(&mut self, kind: Kind) {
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
            Kind::Barrier { address, value } => self.barrier(address, self.register(value)),
            Kind::Copy { to, from, size } => self.fill(to, Some(from), size),
            Kind::Zero { to, size } => self.fill(to, None, size),
            Kind::LoadAcquire { scalar, to, address } => {
                let from = self.access(address);
                self.code.load_acquire(scalar, self.register(to), from);
            }
            Kind::StoreRelease { scalar, address, value } => {
                let (value, to) = (self.in_register(value), self.access(address));
                self.code.store_release(scalar, to, value);
            }
            Kind::Fence { full: true } => self.code.fence(),
            Kind::Fence { full: false } => self.code.release_fence(),
            Kind::Touch { address } => {
                let place = self.access(address);
                self.code.touch_at(place);
            }
            Kind::New { to, handle, size, length } => {
                let length = length.map(|length| Source::Constant(length.into()));
                let (slow, done) = self.slow_path(SlowPath::Allocate { to, handle, length });
                self.code.load_word(A::CELL, A::thread(ALLOCATION_CURSOR));
                self.code.lea(W64, A::SCRATCH, Mem::at(A::CELL, size as i32));
                self.claim(self.register(to), handle, length, slow, done);
            }
            Kind::NewArray { to, handle, length, base_size, component_size } => {
                let elements = Some(Source::Operand(length));
                let (slow, done) = self.slow_path(SlowPath::Allocate { to, handle, length: elements });
                let most = MAX_INLINE_ALLOCATION.saturating_sub(base_size) / u32::from(component_size).max(1);
                let is_long = self.code.compare_immediate(Condition::Above, W64, self.register(length), most as i32);
                self.code.jump_if(is_long, slow);
                self.code.load_word(A::CELL, A::thread(ALLOCATION_CURSOR));
                self.end_of_array(self.register(length), base_size, component_size);
                self.claim(self.register(to), handle, elements, slow, done);
            }
            Kind::StackAllocate { to, size, zeroed } => {
                self.code.stack_allocate(self.register(to), self.register(size), zeroed, self.machine.outgoing_bytes);
            }
            kind => unreachable!("{kind:?} does not write memory"),
        }
    }

    pub(crate) fn in_register(&mut self, source: Source) -> Register {
        match self.register_or_memory(source) {
            Rm::Register(register) => register,
            Rm::Mem(_) => unreachable!("the source was selected as a constant or a register"),
        }
    }

    /// Sets the scratch register to the end of an array that starts at the aligned address in the cell register.
    fn end_of_array(&mut self, length: Register, base_size: u32, component_size: u16) {
        let whole_words = (base_size | u32::from(component_size)).is_multiple_of(ALIGNMENT);
        let fixed = if whole_words { base_size } else { base_size + ALIGNMENT - 1 } as i32;
        if matches!(component_size, 1 | 2 | 4 | 8) {
            self.code.lea(W64, A::SCRATCH, Mem::indexed(A::CELL, length, component_size as u8, fixed));
        } else {
            self.code.multiply_by(W64, A::SCRATCH, length, component_size.into());
            self.code.lea(W64, A::SCRATCH, Mem::indexed(A::CELL, A::SCRATCH, 1, fixed));
        }
        if !whole_words {
            self.code.and_immediate(W64, A::SCRATCH, -(ALIGNMENT as i32));
        }
    }

    /// Makes an object of the memory from the cell register to the scratch register, if that is within the thread's limit.
    fn claim(&mut self, to: Register, handle: Source, length: Option<Source>, slow: Label, done: Label) {
        let is_beyond = self.code.compare(Condition::Above, W64, A::SCRATCH, A::thread(ALLOCATION_LIMIT));
        self.code.jump_if(is_beyond, slow);
        self.code.store_word(A::thread(ALLOCATION_CURSOR), A::SCRATCH);
        let object = Mem::at(A::CELL, HEADER_SIZE as i32);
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
                self.code.mov_immediate(A::SCRATCH, constant);
                self.code.store_scalar(width.unsigned(), to, A::SCRATCH);
            }
            _ => {
                let value = self.in_register(value);
                self.code.store_scalar(width.unsigned(), to, value);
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
                A::load_address(self, W64, A::SCRATCH, address);
                A::SCRATCH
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
            self.code.zero(A::FLOAT_SCRATCH);
        }
        let mut done = 0;
        if size > UNROLLED_BYTES {
            const STEP: u32 = 4 * VECTOR_BYTES;
            done = size / STEP * STEP;
            self.code.zero(A::SCRATCH);
            let again = self.code.mark();
            let indexed = |this: &Self, address: Address| match address.base {
                Base::Operand(base) => Mem::indexed(this.register(base), A::SCRATCH, 1, 0),
                _ => unreachable!("a large block's address is in a register"),
            };
            let (to, from) = (indexed(self, to), from.map(|from| indexed(self, from)));
            (0..STEP).step_by(VECTOR_BYTES as usize).for_each(|offset| self.fill_vector(to, from, offset));
            self.code.add_immediate(W64, A::SCRATCH, STEP as i32);
            let has_more = self.code.compare_immediate(Condition::Below, W64, A::SCRATCH, done as i32);
            self.code.jump_if(has_more, again);
        }
        let (to, from) = (self.memory_at(to), from.map(|from| self.memory_at(from)));
        while by_vectors && size - done >= VECTOR_BYTES {
            self.fill_vector(to, from, done);
            done += VECTOR_BYTES;
        }
        while done < size {
            let width = Width::within(size - done);
            if let Some(from) = from {
                self.code.load_scalar(width.unsigned(), A::SCRATCH, from.offset(done as i32));
                self.code.store_scalar(width.unsigned(), to.offset(done as i32), A::SCRATCH);
            } else {
                self.code.store_immediate(width, to.offset(done as i32), 0);
            }
            done += width.bytes();
        }
    }

    fn fill_vector(&mut self, to: Mem, from: Option<Mem>, offset: u32) {
        if let Some(from) = from {
            self.code.load_scalar(Scalar::V128, A::FLOAT_SCRATCH, from.offset(offset as i32));
        }
        self.code.store_scalar(Scalar::V128, to.offset(offset as i32), A::FLOAT_SCRATCH);
    }
}
