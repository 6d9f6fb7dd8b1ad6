//! The stack frame, and the blocks that run without it.
//!
//! Down from the frame pointer lie the saved registers, the spill slots, the frame slots and the
//! outgoing arguments. The prologue is put off until a block needs it, so that an early return pays
//! for none.

use cilica_abi::convention::Register;
use cilica_abi::value::RootKind;
use cilica_jit_api::CompileError;
use cilica_jit_ssa::{FrameSlotId, Function, Id};

use crate::allocate::{Allocation, Place};
use crate::machine::{Kind, Machine};
use crate::operand::RegisterSet;

const MAX_FRAME_BYTES: u64 = 1 << 30;

pub struct Frame {
    /// In the order that they are pushed.
    pub saved_registers: Vec<(Register, i32)>,
    /// What the prologue reserves below the saved registers.
    pub reserved_bytes: u32,
    /// By offset.
    pub roots: Vec<(i32, RootKind)>,
    /// `localloc` moves the stack pointer.
    pub grows: bool,
    slot_offsets: Vec<i32>,
    /// The first block that has a frame. It is the only way into the others that have one.
    prologue: Option<usize>,
    framed: Vec<bool>,
}

impl Frame {
    pub fn new(function: &Function, machine: &Machine, allocation: &Allocation) -> Result<Self, CompileError> {
        let callee_saved = machine.target.abi().callee_saved;
        let (kept_by_calls, mut saved) = (RegisterSet::of(callee_saved), RegisterSet::EMPTY);
        let mut framed = vec![false; machine.blocks.len()];
        let mut grows = false;
        for (block, framed) in machine.blocks.iter().zip(&mut framed) {
            for index in block.instructions.clone() {
                let instruction = &machine.instructions[index];
                grows |= matches!(instruction.kind, Kind::StackAllocate { .. });
                *framed |= instruction.fault.or(instruction.safepoint).is_some() || needs_frame(&instruction.kind);
                let moved = allocation.moves_before(index).iter().flat_map(|step| [step.to, step.from]);
                for place in allocation.places(&instruction.operands).iter().copied().chain(moved) {
                    match place {
                        Place::Register(register) if !kept_by_calls.contains(register) => continue,
                        Place::Register(register) => saved |= register,
                        Place::Spill(_) => {}
                    }
                    *framed = true;
                }
            }
        }
        // Any instruction may name memory in the frame.
        framed[0] |= machine.used_slots.contains(&true) || machine.incoming_bytes > 0 || machine.outgoing_bytes > 0;
        let prologue = place_prologue(machine, &mut framed);

        let pushed = callee_saved.iter().copied().filter(|&register| saved.contains(register));
        let saved_registers: Vec<_> = pushed.zip(1..).map(|(register, word)| (register, -8 * word)).collect();
        let saved_bytes = 8 * saved_registers.len() as u64;
        let mut depth = saved_bytes + 8 * u64::from(allocation.spill_slots);
        let mut slot_offsets = vec![0; function.frame_slots.len()];
        let mut slots: Vec<_> = function.frame_slots.ids().filter(|slot| machine.used_slots[slot.index()]).collect();
        // Slots with roots lie together, to be zeroed together, and small ones near the frame pointer.
        slots.sort_by_key(|&slot| (function.frame_slots[slot].roots.is_empty(), function.frame_slots[slot].size));
        let mut roots = Vec::new();
        for id in slots {
            let slot = &function.frame_slots[id];
            depth = (depth + u64::from(slot.size.max(1))).next_multiple_of(u64::from(slot.align.max(8)));
            if depth > MAX_FRAME_BYTES {
                return Err(CompileError::Unsupported("a frame of more than a gigabyte".into()));
            }
            slot_offsets[id.index()] = -(depth as i32);
            roots.extend(slot.roots.iter().map(|&(offset, kind)| (offset as i32 - depth as i32, kind)));
        }
        roots.sort_by_key(|&(offset, _)| offset);
        let reserved_bytes = (depth.next_multiple_of(16) - saved_bytes) as u32 + machine.outgoing_bytes;
        Ok(Self { saved_registers, reserved_bytes, roots, grows, slot_offsets, prologue, framed })
    }

    /// From the frame pointer down to the stack pointer, before any `localloc`.
    pub fn size(&self) -> u32 {
        8 * self.saved_registers.len() as u32 + self.reserved_bytes
    }

    pub fn spill_offset(&self, slot: u32) -> i32 {
        -8 * (self.saved_registers.len() as i32 + 1 + slot as i32)
    }

    pub fn slot_offset(&self, slot: FrameSlotId) -> i32 {
        self.slot_offsets[slot.index()]
    }

    pub fn is_set_up_by(&self, block: usize) -> bool {
        self.prologue == Some(block)
    }

    pub fn covers(&self, block: usize) -> bool {
        self.framed[block]
    }
}

fn needs_frame(kind: &Kind) -> bool {
    matches!(kind, Kind::Call(_) | Kind::TailCall(_) | Kind::Barrier { .. } | Kind::StackAllocate { .. })
}

/// Extends the blocks that need a frame to all that they reach. If one edge leads into those, the
/// prologue goes at its end; otherwise at the entry.
fn place_prologue(machine: &Machine, framed: &mut [bool]) -> Option<usize> {
    let mut pending: Vec<_> = (0..framed.len()).filter(|&block| framed[block]).collect();
    let first = *pending.first()?;
    while let Some(block) = pending.pop() {
        for &successor in &machine.blocks[block].successors {
            if !std::mem::replace(&mut framed[successor], true) {
                pending.push(successor);
            }
        }
    }
    let ways_in = |block: usize| machine.blocks[block].predecessors.iter().filter(|&&from| !framed[from]).count();
    let total: usize = (0..framed.len()).filter(|&block| framed[block]).map(ways_in).sum();
    if total == 1 && ways_in(first) == 1 && machine.blocks[first].predecessors.len() == 1 {
        return Some(first);
    }
    framed.fill(true);
    Some(0)
}
