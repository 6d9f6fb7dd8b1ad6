//! Which register a value gets, and which value loses one.

use cilica_abi::convention::Register;

use super::walk::Walker;
use crate::operand::{RegisterSet, VReg};

/// A value that is expected to outlive this many calls is best in a register that they keep.
const CALLS_WORTH_SAVING: f32 = 0.4;
/// Code that runs less often than this spills sooner than make every call save another register.
const FREQUENCY_WORTH_SAVING: f32 = 0.3;
/// Evicting a value that has yet to be stored costs this much more.
const UNSAVED_WEIGHT: f32 = 1.5;
const LONGEST_CHAIN: usize = 6;

impl Walker<'_> {
    /// A free register, if one is worth taking.
    pub(super) fn free_register(&self, value: VReg, excluded: RegisterSet) -> Option<Register> {
        let mut free = self.file.suitable_for(value) - excluded - self.registers.occupied;
        let definition = &self.demand.definitions[value.index()];
        if self.frequency.max(definition.frequency * definition.calls / 2.0) < FREQUENCY_WORTH_SAVING {
            free = free - (self.file.callee_saved - self.used);
        }
        if definition.calls >= CALLS_WORTH_SAVING && !(free & self.file.callee_saved).is_empty() {
            free = free & self.file.callee_saved;
        }
        if let Some(wish) = self.wish(value).filter(|&wish| free.contains(wish)) {
            return Some(wish);
        }
        let costless = free - (self.file.callee_saved - self.used);
        let choices = [costless - self.carried, costless, free].into_iter().find(|set| !set.is_empty())?;
        let just_freed = (choices & self.freed & self.file.caller_saved).iter().next();
        just_freed
            .or_else(|| self.file.caller_saved_in_order.iter().copied().find(|&register| choices.contains(register)))
            .or_else(|| choices.iter().next())
    }

    /// The register of the least urgent value, with what losing it would cost.
    pub(super) fn victim(&self, among: RegisterSet) -> Option<(Register, f32)> {
        let cost = |register: Register| {
            let urgency = self.urgency[self.registers.value_in(register).index()];
            (register, if self.registers.has_saved(register) { urgency } else { UNSAVED_WEIGHT * urgency + 1e-12 })
        };
        (among & self.registers.occupied).iter().map(cost).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Where the value was last, or where it or a value that it turns into is wanted.
    fn wish(&self, mut value: VReg) -> Option<Register> {
        if let Some(register) = self.last_register[value.index()] {
            return Some(register);
        }
        for _ in 0..LONGEST_CHAIN {
            let definition = &self.demand.definitions[value.index()];
            let own = self.first_register[value.index()];
            match definition.becomes {
                Some((next, _)) if own.is_none() => value = next,
                _ => return own.or(definition.wanted_in),
            }
        }
        None
    }
}
