//! What a host can hear of the compilers and the collector. It comes through a channel, so no code of the host's runs
//! in the middle of their work.

use std::time::Duration;

use crate::code::log::names::full_name;
use crate::code::{Code, CodeKind};
use crate::runtime::Runtime;

/// Something that a runtime has done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A method has got machine code.
    Code {
        /// As `Shop.Order:Total(int)`.
        method: String,
        /// Which compiler made it.
        tier: Tier,
        /// In bytes.
        size: usize,
        /// It comes from the cache or a precompiled file.
        is_stored: bool,
    },
    /// The collector has stopped all threads.
    Collection {
        /// It has freed old objects too.
        is_full: bool,
        /// How long the threads were stopped.
        pause: Duration,
        /// What the objects take afterwards.
        heap_bytes: usize,
    },
}

/// The two compilers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Quick, for a method's first calls.
    Baseline,
    /// For hot methods.
    Optimized,
}

impl Runtime {
    /// Only the first listener counts.
    pub fn tell_events_to(&self, listener: std::sync::mpsc::Sender<Event>) {
        let _ = self.log.listener.set(listener);
    }
}

impl Event {
    pub(crate) fn of_code(code: &Code, size: usize, is_stored: bool) -> Option<Self> {
        let tier = match code.kind {
            CodeKind::Baseline(_) => Tier::Baseline,
            CodeKind::Optimized(_) => Tier::Optimized,
            CodeKind::Thunk => return None,
        };
        Some(Self::Code { method: full_name(code.method), tier, size, is_stored })
    }
}
