//! The file that holds a recording.
//!
//! After the magic bytes and the interface's version come the length and checksum of the rest, which
//! is a run of compilations. The two are rewritten after each compilation is appended, so the file
//! is whole however the process ends, and whatever lies beyond the length is ignored.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Seek, SeekFrom, Write};

use super::{Compilation, INTERFACE_VERSION, encode};

const MAGIC: &[u8; 12] = b"cilica jit\r\n";
pub const HEADER_BYTES: u64 = MAGIC.len() as u64 + 4 + 8 + 8;
const EMPTY_CHECKSUM: u64 = 0xCBF2_9CE4_8422_2325;

/// FNV-1a, which can be continued from its last value.
fn checksum(start: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(start, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
}

/// Writes to an unbuffered output.
pub struct Writer<W> {
    output: W,
    length: u64,
    checksum: u64,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = Self { output, length: 0, checksum: EMPTY_CHECKSUM };
        writer.write_header()?;
        Ok(writer)
    }

    pub fn append(&mut self, compilation: &Compilation) -> io::Result<()> {
        let bytes = encode(compilation);
        self.output.seek(SeekFrom::Start(HEADER_BYTES + self.length))?;
        self.output.write_all(&bytes)?;
        self.length += bytes.len() as u64;
        self.checksum = checksum(self.checksum, &bytes);
        self.write_header()
    }

    fn write_header(&mut self) -> io::Result<()> {
        let (version, length, checksum) =
            (INTERFACE_VERSION.to_le_bytes(), self.length.to_le_bytes(), self.checksum.to_le_bytes());
        self.output.rewind()?;
        self.output.write_all(&[&MAGIC[..], &version, &length, &checksum].concat())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError {
    NotARecording,
    OtherVersion(u32),
    Truncated,
    Damaged,
}

impl Display for ReadError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotARecording => write!(f, "not a recording made by `cilica jit record`"),
            Self::OtherVersion(version) => write!(
                f,
                "recorded with version {version} of the JIT interface, but this is version {INTERFACE_VERSION}; \
                 record it again"
            ),
            Self::Truncated => write!(f, "the recording is truncated"),
            Self::Damaged => write!(f, "the recording is damaged"),
        }
    }
}

impl std::error::Error for ReadError {}

pub fn read(file: &[u8]) -> Result<Vec<Compilation>, ReadError> {
    read_each(file)?.collect()
}

/// For a recording that would take too much memory as a whole.
pub fn read_each(file: &[u8]) -> Result<impl Iterator<Item = Result<Compilation, ReadError>>, ReadError> {
    let rest = file.strip_prefix(MAGIC).ok_or(ReadError::NotARecording)?;
    let (version, rest) = rest.split_first_chunk().ok_or(ReadError::Truncated)?;
    let version = u32::from_le_bytes(*version);
    if version != INTERFACE_VERSION {
        return Err(ReadError::OtherVersion(version));
    }
    let (length, rest) = rest.split_first_chunk().ok_or(ReadError::Truncated)?;
    let (expected, rest) = rest.split_first_chunk().ok_or(ReadError::Truncated)?;
    let rest = rest.get(..u64::from_le_bytes(*length) as usize).ok_or(ReadError::Truncated)?;
    if checksum(EMPTY_CHECKSUM, rest) != u64::from_le_bytes(*expected) {
        return Err(ReadError::Damaged);
    }
    Ok(compilations(rest))
}

/// What follows the header.
pub fn read_compilations(rest: &[u8]) -> Result<Vec<Compilation>, ReadError> {
    compilations(rest).collect()
}

fn compilations(mut rest: &[u8]) -> impl Iterator<Item = Result<Compilation, ReadError>> {
    std::iter::from_fn(move || {
        let next = (!rest.is_empty()).then(|| postcard::take_from_bytes(std::mem::take(&mut rest)))?;
        Some(next.map_err(|_| ReadError::Damaged).map(|(compilation, after)| {
            rest = after;
            compilation
        }))
    })
}
