//! Copies a region of blocks that has one way in, and restores SSA form afterwards.
//!
//! Each use outside the region reads whichever version ran last. One walk in order finds the joins
//! where versions meet; a join gets a parameter only for the values that are asked of it.

use cilica_jit_ssa::{Block, Edge, Flow, Function, Instruction, Op, StateId, Table, Value};
use hashbrown::HashMap;

pub(super) struct Replica {
    /// Parallel to the region.
    pub blocks: Vec<Block>,
    values: HashMap<Value, Value>,
}

/// Adds a jump to the region for each branch that leaves it, since the targets will become joins.
pub(super) fn close(function: &mut Function, region: &mut Vec<Block>) {
    for block in region.clone() {
        if function[function.terminator(block)].op == Op::Jump {
            continue;
        }
        for edge in 0..function[block].edges.len() {
            let target = function[block].edges[edge].target;
            if !region.contains(&target) {
                let between = function.add_block();
                function.append(between, Instruction::new(Op::Jump, None, &[]));
                function[between].edges.push(Edge::jump(target, Vec::new()));
                function[block].edges[edge].target = between;
                region.push(between);
            }
        }
    }
}

/// The region is in order. The replica's edges to its first block, and out of it, keep their
/// targets. A replica is no loop, so it needs no polls.
pub(super) fn replicate(function: &mut Function, region: &[Block]) -> Replica {
    let blocks: Vec<_> = region.iter().map(|_| function.add_block()).collect();
    let mut values = HashMap::new();
    let mut states = HashMap::new();
    for (&original, &copy) in region.iter().zip(&blocks) {
        let data = function[original].clone();
        for parameter in data.parameters {
            values.insert(parameter, function.add_parameter(copy, function.ty(parameter)));
        }
        for value in data.instructions {
            let mut instruction = function[value].clone();
            if instruction.op == Op::Poll {
                continue;
            }
            let rename = |value: &mut Value| *value = values.get(value).copied().unwrap_or(*value);
            instruction.args.iter_mut().for_each(rename);
            instruction.state = instruction.state.map(|state| {
                *states.entry(state).or_insert_with(|| {
                    let mut state = function.states[state].clone();
                    state.values_mut().for_each(rename);
                    function.states.push(state)
                })
            });
            function.set_source(function.source_of(value));
            values.insert(value, function.append(copy, instruction));
        }
        for mut edge in data.edges {
            edge.args.iter_mut().for_each(|value| *value = values.get(value).copied().unwrap_or(*value));
            if let Some(position) = region.iter().position(|&block| block == edge.target).filter(|&at| at > 0) {
                edge.target = blocks[position];
            }
            function[copy].edges.push(edge);
        }
    }
    Replica { blocks, values }
}

/// Where the region's values come from, at the end of a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Version {
    Original,
    Replica(usize),
    Join(Block),
}

struct Repair<'a> {
    function: &'a mut Function,
    flow: &'a Flow,
    replicas: &'a [Replica],
    versions: Table<Block, Version>,
    joined: HashMap<(Block, Value), Value>,
    /// Parameters whose arguments have yet to be passed, in the order that they were added.
    incomplete: Vec<(Block, Value)>,
}

/// To be called once the replicas are wired in. Gives the new flow.
pub(super) fn repair(function: &mut Function, region: &[Block], replicas: &[Replica]) -> Flow {
    let flow = Flow::new(function);
    let mut own = Table::filled(function.blocks.len(), None);
    region.iter().for_each(|&block| own[block] = Some(Version::Original));
    for (number, replica) in replicas.iter().enumerate() {
        replica.blocks.iter().for_each(|&block| own[block] = Some(Version::Replica(number)));
    }
    let mut versions = Table::filled(function.blocks.len(), Version::Original);
    for &block in &flow.order[1..] {
        let predecessors = &flow.predecessors[block];
        let first = versions[predecessors[0]];
        let meet = match flow.loop_headed_by(block) {
            Some(id) => flow.loop_blocks(id).iter().any(|&inside| own[inside].is_some()),
            None => predecessors.iter().any(|&from| versions[from] != first),
        };
        versions[block] = own[block].unwrap_or(if meet { Version::Join(block) } else { first });
    }

    let mut repair =
        Repair { function, flow: &flow, replicas, versions, joined: HashMap::new(), incomplete: Vec::new() };
    let mut states = HashMap::new();
    for &block in &flow.order {
        if own[block].is_none() && repair.versions[block] != Version::Original {
            repair.rewrite(block, &mut states);
        }
    }
    repair.pass_arguments();
    flow
}

impl Repair<'_> {
    fn is_copied(&self, value: Value) -> bool {
        self.replicas[0].values.contains_key(&value)
    }

    fn read(&mut self, value: Value, version: Version) -> Value {
        match version {
            _ if !self.is_copied(value) => value,
            Version::Original => value,
            Version::Replica(number) => self.replicas[number].values[&value],
            Version::Join(block) => *self.joined.entry((block, value)).or_insert_with(|| {
                self.incomplete.push((block, value));
                self.function.add_parameter(block, self.function.ty(value))
            }),
        }
    }

    fn rewrite(&mut self, block: Block, states: &mut HashMap<(StateId, Version), StateId>) {
        let version = self.versions[block];
        for position in 0..self.function[block].instructions.len() {
            let value = self.function[block].instructions[position];
            for arg in 0..self.function[value].args.len() {
                self.function[value].args[arg] = self.read(self.function[value].args[arg], version);
            }
            if let Some(id) = self.function[value].state {
                self.function[value].state = Some(*states.entry((id, version)).or_insert_with(|| {
                    if !self.function.states[id].values().any(|value| self.is_copied(value)) {
                        return id;
                    }
                    let mut state = self.function.states[id].clone();
                    state.values_mut().for_each(|value| *value = self.read(*value, version));
                    self.function.states.push(state)
                }));
            }
        }
        let mut edges = std::mem::take(&mut self.function[block].edges);
        edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(|value| *value = self.read(*value, version));
        self.function[block].edges = edges;
    }

    fn pass_arguments(&mut self) {
        let mut next = 0;
        while let Some(&(block, value)) = self.incomplete.get(next) {
            next += 1;
            for &from in &self.flow.predecessors[block] {
                let argument = self.read(value, self.versions[from]);
                self.function[from].edges[0].args.push(argument);
            }
        }
    }
}
