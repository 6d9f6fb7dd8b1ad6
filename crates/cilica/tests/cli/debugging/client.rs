//! A client of the Debug Adapter Protocol, as much as the tests need.

use crate::sandbox::Sandbox;
use anyhow::{Context, Result, bail, ensure};
use cilica_debug::protocol::{Writer, read_message};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::io::BufReader;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(90);

/// A test program, whose lines are known by the marks at their ends.
pub struct Source {
    pub path: String,
    text: String,
}

impl Source {
    pub fn new(name: &str) -> Result<Self> {
        let path = crate::sandbox::source(name).display().to_string();
        Ok(Self { text: std::fs::read_to_string(&path)?, path })
    }

    pub fn line(&self, mark: &str) -> usize {
        1 + self.text.lines().position(|line| line.ends_with(&format!("// @{mark}"))).expect("the mark is in the file")
    }

    /// Or the line's number.
    fn mark(&self, line: &Value) -> String {
        let text = line.as_u64().and_then(|line| self.text.lines().nth((line as usize).checked_sub(1)?));
        text.and_then(|text| text.split_once("// @")).map_or(line.to_string(), |(_, mark)| mark.to_owned())
    }
}

pub struct Client {
    adapter: Child,
    writer: Writer<ChildStdin>,
    messages: Receiver<Value>,
    /// Those that nobody has waited for yet.
    events: VecDeque<Value>,
    /// Each piece after its category.
    output: Vec<(String, String)>,
    pub source: Source,
    /// The body of the last `stopped`, and the frames of its thread.
    pub stop: Value,
    pub frames: Vec<Value>,
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = (self.adapter.kill(), self.adapter.wait());
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

impl Client {
    pub fn start(sandbox: &Sandbox, source: &str) -> Result<Self> {
        let mut adapter = sandbox.command(&["debug"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = adapter.stdin.take().zip(adapter.stdout.take()).context("the adapter has no pipes")?;
        let ((sender, messages), mut output) = (mpsc::channel(), BufReader::new(output));
        std::thread::spawn(move || {
            while let Ok(Some(body)) = read_message(&mut output) {
                let _ = sender.send(serde_json::from_slice(&body).expect("the adapter sends JSON"));
            }
        });
        let (events, output, stop, frames) = Default::default();
        let mut client = Self {
            adapter,
            writer: Writer::new(input),
            messages,
            events,
            output,
            source: Source::new(source)?,
            stop,
            frames,
        };
        client.ask("initialize", json!({"adapterID": "cilica"}))?;
        Ok(client)
    }

    /// The program waits for `configurationDone`.
    pub fn launch(sandbox: &Sandbox, name: &str, mut arguments: Value) -> Result<Self> {
        let mut client = Self::start(sandbox, name)?;
        arguments["program"] = sandbox.path(&format!("{name}.dll")).to_string_lossy().into();
        client.ask("launch", arguments)?;
        client.event("initialized").map(|_| client)
    }

    fn receive(&mut self) -> Result<Value> {
        let message =
            self.messages.recv_timeout(PATIENCE).with_context(|| format!("silence, after {:?}", self.output))?;
        match message["event"].as_str() {
            Some("output") => self.output.push((text(&message["body"]["category"]), text(&message["body"]["output"]))),
            Some(_) => self.events.push_back(message.clone()),
            None => {}
        }
        Ok(message)
    }

    /// A refusal is an error with the adapter's message.
    pub fn ask(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.writer.send(json!({"type": "request", "command": command, "arguments": arguments}))?;
        loop {
            let message = self.receive()?;
            if message["type"] == "response" {
                ensure!(message["success"] == true && message["command"] == command, "{}", text(&message["message"]));
                return Ok(message["body"].clone());
            }
        }
    }

    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        self.ask(command, arguments).map_or_else(|error| error.to_string(), |body| format!("it succeeded with {body}"))
    }

    /// Fails if the program stops or ends first.
    pub fn event(&mut self, name: &str) -> Result<Value> {
        loop {
            let is_decisive = |event: &Value| [name, "stopped", "exited"].contains(&text(&event["event"]).as_str());
            match self.events.iter().position(is_decisive).and_then(|at| self.events.remove(at)) {
                Some(event) if event["event"] == name => return Ok(event["body"].clone()),
                Some(event) => bail!("expected `{name}`, but got {event} after {:?}", self.output),
                None => drop(self.receive()?),
            }
        }
    }

    pub fn output(&self, category: &str) -> String {
        self.output.iter().filter(|piece| piece.0 == category).map(|piece| piece.1.as_str()).collect()
    }

    pub fn await_output(&mut self, text: &str) -> Result<()> {
        while !self.output("stdout").contains(text) {
            self.receive()?;
        }
        Ok(())
    }

    /// Each has a mark, and perhaps more fields.
    pub fn break_with(&mut self, wanted: &[(&str, Value)]) -> Result<Vec<Value>> {
        let describe = |(mark, fields): &(&str, Value)| {
            let mut breakpoint = fields.clone();
            breakpoint["line"] = self.source.line(mark).into();
            breakpoint
        };
        let arguments = json!({"source": {"path": self.source.path}, "breakpoints": wanted.iter().map(describe).collect::<Vec<_>>()});
        self.list("setBreakpoints", arguments, "breakpoints")
    }

    pub fn break_at(&mut self, marks: &[&str]) -> Result<Vec<Value>> {
        self.break_with(&marks.iter().map(|&mark| (mark, json!({}))).collect::<Vec<_>>())
    }

    pub fn list(&mut self, command: &str, arguments: Value, field: &str) -> Result<Vec<Value>> {
        self.ask(command, arguments)?[field].as_array().cloned().with_context(|| format!("`{command}` gave no {field}"))
    }

    /// Waits for a stop, and gives the mark of its line.
    pub fn stopped(&mut self) -> Result<String> {
        self.stop = self.event("stopped")?;
        self.frames = self.list("stackTrace", json!({"threadId": self.stop["threadId"]}), "stackFrames")?;
        Ok(self.source.mark(&self.frames[0]["line"]))
    }

    /// Sends a request that lets the program run, and waits for the next stop.
    pub fn go(&mut self, command: &str) -> Result<String> {
        self.ask(command, json!({"threadId": self.stop["threadId"]}))?;
        self.stopped()
    }

    /// Each line has a request, and the mark at which the program must stop next.
    pub fn follow(&mut self, steps: &str) -> Result<()> {
        for (command, expected) in steps.lines().filter_map(|line| line.trim().split_once(' ')) {
            let reached = self.go(command)?;
            ensure!(reached == expected, "`{command}` led to {reached} and not to {expected}, in:\n{steps}");
        }
        Ok(())
    }

    /// Gives the exit code.
    pub fn finish(&mut self, command: &str) -> Result<Value> {
        self.ask(command, json!({"threadId": self.stop["threadId"]}))?;
        let code = self.event("exited")?["exitCode"].clone();
        self.event("terminated").map(|_| code)
    }

    /// Each frame's name, and its mark if it has a source.
    pub fn stack(&self, frames: &[Value]) -> Vec<String> {
        let describe = |frame: &Value| match frame["source"]["path"] == *self.source.path {
            true => format!("{} @{}", text(&frame["name"]), self.source.mark(&frame["line"])),
            false => text(&frame["name"]),
        };
        frames.iter().map(describe).collect()
    }

    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let arguments = json!({"expression": expression, "frameId": self.frames[0]["id"], "context": "watch"});
        self.ask("evaluate", arguments).with_context(|| format!("evaluating {expression}"))
    }

    pub fn value(&mut self, expression: &str) -> Result<String> {
        self.evaluate(expression).map(|body| text(&body["result"]))
    }

    pub fn locals(&mut self, frame: usize) -> Result<Value> {
        Ok(self.list("scopes", json!({"frameId": self.frames[frame]["id"]}), "scopes")?.remove(0))
    }

    /// As `name = value`.
    pub fn children(&mut self, parent: &Value) -> Result<Vec<String>> {
        let variables =
            self.list("variables", json!({"variablesReference": parent["variablesReference"]}), "variables")?;
        Ok(variables
            .iter()
            .map(|variable| format!("{} = {}", text(&variable["name"]), text(&variable["value"])))
            .collect())
    }

    pub fn local_values(&mut self, frame: usize) -> Result<Vec<String>> {
        self.locals(frame).and_then(|locals| self.children(&locals))
    }
}
