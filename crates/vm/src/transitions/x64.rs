//! What the runtime must know to run on x86-64.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use cilica_abi::thread::{ExitRecord, ThreadContext};
use cilica_types::InstructionSets;

use super::ManagedCall;
use crate::Returned;
use crate::memory::{read, write};

pub(crate) const REQUIRED_PROCESSOR: &str = "x86-64-v3";
pub(crate) const ELF_MACHINE: u16 = libc::EM_X86_64;
/// Taking a page's access away interrupts every processor that may have it cached.
pub(crate) const PROTECTION_INTERRUPTS: bool = true;

/// A fact about the processor, which a stub needs before it knows its runtime.
pub(super) static KEEPS_512_BITS: AtomicBool = AtomicBool::new(false);

/// Fails with a feature that the processor lacks.
pub(crate) fn check_processor() -> Result<(), &'static str> {
    macro_rules! require {
        ($($feature:tt),*) => { $(if !is_x86_feature_detected!($feature) { return Err($feature); })* };
    }
    require!("avx2", "bmi1", "bmi2", "fma", "lzcnt", "popcnt");
    Ok(())
}

/// Comes before any code for these sets runs.
pub(crate) fn prepare_for(sets: InstructionSets) -> std::io::Result<()> {
    KEEPS_512_BITS.fetch_or(sets.has_avx512(), Ordering::Relaxed);
    Ok(())
}

/// The processors keep their instruction caches up to date themselves.
pub(crate) fn publish_instructions(_: Range<usize>) {}

pub(crate) type FloatRegister = [usize; 8];

/// The frame of a stub that keeps every register.
#[repr(C, align(16))]
pub(crate) struct SavedRegisters {
    pub integers: [usize; 16],
    pub floats: [FloatRegister; 16],
    /// Not zero if `floats` must be restored whole. Otherwise their upper halves were zero.
    pub has_512_bits: usize,
    pub exit: ExitRecord,
    /// Not zero if a call is under way, so that the argument registers hold what no map describes.
    pub awaiting_call: usize,
}

impl ManagedCall {
    /// `None` if an exception is pending. Arguments and results stay in registers, since storing them would cost more
    /// than a short call does.
    ///
    /// # Safety
    /// The thread is the current one, in managed mode, and this names a cell and holds its arguments.
    #[inline(always)]
    pub(crate) unsafe fn make(&self, thread: *mut ThreadContext) -> Option<Returned> {
        unsafe extern "C" {
            fn cilica_enter();
        }
        let (mut integers, mut floats) = ([0; 4], [0; 4]);
        let has_thrown: usize;
        // SAFETY: the caller's promise. `enter` keeps `rbx`, `rbp` and `r15`, and the rest is declared lost.
        unsafe {
            std::arch::asm!(
                "call {enter}",
                enter = sym cilica_enter,
                inlateout("rdi") self.integers[0] => has_thrown,
                inlateout("rsi") self.integers[1] => integers[3],
                inlateout("rdx") self.integers[2] => integers[1],
                inlateout("rcx") self.integers[3] => integers[2],
                in("r8") self.integers[4],
                in("r9") self.integers[5],
                inlateout("xmm0") self.floats[0] => floats[0],
                inlateout("xmm1") self.floats[1] => floats[1],
                inlateout("xmm2") self.floats[2] => floats[2],
                inlateout("xmm3") self.floats[3] => floats[3],
                in("xmm4") self.floats[4],
                in("xmm5") self.floats[5],
                in("xmm6") self.floats[6],
                in("xmm7") self.floats[7],
                in("r10") self.cell,
                inlateout("rax") self.stack => integers[0],
                in("r11") self.stack_words,
                inlateout("r12") usize::from(self.is_thread_root) => _,
                lateout("r13") _,
                lateout("r14") _,
                in("r15") thread,
                clobber_abi("C"),
            );
        }
        (has_thrown == 0).then_some(Returned { integers, floats })
    }
}

/// The body of a naked function that passes the thread to `shim` as its fourth argument.
#[doc(hidden)]
#[macro_export]
macro_rules! pass_thread_to {
    ($shim:ident) => {
        std::arch::naked_asm!("mov rcx, r15", "jmp {}", sym $shim)
    };
}

/// Code that puts `entry` in the cell register and jumps through its first word.
pub(crate) fn entry_thunk(entry: usize) -> [u8; 16] {
    let mut code = [0xCC; 16];
    code[..13].copy_from_slice(&[&[0x49, 0xBA][..], &entry.to_le_bytes(), &[0x41, 0xFF, 0x22]].concat());
    code
}

/// Whether a method that is interrupted at this offset is certain not to have its own frame pointer.
///
/// # Safety
/// `pc` is the address of an instruction.
pub(crate) unsafe fn is_outside_frame(pc: usize, offset: u32) -> bool {
    const PUSH_RBP: u8 = 0x55;
    const RET: u8 = 0xC3;
    // SAFETY: the caller's promise.
    let first_byte = unsafe { read::<u8>(pc) };
    first_byte == RET || (first_byte, offset) == (PUSH_RBP, 0)
}

/// The registers of a thread that a signal has interrupted.
#[repr(transparent)]
pub(crate) struct SignalContext(libc::ucontext_t);

impl SignalContext {
    fn get(&self, register: libc::c_int) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    fn set(&mut self, register: libc::c_int, value: usize) {
        self.0.uc_mcontext.gregs[register as usize] = value as i64;
    }

    pub fn pc(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    pub fn stack_pointer(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    pub fn frame_pointer(&self) -> usize {
        self.get(libc::REG_RBP)
    }

    /// The register that a call leaves its return address in, where that is not the top of the stack.
    pub fn link(&self) -> Option<usize> {
        None
    }

    pub fn set_cell(&mut self, value: usize) {
        self.set(libc::REG_R10, value);
    }

    pub fn set_thread(&mut self, thread: usize) {
        self.set(libc::REG_R15, thread);
    }

    /// Goes on as if `code` had been called with this stack pointer.
    ///
    /// # Safety
    /// Nothing below the stack pointer is needed.
    pub unsafe fn call(&mut self, code: usize, stack_pointer: usize, return_address: usize) {
        // SAFETY: the caller's promise.
        unsafe { write(stack_pointer - 8, return_address) };
        self.set(libc::REG_RSP, stack_pointer - 8);
        self.set(libc::REG_RIP, code);
    }

    /// Whether the signal has cut a system call short.
    pub fn has_ended_a_wait(&self) -> bool {
        const SYSCALL: [u8; 2] = [0x0F, 0x05];
        self.get(libc::REG_RAX) as i64 == -i64::from(libc::EINTR)
            // SAFETY: that result is no function's at its first instruction, so there is code before.
            && unsafe { read::<[u8; 2]>(self.pc() - 2) } == SYSCALL
    }
}
