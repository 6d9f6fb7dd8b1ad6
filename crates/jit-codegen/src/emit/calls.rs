//! Prologues, epilogues and calls.

use cilica_abi::cell;
use cilica_abi::convention::{CELL, Register, SCRATCH};
use cilica_abi::thread::Stub;

use cilica_jit_x64::Width::W64;
use cilica_jit_x64::{Alu, Flag, Mem};

use super::Emitter;
use crate::machine::{Call, FLOAT_SCRATCH, Made, Source, Target};

/// With more roots than this, a loop zeroes all the memory between the first and the last.
const MAX_ROOTS_ZEROED_IN_LINE: usize = 48;

impl Emitter<'_> {
    pub(super) fn prologue(&mut self) {
        self.code.enter_frame();
        self.frame.saved_registers.iter().for_each(|&(register, _)| self.code.push(register));
        self.code.reserve_stack(self.frame.reserved_bytes);
        self.zero_frame_roots();
    }

    fn zero_frame_roots(&mut self) {
        let mut roots = &self.frame.roots[..];
        if roots.len() > 1 {
            self.code.zero(FLOAT_SCRATCH);
        }
        if let [(first, _), .., (last, _)] = *roots
            && roots.len() > MAX_ROOTS_ZEROED_IN_LINE
        {
            let bytes = (last + 8 - first) & !15;
            self.code.mov_immediate(SCRATCH, (-bytes).into());
            let again = self.code.mark();
            self.code.store_vector(Mem::indexed(Register::RBP, SCRATCH, 1, first + bytes), FLOAT_SCRATCH);
            self.code.alu_immediate(Alu::Add, W64, SCRATCH, 16);
            self.code.jump_if(Flag::NotEqual, again);
            roots = &roots[roots.len() - 1..];
        }
        while let Some(&(offset, _)) = roots.split_off_first() {
            if roots.first().is_some_and(|&(next, _)| next == offset + 8) {
                self.code.store_vector(Mem::frame(offset), FLOAT_SCRATCH);
                roots = &roots[1..];
            } else {
                self.code.store_immediate(W64, Mem::frame(offset), 0);
            }
        }
    }

    pub(super) fn epilogue(&mut self) {
        let frame = self.frame;
        if !frame.covers(self.block) {
            return;
        }
        if frame.grows {
            self.code.lea(W64, Register::RSP, Mem::frame(-8 * frame.saved_registers.len() as i32));
        } else if frame.reserved_bytes > 0 {
            self.code.alu_immediate(Alu::Add, W64, Register::RSP, frame.reserved_bytes as i32);
        }
        frame.saved_registers.iter().rev().for_each(|&(register, _)| self.code.pop(register));
        self.code.pop(Register::RBP);
    }

    pub(super) fn call(&mut self, call: &Call) {
        self.prepare(call);
        match call.target {
            Target::Itself => self.code.call_label(self.labels[0]),
            Target::Cell(_) | Target::Helper(_) => self.code.call_cell(),
            Target::Native { float_arguments, transition, .. } => {
                self.code.mov_immediate(Register::RAX, float_arguments.into());
                if transition {
                    let record = Mem::at(Register::RSP, call.stack_bytes as i32);
                    let shown = self.registers_for_stack_walks();
                    let returned = self.code.call_native(record, &shown);
                    self.code.bind(returned);
                    self.record_return(None);
                    return self.code.return_from_native(record, &shown);
                }
                self.code.call(CELL);
            }
        }
        self.record_return(None);
    }

    pub(super) fn tail_call(&mut self, call: &Call) {
        self.prepare(call);
        if call.stack_bytes == 0 && self.function.replacement_inputs.is_none() {
            self.epilogue();
            return self.code.jump_to(Mem::at(CELL, cell::CODE as i32));
        }
        for &(register, offset) in &self.frame.saved_registers {
            self.code.mov(W64, register, Mem::frame(offset));
        }
        self.code.mov_immediate(SCRATCH, call.stack_bytes.into());
        self.code.mov_immediate(Register::RAX, self.machine.incoming_bytes.into());
        self.code.jump_to(Mem::thread(Stub::TailCall.offset()));
    }

    /// The target comes first, since it may be in the register of an argument that is made here.
    fn prepare(&mut self, call: &Call) {
        match call.target {
            Target::Cell(target) | Target::Native { address: target, .. } => self.load_scratch(CELL, target),
            Target::Helper(helper) => self.code.mov(W64, CELL, Mem::thread(helper.offset())),
            Target::Itself => {}
        }
        self.leave_vector_code(call.passes_long_vectors);
        for &(register, made) in &call.made {
            match made {
                Made::Constant(scalar, bits) => self.constant(scalar, register, bits),
                Made::Address(address) => self.load_address(W64, register, address),
            }
        }
    }

    /// On some processors, native code is slow while the registers' upper halves are in use.
    pub(super) fn leave_vector_code(&mut self, passes_long_vectors: bool) {
        if self.machine.has_long_vectors && !passes_long_vectors {
            self.code.zero_upper_lanes();
        }
    }

    pub(super) fn load_scratch(&mut self, to: Register, from: Source) {
        if let Source::Constant(value) = from {
            return self.code.mov_immediate(to, value);
        }
        let from = self.register_or_memory(from);
        self.code.mov(W64, to, from);
    }
}
