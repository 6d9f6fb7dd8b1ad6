//! The builder's remarks: on calls, allocations, and the checks that it never emits.

use std::fmt::Display;

use cilica_abi::thread::Trap;
use cilica_jit_api::Symbol;
use cilica_jit_api::remarks::Decision;
use cilica_jit_api::slot_ir::{Op, OpIndex};
use cilica_jit_ssa::Site;

use super::Builder;
use super::state::ObjectId;
use crate::method::Method;
use crate::remarks;

impl Builder<'_, '_> {
    /// Before there is an activation.
    pub(super) fn note_entry(&mut self, root: &Method) {
        let function = &mut self.emitter.function;
        if function.keeps_sources() {
            let op = self.request.replace_at.unwrap_or(OpIndex(0));
            let site =
                function.sites.push(Site { method: root.id, op, origin: root.body.origins[op.index()], caller: None });
            function.set_source(Some(site));
        }
    }

    /// What is emitted next belongs to the current operation.
    #[inline]
    pub(super) fn note_source(&mut self) {
        if self.emitter.function.keeps_sources() {
            let site = self.site();
            self.emitter.function.set_source(Some(site));
        }
    }

    #[inline]
    pub(super) fn remark(&mut self, decision: Decision, subject: Option<Symbol>, reason: impl Display) {
        if self.emitter.function.keeps_remarks() && self.emitter.is_reachable() {
            let site = self.site();
            self.emitter.function.remark(site, decision, subject, reason);
        }
    }

    pub(super) fn remark_on_needless_check(&mut self, trap: Trap) {
        if self.emitter.function.keeps_remarks() {
            let site = self.site();
            remarks::on_check(
                &mut self.emitter.function,
                site,
                trap,
                Decision::CheckRemoved,
                remarks::FOLLOWS_FROM_TESTS,
            );
        }
    }

    /// The object is being allocated, because of the current operation.
    pub(super) fn remark_on_escape(&mut self, id: ObjectId) {
        let (Some(site), ty) =
            (self.allocation(id).site.filter(|_| self.emitter.function.keeps_remarks()), self.allocation(id).ty)
        else {
            return;
        };
        let current = self.current();
        let (op, offset) = (self.body().ops[current.op.index()], self.body().origins[current.op.index()].il_offset);
        let cause = match op {
            Op::Call { .. } | Op::TailCall { .. } => "a call that is not inlined takes it",
            Op::Store { .. } | Op::Atomic { .. } | Op::CheckArrayStore { .. } => {
                "it is stored in memory, or at a varying index"
            }
            Op::Return { .. } => "it is returned",
            Op::ElementAddress { .. } => "it is indexed by a variable",
            Op::LoopHead { .. } => "a loop replaces it or lets it escape",
            _ => "its address is needed, or it meets another object where paths join",
        };
        let within = match self.activations.len() {
            1 => String::new(),
            _ => format!(" of {}", self.observer.runtime.describe(Symbol::Method(current.method.id))),
        };
        let reason = format!("{cause}, at IL_{offset:04x}{within}");
        self.emitter.function.remark(site, Decision::AllocationKept, Some(Symbol::Type(ty)), reason);
    }

    pub(super) fn remark_on_removed_allocations(&mut self) {
        for allocation in self.allocations.iter().filter(|allocation| allocation.allocated.is_none()) {
            if let Some(site) = allocation.site {
                let subject = Some(Symbol::Type(allocation.ty));
                self.emitter.function.remark(site, Decision::AllocationRemoved, subject, "it never escapes");
            }
        }
    }
}
