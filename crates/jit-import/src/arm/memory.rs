//! `AdvSimd`'s loads and stores of up to four vectors, as plain accesses and moves between lanes.

use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Operand, Slot, Ty};
use cilica_jit_api::vector::Lane;
use cilica_jit_api::vector::neon::Neon::*;
use cilica_jit_api::vector::neon::{Layout, NeonLanes};
use smallvec::SmallVec;

use super::{ZERO, whole};
use crate::importer::{Importer, Result};
use crate::stack::Entry;

type Registers = SmallVec<[Slot; 4]>;

impl Importer<'_> {
    pub(super) fn load_vectors(
        &mut self,
        layout: Layout,
        lane: Lane,
        bytes: u32,
        arguments: &[Entry],
        result: Ty,
    ) -> Result<()> {
        let (lane, count) = (Lane::UNSIGNED[lane.size_class()], self.body.size_of(result) / bytes);
        let address = self.pointer(arguments[arguments.len() - 1])?;
        let element =
            |this: &mut Self, number: u32| this.load_field(Ty::Scalar(lane.scalar()), address, number * lane.size());
        let registers: Registers = match (layout, arguments) {
            (Layout::Consecutive | Layout::Interleaved, _) => {
                let block = self.load_field(result, address, 0);
                if layout == Layout::Consecutive {
                    self.push_slot(block);
                    return Ok(());
                }
                let registers = self.registers_of(Entry::slot(result, block), bytes)?;
                self.rearrange(&registers, lane, bytes, |vector, index| index * count + vector)
            }
            (Layout::SelectedLane, &[vectors, index, _]) => {
                let index = self.immediate(index, 0..=(bytes / lane.size() - 1) as u8)?;
                let vectors = self.registers_of(vectors, bytes)?;
                let insert = |(number, vector)| {
                    let value = element(self, number);
                    self.with_immediate(whole(Ins, lane), &index, 1, Scalar::V128, &[vector, value])
                };
                (0..).zip(vectors).map(insert).collect()
            }
            _ => {
                let spread = |number| {
                    let value = element(self, number);
                    let mut lanes = NeonLanes::new(self, lane);
                    if layout == Layout::Replicated {
                        return lanes.broadcast(value);
                    }
                    let zero = lanes.constant(|_| 0);
                    lanes.insert(zero, 0, value)
                };
                (0..count).map(spread).collect()
            }
        };
        self.push_registers(&registers, result);
        Ok(())
    }

    pub(super) fn store_vectors(
        &mut self,
        layout: Layout,
        lane: Lane,
        bytes: u32,
        address: Entry,
        mut arguments: &[Entry],
    ) -> Result<()> {
        let (mut lane, address) = (Lane::UNSIGNED[lane.size_class()], self.pointer(address)?);
        let index = match arguments.split_last() {
            Some((&index, vectors)) if layout == Layout::SelectedLane => {
                arguments = vectors;
                self.immediate(index, 0..=(bytes / lane.size() - 1) as u8)?
            }
            _ => ZERO,
        };
        let mut registers = Registers::new();
        for &vectors in arguments {
            registers.extend(self.registers_of(vectors, bytes)?);
        }
        if layout == Layout::Interleaved {
            let (count, lanes) = (registers.len() as u32, bytes / lane.size());
            let source = |place: u32| place % count * lanes + place / count;
            registers = self.rearrange(&registers, lane, bytes, |vector, index| source(vector * lanes + index));
        }
        let stores_all = matches!(layout, Layout::Consecutive | Layout::Interleaved);
        lane = if stores_all { Lane::U64 } else { lane };
        self.spill_addressed()?;
        for (number, register) in (0..).zip(registers) {
            let (ty, value) = match (stores_all, bytes) {
                (true, 16) => (self.body.slot_type(register), register),
                _ => (Ty::Scalar(lane.scalar()), self.lane_at(lane, register, &index)),
            };
            self.store_field(ty, address, number * self.body.size_of(ty), Operand::Slot(value));
        }
        Ok(())
    }

    /// As many vectors again. `source` takes a vector's number and a lane's, and gives a lane among all those of `from`.
    fn rearrange(&mut self, from: &[Slot], lane: Lane, bytes: u32, source: impl Fn(u32, u32) -> u32) -> Registers {
        let mut lanes = NeonLanes::new(self, Lane::U8);
        let gather = |vector: u32| {
            let steps = (0..).zip(from).fold(None, |found, (number, &part): (u32, _)| {
                let indices = lanes.constant(|at| {
                    let at = at as u32 % bytes;
                    let byte = source(vector, at / lane.size()) * lane.size() + at % lane.size();
                    if byte / bytes == number { (byte % bytes).into() } else { u64::MAX }
                });
                Some(match found {
                    Some(found) => lanes.emit(Tbx, &[found, part, indices]),
                    None => lanes.emit(Tbl, &[part, indices]),
                })
            });
            steps.expect("there is a vector")
        };
        (0..from.len() as u32).map(gather).collect()
    }
}
