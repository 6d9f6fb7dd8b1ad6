//! The first pass: finds the blocks, the loops and the variables whose addresses are taken.

use cilica_jit_api::facts::{Clause, ClauseKind};
use cilica_jit_api::slot_ir::Ty;
use cilica_metadata::{Opcode, Operand};
use smallvec::SmallVec;

use crate::handlers::ClauseState;
use crate::importer::{Importer, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Unreached,
    Waiting,
    Imported,
}

/// Runs from one branch target or clause boundary to the next. Conditional branches do not end it.
pub(crate) struct Block {
    pub start: u32,
    /// Control can come here from later code, so every cycle passes one of these.
    pub loop_head: bool,
    pub progress: Progress,
    pub entry_stack: SmallVec<[Ty; 2]>,
}

impl Importer<'_> {
    pub fn scan(&mut self) -> Result<()> {
        let length = self.code.len() as u32;
        let mut boundaries: SmallVec<[u64; 8]> = SmallVec::from_elem(0, self.code.len() / 64 + 1);
        // Each block's start, whether it is a loop head, and the offset to blame if it is wrong.
        let mut starts: SmallVec<[(u32, bool, u32); 32]> = SmallVec::new();
        starts.push((0, false, 0));
        let mut offset = 0;
        let mut prefixed = false;
        while offset < length {
            let instruction = self.decode(offset)?;
            boundaries[offset as usize / 64] |= u64::from(!prefixed) << (offset % 64);
            prefixed = instruction.opcode.flow() == cilica_metadata::Flow::Prefix;
            match instruction.operand {
                Operand::Target(target) => {
                    let leaves = matches!(instruction.opcode, Opcode::Leave | Opcode::LeaveS);
                    let backward = target <= offset || (leaves && self.leaves_through_later_code(offset, target));
                    starts.push((target, backward, offset));
                }
                Operand::Switch(targets) => starts.extend(targets.iter().map(|to| (to, to <= offset, offset))),
                Operand::Variable(index) => self.note_variable_use(instruction.opcode, index),
                _ => self.allocates_on_stack |= instruction.opcode == Opcode::Localloc,
            }
            offset = instruction.next;
        }

        for clause in &self.definition.clauses {
            self.check_clause(clause)?;
            let backward = clause.handler_start < clause.try_end;
            starts.extend([(clause.try_start, false, 0), (clause.handler_start, backward, 0)]);
            let ends = [clause.try_end, clause.handler_end];
            starts.extend(ends.into_iter().filter(|&end| end < length).map(|end| (end, false, 0)));
            if let ClauseKind::Filter { start } = clause.kind {
                starts.push((start, false, 0));
            }
            self.clauses.push(ClauseState::default());
        }

        starts.sort_unstable_by_key(|&(start, ..)| start);
        self.blocks.reserve_exact(starts.len());
        for (start, loop_head, source) in starts {
            if start >= length || boundaries[start as usize / 64] >> (start % 64) & 1 == 0 {
                self.origin.il_offset = source;
                return self.invalid(if length == 0 {
                    "the method has no instructions"
                } else {
                    "a branch target or clause boundary is not the start of an instruction"
                });
            }
            match self.blocks.last_mut() {
                Some(block) if block.start == start => block.loop_head |= loop_head,
                _ => self.blocks.push(Block {
                    start,
                    loop_head,
                    progress: Progress::Unreached,
                    entry_stack: SmallVec::new(),
                }),
            }
        }
        self.labels.resize(self.blocks.len(), 0);
        self.chunks.reserve_exact(self.blocks.len() + 2);
        Ok(())
    }

    fn leaves_through_later_code(&self, from: u32, target: u32) -> bool {
        self.clauses_at([from]).any(|(_, clause)| {
            clause.kind == ClauseKind::Finally
                && (clause.try_start..clause.try_end).contains(&from)
                && clause.handler_start >= target
        })
    }

    fn check_clause(&self, clause: &Clause) -> Result<()> {
        let length = self.code.len() as u32;
        let handling_start = match clause.kind {
            ClauseKind::Filter { start } if start >= clause.handler_start => {
                return self.invalid("a filter does not precede its handler");
            }
            ClauseKind::Filter { start } => start,
            _ => clause.handler_start,
        };
        if clause.try_start >= clause.try_end || clause.handler_start >= clause.handler_end {
            return self.invalid("a try block or handler is empty");
        }
        if clause.try_end > length || clause.handler_end > length {
            return self.invalid("an exception clause reaches past the end of the method");
        }
        if clause.try_start < clause.handler_end && handling_start < clause.try_end {
            return self.invalid("a handler overlaps its own try block");
        }
        Ok(())
    }

    /// The block that starts at an offset which the scan has seen as a start.
    pub fn block_at(&self, offset: u32) -> usize {
        self.blocks.partition_point(|block| block.start < offset)
    }

    pub fn block_end(&self, block: usize) -> u32 {
        self.blocks.get(block + 1).map_or(self.code.len() as u32, |next| next.start)
    }

    pub fn reach(&mut self, block: usize) {
        if self.blocks[block].progress == Progress::Unreached {
            self.blocks[block].progress = Progress::Waiting;
            self.first_waiting = self.first_waiting.min(block);
        }
    }

    pub fn take_waiting_block(&mut self) -> Option<usize> {
        while self.blocks.get(self.first_waiting)?.progress != Progress::Waiting {
            self.first_waiting += 1;
        }
        self.blocks[self.first_waiting].progress = Progress::Imported;
        Some(self.first_waiting)
    }
}
