//! The Win32-style calls behind `WaitHandle` and its subclasses. They report errors in `errno`.

use std::sync::{Arc, OnceLock};

use cilica_vm::{Mutator, RuntimeCall, Thrown, runtime_calls};

use super::named_mutex::{IfMissing, NamedMutexes};
use super::park::{Manner, Woken};
use super::wait_table::{Fault, Wait, WaitTable, Waitable};
use super::{record, wait_notification};
use crate::arguments::WideText;
use crate::time::deadline;
use crate::win32::{self, set_last_error};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "CreateEventExW" => create_event,
    "CreateSemaphoreExW" => create_semaphore,
    "PAL_CreateMutexW" => create_mutex,
    "PAL_OpenMutexW" => open_mutex,
    "CloseHandle" => close,
    "SetEvent" => signal,
    "ResetEvent" => reset_event,
    "ReleaseMutex" => signal,
    "ReleaseSemaphore" => release_semaphore,
    "WaitHandle_WaitOneCore" => wait_one,
    "WaitHandle_WaitOnePrioritized" => wait_one_with_priority,
    "WaitHandle_WaitMultipleIgnoringSyncContext" => wait_multiple,
    "WaitHandle_SignalAndWait" => signal_and_wait,
};

const TIMED_OUT: u32 = 0x102;

fn table(thread: &Mutator) -> &'static WaitTable {
    thread.runtime().extension()
}

fn named(thread: &Mutator) -> &'static NamedMutexes {
    thread.runtime().extension()
}

fn create(thread: &Mutator, state: Waitable) -> usize {
    let handle = table(thread).lock().create(state);
    set_last_error(win32::SUCCESS);
    handle
}

/// CoreLib refuses names for events and semaphores itself.
fn create_event(thread: &Mutator, _security: usize, _name: usize, flags: u32) -> usize {
    create(thread, Waitable::Event { resets_manually: flags & 1 != 0, is_set: flags & 2 != 0 })
}

fn create_semaphore(thread: &Mutator, _security: usize, count: u32, maximum: u32) -> usize {
    create(thread, Waitable::Semaphore { count, maximum })
}

fn create_mutex(thread: &mut Mutator, is_owned: i32, name: WideText, is_private: i32, details: *mut u8) -> usize {
    // Through its record, so that the thread has one to abandon the mutex when it ends.
    let owner = (is_owned != 0).then(|| record::current(thread).managed_id);
    if name.chars().is_some_and(|name| !name.is_empty()) {
        return open_named(thread, name, is_private, details, IfMissing::Create { owner });
    }
    create(thread, Waitable::Mutex { owner: owner.unwrap_or(0), depth: owner.is_some().into(), is_abandoned: false })
}

fn open_mutex(thread: &mut Mutator, name: WideText, is_private: i32, details: *mut u8) -> usize {
    open_named(thread, name, is_private, details, IfMissing::Fail)
}

fn open_named(thread: &mut Mutator, name: WideText, is_private: i32, details: *mut u8, if_missing: IfMissing) -> usize {
    // SAFETY: with a name, CoreLib passes a buffer for a C string that says more about a failure.
    unsafe { details.write(0) };
    let (mutexes, name) = (named(thread), name.text().unwrap_or_default());
    let (handle, code) = match thread.blocking(|| mutexes.open(&name, is_private != 0, if_missing)) {
        Ok((handle, is_new)) => (handle, if is_new { win32::SUCCESS } else { win32::ALREADY_EXISTS }),
        Err(code) => (0, code),
    };
    set_last_error(code);
    handle
}

fn close(thread: &mut Mutator, handle: usize) -> bool {
    if NamedMutexes::is_named(handle) {
        let mutexes = named(thread);
        return report(thread.blocking(|| mutexes.close(handle)));
    }
    report(table(thread).lock().close(handle))
}

fn report<R>(result: Result<R, Fault>) -> bool {
    set_last_error(match result {
        Ok(_) => win32::SUCCESS,
        Err(Fault::InvalidHandle) => win32::INVALID_HANDLE,
        Err(Fault::NotOwner) => win32::NOT_OWNER,
        Err(Fault::TooManyPosts) => win32::TOO_MANY_POSTS,
    });
    result.is_ok()
}

fn post(thread: &Mutator, handle: usize, posts: u32) -> Result<u32, Fault> {
    if NamedMutexes::is_named(handle) {
        return named(thread).get(handle).ok_or(Fault::InvalidHandle)?.release(thread.managed_id()).map(|()| 0);
    }
    table(thread).lock().change(handle, |state| state.signal(thread.managed_id(), posts))
}

fn signal(thread: &Mutator, handle: usize) -> bool {
    report(post(thread, handle, 1))
}

fn release_semaphore(thread: &Mutator, handle: usize, posts: u32, previous: *mut u32) -> bool {
    let result = post(thread, handle, posts);
    // SAFETY: CoreLib passes a local, or null.
    if let (Ok(count), Some(previous)) = (result, unsafe { previous.as_mut() }) {
        *previous = count;
    }
    report(result)
}

fn reset_event(thread: &Mutator, handle: usize) -> bool {
    let result = table(thread).lock().change(handle, |state| {
        let Waitable::Event { is_set, .. } = state else { return Err(Fault::InvalidHandle) };
        *is_set = false;
        Ok(())
    });
    report(result)
}

fn new_wait(thread: &Mutator, handles: &[usize]) -> Wait {
    let record = record::current(thread);
    let (thread, parker) = (record.managed_id, record.parker.clone());
    Wait { thread, parker, handles: handles.into(), needs_all: false, has_priority: false, result: OnceLock::new() }
}

fn throw_fault(thread: &mut Mutator, fault: Fault) -> Thrown {
    match fault {
        Fault::InvalidHandle => thread.throw("System.InvalidOperationException", "The handle is invalid."),
        Fault::NotOwner => {
            thread.throw("System.ApplicationException", "Attempt to release mutex not owned by caller.\n (0x80070120)")
        }
        Fault::TooManyPosts => thread.throw(
            "System.InvalidOperationException",
            "The WaitHandle cannot be signaled because it would exceed its maximum count.",
        ),
    }
}

fn wait(thread: &mut Mutator, wait: Wait, milliseconds: i32, manner: Manner) -> Result<u32, Thrown> {
    let (wait, table) = (Arc::new(wait), table(thread));
    if manner == Manner::Interruptible && wait.parker.take_interruption() {
        Woken::Interrupted.or_throw(thread)?;
    }
    if let Some(wake_ups) = wait_notification::wake_ups_of(wait.handles[0]) {
        let woken = wait.parker.wait(thread, deadline(milliseconds), manner, |_| wait.parker.wake_ups() != wake_ups);
        return Ok(if woken.or_throw(thread)? { 0 } else { TIMED_OUT });
    }
    if wait.handles.iter().copied().any(NamedMutexes::is_named) {
        return wait_for_named(thread, &wait.handles, milliseconds);
    }
    let begun = table.lock().begin(&wait);
    begun.map_err(|fault| throw_fault(thread, fault))?;
    let woken = wait.parker.wait(thread, deadline(milliseconds), manner, |_| wait.result.get().is_some());
    if !matches!(woken, Woken::Ready) {
        table.lock().withdraw(&wait);
    }
    // The wait may have been satisfied just before it was withdrawn, and what it took must not be lost.
    let Some(&result) = wait.result.get() else { return woken.or_throw(thread).map(|_| TIMED_OUT) };
    if matches!(woken, Woken::Interrupted) {
        wait.parker.interrupt();
    }
    Ok(result)
}

fn wait_for_named(thread: &mut Mutator, handles: &[usize], milliseconds: i32) -> Result<u32, Thrown> {
    let &[handle] = handles else {
        let message = "Wait operations on multiple wait handles including a named synchronization primitive are not \
                       supported on this platform.";
        return Err(thread.throw("System.PlatformNotSupportedException", message));
    };
    let mutex = named(thread).get(handle).ok_or_else(|| throw_fault(thread, Fault::InvalidHandle))?;
    Ok(mutex.wait(thread, deadline(milliseconds))?.unwrap_or(TIMED_OUT))
}

fn wait_one(thread: &mut Mutator, handle: usize, milliseconds: i32, is_trivial: i32) -> Result<u32, Thrown> {
    let manner = if is_trivial != 0 { Manner::Uninterruptible } else { Manner::Interruptible };
    wait(thread, new_wait(thread, &[handle]), milliseconds, manner)
}

fn wait_one_with_priority(thread: &mut Mutator, handle: usize, milliseconds: i32) -> Result<u32, Thrown> {
    wait(thread, Wait { has_priority: true, ..new_wait(thread, &[handle]) }, milliseconds, Manner::Uninterruptible)
}

fn wait_multiple(
    thread: &mut Mutator,
    handles: *const usize,
    count: u32,
    needs_all: i32,
    milliseconds: i32,
) -> Result<u32, Thrown> {
    // SAFETY: CoreLib passes a pinned span that is not empty.
    let handles = unsafe { std::slice::from_raw_parts(handles, count as usize) };
    let needs_all = needs_all != 0;
    if needs_all && handles.iter().enumerate().any(|(index, handle)| handles[..index].contains(handle)) {
        return Err(thread.throw_default("System.DuplicateWaitObjectException"));
    }
    wait(thread, Wait { needs_all, ..new_wait(thread, handles) }, milliseconds, Manner::Interruptible)
}

fn signal_and_wait(
    thread: &mut Mutator,
    to_signal: usize,
    to_wait_on: usize,
    milliseconds: i32,
) -> Result<u32, Thrown> {
    post(thread, to_signal, 1).map_err(|fault| throw_fault(thread, fault))?;
    wait_one(thread, to_wait_on, milliseconds, 0)
}
