//! Selection of x86-64's own instructions.

mod arithmetic;
mod floats;
mod vectors;

use cilica_abi::convention::Register;
use cilica_jit_ssa::{AtomicOp, BinaryOp, Condition, Op, Value};
use cilica_jit_x64::{FloatOp, Width};

pub(super) use self::arithmetic::multiply_by_constant;
use self::arithmetic::plain_alu;
use crate::machine::{Address, Kind};
use crate::x64::{Selector, X64Kind};

impl Selector<'_> {
    pub(super) fn choose(&mut self, mut condition: Condition, args: [Value; 4]) {
        let [left, right, mut chosen, mut otherwise] = args;
        let scalar = self.function.ty(self.current);
        if scalar.is_float() {
            let extreme = match condition {
                Condition::Less => Some((FloatOp::Minimum, FloatOp::Maximum)),
                Condition::Greater => Some((FloatOp::Maximum, FloatOp::Minimum)),
                _ => None,
            };
            match extreme {
                Some((op, _)) if (chosen, otherwise) == (left, right) => return self.float(op, left, right),
                Some((_, op)) if (chosen, otherwise) == (right, left) => return self.float(op, right, left),
                _ => {}
            }
        }
        // A constant has to be made in some register, which may as well be the result's.
        let overwritten = if self.function[chosen].op.floats() { chosen } else { self.commute(otherwise, chosen).0 };
        if overwritten != otherwise && !self.function[otherwise].op.floats() {
            (chosen, otherwise) = (otherwise, chosen);
            condition = condition.negated(self.function.ty(left).is_float());
        }
        let (to, chosen) = (self.result_over(otherwise), self.read_anywhere(chosen));
        let test = self.test(condition, left, right);
        self.finish(X64Kind::Select { test, scalar, to, chosen });
    }

    /// Takes the next operation along if it stores the result where an operand was loaded from.
    pub(super) fn modify_memory(&mut self, op: BinaryOp, left: Value, right: Value) -> bool {
        let Some(store) = self.following.first().map(|&next| &self.function[next]) else { return false };
        let (Some(alu), Op::Store { access, barrier: false }) = (plain_alu(op), store.op) else { return false };
        if store.args[1] != self.current || self.values[self.current].uses != 1 || access.volatile {
            return false;
        }
        let is_target = |value: Value| {
            self.movable_access(value).is_some_and(|loaded| {
                (loaded.offset, loaded.scalar.size()) == (access.offset, access.scalar.size())
                    && self.function[value].args[0] == store.args[0]
                    && (store.site.is_none() || self.function[value].site.is_some())
            })
        };
        let (target, operand) = match op {
            _ if is_target(left) => (left, right),
            BinaryOp::Subtract => return false,
            _ if is_target(right) => (right, left),
            _ => return false,
        };
        let (right, address) = (self.constant_or_register(operand), self.fold_load(target));
        self.finish(X64Kind::Modify { op: alu, width: Width::of(access.scalar), address, right });
        self.advance();
        self.movable_loads.clear();
        true
    }

    pub(super) fn atomic_instruction(&mut self, op: AtomicOp, width: Width, address: Address, args: &[Value]) -> Kind {
        Kind::X64(match op {
            AtomicOp::Exchange => X64Kind::Exchange { width, address, value: self.result_over(args[1]) },
            AtomicOp::Add => X64Kind::AtomicAdd { width, address, value: self.result_over(args[1]) },
            AtomicOp::CompareExchange => {
                let value = self.read(args[1]);
                self.read_fixed(args[2], Register::RAX);
                self.define_fixed(self.current, Register::RAX);
                X64Kind::CompareExchange { width, address, value }
            }
        })
    }
}
