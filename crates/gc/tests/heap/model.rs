//! Random programs, run on the heap and on a model of it in which nothing moves or dies.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cilica_gc::header::Header;
use cilica_gc::{CollectionKind, Config, Heap, History, Placement, RootKind, Stress};

use crate::rig::{Shape, Thread, collect_for, read, write};

const REFERENCE_ROOTS: usize = 48;
const POINTER_ROOTS: usize = 12;
const JUNK_ROOTS: usize = 6;

struct ModelObject {
    shape: Shape,
    /// For a reference, the number of its object, or zero.
    words: Vec<usize>,
    immovable_at: Option<usize>,
}

/// The roots are references, then pointers into objects, then junk.
struct Program {
    thread: Thread,
    shapes: Vec<Shape>,
    /// Numbered from one. An object's number is also its hash code.
    objects: Vec<ModelObject>,
    /// For each reference and pointer root, its object and its offset from it.
    roots: Vec<(usize, usize)>,
    /// Where the pinned roots pointed when they were set.
    pinned_at: HashMap<usize, usize>,
    random: u64,
}

fn header<'a>(object: usize) -> Header<'a> {
    // SAFETY: the program passes live objects, and is done with the header before it collects.
    unsafe { Header::of(object) }
}

impl Program {
    fn new(mut thread: Thread, seed: u64) -> Self {
        thread.roots = vec![(0, RootKind::Ref); REFERENCE_ROOTS + POINTER_ROOTS + JUNK_ROOTS];
        let shapes = vec![
            Shape::class(1, &[0]),
            Shape::class(2, &[0, 1]),
            Shape::class(5, &[1, 4]),
            Shape::class(12, &[0, 11]),
            Shape::class(3, &[]),
            Shape::class(140, &[0, 63, 64, 139]),
            Shape::array(1, &[0]),
            Shape::array(1, &[]),
            Shape::array(3, &[1]),
            Shape::array(70, &[2, 69]),
        ];
        let roots = vec![(0, 0); REFERENCE_ROOTS + POINTER_ROOTS];
        Self { thread, shapes, objects: Vec::new(), roots, pinned_at: HashMap::new(), random: seed * 2 + 1 }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) as usize % bound
    }

    /// The number and the address of the object of a random root; zeros for null.
    fn pick(&mut self) -> (usize, usize) {
        let root = self.below(self.roots.len());
        (self.roots[root].0, self.thread.get(root) - self.roots[root].1)
    }

    /// An object with at least one word, and one of its words.
    fn pick_word(&mut self) -> Option<(usize, usize, usize)> {
        let (number, address) = self.pick();
        let words = self.objects.get(number.checked_sub(1)?)?.words.len();
        (words > 0).then(|| (number - 1, address, self.below(words)))
    }

    fn set_root(&mut self, number: usize, address: usize) {
        let root = self.below(REFERENCE_ROOTS);
        self.roots[root] = (number, 0);
        self.thread.roots[root].0 = address;
    }

    /// One random operation. Returns the collection that must run, if an allocation was refused.
    fn step(&mut self) -> Option<CollectionKind> {
        match self.below(100) {
            0..25 => return self.allocate(),
            25..75 => self.store(),
            75..92 => self.load(),
            92..97 => self.copy(),
            97 => self.point(),
            _ => self.set_junk(),
        };
        None
    }

    fn allocate(&mut self) -> Option<CollectionKind> {
        let index = self.below(self.shapes.len());
        let shape = self.shapes[index];
        let most_words = match self.below(200) {
            0 => 20_000,
            1..8 => 2_000,
            _ => 40,
        };
        let length = if shape.is_array { self.below(most_words) / shape.words } else { 1 };
        let placement = if self.below(40) == 0 { Placement::Pinned } else { Placement::Movable };
        let Some(address) = self.thread.try_allocate(shape, length, placement) else {
            return Some(self.thread.heap.collection_due(&self.thread.context).expect("memory is plentiful"));
        };
        let immovable_at = (placement == Placement::Pinned).then_some(address);
        self.objects.push(ModelObject { shape, words: vec![0; length * shape.words], immovable_at });
        header(address).assign_hash_code(self.objects.len() as u32);
        self.set_root(self.objects.len(), address);
        None
    }

    fn store(&mut self) -> Option<()> {
        let (object, address, word) = self.pick_word()?;
        let (number, value) = self.pick();
        let shape = self.objects[object].shape;
        if shape.is_reference(word) {
            self.thread.store(shape.word(address, word), value);
            self.objects[object].words[word] = number;
        } else {
            // Data that looks like a reference must never be taken for one.
            write(shape.word(address, word), value);
            self.objects[object].words[word] = value;
        }
        Some(())
    }

    fn load(&mut self) -> Option<()> {
        let (object, address, word) = self.pick_word()?;
        let (shape, number) = (self.objects[object].shape, self.objects[object].words[word]);
        (shape.is_reference(word) && number != 0).then(|| self.set_root(number, read(shape.word(address, word))))
    }

    fn copy(&mut self) -> Option<()> {
        let (target, target_address, target_word) = self.pick_word()?;
        let shape = self.objects[target].shape;
        let candidates: Vec<_> = (0..20).filter_map(|_| self.pick_word()).collect();
        let is_alike = |other: usize| std::ptr::eq(self.objects[other].shape.method_table, shape.method_table);
        let (source, source_address, source_word) = candidates.into_iter().find(|found| is_alike(found.0))?;
        let (to, from) = (target_word - target_word % shape.words, source_word - source_word % shape.words);
        let count = (self.objects[target].words.len() - to).min(self.objects[source].words.len() - from);
        let (to_address, from_address) = (shape.word(target_address, to), shape.word(source_address, from));
        // SAFETY: both ranges are whole elements of live objects of one type.
        unsafe { self.thread.heap.copy_with_barrier(&self.thread.context, to_address, from_address, count * 8) };
        let words = self.objects[source].words[from..from + count].to_vec();
        self.objects[target].words[to..to + count].copy_from_slice(&words);
        Some(())
    }

    fn point(&mut self) -> Option<()> {
        let (number, address) = self.pick();
        let object = self.objects.get(number.checked_sub(1)?)?;
        let end = object.shape.word(0, object.words.len());
        let offset = [0, end, self.below(end)][self.below(3)];
        let kind = [RootKind::Byref, RootKind::Pinned, RootKind::Conservative][self.below(3)];
        let root = REFERENCE_ROOTS + self.below(POINTER_ROOTS);
        self.roots[root] = (number, offset);
        self.thread.roots[root] = (address + offset, kind);
        self.pinned_at.remove(&root);
        self.pinned_at.extend((kind != RootKind::Byref).then_some((root, address + offset)));
        Some(())
    }

    fn set_junk(&mut self) -> Option<()> {
        let reach = 1 << self.below(28);
        let value = self.pick().1.wrapping_add(self.below(2 * reach)).wrapping_sub(reach);
        let kind = [RootKind::Byref, RootKind::Conservative][self.below(2)];
        let root = self.roots.len() + self.below(JUNK_ROOTS);
        self.thread.roots[root] = (value, kind);
        Some(())
    }

    /// Compares all that is reachable with the model.
    fn check(&self) {
        self.pinned_at.iter().for_each(|(&root, &pointer)| assert_eq!(self.thread.get(root), pointer));
        let mut pending: Vec<_> = self
            .roots
            .iter()
            .enumerate()
            .map(|(root, &(number, offset))| (number, self.thread.get(root) - offset))
            .collect();
        let mut addresses = HashMap::from([(0, 0)]);
        while let Some((number, address)) = pending.pop() {
            if let Some(known) = addresses.insert(number, address) {
                assert_eq!(known, address, "object {number} is in two places");
                continue;
            }
            let object = &self.objects[number - 1];
            assert_eq!(header(address).hash_code() as usize, number);
            assert_eq!(object.immovable_at.unwrap_or(address), address);
            for (index, &expected) in object.words.iter().enumerate() {
                let found = read(object.shape.word(address, index));
                if object.shape.is_reference(index) && expected != 0 {
                    pending.push((expected, found));
                } else {
                    assert_eq!(found, expected, "word {index} of object {number}");
                }
            }
        }
    }
}

/// Runs some threads side by side, stopping them all to collect. Returns the number of collections.
fn run(config: Config, seed: u64, threads: u64, collections: usize) -> u64 {
    let kind_of_round = |round: usize, due| match round % 23 {
        7 | 15 => CollectionKind::Full,
        16 => CollectionKind::Compacting,
        _ => due,
    };
    run_on(&Arc::new(Heap::new(config).unwrap()), seed, threads, collections, kind_of_round).collections
}

fn run_on(
    heap: &Arc<Heap>,
    seed: u64,
    threads: u64,
    collections: usize,
    kind_of_round: fn(usize, CollectionKind) -> CollectionKind,
) -> History {
    let mut programs: Vec<_> =
        (0..threads).map(|index| Program::new(Thread::attached_to(heap.clone()), seed * 100 + index)).collect();
    for round in 0..collections {
        let until_refused = |program: &mut Program| std::iter::repeat_with(|| program.step()).flatten().next().unwrap();
        let due = std::thread::scope(|scope| {
            let running: Vec<_> = programs.iter_mut().map(|program| scope.spawn(|| until_refused(program))).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
        });
        collect_for(heap, kind_of_round(round, due), programs.iter_mut().map(|program| &mut program.thread));
        programs.iter().for_each(Program::check);
    }
    heap.statistics().history
}

fn small(checked: bool) -> Config {
    Config { nursery_size: Some(128 << 10), verify: checked, poison: checked, ..Config::default() }
}

#[test]
fn one_thread_agrees_with_the_model() {
    for seed in 0..4 {
        assert_eq!(run(small(seed % 2 == 0), seed, 1, 200), 200);
    }
}

#[test]
fn several_threads_agree_with_the_model() {
    assert_eq!(run(Config { nursery_size: Some(512 << 10), ..small(true) }, 5, 4, 60), 60);
}

#[test]
fn agrees_with_the_model_under_stress() {
    assert_eq!(run(Config { stress: Some(Stress::Every(5)), ..small(true) }, 6, 1, 1000), 1000);
}

/// Now and then a blocking collection cuts a cycle short, in whatever phase it is.
fn mostly_concurrent(round: usize, _: CollectionKind) -> CollectionKind {
    if round % 37 == 36 { CollectionKind::Full } else { CollectionKind::Concurrent }
}

#[test]
fn cycles_that_only_the_pauses_advance_agree_with_the_model() {
    for seed in 0..2 {
        let heap = Arc::new(Heap::new(Config { stress: Some(Stress::Every(40)), ..small(true) }).unwrap());
        assert!(run_on(&heap, seed, 1, 500, mostly_concurrent).last_concurrent.is_some());
    }
}

#[test]
fn many_markers_beside_many_threads_agree_with_the_model() {
    let config = Config { nursery_size: Some(512 << 10), marks_constantly: true, threads: Some(8), ..small(true) };
    let (heap, is_over) = (Arc::new(Heap::new(config).unwrap()), Arc::new(AtomicBool::new(false)));
    let background = (heap.clone(), is_over.clone());
    // The rounds bring all the pauses, so those that this thread asks for are ignored.
    std::thread::spawn(move || {
        while !background.1.load(Relaxed) {
            background.0.work_in_background();
        }
    });
    let history = run_on(&heap, 7, 8, 60, mostly_concurrent);
    is_over.store(true, Relaxed);
    assert!(history.full_collections > 5 && history.parallel_collections > 50, "{history:?}");
}

#[test]
fn pauses_shared_among_many_threads_agree_with_the_model() {
    for (seed, is_checked) in [(8, true), (9, false)] {
        let config = Config { marks_constantly: true, threads: Some(32), ..small(is_checked) };
        let heap = Arc::new(Heap::new(Config { nursery_size: Some(1 << 20), ..config }).unwrap());
        let kind_of_round = |round, due| [due, due, CollectionKind::Full, due, CollectionKind::Compacting][round % 5];
        assert_eq!(run_on(&heap, seed, 4, 30, kind_of_round).parallel_collections, 30);
    }
}
