//! Hands each request to whoever answers it, and answers those that start and stop the program's threads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Answer, Session, Stop};
use crate::breakpoints::Group;
use crate::protocol::{Command, Request, capabilities, event};
use crate::stepping::{Kind, Step};

/// How long a pause gives a running thread to reach a stop point, where more can be done with it.
const SETTLING_TIME: Duration = Duration::from_millis(50);

impl Session {
    pub(super) fn obey(self: &Arc<Self>, request: &Request) {
        let answer = request.command().and_then(|command| self.answer(command));
        let has_succeeded = answer.is_ok();
        self.send(request.response(answer));
        // What follows from a request comes after its response.
        match request.name.as_str() {
            _ if !has_succeeded => {}
            "launch" | "attach" => self.send(event("initialized", json!({}))),
            "continue" | "next" | "stepIn" | "stepOut" => {
                self.state().stop = None;
                self.rearm();
            }
            "configurationDone" => {
                self.state().is_configured = true;
                self.changed.notify_all();
            }
            "pause" if let Ok(Command::Pause { thread_id }) = request.command() => self.pause(thread_id),
            _ => {}
        }
    }

    fn answer(self: &Arc<Self>, command: Command) -> Answer {
        use Command::*;
        match command {
            Initialize(client) => {
                self.state().client = client;
                Ok(capabilities())
            }
            Launch(launch) => {
                self.state().suppresses_optimizations = launch.suppress_optimizations;
                self.begin(launch.options, launch.stop_at_entry)
            }
            Attach(attach) => self.begin(attach.options, false),
            ConfigurationDone {} | Disconnect { .. } | Pause { .. } => Ok(Value::Null),
            Terminate {} => Err("only the adapter can end the program".to_owned()),

            SetBreakpoints { source, breakpoints } => {
                self.set_breakpoints(Group::Source(source.path), breakpoints.unwrap_or_default())
            }
            SetFunctionBreakpoints { breakpoints } => self.set_breakpoints(Group::Functions, breakpoints),
            SetExceptionBreakpoints { filters, filter_options } => {
                self.set_exception_filters(filters, filter_options.unwrap_or_default())
            }
            BreakpointLocations { source, line, end_line } => {
                Ok(self.breakpoint_locations(&source.path, line, end_line))
            }
            Modules {} => self.modules(),

            Continue {} => self.state().stop().map(|_| json!({"allThreadsContinued": true})),
            Next { thread_id } => self.step(thread_id, Kind::Over),
            StepIn { thread_id } => self.step(thread_id, Kind::In),
            StepOut { thread_id } => self.step(thread_id, Kind::Out),

            Threads {} => {
                let name = |id, name: Option<String>| {
                    name.unwrap_or_else(|| if id == 1 { "Main Thread".into() } else { format!("Thread {id}") })
                };
                let threads = self.threads()?.into_iter().map(|(id, own)| json!({"id": id, "name": name(id, own)}));
                Ok(json!({"threads": threads.collect::<Vec<_>>()}))
            }
            StackTrace { thread_id, start_frame, levels } => {
                self.stack_trace(thread_id, start_frame.unwrap_or(0), levels)
            }
            Scopes { frame_id } => self.scopes(frame_id),
            Variables(page) => self.variables(page),
            SetVariable { variables_reference, name, value, format } => {
                self.set_variable(variables_reference, name, &value, format)
            }
            Evaluate { expression, frame_id, context, format } => self.evaluate(expression, frame_id, context, format),
            SetExpression { expression, value, frame_id, format } => {
                self.set_expression(expression, &value, frame_id, format)
            }
            Completions { text, column, frame_id } => self.completions(&text, column, frame_id),
            ExceptionInfo { thread_id } => self.exception_info(thread_id),
        }
    }

    fn threads(self: &Arc<Self>) -> Result<Vec<(u32, Option<String>)>, String> {
        self.run_job(None, |_, thread| Ok(thread.threads()))
    }

    fn pause(self: &Arc<Self>, wanted: Option<u32>) {
        let threads = self.threads().unwrap_or_default();
        let id =
            threads.iter().find(|thread| Some(thread.0) == wanted).or(threads.first()).map_or(1, |thread| thread.0);
        let mut state = self.state();
        if state.stop.is_some() {
            return;
        }
        (state.stop, state.step) = (Some(Stop { thread: id, ..Stop::default() }), None);
        drop(state);
        self.rearm();
        drop(self.changed.wait_timeout_while(self.state(), SETTLING_TIME, |state| !state.parked.contains_key(&id)));
        self.send(event("stopped", json!({"reason": "pause", "threadId": id, "allThreadsStopped": true})));
    }

    fn step(self: &Arc<Self>, id: u32, kind: Kind) -> Answer {
        let is_unwinding = self.state().stop().map(|stop| stop.thread == id && stop.exception.is_some())?;
        self.run_job(Some(id), move |session, thread| {
            let frames = thread.frames_of(id);
            if frames.is_empty() {
                return Err(format!("no thread {id} runs managed code"));
            }
            let mut step = Step::new(kind, id, &frames, thread, &session.scenery());
            step.is_unwinding = is_unwinding;
            let mut state = session.state();
            (state.step, state.step_number) = (Some(Arc::new(step)), state.step_number + 1);
            Ok(Value::Null)
        })
    }
}
