//! The stand-in's stubs.

use std::arch::{asm, naked_asm};

use cilica_abi::cell::{FRAME_LINK_TABLE, link_table};

use crate::harness::Thread;

pub fn call(thread: &mut Thread, cell: usize, first: u64, second: u64) -> u64 {
    let result;
    // SAFETY: the code follows the managed convention, and each test passes pointers that suit it.
    unsafe {
        asm!("call [r10]", in("r10") cell, in("r15") thread, in("rdi") first, in("rsi") second,
            lateout("rax") result, clobber_abi("C"));
    }
    result
}

#[unsafe(naked)]
pub extern "C" fn count() {
    naked_asm!("inc qword ptr [r15 + {calls}]", "mov [r15 + {scratch}], r11", "ret",
        calls = const std::mem::offset_of!(Thread, stub_calls), scratch = const std::mem::offset_of!(Thread, last_scratch));
}

/// Returns from the method that trapped.
#[unsafe(naked)]
pub extern "C" fn trap() {
    naked_asm!("inc r10", "mov [r15 + {}], r10", "leave", "ret", const std::mem::offset_of!(Thread, trap));
}

#[unsafe(naked)]
pub extern "C" fn bind() {
    naked_asm!("push rax", "mov r11, [rbp + {table}]", "mov rax, [r11]", "mov rax, [rax + 8 * r10]",
        "mov [r11 + 8 * r10 + {symbols}], rax", "mov r10, rax", "pop rax", "jmp {count}",
        table = const FRAME_LINK_TABLE, symbols = const link_table::SYMBOLS, count = sym count);
}
