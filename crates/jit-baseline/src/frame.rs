//! The frame's layout, and the prologue that fills it in.
//!
//! Downwards from the frame pointer: the link table, the slots by [`Group`], the pointers to exposed
//! slots, and the stack arguments of calls.

use cilica_abi::cell::{self, FRAME_LINK_TABLE};
use cilica_abi::convention::{Classifier, Convention};
use cilica_abi::thread::Stub;
use cilica_abi::value::RootKind;
use cilica_jit_api::baseline_code::FrameSlot;
use cilica_jit_api::profile::CALL_COUNT_WORD;
use cilica_jit_api::slot_ir::{Body, Op, Slot, SlotInfo, Ty};
use cilica_jit_machine::Mem;
use cilica_jit_machine::Width::W64;

use crate::backend::Backend;
use crate::calls::stack_bytes;
use crate::emitter::Emitter;

/// Scalars come first, where a one-byte displacement reaches them. The roots that are not
/// parameters lie together, so that the prologue zeroes one range.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Narrow,
    Wide,
    Root,
    StructWithRoots,
    Struct,
}

const GROUPS: usize = Group::Struct as usize + 1;

pub(crate) struct Frame {
    pub slots: Vec<FrameSlot>,
    pub roots: Vec<(i32, RootKind)>,
    pub size: u32,
    pub outgoing_bytes: u32,
    /// `localloc` moves the stack pointer.
    grows: bool,
    zeroed: std::ops::Range<i32>,
}

impl Frame {
    pub fn new(body: &Body) -> Self {
        let mut group_bytes = [0; GROUPS];
        for (index, info) in body.slots.iter().enumerate() {
            let (group, bytes) = storage(body, index, info);
            group_bytes[group as usize] += bytes;
        }
        let mut depth = FRAME_LINK_TABLE.unsigned_abs();
        let mut next = group_bytes.map(|bytes| {
            let top = depth;
            depth += bytes.next_multiple_of(8);
            top
        });
        let zeroed = -(next[Group::Struct as usize] as i32)..-(next[Group::Root as usize] as i32);

        let mut roots = Vec::new();
        let place = |(index, info): (usize, &SlotInfo)| {
            let (group, bytes) = storage(body, index, info);
            next[group as usize] += bytes;
            let mut offset = -(next[group as usize] as i32);
            let kind = |kind| if info.pinned { RootKind::Pinned } else { kind };
            match info.ty {
                Ty::Scalar(scalar) => roots.extend(scalar.root_kind().map(|root| (offset, kind(root)))),
                Ty::Struct(shape) => {
                    let shape = body.shape(shape);
                    if shape.align >= 16 {
                        offset += offset & 8;
                    }
                    let fields = shape.roots.iter().filter_map(|root| Some((root.offset, root.scalar.root_kind()?)));
                    roots.extend(fields.map(|(field, root)| (offset + field as i32, kind(root))));
                }
            }
            let home = if info.exposed {
                depth += 8;
                -(depth as i32)
            } else {
                0
            };
            FrameSlot { offset, size: body.size_of(info.ty), home }
        };
        let slots = body.slots.iter().enumerate().map(place).collect();

        let (mut outgoing_bytes, mut grows) = (0, false);
        for op in &body.ops {
            grows |= matches!(op, Op::StackAllocate { .. });
            if let Op::Call { callee, arguments, .. } | Op::TailCall { callee, arguments } = *op {
                outgoing_bytes = outgoing_bytes.max(stack_bytes(body, callee, arguments));
            }
        }
        let size = depth.next_multiple_of(16) + outgoing_bytes;
        Self { slots, roots, size, outgoing_bytes, grows, zeroed }
    }
}

/// A slot's group, and the bytes that it takes there. A struct's include what aligning it may need,
/// and end on a word, so that its last piece can be moved as one.
fn storage(body: &Body, index: usize, info: &SlotInfo) -> (Group, u32) {
    let local = index >= body.parameter_count as usize;
    match info.ty {
        Ty::Scalar(scalar) if scalar.size() <= 4 => (Group::Narrow, 4),
        Ty::Scalar(scalar) if local && scalar.root_kind().is_some() => (Group::Root, 8),
        Ty::Scalar(_) => (Group::Wide, 8),
        Ty::Struct(shape) => {
            let shape = body.shape(shape);
            let group = if local && !shape.roots.is_empty() { Group::StructWithRoots } else { Group::Struct };
            (group, shape.size.next_multiple_of(8) + if shape.align >= 16 { 8 } else { 0 })
        }
    }
}

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn prologue(&mut self) {
        self.asm.enter_frame();
        self.asm.reserve_stack(self.frame.size);
        if !self.frame.grows {
            self.asm.fix_frame_size(self.frame.size);
        }
        self.asm.load_word(A::CELL, Mem::at(A::CELL, cell::DATA as i32));
        self.asm.store_word(A::frame(FRAME_LINK_TABLE), A::CELL);
        self.zero(A::frame(self.frame.zeroed.start), self.frame.zeroed.len() as u32);

        let mut classifier = Classifier::new(A::ABI.target, Convention::Managed);
        for parameter in 0..self.body.parameter_count {
            self.receive_parameter(&mut classifier, Slot(parameter));
        }
        self.incoming_bytes = classifier.stack_bytes();
        for slot in self.frame.slots.iter().filter(|slot| slot.home != 0) {
            self.asm.lea(W64, A::SPARE, A::frame(slot.offset));
            self.asm.store_word(A::frame(slot.home), A::SPARE);
        }

        if self.options.instrument {
            self.asm.count(Mem::at(A::CELL, self.profile_offset(CALL_COUNT_WORD)));
        }
        self.tick(self.call_countdown, Stub::CallTick);
    }
}
