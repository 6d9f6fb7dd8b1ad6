//! The registers that values can have, and what they hold at one point.

use cilica_abi::convention::{Abi, Register};

use crate::operand::{RegisterSet, VReg};

#[derive(Clone, Copy)]
pub struct RegisterFile {
    /// Those that calls are least likely to want for their arguments come first.
    pub(super) caller_saved_in_order: &'static [Register],
    pub(super) caller_saved: RegisterSet,
    pub(super) callee_saved: RegisterSet,
    floats: RegisterSet,
}

impl RegisterFile {
    pub const fn new(abi: &Abi, caller_saved_in_order: &'static [Register]) -> Self {
        Self {
            caller_saved_in_order,
            caller_saved: RegisterSet::of(caller_saved_in_order),
            callee_saved: RegisterSet::of(abi.callee_saved),
            floats: RegisterSet::floats_below(abi.float_scratch),
        }
    }

    pub fn clobbered_by_calls(&self) -> RegisterSet {
        self.caller_saved | self.floats
    }

    pub(super) fn suitable_for(&self, value: VReg) -> RegisterSet {
        if value.is_float() { self.floats } else { self.caller_saved | self.callee_saved }
    }
}

/// A value is in at most one.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    held: [VReg; Register::COUNT],
    pub occupied: RegisterSet,
    /// Those whose values are in their slots too.
    saved: RegisterSet,
}

impl Registers {
    pub const EMPTY: Self =
        Self { held: [VReg::NONE; Register::COUNT], occupied: RegisterSet::EMPTY, saved: RegisterSet::EMPTY };

    pub fn value_in(&self, register: Register) -> VReg {
        self.held[usize::from(register.0)]
    }

    #[inline]
    pub fn find(&self, value: VReg) -> Option<Register> {
        let kind = if value.is_float() { RegisterSet::FLOATS } else { RegisterSet::INTEGERS };
        (self.occupied & kind).iter().find(|&register| self.value_in(register) == value)
    }

    pub fn has_saved(&self, register: Register) -> bool {
        self.saved.contains(register)
    }

    /// Of a live value.
    pub fn is_saved(&self, value: VReg) -> bool {
        self.find(value).is_none_or(|register| self.has_saved(register))
    }

    pub fn put(&mut self, register: Register, value: VReg, is_saved: bool) {
        self.held[usize::from(register.0)] = value;
        self.occupied |= register;
        self.saved = if is_saved { self.saved.with(register) } else { self.saved.without(register) };
    }

    pub fn vacate(&mut self, register: Register) {
        self.held[usize::from(register.0)] = VReg::NONE;
        self.occupied = self.occupied.without(register);
    }
}
