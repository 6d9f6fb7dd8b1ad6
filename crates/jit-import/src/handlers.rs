//! Exception clauses, and the lock of a synchronized method.
//!
//! A `finally` body is ordinary code with a selector slot, which says where to go when it ends.
//! Each `leave` sets the selectors of all the bodies on its way; an exception sets `UNWINDING`.

use std::ops::Range;

use cilica_abi::thread::Helper;
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::{Clause, ClauseKind, LibraryMethod};
use cilica_jit_api::slot_ir::*;
use smallvec::SmallVec;

use crate::importer::{I32, I64, Importer, REF, Result};
use crate::layout::Chunk;
use crate::scan::Progress;

const UNWINDING: i32 = -1;

#[derive(Default)]
pub(crate) struct ClauseState {
    /// Set once code in the try block has been reached.
    region: Option<RegionIndex>,
    /// Of a `finally`.
    selector: Option<Slot>,
    continuations: SmallVec<[OpIndex; 2]>,
    /// Where `endfinally` goes.
    exit: Option<(OpIndex, Origin)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Lock {
    object: Slot,
    region: RegionIndex,
}

fn try_range(clause: &Clause) -> Range<u32> {
    clause.try_start..clause.try_end
}

fn handler_range(clause: &Clause) -> Range<u32> {
    clause.handler_start..clause.handler_end
}

fn filter_range(clause: &Clause) -> Range<u32> {
    match clause.kind {
        ClauseKind::Filter { start } => start..clause.handler_start,
        _ => 0..0,
    }
}

fn catches(clause: &Clause) -> bool {
    matches!(clause.kind, ClauseKind::Catch { .. } | ClauseKind::Filter { .. })
}

impl<'a> Importer<'a> {
    /// Those whose try block, handler or filter holds any of the offsets, with their numbers, inner ones first.
    #[inline]
    pub fn clauses_at<const N: usize>(
        &self,
        offsets: [u32; N],
    ) -> impl DoubleEndedIterator<Item = (usize, &'a Clause)> + use<'a, N> {
        let clauses = &self.definition.clauses;
        self.clause_index.at(offsets).into_iter().map(|index| (index, &clauses[index]))
    }

    /// Sets the region of a block that starts here. If it starts a handler or filter, also emits
    /// what only an exception runs.
    pub fn enter_regions(&mut self, offset: u32) -> Result<()> {
        let here: SmallVec<[_; 4]> = self.clauses_at([offset]).collect();
        self.in_filter = here.iter().any(|(_, clause)| filter_range(clause).contains(&offset));
        let mut protecting = here.iter().filter(|(_, clause)| try_range(clause).contains(&offset)).map(|found| found.0);
        let innermost = protecting.next();
        self.origin.region = match innermost {
            _ if self.in_filter => None,
            Some(clause) => {
                // Outermost first, so that deep nesting takes no stack.
                if self.clauses[clause].region.is_none() {
                    for outer in protecting.rev() {
                        self.region_of(outer)?;
                    }
                }
                Some(self.region_of(clause)?)
            }
            None => self.lock.map(|lock| lock.region),
        };
        self.unconditional &= innermost.is_none();

        for (index, clause) in here {
            if self.in_filter && clause.try_start == offset && self.starts_in_filter(clause) {
                return self.invalid("a filter contains a try block");
            }
            let Some(region) = self.clauses[index].region else { continue };
            let region = self.body.regions[region.index()];
            match region.kind {
                _ if clause.handler_start == offset => self.place_label(region.handler),
                RegionKind::Filter(label) if filter_range(clause).start == offset => self.place_label(label),
                _ => continue,
            }
            if catches(clause) {
                let to = self.carrier(0, REF);
                self.emit(Op::Move { to, from: Operand::Slot(region.exception) });
            } else if let Some(to) = self.clauses[index].selector {
                self.emit(Op::Move { to, from: Operand::Const(UNWINDING) });
            }
        }
        Ok(())
    }

    fn starts_in_filter(&self, inner: &Clause) -> bool {
        self.clauses_at([inner.try_start]).any(|(_, clause)| {
            let filter = filter_range(clause);
            filter.contains(&inner.try_start) && inner.try_end <= filter.end
        })
    }

    /// Creating a region makes its handler reachable.
    fn region_of(&mut self, index: usize) -> Result<RegionIndex> {
        if let Some(region) = self.clauses[index].region {
            return Ok(region);
        }
        let clauses = &self.definition.clauses;
        let clause = &clauses[index];
        let overlaps = |other: &Clause| other.try_start < clause.try_end && clause.try_start < other.try_end;
        let next = match self
            .clause_index
            .overlapping([try_range(clause)])
            .into_iter()
            .find(|&outer| outer > index && overlaps(&clauses[outer]))
        {
            Some(outer) if clauses[outer].try_start <= clause.try_start && clause.try_end <= clauses[outer].try_end => {
                Some(self.region_of(outer)?)
            }
            Some(_) => return self.invalid("a try block overlaps another, or is listed before one that it contains"),
            None => self.lock.map(|lock| lock.region),
        };
        let kind = match clause.kind {
            ClauseKind::Catch { token } => RegionKind::Catch(self.type_symbol(self.type_token(token)?.id)),
            ClauseKind::Filter { start } => {
                self.reach_handler(start, true)?;
                RegionKind::Filter(self.new_label())
            }
            ClauseKind::Finally | ClauseKind::Fault => RegionKind::Cleanup { progress: self.new_slot(I64) },
        };
        if clause.kind == ClauseKind::Finally {
            self.clauses[index].selector = Some(self.new_slot(I32));
        }
        self.reach_handler(clause.handler_start, catches(clause))?;
        let region = self.new_region(kind, next);
        self.clauses[index].region = Some(region);
        Ok(region)
    }

    fn new_region(&mut self, kind: RegionKind, next: Option<RegionIndex>) -> RegionIndex {
        let region = Region { kind, handler: self.new_label(), exception: self.new_slot(REF), next };
        self.body.regions.push(region);
        RegionIndex(self.body.regions.len() as u32 - 1)
    }

    fn reach_handler(&mut self, offset: u32, receives_exception: bool) -> Result<()> {
        let block = self.block_at(offset);
        if self.blocks[block].progress != Progress::Unreached {
            return self.invalid("a handler is shared, or entered other than by an exception");
        }
        self.blocks[block].entry_stack.extend(receives_exception.then_some(REF));
        self.reach(block);
        Ok(())
    }

    pub fn is_within_handler(&self) -> bool {
        self.in_filter || self.enclosing_clauses().any(|(_, it)| handler_range(it).contains(&self.origin.il_offset))
    }

    pub fn is_within_clause(&self) -> bool {
        self.in_filter || self.enclosing_clauses().next().is_some()
    }

    fn enclosing_clauses(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Clause)> + use<'a> {
        self.clauses_at([self.origin.il_offset])
    }

    /// The rules of I.12.4.2.8 for going from the current instruction to `target`.
    #[inline]
    pub fn check_transfer(&self, target: u32, depth: usize, leaving: bool) -> Result<()> {
        for (_, clause) in self.clauses_at([self.origin.il_offset, target]) {
            let crossing = |range: Range<u32>| (range.contains(&self.origin.il_offset), range.contains(&target));
            let may_reenter = leaving && catches(clause) && crossing(handler_range(clause)).0;
            let rule =
                match (crossing(try_range(clause)), crossing(handler_range(clause)), crossing(filter_range(clause))) {
                    ((false, true), ..) if target != clause.try_start && !may_reenter => {
                        "control enters the middle of a try block"
                    }
                    ((false, true), ..) if depth > 0 => "the stack is not empty at the start of a try block",
                    (_, (false, true), _) | (.., (false, true)) => "control enters a handler or filter",
                    ((true, false), ..) | (_, (true, false), _) if !leaving => {
                        "only `leave` may exit a try block or handler"
                    }
                    (_, (true, false), _) if !catches(clause) => "`leave` exits a finally or fault handler",
                    (.., (true, false)) => "control exits a filter",
                    _ => continue,
                };
            return self.invalid(rule);
        }
        Ok(())
    }

    pub fn leave(&mut self, target: u32) -> Result<()> {
        self.stack.clear();
        self.check_transfer(target, 0, true)?;
        let exits = |range: Range<u32>| range.contains(&self.origin.il_offset) && !range.contains(&target);
        if self.enclosing_clauses().any(|(_, clause)| exits(handler_range(clause))) {
            // An abort that the handler has caught is thrown again here.
            self.emit(Op::Poll);
        }
        let mut destination = self.flow_to(target, 0)?;
        for (index, clause) in self.enclosing_clauses().rev() {
            let range = try_range(clause);
            let state = &mut self.clauses[index];
            let Some(to) =
                state.selector.filter(|_| range.contains(&self.origin.il_offset) && !range.contains(&target))
            else {
                continue;
            };
            let known = state.continuations.iter().position(|&known| known == destination);
            let choice = known.unwrap_or(state.continuations.len());
            state.continuations.extend(known.is_none().then_some(destination));
            self.emit(Op::Move { to, from: Operand::Const(choice as i32) });
            destination = OpIndex(self.block_at(clause.handler_start) as u32);
        }
        self.end_block(Op::Jump { target: destination });
        Ok(())
    }

    /// The innermost clause that passes the test and whose handler holds the current instruction.
    fn enclosing_handler(&self, wanted: impl Fn(&Clause) -> bool) -> Option<(usize, Region)> {
        let (index, _) = self
            .enclosing_clauses()
            .filter(|(_, clause)| wanted(clause) && handler_range(clause).contains(&self.origin.il_offset))
            .min_by_key(|(_, clause)| handler_range(clause).len())?;
        Some((index, self.body.regions[self.clauses[index].region?.index()]))
    }

    pub fn end_finally(&mut self) -> Result<()> {
        let Some((index, Region { kind: RegionKind::Cleanup { .. }, .. })) = self.enclosing_handler(|_| true) else {
            return self.invalid("`endfinally` is not in a finally or fault handler");
        };
        let handler = handler_range(&self.definition.clauses[index]);
        let within_inner_try = |(_, clause): (usize, &Clause)| {
            try_range(clause).contains(&self.origin.il_offset)
                && handler.contains(&clause.try_start)
                && clause.try_end <= handler.end
        };
        if self.enclosing_clauses().any(within_inner_try) {
            return self.invalid("`endfinally` exits a try block");
        }
        let (target, _) = match self.clauses[index].exit {
            Some(exit) => exit,
            None => (self.new_label(), self.origin),
        };
        self.clauses[index].exit = Some((target, self.origin));
        self.end_block(Op::Jump { target });
        Ok(())
    }

    pub fn end_filter(&mut self) -> Result<()> {
        let verdict = self.pop()?;
        if !self.in_filter || !self.stack.is_empty() || verdict.ty != I32 {
            return self.invalid("`endfilter` must end a filter, with one int32 on the stack");
        }
        let verdict = self.operand(verdict)?;
        self.end_block(Op::EndFilter { verdict });
        Ok(())
    }

    pub fn throw(&mut self) -> Result<()> {
        let exception = self.pop_object()?;
        self.call_helper(Helper::Throw, &[(REF, Operand::Slot(exception))], None);
        self.block_ended = true;
        Ok(())
    }

    pub fn rethrow(&mut self) -> Result<()> {
        let Some((_, region)) = self.enclosing_handler(catches).filter(|_| !self.in_filter) else {
            return self.invalid("`rethrow` is not in a catch handler");
        };
        self.call_helper(Helper::Rethrow, &[(REF, Operand::Slot(region.exception))], None);
        self.block_ended = true;
        Ok(())
    }

    fn resume_unwinding(&mut self, region: RegionIndex) {
        if let Region { kind: RegionKind::Cleanup { progress }, exception, .. } = self.body.regions[region.index()] {
            self.call_helper(Helper::Resume, &[(REF, Operand::Slot(exception)), (I64, Operand::Slot(progress))], None);
        }
    }

    /// Emits the exit of each `finally` and `fault`, now that all its continuations are known.
    pub fn finish_handlers(&mut self) {
        for index in 0..self.clauses.len() {
            let ClauseState { region: Some(region), selector, continuations, exit: Some((label, origin)) } =
                std::mem::take(&mut self.clauses[index])
            else {
                continue;
            };
            let start = self.body.ops.len();
            self.origin = origin;
            self.place_label(label);
            match (selector, continuations.as_slice()) {
                (None, _) | (_, []) => {}
                (Some(selector), &[target]) => {
                    let (left, right) = (Operand::Slot(selector), Operand::Const(0));
                    let test = Comparison { condition: Condition::Equal, ty: Scalar::I32, left, right };
                    self.emit(Op::Branch { test, target });
                }
                (Some(value), targets) => {
                    let list = List { start: self.body.switch_targets.len() as u32, len: targets.len() as u32 };
                    self.body.switch_targets.extend_from_slice(targets);
                    self.emit(Op::Switch { value, targets: list });
                }
            }
            self.resume_unwinding(region);
            self.close_chunk(start, Chunk::order_before(self.definition.clauses[index].handler_end));
        }
    }

    /// Enters the monitor, and adds the outermost region, whose handler leaves it.
    pub fn take_lock(&mut self) -> Result<()> {
        let method = &self.definition.method;
        let object = self.new_slot(REF);
        if !method.signature.has_this {
            let symbol = self.symbol(Symbol::TypeObject(method.owner));
            self.emit(Op::Link { to: object, symbol });
        } else if self.body.slot_type(Slot(0)) == REF {
            self.emit(Op::Move { to: object, from: Operand::Slot(Slot(0)) });
        } else {
            return self.invalid("a value type's instance method is synchronized");
        }
        self.call_library(LibraryMethod::MonitorEnter, &[(REF, Operand::Slot(object))], None)?;
        let progress = self.new_slot(I64);
        let region = self.new_region(RegionKind::Cleanup { progress }, None);
        self.lock = Some(Lock { object, region });
        Ok(())
    }

    pub fn release_lock(&mut self) -> Result<()> {
        if let Some(Lock { object, .. }) = self.lock {
            self.origin.region = None;
            self.call_library(LibraryMethod::MonitorExit, &[(REF, Operand::Slot(object))], None)?;
        }
        Ok(())
    }

    pub fn release_lock_on_exception(&mut self) -> Result<()> {
        let Some(Lock { region, .. }) = self.lock else { return Ok(()) };
        let start = self.body.ops.len();
        self.place_label(self.body.regions[region.index()].handler);
        self.release_lock()?;
        self.resume_unwinding(region);
        self.close_chunk(start, Chunk::LAST);
        Ok(())
    }
}
