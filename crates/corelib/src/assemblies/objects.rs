//! `RuntimeModule` and `RuntimeAssembly` objects, and what they tell about their file.

use std::sync::atomic::Ordering;

use cilica_metadata::flags::image;
use cilica_metadata::{Table, Token};
use cilica_types::{Known, Module};
use cilica_vm::{Handle, Immovable, Mutator, Obj, OrThrow, RuntimeCall, Thrown, runtime_calls};

use crate::program::entry_assembly;
use crate::reflection::support::{
    ModuleArgument, Out, Scope, array_from, assembly_of, marked_method, offset_in, offsets, refuse, return_method,
    return_text,
};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "RuntimeTypeHandle::GetModuleIfExists" => |_: &Mutator, ty: Obj<'_>| existing(ty.represented_type().module()),
    "RuntimeTypeHandle::GetAssemblyIfExists" => existing_assembly,
    "RuntimeAssembly::GetManifestModule" => |_: &Mutator, assembly: Obj<'_>| existing(assembly_of(assembly)),
    "RuntimeTypeHandle_GetModuleSlow" => |thread: &mut Mutator, ty: Handle, result: Handle| {
        return_module(thread, ty.obj(thread).represented_type().module(), result)
    },
    "RuntimeTypeHandle_GetAssemblySlow" => |thread: &mut Mutator, ty: Handle, result: Handle| {
        return_assembly(thread, Some(ty.obj(thread).represented_type().module()), result)
    },
    "AssemblyHandle_GetManifestModuleSlow" => |thread: &mut Mutator, assembly: Handle, result: Handle| {
        return_module(thread, assembly_of(assembly.obj(thread)), result)
    },
    "AssemblyNative_GetEntryAssembly" => |thread: &mut Mutator, result: Handle| {
        return_assembly(thread, entry_assembly(thread.runtime()), result)
    },
    "AssemblyNative_GetExecutingAssembly" => |thread: &mut Mutator, mark: Out<i32>, result: Handle| {
        return_assembly(thread, marked_method(thread, mark).map(|method| method.module()), result)
    },
    "AssemblyNative_GetAssemblyCount" => |thread: &Mutator| thread.runtime().types.modules().len(),
    "AssemblyNative_GetLoadedAssemblies" => loaded_assemblies,
    "AssemblyNative_GetModules" => modules,
    "AssemblyNative_GetModule" => module_named,
    "AssemblyNative_GetEntryPoint" => entry_point,

    "RuntimeAssembly::GetTokenInternal" => |_: &Mutator| Token::new(Table::Assembly, 1).0,
    "ModuleHandle_GetToken" => |_: &Mutator| Token::new(Table::Module, 1).0,
    "RuntimeAssembly::GetIsDynamic" => |_: &Mutator, assembly: Scope| assembly.0.is_dynamic(),
    "AssemblyNative_GetSimpleName" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        return_text(thread, assembly.0.name(), result)
    },
    "AssemblyNative_GetFullName" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        return_text(thread, &assembly.0.assembly_name().to_string(), result)
    },
    "AssemblyNative_GetLocale" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        if assembly.0.culture().is_empty() { Ok(()) } else { return_text(thread, assembly.0.culture(), result) }
    },
    "AssemblyNative_GetVersion" => |_: &Mutator, assembly: ModuleArgument, major: Out<u32>, minor: Out<u32>,
        build: Out<u32>, revision: Out<u32>| {
        [major, minor, build, revision].into_iter().zip(assembly.0.version()).for_each(|(out, part)| out.set(part.into()));
    },
    "AssemblyNative_GetFlags" => |_: &Mutator, assembly: ModuleArgument| {
        assembly.0.metadata().assembly(1).map_or(0, |row| row.flags())
    },
    "AssemblyNative_GetHashAlgorithm" => |_: &Mutator, assembly: ModuleArgument| {
        assembly.0.metadata().assembly(1).map_or(0, |row| row.hash_algorithm())
    },
    "AssemblyNative_GetPublicKey" => public_key,
    "AssemblyNative_GetLocation" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        return_text(thread, &location(assembly.0).unwrap_or_default(), result)
    },
    "AssemblyNative_GetCodeBase" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        location(assembly.0).map_or(Ok(false), |path| return_text(thread, &format!("file://{path}"), result).map(|()| true))
    },
    "RuntimeModule_GetFullyQualifiedName" => |thread: &mut Mutator, module: ModuleArgument, result: Handle| {
        let nameless = if module.0.is_dynamic() { "<In Memory Module>" } else { "<Unknown>" };
        return_text(thread, location(module.0).as_deref().unwrap_or(nameless), result)
    },
    "RuntimeModule_GetScopeName" => |thread: &mut Mutator, module: ModuleArgument, result: Handle| {
        return_text(thread, scope_name(module.0), result)
    },
    "AssemblyNative_GetImageRuntimeVersion" => |thread: &mut Mutator, assembly: ModuleArgument, result: Handle| {
        return_text(thread, assembly.0.metadata().runtime_version(), result)
    },
    "ModuleHandle_GetMDStreamVersion" => |_: &Mutator, module: ModuleArgument| {
        let [major, minor] = module.0.metadata().stream_version().map(u32::from);
        major << 16 | minor
    },
    "ModuleHandle_GetPEKind" => file_kind,
    "AssemblyNative_InternalTryGetRawMetadata" => |_: &Mutator, assembly: ModuleArgument, start: Out<*const u8>,
        length: Out<u32>| {
        let root = assembly.0.metadata().root();
        start.set(root.as_ptr());
        length.set(root.len() as u32);
        !root.is_empty()
    },
};

/// A module's attachment is its `RuntimeModule`, which leads to the `RuntimeAssembly`. Both are immovable.
fn existing(module: Module) -> Option<Immovable> {
    // SAFETY: only `module_object` stores there.
    unsafe { Immovable::from_address(module.attachment().load(Ordering::Acquire)) }
}

pub(crate) fn module_object(thread: &mut Mutator, module: Module) -> Result<Immovable, Thrown> {
    if let Some(object) = existing(module) {
        return Ok(object);
    }
    let runtime = thread.runtime();
    let made = thread.allocate_immovable(runtime.core_type("System.Reflection.RuntimeModule"), 0, module.lifetime())?;
    let assembly = thread
        .allocate_immovable(runtime.core_type("System.Reflection.RuntimeAssembly"), 0, module.lifetime())?
        .obj(thread);
    assembly.set(checked(assembly, "m_assembly", offsets::ASSEMBLY_HANDLE), module.raw());
    assembly.set_reference(offset_in(assembly, "m_syncRoot"), thread.keeper(module.lifetime()));
    let object = made.obj(thread);
    object.set(checked(object, "m_pData", offsets::MODULE_HANDLE), module.raw());
    object.set_reference(checked(object, "m_runtimeAssembly", offsets::MODULE_ASSEMBLY), assembly);
    let _ = module.attachment().compare_exchange(0, made.address(), Ordering::AcqRel, Ordering::Acquire);
    Ok(existing(module).unwrap_or(made))
}

fn checked(object: Obj<'_>, field: &'static str, offset: usize) -> usize {
    assert_eq!(offset_in(object, field), offset, "CoreLib has moved {}.{field}", object.ty());
    offset
}

fn assembly_in(module: Obj<'_>) -> Option<Obj<'_>> {
    module.reference(offsets::MODULE_ASSEMBLY)
}

fn existing_assembly<'gc>(thread: &'gc Mutator, ty: Obj<'gc>) -> Option<Obj<'gc>> {
    assembly_in(existing(ty.represented_type().module())?.obj(thread))
}

pub(crate) fn assembly_object(thread: &mut Mutator, assembly: Module) -> Result<Handle, Thrown> {
    let module = module_object(thread, assembly)?;
    Ok(thread.root(assembly_in(module.obj(thread))))
}

fn return_module(thread: &mut Mutator, module: Module, result: Handle) -> Result<(), Thrown> {
    result.set(module_object(thread, module)?);
    Ok(())
}

pub(super) fn return_assembly(thread: &mut Mutator, assembly: Option<Module>, result: Handle) -> Result<(), Thrown> {
    result.set(assembly.map(|assembly| assembly_object(thread, assembly)).transpose()?);
    Ok(())
}

fn loaded_assemblies(thread: &mut Mutator, result: Handle) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let element = runtime.core_type("System.Reflection.Assembly");
    let modules = runtime.types.living_modules(|module| {
        thread.root(thread.keeper(module.lifetime()));
        !cilica_vm::is_dead(module.lifetime())
    });
    result.set(array_from(thread, element, &modules, |thread, &it| assembly_object(thread, it))?);
    Ok(())
}

fn modules(thread: &mut Mutator, assembly: ModuleArgument, _: bool, _: bool, result: Handle) -> Result<(), Thrown> {
    let element = thread.runtime().core_type("System.Reflection.RuntimeModule");
    let module = module_object(thread, assembly.0)?;
    result.set(array_from(thread, element, &[module], |thread, &module| Ok(thread.root(module)))?);
    Ok(())
}

fn module_named(
    thread: &mut Mutator,
    assembly: ModuleArgument,
    name: crate::arguments::WideText,
    result: Handle,
) -> Result<(), Thrown> {
    match name.text() {
        Some(name) if name.eq_ignore_ascii_case(scope_name(assembly.0)) => return_module(thread, assembly.0, result),
        Some(name) if name.is_empty() => refuse(thread, "System.ArgumentException", "Argument_EmptyFileName"),
        Some(_) => Ok(()),
        None => Err(thread.throw_argument("System.ArgumentNullException", None, "File name cannot be null.")),
    }
}

fn entry_point(thread: &mut Mutator, assembly: ModuleArgument, result: Handle) -> Result<(), Thrown> {
    assembly.0.entry_point().or_throw(thread)?.map_or(Ok(()), |main| return_method(thread, main, result))
}

fn public_key(thread: &mut Mutator, assembly: ModuleArgument, result: Handle) -> Result<(), Thrown> {
    let byte = thread.runtime().types.known(Known::Byte).or_throw(thread)?;
    result.set(thread.new_array_of(byte, &assembly.0.assembly_name().public_key)?);
    Ok(())
}

fn location(module: Module) -> Option<String> {
    module
        .path()
        .map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).to_string_lossy().into_owned())
}

fn scope_name(module: Module) -> &'static str {
    module.metadata().module(1).map_or("", |row| row.name())
}

/// `PortableExecutableKinds` and `ImageFileMachine`. Precompiled code is not run, so its image counts as portable.
fn file_kind(_: &Mutator, module: ModuleArgument, kind: Out<u32>, machine: Out<u32>) {
    const I386: u32 = 0x14C;
    let header = module.0.image().header();
    if header.is_ready_to_run {
        kind.set(1);
        machine.set(I386);
        return;
    }
    let has = |flag: u32| header.flags & flag != 0;
    let prefers_32_bit = has(image::PREFERS_32_BIT);
    let bits =
        [has(image::IL_ONLY), has(image::REQUIRES_32_BIT) && !prefers_32_bit, header.is_64_bit, false, prefers_32_bit];
    kind.set(bits.into_iter().enumerate().map(|(bit, is_set)| u32::from(is_set) << bit).sum());
    machine.set(header.machine.into());
}
