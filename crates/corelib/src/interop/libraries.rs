//! `NativeLibrary`, and finding the function that a P/Invoke names.
//!
//! A P/Invoke asks its assembly's `DllImportResolver`, its load context's `LoadUnmanagedDll`, the file system and the
//! context's `ResolvingUnmanagedDll` event, in that order. `NativeLibrary.Load` skips the first.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use cilica_metadata::Table;
use cilica_types::{Method, Module, Token};
use cilica_vm::{Mutator, Runtime, RuntimeCall, Thrown, is_dead, runtime_calls};
use hashbrown::HashMap;

use super::{icu, or_refuse, probing};
use crate::arguments::WideText;
use crate::assemblies::loading::managed_context;
use crate::assemblies::objects::assembly_object;
use crate::reflection::support::ModuleArgument;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "NativeLibrary_LoadFromPath" => |thread: &mut Mutator, path: WideText, must_exist: i32| {
        let path = path.text().unwrap_or_default();
        let opened = thread.blocking(|| probing::open(Path::new(&path)));
        or_not_found(thread, opened, &path, must_exist != 0)
    },
    "NativeLibrary_LoadByName" => |thread: &mut Mutator, name: WideText, ModuleArgument(assembly), has_flags: i32, flags: u32,
        must_exist: i32| {
        let name = name.text().unwrap_or_default();
        let flags = (has_flags != 0).then_some(flags).or_else(|| search_flags(assembly, None));
        let found = load(thread, Request { name: &name, assembly, flags }, false)?;
        or_not_found(thread, found, &name, must_exist != 0)
    },
    "NativeLibrary_GetSymbol" => export,
    "NativeLibrary_FreeLib" => free,
    "MarshalNative_Prelink" => prelink,
};

const NATIVE_LIBRARY: &str = "System.Runtime.InteropServices.NativeLibrary";
const LOAD_CONTEXT: &str = "System.Runtime.Loader.AssemblyLoadContext";
const NO_ENTRY_POINT: &str = "System.EntryPointNotFoundException";

#[derive(Default)]
pub(crate) struct NativeLibraries {
    directories: OnceLock<Vec<PathBuf>>,
    /// What searching found for a P/Invoke. As on stock .NET, the name alone then decides, in every assembly.
    found: Mutex<HashMap<String, usize>>,
}

impl NativeLibraries {
    pub fn set_directories(&self, directories: Vec<PathBuf>) {
        let _ = self.directories.set(directories);
    }
}

#[derive(Clone, Copy)]
struct Request<'a> {
    name: &'a str,
    assembly: Module,
    /// A `DllImportSearchPath`.
    flags: Option<u32>,
}

fn search_flags(assembly: Module, method: Option<Method>) -> Option<u32> {
    let attribute = "DefaultDllImportSearchPathsAttribute";
    let mut owners = method.map(Method::token).into_iter().chain([Token::new(Table::Assembly, 1)]);
    owners
        .find_map(|owner| assembly.attribute_arguments(owner, "System.Runtime.InteropServices", attribute))?
        .u32()
        .ok()
}

/// The library, or the reason why each file would not do.
fn load(thread: &mut Mutator, request: Request, is_import: bool) -> Result<Result<usize, String>, Thrown> {
    let (runtime, Request { name, assembly, flags }) = (thread.runtime(), request);
    let context = managed_context(assembly.context());
    if !assembly.context().is_default() && context != 0 {
        let arguments = [thread.new_string(name)?.into(), context.into()];
        let library = thread.call(runtime.core_method(LOAD_CONTEXT, "ResolveUnmanagedDll", 2), &arguments)?.word();
        if library != 0 {
            return Ok(Ok(library));
        }
    }
    let libraries = runtime.extension::<NativeLibraries>();
    let found = || libraries.found.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&library) = found().get(name).filter(|_| is_import) {
        return Ok(Ok(library));
    }
    let directories = libraries.directories.get().map_or(&[][..], Vec::as_slice);
    let searched = thread.blocking(|| probing::search(name, directories, assembly.path(), flags));
    match searched {
        Ok(library) if is_import => _ = found().insert(name.to_owned(), library),
        Err(_) if context != 0 => {
            let arguments =
                [thread.new_string(name)?.into(), assembly_object(thread, assembly)?.into(), context.into()];
            let library =
                thread.call(runtime.core_method(LOAD_CONTEXT, "ResolveUnmanagedDllUsingEvent", 3), &arguments)?;
            return Ok(if library.word() == 0 { searched } else { Ok(library.word()) });
        }
        _ => {}
    }
    Ok(searched)
}

fn or_not_found(
    thread: &mut Mutator,
    found: Result<usize, String>,
    name: &str,
    must_exist: bool,
) -> Result<usize, Thrown> {
    found.or_else(|reasons| {
        if !must_exist {
            return Ok(0);
        }
        let message = format!(
            "Unable to load shared library '{name}' or one of its dependencies. In order to help diagnose loading \
             problems, consider using a tool like strace. If you're using glibc, consider setting the LD_DEBUG \
             environment variable: \n{reasons}"
        );
        Err(thread.throw("System.DllNotFoundException", &message))
    })
}

/// Zero unless the assembly has a resolver, and that gives a library.
fn ask_resolver(thread: &mut Mutator, Request { name, assembly, flags }: Request) -> Result<usize, Thrown> {
    let runtime = thread.runtime();
    // Most programs never set one, and should not have to compile the code that finds that out.
    if assembly.is_corelib() || !thread.is_static_set(runtime.core_field(NATIVE_LIBRARY, "s_nativeDllResolveMap")) {
        return Ok(0);
    }
    let (name, assembly) = (thread.new_string(name)?, assembly_object(thread, assembly)?);
    let arguments = [name.into(), assembly.into(), flags.is_some().into(), flags.unwrap_or(0).into()];
    Ok(thread.call(runtime.core_method(NATIVE_LIBRARY, "LoadLibraryCallbackStub", 4), &arguments)?.word())
}

/// The functions that P/Invokes have been bound to, so that each asks the program's callbacks once.
#[derive(Default)]
struct Bound(Mutex<HashMap<Method, usize>>);

pub(super) fn forget_dead(runtime: &Runtime) {
    runtime
        .extension::<Bound>()
        .0
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .retain(|method, _| !is_dead(method.lifetime()));
}

pub(crate) fn resolve_import(thread: &mut Mutator, method: Method) -> Result<usize, Thrown> {
    let runtime = thread.runtime();
    let bound = || runtime.extension::<Bound>().0.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&function) = bound().get(&method) {
        return Ok(function);
    }
    let Some(import) = method.native_import() else {
        return Err(thread.throw("System.BadImageFormatException", &format!("{method} names no native function.")));
    };
    if let Some(function) = icu::put_off_loading(thread, method, import.entry_point) {
        return Ok(function);
    }
    let (name, assembly) = (import.library, method.module());
    let request = Request { name, assembly, flags: search_flags(assembly, Some(method)) };
    let mut library = ask_resolver(thread, request)?;
    if library == 0 {
        let found = load(thread, request, true)?;
        library = or_not_found(thread, found, name, true)?;
    }
    let Some(function) = probing::find_symbol(library, import.entry_point) else {
        let message =
            format!("Unable to find an entry point named '{}' in shared library '{name}'.", import.entry_point);
        return Err(thread.throw(NO_ENTRY_POINT, &message));
    };
    icu::load_before(thread, library, import.entry_point)?;
    let is_shim = name == "libSystem.Native";
    let stand_in = is_shim.then(|| crate::domain::shim::stand_in(runtime, import.entry_point, function)).flatten();
    let function = stand_in.unwrap_or(function);
    Ok(*bound().entry(method).or_insert(function))
}

fn prelink(thread: &mut Mutator, method: Method) -> Result<(), Thrown> {
    if !method.is_pinvoke() || cilica_jit_env::implementation(method) != cilica_jit_env::Implementation::Il {
        return Ok(());
    }
    let checked = cilica_jit_env::check_native_import(method, &thread.runtime().environment);
    or_refuse(thread, checked)?;
    resolve_import(thread, method).map(drop)
}

fn export(thread: &mut Mutator, library: usize, name: WideText, must_exist: i32) -> Result<usize, Thrown> {
    let name = name.text().unwrap_or_default();
    match thread.blocking(|| probing::find_symbol(library, &name)) {
        None if must_exist != 0 => {
            Err(thread
                .throw(NO_ENTRY_POINT, &format!("Unable to find an entry point named '{name}' in shared library.")))
        }
        address => Ok(address.unwrap_or(0)),
    }
}

fn free(thread: &mut Mutator, library: usize) -> Result<(), Thrown> {
    // SAFETY: the program vouches for the handle, and for no longer using the library.
    match thread.blocking(|| unsafe { libc::dlclose(library as *mut _) }) {
        0 => Ok(()),
        _ => Err(thread.throw("System.InvalidOperationException", &probing::last_failure())),
    }
}
