//! The socket on which tools find a process. Only its user can connect, and it goes when the process does.

use std::ffi::{CString, OsString};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::OnceLock;

/// The file, and the process that made it. Exit and signal handlers belong to the process, so this does too.
static MADE: OnceLock<(CString, u32)> = OnceLock::new();

/// Tools tell processes that have had one id apart by their start times.
fn name(process: u32, status_file: &str) -> String {
    let start_time = || {
        let mut status = [0; 1024];
        let length = std::fs::File::open(status_file).ok()?.read(&mut status).ok()?;
        let after_name = status[..length].rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse::<u64>().ok()
    };
    format!("dotnet-diagnostic-{process}-{}-socket", start_time().unwrap_or(0))
}

fn folder(variable: Option<OsString>) -> PathBuf {
    variable.filter(|folder| !folder.is_empty()).unwrap_or_else(|| "/tmp".into()).into()
}

fn path() -> PathBuf {
    folder(std::env::var_os("TMPDIR")).join(name(std::process::id(), "/proc/self/stat"))
}

/// Connects to another process, which has its socket in our folder for temporary files or in the usual one.
pub fn connect(process: u32) -> io::Result<UnixStream> {
    let name = name(process, &format!("/proc/{process}/stat"));
    UnixStream::connect(folder(std::env::var_os("TMPDIR")).join(&name))
        .or_else(|_| UnixStream::connect(folder(None).join(name)))
}

/// A process has one.
pub fn listen() -> io::Result<UnixListener> {
    let path = CString::new(std::path::absolute(path())?.into_os_string().into_vec())?;
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    let room = address.sun_path.get_mut(..path.as_bytes_with_nul().len()).ok_or(io::ErrorKind::InvalidFilename)?;
    room.iter_mut().zip(path.as_bytes()).for_each(|(place, &byte)| *place = byte as _);
    let check = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: the descriptor is new, the address is valid for the call, and the handler may run at any time.
    unsafe {
        let listener =
            UnixListener::from_raw_fd(check(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0))?);
        // The file gets the socket's mode, so it is never open to others.
        check(libc::fchmod(listener.as_raw_fd(), 0o600))?;
        check(libc::bind(listener.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32))?;
        let _ = MADE.set((path, std::process::id()));
        libc::atexit(remove);
        // The class library gives these three back to their first handlers only when the program lets them end it.
        [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].into_iter().for_each(remove_on);
        check(libc::listen(listener.as_raw_fd(), 64))?;
        Ok(listener)
    }
}

/// May be called from a signal handler.
pub extern "C" fn remove() {
    if let Some((path, _)) = MADE.get().filter(|made| made.1 == std::process::id()) {
        // SAFETY: the path is terminated.
        unsafe { libc::unlink(path.as_ptr()) };
    }
}

fn remove_on(signal: libc::c_int) {
    extern "C" fn handler(signal: libc::c_int) {
        remove();
        // SAFETY: the default action is back, and ends the process.
        unsafe { libc::raise(signal) };
    }
    // SAFETY: all zeros is a valid `sigaction`, and the handler does only what one may.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            (action.sa_sigaction, action.sa_flags) =
                (handler as *const () as usize, libc::SA_RESETHAND | libc::SA_RESTART);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Whether the other end is still there.
pub fn is_connected(connection: &UnixStream) -> bool {
    let mut request = libc::pollfd { fd: connection.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the one request is valid for the call.
    unsafe { libc::poll(&mut request, 1, 0) <= 0 }
}
