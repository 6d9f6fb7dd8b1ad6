//! `EventPipeInternal`: the providers of `EventSource`s, and the sessions through which `EventListener`s get the
//! runtime's events.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cilica_events::{Callback, Event, Notice, ProviderId, SessionConfig, SessionId, Subscription, TICKS_PER_SECOND};
use cilica_vm::{Activity, Argument, Arguments, Mutator, RuntimeCall, runtime_calls};

use crate::arguments::WideText;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "EventPipeInternal_CreateProvider" => create_provider,
    "EventPipeInternal_DeleteProvider" => delete_provider,
    "EventPipeInternal_DefineEvent" => define_event,
    "EventPipeInternal_WriteEventData" => write_event,
    "EventPipeInternal_EventActivityIdControl" => control_activity_id,
    // CoreLib asks only for the runtime's.
    "EventPipeInternal_GetProvider" => |_: &Mutator| RUNTIME_PROVIDER,
    "EventPipeInternal_Enable" => start_listening,
    "EventPipeInternal_Disable" => |thread: &Mutator, id: u64| thread.runtime().events.remove(SessionId(id)),
    "EventPipeInternal_GetSessionInfo" => describe_session,
    "EventPipeInternal_GetNextEvent" => next_event,
    "EventPipeInternal_SignalSession" => |thread: &Mutator, id: u64| thread.runtime().events.signal(SessionId(id)),
    "EventPipeInternal_WaitForSessionSignal" => wait_for_signal,
};

const RUNTIME_PROVIDER: usize = usize::MAX;

type Guid = [u8; 16];

/// An `EventData` or an `EVENT_FILTER_DESCRIPTOR`.
#[repr(C)]
struct Data {
    start: *const u8,
    size: u32,
    kind: u32,
}

/// # Safety
/// `start` is null, or the first of `count` values that outlast the result.
unsafe fn values<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: as the caller promises.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

/// Calls the providers, on this thread.
pub(super) fn notify(thread: &mut Mutator, notices: &[Notice]) {
    type Function = unsafe extern "C" fn(*const [u64; 2], u32, u8, u64, u64, *const Data, usize);
    let events = &thread.runtime().events;
    for notice in notices {
        let (session, (level, keywords)) =
            ([notice.session.map_or(0, |id| id.0), 0], notice.wanted.unwrap_or_default());
        let arguments = Data { start: notice.arguments.as_ptr(), size: notice.arguments.len() as u32, kind: 0 };
        // SAFETY: CoreLib registered an `UnmanagedCallersOnly` method of this signature, and keeps its context valid
        // until the provider has been deleted.
        let call = |callback: Callback| unsafe {
            let function = std::mem::transmute::<usize, Function>(callback.function);
            function(&session, notice.wanted.is_some().into(), level, keywords, 0, &arguments, callback.context);
        };
        thread.blocking(|| events.deliver(notice, call));
    }
}

fn create_provider(thread: &mut Mutator, name: WideText, function: usize, context: usize) -> u64 {
    let (id, notices) =
        thread.runtime().events.create_provider(name.text().unwrap_or_default(), Callback { function, context });
    notify(thread, &notices);
    id.0
}

fn delete_provider(thread: &mut Mutator, id: u64) {
    let events = &thread.runtime().events;
    thread.blocking(|| events.delete_provider(ProviderId(id)));
}

/// A pointer and a count of bytes, which stay in place during the call.
struct Bytes(*const u8, u32);

impl Argument for Bytes {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(arguments.word() as *const u8, arguments.word() as u32)
    }
}

fn define_event(
    thread: &Mutator,
    provider: u64,
    id: u32,
    keywords: u64,
    version: u32,
    level: u8,
    description: Bytes,
) -> u64 {
    // SAFETY: CoreLib passes null or a pinned array.
    let description = unsafe { values(description.0, description.1) };
    thread.runtime().events.define(ProviderId(provider), (id, version), keywords, level, description).unwrap_or(0)
}

fn write_event(
    thread: &Mutator,
    number: u64,
    fields: *const Data,
    count: u32,
    activity: *const Guid,
    related: *const Guid,
) {
    // SAFETY: CoreLib passes that many fields, each pinned, and activities that are null or pinned.
    let (fields, given) = unsafe {
        (
            values(fields, count).iter().map(|field| values(field.start, field.size)).collect::<Vec<_>>(),
            [activity.as_ref(), related.as_ref()],
        )
    };
    let mut occurrence = thread.occurrence(fields.concat());
    occurrence.activities = [0, 1].map(|index| given[index].copied().unwrap_or(occurrence.activities[index]));
    thread.runtime().events.write_defined(number, occurrence);
}

#[derive(Default)]
struct CreatedActivities(AtomicU64);

/// `code` is an `ActivityControl`. Returns zero for success.
fn control_activity_id(thread: &Mutator, code: u32, id: *mut Guid) -> i32 {
    const GET: u32 = 1;
    const SET: u32 = 2;
    const CREATE: u32 = 3;
    const GET_AND_SET: u32 = 4;
    const CREATE_AND_SET: u32 = 5;
    let mut current = thread.extension::<Activity>().0.lock().expect("poisoned");
    // SAFETY: CoreLib passes a pinned `Guid`.
    let id = unsafe { &mut *id };
    let create = || {
        let number = thread.runtime().extension::<CreatedActivities>().0.fetch_add(1, Relaxed) + 1;
        (u128::from(std::process::id()) << 64 | u128::from(number)).to_le_bytes()
    };
    (*id, *current) = match code {
        GET => (*current, *current),
        SET => (*id, *id),
        CREATE => (create(), *current),
        GET_AND_SET => (*current, *id),
        CREATE_AND_SET => (*current, create()),
        _ => return 1,
    };
    0
}

#[repr(C)]
struct ProviderConfiguration {
    name: WideText,
    keywords: u64,
    level: u32,
    arguments: WideText,
}

/// CoreLib names no file: it reads the session itself.
fn start_listening(
    thread: &Mutator,
    _file: usize,
    _format: u32,
    megabytes: u32,
    providers: *const ProviderConfiguration,
    count: u32,
) -> u64 {
    let subscribe = |it: &ProviderConfiguration| {
        Subscription::new(
            it.name.text().unwrap_or_default(),
            it.keywords,
            it.level,
            it.arguments.text().unwrap_or_default(),
        )
    };
    // SAFETY: CoreLib passes a pinned array.
    let config = SessionConfig::new(unsafe { values(providers, count) }.iter().map(subscribe).collect(), megabytes);
    thread.runtime().start_session(SessionConfig { is_in_process: true, wants_stacks: false, ..config }).0
}

fn describe_session(thread: &Mutator, id: u64, result: *mut [u64; 3]) -> bool {
    let start = thread.runtime().events.start_of(SessionId(id));
    // SAFETY: CoreLib passes a local `EventPipeSessionInfo`.
    start.map(|start| unsafe { result.write([start.file_time(), start.ticks, TICKS_PER_SECOND]) }).is_some()
}

#[repr(C)]
struct EventInstance {
    provider: usize,
    id: u32,
    thread: u32,
    ticks: u64,
    activities: [Guid; 2],
    payload: *const u8,
    payload_size: u32,
}

/// The event whose payload this thread is reading.
#[derive(Default)]
struct Dispatched(Mutex<Option<Event>>);

fn next_event(thread: &Mutator, id: u64, result: *mut EventInstance) -> bool {
    let mut dispatched = thread.extension::<Dispatched>().0.lock().expect("poisoned");
    *dispatched = thread.runtime().events.take(SessionId(id), 1).and_then(|mut events| events.pop());
    let Some(event @ Event { ticks, occurrence, .. }) = &*dispatched else { return false };
    let instance = EventInstance {
        provider: RUNTIME_PROVIDER,
        id: event.id(),
        thread: occurrence.thread,
        ticks: *ticks,
        activities: occurrence.activities,
        payload: occurrence.payload.as_ptr(),
        payload_size: occurrence.payload.len() as u32,
    };
    // SAFETY: CoreLib passes a local `EventPipeEventInstanceData`.
    unsafe { result.write(instance) };
    true
}

fn wait_for_signal(thread: &mut Mutator, id: u64, milliseconds: i32) -> bool {
    let (events, limit) =
        (&thread.runtime().events, milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis));
    thread.blocking(|| events.wait(SessionId(id), limit))
}
