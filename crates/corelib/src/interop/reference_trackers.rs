//! `IReferenceTracker`: native objects that tell a full collection which managed objects they hold, so that cycles
//! through them can be collected.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use cilica_gc::HandleKind;
use cilica_vm::{Handle, Mutator, Obj, Runtime, RuntimeCall, runtime_calls};

use super::com_wrappers::{E_NOINTERFACE, Guid, IID_UNKNOWN, Interface, S_OK, count_nothing, guid};
use crate::reflection::support::offset_in;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "TrackerObjectManager_HasReferenceTrackerManager" => |thread: &Mutator| trackers(thread.runtime()).manager.get().is_some(),
    "TrackerObjectManager_TryRegisterReferenceTrackerManager" => |thread: &Mutator, manager: usize| {
        trackers(thread.runtime()).manager.set(ComObject(manager)).is_ok()
    },
    "TrackerObjectManager_RegisterNativeObjectWrapperCache" => |thread: &Mutator, set: Handle| {
        // SAFETY: the set is alive, and this call cannot collect.
        let new_handle = || unsafe { thread.runtime().heap.new_handle(HandleKind::Strong, set.bits()) };
        trackers(thread.runtime()).wrappers.get_or_init(new_handle);
    },
};

// Slots of `IReferenceTrackerManager`, then of `IReferenceTracker`.
const TRACKING_STARTED: usize = 3;
const FIND_TARGETS_COMPLETED: usize = 4;
const TRACKING_COMPLETED: usize = 5;
const DISCONNECT_FROM_SOURCE: usize = 4;
const FIND_TARGETS: usize = 5;

const IID_FIND_TARGETS_CALLBACK: Guid = guid(0x04b3486c_4687_4229_8d14_505ab584dd88);

#[derive(Default)]
struct Trackers {
    manager: OnceLock<ComObject>,
    /// A `GCHandleSet` of the wrappers of all trackers.
    wrappers: OnceLock<cilica_gc::Handle>,
    /// The managed id of the thread that is collecting, or zero.
    walker: AtomicU32,
    has_walked: AtomicBool,
}

fn trackers(runtime: &Runtime) -> &Trackers {
    runtime.extension()
}

pub(super) fn has_walked(runtime: &Runtime) -> bool {
    trackers(runtime).has_walked.load(SeqCst)
}

/// Whether this thread is inside a collection, where no managed code can run.
pub(super) fn is_walking_here(runtime: &Runtime) -> bool {
    // SAFETY: the current thread's mutator is alive.
    Mutator::current()
        .is_some_and(|thread| unsafe { thread.as_ref() }.managed_id() == trackers(runtime).walker.load(SeqCst))
}

#[derive(Clone, Copy)]
struct ComObject(usize);

impl ComObject {
    /// Returns whether the method, which has at most one parameter, succeeded.
    fn call(self, slot: usize, argument: usize) -> bool {
        // SAFETY: CoreLib holds a reference to the object, whose interface has that slot.
        unsafe { (*(*(self.0 as *const *const extern "C" fn(usize, usize) -> i32)).add(slot))(self.0, argument) >= 0 }
    }
}

/// An `IFindReferenceTargetsCallback`.
#[repr(C)]
struct Finder {
    methods: *const [*const (); 4],
    runtime: &'static Runtime,
    /// The managed object that stands for the tracker being asked.
    proxy: usize,
    edges: Vec<cilica_gc::Handle>,
}

extern "C" fn query_finder(this: usize, wanted: &Guid, result: &mut usize) -> u32 {
    let is_known = [IID_UNKNOWN, IID_FIND_TARGETS_CALLBACK].contains(wanted);
    *result = if is_known { this } else { 0 };
    if is_known { S_OK } else { E_NOINTERFACE }
}

extern "C" fn found_target(finder: &mut Finder, target: Interface) -> u32 {
    if let Some(holder) = target.wrapper().holder() {
        // SAFETY: both objects are null or alive, and the collection has not begun.
        unsafe {
            let edge = finder.runtime.heap.new_handle(HandleKind::Dependent, finder.proxy);
            finder.runtime.heap.set_handle_dependent(edge, holder.target());
            finder.edges.push(edge);
        }
    }
    S_OK
}

/// Runs a full collection, with the world stopped, between the calls that the trackers expect.
pub(crate) fn around_full_collection(thread: &Mutator, collect: &mut dyn FnMut()) {
    let runtime = thread.runtime();
    let trackers = trackers(runtime);
    let (Some(manager), Some(&wrappers)) = (trackers.manager.get(), trackers.wrappers.get()) else { return collect() };
    trackers.walker.store(thread.managed_id(), SeqCst);
    manager.call(TRACKING_STARTED, 0);
    let methods = [query_finder as *const (), count_nothing as _, count_nothing as _, found_target as _];
    let mut finder = Finder { methods: &methods, runtime, proxy: 0, edges: Vec::new() };
    let connected = connected_trackers(thread, wrappers);
    let has_walked = connected.iter().all(|(tracker, proxy)| {
        finder.proxy = proxy.target();
        tracker.call(FIND_TARGETS, &raw mut finder as usize)
    });
    manager.call(FIND_TARGETS_COMPLETED, usize::from(!has_walked));
    trackers.has_walked.store(has_walked, SeqCst);
    collect();
    trackers.has_walked.store(false, SeqCst);
    for (tracker, _) in connected.iter().filter(|(_, proxy)| proxy.target() == 0) {
        tracker.call(DISCONNECT_FROM_SOURCE, 0);
    }
    // SAFETY: the handles were made for this collection.
    finder.edges.into_iter().for_each(|edge| unsafe { runtime.heap.free_handle(edge) });
    manager.call(TRACKING_COMPLETED, 0);
    trackers.walker.store(0, SeqCst);
}

/// Each tracker, with the weak handle of the managed object that stands for it.
fn connected_trackers(thread: &Mutator, wrappers: cilica_gc::Handle) -> Vec<(ComObject, cilica_gc::Handle)> {
    // SAFETY: a handle's target is null or alive.
    let target = |handle: cilica_gc::Handle| unsafe { Obj::from_address(thread, handle.target()) };
    // SAFETY: the fields that this reads are `GCHandle`s.
    let handle_in =
        |object: Obj<'_>, field| unsafe { cilica_gc::Handle::from_address(object.get(offset_in(object, field))) };
    let Some(buckets) = target(wrappers).and_then(|set| set.reference(offset_in(set, "_buckets"))) else {
        return Vec::new();
    };
    let chain = |index| {
        std::iter::successors(buckets.reference_element(index), |entry| entry.reference(offset_in(*entry, "_next")))
    };
    let connected = (0..buckets.length()).flat_map(chain).filter_map(|entry| {
        let wrapper = target(handle_in(entry, "_value")?)?;
        let tracker: usize = wrapper.get(offset_in(wrapper, "_trackerObject"));
        let is_connected = tracker != 0 && wrapper.get::<i32>(offset_in(wrapper, "_trackerObjectDisconnected")) == 0;
        Some((ComObject(tracker), handle_in(wrapper, "_proxyHandle")?))
            .filter(|(_, proxy)| is_connected && proxy.target() != 0)
    });
    connected.collect()
}
