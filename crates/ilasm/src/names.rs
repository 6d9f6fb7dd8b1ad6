//! The text of types, signatures and the tokens that name them.

use crate::keywords::simple_type;
use cilica_metadata::signature::{ArrayShape, MAX_DEPTH, MethodHeader, TOO_DEEP, TypeHead, kind};
use cilica_metadata::{Blob, Error, Metadata, Result, Table, Token};

/// Names things as seen from within one declaration, whose generic parameters go by their names.
#[derive(Clone, Copy)]
pub struct Names<'m, 'a> {
    metadata: &'m Metadata<'a>,
    type_scope: Option<Token>,
    method_scope: Option<Token>,
    /// Bounds recursion, since a damaged file can make a type contain itself.
    depth: u32,
}

pub struct MethodSignature {
    /// The calling convention and the return type.
    pub prefix: String,
    pub parameters: Vec<String>,
}

impl MethodSignature {
    pub fn around(&self, name: &str) -> String {
        format!("{} {name}({})", self.prefix, self.parameters.join(", "))
    }
}

impl<'m, 'a> Names<'m, 'a> {
    pub fn new(metadata: &'m Metadata<'a>) -> Self {
        Names { metadata, type_scope: None, method_scope: None, depth: 0 }
    }

    pub fn in_type(self, type_def: Token) -> Self {
        Names { type_scope: Some(type_def), ..self }
    }

    pub fn in_method(self, method_def: Token) -> Self {
        Names { method_scope: Some(method_def), ..self }
    }

    fn deeper(self) -> Result<Self> {
        if self.depth < MAX_DEPTH { Ok(Names { depth: self.depth + 1, ..self }) } else { Err(TOO_DEEP) }
    }

    /// A TypeDef, TypeRef, TypeSpec or ExportedType.
    pub fn type_token(self, token: Token) -> Result<String> {
        let (metadata, inner) = (self.metadata, self.deeper()?);
        let (scope, namespace, name) = match token.table() {
            Some(Table::TypeSpec) => {
                return inner.read_type(&mut Blob::new(metadata.type_spec(token.row())?.signature()));
            }
            Some(Table::TypeDef) => {
                let row = metadata.type_def(token.row())?;
                let enclosing = metadata.enclosing_type_of(token.row()).unwrap_or(0);
                (Token::new(Table::TypeDef, enclosing), row.namespace(), row.name())
            }
            Some(Table::TypeRef) => {
                metadata.type_ref(token.row()).map(|row| (row.scope(), row.namespace(), row.name()))?
            }
            Some(Table::ExportedType) => {
                metadata.exported_type(token.row()).map(|row| (row.implementation(), row.namespace(), row.name()))?
            }
            _ => return Err(Error::BadToken(token)),
        };
        let dot = if namespace.is_empty() { "" } else { "." };
        Ok(format!("{}{namespace}{dot}{name}", inner.scope_prefix(scope)?))
    }

    fn scope_prefix(self, scope: Token) -> Result<String> {
        Ok(match scope.table() {
            _ if scope.is_nil() || scope.is(Table::Module) => String::new(),
            Some(Table::AssemblyRef) => format!("[{}]", self.metadata.assembly_ref(scope.row())?.name()),
            Some(Table::ModuleRef) => format!("[.module {}]", self.metadata.module_ref(scope.row())?.name()),
            Some(Table::File) => format!("[.file {}]", self.metadata.file(scope.row())?.name()),
            _ => self.type_token(scope)? + "/",
        })
    }

    pub fn read_type(self, data: &mut Blob) -> Result<String> {
        let inner = self.deeper()?;
        Ok(match data.type_head()? {
            TypeHead::Simple(element) => simple_type(element).ok_or(Error::Invalid("element type"))?.to_owned(),
            TypeHead::Class(token) => format!("class {}", inner.type_token(token)?),
            TypeHead::ValueType(token) => format!("valuetype {}", inner.type_token(token)?),
            TypeHead::Var(number) => format!("!{}", self.generic_parameter(self.type_scope, number)),
            TypeHead::MethodVar(number) => format!("!!{}", self.generic_parameter(self.method_scope, number)),
            TypeHead::Pointer => inner.read_type(data)? + "*",
            TypeHead::Byref => inner.read_type(data)? + "&",
            TypeHead::Vector => inner.read_type(data)? + "[]",
            TypeHead::Pinned => inner.read_type(data)? + " pinned",
            TypeHead::Sentinel => format!("..., {}", inner.read_type(data)?),
            TypeHead::Array => format!("{}[{}]", inner.read_type(data)?, array_bounds(&data.array_shape()?)?),
            TypeHead::GenericInstance => {
                let (definition, count) = (inner.read_type(data)?, data.type_count()?);
                format!("{definition}<{}>", inner.read_types(data, count)?.join(", "))
            }
            TypeHead::FunctionPointer(header) => format!("method {}", inner.read_signature(header, data)?.around("*")),
            TypeHead::Modifier { required, token } => {
                let keyword = if required { "modreq" } else { "modopt" };
                format!("{} {keyword}({})", inner.read_type(data)?, inner.type_token(token)?)
            }
            TypeHead::Handle(_) | TypeHead::ModifierHandle { .. } => {
                return Err(Error::Invalid("type handle in a file"));
            }
        })
    }

    pub fn read_types(self, data: &mut Blob, count: u32) -> Result<Vec<String>> {
        (0..count).map(|_| self.read_type(data)).collect()
    }

    fn generic_parameter(self, scope: Option<Token>, number: u32) -> String {
        let mut declared = scope.into_iter().flat_map(|owner| self.metadata.generic_params_of(owner));
        let parameter = declared.find(|parameter| u32::from(parameter.number()) == number);
        parameter.map_or_else(|| number.to_string(), |parameter| parameter.name().to_owned())
    }

    pub fn field_type(self, signature: &[u8]) -> Result<String> {
        let mut data = Blob::new(signature);
        data.field_header()?;
        self.read_type(&mut data)
    }

    pub fn method_signature(self, signature: &[u8]) -> Result<MethodSignature> {
        let mut data = Blob::new(signature);
        self.read_signature(data.method_header()?, &mut data)
    }

    fn read_signature(self, header: MethodHeader, data: &mut Blob) -> Result<MethodSignature> {
        let instance = if header.has_this() { "instance " } else { "" };
        let explicit = if header.explicit_this() { "explicit " } else { "" };
        let convention = match header.kind() {
            kind::C => "unmanaged cdecl ",
            kind::STDCALL => "unmanaged stdcall ",
            kind::THISCALL => "unmanaged thiscall ",
            kind::FASTCALL => "unmanaged fastcall ",
            kind::UNMANAGED => "unmanaged ",
            kind::VARARG => "vararg ",
            _ => "",
        };
        let prefix = format!("{instance}{explicit}{convention}{}", self.read_type(data)?);
        Ok(MethodSignature { prefix, parameters: self.read_types(data, header.param_count)? })
    }

    /// A field or a method, with its signature.
    pub fn member(self, token: Token) -> Result<String> {
        if !token.is(Table::MethodSpec) {
            return self.instantiated_member(token, "");
        }
        let row = self.metadata.method_spec(token.row())?;
        let mut data = Blob::new(row.instantiation());
        let count = data.instantiation_header()?;
        self.instantiated_member(row.method(), &format!("<{}>", self.read_types(&mut data, count)?.join(", ")))
    }

    fn instantiated_member(self, token: Token, arguments: &str) -> Result<String> {
        let (metadata, row) = (self.metadata, token.row());
        let (parent, name, signature) = match token.table() {
            Some(Table::Field) => metadata.field(row).map(|field| (token, field.name(), field.signature()))?,
            Some(Table::MethodDef) => {
                metadata.method_def(row).map(|method| (token, method.name(), method.signature()))?
            }
            Some(Table::MemberRef) => {
                metadata.member_ref(row).map(|member| (member.parent(), member.name(), member.signature()))?
            }
            _ => return Err(Error::BadToken(token)),
        };
        let name = format!("{}::{name}{arguments}", self.owner(parent)?);
        // The signature's generic parameters are those of the member, not of the declaration that mentions it.
        let unscoped = Names::new(metadata);
        if signature.first().is_some_and(|first| first & kind::MASK == kind::FIELD) {
            Ok(format!("{} {name}", unscoped.field_type(signature)?))
        } else {
            Ok(unscoped.method_signature(signature)?.around(&name))
        }
    }

    /// The type that declares a definition, or that a MemberRef gives as its parent.
    fn owner(self, parent: Token) -> Result<String> {
        let row = match parent.table() {
            Some(Table::Field) => self.metadata.owner_of_field(parent.row()),
            Some(Table::MethodDef) => self.metadata.owner_of_method(parent.row()),
            Some(Table::ModuleRef) => return self.scope_prefix(parent),
            _ => return self.type_token(parent),
        };
        self.type_token(Token::new(Table::TypeDef, row.ok_or(Error::BadToken(parent))?))
    }
}

fn array_bounds(shape: &ArrayShape) -> Result<String> {
    if !(1..=MAX_DEPTH).contains(&shape.rank) {
        return Err(Error::Invalid("array rank"));
    }
    let dimension = |index| match (shape.lower_bounds.get(index), shape.sizes.get(index)) {
        (Some(&lower), Some(&size)) => format!("{lower}...{}", i64::from(lower) + i64::from(size) - 1),
        (Some(lower), None) => format!("{lower}..."),
        (None, Some(size)) => u32::to_string(size),
        (None, None) => String::from(if shape.rank == 1 { "..." } else { "" }),
    };
    Ok((0..shape.rank as usize).map(dimension).collect::<Vec<_>>().join(","))
}
