//! The registers that values can have, and what they hold at one point.

use cilica_abi::convention::{self, Register};

use crate::machine::FLOAT_SCRATCH;
use crate::operand::{RegisterSet, VReg};

/// Those that calls are least likely to want for their arguments come first.
pub(super) const CALLER_SAVED_IN_ORDER: [Register; 7] =
    [Register::RAX, Register::RCX, Register::R8, Register::R9, Register::RDX, Register::RSI, Register::RDI];
pub(super) const CALLER_SAVED: RegisterSet = RegisterSet::of(&CALLER_SAVED_IN_ORDER);
pub(super) const CALLEE_SAVED: RegisterSet = RegisterSet::of(&convention::CALLEE_SAVED);
pub(super) const FLOATS: RegisterSet = RegisterSet::floats_below(FLOAT_SCRATCH);

pub(super) fn suitable_for(value: VReg) -> RegisterSet {
    if value.is_float() { FLOATS } else { CALLER_SAVED | CALLEE_SAVED }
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
        (self.occupied & suitable_for(value)).iter().find(|&register| self.value_in(register) == value)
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
