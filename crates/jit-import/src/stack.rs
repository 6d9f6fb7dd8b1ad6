//! The lazy evaluation stack. An entry describes a value in terms of slots; before anything changes
//! such a slot, the entry is spilled to a temporary.

use cilica_abi::value::Scalar;
use cilica_jit_api::facts::{LibraryMethod, TypeFacts};
use cilica_jit_api::slot_ir::{Comparison, Conversion, Op, Operand, Slot, Ty};
use cilica_jit_api::{FieldId, MethodId, Symbol};

use crate::emit::{destination, widened};
use crate::importer::{BYREF, F32, F64, I32, I64, Importer, REF, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Slot(Slot),
    /// Sign-extended from its type; zero is also null.
    Integer(i64),
    Float(f64),
    /// Not yet exposed: most such addresses are only loaded from or stored to.
    SlotAddress {
        slot: Slot,
        offset: u32,
    },
    /// The base's null check has been made, or will be by the next instruction.
    FieldAddress {
        base: Slot,
        offset: u32,
    },
    Test(Comparison),
    Symbol(Symbol),
    /// The cell of some override of the method.
    Override {
        method: MethodId,
        cell: Slot,
    },
    /// A `RuntimeTypeHandle`.
    TypeHandle(TypeFacts),
    MethodHandle(MethodId),
    FieldHandle {
        field: FieldId,
        mapped_size: Option<u32>,
    },
    /// `typeof`.
    TypeObject(TypeFacts),
    /// `GetType()` of an object that is not null.
    TypeOfObject(Slot),
    /// A box that has not been allocated. It has no identity yet, so it is never duplicated.
    Boxed {
        ty: TypeFacts,
        value: Slot,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    /// Never a small integer.
    pub ty: Ty,
    pub value: Value,
}

impl Entry {
    pub const fn slot(ty: Ty, slot: Slot) -> Self {
        Self { ty: widened(ty), value: Value::Slot(slot) }
    }

    pub const fn integer(ty: Ty, value: i64) -> Self {
        Self { ty: widened(ty), value: Value::Integer(value) }
    }

    pub const fn operand(ty: Ty, operand: Operand) -> Self {
        match operand {
            Operand::Slot(slot) => Self::slot(ty, slot),
            Operand::Const(value) => Self::integer(ty, value as i64),
        }
    }

    /// The slots whose contents the value depends on.
    #[inline]
    fn sources(&self) -> [Option<Slot>; 2] {
        let slot_of = |operand| if let Operand::Slot(slot) = operand { Some(slot) } else { None };
        match self.value {
            Value::Slot(slot)
            | Value::FieldAddress { base: slot, .. }
            | Value::Override { cell: slot, .. }
            | Value::TypeOfObject(slot)
            | Value::Boxed { value: slot, .. } => [Some(slot), None],
            Value::Test(test) => [slot_of(test.left), slot_of(test.right)],
            _ => [None, None],
        }
    }

    fn reads(&self, slot: Slot) -> bool {
        self.sources().contains(&Some(slot))
    }

    pub fn is_never_null(&self) -> bool {
        match self.value {
            Value::Slot(_) | Value::Test(_) | Value::Float(_) | Value::FieldAddress { .. } => false,
            Value::Integer(value) => value != 0,
            Value::Boxed { ty, .. } => ty.category != cilica_jit_api::facts::Category::Nullable,
            _ => true,
        }
    }
}

pub(crate) const fn is_word(ty: Ty) -> bool {
    matches!(ty, I64 | REF | BYREF)
}

impl Importer<'_> {
    #[inline]
    pub fn push(&mut self, ty: Ty, value: Value) {
        self.stack.push(Entry { ty: widened(ty), value });
    }

    #[inline]
    pub fn push_slot(&mut self, slot: Slot) {
        self.stack.push(Entry::slot(self.body.slot_type(slot), slot));
    }

    /// Emits an operation and pushes its result.
    #[inline]
    pub fn push_op(&mut self, ty: Ty, op: impl FnOnce(Slot) -> Op) {
        let slot = self.define(ty, op);
        self.push(ty, Value::Slot(slot));
    }

    #[inline]
    pub fn pop(&mut self) -> Result<Entry> {
        let Some(entry) = self.stack.pop() else { return self.underflow() };
        for slot in entry.sources().into_iter().flatten() {
            self.slot_states[slot.index()].used_at = self.clock;
        }
        Ok(entry)
    }

    /// The deepest comes first.
    pub fn pop_array<const N: usize>(&mut self) -> Result<[Entry; N]> {
        let mut entries = [Entry::integer(I32, 0); N];
        for entry in entries.iter_mut().rev() {
            *entry = self.pop()?;
        }
        Ok(entries)
    }

    /// The position of the deepest of the top `count` entries.
    pub fn top(&self, count: usize) -> Result<usize> {
        self.stack.len().checked_sub(count).map_or_else(|| self.underflow(), Ok)
    }

    pub fn discard(&mut self, count: usize) -> Result<()> {
        let rest = self.top(count)?;
        self.mark_stack_in_use();
        self.stack.truncate(rest);
        Ok(())
    }

    fn underflow<T>(&self) -> Result<T> {
        self.invalid("the stack holds too few values")
    }

    pub fn duplicate(&mut self) -> Result<()> {
        let top = self.top(1)?;
        if matches!(self.stack[top].value, Value::Boxed { .. } | Value::Test(_) | Value::TypeOfObject(_)) {
            self.spill(top)?;
        }
        self.stack.push(self.stack[top]);
        Ok(())
    }

    pub fn mark_stack_in_use(&mut self) {
        for entry in &self.stack {
            for slot in entry.sources().into_iter().flatten() {
                self.slot_states[slot.index()].used_at = self.clock;
            }
        }
    }

    fn spill(&mut self, position: usize) -> Result<()> {
        let entry = self.stack[position];
        let slot = match entry.value {
            Value::Slot(from) => self.define(entry.ty, |to| Op::Move { to, from: Operand::Slot(from) }),
            _ => self.slot_of(entry)?,
        };
        self.stack[position].value = Value::Slot(slot);
        Ok(())
    }

    /// Before a write to this slot.
    pub fn spill_readers(&mut self, slot: Slot) -> Result<()> {
        for position in 0..self.stack.len() {
            if self.stack[position].reads(slot) {
                self.spill(position)?;
            }
        }
        Ok(())
    }

    /// Before a call or an indirect store.
    pub fn spill_addressed(&mut self) -> Result<()> {
        for position in 0..self.stack.len() {
            if self.stack[position].sources().into_iter().flatten().any(|slot| self.slot_states[slot.index()].addressed)
            {
                self.spill(position)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn operand(&mut self, entry: Entry) -> Result<Operand> {
        match entry.value {
            Value::Slot(slot) => Ok(Operand::Slot(slot)),
            Value::Integer(value) if value == i64::from(value as i32) => Ok(Operand::Const(value as i32)),
            _ => self.slot_of(entry).map(Operand::Slot),
        }
    }

    /// Computes the value, if that is still to do.
    pub fn slot_of(&mut self, Entry { ty, value }: Entry) -> Result<Slot> {
        Ok(match value {
            Value::Slot(slot) | Value::Override { cell: slot, .. } => slot,
            Value::Integer(bits) => match i32::try_from(bits) {
                Ok(small) => self.define(ty, |to| Op::Move { to, from: Operand::Const(small) }),
                Err(_) => self.define(I64, |to| Op::Const { to, bits }),
            },
            Value::Float(value) => {
                let bits = if ty == F32 { i64::from((value as f32).to_bits()) } else { value.to_bits() as i64 };
                self.define(ty, |to| Op::Const { to, bits })
            }
            Value::SlotAddress { slot, offset } => self.address_of(ty, slot, offset),
            Value::FieldAddress { base, offset } => {
                self.add_bytes(ty, Operand::Slot(base), Operand::Const(offset as i32))
            }
            Value::Test(test) => self.define(I32, |to| Op::Compare { to, test }),
            Value::Symbol(symbol) => self.link(ty, symbol),
            Value::TypeObject(object) => self.link(REF, Symbol::TypeObject(object.id)),
            Value::TypeOfObject(object) => self.call_library_for_object(LibraryMethod::GetType, REF, object)?,
            Value::Boxed { ty, value } => self.allocate_box(ty, value)?,
            Value::TypeHandle(named) => {
                let object = self.link(REF, Symbol::TypeObject(named.id));
                self.wrap_in_handle(object)
            }
            Value::MethodHandle(method) => {
                self.member_handle(LibraryMethod::MethodFromHandle, Symbol::MethodHandle(method))?
            }
            Value::FieldHandle { field, .. } => {
                self.member_handle(LibraryMethod::FieldFromHandle, Symbol::FieldHandle(field))?
            }
        })
    }

    fn member_handle(&mut self, factory: LibraryMethod, symbol: Symbol) -> Result<Slot> {
        let handle = self.link(I64, symbol);
        let object = self.call_library_for_object(factory, I64, handle)?;
        Ok(self.wrap_in_handle(object))
    }

    /// The type of all three kinds of runtime handle.
    pub fn handle_type(&mut self) -> Ty {
        self.words(&[Scalar::Ref])
    }

    pub fn wrap_in_handle(&mut self, object: Slot) -> Slot {
        let ty = self.handle_type();
        let handle = self.temporary(ty);
        self.store_part(REF, handle, 0, Operand::Slot(object));
        handle
    }

    /// The implicit conversions of a store or an argument (III.1.6), and those that stock tolerates.
    /// Truncation to a small type is left to whatever receives the value.
    #[inline]
    pub fn coerce(&mut self, entry: Entry, to: Ty) -> Result<Entry> {
        if entry.ty == widened(to) { Ok(entry) } else { self.convert_implicitly(entry, widened(to)) }
    }

    fn convert_implicitly(&mut self, entry: Entry, to: Ty) -> Result<Entry> {
        match (entry.ty, to) {
            (I64 | REF | BYREF, I64 | REF | BYREF) => self.retype_word(entry, to),
            (I32, REF) if entry.value == Value::Integer(0) => Ok(Entry::integer(REF, 0)),
            (I32, I64 | BYREF) => self.extend(entry, false).map(|wide| Entry { ty: to, ..wide }),
            (I64 | BYREF, I32) => self.narrow(entry, Scalar::I32),
            (F32, F64) | (F64, F32) => self.float_to_float(entry, to),
            _ => self.invalid("a value's type does not fit where it is used"),
        }
    }

    pub fn retype_word(&mut self, entry: Entry, to: Ty) -> Result<Entry> {
        if entry.ty == to {
            return Ok(entry);
        }
        match entry.value {
            Value::Integer(_) | Value::SlotAddress { .. } => Ok(Entry { ty: to, ..entry }),
            Value::Symbol(_) if entry.ty != REF => Ok(Entry { ty: to, ..entry }),
            _ => {
                let from = self.operand(entry)?;
                Ok(Entry::slot(to, self.define(to, |to| Op::Move { to, from })))
            }
        }
    }

    pub fn operand_as(&mut self, entry: Entry, ty: Ty) -> Result<Operand> {
        // Words mix freely as operands, so they need no copy.
        let entry = if is_word(entry.ty) && is_word(ty) { entry } else { self.coerce(entry, ty)? };
        self.operand(entry)
    }

    pub fn slot_as(&mut self, entry: Entry, ty: Ty) -> Result<Slot> {
        let entry = self.coerce(entry, ty)?;
        self.slot_of(entry)
    }

    pub fn pop_object(&mut self) -> Result<Slot> {
        let entry = self.pop()?;
        self.slot_as(entry, REF)
    }

    /// Writes a value that is no longer on the stack to a slot that is not a temporary.
    pub fn assign(&mut self, to: Slot, entry: Entry) -> Result<()> {
        let ty = self.body.slot_type(to);
        let entry = if is_word(entry.ty) && is_word(ty) && matches!(entry.value, Value::Slot(_)) {
            entry
        } else {
            self.coerce(entry, ty)?
        };
        if entry.value == Value::Slot(to) {
            return Ok(());
        }
        self.spill_readers(to)?;
        let from = self.operand(entry)?;
        if !matches!(from, Operand::Slot(from) if self.redirect(from, to)) {
            self.emit(Op::Move { to, from });
        }
        Ok(())
    }

    /// Makes the last operation write to `to`, if it has just made the temporary `from`.
    fn redirect(&mut self, from: Slot, to: Slot) -> bool {
        let (from_type, to_type) = (self.body.slot_type(from), self.body.slot_type(to));
        if self.sole_definition != self.body.ops.len() || !self.slot_states[from.index()].temporary {
            return false;
        }
        let Some(op) = self.body.ops.last_mut() else { return false };
        let fits = from_type == to_type
            || match *op {
                Op::Compare { .. } => widened(to_type) == I32,
                Op::Load { ty, .. } => ty == to_type,
                Op::Convert { conversion: Conversion::Narrow(small), .. } => Ty::Scalar(small) == to_type,
                _ => false,
            };
        // A copy made by `dup` can name the variable instead.
        let blocked = self.stack.iter().any(|entry| entry.reads(from) && entry.value != Value::Slot(from));
        match destination(op) {
            Some(written) if *written == from && fits && !blocked => *written = to,
            _ => return false,
        }
        for entry in self.stack.iter_mut().filter(|entry| entry.value == Value::Slot(from)) {
            entry.value = Value::Slot(to);
        }
        self.sole_definition = 0;
        true
    }
}
