//! `cilica profile`: weighs a program's stacks by processor time, by allocation or by calls.

mod sampler;
mod tree;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cilica_jit_api::remarks::Detail;
use cilica_types::Type;
use cilica_vm::watch::{Call, Running, Watcher, type_full_name};
use cilica_vm::{Mutator, Runtime};
use sampler::Sampler;
use serde::Serialize;
use tree::{Kind, Tree};

use crate::output::{self, Output, with_commas};

const BYTES_PER_SAMPLE: u64 = 64 << 10;
const TABLE_ROWS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Time,
    Allocations,
    Calls,
}

pub struct Profiler {
    program: String,
    measure: Measure,
    /// A page if its name ends in `.html`, and otherwise folded stacks.
    output: Output,
    tree: Mutex<Tree>,
    sampler: Mutex<Option<Sampler>>,
}

#[derive(Serialize)]
struct Report<'a> {
    program: &'a str,
    unit: &'a str,
    #[serde(flatten)]
    tree: &'a Tree,
}

/// What a thread had allocated at its last sample.
#[derive(Default)]
struct SampledBytes(AtomicU64);

/// The calls that a thread has entered and may still be in, each as its frame's address and its node.
#[derive(Default)]
struct OpenCalls(Mutex<Vec<(usize, u32)>>);

impl Profiler {
    pub fn new(program: String, measure: Measure, output: Output) -> Self {
        Self { program, measure, output, tree: Mutex::new(Tree::new()), sampler: Mutex::new(None) }
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.tree.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn finish(&self) {
        self.sampler.lock().expect("poisoned").take().into_iter().for_each(Sampler::stop);
        let unit = match self.measure {
            Measure::Time => "samples",
            Measure::Allocations => "bytes",
            Measure::Calls => "calls",
        };
        let (tree, path) = (&*self.tree(), &self.output.path);
        self.output.write(&match path.extension().is_some_and(|extension| extension == "html") {
            true => output::page(
                include_str!("page.css"),
                include_str!("page.js"),
                &Report { program: &self.program, unit, tree },
            ),
            false => tree.folded(),
        });
        eprint!("\n{} {unit}, written to {}\n{}", with_commas(tree.total()), path.display(), tree.table(TABLE_ROWS));
    }
}

impl Watcher for Profiler {
    fn start(&'static self, runtime: &'static Runtime) -> std::io::Result<()> {
        if self.measure == Measure::Time {
            *self.sampler.lock().expect("poisoned") = Some(Sampler::start(runtime, &self.tree)?);
        }
        crate::ending::at_end(|| self.finish())
    }

    fn detail(&self) -> Detail {
        Detail::Sources
    }

    fn sees_calls(&self) -> bool {
        self.measure == Measure::Calls
    }

    /// A call has been left once its frame is younger than a later call's caller, however it ended.
    fn on_call(&self, thread: &Mutator, Call { callee, frame, callers_frame }: Call) {
        let mut open = thread.extension::<OpenCalls>().0.lock().expect("poisoned");
        while open.pop_if(|call| callers_frame.is_none_or(|caller| call.0 < caller)).is_some() {}
        let tree = &mut *self.tree();
        let callee = tree.frame_of(Running { method: callee, is_optimized: false, is_inlined: false });
        let node = tree.child(open.last().map_or(Tree::ROOT, |call| call.1), callee);
        tree.add_to(node, 1);
        open.push((frame, node));
    }

    fn on_allocation(&self, thread: &Mutator, ty: Type) {
        if self.measure != Measure::Allocations {
            return;
        }
        let (sampled, now) =
            (&thread.extension::<SampledBytes>().0, thread.runtime().heap.allocated_bytes(&thread.context.heap));
        let bytes = now.saturating_sub(sampled.load(Ordering::Relaxed));
        if bytes >= BYTES_PER_SAMPLE {
            sampled.store(now, Ordering::Relaxed);
            let tree = &mut *self.tree();
            let mut stack = vec![tree.frame(&type_full_name(ty), Kind::Type)];
            stack.extend(thread.running_methods().map(|running| tree.frame_of(running)));
            tree.add(&stack, bytes);
        }
    }
}
