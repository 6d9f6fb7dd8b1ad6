//! Attaches custom attributes. Some only stand for flags or rows of other tables (II.21.2.1), and become those.

use cilica_metadata::attribute::{self, NamedArgument, Value};
use cilica_metadata::flags::{field, method, method_impl, param, pinvoke, type_def};
use cilica_metadata::{Blob, ElementType, Error, Table, Token, write_compressed};
use cilica_types::{Builder, InModule};
use cilica_vm::{Mutator, OrThrow, RuntimeCall, Thrown, runtime_calls};

use super::TokenArgument;
use super::definitions::{column, set_import};
use crate::reflection::import::native;
use crate::reflection::support::{Counted, ModuleArgument};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "TypeBuilder_DefineCustomAttribute" => define_attribute,
};

fn define_attribute(
    thread: &mut Mutator,
    ModuleArgument(module): ModuleArgument,
    TokenArgument(owner): TokenArgument,
    TokenArgument(constructor): TokenArgument,
    value: Counted<u8>,
) -> Result<(), Thrown> {
    let outcome = module.edit(|builder| {
        let view = builder.view();
        let reference = view.member_ref(constructor.row()).ok().filter(|_| constructor.is(Table::MemberRef));
        let name = reference
            .and_then(|row| view.type_name(row.parent()))
            .map(|(namespace, name)| format!("{namespace}.{name}"));
        let is_short = reference.is_some_and(|row| row.signature().last() == Some(&(ElementType::I2 as u8)));
        let pseudo = Pseudo { owner, value: value.as_slice(), is_short };
        if !name.map_or(Ok(false), |name| pseudo.apply(builder, &name))? {
            let cells = [owner.0, constructor.0, builder.blob(value.as_slice())];
            builder.add(Table::CustomAttribute, &cells);
        }
        Ok(())
    });
    outcome.in_module(module).or_throw(thread)
}

struct Pseudo<'a> {
    owner: Token,
    value: &'a [u8],
    /// The constructor takes a `short` in place of an enum.
    is_short: bool,
}

/// The named arguments of one of these attributes, whose enums are all 32 bits wide.
struct Named<'a>(Vec<NamedArgument<'a>>);

impl<'a> Named<'a> {
    fn read(blob: &mut Blob<'a>) -> Result<Self, Error> {
        let count = blob.named_argument_count()?;
        (0..count).map(|_| blob.named_argument(&mut |_| Ok(ElementType::I4))).collect::<Result<_, _>>().map(Self)
    }

    fn number(&self, name: &str) -> Option<u32> {
        let Value::Bits(bits) = self.0.iter().find(|it| it.name == name)?.value else { return None };
        Some(bits.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        match self.0.iter().find(|it| it.name == name)?.value {
            Value::String(bytes) => str::from_utf8(bytes?).ok(),
            Value::Type(name) => name,
            _ => None,
        }
    }
}

impl<'a> Pseudo<'a> {
    /// False if it is an ordinary attribute.
    fn apply(&self, builder: &mut Builder, full_name: &str) -> Result<bool, Error> {
        let owner = self.owner;
        let namespaces = ["System.Runtime.InteropServices.", "System.Runtime.CompilerServices.", "System."];
        let name = namespaces.iter().find_map(|namespace| full_name.strip_prefix(namespace)?.strip_suffix("Attribute"));
        let (Some(name), Some(table)) = (name, owner.table()) else { return Ok(false) };
        let flags = match (name, table) {
            ("Serializable", Table::TypeDef) => type_def::SERIALIZABLE,
            ("ComImport", Table::TypeDef) => type_def::IMPORT,
            ("SpecialName", Table::TypeDef) => type_def::SPECIAL_NAME,
            ("SpecialName", Table::MethodDef) => method::SPECIAL_NAME.into(),
            ("SpecialName", Table::Field | Table::Property | Table::Event) => field::SPECIAL_NAME.into(),
            ("NonSerialized", Table::Field) => field::NOT_SERIALIZED.into(),
            ("In", Table::Param) => param::IN.into(),
            ("Out", Table::Param) => param::OUT.into(),
            ("Optional", Table::Param) => param::OPTIONAL.into(),
            ("MarshalAs", Table::Field) => self.marshal_as(builder).map(|()| field::HAS_MARSHAL.into())?,
            ("MarshalAs", Table::Param) => self.marshal_as(builder).map(|()| param::HAS_MARSHAL.into())?,
            ("StructLayout", Table::TypeDef) => return self.struct_layout(builder).map(|()| true),
            ("DllImport", Table::MethodDef) => return self.dll_import(builder).map(|()| true),
            ("FieldOffset", Table::Field) => {
                builder.set_row_of(Table::FieldLayout, 1, &[self.arguments()?.0, owner.row()]);
                0
            }
            ("PreserveSig", Table::MethodDef) => {
                builder.update(owner, column::IMPL_FLAGS, |flags| flags | u32::from(method_impl::PRESERVE_SIG));
                0
            }
            ("MethodImpl", Table::MethodDef) if self.value.len() > 4 => {
                let (options, named) = self.arguments()?;
                builder.update(owner, column::IMPL_FLAGS, |flags| {
                    flags | options | named.number("MethodCodeType").unwrap_or(0)
                });
                0
            }
            _ => return Ok(false),
        };
        builder.add_flags(owner, flags);
        Ok(true)
    }

    /// Of a constructor that takes one number.
    fn arguments(&self) -> Result<(u32, Named<'a>), Error> {
        let mut blob = attribute::arguments(self.value)?;
        Ok((if self.is_short { blob.u16()?.into() } else { blob.u32()? }, Named::read(&mut blob)?))
    }

    fn struct_layout(&self, builder: &mut Builder) -> Result<(), Error> {
        let (kind, named) = self.arguments()?;
        let layout = match kind {
            0 => type_def::SEQUENTIAL_LAYOUT,
            2 => type_def::EXPLICIT_LAYOUT,
            _ => type_def::AUTO_LAYOUT,
        };
        builder.update(self.owner, column::FLAGS, |flags| flags & !type_def::LAYOUT_MASK | layout);
        if let Some(char_set) = named.number("CharSet") {
            let format = char_set.saturating_sub(2) * type_def::UNICODE;
            builder.update(self.owner, column::FLAGS, |flags| flags & !type_def::STRING_FORMAT_MASK | format);
        }
        let (pack, size) = (named.number("Pack"), named.number("Size"));
        if pack.or(size).is_some() {
            builder.set_row_of(Table::ClassLayout, 2, &[pack.unwrap_or(0), size.unwrap_or(0), self.owner.row()]);
        }
        Ok(())
    }

    fn dll_import(&self, builder: &mut Builder) -> Result<(), Error> {
        let mut blob = attribute::arguments(self.value)?;
        let library = blob.serialized_string()?.unwrap_or_default();
        let named = Named::read(&mut blob)?;
        let switch = |name, on: u32, off: u32| named.number(name).map_or(0, |value| if value != 0 { on } else { off });
        let flags = switch("ExactSpelling", pinvoke::NO_MANGLE.into(), 0)
            | switch("SetLastError", pinvoke::SUPPORTS_LAST_ERROR.into(), 0)
            | switch("BestFitMapping", 0x10, 0x20)
            | switch("ThrowOnUnmappableChar", 0x1000, 0x2000)
            | named.number("CharSet").map_or(0, |set| set.saturating_sub(1) << 1)
            | named.number("CallingConvention").unwrap_or(1) << 8;
        let own_name = builder.view().method_def(self.owner.row())?.name().to_owned();
        set_import(builder, self.owner, library, named.text("EntryPoint").unwrap_or(&own_name), flags);
        if named.number("PreserveSig") != Some(0) {
            builder.update(self.owner, column::IMPL_FLAGS, |flags| flags | u32::from(method_impl::PRESERVE_SIG));
        }
        Ok(())
    }

    /// Writes the descriptor of II.23.4.
    fn marshal_as(&self, builder: &mut Builder) -> Result<(), Error> {
        const ANY_ELEMENT: u32 = 0x50;
        let (native_type, named) = self.arguments()?;
        let (size, element, parameter) =
            (named.number("SizeConst"), named.number("ArraySubType"), named.number("SizeParamIndex"));
        let (numbers, texts) = match native_type as u8 {
            native::FIXED_STRING => (vec![size], vec![]),
            native::FIXED_ARRAY => (vec![size.or(Some(1)), element], vec![]),
            native::ARRAY if size.is_some() => (
                vec![element.or(Some(ANY_ELEMENT)), parameter.or(Some(0)), size, Some(parameter.is_some().into())],
                vec![],
            ),
            native::ARRAY => (vec![element.or(Some(ANY_ELEMENT)), parameter], vec![]),
            native::SAFE_ARRAY => {
                (vec![named.number("SafeArraySubType")], Vec::from_iter(named.text("SafeArrayUserDefinedSubType")))
            }
            native::CUSTOM => {
                let marshaler = named.text("MarshalType").or(named.text("MarshalTypeRef")).unwrap_or_default();
                (vec![], vec!["", "", marshaler, named.text("MarshalCookie").unwrap_or_default()])
            }
            _ => (vec![named.number("IidParameterIndex")], vec![]),
        };
        let mut descriptor = vec![native_type as u8];
        numbers.into_iter().flatten().for_each(|number| write_compressed(&mut descriptor, number));
        for text in texts {
            write_compressed(&mut descriptor, text.len() as u32);
            descriptor.extend(text.bytes());
        }
        let cells = [self.owner.0, builder.blob(&descriptor)];
        builder.set_row_of(Table::FieldMarshal, 0, &cells);
        Ok(())
    }
}
