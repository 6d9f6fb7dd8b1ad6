//! *Stop points* are the places in debug code where a debugger can take over. Each tests one of its thread's flags, and
//! calls `Helper::StopPoint` if that is set. The flag follows from the method's row and the IL offset alone, so no code
//! is patched and stored code needs no other form. Many points share a flag, and the debugger tells them apart.

pub const STOP_FLAGS: usize = 512;

pub const fn stop_flag(method_row: u32, il_offset: u32) -> u16 {
    // Points of one method share a flag only if they are far apart, and neighbouring methods start far apart.
    (method_row.wrapping_mul(317).wrapping_add(il_offset) as usize % STOP_FLAGS) as u16
}

/// A set of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StopSet([u64; STOP_FLAGS / 64]);

impl StopSet {
    pub const ALL: Self = Self([u64::MAX; STOP_FLAGS / 64]);

    pub fn add(&mut self, method_row: u32, il_offset: u32) {
        let flag = usize::from(stop_flag(method_row, il_offset));
        self.0[flag / 64] |= 1 << (flag % 64);
    }

    pub fn contains(&self, flag: usize) -> bool {
        self.0[flag / 64] >> (flag % 64) & 1 != 0
    }
}

/// Where threads must call the debugger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arming {
    /// At every stop point and poll.
    pub holds: bool,
    pub everywhere: StopSet,
    /// Besides, for the thread with this managed id.
    pub thread: Option<(u32, StopSet)>,
}
