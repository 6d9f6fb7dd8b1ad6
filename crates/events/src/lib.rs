//! What .NET calls EventPipe, without the runtime: who wants which events, the `.nettrace` format that they travel
//! in, and the socket and protocol through which tools ask for them. `docs/diagnostics.md` is the user's view.

mod clock;
mod config;
mod encoding;
mod hub;
pub mod ipc;
pub mod kinds;
mod nettrace;
mod providers;
pub mod socket;

pub use clock::{Moment, TICKS_PER_SECOND};
pub use config::{SessionConfig, Subscription};
pub use encoding::{Counted, Encode};
pub use hub::{Event, Events, Occurrence, SessionId};
pub use kinds::Kind;
pub use providers::{Callback, Notice, ProviderId};

/// The bytes of some [`Encode`] values, one after another.
#[macro_export]
macro_rules! bytes {
    ($($value:expr),* $(,)?) => {{
        let mut bytes = Vec::new();
        $($crate::Encode::encode(&$value, &mut bytes);)*
        bytes
    }};
}
