//! Arguments and locals. A local gets its slot, and its type is loaded, when live code first uses it.

use cilica_jit_api::slot_ir::{Op, Slot, Ty};
use cilica_metadata::Opcode;

use crate::importer::{BYREF, Importer, Result, resolved};
use crate::stack::Value;

#[derive(Clone, Copy, Default)]
pub(crate) struct Variable {
    slot: Option<Slot>,
    addressed: bool,
    /// Every run stores to it before anything else uses it.
    starts_assigned: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Name {
    Argument(u32),
    Local(u32),
}

impl Importer<'_> {
    fn argument_count(&self) -> usize {
        self.definition.method.signature.parameters.len()
    }

    pub fn declare_variables(&mut self) {
        self.variables.resize(self.argument_count() + self.definition.local_count as usize, Variable::default());
    }

    fn position(&self, name: Name) -> Option<usize> {
        match name {
            Name::Argument(index) => Some(index as usize).filter(|&index| index < self.argument_count()),
            Name::Local(index) => Some(self.argument_count() + index as usize).filter(|&at| at < self.variables.len()),
        }
    }

    pub fn note_variable_use(&mut self, opcode: Opcode, index: u16) {
        let name = match opcode {
            Opcode::Ldarga | Opcode::LdargaS => Name::Argument(index.into()),
            Opcode::Ldloca | Opcode::LdlocaS => Name::Local(index.into()),
            _ => return,
        };
        if let Some(position) = self.position(name) {
            self.variables[position].addressed = true;
        }
    }

    pub fn declare_parameters(&mut self) -> Result<()> {
        let signature = &self.definition.method.signature;
        for (position, &storage) in signature.parameters.iter().enumerate() {
            let ty = self.ty(storage)?;
            self.give_slot(position, ty);
        }
        if let Some(storage) = signature.result {
            let ty = self.ty(storage)?;
            if self.travels_in_memory(ty) {
                self.result_pointer = Some(self.new_slot(BYREF));
            } else {
                self.body.result = Some(ty);
            }
        }
        self.body.parameter_count = self.body.slots.len() as u32;
        Ok(())
    }

    pub fn declare_locals(&mut self) -> Result<()> {
        (0..self.definition.local_count).try_for_each(|index| self.variable(Name::Local(index), false).map(drop))
    }

    pub fn push_parameters(&mut self) {
        for index in 0..self.argument_count() {
            self.push_slot(Slot(index as u32));
        }
    }

    fn give_slot(&mut self, position: usize, ty: Ty) -> Slot {
        let slot = self.new_slot(ty);
        self.slot_states[slot.index()].addressed = self.variables[position].addressed;
        self.variables[position].slot = Some(slot);
        slot
    }

    fn variable(&mut self, name: Name, storing: bool) -> Result<Slot> {
        let Some(position) = self.position(name) else {
            return self.invalid("the method has no such argument or local");
        };
        let slot = match self.variables[position].slot {
            Some(slot) => slot,
            None => {
                let index = (position - self.argument_count()) as u32;
                let local = resolved(self.facts.local(self.definition.method.id, index))?;
                let ty = self.ty(local.storage)?;
                let slot = self.give_slot(position, ty);
                self.body.slots[slot.index()].pinned = local.pinned && self.holds_references(ty);
                self.variables[position].starts_assigned = storing && self.unconditional;
                slot
            }
        };
        if self.in_filter {
            let info = &mut self.body.slots[slot.index()];
            (info.exposed, info.shared_with_filter) = (true, true);
        }
        Ok(slot)
    }

    pub fn load_variable(&mut self, name: Name) -> Result<()> {
        let slot = self.variable(name, false)?;
        self.push_slot(slot);
        Ok(())
    }

    pub fn load_variable_address(&mut self, name: Name) -> Result<()> {
        let slot = self.variable(name, false)?;
        self.push(BYREF, Value::SlotAddress { slot, offset: 0 });
        Ok(())
    }

    pub fn store_variable(&mut self, name: Name) -> Result<()> {
        let value = self.pop()?;
        let slot = self.variable(name, true)?;
        self.assign(slot, value)
    }

    pub fn zero_locals(&mut self) {
        for position in self.argument_count()..self.variables.len() {
            if let Variable { slot: Some(to), starts_assigned: false, .. } = self.variables[position]
                && (self.definition.zeroes_locals || self.holds_references(self.body.slot_type(to)))
            {
                self.emit(Op::Zero { to });
            }
        }
    }
}
