//! Which memory accesses may touch the same bytes. Declared classes and fields never count.

use cilica_abi::object::STRING_CHARS;

use crate::{Function, Op, Scalar, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryAccess {
    /// May be a small integer.
    pub scalar: Scalar,
    pub offset: i32,
    pub alias: Alias,
    pub volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alias {
    /// Never changes once it can be read: an object's type, a virtual slot.
    Immutable,
    /// The same, and a length of an array or string, so from zero to `MAX_ARRAY_LENGTH`.
    Length,
    /// The base is an object, and this is a field of it.
    Field,
    /// The base is an object, and this is a field or an element at a constant offset.
    Interior,
    /// Within an array's elements.
    Element,
    /// The base is an `Op::FrameAddress`.
    Frame,
    /// The base is a constant: a static field or mapped data.
    Static,
    Unknown,
}

impl Alias {
    pub const fn is_immutable(self) -> bool {
        matches!(self, Self::Immutable | Self::Length)
    }
}

impl MemoryAccess {
    pub const fn new(scalar: Scalar, offset: i32, alias: Alias) -> Self {
        Self { scalar, offset, alias, volatile: false }
    }
}

impl Function {
    /// Whether two accesses, each with its base, may overlap. Equal bases must stand for the same
    /// address, so across the turns of a loop at least one of them must be invariant.
    pub fn may_alias(&self, (a_base, a): (Value, MemoryAccess), (b_base, b): (Value, MemoryAccess)) -> bool {
        use Alias::*;
        let overlap = |a_start: i64, b_start: i64| {
            let (a_start, b_start) = (a_start.wrapping_add(a.offset.into()), b_start.wrapping_add(b.offset.into()));
            let distance = b_start.wrapping_sub(a_start);
            distance < i64::from(a.scalar.size()) && distance > -i64::from(b.scalar.size())
        };
        if a.alias.is_immutable() || b.alias.is_immutable() {
            return false;
        }
        if a_base == b_base {
            return overlap(0, 0);
        }
        match (self[a_base].op, self[b_base].op) {
            (Op::FrameAddress { slot, offset }, Op::FrameAddress { slot: other, offset: other_offset }) => {
                return slot == other && overlap(offset.into(), other_offset.into());
            }
            (Op::Const(address), Op::Const(other)) => return overlap(address, other),
            (Op::NewObject { .. } | Op::NewArray { .. }, Op::NewObject { .. } | Op::NewArray { .. }) => return false,
            _ => {}
        }
        // Through a pointer, a reference may be read as an integer or cleared as one.
        let through_pointer = a.alias == Unknown || b.alias == Unknown;
        let (a_reference, b_reference) = (a.scalar == Scalar::Ref, b.scalar == Scalar::Ref);
        if a_reference != b_reference {
            let other = if a_reference { b.scalar } else { a.scalar };
            if !through_pointer || other != Scalar::I64 && !other.is_vector() {
                return false;
            }
        }
        match (a.alias, b.alias) {
            (Unknown, _) | (_, Unknown) | (Element, Element) => true,
            (Field | Interior, Field | Interior) => overlap(0, 0),
            (Interior, Element) => a.offset >= STRING_CHARS as i32,
            (Element, Interior) => b.offset >= STRING_CHARS as i32,
            _ => false,
        }
    }
}
