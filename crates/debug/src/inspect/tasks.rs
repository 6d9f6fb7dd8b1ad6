//! `async` methods: their state machines, and who awaits whom.

use cilica_metadata::{Opcode, Operand};
use cilica_types::Method;

use super::{Inspector, Value};
use crate::{Frame, Place};

const BUILDERS: [&str; 2] = ["<>t__builder", "$Builder"];
const STATES: [&str; 2] = ["<>1__state", "$State"];
/// The fields that lead from a task, or from what wraps its continuation, to whoever comes next.
const LINKS: [&str; 4] = ["m_continuationObject", "m_action", "_continuation", "_target"];
const MOST_LINKS: usize = 1000;

impl Inspector<'_> {
    /// In debug code a state machine is an object.
    pub fn state_machine_of(&self, frame: &Frame) -> Option<Place> {
        let (method, owner) = (frame.site.method, frame.site.method.owner());
        let is_async = method.name() == "MoveNext" && BUILDERS.iter().any(|name| owner.find_field(name).is_some());
        (is_async && owner.is_reference_type())
            .then(|| self.thread.follow(&Place::fixed(*frame.variables.first()?)).ok()?)?
    }

    fn any_field(&self, value: &Value, names: &[&str]) -> Option<Value> {
        let field = names.iter().find_map(|name| self.field(value, name).ok())?;
        self.concrete(&field).ok().filter(|value| !value.is_null())
    }

    /// The `MoveNext` and the machine of the method that awaits this one, of the one that awaits that, and so on.
    pub fn awaiters_of(&self, machine: &Place) -> Vec<(Method, Place)> {
        let task =
            self.any_field(&self.value_of(machine.clone()), &BUILDERS).and_then(|it| self.any_field(&it, &["m_task"]));
        let next = |link: &Value| match self.sequence(link).ok()? {
            Some(list) => {
                (0..list.len()).filter_map(|at| self.concrete(&list.element(at).ok()?).ok()).find(|it| !it.is_null())
            }
            None => self.any_field(link, &LINKS),
        };
        let awaiter = |link: Value| {
            let machine = self.any_field(&link, &["StateMachine"])?;
            Some((machine.ty.find_method("MoveNext", 0)?, machine.object()?.clone()))
        };
        std::iter::successors(task, next).skip(1).take(MOST_LINKS).filter_map(awaiter).collect()
    }

    /// Where a machine that waits has stored its state.
    pub fn waiting_offset(&self, move_next: Method, machine: &Place) -> Option<u32> {
        let state = self.bits(&self.any_field(&self.value_of(machine.clone()), &STATES)?).ok()? as i32;
        let all: Vec<_> = move_next.body().ok()??.instructions().map_while(Result::ok).collect();
        let is_state = |operand| {
            let Operand::Token(token) = operand else { return false };
            move_next
                .module()
                .resolve_field(token, move_next.context())
                .is_ok_and(|field| STATES.contains(&field.name()))
        };
        let pushes_state = |it: &cilica_metadata::Instruction| {
            it.operand == Operand::I32(state)
                || (0..=8).contains(&state) && it.opcode as i32 - Opcode::LdcI4_0 as i32 == state
        };
        // `ldc; dup; stloc; stfld`
        let store = all
            .windows(4)
            .find(|it| pushes_state(&it[0]) && it[3].opcode == Opcode::Stfld && is_state(it[3].operand))?;
        Some(store[3].next)
    }
}
