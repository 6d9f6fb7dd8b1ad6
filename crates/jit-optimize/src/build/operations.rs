//! What each operation of slot IR does to the state.

use cilica_abi::object::VECTOR_ELEMENTS;
use cilica_abi::thread::Trap;
use cilica_jit_api::slot_ir::{self, Comparison, Operand, Slot, Ty};
use cilica_jit_ssa::{
    AtomicOp, BinaryOp, Condition, Conversion, Exit, FrameSlot, MemoryAccess, Op, Scalar, UnaryOp, Value,
};
use smallvec::SmallVec;

use super::control::Step;
use super::state::Datum;
use super::storage::Location;
use super::{Builder, Lesson};
use crate::emit::{LENGTH, Position, TYPE_HANDLE, Verdict, is_checked, is_shift};

/// A `localloc` of a constant size up to this becomes part of the frame.
const MAX_FIXED_STACK_BYTES: i64 = 1024;

impl Builder<'_, '_> {
    pub(super) fn step(&mut self, op: slot_ir::Op) -> Step {
        use slot_ir::Op::*;
        self.note_source();
        match op {
            Move { to, from } => self.store_operand(self.slot_location(to), self.body().slot_type(to), from),
            Zero { to } => self.store_operand(self.slot_location(to), self.body().slot_type(to), Operand::Const(0)),
            Const { to, bits } => {
                let value = self.emitter.constant(self.scalar_type(to).widened(), bits);
                self.set_value(to, value);
            }
            AddressOf { to, slot, offset } => {
                let location = self.slot_location(slot).at(offset);
                let address =
                    location.base.advanced(offset.into()).unwrap_or_else(|| Datum::Value(self.address(location)));
                self.set(to, address);
            }
            Link { to, symbol } => {
                let value = self.link(self.symbol(symbol));
                self.set_value(to, value);
            }
            InitializeClass { symbol } => _ = self.link(self.symbol(symbol)),
            ThreadContext { to } => {
                let context = self.emitter.function.floating(Op::ThreadContext, Scalar::I64);
                self.set_value(to, context);
            }
            Binary { op, ty, to, left, right } => {
                let result = self.binary(op, ty, self.scalar_type(to), left, right);
                self.set(to, result);
            }
            Unary { op, ty, to, from } => {
                let operand = self.operand_value(from, number_type(ty));
                let result = self.emitter.unary(op, operand);
                self.set_value(to, result);
            }
            FusedMultiplyAdd { to, left, right, addend } => {
                let ty = self.scalar_type(to);
                let operands = [left, right, addend].map(|slot| self.operand_value(Operand::Slot(slot), ty));
                let result = self.emitter.pure(Op::FusedMultiplyAdd, ty, &operands);
                self.set_value(to, result);
            }
            Vector { op, to, operands, count } => self.vector(op, to, &operands[..count.into()]),
            Convert { conversion, to, from } => self.convert(conversion, to, from),
            Compare { to, test } => {
                let verdict = self.comparison(test);
                let truth = self.emitter.truth(verdict);
                self.set_value(to, truth);
            }
            TrapIf { test, trap } => {
                let verdict = self.comparison(test);
                self.trap_if(verdict, trap);
            }
            NullCheck { pointer } => {
                let pointer = self.get(pointer);
                self.null_check(pointer);
            }
            Load { ty, to, from, access } => {
                let from = self.locate(from, access);
                self.stage_copy(to, ty, from);
                self.load_slot(to, ty, from);
            }
            Store { ty, to, value, access } => {
                let to = self.locate(to, access);
                if !self.finish_staged_copy(to) {
                    self.store_operand(to, ty, value);
                }
            }
            Atomic { op, ty, to, address, value } => self.atomic(op, ty, to, address, value),
            Fence { full } => _ = self.emitter.append(Op::Fence { full }, None, &[], Position::default()),
            TypeOf { to, object } | Length { to, array: object } => {
                let object = self.get(object);
                let value = self.header(object, if matches!(op, TypeOf { .. }) { TYPE_HANDLE } else { LENGTH });
                self.set_value(to, value);
            }
            ElementAddress { to, array, index, first, stride } => {
                let address = self.element_address(array, index, first, stride);
                self.set(to, address);
            }
            CheckArrayStore { array, value, stated } => return self.check_array_store(array, value, stated),
            NewObject { to, ty } => {
                let object = self.allocate(ty, None);
                self.set(to, object);
            }
            NewArray { to, ty, length } => {
                let length = self.operand_value(length, Scalar::I64);
                let array = self.allocate(ty, Some(length));
                self.set(to, array);
            }
            Cast { to, object, ty, throws } => return self.cast(to, object, ty, throws),
            CheckUnbox { object, ty } => return self.check_unbox(object, ty),
            StackAllocate { to, size, zeroed } => self.allocate_on_stack(to, size, zeroed),
            KeepAlive { object } => {
                let object = self.get(object);
                self.keep_alive(object, &mut Vec::new());
            }
            Call { to, callee, arguments } => return self.call(to, callee, arguments),
            LoopHead { .. } | StopPoint { .. } => {}
            Poll => self.poll(),
            Trap { trap } => self.trap_if(Verdict::Known(true), trap),
            TailCall { callee, arguments } => self.tail_call(callee, arguments),
            Jump { .. } => self.take_edge(0),
            Branch { test, .. } => self.branch(test),
            Switch { value, .. } => self.switch(value),
            Return { value } => self.leave(value),
            EndFilter { .. } => {
                self.unsupported = Some("optimizing a filter");
                return Step::Paths(Vec::new());
            }
        }
        Step::Next
    }

    pub(super) fn load_slot(&mut self, to: Slot, ty: Ty, from: Location) {
        let method = self.current().method.clone();
        match (ty, method.body.slot_type(to)) {
            (Ty::Scalar(scalar), Ty::Scalar(_)) => {
                let datum = self.read(from, scalar);
                self.set(to, datum);
            }
            (_, Ty::Struct(shape)) | (Ty::Struct(shape), _) => {
                self.copy_struct(self.slot_location(to), Some(from), method.body.shape(shape));
            }
        }
    }

    /// An object's type handle or length. Checks it for null.
    pub(super) fn header(&mut self, object: Datum, field: MemoryAccess) -> Value {
        self.null_check(object);
        let location = Location { base: object, offset: field.offset, alias: field.alias, access: Default::default() };
        let datum = self.read(location, field.scalar);
        self.realize(datum)
    }

    fn trap_if(&mut self, verdict: Verdict, trap: Trap) {
        if matches!(verdict, Verdict::Known(false)) {
            return self.remark_on_needless_check(trap);
        }
        let at = self.throwing_position();
        self.emitter.exit_if(verdict, Exit::Trap(trap), at);
    }

    pub(super) fn comparison(&mut self, test: Comparison) -> Verdict {
        let (left, right) = (self.operand(test.left, test.ty), self.operand(test.right, test.ty));
        self.test_in_place(test, left, right).unwrap_or_else(|| {
            let [left, right] = [left, right].map(|datum| self.realize(datum));
            self.test_values(test, left, right)
        })
    }

    /// None if the answer needs a virtual address to be real.
    pub(super) fn test_in_place(&mut self, test: Comparison, left: Datum, right: Datum) -> Option<Verdict> {
        let is_null =
            |datum| matches!(datum, Datum::Value(value) if self.emitter.function.as_constant(value) == Some(0));
        let stand_ins = match (left, right, left.split().zip(right.split())) {
            (Datum::Value(left), Datum::Value(right), _) => return Some(self.test_values(test, left, right)),
            (_, _, Some(((start, a), (other, b)))) if start == other => {
                [a, b].map(|offset| (1 << 32) + i64::from(offset))
            }
            _ if is_null(left) => [0, 1],
            _ if is_null(right) || matches!(test.condition, Condition::Equal | Condition::NotEqual) => [1, 0],
            _ => return None,
        };
        let [left, right] = stand_ins.map(|bits| self.emitter.constant(Scalar::I64, bits));
        Some(self.emitter.test(test.condition, left, right))
    }

    fn test_values(&mut self, test: Comparison, left: Value, right: Value) -> Verdict {
        let is_word = |ty| number_type(ty) == Scalar::I64;
        let [left, right] = [left, right].map(|value| match is_word(test.ty) && is_word(self.emitter.ty(value)) {
            true => value,
            false => self.emitter.coerce(value, test.ty),
        });
        self.emitter.test(test.condition, left, right)
    }

    fn binary(&mut self, op: BinaryOp, ty: Scalar, result: Scalar, left: Operand, right: Operand) -> Datum {
        let ty = number_type(ty);
        let right_type = if is_shift(op) { Scalar::I32 } else { ty };
        let (left, right) = (self.operand(left, ty), self.operand(right, right_type));
        if ty == Scalar::I64
            && matches!(op, BinaryOp::Add | BinaryOp::Subtract)
            && let Some(datum) = self.pointer_arithmetic(op == BinaryOp::Add, result, left, right)
        {
            return datum;
        }
        let [left, right] = [left, right].map(|datum| self.realize(datum));
        let (left, right) = (self.emitter.coerce(left, ty), self.emitter.coerce(right, right_type));
        Datum::Value(if is_checked(op) {
            let at = self.throwing_position();
            self.emitter.checked(op, left, right, at)
        } else {
            self.emitter.binary(op, left, right)
        })
    }

    /// None if it is arithmetic on plain numbers.
    fn pointer_arithmetic(&mut self, adds: bool, result: Scalar, left: Datum, right: Datum) -> Option<Datum> {
        let is_pointer = |datum| !matches!(datum, Datum::Value(value) if self.emitter.ty(value).root_kind().is_none());
        let (pointer, distance) = match (is_pointer(left), is_pointer(right)) {
            (true, false) => (left, right),
            (false, true) if adds => (right, left),
            (true, true) if !adds => {
                return Some(Datum::Value(match left.split().zip(right.split()) {
                    Some(((start, a), (other, b))) if start == other => {
                        self.emitter.constant(Scalar::I64, i64::from(a) - i64::from(b))
                    }
                    _ => {
                        let [left, right] = [left, right].map(|datum| self.realize(datum));
                        self.emitter.pointer_difference(left, right)
                    }
                }));
            }
            _ => return None,
        };
        let distance = self.value_as(distance, Scalar::I64);
        let distance = if adds { distance } else { self.emitter.unary(UnaryOp::Negate, distance) };
        if let Some(moved) = self.emitter.function.as_constant(distance).and_then(|bytes| pointer.advanced(bytes)) {
            return Some(moved);
        }
        result.root_kind()?;
        let pointer = self.realize(pointer);
        Some(Datum::Value(self.emitter.offset_pointer(pointer, distance)))
    }

    fn convert(&mut self, conversion: Conversion, to: Slot, from: Operand) {
        let own = if let Operand::Slot(slot) = from { number_type(self.scalar_type(slot)) } else { Scalar::I32 };
        let wanted = self.scalar_type(to).widened();
        let (source, result) = match conversion {
            Conversion::Narrow(_) => (own, Scalar::I32),
            Conversion::SignExtend | Conversion::ZeroExtend => (Scalar::I32, Scalar::I64),
            Conversion::IntegerToFloat { from, .. } => (from, wanted),
            Conversion::FloatToInteger { to, .. } => (own, to),
            Conversion::FloatToFloat | Conversion::Bits => (own, number_type(wanted)),
        };
        let operand = self.operand_value(from, source);
        let value = self.emitter.convert(conversion, result, operand);
        self.set_value(to, value);
    }

    fn element_address(&mut self, array: Slot, index: Operand, first: u8, stride: u32) -> Datum {
        let ty = if let Operand::Slot(slot) = index { number_type(self.scalar_type(slot)) } else { Scalar::I32 };
        let index = self.operand_value(index, ty);
        let array = self.get(array);
        if u32::from(first) <= VECTOR_ELEMENTS {
            let length = self.header(array, LENGTH);
            let bound = self.emitter.coerce(length, ty);
            let outside = self.emitter.test(Condition::AboveOrEqual, index, bound);
            self.trap_if(outside, Trap::IndexOutOfRange);
        }
        let position = self.emitter.known_bits(index).and_then(|index| i32::try_from(index).ok());
        let offset = position.and_then(|position| position.checked_mul(stride as i32)?.checked_add(first.into()));
        let array = self.refreshed(array);
        if let Some(element) = offset.and_then(|offset| array.advanced(offset.into())) {
            return element;
        }
        let array = self.realize(array);
        Datum::Value(match offset {
            Some(offset) => self.emitter.offset_pointer_by(array, offset),
            None => self.emitter.element_address(array, index, first, stride),
        })
    }

    fn atomic(&mut self, op: slot_ir::AtomicOp, ty: Scalar, to: Slot, address: Slot, value: Operand) {
        let address = self.slot_value(address);
        self.null_check(Datum::Value(address));
        let mut arguments: SmallVec<[Value; 3]> = [address, self.operand_value(value, ty)].into_iter().collect();
        let op = match op {
            slot_ir::AtomicOp::Exchange => AtomicOp::Exchange,
            slot_ir::AtomicOp::Add => AtomicOp::Add,
            slot_ir::AtomicOp::CompareExchange { expected } => {
                arguments.push(self.operand_value(expected, ty));
                AtomicOp::CompareExchange
            }
        };
        let old = self.emitter.append(Op::Atomic(op, ty), Some(ty.widened()), &arguments, Position::default());
        self.set_value(to, old);
    }

    fn allocate_on_stack(&mut self, to: Slot, size: Operand, zeroed: bool) {
        let size = self.operand_value(size, Scalar::I64);
        let (flow, inlined) = (&self.current().method.graph.flow, self.activations.len() > 1);
        let once = flow.loop_of[self.current().node].is_none();
        let address = match self.emitter.function.as_constant(size) {
            Some(0) => size,
            Some(bytes @ 1..=MAX_FIXED_STACK_BYTES) if once => {
                let size = (bytes as u32).next_multiple_of(8);
                let address = self.frame_memory(FrameSlot { size, align: 16, roots: Vec::new() });
                if zeroed {
                    self.emitter.append(Op::ZeroMemory { size }, None, &[address], Position::default());
                }
                address
            }
            _ => {
                if inlined {
                    self.lessons.learn(Lesson::KeepCall(self.current().key));
                }
                self.emitter.append(Op::StackAllocate { zeroed }, Some(Scalar::I64), &[size], Position::default())
            }
        };
        self.set_value(to, address);
    }
}

/// The type that arithmetic on this one happens in.
const fn number_type(ty: Scalar) -> Scalar {
    if ty.root_kind().is_some() { Scalar::I64 } else { ty.widened() }
}
