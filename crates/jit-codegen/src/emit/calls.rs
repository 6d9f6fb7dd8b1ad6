//! Prologues, epilogues and calls.

use cilica_abi::convention::Register;
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar;
use cilica_jit_machine::Mem;
use cilica_jit_machine::Width::W64;

use super::Emitter;
use crate::backend::Backend;
use crate::machine::{Call, Made, Source, Target};

/// With more roots than this, a loop zeroes all the memory between the first and the last.
const MAX_ROOTS_ZEROED_IN_LINE: usize = 48;

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn prologue(&mut self) {
        self.code.open_frame(self.frame);
        self.zero_frame_roots();
    }

    fn zero_frame_roots(&mut self) {
        let mut roots = &self.frame.roots[..];
        if roots.len() > 1 {
            self.code.zero(A::FLOAT_SCRATCH);
        }
        if let [(first, _), .., (last, _)] = *roots
            && roots.len() > MAX_ROOTS_ZEROED_IN_LINE
        {
            let bytes = (last + 8 - first) & !15;
            self.code.mov_immediate(A::SCRATCH, (-bytes).into());
            let again = self.code.mark();
            self.code.store_scalar(
                Scalar::V128,
                Mem::indexed(A::ABI.frame, A::SCRATCH, 1, first + bytes),
                A::FLOAT_SCRATCH,
            );
            let has_more = self.code.step_towards_zero(A::SCRATCH, 16);
            self.code.jump_if(has_more, again);
            roots = &roots[roots.len() - 1..];
        }
        while let Some(&(offset, _)) = roots.split_off_first() {
            if roots.first().is_some_and(|&(next, _)| next == offset + 8) {
                self.code.store_scalar(Scalar::V128, A::frame(offset), A::FLOAT_SCRATCH);
                roots = &roots[1..];
            } else {
                self.code.store_immediate(W64, A::frame(offset), 0);
            }
        }
    }

    pub(crate) fn epilogue(&mut self) {
        if self.frame.covers(self.block) {
            self.code.close_frame(self.frame);
        }
    }

    pub(crate) fn call(&mut self, call: &Call) {
        self.prepare(call);
        match call.target {
            Target::Itself => self.code.call_label(self.labels[0]),
            Target::Cell(_) | Target::Helper(_) => self.code.call_cell(),
            Target::Native { float_arguments, transition, .. } => {
                self.code.count_float_arguments(float_arguments);
                if transition {
                    let record = Mem::at(A::ABI.stack, call.stack_bytes as i32);
                    let shown = self.registers_for_stack_walks();
                    let returned = self.code.call_native(record, &shown);
                    self.code.bind(returned);
                    self.record_return(None);
                    return self.code.return_from_native(record, &shown);
                }
                self.code.call_function();
            }
        }
        self.record_return(None);
    }

    pub(crate) fn tail_call(&mut self, call: &Call) {
        self.prepare(call);
        if call.stack_bytes == 0 && self.function.replacement_inputs.is_none() {
            self.epilogue();
            return self.code.jump_to_cell();
        }
        for &(register, offset) in &self.frame.saved_registers {
            self.code.load_word(register, A::frame(offset));
        }
        self.code.mov_immediate(A::SCRATCH, call.stack_bytes.into());
        self.code.mov_immediate(A::SPARE, self.machine.incoming_bytes.into());
        self.code.jump_to_stub(Stub::TailCall);
    }

    /// The target comes first, since it may be in the register of an argument that is made here.
    fn prepare(&mut self, call: &Call) {
        match call.target {
            Target::Cell(target) | Target::Native { address: target, .. } => self.load_scratch(A::CELL, target),
            Target::Helper(helper) => self.code.load_word(A::CELL, A::thread(helper.offset())),
            Target::Itself => {}
        }
        self.leave_vector_code(call.passes_long_vectors);
        for &(register, made) in &call.made {
            match made {
                Made::Constant(scalar, bits) => self.constant(scalar, register, bits),
                Made::Address(address) => A::load_address(self, W64, register, address),
            }
        }
    }

    pub(crate) fn leave_vector_code(&mut self, passes_long_vectors: bool) {
        if self.machine.has_long_vectors && !passes_long_vectors {
            self.code.leave_long_vectors();
        }
    }

    pub(crate) fn load_scratch(&mut self, to: Register, from: Source) {
        if let Source::Constant(value) = from {
            return self.code.mov_immediate(to, value);
        }
        let from = self.register_or_memory(from);
        self.code.load_word(to, from);
    }
}
