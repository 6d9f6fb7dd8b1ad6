//! The text of strings, bytes and constants.

use crate::keywords::simple_type;
use cilica_metadata::{Blob, ElementType, Error, Result};

pub fn string(units: impl Iterator<Item = u16>) -> String {
    let mut text = String::from('"');
    for character in char::decode_utf16(units) {
        match character {
            Ok(special @ ('"' | '\\' | '\n' | '\r' | '\t')) => text.extend(special.escape_default()),
            Ok(control) if control.is_control() => text += &format!("\\u{:04x}", u32::from(control)),
            Ok(plain) => text.push(plain),
            Err(error) => text += &format!("\\u{:04x}", error.unpaired_surrogate()),
        }
    }
    text + "\""
}

/// In hexadecimal, with a comment that shows any text among them.
pub fn bytes(data: &[u8]) -> String {
    let digits: Vec<String> = data.iter().map(|byte| format!("{byte:02X}")).collect();
    let runs = data.split(|byte| !matches!(byte, b' '..=b'~')).filter(|run| run.len() > 3);
    let comment: String = runs.map(|run| format!(" {}", String::from_utf8_lossy(run))).collect();
    format!("({}){}{comment}", digits.join(" "), if comment.is_empty() { "" } else { " //" })
}

/// The value of a Constant row.
pub fn constant(element_type: u16, value: &[u8]) -> Result<String> {
    const INVALID: Error = Error::Invalid("type of a constant");
    let element = ElementType::from_code(element_type as u8).ok_or(INVALID)?;
    let mut data = Blob::new(value);
    let number = match element {
        ElementType::Class => return Ok("nullref".to_owned()),
        ElementType::String => return Ok(string(value.as_chunks().0.iter().copied().map(u16::from_le_bytes))),
        ElementType::Boolean => (data.u8()? != 0).to_string(),
        ElementType::I1 => data.u8()?.cast_signed().to_string(),
        ElementType::U1 => data.u8()?.to_string(),
        ElementType::I2 => data.u16()?.cast_signed().to_string(),
        ElementType::U2 | ElementType::Char => data.u16()?.to_string(),
        ElementType::I4 => data.u32()?.cast_signed().to_string(),
        ElementType::U4 => data.u32()?.to_string(),
        ElementType::I8 => data.u64()?.cast_signed().to_string(),
        ElementType::U8 => data.u64()?.to_string(),
        ElementType::R4 => format!("{:?}", f32::from_bits(data.u32()?)),
        ElementType::R8 => format!("{:?}", f64::from_bits(data.u64()?)),
        _ => return Err(INVALID),
    };
    Ok(format!("{}({number})", simple_type(element).ok_or(INVALID)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_would_not_be_seen() {
        assert_eq!(string([0x22, 0xE9, 0x0A, 0, 0xD800].into_iter()), r#""\"é\n\u0000\ud800""#);
    }
}
