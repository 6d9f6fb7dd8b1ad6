//! Arithmetic, logic and shifts (III.1.5), folded where both operands are integer constants.

use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, Op, Operand, Ty, UnaryOp};

use crate::importer::{BYREF, F32, F64, I32, I64, Importer, REF, Result};
use crate::stack::{Entry, Value};

fn fold(op: BinaryOp, ty: Scalar, left: i64, right: i64) -> Option<i64> {
    let count = right as u32 & (8 * ty.size() - 1);
    let unsigned = |value: i64| if ty == Scalar::I32 { u64::from(value as u32) } else { value as u64 };
    let result = match op {
        BinaryOp::Add => left.wrapping_add(right),
        BinaryOp::Subtract => left.wrapping_sub(right),
        BinaryOp::Multiply => left.wrapping_mul(right),
        BinaryOp::Divide if right > 0 => left / right,
        BinaryOp::Remainder if right > 0 => left % right,
        BinaryOp::DivideUnsigned => unsigned(left).checked_div(unsigned(right))? as i64,
        BinaryOp::And => left & right,
        BinaryOp::Or => left | right,
        BinaryOp::Xor => left ^ right,
        BinaryOp::ShiftLeft => left << count,
        BinaryOp::ShiftRight => left >> count,
        BinaryOp::ShiftRightUnsigned => (unsigned(left) >> count) as i64,
        _ => return None,
    };
    Some(if ty == Scalar::I32 { (result as i32).into() } else { result })
}

impl Importer<'_> {
    pub fn arithmetic(&mut self, op: BinaryOp) -> Result<()> {
        use BinaryOp::*;
        let [left, right] = self.pop_array()?;
        let result_type = match (left.ty, right.ty) {
            (I32, I32) => return self.integer_operation(op, Scalar::I32, I32, left, right),
            (F32 | F64, F32 | F64) => return self.float_operation(op, left, right),
            (I32 | I64, I32 | I64) => I64,
            (REF | BYREF, I32 | I64 | REF | BYREF) | (I32 | I64, REF | BYREF) => {
                let (left_points, right_points) = (matches!(left.ty, REF | BYREF), matches!(right.ty, REF | BYREF));
                match op {
                    Add | AddChecked | AddCheckedUnsigned if left_points != right_points => BYREF,
                    Subtract | SubtractChecked | SubtractCheckedUnsigned if !right_points => BYREF,
                    Subtract | SubtractChecked | SubtractCheckedUnsigned => I64,
                    _ if left.ty != REF && right.ty != REF => I64,
                    _ => return self.invalid("arithmetic on an object reference"),
                }
            }
            _ => return self.invalid("no arithmetic is defined on values of these types"),
        };
        let unsigned = matches!(op, AddCheckedUnsigned | SubtractCheckedUnsigned | MultiplyCheckedUnsigned);
        let (left, right) = (self.extend(left, unsigned)?, self.extend(right, unsigned)?);
        self.integer_operation(op, Scalar::I64, result_type, left, right)
    }

    /// Shifts and rotations.
    pub fn shift(&mut self, op: BinaryOp) -> Result<()> {
        let [value, count] = self.pop_array()?;
        let (ty, count) = (self.integer_type(value)?, self.coerce(count, I32)?);
        self.integer_operation(op, ty, Ty::Scalar(ty), value, count)
    }

    pub fn integer_type(&self, value: Entry) -> Result<Scalar> {
        match value.ty {
            I32 => Ok(Scalar::I32),
            I64 | BYREF => Ok(Scalar::I64),
            _ => self.invalid("an integer is expected"),
        }
    }

    pub fn integer_operation(&mut self, op: BinaryOp, ty: Scalar, result: Ty, left: Entry, right: Entry) -> Result<()> {
        use BinaryOp::*;
        if let (Value::Integer(left), Value::Integer(right)) = (left.value, right.value)
            && let Some(folded) = fold(op, ty, left, right)
        {
            self.push(result, Value::Integer(folded));
            return Ok(());
        }
        let neutral = matches!((op, right.value), (Add | Subtract, Value::Integer(0)) | (Multiply, Value::Integer(1)));
        if neutral && left.ty == result && !matches!(left.value, Value::FieldAddress { .. }) {
            self.stack.push(left);
            return Ok(());
        }
        let constant = |entry: Entry| if let Value::Integer(value) = entry.value { Some(value) } else { None };
        let (dividend, divisor) = (constant(left), constant(right));
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        if matches!(op, Divide | Remainder | DivideUnsigned | RemainderUnsigned) && divisor.is_none_or(|by| by == 0) {
            self.trap_if(Trap::DivideByZero, Condition::Equal, ty, [right, Operand::Const(0)]);
        }
        let least = if ty == Scalar::I32 { i32::MIN.into() } else { i64::MIN };
        if matches!(op, Divide | Remainder)
            && divisor.is_none_or(|by| by == -1)
            && dividend.is_none_or(|of| of == least)
        {
            let safe = self.skip_if(Condition::NotEqual, ty, right, Operand::Const(-1));
            let least = self.operand(Entry::integer(Ty::Scalar(ty), least))?;
            self.trap_if(Trap::Overflow, Condition::Equal, ty, [left, least]);
            self.place_label(safe);
        }
        self.push_op(result, |to| Op::Binary { op, ty, to, left, right });
        Ok(())
    }

    fn float_operation(&mut self, op: BinaryOp, left: Entry, right: Entry) -> Result<()> {
        let (scalar, remainder) = match (left.ty, right.ty) {
            (F32, F32) => (Scalar::F32, Helper::RemainderF32),
            _ => (Scalar::F64, Helper::RemainderF64),
        };
        let ty = Ty::Scalar(scalar);
        let (left, right) = (self.operand_as(left, ty)?, self.operand_as(right, ty)?);
        match op {
            BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide => {
                self.push_op(ty, |to| Op::Binary { op, ty: scalar, to, left, right });
            }
            BinaryOp::Remainder => {
                let result = self.call_helper_for(ty, remainder, &[(ty, left), (ty, right)]);
                self.push_slot(result);
            }
            _ => return self.invalid("this operation is only for integers"),
        }
        Ok(())
    }

    pub fn unary_operation(&mut self, op: UnaryOp) -> Result<()> {
        let value = self.pop()?;
        let ty = match value.ty {
            Ty::Scalar(float) if float.is_float() && op != UnaryOp::Not => float,
            _ => self.integer_type(value)?,
        };
        let folded = match (op, value.value) {
            (UnaryOp::Negate, Value::Integer(value)) => fold(BinaryOp::Subtract, ty, 0, value),
            (UnaryOp::Not, Value::Integer(value)) => Some(!value),
            _ => None,
        };
        if let Some(folded) = folded {
            self.push(Ty::Scalar(ty), Value::Integer(folded));
            return Ok(());
        }
        let from = self.operand(value)?;
        self.push_op(Ty::Scalar(ty), |to| Op::Unary { op, ty, to, from });
        Ok(())
    }

    /// `ckfinite`.
    pub fn check_finite(&mut self) -> Result<()> {
        let value = self.pop()?;
        let Ty::Scalar(ty @ (Scalar::F32 | Scalar::F64)) = value.ty else { return self.invalid("a float is expected") };
        let operand = self.operand(value)?;
        let magnitude = self.unary(UnaryOp::Abs, ty, operand);
        let infinity = self.operand(Entry { ty: value.ty, value: Value::Float(f64::INFINITY) })?;
        self.trap_if(Trap::NotFinite, Condition::AboveOrEqual, ty, [magnitude, infinity]);
        self.stack.push(Entry::operand(value.ty, operand));
        Ok(())
    }
}
