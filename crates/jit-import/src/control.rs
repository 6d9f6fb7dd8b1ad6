//! Branches, and how the stack passes from one block to another: in a carrier slot for each depth
//! and type.

use cilica_jit_api::slot_ir::{Access, List, Op, OpIndex, Place, Slot, Ty};

use crate::importer::{BYREF, EFFORT_OF_A_CARRY, F32, F64, I32, I64, Importer, REF, Result, Stop, Widening};
use crate::scan::Progress;
use crate::stack::{Entry, Value};

/// The type that holds both, where paths join (III.1.8.1.3).
fn join(left: Ty, right: Ty) -> Option<Ty> {
    match (left, right) {
        _ if left == right => Some(left),
        (F32, F64) | (F64, F32) => Some(F64),
        (I32, I64) | (I64, I32) => Some(I64),
        (BYREF, I32 | I64 | REF) | (I32 | I64 | REF, BYREF) | (I64, REF) | (REF, I64) => Some(BYREF),
        _ => None,
    }
}

impl Importer<'_> {
    pub fn carrier(&mut self, depth: usize, ty: Ty) -> Slot {
        self.carriers.resize_with(self.carriers.len().max(depth + 1), Default::default);
        if let Some(&(_, slot)) = self.carriers[depth].iter().find(|carrier| carrier.0 == ty) {
            return slot;
        }
        let slot = self.new_slot(ty);
        self.carriers[depth].push((ty, slot));
        slot
    }

    pub fn load_entry_stack(&mut self) {
        self.stack.clear();
        for depth in 0..self.blocks[self.block].entry_stack.len() {
            let slot = self.carrier(depth, self.blocks[self.block].entry_stack[depth]);
            self.push_slot(slot);
        }
    }

    /// Hands the lowest `depth` entries to the block at `target`, and returns its label. They stay
    /// usable, and so do the entries above them.
    pub fn flow_to(&mut self, target: u32, depth: usize) -> Result<OpIndex> {
        let block = self.block_at(target);
        self.unconditional = false;
        self.spend(depth * EFFORT_OF_A_CARRY)?;
        if self.blocks[block].progress == Progress::Unreached {
            self.blocks[block].entry_stack.extend(self.stack[..depth].iter().map(|entry| entry.ty));
            for widening in self.widenings.iter().filter(|widening| widening.block == block) {
                if let Some(ty) = self.blocks[block].entry_stack.get_mut(widening.depth) {
                    *ty = widening.ty;
                }
            }
            self.reach(block);
        }
        if self.blocks[block].entry_stack.len() != depth {
            return self.invalid("paths join with stacks of different depths");
        }
        for depth in 0..depth {
            let (ty, expected) = (self.stack[depth].ty, self.blocks[block].entry_stack[depth]);
            match join(ty, expected) {
                None => return self.invalid("paths join with incompatible types on the stack"),
                Some(ty) if ty != expected => return Err(Box::new(Stop::Widen(Widening { block, depth, ty }))),
                Some(_) => self.carry(depth, ty)?,
            }
        }
        for depth in 0..depth {
            let expected = self.blocks[block].entry_stack[depth];
            if self.stack[depth].ty != expected {
                let carrier = self.carrier(depth, expected);
                self.assign(carrier, self.stack[depth])?;
            }
        }
        Ok(OpIndex(block as u32))
    }

    fn carry(&mut self, depth: usize, ty: Ty) -> Result<()> {
        let carrier = self.carrier(depth, ty);
        if self.stack[depth].value == Value::Slot(carrier) && self.stack[depth].ty == ty {
            return Ok(());
        }
        self.spend(self.stack.len())?;
        self.mark_stack_in_use();
        let entry = std::mem::replace(&mut self.stack[depth], Entry::integer(I32, 0));
        self.assign(carrier, entry)?;
        self.stack[depth] = Entry::slot(ty, carrier);
        Ok(())
    }

    pub fn end_block(&mut self, op: Op) {
        self.emit(op);
        self.block_ended = true;
    }

    pub fn fall_into_next_block(&mut self) -> Result<()> {
        if self.next as usize == self.code.len() {
            return self.invalid("control runs past the end of the method");
        }
        self.jump(self.next)
    }

    pub fn jump(&mut self, target: u32) -> Result<()> {
        self.check_transfer(target, self.stack.len(), false)?;
        let target = self.flow_to(target, self.stack.len())?;
        self.end_block(Op::Jump { target });
        Ok(())
    }

    /// `truth` is a constant or a test.
    pub fn branch(&mut self, truth: Entry, target: u32) -> Result<()> {
        match truth.value {
            Value::Integer(0) => return Ok(()),
            Value::Integer(_) => return self.jump(target),
            _ => {}
        }
        // The test waits on the stack, where it is safe from the writes to the carriers.
        let depth = self.stack.len();
        self.check_transfer(target, depth, false)?;
        self.stack.push(truth);
        let target = self.flow_to(target, depth)?;
        let truth = self.pop()?;
        let test = self.test_of(truth)?;
        self.emit(Op::Branch { test, target });
        Ok(())
    }

    pub fn switch(&mut self, targets: impl ExactSizeIterator<Item = u32>) -> Result<()> {
        let selector = self.pop()?;
        let selector = self.coerce(selector, I32)?;
        if let Value::Integer(case) = selector.value {
            return { targets }.nth(case as u32 as usize).map_or(Ok(()), |target| self.jump(target));
        }
        let depth = self.stack.len();
        self.stack.push(selector);
        let list = List { start: self.body.switch_targets.len() as u32, len: targets.len() as u32 };
        for target in targets {
            self.check_transfer(target, depth, false)?;
            let label = self.flow_to(target, depth)?;
            self.body.switch_targets.push(label);
        }
        let selector = self.pop()?;
        let value = self.slot_of(selector)?;
        if list.len > 0 {
            self.emit(Op::Switch { value, targets: list });
        }
        Ok(())
    }

    pub fn return_from_method(&mut self) -> Result<()> {
        if self.is_within_clause() {
            return self.invalid("`ret` is inside a try block or a handler");
        }
        let mut value = None;
        if let Some(storage) = self.definition.method.signature.result {
            let (entry, ty) = (self.pop()?, self.ty(storage)?);
            let operand = self.operand_as(entry, ty)?;
            match self.result_pointer {
                Some(base) => self.emit(Op::Store {
                    ty,
                    to: Place::Memory { base, offset: 0 },
                    value: operand,
                    access: Access { off_heap: true, ..Access::default() },
                }),
                None => value = Some(operand),
            }
        }
        if !self.stack.is_empty() {
            return self.invalid("values remain on the stack at `ret`");
        }
        self.release_lock()?;
        self.end_block(Op::Return { value });
        Ok(())
    }
}
