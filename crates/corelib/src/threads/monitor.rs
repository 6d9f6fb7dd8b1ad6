//! `System.Threading.Monitor`. A lock starts *thin*, as its owner and depth in the object's header.
//! When a thread must sleep on it, it is *inflated*: the header then names an entry of the monitor
//! table, for the rest of the object's life.

use std::sync::atomic::Ordering::Relaxed;

use cilica_vm::{Handle, Mutator, Obj, RuntimeCall, Thrown, runtime_calls};

use super::monitor_table::{Monitor, MonitorTable};
use super::park::Interruption;
use crate::time::deadline;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Monitor::TryEnter_FastPath" => try_enter,
    "Monitor::TryEnter_FastPath_WithTimeout" => try_enter_with_timeout,
    "Monitor_Enter_Slowpath" => |thread: &mut Mutator, object: Handle| enter(thread, object, -1).map(drop),
    "Monitor_TryEnter_Slowpath" => enter,
    "Monitor::Exit_FastPath" => exit,
    "Monitor_Exit_Slowpath" => |thread: &mut Mutator| Err::<(), _>(throw_not_owner(thread)),
    "Monitor::IsEnteredNative" => is_entered,
    "Monitor_Wait" => wait,
    "Monitor_Pulse" => |thread: &mut Mutator, object: Handle| pulse(thread, object, 1),
    "Monitor_PulseAll" => |thread: &mut Mutator, object: Handle| pulse(thread, object, usize::MAX),
    "Monitor_GetLockContentionCount" => |thread: &Mutator| table(thread).contentions.load(Relaxed),
};

/// The rest of the lock word is an index into the monitor table.
const INFLATED: u32 = 1 << 31;
/// A thin lock word is its owner's id, plus this for each entry but the first.
const ONE_REENTRY: u32 = 1 << 24;
/// A lock is usually held for less time than it takes to fall asleep. The pauses double each round.
const SPIN_ROUNDS: u32 = 7;

enum Lock {
    Thin { owner: u32, reentries: u32 },
    Inflated(&'static Monitor),
}

fn table(thread: &Mutator) -> &'static MonitorTable {
    thread.runtime().extension()
}

#[inline(always)]
fn decode(thread: &Mutator, word: u32) -> Lock {
    if word & INFLATED == 0 {
        Lock::Thin { owner: word % ONE_REENTRY, reentries: word / ONE_REENTRY }
    } else {
        Lock::Inflated(table(thread).get(word & !INFLATED))
    }
}

fn inflate(thread: &Mutator, object: Obj<'_>) -> &'static Monitor {
    let mut spare = None;
    loop {
        let word = object.header().lock_word();
        match decode(thread, word) {
            Lock::Inflated(monitor) => {
                spare.into_iter().for_each(|index| table(thread).release(thread, index));
                return monitor;
            }
            Lock::Thin { owner, reentries } => {
                let index = *spare.get_or_insert_with(|| table(thread).reserve(thread, object));
                table(thread).get(index).take_over(owner, reentries);
                if object.header().exchange_lock_word(word, INFLATED | index).is_ok() {
                    return table(thread).get(index);
                }
            }
        }
    }
}

#[inline]
fn try_enter(thread: &Mutator, object: Obj<'_>) -> bool {
    let id = thread.managed_id();
    loop {
        let word = object.header().lock_word();
        let entered = match decode(thread, word) {
            Lock::Inflated(monitor) => return monitor.try_enter(id),
            Lock::Thin { owner: 0, .. } if id < ONE_REENTRY => id,
            Lock::Thin { owner, .. } if owner == id && word + ONE_REENTRY < INFLATED => word + ONE_REENTRY,
            Lock::Thin { owner, .. } => return (owner == 0 || owner == id) && inflate(thread, object).try_enter(id),
        };
        if object.header().exchange_lock_word(word, entered).is_ok() {
            return true;
        }
    }
}

/// Returns an `EnterHelperResult`: 1 if entered. After 0, CoreLib calls [`enter`] if there is time left.
fn try_enter_with_timeout(thread: &Mutator, object: Obj<'_>) -> i32 {
    i32::from(try_enter(thread, object))
}

fn enter(thread: &mut Mutator, object: Handle, milliseconds: i32) -> Result<bool, Thrown> {
    for round in 0..SPIN_ROUNDS {
        if try_enter(thread, object.obj(thread)) {
            return Ok(true);
        }
        if milliseconds == 0 {
            return Ok(false);
        }
        (0..2 << round).for_each(|_| std::hint::spin_loop());
    }
    table(thread).contentions.fetch_add(1, Relaxed);
    let monitor = inflate(thread, object.obj(thread));
    monitor.contend(thread, deadline(milliseconds), Interruption::Allowed).or_throw(thread)
}

/// Returns a `LeaveHelperAction`. For any but zero, CoreLib calls the slow path, which only throws.
fn exit(thread: &Mutator, object: Obj<'_>) -> i32 {
    const NOT_OWNER: i32 = 4;
    let id = thread.managed_id();
    loop {
        let word = object.header().lock_word();
        let left = match decode(thread, word) {
            Lock::Inflated(monitor) if monitor.is_held_by(id) => break monitor.exit(),
            Lock::Thin { owner, reentries: 0 } if owner == id => 0,
            Lock::Thin { owner, .. } if owner == id => word - ONE_REENTRY,
            _ => return NOT_OWNER,
        };
        if object.header().exchange_lock_word(word, left).is_ok() {
            break;
        }
    }
    0
}

fn throw_not_owner(thread: &mut Mutator) -> Thrown {
    thread.throw_default("System.Threading.SynchronizationLockException")
}

fn is_entered(thread: &Mutator, object: Obj<'_>) -> bool {
    match decode(thread, object.header().lock_word()) {
        Lock::Thin { owner, .. } => owner == thread.managed_id(),
        Lock::Inflated(monitor) => monitor.is_held_by(thread.managed_id()),
    }
}

fn wait(thread: &mut Mutator, object: Handle, milliseconds: i32) -> Result<bool, Thrown> {
    if !is_entered(thread, object.obj(thread)) {
        return Err(throw_not_owner(thread));
    }
    inflate(thread, object.obj(thread)).wait(thread, deadline(milliseconds)).or_throw(thread)
}

fn pulse(thread: &mut Mutator, object: Handle, count: usize) -> Result<(), Thrown> {
    if !is_entered(thread, object.obj(thread)) {
        return Err(throw_not_owner(thread));
    }
    // Nobody waits on a thin lock.
    if let Lock::Inflated(monitor) = decode(thread, object.obj(thread).header().lock_word()) {
        monitor.pulse(count);
    }
    Ok(())
}
