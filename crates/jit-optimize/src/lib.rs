//! The optimizing compiler: builds SSA from slot IR, improves it and hands it to the back end.

#![forbid(unsafe_code)]

mod build;
mod emit;
mod loops;
mod method;
mod passes;
mod remarks;

use cilica_jit_api::optimized_code::{OptimizeRequest, OptimizedCode};
use cilica_jit_api::{CompileError, Observations, Symbol};
use cilica_jit_ssa::{Flow, Function};

/// A pass that changes any edge brings the flow up to date.
type Pass = (&'static str, fn(&mut Function, &mut Flow));

const PASSES: &[Pass] = &[
    ("simplify", passes::simplify_around_loops),
    ("loops", loops::optimize),
    ("selects", passes::convert_branches_to_selects),
    ("simplify for the machine", passes::simplify_for_machine),
    ("polls", passes::remove_needless_polls),
    ("barriers", passes::drop_barriers_of_fresh_objects),
    ("null checks", passes::merge_null_checks),
];

pub fn optimize(runtime: &dyn Observations, request: &OptimizeRequest) -> Result<OptimizedCode, CompileError> {
    optimize_watched(runtime, request, &mut |_, _| {})
}

/// `watch` sees the graph as built and after each pass, by name.
pub fn optimize_watched(
    runtime: &dyn Observations,
    request: &OptimizeRequest,
    watch: &mut dyn FnMut(&str, &Function),
) -> Result<OptimizedCode, CompileError> {
    let mut function = build::build(runtime, request)?;
    let built: Pass = ("build", |_, _| {});
    let mut flow = Flow::new(&function);
    for (name, run) in [built].iter().chain(PASSES) {
        run(&mut function, &mut flow);
        if cfg!(debug_assertions)
            && let Err(rule) = cilica_jit_ssa::verify(&function)
        {
            panic!(
                "{} is malformed after {name}: {rule}\n{function}",
                runtime.describe(Symbol::Method(request.method))
            );
        }
        remarks::on_removed_checks(&mut function, &flow, remarks::FOLLOWS_FROM_TESTS);
        watch(name, &function);
    }
    remarks::on_what_is_left(&mut function, &flow);
    cilica_jit_codegen::generate(&function, &flow)
}
