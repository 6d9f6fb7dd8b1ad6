//! The runtime's half of `System.Private.CoreLib`: its FCalls and QCalls, a file per topic, and the
//! order in which a program starts and ends. `cilica_vm::runtime_calls!` explains their signatures.

mod arguments;
mod assemblies;
mod callbacks;
mod debugger;
mod delegates;
mod diagnostics;
mod domain;
mod dynamic_methods;
mod emit;
mod environment;
mod exceptions;
mod gc;
mod interop;
mod launch;
mod math;
mod objects;
mod program;
mod reflection;
mod startup_profile;
mod threads;
mod time;
mod tracing;
mod win32;

pub use callbacks::new_callback;
use cilica_vm::Bindings;
pub use cilica_vm::Trust;
pub use domain::unload;
pub use interop::overrides::NativeOverride;
pub use launch::{Inspection, Launch, LaunchError, start};
pub use program::{run_assembly, run_main, shut_down};

pub const BINDINGS: Bindings = Bindings {
    calls: &[
        // A line for each topic.
        reflection::types::CALLS,
        reflection::type_construction::CALLS,
        reflection::methods::CALLS,
        reflection::method_bodies::CALLS,
        reflection::casts::CALLS,
        reflection::fields::CALLS,
        reflection::invoke::CALLS,
        reflection::activation::CALLS,
        reflection::value_types::CALLS,
        reflection::value_types::LEAF_CALLS,
        reflection::signatures::CALLS,
        reflection::attributes::CALLS,
        reflection::import::CALLS,
        assemblies::objects::CALLS,
        assemblies::contents::CALLS,
        assemblies::loading::CALLS,
        assemblies::updates::CALLS,
        emit::definitions::CALLS,
        emit::references::CALLS,
        emit::attributes::CALLS,
        debugger::CALLS,
        delegates::CALLS,
        dynamic_methods::CALLS,
        exceptions::CALLS,
        interop::last_error::CALLS,
        interop::libraries::CALLS,
        interop::function_pointers::CALLS,
        interop::structures::CALLS,
        interop::stub_helpers::CALLS,
        interop::hresults::CALLS,
        interop::com_wrappers::CALLS,
        interop::reference_trackers::CALLS,
        interop::type_maps::CALLS,
        program::CALLS,
        startup_profile::CALLS,
        objects::CALLS,
        objects::LEAF_CALLS,
        environment::CALLS,
        threads::CALLS,
        threads::monitor::CALLS,
        threads::monitor::LEAF_CALLS,
        threads::wait_handles::CALLS,
        gc::CALLS,
        gc::handles::CALLS,
        gc::finalizer::CALLS,
        gc::memory_info::CALLS,
        gc::settings::CALLS,
        gc::no_collection::CALLS,
        gc::notifications::CALLS,
        math::CALLS,
        tracing::CALLS,
        diagnostics::event_pipe::CALLS,
        diagnostics::runtime_events::CALLS,
        diagnostics::runtime_events::DIRECT_CALLS,
    ],
    wake: threads::record::wake,
    start_finalizers: gc::finalizer::start_finalizers,
    around_full_collection: interop::reference_trackers::around_full_collection,
    create_event_sources: diagnostics::create_event_sources,
    forget_dead: interop::forget_dead,
    prepare_synthetic_method: dynamic_methods::capture_body,
    resolve_native_import: interop::overrides::resolve_import,
};
