//! The text of strings, bytes and constants.

use crate::asm::is_word_byte;
use crate::keywords::{is_reserved, simple_type};
use cilica_metadata::{Blob, ElementType, Error, Result};
use std::borrow::Cow;

pub fn quoted(text: &str, quote: char) -> String {
    let mut result = String::from(quote);
    for character in text.chars() {
        match character {
            '\\' | '\n' | '\r' | '\t' => result.extend(character.escape_default()),
            _ if character == quote => result.extend(['\\', quote]),
            _ if character.is_control() => result += &format!("\\{:03o}", u32::from(character)),
            _ => result.push(character),
        }
    }
    result + quote.encode_utf8(&mut [0; 4])
}

/// Quoted, unless it can be read as it is.
pub fn name(text: &str) -> Cow<'_, str> {
    let is_plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && part.bytes().all(|byte| is_word_byte(byte) && byte.is_ascii())
    };
    if matches!(text, ".ctor" | ".cctor") || (text.split('.').all(is_plain) && !is_reserved(text)) {
        text.into()
    } else {
        quoted(text, '\'').into()
    }
}

pub fn full_name(namespace: &str, simple: &str) -> String {
    if namespace.is_empty() { name(simple).into_owned() } else { name(&format!("{namespace}.{simple}")).into_owned() }
}

/// UTF-16 that is not text, or that other assemblers would cut short, goes as bytes.
pub fn string(bytes: &[u8]) -> String {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    match String::from_utf16(&units) {
        Ok(text) if !text.contains('\0') && bytes.len() == 2 * units.len() => quoted(&text, '"'),
        _ => format!("bytearray ({})", hexadecimal(bytes)),
    }
}

pub fn hexadecimal(data: &[u8]) -> String {
    let digit = |half: u8| char::from(b"0123456789ABCDEF"[usize::from(half)]);
    data.iter().flat_map(|byte| [' ', digit(byte >> 4), digit(byte & 15)]).skip(1).collect()
}

/// Shows any text among the bytes.
pub fn comment_on(data: &[u8]) -> String {
    let runs = data.split(|byte| !matches!(byte, b' '..=b'~')).filter(|run| run.len() > 3);
    let comment: String = runs.map(|run| format!(" {}", String::from_utf8_lossy(run))).collect();
    if comment.is_empty() { comment } else { format!(" //{comment}") }
}

/// The shortest digits that read back exactly, or else the bits.
pub fn float(text: String, bits: u64) -> String {
    match text.split_once('e') {
        _ if text.contains(['N', 'i']) => format!("{bits:#x}"),
        Some((digits, exponent)) if !digits.contains('.') => format!("{digits}.0e{exponent}"),
        _ => text,
    }
}

/// The value of a Constant row.
pub fn constant(element_type: u16, value: &[u8]) -> Result<String> {
    const INVALID: Error = Error::Invalid("type of a constant");
    let element = ElementType::from_code(element_type as u8).ok_or(INVALID)?;
    let mut data = Blob::new(value);
    let number = match element {
        ElementType::Class => return Ok("nullref".to_owned()),
        ElementType::String => return Ok(string(value)),
        ElementType::Boolean => (data.u8()? != 0).to_string(),
        ElementType::I1 => data.u8()?.cast_signed().to_string(),
        ElementType::U1 => data.u8()?.to_string(),
        ElementType::I2 => data.u16()?.cast_signed().to_string(),
        ElementType::U2 | ElementType::Char => data.u16()?.to_string(),
        ElementType::I4 => data.u32()?.cast_signed().to_string(),
        ElementType::U4 => data.u32()?.to_string(),
        ElementType::I8 => data.u64()?.cast_signed().to_string(),
        ElementType::U8 => data.u64()?.to_string(),
        ElementType::R4 => data.u32().map(|bits| float(format!("{:?}", f32::from_bits(bits)), bits.into()))?,
        ElementType::R8 => data.u64().map(|bits| float(format!("{:?}", f64::from_bits(bits)), bits))?,
        _ => return Err(INVALID),
    };
    Ok(format!("{}({number})", simple_type(element).ok_or(INVALID)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_would_not_be_seen() {
        assert_eq!(string(&[0x22, 0, 0xE9, 0, 0x0A, 0, 1, 0]), r#""\"é\n\001""#);
        assert_eq!(string(&[0, 0xD8]), "bytearray (00 D8)");
        assert_eq!(["value", "a.b", "<a>", "it's"].map(name), ["'value'", "a.b", "'<a>'", r"'it\'s'"]);
    }
}
