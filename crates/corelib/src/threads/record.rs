//! What the runtime knows of a thread from before it starts until after it ends.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use cilica_gc::HandleKind;
use cilica_vm::{Mutator, Obj, Runtime};

use super::named_mutex::NamedMutexes;
use super::park::{Condition, Parker};
use super::wait_table::WaitTable;

const MAIN_THREAD_ID: u32 = 1;
const DEFAULT_STACK_SIZE: usize = 8 << 20;
/// Added to a requested stack size, since the compilers and the collector run on the same stack.
const RUNTIME_STACK_SIZE: usize = 256 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Life {
    #[default]
    Unstarted,
    Running,
    Stopped,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub life: Life,
    pub is_background: bool,
    /// Whether the runtime started it. Only such threads keep the process alive.
    is_own: bool,
}

impl Status {
    fn keeps_process_alive(self) -> bool {
        self.is_own && self.life == Life::Running && !self.is_background
    }
}

pub(crate) struct ThreadRecord {
    runtime: &'static Runtime,
    pub managed_id: u32,
    pub parker: Arc<Parker>,
    pub stopped: Condition,
    status: Mutex<Status>,
    /// The `Thread` object: held strongly while the thread runs, and weakly before.
    object: Mutex<Option<cilica_gc::Handle>>,
}

#[derive(Default)]
struct ForegroundThreads {
    count: AtomicUsize,
    changed: Condition,
}

/// A thread's own record. Its thread is stopped when this is dropped.
#[derive(Default)]
struct Current(OnceLock<Arc<ThreadRecord>>);

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(record) = self.0.get() {
            record.stop();
        }
    }
}

pub(crate) fn current(thread: &Mutator) -> &Arc<ThreadRecord> {
    thread.extension::<Current>().0.get_or_init(|| {
        let record = ThreadRecord::new(thread.runtime(), thread.managed_id());
        record.update(|status| {
            status.life = Life::Running;
            status.is_background = record.managed_id != MAIN_THREAD_ID;
        });
        record
    })
}

/// The thread that runs `Main` is a foreground one, whichever started the runtime.
pub(crate) fn become_main(thread: &Mutator) {
    if thread.managed_id() != MAIN_THREAD_ID {
        current(thread).set_background(false);
    }
}

/// The `Thread` object of any thread, if it has one yet.
pub(crate) fn object_of(thread: &Mutator) -> Option<Obj<'_>> {
    thread.extension::<Current>().0.get()?.object(thread)
}

/// Has another thread look again at what it is waiting for.
pub(crate) fn wake(thread: &Mutator) {
    thread.extension::<Current>().0.get().into_iter().for_each(|record| record.parker.unpark());
}

/// Called when `Main` has returned. From then on, the main thread counts as stopped.
pub(crate) fn wait_for_foreground_threads(thread: &mut Mutator) {
    let foreground = thread.runtime().extension::<ForegroundThreads>();
    if foreground.count.load(SeqCst) != 0 {
        current(thread).report_stopped();
        foreground.changed.wait_regardless(thread, |_| foreground.count.load(SeqCst) == 0);
        current(thread).update(|status| status.life = Life::Running);
    }
}

impl ThreadRecord {
    pub fn new(runtime: &'static Runtime, managed_id: u32) -> Arc<Self> {
        let (status, object) = Default::default();
        Arc::new(Self { runtime, managed_id, parker: Arc::default(), stopped: Condition::default(), status, object })
    }

    pub fn status(&self) -> Status {
        *self.status.lock().expect("poisoned")
    }

    pub fn set_background(&self, is_background: bool) {
        self.update(|status| status.is_background = is_background);
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock().expect("poisoned");
        let before = status.keeps_process_alive();
        change(&mut status);
        if before != status.keeps_process_alive() {
            let foreground = self.runtime.extension::<ForegroundThreads>();
            foreground.count.fetch_add(if before { usize::MAX } else { 1 }, SeqCst);
            foreground.changed.notify_all();
        }
    }

    pub fn object<'gc>(&self, thread: &'gc Mutator) -> Option<Obj<'gc>> {
        let handle = self.object.lock().expect("poisoned");
        // SAFETY: a handle's target is null or alive, and the borrow of the thread keeps collections away.
        unsafe { Obj::from_address(thread, (*handle)?.target()) }
    }

    pub fn hold_object(&self, object: Obj<'_>, kind: HandleKind) {
        // SAFETY: an `Obj` is alive, and no collection runs while one exists.
        self.replace_handle(Some(unsafe { self.runtime.heap.new_handle(kind, object.address()) }));
    }

    fn replace_handle(&self, handle: Option<cilica_gc::Handle>) {
        let old = std::mem::replace(&mut *self.object.lock().expect("poisoned"), handle);
        if let Some(old) = old {
            // SAFETY: the handle was only ever used under the lock, where it no longer is.
            unsafe { self.runtime.heap.free_handle(old) };
        }
    }

    /// Runs `body` on a new thread, with a stack of `stack_size` bytes, or the default for zero.
    pub fn start(self: &Arc<Self>, name: Option<String>, stack_size: usize, body: fn(&mut Mutator)) -> io::Result<()> {
        let size = if stack_size == 0 { DEFAULT_STACK_SIZE } else { stack_size + RUNTIME_STACK_SIZE };
        let builder = std::thread::Builder::new().stack_size(size);
        self.update(|status| (status.life, status.is_own) = (Life::Running, true));
        let record = self.clone();
        let spawned = self.runtime.spawn(builder, move || {
            if let Some(name) = name {
                name_current_thread(&name);
            }
            let attached = record.runtime.attach(record.managed_id, |thread| {
                thread.extension::<Current>().0.get_or_init(|| record.clone());
                body(thread);
            });
            if let Err(error) = attached {
                eprintln!("Fatal error. Cannot set up a new thread: {error}");
                std::process::abort();
            }
            drop(record);
        });
        spawned.inspect_err(|_| self.update(|status| status.life = Life::Unstarted))
    }

    fn stop(&self) {
        self.replace_handle(None);
        self.runtime.extension::<WaitTable>().abandon_mutexes(self.managed_id);
        self.runtime.extension::<NamedMutexes>().abandon(self.managed_id);
        self.report_stopped();
    }

    fn report_stopped(&self) {
        self.update(|status| status.life = Life::Stopped);
        self.stopped.notify_all();
    }
}

impl Drop for ThreadRecord {
    fn drop(&mut self) {
        self.replace_handle(None);
    }
}

/// The name that tools such as `top` and `gdb` show. The kernel keeps the first 15 bytes.
pub(super) fn name_current_thread(name: &str) {
    let name: Vec<u8> = name.bytes().chain([0]).collect();
    // SAFETY: the name ends in a NUL, and is only read.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}
