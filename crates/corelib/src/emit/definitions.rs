//! Defining types and their members.

use cilica_metadata::flags::{field, method, method_impl, param};
use cilica_metadata::{ElementType, Table, Token};
use cilica_types::{Builder, Module};
use cilica_vm::{Handle, Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::{Name, TokenArgument};
use crate::reflection::support::{Counted, ModuleArgument, return_type};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "TypeBuilder_DefineType" => define_type,
    "TypeBuilder_DefineGenericParam" => define_generic_parameter,
    "TypeBuilder_SetParentType" => |_: &Mutator, module: ModuleArgument, ty: TokenArgument, parent: u32| {
        module.0.edit(|builder| builder.update(ty.0, column::EXTENDS, |_| parent));
    },
    "TypeBuilder_AddInterfaceImpl" => |_: &Mutator, module: ModuleArgument, ty: TokenArgument, interface: u32| {
        module.0.edit(|builder| builder.intern(Table::InterfaceImpl, &[ty.0.row(), interface]));
    },
    "TypeBuilder_SetClassLayout" => |_: &Mutator, module: ModuleArgument, ty: TokenArgument, pack: u32, size: u32| {
        module.0.edit(|builder| builder.set_row_of(Table::ClassLayout, 2, &[pack, size, ty.0.row()]));
    },
    "TypeBuilder_TermCreateClass" => create_type,

    "TypeBuilder_DefineField" => define_field,
    "TypeBuilder_SetFieldLayoutOffset" => set_field_offset,
    "ModuleBuilder_SetFieldRVAContent" => set_field_data,
    "TypeBuilder_SetConstantValue" => set_constant,

    "TypeBuilder_DefineMethod" => define_method,
    "TypeBuilder_SetMethodIL" => set_body,
    "TypeBuilder_SetMethodImpl" => |_: &Mutator, module: ModuleArgument, method: TokenArgument, flags: u32| {
        module.0.edit(|builder| builder.update(method.0, column::IMPL_FLAGS, |_| flags));
    },
    "TypeBuilder_SetParamInfo" => define_parameter,
    "TypeBuilder_SetPInvokeData" => |_: &Mutator, module: ModuleArgument, library: Name, name: Name,
        method: TokenArgument, flags: u32| {
        module.0.edit(|builder| {
            set_import(builder, method.0, &library.0, &name.0, flags);
            builder.update(method.0, column::IMPL_FLAGS, |_| method_impl::IL.into());
        });
    },
    "TypeBuilder_DefineMethodImpl" => |_: &Mutator, module: ModuleArgument, ty: TokenArgument, body: u32, declared: u32| {
        module.0.edit(|builder| builder.add(Table::MethodImpl, &[ty.0.row(), body, declared]));
    },

    "TypeBuilder_DefineProperty" => |_: &Mutator, module: ModuleArgument, owner: TokenArgument, name: Name, flags: u32,
        signature: Counted<u8>| {
        module.0.edit(|builder| {
            let cells = [settable(flags, reserved::PROPERTY), builder.string(&name.0), builder.blob(signature.as_slice())];
            builder.add_member(Table::Property, owner.0, &cells).0
        })
    },
    "TypeBuilder_DefineEvent" => |_: &Mutator, module: ModuleArgument, owner: TokenArgument, name: Name, flags: u32,
        handler_type: u32| {
        module.0.edit(|builder| {
            let cells = [settable(flags, reserved::EVENT), builder.string(&name.0), handler_type];
            builder.add_member(Table::Event, owner.0, &cells).0
        })
    },
    "TypeBuilder_DefineMethodSemantics" => |_: &Mutator, module: ModuleArgument, member: u32, role: u32, method: TokenArgument| {
        module.0.edit(|builder| builder.add(Table::MethodSemantics, &[role, method.0.row(), member]));
    },
};

/// The positions of columns that change after their row was added.
pub(super) mod column {
    pub const FLAGS: usize = 0;
    pub const EXTENDS: usize = 3;
    pub const RVA: usize = 0;
    pub const IMPL_FLAGS: usize = 1;
}

const PROPERTY_HAS_DEFAULT: u16 = 0x1000;

/// The flags that only the runtime may set.
mod reserved {
    pub const FIELD: u32 = 0x9500;
    pub const METHOD: u16 = 0xD000;
    pub const EVENT: u32 = 0x0400;
    pub const PROPERTY: u32 = 0xF400;
}

/// All bits set means that no flags were given.
fn settable(flags: u32, reserved: u32) -> u32 {
    if flags == u32::MAX { 0 } else { flags & !reserved }
}

/// The tokens of a list that ends in a zero; none if it is null.
fn token_list(start: *const u32) -> impl Iterator<Item = u32> {
    // SAFETY: CoreLib passes null or a pinned, terminated list, which is read during the call.
    (0..).map_while(move |index| (!start.is_null()).then(|| unsafe { *start.add(index) }).filter(|&token| token != 0))
}

fn define_type(
    _: &Mutator,
    module: ModuleArgument,
    name: Name,
    parent: u32,
    flags: u32,
    enclosing: TokenArgument,
    interfaces: *const u32,
) -> u32 {
    module.0.edit(|builder| {
        let (namespace, name) = name.split();
        let (fields, methods) = (builder.next_row(Table::Field), builder.next_row(Table::MethodDef));
        let cells = [flags, builder.string(name), builder.string(namespace), parent, fields, methods];
        let ty = builder.add(Table::TypeDef, &cells);
        if !enclosing.0.is_nil() {
            builder.add(Table::NestedClass, &[ty.row(), enclosing.0.row()]);
        }
        for interface in token_list(interfaces) {
            builder.intern(Table::InterfaceImpl, &[ty.row(), interface]);
        }
        ty.0
    })
}

fn define_generic_parameter(
    _: &Mutator,
    module: ModuleArgument,
    name: Name,
    owner: u32,
    flags: u32,
    position: u32,
    constraints: *const u32,
) -> u32 {
    module.0.edit(|builder| {
        let cells = [position, flags, owner, builder.string(&name.0)];
        let parameter = builder.add(Table::GenericParam, &cells);
        for constraint in token_list(constraints) {
            builder.add(Table::GenericParamConstraint, &[parameter.row(), constraint]);
        }
        parameter.0
    })
}

/// The nil token stands for the global members, which need no creating.
fn create_type(thread: &mut Mutator, module: ModuleArgument, ty: TokenArgument, result: Handle) -> Result<(), Thrown> {
    if ty.0.is_nil() {
        return Ok(());
    }
    let ty = module.0.create_type(ty.0).or_throw(thread)?;
    return_type(thread, ty, result)
}

fn define_field(
    _: &Mutator,
    module: ModuleArgument,
    owner: TokenArgument,
    name: Name,
    signature: Counted<u8>,
    flags: u32,
) -> u32 {
    let special = if name.0 == "value__" { field::SPECIAL_NAME | field::RUNTIME_SPECIAL_NAME } else { 0 };
    module.0.edit(|builder| {
        let cells = [
            flags & !reserved::FIELD | u32::from(special),
            builder.string(&name.0),
            builder.blob(signature.as_slice()),
        ];
        builder.add_member(Table::Field, owner.0, &cells).0
    })
}

fn set_field_offset(
    thread: &mut Mutator,
    module: ModuleArgument,
    field: TokenArgument,
    offset: u32,
) -> Result<(), Thrown> {
    if offset == u32::MAX {
        return Err(thread.throw_default("System.ArgumentException"));
    }
    module.0.edit(|builder| builder.set_row_of(Table::FieldLayout, 1, &[offset, field.0.row()]));
    Ok(())
}

/// Null data means that many zeros.
fn set_field_data(
    _: &Mutator,
    ModuleArgument(module): ModuleArgument,
    field: TokenArgument,
    data: *const u8,
    length: u32,
) {
    // SAFETY: CoreLib passes null or that many pinned bytes.
    let byte_at = |index| if data.is_null() { 0 } else { unsafe { *data.add(index) } };
    let bytes: Vec<_> = (0..length as usize).map(byte_at).collect();
    module.set_data(field.0, &bytes);
    module.edit(|builder| {
        builder.set_row_of(Table::FieldRva, 1, &[Module::address_for(field.0), field.0.row()]);
        builder.add_flags(field.0, field::HAS_RVA.into());
    });
}

/// `value` points at a primitive or a terminated string; it is null for a null reference.
fn set_constant(_: &Mutator, module: ModuleArgument, TokenArgument(owner): TokenArgument, code: u32, value: *const u8) {
    // SAFETY: the value is pinned, and is what its code says.
    let bytes = unsafe {
        let size = match ElementType::from_code(code as u8).and_then(ElementType::primitive_size) {
            _ if value.is_null() => 0,
            Some(size) => size as usize,
            None => 2 * (0..).take_while(|&index| *value.cast::<u16>().add(index) != 0).count(),
        };
        if value.is_null() { &[0; 4] } else { std::slice::from_raw_parts(value, size) }
    };
    let has_default = match owner.table() {
        Some(Table::Field) => field::HAS_DEFAULT,
        Some(Table::Param) => param::HAS_DEFAULT,
        _ => PROPERTY_HAS_DEFAULT,
    };
    module.0.edit(|builder| {
        let cells = [code, owner.0, builder.blob(bytes)];
        builder.set_row_of(Table::Constant, 1, &cells);
        builder.add_flags(owner, has_default.into());
    });
}

/// A method that can have a body gets its address now, so that giving it one changes no row.
fn define_method(
    _: &Mutator,
    module: ModuleArgument,
    owner: TokenArgument,
    name: Name,
    signature: Counted<u8>,
    flags: u16,
) -> u32 {
    let special =
        if matches!(&*name.0, ".ctor" | ".cctor") { method::SPECIAL_NAME | method::RUNTIME_SPECIAL_NAME } else { 0 };
    module.0.edit(|builder| {
        let token = Token::new(Table::MethodDef, builder.next_row(Table::MethodDef));
        let rva = if flags & (method::ABSTRACT | method::PINVOKE) == 0 { Module::address_for(token) } else { 0 };
        let (name, signature) = (builder.string(&name.0), builder.blob(signature.as_slice()));
        let cells =
            [rva, 0, (flags & !reserved::METHOD | special).into(), name, signature, builder.next_row(Table::Param)];
        builder.add_member(Table::MethodDef, owner.0, &cells).0
    })
}

fn define_parameter(
    _: &Mutator,
    module: ModuleArgument,
    method: TokenArgument,
    sequence: u32,
    flags: u32,
    name: Name,
) -> u32 {
    module.0.edit(|builder| {
        let cells = [flags, sequence, builder.string(&name.0)];
        builder.add_member(Table::Param, method.0, &cells).0
    })
}

pub(super) fn set_import(builder: &mut Builder, method: Token, library: &str, entry_point: &str, flags: u32) {
    let library = [builder.string(library)];
    let cells = [flags, method.0, builder.string(entry_point), builder.intern(Table::ModuleRef, &library).row()];
    builder.set_row_of(Table::ImplMap, 1, &cells);
    builder.add_flags(method, method::PINVOKE.into());
    builder.update(method, column::RVA, |_| 0);
}

/// CoreLib's `ExceptionHandler`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Handler {
    class: u32,
    try_start: u32,
    try_end: u32,
    filter: u32,
    handler_start: u32,
    handler_end: u32,
    kind: u32,
}

impl Handler {
    const FILTER: u32 = 1;

    /// The words of a fat clause (II.25.4.6).
    fn words(&self) -> [u32; 6] {
        let Self { try_start, try_end, handler_start, handler_end, kind, .. } = *self;
        let extra = if kind == Self::FILTER { self.filter } else { self.class };
        [
            kind,
            try_start,
            try_end.wrapping_sub(try_start),
            handler_start,
            handler_end.wrapping_sub(handler_start),
            extra,
        ]
    }
}

/// Lays the body out as a file would, with a fat header (II.25.4.3).
#[expect(clippy::too_many_arguments, reason = "CoreLib's signature")]
fn set_body(
    _: &Mutator,
    ModuleArgument(module): ModuleArgument,
    method: TokenArgument,
    init_locals: bool,
    code: Counted<u8>,
    locals: Counted<u8>,
    max_stack: u32,
    handlers: Counted<Handler>,
) {
    const FAT_HEADER: u32 = 0x3003;
    const HAS_SECTION: u32 = 0x08;
    const INIT_LOCALS: u32 = 0x10;
    const FAT_CLAUSES: u32 = 0x41;
    let (code, handlers) = (code.as_slice(), handlers.as_slice());
    if code.is_empty() {
        return module.edit(|builder| builder.update(method.0, column::RVA, |_| 0));
    }
    let locals = match locals.as_slice() {
        [] | [_, 0, ..] => Token(0),
        signature => module.import_blob(Table::StandAloneSig, signature),
    };
    let flags =
        FAT_HEADER | if init_locals { INIT_LOCALS } else { 0 } | if handlers.is_empty() { 0 } else { HAS_SECTION };
    let mut body = [flags | max_stack.min(0xFFFF) << 16, code.len() as u32, locals.0].map(u32::to_le_bytes).concat();
    body.extend(code);
    body.resize(body.len().next_multiple_of(4), 0);
    let section = FAT_CLAUSES | (4 + 24 * handlers.len() as u32) << 8;
    body.extend([section].into_iter().chain(handlers.iter().flat_map(Handler::words)).flat_map(u32::to_le_bytes));
    module.set_data(method.0, &body);
}
