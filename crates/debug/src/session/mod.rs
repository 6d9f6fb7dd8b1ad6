//! One client's time with the program. Its thread answers requests; the program's threads come here at stop points and
//! exceptions, and stay while the program is stopped.
//!
//! Whatever needs types or the heap is a *job*. It runs on the thread that it is about if that has stopped where it can
//! run code, so that it has the thread's locks and statics, and otherwise on a helper.
//!
//! The state's lock is never held while the runtime is called, so any thread may wait for it.

mod configuration;
mod requests;
mod stacks;
mod stops;
mod variables;

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use cilica_abi::stops::Arming;
use serde_json::Value;

use crate::breakpoints::{Breakpoints, ExceptionFilter};
use crate::inspect::{Node, Scope};
use crate::program::Assemblies;
use crate::protocol::{self, Client, Options, Request, Writer};
use crate::stepping::{Scenery, Step};
use crate::{Job, Place, Process, Thread};

/// A job that takes longer is in a call that cannot be aborted. Its request fails, and its thread is left to it.
const JOB_LIMIT: Duration = Duration::from_secs(30);

type Answer = Result<Value, String>;

pub struct Session {
    process: Box<dyn Process>,
    writer: Mutex<Writer<Box<dyn Write + Send>>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    client: Client,
    options: Arc<Options>,
    assemblies: Arc<Assemblies>,
    assemblies_seen: usize,
    breakpoints: Breakpoints,
    exception_filters: Vec<ExceptionFilter>,
    step: Option<Arc<Step>>,
    /// Counts the steps that the client has asked for.
    step_number: u64,
    stop: Option<Stop>,
    /// The threads that wait where they can run jobs.
    parked: HashMap<u32, VecDeque<Job>>,
    /// Ids go on rising, so that one from an earlier stop is refused.
    last_id: usize,
    suppresses_optimizations: bool,
    has_begun: bool,
    is_configured: bool,
    has_ended: bool,
}

/// While there is one, all threads are held.
#[derive(Default)]
struct Stop {
    thread: u32,
    /// With its `breakMode`.
    exception: Option<(Place, &'static str)>,
    /// The exception is passing no frame of the user's, as when a library awaits an `async` method. Its trace is shown.
    has_left_user: bool,
    /// By thread: the ids of its frames, or labels in place of some.
    stacks: HashMap<u32, Arc<Vec<stacks::Row>>>,
    /// By id, each with its thread. A label has none.
    scopes: HashMap<usize, (u32, Option<Scope>)>,
    nodes: HashMap<usize, Expandable>,
}

#[derive(Clone)]
struct Expandable {
    node: Node,
    frame_id: Option<usize>,
    /// An expression for it.
    path: Option<String>,
}

impl State {
    fn arming(&self) -> Arming {
        if self.has_ended {
            return Arming::default();
        }
        let mut everywhere = self.breakpoints.flags;
        let thread = self.step.as_ref().and_then(|step| step.arm(&self.assemblies, &mut everywhere));
        Arming { holds: self.stop.is_some(), everywhere, thread }
    }

    fn stop(&mut self) -> Result<&mut Stop, String> {
        self.stop.as_mut().ok_or_else(|| "the program is running".to_owned())
    }

    /// What to subtract from a line and a column that count from one.
    fn bases(&self) -> [u32; 2] {
        [self.client.lines_start_at1, self.client.columns_start_at1].map(|it| u32::from(it == Some(false)))
    }
}

impl Session {
    pub fn new(process: Box<dyn Process>, output: Box<dyn Write + Send>) -> Arc<Self> {
        Arc::new(Self { process, writer: Writer::new(output).into(), state: Mutex::default(), changed: Condvar::new() })
    }

    /// Answers requests until the client leaves, and then lets the program go. Returns whether it said goodbye.
    pub fn serve(self: &Arc<Self>, mut input: impl BufRead) -> bool {
        let mut has_disconnected = false;
        while !has_disconnected && let Ok(Some(body)) = protocol::read_message(&mut input) {
            let Ok(request) = Request::parse(&body) else { break };
            has_disconnected = request.name == "disconnect";
            self.obey(&request);
        }
        self.end();
        has_disconnected
    }

    fn end(&self) {
        let mut state = self.state();
        (state.has_ended, state.stop, state.step, state.breakpoints) = (true, None, None, Breakpoints::default());
        drop(state);
        self.rearm();
    }

    /// Until the client has set its first breakpoints.
    pub fn wait_until_configured(&self) {
        drop(self.changed.wait_while(self.state(), |state| !state.is_configured && !state.has_ended));
    }

    pub fn has_ended(&self) -> bool {
        self.state().has_ended
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("poisoned")
    }

    fn scenery(&self) -> Scenery {
        let state = self.state();
        Scenery { assemblies: state.assemblies.clone(), options: state.options.clone() }
    }

    /// May block. If the client has gone, the session's thread finds out.
    fn send(&self, message: Value) {
        let _ = self.writer.lock().expect("poisoned").send(message);
    }

    /// After any change to what [`State::arming`] depends on. May block.
    fn rearm(&self) {
        self.process.arm(&|| self.state().arming());
        self.changed.notify_all();
    }

    fn run_job<R: Send + 'static>(
        self: &Arc<Self>,
        on: Option<u32>,
        work: impl FnOnce(&Self, &mut dyn Thread) -> Result<R, String> + Send + 'static,
    ) -> Result<R, String> {
        let ((sender, receiver), session) = (mpsc::channel(), self.clone());
        let job: Job = Box::new(move |thread| _ = sender.send(work(&session, thread)));
        let mut state = self.state();
        let is_stopped = state.stop.is_some();
        match on.filter(|_| is_stopped).and_then(|id| state.parked.get_mut(&id)) {
            Some(jobs) => {
                jobs.push_back(job);
                drop(state);
                self.changed.notify_all();
            }
            None => {
                drop(state);
                self.process.start_helper(job).map_err(|error| format!("cannot start a thread: {error}"))?;
            }
        }
        receiver.recv_timeout(JOB_LIMIT).unwrap_or_else(|_| {
            on.and_then(|id| self.state().parked.remove(&id));
            Err("the evaluation timed out in code that cannot be aborted, and is still running".to_owned())
        })
    }
}
