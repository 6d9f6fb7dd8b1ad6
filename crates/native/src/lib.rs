//! cilica as a shared library, for hosts that are not written in Rust.
//!
//! `include/cilica.h` declares its own interface. It also has the exports of `libcoreclr.so`, whose place it takes
//! under `cilica overlay`. Every function here is `unsafe` for one reason: its pointers must be what its header says.

mod coreclr;
mod interface;
mod values;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// # Safety
/// It is a C string that outlives the result.
unsafe fn os_text<'a>(text: *const c_char) -> &'a OsStr {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// It is a C string.
unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { os_text(text) }.to_string_lossy().into_owned()
}

/// It ends at the text's first NUL.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// # Safety
/// Unless `count` is zero, that many values lie there.
unsafe fn list<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
