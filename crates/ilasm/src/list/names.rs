//! The text of types, signatures and the tokens that name them.

use super::literals::{full_name, name as quoted};
use crate::keywords::{CONVENTION, describe, simple_type};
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
    convention: String,
    generic_count: u32,
    pub result: String,
    pub parameters: Vec<String>,
}

impl MethodSignature {
    pub fn around(&self, name: &str) -> String {
        format!("{}{} {name}({})", self.convention, self.result, self.parameters.join(", "))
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
        // An exported type's scope is listed apart from its name.
        let is_named_alone = token.is(Table::ExportedType) && !scope.is(Table::ExportedType);
        Ok(if is_named_alone { String::new() } else { inner.scope_prefix(scope)? } + &full_name(namespace, name))
    }

    fn scope_prefix(self, scope: Token) -> Result<String> {
        Ok(match scope.table() {
            _ if scope.is_nil() || scope.is(Table::Module) => String::new(),
            Some(Table::AssemblyRef) => format!("[{}]", quoted(self.metadata.assembly_ref(scope.row())?.name())),
            Some(Table::ModuleRef) => format!("[.module {}]", quoted(self.metadata.module_ref(scope.row())?.name())),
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
        let declared = || scope.into_iter().flat_map(|owner| self.metadata.generic_params_of(owner));
        let name =
            declared().find(|parameter| u32::from(parameter.number()) == number).map(|parameter| parameter.name());
        let is_unique =
            |name: &&str| !name.is_empty() && declared().filter(|parameter| parameter.name() == *name).count() == 1;
        name.filter(is_unique).map_or_else(|| number.to_string(), |name| quoted(name).into_owned())
    }

    /// Of a field or method. Compiler-controlled ones may share a name, so they get their place in their type too.
    pub fn defined_name(self, token: Token) -> Result<String> {
        let (metadata, row) = (self.metadata, token.row());
        let (name, flags) = match token.is(Table::Field) {
            true => metadata.field(row).map(|field| (field.name(), field.flags()))?,
            false => metadata.method_def(row).map(|method| (method.name(), method.flags()))?,
        };
        if flags & cilica_metadata::flags::access::MASK != 0 {
            return Ok(quoted(name).into_owned());
        }
        let index = match token.is(Table::Field) {
            true => metadata.owner_of_field(row).and_then(|owner| metadata.fields_of(owner).index_of(row)),
            false => metadata.owner_of_method(row).and_then(|owner| metadata.methods_of(owner).index_of(row)),
        };
        Ok(quoted(&format!("{name}$PST{:02X}{:06X}", token.kind(), index.unwrap_or(0))).into_owned())
    }

    pub fn is_field(self, token: Token) -> Result<bool> {
        Ok(token.is(Table::Field)
            || (token.is(Table::MemberRef) && is_field_signature(self.metadata.member_ref(token.row())?.signature())))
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
        let convention = describe(header.flags, CONVENTION);
        let (result, parameters) = (self.read_type(data)?, self.read_types(data, header.param_count)?);
        Ok(MethodSignature { convention, generic_count: header.generic_count, result, parameters })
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
            Some(Table::Field) => (token, self.defined_name(token)?, metadata.field(row)?.signature()),
            Some(Table::MethodDef) => (token, self.defined_name(token)?, metadata.method_def(row)?.signature()),
            Some(Table::MemberRef) => {
                metadata.member_ref(row).map(|it| (it.parent(), quoted(it.name()).into_owned(), it.signature()))?
            }
            _ => return Err(Error::BadToken(token)),
        };
        let name = match self.owner(parent)? {
            owner if owner == "'<Module>'" => name,
            owner => format!("{owner}::{name}"),
        };
        // The signature's generic parameters are those of the member, not of the declaration that mentions it.
        let unscoped = Names::new(metadata);
        if is_field_signature(signature) {
            return Ok(format!("{} {name}", unscoped.field_type(signature)?));
        }
        let signature = unscoped.method_signature(signature)?;
        Ok(match signature.generic_count {
            count if count != 0 && arguments.is_empty() => signature.around(&format!("{name}<[{count}]>")),
            _ => signature.around(&(name + arguments)),
        })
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

fn is_field_signature(signature: &[u8]) -> bool {
    signature.first().is_some_and(|first| first & kind::MASK == kind::FIELD)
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
