//! A program's life: CoreLib's start-up, `Main`, and the ways in which the process ends.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use cilica_types::{Known, LoadError, Method, Module, TypeSystem};
use cilica_vm::{Mutator, OrThrow, RecordingWriter, Runtime, RuntimeCall, StartError, Thrown, Value, runtime_calls};

use crate::interop::libraries::NativeLibraries;
use crate::interop::overrides::{self, NativeOverride};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Environment::get_ExitCode" => |thread: &Mutator| thread.runtime().extension::<Program>().exit_code.load(Ordering::Relaxed),
    "Environment::set_ExitCode" => set_exit_code,
    "Environment_Exit" => exit,
};

/// What the host has worked out.
pub struct Launch {
    pub main_assembly: PathBuf,
    pub arguments: Vec<OsString>,
    pub core_library: PathBuf,
    pub trusted_assemblies: Vec<PathBuf>,
    pub native_directories: Vec<PathBuf>,
    pub native_overrides: Vec<NativeOverride>,
    pub properties: Vec<(String, String)>,
    /// If set, all other code must be verifiable.
    pub trust: Option<cilica_vm::Trust>,
    /// Saved profiles to optimize by.
    pub profiles: Vec<PathBuf>,
    /// Where to save this run's profile.
    pub profile_output: Option<PathBuf>,
    /// Where to record every compilation.
    pub recording: Option<RecordingWriter<std::fs::File>>,
    pub watcher: Option<&'static dyn cilica_vm::watch::Watcher>,
}

#[derive(Debug)]
pub enum LaunchError {
    Start(StartError),
    Load(LoadError),
    /// The main assembly has no entry point, or one that cannot be `Main`.
    NoEntryPoint(PathBuf),
}

impl fmt::Display for LaunchError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(error) => error.fmt(out),
            Self::Load(error) => error.fmt(out),
            Self::NoEntryPoint(path) => {
                write!(out, "{}: the assembly has no entry point that can be called", path.display())
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    pub entry_assembly: std::sync::OnceLock<Module>,
    exit_code: AtomicI32,
    is_exiting: AtomicBool,
}

/// Runs the program to its end, and returns its exit code.
pub fn run(launch: Launch) -> Result<i32, LaunchError> {
    let Launch {
        trust,
        main_assembly,
        arguments,
        core_library,
        trusted_assemblies,
        native_directories,
        native_overrides,
        properties,
        profiles,
        profile_output,
        recording,
        watcher,
    } = launch;
    let types = TypeSystem::new(&core_library, trusted_assemblies).map_err(LaunchError::Load)?;
    let assembly = types.load_from_path(&main_assembly).map_err(LaunchError::Load)?;
    let runtime = Runtime::new(types, properties, trust, crate::BINDINGS).map_err(LaunchError::Start)?;
    if let Some(writer) = recording {
        runtime.record_compilations(writer);
    }
    if let Some(watcher) = watcher {
        runtime
            .watch(watcher)
            .map_err(|error| LaunchError::Start(StartError::System("watching the program", error)))?;
    }
    let stored = runtime.use_profile_files(&profiles, profile_output.as_deref());
    stored
        .and_then(|()| runtime.use_stored_code(&main_assembly))
        .map_err(|message| LaunchError::Start(StartError::Settings(message)))?;
    runtime.extension::<NativeLibraries>().set_directories(native_directories);
    overrides::install(runtime, native_overrides);
    let _ = runtime.extension::<Program>().entry_assembly.set(assembly);
    crate::diagnostics::open(runtime).map_err(|message| LaunchError::Start(StartError::Settings(message)))?;
    [types.corelib(), assembly].into_iter().for_each(|module| runtime.trace_assembly_load(module));

    let run_main = |thread: &mut Mutator| {
        let command_line = std::iter::once(main_assembly.as_os_str()).chain(arguments.iter().map(OsString::as_os_str));
        let command_line: Vec<String> = command_line.map(|argument| argument.to_string_lossy().into_owned()).collect();
        let ending = start(thread, &command_line).and_then(|arguments| {
            let Some(main) = entry_point(assembly).or_throw(thread)? else { return Ok(false) };
            let globals = assembly.global_type().or_throw(thread)?;
            thread.initialize_class(globals)?;
            let result = thread.call_thread_root(main, &[arguments][..main.param_count() as usize]);
            if !main.signature().or_throw(thread)?.ret.is_void() {
                set_exit_code(thread, result.i32());
            }
            Ok(true)
        });
        match ending {
            Ok(true) => Ok(shut_down(thread)),
            Ok(false) => Err(LaunchError::NoEntryPoint(main_assembly.clone())),
            Err(thrown) => die_of(thread, thrown),
        }
    };
    let attached = runtime.attach(runtime.new_managed_id(), run_main);
    attached.map_err(|error| LaunchError::Start(StartError::System("the main thread", error)))?
}

fn entry_point(assembly: Module) -> Result<Option<Method>, LoadError> {
    let Some(main) = assembly.entry_point()? else { return Ok(None) };
    let signature = main.signature()?;
    let takes_strings = match signature.params {
        [] => true,
        [parameter] => parameter.is_vector() && parameter.element().is_some_and(|element| element.is(Known::String)),
        _ => false,
    };
    let returns_code = [Known::Void, Known::Int32, Known::UInt32].into_iter().any(|known| signature.ret.is(known));
    Ok((main.is_static() && takes_strings && returns_code).then_some(main))
}

/// Native copies of strings, with the array of pointers that CoreLib's start-up methods take.
struct WideStrings {
    pointers: Vec<usize>,
    _strings: Vec<Vec<u16>>,
}

impl WideStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let strings: Vec<Vec<u16>> = texts.map(|text| text.encode_utf16().chain([0]).collect()).collect();
        Self { pointers: strings.iter().map(|string| string.as_ptr() as usize).collect(), _strings: strings }
    }

    fn from(&self, index: usize) -> Value {
        Value::Word(self.pointers[index..].as_ptr() as usize)
    }
}

/// Returns the arguments of `Main`.
fn start(thread: &mut Mutator, command_line: &[String]) -> Result<Value, Thrown> {
    let runtime = thread.runtime();
    let empty = thread.new_string("")?;
    thread.set_static_reference(runtime.core_field("System.String", "Empty"), empty)?;
    thread.reserve_out_of_memory()?;
    crate::reflection::casts::provide_empty_cache(thread)?;
    crate::assemblies::loading::install_hook(runtime);

    set_up_app_context(thread)?;

    let words = WideStrings::new(command_line.iter().map(String::as_str));
    let initialize = runtime.core_method("System.Environment", "InitializeCommandLineArgs", 3);
    let arguments = thread
        .call_for_object(initialize, &[words.pointers[0].into(), (command_line.len() - 1).into(), words.from(1)])?;

    crate::diagnostics::allow_event_sources(thread)?;
    if runtime.property("STARTUP_HOOKS").is_some() {
        thread.call(runtime.core_method("System.StartupHookProvider", "ManagedStartup", 1), &[0usize.into()])?;
    }
    Ok(arguments.into())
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

pub(crate) fn die_of(thread: &mut Mutator, thrown: Thrown) -> ! {
    let exception = thread.catch(thrown);
    thread.report_unhandled(exception);
    std::process::abort()
}

fn set_exit_code(thread: &Mutator, code: i32) {
    thread.runtime().extension::<Program>().exit_code.store(code, Ordering::Relaxed);
}

/// After `Main`. Returns the exit code.
fn shut_down(thread: &mut Mutator) -> i32 {
    crate::threads::record::wait_for_foreground_threads(thread);
    raise_process_exit(thread)
}

fn raise_process_exit(thread: &mut Mutator) -> i32 {
    let runtime = thread.runtime();
    let program = runtime.extension::<Program>();
    if !program.is_exiting.swap(true, Ordering::AcqRel) {
        // `AppContext`'s method calls the other two. Between them it closes the event sources, which
        // would first set up tracing if the program never used it.
        let traces = runtime.is_initialized(runtime.core_type("System.Diagnostics.Tracing.EventSource"));
        let owners: &[_] = if traces {
            &["System.AppContext"]
        } else {
            &["System.Runtime.Loader.AssemblyLoadContext", "System.AppDomain"]
        };
        for owner in owners {
            thread.call_thread_root(runtime.core_method(owner, "OnProcessExit", 0), &[]);
        }
        thread.finish_traces();
        runtime.finish_profile();
        runtime.write_profile_file();
        runtime.save_code();
    }
    program.exit_code.load(Ordering::Relaxed)
}

fn exit(thread: &mut Mutator, code: i32) {
    set_exit_code(thread, code);
    let code = raise_process_exit(thread);
    thread.blocking(|| std::process::exit(code))
}
