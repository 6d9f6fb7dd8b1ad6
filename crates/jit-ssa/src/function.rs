//! A function: flat tables of instructions, blocks and what they refer to.

use std::ops::{Index, IndexMut};

use cilica_abi::value::RootKind;
use cilica_jit_api::optimized_code::ReplacementInput;
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::{
    Block, Call, CallId, FrameSlotId, FrameState, Op, Passed, Scalar, Site, SiteId, StateId, Table, TableId, Value,
};

/// The tables may hold entries that no reachable block uses.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub target: cilica_abi::convention::Target,
    pub values: Table<Value, Instruction>,
    pub blocks: Table<Block, BlockData>,
    /// One for each parameter of the entry block. A replacement has only its buffer's address.
    pub parameters: Vec<Passed>,
    /// Present for a replacement, whose tail calls must go through the stub.
    pub replacement_inputs: Option<Vec<ReplacementInput>>,
    pub frame_slots: Table<FrameSlotId, FrameSlot>,
    /// `Site::caller` indexes this table.
    pub sites: Table<SiteId, Site>,
    pub states: Table<StateId, FrameState>,
    pub calls: Table<CallId, Call>,
    pub jump_tables: Table<TableId, Vec<u32>>,
    /// The method's own cell, if known. A call to it may go straight to this code's entry, unless
    /// this is a replacement or has guards, whose failure retires it.
    pub own_cell: Option<u64>,
    /// The vector constants other than zero, numbered from one.
    pub vectors: Vec<VectorBits>,
    pub notes: crate::Notes,
    constants: HashMap<(i64, Scalar), Value>,
    addresses: HashMap<(Op, Scalar), Value>,
}

/// A value's bytes, with zeros beyond its type.
pub type VectorBits = [u8; 64];

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// Of the result; never a small integer.
    pub ty: Option<Scalar>,
    pub args: SmallVec<[Value; 4]>,
    pub site: Option<SiteId>,
    pub state: Option<StateId>,
}

impl Instruction {
    pub fn new(op: Op, ty: Option<Scalar>, args: &[Value]) -> Self {
        Self { op, ty, args: SmallVec::from_slice(args), site: None, state: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockData {
    pub parameters: Vec<Value>,
    /// The last is the terminator.
    pub instructions: Vec<Value>,
    pub edges: SmallVec<[Edge; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub target: Block,
    /// Each of exactly its parameter's type.
    pub args: Vec<Value>,
    /// Those of a block add up to one.
    pub probability: f32,
}

impl Edge {
    pub fn jump(target: Block, args: Vec<Value>) -> Self {
        Self { target, args, probability: 1.0 }
    }

    pub fn branch(target: Block, probability: f32) -> Self {
        Self { target, args: Vec::new(), probability }
    }
}

/// Memory in the frame. The prologue zeroes its roots, which become `OptimizedCode::frame_roots`.
#[derive(Clone, Debug, PartialEq)]
pub struct FrameSlot {
    pub size: u32,
    /// At most 16.
    pub align: u32,
    pub roots: Vec<(u32, RootKind)>,
}

impl Function {
    /// Has no predecessors.
    pub const ENTRY: Block = Block(0);

    /// An empty function, with room for about this many values and blocks.
    pub fn with_capacity(values: usize, blocks: usize) -> Self {
        Self {
            values: Table::with_capacity(values),
            blocks: Table::with_capacity(blocks),
            constants: HashMap::with_capacity(values / 8),
            ..Self::default()
        }
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_parameter(&mut self, block: Block, ty: Scalar) -> Value {
        let value = self.values.push(Instruction::new(Op::Parameter, Some(ty), &[]));
        self[block].parameters.push(value);
        value
    }

    pub fn append(&mut self, block: Block, instruction: Instruction) -> Value {
        let value = self.values.push(instruction);
        let instructions = &mut self[block].instructions;
        if instructions.len() == 4 {
            instructions.reserve(12);
        }
        instructions.push(value);
        value
    }

    /// The one value for an operation that floats.
    pub fn floating(&mut self, op: Op, ty: Scalar) -> Value {
        let add = || self.values.push(Instruction::new(op, Some(ty), &[]));
        match op {
            Op::Const(bits) => *self.constants.entry((bits, ty)).or_insert_with(add),
            _ => *self.addresses.entry((op, ty)).or_insert_with(add),
        }
    }

    pub fn constant(&mut self, ty: Scalar, bits: i64) -> Value {
        let bits = match ty {
            Scalar::I32 => i64::from(bits as i32),
            Scalar::F32 => i64::from(bits as u32),
            _ => bits,
        };
        self.floating(Op::Const(bits), ty)
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<i64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// A constant of any type.
    pub fn as_bits(&self, value: Value) -> Option<VectorBits> {
        let (constant, ty) = (self.as_constant(value)?, self.ty(value));
        if ty.is_vector() {
            return Some(self.vector_bits(constant));
        }
        let bytes = constant.to_le_bytes();
        Some(std::array::from_fn(|at| if at < ty.size() as usize { bytes[at] } else { 0 }))
    }

    /// The vector constant with this number.
    pub fn vector_bits(&self, number: i64) -> VectorBits {
        (number as usize).checked_sub(1).map_or([0; 64], |index| self.vectors[index])
    }

    pub fn constant_of_bits(&mut self, ty: Scalar, mut bits: VectorBits) -> Value {
        bits[ty.size() as usize..].fill(0);
        if !ty.is_vector() || bits == [0; 64] {
            return self.constant(ty, i64::from_le_bytes(std::array::from_fn(|at| bits[at])));
        }
        let index = self.vectors.iter().position(|known| *known == bits).unwrap_or_else(|| {
            self.vectors.push(bits);
            self.vectors.len() - 1
        });
        self.constant(ty, index as i64 + 1)
    }

    /// Of an instruction that has a result.
    #[inline]
    pub fn ty(&self, value: Value) -> Scalar {
        self[value].ty.expect("the instruction has a result")
    }

    pub fn terminator(&self, block: Block) -> Value {
        *self[block].instructions.last().expect("the block is finished")
    }

    /// The arguments, then the values of the frame state.
    pub fn uses(&self, value: Value) -> impl Iterator<Item = Value> {
        let instruction = &self[value];
        let state = instruction.state.into_iter().flat_map(|state| self.states[state].values());
        instruction.args.iter().copied().chain(state)
    }

    /// Rewrites every use, in arguments, edges and frame states.
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        let arguments = self.values.iter_mut().flat_map(|instruction| &mut instruction.args);
        let edges = self.blocks.iter_mut().flat_map(|block| &mut block.edges).flat_map(|edge| &mut edge.args);
        let states = self.states.iter_mut().flat_map(FrameState::values_mut);
        arguments.chain(edges).chain(states).for_each(|value| *value = map(*value));
    }

    /// Whether an exception at the site may land in this frame.
    pub fn is_protected(&self, site: SiteId) -> bool {
        let site = &self.sites[site];
        site.origin.region.is_some() || site.caller.is_some_and(|caller| self.is_protected(SiteId(caller)))
    }
}

macro_rules! index_through {
    ($($table:ident: $id:ty => $item:ty;)*) => {$(
        impl Index<$id> for Function {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$table[id]
            }
        }

        impl IndexMut<$id> for Function {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id]
            }
        }
    )*};
}

index_through! {
    values: Value => Instruction;
    blocks: Block => BlockData;
}
