//! Casts, unboxing and array-store checks: folded where types are known, then tested in line against
//! the types that the profile saw, and last left to a helper.

use cilica_abi::method_table::{ELEMENT_TYPE, PARENT};
use cilica_abi::thread::Helper;
use cilica_jit_api::slot_ir::{Slot, SymbolIndex};
use cilica_jit_api::{Symbol, TypeId};
use cilica_jit_ssa::{Alias, Condition, Guess, MemoryAccess, Op, Scalar, Value};
use smallvec::SmallVec;

use super::Builder;
use super::control::{MEANINGFUL_COUNT, Step};
use super::state::{Datum, Path};
use crate::emit::{TYPE_HANDLE, Verdict};

const NULL_PROBABILITY: f32 = 0.05;
const USUAL: f32 = 0.99;
/// A type that is rarer than this at a cast gets no test of its own.
const MIN_SHARE: f32 = 0.05;

impl Builder<'_, '_> {
    /// The object's type, if it is not null.
    pub(super) fn exact_type(&mut self, object: Datum) -> Option<TypeId> {
        let handle = match object {
            Datum::Object { id, offset: 0 } => return Some(self.allocation(id).ty),
            Datum::Value(value) if self.symbol_of(value).is_some() => {
                let handle = self.load(value, TYPE_HANDLE);
                self.emitter.function.as_constant(handle)?
            }
            Datum::Value(value) => self.emitter.known_type(value)?,
            _ => return None,
        };
        self.observer.type_with_handle(handle)
    }

    pub(super) fn cast(&mut self, to: Slot, slot: Slot, symbol: SymbolIndex, throws: bool) -> Step {
        let (runtime, target) = (self.observer.runtime, self.type_named(symbol));
        let null = self.emitter.constant(Scalar::Ref, 0);
        let datum = self.get(slot);
        match self.exact_type(datum).zip(target).and_then(|(from, target)| runtime.can_cast(from, target)) {
            Some(succeeds) if succeeds || !throws => {
                self.set(to, if succeeds { datum } else { Datum::Value(null) });
                return Step::Next;
            }
            _ => {}
        }
        let object = self.realize(datum);
        let mut done = Vec::new();
        let is_null = self.emitter.test_constant(Condition::Equal, object, 0);
        let seen = self.current().method.profile.values(self.current().op);
        let trusted = seen.total >= MEANINGFUL_COUNT;
        if trusted && matches!(is_null, Verdict::Open(_)) && self.may_guess(Guess::ColdPath) {
            self.deoptimize_if(is_null, Guess::ColdPath);
        } else if !self.finish_if(is_null, NULL_PROBABILITY, Some((to, object)), &mut done) {
            return Step::Paths(done);
        }
        let handle = self.header(Datum::Value(object), TYPE_HANDLE);
        let traits = target.and_then(|target| runtime.type_traits(target));
        let mut outcomes: SmallVec<[(i64, f32, bool); 4]> = SmallVec::new();
        for &(seen_handle, count) in &seen.entries {
            let types = self.observer.type_with_handle(seen_handle as i64).zip(target);
            let succeeds = types.and_then(|(from, target)| runtime.can_cast(from, target));
            outcomes.extend(succeeds.map(|succeeds| (seen_handle as i64, count as f32 / seen.total as f32, succeeds)));
        }
        let successes: f32 = outcomes.iter().filter(|outcome| outcome.2).map(|outcome| outcome.1).sum();
        let complete = trusted
            && seen.entries.iter().map(|entry| entry.1).sum::<u64>() == seen.total
            && outcomes.len() == seen.entries.len();
        let may_guard =
            complete && self.may_guess(Guess::Target) && (!throws || outcomes.iter().all(|outcome| outcome.2));
        let is_exact = traits.is_some_and(|traits| traits.exact);
        if is_exact && !(may_guard && outcomes.len() == 1) {
            outcomes.clear();
        }
        let mut rest = 1.0;
        for (index, &(seen_handle, share, succeeds)) in outcomes.iter().enumerate() {
            let result = if succeeds { object } else { null };
            let matches = self.emitter.test_constant(Condition::Equal, handle, seen_handle);
            if may_guard && index + 1 == outcomes.len() {
                self.deoptimize_if(self.emitter.negated(matches), Guess::Target);
                self.finish_if(Verdict::Known(true), 1.0, Some((to, result)), &mut done);
                return Step::Paths(done);
            }
            if (may_guard || share >= MIN_SHARE) && (succeeds || !throws) {
                if !self.finish_if(matches, (share / rest).min(USUAL), Some((to, result)), &mut done) {
                    return Step::Paths(done);
                }
                rest -= share;
            }
        }
        let wanted = self.link(self.symbol(symbol));
        if is_exact || outcomes.is_empty() && !traits.is_some_and(|traits| traits.is_interface) {
            let expected = if throws {
                USUAL
            } else if seen.total == 0 {
                0.5
            } else {
                successes.clamp(1.0 - USUAL, USUAL)
            };
            let matches = self.emitter.test(Condition::Equal, handle, wanted);
            if !self.finish_if(matches, expected, Some((to, object)), &mut done) {
                return Step::Paths(done);
            }
        }
        if !is_exact && !self.finish_if_cached(handle, wanted, throws, (to, object), &mut done) {
            return Step::Paths(done);
        }
        let result = if throws {
            self.call_helper(Helper::Cast, &[object, wanted], None);
            if is_exact {
                self.emitter.finish(Op::Unreachable, &[], Default::default());
            }
            object
        } else if is_exact {
            null
        } else {
            self.call_helper(Helper::IsInstance, &[object, wanted], Some(Scalar::Ref))
        };
        self.finish_if(Verdict::Known(true), 1.0, Some((to, result)), &mut done);
        Step::Paths(done)
    }

    pub(super) fn check_unbox(&mut self, object: Slot, symbol: SymbolIndex) -> Step {
        let datum = self.get(object);
        let handle = self.header(datum, TYPE_HANDLE);
        let wanted = self.link(self.symbol(symbol));
        let matches = self.emitter.test(Condition::Equal, handle, wanted);
        if matches!(matches, Verdict::Open(_)) && self.may_guess(Guess::Target) {
            self.deoptimize_if(self.emitter.negated(matches), Guess::Target);
            return Step::Next;
        }
        let mut done = Vec::new();
        if self.finish_if(matches, USUAL, None, &mut done) {
            let object = self.slot_value(object);
            self.call_helper(Helper::CheckUnbox, &[object, wanted], None);
            done.extend(self.suspend());
        }
        Step::Paths(done)
    }

    pub(super) fn check_array_store(&mut self, array: Slot, value: Slot, stated: Option<SymbolIndex>) -> Step {
        let (array, value) = (self.get(array), self.get(value));
        let runtime = self.observer.runtime;
        let (object, stated) = (runtime.object_type(), stated.and_then(|symbol| self.type_named(symbol)));
        let element = self.exact_type(array).and_then(|ty| runtime.type_traits(ty)?.element);
        let known = self.exact_type(value).zip(element).and_then(|(from, element)| runtime.can_cast(from, element));
        if element.is_some_and(|element| element == object || Some(element) == stated) || known == Some(true) {
            return Step::Next;
        }
        let [value, array] = [value, array].map(|datum| self.realize(datum));
        let is_null = self.emitter.test_constant(Condition::Equal, value, 0);
        if self.came_from(value, array) || matches!(is_null, Verdict::Known(true)) {
            return Step::Next;
        }
        let mut done = Vec::new();
        let array_type = self.header(Datum::Value(array), TYPE_HANDLE);
        let element_type = self.load(array_type, MemoryAccess::new(Scalar::I64, ELEMENT_TYPE as i32, Alias::Immutable));
        if let Some(handle) = self.observer.bound(Symbol::Type(stated.unwrap_or(object))) {
            let takes_it = self.emitter.test_constant(Condition::Equal, element_type, handle);
            if stated.is_some() && self.may_guess(Guess::Target) {
                self.deoptimize_if(self.emitter.negated(takes_it), Guess::Target);
                return Step::Next;
            }
            if !self.finish_if(takes_it, if stated.is_some() { USUAL } else { 0.4 }, None, &mut done) {
                return Step::Paths(done);
            }
        }
        if !self.finish_if(is_null, NULL_PROBABILITY, None, &mut done) {
            return Step::Paths(done);
        }
        let value_type = self.header(Datum::Value(value), TYPE_HANDLE);
        let matches = self.emitter.test(Condition::Equal, value_type, element_type);
        if !self.finish_if(matches, 0.7, None, &mut done) {
            return Step::Paths(done);
        }
        let parent = self.load(value_type, MemoryAccess::new(Scalar::I64, PARENT as i32, Alias::Immutable));
        let derives = self.emitter.test(Condition::Equal, parent, element_type);
        if self.finish_if(derives, 0.7, None, &mut done) {
            self.call_helper(Helper::CheckArrayStore, &[array, value], None);
            done.extend(self.suspend());
        }
        Step::Paths(done)
    }

    /// Finishes a cast whose outcome is in the cache of the object's type. Says whether a path is left.
    fn finish_if_cached(
        &mut self,
        handle: Value,
        wanted: Value,
        throws: bool,
        (to, object): (Slot, Value),
        done: &mut Vec<Path>,
    ) -> bool {
        let Some((found, entry)) = self.probe_type_cache(handle, wanted) else { return true };
        let [hit, miss] = self.split(found, USUAL);
        let mut left: Vec<_> = miss.into_iter().collect();
        if self.follow(hit) {
            let outcome = self.cached_value(entry);
            let succeeds = self.emitter.test_constant(Condition::NotEqual, outcome, 0);
            if self.finish_if(succeeds, if throws { USUAL } else { 0.5 }, Some((to, object)), done) {
                let null = self.emitter.constant(Scalar::Ref, 0);
                self.finish_if(Verdict::Known(!throws), 1.0, Some((to, null)), done)
                    .then(|| left.extend(self.suspend()));
            }
        }
        self.merge(left)
    }

    /// Whether the value was loaded from an element of this very array.
    fn came_from(&self, value: Value, array: Value) -> bool {
        let function = &self.emitter.function;
        let Op::Load(access) = function[value].op else { return false };
        let address = &function[function[value].args[0]];
        access.offset == 0 && matches!(address.op, Op::ElementAddress { .. }) && address.args[0] == array
    }

    /// Where the test holds, the operation is done, with this result. Says whether a path is left.
    fn finish_if(
        &mut self,
        verdict: Verdict,
        probability: f32,
        result: Option<(Slot, Value)>,
        done: &mut Vec<Path>,
    ) -> bool {
        let [holds, fails] = self.split(verdict, probability);
        if self.follow(holds) {
            if let Some((to, value)) = result {
                self.set_value(to, value);
            }
            done.extend(self.suspend());
        }
        self.follow(fails)
    }
}
