//! Writes a graph block by block, each after its forward predecessors, and improves it on the way:
//! folding, value numbering, checks decided by dominating conditions, and load elimination.
//!
//! Both the builder and the simplifier write through this. A fold only ever emits operations on
//! the operands of its operands, or cheaper ones on the same operands, so folding ends.

mod compare;
mod divide;
mod evaluate;
mod fold;
mod knowledge;
mod masks;
mod memory;
mod neon;
mod numbering;
mod vector;

use cilica_abi::object::NULL_PAGE_SIZE;
use cilica_jit_ssa::{
    Block, Condition, Edge, Exit, Function, Instruction, Op, Scalar, SiteId, StateId, Table, Value, Writes,
};
use hashbrown::HashMap;
use smallvec::SmallVec;

pub(crate) use compare::{Test, Verdict};
pub(crate) use fold::{is_checked, is_shift};
use knowledge::Knowledge;
pub(crate) use knowledge::{Range, binary_range};
use memory::KnownContent;
pub(crate) use memory::{LENGTH, TYPE_HANDLE};
use numbering::Numbering;

/// Where an instruction that may leave optimized code belongs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub site: Option<SiteId>,
    pub state: Option<StateId>,
}

/// A reachable block that has no terminator yet.
pub(crate) struct OpenBlock {
    block: Block,
    memory: Vec<KnownContent>,
}

/// A node of the dominator tree. `leap` is a skew-binary shortcut, so any ancestor is a
/// logarithmic number of steps away.
#[derive(Clone, Copy)]
struct Ancestry {
    parent: Block,
    leap: Block,
    depth: u32,
}

pub(crate) struct Emitter {
    pub function: Function,
    /// Division by a constant becomes multiplication, which hides its range from later passes.
    pub expands_division: bool,
    block: Block,
    reachable: bool,
    tree: Table<Block, Ancestry>,
    numbering: Numbering,
    knowledge: Vec<Knowledge>,
    memory: Vec<KnownContent>,
}

impl Emitter {
    /// `function` has no blocks yet.
    pub fn new(mut function: Function) -> Self {
        let (block, values) = (function.add_block(), function.values.capacity());
        Self {
            function,
            expands_division: false,
            block,
            reachable: true,
            tree: Table::filled(1, Ancestry { parent: block, leap: block, depth: 0 }),
            numbering: Numbering::with_capacity(values / 2),
            knowledge: Vec::with_capacity(values),
            memory: Vec::new(),
        }
    }

    /// False after a terminator. What is emitted then goes into a block that nothing reaches.
    pub fn is_reachable(&self) -> bool {
        self.reachable
    }

    pub fn ty(&self, value: Value) -> Scalar {
        self.function.ty(value)
    }

    pub fn constant(&mut self, ty: Scalar, bits: i64) -> Value {
        self.function.constant(ty, bits)
    }

    /// Adds the instruction as it is.
    pub fn append(&mut self, op: Op, ty: Option<Scalar>, args: &[Value], at: Position) -> Value {
        let instruction = Instruction { site: at.site, state: at.state, ..Instruction::new(op, ty, args) };
        if self.function.effects(&instruction).writes == Writes::Anything {
            self.memory.clear();
        }
        let value = self.function.append(self.block, instruction);
        self.learn_from_definition(value);
        value
    }

    /// Adds the instruction unless an equal one dominates it.
    pub fn number(&mut self, op: Op, ty: Scalar, args: &[Value], at: Position) -> Value {
        let hash = Numbering::hash(op, args);
        self.find_hashed(hash, op, ty, args).unwrap_or_else(|| {
            let value = self.append(op, Some(ty), args, at);
            self.numbering.add(hash, value, self.block);
            value
        })
    }

    pub fn find_numbered(&self, op: Op, ty: Scalar, args: &[Value]) -> Option<Value> {
        self.find_hashed(Numbering::hash(op, args), op, ty, args)
    }

    fn find_hashed(&self, hash: u64, op: Op, ty: Scalar, args: &[Value]) -> Option<Value> {
        let is_equal = |other: &Instruction| other.args[..] == *args && other.op == op && other.ty == Some(ty);
        let serves = |&(value, block): &(Value, Block)| is_equal(&self.function[value]) && self.is_dominated_by(block);
        self.numbering.candidates(hash).find(serves).map(|(value, _)| value)
    }

    pub fn pure(&mut self, op: Op, ty: Scalar, args: &[Value]) -> Value {
        self.number(op, ty, args, Position::default())
    }

    pub fn exit_if(&mut self, verdict: Verdict, exit: Exit, at: Position) {
        match verdict {
            Verdict::Known(false) => {}
            Verdict::Known(true) => self.finish(Op::Exit(exit), &[], at),
            Verdict::Open(test) => {
                self.append(Op::ExitIf(test.condition, exit), None, &[test.left, test.right], at);
                self.assume(test, false);
            }
        }
    }

    /// Whether an access through the pointer would fault as one through null does.
    pub fn null_test(&mut self, pointer: Value) -> Verdict {
        let (base, offset) = self.split_address(pointer);
        let pointer = if (0..NULL_PAGE_SIZE as i32).contains(&offset) { base } else { pointer };
        let (condition, bound) = match self.ty(pointer) {
            Scalar::Ref => (Condition::Equal, 0),
            _ => (Condition::Below, NULL_PAGE_SIZE.into()),
        };
        let right = self.constant(Scalar::I64, bound);
        let test = Test { condition, left: pointer, right };
        self.decide(test).map_or(Verdict::Open(test), Verdict::Known)
    }

    /// The verdict is that of [`Self::null_test`].
    pub fn null_check(&mut self, verdict: Verdict, at: Position) {
        let Verdict::Open(test) = verdict else {
            return self.exit_if(verdict, Exit::Trap(cilica_abi::thread::Trap::NullReference), at);
        };
        self.append(Op::NullCheck, None, &[test.left], at);
        self.assume(test, false);
    }

    /// Ends the block with a terminator that has no edges.
    pub fn finish(&mut self, op: Op, args: &[Value], at: Position) {
        self.append(op, None, args, at);
        self.abandon();
    }

    /// Sets the block aside, to be resumed or joined.
    pub fn suspend(&mut self) -> Option<OpenBlock> {
        let open = self.reachable.then(|| OpenBlock { block: self.block, memory: std::mem::take(&mut self.memory) });
        self.reachable = false;
        open
    }

    pub fn resume(&mut self, open: OpenBlock) {
        (self.block, self.memory, self.reachable) = (open.block, open.memory, true);
    }

    /// The blocks in which the test holds and fails.
    pub fn branch(&mut self, verdict: Verdict, probability: f32) -> [Option<OpenBlock>; 2] {
        let test = match verdict {
            Verdict::Open(test) if self.reachable => test,
            Verdict::Known(true) => return [self.suspend(), None],
            _ => return [None, self.suspend()],
        };
        self.append(Op::Branch(test.condition), None, &[test.left, test.right], Position::default());
        let (from, mut memory) = (self.block, std::mem::take(&mut self.memory));
        self.reachable = false;
        [(true, probability), (false, 1.0 - probability)].map(|(holds, probability)| {
            self.block = self.add_arm(from, probability);
            self.assume(test, holds);
            Some(OpenBlock {
                block: self.block,
                memory: if holds { memory.clone() } else { std::mem::take(&mut memory) },
            })
        })
    }

    /// `table` holds indices of `probabilities`, for each of which there is then a block.
    pub fn switch(&mut self, index: Value, table: Vec<u32>, probabilities: &[f32]) -> Vec<OpenBlock> {
        let table = self.function.jump_tables.push(table);
        self.append(Op::Switch(table), None, &[index], Position::default());
        let Some(from) = self.suspend() else { return Vec::new() };
        let arm = |&probability: &f32| OpenBlock {
            block: self.add_arm(from.block, probability),
            memory: from.memory.clone(),
        };
        probabilities.iter().map(arm).collect()
    }

    fn add_arm(&mut self, from: Block, probability: f32) -> Block {
        let block = self.add_block(from);
        self.function[from].edges.push(Edge::branch(block, probability));
        block
    }

    /// Goes on where the blocks meet. Each brings a row of values; gives one value for each column.
    pub fn join(&mut self, mut arrivals: Vec<(OpenBlock, Vec<Value>)>) -> Vec<Value> {
        if arrivals.len() == 1 {
            let (open, values) = arrivals.remove(0);
            self.resume(open);
            return values;
        }
        let dominator = arrivals.iter().map(|(open, _)| open.block).reduce(|a, b| self.common_dominator(a, b));
        let block = self.add_block(dominator.expect("something arrives"));
        let mut edges: Vec<_> = arrivals.iter().map(|_| Edge::jump(block, Vec::new())).collect();
        let mut merged = arrivals[0].1.clone();
        let mut made: HashMap<SmallVec<[Value; 4]>, Value> = HashMap::new();
        for (column, merged) in merged.iter_mut().enumerate() {
            if arrivals.iter().all(|(_, values)| values[column] == *merged) {
                continue;
            }
            let inputs: SmallVec<[Value; 4]> = arrivals.iter().map(|(_, values)| values[column]).collect();
            *merged = *made.entry(inputs).or_insert_with_key(|inputs| {
                let parameter = self.function.add_parameter(block, self.ty(inputs[0]));
                edges.iter_mut().zip(inputs).for_each(|(edge, &input)| edge.args.push(input));
                self.learn_from_inputs(
                    parameter,
                    arrivals.iter().map(|(open, _)| open.block).zip(inputs.iter().copied()),
                );
                parameter
            });
        }
        let mut memory = std::mem::take(&mut arrivals[0].0.memory);
        memory.retain(|known| arrivals[1..].iter().all(|(open, _)| open.memory.contains(known)));
        for ((open, _), edge) in arrivals.iter().zip(edges) {
            self.add_jump(open.block, edge);
        }
        self.resume(OpenBlock { block, memory });
        merged
    }

    /// Goes on in a loop's header, and gives its parameters. The caller forgets what the loop writes.
    pub fn begin_loop(&mut self, initial: Vec<Value>) -> (Block, Vec<Value>) {
        let header = self.add_block(self.block);
        let parameters = initial.iter().map(|&value| self.function.add_parameter(header, self.ty(value))).collect();
        self.add_jump(self.block, Edge::jump(header, initial));
        self.block = header;
        (header, parameters)
    }

    pub fn jump_back(&mut self, header: Block, args: Vec<Value>) {
        self.add_jump(self.block, Edge::jump(header, args));
        self.abandon();
    }

    fn add_jump(&mut self, from: Block, edge: Edge) {
        self.function.append(from, Instruction::new(Op::Jump, None, &[]));
        self.function[from].edges.push(edge);
    }

    fn abandon(&mut self) {
        self.block = self.add_block(self.block);
        self.reachable = false;
    }

    fn add_block(&mut self, parent: Block) -> Block {
        let above = self.tree[parent];
        let further = self.tree[above.leap];
        let even = above.depth - further.depth == further.depth - self.tree[further.leap].depth;
        self.tree.push(Ancestry { parent, leap: if even { further.leap } else { parent }, depth: above.depth + 1 });
        self.function.add_block()
    }

    fn ancestor(&self, mut block: Block, depth: u32) -> Block {
        while self.tree[block].depth > depth {
            let node = self.tree[block];
            block = if self.tree[node.leap].depth >= depth { node.leap } else { node.parent };
        }
        block
    }

    fn is_dominated_by(&self, above: Block) -> bool {
        above == self.block || above < self.block && self.ancestor(self.block, self.tree[above].depth) == above
    }

    fn common_dominator(&self, a: Block, b: Block) -> Block {
        let (mut a, mut b) = (self.ancestor(a, self.tree[b].depth), self.ancestor(b, self.tree[a].depth));
        while a != b {
            let (x, y) = (self.tree[a], self.tree[b]);
            (a, b) = if x.leap == y.leap { (x.parent, y.parent) } else { (x.leap, y.leap) };
        }
        a
    }
}
