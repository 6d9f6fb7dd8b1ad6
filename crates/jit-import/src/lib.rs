//! Checks a method's CIL and translates it to slot IR.
//!
//! One scan finds the blocks. Then each block that control can reach is translated once, over a lazy
//! evaluation stack: an entry names a local, a constant or a value that has not been computed yet,
//! and becomes an operation only when something needs it. Branches on constants are followed, so the
//! tokens of dead code are never resolved. Last, the blocks are laid out in IL order.

#![forbid(unsafe_code)]

mod arithmetic;
mod arm;
mod arrays;
mod boxing;
mod calls;
mod clause_index;
mod compare;
mod construct;
mod control;
mod convert;
mod dispatch;
mod emit;
mod fields;
mod folding;
mod handlers;
mod importer;
mod intrinsics;
mod layout;
mod machine;
mod memory;
mod scan;
mod stack;
mod stop_points;
mod variables;
mod vectors;
mod x86;

use cilica_jit_api::slot_ir::Body;
use cilica_jit_api::{CompileError, Facts, MethodId};

use crate::importer::{Importer, Stop};

pub fn import(facts: &dyn Facts, method: MethodId) -> Result<Body, CompileError> {
    let definition = facts.definition(method).ok_or(CompileError::Unresolved)?;
    let mut widenings = Vec::new();
    loop {
        match Importer::new(facts, &definition, &widenings).run() {
            Ok(body) => return Ok(body),
            Err(stop) => match *stop {
                Stop::Error(error) => return Err(error),
                Stop::Widen(widening) => widenings.push(widening),
            },
        }
    }
}
