//! What the runtime must know to run on arm64.

use std::arch::is_aarch64_feature_detected;
use std::ops::Range;

use cilica_abi::convention::Register;
use cilica_abi::convention::arm64::{CELL, FRAME, LINK, THREAD};
use cilica_abi::thread::{ExitRecord, ThreadContext};
use cilica_types::InstructionSets;

use super::ManagedCall;
use crate::Returned;
use crate::memory::read;
use crate::threads::registry::membarrier;

pub(crate) const REQUIRED_PROCESSOR: &str = "Armv8.1 with RCpc";
pub(crate) const ELF_MACHINE: u16 = libc::EM_AARCH64;
/// The processors drop a page's translation without being interrupted.
pub(crate) const PROTECTION_INTERRUPTS: bool = false;

/// Fails with a feature that the processor lacks.
pub(crate) fn check_processor() -> Result<(), &'static str> {
    let features = [("lse", is_aarch64_feature_detected!("lse")), ("rcpc", is_aarch64_feature_detected!("rcpc"))];
    features.into_iter().try_for_each(|(name, is_present)| is_present.then_some(()).ok_or(name))
}

/// Comes before any code for these sets runs.
pub(crate) fn prepare_for(_: InstructionSets) -> std::io::Result<()> {
    // Memory is given back in pages of this size, and a larger page would take its neighbours along.
    // SAFETY: the call only reads.
    if unsafe { libc::sysconf(libc::_SC_PAGESIZE) } != i64::from(cilica_jit_machine::PAGE_SIZE) {
        return Err(std::io::Error::other("cilica needs a kernel with pages of 4 KB"));
    }
    let is_registered = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    is_registered.then_some(()).ok_or_else(|| std::io::Error::other("the system refuses `membarrier`"))
}

/// Comes between writing code and letting any thread run it.
///
/// Every processor must also drop the instructions that it has fetched. That makes each of them see all that this thread
/// has seen, so the code may rely on whatever its compiler observed.
pub(crate) fn publish_instructions(code: Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: the range is mapped, and keeps its contents.
    unsafe { __clear_cache(code.start, code.end) };
    assert!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE), "membarrier failed after registering");
}

pub(crate) type FloatRegister = [usize; 2];

/// The frame of a stub that keeps every register.
#[repr(C, align(16))]
pub(crate) struct SavedRegisters {
    pub integers: [usize; 28],
    pub floats: [FloatRegister; 32],
    pub exit: ExitRecord,
    /// Not zero if a call is under way, so that the argument registers hold what no map describes.
    pub awaiting_call: usize,
}

impl ManagedCall {
    /// `None` if an exception is pending.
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
        // SAFETY: the caller's promise. `enter` keeps `x19`, `x28` and `x29`, and the rest is declared lost.
        unsafe {
            std::arch::asm!(
                "bl {enter}",
                enter = sym cilica_enter,
                inlateout("x0") self.integers[0] => integers[0],
                inlateout("x1") self.integers[1] => integers[1],
                inlateout("x2") self.integers[2] => integers[2],
                inlateout("x3") self.integers[3] => integers[3],
                in("x4") self.integers[4],
                in("x5") self.integers[5],
                in("x6") self.integers[6],
                in("x7") self.integers[7],
                inlateout("d0") self.floats[0] => floats[0],
                inlateout("d1") self.floats[1] => floats[1],
                inlateout("d2") self.floats[2] => floats[2],
                inlateout("d3") self.floats[3] => floats[3],
                in("d4") self.floats[4],
                in("d5") self.floats[5],
                in("d6") self.floats[6],
                in("d7") self.floats[7],
                inlateout("x9") self.stack => has_thrown,
                in("x10") usize::from(self.is_thread_root),
                in("x14") self.cell,
                in("x15") self.stack_words,
                lateout("x20") _,
                lateout("x21") _,
                lateout("x22") _,
                lateout("x23") _,
                lateout("x24") _,
                lateout("x25") _,
                lateout("x26") _,
                lateout("x27") _,
                in("x28") thread,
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
        std::arch::naked_asm!("mov x3, x28", "b {}", sym $shim)
    };
}

/// Code that puts `entry` in the cell register and jumps through its first word.
pub(crate) fn entry_thunk(entry: usize) -> [u8; 24] {
    // ldr x14, the address; ldr x16, [x14]; br x16; brk
    let words = [0x5800_008E, 0xF940_01D0, 0xD61F_0200, 0xD420_0000, entry as u32, (entry >> 32) as u32];
    std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
}

/// Whether a method that is interrupted at this offset is certain not to have its own frame pointer.
///
/// # Safety
/// `pc` is the address of an instruction.
pub(crate) unsafe fn is_outside_frame(pc: usize, _offset: u32) -> bool {
    const SAVES_FRAME_POINTER: u32 = 0xA9BF_7BFD;
    const SETS_FRAME_POINTER: u32 = 0x9100_03FD;
    const RET: u32 = 0xD65F_03C0;
    // SAFETY: the caller's promise.
    matches!(unsafe { read(pc) }, SAVES_FRAME_POINTER | SETS_FRAME_POINTER | RET)
}

/// The registers of a thread that a signal has interrupted.
#[repr(transparent)]
pub(crate) struct SignalContext(libc::ucontext_t);

impl SignalContext {
    fn get(&self, register: Register) -> usize {
        self.0.uc_mcontext.regs[usize::from(register.number())] as usize
    }

    fn set(&mut self, register: Register, value: usize) {
        self.0.uc_mcontext.regs[usize::from(register.number())] = value as u64;
    }

    pub fn pc(&self) -> usize {
        self.0.uc_mcontext.pc as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.uc_mcontext.sp as usize
    }

    pub fn frame_pointer(&self) -> usize {
        self.get(FRAME)
    }

    /// The register that a call leaves its return address in, where that is not the top of the stack.
    pub fn link(&self) -> Option<usize> {
        Some(self.get(LINK))
    }

    pub fn set_cell(&mut self, value: usize) {
        self.set(CELL, value);
    }

    pub fn set_thread(&mut self, thread: usize) {
        self.set(THREAD, thread);
    }

    /// Goes on as if `code` had been called with this stack pointer.
    ///
    /// # Safety
    /// Nothing below the stack pointer is needed.
    pub unsafe fn call(&mut self, code: usize, stack_pointer: usize, return_address: usize) {
        self.set(LINK, return_address);
        (self.0.uc_mcontext.sp, self.0.uc_mcontext.pc) = (stack_pointer as u64, code as u64);
    }

    /// Whether the signal has cut a system call short.
    pub fn has_ended_a_wait(&self) -> bool {
        const SVC: u32 = 0xD400_0001;
        self.get(Register::integer(0)) as i64 == -i64::from(libc::EINTR)
            // SAFETY: that result is no function's at its first instruction, so there is code before.
            && unsafe { read::<u32>(self.pc() - 4) } == SVC
    }
}
