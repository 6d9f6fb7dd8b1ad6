//! Blocks and the flow between them: branches, handlers, returns and prefixes.

use cilica_metadata::{ClauseKind, Flow, Instruction, Opcode, Operand};
use cilica_types::Member;
use smallvec::smallvec;

use crate::checker::{Checker, State, Step};
use crate::memory::{VariableAccess, variable_access};
use crate::regions::{Regions, Role, Transfer};
use crate::value::{Kind, Source, Value, is_parameter};
use crate::{Rule, Severity};

fn targets(instruction: Instruction<'_>) -> impl Iterator<Item = u32> {
    let (single, table) = match instruction.operand {
        Operand::Target(target) => (Some(target), None),
        Operand::Switch(targets) => (None, Some(targets.iter())),
        _ => (None, None),
    };
    single.into_iter().chain(table.into_iter().flatten())
}

impl<'a> Checker<'a> {
    /// The instruction that starts at an offset. A prefix and what it modifies count as one.
    fn index_at(&mut self, offset: u32) -> Step<usize> {
        match self.instructions.binary_search_by_key(&offset, |instruction| instruction.offset) {
            Ok(index) if index == 0 || self.instructions[index - 1].opcode.flow() != Flow::Prefix => Ok(index),
            _ => self.invalid(Rule::BranchTarget, format_args!("no instruction starts at IL_{offset:04x}")),
        }
    }

    pub fn find_blocks(&mut self) -> Step {
        let count = self.instructions.len();
        (self.starts_block, self.entries) = (vec![false; count], vec![None; count]);
        self.regions = Regions::new(self.subject.clauses).or_else(|problem| self.invalid(Rule::Region, problem))?;
        let bounds: Vec<u32> =
            self.regions.all().iter().flat_map(|region| [region.code.start, region.code.end]).collect();
        for offset in bounds.into_iter().filter(|&offset| offset as usize != self.subject.code.len()) {
            let index = self.index_at(offset)?;
            self.starts_block[index] = true;
        }
        if self.regions.around(0).any(|region| region.role != Role::Try) {
            return self.invalid(Rule::Region, "the method starts in a handler or filter");
        }
        for index in 0..count {
            self.index = index;
            let instruction = self.instructions[index];
            let changes_first = matches!(
                variable_access(instruction),
                Some((VariableAccess::Store | VariableAccess::Address, true, 0))
            );
            self.this_changes |= changes_first && self.signature.has_this;
            for target in targets(instruction) {
                let target = self.index_at(target)?;
                self.starts_block[target] = true;
            }
        }
        Ok(())
    }

    /// Merges a state into what a block starts with, and has the block checked if that changed.
    pub fn reach(&mut self, index: usize, state: &State) -> Step {
        const MOST_CARRIED: usize = 4 << 20;
        self.carried += state.stack.len() + state.limits.len();
        if self.carried > MOST_CARRIED {
            self.pending.clear();
            return self.invalid(Rule::StackDepth, "the method is too complex: too many values cross its branches");
        }
        let mut merged = state.clone();
        if let Some(known) = self.entries[index].clone() {
            if known.stack.len() != state.stack.len() {
                let message =
                    format!("paths reach IL_{:04x} with different stack depths", self.instructions[index].offset);
                self.report_types(Severity::Invalid, Rule::StackMerge, &message, state.stack.len(), known.stack.len());
                return Ok(());
            }
            for (value, &earlier) in merged.stack.iter_mut().zip(&known.stack) {
                *value = self.merge(earlier, *value)?;
            }
            known
                .limits
                .iter()
                .for_each(|&(variable, limits)| merged.set_limits(variable, limits.or(state.limits_of(variable))));
            merged.this_is_initialized &= known.this_is_initialized;
            if merged == *known {
                return Ok(());
            }
        }
        self.entries[index] = Some(Box::new(merged));
        if !self.pending.contains(&index) {
            self.pending.push(index);
        }
        Ok(())
    }

    fn merge(&mut self, earlier: Value, later: Value) -> Step<Value> {
        let (kind, problem) = earlier.kind.merge(later.kind)?;
        if let Some(severity) = problem {
            self.report_types(
                severity,
                Rule::StackMerge,
                "paths meet with different types on the stack",
                later.kind,
                earlier.kind,
            );
        }
        let source = match (earlier.source, later.source) {
            (first, second) if first == second => first,
            (Source::UninitializedThis, _) | (_, Source::UninitializedThis) => Source::UninitializedThis,
            _ => Source::Unknown,
        };
        Ok(Value { kind, limits: earlier.limits.or(later.limits), source })
    }

    /// At the start of a block.
    pub fn enter_regions(&mut self) -> Step {
        let offset = self.offset();
        let starts_try =
            self.regions.around(offset).any(|region| region.role == Role::Try && region.code.start == offset);
        if starts_try && !self.state.stack.is_empty() {
            return self.invalid(Rule::Region, "the stack must be empty where a try block starts");
        }
        self.reach_handlers()
    }

    /// An exception may come at any moment, so handlers see every state that the variables have.
    pub fn reach_handlers(&mut self) -> Step {
        let protecting = self.regions.around(self.offset()).filter(|region| region.role == Role::Try);
        for clause in protecting.map(|region| self.subject.clauses[region.clause]).collect::<Vec<_>>() {
            let caught = match clause.kind {
                ClauseKind::Catch(token) => match (self.subject.member)(token)? {
                    Member::Type(ty) if !ty.is_byref() => Some(ty),
                    _ => return self.invalid(Rule::Region, "a catch clause must name a class"),
                },
                ClauseKind::Filter(_) => Some(self.subject.method.system().object()),
                ClauseKind::Finally | ClauseKind::Fault => None,
            };
            let stack = caught.map_or(smallvec![], |ty| smallvec![Kind::Object(ty).into()]);
            let state = State { stack, ..self.state.clone() };
            let filter = if let ClauseKind::Filter(start) = clause.kind { Some(start) } else { None };
            for start in filter.into_iter().chain([clause.handler_offset]) {
                let index = self.index_at(start)?;
                self.reach(index, &state)?;
            }
        }
        Ok(())
    }

    fn transfer(&mut self, transfer: Transfer, target: u32) -> Step {
        if let Some(problem) = self.regions.forbids(transfer, self.offset(), target) {
            self.report(Severity::Invalid, Rule::Region, problem);
            return Ok(());
        }
        let index = self.index_at(target)?;
        if target <= self.offset() && !self.state.stack.is_empty() && !self.is_reached_forwards(index) {
            self.unverifiable(Rule::StackMerge, "only backward branches reach a block whose stack is not empty");
        }
        self.reach(index, &self.state.clone())
    }

    /// III.1.7.5.
    fn is_reached_forwards(&self, index: usize) -> bool {
        let (earlier, offset) = (&self.instructions[..index], self.instructions[index].offset);
        earlier.last().is_some_and(|previous| previous.opcode.falls_through())
            || earlier.iter().any(|&instruction| targets(instruction).any(|target| target == offset))
            || self.regions.all().iter().any(|region| region.code.start == offset)
    }

    pub fn fall_through(&mut self) -> Step {
        self.transfer(Transfer::FallThrough, self.instructions[self.index].next)
    }

    fn innermost_role(&self) -> Option<Role> {
        self.regions.around(self.offset()).next().map(|region| region.role)
    }

    pub fn check_control(&mut self, instruction: Instruction<'a>) -> Step<bool> {
        use Opcode::*;
        let mut transfer = Transfer::Branch;
        match instruction.opcode {
            Nop | Break | Br | BrS => {}
            Leave | LeaveS => {
                self.state.stack.clear();
                transfer = Transfer::Leave;
            }
            Brfalse | BrfalseS | Brtrue | BrtrueS => {
                if let kind @ (Kind::Float | Kind::Value(_)) = self.pop_any()?.kind {
                    return self.wrong_operand(kind, "an integer, a pointer or an object");
                }
            }
            Beq | BeqS | BneUn | BneUnS => self.compare(true)?,
            Bge | BgeS | Bgt | BgtS | Ble | BleS | Blt | BltS | BgeUn | BgeUnS | BgtUn | BgtUnS | BleUn | BleUnS
            | BltUn | BltUnS => {
                self.compare(false)?;
            }
            Switch => self.pop_index()?,
            Ret => self.check_return()?,
            Throw => self.pop_object().map(drop)?,
            Rethrow => {
                let handler = self.regions.around(self.offset()).find(|region| region.role != Role::Try);
                if handler.is_none_or(|handler| handler.role != Role::Catch) {
                    return self.invalid(Rule::Region, "`rethrow` must be in a catch handler");
                }
            }
            Endfinally if self.innermost_role() == Some(Role::Cleanup) => self.reach_after_cleanup()?,
            Endfinally => return self.invalid(Rule::Region, "`endfinally` must be in a finally or fault block"),
            Endfilter => self.check_end_of_filter(instruction)?,
            Constrained | Tail | Readonly | Volatile | Unaligned | No => self.check_prefix(instruction)?,
            _ => return Ok(false),
        }
        targets(instruction).try_for_each(|target| self.transfer(transfer, target))?;
        Ok(true)
    }

    /// What a `finally` does to the variables is seen wherever its try block is left for.
    fn reach_after_cleanup(&mut self) -> Step {
        let Some(handler) = self.regions.around(self.offset()).next().filter(|_| !self.state.limits.is_empty()) else {
            return Ok(());
        };
        let clause = self.subject.clauses[handler.clause];
        let protected = clause.try_offset..clause.try_offset + clause.try_length;
        let leaves = self
            .instructions
            .iter()
            .filter(|it| protected.contains(&it.offset) && matches!(it.opcode, Opcode::Leave | Opcode::LeaveS));
        for target in
            leaves.flat_map(|&leave| targets(leave)).filter(|target| !protected.contains(target)).collect::<Vec<_>>()
        {
            let index = self.index_at(target)?;
            self.reach(
                index,
                &State { stack: smallvec![], limits: self.state.limits.clone(), this_is_initialized: true },
            )?;
        }
        Ok(())
    }

    fn check_end_of_filter(&mut self, instruction: Instruction<'a>) -> Step {
        let filter = self.regions.around(self.offset()).next().filter(|region| region.role == Role::Filter);
        if filter.is_none_or(|filter| filter.code.end != instruction.next) {
            return self.invalid(Rule::Region, "`endfilter` must be the last instruction of a filter");
        }
        self.pop_into(self.subject.method.system().int32())?;
        if !self.state.stack.is_empty() {
            return self.invalid(Rule::StackDepth, "a filter must leave only its verdict on the stack");
        }
        // The handler sees what the filter did to the variables.
        let handler = self.index_at(instruction.next)?;
        let exception = Kind::Object(self.subject.method.system().object()).into();
        self.reach(handler, &State { stack: smallvec![exception], ..self.state.clone() })
    }

    fn check_return(&mut self) -> Step {
        if self.innermost_role().is_some() {
            return self.invalid(Rule::Region, "`ret` cannot exit a try block, handler or filter");
        }
        if !self.state.this_is_initialized {
            self.unverifiable(
                Rule::Construction,
                "the constructor returns before a base or sibling constructor has run",
            );
        }
        if !self.signature.ret.is_void() {
            let value = self.pop_into(self.signature.ret)?;
            self.check_returned(value);
        }
        if !self.state.stack.is_empty() {
            return self.invalid(Rule::StackDepth, "values are left on the stack at `ret`");
        }
        Ok(())
    }

    fn check_prefix(&mut self, prefix: Instruction<'a>) -> Step {
        use Opcode::*;
        let following = self.instructions[self.index + 1..].iter().map(|instruction| instruction.opcode);
        let Some(modified) = following.clone().find(|opcode| opcode.flow() != Flow::Prefix) else {
            return self.invalid(Rule::Prefix, "the method ends in a prefix");
        };
        let name = modified.name();
        let reaches_memory = name.starts_with("ldind")
            || name.starts_with("stind")
            || matches!(modified, Ldfld | Stfld | Ldobj | Stobj | Initblk | Cpblk);
        let fits = match prefix.opcode {
            Constrained => matches!(modified, Callvirt | Call | Ldftn),
            Tail => matches!(modified, Call | Callvirt | Calli),
            Readonly => matches!(modified, Ldelema | Call),
            Volatile => reaches_memory || matches!(modified, Ldsfld | Stsfld),
            Unaligned => reaches_memory && matches!(prefix.operand, Operand::I32(1 | 2 | 4)),
            _ => true,
        };
        if !fits || following.take_while(|opcode| opcode.flow() == Flow::Prefix).any(|opcode| opcode == prefix.opcode) {
            return self.invalid(Rule::Prefix, format_args!("`{}` cannot modify this `{name}`", prefix.opcode.name()));
        }
        match prefix.opcode {
            Constrained => self.prefixes.constrained = Some(self.type_operand()?),
            Tail => self.prefixes.tail = true,
            Readonly => self.prefixes.read_only = true,
            No => self.unverifiable(Rule::Prefix, "`no.` skips a check"),
            _ => {}
        }
        Ok(())
    }

    /// An object reference; None stands for null.
    pub fn pop_object(&mut self) -> Step<Option<cilica_types::Type>> {
        match self.pop()?.kind {
            Kind::Null => Ok(None),
            Kind::Object(ty) => Ok(Some(ty)),
            Kind::Value(ty) if is_parameter(ty) => {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::OperandType,
                    "a type parameter must be boxed first",
                    ty,
                    "an object",
                );
                Ok(None)
            }
            kind => self.wrong_operand(kind, "an object"),
        }
    }
}
