//! Turns a branch whose arms only choose values into selects, where it may well be mispredicted.

use cilica_jit_ssa::{BinaryOp, Block, Condition, Edge, Flow, Function, Instruction, Op, Scalar, Value};

/// A branch that goes one way more often than this is taken to be predictable.
const MAX_BIAS: f32 = 0.9;
const MAX_SPECULATED: usize = 2;
const MAX_SELECTS: usize = 2;

pub(crate) fn convert_branches_to_selects(function: &mut Function, flow: &mut Flow) {
    let mut changed = false;
    for &block in flow.order.iter().rev() {
        let terminator = function.terminator(block);
        let (Op::Branch(condition), [first, second]) = (function[terminator].op, &function[block].edges[..]) else {
            continue;
        };
        let arms = [first.target, second.target];
        if !arms.iter().all(|&arm| is_cheap_arm(function, arm)) {
            continue;
        }
        let [if_true, if_false] = arms.map(|arm| function[arm].edges[0].clone());
        let choices = || if_true.args.iter().zip(&if_false.args).map(|(&a, &b)| (a, b));
        let differing = || choices().filter(|(a, b)| a != b);
        let is_truth = |(a, b)| {
            function.ty(a) == Scalar::I32
                && matches!([a, b].map(|value| function.as_constant(value)), [Some(0), Some(1)] | [Some(1), Some(0)])
        };
        let unpredictable = first.probability.max(second.probability) <= MAX_BIAS;
        // Choosing an address would make the loads behind it wait, where a branch lets them run ahead.
        let worthwhile = differing()
            .all(|(a, b)| is_truth((a, b)) || unpredictable && matches!(function.ty(a), Scalar::I32 | Scalar::I64));
        let has_check =
            || arms.iter().flat_map(|&arm| &function[arm].instructions).any(|&it| function[it].site.is_some());
        if !unpredictable && has_check() {
            continue;
        }
        if if_true.target != if_false.target || !worthwhile || differing().count() > MAX_SELECTS {
            continue;
        }
        let test = function[terminator].args.clone();
        function[block].instructions.pop();
        for (arm, taken) in arms.into_iter().zip([condition, condition.negated(function.ty(test[0]).is_float())]) {
            let speculated = function[arm].instructions.split_last().map(|(_, rest)| rest.to_vec()).unwrap_or_default();
            for value in speculated {
                if let (Op::ExitIf(..), &[left, right]) = (function[value].op, &function[value].args[..]) {
                    // Where its arm is not taken, the check compares a value with itself, and so passes.
                    let masked =
                        Instruction::new(Op::Select(taken), function[left].ty, &[test[0], test[1], left, right]);
                    function[value].args[0] = function.append(block, masked);
                }
                function[block].instructions.push(value);
            }
        }
        let select = |(a, b): (Value, Value)| match a == b {
            true => a,
            false => function
                .append(block, Instruction::new(Op::Select(condition), function[a].ty, &[test[0], test[1], a, b])),
        };
        let args = choices().map(select).collect();
        function.append(block, Instruction::new(Op::Jump, None, &[]));
        function[block].edges = [Edge::jump(if_true.target, args)].into_iter().collect();
        changed = true;
    }
    if changed {
        *flow = Flow::new(function);
    }
}

fn is_cheap_arm(function: &Function, arm: Block) -> bool {
    let Some((&terminator, rest)) = function[arm].instructions.split_last() else { return false };
    let is_cheap = |instruction: &Instruction| {
        let slow = instruction.ty.is_some_and(Scalar::is_float) || instruction.op == Op::Binary(BinaryOp::MultiplyHigh);
        let is_strict_check = matches!(instruction.op, Op::ExitIf(Condition::Less | Condition::Greater, _))
            && instruction.args.iter().all(|&arg| function.ty(arg) == function.ty(instruction.args[0]))
            && matches!(function.ty(instruction.args[0]), Scalar::I32 | Scalar::I64);
        function.effects(instruction).is_pure() && !slow || is_strict_check
    };
    function[terminator].op == Op::Jump
        && rest.len() <= MAX_SPECULATED
        && rest.iter().all(|&value| is_cheap(&function[value]))
}
