//! Puts one machine instruction together: its operands first, then its kind and its safepoints.

use crate::operand::{Operand, RegisterSet, Role, VReg};
use cilica_abi::convention::Register;
use cilica_jit_machine::Width;
use cilica_jit_ssa::{Id, Op, Scalar, SiteId, StateId, Value};

use super::Selector;
use crate::backend::Backend;
use crate::machine::{Arg, Instruction, Kind, Safepoint, Source};

impl<A: Backend> Selector<'_, A> {
    pub(crate) fn fresh(&mut self, ty: Scalar) -> VReg {
        self.machine.root_kinds.push(ty.root_kind());
        self.machine.has_long_vectors |= ty.is_long_vector();
        VReg::new(self.machine.root_kinds.len() - 1, crate::operand::Class::of(ty))
    }

    /// The register that the value's definition writes.
    pub(crate) fn register_for(&mut self, value: Value) -> VReg {
        let register = self.values[value].register.unwrap_or_else(|| self.fresh(self.function.ty(value)));
        self.values[value].register = Some(register);
        register
    }

    /// A register that holds the value. One that floats is made anew.
    pub(crate) fn register(&mut self, value: Value) -> VReg {
        let (op, ty) = (self.function[value].op, self.function.ty(value));
        if !op.floats() {
            return self.register_for(value);
        }
        self.temporary(if ty.is_float() { ty } else { Scalar::I64 }, |this, to| match op {
            Op::Const(bits) => Kind::Move { scalar: ty, to, from: Source::Constant(bits) },
            _ => Kind::LoadAddress { width: Width::W64, to, address: this.address(value, 0) },
        })
    }

    /// Adds an instruction that defines a new register, ahead of the one being put together.
    pub(crate) fn temporary(&mut self, ty: Scalar, make: impl FnOnce(&mut Self, Arg) -> Kind) -> VReg {
        let register = self.fresh(ty);
        self.aside(|this| {
            let to = this.operand(register, Role::Write);
            make(this, to)
        });
        register
    }

    fn aside(&mut self, make: impl FnOnce(&mut Self) -> Kind) {
        let outer = (std::mem::take(&mut self.operands), std::mem::take(&mut self.clobbers), self.fault.take());
        let kind = make(self);
        self.finish(kind);
        (self.operands, self.clobbers, self.fault) = outer;
    }

    /// A register with an `I32` in its lower half and zero in its upper, or with a word.
    pub(crate) fn zero_extended(&mut self, value: Value) -> VReg {
        if !self.values[value].dirty {
            return self.register(value);
        }
        self.temporary(Scalar::I64, |this, to| Kind::Move { scalar: Scalar::I32, to, from: this.read_anywhere(value) })
    }

    /// Makes the current value another name for a register.
    pub(crate) fn rename(&mut self, register: VReg, dirty: bool) {
        self.values[self.current].register = Some(register);
        self.values[self.current].dirty = dirty;
    }

    pub(crate) fn operand(&mut self, value: VReg, role: Role) -> Arg {
        self.operands.push(Operand { value, role });
        Arg(self.operands.len() as u32 - 1)
    }

    pub(crate) fn read_register(&mut self, register: VReg) -> Arg {
        self.operand(register, Role::Read)
    }

    pub(crate) fn read(&mut self, value: Value) -> Arg {
        let register = self.register(value);
        self.read_register(register)
    }

    /// In a register that the instruction does not write.
    pub(crate) fn read_late(&mut self, value: Value) -> Arg {
        let register = self.register(value);
        self.operand(register, Role::ReadLate)
    }

    pub(crate) fn read_fixed(&mut self, value: Value, at: Register) -> Arg {
        let register = self.register(value);
        self.operand(register, Role::ReadFixed(at))
    }

    /// In a register or, if the target's instructions can read one, a spill slot.
    pub(crate) fn read_anywhere(&mut self, value: Value) -> Source {
        let register = self.register(value);
        Source::Operand(self.operand(register, if A::HAS_MEMORY_OPERANDS { Role::ReadAnywhere } else { Role::Read }))
    }

    pub(crate) fn constant_or_register(&mut self, value: Value) -> Source {
        let constant = self.function.as_constant(value).filter(|_| !self.function.ty(value).is_vector());
        constant.map_or_else(|| Source::Operand(self.read(value)), Source::Constant)
    }

    /// A register or memory operand, which may be a folded load.
    pub(crate) fn register_or_memory(&mut self, value: Value) -> Source {
        if self.is_foldable(value) { Source::Memory(self.fold_load(value)) } else { self.read_anywhere(value) }
    }

    /// A constant, register or memory operand.
    pub(crate) fn source(&mut self, value: Value) -> Source {
        self.function.as_constant(value).map_or_else(|| self.register_or_memory(value), Source::Constant)
    }

    /// Defines the current value.
    pub(crate) fn result(&mut self) -> Arg {
        let register = self.register_for(self.current);
        self.operand(register, Role::Write)
    }

    /// In a register apart from those of all operands.
    pub(crate) fn early_result(&mut self) -> Arg {
        let register = self.register_for(self.current);
        self.operand(register, Role::WriteEarly)
    }

    /// In a register that first holds `input`.
    pub(crate) fn result_over(&mut self, input: Value) -> Arg {
        let input = self.read(input);
        let register = self.register_for(self.current);
        self.operand(register, Role::WriteOver(input.0 as u8))
    }

    pub(crate) fn define_fixed(&mut self, value: Value, at: Register) -> Arg {
        let register = self.register_for(value);
        self.clobbers = self.clobbers.without(at);
        self.operand(register, Role::WriteFixed(at))
    }

    pub(crate) fn finish(&mut self, kind: impl Into<Kind>) {
        self.push(kind.into(), None);
    }

    /// With the current value's site, if it has one, as that of a call, a slow path or an exit.
    pub(crate) fn finish_safepoint(&mut self, kind: impl Into<Kind>, resumes: bool) {
        let current = &self.function[self.current];

        let safepoint = current.site.map(|site| self.safepoint(site, current.state, resumes));
        self.push(kind.into(), safepoint);
    }

    /// With the current value's site, if it has one, as that of a null check.
    pub(crate) fn finish_access(&mut self, kind: Kind) {
        let current = &self.function[self.current];
        self.fault = current.site.map(|site| self.safepoint(site, current.state, false));
        self.push(kind, None);
    }

    fn safepoint(&mut self, site: SiteId, state: Option<StateId>, resumes: bool) -> u32 {
        let first_operand = Arg(self.operands.len() as u32);
        let function = self.function;
        for value in state.into_iter().flat_map(|state| function.states[state].values()) {
            match function[value].op {
                Op::FrameAddress { slot, .. } => self.machine.used_slots[slot.index()] = true,
                Op::Const(_) => {}
                _ => {
                    let register = self.register(value);
                    self.operand(register, Role::Described);
                }
            }
        }
        self.machine.safepoints.push(Safepoint { site, state, first_operand, resumes });
        self.machine.safepoints.len() as u32 - 1
    }

    fn push(&mut self, kind: Kind, safepoint: Option<u32>) {
        let start = self.machine.operands.len() as u32;
        self.machine.operands.append(&mut self.operands);
        self.machine.instructions.push(Instruction {
            value: self.current,
            kind,
            operands: start..self.machine.operands.len() as u32,
            clobbers: std::mem::replace(&mut self.clobbers, RegisterSet::EMPTY),
            fault: self.fault.take(),
            safepoint,
        });
        self.open_block().instructions.end += 1;
    }
}
