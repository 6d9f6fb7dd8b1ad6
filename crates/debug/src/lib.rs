//! The debugger. A [`Session`] lives in the program that is debugged and speaks the Debug Adapter Protocol. It reads
//! metadata and types directly, and reaches threads and memory only through [`Process`] and [`Thread`].

#![forbid(unsafe_code)]
#![allow(clippy::mutable_key_type, reason = "a module is compared by its address")]

mod breakpoints;
mod expression;
mod inspect;
mod names;
mod program;
pub mod protocol;
mod session;
mod stepping;
mod target;

pub use session::Session;
pub use target::{Argument, Failure, Frame, Job, Place, Process, Result, Site, Thread};

/// Puts the bytes through everything that parses what a client sends: as a stream of messages, and as each kind of
/// expression. Returns how many readings succeeded. For fuzzing.
pub fn parse_everything(bytes: &[u8]) -> usize {
    let mut stream = bytes;
    let bodies = std::iter::from_fn(|| protocol::read_message(&mut stream).ok().flatten());
    let requests = bodies.chain([bytes.to_owned()]).filter_map(|body| protocol::Request::parse(&body).ok());
    let commands = requests.filter(|request| request.command().is_ok()).count();
    let text = String::from_utf8_lossy(bytes);
    let readings = [
        expression::parse_formatted(&text).is_ok(),
        expression::parse_template(&text).is_ok(),
        breakpoints::HitCondition::parse(&text).is_ok(),
    ];
    commands + readings.into_iter().filter(|&is_read| is_read).count()
}

#[cfg(test)]
mod tests {
    #[test]
    fn damaged_messages_and_expressions_are_read_or_refused() {
        let body = r#"{"seq":1,"type":"request","command":"setBreakpoints","arguments":{"source":{"path":"/é.cs"},"breakpoints":[{"line":3}]}}"#;
        let samples = [
            format!("Content-Length: {}\r\n\r\n{body}", body.len()),
            r#"(List<int[]>)a?.b[^1].F<é>(1.5e3m, '\u0041', $"{x,4:F2}\"", @"q""") is not null ? 0x1Fu >> 2 : -new T(1), nq"#.to_owned(),
        ];
        let mut state = 0x9E37_79B9_7F4A_7C15_u64;
        let mut random = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        for sample in samples.iter().map(String::as_bytes) {
            let whole = super::parse_everything(sample);
            let mut worse = 0;
            for _ in 0..5000 {
                let mut bytes = sample[..sample.len() - random(2) * random(sample.len())].to_owned();
                for _ in 0..random(4) {
                    let at = random(bytes.len());
                    bytes[at] = if random(4) == 0 { random(256) as u8 } else { sample[random(sample.len())] };
                }
                worse += usize::from(super::parse_everything(&bytes) < whole);
            }
            assert!(whole > 0 && worse > 1000, "{whole} readings, of which damage spoiled one {worse} times");
        }
    }
}
