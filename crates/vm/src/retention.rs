//! Says why a load context has not been unloaded, for `CILICA_EXPLAIN_UNLOAD`.

use std::fmt::Write;
use std::sync::Mutex;

use cilica_gc::Holder;
use cilica_types::{Field, Lifetime, Type};
use hashbrown::HashMap;

use crate::object::Obj;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::unloading::{Collectible, is_dead};

/// Finalizers may have to run between the first few.
const PATIENCE: u32 = 3;

#[derive(Default)]
pub(crate) struct Retention(Mutex<State>);

#[derive(Default)]
struct State {
    /// The contexts that have been told to unload, with their names and the collections that they have survived.
    watched: Vec<(Lifetime, String, u32)>,
    /// The names of static fields, by their addresses.
    statics: HashMap<usize, String>,
}

impl Retention {
    pub fn forget_dead(&self) {
        self.0.lock().expect("poisoned").watched.retain(|watched| !is_dead(watched.0));
    }
}

impl Runtime {
    pub fn watch_unloading(&self, lifetime: Lifetime, name: impl FnOnce() -> String) {
        if self.settings.explains_unloading {
            self.retention.0.lock().expect("poisoned").watched.push((lifetime, name(), 0));
        }
    }

    pub(crate) fn note_static(&self, field: Field, address: usize) {
        if self.settings.explains_unloading {
            self.retention
                .0
                .lock()
                .expect("poisoned")
                .statics
                .insert(address, format!("{}.{}", field.owner(), field.name()));
        }
    }
}

impl Mutator {
    /// After a full collection that the program has asked for. Each context is explained once.
    pub fn explain_unloading(&mut self) {
        let runtime = self.runtime();
        if !runtime.settings.explains_unloading {
            return;
        }
        self.with_world_stopped(|threads| {
            let State { watched, statics } = &mut *runtime.retention.0.lock().expect("poisoned");
            watched.retain_mut(|(lifetime, name, survived)| {
                *survived += 1;
                let keeper = Collectible::of(*lifetime).map_or(0, Collectible::keeper);
                let explanation = (*survived >= PATIENCE && keeper != 0)
                    .then(|| explain(threads, statics, *lifetime, keeper))
                    .flatten();
                explanation
                    .inspect(|path| {
                        eprint!(
                            "cilica: the load context \"{name}\" is still alive after {survived} collections:\n{path}"
                        )
                    })
                    .is_none()
            });
        });
    }
}

fn explain(
    threads: &[&Mutator],
    statics: &HashMap<usize, String>,
    lifetime: Lifetime,
    keeper: usize,
) -> Option<String> {
    // SAFETY: the world is stopped.
    let path = unsafe {
        threads[0].runtime().heap.path_to(keeper, |roots| threads.iter().for_each(|thread| thread.report_roots(roots)))
    }?;
    let running =
        || threads.iter().flat_map(|thread| thread.activations().map(|activation| (thread.managed_id(), activation)));
    let (mut text, mut before): (_, Option<Obj<'_>>) = (String::new(), None);
    for (holder, address) in path {
        // SAFETY: the path is of live objects.
        let object = unsafe { Obj::from_address(threads[0], address) }?;
        let how = match (holder, before.replace(object)) {
            (Holder::Nothing, _) => continue,
            (Holder::Root(slot), _) => {
                match running().filter(|(_, it)| (it.frame.0..it.frame.1).contains(&slot)).last() {
                    Some((id, activation)) => {
                        format!("a variable of {} on thread {id}", activation.method.frame_name())
                    }
                    None => "a thread-static field, or a register of a thread".to_owned(),
                }
            }
            (Holder::Pin, _) => match running().find(|(_, it)| address == keeper && it.method.lifetime() == lifetime) {
                Some((id, activation)) => {
                    format!("{}, which is running on thread {id}", activation.method.frame_name())
                }
                None => "a pinned variable".to_owned(),
            },
            (Holder::Handle, _) => "a GC handle".to_owned(),
            (Holder::Field(offset), Some(owner)) => match statics.get(&(owner.address() + offset)) {
                Some(name) => format!("the static field {name}"),
                None if owner.ty().is_array() => {
                    format!("[{}]", (owner.address() + offset - owner.elements()) / owner.component_size())
                }
                None => format!(".{}", field_at(owner.ty(), offset).map_or("?", Field::name)),
            },
            (Holder::Type, _) => "its type".to_owned(),
            _ => "a dependent handle".to_owned(),
        };
        let _ = writeln!(
            text,
            "  {how} -> {}",
            if address == keeper { "the context".to_owned() } else { object.ty().to_string() }
        );
    }
    Some(text)
}

/// The field that holds the word at `offset`, perhaps within a struct.
fn field_at(ty: Type, offset: usize) -> Option<Field> {
    let fields = std::iter::successors(Some(ty), |ty| ty.parent().ok().flatten()).flat_map(Type::fields);
    let offsets = fields
        .filter(|field| !field.is_static())
        .filter_map(|field| Some((field.object_offset().ok()? as usize, field)));
    offsets.filter(|&(start, _)| start <= offset).max_by_key(|&(start, _)| start).map(|(_, field)| field)
}
