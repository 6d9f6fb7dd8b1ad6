//! Where the current thread's stack ends.

/// The lowest address that the current thread's stack may grow to.
pub(crate) fn lowest_address() -> usize {
    // SAFETY: neither call has preconditions.
    let is_main = unsafe { libc::getpid() == libc::gettid() };
    if is_main { of_main_thread() } else { None }.unwrap_or_else(of_pthread)
}

/// An address above all of the current thread's frames, up to which its stack is mapped. Safe in a signal handler.
pub(crate) fn highest_address(lowest: usize) -> usize {
    // SAFETY: neither call has preconditions.
    let (descriptor, name) = unsafe { (libc::pthread_self() as usize, libc::getauxval(libc::AT_EXECFN) as usize) };
    // glibc keeps a thread's descriptor at the top of its stack, except for the main thread's, which is far below.
    if descriptor > lowest { descriptor } else { name & !7 }
}

/// glibc would parse `/proc/self/maps` for this, which is slow enough to show in start-up.
fn of_main_thread() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    let known =
        unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) } == 0 && limit.rlim_cur != libc::RLIM_INFINITY;
    // SAFETY: no preconditions. The kernel puts the program's name at the very top of the stack.
    let name = unsafe { libc::getauxval(libc::AT_EXECFN) } as usize;
    (known && name != 0).then(|| name.next_multiple_of(4096).saturating_sub(limit.rlim_cur as usize) + 4096)
}

fn of_pthread() -> usize {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are initialized by the first call before the others use them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    lowest as usize
}
