//! Comparisons. Each yields a constant or a lazy test, which a branch takes over as it is.

use cilica_abi::value::Scalar;
use cilica_jit_api::facts::Category;
use cilica_jit_api::slot_ir::{Comparison, Condition, Operand, Ty};

use crate::importer::{BYREF, F32, F64, I32, I64, Importer, REF, Result};
use crate::stack::{Entry, Value};

pub(crate) fn truth(value: bool) -> Entry {
    Entry::integer(I32, value.into())
}

pub(crate) fn test(condition: Condition, ty: Scalar, left: Operand, right: Operand) -> Entry {
    Entry { ty: I32, value: Value::Test(Comparison { condition, ty, left, right }) }
}

/// Sign extension keeps both orders, so this serves both widths.
fn holds(condition: Condition, left: i64, right: i64) -> bool {
    let (signed, unsigned) = (left.cmp(&right), (left as u64).cmp(&(right as u64)));
    match condition {
        Condition::Equal => signed.is_eq(),
        Condition::NotEqual => signed.is_ne(),
        Condition::Less => signed.is_lt(),
        Condition::LessOrEqual => signed.is_le(),
        Condition::Greater => signed.is_gt(),
        Condition::GreaterOrEqual => signed.is_ge(),
        Condition::Below => unsigned.is_lt(),
        Condition::BelowOrEqual => unsigned.is_le(),
        Condition::Above => unsigned.is_gt(),
        Condition::AboveOrEqual => unsigned.is_ge(),
    }
}

impl Importer<'_> {
    /// `ceq` and its kin.
    pub fn push_comparison(&mut self, condition: Condition) -> Result<()> {
        let [left, right] = self.pop_array()?;
        let result = self.compare(condition, left, right, false)?;
        self.stack.push(result);
        Ok(())
    }

    pub fn compare_and_branch(&mut self, condition: Condition, target: u32) -> Result<()> {
        use Condition::*;
        let [left, right] = self.pop_array()?;
        let unsigned = matches!(condition, NotEqual | Below | BelowOrEqual | Above | AboveOrEqual);
        let result = self.compare(condition, left, right, unsigned)?;
        self.branch(result, target)
    }

    /// `brtrue` and `brfalse`.
    pub fn test_and_branch(&mut self, condition: Condition, target: u32) -> Result<()> {
        let value = self.pop()?;
        let result = self.compare_with_zero(condition, value)?;
        self.branch(result, target)
    }

    pub fn compare_with_zero(&mut self, condition: Condition, value: Entry) -> Result<Entry> {
        if !matches!(value.ty, I32 | I64 | REF | BYREF) {
            return self.invalid("a float or struct is tested for zero");
        }
        self.compare(condition, value, Entry::integer(value.ty, 0), false)
    }

    pub fn test_of(&mut self, value: Entry) -> Result<Comparison> {
        match value.value {
            Value::Test(test) => Ok(test),
            _ => {
                let left = self.operand(value)?;
                Ok(Comparison { condition: Condition::NotEqual, ty: Scalar::I32, left, right: Operand::Const(0) })
            }
        }
    }

    /// `zero_extend` says how an int32 meets a native integer.
    pub fn compare(&mut self, condition: Condition, left: Entry, right: Entry, zero_extend: bool) -> Result<Entry> {
        let (ty, left, right) = match (left.ty, right.ty) {
            (I32, I32) => (Scalar::I32, left, right),
            (REF, REF) => (Scalar::Ref, left, right),
            (I64, I64) => (Scalar::I64, left, right),
            (I32 | I64 | REF | BYREF, I32 | I64 | REF | BYREF) => {
                let ty = if [left.ty, right.ty].iter().all(|&ty| ty == I32 || ty == I64) {
                    Scalar::I64
                } else {
                    Scalar::Byref
                };
                (ty, self.extend(left, zero_extend)?, self.extend(right, zero_extend)?)
            }
            (F32, F32) => (Scalar::F32, left, right),
            (F32 | F64, F32 | F64) => (Scalar::F64, self.coerce(left, F64)?, self.coerce(right, F64)?),
            _ => return self.invalid("values of these types cannot be compared"),
        };
        let (condition, left, right) = match (left.value, right.value) {
            (Value::Integer(left), Value::Integer(right)) => return Ok(truth(holds(condition, left, right))),
            (Value::Integer(_), _) => (condition.swapped(), right, left),
            _ => (condition, left, right),
        };
        let condition = match (condition, right.value) {
            (Condition::Above, Value::Integer(0)) => Condition::NotEqual,
            (Condition::BelowOrEqual, Value::Integer(0)) => Condition::Equal,
            _ => condition,
        };
        if right.value == Value::Integer(0) && matches!(condition, Condition::Equal | Condition::NotEqual) {
            let negate = condition == Condition::Equal;
            match left.value {
                _ if left.is_never_null() => return Ok(truth(!negate)),
                Value::Test(inner) if negate => {
                    return Ok(test(inner.condition.negated(inner.ty.is_float()), inner.ty, inner.left, inner.right));
                }
                Value::Test(_) => return Ok(left),
                Value::Boxed { ty, value } if ty.category == Category::Nullable => {
                    let has_value = self.load_part(Ty::Scalar(Scalar::U8), value, 0);
                    return Ok(test(condition, Scalar::I32, Operand::Slot(has_value), Operand::Const(0)));
                }
                _ => {}
            }
        }
        Ok(test(condition, ty, self.operand(left)?, self.operand(right)?))
    }
}
