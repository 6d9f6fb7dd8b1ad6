//! Constants, arithmetic, comparisons and conversions: the tables of III.1.5.

use cilica_metadata::Opcode;

use crate::checker::{Checker, Step};
use crate::value::Kind;
use crate::{Rule, Severity};

fn conversion_result(opcode: Opcode) -> Option<Kind> {
    let target = opcode.name().strip_prefix("conv.")?;
    let target = target.strip_prefix("ovf.").unwrap_or(target);
    Some(match target.strip_suffix(".un").unwrap_or(target) {
        "r" | "r4" | "r8" => Kind::Float,
        "i8" | "u8" => Kind::Int64,
        "i" | "u" => Kind::NativeInt,
        _ => Kind::Int32,
    })
}

/// The result of an operation on two numbers.
fn common_number(left: Kind, right: Kind) -> Option<Kind> {
    match (left, right) {
        (Kind::Int32, Kind::NativeInt) | (Kind::NativeInt, Kind::Int32) => Some(Kind::NativeInt),
        _ => Some(left).filter(|_| left == right && left.is_number()),
    }
}

impl Checker<'_> {
    pub fn check_arithmetic(&mut self, opcode: Opcode) -> Step<bool> {
        use Opcode::*;
        let result = match opcode {
            Ldnull => Kind::Null,
            LdcI8 => Kind::Int64,
            LdcR4 | LdcR8 => Kind::Float,
            _ if (LdcI4M1.code()..=LdcI4.code()).contains(&opcode.code()) => Kind::Int32,
            Dup => {
                let value = self.pop_any()?;
                return self.push(value).and_then(|()| self.push(value)).map(|()| true);
            }
            Pop => return self.pop_any().map(|_| true),
            Add | Sub | Mul | Div | Rem => self.binary(true)?,
            DivUn | RemUn | And | Or | Xor | AddOvf | AddOvfUn | SubOvf | SubOvfUn | MulOvf | MulOvfUn => {
                self.binary(false)?
            }
            Shl | Shr | ShrUn => {
                self.pop_index()?;
                self.pop_where(Kind::is_integer, "an integer")?
            }
            Neg => self.pop_where(Kind::is_number, "a number")?,
            Not => self.pop_where(Kind::is_integer, "an integer")?,
            Ckfinite => self.pop_where(|kind| kind == Kind::Float, "a floating-point number")?,
            // `cgt.un` is how compilers test an object against null.
            Ceq | CgtUn | Cgt | Clt | CltUn => self.compare(matches!(opcode, Ceq | CgtUn)).map(|()| Kind::Int32)?,
            _ => match conversion_result(opcode) {
                Some(result) => self.convert(result)?,
                None => return Ok(false),
            },
        };
        self.push(result).map(|()| true)
    }

    fn pop_where(&mut self, accepts: impl Fn(Kind) -> bool, expected: &str) -> Step<Kind> {
        let kind = self.pop()?.kind;
        if accepts(kind) { Ok(kind) } else { self.wrong_operand(kind, expected) }
    }

    /// An index, a length or a count.
    pub fn pop_index(&mut self) -> Step {
        self.pop_where(|kind| matches!(kind, Kind::Int32 | Kind::NativeInt), "int32 or native int").map(drop)
    }

    fn binary(&mut self, takes_floats: bool) -> Step<Kind> {
        use {Kind::*, Opcode::*};
        let (right, left) = (self.pop()?.kind, self.pop()?.kind);
        if let Some(result) = common_number(left, right).filter(|&result| takes_floats || result != Float) {
            return Ok(result);
        }
        let result = match (left, self.opcode(), right) {
            (Byref(_), Add | AddOvfUn | Sub | SubOvfUn, Int32 | NativeInt) => left,
            (Int32 | NativeInt, Add | AddOvfUn, Byref(_)) => right,
            (Byref(_) | NativeInt, Sub | SubOvfUn, Byref(_)) => NativeInt,
            _ => {
                let expected = if takes_floats { "two numbers of one kind" } else { "two integers of one kind" };
                return self.wrong_operand(format_args!("{left} and {right}"), expected);
            }
        };
        self.unverifiable(Rule::Pointer, "arithmetic on a managed pointer");
        Ok(result)
    }

    pub fn compare(&mut self, is_equality: bool) -> Step {
        let (right, left) = (self.pop_any()?.kind, self.pop_any()?.kind);
        let found = format_args!("{left} and {right}");
        match (left, right) {
            _ if common_number(left, right).is_some() => {}
            (Kind::Byref(_), Kind::Byref(_)) => {}
            _ if left.is_object() && right.is_object() && is_equality => {}
            (Kind::Byref(_), Kind::NativeInt) | (Kind::NativeInt, Kind::Byref(_)) => {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Pointer,
                    "a managed pointer is compared with a number",
                    found,
                    "two managed pointers",
                );
            }
            _ => return self.wrong_operand(found, "two values of one kind"),
        }
        Ok(())
    }

    fn convert(&mut self, result: Kind) -> Step<Kind> {
        match self.pop()?.kind {
            kind if kind.is_number() => {}
            kind @ (Kind::Byref(_) | Kind::Object(_) | Kind::Null)
                if matches!(result, Kind::NativeInt | Kind::Int64) =>
            {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Pointer,
                    "an address is turned into a number",
                    kind,
                    "a number",
                );
            }
            kind => return self.wrong_operand(kind, "a number"),
        }
        Ok(result)
    }
}
