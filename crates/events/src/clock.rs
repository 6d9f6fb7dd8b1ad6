//! The clock of timestamps, which is also `Stopwatch`'s and that of `perf record -k 1`.

pub const TICKS_PER_SECOND: u64 = 1_000_000_000;

/// One instant, by that clock and in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Moment {
    pub ticks: u64,
    since_epoch: u64,
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * TICKS_PER_SECOND + time.tv_nsec as u64
}

impl Moment {
    pub fn ticks_now() -> u64 {
        read(libc::CLOCK_MONOTONIC)
    }

    pub fn now() -> Self {
        Self { ticks: Self::ticks_now(), since_epoch: read(libc::CLOCK_REALTIME) }
    }

    /// Tenths of a microsecond since 1601.
    pub fn file_time(self) -> u64 {
        self.since_epoch / 100 + 116_444_736_000_000_000
    }

    /// The year, month, day of the week, day, hour, minute, second and millisecond, in UTC.
    pub(crate) fn calendar(self) -> [u16; 8] {
        // SAFETY: all zeros is a valid `tm`, and the call writes only to it.
        let time = unsafe {
            let mut time = std::mem::zeroed();
            libc::gmtime_r(&((self.since_epoch / TICKS_PER_SECOND) as libc::time_t), &mut time);
            time
        };
        let (year, month, millisecond) = (time.tm_year + 1900, time.tm_mon + 1, self.since_epoch / 1_000_000 % 1000);
        [year, month, time.tm_wday, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec, millisecond as i32]
            .map(|part| part as u16)
    }
}
