//! `System.Threading.Thread`. Each `Thread` object owns a reference to its [`ThreadRecord`].

pub(crate) mod monitor;
mod monitor_table;
mod named_mutex;
pub(crate) mod park;
pub(crate) mod record;
pub(crate) mod wait_handles;
mod wait_notification;
mod wait_table;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use cilica_gc::HandleKind;
use cilica_types::Method;
use cilica_vm::{Argument, Arguments, Handle, Mutator, Obj, RuntimeCall, Thrown, runtime_calls};

use self::park::{Manner, Woken};
use self::record::{Life, ThreadRecord};
use crate::arguments::WideText;
use crate::time::deadline;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "ThreadNative_Initialize" => initialize,
    "ThreadNative_GetCurrentThread" => current_thread,
    "Thread::InternalFinalize" => finalize,
    "ThreadNative_Start" => start,
    "ThreadNative_Join" => join,
    "ThreadNative_Sleep" => sleep,
    "ThreadNative_Interrupt" => |_: &Mutator, target: NativeThread| target.0.parker.interrupt(),
    "ThreadNative_Abort" => abort,
    "ThreadNative_ResetAbort" => Mutator::reset_abort,
    "ThreadNative_GetThreadState" => thread_state,
    "ThreadNative_GetIsBackground" => |_: &Mutator, target: NativeThread| target.0.status().is_background,
    "ThreadNative_SetIsBackground" => |_: &Mutator, target: NativeThread, value: i32| target.0.set_background(value != 0),
    "ThreadNative_SetPriority" => set_priority,
    "ThreadNative_InformThreadNameChange" => name_changed,
    "ThreadNative_GetCurrentOSThreadId" => os_thread_id,
    "ThreadNative_YieldThread" => yield_processor,
    "ThreadNative_SpinWait" => spin,
    "Thread::get_OptimalMaxSpinWaitsPerSpinIteration" => |_: &Mutator| MOST_SPINS_PER_ITERATION,
    "ThreadNative_PollGC" => |thread: &mut Mutator| thread.poll(),
    "Thread::CatchAtSafePoint" => |thread: &Mutator| thread.context.poll.load(Ordering::Relaxed) != 0,
    "Interlocked_MemoryBarrierProcessWide" => |thread: &mut Mutator| thread.fence_all_processors(),
};

const THREAD: &str = "System.Threading.Thread";
const THREAD_STATE_EXCEPTION: &str = "System.Threading.ThreadStateException";
const NORMAL_PRIORITY: i32 = 2;
/// About a quarter of a microsecond of `pause` instructions on current processors.
const MOST_SPINS_PER_ITERATION: i32 = 8;

/// A `ThreadHandle`.
struct NativeThread(Arc<ThreadRecord>);

impl NativeThread {
    /// # Safety
    /// `address` is the record that a `Thread` object owns.
    unsafe fn at(address: usize) -> Self {
        // SAFETY: the object's own reference came from `Arc::into_raw`, and this adds another.
        unsafe {
            Arc::increment_strong_count(address as *const ThreadRecord);
            Self(Arc::from_raw(address as *const ThreadRecord))
        }
    }

    /// Throws if the object has been finalized.
    fn of(thread: &mut Mutator, object: Handle) -> Result<Self, Thrown> {
        match object.obj(thread).get(fields(thread).record) {
            0 => Err(thread.throw(THREAD_STATE_EXCEPTION, "The handle is invalid.")),
            // SAFETY: only `bind` stores anything else there.
            address => Ok(unsafe { Self::at(address) }),
        }
    }
}

impl Argument for NativeThread {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        // SAFETY: CoreLib reads the handle from a `Thread` that it keeps alive, and checks it for zero.
        unsafe { Self::at(arguments.word()) }
    }
}

/// Offsets in a `Thread` object.
struct Fields {
    record: usize,
    priority: usize,
    managed_id: usize,
    is_dead: usize,
    synchronization_context: usize,
}

#[derive(Default)]
struct Known {
    fields: OnceLock<Fields>,
    start_callback: OnceLock<Method>,
}

fn fields(thread: &Mutator) -> &'static Fields {
    let runtime = thread.runtime();
    runtime.extension::<Known>().fields.get_or_init(|| {
        let names = ["_DONT_USE_InternalThread", "_priority", "_managedThreadId", "_isDead", "_synchronizationContext"];
        let [record, priority, managed_id, is_dead, synchronization_context] =
            names.map(|name| runtime.core_field_offset(THREAD, name));
        Fields { record, priority, managed_id, is_dead, synchronization_context }
    })
}

fn bind(thread: &Mutator, object: Obj<'_>, record: Arc<ThreadRecord>, kind: HandleKind) {
    let fields = fields(thread);
    record.hold_object(object, kind);
    object.set(fields.priority, NORMAL_PRIORITY);
    object.set(fields.managed_id, record.managed_id);
    object.set(fields.record, Arc::into_raw(record) as usize);
}

fn initialize(thread: &Mutator, object: Handle) {
    let record = ThreadRecord::new(thread.runtime(), thread.runtime().new_managed_id());
    bind(thread, object.obj(thread), record, HandleKind::WeakTrackingResurrection);
}

fn current_thread(thread: &mut Mutator, result: Handle) -> Result<(), Thrown> {
    let record = record::current(thread).clone();
    result.set(record.object(thread));
    if result.is_null() {
        result.set(thread.allocate(thread.runtime().core_type(THREAD), 0)?);
        bind(thread, result.obj(thread), record, HandleKind::Strong);
    }
    Ok(())
}

/// When a domain is unloaded.
pub(crate) fn release_if_thread(thread: &Mutator, object: Obj<'_>) {
    if object.ty().name() == "Thread" && object.ty() == thread.runtime().core_type(THREAD) {
        finalize(thread, object);
    }
}

fn finalize(thread: &Mutator, object: Obj<'_>) {
    let address: usize = object.get(fields(thread).record);
    if address != 0 {
        object.set(fields(thread).record, 0usize);
        // SAFETY: this is the reference that `bind` gave the object, which has just forgotten it.
        drop(unsafe { Arc::from_raw(address as *const ThreadRecord) });
    }
}

/// CoreLib holds the `Thread`'s lock, so two starts cannot race.
fn start(
    thread: &mut Mutator,
    NativeThread(record): NativeThread,
    stack_size: u32,
    _priority: i32,
    _is_pool_thread: i32,
    name: WideText,
) -> Result<(), Thrown> {
    let Some(object) = record.object(thread).filter(|_| record.status().life == Life::Unstarted) else {
        return Err(thread.throw(THREAD_STATE_EXCEPTION, "Thread is running or terminated; it cannot restart."));
    };
    record.hold_object(object, HandleKind::Strong);
    let name = name.text();
    if thread.blocking(|| record.start(name, stack_size as usize, run)).is_err() {
        record.hold_object(record.object(thread).expect("a strong handle"), HandleKind::WeakTrackingResurrection);
        return Err(thread.throw_default("System.OutOfMemoryException"));
    }
    Ok(())
}

fn run(thread: &mut Mutator) {
    let runtime = thread.runtime();
    let object = thread.root(record::current(thread).object(thread));
    let callback =
        runtime.extension::<Known>().start_callback.get_or_init(|| runtime.core_method(THREAD, "StartCallback", 0));
    // It fails only when its domain has ended.
    let _ = thread.call_thread_root(*callback, &[object.into()]);
    object.obj(thread).set(fields(thread).is_dead, 1u8);
}

fn join(thread: &mut Mutator, object: Handle, milliseconds: i32) -> Result<bool, Thrown> {
    let NativeThread(target) = NativeThread::of(thread, object)?;
    if target.status().life == Life::Unstarted {
        return Err(thread.throw(THREAD_STATE_EXCEPTION, "Thread has not been started."));
    }
    target.stopped.wait(thread, deadline(milliseconds), Manner::Notifying, |_| target.status().life == Life::Stopped)
}

fn sleep(thread: &mut Mutator, milliseconds: i32) -> Result<(), Thrown> {
    let parker = record::current(thread).parker.clone();
    let woken = parker.wait(thread, deadline(milliseconds), Manner::Interruptible, |_| false);
    if milliseconds == 0 && matches!(woken, Woken::TimedOut) {
        yield_processor(thread);
    }
    woken.or_throw(thread).map(drop)
}

/// A thread that aborts itself does so at once, wherever it is.
fn abort(thread: &mut Mutator, NativeThread(target): NativeThread) -> Result<(), Thrown> {
    thread.request_abort(target.managed_id);
    target.parker.unpark();
    if target.managed_id == thread.managed_id() { Err(thread.throw_abort()) } else { Ok(()) }
}

/// Returns a `ThreadState`.
fn thread_state(_: &Mutator, NativeThread(target): NativeThread) -> u32 {
    const BACKGROUND: u32 = 4;
    const UNSTARTED: u32 = 8;
    const STOPPED: u32 = 16;
    const WAITING: u32 = 32;
    let status = target.status();
    let background = if status.is_background { BACKGROUND } else { 0 };
    match status.life {
        Life::Unstarted => background | UNSTARTED,
        Life::Running if target.parker.is_waiting() => background | WAITING,
        Life::Running => background,
        Life::Stopped => STOPPED,
    }
}

/// The priority is only remembered: Linux gives ordinary threads no range of them to choose from.
fn set_priority(thread: &mut Mutator, object: Handle, priority: i32) -> Result<(), Thrown> {
    if NativeThread::of(thread, object)?.0.status().life == Life::Stopped {
        return Err(thread.throw(THREAD_STATE_EXCEPTION, "Thread is dead; priority cannot be accessed."));
    }
    if !(0..=4).contains(&priority) {
        return Err(thread.throw_argument("System.ArgumentOutOfRangeException", None, "Value of flags is invalid."));
    }
    object.obj(thread).set(fields(thread).priority, priority);
    Ok(())
}

/// Renaming the main thread would rename the process.
fn name_changed(thread: &Mutator, NativeThread(target): NativeThread, name: WideText) {
    if target.managed_id == thread.managed_id() && os_thread_id(thread) != u64::from(std::process::id()) {
        record::name_current_thread(&name.text().unwrap_or_default());
    }
}

fn os_thread_id(thread: &Mutator) -> u64 {
    thread.os_thread_id.into()
}

fn yield_processor(thread: &mut Mutator) -> bool {
    thread.blocking(std::thread::yield_now);
    true
}

fn spin(thread: &mut Mutator, iterations: i32) {
    thread.blocking(|| (0..iterations).for_each(|_| std::hint::spin_loop()));
}
