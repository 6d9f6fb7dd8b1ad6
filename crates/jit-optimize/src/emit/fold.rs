//! Arithmetic and conversions, folded as they are emitted. Constants go on the right.

use cilica_abi::thread::Trap;
use cilica_jit_ssa::{BinaryOp, Conversion, Exit, Op, Scalar, UnaryOp, Value};

use super::knowledge::Range;
use super::{Emitter, Position, evaluate};

impl Emitter {
    /// Of integers or floats; never checked.
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        use BinaryOp::*;
        let ty = self.ty(left);
        let (left_bits, right_bits) = (self.function.as_constant(left), self.function.as_constant(right));
        if let (Some(a), Some(b)) = (left_bits, right_bits)
            && let Some(bits) = evaluate::binary(op, ty, a, b)
        {
            return self.constant(ty, bits);
        }
        if ty.is_float() {
            if let Some(bits) =
                right_bits.filter(|_| op == Divide).and_then(|bits| evaluate::exact_reciprocal(ty, bits))
            {
                let reciprocal = self.constant(ty, bits);
                return self.binary(Multiply, left, reciprocal);
            }
            return self.pure(Op::Binary(op), ty, &[left, right]);
        }
        let commutes = matches!(op, Add | Multiply | And | Or | Xor | MultiplyHigh | MultiplyHighUnsigned);
        if commutes && right_bits.is_none() {
            if left_bits.is_some() {
                return self.binary(op, right, left);
            }
            if let Some(value) = self.find_numbered(Op::Binary(op), ty, &[right, left]) {
                return value;
            }
        }
        let folded = match right_bits {
            Some(bits) => self.fold_with_constant(op, left, bits),
            None => self.fold_variables(op, left, right),
        };
        folded.unwrap_or_else(|| self.pure(Op::Binary(op), ty, &[left, right]))
    }

    pub fn binary_constant(&mut self, op: BinaryOp, left: Value, bits: i64) -> Value {
        let right = self.constant(if is_shift(op) { Scalar::I32 } else { self.ty(left) }, bits);
        self.binary(op, left, right)
    }

    /// An operation that throws on overflow.
    pub fn checked(&mut self, op: BinaryOp, left: Value, right: Value, at: Position) -> Value {
        use BinaryOp::*;
        let ty = self.ty(left);
        if let (Some(a), Some(b)) = (self.function.as_constant(left), self.function.as_constant(right)) {
            let bits = evaluate::binary(op, ty, a, b);
            if bits.is_none() {
                self.finish(Op::Exit(Exit::Trap(Trap::Overflow)), &[], at);
            }
            return self.constant(ty, bits.unwrap_or(0));
        }
        let (plain, signed) = match op {
            AddChecked | AddCheckedUnsigned => (Add, op == AddChecked),
            SubtractChecked | SubtractCheckedUnsigned => (Subtract, op == SubtractChecked),
            _ => (Multiply, op == MultiplyChecked),
        };
        let (a, b) = (self.range(left), self.range(right));
        match Range::arithmetic(plain, a, b, ty) {
            Some(result) if signed || a.min.min(b.min).min(result.min) >= 0 => self.binary(plain, left, right),
            _ => self.number(Op::Binary(op), ty, &[left, right], at),
        }
    }

    /// A managed pointer: the word plus the `I64`. May yield the word itself.
    pub fn offset_pointer(&mut self, pointer: Value, distance: Value) -> Value {
        let Some(bits) = self.function.as_constant(distance) else {
            return self.pure(Op::Binary(BinaryOp::Add), Scalar::Byref, &[pointer, distance]);
        };
        let (base, earlier) = self.split_address(pointer);
        match (self.function[base].op, i32::try_from(bits.wrapping_add(earlier.into()))) {
            (Op::FrameAddress { slot, .. }, Ok(offset)) => {
                self.function.floating(Op::FrameAddress { slot, offset }, Scalar::Byref)
            }
            _ if bits == 0 => pointer,
            (_, Ok(0)) if self.ty(base) != Scalar::I64 => base,
            (_, Ok(offset)) if self.ty(base) != Scalar::I64 => {
                let total = self.constant(Scalar::I64, offset.into());
                self.pure(Op::Binary(BinaryOp::Add), Scalar::Byref, &[base, total])
            }
            _ => self.pure(Op::Binary(BinaryOp::Add), Scalar::Byref, &[pointer, distance]),
        }
    }

    pub fn offset_pointer_by(&mut self, pointer: Value, bytes: i32) -> Value {
        let distance = self.constant(Scalar::I64, bytes.into());
        self.offset_pointer(pointer, distance)
    }

    /// The `I64` distance between two words.
    pub fn pointer_difference(&mut self, left: Value, right: Value) -> Value {
        let ((left_base, left_offset), (right_base, right_offset)) =
            (self.split_address(left), self.split_address(right));
        if left_base == right_base {
            return self.constant(Scalar::I64, i64::from(left_offset) - i64::from(right_offset));
        }
        self.pure(Op::Binary(BinaryOp::Subtract), Scalar::I64, &[left, right])
    }

    pub fn element_address(&mut self, array: Value, index: Value, first: u8, stride: u32) -> Value {
        let index = match self.function[index].op {
            Op::Convert(Conversion::SignExtend | Conversion::ZeroExtend) => self.function[index].args[0],
            _ => index,
        };
        self.pure(Op::ElementAddress { first, stride }, Scalar::Byref, &[array, index])
    }

    pub fn unary(&mut self, op: UnaryOp, operand: Value) -> Value {
        let ty = self.ty(operand);
        match self.function[operand].op {
            Op::Const(bits) if let Some(result) = evaluate::unary(op, ty, bits) => self.constant(ty, result),
            Op::Unary(inner @ (UnaryOp::Negate | UnaryOp::Not | UnaryOp::ByteSwap)) if inner == op => {
                self.function[operand].args[0]
            }
            _ => self.pure(Op::Unary(op), ty, &[operand]),
        }
    }

    pub fn convert(&mut self, conversion: Conversion, to: Scalar, operand: Value) -> Value {
        use Conversion::*;
        let from = self.ty(operand);
        let inner = self.function[operand].args.first().copied();
        match (conversion, self.function[operand].op, inner) {
            (FloatToFloat, ..) if from == to => operand,
            (_, Op::Const(bits), _) if let Some(result) = evaluate::convert(conversion, from, to, bits) => {
                self.constant(to, result)
            }
            (Narrow(small), ..) if from == Scalar::I32 && self.range(operand).within(Range::of(small)) => operand,
            (Narrow(_), Op::Convert(SignExtend | ZeroExtend), Some(inner)) => self.convert(conversion, to, inner),
            (Narrow(small), Op::Convert(Narrow(wider)), Some(inner)) if small.size() <= wider.size() => {
                self.convert(conversion, to, inner)
            }
            (SignExtend, ..) if self.range(operand).min >= 0 => self.convert(ZeroExtend, to, operand),
            (Bits, Op::Convert(Bits), Some(inner)) => inner,
            (FloatToFloat, Op::Convert(FloatToFloat), Some(inner)) if to == Scalar::F32 => inner,
            (IntegerToFloat { from, unsigned: true }, ..) if self.range(operand).min >= 0 => {
                self.convert(IntegerToFloat { from, unsigned: false }, to, operand)
            }
            _ => self.pure(Op::Convert(conversion), to, &[operand]),
        }
    }

    /// The value as exactly `to`, or for a small integer, as an `I32` in its range.
    pub fn coerce(&mut self, value: Value, to: Scalar) -> Value {
        use Scalar::*;
        match (self.ty(value), to) {
            (from, _) if from == to => value,
            (F32 | F64, F32 | F64) => self.convert(Conversion::FloatToFloat, to, value),
            (F32, _) => self.coerce_through(Conversion::Bits, I32, value, to),
            (F64, _) => self.coerce_through(Conversion::Bits, I64, value, to),
            (_, F32 | F64) => {
                let bits = self.coerce(value, if to == F32 { I32 } else { I64 });
                self.convert(Conversion::Bits, to, bits)
            }
            (I32, I64 | Ref | Byref) => self.coerce_through(Conversion::SignExtend, I64, value, to),
            (_, I64 | Ref | Byref) => self.retype(value, to),
            (from, _) => {
                let integer = if from == I32 { value } else { self.coerce(value, I64) };
                self.convert(Conversion::Narrow(to), I32, integer)
            }
        }
    }

    fn coerce_through(&mut self, conversion: Conversion, between: Scalar, value: Value, to: Scalar) -> Value {
        let converted = self.convert(conversion, between, value);
        self.coerce(converted, to)
    }

    fn retype(&mut self, word: Value, to: Scalar) -> Value {
        let definition = &self.function[word];
        match definition.op {
            op @ Op::Const(_) => self.function.floating(op, to),
            op @ Op::FrameAddress { .. } if to != Scalar::Ref => self.function.floating(op, to),
            Op::Retype if self.ty(word) == Scalar::Byref && self.ty(definition.args[0]) == Scalar::Ref => {
                self.coerce(definition.args[0], to)
            }
            _ if to == Scalar::Byref => self.pure(Op::Retype, to, &[word]),
            _ => self.append(Op::Retype, Some(to), &[word], Position::default()),
        }
    }

    /// The other operand and the constant, if the value is this operation on a constant.
    pub(super) fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, i64)> {
        let definition = &self.function[value];
        (definition.op == Op::Binary(op))
            .then(|| Some((definition.args[0], self.function.as_constant(definition.args[1])?)))?
    }

    fn fold_with_constant(&mut self, op: BinaryOp, left: Value, bits: i64) -> Option<Value> {
        use BinaryOp::*;
        let ty = self.ty(left);
        let width = i64::from(8 * ty.size());
        let magnitude = evaluate::unsigned(ty, bits);
        let inner = self.with_constant(left, op).filter(|&(operand, _)| self.ty(operand) == ty);
        Some(match (op, bits, inner) {
            (Add | Or | Xor, 0, _) | (Multiply | Divide | DivideUnsigned, 1, _) | (And, -1, _) => left,
            (Multiply | And, 0, _) | (Remainder | RemainderUnsigned, 1, _) => self.constant(ty, 0),
            (Or, -1, _) => self.constant(ty, -1),
            (Xor, -1, _) => self.unary(UnaryOp::Not, left),
            (Multiply, -1, _) => self.unary(UnaryOp::Negate, left),
            (Subtract, ..) => self.binary_constant(Add, left, bits.wrapping_neg()),
            (Add | Multiply | And | Or | Xor, _, Some((operand, earlier))) => {
                self.binary_constant(op, operand, evaluate::binary(op, ty, earlier, bits)?)
            }
            (Add, ..) if let Op::FrameAddress { slot, offset } = self.function[left].op => {
                let offset = offset.checked_add(i32::try_from(bits).ok()?)?;
                self.function.floating(Op::FrameAddress { slot, offset }, ty)
            }
            (Multiply, ..) if magnitude.is_power_of_two() => {
                self.binary_constant(ShiftLeft, left, magnitude.trailing_zeros().into())
            }
            (And, 1.., _)
                if (magnitude + 1).is_power_of_two() && self.range(left).within(Range { min: 0, max: bits }) =>
            {
                left
            }
            (Divide | DivideUnsigned | Remainder | RemainderUnsigned, ..) => self.divide_by_constant(op, left, bits)?,
            _ if !is_shift(op) => return None,
            _ if bits & (width - 1) == 0 => left,
            _ if !(0..width).contains(&bits) => self.binary_constant(op, left, bits & (width - 1)),
            (ShiftLeft | ShiftRight | ShiftRightUnsigned, _, Some((operand, earlier))) if earlier + bits < width => {
                self.binary_constant(op, operand, earlier + bits)
            }
            _ => return None,
        })
    }

    fn fold_variables(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        use BinaryOp::*;
        let ty = self.ty(left);
        let mask = i64::from(8 * ty.size() - 1);
        Some(match op {
            Subtract | Xor if left == right => self.constant(ty, 0),
            And | Or if left == right => left,
            Subtract if self.function.as_constant(left) == Some(0) => self.unary(UnaryOp::Negate, right),
            Subtract if self.function[left].op == Op::Binary(Add) => match self.function[left].args[..] {
                [a, b] | [b, a] if a == right => b,
                _ => return None,
            },
            Divide | Remainder if self.range(left).min >= 0 && self.range(right).min >= 0 => {
                self.binary(if op == Divide { DivideUnsigned } else { RemainderUnsigned }, left, right)
            }
            DivideUnsigned | RemainderUnsigned if ty == Scalar::I64 => {
                let half = Range { min: 0, max: u32::MAX.into() };
                [left, right].iter().all(|&operand| self.range(operand).within(half)).then_some(())?;
                let [left, right] = [left, right].map(|operand| self.coerce(operand, Scalar::I32));
                let narrow = self.binary(op, left, right);
                self.convert(Conversion::ZeroExtend, ty, narrow)
            }
            Or | Xor | Add => self.rotation(left, right).or_else(|| self.rotation(right, left))?,
            _ if is_shift(op) => {
                let (count, _) = self.with_constant(right, And).filter(|&(_, bits)| bits & mask == mask)?;
                self.binary(op, left, count)
            }
            _ => return None,
        })
    }

    fn rotation(&mut self, high: Value, low: Value) -> Option<Value> {
        let (operand, up) = self.with_constant(high, BinaryOp::ShiftLeft)?;
        let (same, down) = self.with_constant(low, BinaryOp::ShiftRightUnsigned)?;
        let whole = operand == same && up + down == i64::from(8 * self.ty(operand).size());
        whole.then(|| self.binary_constant(BinaryOp::RotateLeft, operand, up))
    }
}

pub(crate) const fn is_shift(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, ShiftLeft | ShiftRight | ShiftRightUnsigned | RotateLeft | RotateRight)
}

pub(crate) const fn is_checked(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(
        op,
        AddChecked
            | AddCheckedUnsigned
            | SubtractChecked
            | SubtractCheckedUnsigned
            | MultiplyChecked
            | MultiplyCheckedUnsigned
    )
}
