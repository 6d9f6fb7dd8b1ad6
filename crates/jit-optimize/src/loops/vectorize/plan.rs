//! Decides whether a loop has the shape for vectors: how it counts, what it carries from turn to
//! turn, and how its accesses move through memory.

use cilica_jit_ssa::{BinaryOp, Block, Condition, Conversion, Flow, Function, LoopId, MemoryAccess, Op, Scalar, Value};
use hashbrown::HashSet;

use super::{Obstacle, require};
use crate::loops::induction::{Affine, Counted, ExitTest, Induction, indexing};
use crate::loops::ranges::Ranges;
use crate::loops::scope::Scope;

const MAX_SIZE: usize = 200;
const MAX_BLOCKS: usize = 16;
const VECTOR_BYTES: u32 = 32;

pub(super) struct Plan {
    pub affine: Affine,
    pub counted: Counted,
    pub step: i64,
    /// The block that tests the counter.
    pub bottom: Block,
    pub lanes: u32,
    /// Later turns are at lower addresses, and so in lower lanes.
    pub backwards: bool,
    pub inductions: Vec<Induction>,
    pub reductions: Vec<Reduction>,
    /// In order.
    pub accesses: Vec<Access>,
    /// Unsigned divisions whose operands are not negative.
    pub signed_divisions: HashSet<Value>,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub instruction: Value,
    pub base: Value,
    pub access: MemoryAccess,
    pub stores: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Reduction {
    pub parameter: Value,
    pub start: Value,
    pub next: Value,
    pub combination: Combination,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combination {
    /// Zero is its identity.
    Binary(BinaryOp),
    /// Keeps the value that stands in this order to the other.
    Extreme(Condition),
}

/// A quick look at the operations.
pub(super) fn check_operations(function: &Function, flow: &Flow, id: LoopId) -> Result<(), Obstacle> {
    let blocks = flow.loop_blocks(id);
    let instructions = || blocks.iter().flat_map(|&block| &function[block].instructions).map(|&value| &function[value]);
    let exits =
        blocks.iter().flat_map(|&block| &function[block].edges).filter(|edge| !flow.loop_contains(id, edge.target));
    instructions().try_for_each(|instruction| match instruction.op {
        Op::Load(access) | Op::Store { access, .. } => {
            require(!access.volatile, "it has a volatile access")?;
            require(access.scalar.root_kind().is_none(), "it loads or stores references")?;
            require(!access.scalar.is_vector(), "it has vectors already")
        }
        Op::Poll | Op::KeepAlive | Op::ResumePoint { .. } | Op::Jump | Op::Branch(_) | Op::ElementAddress { .. } => {
            Ok(())
        }
        Op::Unary(_) | Op::FusedMultiplyAdd | Op::Convert(_) | Op::Compare(_) | Op::Select(_) => Ok(()),
        Op::Binary(_) if instruction.site.is_none() => Ok(()),
        Op::Binary(_) | Op::NullCheck | Op::ExitIf(..) => Err("a check or a guard is left in it"),
        Op::Call(_) | Op::PureFunction(_) => Err("it makes a call"),
        Op::NewObject { .. } | Op::NewArray { .. } => Err("it allocates"),
        Op::Vector(_) => Err("it has vectors already"),
        _ => Err("some operation in it has no vector form"),
    })?;
    require(blocks.len() <= MAX_BLOCKS && instructions().count() <= MAX_SIZE, "it is too large")?;
    require(exits.count() == 1, "it has more than one way out")
}

impl Plan {
    pub fn new(scope: &mut Scope) -> Result<Self, Obstacle> {
        const UNCOUNTED: Obstacle = "it does not count an int by a constant step towards a fixed limit";
        let (flow, id) = (scope.flow, scope.id);
        let mut affine = Affine::new(scope);
        affine.inductions.retain(|induction| scope.function.as_constant(induction.step).is_some());
        let test = ExitTest::at_bottom(scope.function, flow, id).ok_or(UNCOUNTED)?;
        let mut counted = test.on_induction(scope.function, &affine.inductions).ok_or(UNCOUNTED)?;
        let step = scope.function.as_constant(counted.induction.step).ok_or(UNCOUNTED)?;
        counted.direction(Some(step)).ok_or(UNCOUNTED)?;
        let latch = flow.latches(id)[0];
        if !counted.tests_next || !scope.is_invariant(counted.limit) || scope.function[latch].instructions.len() != 1 {
            return Err(UNCOUNTED);
        }

        let (mut accesses, mut direction) = (Vec::new(), None);
        let mut divisions = Vec::new();
        for &block in flow.loop_blocks(id) {
            for value in scope.function[block].instructions.clone() {
                let (access, stores) = match scope.function[value].op {
                    Op::Load(access) => (access, false),
                    Op::Store { access, .. } => (access, true),
                    Op::Binary(BinaryOp::DivideUnsigned) if scope.function.ty(value) == Scalar::I32 => {
                        divisions.push((value, block));
                        continue;
                    }
                    _ => continue,
                };
                let base = scope.function[value].args[0];
                require(scope.is_on_every_turn(block), "only some turns make one of its accesses")?;
                let bytes = bytes_per_turn(scope, &affine, base)
                    .filter(|bytes| bytes.unsigned_abs() == access.scalar.size().into());
                let backwards = bytes.ok_or("an access does not move from one element to the next")? < 0;
                require(*direction.get_or_insert(backwards) == backwards, "its accesses move in both directions")?;
                accesses.push(Access { instruction: value, base, access, stores });
            }
        }

        let function = &*scope.function;
        let is_induction = |parameter| affine.inductions.iter().any(|induction| induction.parameter == parameter);
        let carried = function[scope.header()].parameters.iter().enumerate();
        let reductions = carried.filter(|&(_, &parameter)| !is_induction(parameter)).map(|(position, &parameter)| {
            let [start, next] = [flow.preheader(id), latch].map(|from| function[from].edges[0].args[position]);
            Some(Reduction { parameter, start, next, combination: combination(scope, parameter, next)? })
        });
        let reductions = reductions.collect::<Option<Vec<_>>>();
        let reductions =
            reductions.ok_or("it carries a value from turn to turn that is no sum, `|`, `^` or extreme of integers")?;
        require(!reductions.is_empty() || accesses.iter().any(|access| access.stores), "it stores and sums nothing")?;
        let mut ranges = None;
        divisions.retain(|&(division, block)| {
            let ranges = ranges.get_or_insert_with(|| Ranges::new(function, flow));
            function[division].args.iter().all(|&arg| ranges.is_never_negative(arg, block))
        });
        let widest = widest_value(scope, &accesses, &reductions);
        Ok(Self {
            inductions: affine.inductions.clone(),
            affine,
            counted,
            step,
            bottom: test.block,
            lanes: VECTOR_BYTES / widest,
            backwards: direction.ok_or("it walks no array")?,
            reductions,
            accesses,
            signed_divisions: divisions.into_iter().map(|(division, _)| division).collect(),
        })
    }
}

fn bytes_per_turn(scope: &mut Scope, affine: &Affine, address: Value) -> Option<i64> {
    let indexed = indexing(scope.function, address)?;
    if !scope.is_invariant(indexed.base) || !affine.holds(scope, indexed.index) {
        return None;
    }
    let slope = affine.slope(scope, indexed.index);
    scope.function.as_constant(slope)?.checked_mul(indexed.stride)
}

/// In bytes, among the values that will be vectors: all but those that only make addresses.
fn widest_value(scope: &Scope, accesses: &[Access], reductions: &[Reduction]) -> u32 {
    let function = &*scope.function;
    let wide = |value: Value| function[value].ty.is_some_and(|ty| ty.size() == 8);
    let only_addresses = |value: Value| match function[value].op {
        Op::Convert(Conversion::SignExtend | Conversion::ZeroExtend) | Op::ElementAddress { .. } => true,
        Op::Binary(_) => accesses.iter().any(|access| access.base == value || function[access.base].args[1] == value),
        _ => false,
    };
    let mut values = scope.flow.loop_blocks(scope.id).iter().flat_map(|&block| &function[block].instructions);
    let any_wide = values.any(|&value| wide(value) && !only_addresses(value))
        || accesses.iter().any(|access| access.access.scalar.size() == 8)
        || reductions.iter().any(|reduction| wide(reduction.parameter));
    if any_wide { 8 } else { 4 }
}

/// How a parameter accumulates, if that is all the loop does with it.
fn combination(scope: &Scope, parameter: Value, next: Value) -> Option<Combination> {
    let (function, flow) = (&*scope.function, scope.flow);
    if !matches!(function.ty(parameter), Scalar::I32 | Scalar::I64) {
        return None;
    }
    let mut carrying = vec![parameter];
    let mut found = None;
    let mut agree = |combination| (*found.get_or_insert(combination) == combination).then_some(());
    // The join that an extreme's own test leads to.
    let mut extreme = None;
    for &block in flow.loop_blocks(scope.id) {
        for (position, &join) in function[block].parameters.iter().enumerate().filter(|_| block != scope.header()) {
            let inputs = flow.predecessors[block].iter().map(|&from| function[from].edges[0].args[position]);
            let carried = inputs.clone().filter(|input| carrying.contains(input)).count();
            if extreme == Some(block) || carried == inputs.len() {
                carrying.push(join);
            } else if carried > 0 {
                return None;
            }
        }
        for &value in &function[block].instructions {
            let args = &function[value].args;
            let carried = args.iter().filter(|arg| carrying.contains(arg)).count();
            match (function[value].op, carried) {
                (_, 0) => continue,
                (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor)), 1) => agree(Combination::Binary(op))?,
                (Op::Binary(BinaryOp::Subtract), 1) if carrying.contains(&args[0]) => {
                    agree(Combination::Binary(BinaryOp::Add))?;
                }
                (Op::Branch(condition), 1) => {
                    let [holds, fails] = [0, 1].map(|edge| &function[function[block].edges[edge].target]);
                    let ([to], [other], 2) =
                        (&holds.edges[..], &fails.edges[..], holds.instructions.len() + fails.instructions.len())
                    else {
                        return None;
                    };
                    let ([chosen], [otherwise]) = (&to.args[..], &other.args[..]) else { return None };
                    if to.target != other.target || flow.predecessors[to.target].len() != 2 {
                        return None;
                    }
                    agree(Combination::Extreme(extreme_order(condition, [args[0], args[1]], [*chosen, *otherwise])?))?;
                    extreme = Some(to.target);
                    continue;
                }
                _ => return None,
            }
            carrying.push(value);
        }
    }
    found.filter(|_| carrying.contains(&next))
}

/// For a choice between the two integers that it tests, the strict order of the chosen to the other.
pub(super) fn extreme_order(condition: Condition, tested: [Value; 2], choices: [Value; 2]) -> Option<Condition> {
    use Condition::*;
    let order = match condition {
        Equal | NotEqual => return None,
        Less | LessOrEqual => Less,
        Greater | GreaterOrEqual => Greater,
        Below | BelowOrEqual => Below,
        Above | AboveOrEqual => Above,
    };
    if choices == tested { Some(order) } else { (choices == [tested[1], tested[0]]).then_some(order.swapped()) }
}
