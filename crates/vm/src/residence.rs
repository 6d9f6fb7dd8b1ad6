//! Unmaps the pages of assemblies and packs while the process grows.
//!
//! Most metadata and stored code is used once, yet stays in the working set, with all the neighbours that the kernel
//! mapped along with it. Unmapped, it stays in the page cache and is the first to be reclaimed. What is still in use
//! comes back by minor faults.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use cilica_types::Module;

use crate::runtime::Runtime;

/// A smaller process has too little to give, and in a larger one it would not show.
const PEAKS: std::ops::Range<usize> = 24 << 20..256 << 20;
/// Between two releases the peak grows by this share of itself, so that they end when growth does,
const GROWTH_DIVISOR: usize = 64;
/// and by a tenth of what it lacks to this size, since in a small process the faults are much of all that it does,
const SMALL_PEAK: usize = 56 << 20;
/// and the runtime's age by this share, so that the faults cost little.
const AGE_DIVISOR: u32 = 10;

pub(crate) struct Residence {
    started: Instant,
    /// The peak and the age from which the next release is due.
    next: Mutex<(usize, Duration)>,
}

impl Default for Residence {
    fn default() -> Self {
        Self { started: Instant::now(), next: Mutex::new((PEAKS.start, Duration::ZERO)) }
    }
}

impl Residence {
    fn take_turn(&self) -> bool {
        let age = self.started.elapsed();
        let Some(mut next) = self.next.try_lock().ok().filter(|next| age >= next.1) else { return false };
        let peak = peak_resident_bytes();
        let is_due = (next.0..PEAKS.end).contains(&peak);
        if is_due {
            let growth = (peak / GROWTH_DIVISOR).max(SMALL_PEAK.saturating_sub(peak) / 10);
            *next = (peak + growth, age + age / AGE_DIVISOR);
        }
        is_due
    }
}

fn peak_resident_bytes() -> usize {
    // SAFETY: zeros are a valid report, and the call only fills it in. The peak is that of the whole process.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    usage.ru_maxrss as usize * 1024
}

impl Runtime {
    /// Costs a system call, so it is for steps that have taken some hundreds of kilobytes.
    pub(crate) fn note_growth(&self) {
        if self.residence.take_turn() {
            let modules = self.types.living_modules(|module| !module.lifetime().is_collectible());
            modules.into_iter().filter_map(Module::file).for_each(|file| file.release_pages());
            self.code.stored.get().iter().flat_map(|stored| stored.spaces()).for_each(|it| it.pack.release_pages());
        }
    }
}
