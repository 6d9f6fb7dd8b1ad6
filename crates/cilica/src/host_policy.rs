//! The two functions of the stock `libhostpolicy` that `AssemblyDependencyResolver` calls.

use cilica_corelib::NativeOverride;
use cilica_host::Component;
use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

type ErrorWriter = Option<unsafe extern "C" fn(*const c_char)>;
type Receiver = unsafe extern "C" fn(*const c_char, *const c_char, *const c_char);

/// Host statuses are this plus the exit code.
const FAILURE: u32 = 0x8000_8000;

thread_local! {
    /// The interface gives the writer no other home: it is set around each call, on the calling thread.
    static ERROR_WRITER: Cell<ErrorWriter> = const { Cell::new(None) };
}

pub fn overrides() -> Vec<NativeOverride> {
    let function = |entry_point, address: *const ()| NativeOverride {
        library: "libhostpolicy",
        entry_point,
        address: address as usize,
    };
    vec![
        function("corehost_set_error_writer", set_error_writer as _),
        function("corehost_resolve_component_dependencies", resolve_component_dependencies as _),
    ]
}

extern "C" fn set_error_writer(writer: ErrorWriter) -> ErrorWriter {
    ERROR_WRITER.replace(writer)
}

/// # Safety
/// `path` is a C string, and `receive` and the error writer take C strings that they do not keep.
unsafe extern "C" fn resolve_component_dependencies(path: *const c_char, receive: Receiver) -> u32 {
    let c_string = |text: String| CString::new(text).unwrap_or_default();
    // SAFETY: the caller passes a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    match Component::resolve(path.as_ref()) {
        Ok(Component { assemblies, native_directories, resource_roots }) => {
            let [assemblies, native, resources] = [assemblies, native_directories, resource_roots].map(c_string);
            // SAFETY: the three C strings outlive the call.
            unsafe { receive(assemblies.as_ptr(), native.as_ptr(), resources.as_ptr()) };
            0
        }
        Err(error) => {
            if let Some(write) = ERROR_WRITER.get() {
                // SAFETY: the C string outlives the call.
                unsafe { write(c_string(error.to_string()).as_ptr()) };
            }
            FAILURE | u32::from(error.exit_code())
        }
    }
}
