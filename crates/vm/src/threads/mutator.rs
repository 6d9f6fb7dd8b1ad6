//! One thread's access to its runtime.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering};

use cilica_abi::thread::{MODE_NATIVE, ThreadContext};
use cilica_gc::{RootKind, Roots};

use super::registry::END;
use super::{signals, stack_bounds};
use crate::extensions::Extensions;
use crate::object::handle::HandleStack;
use crate::runtime::Runtime;
use crate::stack::StackRoot;
use crate::statics::per_thread::ThreadStatics;
use crate::transitions::{self, Resumption};
use crate::unloading::Collectible;

/// Whatever may collect takes `&mut Mutator`. While this thread is stopped or blocked, the thread
/// that collects reads it; so all that either changes is in cells.
#[repr(C)]
pub struct Mutator {
    /// First, so that the thread register also points at the mutator.
    pub context: ThreadContext,
    pub(crate) resumption: Cell<Resumption>,
    pub(crate) statics: ThreadStatics,
    pub(crate) handles: HandleStack,
    /// The exception that a `Thrown` stands for.
    pub(crate) pending: Cell<usize>,
    /// The next throw keeps the exception's trace: `ExceptionDispatchInfo` is throwing it again.
    pub(crate) keep_next_trace: Cell<bool>,
    /// It is inside [`Self::beyond_heap_limit`].
    pub(crate) may_exceed_heap_limit: Cell<bool>,
    pub(crate) stack_limit: usize,
    pub os_thread_id: u32,
    /// Words of stack memory that managed code has asked to have reported: (start, count, kind).
    registered: RefCell<Vec<(usize, usize, RootKind)>>,
    image: RefCell<Vec<u128>>,
    /// Null once it is detached.
    runtime: AtomicPtr<Runtime>,
    extensions: Extensions,
    /// The runtime did not start this thread.
    pub(super) is_guest: bool,
    /// How many calls from Rust it is inside.
    pub(super) entries: AtomicU32,
    /// The exit record of a native call that a signal may end.
    pub(super) evictable_call: AtomicUsize,
    /// It will run a full fence before it next enters managed mode.
    pub(super) is_asleep: AtomicBool,
}

pub(crate) const THREAD_STATICS: usize = offset_of!(Mutator, statics.table);
pub(crate) const THREAD_STATIC_COUNT: usize = offset_of!(Mutator, statics.count);

thread_local! {
    /// For code that is not handed the thread: signal handlers, callbacks from C, the loader's hooks.
    pub(super) static CURRENT: Cell<Option<NonNull<Mutator>>> = const { Cell::new(None) };
}

impl Runtime {
    /// An id for a thread that is yet to start.
    pub fn new_managed_id(&self) -> u32 {
        self.threads.new_managed_id()
    }

    /// Attaches the current thread, in native mode. The result is a leaked box.
    pub(super) fn new_mutator(&'static self, managed_id: u32, is_guest: bool) -> std::io::Result<NonNull<Mutator>> {
        signals::prepare_thread()?;
        let thread = Mutator {
            context: ThreadContext {
                mode: MODE_NATIVE.into(),
                managed_id: managed_id.into(),
                stubs: transitions::stub_table(),
                helpers: self.helpers,
                ..ThreadContext::default()
            },
            resumption: Cell::default(),
            statics: ThreadStatics::default(),
            handles: HandleStack::default(),
            pending: Cell::new(0),
            keep_next_trace: Cell::new(false),
            may_exceed_heap_limit: Cell::new(false),
            stack_limit: stack_bounds::lowest_address(),
            os_thread_id: crate::tracing::os_thread_id(),
            registered: RefCell::default(),
            image: RefCell::default(),
            runtime: std::ptr::from_ref(self).cast_mut().into(),
            extensions: Extensions::default(),
            is_guest,
            entries: 0.into(),
            evictable_call: 0.into(),
            is_asleep: false.into(),
        };
        let mut threads = self.threads.lock();
        let thread = Box::leak(Box::new(thread));
        thread.context.poll.store(if self.is_closing() { END } else { 0 }, Ordering::Relaxed);
        self.debugging.arm_new_thread(thread);
        // SAFETY: the mutator stays where it is until it has been detached.
        unsafe { self.heap.attach(&thread.context.heap) };
        let thread = NonNull::from(thread);
        threads.push(thread.as_ptr() as usize);
        Ok(thread)
    }
}

impl Mutator {
    /// The current thread's mutator, for code that runs inside one of its calls but is not given it.
    #[inline]
    pub fn current() -> Option<NonNull<Self>> {
        // SAFETY: the current mutator's memory is this thread's own.
        CURRENT.get().filter(|thread| unsafe { thread.as_ref() }.is_attached())
    }

    /// `threads` are its runtime's, whose lock keeps collections away while its extensions free their handles.
    ///
    /// # Safety
    /// It is attached and idle, and stays idle.
    pub(super) unsafe fn detach(thread: NonNull<Self>, threads: &mut Vec<usize>) {
        threads.retain(|&other| other != thread.as_ptr() as usize);
        // SAFETY: the caller's promise, and no other thread can find it now.
        unsafe {
            thread.as_ref().runtime().heap.detach(&thread.as_ref().context.heap);
            Extensions::clear(&raw mut (*thread.as_ptr()).extensions);
            thread.as_ref().runtime.store(std::ptr::null_mut(), Ordering::Release);
        }
    }

    #[inline]
    pub(super) fn is_attached(&self) -> bool {
        !self.runtime.load(Ordering::Acquire).is_null()
    }

    #[inline]
    pub(super) fn belongs_to(&self, runtime: &Runtime) -> bool {
        std::ptr::eq(self.runtime.load(Ordering::Relaxed), runtime)
    }

    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        // SAFETY: a mutator is handed out only while it is attached, which keeps its runtime from being freed.
        unsafe { &*self.runtime.load(Ordering::Relaxed) }
    }

    #[inline]
    pub fn managed_id(&self) -> u32 {
        self.context.managed_id.load(Ordering::Relaxed)
    }

    /// This thread's one value of `T`, made on first use. The collector does not look into it.
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        self.extensions.get()
    }

    /// The bytes of stack that are left.
    pub fn stack_left(&self) -> usize {
        let marker = 0u8;
        (std::ptr::from_ref(std::hint::black_box(&marker)) as usize).saturating_sub(self.stack_limit)
    }

    /// Reports `count` words of stack memory as roots until they are unregistered.
    ///
    /// # Safety
    /// Until then, the words must hold what `kind` says.
    pub unsafe fn register_roots(&self, start: usize, count: usize, kind: RootKind) {
        self.registered.borrow_mut().push((start, count, kind));
    }

    pub fn unregister_roots(&self, start: usize) {
        self.registered.borrow_mut().retain(|range| range.0 != start);
    }

    pub(crate) fn exit_record(&self) -> usize {
        self.context.exit.load(Ordering::Acquire)
    }

    /// Zeroed scratch memory for a [`Resumption`], good until the next is asked for.
    pub(crate) fn blank_image(&self, bytes: usize) -> usize {
        let mut image = self.image.borrow_mut();
        image.clear();
        image.resize(bytes.div_ceil(16), 0);
        image.as_mut_ptr() as usize
    }

    pub(crate) fn resume_at(&self, resumption: Resumption) {
        self.resumption.set(resumption);
    }

    /// Ends the process unless the stack can grow to `address`.
    pub(crate) fn require_stack(&self, address: usize) {
        if address < self.stack_limit + 4096 {
            self.fail_fast(format_args!("Stack overflow."));
        }
    }

    /// # Safety
    /// This thread must be stopped, and stay so until the collection ends.
    pub(crate) unsafe fn report_roots(&self, roots: &mut Roots) {
        if self.runtime().has_collectibles() {
            // Inlined methods belong to lifetimes that their frame's own method needs.
            let running = self.frames().filter_map(|frame| Collectible::of(frame.method()?.lifetime()));
            running.for_each(|collectible| roots.pin(collectible.keeper()));
        }
        // SAFETY: each address below is a word of this thread's stack or tables, of the kind given.
        let mut report = |slot: usize, kind: RootKind| unsafe { roots.report(slot, kind) };
        report(self.pending.as_ptr() as usize, RootKind::Ref);
        self.handles.visit(&mut |slot| report(slot, RootKind::Ref));
        self.thread_static_roots().for_each(|slot| report(slot, RootKind::Ref));
        for &(start, count, kind) in self.registered.borrow().iter() {
            (0..count).for_each(|index| report(start + 8 * index, kind));
        }
        self.frames().visit_roots(&mut |slot, root| {
            use cilica_abi::value::RootKind as Exact;
            let kind = match root {
                StackRoot::Exact(Exact::Ref) => RootKind::Ref,
                StackRoot::Exact(Exact::Byref) => RootKind::Byref,
                StackRoot::Exact(Exact::Pinned) => RootKind::Pinned,
                StackRoot::Conservative => RootKind::Conservative,
            };
            report(slot, kind);
        });
    }
}
