//! Answers the tools' commands, each on a thread of its own.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread::Builder;
use std::time::Duration;

use cilica_abi::convention::Target;
use cilica_events::ipc::{self, Command, Refusal};
use cilica_events::{Counted, Encode, SessionConfig, SessionId, bytes, socket};
use cilica_vm::settings::{dotnet_number, dotnet_variable};
use cilica_vm::{Mutator, Runtime, spawn_detached};

use super::event_pipe::notify;
use crate::environment;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A tool that keeps the program waiting for longer is probably not there.
const WORTH_A_WORD: Duration = Duration::from_secs(5);
const SUCCESS: u32 = 0;

/// The address of a tool that the runtime connects to; `None` for the runtime's own socket.
type Port = Option<&'static str>;

#[derive(Default)]
struct Server {
    /// Tells this process from others that have its id in other containers.
    cookie: OnceLock<[u8; 16]>,
    /// The ports from which the program awaits leave to start.
    awaited: Mutex<Vec<Port>>,
    resumed: Condvar,
}

impl Server {
    fn cookie(&self) -> [u8; 16] {
        *self.cookie.get_or_init(|| std::array::from_fn(|index| RandomState::new().hash_one(index) as u8))
    }
}

/// A program runs just as well without, so what cannot be set up is left out.
pub(super) fn start(runtime: &'static Runtime) {
    let server = runtime.extension::<Server>();
    let mut awaited = server.awaited.lock().expect("poisoned");
    let builder = || Builder::new().name("cilica tools".into()).stack_size(64 << 10);
    if let Ok(listener) = socket::listen() {
        let accept = move || loop {
            match listener.accept() {
                Ok((connection, _)) => on_new_thread(move || {
                    let mut connection = connection;
                    ipc::read_command(&mut connection).and_then(|command| obey(runtime, None, connection, command))
                }),
                Err(_) => std::thread::sleep(RETRY_INTERVAL),
            }
        };
        if spawn_detached(builder(), accept).is_ok()
            && dotnet_number("DefaultDiagnosticPortSuspend").is_some_and(|it| it != 0)
        {
            awaited.push(None);
        }
    }
    for entry in dotnet_variable("DiagnosticPorts").unwrap_or_default().leak().split(';') {
        let mut parts = entry.split(',').map(str::trim);
        let Some(address) = parts.next().filter(|address| !address.is_empty()) else { continue };
        let suspends = !parts.any(|tag| tag.eq_ignore_ascii_case("nosuspend"));
        if spawn_detached(builder(), move || keep_connecting(runtime, address)).is_ok() && suspends {
            awaited.push(Some(address));
        }
    }
    let is_awaiting = |awaited: &mut Vec<Port>| !awaited.is_empty();
    let (awaited, _) = server.resumed.wait_timeout_while(awaited, WORTH_A_WORD, is_awaiting).expect("poisoned");
    if let Some(port) = awaited.first() {
        let port = port.map_or("DOTNET_DefaultDiagnosticPortSuspend".into(), |address| {
            format!("DOTNET_DiagnosticPorts={address}")
        });
        eprintln!("cilica: the program is waiting for a diagnostics tool to resume it, because of {port}");
    }
    drop(server.resumed.wait_while(awaited, is_awaiting));
}

/// A tool that goes away or sends nonsense harms only its own connection.
fn on_new_thread(work: impl FnOnce() -> io::Result<()> + Send + 'static) {
    let _ = spawn_detached(Builder::new().name("cilica tool".into()).stack_size(8 << 20), move || drop(work()));
}

fn keep_connecting(runtime: &'static Runtime, address: &'static str) {
    let advertisement = ipc::advertisement(runtime.extension::<Server>().cookie());
    loop {
        let request = UnixStream::connect(address).and_then(|mut connection| {
            connection.write_all(&advertisement)?;
            Ok((ipc::read_command(&mut connection)?, connection))
        });
        match request {
            Ok((command, connection)) => on_new_thread(move || obey(runtime, Some(address), connection, command)),
            Err(_) => std::thread::sleep(5 * RETRY_INTERVAL),
        }
    }
}

fn obey(
    runtime: &'static Runtime,
    port: Port,
    mut connection: UnixStream,
    command: Result<Command, Refusal>,
) -> io::Result<()> {
    let answer = match command {
        Ok(Command::StartSession(config)) => return run_session(runtime, connection, config),
        Ok(Command::StopSession(id)) if runtime.events.streams().contains(&id) => {
            stop_session(runtime, id)?;
            Ok(bytes![id.0])
        }
        Ok(Command::StopSession(_)) => Err(Refusal::InvalidArgument),
        Ok(Command::DescribeProcess(version)) => Ok(describe_process(runtime, version)),
        Ok(Command::Resume) => {
            // A short program could end before the answer.
            let answered = ipc::answer(&mut connection, Ok(&bytes![SUCCESS]));
            let server = runtime.extension::<Server>();
            server.awaited.lock().expect("poisoned").retain(|&awaited| awaited != port);
            server.resumed.notify_all();
            return answered;
        }
        Ok(Command::ListEnvironment) => {
            let variables = environment::variables(runtime);
            let mut block = bytes![variables.len() as u32];
            variables.iter().for_each(|variable| Counted(variable).encode(&mut block));
            ipc::answer(&mut connection, Ok(&bytes![block.len() as u32, 0u16]))?;
            return connection.write_all(&block);
        }
        Ok(Command::SetVariable(name, value)) => {
            environment::changes(runtime).insert(name, value);
            Ok(bytes![SUCCESS])
        }
        Ok(Command::Debug) if dotnet_number("EnableDiagnostics_Debugger") == Some(0) => Err(Refusal::NotSupported),
        Ok(Command::Debug) => match crate::debugger::Attachment::new(runtime, &connection)? {
            Some(attachment) => {
                // If the tool has gone, the session ends at once.
                let _ = ipc::answer(&mut connection, Ok(&bytes![SUCCESS]));
                attachment.serve(connection);
                return Ok(());
            }
            None => Err(Refusal::AlreadyDebugged),
        },
        Err(refusal) => Err(refusal),
    };
    ipc::answer(&mut connection, answer.as_deref().map_err(|&refusal| refusal))
}

fn describe_process(runtime: &'static Runtime, version: u8) -> Vec<u8> {
    let program = std::env::current_exe().unwrap_or_default().into_os_string();
    let words: Vec<_> = [program].into_iter().chain(std::env::args_os().skip(1)).collect();
    let mut command_line = words.join(" ".as_ref()).to_string_lossy().into_owned();
    // It must fit a message.
    command_line.truncate(command_line.floor_char_boundary(16 << 10));
    let (id, cookie) = (u64::from(std::process::id()), runtime.extension::<Server>().cookie());
    let own_identifier = format!("linux-{}", Target::HOST.name());
    let first = bytes![id, cookie, Counted(&command_line), Counted("Linux"), Counted(Target::HOST.name())];
    let entry_assembly = crate::program::entry_assembly(runtime).map_or("", |assembly| assembly.name());
    let [major, minor, ..] = runtime.types.corelib().version();
    let folder = runtime.types.corelib().path().and_then(|path| path.parent()?.file_name()?.to_str());
    let prefix = format!("{major}.{minor}.");
    let product = folder.filter(|name| name.starts_with(&prefix)).map_or(prefix.clone() + "0", str::to_owned);
    let second = bytes![first[..], Counted(entry_assembly), Counted(&product)];
    match version {
        1 => first,
        2 => second,
        _ => bytes![1u32, second[..], Counted(runtime.property("RUNTIME_IDENTIFIER").unwrap_or(&own_identifier))],
    }
}

/// Providers' callbacks are managed code. The thread is attached only for them, so that samples do not show it.
fn attached(runtime: &'static Runtime, work: impl FnOnce(&mut Mutator)) -> io::Result<()> {
    runtime.attach(runtime.new_managed_id(), work)
}

fn run_session(runtime: &'static Runtime, mut connection: UnixStream, config: SessionConfig) -> io::Result<()> {
    // Without them, the session still has the runtime's own events.
    let create_sources =
        |thread: &mut Mutator| _ = super::create_event_sources(thread).map_err(|thrown| thread.catch(thrown));
    attached(runtime, create_sources)?;
    let id = runtime.start_session(config.clone());
    // A provider that is made from now on is told when it registers.
    let notices = runtime.events.notices(&config, Some(id));
    let enabled = attached(runtime, |thread| {
        notify(thread, &notices);
        // The program may just have started, without seeing this session.
        create_sources(thread);
    });
    let streamed = enabled.and_then(|()| ipc::answer(&mut connection, Ok(&bytes![id.0]))).and_then(|()| {
        runtime.events.stream(id, runtime.sampling_interval(), &mut &connection, || socket::is_connected(&connection))
    });
    let stopped = stop_session(runtime, id);
    runtime.events.remove(id);
    streamed.and(stopped)
}

fn stop_session(runtime: &'static Runtime, id: SessionId) -> io::Result<()> {
    let Some(config) = runtime.end_session(id) else { return Ok(()) };
    attached(runtime, |thread| notify(thread, &runtime.events.notices(&config, None)))
}
