//! `MetadataImport`: CoreLib's view of the tables. It gets pointers into the image, and HRESULTs.

use cilica_metadata::{Blob, ElementType, Metadata, Table, Token};
use cilica_types::Lifetime;
use cilica_vm::{Argument, Arguments, Handle, Mutator, Obj, RuntimeCall, Thrown, runtime_calls};

use super::signatures::BAD_IMAGE;
use super::support::{Counted, Out, Scope, module_of, name_address};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MetadataImport::GetMetadataImport" => |_: &Mutator, module: Obj<'_>| module_of(module).raw(),
    "MetadataImport::IsValidToken" => |_: &Mutator, row: Row| row.metadata.contains(row.token),
    "MetadataImport::GetScopeProps" => |_: &Mutator, scope: Scope, mvid: Out<[u8; 16]>| status(|| {
        mvid.set(scope.0.mvid());
        Some(())
    }),
    "MetadataImport::GetName" => |_: &Mutator, row: Row, name: Name| status(|| name.give(row.name()?)),
    "MetadataImport::GetNamespace" => |_: &Mutator, row: Row, name: Name| status(|| {
        name.give(row.metadata.type_name(row.token)?.0)
    }),
    "MetadataImport::GetParentToken" => |_: &Mutator, row: Row, parent: Out<u32>| status(|| parent.give(row.parent()?.0)),
    "MetadataImport::GetFieldDefProps" => |_: &Mutator, row: Row, flags: Out<u32>| status(|| {
        flags.give(row.metadata.field(row.of(Table::Field)?).ok()?.flags())
    }),
    "MetadataImport::GetGenericParamProps" => |_: &Mutator, row: Row, flags: Out<u32>| status(|| {
        flags.give(row.metadata.generic_param(row.of(Table::GenericParam)?).ok()?.flags())
    }),
    "MetadataImport::GetParamDefProps" => |_: &Mutator, row: Row, sequence: Out<u32>, flags: Out<u32>| status(|| {
        let param = row.metadata.param(row.of(Table::Param)?).ok()?;
        sequence.give(param.sequence()).and(flags.give(param.flags()))
    }),
    "MetadataImport::GetEventProps" => |_: &Mutator, row: Row, name: Name, flags: Out<u32>| status(|| {
        let event = row.metadata.event(row.of(Table::Event)?).ok()?;
        name.give(event.name()).and(flags.give(event.flags()))
    }),
    "MetadataImport::GetPropertyProps" => |_: &Mutator, row: Row, name: Name, flags: Out<u32>, signature: Bytes| status(|| {
        let property = row.metadata.property(row.of(Table::Property)?).ok()?;
        name.give(property.name()).and(flags.give(property.flags())).and(signature.give(property.signature()))
    }),
    "MetadataImport::GetCustomAttributeProps" => |_: &Mutator, row: Row, constructor: Out<u32>, value: Bytes| status(|| {
        let attribute = row.metadata.custom_attribute(row.of(Table::CustomAttribute)?).ok()?;
        constructor.give(attribute.constructor().0).and(value.give(attribute.value()))
    }),
    "MetadataImport::GetSigOfMethodDef" => signature,
    "MetadataImport::GetSigOfFieldDef" => signature,
    "MetadataImport::GetMemberRefProps" => signature,
    "MetadataImport::GetSignatureFromToken" => signature,
    "MetadataImport::GetFieldMarshal" => |_: &Mutator, row: Row, native_type: Bytes| status(|| {
        native_type.give(row.metadata.field_marshal_of(row.token).map_or(&[][..], |it| it.native_type()))
    }),
    "MetadataImport::GetClassLayout" => |_: &Mutator, row: Row, pack: Out<u32>, size: Out<u32>| status(|| {
        let layout = row.metadata.class_layout_of(row.token).map(|it| (it.packing_size(), it.class_size()));
        pack.give(layout.unwrap_or_default().0).and(size.give(layout.unwrap_or_default().1))
    }),
    "MetadataImport::GetFieldOffset" => |_: &Mutator, row: Row, field: u32, offset: Out<u32>, found: Out<bool>| status(|| {
        let layout = row.metadata.field_layout_of(Token(field));
        found.give(layout.is_some()).and(offset.give(layout.map_or(0, |it| it.offset())))
    }),
    "MetadataImport::GetPInvokeMap" => |_: &Mutator, row: Row, flags: Out<u32>, name: Name, library: Name| status(|| {
        let map = row.metadata.impl_map_of(row.token)?;
        library.give(row.metadata.module_ref(map.import_scope()).ok()?.name())?;
        flags.give(map.flags()).and(name.give(map.import_name()))
    }),
    "MetadataImport::GetUserString" => |_: &Mutator, row: Row, chars: Out<*const u8>, length: Out<u32>| status(|| {
        let string = row.metadata.user_string(row.token).ok()?;
        chars.give(string.bytes().as_ptr()).and(length.give(string.len() as u32))
    }),
    "MetadataImport::GetDefaultValue" => default_value,
    "MetadataImport_Enum" => enumerate,
    "MetadataImport_GetMarshalAs" => |thread: &Mutator, native_type: Counted<u8>, fields: MarshalAs<true>| {
        fields.parse(Blob::new(native_type.as_slice()), thread.runtime().types.permanent()).is_some()
    },
    "MetadataImport::GetMarshalAs" => early_marshal_as,
    "MdUtf8String_EqualsCaseInsensitive" => equals_ignoring_case,
};

fn status(answer: impl FnOnce() -> Option<()>) -> i32 {
    answer().map_or(BAD_IMAGE, |()| 0)
}

/// A scope and a token.
#[derive(Clone, Copy)]
struct Row {
    metadata: &'static Metadata<'static>,
    token: Token,
}

impl Argument for Row {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        Self { metadata: Scope::read(arguments, thread).0.metadata(), token: Token(arguments.word() as u32) }
    }
}

/// The address of a name.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct NameAddress(*const u8);
type Name = Out<NameAddress>;

impl From<&'static str> for NameAddress {
    fn from(name: &'static str) -> Self {
        Self(name_address(name))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct ConstArray {
    length: u32,
    start: *const u8,
}
type Bytes = Out<ConstArray>;

impl From<&'static [u8]> for ConstArray {
    fn from(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, start: bytes.as_ptr() }
    }
}

impl<T: Copy> Out<T> {
    /// Always succeeds, in a form that ends an answer.
    fn give(self, value: impl Into<T>) -> Option<()> {
        self.set(value.into());
        Some(())
    }
}

impl Row {
    fn of(self, table: Table) -> Option<u32> {
        self.token.is(table).then(|| self.token.row())
    }

    fn name(self) -> Option<&'static str> {
        let (metadata, row) = (self.metadata, self.token.row());
        match self.token.table()? {
            Table::MethodDef => metadata.method_def(row).map(|it| it.name()).ok(),
            Table::Field => metadata.field(row).map(|it| it.name()).ok(),
            Table::Param => metadata.param(row).map(|it| it.name()).ok(),
            Table::Property => metadata.property(row).map(|it| it.name()).ok(),
            Table::Event => metadata.event(row).map(|it| it.name()).ok(),
            Table::Module => metadata.module(row).map(|it| it.name()).ok(),
            _ => metadata.type_name(self.token).map(|(_, name)| name),
        }
    }

    fn parent(self) -> Option<Token> {
        let (metadata, row) = (self.metadata, self.token.row());
        let type_def = |row| Token::new(Table::TypeDef, row);
        match self.token.table()? {
            Table::TypeDef => Some(type_def(metadata.enclosing_type_of(row).unwrap_or(0))),
            Table::MethodDef => metadata.owner_of_method(row).map(type_def),
            Table::Field => metadata.owner_of_field(row).map(type_def),
            Table::Event => metadata.owner_of_event(row).map(type_def),
            Table::Property => metadata.owner_of_property(row).map(type_def),
            Table::Param => metadata.owner_of_param(row).map(|row| Token::new(Table::MethodDef, row)),
            Table::GenericParam => metadata.generic_param(row).map(|it| it.owner()).ok(),
            Table::MemberRef => metadata.member_ref(row).map(|it| it.parent()).ok(),
            Table::MethodSpec => metadata.method_spec(row).map(|it| it.method()).ok(),
            Table::CustomAttribute => metadata.custom_attribute(row).map(|it| it.parent()).ok(),
            _ => None,
        }
    }
}

fn signature(_: &Mutator, Row { metadata, token }: Row, result: Bytes) -> i32 {
    let row = token.row();
    status(|| {
        result.give(match token.table()? {
            Table::MethodDef => metadata.method_def(row).ok()?.signature(),
            Table::Field => metadata.field(row).ok()?.signature(),
            Table::MemberRef => metadata.member_ref(row).ok()?.signature(),
            Table::StandAloneSig => metadata.stand_alone_sig(row).ok()?.signature(),
            Table::TypeSpec => metadata.type_spec(row).ok()?.signature(),
            _ => return None,
        })
    })
}

/// The element type is `void` if there is no default.
fn default_value(
    _: &Mutator,
    row: Row,
    bits: Out<[u8; 8]>,
    chars: Out<*const u8>,
    length: Out<u32>,
    element: Out<u32>,
) -> i32 {
    let constant = row.metadata.constant_of(row.token).map(|it| (it.element_type() as u8, it.value()));
    let (code, value) = constant.unwrap_or((ElementType::Void as u8, &[]));
    let is_string = code == ElementType::String as u8;
    element.set(code.into());
    bits.set(std::array::from_fn(|index| value.get(index).copied().filter(|_| !is_string).unwrap_or(0)));
    chars.set(if is_string { value.as_ptr() } else { std::ptr::null() });
    length.set(value.len() as u32 / if is_string { 2 } else { 1 });
    0
}

/// The tokens of one table that belong to `parent`. The accessors of a property or event come in pairs with
/// their semantics.
fn children(metadata: &Metadata<'_>, table: Table, parent: Token) -> smallvec::SmallVec<[u32; 16]> {
    let row = parent.row();
    let rows: smallvec::SmallVec<[u32; 16]> = match table {
        Table::MethodDef if !parent.is(Table::TypeDef) => {
            let pairs = metadata.method_semantics_of(parent);
            return pairs.flat_map(|it| [Token::new(table, it.method()).0, it.semantics().into()]).collect();
        }
        Table::TypeDef => metadata.nested_types_of(row).collect(),
        Table::MethodDef => metadata.methods_of(row).collect(),
        Table::Field => metadata.fields_of(row).collect(),
        Table::Param => metadata.params_of(row).collect(),
        Table::Event => metadata.events_of(row).collect(),
        Table::Property => metadata.properties_of(row).collect(),
        Table::CustomAttribute => metadata.custom_attributes_of(parent).map(|it| it.row()).collect(),
        _ => (1..=metadata.row_count(table)).collect(),
    };
    rows.into_iter().map(|row| Token::new(table, row).0).collect()
}

/// `kind` is the nil token of the table. The result goes in the buffer if it fits.
fn enumerate(
    thread: &mut Mutator,
    kind: Row,
    parent: u32,
    length: Out<u32>,
    buffer: Out<u32>,
    large: Handle,
) -> Result<(), Thrown> {
    let tokens = kind.token.table().map(|table| children(kind.metadata, table, Token(parent))).unwrap_or_default();
    if tokens.len() <= length.get() as usize {
        // SAFETY: the length was the buffer's.
        unsafe { buffer.fill(&tokens) };
    } else {
        large.set(thread.new_array_of(thread.runtime().types.int32(), &tokens)?);
    }
    length.set(tokens.len() as u32);
    Ok(())
}

fn equals_ignoring_case(_: &Mutator, left: *const u8, right: Counted<u8>) -> bool {
    // SAFETY: both strings have the one length that CoreLib passes.
    let left = unsafe { std::slice::from_raw_parts(left, right.as_slice().len()) };
    String::from_utf8_lossy(left).to_uppercase() == String::from_utf8_lossy(right.as_slice()).to_uppercase()
}

/// The address of some text, and its length if the caller takes one.
struct Text(Out<*const u8>, Option<Out<u32>>);

impl Text {
    fn read_from(&self, blob: &mut Blob<'_>, lifetime: Lifetime) -> Option<()> {
        let bytes = blob.counted_bytes().ok()?;
        match self.1 {
            Some(length) => self.0.give(bytes.as_ptr()).and(length.give(bytes.len() as u32)),
            None => self.0.give(lifetime.keep([bytes, &[0]].concat()).as_ptr()),
        }
    }
}

/// The fields of a `MarshalAsAttribute`, all zero to begin with.
struct MarshalAs<const COUNTS_TEXT: bool> {
    unmanaged_type: Out<u32>,
    safe_array_subtype: Out<u32>,
    safe_array_class: Text,
    array_subtype: Out<u32>,
    size_parameter: Out<u32>,
    size: Out<u32>,
    marshaler: Text,
    cookie: Text,
    interface_parameter: Out<u32>,
}

impl<const COUNTS_TEXT: bool> Argument for MarshalAs<COUNTS_TEXT> {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        let text = |arguments: &mut Arguments<'_>| {
            Text(Out::read(arguments, thread), COUNTS_TEXT.then(|| Out::read(arguments, thread)))
        };
        Self {
            unmanaged_type: Out::read(arguments, thread),
            safe_array_subtype: Out::read(arguments, thread),
            safe_array_class: text(arguments),
            array_subtype: Out::read(arguments, thread),
            size_parameter: Out::read(arguments, thread),
            size: Out::read(arguments, thread),
            marshaler: text(arguments),
            cookie: text(arguments),
            interface_parameter: Out::read(arguments, thread),
        }
    }
}

/// The members of `UnmanagedType` that are followed by more (II.23.4).
pub(crate) mod native {
    pub const FIXED_STRING: u8 = 0x17;
    pub const UNKNOWN: u8 = 0x19;
    pub const DISPATCH: u8 = 0x1A;
    pub const INTERFACE: u8 = 0x1C;
    pub const SAFE_ARRAY: u8 = 0x1D;
    pub const FIXED_ARRAY: u8 = 0x1E;
    pub const ARRAY: u8 = 0x2A;
    pub const CUSTOM: u8 = 0x2C;
}

/// In .NET 10.0.0 this was an FCall that took terminated texts, and did not clear the fields first.
fn early_marshal_as(thread: &Mutator, native_type: Counted<u8>, fields: MarshalAs<false>) -> bool {
    let MarshalAs { safe_array_subtype, array_subtype, size_parameter, size, interface_parameter, .. } = fields;
    [safe_array_subtype, array_subtype, size_parameter, size, interface_parameter].iter().for_each(|it| it.set(0));
    [&fields.safe_array_class, &fields.marshaler, &fields.cookie].iter().for_each(|it| it.0.set(std::ptr::null()));
    fields.parse(Blob::new(native_type.as_slice()), thread.runtime().types.permanent()).is_some()
}

impl<const COUNTS_TEXT: bool> MarshalAs<COUNTS_TEXT> {
    fn parse(&self, mut blob: Blob<'_>, lifetime: Lifetime) -> Option<()> {
        let native_type = blob.u8().ok()?;
        self.unmanaged_type.set(native_type.into());
        let numbers: &[Out<u32>] = match native_type {
            native::UNKNOWN | native::DISPATCH | native::INTERFACE => &[self.interface_parameter],
            native::FIXED_STRING => &[self.size],
            native::FIXED_ARRAY => &[self.size, self.array_subtype],
            native::SAFE_ARRAY => &[self.safe_array_subtype],
            native::ARRAY => &[self.array_subtype, self.size_parameter, self.size],
            _ => &[],
        };
        // Any of the numbers may be left off the end.
        numbers.iter().zip(std::iter::from_fn(|| blob.compressed().ok())).for_each(|(field, number)| field.set(number));
        match native_type {
            native::SAFE_ARRAY if !blob.is_empty() => self.safe_array_class.read_from(&mut blob, lifetime),
            native::CUSTOM => {
                blob.counted_bytes().and_then(|_| blob.counted_bytes()).ok()?;
                self.marshaler.read_from(&mut blob, lifetime).and_then(|()| self.cookie.read_from(&mut blob, lifetime))
            }
            _ => Some(()),
        }
    }
}
