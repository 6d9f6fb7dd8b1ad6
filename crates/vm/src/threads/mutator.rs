//! One thread's access to its runtime.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use cilica_abi::thread::{MODE_NATIVE, ThreadContext};
use cilica_gc::{RootKind, Roots};

use super::signals::SignalStack;
use super::stack_bounds;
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
    pub(crate) stack_limit: usize,
    pub os_thread_id: u32,
    /// Words of stack memory that managed code has asked to have reported: (start, count, kind).
    registered: RefCell<Vec<(usize, usize, RootKind)>>,
    image: RefCell<Vec<u128>>,
    runtime: &'static Runtime,
    extensions: Extensions,
    _signal_stack: SignalStack,
}

pub(crate) const THREAD_STATICS: usize = offset_of!(Mutator, statics.table);
pub(crate) const THREAD_STATIC_COUNT: usize = offset_of!(Mutator, statics.count);

thread_local! {
    /// For code that is not handed the thread: signal handlers, callbacks from C, the loader's hooks.
    static CURRENT: Cell<Option<NonNull<Mutator>>> = const { Cell::new(None) };
    static ADOPTED: Cell<Option<Attachment>> = const { Cell::new(None) };
}

impl Runtime {
    /// An id for a thread that is yet to start.
    pub fn new_managed_id(&self) -> u32 {
        self.threads.new_managed_id()
    }

    /// Lets the current thread run managed code during `work`.
    pub fn attach<R>(&'static self, managed_id: u32, work: impl FnOnce(&mut Mutator) -> R) -> std::io::Result<R> {
        let mut attachment = self.new_attachment(managed_id)?;
        // SAFETY: the mutator lives until the attachment is dropped.
        let thread = unsafe { attachment.thread.as_mut() };
        thread.enter_managed_mode();
        Ok(work(thread))
    }

    /// Attaches a thread that native code started, for the rest of its life: it keeps one `Thread` object and one set
    /// of thread statics from call to call. `work` starts and ends in native mode.
    pub(crate) fn adopt_thread<R>(&'static self, work: impl FnOnce(&mut Mutator) -> R) -> std::io::Result<R> {
        let mut attachment = self.new_attachment(self.new_managed_id())?;
        // SAFETY: the mutator lives until the attachment is dropped.
        let result = work(unsafe { attachment.thread.as_mut() });
        // A thread that another runtime has, or that is already ending, is let go at once.
        if attachment.outer.is_none() {
            let _ = ADOPTED.try_with(|adopted| adopted.set(Some(attachment)));
        }
        Ok(result)
    }

    fn new_attachment(&'static self, managed_id: u32) -> std::io::Result<Attachment> {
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
            stack_limit: stack_bounds::lowest_address(),
            os_thread_id: crate::tracing::os_thread_id(),
            registered: RefCell::default(),
            image: RefCell::default(),
            runtime: self,
            extensions: Extensions::default(),
            _signal_stack: SignalStack::install()?,
        };
        let mut threads = self.threads.lock();
        let thread = Box::leak(Box::new(thread));
        // SAFETY: the mutator stays where it is until it has been detached.
        unsafe { self.heap.attach(&thread.context.heap) };
        let thread = NonNull::from(thread);
        threads.push(thread.as_ptr() as usize);
        Ok(Attachment { thread, outer: CURRENT.replace(Some(thread)) })
    }
}

/// Owns the current thread's mutator, and detaches it when dropped.
struct Attachment {
    thread: NonNull<Mutator>,
    outer: Option<NonNull<Mutator>>,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: nothing on this thread uses the mutator any more.
        let thread = unsafe { self.thread.as_ref() };
        thread.context.mode.store(MODE_NATIVE, Ordering::Release);
        CURRENT.set(self.outer);
        let mut threads = thread.runtime.threads.lock();
        threads.retain(|&other| other != self.thread.as_ptr() as usize);
        thread.runtime.heap.detach(&thread.context.heap);
        // SAFETY: it came from a box, and no other thread can find it now. The lock keeps collections away while its
        // extensions free their handles.
        drop(unsafe { Box::from_raw(self.thread.as_ptr()) });
    }
}

impl Mutator {
    /// The current thread's mutator, for code that runs inside one of its calls but is not given it.
    #[inline]
    pub fn current() -> Option<NonNull<Self>> {
        CURRENT.get()
    }

    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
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
        if self.runtime.has_collectibles() {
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
