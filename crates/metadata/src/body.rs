//! Method bodies: the header, the code and the exception clauses (II.25.4).

use crate::{Blob, Error, Instructions, Result, Token};

#[derive(Clone, Debug)]
pub struct MethodBody<'a> {
    pub code: &'a [u8],
    pub max_stack: u16,
    pub init_locals: bool,
    /// A StandAloneSig, or nil.
    pub locals: Token,
    /// Innermost first.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    Catch(Token),
    /// With the offset of the filter's code.
    Filter(u32),
    Finally,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clause {
    pub kind: ClauseKind,
    pub try_offset: u32,
    pub try_length: u32,
    pub handler_offset: u32,
    pub handler_length: u32,
}

/// Checking a method takes time in proportion to its clauses times its blocks.
const MOST_CLAUSES: usize = 20_000;
const MOST_CODE_BYTES: usize = 16 << 20;
const FORMAT_MASK: u8 = 3;
const TINY_FORMAT: u8 = 2;
const FAT_FORMAT: u8 = 3;
const MORE_SECTIONS: u16 = 0x08;
const INIT_LOCALS: u16 = 0x10;
const SECTION_IS_CLAUSES: u8 = 0x01;
const SECTION_IS_FAT: u8 = 0x40;
const SECTION_HAS_NEXT: u8 = 0x80;

impl<'a> MethodBody<'a> {
    /// `bytes` start at the header. Sections are aligned by address, hence `rva`.
    pub fn parse(bytes: &'a [u8], rva: u32) -> Result<Self> {
        Self::read(bytes, rva).map_err(|error| match error {
            Error::Truncated(_) => Error::Truncated("method body"),
            other => other,
        })
    }

    fn read(bytes: &'a [u8], rva: u32) -> Result<Self> {
        let mut data = Blob::new(bytes);
        let first = data.u8()?;
        match first & FORMAT_MASK {
            TINY_FORMAT => {
                let code = data.bytes(usize::from(first >> 2))?;
                return Ok(Self { code, max_stack: 8, init_locals: false, locals: Token(0), clauses: Vec::new() });
            }
            FAT_FORMAT => {}
            _ => return Err(Error::Invalid("method header")),
        }
        let flags = u16::from_le_bytes([first, data.u8()?]);
        let (max_stack, code_size, locals) = (data.u16()?, data.u32()?, Token(data.u32()?));
        data.bytes((usize::from(flags >> 12) * 4).checked_sub(12).ok_or(Error::Invalid("method header size"))?)?;
        let code = data.bytes(code_size as usize)?;
        if code.len() > MOST_CODE_BYTES {
            return Err(Error::Invalid("method: it has more than 16 MB of IL"));
        }
        let mut clauses = Vec::new();
        let mut more = flags & MORE_SECTIONS != 0;
        while more {
            let address = rva as usize + bytes.len() - data.rest().len();
            data.bytes(address.next_multiple_of(4) - address)?;
            more = Clause::read_section(&mut data, &mut clauses)?;
        }
        Ok(Self { code, max_stack, init_locals: flags & INIT_LOCALS != 0, locals, clauses })
    }

    pub fn instructions(&self) -> Instructions<'a> {
        Instructions::new(self.code)
    }
}

impl Clause {
    /// From the six words of a fat clause, in their order.
    pub fn from_words(words: [u32; 6]) -> Result<Self> {
        let [flags, try_offset, try_length, handler_offset, handler_length, extra] = words;
        let kind = match flags & 7 {
            0 => ClauseKind::Catch(Token(extra)),
            1 => ClauseKind::Filter(extra),
            2 => ClauseKind::Finally,
            4 => ClauseKind::Fault,
            _ => return Err(Error::Invalid("exception clause kind")),
        };
        Ok(Self { kind, try_offset, try_length, handler_offset, handler_length })
    }

    /// Appends the clauses of one data section, and returns whether another section follows.
    pub fn read_section(data: &mut Blob<'_>, clauses: &mut Vec<Self>) -> Result<bool> {
        let [kind, low, middle, high] = data.array()?;
        let is_fat = kind & SECTION_IS_FAT != 0;
        let size = if is_fat { u32::from_le_bytes([low, middle, high, 0]) as usize } else { usize::from(low) };
        if kind & SECTION_IS_CLAUSES == 0 {
            data.bytes(size.saturating_sub(4))?;
            return Ok(kind & SECTION_HAS_NEXT != 0);
        }
        // Some compilers leave the header out of the size; dividing gives the right count either way.
        for _ in 0..size / if is_fat { 24 } else { 12 } {
            let mut words = [0; 6];
            for (word, small_width) in words.iter_mut().zip([2, 2, 1, 2, 1, 4]) {
                let bytes = data.bytes(if is_fat { 4 } else { small_width })?;
                *word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            }
            if clauses.len() == MOST_CLAUSES {
                return Err(Error::Invalid("method: it has more than 20,000 exception clauses"));
            }
            clauses.push(Self::from_words(words)?);
        }
        Ok(kind & SECTION_HAS_NEXT != 0)
    }
}
