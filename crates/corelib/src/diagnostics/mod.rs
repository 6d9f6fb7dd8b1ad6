//! The diagnostics tools' way in: the socket, the ports that the environment names, and tracing to a file.

pub(crate) mod event_pipe;
pub(crate) mod runtime_events;
mod server;
mod unsupported;

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::Builder;

use cilica_events::{SessionConfig, Subscription, kinds};
use cilica_vm::settings::{dotnet_number, dotnet_variable};
use cilica_vm::{Mutator, Runtime, Thrown, spawn_detached};

#[derive(Default)]
struct EventSources {
    /// CoreLib is far enough with its start to make them.
    may_exist: AtomicBool,
    exist: AtomicBool,
}

/// Before any managed code. Returns once every tool that the program must wait for has let it go.
pub(crate) fn open(runtime: &'static Runtime) -> Result<(), String> {
    unsupported::warn();
    if dotnet_number("EnableEventPipe") == Some(1) {
        trace_to_file(runtime)?;
    }
    if ["EnableDiagnostics", "EnableDiagnostics_IPC"].iter().all(|name| dotnet_number(name) != Some(0)) {
        server::start(runtime);
    }
    Ok(())
}

/// Just before `Main`.
pub(crate) fn allow_event_sources(thread: &mut Mutator) -> Result<(), Thrown> {
    thread.runtime().extension::<EventSources>().may_exist.store(true, SeqCst);
    if thread.runtime().events.streams().is_empty() { Ok(()) } else { create_event_sources(thread) }
}

/// Makes `System.Runtime` and CoreLib's other sources, which a program that nobody watches does without.
pub(crate) fn create_event_sources(thread: &mut Mutator) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let sources = runtime.extension::<EventSources>();
    if sources.may_exist.load(SeqCst) && !sources.exist.swap(true, SeqCst) {
        thread.call(
            runtime.core_method("System.Diagnostics.Tracing.EventSource", "InitializeDefaultEventSources", 0),
            &[],
        )?;
    }
    Ok(())
}

fn trace_to_file(runtime: &'static Runtime) -> Result<(), String> {
    let everyday = || format!("{}:4c14fccbd:5,{}", kinds::RUNTIME, kinds::SAMPLE_PROFILER);
    let subscriptions = Subscription::parse_list(&dotnet_variable("EventPipeConfig").unwrap_or_else(everyday))
        .map_err(|error| format!("DOTNET_EventPipeConfig: {error}"))?;
    let path = dotnet_variable("EventPipeOutputPath").unwrap_or_else(|| "trace.nettrace".to_owned());
    let path = path.replace("{pid}", &std::process::id().to_string());
    let blame = move |path: &str, error| format!("DOTNET_EventPipeOutputPath: cannot write {path}: {error}");
    let mut file = File::create(&path).map_err(|error| blame(&path, error))?;
    let megabytes = dotnet_number("EventPipeCircularMB").map_or(256, |megabytes| megabytes.clamp(1, 1 << 20) as u32);
    let wants_rundown = dotnet_number("EventPipeRundown") != Some(0);
    let id = runtime.start_session(SessionConfig { wants_rundown, ..SessionConfig::new(subscriptions, megabytes) });
    let write = move || {
        if let Err(error) = runtime.events.stream(id, runtime.sampling_interval(), &mut file, || true) {
            eprintln!("cilica: {}", blame(&path, error));
            runtime.end_session(id);
        }
        runtime.events.remove(id);
    };
    spawn_detached(Builder::new().name("cilica trace".into()), write)
        .map_err(|error| format!("cannot start tracing: {error}"))
}
