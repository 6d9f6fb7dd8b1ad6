//! Finds what a call runs: from its symbol, from an exact type or a known cell, or by testing for
//! the targets that the profile saw.

use cilica_abi::thread::Helper;
use cilica_jit_api::observations::{Builtin, CallTarget};
use cilica_jit_api::remarks::Decision;
use cilica_jit_api::slot_ir::{Callee, List, Slot, SymbolIndex};
use cilica_jit_api::{MethodId, Symbol};
use cilica_jit_ssa::{Condition, Guess, Scalar, Value};
use smallvec::SmallVec;

use super::Builder;
use super::control::{MEANINGFUL_COUNT, Step};
use super::state::Path;
use crate::emit::TYPE_HANDLE;

/// A target that is rarer than this gets no test of its own, unless it is the last one seen.
const MIN_SHARE: f32 = 0.1;
const MAX_TESTED_TARGETS: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct CallSite {
    pub to: Option<Slot>,
    pub callee: Callee,
    pub arguments: List,
}

impl Builder<'_, '_> {
    pub(super) fn call(&mut self, to: Option<Slot>, callee: Callee, arguments: List) -> Step {
        let site = CallSite { to, callee, arguments };
        Step::Paths(match callee {
            Callee::Direct(symbol) => match self.symbol(symbol) {
                Symbol::Method(method) => self.call_target(site, CallTarget { method, unboxes: false }),
                _ => self.call_as_written(site),
            },
            Callee::Virtual { method, .. } | Callee::Dispatch(method) => self.call_on_receiver(site, method),
            Callee::Indirect(cell) => self.call_through(site, cell),
            Callee::Helper(Helper::ThreadStatic) => self.thread_static(site),
            Callee::Helper(_) | Callee::Native { .. } => self.call_as_written(site),
        })
    }

    fn call_on_receiver(&mut self, site: CallSite, symbol: SymbolIndex) -> Vec<Path> {
        let Symbol::Dispatch(method) = self.symbol(symbol) else { return self.call_as_written(site) };
        let runtime = self.observer.runtime;
        let receiver = self.operand(self.body().arguments[site.arguments.start as usize].value, Scalar::Ref);
        self.null_check(receiver);
        if let Some(ty) = self.exact_type(receiver) {
            return match runtime.dispatch_target(ty, method) {
                Some(target) => self.call_target(site, target),
                None => self.call_as_written(site),
            };
        }
        let handle = self.header(receiver, TYPE_HANDLE);
        self.call_by_profile(site, handle, |builder, seen| {
            runtime.dispatch_target(builder.observer.type_with_handle(seen)?, method)
        })
    }

    fn call_through(&mut self, site: CallSite, cell: Slot) -> Vec<Path> {
        let runtime = self.observer.runtime;
        let cell = self.slot_value(cell);
        let named = self.symbol_of(cell).and_then(method_named).map(|method| CallTarget { method, unboxes: false });
        match named.or_else(|| runtime.cell_target(self.emitter.known_bits(cell)? as u64)) {
            Some(target) => self.call_target(site, target),
            None if self.emitter.known_bits(cell).is_some() => self.call_as_written(site),
            None => self.call_by_profile(site, cell, |_, seen| runtime.cell_target(seen as u64)),
        }
    }

    /// `key` is the value whose profile the site keeps.
    fn call_by_profile(
        &mut self,
        site: CallSite,
        key: Value,
        resolve: impl Fn(&mut Self, i64) -> Option<CallTarget>,
    ) -> Vec<Path> {
        let seen = self.current().method.profile.values(self.current().op);
        let mut cases: SmallVec<[(i64, u64, CallTarget); 4]> = SmallVec::new();
        for (index, &(value, count)) in seen.entries.iter().enumerate().take(MAX_TESTED_TARGETS) {
            let share = count as f32 / seen.total as f32;
            let completes = index == cases.len() && cases.iter().map(|case| case.1).sum::<u64>() + count == seen.total;
            let Some(target) = resolve(self, value as i64).filter(|_| share >= MIN_SHARE || completes) else {
                continue;
            };
            // A test and a direct call beat nothing but the probe of a dispatch cell.
            if matches!(site.callee, Callee::Dispatch(_)) || self.choose_inlinee(site, target, share).is_ok() {
                cases.push((value as i64, count, target));
            }
        }
        let may_guard = seen.total >= MEANINGFUL_COUNT && self.may_guess(Guess::Target);
        let (mut paths, mut rest) = (Vec::new(), seen.total);
        for (value, count, target) in cases {
            let matches = self.emitter.test_constant(Condition::Equal, key, value);
            if count == rest && may_guard {
                self.deoptimize_if(self.emitter.negated(matches), Guess::Target);
                paths.extend(self.call_target(site, target));
                return paths;
            }
            let [hit, miss] = self.split(matches, count as f32 / (rest as f32 * 1.01));
            if self.follow(hit) {
                paths.extend(self.call_target(site, target));
            }
            if !self.follow(miss) {
                return paths;
            }
            rest -= count;
        }
        let named = match site.callee {
            Callee::Virtual { method, .. } | Callee::Dispatch(method) => Some(self.symbol(method)),
            _ => None,
        };
        let reason = match seen.total {
            0 => "its target is unknown, and the profile has not seen one",
            _ if rest < seen.total => "an indirect call stays for the targets that are not tested for",
            _ => "none of the targets that the profile saw is both frequent and small",
        };
        self.remark(Decision::NotInlined, named, reason);
        paths.extend(self.call_as_written(site));
        paths
    }

    fn call_target(&mut self, site: CallSite, target: CallTarget) -> Vec<Path> {
        if !self.emitter.is_reachable() {
            return Vec::new();
        }
        match self.observer.traits(target.method).builtin.filter(|_| matches!(site.callee, Callee::Direct(_))) {
            Some(Builtin::PureFunction(address)) => return self.call_pure_function(site, target.method, address),
            Some(builtin) if self.expand_byte_range(site, builtin) => return self.suspend().into_iter().collect(),
            _ => {}
        }
        let subject = Some(Symbol::Method(target.method));
        let refusal = match self.choose_inlinee(site, target, 1.0) {
            Ok((method, allowed)) => {
                let (size, frequency) = (method.size, self.state.frequency);
                self.remark(
                    Decision::Inlined,
                    subject,
                    format_args!("size {size} of the {allowed} allowed at frequency {frequency:.2}"),
                );
                return self.inline(site, method, target.unboxes, false).returned;
            }
            Err(refusal) => refusal,
        };
        let Some(method) = self.choose_early_exit(site, target) else {
            self.remark(Decision::NotInlined, subject, refusal);
            return self.really_call(site, target);
        };
        self.remark(Decision::Inlined, subject, format_args!("only its early exit, since {refusal}"));
        let mut paths = self.inline(site, method, target.unboxes, true);
        if self.merge(paths.abandoned) {
            paths.returned.extend(self.really_call(site, target));
        }
        paths.returned
    }

    fn really_call(&mut self, site: CallSite, target: CallTarget) -> Vec<Path> {
        let own_cell = Symbol::Method(target.method);
        let callee = match self.observer.bound(own_cell) {
            Some(_) => self.call_own_cell(site, own_cell, target.unboxes),
            None => self.call_as_written(site),
        };
        if self.never_returns(target.method) {
            for path in callee {
                self.resume(path);
                self.emitter.finish(cilica_jit_ssa::Op::Unreachable, &[], Default::default());
            }
            return Vec::new();
        }
        callee
    }
}

const fn method_named(symbol: Symbol) -> Option<MethodId> {
    match symbol {
        Symbol::Method(method) => Some(method),
        _ => None,
    }
}
