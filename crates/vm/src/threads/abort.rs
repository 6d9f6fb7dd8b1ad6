//! Aborting a thread that is inside `ControlledExecution.Run`, or a debugger's evaluation.
//!
//! A request stays in the thread's poll word until `Run` withdraws it, and is thrown at each poll and
//! wait where that is safe. Leaving a `catch` polls, so catching the exception does not end the abort.
//!
//! Polls are only in prologues, at loop heads and there. None lies between the return from
//! `Monitor.Enter` and the `try` after it, so no lock can be left behind.

use std::sync::atomic::Ordering;

use cilica_jit_api::facts::{Clause, ClauseKind, Facts};
use cilica_jit_env::{Env, method_id};
use cilica_metadata::{Instruction, Opcode, Operand};
use cilica_types::Method;

use super::mutator::Mutator;
use super::registry::ABORT;
use crate::exceptions::Thrown;
use crate::stack::Activation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AbortPoint {
    Poll,
    /// The locks are written to survive an exception from a wait.
    Wait,
}

impl Mutator {
    /// Does nothing if no running thread has this id.
    pub fn request_abort(&mut self, managed_id: u32) {
        self.with_each_thread(|thread| {
            if thread.managed_id() == managed_id {
                thread.context.poll.fetch_or(ABORT, Ordering::SeqCst);
            }
        });
    }

    pub fn reset_abort(&self) {
        self.context.poll.fetch_and(!ABORT, Ordering::SeqCst);
    }

    pub fn throw_abort(&mut self) -> Thrown {
        self.throw_default("System.Threading.ThreadAbortException")
    }

    /// Whether an abort has been requested, and may be thrown here.
    #[inline]
    pub fn is_abort_due(&self, point: AbortPoint) -> bool {
        self.context.poll.load(Ordering::SeqCst) & ABORT != 0 && self.is_abortable(point)
    }

    pub(crate) fn poll_or_abort(&mut self) -> Result<(), Thrown> {
        self.poll();
        self.obey_hold();
        if self.must_leave() {
            return Err(self.throw_end());
        }
        if self.is_abort_due(AbortPoint::Poll) { Err(self.throw_abort()) } else { Ok(()) }
    }

    #[cold]
    fn is_abortable(&self, point: AbortPoint) -> bool {
        let mut was_called_by_runtime = false;
        let floor = self.floor_of_late_evaluation();
        for frame in self.frames().take_while(|frame| floor.is_none_or(|floor| frame.frame_pointer < floor)) {
            was_called_by_runtime |= frame.code.is_none();
            let lacks_state = frame.safepoint().is_some_and(|safepoint| safepoint.state.is_none());
            for activation in frame.activations() {
                let is_in = |name| is_core_method_of(activation.method, name);
                // But for reflection, the runtime calls what must finish: static constructors, filters, hooks.
                if std::mem::take(&mut was_called_by_runtime) && !is_in("RuntimeMethodHandle")
                    || point == AbortPoint::Poll && (is_in("Monitor") || is_in("Lock"))
                    || lacks_state && activation.origin.region.is_some()
                    || self.is_in_handler(&activation, |_| true)
                {
                    return false;
                }
                if is_in("ControlledExecution") && activation.method.name() == "Run" {
                    return true;
                }
            }
        }
        floor.is_some()
    }

    /// Whether a `catch` or a filter is running anywhere on this thread's stack.
    pub fn is_handling_exception(&self) -> bool {
        let catches = |kind: &ClauseKind| matches!(kind, ClauseKind::Catch { .. } | ClauseKind::Filter { .. });
        self.activations().any(|activation| self.is_in_handler(&activation, catches))
    }

    fn is_in_handler(&self, activation: &Activation, counts: fn(&ClauseKind) -> bool) -> bool {
        let facts = Env::new(&self.runtime().environment);
        let Some(definition) = facts.definition(method_id(activation.method)) else { return false };
        let offset = activation.origin.il_offset;
        let destination = leave_target(&definition.il, offset).unwrap_or(offset);
        let handler = |clause: &Clause| match clause.kind {
            ClauseKind::Filter { start } => start..clause.handler_end,
            _ => clause.handler_start..clause.handler_end,
        };
        definition
            .clauses
            .iter()
            .filter(|clause| counts(&clause.kind))
            .map(handler)
            .any(|range| range.contains(&offset) && range.contains(&destination))
    }
}

fn is_core_method_of(method: Method, type_name: &str) -> bool {
    let owner = method.owner();
    let outer = owner.enclosing_type().ok().flatten().unwrap_or(owner);
    outer.name() == type_name && outer.module().is_corelib()
}

fn leave_target(il: &[u8], offset: u32) -> Option<u32> {
    match Instruction::decode(il, offset).ok()? {
        Instruction { opcode: Opcode::Leave | Opcode::LeaveS, operand: Operand::Target(target), .. } => Some(target),
        _ => None,
    }
}
