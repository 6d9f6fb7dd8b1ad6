//! The objects that have finalizers, and the queue of those whose finalizers are due.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::method_table::{collector_flags, flags};

use crate::concurrent::is_suspect;
use crate::handles::{Handle, HandleTable};
use crate::heap::Heap;
use crate::layout::Layout;
use crate::object::Object;
use crate::trace::Liveness;

#[derive(Default)]
pub(crate) struct Finalization {
    young: Vec<Object>,
    old: Vec<Object>,
    /// While a cycle watches, those of the old that it must look at in a pause: see `concurrent/survey.rs`.
    suspects: Option<Vec<Object>>,
    /// Suspects that are weak references. Their end resurrects nothing, so they can be judged after the pause.
    weak_suspects: Vec<Object>,
    /// The ordinary finalizers that are due, then the critical ones.
    queues: [Queue; 2],
}

#[derive(Default)]
struct Queue {
    objects: VecDeque<Object>,
    /// How many at the back may be young. A nursery collection looks no further, however long the queue is.
    recent: usize,
}

impl Finalization {
    pub fn register(&mut self, layout: &Layout, object: Object) {
        match &mut self.suspects {
            _ if layout.is_young(object.reference()) => self.young.push(object),
            Some(suspects) if is_suspect(layout, object.reference()) => suspects.push(object),
            _ => self.old.push(object),
        }
    }

    pub fn old_count(&self) -> usize {
        self.old.len()
    }

    /// Those above `numbers` have been seen, so they can fill the gaps.
    pub fn find_suspects(&mut self, numbers: Range<usize>, layout: &Layout) {
        for number in numbers.rev() {
            if is_suspect(layout, self.old[number].reference()) {
                let object = self.old.swap_remove(number);
                match has_collector_flag(object, collector_flags::WEAK_REFERENCE) {
                    true => self.weak_suspects.push(object),
                    false => self.suspects.as_mut().expect("a cycle is watching").push(object),
                }
            }
        }
    }

    /// Once marking has ended, frees the handles of up to `count` dead weak references. Returns whether none is left.
    pub fn judge_weak_suspects(&mut self, count: usize, layout: &Layout, handles: &mut HandleTable) -> bool {
        for object in self.weak_suspects.split_off(self.weak_suspects.len().saturating_sub(count)) {
            match layout.mark_bits.get(object.reference()) {
                true => self.register(layout, object),
                false => free_weak_handle(object, handles),
            }
        }
        self.weak_suspects.is_empty()
    }

    pub fn set_watching(&mut self, is_on: bool) {
        self.old.extend(std::mem::replace(&mut self.suspects, is_on.then(Vec::new)).into_iter().flatten());
        self.old.append(&mut self.weak_suspects);
    }

    pub fn pending(&self) -> usize {
        self.queues.iter().map(|queue| queue.objects.len()).sum()
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let registered = self.young.iter().chain(&self.old).chain(self.suspects.iter().flatten());
        registered.chain(self.queues.iter().flat_map(|queue| &queue.objects)).copied()
    }

    /// After a step of a concurrent cycle's evacuation.
    pub fn update(&mut self, moved: impl Fn(Object) -> Object) {
        let queued = self.queues.iter_mut().flat_map(|queue| &mut queue.objects);
        self.suspects.iter_mut().flatten().chain(queued).for_each(|object| *object = moved(*object));
    }

    /// The objects that wait for their finalizers are roots.
    pub fn trace_queues<L: Liveness>(&mut self, tracer: &mut L) {
        for queue in &mut self.queues {
            let length = queue.objects.len();
            let first = if L::JUDGES_OLD { 0 } else { length.saturating_sub(queue.recent) };
            queue.recent = 0;
            for (index, object) in (first..).zip(queue.objects.range_mut(first..)) {
                *object = tracer.keep(*object);
                tracer.drain();
                if tracer.layout().is_young(object.reference()) {
                    queue.recent = queue.recent.max(length - index);
                }
            }
        }
    }

    /// Queues the registered objects that were not found alive, which resurrects all that they reach.
    pub fn queue_dead<L: Liveness>(&mut self, tracer: &mut L, handles: &mut HandleTable) {
        let mut condemned = std::mem::take(&mut self.young);
        if L::JUDGES_OLD {
            condemned.splice(..0, self.suspects.as_mut().unwrap_or(&mut self.old).drain(..));
        }
        // All are judged before any is resurrected, so that objects which die together are finalized together.
        condemned.retain(|&object| match tracer.survivor(object) {
            Some(survivor) => {
                self.register(tracer.layout(), survivor);
                false
            }
            None if has_collector_flag(object, collector_flags::WEAK_REFERENCE) => {
                free_weak_handle(object, handles);
                false
            }
            None => !object.header().take_suppression(),
        });
        for object in condemned {
            let queue = &mut self.queues[usize::from(has_collector_flag(object, collector_flags::CRITICAL_FINALIZER))];
            queue.objects.push_back(tracer.keep(object));
            queue.recent += 1;
            tracer.drain();
        }
    }
}

fn has_collector_flag(object: Object, flag: u32) -> bool {
    object.method_table().collector_flags.load(Relaxed) & flag != 0
}

fn free_weak_handle(weak_reference: Object, handles: &mut HandleTable) {
    /// The tag that `TrackResurrection` reads, which a resurrected `WeakReference` may still be asked.
    const TRACKS_RESURRECTION: usize = 1;
    let field = weak_reference.first_field();
    // SAFETY: the field of a weak reference is zero or a tagged handle that it owns.
    if let Some(handle) = unsafe { Handle::from_address(field.get()) } {
        handles.free(handle);
    }
    field.set(field.get() & TRACKS_RESURRECTION);
}

impl Heap {
    /// At the start of a collection.
    pub(crate) fn gather_finalizable(&self) {
        let mut finalization = self.finalization();
        for mut stripe in self.stripes.all() {
            stripe.finalizable.drain(..).for_each(|object| finalization.register(&self.layout, object));
        }
    }

    /// `GC.ReRegisterForFinalize`: undoes a suppression, or else has the finalizer run once more.
    ///
    /// # Safety
    /// `object` is a live object, and no collection is running.
    pub unsafe fn reregister_for_finalization(&self, object: usize) {
        // SAFETY: as the caller promises.
        let object = unsafe { Object::at(object) };
        if object.has_flag(flags::HAS_FINALIZER) && !object.header().take_suppression() {
            self.stripes.own().finalizable.push(object);
        }
    }

    /// Takes the next object whose finalizer must run. The caller must root it before the next collection.
    pub fn next_finalizable(&self) -> Option<usize> {
        let mut finalization = self.finalization();
        let mut due = std::iter::from_fn(|| finalization.queues.iter_mut().find_map(|queue| queue.objects.pop_front()));
        due.find(|object| !object.header().take_suppression()).map(Object::reference)
    }

    /// Every object that is registered or queued for finalization, suppressed or not. The caller must root them before
    /// the next collection.
    pub fn finalizable(&self) -> Vec<usize> {
        self.gather_finalizable();
        self.finalization().objects().map(Object::reference).collect()
    }

    pub fn pending_finalizers(&self) -> usize {
        self.finalization().pending()
    }
}
