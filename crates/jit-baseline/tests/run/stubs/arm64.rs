//! The stand-in's stubs.

use std::arch::{asm, naked_asm};

use cilica_abi::cell::{FRAME_LINK_TABLE, link_table};

use crate::harness::Thread;

pub fn call(thread: &mut Thread, cell: usize, first: u64, second: u64) -> u64 {
    let result;
    // SAFETY: the code follows the managed convention, and each test passes pointers that suit it.
    unsafe {
        asm!("ldr x16, [x14]", "blr x16", in("x14") cell, in("x28") thread, inlateout("x0") first => result,
            in("x1") second, clobber_abi("C"));
    }
    result
}

#[unsafe(naked)]
pub extern "C" fn count() {
    naked_asm!("ldr x16, [x28, {calls}]", "add x16, x16, 1", "str x16, [x28, {calls}]", "str x15, [x28, {scratch}]", "ret",
        calls = const std::mem::offset_of!(Thread, stub_calls), scratch = const std::mem::offset_of!(Thread, last_scratch));
}

/// Returns from the method that trapped.
#[unsafe(naked)]
pub extern "C" fn trap() {
    naked_asm!("add x14, x14, 1", "str x14, [x28, {}]", "mov sp, x29", "ldp x29, x30, [sp], 16", "ret",
        const std::mem::offset_of!(Thread, trap));
}

#[unsafe(naked)]
pub extern "C" fn bind() {
    naked_asm!("ldur x15, [x29, {table}]", "ldr x16, [x15]", "add x17, x15, x14, lsl 3", "ldr x14, [x16, x14, lsl 3]",
        "str x14, [x17, {symbols}]", "b {count}",
        table = const FRAME_LINK_TABLE, symbols = const link_table::SYMBOLS, count = sym count);
}
