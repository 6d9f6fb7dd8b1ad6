//! Decodes CIL, one instruction at a time and without allocating.

use crate::{Blob, Error, Opcode, OperandKind, Result, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction<'a> {
    pub offset: u32,
    /// The offset of the instruction after this one.
    pub next: u32,
    pub opcode: Opcode,
    pub operand: Operand<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand<'a> {
    None,
    /// Also the one-byte integers, extended.
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    Variable(u16),
    /// An offset from the start of the code, not checked; one before the start wraps to a huge one.
    Target(u32),
    Switch(SwitchTargets<'a>),
    Token(Token),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SwitchTargets<'a> {
    distances: &'a [[u8; 4]],
    base: u32,
}

impl<'a> SwitchTargets<'a> {
    pub fn len(&self) -> usize {
        self.distances.len()
    }

    pub fn is_empty(&self) -> bool {
        self.distances.is_empty()
    }

    /// Offsets as in [`Operand::Target`].
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u32> + use<'a> {
        let base = self.base;
        self.distances.iter().map(move |&distance| base.wrapping_add(u32::from_le_bytes(distance)))
    }
}

impl<'a> Instruction<'a> {
    // Out of line, copying the result costs more than decoding.
    #[inline(always)]
    pub fn decode(code: &'a [u8], offset: u32) -> Result<Self> {
        let truncated = |_| Error::TruncatedInstruction { offset };
        let mut data = Blob::new(code.get(offset as usize..).unwrap_or_default());
        let encoding = match data.u8().map_err(truncated)? {
            Opcode::ESCAPE => u16::from_be_bytes([Opcode::ESCAPE, data.u8().map_err(truncated)?]),
            byte => u16::from(byte),
        };
        let opcode = Opcode::from_code(encoding).ok_or(Error::BadOpcode { offset, code: encoding })?;
        let operand = read_operand(&mut data, opcode.operand_kind(), code.len()).map_err(truncated)?;
        Ok(Self { offset, next: (code.len() - data.rest().len()) as u32, opcode, operand })
    }
}

#[inline(always)]
fn read_operand<'a>(data: &mut Blob<'a>, kind: OperandKind, code_size: usize) -> Result<Operand<'a>> {
    let position = |data: &Blob<'_>| (code_size - data.rest().len()) as u32;
    Ok(match kind {
        OperandKind::None => Operand::None,
        OperandKind::I8 => Operand::I32((data.u8()? as i8).into()),
        OperandKind::U8 => Operand::I32(data.u8()?.into()),
        OperandKind::I32 => Operand::I32(data.u32()? as i32),
        OperandKind::I64 => Operand::I64(data.u64()? as i64),
        OperandKind::F32 => Operand::F32(f32::from_bits(data.u32()?)),
        OperandKind::F64 => Operand::F64(f64::from_bits(data.u64()?)),
        OperandKind::ShortVariable => Operand::Variable(data.u8()?.into()),
        OperandKind::Variable => Operand::Variable(data.u16()?),
        OperandKind::ShortBranch => Operand::Target((data.u8()? as i8 as u32).wrapping_add(position(data))),
        OperandKind::Branch => Operand::Target(data.u32()?.wrapping_add(position(data))),
        OperandKind::Switch => {
            let count = data.u32()? as usize;
            let distances = data.bytes(count * 4)?.as_chunks().0;
            Operand::Switch(SwitchTargets { distances, base: position(data) })
        }
        OperandKind::Method
        | OperandKind::Field
        | OperandKind::Type
        | OperandKind::Signature
        | OperandKind::String
        | OperandKind::Token => Operand::Token(Token(data.u32()?)),
    })
}

/// A method's instructions in order. Ends after the first error.
#[derive(Clone)]
pub struct Instructions<'a> {
    code: &'a [u8],
    offset: u32,
}

impl<'a> Instructions<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self { code, offset: 0 }
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Result<Instruction<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.offset as usize >= self.code.len() {
            return None;
        }
        let instruction = Instruction::decode(self.code, self.offset);
        self.offset = instruction.map_or(u32::MAX, |instruction| instruction.next);
        Some(instruction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_targets_count_from_the_next_instruction() {
        let code = [0x00, 0x2B, 0xFD, 0x45, 1, 0, 0, 0, 2, 0, 0, 0, 0xFE, 0x01];
        let decoded: Vec<_> = Instructions::new(&code).map(Result::unwrap).collect();
        assert_eq!(decoded[1].operand, Operand::Target(0));
        assert!(matches!(decoded[2].operand, Operand::Switch(targets) if targets.iter().eq([14])));
        assert_eq!((decoded[3].opcode, decoded[3].next), (Opcode::Ceq, 14));
    }

    #[test]
    fn damaged_code_names_its_offset() {
        assert_eq!(Instruction::decode(&[0, 0x24], 1), Err(Error::BadOpcode { offset: 1, code: 0x24 }));
        assert_eq!(Instruction::decode(&[0x20, 1], 0), Err(Error::TruncatedInstruction { offset: 0 }));
    }
}
