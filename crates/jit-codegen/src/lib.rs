//! The optimizer's back end: from SSA to x86-64 code with its safepoints.
//!
//! Selection writes machine instructions over virtual registers, and pruning drops those that were
//! folded into their users. After allocation come the collector's roots, the frame and the order of
//! the blocks, none of which changes an instruction. The same function always gives the same bytes.

#![forbid(unsafe_code)]

mod allocate;
mod emit;
mod frame;
mod layout;
mod machine;
mod operand;
mod prune;
mod roots;
mod select;

use cilica_jit_api::CompileError;
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_ssa::{Flow, Function};

pub fn generate(function: &Function, flow: &Flow) -> Result<OptimizedCode, CompileError> {
    let mut machine = select::select(function, flow);
    prune::prune(&mut machine);
    let allocation = allocate::allocate(&machine);
    layout::thread_jumps(&mut machine, &allocation);
    let frame = frame::Frame::new(function, &machine, &allocation)?;
    let roots = roots::find(&machine, &allocation);
    let layout = layout::Layout::new(&machine, &allocation, &frame);
    Ok(emit::emit(function, &machine, &allocation, &frame, &roots, &layout))
}
