//! What generated code and the runtime must agree on: the layout of objects, types, call cells and
//! the thread context, and where arguments travel. Data and arithmetic only.

#![forbid(unsafe_code)]

pub mod cell;
pub mod convention;
pub mod method_table;
pub mod object;
pub mod stops;
pub mod thread;
pub mod value;
