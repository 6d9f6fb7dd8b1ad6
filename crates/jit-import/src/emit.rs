//! Appends operations, and hands out slots, shapes and symbols.

use cilica_abi::value::{Piece, Scalar, Shape};
use cilica_jit_api::facts::Storage;
use cilica_jit_api::slot_ir::*;
use cilica_jit_api::{Symbol, TypeId};

use crate::importer::{I32, Importer, Result, SlotState, resolved};

/// How far back a symbol is looked for. A repeat only costs a word, and huge methods stay linear.
const SYMBOL_WINDOW: usize = 64;

impl Importer<'_> {
    #[inline]
    pub fn emit(&mut self, op: Op) {
        self.body.ops.push(op);
        self.body.origins.push(self.origin);
    }

    /// Emits an operation that writes a new temporary.
    #[inline]
    pub fn define(&mut self, ty: Ty, op: impl FnOnce(Slot) -> Op) -> Slot {
        let to = self.temporary(ty);
        self.emit(op(to));
        self.sole_definition = self.body.ops.len();
        to
    }

    pub fn new_slot(&mut self, ty: Ty) -> Slot {
        self.body.slots.push(SlotInfo { ty, exposed: false, shared_with_filter: false, pinned: false });
        self.slot_states.push(SlotState::default());
        Slot(self.body.slots.len() as u32 - 1)
    }

    /// A slot that neither the stack nor the current instruction uses. It is never exposed, and
    /// carries nothing from block to block.
    pub fn temporary(&mut self, ty: Ty) -> Slot {
        self.mark_stack_in_use();
        let is_free =
            |&&(other, slot): &&(Ty, Slot)| other == ty && self.slot_states[slot.index()].used_at != self.clock;
        let slot = match self.temporaries.iter().find(is_free) {
            Some(&(_, slot)) => slot,
            None => {
                let slot = self.new_slot(ty);
                self.temporaries.push((ty, slot));
                slot
            }
        };
        self.slot_states[slot.index()] = SlotState { used_at: self.clock, temporary: true, addressed: false };
        slot
    }

    pub fn symbol(&mut self, symbol: Symbol) -> SymbolIndex {
        let symbols = &mut self.body.symbols;
        let window = symbols.len().saturating_sub(SYMBOL_WINDOW);
        let index = symbols[window..].iter().position(|&known| known == symbol).map_or(symbols.len(), |at| window + at);
        if index == symbols.len() {
            symbols.push(symbol);
        }
        SymbolIndex(index as u32)
    }

    pub fn type_symbol(&mut self, ty: TypeId) -> SymbolIndex {
        self.symbol(Symbol::Type(ty))
    }

    pub fn link(&mut self, ty: Ty, symbol: Symbol) -> Slot {
        let symbol = self.symbol(symbol);
        self.define(ty, |to| Op::Link { to, symbol })
    }

    /// Structs of one shape are interchangeable, here as on the stack.
    #[inline]
    pub fn ty(&mut self, storage: Storage) -> Result<Ty> {
        match storage {
            Storage::Scalar(scalar) => Ok(Ty::Scalar(scalar)),
            Storage::Struct(ty) => self.struct_shape(ty).map(Ty::Struct),
        }
    }

    fn struct_shape(&mut self, ty: TypeId) -> Result<ShapeIndex> {
        if let Some(&(_, shape)) = self.struct_shapes.iter().find(|&&(known, _)| known == ty) {
            return Ok(shape);
        }
        let shape = self.intern_shape(resolved(self.facts.shape(ty))?);
        self.struct_shapes.push((ty, shape));
        Ok(shape)
    }

    pub fn intern_shape(&mut self, shape: Shape) -> ShapeIndex {
        let shapes = &mut self.body.shapes;
        let index = shapes.iter().position(|known| *known == shape).unwrap_or(shapes.len());
        if index == shapes.len() {
            shapes.push(shape);
        }
        ShapeIndex(index as u32)
    }

    /// A struct of the class library that is just these word-sized fields.
    pub fn words(&mut self, fields: &[Scalar]) -> Ty {
        let pieces = fields.iter().zip((0..).step_by(8)).map(|(&scalar, offset)| Piece { offset, scalar });
        let roots = pieces.clone().filter(|piece| piece.scalar.root_kind().is_some()).collect();
        let shape = Shape { size: 8 * fields.len() as u32, align: 8, pieces: pieces.collect(), roots };
        Ty::Struct(self.intern_shape(shape))
    }

    pub fn travels_in_memory(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Struct(shape) if self.body.shape(shape).travels_in_memory())
    }

    pub fn holds_references(&self, ty: Ty) -> bool {
        match ty {
            Ty::Scalar(scalar) => scalar.root_kind().is_some(),
            Ty::Struct(shape) => !self.body.shape(shape).roots.is_empty(),
        }
    }

    pub fn address_of(&mut self, ty: Ty, slot: Slot, offset: u32) -> Slot {
        self.body.slots[slot.index()].exposed = true;
        self.define(ty, |to| Op::AddressOf { to, slot, offset })
    }

    pub fn binary(&mut self, op: BinaryOp, ty: Scalar, left: Operand, right: Operand) -> Operand {
        Operand::Slot(self.define(Ty::Scalar(ty), |to| Op::Binary { op, ty, to, left, right }))
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Scalar, from: Operand) -> Operand {
        Operand::Slot(self.define(Ty::Scalar(ty), |to| Op::Unary { op, ty, to, from }))
    }

    /// An address plus a number of bytes; `ty` is what the collector sees.
    pub fn add_bytes(&mut self, ty: Ty, address: Operand, bytes: Operand) -> Slot {
        self.define(ty, |to| Op::Binary { op: BinaryOp::Add, ty: Scalar::I64, to, left: address, right: bytes })
    }

    pub fn conversion(&mut self, conversion: Conversion, ty: Ty, from: Operand) -> Slot {
        self.define(ty, |to| Op::Convert { conversion, to, from })
    }

    pub fn load(&mut self, ty: Ty, from: Place, access: Access) -> Slot {
        self.define(widened(ty), |to| Op::Load { ty, to, from, access })
    }

    pub fn load_field(&mut self, ty: Ty, base: Slot, offset: u32) -> Slot {
        self.load(ty, Place::Memory { base, offset }, Access::default())
    }

    pub fn load_part(&mut self, ty: Ty, slot: Slot, offset: u32) -> Slot {
        self.load(ty, Place::Slot { slot, offset }, Access::default())
    }

    pub fn store_field(&mut self, ty: Ty, base: Slot, offset: u32, value: Operand) {
        self.emit(Op::Store { ty, to: Place::Memory { base, offset }, value, access: Access::default() });
    }

    pub fn store_part(&mut self, ty: Ty, slot: Slot, offset: u32, value: Operand) {
        self.emit(Op::Store { ty, to: Place::Slot { slot, offset }, value, access: Access::default() });
    }

    /// Skips to a new label if the test holds. Until that is placed, the stack must not be touched.
    pub fn skip_if(&mut self, condition: Condition, ty: Scalar, left: Operand, right: Operand) -> OpIndex {
        let target = self.new_label();
        self.emit(Op::Branch { test: Comparison { condition, ty, left, right }, target });
        target
    }

    pub fn trap_if(
        &mut self,
        trap: cilica_abi::thread::Trap,
        condition: Condition,
        ty: Scalar,
        operands: [Operand; 2],
    ) {
        let [left, right] = operands;
        self.emit(Op::TrapIf { test: Comparison { condition, ty, left, right }, trap });
    }
}

/// The type that a value has on the stack.
pub(crate) const fn widened(ty: Ty) -> Ty {
    match ty {
        Ty::Scalar(scalar) if scalar.is_small() => I32,
        other => other,
    }
}

/// Where an operation writes, if that could as well be any other slot of the same type.
pub(crate) fn destination(op: &mut Op) -> Option<&mut Slot> {
    match op {
        Op::Move { to, .. }
        | Op::Const { to, .. }
        | Op::AddressOf { to, .. }
        | Op::Link { to, .. }
        | Op::Binary { to, .. }
        | Op::Unary { to, .. }
        | Op::FusedMultiplyAdd { to, .. }
        | Op::Vector { to, .. }
        | Op::Convert { to, .. }
        | Op::Compare { to, .. }
        | Op::Load { to, .. }
        | Op::TypeOf { to, .. }
        | Op::Length { to, .. }
        | Op::ElementAddress { to, .. }
        | Op::NewObject { to, .. }
        | Op::NewArray { to, .. }
        | Op::Cast { to, .. }
        | Op::Call { to: Some(to), .. } => Some(to),
        _ => None,
    }
}
