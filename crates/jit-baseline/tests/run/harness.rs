//! Builds slot IR by hand and runs its code against a stand-in for the runtime.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cilica_abi::cell::{Cell, link_table};
use cilica_abi::thread::{Stub, ThreadContext, Trap};
use cilica_abi::value::{Piece, Scalar, Shape};
use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::slot_ir::*;
use cilica_jit_api::{MethodId, Symbol};

use crate::stubs::{bind, count, trap};

#[derive(Clone, Default)]
pub struct Builder {
    pub body: Body,
    /// What each symbol binds to.
    bindings: Vec<usize>,
}

impl Builder {
    pub fn slot(&mut self, ty: Ty) -> Slot {
        self.body.slots.push(SlotInfo { ty, exposed: false, shared_with_filter: false, pinned: false });
        Slot(self.body.slots.len() as u32 - 1)
    }

    pub fn local(&mut self, scalar: Scalar) -> Slot {
        self.slot(Ty::Scalar(scalar))
    }

    /// Before any other slot.
    pub fn parameter(&mut self, ty: Ty) -> Slot {
        self.body.parameter_count += 1;
        self.slot(ty)
    }

    pub fn word_parameter(&mut self) -> Slot {
        self.parameter(Ty::Scalar(Scalar::I64))
    }

    /// The first bits of a word, as a value of this type.
    pub fn part(&mut self, word: Slot, scalar: Scalar) -> Slot {
        let to = self.local(scalar);
        let from = Place::Slot { slot: word, offset: 0 };
        self.push(Op::Load { ty: Ty::Scalar(scalar), to, from, access: Access::default() });
        to
    }

    pub fn shape(&mut self, size: u32, pieces: &[(u32, Scalar)], references: &[u32]) -> Ty {
        self.body.shapes.push(Shape {
            size,
            align: 8,
            pieces: pieces.iter().map(|&(offset, scalar)| Piece { offset, scalar }).collect(),
            roots: references.iter().map(|&offset| Piece { offset, scalar: Scalar::Ref }).collect(),
        });
        Ty::Struct(ShapeIndex(self.body.shapes.len() as u32 - 1))
    }

    pub fn symbol(&mut self, value: usize) -> SymbolIndex {
        self.body.symbols.push(Symbol::Method(MethodId(value as u64)));
        self.bindings.push(value);
        SymbolIndex(self.bindings.len() as u32 - 1)
    }

    pub fn arguments(&mut self, slots: &[Slot]) -> List {
        let start = self.body.arguments.len() as u32;
        for &slot in slots {
            self.body.arguments.push(Argument { value: Operand::Slot(slot), ty: self.body.slot_type(slot) });
        }
        List { start, len: slots.len() as u32 }
    }

    pub fn push(&mut self, op: Op) {
        self.body.ops.push(op);
        self.body.origins.push(Origin { il_offset: 0, region: None });
    }

    pub fn returning(mut self, value: Slot) -> Method {
        self.body.result = Some(self.body.slot_type(value));
        self.push(Op::Return { value: Some(Operand::Slot(value)) });
        Method::new(self)
    }

    /// Returns the value's bits, with zeros above them.
    pub fn returning_bits(mut self, value: Slot) -> Method {
        let (word, ty) = (self.local(Scalar::I64), self.body.slot_type(value));
        self.push(Op::Zero { to: word });
        let to = Place::Slot { slot: word, offset: 0 };
        self.push(Op::Store { ty, to, value: Operand::Slot(value), access: Access::default() });
        self.returning(word)
    }
}

pub struct Method {
    pub compiled: BaselineCode,
    cell: Box<Cell>,
    /// The header's cell word, which generated code never reads, points at the bindings.
    table: Vec<AtomicUsize>,
    /// How many of those words are the profile.
    before: usize,
    _bindings: Vec<usize>,
}

impl Method {
    fn new(Builder { body, bindings }: Builder) -> Self {
        let compiled = cilica_jit_baseline::compile(&body, BaselineOptions { count: true, instrument: true });
        let before = compiled.profile_words.div_ceil(2) as usize;
        let words = before + link_table::symbol(bindings.len() as u32) as usize / 8;
        let table: Vec<_> = (0..words).map(|_| AtomicUsize::new(0)).collect();
        table[before].store(bindings.as_ptr() as usize, Relaxed);
        for (index, &value) in (0..u128::BITS).zip(&bindings).filter(|(index, _)| compiled.callees >> index & 1 != 0) {
            table[before + link_table::symbol(index) as usize / 8].store(value, Relaxed);
        }
        let cell = Box::new(Cell::default());
        cell.code.store(executable(&compiled.code), Relaxed);
        cell.data.store(table[before].as_ptr() as usize, Relaxed);
        let method = Self { compiled, cell, table, before, _bindings: bindings };
        method.set_countdowns(1000, 1000);
        method
    }

    pub fn set_countdowns(&self, calls: usize, turns: usize) {
        self.table[self.before + link_table::CALL_COUNTDOWN as usize / 8].store(calls | turns << 32, Relaxed);
    }

    pub fn cell(&self) -> usize {
        &raw const *self.cell as usize
    }

    pub fn profile(&self) -> Vec<usize> {
        let pairs = self.table[..self.before].iter().map(|pair| pair.load(Relaxed));
        pairs
            .flat_map(|pair| [pair as u32 as usize, pair >> 32])
            .skip(self.compiled.profile_words as usize % 2)
            .collect()
    }

    pub fn run(&self, first: u64, second: u64) -> Result<u64, Trap> {
        Thread::new().run(self, first, second)
    }
}

impl Drop for Method {
    fn drop(&mut self) {
        // SAFETY: `executable` mapped this range for this method alone.
        unsafe { libc::munmap(self.cell.code.load(Relaxed) as *mut _, self.compiled.code.len()) };
    }
}

fn executable(code: &[u8]) -> usize {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, long enough, and checked before it is written.
    unsafe {
        let pages = libc::mmap(std::ptr::null_mut(), code.len(), libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(pages, libc::MAP_FAILED);
        pages.cast::<u8>().copy_from(code.as_ptr(), code.len());
        assert_eq!(libc::mprotect(pages, code.len(), libc::PROT_READ | libc::PROT_EXEC), 0);
        pages as usize
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Thread {
    pub context: ThreadContext,
    /// One more than the trap's number.
    pub trap: usize,
    /// How often a stub that only counts was called, and the scratch register at the last time.
    pub stub_calls: usize,
    pub last_scratch: usize,
}

impl Thread {
    pub fn new() -> Self {
        let mut thread = Self::default();
        thread.context.stubs.fill(count as *const () as usize);
        thread.context.stubs[Stub::Trap as usize] = trap as *const () as usize;
        thread.context.stubs[Stub::BindSlot as usize] = bind as *const () as usize;
        thread
    }

    pub fn run(&mut self, method: &Method, first: u64, second: u64) -> Result<u64, Trap> {
        let result = crate::stubs::call(self, method.cell(), first, second);
        std::mem::take(&mut self.trap).checked_sub(1).map_or(Ok(result), |number| Err(Trap::ALL[number]))
    }
}
