//! Functions that the host supplies in place of a native library's.

use std::sync::OnceLock;

use cilica_types::Method;
use cilica_vm::{Mutator, Runtime, Thrown};

/// Every P/Invoke with this library and entry point calls `address`, and the library is not loaded for it.
#[derive(Clone, Copy, Debug)]
pub struct NativeOverride {
    pub library: &'static str,
    pub entry_point: &'static str,
    pub address: usize,
}

#[derive(Default)]
struct Overrides(OnceLock<Vec<NativeOverride>>);

pub(crate) fn install(runtime: &Runtime, overrides: Vec<NativeOverride>) {
    let _ = runtime.extension::<Overrides>().0.set(overrides);
}

pub(crate) fn resolve_import(thread: &mut Mutator, method: Method) -> Result<usize, Thrown> {
    let mut overrides = thread.runtime().extension::<Overrides>().0.get().into_iter().flatten();
    let found = method.native_import().and_then(|import| {
        overrides.find(|candidate| (candidate.library, candidate.entry_point) == (import.library, import.entry_point))
    });
    found.map_or_else(|| super::libraries::resolve_import(thread, method), |found| Ok(found.address))
}
