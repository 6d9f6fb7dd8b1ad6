//! CoreLib's ways of counting time.

use std::time::{Duration, Instant};

/// As `TimeSpan` counts.
pub(crate) fn ticks(duration: Duration) -> u64 {
    (duration.as_nanos() / 100) as u64
}

/// When a wait of so many milliseconds ends. A negative one never does.
pub(crate) fn deadline(milliseconds: i32) -> Option<Instant> {
    u64::try_from(milliseconds).ok().map(|milliseconds| Instant::now() + Duration::from_millis(milliseconds))
}
