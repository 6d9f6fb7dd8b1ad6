//! Writes a session as version 4 of the `.nettrace` format.
//!
//! Each batch is a block of new definitions, one of stacks, one of events, and a sequence point, after which readers
//! forget the stacks.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use crate::{Encode, Event, Events, Moment, SessionId, TICKS_PER_SECOND, bytes};

const NULL: u8 = 1;
const BEGIN_OBJECT: u8 = 5;
const END_OBJECT: u8 = 6;

const BATCH_BYTES: usize = 256 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
/// Sequence numbers belong to the thread that captured the events. The session stands for one.
const CAPTURING_THREAD: u64 = 0;

impl Events {
    /// Writes the session's events as they come, until it is closed and has no more. `is_wanted` is asked between batches.
    pub fn stream(
        &self,
        id: SessionId,
        sampling_interval: Duration,
        out: &mut dyn Write,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let mut writer = Writer { pending: Vec::new(), written: 0, known: HashMap::new() };
        writer.begin(self.start_of(id).ok_or(io::ErrorKind::NotFound)?, sampling_interval);
        while let Some(events) = self.take(id, BATCH_BYTES) {
            writer.add_batch(&events);
            writer.flush(out)?;
            if !is_wanted() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            self.wait(id, FLUSH_INTERVAL);
        }
        writer.pending.push(NULL);
        writer.flush(out)
    }
}

struct Writer {
    pending: Vec<u8>,
    written: usize,
    /// The trace's id for each definition that it has, by number.
    known: HashMap<u64, u32>,
}

impl Writer {
    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.pending)?;
        self.written += self.pending.len();
        self.pending.clear();
        Ok(())
    }

    fn begin(&mut self, start: Moment, sampling_interval: Duration) {
        self.pending = bytes![b"Nettrace", 20u32, b"!FastSerialization.1"];
        self.begin_object("Trace", 4);
        let processors = std::thread::available_parallelism().map_or(1, usize::from) as u32;
        let (pointer_size, interval) = (size_of::<usize>() as u32, sampling_interval.as_nanos() as u32);
        let fields = bytes![
            start.calendar(),
            start.ticks,
            TICKS_PER_SECOND,
            pointer_size,
            std::process::id(),
            processors,
            interval
        ];
        self.pending.extend(fields);
        self.pending.push(END_OBJECT);
    }

    /// An object starts with its type, which is an object whose type is null.
    fn begin_object(&mut self, name: &str, version: u32) {
        self.pending.extend(bytes![
            BEGIN_OBJECT,
            BEGIN_OBJECT,
            NULL,
            version,
            version,
            name.len() as u32,
            name.as_bytes(),
            END_OBJECT
        ]);
    }

    fn add_block(&mut self, name: &str, contents: &[u8]) {
        self.begin_object(name, 2);
        (contents.len() as u32).encode(&mut self.pending);
        self.pending.resize((self.written + self.pending.len()).next_multiple_of(4) - self.written, 0);
        self.pending.extend(contents);
        self.pending.push(END_OBJECT);
    }

    fn add_batch(&mut self, events: &[Event]) {
        let (Some(first), Some(last)) = (events.first(), events.last()) else { return };
        let (mut definitions, mut records) = (Block::new(first.ticks, last.ticks), Block::new(first.ticks, last.ticks));
        let (mut stack_ids, mut stacks) = (HashMap::new(), Vec::new());
        for event in events {
            let (Event { definition, occurrence, ticks, sequence }, next_id) = (event, self.known.len() as u32 + 1);
            let definition_id = *self.known.entry(definition.number).or_insert_with(|| {
                let header = Header { ticks: *ticks, ..Header::default() };
                definitions.add(header, &bytes![next_id, definition.provider, definition.description[..]]);
                next_id
            });
            let next_id = stack_ids.len() as u32 + 1;
            let stack = *stack_ids.entry(&occurrence.stack[..]).or_insert_with_key(|&stack| {
                stacks.extend(bytes![size_of_val(stack) as u32, stack]);
                next_id
            });
            let (thread, activities) = (occurrence.thread, occurrence.activities);
            records.add(
                Header { definition: definition_id, sequence: *sequence, thread, stack, ticks: *ticks, activities },
                &occurrence.payload,
            );
        }
        if definitions.count != 0 {
            self.add_block("MetadataBlock", &definitions.bytes);
        }
        self.add_block("StackBlock", &bytes![1u32, stack_ids.len() as u32, stacks[..]]);
        self.add_block("EventBlock", &records.bytes);
        self.add_block("SPBlock", &bytes![last.ticks, 1u32, CAPTURING_THREAD, last.sequence]);
    }
}

#[derive(Clone, Copy, Default)]
struct Header {
    /// Zero for a definition itself.
    definition: u32,
    sequence: u32,
    thread: u32,
    stack: u32,
    ticks: u64,
    activities: [[u8; 16]; 2],
}

/// Records with compressed headers: each has only what differs from the one before.
struct Block {
    bytes: Vec<u8>,
    count: usize,
    previous: Header,
}

impl Block {
    fn new(first_ticks: u64, last_ticks: u64) -> Self {
        const HEADER_SIZE: u16 = 20;
        const IS_COMPRESSED: u16 = 1;
        Self {
            bytes: bytes![HEADER_SIZE, IS_COMPRESSED, first_ticks, last_ticks],
            count: 0,
            previous: Header::default(),
        }
    }

    fn add(&mut self, header: Header, payload: &[u8]) {
        const IS_SORTED: u8 = 64;
        const HAS_SIZE: u8 = 128;
        let previous = std::mem::replace(&mut self.previous, header);
        let skipped = header.sequence.wrapping_sub(previous.sequence).wrapping_sub((header.definition != 0).into());
        let flags = self.bytes.len();
        self.bytes.push(IS_SORTED | HAS_SIZE);
        for (bit, differs, numbers) in [
            (1, header.definition != previous.definition, &[header.definition.into()][..]),
            (2, skipped != 0, &[skipped.into(), CAPTURING_THREAD, 0]),
            (4, header.thread != previous.thread, &[header.thread.into()]),
            (8, header.stack != previous.stack, &[header.stack.into()]),
        ] {
            if differs {
                self.bytes[flags] |= bit;
                numbers.iter().for_each(|&number| self.add_number(number));
            }
        }
        self.add_number(header.ticks - previous.ticks);
        for (index, activity) in
            header.activities.iter().enumerate().filter(|&(index, it)| *it != previous.activities[index])
        {
            self.bytes[flags] |= 16 << index;
            self.bytes.extend(activity);
        }
        self.add_number(payload.len() as u64);
        self.bytes.extend(payload);
        self.count += 1;
    }

    fn add_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }
}
