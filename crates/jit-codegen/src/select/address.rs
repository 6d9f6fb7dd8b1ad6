//! Matches sums to addressing modes, for memory operands and for computing an address.
//!
//! A pointer's base stays a reference that the collector sees, and no sum is computed but those of
//! the function itself, so folding never leaves a pointer outside its object.

use crate::operand::{Role, VReg};
use cilica_jit_machine::Width;
use cilica_jit_ssa::{BinaryOp, Id, Op, Scalar, Value};

use super::Selector;
use crate::backend::Backend;
use crate::machine::{Address, Base, Kind};

/// Leaves room for a frame offset and for the size of an access.
const MAX_DISPLACEMENT: i64 = 1 << 29;

#[derive(Clone, Copy)]
struct Sum {
    base: Value,
    index: Option<(VReg, u8)>,
    displacement: i64,
}

impl Sum {
    fn of(base: Value, displacement: i32) -> Self {
        Self { base, index: None, displacement: displacement.into() }
    }

    fn displaced(self, by: i64, times: i64) -> Option<Self> {
        let displacement = self.displacement.checked_add(by.checked_mul(times)?)?;
        (-MAX_DISPLACEMENT..MAX_DISPLACEMENT).contains(&displacement).then_some(Self { displacement, ..self })
    }
}

impl<A: Backend> Selector<'_, A> {
    pub(crate) fn address(&mut self, base: Value, offset: i32) -> Address {
        let sum = self.expand(Sum::of(base, offset), true);
        self.bind_sum(sum)
    }

    pub(crate) fn address_without_index(&mut self, base: Value) -> Address {
        let sum = self.expand(Sum::of(base, 0), false);
        self.bind_sum(sum)
    }

    /// The current value, an addition or an element's address, as one instruction.
    pub(crate) fn load_address(&mut self) -> bool {
        let Some(sum) = self.expand_once(Sum::of(self.current, 0), true) else { return false };
        let sum = self.expand(sum, true);
        let (address, to) = (self.bind_sum(sum), self.result());
        if let Address { base: Base::Operand(base), index: Some((index, 1)), displacement: 0 } = address
            && A::HAS_MEMORY_OPERANDS
        {
            [base, index].iter().for_each(|operand| self.operands[operand.0 as usize].role = Role::ReadAnywhere);
        }
        self.finish(Kind::LoadAddress { width: Width::of(self.function.ty(self.current)), to, address });
        true
    }

    pub(crate) fn element_address(&mut self, index: Value, stride: u32) {
        let scale = 1 << stride.trailing_zeros().min(3);
        let mut scaled = self.zero_extended(index);
        if stride != scale {
            scaled = self.scaled(scaled, stride / scale);
        }
        self.values[self.current].scaled_index = Some((scaled, scale as u8));
        let matched = self.load_address();
        debug_assert!(matched, "an element's address is always a sum");
    }

    fn scaled(&mut self, index: VReg, factor: u32) -> VReg {
        self.temporary(Scalar::I64, |this, to| {
            let left = this.read_register(index);
            A::scale(to, left, factor as i32)
        })
    }

    fn expand(&mut self, mut sum: Sum, indexed: bool) -> Sum {
        while self.is_transparent(sum.base)
            && let Some(expanded) = self.expand_once(sum, indexed && self.is_near(sum.base))
        {
            sum = expanded;
        }
        sum
    }

    /// Whether reading the value's operands instead is likely to leave the value itself unread.
    pub(crate) fn is_transparent(&self, value: Value) -> bool {
        let info = &self.values[value];
        let only_addresses = info.uses == info.address_uses || self.function.ty(value) == Scalar::Byref && !info.passed;
        !info.opaque && (info.uses == 1 || only_addresses)
    }

    /// What was computed outside the loop is not worth two registers inside it.
    pub(crate) fn is_near(&self, value: Value) -> bool {
        self.values[value].home_loop == self.flow.loop_of[self.block]
    }

    /// Replaces the base by the parts of its definition.
    fn expand_once(&mut self, sum: Sum, indexed: bool) -> Option<Sum> {
        let function = self.function;
        let definition = &function[sum.base];
        let indexed = indexed && sum.index.is_none();
        let (&left, &right) = (definition.args.first()?, definition.args.get(1)?);
        // A pointer made from a number may follow its object, which the number does not.
        let loses_root = definition.ty == Some(Scalar::Byref) && function.ty(left) == Scalar::I64;
        if loses_root && !function[left].op.floats() && sum.base != self.current {
            return None;
        }
        let constant = function.as_constant(right);
        match definition.op {
            Op::ElementAddress { first, stride } => {
                let start = Sum { base: left, ..sum }.displaced(first.into(), 1)?;
                let fixed = constant.and_then(|index| start.displaced(index, stride.into()));
                fixed.or(indexed.then_some(Sum { index: self.values[sum.base].scaled_index, ..start }))
            }
            Op::Binary(BinaryOp::Add) if constant.is_some() => Sum { base: left, ..sum }.displaced(constant?, 1),
            Op::Binary(BinaryOp::Subtract) if function.ty(left) == function.ty(sum.base) => {
                Sum { base: left, ..sum }.displaced(constant?, -1)
            }
            Op::Binary(BinaryOp::Add) if indexed => {
                let swap = function.ty(left) == function.ty(right)
                    && definition.ty != Some(Scalar::Byref)
                    && self.scale_of(left).is_some();
                let (base, index) = if swap { (right, left) } else { (left, right) };
                Some(self.with_index(Sum { base, ..sum }, index))
            }
            _ => None,
        }
    }

    fn with_index(&mut self, mut sum: Sum, index: Value) -> Sum {
        let (mut index, scale) = self.scale_of(index).unwrap_or((index, 1));
        let definition = &self.function[index];
        if definition.op == Op::Binary(BinaryOp::Add)
            && self.is_transparent(index)
            && let Some(constant) = self.function.as_constant(definition.args[1])
            && let Some(displaced) = sum.displaced(constant, scale.into())
        {
            (sum, index) = (displaced, definition.args[0]);
        }
        Sum { index: Some((self.register(index), scale)), ..sum }
    }

    /// The value as a multiple that an addressing mode can compute.
    fn scale_of(&self, value: Value) -> Option<(Value, u8)> {
        let definition = &self.function[value];
        let constant = self.function.as_constant(*definition.args.get(1)?)?;
        let scale = match (definition.op, constant) {
            (Op::Binary(BinaryOp::ShiftLeft), 1..=3) => 1 << constant,
            (Op::Binary(BinaryOp::Multiply), 2 | 4 | 8) => constant as u8,
            _ => return None,
        };
        (!self.values[value].opaque && self.is_near(value)).then_some((definition.args[0], scale))
    }

    fn bind_sum(&mut self, sum: Sum) -> Address {
        let floating = match self.function[sum.base].op {
            Op::Const(address) => Some((Base::Absolute(address), sum)),
            Op::ThreadContext => Some((Base::Thread, sum)),
            Op::FrameAddress { slot, offset } => {
                self.machine.used_slots[slot.index()] = true;
                let displacement = sum.displacement + i64::from(offset);
                Some((Base::Slot(slot), Sum { displacement, ..sum }))
            }
            _ => None,
        };
        let (base, sum) = floating.unwrap_or_else(|| (Base::Operand(self.read(sum.base)), sum));
        let index = sum.index.map(|(register, scale)| (self.read_register(register), scale));
        Address { base, index, displacement: sum.displacement as i32 }
    }
}
