//! What the program's threads do when they come to the session.

use std::sync::Arc;

use cilica_types::Module;
use serde_json::{Value, json};

use super::{Session, State, Stop};
use crate::breakpoints::Rule;
use crate::inspect::{Inspector, LONG_LIMIT, Scope, Style};
use crate::names::type_name;
use crate::protocol::{event, output_event};
use crate::stepping::Progress;
use crate::{Place, Thread};

impl Session {
    pub(super) fn tell(&self, thread: &mut dyn Thread, message: Value) {
        thread.outside(&mut || self.send(message.clone()));
    }

    /// Waits while the program is stopped.
    fn park(&self, thread: &mut dyn Thread) {
        let id = thread.id();
        while self.state().stop.is_some() {
            let mut job = None;
            thread.outside(&mut || {
                let mut state = self.state();
                state.parked.entry(id).or_default();
                self.changed.notify_all();
                let is_idle =
                    |state: &mut State| state.stop.is_some() && state.parked.get(&id).is_none_or(|it| it.is_empty());
                state = self.changed.wait_while(state, is_idle).expect("poisoned");
                job = state.parked.get_mut(&id).and_then(|jobs| jobs.pop_front());
            });
            job.into_iter().for_each(|job| job(thread));
        }
        self.state().parked.remove(&id);
    }

    /// The thread has polled while the program is stopped. In debug code a stop point comes next, and is the better place.
    pub fn at_hold(&self, thread: &mut dyn Thread) {
        if thread.frames(1).first().is_none_or(|frame| frame.variables.is_empty()) {
            thread.outside(&mut || drop(self.changed.wait_while(self.state(), |state| state.stop.is_some())));
        }
    }

    /// Stops the program as soon as no other thread has, unless the cause has gone by then.
    fn stop(&self, thread: &mut dyn Thread, stop: Stop, mut body: Value, is_due: impl Fn(&State) -> bool) {
        let id = thread.id();
        loop {
            self.park(thread);
            let mut state = self.state();
            if state.has_ended || !is_due(&state) {
                return;
            }
            if state.stop.is_none() {
                (state.stop, state.step) = (Some(Stop { thread: id, ..stop }), None);
                state.parked.entry(id).or_default();
                break;
            }
        }
        (body["threadId"], body["allThreadsStopped"]) = (id.into(), true.into());
        thread.outside(&mut || self.rearm());
        self.tell(thread, event("stopped", body));
        self.park(thread);
    }

    pub fn at_stop_point(&self, thread: &mut dyn Thread) {
        let Some(site) = thread.site() else { return };
        let mut state = self.state();
        // A step that is asked for while this thread waits here starts from here.
        let step_number = state.step_number;
        if state.stop.is_some() {
            drop(state);
            self.park(thread);
            state = self.state();
        }
        let (rules, step) =
            (state.breakpoints.at(site), state.step.clone().filter(|_| state.step_number == step_number));
        if rules.is_empty() && step.is_none() {
            return;
        }
        drop(state);

        let hits: Vec<_> = rules.iter().filter(|rule| self.applies(rule, thread)).collect();
        if let Some(first) = hits.first() {
            let ids: Vec<_> = hits.iter().filter(|rule| rule.reason != "entry").map(|rule| rule.id).collect();
            let body = json!({"reason": first.reason, "hitBreakpointIds": ids});
            return self
                .stop(thread, Stop::default(), body, |state| hits.iter().any(|rule| state.breakpoints.has(rule.id)));
        }
        let Some(step) = step else { return };
        let is_current = |state: &State| state.step.is_some() && state.step_number == step_number;
        match step.advance(site, thread, &self.scenery()) {
            Progress::Unchanged => {}
            Progress::Ended => self.stop(thread, Stop::default(), json!({"reason": "step"}), is_current),
            Progress::Changed(next) => {
                let mut state = self.state();
                // Another thread may have taken an `async` method further meanwhile, and that news is the later.
                let is_stale =
                    next.is_waiting_for(&step) && !state.step.as_ref().is_some_and(|it| Arc::ptr_eq(it, &step));
                if is_current(&state) && !is_stale {
                    state.step = Some(Arc::new(next));
                }
                drop(state);
                thread.outside(&mut || self.rearm());
            }
        }
    }

    /// Whether the breakpoint stops the program this time. A condition that fails does, and says why.
    fn applies(&self, rule: &Rule, thread: &mut dyn Thread) -> bool {
        if rule.condition.is_none() && rule.log.is_none() {
            return rule.count_hit();
        }
        let frame = thread.frames(1).pop();
        let assembly = frame.as_ref().and_then(|it| self.state().assemblies.get(&it.site.method.module()).cloned());
        let mut inspector = Inspector::new(thread);
        (inspector.scope, inspector.limit) = (frame.map(|frame| Scope { frame, assembly, machine: None }), LONG_LIMIT);
        let holds =
            rule.condition.as_ref().map_or(Ok(true), |it| inspector.evaluate(it).and_then(|it| inspector.truth(&it)));
        let (text, stops) = match (holds.map(|holds| holds && rule.count_hit()), &rule.log) {
            (Ok(true), Some(parts)) => (inspector.expand(parts, Style::Unquoted), false),
            (Ok(stops), _) => return stops,
            (Err(failure), _) => (format!("The breakpoint's condition failed: {}", inspector.explain(failure)), true),
        };
        self.tell(thread, output_event("console", &(text + "\n")));
        stops
    }

    /// `catcher` is the address of the frame that will catch it, if any does.
    pub fn on_exception(&self, thread: &mut dyn Thread, exception: Place, catcher: Option<usize>) {
        self.park(thread);
        let (ty, mut state) = (thread.type_of(&exception), self.state());
        let step = state.step.as_mut().filter(|step| step.is_on(thread.id()) && !step.is_unwinding);
        let is_stepping = step.map(|step| Arc::make_mut(step).is_unwinding = true).is_some();
        let filters = state.exception_filters.clone();
        drop(state);
        if is_stepping {
            thread.outside(&mut || self.rearm());
        }
        let wants = |name| filters.iter().any(|filter| filter.name == name && filter.takes(ty));
        let is_fatal = catcher.is_none() && (wants("unhandled") || wants("user-unhandled"));
        if !is_fatal && !wants("all") && !wants("user-unhandled") {
            return;
        }
        let (scenery, mut passed) = (self.scenery(), thread.frames(usize::MAX));
        passed.retain(|frame| frame.site.address <= catcher.unwrap_or(usize::MAX));
        let meets_user = passed.iter().any(|frame| scenery.users(frame.site.method).is_some());
        let is_user_catcher = passed.last().is_some_and(|frame| {
            let assembly = scenery.assemblies.get(&frame.site.method.module());
            Some(frame.site.address) == catcher && assembly.is_some_and(|assembly| assembly.can_stop())
        });
        // An `async` method catches all, so only whoever awaits it shows that the user has not.
        let mut comes_from_user = || {
            let throws = thread.trace_of(&exception);
            throws
                .iter()
                .nth_back(1)
                .and_then(|throw| throw.last())
                .is_some_and(|it| scenery.users(it.method).is_some())
        };
        let mode = match () {
            () if is_fatal => "unhandled",
            () if wants("all") && (meets_user || scenery.options.just_my_code == Some(false)) => "always",
            () if wants("user-unhandled") && !is_user_catcher && (meets_user || comes_from_user()) => "userUnhandled",
            () => return,
        };
        let mut inspector = Inspector::new(thread);
        let message = inspector.text_of_member(&inspector.value_of(exception.clone()), "Message").unwrap_or_default();
        let description = match mode {
            "unhandled" => "Unhandled exception",
            "always" => "Exception thrown",
            _ => "Exception not handled in user code",
        };
        let body =
            json!({"reason": "exception", "description": description, "text": format!("{}: {message}", type_name(ty))});
        self.stop(
            thread,
            Stop { exception: Some((exception, mode)), has_left_user: !meets_user, ..Stop::default() },
            body,
            |_| true,
        );
    }

    /// `Debugger.Break`.
    pub fn on_break(&self, thread: &mut dyn Thread) {
        self.stop(
            thread,
            Stop::default(),
            json!({"reason": "pause", "description": "Paused on Debugger.Break"}),
            |_| true,
        );
    }

    /// `Debugger.Log`.
    pub fn on_log(&self, thread: &mut dyn Thread, text: &str) {
        self.tell(thread, output_event("console", text));
    }

    /// Before these are freed. Calls nothing of the runtime's.
    pub fn forget_modules(&self, is_gone: &dyn Fn(Module) -> bool) {
        let mut state = self.state();
        if state.assemblies.keys().any(|&module| is_gone(module)) {
            Arc::make_mut(&mut state.assemblies).retain(|&module, _| !is_gone(module));
            state.breakpoints.forget(is_gone);
            state.step.take_if(|step| step.is_in(is_gone));
        }
    }
}
