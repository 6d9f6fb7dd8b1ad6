//! The interface between the compilers and the runtime. A compilation is a pure function of its
//! request and of the answers it gets through [`Facts`] and [`Observations`].

#![forbid(unsafe_code)]

pub mod baseline_code;
pub mod facts;
mod ids;
pub mod intrinsic;
mod listing;
pub mod observations;
pub mod optimized_code;
pub mod profile;
mod questions;
pub mod recording;
pub mod remarks;
pub mod slot_ir;
pub mod vector;

pub use facts::Facts;
pub use ids::{CompileError, FieldId, MethodId, StringId, Symbol, TypeId};
pub use observations::Observations;
pub use questions::{Intercepted, Interceptor};
