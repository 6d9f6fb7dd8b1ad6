//! `Marshal`, `NativeLibrary` and what marshalling stubs ask of the runtime. `docs/interop.md` has the design.

pub(crate) mod com_wrappers;
pub(crate) mod function_pointers;
pub(crate) mod hresults;
mod icu;
pub(crate) mod last_error;
pub(crate) mod libraries;
pub(crate) mod overrides;
mod probing;
pub(crate) mod reference_trackers;
pub(crate) mod structures;
pub(crate) mod stub_helpers;
pub(crate) mod type_maps;

use cilica_jit_env::MarshalError;
use cilica_vm::{Mutator, Runtime, Thrown};

/// Drops what is known of the types and methods that are about to be unloaded.
pub(crate) fn forget_dead(runtime: &Runtime) {
    libraries::forget_dead(runtime);
    structures::forget_dead(runtime);
    stub_helpers::forget_dead(runtime);
}

fn or_refuse<T>(thread: &mut Mutator, result: Result<T, MarshalError>) -> Result<T, Thrown> {
    result.map_err(|error| match error {
        MarshalError::Load(error) => thread.throw_load_error(&error),
        MarshalError::Refused { exception, message } => thread.throw(exception, &message),
    })
}
