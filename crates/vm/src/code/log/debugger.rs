//! Tells `gdb` of generated code, by its JIT interface: a list of small ELF files, each with one method's symbol.
//! All generated code starts by pushing the frame pointer, so the debugger needs no more to walk through it.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use cilica_events::bytes;

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

#[repr(C)]
struct Descriptor {
    version: u32,
    action: AtomicU32,
    relevant: AtomicUsize,
    first: AtomicUsize,
}

#[repr(C)]
struct Entry {
    next: AtomicUsize,
    previous: AtomicUsize,
    file_start: usize,
    file_size: usize,
    _file: Vec<u8>,
}

/// The debugger looks for this and the function by their names, so they belong to the process.
#[unsafe(no_mangle)]
static __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: AtomicU32::new(0), relevant: AtomicUsize::new(0), first: AtomicUsize::new(0) };

/// The debugger has a breakpoint here.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&__jit_debug_descriptor);
}

/// Guards the descriptor and the links of all entries.
static LIST: Mutex<()> = Mutex::new(());

/// By `CILICA_GDB`, or else if the process was started under a debugger.
pub(super) fn is_wanted() -> bool {
    let is_traced = || {
        let mut status = [0; 512];
        let length = std::fs::File::open("/proc/self/status").ok()?.read(&mut status).ok()?;
        let tracer = status[..length].split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"TracerPid:"))?;
        Some(tracer.trim_ascii() != b"0")
    };
    std::env::var_os("CILICA_GDB").map_or_else(|| is_traced().unwrap_or(false), |value| value != "0")
}

/// One runtime's part of the list, by the addresses of its code.
#[derive(Default)]
pub(super) struct Symbols(Mutex<BTreeMap<usize, Box<Entry>>>);

impl Symbols {
    pub fn add(&self, name: &str, start: usize, size: usize) {
        let (file, mut entries) = (symbol_file(name, start, size), self.0.lock().expect("poisoned"));
        let (next, previous) = Default::default();
        let entry = Entry { next, previous, file_start: file.as_ptr() as usize, file_size: file.len(), _file: file };
        entries.insert(start, Box::new(entry)).into_iter().for_each(|replaced| replaced.unregister());
        entries[&start].register();
    }

    pub fn remove(&self, start: usize) {
        self.0.lock().expect("poisoned").remove(&start).into_iter().for_each(|entry| entry.unregister());
    }
}

impl Drop for Symbols {
    fn drop(&mut self) {
        self.0.get_mut().expect("poisoned").values().for_each(|entry| entry.unregister());
    }
}

impl Entry {
    fn register(&self) {
        let (_list, address) = (LIST.lock().expect("poisoned"), std::ptr::from_ref(self) as usize);
        link(address, __jit_debug_descriptor.first.load(Relaxed));
        link(0, address);
        announce(REGISTER, address);
    }

    fn unregister(&self) {
        let _list = LIST.lock().expect("poisoned");
        link(self.previous.load(Relaxed), self.next.load(Relaxed));
        announce(UNREGISTER, std::ptr::from_ref(self) as usize);
    }
}

/// Makes two entries neighbours. Zero stands for an end of the list. Under the lock.
fn link(first: usize, second: usize) {
    // SAFETY: an entry leaves the list, which is locked, before it is freed.
    let [before, after] = [first, second].map(|address| unsafe { (address as *const Entry).as_ref() });
    before.map_or(&__jit_debug_descriptor.first, |entry| &entry.next).store(second, Relaxed);
    after.into_iter().for_each(|entry| entry.previous.store(first, Relaxed));
}

fn announce(action: u32, entry: usize) {
    __jit_debug_descriptor.action.store(action, Relaxed);
    __jit_debug_descriptor.relevant.store(entry, Relaxed);
    __jit_debug_register_code();
}

/// The header, four section headers, the symbols and the names. The code is read from the process.
fn symbol_file(name: &str, start: usize, size: usize) -> Vec<u8> {
    const HEADER_SIZE: u16 = 64;
    const SYMBOL_SIZE: usize = 24;
    const SECTION_NAMES: &[u8] = b"\0.text\0.symtab\0.strtab\0";
    const SYMBOL_TABLE: u32 = 2;
    const STRING_TABLE: u32 = 3;
    const NO_BYTES: u32 = 8;
    const LOADED_CODE: u64 = 6;
    const GLOBAL_FUNCTION: u8 = 0x12;
    let symbols = bytes![[0u8; SYMBOL_SIZE], SECTION_NAMES.len() as u32, GLOBAL_FUNCTION, 0u8, 1u16, start, size];
    let names = bytes![SECTION_NAMES, name.as_bytes(), 0u8];
    let symbols_at = 5 * usize::from(HEADER_SIZE);
    let identity = bytes![b"\x7FELF", libc::ELFCLASS64, libc::ELFDATA2LSB, 1u8, [0u8; 9]];
    let (no_entry_or_segments, sizes) = ([0u64; 2], [HEADER_SIZE, 0, 0, HEADER_SIZE, 4, 3]);
    let header = bytes![
        identity[..],
        libc::ET_EXEC,
        crate::transitions::ELF_MACHINE,
        1u32,
        no_entry_or_segments,
        u64::from(HEADER_SIZE),
        0u32,
        sizes
    ];
    // Each has its name, kind, flags, address, offset, size, two links, alignment and entry size.
    let sections = [
        vec![0; HEADER_SIZE.into()],
        bytes![1u32, NO_BYTES, LOADED_CODE, start, 0u64, size, [0u32; 2], 1u64, 0u64],
        bytes![7u32, SYMBOL_TABLE, 0u64, 0u64, symbols_at, symbols.len(), [3u32, 1], 8u64, SYMBOL_SIZE],
        bytes![15u32, STRING_TABLE, 0u64, 0u64, symbols_at + symbols.len(), names.len(), [0u32; 2], 1u64, 0u64],
    ];
    [header, sections.concat(), symbols, names].concat()
}
