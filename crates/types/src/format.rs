//! The names of types and members, as reflection and error messages spell them.

use std::fmt::{self, Display, Write};

use cilica_metadata::Blob;
use cilica_metadata::signature::TypeHead;

use crate::definition::{Definition, MAX_NESTING};
use crate::{Field, Method, Module, Type, TypeKind};

/// CoreLib's `TypeNameFormatFlags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameFormat(pub u32);

impl NameFormat {
    /// `Type.Name`.
    pub const BASIC: Self = Self(0);
    /// `Type.ToString()`, and `Display`.
    pub const NAMESPACE: Self = Self(1);
    /// `Type.FullName`.
    pub const FULL: Self = Self(Self::NAMESPACE.0 | Self::QUALIFY_ARGUMENTS);
    /// `Type.AssemblyQualifiedName`.
    pub const ASSEMBLY_QUALIFIED: Self = Self(Self::FULL.0 | Self::ASSEMBLY);

    const QUALIFY_ARGUMENTS: u32 = 2;
    const ASSEMBLY: u32 = 4;

    fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }
}

/// A few dozen instantiations can make a name that no memory holds.
const MOST_TYPES_IN_NAME: u32 = 100_000;
const MOST_TYPES_IN_SHORT_NAME: u32 = 1000;
const DEEPEST_NAME: u32 = 2000;

impl Type {
    /// Whether it is small enough to be named in a file. A recursive generic method can double its type arguments at
    /// each call.
    pub fn has_short_name(self) -> bool {
        self.fits_in(&mut { MOST_TYPES_IN_SHORT_NAME })
    }

    /// Whether it is made of at most `room` types, each counted as often as it is mentioned. Takes those from `room`.
    fn fits_in(self, room: &mut u32) -> bool {
        self.fits_within(DEEPEST_NAME, room)
    }

    fn fits_within(self, levels: u32, room: &mut u32) -> bool {
        let Some((levels, left)) = levels.checked_sub(1).zip(room.checked_sub(1)) else { return false };
        *room = left;
        let (one, more) = match self.kind() {
            TypeKind::FunctionPointer(signature) => (Some(signature.ret), signature.params),
            _ => (self.element(), self.type_arguments()),
        };
        one.iter().chain(more).all(|part| part.fits_within(levels, room))
    }

    /// Fails where [`Type::format_name`] would leave something out.
    pub fn check_name(self, format: NameFormat) -> crate::Result<()> {
        let is_short = self.has_name(format);
        let reason = " because its name would have more than 100,000 types, or 2,000 levels of them";
        if is_short { Ok(()) } else { Err(crate::LoadError::type_load(self, self.system().corelib(), reason)) }
    }

    fn has_name(self, format: NameFormat) -> bool {
        (format == NameFormat::BASIC && self.kind() == TypeKind::Named) || self.fits_in(&mut { MOST_TYPES_IN_NAME })
    }

    pub fn format_name(self, format: NameFormat) -> String {
        fmt::from_fn(|f| write_shortened(f, self, format)).to_string()
    }
}

impl Method {
    /// Its own type arguments in brackets, or nothing.
    pub fn format_instantiation(self, format: NameFormat) -> String {
        fmt::from_fn(|f| write_method_arguments(f, self, format)).to_string()
    }

    /// `Owner.Name(Int32, System.String)`, as the traces of fatal errors spell it. Loads no type.
    pub fn frame_name(self) -> String {
        let name = format!("{}.{}{}", self.owner(), self.name(), self.format_instantiation(NameFormat::NAMESPACE));

        format!("{name}({})", describe_signature(self.module(), self.signature_blob()).1)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_shortened(f, *self, NameFormat::NAMESPACE)
    }
}

/// `Owner:Name[Arguments]`.
impl Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.owner(), self.name())?;
        write_method_arguments(f, *self, NameFormat::NAMESPACE)
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.owner(), self.name())
    }
}

fn write_shortened(f: &mut fmt::Formatter<'_>, ty: Type, format: NameFormat) -> fmt::Result {
    if ty.has_name(format) { write_type(f, ty, format) } else { write!(f, "{}[...]", ty.name()) }
}

fn write_method_arguments(f: &mut fmt::Formatter<'_>, method: Method, format: NameFormat) -> fmt::Result {
    let (arguments, mut room) = (method.type_arguments(), MOST_TYPES_IN_NAME);
    if arguments.iter().all(|it| it.fits_in(&mut room)) {
        write_arguments(f, arguments, format)
    } else {
        f.write_str("[...]")
    }
}

fn write_type(f: &mut fmt::Formatter<'_>, ty: Type, format: NameFormat) -> fmt::Result {
    let inner = NameFormat(format.0 & !NameFormat::ASSEMBLY);
    if let Some(element) = ty.element() {
        write_type(f, element, inner)?;
    }
    match ty.kind() {
        TypeKind::Named => {
            ty.definition().map_or(Ok(()), |definition| write_definition(f, definition, format))?;
            let is_display = format.0 & NameFormat::ASSEMBLY_QUALIFIED.0 == NameFormat::NAMESPACE.0;
            if format.has(NameFormat::NAMESPACE.0 | NameFormat::ASSEMBLY) && (is_display || !ty.is_generic_definition())
            {
                write_arguments(f, ty.type_arguments(), format)?;
            }
        }
        TypeKind::Vector(_) => f.write_str("[]")?,
        TypeKind::Array(_, 1) => f.write_str("[*]")?,
        TypeKind::Array(_, rank) => write!(f, "[{}]", ",".repeat(rank as usize - 1))?,
        TypeKind::Pointer(_) => f.write_char('*')?,
        TypeKind::Byref(_) => f.write_char('&')?,
        TypeKind::Parameter(parameter) => return write_escaped(f, parameter.name()),
        TypeKind::StandIn(number) => return write!(f, "__Reference{number}"),
        TypeKind::FunctionPointer(_) if !format.has(NameFormat::NAMESPACE.0) => return Ok(()),
        TypeKind::FunctionPointer(signature) => {
            let params: Vec<_> = signature.params.iter().map(|param| param.format_name(inner)).collect();
            return write!(f, "{}({})", signature.ret.format_name(inner), params.join(", "));
        }
    }
    if format.has(NameFormat::ASSEMBLY) { write!(f, ", {}", ty.module().assembly_name()) } else { Ok(()) }
}

fn write_definition(f: &mut fmt::Formatter<'_>, definition: &Definition, format: NameFormat) -> fmt::Result {
    if !format.has(NameFormat::NAMESPACE.0) {
        return write_escaped(f, definition.name);
    }
    let metadata = definition.metadata();
    let outward = std::iter::successors(Some(definition.row), |&row| metadata.enclosing_type_of(row));
    let rows: Vec<_> = outward.take(MAX_NESTING as usize).filter_map(|row| metadata.type_def(row).ok()).collect();
    for (level, row) in rows.iter().rev().enumerate() {
        if level != 0 {
            f.write_char('+')?;
        }
        if !row.namespace().is_empty() {
            write_escaped(f, row.namespace())?;
            f.write_char('.')?;
        }
        write_escaped(f, row.name())?;
    }
    Ok(())
}

fn write_arguments(f: &mut fmt::Formatter<'_>, arguments: &[Type], format: NameFormat) -> fmt::Result {
    for (index, &argument) in arguments.iter().enumerate() {
        f.write_char(if index == 0 { '[' } else { ',' })?;
        if format.has(NameFormat::QUALIFY_ARGUMENTS) && !matches!(argument.kind(), TypeKind::Parameter(_)) {
            f.write_char('[')?;
            write_type(f, argument, NameFormat::ASSEMBLY_QUALIFIED)?;
            f.write_char(']')?;
        } else {
            write_type(f, argument, NameFormat(format.0 & NameFormat::NAMESPACE.0))?;
        }
    }
    if arguments.is_empty() { Ok(()) } else { f.write_char(']') }
}

fn write_escaped(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    for character in name.chars() {
        if matches!(character, ',' | '[' | ']' | '&' | '*' | '+' | '\\') {
            f.write_char('\\')?;
        }
        f.write_char(character)?;
    }
    Ok(())
}

/// A type's name without its type arguments.
pub(crate) fn definition_name(ty: Type) -> String {
    ty.generic_definition().unwrap_or(ty).format_name(NameFormat::FULL)
}

/// `Void Owner.Name(Int32, System.String)`, from a signature whose types may not load.
pub(crate) fn describe_reference(module: Module, name: &str, signature: &[u8]) -> String {
    let (ret, params) = describe_signature(module, signature);
    format!("{ret} {name}({params})")
}

/// The return type, and the list of parameters.
fn describe_signature(module: Module, signature: &[u8]) -> (String, String) {
    let mut blob = Blob::new(signature);
    let count = blob.method_header().map_or(0, |header| header.param_count);
    let mut next = || blob.skip_type().ok().and_then(|bytes| describe_type(module, &mut Blob::new(bytes), 0));
    let ret = next().unwrap_or_default();
    let params: Vec<_> = (0..count).map(|_| next().unwrap_or_else(|| "?".into())).collect();
    (ret, params.join(", "))
}

fn describe_type(module: Module, blob: &mut Blob<'_>, depth: u32) -> Option<String> {
    let inner = |blob: &mut Blob<'_>| (depth < MAX_NESTING).then(|| describe_type(module, blob, depth + 1))?;
    Some(match blob.type_head().ok()? {
        TypeHead::Simple(element) => match module.system().simple_type(element)? {
            ty if ty.is_value_type() => ty.name().to_owned(),
            ty => ty.to_string(),
        },
        TypeHead::Class(token) | TypeHead::ValueType(token) => match module.metadata().type_name(token)? {
            ("", name) => name.to_owned(),
            (namespace, name) => format!("{namespace}.{name}"),
        },
        TypeHead::Var(index) => format!("!{index}"),
        TypeHead::MethodVar(index) => format!("!!{index}"),
        TypeHead::Pointer => inner(blob)? + "*",
        TypeHead::Byref => inner(blob)? + " ByRef",
        TypeHead::Vector => inner(blob)? + "[]",
        TypeHead::Array => {
            format!("{}[{}]", inner(blob)?, ",".repeat(blob.array_shape().ok()?.rank.clamp(1, 32) as usize - 1))
        }
        TypeHead::GenericInstance => {
            let generic = inner(blob)?;
            let arguments: Option<Vec<_>> = (0..blob.type_count().ok()?).map(|_| inner(blob)).collect();
            format!("{generic}<{}>", arguments?.join(","))
        }
        TypeHead::Modifier { .. } | TypeHead::Sentinel => inner(blob)?,
        _ => return None,
    })
}
