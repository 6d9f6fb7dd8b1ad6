//! Finding what is in an assembly: types by name, members by token, resources and references.

use cilica_metadata::{Table, Token};
use cilica_types::{Context, InModule, Known, LoadError, Method, Module, Type};
use cilica_vm::{Handle, Mutator, Null, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::loading::raise_resolve_event;
use super::names::name_object;
use super::objects::return_assembly;
use crate::arguments::WideText;
use crate::reflection::support::{
    Counted, ModuleArgument, Out, TypeHandles, Utf8Text, array_from, return_type, return_types,
};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "AssemblyNative_GetTypeCore" => |thread: &mut Mutator, assembly: ModuleArgument, name: Utf8Text,
        nested: Counted<Utf8Text>, result: Handle| {
        let nested = nested.as_slice().iter().map(|name| name.text());
        give_type(thread, find_type(assembly.0, &name.text(), nested), result)
    },
    "AssemblyNative_GetTypeCoreIgnoreCase" => |thread: &mut Mutator, assembly: ModuleArgument, name: WideText,
        nested: Counted<WideText>, result: Handle| {
        let nested = nested.as_slice().iter().filter_map(|name| name.text());
        give_type(thread, find_type_ignoring_case(assembly.0, &name.text().unwrap_or_default(), nested), result)
    },
    "AssemblyNative_GetForwardedType" => |thread: &mut Mutator, assembly: ModuleArgument, token: u32, result: Handle| {
        give_type(thread, forwarded_type(assembly.0, Token(token)), result)
    },
    "ModuleHandle_GetModuleType" => |thread: &mut Mutator, module: ModuleArgument, result: Handle| {
        give_type(thread, module.0.global_type().map(Some), result)
    },
    "RuntimeModule_GetTypes" => defined_types,
    "AssemblyNative_GetExportedTypes" => exported_types,
    "ModuleHandle_ResolveType" => |thread: &mut Mutator, module: ModuleArgument, token: u32, types: TypeHandles,
        methods: TypeHandles, result: Handle| {
        give_type(thread, module.0.resolve_type(Token(token), context(&types, &methods)).map(Some), result)
    },
    "ModuleHandle_ResolveMethod" => resolve_method,
    "ModuleHandle_ResolveField" => resolve_field,
    "ReflectionInvocation_RunModuleConstructor" => |thread: &mut Mutator, module: ModuleArgument| {
        let global = module.0.global_type().or_throw(thread)?;
        thread.initialize_class(global).map(drop)
    },
    "AssemblyNative_GetReferencedAssemblies" => referenced_assemblies,
    "AssemblyNative_GetManifestResourceNames" => resource_names,
    "AssemblyNative_GetManifestResourceInfo" => resource_info,
    "AssemblyNative_GetResource" => resource,
};

/// Chains of resources that lead to other assemblies are followed this far.
const MAX_RESOURCE_FORWARDS: usize = 32;

fn give_type(thread: &mut Mutator, found: Result<Option<Type>, LoadError>, result: Handle) -> Result<(), Thrown> {
    found.or_throw(thread)?.map_or(Ok(()), |ty| return_type(thread, ty, result))
}

fn find_type(
    assembly: Module,
    full_name: &str,
    nested: impl Iterator<Item = String>,
) -> Result<Option<Type>, LoadError> {
    // The name proper may have dots in it too.
    let splits = full_name.rmatch_indices('.').map(|(dot, _)| (&full_name[..dot], &full_name[dot + 1..]));
    let mut attempts = splits.chain([("", full_name)]).map(|(namespace, name)| assembly.find_type(namespace, name));
    let mut found = attempts.find_map(Result::transpose).transpose()?;
    for name in nested {
        found = found.map_or(Ok(None), |enclosing| enclosing.find_nested_type(&name))?;
    }
    Ok(found)
}

fn find_type_ignoring_case(
    assembly: Module,
    full_name: &str,
    nested: impl Iterator<Item = String>,
) -> Result<Option<Type>, LoadError> {
    let metadata = assembly.metadata();
    let full_name = full_name.to_lowercase();
    let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", &full_name));
    // Programs search whole assemblies for one name after another, so most names are dismissed by a byte or two.
    let may_match = |table, row, column| metadata.string_may_lower_to(metadata.cell(table, row, column), name);
    let defined = metadata.type_defs().filter(|row| may_match(Table::TypeDef, row.row(), 1));
    let exported = metadata.exported_types().filter(|row| may_match(Table::ExportedType, row.row(), 2));
    let names =
        defined.map(|row| (row.namespace(), row.name())).chain(exported.map(|row| (row.namespace(), row.name())));
    let matches = names.filter(|it| it.1.to_lowercase() == name && it.0.to_lowercase() == namespace);
    let mut found =
        matches.map(|(namespace, name)| assembly.find_type(namespace, name)).find_map(Result::transpose).transpose()?;
    for name in nested.map(|name| name.to_lowercase()) {
        let Some(enclosing) = found else { break };
        let metadata = enclosing.module().metadata();
        let mut rows = metadata.nested_types_of(enclosing.token().row()).filter_map(|row| metadata.type_def(row).ok());
        found = rows
            .find(|row| row.name().to_lowercase() == name)
            .map_or(Ok(None), |row| enclosing.find_nested_type(row.name()))?;
    }
    Ok(found)
}

/// `None` for a nested type, which CoreLib finds from its enclosing one.
fn forwarded_type(assembly: Module, token: Token) -> Result<Option<Type>, LoadError> {
    let row = assembly.metadata().exported_type(token.row()).in_module(assembly)?;
    row.implementation().is(Table::AssemblyRef).then(|| assembly.get_type(row.namespace(), row.name())).transpose()
}

/// All but `<Module>`.
fn load_types(module: Module) -> impl Iterator<Item = Result<Type, LoadError>> {
    module.metadata().type_defs().skip(1).map(move |row| module.resolve_type(row.token(), Context::EMPTY))
}

fn defined_types(thread: &mut Mutator, ModuleArgument(module): ModuleArgument, result: Handle) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let types: Vec<_> = load_types(module).map(|ty| ty.and_then(|ty| ty.complete().map(|_| ty))).collect();
    let element = runtime.types.known(Known::RuntimeType).or_throw(thread)?;
    result.set(array_from(thread, element, &types, |thread, ty| match ty {
        Ok(ty) => thread.type_object(*ty).map(|object| thread.root(object)),
        Err(_) => Ok(thread.root(Null)),
    })?);
    let errors: Vec<_> = types.into_iter().filter_map(Result::err).collect();
    if errors.is_empty() {
        return Ok(());
    }
    let exceptions = array_from(thread, runtime.core_type("System.Exception"), &errors, |thread, error| {
        let thrown = thread.throw_load_error(error);
        Ok(thread.catch(thrown))
    })?;
    let message = thread.new_string("Unable to load one or more of the requested types.")?;
    let arguments = [result, exceptions, message].map(Into::into);
    let exception =
        thread.construct("System.Reflection.ReflectionTypeLoadException", &["", "", "String"], &arguments)?;
    Err(thread.throw_object(exception))
}

fn exported_types(thread: &mut Mutator, assembly: ModuleArgument, result: Handle) -> Result<(), Thrown> {
    use cilica_metadata::flags::type_def::{NESTED_PUBLIC, PUBLIC, VISIBILITY_MASK};
    let rows =
        assembly.0.metadata().type_defs().filter(|row| matches!(row.flags() & VISIBILITY_MASK, PUBLIC | NESTED_PUBLIC));
    let mut visible = Vec::new();
    for row in rows {
        let ty = assembly.0.resolve_type(row.token(), Context::EMPTY).or_throw(thread)?;
        visible.extend(ty.is_visible().or_throw(thread)?.then_some(ty));
    }
    return_types(thread, Known::Type, &visible, result)
}

fn context<'a>(types: &'a TypeHandles, methods: &'a TypeHandles) -> Context<'a> {
    Context { type_arguments: &types.0, method_arguments: &methods.0 }
}

fn resolve_method(
    thread: &mut Mutator,
    module: ModuleArgument,
    token: u32,
    types: TypeHandles,
    methods: TypeHandles,
) -> Result<Method, Thrown> {
    module.0.resolve_method(Token(token), context(&types, &methods)).or_throw(thread)
}

fn resolve_field(
    thread: &mut Mutator,
    module: ModuleArgument,
    token: u32,
    types: TypeHandles,
    methods: TypeHandles,
    result: Handle,
) -> Result<(), Thrown> {
    let field = module.0.resolve_field(Token(token), context(&types, &methods)).or_throw(thread)?;
    // A constant has no handle; CoreLib catches this and turns to the metadata.
    if field.is_literal() {
        return Err(thread.throw_default("System.MissingFieldException"));
    }
    let wrap = thread.runtime().core_method("System.RuntimeFieldInfoStub", "FromPtr", 1);
    result.set(thread.call_for_object(wrap, &[field.raw().into()])?);
    Ok(())
}

fn referenced_assemblies(
    thread: &mut Mutator,
    ModuleArgument(assembly): ModuleArgument,
    result: Handle,
) -> Result<(), Thrown> {
    let rows: Vec<_> = (1..=assembly.metadata().row_count(Table::AssemblyRef)).collect();
    let element = thread.runtime().core_type("System.Reflection.AssemblyName");
    result.set(array_from(thread, element, &rows, |thread, &row| {
        let name = assembly.referenced_name(row).or_throw(thread)?;
        name_object(thread, &name)
    })?);
    Ok(())
}

fn resource_names(thread: &mut Mutator, assembly: ModuleArgument, result: Handle) -> Result<(), Thrown> {
    let names: Vec<_> = assembly.0.metadata().manifest_resources().map(|row| row.name()).collect();
    result.set(array_from(thread, assembly.0.system().string(), &names, |thread, name| thread.new_string(name))?);
    Ok(())
}

/// The assembly in which a resource is embedded, and its offset there.
fn locate_resource(thread: &mut Mutator, start: Module, name: WideText) -> Result<Option<(Module, u32)>, Thrown> {
    let name = match name.text() {
        None => {
            return Err(thread.throw_argument(
                "System.ArgumentNullException",
                None,
                "String reference not set to an instance of a String.",
            ));
        }
        Some(name) if name.is_empty() => {
            return crate::reflection::support::refuse(thread, "System.ArgumentException", "Format_StringZeroLength");
        }
        Some(name) => name,
    };
    let mut assembly = start;
    for forwards in 0..MAX_RESOURCE_FORWARDS {
        let next = match assembly.metadata().manifest_resources().find(|row| row.name() == name) {
            Some(row) if row.implementation().is_nil() => return Ok(Some((assembly, row.offset()))),
            Some(row) if row.implementation().is(Table::AssemblyRef) => {
                Some(assembly.referenced_assembly(row.implementation().row()).or_throw(thread)?)
            }
            None if forwards == 0 => raise_resolve_event(thread, "OnResourceResolve", Some(assembly), &name)?,
            _ => None,
        };
        let Some(next) = next else { break };
        assembly = next;
    }
    Ok(None)
}

/// A `ResourceLocation`, or -1.
fn resource_info(
    thread: &mut Mutator,
    assembly: ModuleArgument,
    name: WideText,
    holder: Handle,
) -> Result<i32, Thrown> {
    const EMBEDDED_IN_MANIFEST_FILE: i32 = 5;
    const IN_ANOTHER_ASSEMBLY: i32 = 2;
    match locate_resource(thread, assembly.0, name)? {
        None => Ok(-1),
        Some((found, _)) if found == assembly.0 => Ok(EMBEDDED_IN_MANIFEST_FILE),
        Some((found, _)) => {
            return_assembly(thread, Some(found), holder).map(|()| EMBEDDED_IN_MANIFEST_FILE | IN_ANOTHER_ASSEMBLY)
        }
    }
}

fn resource(
    thread: &mut Mutator,
    assembly: ModuleArgument,
    name: WideText,
    length: Out<u32>,
) -> Result<*const u8, Thrown> {
    let Some((holder, offset)) = locate_resource(thread, assembly.0, name)? else { return Ok(std::ptr::null()) };
    let bytes = holder.image().resource(offset).in_module(holder).or_throw(thread)?;
    length.set(bytes.len() as u32);
    Ok(bytes.as_ptr())
}
