//! The state of one import, and the loop over its blocks.

use cilica_abi::value::Scalar;
use cilica_jit_api::facts::{Definition, FieldFacts, MethodFacts, TypeFacts};
use cilica_jit_api::slot_ir::{Body, Op, Origin, ShapeIndex, Slot, Ty};
use cilica_jit_api::{CompileError, Facts, TypeId};
use cilica_metadata::{Instruction, Opcode};
use smallvec::SmallVec;

use crate::arrays::FreshArray;
use crate::clause_index::ClauseIndex;
use crate::handlers::{ClauseState, Lock};
use crate::layout::Chunk;
use crate::scan::Block;
use crate::stack::Entry;
use crate::variables::Variable;

pub(crate) const I32: Ty = Ty::Scalar(Scalar::I32);
pub(crate) const I64: Ty = Ty::Scalar(Scalar::I64);
pub(crate) const F32: Ty = Ty::Scalar(Scalar::F32);
pub(crate) const F64: Ty = Ty::Scalar(Scalar::F64);
pub(crate) const REF: Ty = Ty::Scalar(Scalar::Ref);
pub(crate) const BYREF: Ty = Ty::Scalar(Scalar::Byref);

/// Bounds the work that grows faster than the IL. One look at an entry of the stack counts as one.
const MOST_EFFORT: usize = 1 << 30;
/// Of importing a byte once more, after a [`Widening`].
const EFFORT_OF_A_BYTE: usize = 16;
/// Of carrying a value along a branch, which may take memory too.
pub(crate) const EFFORT_OF_A_CARRY: usize = 256;
/// So that every offset in a frame fits 32 bits.
const MOST_SLOT_BYTES: u64 = 1 << 30;

pub(crate) enum Stop {
    Error(CompileError),
    /// The import starts again, knowing this.
    Widen(Widening),
}

/// Paths join with different types at this stack depth, and the first to arrive was too narrow.
#[derive(Clone, Copy)]
pub(crate) struct Widening {
    pub block: usize,
    pub depth: usize,
    pub ty: Ty,
}

pub(crate) type Result<T> = std::result::Result<T, Box<Stop>>;

#[cold]
pub(crate) fn failure(error: CompileError) -> Box<Stop> {
    Box::new(Stop::Error(error))
}

pub(crate) fn resolved<T>(answer: Option<T>) -> Result<T> {
    answer.ok_or_else(|| failure(CompileError::Unresolved))
}

/// What the prefixes before the current instruction said.
#[derive(Clone, Copy, Default)]
pub(crate) struct Prefixes {
    pub volatile: bool,
    pub unaligned: bool,
    pub readonly: bool,
    pub tail: bool,
    pub constrained: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SlotState {
    /// The last instruction that used this temporary.
    pub used_at: u32,
    pub temporary: bool,
    /// A variable whose address the IL takes somewhere, so calls and indirect stores may change it.
    pub addressed: bool,
}

pub(crate) struct Importer<'a> {
    pub facts: &'a dyn Facts,
    pub definition: &'a Definition,
    pub code: &'a [u8],
    pub widenings: &'a [Widening],
    /// Until the layout, operations are in the order of import and their targets are labels.
    pub body: Body,
    pub slot_states: Vec<SlotState>,
    pub struct_shapes: SmallVec<[(TypeId, ShapeIndex); 8]>,
    pub temporaries: SmallVec<[(Ty, Slot); 16]>,
    /// The slots that carry the stack from block to block, by depth and type.
    pub carriers: Vec<SmallVec<[(Ty, Slot); 2]>>,
    /// The arguments, then the locals.
    pub variables: SmallVec<[Variable; 16]>,
    pub result_pointer: Option<Slot>,
    pub lock: Option<Lock>,
    /// The method has a `localloc`.
    pub allocates_on_stack: bool,

    pub blocks: Vec<Block>,
    pub clauses: Vec<ClauseState>,
    pub clause_index: ClauseIndex,
    /// Each label's position among the operations. The first ones are the blocks'.
    pub labels: Vec<u32>,
    pub chunks: Vec<Chunk>,
    /// No block before this one waits to be imported.
    pub first_waiting: usize,

    pub block: usize,
    pub origin: Origin,
    /// The offset of the instruction after the current one.
    pub next: u32,
    /// Counts instructions.
    pub clock: u32,
    /// See [`MOST_EFFORT`].
    pub effort: usize,
    pub prefixes: Prefixes,
    pub stack: Vec<Entry>,
    /// Control does not reach the next instruction.
    pub block_ended: bool,
    pub in_filter: bool,
    /// Every run of the method has come through all the code imported so far.
    pub unconditional: bool,
    /// The number of operations when the last of them was the only one to write a temporary.
    pub sole_definition: usize,
    /// Classes that this block has initialized.
    pub initialized: SmallVec<[TypeId; 4]>,
    pub fresh_array: Option<FreshArray>,
}

impl<'a> Importer<'a> {
    pub fn new(facts: &'a dyn Facts, definition: &'a Definition, widenings: &'a [Widening]) -> Self {
        let expected_ops = definition.il.len() / 2 + 4;
        Self {
            facts,
            definition,
            code: &definition.il,
            widenings,
            body: Body {
                target: definition.target,
                slots: Vec::with_capacity(16),
                ops: Vec::with_capacity(expected_ops),
                origins: Vec::with_capacity(expected_ops),
                ..Body::default()
            },
            slot_states: Vec::with_capacity(16),
            struct_shapes: SmallVec::new(),
            temporaries: SmallVec::new(),
            carriers: Vec::new(),
            variables: SmallVec::new(),
            result_pointer: None,
            lock: None,
            allocates_on_stack: false,
            blocks: Vec::new(),
            clauses: Vec::new(),
            clause_index: ClauseIndex::new(&definition.clauses),
            labels: Vec::new(),
            chunks: Vec::new(),
            first_waiting: 0,
            block: 0,
            origin: Origin { il_offset: 0, region: None },
            next: 0,
            clock: 1,
            effort: widenings.len() * definition.il.len() * EFFORT_OF_A_BYTE,
            prefixes: Prefixes::default(),
            stack: Vec::with_capacity(8),
            block_ended: false,
            in_filter: false,
            unconditional: true,
            sole_definition: 0,
            initialized: SmallVec::new(),
            fresh_array: None,
        }
    }

    pub fn run(&mut self) -> Result<Body> {
        let method = &self.definition.method;
        self.declare_variables();
        if method.intrinsic.is_some_and(|intrinsic| intrinsic.always_expands()) {
            self.declare_parameters()?;
            self.push_parameters();
            self.call_method(method, false)?;
            if !self.block_ended {
                self.return_from_method()?;
            }
            self.close_chunk(0, Chunk::block_order(0));
            return Ok(self.lay_out());
        }
        self.scan()?;
        self.declare_parameters()?;
        if self.definition.debugged_row.is_some() {
            self.lay_out_for_debugger()?;
        }
        self.enter_method()?;
        self.reach(0);
        while let Some(block) = self.take_waiting_block() {
            self.import_block(block)?;
        }
        self.finish_handlers();
        self.release_lock_on_exception()?;
        if self.body.slots.iter().map(|slot| u64::from(self.body.size_of(slot.ty))).sum::<u64>() > MOST_SLOT_BYTES {
            return self.invalid("the method's variables take more than 1 GB");
        }
        Ok(self.lay_out())
    }

    fn enter_method(&mut self) -> Result<()> {
        self.initialize(self.definition.initializes);
        if self.definition.synchronized {
            self.take_lock()?;
        }
        self.close_chunk(0, Chunk::ENTRY);
        Ok(())
    }

    fn import_block(&mut self, index: usize) -> Result<()> {
        let first_op = self.body.ops.len();
        let (start, end) = (self.blocks[index].start, self.block_end(index));
        self.block = index;
        self.block_ended = false;
        self.sole_definition = 0;
        self.fresh_array = None;
        self.initialized.clear();
        self.origin.il_offset = start;
        self.enter_regions(start)?;
        self.labels[index] = self.body.ops.len() as u32;
        if self.blocks[index].loop_head {
            self.emit(Op::LoopHead { replaceable: !self.in_filter });
        }
        self.load_entry_stack();

        self.next = start;
        let mut previous = None;
        while !self.block_ended {
            if self.next == end {
                self.fall_into_next_block()?;
                break;
            }
            self.origin.il_offset = self.next;
            let instruction = self.decode(self.next)?;
            self.next = instruction.next;
            self.clock += 1;
            if let Some(row) = self.definition.debugged_row {
                self.mark_stop_point(row, previous.replace(instruction.opcode), instruction.opcode);
            }
            self.import_instruction(&instruction)?;
            self.spend(self.stack.len())?;
            if self.stack.len() > self.definition.max_stack as usize {
                return self.invalid("the stack is deeper than the method's maxstack");
            }
        }
        self.unconditional = false;
        self.close_chunk(first_op, Chunk::block_order(start));
        Ok(())
    }

    #[inline]
    pub fn spend(&mut self, effort: usize) -> Result<()> {
        self.effort += effort;
        if self.effort > MOST_EFFORT {
            self.invalid("the method is too complex: too many values cross its branches")
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub fn decode(&self, offset: u32) -> Result<Instruction<'a>> {
        Instruction::decode(self.code, offset)
            .map_err(|error| failure(CompileError::Invalid { il_offset: offset, rule: error.to_string() }))
    }

    /// The next instruction's opcode, if nothing else leads to it.
    pub fn peek(&self) -> Option<Opcode> {
        if self.next >= self.block_end(self.block) {
            return None;
        }
        Instruction::decode(self.code, self.next).ok().map(|instruction| instruction.opcode)
    }

    #[cold]
    pub fn invalid<T>(&self, rule: &str) -> Result<T> {
        Err(failure(CompileError::Invalid { il_offset: self.origin.il_offset, rule: rule.into() }))
    }

    pub fn type_token(&self, token: u32) -> Result<TypeFacts> {
        resolved(self.facts.type_token(self.definition.method.id, token))
    }

    pub fn field_token(&self, token: u32) -> Result<FieldFacts> {
        resolved(self.facts.field_token(self.definition.method.id, token))
    }

    pub fn method_token(&self, token: u32) -> Result<MethodFacts> {
        resolved(self.facts.method_token(self.definition.method.id, token))
    }
}
