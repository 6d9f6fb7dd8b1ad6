//! Joins paths. An object stays unallocated if every path has it, or one of its type, in the same
//! holders; otherwise each path allocates its own before the join.

use cilica_jit_ssa::{Scalar, Value};

use super::Builder;
use super::frame_state::LiveVariables;
use super::state::{Datum, Holder, ObjectId, Path, State};

impl Builder<'_, '_> {
    /// Goes on from where the paths meet, which is before the current operation. False if none does.
    pub(super) fn merge(&mut self, mut paths: Vec<Path>) -> bool {
        if paths.len() <= 1 {
            return self.follow(paths.pop());
        }
        let differing = loop {
            let mut live = LiveVariables::new();
            for path in &mut paths {
                let own = self.prune(&mut path.state);
                if own != live {
                    live.extend(own);
                    live.sort_unstable();
                    live.dedup();
                }
            }
            let (first, others) = paths.split_first_mut().expect("there are several");
            others.iter_mut().for_each(|other| self.align_objects(&first.state, &mut other.state));
            let (differing, clashing) = differences(&paths, &live);
            let escaping = |state: &State| -> Vec<Datum> {
                let held = differing.iter().filter_map(|&holder| state.get(holder));
                let objects = held.filter(|datum| matches!(datum, Datum::Object { .. }));
                objects.chain(clashing.iter().map(|&id| Datum::Object { id, offset: 0 })).collect()
            };
            if paths.iter().all(|path| escaping(&path.state).is_empty()) {
                break differing;
            }
            paths = (paths.into_iter())
                .filter_map(|path| {
                    self.resume(path);
                    escaping(&self.state).into_iter().for_each(|datum| _ = self.realize(datum));
                    self.suspend()
                })
                .collect();
        };
        let frequency = paths.iter().map(|path| path.state.frequency).sum();
        let mut merged = None;
        let mut arrivals = Vec::with_capacity(paths.len());
        for path in paths {
            self.resume(path);
            let values = self.values_of(&differing);
            merged.get_or_insert_with(|| State { frequency, ..std::mem::take(&mut self.state) });
            arrivals.extend(self.emitter.suspend().map(|block| (block, values)));
        }
        self.state = merged.expect("there are several");
        let joined = self.emitter.join(arrivals);
        self.set_values(&differing, joined);
        true
    }

    /// What the holders hold now, each as a value of its holder's type.
    pub(super) fn values_of(&mut self, holders: &[Holder]) -> Vec<Value> {
        let data: Vec<_> = holders.iter().map(|&holder| self.state.get(holder).unwrap_or(Datum::Undefined)).collect();
        holders.iter().zip(data).map(|(&holder, datum)| self.value_as(datum, self.holder_type(holder))).collect()
    }

    /// Puts back what has become of `values_of`. If that let a slot escape, the slot's objects went with it.
    pub(super) fn set_values(&mut self, holders: &[Holder], values: impl IntoIterator<Item = Value>) {
        for (&holder, value) in holders.iter().zip(values) {
            if !self.lessons.must_start_again() || self.state.get(holder).is_some() {
                self.state.set(holder, Datum::Value(value));
            }
        }
    }

    fn holder_type(&self, holder: Holder) -> Scalar {
        match holder {
            Holder::Variable(index) => self.variables[index].piece.scalar.widened(),
            Holder::Field(_, piece) => piece.scalar.widened(),
        }
    }

    /// Where each state has an object of its own, of one type and in one holder, gives them one name.
    pub(super) fn align_objects(&self, model: &State, state: &mut State) {
        while !model.objects.is_empty() && !state.objects.is_empty() {
            let counterparts = |(holder, datum)| match (datum, state.get(holder)?) {
                (Datum::Object { id: name, .. }, Datum::Object { id, .. }) => {
                    let (wanted, actual) = (self.allocation(name), self.allocation(id));
                    let alike = (wanted.handle, wanted.length) == (actual.handle, actual.length);
                    (alike && state.object(name).is_none() && model.object(id).is_none()).then_some((id, name))
                }
                _ => None,
            };
            let Some((old, new)) = model.contents().find_map(counterparts) else { return };
            state.object_mut(old).expect("a holder refers to it").id = new;
            for datum in state.data_mut() {
                match datum {
                    Datum::Object { id, .. } if *id == old => *id = new,
                    _ => {}
                }
            }
        }
    }
}

/// The holders whose contents differ, and the common objects whose fields do not line up.
fn differences(paths: &[Path], live: &[usize]) -> (Vec<Holder>, Vec<ObjectId>) {
    let (first, others) = (&paths[0].state, &paths[1..]);
    let differs = |&index: &usize| others.iter().any(|other| other.state.variables[index] != first.variables[index]);
    let mut differing: Vec<_> = live.iter().copied().filter(differs).map(Holder::Variable).collect();
    let mut clashing = Vec::new();
    for (holder, datum) in paths.iter().flat_map(|path| path.state.fields()) {
        let Holder::Field(id, _) = holder else { continue };
        if paths.iter().any(|path| path.state.object(id).is_none()) {
            continue;
        }
        if paths.iter().any(|path| path.state.get(holder).is_none()) {
            clashing.push(id);
        } else if paths.iter().any(|path| path.state.get(holder) != Some(datum)) && !differing.contains(&holder) {
            differing.push(holder);
        }
    }
    (differing, clashing)
}
