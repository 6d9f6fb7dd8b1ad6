//! The stacks that were seen, merged from their roots.

use std::fmt::Write;

use cilica_jit_api::MethodId;
use cilica_jit_env::method_id;
use cilica_vm::watch::{Running, full_name};
use hashbrown::HashMap;
use serde::Serialize;

use crate::output::{printable, with_commas};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Baseline,
    Optimized,
    Inlined,
    /// The runtime, or a library.
    Native,
    /// What is allocated.
    Type,
}

/// A name's number, and how that ran.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame(u32, Kind);

#[derive(Serialize)]
struct Node {
    /// Always an earlier node. The root is its own.
    parent: u32,
    name: u32,
    kind: Kind,
    /// Without its children's.
    weight: u64,
}

#[derive(Serialize)]
pub struct Tree {
    names: Vec<String>,
    nodes: Vec<Node>,
    #[serde(skip)]
    numbers: HashMap<String, u32>,
    #[serde(skip)]
    methods: HashMap<MethodId, u32>,
    #[serde(skip)]
    children: HashMap<(u32, Frame), u32>,
}

impl Tree {
    pub const ROOT: u32 = 0;

    pub fn new() -> Self {
        let (numbers, methods, children) = Default::default();
        let root = Node { parent: Self::ROOT, name: 0, kind: Kind::Native, weight: 0 };
        Self { names: vec!["all".into()], nodes: vec![root], numbers, methods, children }
    }

    pub fn frame(&mut self, name: &str, kind: Kind) -> Frame {
        let number = self.numbers.entry_ref(name).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() as u32 - 1
        });
        Frame(*number, kind)
    }

    pub fn frame_of(&mut self, Running { method, is_optimized, is_inlined }: Running) -> Frame {
        let kind =
            [Kind::Baseline, Kind::Optimized, Kind::Inlined][usize::from(is_optimized) + usize::from(is_inlined)];
        if let Some(&name) = self.methods.get(&method_id(method)) {
            return Frame(name, kind);
        }
        let frame = self.frame(&full_name(method), kind);
        // Another method may come to have the id of one that is unloaded.
        if !method.lifetime().is_collectible() {
            self.methods.insert(method_id(method), frame.0);
        }
        frame
    }

    pub fn child(&mut self, parent: u32, frame: Frame) -> u32 {
        *self.children.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push(Node { parent, name: frame.0, kind: frame.1, weight: 0 });
            self.nodes.len() as u32 - 1
        })
    }

    pub fn add_to(&mut self, node: u32, weight: u64) {
        self.nodes[node as usize].weight += weight;
    }

    /// The stack is innermost first.
    pub fn add(&mut self, stack: &[Frame], weight: u64) {
        let node = stack.iter().rev().fold(Self::ROOT, |parent, &frame| self.child(parent, frame));
        self.add_to(node, weight);
    }

    pub fn total(&self) -> u64 {
        self.nodes.iter().map(|node| node.weight).sum()
    }

    /// Innermost first.
    fn stack<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        std::iter::successors(Some(node), |node| (node.parent != Self::ROOT).then(|| &self.nodes[node.parent as usize]))
    }

    fn name(&self, node: &Node) -> String {
        printable(&self.names[node.name as usize])
    }

    /// The format of Brendan Gregg's `flamegraph.pl`, which most viewers read.
    pub fn folded(&self) -> String {
        let mut text = String::new();
        for node in self.nodes.iter().filter(|node| node.weight > 0) {
            let marked =
                |node: &Node| self.name(node).replace(';', ":") + if node.kind == Kind::Inlined { "_[i]" } else { "" };
            let mut names: Vec<_> = self.stack(node).map(marked).collect();
            names.reverse();
            let _ = writeln!(text, "{} {}", names.join(";"), node.weight);
        }
        text
    }

    /// The heaviest innermost frames. One that is no method is named with the method that it is in.
    pub fn table(&self, rows: usize) -> String {
        let mut weights: HashMap<String, u64> = HashMap::new();
        for node in self.nodes.iter().filter(|node| node.weight > 0) {
            let within = self.stack(node).nth(1).filter(|_| matches!(node.kind, Kind::Native | Kind::Type));
            let name = within.map_or(self.name(node), |caller| format!("{} in {}", self.name(node), self.name(caller)));
            *weights.entry(name).or_default() += node.weight;
        }
        let (total, mut weights) = (self.total() as f64, Vec::from_iter(weights));
        weights.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let width = weights.first().map_or(0, |heaviest| with_commas(heaviest.1).len());
        let row = |(name, weight): &(String, u64)| {
            format!("{:6.1}%  {:>width$}  {name}\n", 100.0 * *weight as f64 / total, with_commas(*weight))
        };
        weights.iter().take(rows).map(row).collect()
    }
}
