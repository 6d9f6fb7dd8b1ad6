//! C#'s conversions. Since the values are there to see, a conversion that suits this very value counts as implicit too,
//! but as worse than any that the compiler would make.

use cilica_types::{ElementType, Known, Method, Type};

use super::number::{Number, is_real, widening};
use super::{Held, Inspector, Value, Variable, is_scalar};
use crate::Result;
use crate::names::type_name;

enum Conversion {
    Identity,
    Numeric,
    /// Or boxing.
    Reference,
    ToNullable(Type),
    /// Out of a box or a `Nullable<T>`, and then on.
    Unwrap,
    Operator(Method),
}

/// The lower, the better an overload fits.
pub(super) type Cost = u32;
const TO_BASE: Cost = 20;
const BY_OPERATOR: Cost = 40;
pub(super) const BY_VALUE: Cost = 100;

pub(super) fn kind_of(ty: Type) -> ElementType {
    if ty.is_pointer() { ElementType::U } else { ty.underlying_element_type() }
}

impl Inspector<'_> {
    pub(super) fn cost(&self, value: &Value, to: Type) -> Option<Cost> {
        self.classify(value, to, false).map(|(cost, _)| cost)
    }

    fn classify(&self, value: &Value, to: Type, is_explicit: bool) -> Option<(Cost, Conversion)> {
        self.standard(value, to, is_explicit).or_else(|| {
            let value = self.concrete(value).ok().filter(|value| !value.is_null() && !to.is_byref_like())?;
            let names = ["op_Implicit", "op_Explicit"].into_iter().take(1 + usize::from(is_explicit));
            let operators = names.flat_map(|name| value.ty.methods_named(name).chain(to.methods_named(name)));
            let cost = |method: Method| match method.signature().ok()? {
                &cilica_types::Signature { params: &[from], ret, .. } if ret == to => {
                    Some(self.standard(&value, from, false)?.0)
                }
                _ => None,
            };
            let (cost, method) = operators.filter_map(|it| Some((cost(it)?, it))).min_by_key(|it| it.0)?;
            Some((BY_OPERATOR + cost, Conversion::Operator(method)))
        })
    }

    fn standard(&self, value: &Value, to: Type, is_explicit: bool) -> Option<(Cost, Conversion)> {
        let (from, concrete) = (value.ty, self.concrete(value).ok()?);
        let can_cast =
            |from: Type| !from.is_pointer() && !from.is_byref_like() && from.can_cast_to(to).unwrap_or(false);
        Some(match to.nullable_argument() {
            _ if from == to => (0, Conversion::Identity),
            Some(inner) if concrete.is_null() => (TO_BASE, Conversion::ToNullable(inner)),
            Some(inner) => (self.classify(&concrete, inner, is_explicit)?.0 + 1, Conversion::ToNullable(inner)),
            None if to.is_reference_type() && (can_cast(from) || concrete.is_null() && from.is(Known::Object)) => {
                (TO_BASE + Cost::from(to.is(Known::Object)) + Cost::from(!to.is_sealed()), Conversion::Reference)
            }
            None if to.is_reference_type() && (can_cast(concrete.ty) || concrete.is_null() && is_explicit) => {
                (BY_VALUE, Conversion::Reference)
            }
            None if concrete.is_null() => return None,
            None if concrete.ty != from => {
                (BY_VALUE + self.standard(&concrete, to, is_explicit)?.0, Conversion::Unwrap)
            }
            None if is_scalar(from) && is_scalar(to) && !from.is(Known::Boolean) && !to.is(Known::Boolean) => {
                let number = Number::of(kind_of(from), self.bits(value).ok()?);
                let are_plain = from.is_primitive() && to.is_primitive();
                let suits = are_plain && !is_real(kind_of(to)) && number.fits(kind_of(to))
                    || to.is_enum() && from.is_primitive() && number == Number::Whole(0);
                let cost = widening(kind_of(from), kind_of(to)).filter(|_| are_plain).map(|rank| 1 + rank);
                (cost.or((suits || is_explicit).then_some(BY_VALUE))?, Conversion::Numeric)
            }
            None => return None,
        })
    }

    /// The result has been read, and is of the type `to`.
    pub(super) fn convert(&mut self, value: &Value, to: Type, is_explicit: bool) -> Result<Value> {
        let concrete = self.concrete(value)?;
        let Some((_, conversion)) = self.classify(value, to, is_explicit) else {
            let from = if concrete.is_null() { "null".to_owned() } else { type_name(concrete.ty) };
            return Err(format!("{from} cannot be converted to {}", type_name(to)).into());
        };
        let held = match conversion {
            Conversion::Identity => return self.load(value),
            Conversion::Unwrap => return self.convert(&concrete, to, is_explicit),
            Conversion::Operator(method) => return self.invoke(method, None, &[concrete]),
            Conversion::Numeric => Held::Bits(Number::of(kind_of(value.ty), self.bits(value)?).bits(kind_of(to))),
            Conversion::Reference => Held::Object(self.boxed(value)?),
            Conversion::ToNullable(inner) => {
                let nullable = self.default_of(to)?;
                if !concrete.is_null() {
                    let parts =
                        [("value", self.convert(&concrete, inner, is_explicit)?), ("hasValue", self.boolean(true))];
                    for (name, part) in parts {
                        self.assign(&Variable::Value(self.field(&nullable, name)?), &part)?;
                    }
                }
                nullable.held
            }
        };
        Ok(Value { ty: to, held })
    }

    pub(super) fn is_instance(&self, value: &Value, of: Type) -> Result<bool> {
        let (value, of) = (self.concrete(value)?, of.nullable_argument().unwrap_or(of));
        Ok(!value.is_null() && (value.ty == of || of.is_reference_type() && value.ty.can_cast_to(of)?))
    }

    pub fn truth(&mut self, value: &Value) -> Result<bool> {
        let truth = self.convert(value, self.thread.types().primitive(ElementType::Boolean), false)?;
        Ok(self.bits(&truth)? != 0)
    }
}
