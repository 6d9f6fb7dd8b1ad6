//! A stand-in for the runtime: some types, and one thread with a root stack.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cilica_abi::method_table::{MethodTable, flags};
use cilica_abi::thread::HeapContext;
use cilica_gc::{CollectionKind, Config, Handle, HandleKind, Heap, Placement, RootKind};

/// A type whose fields, or whose elements, are `words` words, with references at `references`.
#[derive(Clone, Copy)]
pub struct Shape {
    pub method_table: &'static MethodTable,
    pub words: usize,
    pub references: &'static [usize],
    pub is_array: bool,
}

impl Shape {
    pub fn class(words: usize, references: &'static [usize]) -> Self {
        Self::new(words, references, false)
    }

    pub fn array(words: usize, references: &'static [usize]) -> Self {
        Self::new(words, references, true)
    }

    pub fn finalizable(self, collector_flags: u32) -> Self {
        self.method_table.flags.fetch_or(flags::HAS_FINALIZER, Relaxed);
        self.method_table.collector_flags.store(collector_flags, Relaxed);
        self
    }

    fn new(words: usize, references: &'static [usize], is_array: bool) -> Self {
        let mut map = vec![0; 1 + words.div_ceil(64)];
        map[0] = map.len() - 1;
        references.iter().for_each(|word| map[1 + word / 64] |= 1 << (word % 64));
        let map = if words < 64 { map[1] << 1 | 1 } else { map.leak().as_ptr() as usize };
        let array_flags = if is_array { flags::HAS_COMPONENT_SIZE | (words * 8) as u32 } else { 0 };
        let method_table = MethodTable {
            flags: (array_flags | if references.is_empty() { 0 } else { flags::CONTAINS_REFERENCES }).into(),
            base_size: if is_array { 24 } else { 16 + words as u32 * 8 }.into(),
            reference_map: map.into(),
            ..MethodTable::default()
        };
        Self { method_table: Box::leak(Box::new(method_table)), words, references, is_array }
    }

    /// The address of a word of the fields or elements.
    pub fn word(&self, object: usize, index: usize) -> usize {
        object + if self.is_array { 16 } else { 8 } + index * 8
    }

    pub fn is_reference(&self, index: usize) -> bool {
        self.references.contains(&(index % self.words))
    }
}

pub fn read(address: usize) -> usize {
    // SAFETY: the tests pass words of live objects.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }.load(Relaxed)
}

pub fn write(address: usize, value: usize) {
    // SAFETY: the tests pass words of live objects.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }.store(value, Relaxed);
}

pub struct Thread {
    pub heap: Arc<Heap>,
    pub context: Box<HeapContext>,
    pub roots: Vec<(usize, RootKind)>,
}

impl Thread {
    pub fn new(config: Config) -> Self {
        Self::attached_to(Arc::new(Heap::new(config).unwrap()))
    }

    pub fn checked() -> Self {
        Self::new(Config { verify: true, poison: true, ..Config::default() })
    }

    pub fn attached_to(heap: Arc<Heap>) -> Self {
        let context = Box::<HeapContext>::default();
        // SAFETY: the context is boxed, and detached before it is dropped.
        unsafe { heap.attach(&context) };
        Self { heap, context, roots: Vec::new() }
    }

    pub fn try_allocate(&self, shape: Shape, length: usize, placement: Placement) -> Option<usize> {
        // SAFETY: the context is attached, and shapes are leaked.
        unsafe { self.heap.allocate(&self.context, shape.method_table, length as u32, placement, |work| work()) }
    }

    /// Collects as often as it is told to. `None` when memory has run out.
    pub fn allocate(&mut self, shape: Shape, length: usize, placement: Placement) -> Option<usize> {
        loop {
            if let Some(object) = self.try_allocate(shape, length, placement) {
                return Some(object);
            }
            self.collect(self.heap.collection_due(&self.context)?);
        }
    }

    pub fn make(&mut self, shape: Shape, length: usize) -> usize {
        self.allocate(shape, length, Placement::Movable).unwrap()
    }

    /// Returns the root's index.
    pub fn root(&mut self, value: usize, kind: RootKind) -> usize {
        self.roots.push((value, kind));
        self.roots.len() - 1
    }

    pub fn make_rooted(&mut self, shape: Shape, length: usize) -> usize {
        let object = self.make(shape, length);
        self.root(object, RootKind::Ref)
    }

    pub fn get(&self, root: usize) -> usize {
        self.roots[root].0
    }

    pub fn store(&self, slot: usize, value: usize) {
        // SAFETY: the tests pass reference slots of live objects.
        unsafe { self.heap.store_reference(&self.context, slot, value) };
    }

    pub fn handle(&self, kind: HandleKind, target: usize) -> Handle {
        // SAFETY: the tests pass live objects.
        unsafe { self.heap.new_handle(kind, target) }
    }

    pub fn collect(&mut self, kind: CollectionKind) {
        collect_for(&self.heap.clone(), kind, [self]);
    }

    pub fn verify(&self) -> Result<(), String> {
        // SAFETY: the tests call this with no other thread running.
        unsafe { self.heap.verify() }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.heap.detach(&self.context);
    }
}

/// Reports every root twice, as a stack walk may.
pub fn collect_for<'a>(heap: &Heap, kind: CollectionKind, threads: impl IntoIterator<Item = &'a mut Thread>) {
    // SAFETY: the heap's threads are all borrowed, so none runs, and their roots are reported.
    unsafe {
        heap.collect(kind, |roots| {
            for (value, kind) in threads.into_iter().flat_map(|thread| &mut thread.roots) {
                let slot = std::ptr::from_mut(value) as usize;
                roots.report(slot, *kind);
                roots.report(slot, *kind);
            }
        });
    }
}
