//! Makes a runtime, and takes CoreLib through its start-up.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::Duration;

use cilica_types::{LoadError, TypeSystem};
use cilica_vm::{Domain, Event, Mutator, RecordingWriter, Runtime, StartError, Thrown, Value};

use crate::interop::libraries::NativeLibraries;
use crate::interop::overrides::{self, NativeOverride};

/// What the host has worked out.
pub struct Launch {
    pub main_assembly: Option<PathBuf>,
    pub arguments: Vec<OsString>,
    pub core_library: PathBuf,
    pub trusted_assemblies: Vec<PathBuf>,
    pub native_directories: Vec<PathBuf>,
    pub native_overrides: Vec<NativeOverride>,
    pub properties: Vec<(String, String)>,
    /// Added to the process's environment.
    pub variables: Vec<(String, String)>,
    /// Without it, the runtime owns the process.
    pub domain: Option<Domain>,
    /// If set, all other code must be verifiable.
    pub trust: Option<cilica_vm::Trust>,
    /// Saved profiles to optimize by.
    pub profiles: Vec<PathBuf>,
    /// Where to save this run's profile.
    pub profile_output: Option<PathBuf>,
    pub listener: Option<Sender<Event>>,
    pub inspection: Inspection,
}

/// Who looks into the compilers.
#[derive(Default)]
pub struct Inspection {
    /// Where to record every compilation.
    pub recording: Option<RecordingWriter<std::fs::File>>,
    pub watcher: Option<&'static dyn cilica_vm::watch::Watcher>,
    /// The connection of a debugger, for which the program waits.
    pub debugger: Option<std::os::unix::net::UnixStream>,
}

#[derive(Debug)]
pub enum LaunchError {
    Start(StartError),
    Load(LoadError),
    /// The main assembly has no entry point, or one that cannot be `Main`.
    NoEntryPoint(PathBuf),
    NoApplication,
    /// With the exception's text.
    ClassLibrary(String),
}

impl fmt::Display for LaunchError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(error) => error.fmt(out),
            Self::Load(error) => error.fmt(out),
            Self::NoEntryPoint(path) => {
                write!(out, "{}: the assembly has no entry point that can be called", path.display())
            }
            Self::NoApplication => out.write_str("the runtime has no application that is yet to run"),
            Self::ClassLibrary(exception) => write!(out, "the class library cannot start: {exception}"),
        }
    }
}

/// The runtime is then ready to run managed code, and has loaded the main assembly.
pub fn start(mut launch: Launch) -> Result<&'static Runtime, LaunchError> {
    use std::mem::take;
    let is_domain = launch.domain.is_some();
    let new_types = if is_domain { TypeSystem::new_temporary } else { TypeSystem::new };
    let types = new_types(&launch.core_library, take(&mut launch.trusted_assemblies)).map_err(LaunchError::Load)?;
    let (properties, trust) = (take(&mut launch.properties), launch.trust.take());
    let runtime = Runtime::new(types, properties, trust, launch.domain.take(), crate::BINDINGS).map_err(|error| {
        if is_domain {
            // SAFETY: nothing has kept it, and the error is only text.
            unsafe { types.free_all(&[]) };
        }
        LaunchError::Start(error)
    })?;
    // SAFETY: nobody else has seen the runtime, and the error is only text.
    prepare(runtime, launch).inspect_err(|_| _ = is_domain && unsafe { crate::unload(runtime, Duration::MAX) })?;
    Ok(runtime)
}

fn prepare(runtime: &'static Runtime, launch: Launch) -> Result<(), LaunchError> {
    let refuse = |message| LaunchError::Start(StartError::Settings(message));
    let main = launch.main_assembly.as_deref().map(|path| runtime.types.load_from_path(path));
    let main = main.transpose().map_err(LaunchError::Load)?;
    let Inspection { recording, watcher, debugger } = launch.inspection;
    recording.into_iter().for_each(|writer| runtime.record_compilations(writer));
    launch.listener.into_iter().for_each(|listener| runtime.tell_events_to(listener));
    let watching = watcher.map_or(Ok(()), |watcher| runtime.watch(watcher));
    watching.map_err(|error| LaunchError::Start(StartError::System("watching the program", error)))?;
    let debugging = debugger.map_or(Ok(()), |connection| crate::debugger::wait_for(runtime, connection));
    debugging.map_err(|error| LaunchError::Start(StartError::System("debugging", error)))?;
    runtime.use_profile_files(&launch.profiles, launch.profile_output.as_deref()).map_err(refuse)?;
    // What a host runs without an application is cached as the host's.
    if let Some(owner) = launch.main_assembly.clone().or_else(|| std::env::current_exe().ok()) {
        runtime.use_stored_code(&owner).map_err(refuse)?;
    }
    runtime.extension::<NativeLibraries>().set_directories(launch.native_directories);
    overrides::install(runtime, launch.native_overrides);
    crate::environment::add_variables(runtime, launch.variables);
    if let (Some(assembly), Some(path)) = (main, launch.main_assembly) {
        crate::program::set_application(runtime, assembly, path, launch.arguments);
    }
    // The tools know a runtime by its process.
    if !runtime.is_domain() {
        crate::diagnostics::open(runtime).map_err(refuse)?;
    }
    [runtime.types.corelib()].into_iter().chain(main).for_each(|module| runtime.trace_assembly_load(module));
    runtime.enter_from_native(|thread| {
        start_class_library(thread).map_err(|thrown| {
            let exception = thread.catch(thrown);
            LaunchError::ClassLibrary(thread.describe_exception(exception))
        })
    })
}

/// Native copies of strings, with the array of pointers that CoreLib's start-up methods take.
pub(crate) struct WideStrings {
    pub pointers: Vec<usize>,
    _strings: Vec<Vec<u16>>,
}

impl WideStrings {
    pub fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let strings: Vec<Vec<u16>> = texts.map(|text| text.encode_utf16().chain([0]).collect()).collect();
        Self { pointers: strings.iter().map(|string| string.as_ptr() as usize).collect(), _strings: strings }
    }

    pub fn from(&self, index: usize) -> Value {
        Value::Word(self.pointers[index..].as_ptr() as usize)
    }
}

fn start_class_library(thread: &mut Mutator) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let empty = thread.new_string("")?;
    thread.set_static_reference(runtime.core_field("System.String", "Empty"), empty)?;
    thread.reserve_out_of_memory()?;
    crate::reflection::casts::provide_empty_cache(thread)?;
    crate::assemblies::loading::install_hook(runtime);
    set_up_app_context(thread)?;
    // An application's come after its command line.
    if crate::program::entry_assembly(runtime).is_none() { start_extensions(thread) } else { Ok(()) }
}

/// Event sources and start-up hooks.
pub(crate) fn start_extensions(thread: &mut Mutator) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    crate::diagnostics::allow_event_sources(thread)?;
    if runtime.property("STARTUP_HOOKS").is_some() {
        thread.call(runtime.core_method("System.StartupHookProvider", "ManagedStartup", 1), &[0usize.into()])?;
    }
    Ok(())
}

/// `AppContext.Setup` searches each value for its end. On the list of assemblies, that loop runs long
/// enough to wake the optimizer, so long values are passed as strings afterwards.
fn set_up_app_context(thread: &mut Mutator) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let is_long = |value: &str| value.len() > 64;
    let names = WideStrings::new(runtime.properties.iter().map(|(name, _)| name.as_str()));
    let values = WideStrings::new(runtime.properties.iter().map(|(_, value)| if is_long(value) { "" } else { value }));
    let setup = runtime.core_method("System.AppContext", "Setup", 3);
    thread.call(setup, &[names.from(0), values.from(0), runtime.properties.len().into()])?;

    let set_data = runtime.core_method("System.AppContext", "SetData", 2);
    for (name, value) in runtime.properties.iter().filter(|(_, value)| is_long(value)) {
        let arguments = [thread.new_string(name)?.into(), thread.new_string(value)?.into()];
        thread.call(set_data, &arguments)?;
    }
    Ok(())
}
