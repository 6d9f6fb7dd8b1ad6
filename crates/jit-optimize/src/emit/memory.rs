//! Loads and stores: their addresses in normal form, and what memory is known to hold.

use cilica_abi::object;
use cilica_jit_ssa::{Alias, BinaryOp, MemoryAccess, Op, Scalar, Value};

use super::{Emitter, Position};

pub(crate) const TYPE_HANDLE: MemoryAccess =
    MemoryAccess::new(Scalar::I64, object::METHOD_TABLE as i32, Alias::Immutable);
pub(crate) const LENGTH: MemoryAccess = MemoryAccess::new(Scalar::I32, object::LENGTH as i32, Alias::Length);

/// More would make joins slow, and keep more values alive than there are registers for.
const MAX_KNOWN: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct KnownContent {
    base: Value,
    access: MemoryAccess,
    value: Value,
}

impl Emitter {
    /// The base has been checked for null.
    pub fn load(&mut self, base: Value, access: MemoryAccess) -> Value {
        let (base, access) = self.normalize(base, access);
        let ty = access.scalar.widened();
        if access.alias.is_immutable() {
            return self.immutable_content(base, access).unwrap_or_else(|| {
                let value = self.pure(Op::Load(access), ty, &[base]);
                self.known_bits(value).filter(|_| !ty.is_float()).map_or(value, |bits| self.constant(ty, bits))
            });
        }
        let same = |known: &&KnownContent| {
            known.base == base && known.access.offset == access.offset && known.access.scalar == access.scalar
        };
        if let Some(&KnownContent { value, .. }) = self.memory.iter().find(same).filter(|_| !access.volatile) {
            return self.coerce(value, access.scalar);
        }
        let value = self.assembled(base, access);
        let value = value.unwrap_or_else(|| self.append(Op::Load(access), Some(ty), &[base], Position::default()));
        self.remember(KnownContent { base, access, value });
        value
    }

    /// An integer in the frame from the smaller ones that make it up. A load would wait until their stores were done.
    fn assembled(&mut self, base: Value, access: MemoryAccess) -> Option<Value> {
        if access.alias != Alias::Frame || access.volatile || !matches!(access.scalar, Scalar::I32 | Scalar::I64) {
            return None;
        }
        let (mut parts, mut size) = (smallvec::SmallVec::<[KnownContent; 8]>::new(), 0);
        while size < access.scalar.size() {
            let fits = |known: &&KnownContent| {
                (known.base, i64::from(known.access.offset)) == (base, i64::from(access.offset) + i64::from(size))
                    && known.access.scalar.widened() == Scalar::I32
                    && size + known.access.scalar.size() <= access.scalar.size()
            };
            let part = *self.memory.iter().find(fits)?;
            size += part.access.scalar.size();
            parts.push(part);
        }
        let mut whole = self.constant(Scalar::I64, 0);
        for part in parts {
            let bits = self.unsigned_bits(part.value, part.access.scalar);
            let placed =
                self.binary_constant(BinaryOp::ShiftLeft, bits, 8 * i64::from(part.access.offset - access.offset));
            whole = self.binary(BinaryOp::Or, whole, placed);
        }
        Some(self.coerce(whole, access.scalar))
    }

    /// What a place of this type holds of the value, zero-extended to an `I64`.
    pub fn unsigned_bits(&mut self, value: Value, scalar: Scalar) -> Value {
        let unsigned = match scalar.size() {
            1 => Scalar::U8,
            2 => Scalar::U16,
            4 => Scalar::I32,
            _ => return self.coerce(value, Scalar::I64),
        };
        let narrow = self.coerce(value, unsigned);
        self.convert(cilica_jit_ssa::Conversion::ZeroExtend, Scalar::I64, narrow)
    }

    /// The base has been checked for null. `on_heap` is false if the place is known not to be.
    pub fn store(&mut self, base: Value, access: MemoryAccess, mut value: Value, on_heap: bool) {
        let (base, access) = self.normalize(base, access);
        if let Op::Convert(cilica_jit_ssa::Conversion::Narrow(small)) = self.function[value].op
            && small.size() >= access.scalar.size()
            && self.ty(self.function[value].args[0]) == Scalar::I32
        {
            value = self.function[value].args[0];
        }
        // A constant is never young, but one of a collectible type can die, so a marker must hear of it.
        let may_be_object = access.scalar == Scalar::Ref && self.function.as_constant(value) != Some(0);
        let barrier = on_heap && may_be_object && access.alias != Alias::Frame;
        self.append(Op::Store { access, barrier }, None, &[base, value], Position::default());
        self.forget_aliases(base, access);
        // A number that stands for a managed pointer would not follow its object.
        if self.ty(value) == access.scalar.widened() || self.ty(value) == Scalar::Ref && access.scalar == Scalar::Byref
        {
            self.remember(KnownContent { base, access, value });
        }
    }

    pub fn forget_aliases(&mut self, base: Value, access: MemoryAccess) {
        let mut memory = std::mem::take(&mut self.memory);
        let object_type = |base, access: MemoryAccess| {
            matches!(access.alias, Alias::Field | Alias::Interior).then(|| self.known_type(base))?
        };
        // Objects of two exact types are two objects, however they are punned.
        let distinct = |known: &KnownContent| {
            object_type(base, access)
                .is_some_and(|written| object_type(known.base, known.access).is_some_and(|other| other != written))
        };
        memory.retain(|known| !self.function.may_alias((known.base, known.access), (base, access)) || distinct(known));
        self.memory = memory;
    }

    pub fn forget_memory(&mut self) {
        self.memory.clear();
    }

    /// A word as a base and a constant distance from it.
    pub fn split_address(&mut self, address: Value) -> (Value, i32) {
        let definition = &self.function[address];
        match definition.op {
            Op::FrameAddress { slot, offset } => {
                (self.function.floating(Op::FrameAddress { slot, offset: 0 }, Scalar::Byref), offset)
            }
            Op::Retype if self.ty(definition.args[0]) == Scalar::Ref && self.ty(address) == Scalar::Byref => {
                (definition.args[0], 0)
            }
            _ => {
                // A managed pointer made from a number follows its object, and the number does not.
                let tracked = |value| self.ty(value) != Scalar::I64;
                let sum =
                    self.with_constant(address, BinaryOp::Add).filter(|&(base, _)| tracked(base) == tracked(address));
                sum.filter(|(_, bits)| bits.unsigned_abs() < 1 << 24)
                    .map_or((address, 0), |(base, bits)| (base, bits as i32))
            }
        }
    }

    fn normalize(&mut self, address: Value, mut access: MemoryAccess) -> (Value, MemoryAccess) {
        let (base, distance) = self.split_address(address);
        let Some(offset) = access.offset.checked_add(distance) else { return (address, access) };
        access.offset = offset;
        access.alias = match (access.alias, self.function[base].op) {
            (Alias::Immutable | Alias::Length, _) => access.alias,
            (_, Op::FrameAddress { .. }) => Alias::Frame,
            (_, Op::ElementAddress { .. }) if offset >= 0 => Alias::Element,
            // An object made by punning a pointer may be anything.
            (_, Op::Retype) => Alias::Unknown,
            (Alias::Unknown, _) if self.ty(base) == Scalar::Ref => Alias::Interior,
            (alias, _) => alias,
        };
        (base, access)
    }

    fn immutable_content(&mut self, base: Value, access: MemoryAccess) -> Option<Value> {
        let definition = &self.function[base];
        match (definition.op, access) {
            (Op::NewObject { .. } | Op::NewArray { .. }, TYPE_HANDLE) => Some(definition.args[0]),
            (Op::NewArray { .. }, LENGTH) => {
                let length = self.coerce(definition.args[1], Scalar::I32);
                let right = self.constant(Scalar::I32, 0);
                self.assume(super::Test { condition: cilica_jit_ssa::Condition::Less, left: length, right }, false);
                Some(length)
            }
            (_, TYPE_HANDLE) => self.known_type(base).map(|handle| self.constant(Scalar::I64, handle)),
            _ => None,
        }
    }

    fn remember(&mut self, known: KnownContent) {
        if known.access.volatile {
            return;
        }
        if self.memory.len() == MAX_KNOWN {
            self.memory.remove(0);
        }
        self.memory.push(known);
    }
}
