//! A program's life: `Main`, and the ways in which it ends.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use cilica_types::{Known, LoadError, Method, Module};
use cilica_vm::{Fate, Mutator, OrThrow, Runtime, RuntimeCall, Thrown, runtime_calls};

use crate::LaunchError;
use crate::launch::{WideStrings, start_extensions};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Environment::get_ExitCode" => |thread: &Mutator| thread.runtime().extension::<Program>().exit_code.load(Ordering::Relaxed),
    "Environment::set_ExitCode" => set_exit_code,
    "Environment_Exit" => exit,
};

#[derive(Default)]
struct Program {
    entry_assembly: OnceLock<Module>,
    /// Until `Main` runs.
    waiting: Mutex<Option<Application>>,
    exit_code: AtomicI32,
    is_exiting: AtomicBool,
}

struct Application {
    assembly: Module,
    path: PathBuf,
    arguments: Vec<OsString>,
    /// The runtime was started for it.
    is_first: bool,
}

pub(crate) fn entry_assembly(runtime: &Runtime) -> Option<Module> {
    runtime.extension::<Program>().entry_assembly.get().copied()
}

pub(crate) fn set_application(runtime: &Runtime, assembly: Module, path: PathBuf, arguments: Vec<OsString>) {
    let program = runtime.extension::<Program>();
    let _ = program.entry_assembly.set(assembly);
    *program.waiting.lock().expect("poisoned") = Some(Application { assembly, path, arguments, is_first: true });
}

/// Runs the application that the runtime was started for, to its end.
pub fn run_main(thread: &mut Mutator) -> Result<Fate, LaunchError> {
    let application =
        thread.runtime().extension::<Program>().waiting.lock().unwrap_or_else(PoisonError::into_inner).take();
    run(thread, application.ok_or(LaunchError::NoApplication)?)
}

/// The same, for a runtime that was started without one.
pub fn run_assembly(thread: &mut Mutator, path: PathBuf, arguments: Vec<OsString>) -> Result<Fate, LaunchError> {
    let assembly = thread.runtime().types.load_from_path(&path).map_err(LaunchError::Load)?;
    thread.runtime().extension::<Program>().entry_assembly.set(assembly).map_err(|_| LaunchError::NoApplication)?;
    run(thread, Application { assembly, path, arguments, is_first: false })
}

fn run(thread: &mut Mutator, application: Application) -> Result<Fate, LaunchError> {
    crate::threads::record::become_main(thread);
    match call_main(thread, &application) {
        Ok(true) => {
            crate::threads::record::wait_for_foreground_threads(thread);
            Ok(shut_down(thread))
        }
        Ok(false) => Err(LaunchError::NoEntryPoint(application.path)),
        Err(thrown) => {
            let exception = thread.catch(thrown);
            if !thread.learns_it_must_leave() {
                thread.report_unhandled(exception);
            }
            let ended = thread.crash();
            thread.catch(ended);
            Ok(thread.runtime().fate().unwrap_or(Fate::Crashed))
        }
    }
}

/// False if there is none.
fn call_main(
    thread: &mut Mutator,
    Application { assembly, path, arguments, is_first }: &Application,
) -> Result<bool, Thrown> {
    let words = std::iter::once(path.as_os_str()).chain(arguments.iter().map(OsString::as_os_str));
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    let words = WideStrings::new(words.iter().map(AsRef::as_ref));
    let initialize = thread.runtime().core_method("System.Environment", "InitializeCommandLineArgs", 3);
    let arguments =
        thread.call_for_object(initialize, &[words.pointers[0].into(), arguments.len().into(), words.from(1)])?;
    if *is_first {
        start_extensions(thread)?;
    }
    let Some(main) = entry_point(*assembly).or_throw(thread)? else { return Ok(false) };
    let globals = assembly.global_type().or_throw(thread)?;
    thread.initialize_class(globals)?;
    let result = thread.call_thread_root(main, &[arguments.into()][..main.param_count() as usize])?;
    if !main.signature().or_throw(thread)?.ret.is_void() {
        set_exit_code(thread, result.i32());
    }
    Ok(true)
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

fn set_exit_code(thread: &Mutator, code: i32) {
    thread.runtime().extension::<Program>().exit_code.store(code, Ordering::Relaxed);
}

/// Raises `ProcessExit`, and ends the runtime.
pub fn shut_down(thread: &mut Mutator) -> Fate {
    let runtime = thread.runtime();
    let program = runtime.extension::<Program>();
    if !thread.must_leave() && !program.is_exiting.swap(true, Ordering::AcqRel) {
        raise_process_exit(thread).unwrap_or_else(|ended| _ = thread.catch(ended));
        thread.finish_traces();
        runtime.finish_profile();
        runtime.write_profile_file();
        if !runtime.is_domain() {
            runtime.save_code_in_background();
        }
    }
    thread.end_runtime(Fate::Exited(program.exit_code.load(Ordering::Relaxed)))
}

fn raise_process_exit(thread: &mut Mutator) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    // `AppContext`'s method calls the other two. Between them it closes the event sources, which
    // would first set up tracing if the program never used it.
    let traces = runtime.is_initialized(runtime.core_type("System.Diagnostics.Tracing.EventSource"));
    let owners: &[_] = if traces {
        &["System.AppContext"]
    } else {
        &["System.Runtime.Loader.AssemblyLoadContext", "System.AppDomain"]
    };
    owners
        .iter()
        .try_for_each(|owner| thread.call_thread_root(runtime.core_method(owner, "OnProcessExit", 0), &[]).map(drop))
}

fn exit(thread: &mut Mutator, code: i32) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    set_exit_code(thread, code);
    shut_down(thread);
    if !runtime.is_domain() {
        thread.blocking(|| std::process::exit(runtime.extension::<Program>().exit_code.load(Ordering::Relaxed)));
    }
    Err(thread.throw_end())
}
