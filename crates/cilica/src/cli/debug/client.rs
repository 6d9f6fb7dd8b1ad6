//! Writes to the editor. Whatever the program has printed goes before any later message.

use cilica_debug::protocol::{Writer, output_event};
use serde_json::Value;
use std::fs::File;
use std::io::{self, Read, Stdout};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

/// More than a pipe holds, so that one read empties it.
const CHUNK: usize = 1 << 20;

struct Pipe {
    category: &'static str,
    file: Arc<File>,
    /// The start of a character whose end has not come yet.
    unfinished: Vec<u8>,
}

struct Connection {
    writer: Writer<Stdout>,
    pipes: Vec<Pipe>,
    buffer: Vec<u8>,
}

#[derive(Clone)]
pub struct Client(Arc<Mutex<Connection>>);

/// Whether it can be read, or has ended. A negative `timeout` is none.
fn is_ready(file: &File, timeout: i32) -> bool {
    let mut request = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the one request is valid for the call.
    unsafe { libc::poll(&mut request, 1, timeout) > 0 }
}

impl Connection {
    fn pass_output_on(&mut self) {
        let Self { writer, pipes, buffer } = self;
        pipes.retain_mut(|pipe| {
            if !is_ready(&pipe.file, 0) {
                return true;
            }
            let count = (&*pipe.file).read(buffer).unwrap_or(0);
            pipe.unfinished.extend(&buffer[..count]);
            let last = pipe.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
            let may_go_on = count > 0 && str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
            let whole = pipe.unfinished.len() - if may_go_on { last.len() } else { 0 };
            if whole > 0 {
                let _ = writer.send(output_event(pipe.category, &String::from_utf8_lossy(&pipe.unfinished[..whole])));
            }
            pipe.unfinished.drain(..whole);
            count > 0
        });
    }
}

impl Client {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Connection {
            writer: Writer::new(io::stdout()),
            pipes: Vec::new(),
            buffer: vec![0; CHUNK],
        })))
    }

    /// If the editor has gone, whoever reads from it finds out.
    pub fn send(&self, message: Value) {
        let mut connection = self.0.lock().expect("poisoned");
        connection.pass_output_on();
        let _ = connection.writer.send(message);
    }

    pub fn show_output_of(&self, category: &'static str, pipe: OwnedFd) {
        let (client, file) = (self.clone(), Arc::new(File::from(pipe)));
        self.0.lock().expect("poisoned").pipes.push(Pipe { category, file: file.clone(), unfinished: Vec::new() });
        std::thread::spawn(move || {
            while Arc::strong_count(&file) > 1 {
                is_ready(&file, -1);
                client.0.lock().expect("poisoned").pass_output_on();
            }
        });
    }
}
