//! II.9.2: following parents and interfaces, and those of their type arguments, must reach only finitely
//! many types. It does not if a type parameter comes back to itself inside a larger argument.

use std::collections::HashSet;

use crate::{Result, Type};

/// Where the argument of one type parameter goes next, and whether it has been wrapped on the way.
type Flow = (Type, bool);

impl Type {
    /// Of a generic definition.
    pub(crate) fn has_infinite_closure(self) -> Result<bool> {
        for &start in self.type_arguments() {
            let (mut pending, mut seen) = (vec![(self, (start, false))], HashSet::new());
            while let Some((owner, (parameter, has_grown))) = pending.pop() {
                let mut flows = Vec::new();
                for related in owner.parent()?.into_iter().chain(owner.declared_interfaces()?) {
                    related.trace(parameter, &mut flows)?;
                }
                for (next_owner, (next, grows)) in flows {
                    let flow = (next, has_grown || grows);
                    if flow == (start, true) {
                        return Ok(true);
                    }
                    pending.extend(seen.insert(flow).then_some((next_owner, flow)));
                }
            }
        }
        Ok(false)
    }

    /// Adds a flow, with the definition that it enters, for each argument in this type that mentions
    /// `parameter`. Returns whether the type mentions it.
    fn trace(self, parameter: Self, flows: &mut Vec<(Self, Flow)>) -> Result<bool> {
        if self == parameter || !self.contains_generic_parameters() {
            return Ok(self == parameter);
        }
        if let Some(element) = self.element() {
            return element.trace(parameter, flows);
        }
        let (definition, mut is_mentioned) = (self.generic_definition()?, false);
        for (&argument, &receiver) in self.type_arguments().iter().zip(definition.type_arguments()) {
            if argument.trace(parameter, flows)? {
                flows.push((definition, (receiver, argument != parameter)));
                is_mentioned = true;
            }
        }
        Ok(is_mentioned)
    }
}
