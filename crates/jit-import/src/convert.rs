//! The `conv` instructions.

use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Condition, Conversion, Op, Operand, Ty};
use cilica_metadata::Opcode;

use crate::importer::{BYREF, F32, F64, I32, I64, Importer, REF, Result};
use crate::stack::{Entry, Value};

/// An integer type as `conv` names it.
#[derive(Clone, Copy)]
pub(crate) struct Integer {
    pub scalar: Scalar,
    pub unsigned: bool,
}

impl Integer {
    pub const I8: Self = Self { scalar: Scalar::I8, unsigned: false };
    pub const U8: Self = Self { scalar: Scalar::U8, unsigned: true };
    pub const I16: Self = Self { scalar: Scalar::I16, unsigned: false };
    pub const U16: Self = Self { scalar: Scalar::U16, unsigned: true };
    pub const I32: Self = Self { scalar: Scalar::I32, unsigned: false };
    pub const U32: Self = Self { scalar: Scalar::I32, unsigned: true };
    pub const I64: Self = Self { scalar: Scalar::I64, unsigned: false };
    pub const U64: Self = Self { scalar: Scalar::I64, unsigned: true };

    /// The least and the greatest value.
    pub const fn range(self) -> (i128, i128) {
        let values = 1 << (8 * self.scalar.size());
        if self.unsigned { (0, values - 1) } else { (-values / 2, values / 2 - 1) }
    }
}

const fn truncated(value: i64, to: Scalar) -> i64 {
    match to {
        Scalar::I8 => value as i8 as i64,
        Scalar::U8 => value as u8 as i64,
        Scalar::I16 => value as i16 as i64,
        Scalar::U16 => value as u16 as i64,
        Scalar::I32 => value as i32 as i64,
        _ => value,
    }
}

impl Importer<'_> {
    /// Widens an int32; leaves anything else as it is.
    pub fn extend(&mut self, entry: Entry, unsigned: bool) -> Result<Entry> {
        if entry.ty != I32 {
            return Ok(entry);
        }
        if let Value::Integer(value) = entry.value {
            return Ok(Entry::integer(I64, if unsigned { (value as u32).into() } else { value }));
        }
        let conversion = if unsigned { Conversion::ZeroExtend } else { Conversion::SignExtend };
        let from = self.operand(entry)?;
        Ok(Entry::slot(I64, self.conversion(conversion, I64, from)))
    }

    pub fn narrow(&mut self, entry: Entry, to: Scalar) -> Result<Entry> {
        match entry.value {
            Value::Integer(value) => return Ok(Entry::integer(I32, truncated(value, to))),
            _ if entry.ty == I32 && to == Scalar::I32 => return Ok(entry),
            Value::Test(_) => return Ok(entry),
            Value::Slot(slot) if self.body.slot_type(slot) == Ty::Scalar(to) => return Ok(entry),
            _ => {}
        }
        let from = self.operand(entry)?;
        Ok(Entry::slot(I32, self.conversion(Conversion::Narrow(to), I32, from)))
    }

    pub fn float_to_float(&mut self, entry: Entry, to: Ty) -> Result<Entry> {
        match entry.value {
            _ if entry.ty == to => Ok(entry),
            Value::Float(value) => Ok(Entry { ty: to, value: Value::Float((value as f32).into()) }),
            _ => {
                let from = self.operand(entry)?;
                Ok(Entry::slot(to, self.conversion(Conversion::FloatToFloat, to, from)))
            }
        }
    }

    /// A float saturates to int32 on its way to a small type, and is then truncated, as on stock.
    pub fn integer_from(&mut self, entry: Entry, to: Integer) -> Result<Entry> {
        match entry.ty {
            F32 | F64 => {
                let wide = to.scalar.widened();
                let conversion =
                    Conversion::FloatToInteger { to: wide, unsigned: to.unsigned && !to.scalar.is_small() };
                let from = self.operand(entry)?;
                let result = self.conversion(conversion, Ty::Scalar(wide), from);
                self.integer_from(Entry::slot(Ty::Scalar(wide), result), to)
            }
            Ty::Struct(_) => self.invalid("a struct is converted to a number"),
            _ if to.scalar != Scalar::I64 => self.narrow(entry, to.scalar),
            I32 => self.extend(entry, to.unsigned),
            _ => self.retype_word(entry, I64),
        }
    }

    pub fn convert(&mut self, to: Integer) -> Result<()> {
        let value = self.pop()?;
        let result = self.integer_from(value, to)?;
        self.stack.push(result);
        Ok(())
    }

    pub fn convert_checked(&mut self, to: Integer, from_unsigned: bool) -> Result<()> {
        let value = self.pop()?;
        let operand = self.operand(value)?;
        let mut value = Entry::operand(value.ty, operand);
        match value.ty {
            F32 | F64 => self.check_float_range(value, to)?,
            I32 | I64 | REF | BYREF => {
                let scalar = if value.ty == I32 { Scalar::I32 } else { Scalar::I64 };
                self.check_integer_range(operand, Integer { scalar, unsigned: from_unsigned }, to)?;
                if to.scalar == Scalar::I64 {
                    value = self.extend(value, from_unsigned || to.unsigned)?;
                }
            }
            _ => {}
        }
        let result = self.integer_from(value, to)?;
        self.stack.push(result);
        Ok(())
    }

    fn check_integer_range(&mut self, value: Operand, from: Integer, to: Integer) -> Result<()> {
        let ((from_least, from_greatest), (least, greatest)) = (from.range(), to.range());
        let mut check = |condition, bound: i128| {
            let bound = self.operand(Entry::integer(Ty::Scalar(from.scalar), truncated(bound as i64, from.scalar)))?;
            self.trap_if(Trap::Overflow, condition, from.scalar, [value, bound]);
            Ok(())
        };
        if greatest < from_greatest && (from.unsigned || to.unsigned) {
            check(Condition::Above, greatest)
        } else if greatest < from_greatest {
            check(Condition::Greater, greatest).and_then(|()| check(Condition::Less, least))
        } else if least > from_least {
            check(Condition::Less, least)
        } else {
            Ok(())
        }
    }

    fn check_float_range(&mut self, value: Entry, to: Integer) -> Result<()> {
        let value = self.operand_as(value, F64)?;
        let (least, greatest) = to.range();
        // One less than the least int64 is no double, but no double lies between the two either.
        let too_low = if least == i64::MIN.into() { Condition::Below } else { Condition::BelowOrEqual };
        for (condition, bound) in [(too_low, least - 1), (Condition::AboveOrEqual, greatest + 1)] {
            let bound = self.operand(Entry { ty: F64, value: Value::Float(bound as f64) })?;
            self.trap_if(Trap::Overflow, condition, Scalar::F64, [value, bound]);
        }
        Ok(())
    }

    pub fn convert_to_float(&mut self, to: Ty, unsigned: bool) -> Result<()> {
        let value = self.pop()?;
        if matches!(value.ty, F32 | F64) {
            let result = self.float_to_float(value, to)?;
            self.stack.push(result);
            return Ok(());
        }
        let conversion = Conversion::IntegerToFloat { from: self.integer_type(value)?, unsigned };
        let from = Operand::Slot(self.slot_of(value)?);
        self.push_op(to, |to| Op::Convert { conversion, to, from });
        Ok(())
    }

    /// `conv.r.un` has no width of its own. Going through a double would round twice.
    pub fn convert_unsigned_to_float(&mut self) -> Result<()> {
        self.convert_to_float(if self.peek() == Some(Opcode::ConvR4) { F32 } else { F64 }, true)
    }
}
