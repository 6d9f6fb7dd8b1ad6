//! The optimizing compiler.

#![forbid(unsafe_code)]

use cilica_jit_api::optimized_code::{OptimizeRequest, OptimizedCode};
use cilica_jit_api::{CompileError, Observations};

pub fn optimize(_runtime: &dyn Observations, _request: &OptimizeRequest) -> Result<OptimizedCode, CompileError> {
    Err(CompileError::Unsupported("building SSA from slot IR".into()))
}
