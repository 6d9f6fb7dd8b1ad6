//! Boxes and casts. A box is allocated only when something needs the object, which removes those
//! that generic code makes just to test, cast or unbox them.

use cilica_abi::object::FIRST_FIELD;
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::{Category, Storage, TypeFacts, Underlying};
use cilica_jit_api::slot_ir::{Condition, Op, Operand, Place, Slot, Ty};

use crate::importer::{BYREF, I64, Importer, REF, Result, resolved};
use crate::stack::{Entry, Value};

const FLAG: Ty = Ty::Scalar(Scalar::U8);

impl Importer<'_> {
    pub fn box_value(&mut self, ty: TypeFacts) -> Result<()> {
        let value = self.pop()?;
        if ty.category.is_reference() {
            let object = self.coerce(value, REF)?;
            self.stack.push(object);
            return Ok(());
        }
        if !ty.category.is_value_type() || ty.category == Category::Void {
            return self.invalid("this type cannot be boxed");
        }
        let content = self.ty(ty.storage)?;
        let value = self.slot_as(value, content)?;
        self.push(REF, Value::Boxed { ty, value });
        Ok(())
    }

    /// `pop`. Only a test, cast or unboxing excuses the box of a byref-like value.
    pub fn drop_value(&mut self) -> Result<()> {
        match self.pop()?.value {
            Value::Boxed { ty, value } if ty.category == Category::ByrefLike => self.allocate_box(ty, value).map(drop),
            _ => Ok(()),
        }
    }

    pub fn underlying(&self, ty: TypeFacts) -> Result<Underlying> {
        resolved(self.facts.underlying_type(ty.id))
    }

    /// The type of the object that boxing makes.
    fn boxed_type(&self, ty: TypeFacts) -> Result<TypeFacts> {
        if ty.category == Category::Nullable { Ok(self.underlying(ty)?.ty) } else { Ok(ty) }
    }

    pub fn allocate_box(&mut self, ty: TypeFacts, value: Slot) -> Result<Slot> {
        if ty.category == Category::ByrefLike {
            return self.invalid("a byref-like value is boxed");
        }
        let to = self.temporary(REF);
        if ty.category != Category::Nullable {
            self.fill_box(to, ty, value)?;
            return Ok(to);
        }
        let Underlying { ty, offset } = self.underlying(ty)?;
        self.emit(Op::Move { to, from: Operand::Const(0) });
        let has_value = Operand::Slot(self.load_part(FLAG, value, 0));
        let done = self.skip_if(Condition::Equal, Scalar::I32, has_value, Operand::Const(0));
        let content = self.ty(ty.storage)?;
        let value = self.load_part(content, value, offset);
        self.fill_box(to, ty, value)?;
        self.place_label(done);
        Ok(to)
    }

    fn fill_box(&mut self, to: Slot, ty: TypeFacts, value: Slot) -> Result<()> {
        let (content, ty) = (self.ty(ty.storage)?, self.type_symbol(ty.id));
        self.emit(Op::NewObject { to, ty });
        self.store_field(content, to, FIRST_FIELD, Operand::Slot(value));
        Ok(())
    }

    /// The value in a box that was never allocated, as loading it from the box would give it.
    pub fn unallocated_content(&mut self, ty: TypeFacts, value: Slot) -> Result<Entry> {
        let entry = Entry::slot(self.body.slot_type(value), value);
        match ty.storage {
            Storage::Scalar(small) if small.is_small() => self.narrow(entry, small),
            _ => Ok(entry),
        }
    }

    /// `castclass` and `isinst`.
    pub fn cast(&mut self, to: TypeFacts, throws: bool) -> Result<()> {
        let object = self.pop()?;
        let (object, to) = (self.coerce(object, REF)?, self.boxed_type(to)?);
        let succeeds = match object.value {
            _ if to.category == Category::Object => Some(true),
            Value::Integer(0) => Some(true),
            Value::Boxed { ty, .. } => self.facts.is_castable(self.boxed_type(ty)?.id, to.id),
            _ => None,
        };
        match succeeds {
            Some(true) => self.stack.push(object),
            Some(false) if !throws => self.push(REF, Value::Integer(0)),
            _ => {
                let (object, ty) = (self.slot_of(object)?, self.type_symbol(to.id));
                self.push_op(REF, |to| Op::Cast { to, object, ty, throws });
            }
        }
        Ok(())
    }

    pub fn unbox(&mut self, ty: TypeFacts) -> Result<()> {
        if ty.category == Category::Nullable {
            self.unbox_any(ty)?;
            let value = self.pop()?;
            let slot = self.addressable_copy(value)?;
            self.push(BYREF, Value::SlotAddress { slot, offset: 0 });
            return Ok(());
        }
        let base = self.pop_box(ty)?;
        self.push(BYREF, Value::FieldAddress { base, offset: FIRST_FIELD });
        Ok(())
    }

    fn pop_box(&mut self, ty: TypeFacts) -> Result<Slot> {
        if !ty.category.is_value_type() {
            return self.invalid("only a value type can be unboxed");
        }
        let (object, ty) = (self.pop_object()?, self.type_symbol(ty.id));
        self.emit(Op::CheckUnbox { object, ty });
        Ok(object)
    }

    pub fn unbox_any(&mut self, ty: TypeFacts) -> Result<()> {
        if ty.category.is_reference() {
            return self.cast(ty, true);
        }
        if let Value::Boxed { ty: boxed, value } = self.stack[self.top(1)?].value
            && boxed.id == ty.id
        {
            self.pop()?;
            let content = self.unallocated_content(ty, value)?;
            self.stack.push(content);
            return Ok(());
        }
        let content = self.ty(ty.storage)?;
        if ty.category == Category::Nullable {
            return self.unbox_nullable(ty, content);
        }
        let base = self.pop_box(ty)?;
        self.push_from(Place::Memory { base, offset: FIRST_FIELD }, content);
        Ok(())
    }

    fn unbox_nullable(&mut self, nullable: TypeFacts, result_type: Ty) -> Result<()> {
        let Underlying { ty, offset } = self.underlying(nullable)?;
        let (object, content) = (self.pop_object()?, self.ty(ty.storage)?);
        let result = self.temporary(result_type);
        self.emit(Op::Zero { to: result });
        let done = self.skip_if(Condition::Equal, Scalar::Ref, Operand::Slot(object), Operand::Const(0));
        // Unlike plain unboxing, this does not take an enum for its underlying type.
        let actual = Operand::Slot(self.define(I64, |to| Op::TypeOf { to, object }));
        let expected = Operand::Slot(self.link(I64, Symbol::Type(ty.id)));
        let matches = self.skip_if(Condition::Equal, Scalar::I64, actual, expected);
        let ty = self.type_symbol(nullable.id);
        self.define(REF, |to| Op::Cast { to, object, ty, throws: true });
        self.place_label(matches);
        let value = self.load_field(content, object, FIRST_FIELD);
        self.store_part(FLAG, result, 0, Operand::Const(1));
        self.store_part(content, result, offset, Operand::Slot(value));
        self.place_label(done);
        self.push_slot(result);
        Ok(())
    }
}
