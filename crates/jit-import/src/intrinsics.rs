//! Calls that are always replaced by operations.

use cilica_abi::convention::Target;
use cilica_abi::object::{STRING_CHARS, VECTOR_ELEMENTS};
use cilica_abi::thread::{Helper, MANAGED_ID, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::facts::{MethodFacts, Signature, Storage};
use cilica_jit_api::intrinsic::Intrinsic;
use cilica_jit_api::slot_ir::*;

use crate::convert::Integer;
use crate::importer::{BYREF, F32, F64, I32, I64, Importer, Result};
use crate::stack::{Entry, Value};

pub(crate) const SPAN_LENGTH: u32 = 8;

impl Importer<'_> {
    /// Returns whether the call was replaced.
    pub fn expand(&mut self, intrinsic: Intrinsic, method: &MethodFacts, is_virtual: bool) -> Result<bool> {
        let signature = &method.signature;
        let count = signature.parameters.len();
        let first = self.top(count)?;
        match intrinsic {
            Intrinsic::Foldable(foldable) => return self.fold(foldable),
            Intrinsic::InvokeDelegate => return self.invoke_delegate(signature).map(|()| true),
            Intrinsic::Nothing | Intrinsic::Constant(_) | Intrinsic::Identity if is_virtual => {
                self.check_receiver(first)?
            }
            _ => {}
        }
        self.mark_stack_in_use();
        for (position, &parameter) in (first..).zip(&signature.parameters) {
            self.stack[position] = self.as_declared(self.stack[position], parameter)?;
        }
        let result = signature.result.map(|storage| self.ty(storage)).transpose()?;
        self.expand_operation(intrinsic, signature, result.unwrap_or(I32))?;
        if let (Some(ty), false) = (result, self.block_ended) {
            let value = self.pop()?;
            let value = self.coerce(value, ty)?;
            self.stack.push(value);
        }
        Ok(true)
    }

    /// An argument as the callee would see it, except that addresses stay lazy.
    fn as_declared(&mut self, argument: Entry, parameter: Storage) -> Result<Entry> {
        let ty = self.ty(parameter)?;
        match (argument.ty, ty) {
            (I64, BYREF) => Ok(argument),
            (_, Ty::Scalar(small)) if small.is_small() => {
                let argument = self.coerce(argument, ty)?;
                self.narrow(argument, small)
            }
            _ => self.coerce(argument, ty),
        }
    }

    fn expand_operation(&mut self, intrinsic: Intrinsic, signature: &Signature, result: Ty) -> Result<()> {
        let count = signature.parameters.len();
        let scalar = if let Ty::Scalar(scalar) = result { scalar } else { Scalar::I64 };
        match intrinsic {
            Intrinsic::Foldable(_) | Intrinsic::InvokeDelegate => {}
            Intrinsic::Nothing => self.discard(count)?,
            Intrinsic::Constant(value) => {
                self.discard(count)?;
                self.push(result, Value::Integer(value.into()));
            }
            Intrinsic::Trap(trap) => {
                self.discard(count)?;
                self.end_block(Op::Trap { trap });
            }
            Intrinsic::Identity if result == BYREF => {
                let address = self.pop_address()?;
                self.stack.push(address);
            }
            Intrinsic::Identity => {}
            Intrinsic::GetField(offset) => {
                let owner = self.pop()?;
                self.push_field(owner, offset, result)?;
            }
            Intrinsic::Vector(vector) => self.expand_vector(vector, count, result)?,
            Intrinsic::Arm(intrinsic) => self.expand_arm(intrinsic, count, result)?,
            Intrinsic::FieldAddress(offset) => {
                let owner = self.pop()?;
                self.push_field_address(owner, offset)?;
            }
            Intrinsic::SetFields(offsets) => {
                // The values wait on the stack, where the earlier stores cannot change them.
                let owner = self.top(count)?;
                for (position, (&parameter, offset)) in (owner + 1..).zip(signature.parameters[1..].iter().zip(offsets))
                {
                    let (ty, value) =
                        (self.ty(parameter)?, std::mem::replace(&mut self.stack[position], Entry::integer(I32, 0)));
                    self.store(self.stack[owner], offset, ty, value)?;
                }
                self.discard(count)?;
            }
            Intrinsic::BitCast => self.bit_cast(result)?,

            Intrinsic::Unary(op) => self.unary_operation(op)?,
            Intrinsic::Binary(op @ (BinaryOp::RotateLeft | BinaryOp::RotateRight)) => self.shift(op)?,
            Intrinsic::Binary(op) => self.arithmetic(op)?,
            Intrinsic::Compare(condition) if count == 2 => self.push_comparison(condition)?,
            Intrinsic::Compare(condition) => {
                let value = self.pop()?;
                let truth = self.compare_with_zero(condition, value)?;
                self.stack.push(truth);
            }
            Intrinsic::Order { unsigned } => self.order(signature.parameters[0], unsigned)?,
            Intrinsic::Log2 => self.log2()?,
            Intrinsic::MultiplyAdd => {
                let [left, right, addend] = self.pop_array()?;
                let (left, right, addend) = (self.slot_of(left)?, self.slot_of(right)?, self.slot_of(addend)?);
                self.push_op(result, |to| Op::FusedMultiplyAdd { to, left, right, addend });
            }
            Intrinsic::Reciprocal { of_root } => {
                if of_root {
                    self.unary_operation(UnaryOp::Sqrt)?;
                }
                self.stack.insert(self.top(1)?, Entry { ty: result, value: Value::Float(1.0) });
                self.arithmetic(BinaryOp::Divide)?;
            }
            Intrinsic::FloatToInteger { unsigned } => self.convert_as_processor(Integer { scalar, unsigned })?,
            Intrinsic::WideMultiply { unsigned } => self.wide_multiply(unsigned)?,

            Intrinsic::Advance(scale) => self.advance(scale, result)?,
            Intrinsic::Distance => {
                let [origin, target] = self.pop_array()?;
                self.integer_operation(BinaryOp::Subtract, Scalar::I64, I64, target, origin)?;
            }
            Intrinsic::Read { volatile } => {
                self.prefixes.volatile = volatile;
                self.load_indirect(result)?;
            }
            Intrinsic::Write { volatile } => {
                self.prefixes.volatile = volatile;
                let ty = self.ty(signature.parameters[count - 1])?;
                self.store_indirect(ty)?;
            }
            Intrinsic::Copy(storage) => {
                let ty = self.ty(storage)?;
                self.copy_object(ty)?;
            }
            Intrinsic::CopyBlock => self.block_operation(Helper::CopyBytes)?,
            Intrinsic::FillBlock => self.block_operation(Helper::FillBytes)?,
            Intrinsic::Exchange => self.atomic(AtomicOp::Exchange, scalar)?,
            Intrinsic::ExchangeAdd => self.atomic(AtomicOp::Add, scalar)?,
            Intrinsic::CompareExchange => {
                let expected = self.pop()?;
                let expected = self.operand(expected)?;
                self.atomic(AtomicOp::CompareExchange { expected }, scalar)?;
            }
            Intrinsic::Fence { full } => self.emit(Op::Fence { full }),
            Intrinsic::Poll => self.emit(Op::Poll),
            Intrinsic::KeepAlive => {
                let object = self.pop_object()?;
                self.emit(Op::KeepAlive { object });
            }
            Intrinsic::ManagedThreadId => {
                let base = self.define(I64, |to| Op::ThreadContext { to });
                self.push_from(Place::Memory { base, offset: MANAGED_ID }, I32);
            }

            Intrinsic::MethodTable => {
                let object = self.pop_object()?;
                self.push_op(I64, |to| Op::TypeOf { to, object });
            }
            Intrinsic::Unbox(ty) => self.unbox(ty)?,
            Intrinsic::VectorData => {
                let array = self.pop_object()?;
                self.emit(Op::NullCheck { pointer: array });
                let data = self.add_bytes(BYREF, Operand::Slot(array), Operand::Const(VECTOR_ELEMENTS as i32));
                self.push_slot(data);
            }
            Intrinsic::StringLength => {
                let array = self.pop_object()?;
                self.push_op(I32, |to| Op::Length { to, array });
            }
            Intrinsic::StringCharacter => {
                let (_, base) = self.pop_element(STRING_CHARS, 2)?;
                self.push_from(Place::Memory { base, offset: 0 }, result);
            }
            Intrinsic::AllocateString(ty) => {
                let length = self.pop()?;
                self.discard(count - 1)?;
                self.allocate_array(ty, length)?;
            }
            Intrinsic::SpanElement { stride } => self.span_element(stride)?,
            Intrinsic::Array { access, rank, element } => self.access_element(access, rank, element)?,
        }
        Ok(())
    }

    fn bit_cast(&mut self, to: Ty) -> Result<()> {
        let value = self.pop()?;
        let result = match (value.ty, to) {
            (I32, Ty::Scalar(small)) if small.is_small() => self.narrow(value, small)?,
            (from, _) if from == to => value,
            (I32, F32) | (F32, I32) | (I64, F64) | (F64, I64) => {
                let from = Operand::Slot(self.slot_of(value)?);
                Entry::slot(to, self.conversion(Conversion::Bits, to, from))
            }
            (Ty::Struct(_), _) => {
                let slot = self.slot_of(value)?;
                Entry::slot(to, self.load_part(to, slot, 0))
            }
            (from, Ty::Struct(_)) => {
                let from = match self.body.size_of(to) {
                    1 => Ty::Scalar(Scalar::U8),
                    2 => Ty::Scalar(Scalar::U16),
                    _ => from,
                };
                let (value, slot) = (self.operand(value)?, self.temporary(to));
                self.store_part(from, slot, 0, value);
                Entry::slot(to, slot)
            }
            _ => self.coerce(value, to)?,
        };
        self.stack.push(result);
        Ok(())
    }

    /// Small integers yield their difference; others yield -1, 0 or 1.
    fn order(&mut self, storage: Storage, unsigned: bool) -> Result<()> {
        if matches!(storage, Storage::Scalar(scalar) if scalar.is_small()) {
            return self.arithmetic(BinaryOp::Subtract);
        }
        let [left, right] = self.pop_array()?;
        let greater = if unsigned { Condition::Above } else { Condition::Greater };
        let (above, below) = (self.compare(greater, left, right, false)?, self.compare(greater, right, left, false)?);
        self.integer_operation(BinaryOp::Subtract, Scalar::I32, I32, above, below)
    }

    fn log2(&mut self) -> Result<()> {
        let value = self.pop()?;
        let (ty, value) = (self.integer_type(value)?, self.operand(value)?);
        let nonzero = self.binary(BinaryOp::Or, ty, value, Operand::Const(1));
        let zeros = self.unary(UnaryOp::LeadingZeros, ty, nonzero);
        let result = self.binary(BinaryOp::Xor, ty, zeros, Operand::Const(8 * ty.size() as i32 - 1));
        self.stack.push(Entry::operand(Ty::Scalar(ty), result));
        Ok(())
    }

    /// The signed instructions of x86 give the least integer for whatever is out of range. All others saturate.
    fn convert_as_processor(&mut self, to: Integer) -> Result<()> {
        if self.body.target != Target::X64 || to.unsigned && !to.scalar.is_small() {
            return self.convert(to);
        }
        let value = self.pop()?;
        let wide = Integer { scalar: to.scalar.widened(), unsigned: false };
        let (ty, (least, greatest)) = (Ty::Scalar(wide.scalar), wide.range());
        let from = Operand::Slot(self.slot_as(value, F64)?);
        let limit = self.operand(Entry { ty: F64, value: Value::Float((greatest + 1) as f64) })?;
        let result = self.slot_of(Entry::integer(ty, least as i64))?;
        let done = self.skip_if(Condition::AboveOrEqual, Scalar::F64, from, limit);
        let conversion = Conversion::FloatToInteger { to: wide.scalar, unsigned: false };
        self.emit(Op::Convert { conversion, to: result, from });
        self.place_label(done);
        self.push_slot(result);
        self.convert(to)
    }

    fn wide_multiply(&mut self, unsigned: bool) -> Result<()> {
        let [left, right, lower_address] = self.pop_array()?;
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        let op = if unsigned { BinaryOp::MultiplyHighUnsigned } else { BinaryOp::MultiplyHigh };
        let upper = self.binary(op, Scalar::I64, left, right);
        let lower = self.binary(BinaryOp::Multiply, Scalar::I64, left, right);
        self.store(lower_address, 0, I64, Entry::operand(I64, lower))?;
        self.stack.push(Entry::operand(I64, upper));
        Ok(())
    }

    pub fn advance(&mut self, scale: i32, result: Ty) -> Result<()> {
        let count = self.pop()?;
        let count = self.extend(count, false)?;
        let size = Entry::integer(I64, scale.unsigned_abs().into());
        self.integer_operation(BinaryOp::Multiply, Scalar::I64, I64, count, size)?;
        let bytes = self.pop()?;
        let address = self.pop_address()?;
        let op = if scale < 0 { BinaryOp::Subtract } else { BinaryOp::Add };
        self.integer_operation(op, Scalar::I64, result, address, bytes)
    }

    fn atomic(&mut self, op: AtomicOp, ty: Scalar) -> Result<()> {
        let [address, value] = self.pop_array()?;
        let (address, value) = (self.pointer(address)?, self.operand(value)?);
        self.spill_addressed()?;
        self.push_op(Ty::Scalar(ty), |to| Op::Atomic { op, ty, to, address, value });
        Ok(())
    }

    fn span_element(&mut self, stride: u32) -> Result<()> {
        let [span, index] = self.pop_array()?;
        let index = self.operand(index)?;
        let place = self.place(span, SPAN_LENGTH, I32)?;
        let length = Operand::Slot(self.load(I32, place, Access::default()));
        self.trap_if(Trap::IndexOutOfRange, Condition::AboveOrEqual, Scalar::I32, [index, length]);
        let place = self.place(span, 0, BYREF)?;
        let start = self.load(BYREF, place, Access::default());
        let address = match self.scale_index(index, stride) {
            Operand::Const(0) => start,
            bytes => self.add_bytes(BYREF, Operand::Slot(start), bytes),
        };
        self.push_slot(address);
        Ok(())
    }
}
