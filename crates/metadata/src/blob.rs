//! A cursor over bytes, with the little-endian and compressed encodings of II.23.2.

use crate::{CodedIndex, Error, Result, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob<'a> {
    rest: &'a [u8],
}

const TRUNCATED: Error = Error::Truncated("blob");

impl<'a> Blob<'a> {
    #[inline]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet read.
    #[inline]
    pub const fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(count).ok_or(TRUNCATED)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(TRUNCATED)?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn compressed(&mut self) -> Result<u32> {
        let first = u32::from(self.u8()?);
        match first {
            0..0x80 => Ok(first),
            0x80..0xC0 => Ok((first & 0x3F) << 8 | u32::from(self.u8()?)),
            0xC0..0xE0 => {
                let [second, third, fourth] = self.array()?;
                Ok(u32::from_be_bytes([first as u8 & 0x1F, second, third, fourth]))
            }
            _ => Err(Error::Invalid("compressed integer")),
        }
    }

    /// The sign is rotated into the lowest bit, within the width of the encoding.
    pub fn compressed_signed(&mut self) -> Result<i32> {
        let before = self.rest.len();
        let rotated = self.compressed()? as i32;
        let magnitude_bits = match before - self.rest.len() {
            1 => 6,
            2 => 13,
            _ => 28,
        };
        Ok((rotated >> 1) - ((rotated & 1) << magnitude_bits))
    }

    /// Bytes preceded by their compressed length.
    #[inline]
    pub fn counted_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.compressed()?;
        self.bytes(length as usize)
    }

    /// A TypeDef, TypeRef or TypeSpec token in its compressed form.
    #[inline]
    pub fn type_token(&mut self) -> Result<Token> {
        Ok(CodedIndex::TypeDefOrRef.decode(self.compressed()?))
    }

    /// A `SerString`, which can be null.
    pub fn serialized_bytes(&mut self) -> Result<Option<&'a [u8]>> {
        if self.peek() == Some(0xFF) { self.u8().map(|_| None) } else { self.counted_bytes().map(Some) }
    }

    pub fn serialized_string(&mut self) -> Result<Option<&'a str>> {
        self.serialized_bytes()?
            .map(str::from_utf8)
            .transpose()
            .map_err(|_| Error::Invalid("UTF-8 in a serialized string"))
    }
}

/// Appends the encoding that [`Blob::compressed`] reads.
pub fn write_compressed(bytes: &mut Vec<u8>, value: u32) {
    match value {
        0..0x80 => bytes.push(value as u8),
        0x80..0x4000 => bytes.extend((value as u16 | 0x8000).to_be_bytes()),
        _ => bytes.extend((value | 0xC000_0000).to_be_bytes()),
    }
}

/// Appends the encoding that [`Blob::compressed_signed`] reads.
pub fn write_compressed_signed(bytes: &mut Vec<u8>, value: i32) {
    let rotated = (value << 1 | i32::from(value < 0)) as u32;
    match value {
        -0x40..0x40 => bytes.push(rotated as u8 & 0x7F),
        -0x2000..0x2000 => bytes.extend((rotated as u16 & 0x3FFF | 0x8000).to_be_bytes()),
        _ => bytes.extend((rotated & 0x1FFF_FFFF | 0xC000_0000).to_be_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_compressed_integers_of_the_standard() {
        assert_eq!(Blob::new(&[0x7F]).compressed(), Ok(0x7F));
        assert_eq!(Blob::new(&[0xAE, 0x57]).compressed(), Ok(0x2E57));
        assert_eq!(Blob::new(&[0xDF, 0xFF, 0xFF, 0xFF]).compressed(), Ok(0x1FFF_FFFF));
        assert_eq!(Blob::new(&[0x7B]).compressed_signed(), Ok(-3));
        assert_eq!(Blob::new(&[0x80, 0x01]).compressed_signed(), Ok(-8192));
        assert_eq!(Blob::new(&[0xC0, 0, 0, 1]).compressed_signed(), Ok(-268_435_456));
        assert_eq!(Blob::new(&[0xC0, 0]).compressed(), Err(TRUNCATED));
    }
}
