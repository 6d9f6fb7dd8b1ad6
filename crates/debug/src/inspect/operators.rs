//! Unary and binary operators, on values that have been evaluated.

use cilica_types::{ElementType, Known, Type};

use super::calls::methods_of;
use super::convert::kind_of;
use super::number::{Number, compares, is_real, promoted};
use super::{Held, Inspector, Value, is_scalar};
use crate::names::type_name;
use crate::{Place, Result};

const BINARY: [(&str, &str); 17] = [
    ("+", "op_Addition"),
    ("-", "op_Subtraction"),
    ("*", "op_Multiply"),
    ("/", "op_Division"),
    ("%", "op_Modulus"),
    ("&", "op_BitwiseAnd"),
    ("|", "op_BitwiseOr"),
    ("^", "op_ExclusiveOr"),
    ("<<", "op_LeftShift"),
    (">>", "op_RightShift"),
    (">>>", "op_UnsignedRightShift"),
    ("==", "op_Equality"),
    ("!=", "op_Inequality"),
    ("<", "op_LessThan"),
    ("<=", "op_LessThanOrEqual"),
    (">", "op_GreaterThan"),
    (">=", "op_GreaterThanOrEqual"),
];
const UNARY: [(&str, &str); 4] =
    [("-", "op_UnaryNegation"), ("+", "op_UnaryPlus"), ("!", "op_LogicalNot"), ("~", "op_OnesComplement")];

impl Inspector<'_> {
    fn number(&self, value: &Value, as_kind: ElementType) -> Result<Number> {
        Ok(Number::of(as_kind, Number::of(kind_of(value.ty), self.bits(value)?).bits(as_kind)))
    }

    fn declared_operator(
        &mut self,
        names: &[(&str, &str)],
        operator: &str,
        operands: &[Value],
    ) -> Result<Option<Value>> {
        let name = names.iter().find(|name| name.0 == operator).map_or("", |name| name.1);
        let methods: Vec<_> = operands.iter().flat_map(|operand| methods_of(operand.ty, name)).collect();
        self.choose(&methods, operands, &[])?.map(|(method, operands)| self.invoke(method, None, &operands)).transpose()
    }

    pub(super) fn unary(&mut self, operator: &str, operand: &Value) -> Result<Value> {
        let operand = self.concrete(operand)?;
        let (ty, kind) = (operand.ty, kind_of(operand.ty));
        let refusal = || format!("`{operator}` does not apply to {}", type_name(ty)).into();
        match operator {
            _ if operand.is_null() => Ok(operand),
            "*" => {
                let referent = ty.element().filter(|it| ty.is_pointer() && !it.is_void()).ok_or_else(refusal)?;
                let place = Place { is_doubtful: true, ..Place::fixed(self.bits(&operand)? as usize) };
                Ok(Value { ty: referent, held: Held::Stored(place) })
            }
            "^" => {
                let index = self.thread.types().corelib_type("System", "Index")?;
                self.construct(index, &[operand, self.boolean(true)])
            }
            _ if !is_scalar(ty) => self.declared_operator(&UNARY, operator, &[operand])?.ok_or_else(refusal),
            "!" if kind == ElementType::Boolean => Ok(self.boolean(self.bits(&operand)? == 0)),
            "~" if ty.is_enum() => {
                Ok(Value { ty, held: Held::Bits(Number::Whole((!self.bits(&operand)?).into()).bits(kind)) })
            }
            _ => {
                let kind = promoted(kind, if operator == "-" { ElementType::I4 } else { kind }).ok_or_else(refusal)?;
                let result = match (operator, self.number(&operand, kind)?) {
                    ("+", number) => number,
                    ("-", Number::Whole(whole)) => Number::Whole(-whole),
                    ("-", Number::Real(real)) => Number::Real(-real),
                    ("~", Number::Whole(whole)) => Number::Whole(!whole),
                    _ => return Err(refusal()),
                };
                Ok(self.primitive(kind, result.bits(kind)))
            }
        }
    }

    pub(super) fn binary(&mut self, operator: &str, declared: [&Value; 2]) -> Result<Value> {
        let (left, right) = (self.concrete(declared[0])?, self.concrete(declared[1])?);
        let refusal =
            || format!("`{operator}` does not apply to {} and {}", type_name(left.ty), type_name(right.ty)).into();
        let is_equality = matches!(operator, "==" | "!=");
        let equal_if = |this: &Self, are_equal: bool| Ok(this.boolean(are_equal == (operator == "==")));
        if operator == "+" && [left.ty, right.ty, declared[0].ty, declared[1].ty].iter().any(|ty| ty.is(Known::String))
        {
            let chars = [self.chars_of_any(&left)?, self.chars_of_any(&right)?].concat();
            return self.string(&chars);
        }
        if left.is_null() || right.is_null() {
            return match compares(operator, None) {
                _ if is_equality => equal_if(self, left.is_null() && right.is_null()),
                Some(_) => Ok(self.boolean(false)),
                None => Ok(self.null()),
            };
        }
        if is_scalar(left.ty) && is_scalar(right.ty) {
            return self.arithmetic(operator, &left, &right)?.ok_or_else(refusal);
        }
        if is_equality
            && let (Some(left), Some(right)) = (self.chars(&left, usize::MAX)?, self.chars(&right, usize::MAX)?)
        {
            return equal_if(self, left == right);
        }
        match (
            self.declared_operator(&BINARY, operator, &[left.clone(), right.clone()])?,
            left.object(),
            right.object(),
        ) {
            (Some(result), ..) => Ok(result),
            (None, Some(left), Some(right)) if is_equality => equal_if(self, left.address() == right.address()),
            _ => Err(refusal()),
        }
    }

    fn arithmetic(&self, operator: &str, left: &Value, right: &Value) -> Result<Option<Value>> {
        use ElementType::{Boolean, I4, U8};
        let (left_kind, right_kind) = (kind_of(left.ty), kind_of(right.ty));
        let is_shift = matches!(operator, "<<" | ">>" | ">>>");
        let is_natural = |value| self.number(value, kind_of(value.ty)).is_ok_and(|number| number.fits(U8));
        let kind = match (left_kind, right_kind) {
            (Boolean, Boolean) => ["==", "!=", "&", "|", "^"].contains(&operator).then_some(Boolean),
            (Boolean, _) | (_, Boolean) => None,
            _ if is_shift => promoted(left_kind, left_kind).filter(|_| !is_real(right_kind)),
            _ => promoted(left_kind, right_kind).or((is_natural(left) && is_natural(right)).then_some(U8)),
        };
        let Some(kind) = kind else { return Ok(None) };
        let (first, second) = (self.number(left, kind)?, self.number(right, if is_shift { I4 } else { kind })?);
        if let Some(truth) = compares(operator, first.order(second)) {
            return Ok(Some(self.boolean(truth)));
        }
        let stride = |pointer: Type| {
            Ok::<_, crate::Failure>(pointer.element().filter(|it| !it.is_void()).map_or(Ok(1), Type::size)?)
        };
        let second = match left.ty.is_pointer() && !right.ty.is_pointer() {
            true => second.apply("*", Number::Whole(stride(left.ty)?.into()), kind)?,
            false => second,
        };
        let result = first.apply(operator, second, kind)?;
        let is_distance = operator == "-" && left.ty == right.ty;
        let kept = [left.ty, right.ty].into_iter().find(|ty| !ty.is_primitive() && !is_distance);
        let ty = kept.unwrap_or(self.thread.types().primitive(kind));
        Ok(Some(Value { ty, held: Held::Bits(result.bits(kind_of(ty))) }))
    }

    /// What the value adds to a string.
    pub(super) fn chars_of_any(&mut self, value: &Value) -> Result<Vec<u16>> {
        let value = self.concrete(value)?;
        let text = if value.is_null() || value.ty.is(Known::String) {
            value
        } else {
            self.call_named(&value, "ToString", &[])?
        };
        Ok(self.chars(&text, usize::MAX)?.unwrap_or_default())
    }
}
