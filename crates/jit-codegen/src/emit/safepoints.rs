//! Collects the safepoints, with just the sites that they name and one copy of each frame state and list of roots.

use cilica_abi::convention::Register;
use cilica_jit_api::optimized_code::{self as code, Location, OptimizedCode, Part, StateValue};
use cilica_jit_api::remarks::{Remark, Source};
use cilica_jit_machine::{Assembled, Label};
use cilica_jit_ssa::{Function, Guess, Op, Scalar, SiteId, StateId, Table, Value};
use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};

use super::Emitter;
use crate::allocate::Place;
use crate::backend::Backend;
use crate::frame::Frame;
use crate::roots::Roots;

pub(super) struct Safepoints<'a> {
    function: &'a Function,
    frame: &'a Frame,
    roots: &'a [Roots],
    /// So far, each safepoint's offset is from its label.
    result: OptimizedCode,
    labels: Vec<Label>,
    /// One for each of the sources.
    source_labels: Vec<Label>,
    sites: Table<SiteId, Option<u32>>,
    states: HashMap<(StateId, &'a [Place]), u32>,
    root_lists: HashMap<&'a Roots, u32>,
}

impl<'a> Safepoints<'a> {
    pub(super) fn new(function: &'a Function, frame: &'a Frame, roots: &'a [Roots]) -> Self {
        let sites = Table::filled(function.sites.len(), None);
        let result = OptimizedCode::default();
        Self {
            function,
            frame,
            roots,
            result,
            labels: Vec::new(),
            source_labels: Vec::new(),
            sites,
            states: HashMap::new(),
            root_lists: HashMap::new(),
        }
    }

    fn root_list(&mut self, number: u32) -> u32 {
        let (roots, lists) = (&self.roots[number as usize], &mut self.result.root_lists);
        *self.root_lists.entry(roots).or_insert_with(|| {
            lists.push(roots.iter().map(|&(place, kind)| (location(self.frame, place), kind)).collect());
            lists.len() as u32 - 1
        })
    }

    pub(super) fn finish(mut self, assembled: &Assembled) -> OptimizedCode {
        for (safepoint, &label) in self.result.safepoints.iter_mut().zip(&self.labels) {
            safepoint.offset += assembled.offset(label);
        }
        for (source, &label) in self.result.sources.iter_mut().zip(&self.source_labels) {
            source.offset = assembled.offset(label);
        }
        for remark in &self.function.notes.remarks {
            let site = self.site(SiteId(remark.site));
            self.result.remarks.push(Remark { site, ..remark.clone() });
        }
        self.result
    }

    fn site(&mut self, id: SiteId) -> u32 {
        if let Some(index) = self.sites[id] {
            return index;
        }
        let site = self.function.sites[id];
        let caller = site.caller.map(|caller| self.site(SiteId(caller)));
        let index = self.result.sites.len() as u32;
        self.result.sites.push(code::Site { caller, ..site });
        self.sites[id] = Some(index);
        index
    }

    fn state(&mut self, id: StateId, places: &'a [Place]) -> u32 {
        let (function, frame, states) = (self.function, self.frame, &mut self.result.states);
        *self.states.entry((id, places)).or_insert_with(|| {
            let mut places = places.iter();
            let mut state = function.states[id].locate(|value| match function[value].op {
                Op::Const(bits) => StateValue::Const(bits),
                Op::FrameAddress { slot, offset } => {
                    StateValue::FrameAddress(frame.slot_offset(slot).wrapping_add(offset))
                }
                _ => StateValue::In(location(frame, *places.next().expect("each value has an operand"))),
            });
            if function.states[id].values().any(|value| function.ty(value).is_vector()) {
                split_vector_constants(function, &mut state);
            }
            states.push(state);
            states.len() as u32 - 1
        })
    }
}

/// The runtime's constants are words.
fn split_vector_constants(function: &Function, state: &mut code::FrameState) {
    let split = |part: Part| -> SmallVec<[Part; 4]> {
        let (StateValue::Const(number), true) = (part.value, part.scalar.is_vector()) else { return smallvec![part] };
        let bits = function.vector_bits(number);
        let word = |(offset, bytes): (u32, &[u8; 8])| Part {
            offset,
            scalar: Scalar::I64,
            value: StateValue::Const(i64::from_le_bytes(*bytes)),
        };
        (part.offset..).step_by(8).zip(bits[..part.scalar.size() as usize].as_chunks().0).map(word).collect()
    };
    for activation in &mut state.activations {
        let parts =
            activation.parts.iter().flat_map(|&(slot, part)| split(part).into_iter().map(move |part| (slot, part)));
        activation.parts = parts.collect();
    }
    for object in &mut state.objects {
        object.parts = object.parts.iter().copied().flat_map(split).collect();
    }
}

fn location(frame: &Frame, place: Place) -> Location {
    match place {
        Place::Register(register) => Location::Register(register),
        Place::Spill(slot) => Location::Frame(frame.spill_offset(slot)),
    }
}

impl<A: Backend> Emitter<'_, A> {
    /// The code from here on is for this value.
    pub(crate) fn record_source(&mut self, value: Value, has_frame: bool) {
        let table = &mut self.safepoints;
        let Some(site) = self.function.source_of(value).map(|site| table.site(site)) else { return };
        if table.result.sources.last().is_none_or(|last| (last.site, last.has_frame) != (site, has_frame)) {
            table.result.sources.push(Source { offset: 0, site, has_frame });
            table.source_labels.push(self.code.mark());
        }
    }

    /// Follows a call, which is a safepoint if its instruction has one.
    pub(crate) fn record_return(&mut self, guess: Option<Guess>) {
        if let Some(safepoint) = self.instruction.safepoint {
            self.record(safepoint, false, guess);
        }
    }

    /// The callee-saved registers that still hold a caller's value, or that this instruction's safepoint names.
    pub(crate) fn registers_for_stack_walks(&self) -> Vec<Register> {
        let is_named = |place: Place, number: u32| {
            let has_state = self.machine.safepoints[number as usize].state.is_some();
            self.safepoints.roots[number as usize].iter().any(|root| root.0 == place)
                || has_state && self.allocation.places(&self.instruction.operands).contains(&place)
        };
        let is_needed = |&register: &Register| {
            self.frame.saved_registers.iter().all(|saved| saved.0 != register)
                || self.instruction.safepoint.is_some_and(|number| is_named(Place::Register(register), number))
        };
        A::ABI.callee_saved.iter().copied().filter(is_needed).collect()
    }

    /// Puts a safepoint here or, for a fault, at the next access.
    pub(crate) fn record(&mut self, number: u32, fault: bool, guess: Option<Guess>) {
        let safepoint = self.machine.safepoints[number as usize];
        let places = self.allocation.places(&self.instruction.operands);
        let table = &mut self.safepoints;
        let site = table.site(safepoint.site);
        let state = safepoint.state.map(|state| table.state(state, &places[safepoint.first_operand.0 as usize..]));
        let root_list = table.root_list(number);
        table.result.safepoints.push(code::Safepoint { offset: fault.into(), site, root_list, state, guess });
        table.labels.push(if fault { self.code.mark_access() } else { self.code.mark() });
    }
}
