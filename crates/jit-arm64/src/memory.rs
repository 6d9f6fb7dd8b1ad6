//! Loads, stores and atomic operations.

use cilica_abi::convention::Register;
use cilica_abi::convention::arm64::{FRAME, STACK};
use cilica_abi::value::Scalar;
use cilica_jit_machine::Width::{self, W32, W64};
use cilica_jit_machine::{LABEL_BASE, Label, MacroAssembler, Mem, NO_REGISTER};

use crate::assembler::Field;
use crate::integer::ADD;
use crate::{ADDRESS, Assembler, Flag, Operand, VALUE, a, d, m, n};

/// Each is also a full fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Exchange,
    Add,
    /// The register for the old value holds the expected one.
    CompareExchange,
}

/// The bits of a load or a store that say where.
#[derive(Clone, Copy)]
pub(crate) struct Addressing(u32);

const fn size_log2(scalar: Scalar) -> u32 {
    scalar.size().ilog2()
}

/// The bits of a load or a store that say what.
pub(crate) fn transfer(scalar: Scalar, register: Register, loads: bool) -> u32 {
    let operation = match scalar {
        Scalar::V256 | Scalar::V512 => unreachable!("arm64 has no such register"),
        Scalar::V128 => 2 | u32::from(loads),
        Scalar::I8 | Scalar::I16 if loads => 3,
        _ => u32::from(loads),
    };
    (size_log2(scalar) & 3) << 30 | u32::from(register.is_float()) << 26 | operation << 22 | d(register)
}

impl Assembler {
    pub fn atomic(&mut self, op: Atomic, width: Width, place: Mem, old: Register, value: Register) {
        let base = self.in_one_register(place);
        let operands = match op {
            Atomic::Exchange => 0x38E0_8000 | m(value) | d(old),
            Atomic::Add => 0x38E0_0000 | m(value) | d(old),
            Atomic::CompareExchange => 0x08E0_FC00 | m(old) | d(value),
        };
        self.access(operands | (width as u32) << 30 | n(base));
    }

    /// Adds to 32 bits of memory, not atomically. Holds if they are then negative.
    pub fn add_to_memory(&mut self, place: Mem, step: i32) -> Flag {
        let place = self.addressing(Scalar::I32, place);
        self.move_data(transfer(Scalar::I32, VALUE, true), place);
        self.add_immediate(W32, VALUE, step);
        self.move_data(transfer(Scalar::I32, VALUE, false), place);
        Flag::Bit { register: VALUE, number: 31, is_set: true }
    }

    /// Loads or stores words, by pairs where they are neighbours.
    pub fn move_words(&mut self, loads: bool, words: impl Iterator<Item = (Mem, Register)>) {
        let mut words = words.peekable();
        while let Some((place, register)) = words.next() {
            let is_near = (-504..496).contains(&place.displacement) && place.index == NO_REGISTER;
            match words.next_if(|&(next, _)| is_near && (next == place.offset(8) || next == place.offset(-8))) {
                Some((next, other)) if next == place.offset(8) => self.pair(PAIR_AT, loads, [register, other], place),
                Some((next, other)) => self.pair(PAIR_AT, loads, [other, register], next),
                None if loads => self.load_word(register, place),
                None => self.store_word(place, register),
            }
        }
    }

    pub(crate) fn pair(&mut self, mode: u32, loads: bool, [first, second]: [Register; 2], place: Mem) {
        let offset = (place.displacement >> 3) as u32 & 0x7F;
        self.put(mode | u32::from(loads) << 22 | offset << 15 | a(second) | n(Register(place.base)) | d(first));
    }

    pub(crate) fn load(&mut self, scalar: Scalar, to: Register, from: Mem) {
        if from.base == LABEL_BASE {
            return self.load_from_label(scalar, to, Label(from.displacement as u32), ADDRESS);
        }
        let from = self.addressing(scalar, from);
        self.move_data(transfer(scalar, to, true), from);
    }

    /// A label that is too far away has its address made in `base`.
    pub(crate) fn load_from_label(&mut self, scalar: Scalar, to: Register, label: Label, base: Register) {
        if self.reaches(Field::USUAL) && !scalar.is_small() {
            let kind = 0x1800_0000 | (size_log2(scalar) - 2) << 30 | u32::from(to.is_float()) << 26;
            return self.put_relative(kind | d(to), Field::USUAL, label);
        }
        self.address_of(base, label);
        self.load(scalar, to, Mem::at(base, 0));
    }

    /// `ldapr`, which unlike `ldar` need not wait for earlier releases.
    pub(crate) fn acquire(&mut self, scalar: Scalar, to: Register, from: Mem) {
        let (base, word) = (self.in_one_register(from), if to.is_float() { VALUE } else { to });
        self.access(0x38BF_C000 | size_log2(scalar) << 30 | n(base) | d(word));
        match scalar {
            _ if to.is_float() => self.move_bits(Width::of(scalar), to, word),
            Scalar::I8 | Scalar::I16 => self.extend(scalar, to, to),
            _ => {}
        }
    }

    pub(crate) fn release(&mut self, scalar: Scalar, to: Mem, from: Register) {
        let (base, word) = (self.in_one_register(to), if from.is_float() { VALUE } else { from });
        if from.is_float() {
            self.move_bits(Width::of(scalar), word, from);
        }
        self.access(0x089F_FC00 | size_log2(scalar) << 30 | n(base) | d(word));
    }

    pub(crate) fn move_data(&mut self, transfer: u32, Addressing(place): Addressing) {
        self.access(transfer | place);
    }

    fn access(&mut self, instruction: u32) {
        if let Some(label) = self.access_label.take() {
            self.place_label(label);
        }
        self.put(instruction);
    }

    fn in_one_register(&mut self, place: Mem) -> Register {
        if place == Mem::at(Register(place.base), 0) {
            return Register(place.base);
        }
        self.sum(W64, ADDRESS, place);
        ADDRESS
    }

    pub(crate) fn addressing(&mut self, scalar: Scalar, place: Mem) -> Addressing {
        let (size, mut base, mut offset) = (size_log2(scalar), Register(place.base), place.displacement);
        if place.index != NO_REGISTER {
            if offset == 0 && (place.scale_log2 == 0 || u32::from(place.scale_log2) == size) {
                let is_scaled = u32::from(place.scale_log2 != 0);
                return Addressing(0x3820_6800 | m(Register(place.index)) | is_scaled << 12 | n(base));
            }
            self.sum(W64, ADDRESS, Mem { displacement: 0, ..place });
            base = ADDRESS;
        } else if let (FRAME, ..-256, Some(frame_size)) = (base, offset, self.frame_size) {
            // Offsets reach much further upwards.
            (base, offset) = (STACK, offset + frame_size as i32);
        }
        let is_aligned = offset.trailing_zeros() >= size;
        let scaled = |base, offset: i32| Addressing(0x3900_0000 | ((offset >> size) as u32) << 10 | n(base));
        if is_aligned && (0..0x1000 << size).contains(&offset) {
            return scaled(base, offset);
        }
        if (-256..256).contains(&offset) {
            return Addressing(0x3800_0000 | (offset as u32 & 0x1FF) << 12 | n(base));
        }
        let low = if is_aligned { offset & 0xFFF } else { 0 };
        self.arithmetic(ADD, W64, ADDRESS, base, Operand::Immediate((offset - low).into()));
        scaled(ADDRESS, low)
    }
}

// The modes of a pair of words.
const PAIR_AT: u32 = 0xA900_0000;
pub(crate) const PAIR_AFTER_STEP: u32 = 0xA980_0000;
pub(crate) const PAIR_BEFORE_STEP: u32 = 0xA880_0000;
