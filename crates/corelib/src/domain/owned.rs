//! What a domain has had from `libSystem.Native`, and no `SafeHandle` is sure to give back.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cilica_vm::Runtime;

#[derive(Default)]
pub(super) struct Owned {
    pub descriptors: Vec<c_int>,
    /// The socket last made under each descriptor. Its `SafeHandle` cannot close it if that needs a lock which a
    /// thread has taken with it.
    sockets: hashbrown::HashMap<c_int, Inode>,
    /// From `malloc`.
    pub memory: hashbrown::HashSet<usize>,
}

/// With its device. No two sockets have the same.
type Inode = (libc::dev_t, libc::ino_t);

fn inode_of(descriptor: c_int) -> Option<Inode> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the call takes any number, and fills the record if it succeeds.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}

impl Owned {
    pub fn add_socket(&mut self, descriptor: c_int) {
        if let Some(inode) = inode_of(descriptor) {
            self.sockets.insert(descriptor, inode);
        }
    }
}

pub(super) fn owned(runtime: &Runtime) -> MutexGuard<'_, Owned> {
    runtime.extension::<Mutex<Owned>>().lock().unwrap_or_else(PoisonError::into_inner)
}

/// Once no thread is left.
pub(super) fn release(runtime: &Runtime) {
    let Owned { mut descriptors, sockets, memory } = std::mem::take(&mut *owned(runtime));
    descriptors.extend(sockets.into_iter().filter(|&(it, inode)| inode_of(it) == Some(inode)).map(|(it, _)| it));
    // SAFETY: the domain had them from the shim, has not given them back, and never runs again.
    unsafe {
        descriptors.into_iter().for_each(|descriptor| _ = libc::close(descriptor));
        memory.into_iter().for_each(|address| libc::free(address as *mut _));
    }
}
