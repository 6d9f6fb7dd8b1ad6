//! Branches with their counters, traps, and the places where a thread can be stopped.

use cilica_abi::cell::link_table;
use cilica_abi::convention::{CELL, Register, SCRATCH};
use cilica_abi::thread::{Helper, STOPS, Stub, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Comparison, List, OpIndex, Operand, Slot};
use cilica_jit_x64::Width::{W8, W32, W64};
use cilica_jit_x64::{Alu, Flag, Mem, Unary};

use crate::emitter::Emitter;

const RAX: Register = Register::RAX;
const RCX: Register = Register::RCX;

impl Emitter<'_> {
    pub(crate) fn jump(&mut self, target: OpIndex) {
        if target.0 != self.current.0 + 1 {
            self.asm.jump(self.label(target));
        }
    }

    pub(crate) fn branch(&mut self, test: Comparison, target: OpIndex) {
        let holds = self.compare(test);
        if !self.options.instrument {
            return self.asm.jump_if(holds, self.label(target));
        }
        let taken = Mem::at(RAX, self.profile_offset(self.site));
        self.load_link_table(RAX);
        let fails = self.asm.skip_if(holds.negated());
        self.count(taken);
        self.asm.jump(self.label(target));
        self.asm.land(fails);
        self.count(taken.offset(link_table::PROFILE_WORD_BYTES as i32));
    }

    pub(crate) fn switch(&mut self, value: Slot, targets: List) {
        self.read(RAX, Operand::Slot(value), Scalar::I32);
        self.asm.mov_immediate(RCX, targets.len.into());
        if self.options.instrument {
            // Every value past the targets becomes the number of the default's counter.
            self.asm.alu(Alu::Compare, W32, RAX, RCX);
            self.asm.move_if(Flag::Above, W32, RAX, RCX);
            self.load_link_table(SCRATCH);
            self.count(Mem::indexed(
                SCRATCH,
                RAX,
                link_table::PROFILE_WORD_BYTES as u8,
                self.profile_offset(self.site),
            ));
        }
        self.asm.alu(Alu::Compare, W32, RAX, RCX);
        let default = self.asm.skip_if(Flag::AboveOrEqual);
        let table = self.asm.label();
        self.jump_tables.push((table, targets));
        self.asm.jump_through_table(table, RAX);
        self.asm.land(default);
    }

    pub(crate) fn trap_if(&mut self, flag: Flag, trap: Trap) {
        let fine = self.asm.skip_if(flag.negated());
        self.asm.trap(trap);
        self.asm.land(fine);
    }

    pub(crate) fn loop_head(&mut self) {
        if self.options.count {
            self.load_link_table(CELL);
        }
        self.tick(Mem::at(CELL, link_table::LOOP_COUNTDOWN as i32), Stub::LoopTick);
    }

    /// Calls the stub when the countdown runs out or the thread must stop.
    pub(crate) fn tick(&mut self, countdown: Mem, stub: Stub) {
        if !self.options.count {
            return self.poll(stub);
        }
        self.asm.unary(Unary::Decrement, W32, countdown);
        let hot = self.asm.skip_if(Flag::Sign);
        let stop = self.asm.test_poll();
        let done = self.asm.skip_if(stop.negated());
        self.asm.land(hot);
        self.asm.call_stub(stub);
        self.asm.land(done);
    }

    pub(crate) fn stop_point(&mut self, flag: u16) {
        self.asm.alu_immediate(Alu::Compare, W8, Mem::thread(STOPS + u32::from(flag)), 0);
        let clear = self.asm.skip_if(Flag::Equal);
        self.asm.mov(W64, CELL, Mem::thread(Helper::StopPoint.offset()));
        self.asm.call_cell();
        self.asm.land(clear);
    }

    pub(crate) fn poll(&mut self, stub: Stub) {
        let stop = self.asm.test_poll();
        let done = self.asm.skip_if(stop.negated());
        self.asm.call_stub(stub);
        self.asm.land(done);
    }
}
