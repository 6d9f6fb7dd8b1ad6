//! Joins a debugger's session to the runtime, and to `System.Diagnostics.Debugger`.

mod thread;

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread::Builder;
use std::time::Duration;

use cilica_abi::stops::Arming;
use cilica_debug::{Job, Process, Session};
use cilica_types::Module;
use cilica_vm::{Debugger, Handle, Mutator, Runtime, RuntimeCall, runtime_calls, spawn_detached};
use thread::Debugged;

use crate::arguments::WideText;

/// The highest id that fits a lock's word. Helpers take none of the usual ones, so the program's threads have those
/// that they would have alone.
const HELPER_ID: u32 = (1 << 24) - 1;
const STACK_SIZE: usize = 8 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "DebugDebugger_IsManagedDebuggerAttached" => is_attached,
    "DebugDebugger_IsLoggingHelper" => is_attached,
    // No debugger is started for a program that asks for one.
    "DebugDebugger_Launch" => is_attached,
    "DebugDebugger_Break" => |thread: &mut Mutator| {
        session(thread).into_iter().for_each(|it| thread.for_debugger(|thread| it.on_break(&mut Debugged(thread))));
    },
    "DebugDebugger_Log" => log,
    // It tells a debugger that an evaluation is about to need another thread. Ours times out then.
    "DebugDebugger_CustomNotification" => |_: &Mutator| (),
};

#[derive(Default)]
struct Debugging {
    session: Mutex<Option<Arc<Session>>>,
}

fn session(thread: &Mutator) -> Option<Arc<Session>> {
    thread.runtime().extension::<Debugging>().session.lock().expect("poisoned").clone()
}

fn is_attached(thread: &Mutator) -> bool {
    session(thread).is_some()
}

fn log(thread: &mut Mutator, _level: i32, _category: WideText, message: WideText) {
    if let Some((session, text)) = session(thread).zip(message.text()) {
        session.on_log(&mut Debugged(thread), &text);
    }
}

struct Host(&'static Runtime);

impl Process for Host {
    fn arm(&self, wanted: &dyn Fn() -> Arming) {
        self.0.arm_threads(wanted);
    }

    fn start_helper(&self, work: Job) -> io::Result<()> {
        let runtime = self.0;
        let run =
            move || _ = runtime.attach(HELPER_ID, |thread| thread.for_debugger(|thread| work(&mut Debugged(thread))));
        spawn_detached(Builder::new().name("cilica debugger".into()).stack_size(STACK_SIZE), run)
    }
}

struct Hooks(Arc<Session>);

impl Debugger for Hooks {
    fn at_stop_point(&self, thread: &mut Mutator) {
        self.0.at_stop_point(&mut Debugged(thread));
    }

    fn at_hold(&self, thread: &mut Mutator) {
        self.0.at_hold(&mut Debugged(thread));
    }

    fn on_exception(&self, thread: &mut Mutator, exception: Handle, catcher: Option<usize>) {
        let mut thread = Debugged(thread);
        thread.place_of(exception).into_iter().for_each(|it| self.0.on_exception(&mut thread, it, catcher));
    }

    fn on_module(&self, thread: &mut Mutator, module: Module) {
        self.0.on_module(&mut Debugged(thread), module);
    }

    fn forget_dead(&self) {
        self.0.forget_modules(&|module| cilica_vm::is_dead(module.lifetime()));
    }
}

/// A session that is the runtime's one debugger.
pub(crate) struct Attachment {
    runtime: &'static Runtime,
    session: Arc<Session>,
}

impl Attachment {
    /// `None` if the runtime has one already.
    pub fn new(runtime: &'static Runtime, connection: &UnixStream) -> io::Result<Option<Self>> {
        let session = Session::new(Box::new(Host(runtime)), Box::new(connection.try_clone()?));
        if !runtime.attach_debugger(Arc::new(Hooks(session.clone()))) {
            return Ok(None);
        }
        *runtime.extension::<Debugging>().session.lock().expect("poisoned") = Some(session.clone());
        Ok(Some(Self { runtime, session }))
    }

    /// Until the client leaves. Returns whether it said goodbye.
    pub fn serve(self, connection: UnixStream) -> bool {
        let (runtime, session) = (self.runtime, self.session.clone());
        let watch = move || {
            while !session.has_ended() {
                std::thread::sleep(WATCH_INTERVAL);
                runtime.abort_late_evaluations();
            }
        };
        // Without it, evaluations are only given up on.
        let _ = spawn_detached(Builder::new().name("cilica debugger".into()), watch);
        let has_disconnected = self.session.serve(BufReader::new(&connection));
        *runtime.extension::<Debugging>().session.lock().expect("poisoned") = None;
        runtime.detach_debugger();
        let _ = connection.shutdown(std::net::Shutdown::Both);
        has_disconnected
    }
}

/// Returns once the debugger that has launched the program has set its breakpoints. Nothing may have been compiled yet.
pub(crate) fn wait_for(runtime: &'static Runtime, connection: UnixStream) -> io::Result<()> {
    let attachment = Attachment::new(runtime, &connection)?.ok_or(io::ErrorKind::AlreadyExists)?;
    let session = attachment.session.clone();
    let serve = move || {
        // An adapter that has been killed must not leave its program behind.
        if !attachment.serve(connection) {
            std::process::exit(1);
        }
    };
    spawn_detached(Builder::new().name("cilica debugger".into()).stack_size(STACK_SIZE), serve)?;
    session.wait_until_configured();
    Ok(())
}
