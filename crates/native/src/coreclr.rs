//! The hosting exports of `libcoreclr.so`, which .NET's `libhostpolicy.so` and some embedders call.
//!
//! The runtime starts at the first request for code rather than in `coreclr_initialize`, because its cache of code is
//! the main assembly's, which is not known until then.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use cilica::{Builder, Error, Fate, Result, Runtime};

use crate::{c_string, list, os_text, text};

type Status = u32;
const OK: Status = 0;
const FAILED: Status = 0x8000_4005;
const INVALID_OPERATION: Status = 0x8013_1022;

type ErrorWriter = Option<unsafe extern "C" fn(*const c_char)>;

/// The interface has one of each for the process.
static HOST: OnceLock<Host> = OnceLock::new();
static ERROR_WRITER: Mutex<ErrorWriter> = Mutex::new(None);

struct Host {
    properties: Vec<(String, String)>,
    runtime: OnceLock<Result<Runtime, String>>,
}

impl Host {
    fn runtime(&self, main_assembly: Option<PathBuf>, arguments: &[&std::ffi::OsStr]) -> Result<&Runtime> {
        let start = || {
            let core_library = own_path().with_file_name("System.Private.CoreLib.dll");
            let builder = Builder::from_properties(core_library, main_assembly, self.properties.clone());
            builder.arguments(arguments).own_process().start().map_err(|error| error.to_string())
        };
        self.runtime.get_or_init(start).as_ref().map_err(|message| Error::Start(message.clone()))
    }
}

fn own_path() -> PathBuf {
    // SAFETY: all zeros is a valid record, and this function lies in a library, whose name stays.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_path as *const c_void, &mut library);
        os_text(library.dli_fname).into()
    }
}

fn status(work: impl FnOnce() -> Result<()>) -> Status {
    let Err(error) = work() else { return OK };
    let message = format!("cilica: {error}");
    match *ERROR_WRITER.lock().unwrap_or_else(PoisonError::into_inner) {
        // SAFETY: the writer takes a C string, which it does not keep.
        Some(write) => unsafe { write(c_string(&message).as_ptr()) },
        None => eprintln!("{message}"),
    }
    let Error::Exception(exception) = error else { return FAILED };
    exception.result_code as Status
}

#[unsafe(no_mangle)]
pub extern "C" fn coreclr_set_error_writer(writer: ErrorWriter) -> Status {
    *ERROR_WRITER.lock().unwrap_or_else(PoisonError::into_inner) = writer;
    OK
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coreclr_initialize(
    _executable: *const c_char,
    _domain_name: *const c_char,
    count: c_int,
    names: *const *const c_char,
    values: *const *const c_char,
    handle: *mut *const c_void,
    domain: *mut c_uint,
) -> Status {
    // SAFETY: the host passes that many C strings of each kind.
    let properties = unsafe {
        let [names, values] = [names, values].map(|texts| list(texts, count as usize).iter().map(|&it| text(it)));
        names.zip(values).collect()
    };
    if HOST.set(Host { properties, runtime: OnceLock::new() }).is_err() {
        return INVALID_OPERATION;
    }
    // SAFETY: the host passes where to put them.
    unsafe { (handle.write(std::ptr::from_ref(HOST.wait()).cast()), domain.write(1)) };
    OK
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coreclr_execute_assembly(
    _handle: *const c_void,
    _domain: c_uint,
    count: c_int,
    arguments: *const *const c_char,
    path: *const c_char,
    exit_code: *mut c_int,
) -> Status {
    let Some(host) = HOST.get() else { return INVALID_OPERATION };
    // SAFETY: the host passes a C string, a list of them, and where to put the code.
    unsafe {
        exit_code.write(-1);
        let arguments: Vec<_> = list(arguments, count as usize).iter().map(|&argument| os_text(argument)).collect();
        status(|| {
            let path = PathBuf::from(os_text(path));
            let fate = match host.runtime.get() {
                None => host.runtime(Some(path), &arguments)?.run_main()?,
                Some(_) => host.runtime(None, &[])?.run(path, arguments)?,
            };
            exit_code.write(code_of(fate));
            Ok(())
        })
    }
}

/// Whatever else ends a runtime that owns its process has ended the process.
fn code_of(fate: Fate) -> c_int {
    if let Fate::Exited(code) = fate { code } else { -1 }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coreclr_create_delegate(
    _handle: *const c_void,
    _domain: c_uint,
    assembly: *const c_char,
    ty: *const c_char,
    method: *const c_char,
    function: *mut usize,
) -> Status {
    let Some(host) = HOST.get() else { return INVALID_OPERATION };
    // SAFETY: the host passes three C strings, and where to put the function.
    status(|| unsafe {
        let ty = host.runtime(None, &[])?.get_type(&format!("{}, {}", text(ty), text(assembly)))?;
        ty.function_pointer(&text(method)).map(|address| function.write(address))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn coreclr_shutdown_2(_handle: *const c_void, _domain: c_uint, exit_code: *mut c_int) -> Status {
    let runtime = HOST.get().and_then(|host| host.runtime.get()?.as_ref().ok());
    // SAFETY: the host passes where to put the code.
    unsafe { exit_code.write(runtime.map_or(0, |runtime| code_of(runtime.shut_down()))) };
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn coreclr_shutdown(handle: *const c_void, domain: c_uint) -> Status {
    // SAFETY: the code has a place.
    unsafe { coreclr_shutdown_2(handle, domain, &mut 0) }
}
