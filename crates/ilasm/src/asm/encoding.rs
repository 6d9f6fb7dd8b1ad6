//! Source files come in several encodings.

/// UTF-16 after a byte order mark, or else UTF-8; what is neither is read as Latin-1.
pub fn decode_text(mut bytes: Vec<u8>) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match &bytes[..] {
        [0xFF, 0xFE, rest @ ..] => return utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => return utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, ..] => drop(bytes.drain(..3)),
        _ => {}
    }
    String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect())
}

/// A file that some text names. A device or a pipe might never end.
pub fn read_file(path: &std::path::Path) -> std::io::Result<Vec<u8>> {
    if path.metadata()?.is_file() {
        cilica_metadata::read_file(path)
    } else {
        Err(std::io::Error::other("it is not a regular file"))
    }
}
