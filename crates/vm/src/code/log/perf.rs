//! Tells `perf` of generated code: a map of names, and a jitdump, which also has the code and when it was made.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cilica_events::{Moment, bytes};

use crate::memory::Mapping;
use crate::settings::{dotnet_number, dotnet_variable};

pub(super) struct PerfFiles {
    map: Option<File>,
    dump: Option<File>,
    dumped: AtomicU64,
}

impl PerfFiles {
    pub fn from_environment() -> Result<Option<Self>, String> {
        let (wants_map, wants_dump) = match dotnet_number("PerfMapEnabled") {
            Some(1) => (true, true),
            Some(2) => (false, true),
            Some(3) => (true, false),
            _ => return Ok(None),
        };
        let (folder, process) =
            (dotnet_variable("PerfMapJitDumpPath").unwrap_or_else(|| "/tmp".into()), std::process::id());
        let create = |path: String, begin: fn(File) -> io::Result<File>| {
            let mut options = File::options();
            options.create(true).truncate(true).read(true).write(true).custom_flags(libc::O_APPEND | libc::O_NOFOLLOW);
            options
                .open(&path)
                .and_then(begin)
                .map_err(|error| format!("DOTNET_PerfMapEnabled: cannot write {path}: {error}"))
        };
        let map = wants_map.then(|| create(format!("{folder}/perf-{process}.map"), Ok)).transpose()?;
        let dump = wants_dump.then(|| create(format!("{folder}/jit-{process}.dump"), begin_dump)).transpose()?;
        Ok(Some(Self { map, dump, dumped: AtomicU64::new(0) }))
    }

    /// The program matters more than its profile, so a failure to write is ignored.
    pub fn add(&self, name: &str, code: &[u8]) {
        const CODE_LOAD: u32 = 0;
        let (start, size) = (code.as_ptr() as usize, code.len());
        if let Some(mut map) = self.map.as_ref() {
            let _ = map.write_all(format!("{start:x} {size:x} {name}\n").as_bytes());
        }
        if let Some(mut dump) = self.dump.as_ref() {
            let (ids, number) =
                ([std::process::id(), crate::tracing::os_thread_id()], self.dumped.fetch_add(1, Relaxed));
            let record = bytes![Moment::ticks_now(), ids, start, start, size, number, name.as_bytes(), 0u8, code];
            let _ = dump.write_all(&bytes![CODE_LOAD, 8 + record.len() as u32, record[..]]);
        }
    }
}

fn begin_dump(mut file: File) -> io::Result<File> {
    const MAGIC: u32 = u32::from_be_bytes(*b"JiTD");
    const VERSION: u32 = 1;
    const HEADER_SIZE: u32 = 40;
    let machine = u32::from(libc::EM_X86_64);
    file.write_all(&bytes![MAGIC, VERSION, HEADER_SIZE, machine, 0u32, std::process::id(), Moment::ticks_now(), 0u64])?;
    // `perf` learns of the file by seeing it mapped as code. Where a mount forbids that, the map must do.
    let marker =
        Mapping::new(HEADER_SIZE as usize, libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE, file.as_raw_fd());
    std::mem::forget(marker);
    Ok(file)
}
