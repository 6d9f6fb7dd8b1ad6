//! Frame states over SSA values: what the baseline frames would hold at an instruction.

use cilica_jit_api::TypeId;
use cilica_jit_api::optimized_code as code;
use cilica_jit_api::slot_ir::Slot;

use crate::{Scalar, Value};

/// Several instructions may share one, so a pass that copies code must copy its states.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameState {
    /// How many, counted from the outermost.
    pub activations: u32,
    /// The type and array length of each removed object.
    pub objects: Vec<(TypeId, u32)>,
    pub entries: Vec<StateEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateEntry {
    pub holder: Holder,
    pub value: StateValue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Part {
        activation: u32,
        slot: Slot,
        offset: u32,
        scalar: Scalar,
    },
    /// The value is the slot's address.
    InMemory {
        activation: u32,
        slot: Slot,
    },
    Field {
        object: u32,
        offset: u32,
        scalar: Scalar,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StateValue {
    /// May float, and then needs no location.
    Value(Value),
    SlotAddress {
        activation: u32,
        slot: Slot,
        offset: i32,
    },
    Object {
        index: u32,
        offset: i32,
    },
}

impl FrameState {
    /// In the order of the entries, with repeats.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.entries.iter().filter_map(|entry| match entry.value {
            StateValue::Value(value) => Some(value),
            _ => None,
        })
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.entries.iter_mut().filter_map(|entry| match &mut entry.value {
            StateValue::Value(value) => Some(value),
            _ => None,
        })
    }

    /// The runtime's form. `locate` is called in the order of [`Self::values`].
    pub fn locate(&self, mut locate: impl FnMut(Value) -> code::StateValue) -> code::FrameState {
        let mut activations = vec![code::Activation::default(); self.activations as usize];
        let mut objects: Vec<_> =
            self.objects.iter().map(|&(ty, length)| code::RemovedObject { ty, length, parts: Vec::new() }).collect();
        for entry in &self.entries {
            let value = match entry.value {
                StateValue::Value(value) => locate(value),
                StateValue::SlotAddress { activation, slot, offset } => {
                    code::StateValue::SlotAddress { activation, slot, offset }
                }
                StateValue::Object { index, offset } => code::StateValue::Object { index, offset },
            };
            match entry.holder {
                Holder::Part { activation, slot, offset, scalar } => {
                    activations[activation as usize].parts.push((slot, code::Part { offset, scalar, value }));
                }
                Holder::InMemory { activation, slot } => activations[activation as usize].in_memory.push((slot, value)),
                Holder::Field { object, offset, scalar } => {
                    objects[object as usize].parts.push(code::Part { offset, scalar, value });
                }
            }
        }
        code::FrameState { activations, objects }
    }
}
