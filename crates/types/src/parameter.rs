//! Generic parameters as types, and whether arguments satisfy their constraints.

use cilica_metadata::flags::{access, generic_param};
use cilica_metadata::{Table, Token, rows};

use crate::{Context, InModule, Known, LoadError, Member, Method, Module, Result, Type, TypeKind, TypeList};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// Packed, so that a `TypeKind` is two words.
#[repr(C, packed(4))]
pub struct GenericParameter {
    pub(crate) module: Module,
    row: u32,
}

impl GenericParameter {
    fn metadata_row(self) -> Option<rows::GenericParam<'static, 'static>> {
        self.module.metadata().generic_param(self.row).ok()
    }

    pub fn module(self) -> Module {
        self.module
    }

    pub fn token(self) -> Token {
        Token::new(Table::GenericParam, self.row)
    }

    pub fn name(self) -> &'static str {
        self.metadata_row().map_or("", |row| row.name())
    }

    pub fn index(self) -> u32 {
        self.metadata_row().map_or(0, |row| row.number().into())
    }

    /// See [`generic_param`].
    pub fn attributes(self) -> u16 {
        self.metadata_row().map_or(0, |row| row.flags())
    }

    fn owner_token(self) -> Token {
        self.metadata_row().map_or(Token::INVALID, |row| row.owner())
    }

    pub fn belongs_to_method(self) -> bool {
        self.owner_token().is(Table::MethodDef)
    }

    /// The generic type or method definition that declares it.
    pub fn owner(self) -> Result<Member> {
        self.module.resolve_member(self.owner_token(), Context::EMPTY)
    }

    /// The types that an argument must be castable to, in terms of the owner's parameters.
    pub fn constraints(self) -> Result<Vec<Type>> {
        self.constraints_in(match self.owner()? {
            Member::Method(method) => method.context(),
            Member::Type(ty) => ty.context(),
            Member::Field(_) => Context::EMPTY,
        })
    }

    fn constraints_in(self, context: Context<'_>) -> Result<Vec<Type>> {
        let rows = self.module.metadata().constraints_of(self.token());
        rows.map(|row| self.module.resolve_type(row.constraint(), context)).collect()
    }

    /// Whether every argument that it can have is a reference type.
    pub fn is_constrained_to_references(self) -> Result<bool> {
        Ok(self.attributes() & generic_param::REFERENCE_TYPE != 0
            || self.implied_constraints()?.iter().any(|ty| {
                ty.is_reference_type()
                    && !ty.is_interface()
                    && !matches!(ty.known(), Some(Known::Object | Known::ValueType | Known::Enum))
            }))
    }

    /// Its constraints, and those of the parameters among them.
    pub(crate) fn implied_constraints(self) -> Result<Vec<Type>> {
        let mut all = self.constraints()?;
        let mut next = 0;
        while let Some(&constraint) = all.get(next) {
            if let TypeKind::Parameter(parameter) = constraint.kind() {
                let new: Vec<_> = parameter.constraints()?.into_iter().filter(|ty| !all.contains(ty)).collect();
                all.extend(new);
            }
            next += 1;
        }
        Ok(all)
    }

    /// Whether `argument` meets the constraints, whose own type variables `context` gives.
    pub fn accepts(self, argument: Type, context: Context<'_>) -> Result<bool> {
        let offered = special_constraints_met(argument)?;
        let special =
            generic_param::REFERENCE_TYPE | generic_param::NOT_NULLABLE_VALUE_TYPE | generic_param::DEFAULT_CONSTRUCTOR;
        if self.attributes() & special & !offered != 0
            || offered & !self.attributes() & generic_param::ALLOW_BYREF_LIKE != 0
        {
            return Ok(false);
        }
        for constraint in self.constraints_in(context)? {
            if !argument.can_cast_to(constraint)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The constraint flags that a type meets, and `ALLOW_BYREF_LIKE` if it needs that allowance.
fn special_constraints_met(ty: Type) -> Result<u16> {
    let flag = |holds: bool, flag: u16| if holds { flag } else { 0 };
    if let TypeKind::Parameter(parameter) = ty.kind() {
        let own = parameter.attributes();
        return Ok(own
            | flag(parameter.is_constrained_to_references()?, generic_param::REFERENCE_TYPE)
            | flag(own & generic_param::NOT_NULLABLE_VALUE_TYPE != 0, generic_param::DEFAULT_CONSTRUCTOR));
    }
    let constructible = match ty.default_constructor() {
        Some(constructor) => constructor.attributes() & access::MASK == access::PUBLIC && !ty.is_abstract(),
        None => ty.is_value_type(),
    };
    Ok(flag(ty.is_reference_type(), generic_param::REFERENCE_TYPE)
        | flag(ty.is_value_type() && !ty.is_nullable(), generic_param::NOT_NULLABLE_VALUE_TYPE)
        | flag(constructible, generic_param::DEFAULT_CONSTRUCTOR)
        | flag(ty.is_byref_like(), generic_param::ALLOW_BYREF_LIKE))
}

impl Module {
    /// The type that a GenericParam row stands for.
    pub(crate) fn generic_parameter(self, row: u32) -> Result<Type> {
        let load = || {
            self.metadata().generic_param(row).in_module(self)?;
            Ok(self.system().unnamed_type(TypeKind::Parameter(GenericParameter { module: self, row })).0)
        };
        self.0.generic_params.get_or_load(&self.lifetime().0.arena, row, load).map(Type)
    }

    /// Of a TypeDef or MethodDef.
    pub(crate) fn generic_parameters(self, owner: Token) -> Result<TypeList> {
        self.metadata().generic_params_of(owner).map(|row| self.generic_parameter(row.row())).collect()
    }

    /// Whether `arguments` are the parameters of a TypeDef or MethodDef, in order.
    pub(crate) fn are_own_parameters(self, owner: Token, arguments: &[Type]) -> bool {
        arguments.iter().zip(0..).all(|(argument, index)| {
            matches!(argument.kind(), TypeKind::Parameter(it)
                if it.module() == self && it.owner_token() == owner && it.index() == index)
        })
    }

    /// The position of the first argument that its parameter does not accept, and that parameter.
    fn find_violation(
        self,
        owner: Token,
        arguments: &[Type],
        context: Context<'_>,
    ) -> Result<Option<(usize, GenericParameter)>> {
        for (index, (row, &argument)) in self.metadata().generic_params_of(owner).zip(arguments).enumerate() {
            let parameter = GenericParameter { module: self, row: row.row() };
            if !argument.contains_stand_ins() && !parameter.accepts(argument, context)? {
                return Ok(Some((index, parameter)));
            }
        }
        Ok(None)
    }
}

impl Type {
    /// Fails with `TypeLoad` if a type argument breaks a constraint. Loading does not check this.
    pub fn check_constraints(self) -> Result<()> {
        let arguments = self.type_arguments();
        let Some((index, parameter)) = self.module().find_violation(self.token(), arguments, self.context())? else {
            return Ok(());
        };
        let message = format_args!(
            "GenericArguments[{index}], '{}', on '{}' violates the constraint of type parameter '{}'.",
            arguments[index],
            self.generic_definition()?,
            parameter.name()
        );
        Err(LoadError::new(crate::LoadErrorKind::TypeLoad, message))
    }
}

impl Method {
    /// The first of the method's own type arguments that breaks a constraint, with its parameter.
    pub fn constraint_violation(self) -> Result<Option<(Type, GenericParameter)>> {
        let arguments = self.type_arguments();
        let violation = self.module().find_violation(self.token(), arguments, self.context())?;
        Ok(violation.map(|(index, parameter)| (arguments[index], parameter)))
    }
}
