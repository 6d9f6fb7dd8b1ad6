//! Prefixes, ModRM, SIB and displacements: the parts that all instructions share.

use cilica_jit_api::vector::Length;
use cilica_jit_machine::{LABEL_BASE, NO_REGISTER};

use crate::{Assembler, Label, Mem, Register, Rm, Width};

/// Up to eight bytes of an instruction, gathered in a machine register.
#[derive(Clone, Copy, Default)]
struct Bytes {
    bits: u64,
    count: u32,
}

impl Bytes {
    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.bits |= u64::from(byte) << (8 * self.count);
        self.count += 1;
    }
}

/// The prefix that is part of an opcode, numbered as VEX does.
#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    None,
    P66,
    PF3,
    PF2,
}

/// The opcode map, numbered as VEX does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Map {
    M0F = 1,
    M0F38,
    M0F3A,
}

#[derive(Clone, Copy)]
pub(crate) struct Vex {
    prefix: Prefix,
    map: Map,
    opcode: u8,
    wide: bool,
    length: Length,
}

/// What EVEX has beyond VEX.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evex {
    /// Lanes that `k1` does not select are left alone.
    pub masked: bool,
    pub rounding: Option<u8>,
    /// The size of a memory operand, by which a displacement of one byte is multiplied. Without it, none is used.
    pub access_bytes: Option<i32>,
}

impl Vex {
    pub(crate) const fn new(prefix: Prefix, map: Map, opcode: u8) -> Self {
        Self { prefix, map, opcode, wide: false, length: Length::L128 }
    }

    pub(crate) const fn sized(self, width: Width) -> Self {
        Self { wide: matches!(width, Width::W64), ..self }
    }

    pub(crate) const fn of_length(self, length: Length) -> Self {
        Self { length, ..self }
    }
}

/// What VEX's extra register field holds when the instruction has no use for it.
pub(crate) const UNUSED: Register = Register(0);

const REX: u8 = 0x40;

/// `spl`, `bpl`, `sil` and `dil` exist only under a REX prefix.
#[inline(always)]
pub(crate) fn byte_rex(operand: impl Into<Rm>) -> u8 {
    if matches!(operand.into(), Rm::Register(Register(4..8))) { REX } else { 0 }
}

/// REX's X and B bits.
#[inline(always)]
fn extensions(rm: Rm) -> u8 {
    match rm {
        Rm::Register(register) => register.0 >> 3 & 1,
        Rm::Mem(mem) => mem.index >> 2 & 2 | mem.base >> 3 & 1,
    }
}

impl Assembler {
    /// `opcode` is one byte, or two starting with `0x0F`. `field` is a register's number or the
    /// opcode's extension. `trailing` counts the immediate's bytes, which the caller appends.
    #[inline(always)]
    pub(crate) fn legacy(&mut self, width: Width, rex: u8, opcode: u16, field: u8, rm: Rm, trailing: u32) {
        let mut bytes = Bytes::default();
        if width == Width::W16 {
            bytes.push(0x66);
        }
        let rex = rex | u8::from(width == Width::W64) << 3 | field >> 1 & 4 | extensions(rm);
        if rex != 0 {
            bytes.push(REX | rex);
        }
        if opcode > 0xFF {
            bytes.push(0x0F);
        }
        bytes.push(opcode as u8);
        self.operands(bytes, field, rm, trailing);
    }

    /// An instruction on two operands of one width, whose byte form has the opcode before `opcode`.
    #[inline]
    pub(crate) fn paired(&mut self, width: Width, opcode: u16, register: Register, rm: Rm) {
        let (rex, opcode) =
            if width == Width::W8 { (byte_rex(register) | byte_rex(rm), opcode - 1) } else { (0, opcode) };
        self.legacy(width, rex, opcode, register.0, rm, 0);
    }

    /// The same for one operand, with the opcode's extension in place of the register.
    #[inline]
    pub(crate) fn extended(&mut self, width: Width, opcode: u16, extension: u8, rm: Rm, trailing: u32) {
        let (rex, opcode) = if width == Width::W8 { (byte_rex(rm), opcode - 1) } else { (0, opcode) };
        self.legacy(width, rex, opcode, extension, rm, trailing);
    }

    /// An instruction with its register in the opcode's low bits.
    pub(crate) fn embedded(&mut self, wide: bool, opcode: u16, register: Register) {
        let mut bytes = Bytes::default();
        let rex = u8::from(wide) << 3 | register.0 >> 3;
        if rex != 0 {
            bytes.push(REX | rex);
        }
        if opcode > 0xFF {
            bytes.push(0x0F);
        }
        bytes.push(opcode as u8 | register.0 & 7);
        self.put(bytes.bits, bytes.count);
    }

    pub(crate) fn vex(&mut self, form: Vex, register: Register, extra: Register, rm: Rm, trailing: u32) {
        let extensions = register.0 >> 1 & 4 | extensions(rm);
        let last = (!extra.0 & 15) << 3 | (form.length as u8) << 2 | form.prefix as u8;
        let mut bytes = Bytes::default();
        if extensions & 3 == 0 && !form.wide && form.map == Map::M0F {
            bytes.push(0xC5);
            bytes.push((!extensions & 4) << 5 | last);
        } else {
            bytes.push(0xC4);
            bytes.push(!extensions << 5 | form.map as u8);
            bytes.push(u8::from(form.wide) << 7 | last);
        }
        bytes.push(form.opcode);
        self.operands(bytes, register.0, rm, trailing);
    }

    pub(crate) fn evex(&mut self, form: Vex, evex: Evex, [register, extra]: [Register; 2], rm: Rm, trailing: u32) {
        // Only the first sixteen registers are used, so the bits that name the others are constant.
        let extensions = register.0 >> 1 & 4 | extensions(rm);
        let mut bytes = Bytes::default();
        bytes.push(0x62);
        bytes.push(!extensions << 5 | 0x10 | form.map as u8);
        bytes.push(u8::from(form.wide) << 7 | (!extra.0 & 15) << 3 | 4 | form.prefix as u8);
        bytes.push(evex.rounding.map_or((form.length as u8) << 5, |mode| mode << 5 | 0x10) | 8 | u8::from(evex.masked));
        bytes.push(form.opcode);
        let Rm::Mem(mem) = rm else { return self.operands(bytes, register.0, rm, trailing) };
        let unit = evex.access_bytes.filter(|unit| mem.displacement % unit == 0);
        let short = unit.and_then(|unit| i8::try_from(mem.displacement / unit).ok());
        self.memory_operand(bytes, (register.0 & 7) << 3, mem, short, trailing);
    }

    #[inline(always)]
    fn operands(&mut self, mut bytes: Bytes, field: u8, rm: Rm, trailing: u32) {
        let field = (field & 7) << 3;
        match rm {
            Rm::Register(register) => {
                bytes.push(0xC0 | field | register.0 & 7);
                self.put(bytes.bits, bytes.count);
            }
            Rm::Mem(mem) => self.memory_operand(bytes, field, mem, i8::try_from(mem.displacement).ok(), trailing),
        }
    }

    /// `short` is the displacement as one byte.
    #[inline]
    fn memory_operand(&mut self, mut bytes: Bytes, field: u8, mem: Mem, short: Option<i8>, trailing: u32) {
        // In the base's place, these two numbers mean "a SIB byte follows" and "no base".
        const SIB: u8 = 4;
        const NO_BASE: u8 = 5;
        let index = if mem.index == NO_REGISTER { SIB } else { mem.index & 7 };
        let scaled_index = mem.scale_log2 << 6 | index << 3;
        let base = mem.base & 7;
        let (mut displacement, mut displacement_bytes) = (mem.displacement, 4);
        if mem.base < NO_REGISTER {
            let mode;
            (mode, displacement, displacement_bytes) = match short {
                _ if displacement == 0 && base != NO_BASE => (0x00, 0, 0),
                Some(short) => (0x40, short.into(), 1),
                None => (0x80, displacement, 4),
            };
            if mem.index == NO_REGISTER && base != SIB {
                bytes.push(mode | field | base);
            } else {
                bytes.push(mode | field | SIB);
                bytes.push(scaled_index | base);
            }
        } else if mem.base == LABEL_BASE {
            bytes.push(field | NO_BASE);
            self.put(bytes.bits, bytes.count);
            return self.relative_field(Label(mem.displacement as u32), trailing);
        } else {
            bytes.push(field | SIB);
            bytes.push(scaled_index | NO_BASE);
        }
        let displacement = u64::from(displacement as u32);
        if bytes.count + displacement_bytes <= 8 {
            self.put(bytes.bits | displacement << (8 * bytes.count), bytes.count + displacement_bytes);
        } else {
            self.put(bytes.bits, bytes.count);
            self.put(displacement, displacement_bytes);
        }
    }
}
