//! What can still be read, and the sites and frame states made from it.

use cilica_jit_api::slot_ir::Slot;
use cilica_jit_ssa::{Exit, FrameState, Guess, Holder, Site, SiteId, StateEntry, StateId, StateValue};

use smallvec::SmallVec;

use super::Builder;
use super::activation::Home;
use super::state::{Datum, ObjectId, State};
use crate::emit::{Position, Verdict};
use crate::method::Moment;

/// The slots that are live by name, and whatever their contents point into.
struct Reached {
    slots: SmallVec<[(u16, Slot); 32]>,
    objects: SmallVec<[ObjectId; 4]>,
}

/// Indices of the state's variables, in order.
pub(super) type LiveVariables = SmallVec<[usize; 32]>;

impl Builder<'_, '_> {
    pub(super) fn site(&mut self) -> SiteId {
        let current = self.current();
        if let Some((op, site)) = current.site
            && op == current.op
        {
            return site;
        }
        let (op, caller) = (current.op, current.caller.map(|caller| caller.0));
        let site = Site { method: current.method.id, op, origin: self.body().origins[op.index()], caller };
        let site = self.emitter.function.sites.push(site);
        self.current_mut().site = Some((op, site));
        site
    }

    /// For an instruction of the current operation that may throw.
    pub(super) fn throwing_position(&mut self) -> Position {
        let catching =
            self.activations.iter().rposition(|call| call.method.body.origins[call.op.index()].region.is_some());
        Position { site: Some(self.site()), state: catching.map(|index| self.frame_state(index + 1, Moment::Thrown)) }
    }

    /// For starting the current operation again in baseline code.
    pub(super) fn restarting_position(&mut self) -> Position {
        Position { site: Some(self.site()), state: Some(self.frame_state(self.activations.len(), Moment::Before)) }
    }

    pub(super) fn may_guess(&self, guess: Guess) -> bool {
        self.request.speculate && !self.current().method.has_failed(self.current().op, guess)
    }

    /// The current operation has had no effect yet.
    pub(super) fn deoptimize_if(&mut self, verdict: Verdict, guess: Guess) {
        if !matches!(verdict, Verdict::Known(false)) {
            let at = self.restarting_position();
            self.emitter.settle_truths(at, verdict);
            self.emitter.exit_if(verdict, Exit::Deoptimize(guess), at);
        }
    }

    /// Forgets what cannot be read from the current operation on. Says which variables can.
    pub(super) fn prune(&self, state: &mut State) -> LiveVariables {
        let reached = self.reach(state, self.activations.len(), Moment::Before);
        let mut live = LiveVariables::new();
        for &(activation, slot) in &reached.slots {
            if let Home::Promoted(run) = &self.activations[usize::from(activation)].homes[slot.index()] {
                live.extend(run.clone());
            }
        }
        live.sort_unstable();
        state.variables.keep_only(&live);
        state.objects.retain(|object| reached.objects.contains(&object.id));
        live
    }

    /// Of the outermost `count` activations; the last of them is at `moment`.
    fn reach(&self, state: &State, count: usize, moment: Moment) -> Reached {
        let mut reached = Reached { slots: SmallVec::new(), objects: SmallVec::new() };
        let mut addresses = SmallVec::<[Datum; 8]>::new();
        let has_addresses = state.variables.defined().any(|(_, datum)| datum.is_virtual());
        let reach_slot = |reached: &mut Reached, addresses: &mut SmallVec<[Datum; 8]>, activation: u16, slot: Slot| {
            let owner = &self.activations[usize::from(activation)];
            match &owner.homes[slot.index()] {
                Home::Promoted(run) => {
                    if has_addresses {
                        addresses.extend(state.variables.within(run.clone()).filter(|datum| datum.is_virtual()));
                    }
                }
                Home::Memory(_) if owner.lasting_slots.binary_search(&slot).is_ok() => return,
                Home::Memory(_) => {}
            }
            reached.slots.push((activation, slot));
        };
        for (index, call) in self.activations[..count].iter().enumerate() {
            let moment = match self.activations[..count].get(index + 1) {
                None => moment,
                // The call may still have to be made, with its arguments.
                Some(callee) if callee.early_exit_only => Moment::Before,
                Some(_) => Moment::Waiting,
            };
            let method = &call.method;
            method.liveness().for_each(&method.body, call.op, moment, |slot| {
                reach_slot(&mut reached, &mut addresses, index as u16, slot)
            });
            reached.slots.extend(call.lasting_slots.iter().map(|&slot| (index as u16, slot)));
        }
        while let Some(address) = addresses.pop() {
            match address {
                Datum::Slot { activation, slot, .. }
                    if usize::from(activation) < count && !reached.slots.contains(&(activation, slot)) =>
                {
                    reach_slot(&mut reached, &mut addresses, activation, slot);
                }
                Datum::Object { id, .. } if !reached.objects.contains(&id) => {
                    reached.objects.push(id);
                    addresses
                        .extend(state.object(id).iter().flat_map(|object| &object.fields).map(|&(_, datum)| datum));
                }
                _ => {}
            }
        }
        reached
    }

    fn frame_state(&mut self, count: usize, moment: Moment) -> StateId {
        let reached = self.reach(&self.state, count, moment);
        let mut entries = Vec::with_capacity(reached.slots.len() + reached.slots.len() / 2);
        let mut add = |holder, datum| {
            let value = match datum {
                Datum::Value(value) if self.emitter.function.as_constant(value) != Some(0) => StateValue::Value(value),
                Datum::Slot { activation, slot, offset } if usize::from(activation) < count => {
                    StateValue::SlotAddress { activation: activation.into(), slot, offset }
                }
                Datum::Object { id, offset } => {
                    let index = reached.objects.iter().position(|&other| other == id).expect("it was reached");
                    StateValue::Object { index: index as u32, offset }
                }
                _ => return,
            };
            entries.push(StateEntry { holder, value });
        };
        for &(activation, slot) in &reached.slots {
            let home = &self.activations[usize::from(activation)].homes[slot.index()];
            let activation = activation.into();
            match home.clone() {
                Home::Memory(address) => add(Holder::InMemory { activation, slot }, Datum::Value(address)),
                Home::Promoted(run) => run.for_each(|index| {
                    let piece = self.variables[index].piece;
                    add(
                        Holder::Part { activation, slot, offset: piece.offset, scalar: piece.scalar },
                        self.state.variables[index],
                    );
                }),
            }
        }
        for (object, &id) in (0..).zip(&reached.objects) {
            for &(piece, datum) in self.state.object(id).iter().flat_map(|object| &object.fields) {
                add(Holder::Field { object, offset: piece.offset, scalar: piece.scalar }, datum);
            }
        }
        let allocations = reached.objects.iter().map(|&id| self.allocation(id));
        let objects = allocations.map(|allocation| (allocation.ty, allocation.length.unwrap_or(0))).collect();
        self.emitter.function.states.push(FrameState { activations: count as u32, objects, entries })
    }
}
