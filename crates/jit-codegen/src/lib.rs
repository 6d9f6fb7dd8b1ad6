//! The optimizer's back end: from SSA to machine code with its safepoints.
//!
//! Selection writes machine instructions over virtual registers, and pruning drops those that were
//! folded into their users. After allocation come the collector's roots, the frame and the order of
//! the blocks, none of which changes an instruction. The same function always gives the same bytes.

#![forbid(unsafe_code)]

mod allocate;
mod arm64;
mod backend;
mod emit;
mod frame;
mod layout;
mod machine;
mod operand;
mod prune;
mod roots;
mod select;
mod x64;

use cilica_abi::convention::Target;
use cilica_jit_api::CompileError;
use cilica_jit_api::optimized_code::OptimizedCode;
use cilica_jit_ssa::{Flow, Function};

pub fn generate(function: &Function, flow: &Flow) -> Result<OptimizedCode, CompileError> {
    match function.target {
        Target::X64 => generate_with::<cilica_jit_x64::Assembler>(function, flow),
        Target::Arm64 => generate_with::<cilica_jit_arm64::Assembler>(function, flow),
    }
}

fn generate_with<A: backend::Backend>(function: &Function, flow: &Flow) -> Result<OptimizedCode, CompileError> {
    let mut machine = select::select::<A>(function, flow);
    prune::prune(&mut machine);
    let allocation = allocate::allocate(&machine, A::REGISTERS);
    layout::thread_jumps(&mut machine, &allocation);
    let frame = frame::Frame::new(function, &machine, &allocation)?;
    let roots = roots::find(&machine, &allocation);
    let layout = layout::Layout::new(&machine, &allocation, &frame);
    let mut reach = 0;
    loop {
        match emit::emit::<A>(function, &machine, &allocation, &frame, &roots, &layout, reach) {
            Ok(code) => return Ok(code),
            Err(further) => reach = further,
        }
    }
}
