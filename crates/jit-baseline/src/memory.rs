//! Loads, stores, atomics, and the copying and zeroing of structs.
//!
//! Null checks are the accesses themselves, so a block is always worked on from its lowest address.

use cilica_abi::convention::Register;
use cilica_abi::thread::{Helper, Stub};
use cilica_abi::value::{Scalar, Shape};
use cilica_jit_api::slot_ir::{Access, AtomicOp, Condition, Operand, Place, Slot, Ty};
use cilica_jit_machine::Width::{W32, W64};
use cilica_jit_machine::{Mem, Verdict, Width};

use crate::backend::Backend;
use crate::emitter::Emitter;

const VECTOR_BYTES: u32 = 16;
/// Larger blocks take a loop.
const MOST_UNROLLED_BYTES: u32 = 7 * VECTOR_BYTES;
/// A struct with more references is stored by a helper.
const MOST_INLINE_BARRIERS: usize = 2;

impl<A: Backend> Emitter<'_, A> {
    fn place(&mut self, pointer: Register, place: Place) -> Mem {
        match place {
            Place::Slot { slot, offset } => self.slot_through(pointer, slot).offset(offset as i32),
            Place::Memory { base, offset } => {
                self.read_pointer(pointer, base);
                Mem::at(pointer, offset as i32)
            }
        }
    }

    pub(crate) fn load(&mut self, ty: Ty, to: Slot, from: Place, access: Access) {
        let from = self.place(A::SECOND, from);
        match ty {
            Ty::Scalar(scalar) if access.volatile => self.asm.load_acquire(scalar, A::SPARE, from),
            Ty::Scalar(scalar) => self.asm.load_scalar(scalar, A::SPARE, from),
            Ty::Struct(_) => {
                let place = self.slot(to);
                return self.copy(place, from, self.size(to));
            }
        }
        self.write(to, A::SPARE);
    }

    /// Storing a reference publishes its object, so that is a release, as a volatile store is.
    pub(crate) fn store(&mut self, ty: Ty, to: Place, value: Operand, access: Access) {
        let may_be_heap = !access.off_heap && matches!(to, Place::Memory { .. });
        let place = self.place(A::FIRST, to);
        match (ty, value) {
            (Ty::Scalar(scalar), Operand::Const(value)) if !(access.volatile && A::ABI.target.is_weakly_ordered()) => {
                self.asm.store_immediate(Width::of(scalar), place, value);
            }
            (Ty::Scalar(scalar), _) => {
                let publishes = may_be_heap && scalar == Scalar::Ref && matches!(value, Operand::Slot(_));
                self.read(A::SPARE, value, scalar);
                if publishes || access.volatile {
                    self.asm.store_release(scalar, place, A::SPARE);
                } else {
                    self.asm.store_scalar(scalar, place, A::SPARE);
                }
                if publishes {
                    self.write_barrier(place, A::SPARE);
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
            self.asm.lea(W64, A::FIRST, place);
            self.asm.touch_at(Mem::at(A::FIRST, 0));
            self.address_of(A::SECOND, value, 0);
            self.asm.mov_immediate(A::THIRD, shape.size.into());
            return self.asm.call_helper(Helper::CopyReferences);
        }
        if references.clone().next().is_some() {
            self.asm.release_fence();
        }
        self.write_struct(place, Operand::Slot(value), shape.size);
        for reference in references {
            let field = place.offset(reference.offset as i32);
            self.asm.load_word(A::SPARE, field);
            self.write_barrier(field, A::SPARE);
        }
    }

    /// Leaves the test of the place to the stub.
    fn write_barrier(&mut self, place: Mem, value: Register) {
        let watched = self.asm.test_watched(value);
        let done = self.asm.skip_if(watched.negated());
        self.asm.lea(W64, A::SCRATCH, place);
        self.asm.call_stub(Stub::WriteBarrier);
        self.asm.land(done);
    }

    pub(crate) fn atomic(&mut self, op: AtomicOp, ty: Scalar, to: Slot, address: Slot, value: Operand) {
        let place = Mem::at(A::FIRST, 0);
        self.read_pointer(A::FIRST, address);
        self.read(A::INDEX, value, ty);
        if let AtomicOp::CompareExchange { expected } = op {
            self.read(A::SPARE, expected, ty);
        }
        self.asm.atomic(op, Width::of(ty), place, A::INDEX);
        if ty == Scalar::Ref {
            self.write_barrier(place, A::INDEX);
        } else if ty.is_small() {
            self.asm.load_scalar(ty, A::SPARE, A::SPARE);
        }
        self.write(to, A::SPARE);
    }

    /// A constant stands for zeros. `to` must not go through the spare register or the scratch register.
    pub(crate) fn write_struct(&mut self, to: Mem, value: Operand, bytes: u32) {
        match value {
            Operand::Const(_) => self.zero(to, bytes),
            Operand::Slot(slot) => {
                let from = self.slot(slot);
                self.copy(to, from, bytes);
            }
        }
    }

    /// Changes the spare register and the floating-point scratch register. An aligned word is never split, so references stay whole.
    pub(crate) fn copy(&mut self, to: Mem, from: Mem, bytes: u32) {
        self.for_each_vector(bytes, |emitter, at| {
            emitter.asm.load_scalar(Scalar::V128, A::FLOAT_SCRATCH, at(from));
            emitter.asm.store_scalar(Scalar::V128, at(to), A::FLOAT_SCRATCH);
        });
        for (offset, width) in after_vectors(bytes) {
            self.asm.load_low(width, A::SPARE, from.offset(offset));
            self.asm.store_scalar(width.unsigned(), to.offset(offset), A::SPARE);
        }
    }

    /// As [`Self::copy`].
    pub(crate) fn zero(&mut self, to: Mem, bytes: u32) {
        if bytes >= VECTOR_BYTES {
            self.asm.zero(A::FLOAT_SCRATCH);
            self.for_each_vector(bytes, |emitter, at| emitter.asm.store_scalar(Scalar::V128, at(to), A::FLOAT_SCRATCH));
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
        self.asm.zero(A::SPARE);
        let again = self.asm.mark();
        step(self, &|start| start.with_index(A::SPARE, 1));
        self.asm.add_immediate(W32, A::SPARE, VECTOR_BYTES as i32);
        let has_more = self.asm.compare_immediate(Condition::Below, W32, A::SPARE, whole);
        self.asm.jump_if(has_more, again);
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
