//! Puts off loading ICU until one of its functions is needed.
//!
//! CoreLib asks for ICU as soon as it reads its globalization settings, which even writing to the
//! console does. Loading takes a quarter of a small program's time and memory. So that request is
//! only noted, and carried out when the first other function of the shim is bound.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use cilica_types::Method;
use cilica_vm::{Mutator, OrThrow, Thrown};

use super::probing;

const PREFIX: &str = "GlobalizationNative_";
const LOAD: &str = "GlobalizationNative_LoadICU";

#[derive(Default)]
struct Icu {
    /// Never in invariant mode, or when the program brings its own ICU.
    is_wanted: AtomicBool,
    is_loaded: OnceLock<bool>,
}

/// The function that stands in for this import, if it is CoreLib's request to load ICU.
pub(super) fn put_off_loading(thread: &Mutator, import: Method, entry_point: &str) -> Option<usize> {
    extern "C" fn report_success() -> i32 {
        1
    }
    (entry_point == LOAD && import.module().is_corelib()).then(|| {
        thread.runtime().extension::<Icu>().is_wanted.store(true, Ordering::Release);
        report_success as *const () as usize
    })
}

/// Without ICU the process ends here, as CoreLib would have ended it.
pub(super) fn load_before(thread: &mut Mutator, library: usize, entry_point: &str) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    if !entry_point.starts_with(PREFIX) || !runtime.extension::<Icu>().is_wanted.load(Ordering::Acquire) {
        return Ok(());
    }
    let load = || {
        // SAFETY: that is the signature with which CoreLib imports it.
        let function = |address| unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(address) };
        probing::find_symbol(library, LOAD).is_some_and(|address| function(address)() != 0)
    };
    if thread.blocking(|| *runtime.extension::<Icu>().is_loaded.get_or_init(load)) {
        return Ok(());
    }
    let mode = runtime.core_type("System.Globalization.GlobalizationMode");
    let settings = mode.find_nested_type("Settings").or_throw(thread)?.unwrap_or(mode);
    let explain = settings.get_method("GetIcuLoadFailureMessage", 0).or_throw(thread)?;
    let message = thread.call_for_object(explain, &[])?;
    thread.call(runtime.core_method("System.Environment", "FailFast", 1), &[message.into()]).map(drop)
}
