//! Loop headers and back edges.
//!
//! Whatever a loop could change gets a parameter, except what would be lost by it: virtual
//! addresses, exact types and cells. Those are assumed to stay, and checked at each back edge.

use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_ssa::{Block, Guess, Id, LoopId, Op, Scalar};
use hashbrown::HashSet;

use super::activation::Home;
use super::lessons::Key;
use super::state::{Datum, Holder, State};
use super::{Builder, Lesson};
use crate::method::written_slot;

/// A constant word above this is taken for a cell or a handle, not for a count.
const LARGEST_COUNT: i64 = 1 << 20;

pub(super) struct OpenLoop {
    header: Block,
    key: Key,
    start: OpIndex,
    /// At the header.
    state: State,
    /// One for each of the header's parameters.
    varying: Vec<Holder>,
    /// Which variables the loop writes by name.
    assigned: HashSet<usize>,
}

impl Builder<'_, '_> {
    pub(super) fn open_loop(&mut self, id: LoopId) {
        let key = self.operation_key();
        self.prune_current();
        let assigned = self.assigned_variables(id);
        while let Some(datum) = self.next_to_escape(key) {
            self.realize(datum);
        }
        let live = self.prune_current();
        let changeable = |&index: &usize| assigned.contains(&index) || self.variables[index].exposed;
        let variables =
            live.into_iter().filter(changeable).map(|index| (Holder::Variable(index), self.state.variables[index]));
        let varies = |&(holder, datum): &(Holder, Datum)| {
            let by_name = matches!(holder, Holder::Variable(index) if assigned.contains(&index));
            self.is_known_to_vary(key, holder) || !datum.is_virtual() && (by_name || !self.is_worth_assuming(datum))
        };
        let varying: Vec<_> = variables.chain(self.state.fields()).filter(varies).map(|(holder, _)| holder).collect();
        let initial = self.values_of(&varying);
        if self.may_guess(Guess::HoistedCheck) {
            let at = self.restarting_position();
            self.emitter.append(Op::ResumePoint { disjoint: self.may_guess(Guess::Disjoint) }, None, &[], at);
        }
        let (header, parameters) = self.emitter.begin_loop(initial);
        self.emitter.forget_memory();
        self.set_values(&varying, parameters);
        self.state.frequency *= self.current().method.graph.turns(id);
        let open = OpenLoop { header, key, start: self.current().op, state: self.state.clone(), varying, assigned };
        self.current_mut().loops[id.index()] = Some(open);
        self.poll();
    }

    pub(super) fn close_loop(&mut self, id: LoopId) {
        let open = self.current_mut().loops[id.index()].take().expect("a header comes before its back edges");
        let op = std::mem::replace(&mut self.current_mut().op, open.start);
        self.prune_current();
        let mut state = std::mem::take(&mut self.state);
        self.align_objects(&open.state, &mut state);
        self.state = state;
        let arguments = self.values_of(&open.varying);
        self.check_assumptions(&open);
        self.emitter.jump_back(open.header, arguments);
        self.current_mut().op = op;
        self.current_mut().loops[id.index()] = Some(open);
    }

    pub(super) fn poll(&mut self) {
        let at = self.throwing_position();
        self.emitter.append(Op::Poll, None, &[], at);
    }

    fn prune_current(&mut self) -> super::frame_state::LiveVariables {
        let mut state = std::mem::take(&mut self.state);
        let live = self.prune(&mut state);
        self.state = state;
        live
    }

    fn assigned_variables(&self, id: LoopId) -> HashSet<usize> {
        let (current, mut assigned) = (self.current(), HashSet::new());
        let (body, graph) = (&current.method.body, &current.method.graph);
        for op in graph.flow.loop_blocks(id).iter().flat_map(|&node| graph.ops(node)) {
            if let Some((slot, _)) = written_slot(body, &body.ops[op as usize])
                && let Home::Promoted(run) = &current.homes[slot.index()]
            {
                assigned.extend(run.clone());
            }
        }
        assigned
    }

    fn is_worth_assuming(&self, datum: Datum) -> bool {
        let Datum::Value(value) = datum else { return false };
        let is_address = self.emitter.function.as_constant(value).is_some_and(|bits| bits > LARGEST_COUNT);
        match self.emitter.ty(value) {
            Scalar::I64 => is_address,
            Scalar::Ref => is_address || self.emitter.known_type(value).is_some(),
            _ => false,
        }
    }

    fn is_known_to_vary(&self, key: Key, holder: Holder) -> bool {
        match holder {
            Holder::Variable(index) => self.lessons.knows(self.varies(key, index)),
            Holder::Field(id, piece) => self.lessons.varying_fields(key.and(self.allocation(id).key)).contains(&piece),
        }
    }

    fn varies(&self, key: Key, index: usize) -> Lesson {
        let variable = self.variables[index];
        Lesson::Varies(key.and(variable.key).with(variable.piece.offset))
    }

    /// An object that earlier attempts saw this loop replace or let escape. Gives the others the
    /// fields that the loop will write.
    fn next_to_escape(&mut self, key: Key) -> Option<Datum> {
        for object in &mut self.state.objects {
            let key = key.and(self.allocations[object.id.0 as usize].key);
            let escapes = Some(Datum::Object { id: object.id, offset: 0 });
            if self.lessons.knows(Lesson::AllocateBefore(key)) {
                return escapes;
            }
            for &piece in self.lessons.varying_fields(key) {
                let Some(datum) = object.field(piece) else { return escapes };
                object.set(piece, datum);
            }
        }
        let replaced = |&(holder, datum): &(Holder, Datum)| {
            matches!(datum, Datum::Object { .. }) && self.is_known_to_vary(key, holder)
        };
        self.state.contents().find(replaced).map(|(_, datum)| datum)
    }

    fn check_assumptions(&mut self, open: &OpenLoop) {
        let new_fields = self.state.fields().filter_map(|(holder, _)| Some((holder, open.state.get(holder)?)));
        let mut assumed: Vec<_> = open.state.contents().chain(new_fields).collect();
        assumed.retain(|(holder, _)| !open.varying.contains(holder));
        for (holder, before) in assumed {
            let now = self.state.get(holder);
            let escaped = matches!(before, Datum::Object { id, .. } if self.state.object(id).is_none());
            match holder {
                _ if now == Some(before) => {}
                Holder::Variable(index)
                    if now != Some(Datum::Undefined) && (open.assigned.contains(&index) || !escaped) =>
                {
                    self.lessons.learn(self.varies(open.key, index));
                }
                Holder::Field(id, piece) if now.is_some() && !escaped => {
                    self.lessons.learn_varying_field(open.key.and(self.allocation(id).key), piece);
                }
                _ => {}
            }
        }
        for object in &open.state.objects {
            let lines_up =
                |now: &super::state::VirtualObject| object.fields.iter().all(|&(piece, _)| now.field(piece).is_some());
            if !self.state.object(object.id).is_some_and(lines_up) {
                self.lessons.learn(Lesson::AllocateBefore(open.key.and(self.allocation(object.id).key)));
            }
        }
    }
}
