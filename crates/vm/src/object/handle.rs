//! References in slots that the collector updates: what Rust holds across anything that may collect.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use super::Obj;
use crate::threads::mutator::Mutator;

/// A slot that holds a reference or null. It is either a managed local, as `ObjectHandleOnStack`
/// and `StringHandleOnStack` pass it, or made by [`Mutator::root`]. Both last until the current
/// runtime call returns. A handle cannot be sent, so it cannot be stored in anything longer-lived.
#[derive(Clone, Copy)]
pub struct Handle(NonNull<usize>);

impl Handle {
    /// # Safety
    /// `slot` must be a root outside the heap for as long as the handle is used.
    pub unsafe fn from_slot(slot: usize) -> Self {
        Self(NonNull::new(slot as *mut usize).expect("a handle has a slot"))
    }

    pub fn slot(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The reference's bits, good only until the next collection.
    pub fn bits(self) -> usize {
        // SAFETY: the slot is alive, and changes only while this thread is stopped.
        unsafe { self.0.read() }
    }

    pub fn is_null(self) -> bool {
        self.bits() == 0
    }

    pub fn get(self, thread: &Mutator) -> Option<Obj<'_>> {
        // SAFETY: a root always holds null or a live object.
        unsafe { Obj::from_address(thread, self.bits()) }
    }

    /// For a handle that is known not to be null.
    #[track_caller]
    pub fn obj(self, thread: &Mutator) -> Obj<'_> {
        self.get(thread).expect("a reference that is not null")
    }

    pub fn set(self, value: impl Reference) {
        // SAFETY: the slot is alive and outside the heap, so it needs no barrier.
        unsafe { self.0.write(value.reference_bits()) }
    }
}

/// Anything that stands for an object or null.
pub trait Reference: Copy {
    fn reference_bits(self) -> usize;
}

#[derive(Clone, Copy)]
pub struct Null;

impl Reference for Null {
    fn reference_bits(self) -> usize {
        0
    }
}

impl Reference for Handle {
    fn reference_bits(self) -> usize {
        self.bits()
    }
}

impl Reference for Obj<'_> {
    fn reference_bits(self) -> usize {
        self.address()
    }
}

impl<R: Reference> Reference for Option<R> {
    fn reference_bits(self) -> usize {
        self.map_or(0, R::reference_bits)
    }
}

const CHUNK: usize = 128;

/// A thread's handles, newest last, in chunks that never move.
#[derive(Default)]
pub(crate) struct HandleStack {
    #[expect(clippy::vec_box, reason = "handles point into the chunks")]
    chunks: RefCell<Vec<Box<[Cell<usize>; CHUNK]>>>,
    pub len: Cell<usize>,
}

impl HandleStack {
    fn push(&self, bits: usize) -> Handle {
        let index = self.len.replace(self.len.get() + 1);
        let mut chunks = self.chunks.borrow_mut();
        if index / CHUNK == chunks.len() {
            chunks.push(Box::new([const { Cell::new(0) }; CHUNK]));
        }
        let slot = &chunks[index / CHUNK][index % CHUNK];
        slot.set(bits);
        Handle(NonNull::new(slot.as_ptr()).expect("a slot's address"))
    }

    pub fn visit(&self, visit: &mut dyn FnMut(usize)) {
        let chunks = self.chunks.borrow();
        chunks
            .iter()
            .flat_map(|chunk| chunk.iter())
            .take(self.len.get())
            .for_each(|slot| visit(slot.as_ptr() as usize));
    }
}

impl Mutator {
    pub fn root(&self, value: impl Reference) -> Handle {
        self.handles.push(value.reference_bits())
    }

    /// # Safety
    /// `bits` must be null or a live object.
    pub unsafe fn root_address(&self, bits: usize) -> Handle {
        self.handles.push(bits)
    }

    /// Frees the handles that `work` makes, so that a long loop does not pile them up.
    #[inline]
    pub fn scope<R: Send>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let mark = self.handles.len.get();
        let result = work(self);
        self.handles.len.set(mark);
        result
    }
}
