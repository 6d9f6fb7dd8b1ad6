//! The baseline compiler: slot IR to machine code, an operation at a time.
//!
//! Every slot has a place in the frame, and no register carries a value from one operation to the
//! next, so the runtime can start a frame at any of them. Within an operation, a symbol is bound
//! before any operand is loaded, because binding may collect and registers are not reported.
//!
//! The cell register holds symbols and cells, and the scratch register the address of an exposed slot
//! or of the link table. The spare register and the floating-point scratch register carry data, so the
//! argument registers can be filled in any order.

#![forbid(unsafe_code)]

mod arm64;
mod backend;
mod calls;
mod control;
mod convert;
mod emitter;
mod frame;
mod listing;
mod memory;
mod objects;
mod slots;
mod vector;
mod x64;

use cilica_abi::convention::Target;
use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::slot_ir::Body;

pub use listing::listing;

pub fn compile(body: &Body, options: BaselineOptions) -> BaselineCode {
    compile_for_target(body, options, false)
}

/// Code without a profile, whose calls are counted by the thread and not in the link table.
pub fn compile_sampled(body: &Body) -> BaselineCode {
    compile_for_target(body, BaselineOptions { count: true, instrument: false }, true)
}

fn compile_for_target(body: &Body, options: BaselineOptions, is_sampled: bool) -> BaselineCode {
    match body.target {
        Target::X64 => compile_with::<cilica_jit_x64::Assembler>(body, options, is_sampled),
        Target::Arm64 => compile_with::<cilica_jit_arm64::Assembler>(body, options, is_sampled),
    }
}

fn compile_with<A: backend::Backend>(body: &Body, options: BaselineOptions, is_sampled: bool) -> BaselineCode {
    let mut reach = 0;
    loop {
        let mut emitter = emitter::Emitter::<A>::new(body, options, reach);
        if is_sampled {
            emitter.call_countdown = A::thread(cilica_abi::thread::SAMPLE_COUNTDOWN);
        }
        match emitter.run() {
            Ok(code) => return code,
            Err(further) => reach = further,
        }
    }
}
