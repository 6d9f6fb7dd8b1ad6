//! The runtime's half of `System.Private.CoreLib`: its FCalls and QCalls, a file per topic, and the
//! order in which a program starts and ends. `cilica_vm::runtime_calls!` explains their signatures.

mod arguments;
mod exceptions;
mod native_imports;
mod program;

use cilica_vm::Bindings;
pub use program::{Launch, LaunchError, run};

pub const BINDINGS: Bindings = Bindings {
    calls: &[
        // A line for each topic.
        exceptions::CALLS,
        program::CALLS,
    ],
    start_finalizers: |_| {},
    prepare_synthetic_method: |_, _| Ok(()),
    resolve_native_import: native_imports::resolve,
};
