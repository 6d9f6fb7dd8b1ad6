//! Opens shared libraries, trying the files that a name may stand for.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// `DllImportSearchPath.AssemblyDirectory`. The other flags mean something only on Windows.
const ASSEMBLY_DIRECTORY: u32 = 2;

/// What the system said of its last failure on this thread.
pub(super) fn last_failure() -> String {
    // SAFETY: `dlerror` gives null or this thread's message.
    let message = unsafe { libc::dlerror().as_ref().map(|start| CStr::from_ptr(start)) };
    message.map_or_else(String::new, |message| message.to_string_lossy().into_owned())
}

/// A `dlopen` handle, or a line that says why there is none.
pub(super) fn open(path: &Path) -> Result<usize, String> {
    // glibc's `libc.so` is a linker script, and `libc` no file at all.
    let path = if path.as_os_str() == "libc" { b"libc.so.6" } else { path.as_os_str().as_bytes() };
    let Some(path) = CString::new(path).ok().filter(|path| !path.is_empty()) else { return Err(String::new()) };
    // SAFETY: the path is a C string. Running the library's initializers is what the program asked for.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
    if handle.is_null() { Err(last_failure() + "\n") } else { Ok(handle as usize) }
}

pub(super) fn find_symbol(library: usize, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the program vouches for the handle, and the name is a C string.
    Some(unsafe { libc::dlsym(library as *mut _, name.as_ptr()) } as usize).filter(|&address| address != 0)
}

/// In the order in which stock .NET tries them.
fn file_names(name: &str) -> impl Iterator<Item = String> {
    let has_suffix = name.find(".so").is_some_and(|at| matches!(name.as_bytes().get(at + 3), None | Some(b'.')));
    let suffixes: &[&str] = match (name.starts_with('/'), has_suffix) {
        (true, _) => &[""],
        (_, true) => &["", ".so"],
        (_, false) => &[".so", ""],
    };
    let prefixes: &[&str] = if name.contains('/') { &[""] } else { &["", "lib"] };
    suffixes.iter().flat_map(move |suffix| prefixes.iter().map(move |prefix| format!("{prefix}{name}{suffix}")))
}

/// Looks in the host's directories, then beside the assembly, then wherever the system looks. `flags` is a
/// `DllImportSearchPath`, which can rule out either of the last two.
pub(super) fn search(
    name: &str,
    host: &[PathBuf],
    assembly: Option<&Path>,
    flags: Option<u32>,
) -> Result<usize, String> {
    let beside = assembly.and_then(Path::parent).filter(|_| flags.is_none_or(|flags| flags & ASSEMBLY_DIRECTORY != 0));
    let system = (flags != Some(ASSEMBLY_DIRECTORY) || name.starts_with('/')).then_some(Path::new(""));
    let mut reasons = String::new();
    for file in file_names(name) {
        for directory in host.iter().map(PathBuf::as_path).chain(beside).chain(system) {
            match open(&directory.join(&file)) {
                Ok(library) => return Ok(library),
                Err(reason) if reasons.contains(&reason) => {}
                Err(reason) => reasons += &reason,
            }
        }
    }
    Err(reasons)
}

#[cfg(test)]
mod tests {
    use super::file_names;

    #[test]
    fn a_name_stands_for_several_files() {
        let names = |name| file_names(name).collect::<Vec<_>>();
        assert_eq!(names("z"), ["z.so", "libz.so", "z", "libz"]);
        assert_eq!(names("z.so.1"), ["z.so.1", "libz.so.1", "z.so.1.so", "libz.so.1.so"]);
        assert_eq!(names("z.socket")[0], "z.socket.so");
        assert_eq!(names("x/z"), ["x/z.so", "x/z"]);
        assert_eq!(names("/x/z"), ["/x/z"]);
    }
}
