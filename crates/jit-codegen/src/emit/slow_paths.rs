//! Calls of stubs, which go after all the blocks. Stubs keep every allocatable register, so a slow
//! path sees its instruction's operands just where they were.

use cilica_abi::convention::Register;
use cilica_abi::thread::{Stub, Trap};
use cilica_jit_machine::Label;
use cilica_jit_machine::Width::W64;
use cilica_jit_ssa::{Exit, Scalar, SiteId};
use hashbrown::HashMap;

use super::Emitter;
use crate::backend::Backend;
use crate::machine::{Address, Arg, Base, Instruction, Source};

#[derive(Clone, Copy)]
pub(crate) enum SlowPath {
    Exit(Exit),
    Poll,
    Allocate { to: Arg, handle: Source, length: Option<Source> },
    Barrier(Address),
    Bind { to: Register, word: u64 },
}

#[derive(Default)]
pub(super) struct SlowPaths<'a> {
    /// Each with its start, and the place that it goes back to.
    pending: Vec<(SlowPath, &'a Instruction, Label, Label)>,
    /// Without a state, equal traps are one.
    traps: HashMap<(SiteId, Trap), Label>,
}

impl<A: Backend> Emitter<'_, A> {
    /// The path's start, and a label to bind where it comes back.
    pub(crate) fn slow_path(&mut self, path: SlowPath) -> (Label, Label) {
        let (start, back) = (self.code.label(), self.code.label());
        self.slow_paths.pending.push((path, self.instruction, start, back));
        (start, back)
    }

    pub(crate) fn exit_label(&mut self, exit: Exit) -> Label {
        let safepoint = &self.machine.safepoints[self.instruction.safepoint.expect("an exit has a site") as usize];
        let (Exit::Trap(trap), None) = (exit, safepoint.state) else { return self.slow_path(SlowPath::Exit(exit)).0 };
        if let Some(&label) = self.slow_paths.traps.get(&(safepoint.site, trap)) {
            return label;
        }
        let label = self.slow_path(SlowPath::Exit(exit)).0;
        self.slow_paths.traps.insert((safepoint.site, trap), label);
        label
    }

    /// Follows an operation that is checked if its instruction has a safepoint.
    pub(crate) fn check_overflow(&mut self, overflow: A::Flag) {
        if self.instruction.safepoint.is_some() {
            let label = self.exit_label(Exit::Trap(Trap::Overflow));
            self.code.jump_if(overflow, label);
        }
    }

    pub(crate) fn exit(&mut self, exit: Exit) {
        match exit {
            Exit::Trap(trap) => {
                self.code.trap(trap);
                self.record_return(None);
            }
            Exit::Deoptimize(guess) => {
                self.code.call_stub(Stub::Deoptimize);
                self.record_return(Some(guess));
            }
        }
    }

    pub(crate) fn poll(&mut self) {
        let (slow, done) = self.slow_path(SlowPath::Poll);
        let stop = self.code.test_poll();
        self.code.jump_if(stop, slow);
        self.code.bind(done);
    }

    pub(crate) fn bind_word(&mut self, to: Register, word: u64) {
        let (slow, done) = self.slow_path(SlowPath::Bind { to, word });
        let place = self.memory_at(Address::new(Base::Absolute(word as i64), 0));
        // The word may say that a class has been initialized, whose fields are not reached through it.
        self.code.load_acquire(Scalar::I64, to, place);
        let is_unbound = self.code.test_null(to);
        self.code.jump_if(is_unbound, slow);
        self.code.bind(done);
    }

    pub(crate) fn emit_slow_paths(&mut self) {
        for (path, instruction, start, back) in std::mem::take(&mut self.slow_paths.pending) {
            self.instruction = instruction;
            self.code.bind(start);
            self.record_source(instruction.value, true);
            match path {
                SlowPath::Exit(exit) => {
                    self.exit(exit);
                    continue;
                }
                SlowPath::Poll => self.call_safepoint_stub(Stub::Poll),
                SlowPath::Allocate { to, handle, length } => {
                    self.load_scratch(A::CELL, handle);
                    self.load_scratch(A::SCRATCH, length.unwrap_or(Source::Constant(0)));
                    self.call_safepoint_stub(Stub::Allocate);
                    self.code.load_word(self.register(to), A::CELL);
                }
                SlowPath::Barrier(address) => {
                    A::load_address(self, W64, A::SCRATCH, address);
                    self.code.call_stub(Stub::WriteBarrier);
                }
                SlowPath::Bind { to, word } => {
                    self.code.mov_immediate(A::CELL, word as i64);
                    self.call_safepoint_stub(Stub::BindWord);
                    self.code.load_word(to, A::CELL);
                }
            }
            self.code.jump(back);
        }
    }

    fn call_safepoint_stub(&mut self, stub: Stub) {
        self.code.call_stub(stub);
        self.record_return(None);
    }
}
