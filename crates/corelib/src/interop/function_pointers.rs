//! Delegates as C function pointers, and the reverse.
//!
//! A delegate gets one [`NativeEntry`] for as long as it lives. The entry holds it weakly, and goes to another
//! delegate some time after it has died.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cilica_abi::object::{DELEGATE_CELL, DELEGATE_OPEN_CELL, DELEGATE_TARGET};
use cilica_jit_env::MarshalStub;
use cilica_vm::{Handle, Mutator, NativeEntry, Obj, OrThrow, RuntimeCall, Thrown, runtime_calls};
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::objects::hash_code;
use crate::reflection::support::{TypeArgument, offset_in, refuse, resource_text};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MarshalNative_GetFunctionPointerForDelegateInternal" => pointer_for,
    "MarshalNative_GetDelegateForFunctionPointerInternal" => delegate_for,
    "StubHelpers::GetDelegateTarget" => |_: &Mutator, delegate: Obj<'_>| delegate.get::<usize>(DELEGATE_OPEN_CELL as usize),
};

/// The `_invocationCount` by which CoreLib knows a delegate that wraps a C function.
const WRAPS_FUNCTION: isize = -1;
/// The table grows by at least this many entries between two searches for dead delegates.
const SWEEP_INTERVAL: usize = 64;

#[derive(Default)]
struct Entries {
    /// By the delegate's identity hash code, since the delegate itself moves.
    by_hash: HashMap<u32, SmallVec<[&'static NativeEntry; 1]>>,
    by_address: HashMap<usize, &'static NativeEntry>,
    /// Oldest first, so that a call through a stale pointer is likely to be found out.
    free: VecDeque<&'static NativeEntry>,
    next_sweep: usize,
}

#[derive(Default)]
struct Table {
    entries: Mutex<Entries>,
    /// By hash code. A delegate that is passed again and again is found here, without the lock.
    recent: [AtomicPtr<NativeEntry>; 32],
}

/// Nothing may collect while this is held.
fn entries(thread: &Mutator) -> MutexGuard<'static, Entries> {
    thread.runtime().extension::<Table>().entries.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Entries {
    fn find(&self, thread: &Mutator, hash: u32, delegate: Handle) -> Option<&'static NativeEntry> {
        let mut candidates = self.by_hash.get(&hash)?.iter();
        candidates.find(|entry| entry.delegate(thread) == delegate.get(thread)).copied()
    }

    fn add(&mut self, thread: &Mutator, hash: u32, delegate: Handle, cell: usize) -> &'static NativeEntry {
        if self.free.is_empty() && self.by_address.len() >= self.next_sweep {
            self.sweep(thread);
        }
        let entry = self.free.pop_front().unwrap_or_else(|| thread.runtime().new_native_entry());
        entry.bind_delegate(cell, delegate.obj(thread));
        self.by_hash.entry(hash).or_default().push(entry);
        self.by_address.insert(entry.address(), entry);
        entry
    }

    fn sweep(&mut self, thread: &Mutator) {
        self.by_hash.retain(|_, entries| {
            entries.retain(|&mut entry| {
                let is_alive = entry.delegate(thread).is_some();
                self.free.extend((!is_alive).then_some(entry));
                is_alive
            });
            !entries.is_empty()
        });
        self.next_sweep = self.by_address.len() + SWEEP_INTERVAL.max((self.by_address.len() - self.free.len()) / 2);
    }
}

/// The C function that a delegate wraps, if it is one of those.
pub(crate) fn wrapped_function(delegate: Obj<'_>) -> Option<usize> {
    let function = delegate.get(DELEGATE_OPEN_CELL as usize);
    (function != 0 && delegate.get::<isize>(offset_in(delegate, "_invocationCount")) == WRAPS_FUNCTION)
        .then_some(function)
}

fn pointer_for(thread: &mut Mutator, delegate: Handle) -> Result<usize, Thrown> {
    let hash = hash_code(thread, delegate.obj(thread));
    let recent = &thread.runtime().extension::<Table>().recent;
    let recent = &recent[hash as usize % recent.len()];
    // SAFETY: entries last as long as the runtime.
    let known = unsafe { recent.load(Ordering::Acquire).as_ref() };
    if let Some(entry) = known.filter(|entry| entry.delegate(thread) == delegate.get(thread)) {
        return Ok(entry.address());
    }
    if let Some(function) = wrapped_function(delegate.obj(thread)) {
        return Ok(function);
    }
    let (runtime, ty) = (thread.runtime(), delegate.obj(thread).ty());
    if !ty.type_arguments().is_empty() {
        let message = resource_text(thread, "Argument_NeedNonGenericType")?;
        return Err(thread.throw_argument("System.ArgumentException", Some("delegate"), &message));
    }
    let cell = runtime.cell(runtime.environment.marshal_stub(MarshalStub::DelegateEntry(ty)).or_throw(thread)?);
    let mut entries = entries(thread);
    let entry = entries.find(thread, hash, delegate).unwrap_or_else(|| entries.add(thread, hash, delegate, cell));
    recent.store(std::ptr::from_ref(entry).cast_mut(), Ordering::Release);
    Ok(entry.address())
}

fn delegate_for(
    thread: &mut Mutator,
    function: usize,
    TypeArgument(ty): TypeArgument,
    result: Handle,
) -> Result<(), Thrown> {
    result.set(entries(thread).by_address.get(&function).and_then(|entry| entry.delegate(thread)));
    if !result.is_null() {
        return Ok(());
    }
    if !ty.is_delegate() {
        return refuse(thread, "System.ArgumentException", "Arg_MustBeDelegate");
    }
    let runtime = thread.runtime();
    let stub = runtime.environment.marshal_stub(MarshalStub::DelegateCall(ty)).or_throw(thread)?;
    result.set(thread.allocate(ty, 0)?);
    let delegate = result.obj(thread);
    delegate.set_reference(DELEGATE_TARGET as usize, delegate);
    delegate.set(DELEGATE_CELL as usize, runtime.cell(stub));
    delegate.set(DELEGATE_OPEN_CELL as usize, function);
    delegate.set(offset_in(delegate, "_invocationCount"), WRAPS_FUNCTION);
    Ok(())
}
