//! The tokens that emitted IL and signatures use for things defined elsewhere.

use cilica_metadata::{Table, Token};
use cilica_types::{Method, Module};
use cilica_vm::{Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::{Name, TokenArgument};
use crate::reflection::support::{Counted, ModuleArgument, TypeArgument};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "ModuleBuilder_GetTypeRef" => type_reference,
    "ModuleBuilder_GetTokenFromTypeSpec" => |_: &Mutator, module: ModuleArgument, signature: Counted<u8>| {
        module.0.import_blob(Table::TypeSpec, signature.as_slice()).0
    },
    "TypeBuilder_GetTokenFromSig" => |_: &Mutator, module: ModuleArgument, signature: Counted<u8>| {
        module.0.import_blob(Table::StandAloneSig, signature.as_slice()).0
    },
    "ModuleBuilder_GetStringConstant" => |_: &Mutator, module: ModuleArgument, text: Counted<u16>| {
        module.0.edit(|builder| builder.user_string(text.as_slice())).0
    },
    "ModuleBuilder_GetMemberRefFromSignature" => named_member,
    "ModuleBuilder_GetArrayMethodToken" => named_member,
    "ModuleBuilder_GetMemberRef" => |thread: &mut Mutator, module: ModuleArgument, source: ModuleArgument,
        parent: TokenArgument, member: TokenArgument| {
        member_reference(thread, module.0, parent.0, source.0, member.0)
    },
    "ModuleBuilder_GetMemberRefOfMethodInfo" => |thread: &mut Mutator, module: ModuleArgument, parent: TokenArgument,
        method: Method| {
        member_reference(thread, module.0, parent.0, method.module(), method.token())
    },
    "ModuleBuilder_GetMemberRefOfFieldInfo" => |thread: &mut Mutator, module: ModuleArgument, parent: TokenArgument,
        owner: TypeArgument, field: TokenArgument| {
        member_reference(thread, module.0, parent.0, owner.0.module(), field.0)
    },
    "TypeBuilder_DefineMethodSpec" => |_: &Mutator, module: ModuleArgument, method: u32, arguments: Counted<u8>| {
        module.0.edit(|builder| {
            let cells = [method, builder.blob(arguments.as_slice())];
            builder.intern(Table::MethodSpec, &cells).0
        })
    },
};

/// CoreLib passes the name as reflection shows it, with escapes.
fn type_reference(
    _: &Mutator,
    module: ModuleArgument,
    name: Name,
    source: ModuleArgument,
    enclosing: TokenArgument,
) -> u32 {
    let mut characters = name.0.chars();
    let unescaped =
        std::iter::from_fn(|| characters.next().and_then(|it| if it == '\\' { characters.next() } else { Some(it) }));
    let name = Name(unescaped.collect());
    let (namespace, name) = name.split();
    let scope = if enclosing.0.is_nil() { module.0.import_assembly(source.0) } else { enclosing.0 };
    module.0.import_type_name(scope, namespace, name).0
}

fn named_member(_: &Mutator, module: ModuleArgument, parent: TokenArgument, name: Name, signature: Counted<u8>) -> u32 {
    module.0.import_member_name(parent.0, &name.0, signature.as_slice()).0
}

fn member_reference(
    thread: &mut Mutator,
    module: Module,
    parent: Token,
    source: Module,
    member: Token,
) -> Result<u32, Thrown> {
    if source == module && !parent.is(Table::TypeSpec) {
        return Ok(member.0);
    }
    module.import_member(parent, source, member).map(|token| token.0).or_throw(thread)
}
