//! Unloads a domain: gives back what the end of a process would have.

use std::sync::mpsc;
use std::time::Duration;

use cilica_vm::{Handle, Mutator, Runtime, Thrown};

/// How often it looks whether the last thread has left.
const POLL: Duration = Duration::from_millis(20);

/// Stops the domain if need be, and frees it. False if that has not ended after `patience`; it then goes on.
///
/// # Safety
/// The caller never uses the runtime again, and no other thread calls it anew.
pub unsafe fn unload(runtime: &'static Runtime, patience: Duration) -> bool {
    runtime.enter_from_native(Mutator::stop_runtime);
    let (progress, reports) = mpsc::channel();
    let work = move || {
        super::shim::forget_callbacks(runtime);
        let wait_until_deserted = || while !runtime.is_deserted(POLL) {};
        wait_until_deserted();
        let _ = runtime.attach(runtime.new_managed_id(), release_objects);
        wait_until_deserted();
        super::owned::release(runtime);
        let _ = progress.send(());
        runtime.save_code_here();
        // SAFETY: it is deserted, and the caller vouches for the rest.
        unsafe { runtime.free() };
    };
    // The compilers need a deep stack.
    let thread = std::thread::Builder::new().name("cilica unloader".into()).stack_size(16 << 20);
    let is_deserted = cilica_vm::spawn_detached(thread, work).is_ok() && reports.recv_timeout(patience).is_ok();
    // This returns when the work has ended.
    is_deserted && reports.recv().is_err()
}

/// The program's own finalizers do not run, as at the end of a process.
fn release_objects(thread: &mut Mutator) {
    thread.stay_to_clean_up();
    let runtime = thread.runtime();
    // SAFETY: the heap lists them only while they are there, and no other thread is left to collect.
    let objects: Vec<Handle> =
        runtime.heap.finalizable().into_iter().map(|it| unsafe { thread.root_address(it) }).collect();
    let safe_handle = runtime.core_type("System.Runtime.InteropServices.SafeHandle");
    for &object in &objects {
        if object.obj(thread).ty().derives_from(safe_handle).unwrap_or(false) {
            thread.scope(|thread| close(thread, object).unwrap_or_else(|thrown| _ = thread.catch(thrown)));
        }
    }
    objects.into_iter().for_each(|object| crate::threads::release_if_thread(thread, object.obj(thread)));
}

/// Calls that never returned still count among the handle's users.
fn close(thread: &mut Mutator, handle: Handle) -> Result<(), Thrown> {
    const SAFE_HANDLE: &str = "System.Runtime.InteropServices.SafeHandle";
    const CLOSED: i32 = 1;
    const ONE_USER: i32 = 4;
    let runtime = thread.runtime();
    let [state, is_constructed] =
        ["_state", "_fullyInitialized"].map(|name| runtime.core_field_offset(SAFE_HANDLE, name));
    let object = handle.obj(thread);
    if object.get::<i32>(state) & CLOSED != 0 || object.get::<u8>(is_constructed) == 0 {
        return Ok(());
    }
    object.set(state, ONE_USER);
    thread.call(runtime.core_method(SAFE_HANDLE, "InternalRelease", 1), &[handle.into(), true.into()]).map(drop)
}
