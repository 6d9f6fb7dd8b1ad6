//! The runtime's half of `System.Private.CoreLib`: its FCalls and QCalls, a file per topic, and the
//! order in which a program starts and ends. `cilica_vm::runtime_calls!` explains their signatures.

mod arguments;
mod delegates;
mod dynamic_methods;
mod exceptions;
mod native_imports;
mod program;

use cilica_vm::Bindings;
pub use program::{Launch, LaunchError, run};

pub const BINDINGS: Bindings = Bindings {
    calls: &[
        // A line for each topic.
        delegates::CALLS,
        dynamic_methods::CALLS,
        exceptions::CALLS,
        program::CALLS,
    ],
    start_finalizers: |_| {},
    prepare_synthetic_method: dynamic_methods::capture_body,
    resolve_native_import: native_imports::resolve,
};
