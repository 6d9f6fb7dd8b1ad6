//! Calls from C into managed code: the function pointers of delegates and of `UnmanagedCallersOnly` methods.
//!
//! A function pointer is a thunk that names a [`NativeEntry`] and jumps to the one transition. That saves the argument
//! registers for the entry's IL stub, which alone knows the signature.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use cilica_abi::convention::IncomingCall;
use cilica_abi::thread::MODE_NATIVE;
use cilica_gc::HandleKind;
use cilica_jit_env::MarshalStub;
use cilica_types::Method;

use super::invoke::Value;
use crate::exceptions::{OrThrow, Thrown, fatal};
use crate::object::Obj;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::transitions;

/// Installing code takes a system call, so thunks are made ahead.
const THUNKS_AT_ONCE: usize = 32;

#[repr(C)]
pub struct NativeEntry {
    /// First, for the thunk to jump through.
    transition: usize,
    runtime: &'static Runtime,
    thunk: AtomicUsize,
    /// The stub's.
    pub(crate) cell: AtomicUsize,
    /// Weak. A method's entry has none.
    delegate: OnceLock<cilica_gc::Handle>,
}

#[derive(Default)]
struct UnusedEntries(Mutex<&'static [NativeEntry]>);

impl NativeEntry {
    /// What C calls.
    pub fn address(&self) -> usize {
        self.thunk.load(Ordering::Relaxed)
    }

    /// None once it has been collected.
    pub fn delegate<'gc>(&self, thread: &'gc Mutator) -> Option<Obj<'gc>> {
        // SAFETY: a handle's target is null or alive, and the borrow of the thread keeps collections away.
        unsafe { Obj::from_address(thread, self.delegate.get()?.target()) }
    }

    /// `cell` is that of the delegate type's entry stub.
    pub fn bind_delegate(&self, cell: usize, delegate: Obj<'_>) {
        let heap = &self.runtime.heap;
        self.cell.store(cell, Ordering::Release);
        // SAFETY: a handle may be made null.
        let handle = self.delegate.get_or_init(|| unsafe { heap.new_handle(HandleKind::WeakTrackingResurrection, 0) });
        // SAFETY: the handle is never freed, and an `Obj` is alive.
        unsafe { heap.set_handle_target(*handle, delegate.address()) };
    }

    /// Puts the thread in managed mode, and gives the stub's second argument.
    #[inline(always)]
    fn admit(&self, thread: &mut Mutator) -> usize {
        thread.enter_managed_mode();
        let delegate = self.delegate.get().map(|handle| handle.target());
        if delegate == Some(0) {
            thread.fail_fast(format_args!("Process terminated.\nA callback was made on a garbage collected delegate."));
        }
        delegate.unwrap_or(0)
    }
}

impl Runtime {
    /// An entry with nothing to call yet. It lasts as long as the runtime.
    pub fn new_native_entry(&'static self) -> &'static NativeEntry {
        let mut unused = self.extension::<UnusedEntries>().0.lock().unwrap_or_else(PoisonError::into_inner);
        if unused.is_empty() {
            *unused = self.install_entries();
        }
        unused.split_off_first().expect("just refilled")
    }

    fn install_entries(&'static self) -> &'static [NativeEntry] {
        let entries: &[NativeEntry; THUNKS_AT_ONCE] =
            self.types.permanent().keep(std::array::from_fn(|_| NativeEntry {
                transition: transitions::native_entry(),
                runtime: self,
                thunk: AtomicUsize::new(0),
                cell: AtomicUsize::new(0),
                delegate: OnceLock::new(),
            }));
        let code = entries.each_ref().map(|entry| transitions::entry_thunk(std::ptr::from_ref(entry) as usize));
        let name =
            self.core_method("System.Runtime.InteropServices.Marshal", "GetFunctionPointerForDelegateInternal", 1);
        let start = self.install_thunk(name, code.as_flattened()).start;
        for (thunk, entry) in (start..).step_by(code[0].len()).zip(entries) {
            entry.thunk.store(thunk, Ordering::Relaxed);
        }
        entries
    }
}

impl Mutator {
    /// The C function pointer of an `UnmanagedCallersOnly` method.
    pub fn native_entry(&mut self, method: Method) -> Result<usize, Thrown> {
        let runtime = self.runtime();
        let known = &runtime.rarities(method).native_entry;
        if known.load(Ordering::Acquire) == 0 {
            let stub = runtime.environment.marshal_stub(MarshalStub::MethodEntry(method)).or_throw(self)?;
            let entry = runtime.new_native_entry();
            entry.cell.store(runtime.cell(stub), Ordering::Release);
            let _ = known.compare_exchange(0, entry.address(), Ordering::AcqRel, Ordering::Acquire);
        }
        Ok(known.load(Ordering::Acquire))
    }
}

/// What the transition needs to call the stub. With no thread, the call has been made already.
#[repr(C)]
pub(crate) struct Admission {
    thread: *mut Mutator,
    delegate: usize,
}

pub(crate) extern "C" fn on_native_entry(entry: &NativeEntry, incoming: *mut IncomingCall) -> Admission {
    // SAFETY: the current thread's mutator is alive, and unused while its thread is in native code.
    match entry.runtime.current_thread().map(|mut thread| unsafe { thread.as_mut() }) {
        Some(thread) if thread.context.mode.load(Ordering::Relaxed) != MODE_NATIVE => {
            fatal(format_args!("Invalid Program: attempted to call a UnmanagedCallersOnly method from managed code."))
        }
        Some(thread) if !thread.must_leave() => Admission { delegate: entry.admit(thread), thread },
        _ => call_as_guest(entry, incoming),
    }
}

/// In a domain that has ended, the call returns zeros.
#[cold]
#[inline(never)]
fn call_as_guest(entry: &NativeEntry, incoming: *mut IncomingCall) -> Admission {
    entry.runtime.as_guest(|thread| {
        let arguments = [incoming as usize, entry.admit(thread)].map(Value::Word);
        if thread.call_root_cell(entry.cell.load(Ordering::Acquire), &arguments).is_err() {
            // SAFETY: the transition has made the record, and waits for it.
            unsafe { incoming.write_bytes(0, 1) };
        }
        thread.context.mode.store(MODE_NATIVE, Ordering::Release);
    });
    Admission { thread: std::ptr::null_mut(), delegate: 0 }
}
