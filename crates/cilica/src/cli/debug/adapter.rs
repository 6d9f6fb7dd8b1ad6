//! The adapter's life: one client, and one program.

use super::client::Client;
use super::program::{self, Plan, Program};
use cilica_debug::protocol::{self, Command, Console, Launch, Request, Writer, capabilities, event, read_message};
use serde_json::{Value, json};
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// How long a program has to let go, or to die.
const PARTING_LIMIT: Duration = Duration::from_secs(5);
/// The number of the adapter's own requests to the program, whose responses are not passed on.
const OWN_SEQ: i64 = -1;

enum News {
    FromClient(io::Result<Option<Vec<u8>>>),
    FromProgram(Value),
    ConnectionClosed,
    Exited(i32),
}

struct Adapter {
    client: Client,
    settings: protocol::Client,
    /// The arguments of `initialize`, which the program must hear too.
    initialize: Value,
    news: Sender<News>,
    process: Option<u32>,
    is_launched: bool,
    to_program: Option<Writer<UnixStream>>,
    /// Passed on, and not answered yet.
    pending: Vec<Request>,
    has_child: bool,
    exit_code: Option<i32>,
    has_terminated: bool,
}

pub fn serve() -> io::Result<()> {
    let (sender, news) = mpsc::channel();
    let from_client = sender.clone();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        let mut goes_on = true;
        while goes_on {
            let message = read_message(&mut input);
            goes_on = matches!(message, Ok(Some(_))) & from_client.send(News::FromClient(message)).is_ok();
        }
    });
    let mut adapter = Adapter {
        client: Client::new(),
        settings: Default::default(),
        initialize: Value::Null,
        news: sender,
        process: None,
        is_launched: false,
        to_program: None,
        pending: Vec::new(),
        has_child: false,
        exit_code: None,
        has_terminated: false,
    };
    let parting = adapter.run(&news);
    let terminates = match parting.as_ref().map(|request| request.as_ref().map(Request::command)) {
        Ok(Some(Ok(Command::Disconnect { terminate_debuggee: Some(terminates) }))) => terminates,
        _ => adapter.is_launched,
    };
    adapter.part(terminates, &news);
    parting.map(|request| request.into_iter().for_each(|it| adapter.client.send(it.response(Ok(Value::Null)))))
}

impl Adapter {
    /// Until the client leaves. Gives its `disconnect`, if it sent one.
    fn run(&mut self, news: &Receiver<News>) -> io::Result<Option<Request>> {
        for item in news {
            let News::FromClient(message) = item else {
                self.hear(item);
                continue;
            };
            let Some(body) = message? else { break };
            let request = Request::parse(&body)?;
            match request.name.as_str() {
                _ if request.kind != "request" => {}
                "disconnect" => return Ok(Some(request)),
                _ => match self.answer(&request, &body).transpose() {
                    Some(answer) => self.client.send(request.response(answer)),
                    None => self.pending.push(request),
                },
            }
        }
        Ok(None)
    }

    /// `None` if the program answers.
    fn answer(&mut self, request: &Request, body: &[u8]) -> Result<Option<Value>, String> {
        let started = match request.command()? {
            Command::Initialize(settings) => {
                (self.settings, self.initialize) = (settings, request.arguments.clone());
                return Ok(Some(capabilities()));
            }
            Command::Launch(_) | Command::Attach(_) if self.process.is_some() => {
                return Err("there is a program already".into());
            }
            Command::Launch(launch) => self.launch(&launch)?,
            Command::Attach(attach) => Some(program::attach(&attach)?),
            Command::Terminate {} => {
                // Its handlers must be free to run.
                self.ask_program("disconnect", json!({}));
                self.signal(libc::SIGTERM);
                return Ok(Some(Value::Null));
            }
            _ if self.to_program.is_some() => return Ok(self.pass_on(body)),
            Command::Threads {} => return Ok(Some(json!({"threads": []}))),
            Command::ConfigurationDone {} if self.process.is_some() => return Ok(Some(Value::Null)),
            _ if self.process.is_some() => return Err("the program has ended, or runs without a debugger".into()),
            _ => return Err(format!("`{}` must come after `launch` or `attach`", request.name)),
        };
        let Some(Program { id, connection, child }) = started else {
            self.hear(News::ConnectionClosed);
            return Ok(Some(Value::Null));
        };
        (self.process, self.is_launched) = (Some(id), request.name == "launch");
        let name = request.arguments["program"].as_str().map_or(id.to_string(), str::to_owned);
        self.client.send(event("process", json!({"name": name, "systemProcessId": id, "startMethod": request.name})));
        child.into_iter().for_each(|child| self.await_exit(child));
        let Some(connection) = connection else { return Ok(Some(Value::Null)) };
        self.listen_to(connection).map_err(|error| error.to_string())?;
        self.ask_program("initialize", self.initialize.clone());
        Ok(self.pass_on(body))
    }

    /// `None` for a program in a terminal that runs without a debugger, of which nothing more is heard.
    fn launch(&mut self, launch: &Launch) -> Result<Option<Program>, String> {
        let plan = Plan::new(launch)?;
        if launch.console == Console::Internal || !self.settings.supports_run_in_terminal_request {
            return plan.start(&self.client).map(Some);
        }
        self.client.send(plan.terminal_request());
        plan.await_from_terminal()
    }

    fn await_exit(&mut self, mut child: Child) {
        let news = self.news.clone();
        self.has_child = true;
        std::thread::spawn(move || {
            // As a shell reports a signal.
            let code =
                child.wait().ok().and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
            news.send(News::Exited(code.unwrap_or(1)))
        });
    }

    fn listen_to(&mut self, connection: UnixStream) -> io::Result<()> {
        let (mut input, news) = (BufReader::new(connection.try_clone()?), self.news.clone());
        self.to_program = Some(Writer::new(connection));
        std::thread::spawn(move || {
            while let Ok(Some(body)) = protocol::read_message_up_to(&mut input, usize::MAX) {
                let message = serde_json::from_slice(&body).ok().filter(Value::is_object);
                message.into_iter().for_each(|message| _ = news.send(News::FromProgram(message)));
            }
            news.send(News::ConnectionClosed)
        });
        Ok(())
    }

    /// If the program has gone, the request is refused when that is heard.
    fn pass_on(&mut self, body: &[u8]) -> Option<Value> {
        self.to_program.iter_mut().for_each(|writer| _ = writer.send_as_it_is(body));
        None
    }

    fn ask_program(&mut self, command: &str, arguments: Value) {
        let request = json!({"seq": OWN_SEQ, "type": "request", "command": command, "arguments": arguments});
        self.pass_on(request.to_string().as_bytes());
    }

    fn hear(&mut self, news: News) {
        match news {
            News::FromClient(_) => return,
            News::FromProgram(message) => {
                let answered = message["request_seq"].as_i64();
                self.pending.retain(|request| Some(request.seq) != answered);
                if answered != Some(OWN_SEQ) {
                    self.client.send(message);
                }
                return;
            }
            News::Exited(code) => self.exit_code = Some(code),
            News::ConnectionClosed => self.to_program = None,
        }
        if self.to_program.is_some() {
            return;
        }
        let has_ended = self.has_child == self.exit_code.is_some();
        // A program that cannot start closes the connection before it prints why.
        for request in self.pending.extract_if(.., |request| has_ended || request.name != "launch") {
            let fate = if request.name == "launch" { "did not start; its output says why" } else { "has ended" };
            self.client.send(request.response(Err(format!("the program {fate}"))));
        }
        if has_ended && !self.has_terminated {
            self.exit_code.into_iter().for_each(|code| self.client.send(event("exited", json!({"exitCode": code}))));
            self.client.send(event("terminated", json!({})));
            self.has_terminated = true;
        }
    }

    fn signal(&self, signal: libc::c_int) {
        // The id of a process that has ended may be another's by now.
        if let Some(id) = self.process.filter(|_| !self.has_terminated && self.exit_code.is_none()) {
            // SAFETY: the call takes no pointers, and the id is positive, so it names one process.
            unsafe { libc::kill(id as libc::pid_t, signal) };
        }
    }

    fn part(&mut self, terminates: bool, news: &Receiver<News>) {
        if terminates {
            self.signal(libc::SIGKILL);
        } else {
            self.ask_program("disconnect", json!({}));
            self.has_child = self.exit_code.is_some();
        }
        let is_awaited = |this: &Self| this.to_program.is_some() || this.has_child && this.exit_code.is_none();
        while is_awaited(self)
            && let Ok(item) = news.recv_timeout(PARTING_LIMIT)
        {
            self.hear(item);
        }
    }
}
