//! A `SynchronizationContext` may ask to carry out its thread's waits, so as to pump messages meanwhile.
//! For monitors and joins it is given a handle that stands for the thread's next wake-up.

use std::time::Instant;

use cilica_vm::{Handle, Mutator, Thrown};

const CONTEXT: &str = "System.Threading.SynchronizationContext";
/// Tells these handles from the wait table's and the named mutexes'.
const HANDLE_TAG: usize = 1;

/// If `handle` is one of these, the number of wake-ups after which it is signalled by another.
pub(super) fn wake_ups_of(handle: usize) -> Option<usize> {
    (handle & HANDLE_TAG != 0).then_some(handle >> 2)
}

/// The thread's context, if it has asked.
pub(super) fn listener(thread: &Mutator) -> Option<Handle> {
    let object = super::record::current(thread).object(thread)?;
    let context = object.reference(super::fields(thread).synchronization_context)?;
    let has_asked = context.get::<u8>(thread.runtime().core_field_offset(CONTEXT, "_requireWaitNotification")) != 0;
    has_asked.then(|| thread.root(context))
}

pub(super) fn wait_through(
    thread: &mut Mutator,
    context: Handle,
    wake_ups: usize,
    deadline: Option<Instant>,
) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let time_left =
        |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000) as i32;
    let handles = thread.new_array_of(runtime.core_type("System.IntPtr"), &[wake_ups << 2 | HANDLE_TAG])?;
    let arguments = [context.into(), handles.into(), false.into(), deadline.map_or(-1, time_left).into()];
    thread.call(runtime.core_method(CONTEXT, "InvokeWaitMethodHelper", 4), &arguments).map(drop)
}
