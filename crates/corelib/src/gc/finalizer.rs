//! The finalizer thread, which starts when the first finalizer is due.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Once, OnceLock};

use cilica_events::{bytes, kinds};
use cilica_types::Method;
use cilica_vm::{Handle, Mutator, Obj, RuntimeCall, Thrown, runtime_calls};

use crate::threads::park::{Condition, Manner};
use crate::threads::record::{self, ThreadRecord};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GCInterface_GetNextFinalizableObject" => next_finalizable,
    "GCInterface_WaitForPendingFinalizers" => wait_for_pending,
    "GCInterface_ReRegisterForFinalize" => reregister,
    "GC::SuppressFinalizeInternal" => suppress,
};

/// Each request is answered by a pass that starts after it and empties the queue.
struct Finalizer {
    started: Once,
    managed_id: AtomicU32,
    requests: AtomicU64,
    requested: Condition,
    answers: AtomicU64,
    answered: Condition,
    object_finalize: OnceLock<Method>,
}

impl Default for Finalizer {
    fn default() -> Self {
        Self {
            started: Once::new(),
            managed_id: 0.into(),
            requests: 0.into(),
            requested: Condition::default(),
            answers: 0.into(),
            answered: Condition::default(),
            object_finalize: OnceLock::new(),
        }
    }
}

fn finalizer(thread: &Mutator) -> &'static Finalizer {
    thread.runtime().extension()
}

/// Runs in the middle of an allocation, so it must not allocate.
pub(crate) fn start_finalizers(thread: &mut Mutator) {
    request_pass(thread);
}

/// Returns the request's number.
fn request_pass(thread: &Mutator) -> u64 {
    let finalizer = finalizer(thread);
    finalizer.started.call_once(|| {
        let record = ThreadRecord::new(thread.runtime(), thread.runtime().new_managed_id());
        record.set_background(true);
        finalizer.managed_id.store(record.managed_id, SeqCst);
        if let Err(error) = record.start(Some(".NET Finalizer".into()), 0, run) {
            thread.fail_fast(format_args!("Fatal error. Cannot start the finalizer thread: {error}"));
        }
    });
    let request = finalizer.requests.fetch_add(1, SeqCst) + 1;
    finalizer.requested.notify_all();
    request
}

fn run(thread: &mut Mutator) {
    let finalizer = finalizer(thread);
    let run_finalizers = thread.runtime().core_method("System.GC", "RunFinalizers", 0);
    // The collection that starts this thread may be one that found the heap full.
    let current_thread = thread.runtime().core_method("System.Threading.Thread", "get_CurrentThread", 0);
    if thread.beyond_heap_limit(|thread| thread.call_thread_root(current_thread, &[])).is_err() {
        return;
    }
    loop {
        let is_requested = |_: &Mutator| finalizer.requests.load(SeqCst) > finalizer.answers.load(SeqCst);
        finalizer.requested.wait_regardless(thread, is_requested);
        let request = finalizer.requests.load(SeqCst);
        thread.runtime().trace(kinds::FINALIZERS_BEGIN, || bytes![kinds::INSTANCE]);
        let Ok(count) = thread.call_thread_root(run_finalizers, &[]).map(|count| count.i32() as u32) else { return };
        thread.runtime().trace(kinds::FINALIZERS_END, || bytes![count, kinds::INSTANCE]);
        finalizer.answers.store(request, SeqCst);
        finalizer.answered.notify_all();
    }
}

fn wait_for_pending(thread: &mut Mutator) -> Result<(), Thrown> {
    let finalizer = finalizer(thread);
    // The queue is read first: if it has been emptied, the thread that did so is known to have started.
    let is_idle = thread.runtime().heap.pending_finalizers() == 0 && finalizer.managed_id.load(SeqCst) == 0;
    if is_idle || finalizer.managed_id.load(SeqCst) == record::current(thread).managed_id {
        return Ok(());
    }
    let request = request_pass(thread);
    finalizer
        .answered
        .wait(thread, None, Manner::Interruptible, |_| finalizer.answers.load(SeqCst) >= request)
        .map(drop)
}

/// Returns the cell of the object's finalizer, or zero if there is no object.
fn next_finalizable(thread: &mut Mutator, object: Handle) -> Result<usize, Thrown> {
    let runtime = thread.runtime();
    let Some(address) = runtime.heap.next_finalizable() else { return Ok(0) };
    // SAFETY: the queue kept the object alive, and nothing has collected since.
    object.set(unsafe { Obj::from_address(thread, address) });
    let finalize =
        finalizer(thread).object_finalize.get_or_init(|| runtime.core_method("System.Object", "Finalize", 0));
    thread.virtual_cell(object, *finalize)
}

fn reregister(thread: &Mutator, object: Handle) {
    // SAFETY: CoreLib has checked for null, and this call cannot collect.
    unsafe { thread.runtime().heap.reregister_for_finalization(object.bits()) }
}

fn suppress(_: &Mutator, object: Obj<'_>) {
    object.header().suppress_finalizer();
}
