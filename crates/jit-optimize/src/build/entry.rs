//! How the compiled method gets its slots: from its parameters, or from the frame that it replaces.

use std::rc::Rc;

use cilica_jit_api::Symbol;
use cilica_jit_api::optimized_code::ReplacementInput;
use cilica_jit_api::slot_ir::{OpIndex, Slot};
use cilica_jit_ssa::{Alias, Function, MemoryAccess, Passed, Scalar, Value};

use super::Builder;
use super::calls::travelling_pieces;
use super::lessons::Key;
use super::state::Datum;
use super::storage::Location;
use crate::method::{Method, slots_with_lasting_addresses};

impl Builder<'_, '_> {
    pub(super) fn enter_root(&mut self, method: Rc<Method>) {
        self.state.frequency = 1.0;
        self.emitter.function.own_cell = self.observer.bound(Symbol::Method(method.id)).map(|cell| cell as u64);
        match self.request.replace_at {
            Some(op) => self.enter_at_loop(method, op),
            None => self.enter_by_call(method),
        }
    }

    fn enter_by_call(&mut self, method: Rc<Method>) {
        self.push_activation(method.clone(), Key::default(), None, |_| None);
        for slot in (0..method.body.parameter_count).map(Slot) {
            let ty = method.body.slot_type(slot);
            let pieces = travelling_pieces(&method.body, ty);
            if pieces.is_empty() {
                let address = self.add_parameter(Passed::Memory { size: method.body.size_of(ty) });
                self.load_slot(slot, ty, Location::off_heap(address, 0));
            }
            for piece in pieces {
                let value = self.add_parameter(Passed::Scalar(piece.scalar.widened()));
                self.write(self.slot_location(slot).at(piece.offset), piece.scalar, Datum::Value(value));
            }
        }
        self.poll();
    }

    fn enter_at_loop(&mut self, method: Rc<Method>, op: OpIndex) {
        let buffer = self.add_parameter(Passed::Scalar(Scalar::I64));
        let lasting = slots_with_lasting_addresses(&method, &mut |callee| self.observer.method(callee));
        let (mut inputs, mut offset) = (Vec::new(), 0);
        let mut addresses = vec![None; lasting.len()];
        for (slot, info) in (0..).map(Slot).zip(&method.body.slots) {
            let borrowed = lasting[slot.index()];
            if borrowed {
                addresses[slot.index()] =
                    Some(self.emitter.load(buffer, MemoryAccess::new(Scalar::I64, offset as i32, Alias::Unknown)));
            }
            if borrowed || info.pinned || info.shared_with_filter || method.liveness().contains(op, slot) {
                inputs.push(ReplacementInput { slot, offset, borrowed });
                offset += if borrowed { 8 } else { method.body.size_of(info.ty).next_multiple_of(8) };
            }
        }
        self.push_activation(method.clone(), Key::default(), None, |slot| addresses[slot.index()]);
        self.current_mut().op = op;
        for input in inputs.iter().filter(|input| !input.borrowed) {
            self.load_slot(
                input.slot,
                method.body.slot_type(input.slot),
                Location::off_heap(buffer, input.offset as i32),
            );
        }
        self.emitter.forget_memory();
        self.emitter.function.replacement_inputs = Some(inputs);
    }

    fn add_parameter(&mut self, passed: Passed) -> Value {
        self.emitter.function.parameters.push(passed);
        let ty = if let Passed::Scalar(scalar) = passed { scalar } else { Scalar::I64 };
        self.emitter.function.add_parameter(Function::ENTRY, ty)
    }
}
