//! Partial escape analysis: a new object is only its fields until something needs its address.

use cilica_abi::object::{self, FIRST_FIELD, HEADER_SIZE, MAX_INLINE_ALLOCATION, VECTOR_ELEMENTS, allocation_size};
use cilica_abi::thread::Helper;
use cilica_abi::value::Piece;
use cilica_jit_api::observations::TypeTraits;
use cilica_jit_api::remarks::Decision;
use cilica_jit_api::slot_ir::SymbolIndex;
use cilica_jit_api::{Symbol, TypeId};
use cilica_jit_ssa::{Alias, MemoryAccess, Op, Scalar, SiteId, Value};
use smallvec::SmallVec;

use super::Builder;
use super::lessons::{Key, overlap};
use super::state::{Datum, ObjectId, VirtualObject};
use super::storage::{end, same_bytes};

/// More would be spilled anyway.
const MAX_FIELDS: usize = 24;
const MAX_LENGTH: i64 = 16;

pub(super) struct Allocation {
    pub key: Key,
    pub ty: TypeId,
    pub handle: i64,
    /// Of an array.
    pub length: Option<u32>,
    traits: TypeTraits,
    /// Its latest real self, for data that were read before it was allocated.
    pub allocated: Option<Value>,
    /// Of its `new`, if sources are kept.
    pub site: Option<SiteId>,
}

impl Allocation {
    fn holds(&self, piece: Piece) -> bool {
        let size = allocation_size(self.traits.base_size, self.traits.component_size, self.length.unwrap_or(0));
        let first = if self.length.is_some() { VECTOR_ELEMENTS } else { FIRST_FIELD };
        piece.offset >= first && (end(piece) + HEADER_SIZE) as usize <= size
    }
}

/// A store that closes a cycle, and so waits for the object that it points at.
type LateStore = (Value, MemoryAccess, Datum);

impl Builder<'_, '_> {
    /// An array if it has a length, which is an `I64`.
    pub(super) fn allocate(&mut self, symbol: SymbolIndex, length: Option<Value>) -> Datum {
        let handle = self.link(self.symbol(symbol));
        let ty = self.type_named(symbol);
        let traits = ty.and_then(|ty| self.observer.runtime.type_traits(ty));
        let Some((ty, traits)) = ty.zip(traits.filter(|traits| traits.base_size <= MAX_INLINE_ALLOCATION)) else {
            self.remark(
                Decision::AllocationKept,
                ty.map(Symbol::Type),
                "its type is very large, has a finalizer or is not loaded yet",
            );
            let helper = if length.is_some() { Helper::NewArray } else { Helper::NewObject };
            let arguments: SmallVec<[Value; 2]> = [handle].into_iter().chain(length).collect();
            let object = self.call_helper(helper, &arguments, Some(Scalar::Ref));
            self.emitter.declare_object(object, None);
            return Datum::Value(object);
        };
        let count = length.and_then(|length| self.emitter.function.as_constant(length));
        let count = count.filter(|count| (0..=MAX_LENGTH).contains(count) && traits.element.is_some());
        match self.emitter.function.as_constant(handle) {
            Some(handle) if self.lessons.allows_optimism() && length.is_some() == count.is_some() => {
                let id = ObjectId(self.allocations.len() as u32);
                let (key, length) = (self.operation_key(), count.map(|count| count as u32));
                let site = self.emitter.function.keeps_sources().then(|| self.site());
                self.allocations.push(Allocation { key, ty, handle, length, traits, allocated: None, site });
                self.state.objects.push(VirtualObject { id, fields: SmallVec::new() });
                Datum::Object { id, offset: 0 }
            }
            _ => {
                let reason = match length.is_some() == count.is_some() {
                    true => "its type is not bound yet, or the method has defeated the analysis too often",
                    false => "its length is not a small constant",
                };
                self.remark(Decision::AllocationKept, Some(Symbol::Type(ty)), reason);
                Datum::Value(self.emit_allocation(traits, handle, length))
            }
        }
    }

    pub(super) fn allocation(&self, id: ObjectId) -> &Allocation {
        &self.allocations[id.0 as usize]
    }

    /// The datum as it is now, if its object has been allocated since it was read.
    pub(super) fn refreshed(&mut self, datum: Datum) -> Datum {
        match datum {
            Datum::Object { id, offset } if self.state.object(id).is_none() => {
                let object = self.allocation(id).allocated.expect("an object is in the state until it is allocated");
                Datum::Value(self.emitter.offset_pointer_by(object, offset))
            }
            _ => datum,
        }
    }

    /// None if the object must be real for this.
    pub(super) fn read_field(&mut self, id: ObjectId, wanted: Piece) -> Option<Datum> {
        let allocation = self.allocation(id);
        let header = match (wanted.offset, wanted.scalar) {
            (object::METHOD_TABLE, Scalar::I64) => Some(allocation.handle),
            (object::LENGTH, Scalar::I32) => allocation.length.map(i64::from),
            _ => None,
        };
        if let Some(bits) = header {
            return Some(Datum::Value(self.emitter.constant(wanted.scalar, bits)));
        }
        let fields = &self.state.object(id).filter(|_| allocation.holds(wanted))?.fields;
        let datum = match fields.iter().find(|&&(field, _)| overlap(field, wanted)) {
            Some(&(field, datum)) => same_bytes(field, wanted).then_some(datum)?,
            None => Datum::Undefined,
        };
        Some(self.fit(datum, wanted.scalar))
    }

    pub(super) fn write_field(&mut self, id: ObjectId, written: Piece, datum: Datum) -> Option<()> {
        let inside = self.allocation(id).holds(written);
        let object = self.state.object_mut(id).filter(|object| inside && object.fields.len() < MAX_FIELDS)?;
        let is_root = |piece: Piece| piece.scalar.root_kind().is_some();
        let fits = |&(field, _): &(Piece, Datum)| {
            !overlap(field, written) || same_bytes(field, written) && is_root(field) == is_root(written)
        };
        object.fields.iter().all(fits).then(|| object.set(written, datum))
    }

    /// An object that is not allocated still keeps alive all that it refers to.
    pub(super) fn keep_alive(&mut self, datum: Datum, seen: &mut Vec<ObjectId>) {
        match datum {
            Datum::Value(value) if self.emitter.ty(value).root_kind().is_some() => {
                self.emitter.append(Op::KeepAlive, None, &[value], Default::default());
            }
            Datum::Object { id, .. } if !seen.contains(&id) => {
                seen.push(id);
                let fields = self.state.object(id).map(|object| object.fields.clone()).unwrap_or_default();
                fields.into_iter().for_each(|(_, field)| self.keep_alive(field, seen));
            }
            _ => {}
        }
    }

    pub(super) fn materialize(&mut self, id: ObjectId) -> Value {
        let mut late = Vec::new();
        let object = self.materialize_tree(id, &mut Vec::new(), &mut late);
        for (base, access, datum) in late {
            let value = self.realize(datum);
            self.emitter.store(base, access, value, true);
        }
        object
    }

    /// What an object refers to comes first, so that its stores directly follow it and need no barrier.
    fn materialize_tree(&mut self, id: ObjectId, started: &mut Vec<ObjectId>, late: &mut Vec<LateStore>) -> Value {
        started.push(id);
        self.remark_on_escape(id);
        let fields = |state: &super::State| state.object(id).expect("only this call allocates it").fields.clone();
        for (_, datum) in fields(&self.state) {
            if let Datum::Object { id: inner, .. } = datum
                && !started.contains(&inner)
            {
                self.materialize_tree(inner, started, late);
            }
        }
        let &Allocation { handle, length, traits, site, .. } = self.allocation(id);
        let handle = self.emitter.constant(Scalar::I64, handle);
        let count = length.map(|length| self.emitter.constant(Scalar::I64, length.into()));
        let object = self.emit_allocation(traits, handle, count);
        self.allocations[id.0 as usize].allocated = Some(object);
        // A profile should show the `new`, not the escape. Inside a `try`, the site must go with its state.
        let function = &mut self.emitter.function;
        if let Some(site) = site.filter(|&site| function[object].state.is_none() && !function.is_protected(site)) {
            function[object].site = Some(site);
        }
        for datum in self.state.data_mut() {
            if let Datum::Object { id: other, offset } = *datum
                && other == id
            {
                *datum = Datum::Value(self.emitter.offset_pointer_by(object, offset));
            }
        }
        let alias = if length.is_some() { Alias::Interior } else { Alias::Field };
        for (piece, datum) in fields(&self.state) {
            let access = MemoryAccess::new(piece.scalar, piece.offset as i32, alias);
            match datum {
                Datum::Undefined => {}
                Datum::Value(value) if self.emitter.function.as_constant(value) == Some(0) => {}
                Datum::Value(value) => self.emitter.store(object, access, value, true),
                Datum::Object { .. } | Datum::Slot { .. } => late.push((object, access, datum)),
            }
        }
        self.state.objects.retain(|object| object.id != id);
        object
    }

    fn emit_allocation(&mut self, traits: TypeTraits, handle: Value, length: Option<Value>) -> Value {
        let TypeTraits { base_size, component_size, .. } = traits;
        let at = self.throwing_position();
        match length {
            Some(length) => self.emitter.append(
                Op::NewArray { base_size, component_size },
                Some(Scalar::Ref),
                &[handle, length],
                at,
            ),
            None => {
                let size = allocation_size(base_size, 0, 0) as u32;
                self.emitter.append(Op::NewObject { size }, Some(Scalar::Ref), &[handle], at)
            }
        }
    }
}
