//! Loads, stores, atomics, and the copying and zeroing of structs.
//!
//! Null checks are the accesses themselves, so a block is always worked on from its lowest address.

use cilica_abi::convention::{Register, SCRATCH};
use cilica_abi::thread::{Helper, Stub};
use cilica_abi::value::{Scalar, Shape};
use cilica_jit_api::slot_ir::{Access, AtomicOp, Operand, Place, Slot, Ty};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{Alu, Flag, Mem, Width};

use crate::emitter::Emitter;

const RAX: Register = Register::RAX;
const RCX: Register = Register::RCX;
const RDX: Register = Register::RDX;
const RSI: Register = Register::RSI;
const RDI: Register = Register::RDI;
const XMM15: Register = Register::xmm(15);

const VECTOR_BYTES: u32 = 16;
/// Larger blocks take a loop.
const MOST_UNROLLED_BYTES: u32 = 7 * VECTOR_BYTES;
/// A struct with more references is stored by a helper.
const MOST_INLINE_BARRIERS: usize = 2;

impl Emitter<'_> {
    fn place(&mut self, pointer: Register, place: Place) -> Mem {
        match place {
            Place::Slot { slot, offset } => self.slot_through(pointer, slot).offset(offset as i32),
            Place::Memory { base, offset } => {
                self.read_pointer(pointer, base);
                Mem::at(pointer, offset as i32)
            }
        }
    }

    pub(crate) fn load(&mut self, ty: Ty, to: Slot, from: Place) {
        let from = self.place(RSI, from);
        match ty {
            Ty::Scalar(scalar) => {
                self.asm.load_scalar(scalar, RAX, from);
                self.write(to, RAX);
            }
            Ty::Struct(_) => {
                let place = self.slot(to);
                self.copy(place, from, self.size(to));
            }
        }
    }

    pub(crate) fn store(&mut self, ty: Ty, to: Place, value: Operand, access: Access) {
        let may_be_heap = !access.off_heap && matches!(to, Place::Memory { .. });
        let place = self.place(RDI, to);
        match (ty, value) {
            (Ty::Scalar(scalar), Operand::Const(value)) => self.asm.store_immediate(Width::of(scalar), place, value),
            (Ty::Scalar(scalar), Operand::Slot(_)) => {
                self.read(RAX, value, scalar);
                self.asm.store_scalar(scalar, place, RAX);
                if may_be_heap && scalar == Scalar::Ref {
                    self.write_barrier(place, RAX);
                }
            }
            (Ty::Struct(shape), Operand::Slot(slot)) if may_be_heap => {
                self.store_with_barriers(self.body.shape(shape), place, slot);
            }
            (Ty::Struct(shape), _) => self.write_struct(place, value, self.body.shape(shape).size),
        }
    }

    fn store_with_barriers(&mut self, shape: &Shape, place: Mem, value: Slot) {
        let references = shape.roots.iter().filter(|root| root.scalar == Scalar::Ref);
        if references.clone().count() > MOST_INLINE_BARRIERS && shape.size.is_multiple_of(8) {
            self.asm.lea(W64, RDI, place);
            self.asm.touch(RDI);
            self.address_of(RSI, value, 0);
            self.asm.mov_immediate(RDX, shape.size.into());
            return self.asm.call_helper(Helper::CopyReferences);
        }
        self.write_struct(place, Operand::Slot(value), shape.size);
        for reference in references {
            let field = place.offset(reference.offset as i32);
            self.asm.mov(W64, RAX, field);
            self.write_barrier(field, RAX);
        }
    }

    /// Leaves the test of the place to the stub, which is shorter than the assembler's full barrier.
    fn write_barrier(&mut self, place: Mem, value: Register) {
        let watched = self.asm.test_watched(value);
        let done = self.asm.skip_if(watched.negated());
        self.asm.lea(W64, SCRATCH, place);
        self.asm.call_stub(Stub::WriteBarrier);
        self.asm.land(done);
    }

    pub(crate) fn atomic(&mut self, op: AtomicOp, ty: Scalar, to: Slot, address: Slot, value: Operand) {
        let (place, width) = (Mem::at(RDI, 0), Width::of(ty));
        self.read_pointer(RDI, address);
        self.read(RCX, value, ty);
        if let AtomicOp::CompareExchange { expected } = op {
            self.read(RAX, expected, ty);
            self.asm.compare_exchange(width, place, RCX);
        } else {
            self.asm.mov(W64, RAX, RCX);
            if op == AtomicOp::Add {
                self.asm.atomic_add(width, place, RAX);
            } else {
                self.asm.exchange(width, place, RAX);
            }
        }
        if ty == Scalar::Ref {
            self.write_barrier(place, RCX);
        } else if ty.is_small() {
            self.asm.load_scalar(ty, RAX, RAX);
        }
        self.write(to, RAX);
    }

    /// A constant stands for zeros. `to` must not go through `rax` or `r11`.
    pub(crate) fn write_struct(&mut self, to: Mem, value: Operand, bytes: u32) {
        match value {
            Operand::Const(_) => self.zero(to, bytes),
            Operand::Slot(slot) => {
                let from = self.slot(slot);
                self.copy(to, from, bytes);
            }
        }
    }

    /// Changes `rax` and `xmm15`. An aligned word is never split, so references stay whole.
    pub(crate) fn copy(&mut self, to: Mem, from: Mem, bytes: u32) {
        self.for_each_vector(bytes, |emitter, at| {
            emitter.asm.load_vector(XMM15, at(from));
            emitter.asm.store_vector(at(to), XMM15);
        });
        for (offset, width) in after_vectors(bytes) {
            self.asm.mov(width, RAX, from.offset(offset));
            self.asm.store(width, to.offset(offset), RAX);
        }
    }

    /// As [`Self::copy`].
    pub(crate) fn zero(&mut self, to: Mem, bytes: u32) {
        if bytes >= VECTOR_BYTES {
            self.asm.zero(XMM15);
            self.for_each_vector(bytes, |emitter, at| emitter.asm.store_vector(at(to), XMM15));
        }
        for (offset, width) in after_vectors(bytes) {
            self.asm.store_immediate(width, to.offset(offset), 0);
        }
    }

    /// `step` gets a function from the start of a block to the current vector in it.
    fn for_each_vector(&mut self, bytes: u32, step: impl Fn(&mut Self, &dyn Fn(Mem) -> Mem)) {
        let whole = (bytes - bytes % VECTOR_BYTES) as i32;
        if bytes <= MOST_UNROLLED_BYTES {
            for offset in (0..whole).step_by(VECTOR_BYTES as usize) {
                step(self, &|start| start.offset(offset));
            }
            return;
        }
        self.asm.zero(RAX);
        let again = self.asm.mark();
        step(self, &|start| start.with_index(RAX, 1));
        self.asm.alu_immediate(Alu::Add, W32, RAX, VECTOR_BYTES as i32);
        self.asm.alu_immediate(Alu::Compare, W32, RAX, whole);
        self.asm.jump_if(Flag::Below, again);
    }
}

/// The offsets and widths that cover what is left of a block after its whole vectors.
fn after_vectors(bytes: u32) -> impl Iterator<Item = (i32, Width)> {
    let mut offset = bytes - bytes % VECTOR_BYTES;
    std::iter::from_fn(move || {
        let width = (offset < bytes).then(|| Width::within(bytes - offset))?;
        offset += width.bytes();
        Some(((offset - width.bytes()) as i32, width))
    })
}
