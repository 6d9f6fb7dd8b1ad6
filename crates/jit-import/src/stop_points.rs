//! Debug code: where it lets a debugger stop, and where that finds its variables.
//!
//! No PDB is read. Compilers put sequence points only where the stack is empty, at the start of a handler, around a
//! `nop` and after a call, so all of those are stop points. So is every way out of the frame but an exception.

use cilica_abi::stops::stop_flag;
use cilica_jit_api::facts::ClauseKind;
use cilica_jit_api::slot_ir::Op;
use cilica_metadata::{Flow, Opcode};

use crate::importer::{Importer, Result};

impl Importer<'_> {
    /// `previous` is absent at the start of a block.
    pub fn mark_stop_point(&mut self, method_row: u32, previous: Option<Opcode>, opcode: Opcode) {
        let is_stop = match previous.map(|previous| (previous, previous.flow())) {
            Some((_, Flow::Prefix)) => false,
            None | Some((Opcode::Nop, _) | (_, Flow::Call)) => true,
            _ => self.stack.is_empty() || matches!(opcode, Opcode::Nop | Opcode::Tail) || opcode.flow() == Flow::Return,
        };
        if is_stop {
            self.emit(Op::StopPoint { flag: stop_flag(method_row, self.origin.il_offset) });
        }
    }

    /// The locals take the slots that follow the parameters', in order. A filter's frame sees them all.
    pub fn lay_out_for_debugger(&mut self) -> Result<()> {
        self.declare_locals()?;
        if self.definition.clauses.iter().any(|clause| matches!(clause.kind, ClauseKind::Filter { .. })) {
            for info in &mut self.body.slots {
                (info.exposed, info.shared_with_filter) = (true, true);
            }
        }
        Ok(())
    }
}
