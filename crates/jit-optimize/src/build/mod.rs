//! Builds SSA from slot IR by abstract interpretation, inlining as it goes.
//!
//! Slots, and objects that have not escaped yet, exist only in the builder's [`State`]; so do their
//! addresses. Constants and exact types therefore flow through structs, closures and enumerators
//! into each decision to inline. An object is allocated at the point where it escapes.
//!
//! The builder is optimistic: it assumes that no slot's address escapes and that loops leave such
//! objects alone. When it finds otherwise it notes a [`Lesson`], finishes to find any others, and
//! starts again. Most methods take one or two attempts.

mod activation;
mod block_copies;
mod byte_ranges;
mod calls;
mod casts;
mod control;
mod dispatch;
mod entry;
mod frame_state;
mod inlining;
mod lessons;
mod loops;
mod merge;
mod objects;
mod observer;
mod operations;
mod remarks;
mod state;
mod storage;
mod thread_statics;
mod threading;
mod type_cache;
mod variables;
mod vectors;

use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_api::{CompileError, Observations, Symbol};
use cilica_jit_ssa::{Function, Notes, Value};
use hashbrown::HashMap;

use crate::emit::Emitter;
use crate::method::Method;
use activation::{Activation, Variable};
use lessons::{Layouts, Lesson, Lessons};
use objects::Allocation;
use observer::Observer;
use state::State;

struct Builder<'a, 'runtime> {
    request: &'a OptimizeRequest,
    observer: &'a mut Observer<'runtime>,
    lessons: &'a mut Lessons,
    emitter: Emitter,
    state: State,
    /// The compiled method, then each call that is being inlined.
    activations: Vec<Activation>,
    /// Describes each of the state's variables.
    variables: Vec<Variable>,
    allocations: Vec<Allocation>,
    layouts: Layouts,
    lazy_symbols: HashMap<Value, Symbol>,
    /// From a load to the store that directly follows it on the current path.
    staged_copy: block_copies::StagedCopy,
    /// The sum of the sizes of the methods inlined so far.
    inlined_size: u32,
    unsupported: Option<&'static str>,
}

pub(crate) fn build(runtime: &dyn Observations, request: &OptimizeRequest) -> Result<Function, CompileError> {
    let root = std::rc::Rc::new(Method::observe(runtime, request.method, request.replace_at)?);
    let mut observer = Observer::new(runtime);
    let mut lessons = Lessons::default();
    loop {
        let mut builder = Builder {
            request,
            observer: &mut observer,
            lessons: &mut lessons,
            emitter: Emitter::new(Function::with_capacity(64 + 4 * root.size as usize, 16 + root.size as usize)),
            state: State::default(),
            activations: Vec::new(),
            variables: Vec::new(),
            allocations: Vec::new(),
            layouts: Layouts::default(),
            lazy_symbols: HashMap::new(),
            staged_copy: Default::default(),
            inlined_size: 0,
            unsupported: None,
        };
        builder.emitter.function.notes = Notes::new(request.detail);
        builder.emitter.function.target = root.body.target;
        builder.note_entry(&root);
        builder.enter_root(root.clone());
        builder.run_activation();
        if let Some(feature) = builder.unsupported {
            return Err(CompileError::Unsupported(feature.into()));
        }
        builder.remark_on_removed_allocations();
        let function = builder.emitter.function;
        if !lessons.start_again() {
            return Ok(function);
        }
    }
}
