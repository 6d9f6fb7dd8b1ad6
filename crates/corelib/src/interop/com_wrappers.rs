//! `ComWrappers`: the `IUnknown` of a managed object. CoreLib makes the wrappers; what is here must work on any
//! thread and during a collection, so it cannot be managed code.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};

use cilica_vm::{Handle, Mutator, Runtime, RuntimeCall, Thrown, runtime_calls};

use super::reference_trackers;
use crate::reflection::support::{Out, offset_in};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "ComWrappers_GetIUnknownImpl" => |_: &Mutator, query: Out<usize>, add: Out<usize>, subtract: Out<usize>| {
        query.set(query_interface as *const () as usize);
        add.set(add_reference as *const () as usize);
        subtract.set(release as *const () as usize);
    },
    "ComWrappers_GetUntrackedAddRefRelease" => |_: &Mutator| count_nothing as *const (),
    "ComWrappers_GetTaggedImpl" => |_: &Mutator| is_current_version as *const (),
    "ComWrappers_GetIReferenceTrackerTargetVftbl" => |_: &Mutator| &raw const TRACKER_TARGET,
    "ComWrappers_RegisterIsRootedCallback" => register_root_test,
    "ComWrappers_AllocateRefCountedHandle" => new_handle,
};

pub(super) type Guid = [u8; 16];
pub(super) const S_OK: u32 = 0;
pub(super) const E_NOINTERFACE: u32 = 0x8000_4002;
const E_POINTER: u32 = 0x8000_4003;
const E_FAIL: u32 = 0x8000_4005;
const COR_E_ACCESSING_CCW: u32 = 0x8013_1544;

pub(super) const fn guid(text: u128) -> Guid {
    let b = text.to_be_bytes();
    [b[3], b[2], b[1], b[0], b[5], b[4], b[7], b[6], b[8], b[9], b[10], b[11], b[12], b[13], b[14], b[15]]
}

pub(super) const IID_UNKNOWN: Guid = guid(0x00000000_0000_0000_c000_000000000046);
const IID_TRACKER_TARGET: Guid = guid(0x64bd43f8_bfee_4ec4_b7eb_2935158dae21);
const IID_TAGGED: Guid = guid(0x5c13e51c_4f32_4726_a3fd_f3edd63da3a0);

const CALLER_DEFINED_UNKNOWN: u32 = 1;
const TRACKER_SUPPORT: u32 = 2;
const LACKS_CUSTOM_QUERY: u32 = 1 << 29;
const PEGGED: u32 = 1 << 31;

/// The parts of a wrapper's count: COM's references, whether its object is gone, and the trackers' references.
const COM_COUNT: u64 = DESTROYED - 1;
const DESTROYED: u64 = 1 << 31;
const TRACKER_REFERENCE: u64 = 1 << 32;

/// Interface pointers lie in aligned groups of this size, whose first word points at the wrapper.
const GROUP_SIZE: usize = 64;
const INTERFACES_PER_GROUP: usize = GROUP_SIZE / 8 - 1;

/// `ComWrappers.ManagedObjectWrapper`.
#[repr(C)]
pub(super) struct Wrapper {
    holder: AtomicUsize,
    count: AtomicU64,
    flags: AtomicU32,
    own_interface_count: u32,
    own_interfaces: *const [usize; 3],
    groups: usize,
    /// Ours, in the padding before the first group.
    runtime: &'static Runtime,
}

/// What a COM method gets as `this`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Interface(usize);

impl Interface {
    pub(super) fn wrapper(&self) -> &Wrapper {
        // SAFETY: COM passes a pointer that came from a wrapper, which its references keep allocated.
        unsafe { &**((self.0 & !(GROUP_SIZE - 1)) as *const *const Wrapper) }
    }
}

impl Wrapper {
    pub(super) fn holder(&self) -> Option<cilica_gc::Handle> {
        // SAFETY: the word is zero or the handle from `new_handle`.
        unsafe { cilica_gc::Handle::from_address(self.holder.load(SeqCst)) }
    }

    fn has(&self, flag: u32) -> bool {
        self.flags.load(SeqCst) & flag != 0
    }

    /// The interfaces that CoreLib adds follow the object's own.
    fn added_interface(&self, wanted: &Guid) -> Option<usize> {
        let added = [
            (!self.has(CALLER_DEFINED_UNKNOWN)).then_some(IID_UNKNOWN),
            self.has(TRACKER_SUPPORT).then_some(IID_TRACKER_TARGET),
            Some(IID_TAGGED),
        ];
        Some(self.own_interface_count as usize + added.iter().flatten().position(|id| id == wanted)?)
    }

    fn own_interface(&self, wanted: &Guid) -> Option<usize> {
        // SAFETY: `ComputeVtables` gave that many entries, which start with their ids, for the wrapper's life.
        (0..self.own_interface_count as usize)
            .find(|&index| unsafe { *self.own_interfaces.add(index).cast::<Guid>() } == *wanted)
    }

    /// Asks the object's `ICustomQueryInterface`. `None` leaves the answer to the wrapper.
    fn ask_object(&self, wanted: &Guid, result: &mut usize) -> Option<u32> {
        const HANDLED: i32 = 0;
        const FAILED: i32 = 2;
        const NOT_IMPLEMENTED: i32 = -1;
        if self.has(LACKS_CUSTOM_QUERY) || reference_trackers::is_walking_here(self.runtime) {
            return None;
        }
        let answer = self.runtime.enter_from_native(|thread| -> Result<i32, Thrown> {
            let ask =
                self.runtime.core_method("System.Runtime.InteropServices.ComWrappers", "CallICustomQueryInterface", 3);
            // SAFETY: a handle's target is null or alive.
            let holder = unsafe { thread.root_address(self.holder().map_or(0, cilica_gc::Handle::target)) };
            let arguments = [holder.into(), (wanted.as_ptr() as usize).into(), (&raw mut *result as usize).into()];
            Ok(thread.call(ask, &arguments)?.i32())
        });
        match answer.ok()? {
            HANDLED => Some(S_OK),
            FAILED => Some(E_NOINTERFACE),
            NOT_IMPLEMENTED => {
                self.flags.fetch_or(LACKS_CUSTOM_QUERY, SeqCst);
                None
            }
            _ => None,
        }
    }
}

fn register_root_test(thread: &Mutator) {
    let runtime = thread.runtime();
    runtime.heap.set_counted_root_test(move |address| {
        // SAFETY: the address is the one given to `new_counted_handle`, and CoreLib frees the handle first.
        let wrapper = unsafe { &*(address as *const Wrapper) };
        let count = wrapper.count.load(SeqCst);
        // Only after a walk of the trackers does the collector know who holds a tracker's references.
        let is_held_by_tracker =
            count >= TRACKER_REFERENCE && (wrapper.has(PEGGED) || !reference_trackers::has_walked(runtime));
        count & COM_COUNT != 0 || is_held_by_tracker
    });
}

fn new_handle(thread: &Mutator, holder: Handle) -> usize {
    let holder = holder.obj(thread);
    let wrapper: usize = holder.get(offset_in(holder, "_wrapper"));
    // SAFETY: CoreLib has just allocated the wrapper, rounded up to a group, and has shown it to nobody.
    unsafe {
        (&raw mut (*(wrapper as *mut Wrapper)).runtime).write(thread.runtime());
        thread.runtime().heap.new_counted_handle(holder.address(), wrapper).address()
    }
}

extern "C" fn query_interface(this: Interface, wanted: &Guid, result: Option<&mut usize>) -> u32 {
    let (wrapper, Some(result)) = (this.wrapper(), result) else { return E_POINTER };
    *result = 0;
    let index = match wrapper.added_interface(wanted) {
        Some(index) => index,
        None => match (wrapper.ask_object(wanted, result), wrapper.own_interface(wanted)) {
            (Some(answer), _) => return answer,
            (None, Some(index)) => index,
            (None, None) => return E_NOINTERFACE,
        },
    };
    *result = wrapper.groups + index / INTERFACES_PER_GROUP * GROUP_SIZE + (1 + index % INTERFACES_PER_GROUP) * 8;
    add_reference(this);
    S_OK
}

extern "C" fn add_reference(this: Interface) -> u32 {
    ((this.wrapper().count.fetch_add(1, SeqCst) + 1) & COM_COUNT) as u32
}

extern "C" fn release(this: Interface) -> u32 {
    let before = this.wrapper().count.fetch_update(SeqCst, SeqCst, |count| (count & COM_COUNT != 0).then(|| count - 1));
    before.map_or(u32::MAX, |count| ((count - 1) & COM_COUNT) as u32)
}

/// `AddRef` and `Release` of an object that is never freed.
pub(super) extern "C" fn count_nothing(_: usize) -> u32 {
    1
}

extern "C" fn is_current_version(_: Interface, version: *const ()) -> u32 {
    if version == is_current_version as *const () { S_OK } else { E_FAIL }
}

/// `IReferenceTrackerTarget`.
#[repr(C)]
struct TrackerTarget {
    query_interface: extern "C" fn(Interface, &Guid, Option<&mut usize>) -> u32,
    methods: [extern "C" fn(Interface) -> u32; 6],
}

static TRACKER_TARGET: TrackerTarget = TrackerTarget {
    query_interface: query_tracker_target,
    methods: [add_reference, release, add_tracker_reference, release_tracker_reference, peg, unpeg],
};

/// A tracker may still hold a wrapper whose object has been collected.
extern "C" fn query_tracker_target(this: Interface, wanted: &Guid, result: Option<&mut usize>) -> u32 {
    // The reference keeps the object from dying between the test and the query.
    add_reference(this);
    let wrapper = this.wrapper();
    let is_gone =
        wrapper.count.load(SeqCst) & DESTROYED != 0 || wrapper.holder().is_none_or(|holder| holder.target() == 0);
    let answer = if is_gone && *wanted != IID_TRACKER_TARGET {
        COR_E_ACCESSING_CCW
    } else {
        query_interface(this, wanted, result)
    };
    release(this);
    answer
}

extern "C" fn add_tracker_reference(this: Interface) -> u32 {
    (this.wrapper().count.fetch_add(TRACKER_REFERENCE, SeqCst) / TRACKER_REFERENCE) as u32 + 1
}

extern "C" fn release_tracker_reference(this: Interface) -> u32 {
    let before = this.wrapper().count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(TRACKER_REFERENCE));
    before.map_or(u32::MAX, |count| (count / TRACKER_REFERENCE) as u32 - 1)
}

extern "C" fn peg(this: Interface) -> u32 {
    this.wrapper().flags.fetch_or(PEGGED, SeqCst);
    S_OK
}

extern "C" fn unpeg(this: Interface) -> u32 {
    this.wrapper().flags.fetch_and(!PEGGED, SeqCst);
    S_OK
}
