//! `TypeMapping`: finds the attributes that declare a group's maps, and hands their text to CoreLib, which loads each
//! type when it is asked for.

use cilica_metadata::{Table, Token, attribute};
use cilica_types::{Context, Module, Type};
use cilica_vm::{Handle, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use crate::assemblies::objects::assembly_object;
use crate::reflection::support::{ModuleArgument, TypeArgument, assembly_of};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "TypeMapLazyDictionary_ProcessAttributes" => process_attributes,
    "VersionResilientHashCode_TypeHashCode" => |thread: &mut Mutator, TypeArgument(ty): TypeArgument| hash_code(thread, ty),
};

/// `TypeMapLazyDictionary.ProcessAttributesCallbackArg`.
#[repr(C)]
struct Entry {
    texts: [*const u8; 2],
    lengths: [i32; 2],
}

/// `context` is a struct on the stack, whose first field is the assembly that the entries come from.
fn process_attributes(
    thread: &mut Mutator,
    ModuleArgument(first): ModuleArgument,
    TypeArgument(group): TypeArgument,
    add_external: usize,
    add_proxy: usize,
    context: Handle,
) -> Result<(), Thrown> {
    let (mut assemblies, mut next) = (vec![first], 0);
    while let Some(&assembly) = assemblies.get(next) {
        next += 1;
        for [name] in arguments(thread, assembly, "TypeMapAssemblyTargetAttribute`1", group)? {
            let target = load_assembly(thread, name)?;
            if !assemblies.contains(&target) {
                assemblies.push(target);
            }
        }
        context.set(assembly_object(thread, assembly)?);
        let wanted = [("TypeMapAttribute`1", add_external), ("TypeMapAssociationAttribute`1", add_proxy)];
        for (name, add) in wanted.into_iter().filter(|wanted| wanted.1 != 0) {
            // SAFETY: CoreLib passes the native entry of a method with this signature.
            let add = unsafe { std::mem::transmute::<usize, extern "C" fn(usize, &Entry) -> i32>(add) };
            for texts in arguments(thread, assembly, name, group)? {
                let entry = Entry { texts: texts.map(str::as_ptr), lengths: texts.map(|text| text.len() as i32) };
                // CoreLib keeps the exception that made it refuse.
                if thread.blocking(|| add(context.slot(), &entry)) == 0 {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}

/// The first arguments of each of the assembly's attributes `name<group>`. Strings and types are stored alike.
fn arguments<const COUNT: usize>(
    thread: &mut Mutator,
    assembly: Module,
    name: &str,
    group: Type,
) -> Result<Vec<[&'static str; COUNT]>, Thrown> {
    let metadata = assembly.metadata();
    let mut found = Vec::new();
    for row in metadata.custom_attributes_of(Token::new(Table::Assembly, 1)) {
        let Some(token) = metadata.attribute_type(row).filter(|token| token.table() == Some(Table::TypeSpec)) else {
            continue;
        };
        let ty = assembly.resolve_type(token, Context::EMPTY).or_throw(thread)?;
        if ty.name() != name || ty.namespace() != "System.Runtime.InteropServices" || ty.type_arguments() != [group] {
            continue;
        }
        let texts = attribute::arguments(row.value()).ok().and_then(|mut blob| {
            (0..COUNT).map(|_| blob.serialized_string().ok().flatten()).collect::<Option<Vec<_>>>()?.try_into().ok()
        });
        found.push(texts.ok_or_else(|| {
            thread.throw(
                "System.Runtime.InteropServices.COMException",
                "A type map attribute has a null or malformed argument.",
            )
        })?);
    }
    Ok(found)
}

fn load_assembly(thread: &mut Mutator, name: &str) -> Result<Module, Thrown> {
    let runtime = thread.runtime();
    let name = thread.new_string(name)?;
    let name = thread.construct("System.Reflection.AssemblyName", &["String"], &[name.into()])?;
    let contexts = "System.Runtime.Loader.AssemblyLoadContext";
    let default = thread.call_for_object(runtime.core_method(contexts, "get_Default", 0), &[])?;
    let load = runtime.core_method(contexts, "LoadFromAssemblyName", 1);
    Ok(assembly_of(thread.call_for_object(load, &[default.into(), name.into()])?.obj(thread)))
}

/// The hash that CoreLib computes from the type's name.
fn hash_code(thread: &mut Mutator, ty: Type) -> Result<i32, Thrown> {
    let step = |thread: &mut Mutator, name, arguments: &[cilica_vm::Value]| {
        let method = thread.runtime().core_method("Internal.VersionResilientHashCode", name, arguments.len() as u32);
        Ok(thread.call(method, arguments)?.i32())
    };
    if let Some(element) = ty.element() {
        let element = hash_code(thread, element)?.into();
        return match ty {
            _ if ty.is_pointer() => step(thread, "PointerTypeHashCode", &[element]),
            _ if ty.is_byref() => step(thread, "ByrefTypeHashCode", &[element]),
            _ => step(thread, "ArrayTypeHashCode", &[element, (ty.rank() as i32).into()]),
        };
    }
    let (namespace, name) = (thread.new_string(ty.namespace())?, thread.new_string(ty.name())?);
    let mut hash = step(thread, "NameHashCode", &[namespace.into(), name.into()])?;
    if let Some(outer) = ty.enclosing_type().or_throw(thread)? {
        let outer = hash_code(thread, outer)?;
        hash = step(thread, "NestedTypeHashCode", &[outer.into(), hash.into()])?;
    }
    if ty.is_generic_definition() || ty.type_arguments().is_empty() {
        return Ok(hash);
    }
    for &argument in ty.type_arguments() {
        hash = hash.wrapping_add(hash.rotate_left(13)) ^ hash_code(thread, argument)?;
    }
    Ok(hash.wrapping_add(hash.rotate_left(15)))
}
