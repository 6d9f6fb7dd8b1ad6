//! Vectors (`T[]`) and multi-dimensional arrays.

use cilica_abi::method_table::{BASE_SIZE, ELEMENT_TYPE};
use cilica_abi::object::VECTOR_ELEMENTS;
use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::{Scalar, Shape};
use cilica_jit_api::facts::{Category, Storage, TypeFacts};
use cilica_jit_api::intrinsic::ArrayAccess;
use cilica_jit_api::slot_ir::{Access, BinaryOp, Condition, Conversion, Op, Operand, Place, Slot, Ty};
use cilica_jit_api::{Symbol, TypeId};
use cilica_metadata::Opcode;
use smallvec::SmallVec;

use crate::importer::{BYREF, I32, I64, Importer, REF, Result, resolved};
use crate::stack::{Entry, Value};

const VECTOR_BASE_SIZE: i32 = 24;

/// An array of numbers, of known size, that the last operation made.
#[derive(Clone, Copy)]
pub(crate) struct FreshArray {
    pub slot: Slot,
    pub op_count: usize,
    pub first_element: u32,
    pub bytes: u32,
}

const fn first_element(rank: u32) -> u32 {
    VECTOR_ELEMENTS + 8 * rank
}

impl Importer<'_> {
    /// `newarr`.
    pub fn new_vector(&mut self, element: TypeFacts) -> Result<()> {
        if element.category == cilica_jit_api::facts::Category::Void {
            return self.invalid("an array of void is made");
        }
        let length = self.pop()?;
        let array = resolved(self.facts.vector_of(element.id))?;
        let slot = self.allocate_array(array, length)?;
        self.note_fresh_array(slot, element, 0, &[length]);
        Ok(())
    }

    pub fn allocate_array(&mut self, ty: TypeId, length: Entry) -> Result<Slot> {
        self.integer_type(length)?;
        let (length, ty) = (self.operand_as(length, I64)?, self.type_symbol(ty));
        let slot = self.define(REF, |to| Op::NewArray { to, ty, length });
        self.push_slot(slot);
        Ok(slot)
    }

    /// An array type's constructor, which takes lengths, or pairs of lower bound and length.
    pub fn new_array(&mut self, ty: TypeId, rank: u32, element: TypeFacts, count: usize) -> Result<()> {
        let values: SmallVec<[Entry; 4]> = self.stack[self.top(count)?..].into();
        self.discard(count)?;
        let shape = Shape { size: 4 * count.max(1) as u32, align: 4, pieces: SmallVec::new(), roots: SmallVec::new() };
        let shape = self.intern_shape(shape);
        let buffer = self.new_slot(Ty::Struct(shape));
        for (index, &value) in values.iter().enumerate() {
            let value = self.operand_as(value, I32)?;
            self.store_part(I32, buffer, 4 * index as u32, value);
        }
        let (handle, address) = (self.link(I64, Symbol::Type(ty)), self.address_of(I64, buffer, 0));
        let arguments =
            [(I64, Operand::Slot(handle)), (I32, Operand::Const(count as i32)), (I64, Operand::Slot(address))];
        let slot = self.call_helper_for(REF, Helper::NewMultiArray, &arguments);
        self.push_slot(slot);
        if rank > 1 && count == rank as usize {
            self.note_fresh_array(slot, element, rank, &values);
        }
        Ok(())
    }

    fn note_fresh_array(&mut self, slot: Slot, element: TypeFacts, rank: u32, lengths: &[Entry]) {
        let (Category::Primitive | Category::Enum, Storage::Scalar(scalar)) = (element.category, element.storage)
        else {
            return;
        };
        let bytes = lengths.iter().try_fold(scalar.size(), |bytes, length| match length.value {
            Value::Integer(length) => bytes.checked_mul(u32::try_from(length).ok()?),
            _ => None,
        });
        let (op_count, first_element) = (self.body.ops.len(), first_element(rank));
        self.fresh_array = bytes.map(|bytes| FreshArray { slot, op_count, first_element, bytes });
    }

    /// `ldlen`, which C# always narrows at once.
    pub fn vector_length(&mut self) -> Result<()> {
        let array = self.pop_object()?;
        let length = self.define(I32, |to| Op::Length { to, array });
        let mut result = Entry::slot(I32, length);
        if self.peek() != Some(Opcode::ConvI4) {
            result = self.extend(result, true)?;
        }
        self.stack.push(result);
        Ok(())
    }

    /// Pops an index and an array or string; returns the array and the element's address.
    pub fn pop_element(&mut self, first: u32, stride: u32) -> Result<(Slot, Slot)> {
        let index = self.pop()?;
        let array = self.pop_object()?;
        let index_type = Ty::Scalar(self.integer_type(index)?);
        let index = self.coerce(index, index_type)?;
        let (index, first) = (self.operand(index)?, first as u8);
        Ok((array, self.define(BYREF, |to| Op::ElementAddress { to, array, index, first, stride })))
    }

    /// The same for `rank` indices; zero stands for a vector's one.
    fn pop_array_element(&mut self, rank: u32, ty: Ty) -> Result<(Slot, Slot)> {
        let stride = self.body.size_of(ty);
        if rank == 0 {
            return self.pop_element(VECTOR_ELEMENTS, stride);
        }
        let mut indices = SmallVec::<[Operand; 4]>::new();
        for _ in 0..rank {
            let index = self.pop()?;
            indices.insert(0, self.operand_as(index, I32)?);
        }
        let array = self.pop_object()?;
        if rank > 1 {
            return Ok((array, self.bounded_element(array, &indices, stride)));
        }
        // An array of rank one may really be a vector.
        let handle = self.define(I64, |to| Op::TypeOf { to, object: array });
        let base_size = Operand::Slot(self.load_field(I32, handle, BASE_SIZE));
        let is_vector = self.skip_if(Condition::Equal, Scalar::I32, base_size, Operand::Const(VECTOR_BASE_SIZE));
        let (to, done) = (self.bounded_element(array, &indices, stride), self.new_label());
        self.emit(Op::Jump { target: done });
        self.place_label(is_vector);
        self.emit(Op::ElementAddress { to, array, index: indices[0], first: VECTOR_ELEMENTS as u8, stride });
        self.place_label(done);
        Ok((array, to))
    }

    fn bounded_element(&mut self, array: Slot, indices: &[Operand], stride: u32) -> Slot {
        let rank = indices.len() as u32;
        let mut position = Operand::Const(0);
        for (dimension, &index) in (0..).zip(indices) {
            let [length, lower_bound] = [dimension, rank + dimension].map(|word| {
                let place = Place::Memory { base: array, offset: VECTOR_ELEMENTS + 4 * word };
                Operand::Slot(self.load(I32, place, Access { immutable: true, ..Access::default() }))
            });
            let index = self.binary(BinaryOp::Subtract, Scalar::I32, index, lower_bound);
            self.trap_if(Trap::IndexOutOfRange, Condition::AboveOrEqual, Scalar::I32, [index, length]);
            position = if dimension == 0 {
                index
            } else {
                let scaled = self.binary(BinaryOp::Multiply, Scalar::I32, position, length);
                self.binary(BinaryOp::Add, Scalar::I32, scaled, index)
            };
        }
        if let Ok(first) = u8::try_from(first_element(rank)) {
            return self.define(BYREF, |to| Op::ElementAddress { to, array, index: position, first, stride });
        }
        let bytes = self.scale_index(position, stride);
        let first = self.add_bytes(BYREF, Operand::Slot(array), Operand::Const(first_element(rank) as i32));
        self.add_bytes(BYREF, Operand::Slot(first), bytes)
    }

    /// The byte offset of an index that is known not to be negative.
    pub fn scale_index(&mut self, index: Operand, stride: u32) -> Operand {
        if let Operand::Const(index) = index
            && let Some(bytes) = index.checked_mul(stride as i32)
        {
            return Operand::Const(bytes);
        }
        let wide = Operand::Slot(self.conversion(Conversion::ZeroExtend, I64, index));
        if stride == 1 {
            wide
        } else {
            self.binary(BinaryOp::Multiply, Scalar::I64, wide, Operand::Const(stride as i32))
        }
    }

    pub fn load_element(&mut self, rank: u32, ty: Ty) -> Result<()> {
        let (_, base) = self.pop_array_element(rank, ty)?;
        self.push_from(Place::Memory { base, offset: 0 }, ty);
        Ok(())
    }

    pub fn store_element(&mut self, rank: u32, ty: Ty, stated: Option<TypeId>) -> Result<()> {
        let value = self.pop()?;
        let value = self.coerce(value, ty)?;
        let value = self.operand(value)?;
        let (array, base) = self.pop_array_element(rank, ty)?;
        if let (REF, Operand::Slot(value)) = (ty, value) {
            let stated = stated.map(|ty| self.type_symbol(ty));
            self.emit(Op::CheckArrayStore { array, value, stated });
        }
        self.store_field(ty, base, 0, value);
        Ok(())
    }

    pub fn element_address(&mut self, rank: u32, element: TypeFacts) -> Result<()> {
        let ty = self.ty(element.storage)?;
        let (array, address) = self.pop_array_element(rank, ty)?;
        if ty == REF && element.category != Category::ExactClass && !self.prefixes.readonly {
            let handle = self.define(I64, |to| Op::TypeOf { to, object: array });
            let types = [self.load_field(I64, handle, ELEMENT_TYPE), self.link(I64, Symbol::Type(element.id))];
            self.trap_if(Trap::ArrayTypeMismatch, Condition::NotEqual, Scalar::I64, types.map(Operand::Slot));
        }
        self.push_slot(address);
        Ok(())
    }

    pub fn access_element(&mut self, access: ArrayAccess, rank: u32, element: TypeFacts) -> Result<()> {
        let ty = self.ty(element.storage)?;
        match access {
            ArrayAccess::Get => self.load_element(rank, ty),
            ArrayAccess::Set => self.store_element(rank, ty, Some(element.id)),
            ArrayAccess::Address => self.element_address(rank, element),
        }
    }
}
