//! The Debug Adapter Protocol's messages. Reading one takes time and memory in proportion to its size, which is bounded.

mod commands;

use std::io::{self, BufRead, Read, Write};

pub use commands::*;
use serde::Deserialize;
use serde_json::{Value, json};

/// JSON nests at most 128 deep besides.
pub const MOST_MESSAGE_BYTES: usize = 16 << 20;
const MOST_HEADER_BYTES: u64 = 4096;

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

/// The body of the next message; `None` if the stream ends before one starts.
pub fn read_message(stream: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    read_message_up_to(stream, MOST_MESSAGE_BYTES)
}

pub fn read_message_up_to(stream: &mut impl BufRead, most_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let (mut header, mut length) = (stream.take(MOST_HEADER_BYTES), None);
    loop {
        let mut line = Vec::new();
        header.read_until(b'\n', &mut line)?;
        match header.limit() {
            MOST_HEADER_BYTES => return Ok(None),
            _ if line.ends_with(b"\n") => {}
            0 => return Err(invalid(format!("a message's header is longer than {MOST_HEADER_BYTES} bytes"))),
            _ => return Err(invalid("the input ends in a message's header")),
        }
        match String::from_utf8_lossy(&line).trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None if line.trim_ascii().is_empty() => break,
            None => return Err(invalid("a message's header has a line that is no field")),
        }
    }
    let length: usize = length.ok_or_else(|| invalid("a message has no Content-Length that is a number"))?;
    if length > most_bytes {
        return Err(invalid(format!("a message of {length} bytes is over the limit of {most_bytes}")));
    }
    let mut body = Vec::new();
    stream.take(length as u64).read_to_end(&mut body)?;
    if body.len() < length { Err(invalid("the input ends in a message")) } else { Ok(Some(body)) }
}

/// Writes messages, and numbers them.
pub struct Writer<W> {
    stream: W,
    count: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(stream: W) -> Self {
        Self { stream, count: 0 }
    }

    /// `message` is an object.
    pub fn send(&mut self, mut message: Value) -> io::Result<()> {
        self.count += 1;
        message["seq"] = self.count.into();
        self.send_as_it_is(message.to_string().as_bytes())
    }

    pub fn send_as_it_is(&mut self, body: &[u8]) -> io::Result<()> {
        self.stream.write_all(&[format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat())?;
        self.stream.flush()
    }
}

/// Or a response to one of the adapter's own requests.
#[derive(Debug, Deserialize)]
pub struct Request {
    pub seq: i64,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(rename = "command")]
    pub name: String,
    #[serde(default)]
    pub arguments: Value,
}

impl Request {
    pub fn parse(body: &[u8]) -> io::Result<Self> {
        serde_json::from_slice(body).map_err(|error| invalid(format!("a message is no request: {error}")))
    }

    pub fn response(&self, outcome: Result<Value, String>) -> Value {
        let mut response =
            json!({"type": "response", "request_seq": self.seq, "command": self.name, "success": outcome.is_ok()});
        match outcome {
            Ok(Value::Null) => {}
            Ok(body) => response["body"] = body,
            Err(message) => response["message"] = message.into(),
        }
        response
    }
}

pub fn event(name: &str, body: Value) -> Value {
    json!({"type": "event", "event": name, "body": body})
}

pub fn output_event(category: &str, text: &str) -> Value {
    event("output", json!({"category": category, "output": text}))
}

pub fn capabilities() -> Value {
    let filter = |name, label, default| {
        json!({"filter": name, "label": label, "default": default, "supportsCondition": true,
            "conditionDescription": "Exception types, with commas between; a leading ! means all but these"})
    };
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsFunctionBreakpoints": true,
        "supportsBreakpointLocationsRequest": true,
        "supportsExceptionInfoRequest": true,
        "supportsExceptionFilterOptions": true,
        "supportsEvaluateForHovers": true,
        "supportsClipboardContext": true,
        "supportsValueFormattingOptions": true,
        "supportsSetVariable": true,
        "supportsSetExpression": true,
        "supportsCompletionsRequest": true,
        "supportsModulesRequest": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsTerminateRequest": true,
        "supportTerminateDebuggee": true,
        "exceptionBreakpointFilters": [
            filter("all", "All Exceptions", false),
            filter("user-unhandled", "User-Unhandled Exceptions", false),
            filter("unhandled", "Unhandled Exceptions", true),
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_past_a_limit_or_cut_short_is_refused_with_the_reason() {
        let long_header = "X: y\r\n".repeat(1000);
        for (stream, reason) in [
            ("Content-Length: 99999999999\r\n\r\n", "over the limit"),
            ("Content-Length: -1\r\n\r\n", "no Content-Length"),
            ("Content-Length: 5\r\n\r\n{}", "ends in a message"),
            ("Content-Len", "ends in a message's header"),
            ("hello\n", "no field"),
            (&long_header, "longer than 4096"),
        ] {
            let error = read_message(&mut stream.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(Request::parse(format!(r#"{{"arguments":{}"#, "[".repeat(100_000)).as_bytes()).is_err());
    }
}
