//! Makes the report however the program ends: by exiting, by aborting, or by `SIGINT` or `SIGTERM`.

use std::ffi::c_int;
use std::io::Read;
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Once, OnceLock};

/// An aborting thread may hold a lock that the report needs, so it waits only this long.
const SECONDS_BEFORE_ABORTING: u32 = 10;

/// Signal handlers and `atexit` belong to the process.
static REPORT: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();
static SIGNALS: AtomicI32 = AtomicI32::new(-1);

pub(crate) fn at_end(report: impl Fn() + Send + Sync + 'static) -> std::io::Result<()> {
    let _ = REPORT.set(Box::new(report));
    let (mut reader, writer) = std::io::pipe()?;
    SIGNALS.store(writer.into_raw_fd(), Ordering::Release);
    cilica_vm::spawn_detached(std::thread::Builder::new().name("cilica report".into()), move || {
        let mut signal = [0];
        if reader.read_exact(&mut signal).is_ok() {
            report_once();
            cilica_events::socket::remove();
            // SAFETY: this ends the process as the signal would have.
            unsafe {
                libc::signal(signal[0].into(), libc::SIG_DFL);
                libc::raise(signal[0].into());
            }
        }
    })?;
    // SAFETY: both functions have the signatures that are asked for. The class library installs its own handlers
    // later, and comes back to these if the program does not cancel the signal.
    unsafe {
        libc::atexit(report_once);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGABRT] {
            if libc::signal(signal, on_signal as *const () as usize) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    Ok(())
}

extern "C" fn report_once() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| REPORT.get().into_iter().for_each(|report| report()));
}

extern "C" fn on_signal(signal: c_int) {
    // SAFETY: both calls are safe in a signal handler, and the pipe is never closed.
    unsafe {
        libc::write(SIGNALS.load(Ordering::Acquire), [signal as u8].as_ptr().cast(), 1);
        let mut left = if signal == libc::SIGABRT { SECONDS_BEFORE_ABORTING } else { 0 };
        while left > 0 {
            left = libc::sleep(left);
        }
    }
}
