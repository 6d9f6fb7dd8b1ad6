//! Runs baseline code and compares what it does with Rust's own arithmetic and with the contracts.

#![cfg(all(target_arch = "x86_64", unix))]

mod arithmetic;
mod frames;
mod harness;
