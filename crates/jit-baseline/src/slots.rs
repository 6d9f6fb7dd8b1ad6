//! Reading and writing slots. Reaching an exposed slot changes the scratch register; nothing here keeps the flags.

use cilica_abi::convention::Register;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Operand, Slot, Ty};
use cilica_jit_machine::Width::{W32, W64};
use cilica_jit_machine::{Mem, Rm, Width};

use crate::backend::Backend;
use crate::emitter::Emitter;

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn size(&self, slot: Slot) -> u32 {
        self.frame.slots[slot.index()].size
    }

    /// The type of a slot that holds a scalar.
    pub(crate) fn scalar(&self, slot: Slot) -> Scalar {
        match self.body.slot_type(slot) {
            Ty::Scalar(scalar) => scalar,
            Ty::Struct(_) => panic!("operation {} uses the struct {slot:?} as a scalar", self.current.0),
        }
    }

    /// The slot's storage, until the scratch register next changes.
    #[inline]
    pub(crate) fn slot(&mut self, slot: Slot) -> Mem {
        self.slot_through(A::SCRATCH, slot)
    }

    #[inline]
    pub(crate) fn slot_through(&mut self, pointer: Register, slot: Slot) -> Mem {
        let slot = self.frame.slots[slot.index()];
        if slot.home == 0 {
            return A::frame(slot.offset);
        }
        self.asm.load_word(pointer, A::frame(slot.home));
        Mem::at(pointer, 0)
    }

    pub(crate) fn address_of(&mut self, to: Register, slot: Slot, offset: u32) {
        let place = self.slot_through(to, slot).offset(offset as i32);
        if place != Mem::at(to, 0) {
            self.asm.lea(W64, to, place);
        }
    }

    /// Loads the operand as a `ty`, into a register of either kind. A small integer is extended to
    /// 32 bits, and a 32-bit value leaves an integer register's upper half zero.
    pub(crate) fn read(&mut self, to: Register, from: Operand, ty: Scalar) {
        match from {
            Operand::Const(0) => self.asm.zero(to),
            Operand::Const(value) => self.asm.mov_immediate(to, register_bits(value, ty)),
            Operand::Slot(slot) => {
                let place = self.slot(slot);
                if self.size(slot) >= ty.size() {
                    return self.asm.load_scalar(ty, to, place);
                }
                self.asm.load_scalar(self.scalar(slot), to, place);
                match Width::of(ty) {
                    W64 => self.asm.widen_signed(to, to),
                    W32 => {}
                    _ => self.asm.load_scalar(ty, to, to),
                }
            }
        }
    }

    pub(crate) fn read_pointer(&mut self, to: Register, from: Slot) {
        self.read(to, Operand::Slot(from), Scalar::I64);
    }

    /// The operand where it lies if an instruction can use it there, and otherwise in `spare`.
    pub(crate) fn source(&mut self, spare: Register, from: Operand, ty: Scalar) -> Rm {
        match from {
            Operand::Slot(slot) if self.size(slot) >= ty.size() => self.slot(slot).into(),
            _ => {
                self.read(spare, from, ty);
                spare.into()
            }
        }
    }

    /// Stores as much of a register of either kind as the slot takes.
    pub(crate) fn write(&mut self, to: Slot, from: Register) {
        let place = self.slot(to);
        self.asm.store_scalar(self.scalar(to), place, from);
    }

    pub(crate) fn move_slot(&mut self, to: Slot, from: Operand) {
        match (self.body.slot_type(to), from) {
            (Ty::Scalar(_), Operand::Const(value)) => self.constant(to, value.into()),
            (Ty::Scalar(scalar), _) => {
                self.read(A::SPARE, from, scalar);
                self.write(to, A::SPARE);
            }
            (Ty::Struct(_), _) => {
                let place = self.slot_through(A::FIRST, to);
                self.write_struct(place, from, self.size(to));
            }
        }
    }

    pub(crate) fn constant(&mut self, to: Slot, bits: i64) {
        let width = Width::within(self.size(to));
        if width < W64 || i32::try_from(bits).is_ok() {
            let place = self.slot(to);
            self.asm.store_immediate(width, place, bits as i32);
        } else {
            self.asm.mov_immediate(A::SPARE, bits);
            self.write(to, A::SPARE);
        }
    }
}

/// What [`Emitter::read`] leaves in a register.
fn register_bits(value: i32, ty: Scalar) -> i64 {
    let value = match ty {
        Scalar::I8 => (value as i8).into(),
        Scalar::U8 => (value as u8).into(),
        Scalar::I16 => (value as i16).into(),
        Scalar::U16 => (value as u16).into(),
        Scalar::I32 | Scalar::F32 => value,
        _ => return value.into(),
    };
    (value as u32).into()
}
