//! Runs baseline code and compares what it does with Rust's own arithmetic and with the contracts.

mod arithmetic;
mod frames;
mod harness;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg_attr(target_arch = "aarch64", path = "stubs/arm64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "stubs/x64.rs")]
mod stubs;
