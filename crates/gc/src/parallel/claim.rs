//! Decides which of the threads that find an object copies it.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::sync::{AtomicUsize, FORWARDED, yield_now};

/// The header of an object that is being copied: forwarded, but not yet to anywhere.
const CLAIMED: usize = FORWARDED;

/// `Ok` with the header if this thread must copy the object and then [`publish`] it, or else the copy's address.
#[inline(always)]
pub(crate) fn claim(header: &AtomicUsize, mut seen: usize) -> Result<usize, usize> {
    if seen & FORWARDED == 0 {
        match header.compare_exchange(seen, CLAIMED, Acquire, Acquire) {
            Ok(_) => return Ok(seen),
            Err(found) => seen = found,
        }
    }
    while seen == CLAIMED {
        yield_now();
        seen = header.load(Acquire);
    }
    Err(seen & !FORWARDED)
}

#[inline(always)]
pub(crate) fn publish(header: &AtomicUsize, copy: usize) {
    header.store(copy | FORWARDED, Release);
}
