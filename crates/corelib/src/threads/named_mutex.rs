//! Mutexes that processes share by name.
//!
//! Each is a file, and the kernel's record locks do the work, since it releases them however a process
//! ends. The file's one byte is set while the mutex is owned, so a new owner that finds it set knows
//! that the mutex was abandoned. Processes on the stock runtime keep theirs elsewhere, and do not see these.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cilica_vm::{Mutator, Thrown};
use hashbrown::HashMap;

use super::park::{Condition, Manner};
use super::record;
use super::wait_table::{ABANDONED, Fault};
use crate::win32;

/// Tells these handles from the wait table's, which are multiples of four.
const HANDLE_TAG: usize = 2;
const LONGEST_NAME: usize = 255;
/// A record lock cannot be waited for with a timeout or an interruption, so it is tried this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The offsets that are locked.
#[derive(Clone, Copy)]
enum Record {
    /// Shared by the processes that have the mutex open. Without any, it does not exist.
    Users,
    Ownership,
    /// Held briefly, while a process joins or leaves the users.
    Door,
}

fn set_lock(file: &File, record: Record, kind: i32, command: i32) -> bool {
    let range = libc::flock { l_type: kind as i16, l_whence: 0, l_start: record as i64, l_len: 1, l_pid: 0 };
    loop {
        // SAFETY: the descriptor is open, and `range` is what both commands read.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &range) } {
            0 => return true,
            _ if io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
            _ => return false,
        }
    }
}

fn try_lock(file: &File, record: Record, kind: i32) -> bool {
    set_lock(file, record, kind, libc::F_OFD_SETLK)
}

fn enter_door(file: &File) -> io::Result<()> {
    if set_lock(file, Record::Door, libc::F_WRLCK, libc::F_OFD_SETLKW) {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

pub(super) struct NamedMutex {
    path: PathBuf,
    file: File,
    /// The thread of this process that owns it, and how many times.
    owner: Mutex<Option<(u32, u32)>>,
    released: Condition,
}

impl NamedMutex {
    /// Also tells whether this is its only user, which means that it is new. Then the door is still
    /// locked, so that the caller can take ownership before anybody else.
    fn open(path: &Path, is_private: bool) -> io::Result<(Self, bool)> {
        let mode = if is_private { 0o600 } else { 0o666 };
        loop {
            prepare_directory(path.parent().expect("a directory"), is_private)?;
            let mut options = File::options();
            let file = match options
                .read(true)
                .write(true)
                .create(true)
                .mode(mode)
                .custom_flags(libc::O_NOFOLLOW)
                .open(path)
            {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            enter_door(&file)?;
            let metadata = file.metadata()?;
            if metadata.nlink() == 0 {
                // Its last user removed it while this process was at the door.
                continue;
            }
            if !metadata.is_file() || metadata.len() > 1 {
                return Err(ErrorKind::InvalidData.into());
            }
            let is_new = try_lock(&file, Record::Users, libc::F_WRLCK);
            try_lock(&file, Record::Users, libc::F_RDLCK);
            if is_new {
                file.write_all_at(&[0], 0)?;
                // This undoes the umask. It fails for a file that another user left, which is already right.
                let _ = file.set_permissions(Permissions::from_mode(mode));
            }
            return Ok((
                Self { path: path.into(), file, owner: Mutex::default(), released: Condition::default() },
                is_new,
            ));
        }
    }

    fn owner(&self) -> MutexGuard<'_, Option<(u32, u32)>> {
        self.owner.lock().expect("poisoned")
    }

    /// Returns the result of the wait, if it is satisfied.
    fn try_acquire(&self, thread: u32) -> Option<u32> {
        let mut owner = self.owner();
        match *owner {
            Some((id, depth)) if id == thread => *owner = Some((id, depth + 1)),
            None if try_lock(&self.file, Record::Ownership, libc::F_WRLCK) => {
                *owner = Some((thread, 1));
                let mut was_owned = [0];
                let _ = self.file.read_at(&mut was_owned, 0).and(self.file.write_at(&[1], 0));
                return Some(if was_owned == [0] { 0 } else { ABANDONED });
            }
            _ => return None,
        }
        Some(0)
    }

    /// `None` if the time ran out.
    pub fn wait(&self, thread: &mut Mutator, deadline: Option<Instant>) -> Result<Option<u32>, Thrown> {
        let id = record::current(thread).managed_id;
        let mut result = None;
        loop {
            let retry = Instant::now() + RETRY_INTERVAL;
            let is_last = deadline.is_some_and(|deadline| deadline <= retry);
            let try_acquire = |_: &Mutator| {
                result = self.try_acquire(id);
                result.is_some()
            };
            if self.released.wait(
                thread,
                if is_last { deadline } else { Some(retry) },
                Manner::Interruptible,
                try_acquire,
            )? || is_last
            {
                return Ok(result);
            }
        }
    }

    pub fn release(&self, thread: u32) -> Result<(), Fault> {
        let mut owner = self.owner();
        match *owner {
            Some((id, 1)) if id == thread => {
                let _ = self.file.write_at(&[0], 0);
                self.disown(owner);
            }
            Some((id, depth)) if id == thread => *owner = Some((id, depth - 1)),
            _ => return Err(Fault::NotOwner),
        }
        Ok(())
    }

    fn disown(&self, mut owner: MutexGuard<'_, Option<(u32, u32)>>) {
        try_lock(&self.file, Record::Ownership, libc::F_UNLCK);
        *owner = None;
        drop(owner);
        self.released.notify_all();
    }
}

impl Drop for NamedMutex {
    fn drop(&mut self) {
        if enter_door(&self.file).is_ok() && try_lock(&self.file, Record::Users, libc::F_WRLCK) {
            let _ = fs::remove_file(&self.path).and_then(|()| fs::remove_dir(self.path.parent().expect("a directory")));
        }
        // Closing would not do this while a child that is being started still shares the descriptor.
        for record in [Record::Ownership, Record::Users, Record::Door] {
            try_lock(&self.file, record, libc::F_UNLCK);
        }
    }
}

fn user_id() -> u32 {
    // SAFETY: no preconditions.
    unsafe { libc::geteuid() }
}

fn prepare_directory(path: &Path, is_private: bool) -> io::Result<()> {
    let mode = if is_private { 0o700 } else { 0o777 };
    let checked = match fs::DirBuilder::new().mode(mode).create(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => fs::symlink_metadata(path).and_then(|found| {
            let is_trusted = !is_private || found.uid() == user_id() && found.mode() & 0o077 == 0;
            if found.is_dir() && is_trusted { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
        }),
        Err(error) => return Err(error),
    };
    // If another process has just removed the directory, opening the file finds that out and starts again.
    checked.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Processes with different `TMPDIR`s must agree, so the directory is fixed. Fails with a Win32 code.
fn path_of(name: &str, is_private: bool) -> Result<PathBuf, i32> {
    let (name, scope) = match name.strip_prefix("Global\\") {
        Some(name) => (name, "global".to_owned()),
        // SAFETY: no preconditions.
        None => (name.strip_prefix("Local\\").unwrap_or(name), format!("session{}", unsafe { libc::getsid(0) })),
    };
    let user = if is_private { format!("-user{}", user_id()) } else { String::new() };
    match name {
        "" => Err(win32::INVALID_PARAMETER),
        _ if name.len() > LONGEST_NAME => Err(win32::NAME_TOO_LONG),
        _ if name.contains(['/', '\\']) || name == "." || name == ".." => Err(win32::INVALID_NAME),
        _ => Ok(format!("/tmp/.cilica-mutexes-{scope}{user}/{name}").into()),
    }
}

/// What to do about a name that no mutex has.
#[derive(Clone, Copy)]
pub(super) enum IfMissing {
    Fail,
    Create { owner: Option<u32> },
}

#[derive(Default)]
pub(super) struct NamedMutexes(Mutex<Handles>);

#[derive(Default)]
struct Handles {
    mutexes: HashMap<usize, Arc<NamedMutex>>,
    count: usize,
}

impl NamedMutexes {
    fn handles(&self) -> MutexGuard<'_, Handles> {
        self.0.lock().expect("poisoned")
    }

    pub fn get(&self, handle: usize) -> Option<Arc<NamedMutex>> {
        self.handles().mutexes.get(&handle).cloned()
    }

    pub fn is_named(handle: usize) -> bool {
        handle & HANDLE_TAG != 0
    }

    /// Returns a handle, and whether the mutex is new; or a Win32 code.
    pub fn open(&self, name: &str, is_private: bool, if_missing: IfMissing) -> Result<(usize, bool), i32> {
        let path = path_of(name, is_private)?;
        let mut handles = self.handles();
        let (mutex, is_new) = match handles.mutexes.values().find(|mutex| mutex.path == path) {
            Some(mutex) => (mutex.clone(), false),
            None => {
                let (mutex, is_new) = NamedMutex::open(&path, is_private).map_err(|error| match error.kind() {
                    ErrorKind::PermissionDenied => win32::ACCESS_DENIED,
                    ErrorKind::InvalidData => win32::INVALID_HANDLE,
                    _ => win32::OPEN_FAILED,
                })?;
                match if_missing {
                    IfMissing::Fail if is_new => return Err(win32::FILE_NOT_FOUND),
                    IfMissing::Create { owner: Some(thread) } if is_new => _ = mutex.try_acquire(thread),
                    _ => {}
                }
                try_lock(&mutex.file, Record::Door, libc::F_UNLCK);
                (Arc::new(mutex), is_new)
            }
        };
        handles.count += 1;
        let handle = handles.count * 4 + HANDLE_TAG;
        handles.mutexes.insert(handle, mutex);
        Ok((handle, is_new))
    }

    pub fn close(&self, handle: usize) -> Result<(), Fault> {
        self.handles().mutexes.remove(&handle).map(drop).ok_or(Fault::InvalidHandle)
    }

    pub fn abandon(&self, thread: u32) {
        for mutex in self.handles().mutexes.values() {
            let owner = mutex.owner();
            if owner.is_some_and(|(id, _)| id == thread) {
                mutex.disown(owner);
            }
        }
    }
}
