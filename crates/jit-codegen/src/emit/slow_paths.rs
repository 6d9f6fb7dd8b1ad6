//! Calls of stubs, which go after all the blocks. Stubs keep every allocatable register, so a slow
//! path sees its instruction's operands just where they were.

use cilica_abi::convention::{CELL, Register, SCRATCH};
use cilica_abi::thread::{Stub, Trap};
use cilica_jit_ssa::{Exit, SiteId};
use cilica_jit_x64::Width::W64;
use cilica_jit_x64::{Flag, Label};
use hashbrown::HashMap;

use super::Emitter;
use crate::machine::{Address, Arg, Base, Instruction, Source};

#[derive(Clone, Copy)]
pub(super) enum SlowPath {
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

impl Emitter<'_> {
    /// The path's start, and a label to bind where it comes back.
    pub(super) fn slow_path(&mut self, path: SlowPath) -> (Label, Label) {
        let (start, back) = (self.code.label(), self.code.label());
        self.slow_paths.pending.push((path, self.instruction, start, back));
        (start, back)
    }

    pub(super) fn exit_label(&mut self, exit: Exit) -> Label {
        let safepoint = &self.machine.safepoints[self.instruction.safepoint.expect("an exit has a site") as usize];
        let (Exit::Trap(trap), None) = (exit, safepoint.state) else { return self.slow_path(SlowPath::Exit(exit)).0 };
        if let Some(&label) = self.slow_paths.traps.get(&(safepoint.site, trap)) {
            return label;
        }
        let label = self.slow_path(SlowPath::Exit(exit)).0;
        self.slow_paths.traps.insert((safepoint.site, trap), label);
        label
    }

    pub(super) fn exit(&mut self, exit: Exit) {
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

    pub(super) fn poll(&mut self) {
        let (slow, done) = self.slow_path(SlowPath::Poll);
        let stop = self.code.test_poll();
        self.code.jump_if(stop, slow);
        self.code.bind(done);
    }

    pub(super) fn bind_word(&mut self, to: Register, word: u64) {
        let (slow, done) = self.slow_path(SlowPath::Bind { to, word });
        let place = self.memory_at(Address::new(Base::Absolute(word as i64), 0));
        self.code.mov(W64, to, place);
        self.code.test(W64, to, to);
        self.code.jump_if(Flag::Equal, slow);
        self.code.bind(done);
    }

    pub(super) fn emit_slow_paths(&mut self) {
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
                    self.load_scratch(CELL, handle);
                    self.load_scratch(SCRATCH, length.unwrap_or(Source::Constant(0)));
                    self.call_safepoint_stub(Stub::Allocate);
                    self.code.mov(W64, self.register(to), CELL);
                }
                SlowPath::Barrier(address) => {
                    self.load_address(W64, SCRATCH, address);
                    self.code.call_stub(Stub::WriteBarrier);
                }
                SlowPath::Bind { to, word } => {
                    self.code.mov_immediate(CELL, word as i64);
                    self.call_safepoint_stub(Stub::BindWord);
                    self.code.mov(W64, to, CELL);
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
