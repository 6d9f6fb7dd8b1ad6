//! The code buffer, labels and branches.
//!
//! Offsets are final as soon as they are known. A conditional branch reaches 32 KB or 1 MB, so the rare method that is
//! longer is written again, with a longer sequence for each kind of instruction that falls short of its whole length.

use std::collections::HashMap;

use cilica_abi::convention::Register;
use cilica_jit_machine::{Assembled, Label, Skip, Verdict};

use crate::{Flag, VALUE, d, m, n, sf};

const UNBOUND: u32 = u32::MAX;
const NOP: u32 = 0xD503_201F;
pub(crate) const B: u32 = 0x1400_0000;
pub(crate) const BL: u32 = 0x9400_0000;
const ADR: u32 = 0x1000_0000;

/// Where the distance to a label goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    /// In instructions, at this bit and with this many.
    Words { shift: u32, bits: u32 },
    /// A `movz` and a `movk` that hold the bytes from the next instruction on.
    Halves,
    /// A jump table's entry.
    From(Label),
}

impl Field {
    pub const LONG: Self = Self::Words { shift: 0, bits: 26 };
    /// An `adr` has two more bits, which stay zero.
    pub const USUAL: Self = Self::Words { shift: 5, bits: 19 };
    const SHORT: Self = Self::Words { shift: 5, bits: 14 };

    fn of_branch(instruction: u32) -> Self {
        if instruction & 0x7E00_0000 == 0x3600_0000 { Self::SHORT } else { Self::USUAL }
    }
}

struct Fixup {
    offset: u32,
    field: Field,
    target: Label,
}

#[derive(Default)]
pub struct Assembler {
    code: Vec<u8>,
    labels: Vec<u32>,
    fixups: Vec<Fixup>,
    reach: u32,
    /// Long constants are loaded from words after the code, where an address can be found and changed.
    pub(crate) pools_constants: bool,
    pool: Vec<(i64, Label)>,
    pooled: HashMap<i64, Label>,
    pub(crate) frame_size: Option<u32>,
    /// To be bound at the next access.
    pub(crate) access_label: Option<Label>,
}

impl Assembler {
    pub(crate) fn new(capacity: usize, reach: u32, pools_constants: bool) -> Self {
        Self { code: Vec::with_capacity(capacity), reach, pools_constants, ..Self::default() }
    }

    #[inline]
    pub(crate) fn put(&mut self, instruction: u32) {
        self.append(&instruction.to_le_bytes());
    }

    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn position(&self) -> u32 {
        self.code.len() as u32
    }

    pub(crate) fn new_label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() as u32 - 1)
    }

    pub(crate) fn place_label(&mut self, label: Label) {
        debug_assert!(self.labels[label.0 as usize] == UNBOUND, "a label is bound twice");
        self.labels[label.0 as usize] = self.position();
    }

    pub(crate) fn pad(&mut self, boundary: u32, most: u32) {
        let needed = self.position().next_multiple_of(boundary) - self.position();
        if needed <= most {
            (0..needed / 4).for_each(|_| self.put(NOP));
        }
    }

    pub(crate) fn reaches(&self, field: Field) -> bool {
        !matches!(field, Field::Words { bits, .. } if self.reach >= 2 << bits)
    }

    pub(crate) fn put_relative(&mut self, instruction: u32, field: Field, target: Label) {
        self.fixups.push(Fixup { offset: self.position(), field, target });
        self.put(instruction);
    }

    pub(crate) fn branch_if(&mut self, flag: Flag, target: Label) {
        let instruction = branch(flag);
        if self.reaches(Field::of_branch(instruction)) {
            return self.put_relative(instruction, Field::of_branch(instruction), target);
        }
        self.put(branch(flag.negated()) | 2 << 5);
        self.put_relative(B, Field::LONG, target);
    }

    pub(crate) fn start_skip(&mut self, flag: Flag) -> Skip {
        self.put(branch(flag));
        Skip(self.position() - 4)
    }

    pub(crate) fn end_skip(&mut self, Skip(offset): Skip) {
        let field = Field::of_branch(self.word_at(offset));
        assert!(self.fill(offset, field, i64::from(self.position() - offset)), "a skip is too long");
    }

    pub(crate) fn address_of(&mut self, to: Register, label: Label) {
        if self.reaches(Field::USUAL) {
            return self.put_relative(ADR | d(to), Field::USUAL, label);
        }
        // movz, movk, adr, and add with sxtw.
        self.put_relative(0x5280_0000 | d(VALUE), Field::Halves, label);
        self.put(0x72A0_0000 | d(VALUE));
        self.put(ADR | d(to));
        self.put(0x8B20_C000 | m(VALUE) | n(to) | d(to));
    }

    pub(crate) fn pooled_word(&mut self, value: i64) -> Label {
        self.pooled.get(&value).copied().unwrap_or_else(|| {
            let label = self.new_label();
            self.pool.push((value, label));
            self.pooled.insert(value, label);
            label
        })
    }

    pub(crate) fn finish(mut self) -> Result<Assembled, u32> {
        for (value, label) in std::mem::take(&mut self.pool) {
            self.pad(8, 4);
            self.place_label(label);
            self.append(&value.to_le_bytes());
        }
        for Fixup { offset, field, target } in std::mem::take(&mut self.fixups) {
            let position = |label: Label| {
                let position = self.labels[label.0 as usize];
                assert!(position != UNBOUND, "{label:?} is used but never bound");
                i64::from(position)
            };
            let origin = if let Field::From(table) = field { position(table) } else { offset.into() };
            if !self.fill(offset, field, position(target) - origin) {
                assert!(field != Field::LONG, "a method has more than 128 MB of code");
                return Err(self.position());
            }
        }
        Ok(Assembled { code: self.code, labels: self.labels })
    }

    /// False if the distance does not fit.
    fn fill(&mut self, offset: u32, field: Field, distance: i64) -> bool {
        match field {
            Field::Words { bits, .. } if !(-2 << bits..2 << bits).contains(&distance) => return false,
            Field::Words { shift, bits } => self.merge(offset, ((distance >> 2) as u32 & ((1 << bits) - 1)) << shift),
            Field::Halves => {
                let distance = (distance - 8) as u32;
                self.merge(offset, (distance & 0xFFFF) << 5);
                self.merge(offset + 4, distance >> 16 << 5);
            }
            Field::From(_) => self.merge(offset, distance as u32),
        }
        true
    }

    fn word_at(&self, offset: u32) -> u32 {
        u32::from_le_bytes(*self.code[offset as usize..].first_chunk().expect("an instruction"))
    }

    fn merge(&mut self, offset: u32, bits: u32) {
        let word = self.word_at(offset) | bits;
        self.code[offset as usize..][..4].copy_from_slice(&word.to_le_bytes());
    }
}

/// `b.cond`, `cbz`, `cbnz`, `tbz` or `tbnz`, with no distance.
fn branch(flag: Flag) -> u32 {
    match flag {
        Flag::Set(code) => 0x5400_0000 | code.0,
        Flag::Zero { register, width, is_zero } => 0x3400_0000 | sf(width) | u32::from(!is_zero) << 24 | d(register),
        Flag::Bit { register, number, is_set } => {
            let number = u32::from(number);
            0x3600_0000 | number >> 5 << 31 | u32::from(is_set) << 24 | (number & 31) << 19 | d(register)
        }
    }
}
