//! The baseline compiler: slot IR to machine code, an operation at a time.
//!
//! Every slot has a place in the frame, and no register carries a value from one operation to the
//! next, so the runtime can start a frame at any of them. Within an operation, a symbol is bound
//! before any operand is loaded, because binding may collect and registers are not reported.
//!
//! `r10` holds symbols and cells, and `r11` the address of an exposed slot or of the link table.
//! `rax` and `xmm15` carry data, so the argument registers can be filled in any order.

#![forbid(unsafe_code)]

mod arithmetic;
mod calls;
mod control;
mod emitter;
mod frame;
mod listing;
mod memory;
mod objects;
mod slots;
mod vector;

use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::slot_ir::Body;

pub use listing::listing;

pub fn compile(body: &Body, options: BaselineOptions) -> BaselineCode {
    emitter::Emitter::new(body, options).run()
}

/// Code without a profile, whose calls are counted by the thread and not in the link table.
pub fn compile_sampled(body: &Body) -> BaselineCode {
    let mut emitter = emitter::Emitter::new(body, BaselineOptions { count: true, instrument: false });
    emitter.call_countdown = cilica_jit_x64::Mem::thread(cilica_abi::thread::SAMPLE_COUNTDOWN);
    emitter.run()
}
