//! Finds the function that a P/Invoke names.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use cilica_types::{Method, Module};
use cilica_vm::{Mutator, Thrown};
use hashbrown::HashMap;

#[derive(Default)]
pub(crate) struct NativeLibraries {
    directories: OnceLock<Vec<PathBuf>>,
    /// `dlopen` handles, by importing assembly and name.
    opened: Mutex<HashMap<(Module, &'static str), usize>>,
}

/// A `dlopen` handle, or what the system said.
pub(crate) fn open(path: &Path) -> Result<usize, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the path is a C string. Running the library's initializers is what the program asked for.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
    // SAFETY: after a failure, `dlerror` gives this thread's message.
    if handle.is_null() {
        Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned())
    } else {
        Ok(handle as usize)
    }
}

pub(crate) fn find_symbol(library: usize, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the handle came from `dlopen`, and the name is a C string.
    Some(unsafe { libc::dlsym(library as *mut _, name.as_ptr()) } as usize).filter(|&address| address != 0)
}

/// The file names that a library's name may stand for, in the order that stock .NET tries them.
fn variations(name: &str) -> Vec<String> {
    if name.starts_with('/') {
        return vec![name.to_owned()];
    }
    let has_suffix = name.ends_with(".so") || name.contains(".so.");
    let suffixes = if has_suffix { ["", ".so"] } else { [".so", ""] };
    let prefixes = if name.contains('/') { &[""][..] } else { &["", "lib"] };
    let names =
        suffixes.into_iter().flat_map(|suffix| prefixes.iter().map(move |prefix| format!("{prefix}{name}{suffix}")));
    // glibc's `libc.so` is a linker script.
    names.map(|name| if name == "libc" { "libc.so.6".to_owned() } else { name }).collect()
}

impl NativeLibraries {
    pub fn set_directories(&self, directories: Vec<PathBuf>) {
        let _ = self.directories.set(directories);
    }

    /// A `dlopen` handle, or the reason why each candidate failed.
    pub fn probe(&self, name: &str, importer: Module) -> Result<usize, String> {
        let directories = self.directories.get().into_iter().flatten().map(PathBuf::as_path);
        let directories = directories.chain(importer.path().and_then(Path::parent)).chain([Path::new("")]);
        let mut reasons = String::new();
        for file in variations(name) {
            for directory in directories.clone() {
                match open(&directory.join(&file)) {
                    Ok(library) => return Ok(library),
                    Err(reason) => reasons += &format!("{reason}\n"),
                }
            }
        }
        Err(reasons)
    }
}

pub(crate) fn forget_dead(runtime: &cilica_vm::Runtime) {
    let mut opened = runtime.extension::<NativeLibraries>().opened.lock().expect("poisoned");
    opened.retain(|key, _| !cilica_vm::is_dead(key.0.lifetime()));
}

pub(crate) fn resolve(thread: &mut Mutator, method: Method) -> Result<usize, Thrown> {
    let Some(import) = method.native_import() else {
        return Err(thread.throw("System.BadImageFormatException", &format!("{method} names no native function.")));
    };
    let libraries = thread.runtime().extension::<NativeLibraries>();
    let key = (method.module(), import.library);
    let opened = || libraries.opened.lock().expect("poisoned");
    let known = opened().get(&key).copied();
    let library = known
        .map_or_else(|| thread.blocking(|| libraries.probe(import.library, method.module())), Ok)
        .map_err(|reasons| {
            let message = format!(
                "Unable to load shared library '{}' or one of its dependencies. Tried:\n{reasons}",
                import.library
            );
            thread.throw("System.DllNotFoundException", &message)
        })?;
    opened().insert(key, library);
    find_symbol(library, import.entry_point).ok_or_else(|| {
        let message = format!(
            "Unable to find an entry point named '{}' in shared library '{}'.",
            import.entry_point, import.library
        );
        thread.throw("System.EntryPointNotFoundException", &message)
    })
}
