//! Try blocks, handlers and filters, and the ways in which control may enter and leave them (I.12.4.2).

use std::ops::Range;

use cilica_metadata::{Clause, ClauseKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Try,
    /// Also the handler of a filter.
    Catch,
    /// A `finally` or `fault`.
    Cleanup,
    Filter,
}

#[derive(Clone)]
pub(crate) struct Region {
    pub role: Role,
    pub code: Range<u32>,
    pub clause: usize,
    /// The position of the region that directly contains it.
    outer: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transfer {
    FallThrough,
    Branch,
    Leave,
}

#[derive(Default)]
pub(crate) struct Regions(Vec<Region>);

impl Regions {
    /// Fails with what is wrong with the clauses.
    pub fn new(clauses: &[Clause]) -> Result<Self, &'static str> {
        let mut regions = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            let mut add = |role, start: u32, end: u32| {
                regions.push(Region { role, code: start..end, clause: index, outer: None })
            };
            add(Role::Try, clause.try_offset, clause.try_offset.saturating_add(clause.try_length));
            let role = if matches!(clause.kind, ClauseKind::Finally | ClauseKind::Fault) {
                Role::Cleanup
            } else {
                Role::Catch
            };
            add(role, clause.handler_offset, clause.handler_offset.saturating_add(clause.handler_length));
            if let ClauseKind::Filter(start) = clause.kind {
                add(Role::Filter, start, clause.handler_offset);
            }
        }
        if regions.iter().any(|region| region.code.is_empty()) {
            return Err("a try block, handler or filter is empty");
        }
        // Outer regions first, so that one sweep finds any that overlap without nesting.
        regions.sort_by_key(|region| (region.code.start, std::cmp::Reverse(region.code.end), region.role == Role::Try));
        let (mut open, mut open_clauses) = (Vec::<usize>::new(), vec![false; clauses.len()]);
        for position in 0..regions.len() {
            let region = &regions[position];
            while let Some(closed) = open.pop_if(|outer| regions[*outer].code.end <= region.code.start) {
                open_clauses[regions[closed].clause] = false;
            }
            let outer = open.last().map(|&outer| &regions[outer]);
            if std::mem::replace(&mut open_clauses[region.clause], true)
                || outer.is_some_and(|outer| outer.code.end < region.code.end)
            {
                return Err("try blocks and handlers overlap without nesting");
            }
            if outer.is_some_and(|outer| outer.code == region.code && region.role != Role::Try) {
                return Err("two handlers have the same code");
            }
            regions[position].outer = open.last().copied();
            open.push(position);
        }
        Ok(Self(regions))
    }

    pub fn all(&self) -> &[Region] {
        &self.0
    }

    /// Innermost first.
    pub fn around(&self, offset: u32) -> impl Iterator<Item = &Region> {
        let last_started = self.0[..self.0.partition_point(|region| region.code.start <= offset)].last();
        std::iter::successors(last_started, |region| Some(&self.0[region.outer?]))
            .skip_while(move |region| region.code.end <= offset)
    }

    /// What is wrong with going from one offset to another in this way, if anything.
    pub fn forbids(&self, transfer: Transfer, from: u32, to: u32) -> Option<&'static str> {
        self.around(from).chain(self.around(to)).find_map(|region| {
            match (region.code.contains(&from), region.code.contains(&to), region.role) {
                (true, false, Role::Cleanup | Role::Filter) if transfer == Transfer::Leave => {
                    Some("`leave` cannot exit a finally, fault or filter block")
                }
                (true, false, _) if transfer == Transfer::FallThrough => {
                    Some("control falls out of a try block or handler")
                }
                (true, false, _) if transfer == Transfer::Branch => {
                    Some("only `leave` can exit a try block or handler")
                }
                (false, true, Role::Try)
                    if to != region.code.start && !self.returns_from_catch(transfer, from, region) =>
                {
                    Some("a try block can be entered only at its start")
                }
                (false, true, Role::Catch | Role::Cleanup | Role::Filter) => {
                    Some("only an exception can enter a handler or filter")
                }
                _ => None,
            }
        })
    }

    /// A catch handler may leave to anywhere in its own try block.
    fn returns_from_catch(&self, transfer: Transfer, from: u32, target: &Region) -> bool {
        let protects = |clause: usize| {
            self.0.iter().any(|it| it.clause == clause && it.role == Role::Try && it.code == target.code)
        };
        transfer == Transfer::Leave
            && self.around(from).any(|handler| handler.role == Role::Catch && protects(handler.clause))
    }
}
