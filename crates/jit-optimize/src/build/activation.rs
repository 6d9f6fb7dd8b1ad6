//! One inlined call, or the compiled method itself: where its slots live and how far it has got.

use std::ops::Range;
use std::rc::Rc;

use cilica_abi::value::{Piece, RootKind};
use cilica_jit_api::slot_ir::{Body, OpIndex, Slot, SlotInfo, Ty};
use cilica_jit_ssa::{Block, FrameSlot, Function, Op, Scalar, SiteId, Value};
use smallvec::SmallVec;

use super::lessons::Key;
use super::loops::OpenLoop;
use super::state::{Datum, Path};
use super::{Builder, Lesson};
use crate::method::Method;

pub(super) struct Activation {
    pub method: Rc<Method>,
    pub key: Key,
    pub caller: Option<SiteId>,
    pub node: Block,
    pub op: OpIndex,
    /// The site made last, which is often wanted again.
    pub site: Option<(OpIndex, SiteId)>,
    pub homes: Vec<Home>,
    /// Those that are kept in memory although no name may read them again.
    pub lasting_slots: Vec<Slot>,
    pub first_variable: usize,
    /// The paths waiting at each node.
    pub waiting: Vec<Vec<Path>>,
    pub loops: Vec<Option<OpenLoop>>,
    /// Only the method's early exit is inlined. The paths that go further are abandoned to a real call.
    pub early_exit_only: bool,
    pub abandoned: Vec<Path>,
    /// The frequency of the busiest node of this call and of its callers.
    pub peak_frequency: f32,
    /// Each with the pieces of its result.
    pub returns: Vec<(Path, SmallVec<[Datum; 4]>)>,
}

#[derive(Clone)]
pub(super) enum Home {
    /// A run of the state's variables.
    Promoted(Range<usize>),
    /// Its address.
    Memory(Value),
}

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub piece: Piece,
    /// It may be written through an address.
    pub exposed: bool,
    /// Its slot's.
    pub key: Key,
}

impl Builder<'_, '_> {
    pub(super) fn current(&self) -> &Activation {
        self.activations.last().expect("a method is being built")
    }

    pub(super) fn current_mut(&mut self) -> &mut Activation {
        self.activations.last_mut().expect("a method is being built")
    }

    pub(super) fn body(&self) -> &Body {
        &self.current().method.body
    }

    /// Names the current operation.
    pub(super) fn operation_key(&self) -> Key {
        let current = self.current();
        current.key.with(current.node.0).with(current.op.0)
    }

    /// `borrowed` gives the address of a slot that lives in another frame.
    pub(super) fn push_activation(
        &mut self,
        method: Rc<Method>,
        key: Key,
        caller: Option<SiteId>,
        borrowed: impl Fn(Slot) -> Option<Value>,
    ) {
        let first_variable = self.variables.len();
        let mut homes = Vec::with_capacity(method.body.slots.len());
        let mut lasting_slots = Vec::new();
        for (slot, &info) in (0..).map(Slot).zip(&method.body.slots) {
            let home = match borrowed(slot) {
                Some(address) => Home::Memory(address),
                None => self.make_home(&method.body, info, key.with(slot.0)),
            };
            if matches!(home, Home::Memory(_)) && (info.exposed || info.pinned) {
                lasting_slots.push(slot);
            }
            homes.push(home);
        }
        let own_peak = self.state.frequency * method.graph.peak_frequency();
        let peak_frequency = self.activations.last().map_or(own_peak, |caller| caller.peak_frequency.max(own_peak));
        self.activations.push(Activation {
            key,
            caller,
            node: Function::ENTRY,
            op: OpIndex(0),
            site: None,
            homes,
            lasting_slots,
            first_variable,
            waiting: (0..method.graph.node_count()).map(|_| Vec::new()).collect(),
            loops: method.graph.flow.loops.ids().map(|_| None).collect(),
            early_exit_only: false,
            abandoned: Vec::new(),
            peak_frequency,
            returns: Vec::new(),
            method,
        });
    }

    fn make_home(&mut self, body: &Body, info: SlotInfo, key: Key) -> Home {
        let first = self.variables.len();
        let stays = info.pinned || info.shared_with_filter || info.exposed && !self.lessons.allows_optimism();
        if !stays && !self.lessons.knows(Lesson::Escapes(key)) {
            let variable = |piece| Variable { piece, exposed: info.exposed, key };
            match info.ty {
                Ty::Scalar(scalar) => self.variables.push(variable(Piece { offset: 0, scalar })),
                Ty::Struct(shape) => {
                    let layout = self.layouts.of(body.shape(shape), self.lessons);
                    self.variables.extend(layout.iter().flat_map(|pieces| pieces.iter().copied()).map(variable));
                }
            }
        }
        if self.variables.len() > first {
            return Home::Promoted(first..self.variables.len());
        }
        let root = |offset, scalar: Scalar| {
            scalar.root_kind().map(|kind| (offset, if info.pinned { RootKind::Pinned } else { kind }))
        };
        let (align, roots) = match info.ty {
            Ty::Scalar(scalar) => (8, root(0, scalar).into_iter().collect()),
            Ty::Struct(shape) => {
                let shape = body.shape(shape);
                (
                    shape.align.clamp(8, 16),
                    shape.roots.iter().filter_map(|piece| root(piece.offset, piece.scalar)).collect(),
                )
            }
        };
        Home::Memory(self.frame_memory(FrameSlot { size: body.size_of(info.ty), align, roots }))
    }

    pub(super) fn frame_memory(&mut self, slot: FrameSlot) -> Value {
        let slot = self.emitter.function.frame_slots.push(slot);
        self.emitter.function.floating(Op::FrameAddress { slot, offset: 0 }, Scalar::Byref)
    }
}
