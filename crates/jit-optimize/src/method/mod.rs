//! A method as the optimizer sees it: its body, its profile, and analyses of its slot IR. Each is
//! asked for once in a compilation, so that a profile cannot change between attempts.

mod addresses;
mod early_exit;
mod graph;
mod liveness;
mod slot_set;
mod uses;

use std::cell::OnceCell;
use std::sync::Arc;

use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::profile::{self, VALUE_ENTRIES};
use cilica_jit_api::slot_ir::{Body, Callee, List, Op, OpIndex, SymbolIndex, Ty};
use cilica_jit_api::{CompileError, MethodId, Observations, Symbol};
use cilica_jit_ssa::{Block, Table};
use smallvec::SmallVec;

pub(crate) use addresses::slots_with_lasting_addresses;
pub(crate) use graph::Graph;
pub(crate) use liveness::{Liveness, Moment};
pub(crate) use uses::written_slot;

/// At worst, liveness takes two bits for each slot at each operation.
const MAX_OPS_TIMES_SLOTS: usize = 1 << 30;

pub(crate) struct Method {
    pub id: MethodId,
    pub body: Arc<Body>,
    pub profile: Profile,
    pub graph: Graph,
    /// Roughly the instructions that it compiles to, without paths that never ran.
    pub size: u32,
    /// Roughly the instructions that one call executes, without those of its callees.
    pub work: f32,
    pub returns: bool,
    /// Its result may be an object that it allocates.
    pub is_factory: bool,
    /// Needs a frame of its own.
    pub is_frame_bound: bool,
    symbols: Arc<[Symbol]>,
    failed_guesses: Vec<(OpIndex, Guess)>,
    liveness: OnceCell<Liveness>,
    early_exit: OnceCell<Option<Table<Block, bool>>>,
}

impl Method {
    /// Its graph starts at `entry`, or else at the first operation.
    pub fn observe(runtime: &dyn Observations, id: MethodId, entry: Option<OpIndex>) -> Result<Self, CompileError> {
        let exact = runtime.body(id).ok_or(CompileError::Unresolved)?;
        let body = exact.body;
        if body.ops.len() * body.slots.len() > MAX_OPS_TIMES_SLOTS {
            return Err(CompileError::Unsupported("optimizing a method this large".into()));
        }
        let words = runtime.profile(id).unwrap_or_default();
        let starts = if words.is_empty() { Vec::new() } else { profile::site_starts(&body).collect() };
        let profile = Profile { words, starts };
        let graph = Graph::new(&body, &profile, entry)?;
        let frame_bound = |op: &Op| match *op {
            Op::Call { callee, arguments, .. } => passes_native_structs(&body, callee, arguments),
            _ => matches!(op, Op::TailCall { .. }),
        };
        let work = |&node: &Block| {
            graph.flow.frequency[node] * graph.ops(node).map(|op| cost(&body.ops[op as usize])).sum::<u32>() as f32
        };
        Ok(Self {
            id,
            size: graph.executed_ops(&profile).map(|op| cost(&body.ops[op])).sum(),
            returns: returns(&body),
            is_frame_bound: body.ops.iter().any(frame_bound),
            symbols: exact.symbols,
            failed_guesses: runtime.failed_guesses(id),
            work: graph.flow.order.iter().map(work).sum(),
            is_factory: body.result == Some(cilica_jit_api::slot_ir::Ty::Scalar(cilica_jit_ssa::Scalar::Ref))
                && body.ops.iter().any(|op| matches!(op, Op::NewObject { .. })),
            liveness: OnceCell::new(),
            early_exit: OnceCell::new(),
            body,
            profile,
            graph,
        })
    }

    pub fn symbol(&self, index: SymbolIndex) -> Symbol {
        self.symbols[index.index()]
    }

    pub fn liveness(&self) -> &Liveness {
        self.liveness.get_or_init(|| Liveness::new(&self.body))
    }

    pub fn has_early_exit(&self) -> bool {
        self.is_in_early_exit(cilica_jit_ssa::Function::ENTRY)
    }

    pub fn is_in_early_exit(&self, node: Block) -> bool {
        self.early_exit
            .get_or_init(|| early_exit::find(&self.body, &self.graph))
            .as_ref()
            .is_some_and(|nodes| nodes[node])
    }

    pub fn has_failed(&self, op: OpIndex, guess: Guess) -> bool {
        self.failed_guesses.contains(&(op, guess))
    }
}

pub(crate) fn returns(body: &Body) -> bool {
    body.ops.iter().rev().any(|op| matches!(op, Op::Return { .. } | Op::TailCall { .. }))
}

/// Only the baseline compiler knows how C passes those.
pub(crate) fn passes_native_structs(body: &Body, callee: Callee, arguments: List) -> bool {
    let Callee::Native { result, .. } = callee else { return false };
    result.is_some() || body.arguments[arguments.range()].iter().any(|argument| matches!(argument.ty, Ty::Struct(_)))
}

fn cost(op: &Op) -> u32 {
    match op {
        Op::Move { .. } | Op::Const { .. } | Op::Zero { .. } | Op::AddressOf { .. } | Op::Link { .. } => 0,
        Op::Jump { .. } | Op::Return { .. } | Op::InitializeClass { .. } | Op::NullCheck { .. } => 0,
        Op::Call { arguments, .. } => 3 + arguments.len / 2,
        Op::NewObject { .. } | Op::NewArray { .. } | Op::Cast { .. } | Op::CheckArrayStore { .. } => 4,
        Op::ElementAddress { .. } | Op::Branch { .. } => 2,
        Op::LoopHead { .. } => 8,
        Op::Switch { targets, .. } => 2 + targets.len / 2,
        _ => 1,
    }
}

/// Empty if the method has not run instrumented.
pub(crate) struct Profile {
    words: Vec<u64>,
    starts: Vec<u32>,
}

/// The values seen at a site.
#[derive(Default)]
pub(crate) struct SeenValues {
    /// With their counts, commonest first.
    pub entries: SmallVec<[(u64, u64); VALUE_ENTRIES as usize]>,
    /// Of all values, recorded or not.
    pub total: u64,
}

impl Profile {
    pub fn exists(&self) -> bool {
        !self.words.is_empty()
    }

    /// The first words of the operation's site.
    pub fn counts(&self, op: OpIndex, len: usize) -> Option<&[u64]> {
        self.words.get(*self.starts.get(op.index())? as usize..)?.get(..len)
    }

    pub fn values(&self, op: OpIndex) -> SeenValues {
        let Some((others, pairs)) = self.counts(op, profile::VALUE_WORDS as usize).and_then(<[u64]>::split_last) else {
            return SeenValues::default();
        };
        let mut entries: SmallVec<_> =
            pairs.chunks(2).map(|pair| (pair[0], pair[1])).filter(|&(value, count)| value != 0 && count != 0).collect();
        entries.sort_by_key(|&(_, count): &(u64, u64)| std::cmp::Reverse(count));
        SeenValues { total: others + entries.iter().map(|&(_, count)| count).sum::<u64>(), entries }
    }
}
