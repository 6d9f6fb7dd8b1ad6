//! Work that goes on after the program has ended, in a forked copy of its process.
//!
//! The copy sees the types, code and profiles as they were, so nothing has to be gathered while the program runs or
//! while it exits. It first lets go of all that the outside could wait for: descriptors, shared mappings, the terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::time::Duration;

use crate::Lock;

/// Low, but on a busy machine still enough to finish.
const NICENESS: i32 = 10;
const STACK_BYTES: usize = 64 << 20;
/// A thread that was not copied may have held a lock. Work that sleeps for this long is waiting for one.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);

/// Runs `work` at a low priority in a process of its own, which keeps `lock` and appends its standard error to
/// `log`. Returns once that process holds nothing else of this one's. If it cannot be started, the work is not done.
pub fn in_background(lock: Lock, log: Option<&Path>, work: impl FnOnce() + Send + 'static) {
    let Ok((mut detached, signal)) = std::io::pipe() else { return };
    // SAFETY: the C library keeps its allocator usable in the child, and `watch` ends a child that meets another lock.
    if unsafe { libc::fork() } != 0 {
        drop(signal);
        let _ = detached.read(&mut [0]);
        return;
    }
    detach([lock.descriptor(), signal.as_raw_fd()], log);
    drop(signal);
    // SAFETY: these calls take only numbers.
    unsafe { (libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS), libc::alarm(3600)) };
    // Where the kernel groups processes by session, the new session has a priority of its own.
    let _ = std::fs::write("/proc/self/autogroup", NICENESS.to_string());
    let worker = std::thread::Builder::new().name("cilica cache".to_owned()).stack_size(STACK_BYTES);
    let spawned = worker.spawn(|| {
        work();
        end()
    });
    if spawned.is_ok() {
        watch();
    }
    end()
}

/// Runs none of the program's exit handlers.
fn end() -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}

fn detach(mut kept: [RawFd; 2], log: Option<&Path>) {
    kept.sort_unstable();
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: this is the only thread, and the program that owned the handlers and descriptors never runs here.
    unsafe {
        libc::setsid();
        libc::setrlimit(libc::RLIMIT_CORE, &no_core);
        (1..libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        let [low, high] = kept.map(i64::from);
        for (first, last) in [(0, low - 1), (low + 1, high - 1), (high + 1, i32::MAX.into())] {
            if first <= last && libc::syscall(libc::SYS_close_range, first, last, 0) != 0 {
                (first..=last.min(libc::sysconf(libc::_SC_OPEN_MAX))).for_each(|file| _ = libc::close(file as RawFd));
            }
        }
    }
    // The standard streams take the lowest numbers again, so that no message can land in a pack.
    for path in [None, None, log] {
        let open = |path| File::options().append(true).create(true).open(path);
        std::mem::forget(open(path.unwrap_or("/dev/null".as_ref())));
    }
    unmap_shared_files();
    let _ = std::env::set_current_dir("/");
}

/// A mapping keeps its file open, and so keeps the file's advisory lock.
fn unmap_shared_files() {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let is_code = |line: &str| line.ends_with("/dev/zero (deleted)") || line.ends_with("/memfd:cilica code (deleted)");
    for line in String::from_utf8_lossy(&maps).lines().filter(|line| !is_code(line)) {
        let mut columns = line.split(['-', ' ']).map(|number| usize::from_str_radix(number, 16));
        let is_shared = line.split(' ').nth(1).is_some_and(|rights| rights.ends_with('s'));
        if let (true, Some(Ok(start)), Some(Ok(end))) = (is_shared, columns.next(), columns.next()) {
            // SAFETY: the runtime's only shared memory is its code; the rest is the program's.
            unsafe { libc::munmap(start as *mut _, end - start) };
        }
    }
}

/// Returns when the worker is stuck.
fn watch() {
    let is_asleep = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("stat")).is_ok_and(|status| status.contains("(cilica cache) S"))
    };
    let mut samples_asleep = 0;
    while samples_asleep < 10 {
        std::thread::sleep(LONGEST_SLEEP / 10);
        let mut tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        samples_asleep = if tasks.any(is_asleep) { samples_asleep + 1 } else { 0 };
    }
    eprintln!("gave up: a lock was held when the program ended");
}
