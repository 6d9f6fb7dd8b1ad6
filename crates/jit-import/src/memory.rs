//! Loads and stores through addresses, block operations and typed references.

use cilica_abi::object::NULL_PAGE_SIZE;
use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::LibraryMethod;
use cilica_jit_api::slot_ir::{Access, Condition, Op, Operand, Place, Slot, Ty};

use crate::emit::widened;
use crate::importer::{BYREF, I32, I64, Importer, REF, Result};
use crate::stack::{Entry, Value, is_word};

const TYPED_REFERENCE_TYPE: u32 = 8;

impl Importer<'_> {
    /// Where an access of type `ty` at `offset` from this address or object goes.
    pub fn place(&mut self, address: Entry, offset: u32, ty: Ty) -> Result<Place> {
        let (base, offset) = match address.value {
            Value::SlotAddress { slot, offset: start } if self.is_part_of(slot, start + offset, ty) => {
                return Ok(Place::Slot { slot, offset: start + offset });
            }
            Value::FieldAddress { base, offset: start } => (base, start + offset),
            _ => (self.pointer(address)?, offset),
        };
        if offset.saturating_add(self.body.size_of(ty)) > NULL_PAGE_SIZE {
            self.emit(Op::NullCheck { pointer: base });
        }
        Ok(Place::Memory { base, offset })
    }

    pub fn pointer(&mut self, address: Entry) -> Result<Slot> {
        if is_word(address.ty) { self.slot_of(address) } else { self.slot_as(address, I64) }
    }

    /// An access that a slot can serve without being in memory.
    fn is_part_of(&self, slot: Slot, offset: u32, ty: Ty) -> bool {
        let whole = self.body.slot_type(slot);
        let inside = offset.saturating_add(self.body.size_of(ty)) <= self.body.size_of(whole);
        let reinterprets = matches!(whole, Ty::Scalar(_)) && whole != ty;
        inside
            && !self.prefixes.volatile
            && !(reinterprets && (self.holds_references(whole) || self.holds_references(ty)))
    }

    /// With whether it is volatile by way of a fence, as the processor orders only the access of one aligned scalar.
    fn access(&self, ty: Ty) -> (Access, bool) {
        let is_fenced = self.needs_ordering() && (self.prefixes.unaligned || matches!(ty, Ty::Struct(_)));
        let volatile = self.prefixes.volatile && !is_fenced;
        (Access { volatile, off_heap: false, immutable: self.definition.reads_only_immutables }, is_fenced)
    }

    fn needs_ordering(&self) -> bool {
        self.prefixes.volatile && self.body.target.is_weakly_ordered()
    }

    fn fence_if(&mut self, is_needed: bool) {
        if is_needed {
            self.emit(Op::Fence { full: false });
        }
    }

    /// For an instruction that may be volatile, and makes many accesses.
    pub fn between_fences(&mut self, import: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.fence_if(self.needs_ordering());
        import(self)?;
        self.fence_if(self.needs_ordering());
        Ok(())
    }

    pub fn push_from(&mut self, place: Place, ty: Ty) {
        match place {
            Place::Slot { slot, offset: 0 } if self.body.slot_type(slot) == ty => self.push_slot(slot),
            _ => {
                let (access, is_fenced) = self.access(ty);
                self.push_op(widened(ty), |to| Op::Load { ty, to, from: place, access });
                self.fence_if(is_fenced);
            }
        }
    }

    /// Stores a value at `offset` from an address or object. Both are off the stack.
    pub fn store(&mut self, address: Entry, offset: u32, ty: Ty, value: Entry) -> Result<()> {
        if let Value::SlotAddress { slot, offset: 0 } = address.value
            && offset == 0
            && self.body.slot_type(slot) == ty
            && !self.prefixes.volatile
        {
            return self.assign(slot, value);
        }
        let value = self.operand_as(value, ty)?;
        let place = self.place(address, offset, ty)?;
        self.store_to(place, ty, value)
    }

    pub fn store_to(&mut self, to: Place, ty: Ty, value: Operand) -> Result<()> {
        match to {
            Place::Slot { slot, .. } => self.spill_readers(slot)?,
            Place::Memory { .. } => self.spill_addressed()?,
        }
        let (access, is_fenced) = self.access(ty);
        self.fence_if(is_fenced);
        self.emit(Op::Store { ty, to, value, access });
        Ok(())
    }

    /// Pops an address that may be reinterpreted. An object's field may then be an array's element,
    /// so it is not left as a field of that object.
    pub fn pop_address(&mut self) -> Result<Entry> {
        let address = self.pop()?;
        match address.value {
            Value::FieldAddress { base, .. } if self.body.slot_type(base) == REF => {
                Ok(Entry::slot(address.ty, self.slot_of(address)?))
            }
            _ if address.ty == REF => self.retype_word(address, BYREF),
            _ => Ok(address),
        }
    }

    pub fn load_indirect(&mut self, ty: Ty) -> Result<()> {
        let address = self.pop_address()?;
        let place = self.place(address, 0, ty)?;
        self.push_from(place, ty);
        Ok(())
    }

    pub fn store_indirect(&mut self, ty: Ty) -> Result<()> {
        let value = self.pop()?;
        let address = self.pop_address()?;
        // Hand-written IL stores managed pointers with `stind.i`.
        let ty = if ty == I64 && value.ty == BYREF && address.ty == BYREF { BYREF } else { ty };
        self.store(address, 0, ty, value)
    }

    /// `cpobj`.
    pub fn copy_object(&mut self, ty: Ty) -> Result<()> {
        self.load_indirect(ty)?;
        self.store_indirect(ty)
    }

    /// `initobj`.
    pub fn initialize_object(&mut self, ty: Ty) -> Result<()> {
        let address = self.pop_address()?;
        match (self.place(address, 0, ty)?, ty) {
            (Place::Slot { slot, offset: 0 }, _) if self.body.slot_type(slot) == ty => {
                self.spill_readers(slot)?;
                self.emit(Op::Zero { to: slot });
                Ok(())
            }
            (place, Ty::Scalar(Scalar::F32)) => self.store_to(place, I32, Operand::Const(0)),
            (place, Ty::Scalar(Scalar::F64)) => self.store_to(place, I64, Operand::Const(0)),
            (place, _) => self.store_to(place, ty, Operand::Const(0)),
        }
    }

    /// `cpblk` and `initblk`. No bytes touch no memory, so the addresses may then be null.
    pub fn block_operation(&mut self, helper: Helper) -> Result<()> {
        /// The helpers take some tens of microseconds for this much, during which no pause can start.
        const MOST_BYTES_WITHOUT_POLL: i32 = 256 << 10;
        let [to, source, size] = self.pop_array()?;
        let size = self.extend(size, true)?;
        let (size, to) = (self.operand_as(size, I64)?, self.pointer(to)?);
        let (source_type, source) = match helper {
            Helper::FillBytes => (I32, self.operand_as(source, I32)?),
            _ => (BYREF, Operand::Slot(self.pointer(source)?)),
        };
        self.spill_addressed()?;
        let done = match size {
            Operand::Const(0) => return Ok(()),
            Operand::Const(_) => None,
            Operand::Slot(_) => Some(self.skip_if(Condition::Equal, Scalar::I64, size, Operand::Const(0))),
        };
        self.emit(Op::NullCheck { pointer: to });
        if let (BYREF, Operand::Slot(pointer)) = (source_type, source) {
            self.emit(Op::NullCheck { pointer });
        }
        let arguments = [(BYREF, Operand::Slot(to)), (source_type, source), (I64, size)];
        let mut ends = Vec::from_iter(done);
        if !matches!(size, Operand::Const(0..=MOST_BYTES_WITHOUT_POLL)) {
            let short =
                self.skip_if(Condition::BelowOrEqual, Scalar::I64, size, Operand::Const(MOST_BYTES_WITHOUT_POLL));
            let (method, second) = match helper {
                Helper::FillBytes => (LibraryMethod::FillManyBytes, (Ty::Scalar(Scalar::U8), source)),
                _ => (LibraryMethod::CopyManyBytes, arguments[1]),
            };
            self.call_library(method, &[arguments[0], second, arguments[2]], None)?;
            let end = self.new_label();
            self.emit(Op::Jump { target: end });
            ends.push(end);
            self.place_label(short);
        }
        self.call_helper(helper, &arguments, None);
        ends.into_iter().for_each(|end| self.place_label(end));
        Ok(())
    }

    /// `localloc`.
    pub fn allocate_on_stack(&mut self) -> Result<()> {
        let size = self.pop()?;
        if !self.stack.is_empty() {
            return self.invalid("the stack holds more than the size at `localloc`");
        }
        if self.is_within_handler() {
            return self.invalid("`localloc` is inside a handler or filter");
        }
        let size = self.extend(size, true)?;
        let (size, zeroed) = (self.operand_as(size, I64)?, self.definition.zeroes_locals);
        self.push_op(I64, |to| Op::StackAllocate { to, size, zeroed });
        Ok(())
    }

    fn typed_reference_type(&mut self) -> Ty {
        self.words(&[Scalar::Byref, Scalar::I64])
    }

    /// `mkrefany`.
    pub fn make_typed_reference(&mut self, token: u32) -> Result<()> {
        let address = self.pop()?;
        let address = self.operand_as(address, BYREF)?;
        let handle = self.link(I64, Symbol::Type(self.type_token(token)?.id));
        let ty = self.typed_reference_type();
        let result = self.temporary(ty);
        self.store_part(BYREF, result, 0, address);
        self.store_part(I64, result, TYPED_REFERENCE_TYPE, Operand::Slot(handle));
        self.push_slot(result);
        Ok(())
    }

    /// Returns it and its type handle.
    fn pop_typed_reference(&mut self) -> Result<(Slot, Slot)> {
        let (entry, ty) = (self.pop()?, self.typed_reference_type());
        let reference = self.slot_as(entry, ty)?;
        Ok((reference, self.load_part(I64, reference, TYPED_REFERENCE_TYPE)))
    }

    /// `refanyval`.
    pub fn typed_reference_value(&mut self, token: u32) -> Result<()> {
        let (reference, handle) = self.pop_typed_reference()?;
        let expected = self.link(I64, Symbol::Type(self.type_token(token)?.id));
        self.trap_if(Trap::InvalidCast, Condition::NotEqual, Scalar::I64, [handle, expected].map(Operand::Slot));
        self.push_from(Place::Slot { slot: reference, offset: 0 }, BYREF);
        Ok(())
    }

    /// `refanytype`.
    pub fn typed_reference_handle(&mut self) -> Result<()> {
        let (_, handle) = self.pop_typed_reference()?;
        let object = self.call_library_for_object(LibraryMethod::TypeFromHandle, I64, handle)?;
        let result = self.wrap_in_handle(object);
        self.push_slot(result);
        Ok(())
    }
}
