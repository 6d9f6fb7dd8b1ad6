//! Load contexts, loading on request, and the managed events that binding raises.
//!
//! A context's attachment is the GC handle of its `AssemblyLoadContext`. The keeper of a collectible
//! context or dynamic assembly is a `LoaderAllocator`. A context holds its own until it is told to unload.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use cilica_gc::HandleKind;
use cilica_types::{
    AssemblyName, BindRequest, BindStage, Field, Lifetime, LoadContext, LoadError, LoadErrorKind, LoadHook, Method,
    Module,
};
use cilica_vm::{
    Argument, Arguments, Ending, Handle, Mutator, Null, Obj, OrThrow, Runtime, RuntimeCall, Thrown, runtime_calls,
};
use hashbrown::HashMap;

use super::names::{NameParts, name_object};
use super::objects::{assembly_object, return_assembly};
use crate::arguments::WideText;
use crate::reflection::support::{
    Counted, ModuleArgument, Out, TypeArgument, assembly_of, marked_method, offset_in, refuse,
};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "AssemblyNative_InitializeAssemblyLoadContext" => new_context,
    "AssemblyNative_PrepareForAssemblyLoadContextRelease" => release_context,
    "AssemblyNative_GetLoadContextForAssembly" => |_: &Mutator, assembly: ModuleArgument| {
        if assembly.0.context().is_default() { 0 } else { managed_context(assembly.0.context()) }
    },
    "AssemblyNative_InternalLoad" => load_by_name,
    "AssemblyNative_LoadFromPath" => |thread: &mut Mutator, context: ContextArgument, path: WideText, _: WideText,
        result: Handle| {
        let assembly = context.0.load_from_path(Path::new(&path.text().unwrap_or_default())).or_throw(thread)?;
        return_assembly(thread, Some(assembly), result)
    },
    "AssemblyNative_LoadFromStream" => |thread: &mut Mutator, context: ContextArgument, image: Counted<u8>, _: Counted<u8>,
        result: Handle| {
        let assembly = context.0.load_from_bytes(image.as_slice()).or_throw(thread)?;
        return_assembly(thread, Some(assembly), result)
    },
    "AppDomain_CreateDynamicAssembly" => create_dynamic_assembly,

    "AssemblyNative_GetIsCollectible" => |_: &Mutator, assembly: ModuleArgument| assembly.0.lifetime().is_collectible(),
    "RuntimeTypeHandle_IsCollectible" => |_: &Mutator, ty: TypeArgument| ty.0.lifetime().is_collectible(),
    "RuntimeMethodHandle_GetIsCollectible" => |_: &Mutator, method: Method| method.lifetime().is_collectible(),
    "RuntimeMethodHandle::GetLoaderAllocatorInternal" => |thread: &Mutator, method: Method| {
        // A dynamic method's keeper is no `LoaderAllocator`, and its `DynamicMethod` holds it.
        thread.root(thread.keeper(if method.is_synthetic() { method.module().lifetime() } else { method.lifetime() }))
    },
    "RuntimeFieldHandle::GetLoaderAllocatorInternal" => |thread: &Mutator, field: Field| thread.root(thread.keeper(field.lifetime())),
    "RuntimeTypeHandle_RegisterCollectibleTypeDependency" => register_dependency,
};

const LOAD_CONTEXT: &str = "System.Runtime.Loader.AssemblyLoadContext";

/// About what a small assembly takes, with its types and code.
const NATIVE_BYTES: usize = 128 * 1024;

/// Strong handles of the keepers of contexts that have not been told to unload.
#[derive(Default)]
struct OpenContexts(Mutex<HashMap<LoadContext, cilica_gc::Handle>>);

struct ContextArgument(LoadContext);

impl Argument for ContextArgument {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        // SAFETY: CoreLib passes what `new_context` returned.
        Self(unsafe { LoadContext::from_raw(arguments.word()) })
    }
}

/// A new collectible lifetime, and its keeper.
fn new_lifetime(thread: &mut Mutator) -> Result<(Lifetime, Handle), Thrown> {
    let class = thread.runtime().core_type("System.Reflection.LoaderAllocator");
    let keeper = thread.allocate_in(class, 0, cilica_gc::Placement::Pinned)?;
    Ok((thread.new_collectible(keeper.obj(thread), Ending::WithKeeper, NATIVE_BYTES), keeper))
}

fn new_context(
    thread: &mut Mutator,
    gc_handle: usize,
    is_default: bool,
    is_collectible: bool,
) -> Result<usize, Thrown> {
    let runtime = thread.runtime();
    let context = if is_default {
        runtime.types.default_context()
    } else if is_collectible {
        let (lifetime, keeper) = new_lifetime(thread)?;
        let context = runtime.types.new_context(lifetime);
        // SAFETY: the keeper is alive, and this thread is in managed mode.
        let hold = unsafe { runtime.heap.new_handle(HandleKind::Strong, keeper.bits()) };
        runtime.extension::<OpenContexts>().0.lock().unwrap_or_else(PoisonError::into_inner).insert(context, hold);
        context
    } else {
        runtime.types.new_context(runtime.types.permanent())
    };
    context.attachment().store(gc_handle, Ordering::Release);
    Ok(context.raw())
}

/// From now on the context lives as long as something uses it, and so does its `AssemblyLoadContext`.
fn release_context(thread: &Mutator, ContextArgument(context): ContextArgument, strong_handle: usize) {
    let runtime = thread.runtime();
    let hold = runtime.extension::<OpenContexts>().0.lock().unwrap_or_else(PoisonError::into_inner).remove(&context);
    // SAFETY: CoreLib made both handles for its `AssemblyLoadContext`, and leaves them to the runtime.
    unsafe {
        let [strong, weak] =
            [strong_handle, managed_context(context)].map(|address| cilica_gc::Handle::from_address(address));
        let object = thread.root_address(strong.map_or(0, cilica_gc::Handle::target));
        thread.keep_for(context.lifetime(), object);
        runtime.watch_unloading(context.lifetime(), || {
            let name = object
                .get(thread)
                .and_then(|object| object.reference(runtime.core_field_offset(LOAD_CONTEXT, "_name")));
            name.map(Obj::text).unwrap_or_default()
        });
        weak.into_iter().for_each(|weak| runtime.free_with(context.lifetime(), weak));
        strong.into_iter().chain(hold).for_each(|handle| runtime.heap.free_handle(handle));
    }
}

fn register_dependency(thread: &mut Mutator, ty: TypeArgument, _object: usize, assembly: usize) -> Result<(), Thrown> {
    // SAFETY: the second word of a `QCallAssembly` is null or an assembly's handle.
    let Some(requester) = (assembly != 0).then(|| unsafe { Module::from_raw(assembly) }) else { return Ok(()) };
    if ty.0.lifetime().is_collectible() && !requester.lifetime().is_collectible() {
        return refuse(thread, "System.NotSupportedException", "NotSupported_CollectibleBoundNonCollectible");
    }
    requester.lifetime().need(ty.0.lifetime());
    Ok(())
}

/// Zero for the default context, until managed code has asked for it.
pub(crate) fn managed_context(context: LoadContext) -> usize {
    context.attachment().load(Ordering::Acquire)
}

/// Of an `AssemblyLoadContext`.
fn context_of(object: Obj<'_>) -> LoadContext {
    // SAFETY: its constructor stored what `new_context` returned.
    unsafe { LoadContext::from_raw(object.get(offset_in(object, "_nativeAssemblyLoadContext"))) }
}

fn load_by_name(
    thread: &mut Mutator,
    parts: Out<NameParts>,
    requester: Handle,
    mark: Out<i32>,
    must_exist: bool,
    context: Handle,
    result: Handle,
) -> Result<(), Thrown> {
    // SAFETY: CoreLib has pinned the parts for this call.
    let name = unsafe { parts.get().to_name() };
    if name.name.is_empty() {
        return refuse(thread, "System.ArgumentException", "Format_StringZeroLength");
    }
    let requester = requester.get(thread).map(assembly_of).or_else(|| marked_method(thread, mark).map(Method::module));
    let context = context.get(thread).map(context_of).or(requester.map(Module::context));
    let context = context.unwrap_or(thread.runtime().types.default_context());
    let found = if must_exist { context.bind(&name, requester).map(Some) } else { context.try_bind(&name, requester) };
    let found = found.or_throw(thread)?;
    return_assembly(thread, found, result)
}

fn create_dynamic_assembly(
    thread: &mut Mutator,
    context: Handle,
    parts: Out<NameParts>,
    hash_algorithm: u32,
    access: u32,
    result: Handle,
) -> Result<(), Thrown> {
    // SAFETY: CoreLib has pinned the parts for this call.
    let name = unsafe { parts.get().to_name() };
    if name.name.is_empty() {
        return refuse(thread, "System.ArgumentException", "ArgumentNull_AssemblyNameName");
    }
    let context = context.get(thread).map_or(thread.runtime().types.default_context(), context_of);
    const COLLECT: u32 = 8;
    let lifetime = if access & COLLECT == 0 { context.lifetime() } else { new_lifetime(thread)?.0 };
    let assembly = context.new_dynamic_assembly(&name, hash_algorithm, lifetime).or_throw(thread)?;
    return_assembly(thread, Some(assembly), result)
}

/// From now on, binding consults managed code.
pub(crate) fn install_hook(runtime: &'static Runtime) {
    runtime.types.set_hook(Box::new(ManagedHook));
}

struct ManagedHook;

/// `None` on a thread that cannot run managed code, such as the optimizer's.
fn on_this_thread<R>(work: impl FnOnce(&mut Mutator) -> R) -> Option<R> {
    // SAFETY: whoever loads types on an attached thread must expect a collection, so holds no `Obj`.
    Mutator::current().map(|mut thread| work(unsafe { thread.as_mut() }))
}

impl LoadHook for ManagedHook {
    fn may_bind(&self) -> bool {
        Mutator::current().is_some()
    }

    fn resolve(&self, request: &BindRequest<'_>) -> Result<Option<Module>, LoadError> {
        let ask =
            |thread: &mut Mutator| ask(thread, request).map_err(|thrown| blame_load(thread, request.name, thrown));
        let outcome = on_this_thread(|thread| thread.scope(ask)).unwrap_or(Ok(None));
        outcome.map_err(|_| LoadError::file(LoadErrorKind::Thrown, request.name, "Resolving it threw an exception."))
    }

    fn finish_type(&self, assembly: Module, name: &str) -> Result<(), LoadError> {
        let raise = |thread: &mut Mutator| raise_resolve_event(thread, "OnTypeResolve", Some(assembly), name);
        match on_this_thread(|thread| thread.scope(raise)) {
            Some(Err(_)) => Err(LoadError::new(LoadErrorKind::Thrown, "Resolving a type threw an exception.")),
            _ => Ok(()),
        }
    }

    fn assembly_loaded(&self, assembly: Module) {
        on_this_thread(|thread| {
            thread.runtime().trace_assembly_load(assembly);
            thread.tell_debugger_of_module(assembly);
            thread.scope(|thread| {
                // As on the stock runtime, a handler's exception does not fail the load.
                if let Err(thrown) = raise_load_event(thread, assembly) {
                    thread.catch(thrown);
                }
            });
        });
    }
}

/// Wraps what a resolver threw in the exception that its HRESULT stands for in a load.
fn blame_load(thread: &mut Mutator, name: &AssemblyName<'_>, thrown: Thrown) -> Thrown {
    let inner = thread.catch(thrown);
    let code_offset = offset_in(inner.obj(thread), "_HResult");
    let code = inner.obj(thread).get::<u32>(code_offset);
    let (kind, reason) = match code {
        0x8007_000E => return thread.throw_object(inner),
        0x8007_0002 => (LoadErrorKind::FileNotFound, "The system cannot find the file specified.\n".into()),
        0x8007_000B => {
            (LoadErrorKind::BadImageFormat, "An attempt was made to load a program with an incorrect format.\n".into())
        }
        0x8013_1621 => (LoadErrorKind::FileLoad, format!("Could not find or load a specific file. (0x{code:08X})")),
        _ => (LoadErrorKind::FileLoad, format!("Resolving it threw {}. (0x{code:08X})", inner.obj(thread).ty())),
    };
    let wrapper = thread.throw_load_error(&LoadError::file(kind, name, reason));
    let wrapper = thread.catch(wrapper).obj(thread);
    wrapper.set(code_offset, code);
    wrapper.set_reference(offset_in(wrapper, "_innerException"), inner);
    thread.throw_object(wrapper)
}

fn raise_load_event(thread: &mut Mutator, assembly: Module) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    if thread.static_reference(runtime.core_field(LOAD_CONTEXT, "AssemblyLoad"))?.is_null() {
        return Ok(());
    }
    let assembly = assembly_object(thread, assembly)?;
    thread.call(runtime.core_method(LOAD_CONTEXT, "OnAssemblyLoad", 1), &[assembly.into()]).map(drop)
}

fn ask(thread: &mut Mutator, request: &BindRequest<'_>) -> Result<Option<Module>, Thrown> {
    let runtime = thread.runtime();
    // Managed code may need CoreLib's own strings to go on, so it is not asked for them.
    if request.name.name.strip_suffix(".resources") == Some(runtime.types.corelib().name()) {
        return Ok(None);
    }
    let is_satellite = !request.name.culture.is_empty();
    let resolvers: &[&str] = match request.stage {
        BindStage::Override => &["Resolve"],
        BindStage::Fallback if is_satellite => &["ResolveSatelliteAssembly", "ResolveUsingResolvingEvent"],
        BindStage::Fallback => &["ResolveUsingResolvingEvent"],
    };
    if is_satellite && managed_context(request.context) == 0 {
        thread.call(runtime.core_method(LOAD_CONTEXT, "InitializeDefaultContext", 0), &[])?;
    }
    // A context falls back on the default one, with its resolvers, before it asks its own.
    let asks_default = request.stage == BindStage::Fallback && !request.context.is_default();
    let contexts = asks_default.then(|| runtime.types.default_context()).into_iter().chain([request.context]);
    for gc_handle in contexts.map(managed_context).filter(|&gc_handle| gc_handle != 0) {
        for resolver in resolvers {
            let (name, resolver) = (name_object(thread, request.name)?, runtime.core_method(LOAD_CONTEXT, resolver, 2));
            if let Some(found) = thread.call_for_object(resolver, &[gc_handle.into(), name.into()])?.get(thread) {
                return Ok(Some(assembly_of(found)));
            }
        }
    }
    if request.stage == BindStage::Override {
        return Ok(None);
    }
    raise_resolve_event(thread, "OnAssemblyResolve", request.requester, &request.name.to_string())
}

/// Raises one of `AppDomain`'s events that answer a name with an assembly.
pub(super) fn raise_resolve_event(
    thread: &mut Mutator,
    raiser: &str,
    requester: Option<Module>,
    name: &str,
) -> Result<Option<Module>, Thrown> {
    let requester = match requester {
        Some(requester) => assembly_object(thread, requester)?,
        None => thread.root(Null),
    };
    let name = thread.new_string(name)?;
    let found = thread
        .call_for_object(thread.runtime().core_method(LOAD_CONTEXT, raiser, 2), &[requester.into(), name.into()])?;
    Ok(found.get(thread).map(assembly_of))
}
