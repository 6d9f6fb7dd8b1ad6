//! Branches with their counters, traps, and the places where a thread can be stopped.

use cilica_abi::cell::link_table;
use cilica_abi::thread::{Helper, STOPS, Stub, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Comparison, Condition, List, OpIndex, Operand, Slot};
use cilica_jit_machine::Width::W32;
use cilica_jit_machine::{Mem, Verdict};

use crate::backend::Backend;
use crate::emitter::Emitter;

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn jump(&mut self, target: OpIndex) {
        if target.0 != self.current.0 + 1 {
            self.asm.jump(self.label(target));
        }
    }

    pub(crate) fn branch(&mut self, test: Comparison, target: OpIndex) {
        let holds = A::test(self, test);
        if !self.options.instrument {
            return self.asm.jump_if(holds, self.label(target));
        }
        let taken = Mem::at(A::SPARE, self.profile_offset(self.site));
        self.load_link_table(A::SPARE);
        let fails = self.asm.skip_if(holds.negated());
        self.asm.count(taken);
        self.asm.jump(self.label(target));
        self.asm.land(fails);
        self.asm.count(taken.offset(link_table::PROFILE_WORD_BYTES as i32));
    }

    pub(crate) fn switch(&mut self, value: Slot, targets: List) {
        self.read(A::SPARE, Operand::Slot(value), Scalar::I32);
        self.asm.mov_immediate(A::INDEX, targets.len.into());
        if self.options.instrument {
            // Every value past the targets becomes the number of the default's counter.
            let is_past = self.asm.compare(Condition::Above, W32, A::SPARE, A::INDEX);
            self.asm.replace_if(is_past, W32, A::SPARE, A::INDEX);
            self.load_link_table(A::SCRATCH);
            self.asm.count(Mem::indexed(
                A::SCRATCH,
                A::SPARE,
                link_table::PROFILE_WORD_BYTES as u8,
                self.profile_offset(self.site),
            ));
        }
        let is_default = self.asm.compare(Condition::AboveOrEqual, W32, A::SPARE, A::INDEX);
        let default = self.asm.skip_if(is_default);
        let table = self.asm.label();
        self.jump_tables.push((table, targets));
        self.asm.jump_through_table(table, A::SPARE);
        self.asm.land(default);
    }

    pub(crate) fn trap_if(&mut self, flag: A::Flag, trap: Trap) {
        let fine = self.asm.skip_if(flag.negated());
        self.asm.trap(trap);
        self.asm.land(fine);
    }

    pub(crate) fn loop_head(&mut self) {
        if self.options.count {
            self.load_link_table(A::CELL);
        }
        self.tick(Mem::at(A::CELL, link_table::LOOP_COUNTDOWN as i32), Stub::LoopTick);
    }

    /// Calls the stub when the countdown runs out or the thread must stop.
    pub(crate) fn tick(&mut self, countdown: Mem, stub: Stub) {
        if !self.options.count {
            return self.poll(stub);
        }
        let is_hot = self.asm.count_down(countdown);
        let hot = self.asm.skip_if(is_hot);
        let stop = self.asm.test_poll();
        let done = self.asm.skip_if(stop.negated());
        self.asm.land(hot);
        self.asm.call_stub(stub);
        self.asm.land(done);
    }

    pub(crate) fn stop_point(&mut self, flag: u16) {
        self.asm.load_scalar(Scalar::U8, A::SPARE, A::thread(STOPS + u32::from(flag)));
        let is_clear = self.asm.test_null(A::SPARE);
        let clear = self.asm.skip_if(is_clear);
        self.asm.call_helper(Helper::StopPoint);
        self.asm.land(clear);
    }

    pub(crate) fn poll(&mut self, stub: Stub) {
        let stop = self.asm.test_poll();
        let done = self.asm.skip_if(stop.negated());
        self.asm.call_stub(stub);
        self.asm.land(done);
    }
}
