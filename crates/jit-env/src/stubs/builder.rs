//! Writes a stub's IL.

use cilica_jit_api::facts::CallSite;
use cilica_metadata::{Clause, ClauseKind, Opcode};
use cilica_types::{Field, Local, Member, Method, Signature, Type};

use super::marshal::Block;
use super::{Referent, SyntheticBody};

#[derive(Default)]
pub(super) struct Builder {
    body: SyntheticBody,
}

/// A forward branch that waits for its target.
#[must_use]
pub(super) struct Pending(usize);

impl Builder {
    pub fn op(&mut self, opcode: Opcode) -> &mut Self {
        let [escape, code] = opcode.code().to_be_bytes();
        self.body.il.extend((escape != 0).then_some(escape).into_iter().chain([code]));
        self
    }

    fn with_operand(&mut self, opcode: Opcode, operand: &[u8]) -> &mut Self {
        self.op(opcode).body.il.extend_from_slice(operand);
        self
    }

    /// `ldarg`, `stloc` and their kin, in the long form.
    pub fn variable(&mut self, opcode: Opcode, index: usize) -> &mut Self {
        self.with_operand(opcode, &(index as u16).to_le_bytes())
    }

    pub fn argument(&mut self, index: usize) -> &mut Self {
        self.variable(Opcode::Ldarg, index)
    }

    pub fn arguments(&mut self, indices: std::ops::Range<usize>) -> &mut Self {
        indices.fold(self, Self::argument)
    }

    pub fn constant(&mut self, value: i32) -> &mut Self {
        self.with_operand(Opcode::LdcI4, &value.to_le_bytes())
    }

    /// The stub is then good for this process alone.
    pub fn address(&mut self, address: usize) -> &mut Self {
        self.with_operand(Opcode::LdcI8, &address.to_le_bytes()).op(Opcode::ConvI)
    }

    pub fn token(&mut self, opcode: Opcode, referent: Referent) -> &mut Self {
        let token = self.body.tokens.len() as u32;
        self.body.tokens.insert(token, referent);
        self.with_operand(opcode, &token.to_le_bytes())
    }

    pub fn typed(&mut self, opcode: Opcode, ty: Type) -> &mut Self {
        self.token(opcode, Referent::Member(Member::Type(ty)))
    }

    pub fn field(&mut self, opcode: Opcode, field: Field) -> &mut Self {
        self.token(opcode, Referent::Member(Member::Field(field)))
    }

    pub fn method(&mut self, opcode: Opcode, method: Method) -> &mut Self {
        self.token(opcode, Referent::Member(Member::Method(method)))
    }

    pub fn call(&mut self, method: Method) -> &mut Self {
        self.method(Opcode::Call, method)
    }

    pub fn call_indirect(&mut self, signature: Signature) -> &mut Self {
        self.token(Opcode::Calli, Referent::Signature(signature))
    }

    pub fn local(&mut self, ty: Type, is_pinned: bool) -> usize {
        self.body.locals.push(Local { ty, is_pinned });
        self.body.locals.len() - 1
    }

    /// A stub has one such call, so it needs no token.
    pub fn call_native(&mut self, site: CallSite) -> &mut Self {
        self.body.native.call = Some(site);
        self.with_operand(Opcode::Calli, &[0; 4])
    }

    /// A local of native bytes. `placeholder` only fills its place among the typed locals.
    pub fn block(&mut self, block: Block, placeholder: Type) -> usize {
        let index = self.local(placeholder, false);
        self.body.native.blocks.push((index, block));
        index
    }

    /// Ends the handler that follows `leave`, the last instruction of a `try` block from `start`. If the handler is
    /// empty, takes the `leave` back.
    pub fn end_finally(&mut self, start: usize, leave: Pending) {
        let handler = leave.0;
        if self.here() == handler {
            return self.body.il.truncate(handler - 5);
        }
        let end = self.op(Opcode::Endfinally).arrive(leave).here();
        let [try_offset, try_length, handler_offset, handler_length] =
            [start, handler - start, handler, end - handler].map(|value| value as u32);
        let kind = ClauseKind::Finally;
        self.body.clauses.push(Clause { kind, try_offset, try_length, handler_offset, handler_length });
    }

    pub fn here(&self) -> usize {
        self.body.il.len()
    }

    pub fn branch_back(&mut self, opcode: Opcode, target: usize) -> &mut Self {
        let distance = target as i32 - (self.here() + 5) as i32;
        self.with_operand(opcode, &distance.to_le_bytes())
    }

    pub fn branch(&mut self, opcode: Opcode) -> Pending {
        Pending(self.with_operand(opcode, &[0; 4]).here())
    }

    pub fn arrive(&mut self, Pending(end): Pending) -> &mut Self {
        let distance = (self.here() - end) as u32;
        self.body.il[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        self
    }

    /// Returns what is on the stack.
    pub fn finish(&mut self) -> SyntheticBody {
        self.op(Opcode::Ret);
        // No instruction pushes more than one value.
        SyntheticBody { max_stack: self.here() as u32, zeroes_locals: true, ..std::mem::take(&mut self.body) }
    }
}
