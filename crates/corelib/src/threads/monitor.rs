//! `System.Threading.Monitor`. A lock starts *thin*, as its owner and depth in the object's header.
//! When a thread must sleep on it, it is *inflated*: the header then names an entry of the monitor
//! table, for the rest of the object's life.
//!
//! Only its owner changes a thin lock that is held, so leaving one is a plain store. A thread that wants
//! it inflated registers under the object's hash code and fences all processors; then either it sees
//! the lock free, or the owner sees the registration as it leaves, and inflates the lock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::time::Instant;

use cilica_events::{bytes, kinds};
use cilica_vm::{Handle, Mutator, Obj, RuntimeCall, Thrown, leaf_calls, runtime_calls};

use super::monitor_table::{Monitor, MonitorTable};
use super::park::Manner;
use crate::objects::hash_code;
use crate::time::deadline;

pub(crate) const LEAF_CALLS: &[RuntimeCall] = leaf_calls! {
    "Monitor::TryEnter_FastPath" => try_enter,
    // An `EnterHelperResult`. After "contention", CoreLib takes the slow path if there is time left.
    "Monitor::TryEnter_FastPath_WithTimeout" => try_enter,
    "Monitor::Exit_FastPath" => exit,
    "Monitor::IsEnteredNative" => is_entered,
};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Monitor_Enter_Slowpath" => |thread: &mut Mutator, object: Handle| enter(thread, object, -1).map(drop),
    "Monitor_TryEnter_Slowpath" => enter,
    "Monitor_Exit_Slowpath" => |thread: &mut Mutator| Err::<(), _>(throw_not_owner(thread)),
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

fn lock_of(thread: &Mutator, object: Obj<'_>) -> Lock {
    decode(thread, object.header().lock_word().load(Acquire))
}

/// `None` while another thread holds the lock thin.
#[inline(never)]
fn inflate(thread: &Mutator, object: Obj<'_>) -> Option<&'static Monitor> {
    let (table, word) = (table(thread), object.header().lock_word());
    loop {
        let thin = word.load(Acquire);
        let (owner, reentries) = match decode(thread, thin) {
            Lock::Inflated(monitor) => return Some(monitor),
            Lock::Thin { owner, .. } if owner != 0 && owner != thread.managed_id() => return None,
            Lock::Thin { owner, reentries } => (owner, reentries),
        };
        let index = table.reserve(thread, object);
        table.get(index).take_over(owner, reentries);
        match word.compare_exchange(thin, INFLATED | index, SeqCst, SeqCst) {
            Ok(_) => table.thin_sleepers(object.header().hash_code()).inflated.notify_all(),
            Err(_) => table.release(thread, index),
        }
    }
}

#[inline(always)]
fn try_enter(thread: &Mutator, object: Obj<'_>) -> bool {
    let (id, word) = (thread.managed_id(), object.header().lock_word());
    word.load(Relaxed) == 0 && id < ONE_REENTRY && word.compare_exchange(0, id, AcqRel, Relaxed).is_ok()
        || try_enter_used(thread, object)
}

#[inline(never)]
fn try_enter_used(thread: &Mutator, object: Obj<'_>) -> bool {
    let (id, word) = (thread.managed_id(), object.header().lock_word());
    match lock_of(thread, object) {
        Lock::Inflated(monitor) => monitor.try_enter(id),
        Lock::Thin { owner: 0, .. } if id < ONE_REENTRY => try_enter(thread, object),
        Lock::Thin { owner, reentries } if owner == id && (reentries + 1) * ONE_REENTRY < INFLATED => {
            word.store(id + (reentries + 1) * ONE_REENTRY, Relaxed);
            true
        }
        Lock::Thin { .. } => inflate(thread, object).is_some_and(|monitor| monitor.try_enter(id)),
    }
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
    const MANAGED_LOCK: u8 = 0;
    thread.trace(kinds::CONTENTION_START, || bytes![MANAGED_LOCK, kinds::INSTANCE, 0usize, object.bits(), 0u64]);
    let (started, deadline) = (Instant::now(), deadline(milliseconds));
    let entered = wait_to_inflate(thread, object, deadline).and_then(|monitor| {
        monitor.map_or(Ok(false), |monitor| monitor.contend(thread, deadline, Manner::Notifying).or_throw(thread))
    });
    thread.trace(kinds::CONTENTION_STOP, || bytes![MANAGED_LOCK, kinds::INSTANCE, started.elapsed().as_nanos() as f64]);
    entered
}

/// `None` if the time ran out.
fn wait_to_inflate(
    thread: &mut Mutator,
    object: Handle,
    deadline: Option<Instant>,
) -> Result<Option<&'static Monitor>, Thrown> {
    let mut monitor = inflate(thread, object.obj(thread));
    if monitor.is_none() {
        let sleepers = table(thread).thin_sleepers(hash_code(thread, object.obj(thread)));
        sleepers.count.fetch_add(1, SeqCst);
        thread.fence_all_processors();
        let waited = sleepers.inflated.wait(thread, deadline, Manner::Notifying, |thread| {
            monitor = inflate(thread, object.obj(thread));
            monitor.is_some()
        });
        sleepers.count.fetch_sub(1, SeqCst);
        waited?;
    }
    Ok(monitor)
}

/// Returns a `LeaveHelperAction`. For any but zero, CoreLib calls the slow path, which only throws.
#[inline(always)]
fn exit(thread: &Mutator, object: Obj<'_>) -> i32 {
    let (id, word) = (thread.managed_id(), object.header().lock_word());
    if word.load(Relaxed) != id || id >= ONE_REENTRY {
        return exit_nested_or_inflated(thread, object);
    }
    word.store(0, Release);
    compiler_fence(SeqCst);
    match object.header().hash_code() {
        0 => 0,
        hash_code => inflate_for_sleepers(thread, object, hash_code),
    }
}

/// If another thread has taken the lock already, it does this in its turn.
#[inline(never)]
fn inflate_for_sleepers(thread: &Mutator, object: Obj<'_>, hash_code: u32) -> i32 {
    if table(thread).thin_sleepers(hash_code).count.load(Relaxed) != 0 {
        inflate(thread, object);
    }
    0
}

#[inline(never)]
fn exit_nested_or_inflated(thread: &Mutator, object: Obj<'_>) -> i32 {
    const NOT_OWNER: i32 = 4;
    let id = thread.managed_id();
    match lock_of(thread, object) {
        Lock::Inflated(monitor) if monitor.is_held_by(id) => monitor.exit(),
        Lock::Thin { owner, reentries } if owner == id => {
            object.header().lock_word().store(id + (reentries - 1) * ONE_REENTRY, Relaxed);
        }
        _ => return NOT_OWNER,
    }
    0
}

fn throw_not_owner(thread: &mut Mutator) -> Thrown {
    thread.throw_default("System.Threading.SynchronizationLockException")
}

fn is_entered(thread: &Mutator, object: Obj<'_>) -> bool {
    match lock_of(thread, object) {
        Lock::Thin { owner, .. } => owner == thread.managed_id(),
        Lock::Inflated(monitor) => monitor.is_held_by(thread.managed_id()),
    }
}

fn wait(thread: &mut Mutator, object: Handle, milliseconds: i32) -> Result<bool, Thrown> {
    if !is_entered(thread, object.obj(thread)) {
        return Err(throw_not_owner(thread));
    }
    inflate(thread, object.obj(thread))
        .expect("the owner can inflate")
        .wait(thread, deadline(milliseconds))
        .or_throw(thread)
}

fn pulse(thread: &mut Mutator, object: Handle, count: usize) -> Result<(), Thrown> {
    if !is_entered(thread, object.obj(thread)) {
        return Err(throw_not_owner(thread));
    }
    // Nobody waits on a thin lock.
    if let Lock::Inflated(monitor) = lock_of(thread, object.obj(thread)) {
        monitor.pulse(count);
    }
    Ok(())
}
