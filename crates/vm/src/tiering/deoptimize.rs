//! Hands an optimized frame over to baseline frames, one for each method inlined at its safepoint.
//!
//! The new frames are drawn in an image, which the transition copies to just below the optimized
//! frame. That frame stays as their host.

use cilica_abi::cell::FRAME_LINK_TABLE;
use cilica_abi::value::Scalar;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::{Activation, FrameState, Part, Site, StateValue};
use cilica_jit_api::slot_ir::{OpIndex, Slot};
use smallvec::SmallVec;

use crate::code::{Baseline, CodeKind};
use crate::exceptions::Thrown;
use crate::ids;
use crate::memory::{read, write};
use crate::object::Handle;
use crate::stack::Frame;
use crate::threads::mutator::Mutator;
use crate::transitions::{self, Resumption};

/// A baseline frame being made, which is not yet where its addresses say.
#[derive(Clone, Copy)]
pub(crate) struct FrameDraft {
    pub baseline: Baseline,
    /// Its final frame pointer.
    pub frame_pointer: usize,
    /// The frame pointer of the place it is drawn in.
    pub drawn_at: usize,
}

impl FrameDraft {
    pub fn code(&self) -> &'static BaselineCode {
        self.baseline.layout()
    }

    fn set(&self, offset: i32, value: usize) {
        // SAFETY: the offset comes from the code's layout, and the drawing covers the frame.
        unsafe { write(self.drawn_at.wrapping_add_signed(offset as isize), value) }
    }

    /// Does the prologue's work on a zeroed frame.
    pub fn initialize(&self) {
        self.set(FRAME_LINK_TABLE, self.baseline.table.address());
        for slot in self.code().slots.iter().filter(|slot| slot.home != 0) {
            self.set(slot.home, self.frame_pointer.wrapping_add_signed(slot.offset as isize));
        }
    }

    /// Gives a slot the value at `address`: an exposed one goes on living there.
    pub fn adopt(&self, slot: Slot, address: usize) {
        let layout = self.code().slots[slot.index()];
        if layout.home != 0 {
            return self.set(layout.home, address);
        }
        // SAFETY: the source is this slot's storage in another frame.
        unsafe { std::ptr::copy(address as *const u8, self.storage(slot) as *mut u8, layout.size as usize) }
    }

    pub fn set_word(&self, slot: Slot, value: usize) {
        self.set(self.code().slots[slot.index()].offset, value);
    }

    fn storage(&self, slot: Slot) -> usize {
        self.drawn_at.wrapping_add_signed(self.code().slots[slot.index()].offset as isize)
    }

    pub fn pc_of(&self, op: OpIndex) -> usize {
        self.baseline.code.start + self.code().op_starts[op.index()] as usize
    }
}

/// The frame's sites, outermost first.
pub(crate) fn site_chain(frame: &Frame) -> SmallVec<[Site; 8]> {
    let sites = &frame.optimized().expect("an optimized frame").sites;
    let innermost = sites[frame.safepoint().expect("a safepoint").site as usize];
    let mut chain: SmallVec<[Site; 8]> =
        std::iter::successors(Some(innermost), |site| Some(sites[site.caller? as usize])).collect();
    chain.reverse();
    chain
}

pub(crate) fn frame_state(frame: &Frame) -> &'static FrameState {
    let code = frame.code.expect("an optimized frame");
    match (&code.kind, frame.safepoint().and_then(|safepoint| safepoint.state)) {
        (CodeKind::Optimized(version), Some(index)) => version.state(index),
        _ => panic!("no frame state at offset {:#x} of {}", frame.code_offset(), code.method),
    }
}

/// The address of a slot that optimized code keeps in memory.
pub(crate) fn memory_address(frame: &Frame, value: StateValue) -> usize {
    Rebuilder { frame, drafts: &[], objects: &[] }.value(value)
}

struct Rebuilder<'a> {
    frame: &'a Frame,
    drafts: &'a [FrameDraft],
    objects: &'a [Handle],
}

impl Rebuilder<'_> {
    fn value(&self, value: StateValue) -> usize {
        match value {
            // SAFETY: the compiler says that the value is there; stack words can always be read.
            StateValue::In(location) => unsafe { read(self.frame.location_address(location)) },
            StateValue::Const(bits) => bits as usize,
            StateValue::FrameAddress(offset) => self.frame.address(offset),
            StateValue::Object { index, offset } => {
                self.objects[index as usize].bits().wrapping_add_signed(offset as isize)
            }
            StateValue::SlotAddress { activation, slot, offset } => {
                let draft = &self.drafts[activation as usize];
                draft.frame_pointer.wrapping_add_signed((draft.code().slots[slot.index()].offset + offset) as isize)
            }
        }
    }

    fn store(&self, base: usize, part: &Part) {
        let bytes = self.value(part.value).to_le_bytes();
        let from = match part.value {
            StateValue::In(location) => self.frame.location_address(location) as *const u8,
            _ => bytes.as_ptr(),
        };
        // SAFETY: the part lies within the slot or object at `base`. A vector always has a location.
        unsafe {
            let to = (base + part.offset as usize) as *mut u8;
            match part.scalar.size() {
                8 => std::ptr::copy(from, to, 8),
                4 => std::ptr::copy(from, to, 4),
                size => std::ptr::copy(from, to, size as usize),
            }
        }
    }

    fn fill(&self, draft: &FrameDraft, activation: &Activation) {
        draft.initialize();
        activation.in_memory.iter().for_each(|&(slot, address)| draft.adopt(slot, self.value(address)));
        activation.parts.iter().for_each(|(slot, part)| self.store(draft.storage(*slot), part));
    }
}

impl Mutator {
    /// Draws baseline frames for `sites`, a prefix of the frame's chain, and prepares to resume in
    /// the last at `op`. Nothing may collect between this and the resumption.
    pub(crate) fn deoptimize(&mut self, frame: &Frame, sites: &[Site], op: OpIndex) -> Result<FrameDraft, Thrown> {
        let state = frame_state(frame);
        let (mut baselines, mut objects) = (SmallVec::<[Baseline; 8]>::new(), SmallVec::<[Handle; 4]>::new());
        for site in sites {
            baselines.push(self.baseline_of(ids::method(site.method))?);
        }
        for object in &state.objects {
            objects.push(self.beyond_heap_limit(|thread| thread.allocate(ids::ty(object.ty), object.length as usize))?);
        }

        let bytes = 16 + baselines.iter().map(|baseline| 16 + baseline.layout().frame_size as usize).sum::<usize>();
        let bottom = frame.stack_pointer - bytes;
        self.require_stack(bottom);
        let image = self.blank_image(bytes);
        let drawn = |address: usize| address - bottom + image;

        let mut drafts = SmallVec::<[FrameDraft; 8]>::new();
        let (mut stack_pointer, mut caller, mut return_address) =
            (frame.stack_pointer - 16, frame.frame_pointer, transitions::return_to_host());
        // SAFETY: the image covers all from `bottom` to the host's stack pointer.
        unsafe { write(drawn(stack_pointer), frame.pc) };
        for (site, &baseline) in sites.iter().zip(&baselines) {
            let frame_pointer = stack_pointer - 16;
            // SAFETY: as above.
            unsafe { write(drawn(frame_pointer), [caller, return_address]) };
            drafts.push(FrameDraft { baseline, frame_pointer, drawn_at: drawn(frame_pointer) });
            (stack_pointer, caller) = (frame_pointer - baseline.layout().frame_size as usize, frame_pointer);
            if drafts.len() < sites.len() {
                return_address =
                    baseline.code.start + baseline.layout().return_offset(site.op).expect("an inlined call") as usize;
            }
        }

        let rebuilder = Rebuilder { frame, drafts: &drafts, objects: &objects };
        // An exception that lands further out drops inner frames, and so what points into them.
        let survives = |part: &&Part| !matches!(part.value, StateValue::SlotAddress { activation, .. } if activation as usize >= drafts.len());
        for (object, handle) in state.objects.iter().zip(&objects) {
            for part in object.parts.iter().filter(survives) {
                rebuilder.store(handle.bits(), part);
                if part.scalar == Scalar::Ref {
                    self.write_barrier(handle.bits() + part.offset as usize, rebuilder.value(part.value));
                }
            }
        }
        drafts.iter().zip(&state.activations).for_each(|(draft, activation)| rebuilder.fill(draft, activation));

        let innermost = *drafts.last().expect("a method to resume");
        self.resume_at(Resumption {
            stack_pointer,
            frame_pointer: innermost.frame_pointer,
            image,
            image_bytes: bytes,
            ..frame.resumption(innermost.pc_of(op))
        });
        Ok(innermost)
    }
}
