//! Native structs as the compilers see them: so many bytes, and how C passes those (System V psABI 3.2.3, AAPCS64 6.8).
//!
//! No managed type has the native form of a struct that needs converting. So a block poses as a type, whose id holds
//! the whole description; the ids of real types are aligned addresses, and a block's is odd.

use cilica_abi::convention::Target;
use cilica_abi::value::{MAX_PIECES, Piece, Scalar, Shape};
use cilica_jit_api::TypeId;
use cilica_types::{Result, Type};

use super::marshaler::Marshaler;
use super::select::{has_layout, is_hardware_vector};

const LARGEST_IN_REGISTERS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    size: u32,
    align: u8,
    in_registers: bool,
    /// For each eightbyte.
    is_float: [bool; 2],
    /// The size and number of the members, if it is an aggregate that has a floating-point register for each.
    uniform: [u8; 2],
}

impl Block {
    pub(super) fn buffer(size: u32) -> Self {
        Self { size, align: 8, in_registers: false, is_float: [false; 2], uniform: [0; 2] }
    }

    pub(crate) fn of_type(ty: Type) -> Result<Self> {
        Self::of(&Marshaler::Copy(ty), ty.system().instruction_sets().target)
    }

    pub(super) fn of(marshaler: &Marshaler, target: Target) -> Result<Self> {
        let (size, align) = marshaler.extent()?;
        let mut block = Self { align: align as u8, ..Self::buffer(size as u32) };
        let mut classes = Classes::default();
        match target {
            Target::X64 if block.size <= LARGEST_IN_REGISTERS => {
                classes.add_native(marshaler, 0)?;
                classes.extend_last_field(block.size);
                block.in_registers = !classes.in_memory;
                block.is_float = classes.eightbytes.map(|class| class == Class::Float);
            }
            Target::Arm64 if block.size <= MAX_PIECES as u32 * Scalar::V128.size() => {
                classes.add_native(marshaler, 0)?;
                block.in_registers = block.size <= LARGEST_IN_REGISTERS;
                block.uniform = classes.uniform_members(block.size).unwrap_or_default();
            }
            _ => {}
        }
        Ok(block)
    }

    /// Padded, so that a register can be stored in it whole.
    pub(super) fn padded(self) -> Self {
        Self { size: self.size.next_multiple_of(8), align: self.align.max(8), ..self }
    }

    pub(crate) fn id(self) -> TypeId {
        let flags = [true, self.in_registers, self.is_float[0], self.is_float[1]];
        let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
        let uniform = u64::from(u16::from_le_bytes(self.uniform));
        TypeId(u64::from(self.size) << 32 | uniform << 16 | u64::from(self.align) << 8 | flags)
    }

    pub(crate) fn from_id(TypeId(id): TypeId) -> Option<Self> {
        let flag = |bit: u32| id >> bit & 1 != 0;
        let (size, align) = ((id >> 32) as u32, (id >> 8) as u8);
        let uniform = ((id >> 16) as u16).to_le_bytes();
        flag(0).then(|| Self { size, align, in_registers: flag(1), is_float: [flag(2), flag(3)], uniform })
    }

    pub(crate) fn shape(self) -> Shape {
        let eightbytes = (0..self.size).step_by(8).zip(self.is_float).filter(|_| self.in_registers);
        let pieces = eightbytes.map(|(offset, is_float)| {
            let scalar = match (is_float, self.size - offset) {
                (true, ..=4) => Scalar::F32,
                (true, _) => Scalar::F64,
                (_, 1) => Scalar::U8,
                (_, 2) => Scalar::U16,
                (_, ..=4) => Scalar::I32,
                _ => Scalar::I64,
            };
            Piece { offset, scalar }
        });
        let pieces = match self.uniform.map(u32::from) {
            [_, 0] => pieces.collect(),
            [size, count] => {
                let scalar = [Scalar::F32, Scalar::F64, Scalar::V128][size as usize / 8];
                (0..count).map(|member| Piece { offset: member * size, scalar }).collect()
            }
        };
        Shape { size: self.size, align: self.align.into(), pieces, roots: Default::default() }
    }
}

/// In the order in which one class overrides another.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    #[default]
    Padding,
    Float,
    Integer,
}

#[derive(Default)]
struct Classes {
    eightbytes: [Class; 2],
    in_memory: bool,
    /// The offset, class and end of the field that starts last.
    last: (u32, Class, u32),
    /// The first member, and whether any other differs from it or is misplaced.
    member: Option<Member>,
    is_mixed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Member {
    Integer,
    Float(u32),
    Vector(u32),
}

impl Classes {
    fn add_member(&mut self, member: Member, is_aligned: bool) {
        self.is_mixed |= *self.member.get_or_insert(member) != member || !is_aligned;
    }

    /// See [`Block::uniform`].
    fn uniform_members(&self, size: u32) -> Option<[u8; 2]> {
        let (Member::Float(each) | Member::Vector(each)) = self.member.filter(|_| !self.is_mixed)? else { return None };
        let fits = each <= Scalar::V128.size() && size.is_multiple_of(each) && size / each <= MAX_PIECES as u32;
        fits.then_some([each as u8, (size / each) as u8])
    }

    fn merge(&mut self, offset: u32, class: Class) {
        if let Some(eightbyte) = self.eightbytes.get_mut(offset as usize / 8) {
            *eightbyte = class.max(*eightbyte);
        }
    }

    fn add_scalar(&mut self, scalar: Scalar, offset: u32) {
        let class = if scalar.is_float() { Class::Float } else { Class::Integer };
        let is_aligned = offset.is_multiple_of(scalar.size());
        self.in_memory |= !is_aligned;
        self.add_member(if scalar.is_float() { Member::Float(scalar.size()) } else { Member::Integer }, is_aligned);
        self.last = self.last.max((offset, class, offset + scalar.size()));
        self.merge(offset, class);
    }

    /// A declared size may stand for fields that are not spelled out. Stock .NET takes them to be like the last.
    fn extend_last_field(&mut self, size: u32) {
        let (_, class, end) = self.last;
        (end..size).for_each(|offset| self.merge(offset, class));
    }

    fn add_managed(&mut self, ty: Type, offset: u32) -> Result<()> {
        if let Some(scalar) = ty.scalar() {
            self.add_scalar(scalar, offset);
            return Ok(());
        }
        if is_hardware_vector(ty) {
            self.in_memory = true;
            self.add_member(Member::Vector(ty.size()?), offset.is_multiple_of(ty.size()?));
            return Ok(());
        }
        let fields: Vec<_> = ty.fields().filter(|field| !field.is_static()).collect();
        for field in &fields {
            let (size, part, start) = (ty.size()?, field.field_type()?, field.offset()?);
            // Fixed buffers and inline arrays declare only their first element.
            let repeats = fields.len() == 1 && start == 0 && has_layout(ty) && size.is_multiple_of(part.size()?);
            for start in (start..if repeats { size } else { start + 1 }).step_by(part.size()? as usize) {
                self.add_managed(part, offset + start)?;
            }
        }
        Ok(())
    }

    fn add_native(&mut self, marshaler: &Marshaler, offset: u32) -> Result<()> {
        let size = marshaler.extent()?.0 as u32;
        match marshaler {
            Marshaler::Copy(ty) => self.add_managed(*ty, offset)?,
            Marshaler::Struct(layout) | Marshaler::InlineClass(layout) => {
                for start in (offset..offset + size).step_by((size / layout.repeats) as usize) {
                    for field in &layout.fields {
                        field.marshaler.iter().try_for_each(|part| self.add_native(part, start + field.offset))?;
                    }
                }
            }
            Marshaler::InlineArray(elements) => {
                for start in (offset..offset + size).step_by((size / elements.count) as usize) {
                    self.add_native(&elements.marshaler, start)?;
                }
            }
            &Marshaler::InlineText { is_wide, .. } => {
                let unit = if is_wide { Scalar::U16 } else { Scalar::U8 };
                (offset..offset + size).step_by(unit.size() as usize).for_each(|start| self.add_scalar(unit, start));
            }
            _ => self.add_scalar(marshaler.scalar().unwrap_or(Scalar::I64), offset),
        }
        Ok(())
    }
}
