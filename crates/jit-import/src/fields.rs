//! Instance and static fields, and class initialization.

use cilica_abi::thread::Helper;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::{FieldFacts, FieldLocation, Initializers};
use cilica_jit_api::slot_ir::{Op, Operand, Place, Slot, Ty};
use cilica_metadata::Opcode;

use crate::importer::{BYREF, I64, Importer, REF, Result};
use crate::stack::{Entry, Value};

impl Importer<'_> {
    pub fn initialize(&mut self, types: Initializers) {
        for ty in types.into_iter().flatten() {
            if !self.initialized.contains(&ty) {
                self.initialized.push(ty);
                let symbol = self.symbol(Symbol::ClassInitialized(ty));
                self.emit(Op::InitializeClass { symbol });
            }
        }
    }

    /// What holds an instance field, and at which offset. `None` for a static.
    #[inline]
    fn locate(&mut self, field: FieldFacts, owner: Entry) -> Result<Option<(Entry, u32)>> {
        Ok(match field.location {
            FieldLocation::Instance { offset } => Some((owner, offset)),
            FieldLocation::Apart => {
                let object = Operand::Slot(self.slot_as(owner, REF)?);
                let handle = Operand::Slot(self.link(I64, Symbol::FieldHandle(field.id)));
                let address = self.call_helper_for(BYREF, Helper::FieldApart, &[(REF, object), (I64, handle)]);
                Some((Entry::slot(BYREF, address), 0))
            }
            _ => None,
        })
    }

    /// `ldfld`.
    pub fn load_instance_field(&mut self, field: FieldFacts) -> Result<()> {
        let owner = self.pop()?;
        let Some((owner, offset)) = self.locate(field, owner)? else { return self.load_static_field(field) };
        let ty = self.ty(field.storage)?;
        self.push_field(owner, offset, ty)
    }

    pub fn push_field(&mut self, owner: Entry, offset: u32, ty: Ty) -> Result<()> {
        let place = match owner.ty {
            Ty::Struct(_) if offset + self.body.size_of(ty) > self.body.size_of(owner.ty) => {
                return self.invalid("the struct on the stack has no such field");
            }
            Ty::Struct(_) => Place::Slot { slot: self.slot_of(owner)?, offset },
            _ => self.place(owner, offset, ty)?,
        };
        self.push_from(place, ty);
        Ok(())
    }

    /// `stfld`.
    pub fn store_instance_field(&mut self, field: FieldFacts) -> Result<()> {
        let [owner, value] = self.pop_array()?;
        let ty = self.ty(field.storage)?;
        match self.locate(field, owner)? {
            Some((owner, offset)) => self.store(owner, offset, ty, value),
            None => self.store_static(field, ty, value),
        }
    }

    /// `ldflda`.
    pub fn instance_field_address(&mut self, field: FieldFacts) -> Result<()> {
        let owner = self.pop()?;
        let Some((owner, offset)) = self.locate(field, owner)? else { return self.static_field_address(field) };
        self.push_field_address(owner, offset)
    }

    pub fn push_field_address(&mut self, owner: Entry, offset: u32) -> Result<()> {
        let (base, start, checked) = match owner.value {
            Value::SlotAddress { slot, offset: start } => {
                self.push(owner.ty, Value::SlotAddress { slot, offset: start + offset });
                return Ok(());
            }
            Value::FieldAddress { base, offset: start } => (base, start, true),
            _ if matches!(owner.ty, Ty::Struct(_)) => {
                let slot = self.addressable_copy(owner)?;
                self.push(BYREF, Value::SlotAddress { slot, offset });
                return Ok(());
            }
            _ => (self.pointer(owner)?, 0, owner.is_never_null()),
        };
        if !checked && self.peek() != Some(Opcode::Ldfld) {
            self.emit(Op::NullCheck { pointer: base });
        }
        self.push(if owner.ty == I64 { I64 } else { BYREF }, Value::FieldAddress { base, offset: start + offset });
        Ok(())
    }

    /// A slot of its own, since the address may live long.
    pub fn addressable_copy(&mut self, value: Entry) -> Result<Slot> {
        let slot = self.new_slot(value.ty);
        self.slot_states[slot.index()].addressed = true;
        self.assign(slot, value)?;
        Ok(slot)
    }

    fn static_address(&mut self, field: FieldFacts) -> Result<Entry> {
        self.initialize(field.initializes);
        match field.location {
            FieldLocation::Instance { .. } | FieldLocation::Apart => self.invalid("a static field is expected"),
            FieldLocation::ThreadStatic => {
                let key = self.link(I64, Symbol::ThreadStatic(field.id));
                let address = self.call_helper_for(BYREF, Helper::ThreadStatic, &[(I64, Operand::Slot(key))]);
                Ok(Entry::slot(BYREF, address))
            }
            // Statics never move, so the collector need not see their addresses.
            _ => Ok(Entry { ty: I64, value: Value::Symbol(Symbol::StaticAddress(field.id)) }),
        }
    }

    /// `ldsfld`.
    pub fn load_static_field(&mut self, field: FieldFacts) -> Result<()> {
        let ty = self.ty(field.storage)?;
        match field.location {
            FieldLocation::Constant(value) => self.push(ty, Value::Integer(value.into())),
            FieldLocation::Literal(string) => self.push(REF, Value::Symbol(Symbol::String(string))),
            _ => {
                let address = self.static_address(field)?;
                self.push_field(address, 0, ty)?;
            }
        }
        Ok(())
    }

    /// `stsfld`.
    pub fn store_static_field(&mut self, field: FieldFacts) -> Result<()> {
        let (value, ty) = (self.pop()?, self.ty(field.storage)?);
        self.store_static(field, ty, value)
    }

    fn store_static(&mut self, field: FieldFacts, ty: Ty, value: Entry) -> Result<()> {
        let address = self.static_address(field)?;
        self.store(address, 0, ty, value)
    }

    /// `ldsflda`.
    pub fn static_field_address(&mut self, field: FieldFacts) -> Result<()> {
        let address = self.static_address(field)?;
        self.push(if field.location == FieldLocation::Mapped { I64 } else { BYREF }, address.value);
        Ok(())
    }
}
