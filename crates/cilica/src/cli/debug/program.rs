//! Starts the program or finds it, and connects to the debugger inside it.

use super::client::Client;
use cilica_debug::protocol::{Attach, Console, Launch};
use cilica_events::ipc::{self, Refusal};
use serde_json::{Value, json};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A terminal may be slow to open, and a C# file must be compiled.
const TERMINAL_LIMIT: Duration = Duration::from_secs(60);
/// A program that has only just started may not be listening yet.
const ATTACH_LIMIT: Duration = Duration::from_secs(1);
/// A socket's path is short, so a longer folder for temporary files is passed over.
const LONGEST_FOLDER: usize = 70;

pub struct Program {
    pub id: u32,
    /// Absent if it runs without a debugger.
    pub connection: Option<UnixStream>,
    /// Absent unless it is the adapter's own.
    pub child: Option<Child>,
}

/// The words that start a program, and the socket on which it will call back.
pub struct Plan<'a> {
    launch: &'a Launch,
    words: Vec<String>,
    folder: PathBuf,
    listener: UnixListener,
    _socket_folder: tempfile::TempDir,
}

impl<'a> Plan<'a> {
    pub fn new(launch: &'a Launch) -> Result<Self, String> {
        if launch.program.as_os_str().is_empty() {
            return Err("the configuration has no `program`".to_owned());
        }
        let folder = launch.cwd.clone().filter(|cwd| !cwd.as_os_str().is_empty());
        let folder = std::path::absolute(folder.unwrap_or(".".into())).map_err(|error| format!("`cwd`: {error}"))?;
        if !folder.is_dir() {
            return Err(format!("`cwd`: {} is no folder", folder.display()));
        }
        let mut program = folder.join(&launch.program);
        // A launcher stands for the assembly beside it.
        let assembly = program.with_added_extension("dll");
        program = if assembly.is_file() { assembly } else { program };
        std::fs::metadata(&program).map_err(|error| format!("`program`: {}: {error}", program.display()))?;

        let set_up = || {
            let temporary = Some(std::env::temp_dir()).filter(|it| it.as_os_str().len() <= LONGEST_FOLDER);
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let socket_folder =
                tempfile::Builder::new().permissions(private).tempdir_in(temporary.unwrap_or("/tmp".into()))?;
            let socket = socket_folder.path().join("debug");
            let listener = UnixListener::bind(&socket)?;
            listener.set_nonblocking(true)?;
            io::Result::Ok((std::env::current_exe()?, socket, listener, socket_folder))
        };
        let (cilica, socket, listener, _socket_folder) =
            set_up().map_err(|error| format!("cannot make a socket: {error}"))?;
        let connect = (!launch.no_debug).then(|| ["debug".into(), "--connect".into(), socket]);
        let words = [cilica].into_iter().chain(connect.into_iter().flatten()).chain([program]);
        let words = words.map(|word| word.to_string_lossy().into_owned()).chain(launch.args.iter().cloned()).collect();
        Ok(Self { launch, words, folder, listener, _socket_folder })
    }

    fn variables(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        // Stored code is optimized.
        let no_cache = self.launch.suppress_optimizations.then_some(("CILICA_CACHE", Some("off")));
        self.launch.env.iter().map(|(name, value)| (name.as_str(), value.as_deref())).chain(no_cache)
    }

    pub fn start(&self, client: &Client) -> Result<Program, String> {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (name, value) in self.variables() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut child = command.spawn().map_err(|error| format!("cannot start {}: {error}", self.words[0]))?;
        child.stdout.take().into_iter().for_each(|pipe| client.show_output_of("stdout", pipe.into()));
        child.stderr.take().into_iter().for_each(|pipe| client.show_output_of("stderr", pipe.into()));
        let connection = self.accept(|| child.try_wait().is_ok_and(|status| status.is_none()))?;
        Ok(Program { id: child.id(), connection, child: Some(child) })
    }

    pub fn terminal_request(&self) -> Value {
        let arguments = json!({
            "kind": if self.launch.console == Console::External { "external" } else { "integrated" },
            "title": "cilica",
            "cwd": self.folder.to_string_lossy(),
            "args": self.words,
            "env": self.variables().map(|(name, value)| (name.to_owned(), value.into())).collect::<serde_json::Map<_, _>>(),
        });
        json!({"type": "request", "command": "runInTerminal", "arguments": arguments})
    }

    pub fn await_from_terminal(&self) -> Result<Option<Program>, String> {
        let deadline = Instant::now() + TERMINAL_LIMIT;
        let Some(connection) = self.accept(|| Instant::now() < deadline)? else { return Ok(None) };
        Ok(Some(Program { id: peer_of(&connection)?, connection: Some(connection), child: None }))
    }

    fn accept(&self, mut may_come: impl FnMut() -> bool) -> Result<Option<UnixStream>, String> {
        if self.launch.no_debug {
            return Ok(None);
        }
        loop {
            match self.listener.accept() {
                Ok((connection, _)) => return Ok(Some(connection)),
                Err(_) if may_come() => std::thread::sleep(POLL_INTERVAL),
                Err(_) => return Err(format!("{} did not start; its output says why", self.launch.program.display())),
            }
        }
    }
}

fn peer_of(connection: &UnixStream) -> Result<u32, String> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the record and its size are valid for the call.
    unsafe {
        libc::getsockopt(connection.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    u32::try_from(peer.pid).ok().filter(|&id| id > 0).ok_or_else(|| "cannot tell the program's process id".to_owned())
}

pub fn attach(Attach { process_id, .. }: &Attach) -> Result<Program, String> {
    let id = process_id.as_str().map_or(process_id.to_string(), |text| text.trim().to_owned());
    let id = id.parse::<i32>().ok().filter(|&id| id > 0).ok_or(format!("`processId`: {process_id} is no process id"))?
        as u32;
    let deadline = Instant::now() + ATTACH_LIMIT;
    let mut connection = loop {
        match cilica_events::socket::connect(id) {
            Ok(connection) => break connection,
            Err(_) if !PathBuf::from(format!("/proc/{id}")).exists() => {
                return Err(format!("there is no process {id}"));
            }
            Err(_) if Instant::now() < deadline => std::thread::sleep(10 * POLL_INTERVAL),
            Err(error) => {
                return Err(format!(
                    "cannot reach the diagnostics socket of process {id}: {error}. It must run on cilica, as this user, \
                     with the same TMPDIR and without DOTNET_EnableDiagnostics=0"
                ));
            }
        }
    };
    match ipc::ask_to_debug(&mut connection).map_err(|error| format!("process {id} does not answer: {error}"))? {
        Ok(()) => Ok(Program { id, connection: Some(connection), child: None }),
        Err(code) if code == Refusal::AlreadyDebugged as u32 => Err(format!("process {id} has a debugger already")),
        Err(code) if code == Refusal::NotSupported as u32 => {
            Err(format!("process {id} has DOTNET_EnableDiagnostics_Debugger=0"))
        }
        Err(_) => Err(format!("process {id} does not run on cilica")),
    }
}
