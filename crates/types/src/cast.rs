//! Assignment compatibility (I.8.7).

use cilica_metadata::ElementType;
use cilica_metadata::flags::generic_param;

use crate::{Known, Result, Type, TypeKind};

/// Variance can make a question depend on itself. One asked this deep is answered no.
const MAX_DEPTH: u32 = 64;

impl Type {
    /// Whether an object of this type, boxed if it is a value, is also a `target`.
    #[inline]
    pub fn can_cast_to(self, target: Self) -> Result<bool> {
        Ok(self == target || self.casts(target, 0)?)
    }

    /// The rule of `isinst`: as [`Type::can_cast_to`], and a boxed `T` is also a `Nullable<T>`.
    pub fn is_instance_of(self, target: Self) -> Result<bool> {
        Ok(target.nullable_argument() == Some(self) || self.can_cast_to(target)?)
    }

    /// Whether it is up to each object of this type, through `IDynamicInterfaceCastable`, to say if it is a `target`.
    pub fn decides_dynamically(self, target: Self) -> Result<bool> {
        Ok(target.is_interface() && self.is_dynamically_castable()? && !self.can_cast_to(target)?)
    }

    pub(crate) fn is_dynamically_castable(self) -> Result<bool> {
        let Some(class) = self.definition().filter(|_| !self.is_value_type()) else { return Ok(false) };
        Ok(class.interfaces(0)?.iter().any(|interface| interface.known == Some(Known::IDynamicInterfaceCastable)))
    }

    /// The rule of `unbox` for a box of this type: an enum is interchangeable with its underlying type.
    pub fn can_unbox_as(self, target: Self) -> bool {
        let element = self.underlying_element_type();
        self == target || (element.primitive_size().is_some() && element == target.underlying_element_type())
    }

    /// Whether only objects of this very type can be cast to it.
    pub fn has_no_subtypes(self) -> bool {
        match self.kind() {
            TypeKind::Named => self.is_sealed() && !self.is_variant() && !self.is_nullable(),
            TypeKind::Vector(element) | TypeKind::Array(element, _) => {
                let is_punned = element.underlying_element_type().primitive_size().is_some();
                self.kind() != TypeKind::Array(element, 1) && !is_punned && element.has_no_subtypes()
            }
            _ => false,
        }
    }

    fn casts(self, target: Self, depth: u32) -> Result<bool> {
        if self == target || depth > MAX_DEPTH {
            return Ok(self == target);
        }
        match (self.kind(), target.kind()) {
            (TypeKind::Parameter(parameter), _) => {
                let is_struct = parameter.attributes() & generic_param::NOT_NULLABLE_VALUE_TYPE != 0;
                if target.is(Known::Object) || (is_struct && target.is(Known::ValueType)) {
                    return Ok(true);
                }
                any(&parameter.constraints()?, |constraint| constraint.casts(target, depth + 1))
            }
            (TypeKind::Pointer(from), TypeKind::Pointer(to))
            | (TypeKind::Byref(from), TypeKind::Byref(to))
            | (TypeKind::Vector(from), TypeKind::Vector(to) | TypeKind::Array(to, 1)) => from.element_casts(to, depth),
            (TypeKind::Array(from, rank), TypeKind::Array(to, other)) => {
                Ok(rank == other && from.element_casts(to, depth)?)
            }
            (_, TypeKind::Named) if !self.is_type_desc() => self.casts_to_named(target, depth),
            _ => Ok(false),
        }
    }

    fn casts_to_named(self, target: Self, depth: u32) -> Result<bool> {
        if !target.is_interface() {
            let Some(ancestor) = self.ancestor_like(target)? else { return Ok(target.is(Known::Object)) };
            return ancestor.varies_to(target, depth);
        }
        if let (TypeKind::Vector(element), &[wanted]) = (self.kind(), target.type_arguments()) {
            return Ok(target.known().is_some_and(Known::is_vector_interface) && element.element_casts(wanted, depth)?);
        }
        Ok(self.varies_to(target, depth)? || self.has_interface_like(target, |it| it.varies_to(target, depth))?)
    }

    /// Whether it is `target`, or differs only as the variance of their common definition allows.
    fn varies_to(self, target: Self, depth: u32) -> Result<bool> {
        if self == target || !self.has_same_definition(target) || !self.is_variant() {
            return Ok(self == target);
        }
        let parameters = self.module().metadata().generic_params_of(self.token());
        for (parameter, (&from, &to)) in parameters.zip(self.type_arguments().iter().zip(target.type_arguments())) {
            let fits = from == to
                || match parameter.flags() & generic_param::VARIANCE_MASK {
                    generic_param::COVARIANT => from.reference_casts(to, depth)?,
                    generic_param::CONTRAVARIANT => to.reference_casts(from, depth)?,
                    _ => false,
                };
            if !fits {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Casts without boxing.
    fn reference_casts(self, target: Self, depth: u32) -> Result<bool> {
        let is_reference = match self.kind() {
            TypeKind::Parameter(parameter) => parameter.is_constrained_to_references()?,
            _ => self.is_reference_type(),
        };
        Ok(is_reference && self.casts(target, depth + 1)?)
    }

    /// Whether an array of this type may be seen as an array of `target`.
    fn element_casts(self, target: Self, depth: u32) -> Result<bool> {
        let element = signless(self.underlying_element_type());
        Ok(self == target
            || (element.primitive_size().is_some() && element == signless(target.underlying_element_type()))
            || self.reference_casts(target, depth)?)
    }
}

fn signless(element: ElementType) -> ElementType {
    match element {
        ElementType::U1 => ElementType::I1,
        ElementType::U2 => ElementType::I2,
        ElementType::U4 => ElementType::I4,
        ElementType::U8 => ElementType::I8,
        ElementType::U => ElementType::I,
        other => other,
    }
}

fn any(types: &[Type], test: impl Fn(Type) -> Result<bool>) -> Result<bool> {
    for &ty in types {
        if test(ty)? {
            return Ok(true);
        }
    }
    Ok(false)
}
