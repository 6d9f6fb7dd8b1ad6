//! Reads an input file whole, unless it is too large to be one.

use std::fs::File;
use std::io::{Error, ErrorKind, Read, Result};
use std::path::Path;

const LARGEST_FILE: u64 = 2 << 30;
/// A pipe or a device shows its size only by being read, and may never end.
const LONGEST_STREAM: u64 = 256 << 20;

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let status = file.metadata()?;
    let limit = if status.is_file() { LARGEST_FILE } else { LONGEST_STREAM };
    let too_large = || Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MB", limit >> 20));
    if status.len() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(status.len() as usize)?;
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}
