//! Resolves tokens in a generic context.

use cilica_metadata::signature::kind;
use cilica_metadata::{Error, Table, Token, rows};

use crate::compare::{Side, signatures_match};
use crate::definition::Definition;
use crate::{
    Context, Field, InModule, LoadError, LoadErrorKind, Local, Method, Module, Result, Signature, SignatureReader, Type,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Type(Type),
    Method(Method),
    Field(Field),
}

/// The MethodDef or Field that a MemberRef names, which is the same in every instantiation.
pub(crate) struct MemberTarget {
    definition: &'static Definition,
    token: Token,
}

impl Module {
    /// A TypeDef, TypeRef, TypeSpec or GenericParam. A generic type without arguments is its definition.
    pub fn resolve_type(self, token: Token, context: Context<'_>) -> Result<Type> {
        match token.table() {
            Some(Table::TypeSpec) => self.resolve_type_spec(token.row(), context),
            Some(Table::GenericParam) => self.generic_parameter(token.row()),
            _ => self.resolve_definition(token, 0)?.typical(),
        }
    }

    /// A MethodDef, MemberRef or MethodSpec.
    pub fn resolve_method(self, token: Token, context: Context<'_>) -> Result<Method> {
        match self.resolve_member(token, context)? {
            Member::Method(method) => Ok(method),
            _ => Err(self.bad_token(token)),
        }
    }

    /// A Field or MemberRef.
    pub fn resolve_field(self, token: Token, context: Context<'_>) -> Result<Field> {
        match self.resolve_member(token, context)? {
            Member::Field(field) => Ok(field),
            _ => Err(self.bad_token(token)),
        }
    }

    /// Whatever `ldtoken` accepts.
    pub fn resolve_member(self, token: Token, context: Context<'_>) -> Result<Member> {
        let row = token.row();
        let owner = |owner: Option<u32>| self.definition(owner.ok_or_else(|| self.bad_token(token))?)?.typical();
        Ok(match token.table() {
            Some(Table::MethodDef) => Member::Method(match self.0.methods.get(row) {
                Some(method) => Method(method),
                None => owner(self.metadata().owner_of_method(row))?.method_at(row),
            }),
            Some(Table::Field) => Member::Field(match self.0.fields.get(row) {
                Some(field) => Field(field),
                None => owner(self.metadata().owner_of_field(row))?.field_at(row),
            }),
            Some(Table::MemberRef) => self.resolve_member_ref(row, context)?,
            Some(Table::MethodSpec) => Member::Method(self.resolve_method_spec(row, context)?),
            _ => Member::Type(self.resolve_type(token, context)?),
        })
    }

    /// The StandAloneSig of a `calli`, or the MemberRef of a call with variable arguments.
    pub fn resolve_signature(self, token: Token, context: Context<'_>) -> Result<Signature> {
        let bytes = match token.table() {
            Some(Table::MemberRef) => self.metadata().member_ref(token.row()).in_module(self)?.signature(),
            _ => self.stand_alone_signature(token)?,
        };
        SignatureReader::new(self, context, bytes).read_method()
    }

    /// The token is nil for a method with no locals.
    pub fn resolve_locals(self, token: Token, context: Context<'_>) -> Result<Vec<Local>> {
        if token.is_nil() {
            return Ok(Vec::new());
        }
        SignatureReader::new(self, context, self.stand_alone_signature(token)?).read_locals()
    }

    fn stand_alone_signature(self, token: Token) -> Result<&'static [u8]> {
        let row = self.metadata().stand_alone_sig(token.row()).ok().filter(|_| token.is(Table::StandAloneSig));
        row.map(|row| row.signature()).ok_or_else(|| self.bad_token(token))
    }

    #[cold]
    fn bad_token(self, token: Token) -> LoadError {
        LoadError::bad_image(self, Error::BadToken(token))
    }

    fn resolve_type_spec(self, row: u32, context: Context<'_>) -> Result<Type> {
        if let Some(ty) = self.0.type_specs.get(row) {
            return Ok(Type(ty));
        }
        let mut reader =
            SignatureReader::new(self, context, self.metadata().type_spec(row).in_module(self)?.signature());
        let ty = reader.read_type()?;
        if !reader.used_context {
            self.0.type_specs.publish(&self.lifetime().0.arena, row, ty.0);
        }
        Ok(ty)
    }

    fn resolve_method_spec(self, row: u32, context: Context<'_>) -> Result<Method> {
        if let Some(method) = self.0.method_specs.get(row) {
            return Ok(Method(method));
        }
        let specification = self.metadata().method_spec(row).in_module(self)?;
        let generic = self.resolve_method(specification.method(), context)?;
        let mut reader = SignatureReader::new(self, context, specification.instantiation());
        let method = generic.instantiate(&reader.read_instantiation()?)?;
        if !reader.used_context && generic.owner().type_arguments().is_empty() {
            self.0.method_specs.publish(&self.lifetime().0.arena, row, method.0);
        }
        Ok(method)
    }

    /// The type that a method or field token names, which may derive from the member's owner.
    pub fn resolve_named_owner(self, token: Token, context: Context<'_>) -> Result<Type> {
        match token.table() {
            Some(Table::MethodSpec) => {
                self.resolve_named_owner(self.metadata().method_spec(token.row()).in_module(self)?.method(), context)
            }
            Some(Table::MemberRef) => match self.metadata().member_ref(token.row()).in_module(self)?.parent() {
                parent if parent.is(Table::ModuleRef) => self.global_type(),
                parent if parent.is(Table::MethodDef) => self.resolve_named_owner(parent, context),
                parent => self.resolve_type(parent, context),
            },
            Some(Table::Field) => self.resolve_field(token, context).map(Field::owner),
            _ => self.resolve_method(token, context).map(Method::owner),
        }
    }

    fn resolve_member_ref(self, row: u32, context: Context<'_>) -> Result<Member> {
        let reference = self.metadata().member_ref(row).in_module(self)?;
        if reference.parent().is(Table::MethodDef) {
            return self.resolve_member(reference.parent(), context);
        }
        let named = self.resolve_named_owner(reference.token(), context)?;
        if named.is_array()
            && let Some(method) = named.find_array_method(reference.name(), reference.signature())
        {
            return Ok(Member::Method(method));
        }
        // A type variable may stand for a type that this module outlives.
        if !self.lifetime().may_refer_to(named.module().lifetime()) {
            return self.find_member(named, reference)?.member_of(named);
        }
        let arena = &self.lifetime().0.arena;
        let target =
            self.0.member_refs.get_or_load(arena, row, || Ok(arena.alloc(self.find_member(named, reference)?)))?;
        let owner = match named.ancestor_defined_by(target.definition)? {
            Some(owner) => owner,

            // An interface names a method of `Object`, or a type variable now stands for an unrelated type.
            None => return self.find_member(named, reference)?.member_of(named),
        };
        Ok(target.member_in(owner))
    }

    fn find_member(self, named: Type, reference: rows::MemberRef<'_, '_>) -> Result<MemberTarget> {
        let (name, signature) = (reference.name(), reference.signature());
        let is_field = signature.first() == Some(&kind::FIELD);
        let start = match named.definition() {
            Some(definition) => Some(definition),
            None => named.parent()?.and_then(Type::definition),
        };
        let object = self.system().object().definition().filter(|_| named.is_interface());
        let inherits = !matches!(name, ".ctor" | ".cctor");
        for definition in start.into_iter().flat_map(Definition::lineage).chain(object) {
            let matches = |declared: &[u8]| {
                let [own, inherited] = start.unwrap_or(definition).arguments_seen_from(definition)?;
                signatures_match(Side::new(self, signature, own), Side::new(definition.module, declared, inherited))
            };
            let found = if is_field {
                first_match(
                    definition.field_rows().filter(|it| it.is_named(name)).map(|it| (it.token(), it.signature())),
                    matches,
                )
            } else {
                first_match(
                    definition.method_rows().filter(|it| it.is_named(name)).map(|it| (it.token(), it.signature())),
                    matches,
                )
            };
            if let Some(token) = found? {
                return Ok(MemberTarget { definition, token });
            }
            if !inherits {
                break;
            }
        }
        Err(self.missing_member(named, name, signature))
    }

    #[cold]
    fn missing_member(self, named: Type, name: &str, signature: &[u8]) -> LoadError {
        let owner = crate::format::definition_name(named);
        if signature.first() == Some(&kind::FIELD) {
            return LoadError::new(LoadErrorKind::MissingField, format_args!("Field not found: '{owner}.{name}'."));
        }
        let method = crate::format::describe_reference(self, &format!("{owner}.{name}"), signature);
        LoadError::new(LoadErrorKind::MissingMethod, format_args!("Method not found: '{method}'."))
    }
}

fn first_match<'a>(
    candidates: impl Iterator<Item = (Token, &'a [u8])>,
    matches: impl Fn(&[u8]) -> Result<bool>,
) -> Result<Option<Token>> {
    for (token, signature) in candidates {
        if matches(signature)? {
            return Ok(Some(token));
        }
    }
    Ok(None)
}

impl MemberTarget {
    fn member_in(&self, owner: Type) -> Member {
        if self.token.is(Table::Field) {
            Member::Field(owner.field_at(self.token.row()))
        } else {
            Member::Method(owner.method_at(self.token.row()))
        }
    }

    fn member_of(&self, named: Type) -> Result<Member> {
        let owner = named.ancestor_defined_by(self.definition)?.map_or_else(|| self.definition.typical(), Ok)?;
        Ok(self.member_in(owner))
    }
}

impl Definition {
    /// The substitutions under which this type's signatures and an ancestor's can be compared: this
    /// type's own parameters, and the ancestor's arguments in their terms. Both are empty if none is needed.
    pub(crate) fn arguments_seen_from(&'static self, ancestor: &'static Self) -> Result<[&'static [Type]; 2]> {
        if self == ancestor || ancestor.generic_count == 0 {
            return Ok([&[], &[]]);
        }
        let typical = self.typical()?;
        Ok([typical.type_arguments(), typical.ancestor_defined_by(ancestor)?.map_or(&[], Type::type_arguments)])
    }
}
