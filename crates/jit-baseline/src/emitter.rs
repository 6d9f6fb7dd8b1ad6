//! The pass over the operations, and the link table that their code shares.

use cilica_abi::cell::{FRAME_LINK_TABLE, link_table};
use cilica_abi::convention::Register;
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::profile::{FIRST_SITE_WORD, site_words};
use cilica_jit_api::slot_ir::{Body, Callee, List, Op, OpIndex, RegionIndex, SymbolIndex};
use cilica_jit_machine::Width::W64;
use cilica_jit_machine::{Label, Mem, Verdict};

use crate::backend::Backend;
use crate::frame::Frame;

pub(crate) struct Emitter<'a, A> {
    pub body: &'a Body,
    pub options: BaselineOptions,
    /// Where the prologue counts, with the link table in the cell register.
    pub call_countdown: Mem,
    pub asm: A,
    pub frame: Frame,
    /// The space that the method's own stack arguments take.
    pub incoming_bytes: u32,
    pub current: OpIndex,
    /// The first profile word of the current operation.
    pub site: u32,
    profile_words: u32,
    /// See [`BaselineCode::callees`].
    callees: u128,
    /// One for each operation that is a branch target.
    labels: Vec<Option<Label>>,
    /// They follow the last operation.
    pub jump_tables: Vec<(Label, List)>,
    pub call_returns: Vec<(OpIndex, u32)>,
}

fn bit(symbol: SymbolIndex) -> u128 {
    1u128.checked_shl(symbol.0).unwrap_or(0)
}

fn region_changes(body: &Body) -> Vec<(OpIndex, Option<RegionIndex>)> {
    let mut current = None;
    let regions = (0..).map(OpIndex).zip(body.origins.iter().map(|origin| origin.region));
    regions.filter(|&(_, region)| std::mem::replace(&mut current, region) != region).collect()
}

impl<'a, A: Backend> Emitter<'a, A> {
    pub fn new(body: &'a Body, options: BaselineOptions, reach: u32) -> Self {
        // Generous, so that the buffer rarely grows.
        let mut asm = A::for_baseline(128 + 32 * body.ops.len(), reach);
        let mut labels = vec![None; body.ops.len()];
        let (mut calls, mut profile_words) = (0, FIRST_SITE_WORD);
        let (mut called, mut tested) = (0, 0);
        let branch_targets = body.ops.iter().filter_map(|op| {
            profile_words += site_words(op);
            calls += usize::from(matches!(op, Op::Call { .. }));
            match *op {
                Op::Jump { target } | Op::Branch { target, .. } => return Some(target),
                Op::Call { callee: Callee::Direct(symbol) | Callee::Dispatch(symbol), .. } => called |= bit(symbol),
                Op::Link { symbol, .. }
                | Op::TailCall { callee: Callee::Direct(symbol) | Callee::Dispatch(symbol), .. } => {
                    tested |= bit(symbol)
                }
                _ => {}
            }
            None
        });
        for target in branch_targets.chain(body.switch_targets.iter().copied()) {
            labels[target.index()].get_or_insert_with(|| asm.label());
        }
        Self {
            body,
            options,
            call_countdown: Mem::at(A::CELL, link_table::CALL_COUNTDOWN as i32),
            asm,
            frame: Frame::new(body),
            incoming_bytes: 0,
            current: OpIndex(0),
            site: FIRST_SITE_WORD,
            profile_words,
            callees: called & !tested,
            labels,
            jump_tables: Vec::new(),
            call_returns: Vec::with_capacity(calls),
        }
    }

    /// Fails as [`MacroAssembler::complete`](cilica_jit_machine::MacroAssembler::complete) does.
    pub fn run(mut self) -> Result<BaselineCode, u32> {
        let body = self.body;
        self.prologue();
        let mut op_starts = Vec::with_capacity(body.ops.len());
        for (index, op) in body.ops.iter().enumerate() {
            op_starts.push(self.asm.offset());
            if let Some(label) = self.labels[index] {
                self.asm.bind(label);
            }
            self.current = OpIndex(index as u32);
            self.operation(op);
            self.site += site_words(op);
        }
        // The return address of a last call must still lie within the method.
        self.asm.breakpoint();
        for (table, targets) in std::mem::take(&mut self.jump_tables) {
            self.asm.bind(table);
            for &target in &body.switch_targets[targets.range()] {
                self.asm.table_entry(table, self.label(target));
            }
        }
        Ok(BaselineCode {
            callees: self.callees,
            target: body.target,
            code: self.asm.complete()?.code,
            frame_size: self.frame.size,
            outgoing_bytes: self.frame.outgoing_bytes,
            roots: self.frame.roots,
            slots: self.frame.slots,
            op_starts,
            call_returns: self.call_returns,
            il_offsets: body.origins.iter().map(|origin| origin.il_offset).collect(),
            region_changes: region_changes(body),
            regions: body.regions.clone(),
            symbols: body.symbols.clone(),
            profile_words: if self.options.instrument { self.site } else { 0 },
        })
    }

    fn operation(&mut self, op: &Op) {
        match *op {
            Op::Move { to, from } => self.move_slot(to, from),
            Op::Const { to, bits } => self.constant(to, bits),
            Op::Zero { to } => {
                let place = self.slot(to);
                self.zero(place, self.size(to));
            }
            Op::AddressOf { to, slot, offset } => {
                self.address_of(A::SPARE, slot, offset);
                self.write(to, A::SPARE);
            }
            Op::Link { to, symbol } => {
                self.bind(symbol);
                self.write(to, A::CELL);
            }
            Op::InitializeClass { symbol } => self.bind(symbol),
            Op::ThreadContext { to } => self.write(to, A::ABI.thread),

            Op::Binary { op, ty, to, left, right } => A::binary(self, op, ty, to, left, right),
            Op::Unary { op, ty, to, from } => A::unary(self, op, ty, to, from),
            Op::FusedMultiplyAdd { to, left, right, addend } => A::fused_multiply_add(self, to, left, right, addend),
            Op::Vector { op, to, operands, count } => self.vector(op, to, &operands[..count.into()]),
            Op::Convert { conversion, to, from } => self.convert(conversion, to, from),
            Op::Compare { to, test } => {
                let flag = A::test(self, test);
                self.asm.set(flag, A::SPARE);
                self.write(to, A::SPARE);
            }
            Op::TrapIf { test, trap } => {
                let flag = A::test(self, test);
                self.trap_if(flag, trap);
            }
            Op::NullCheck { pointer } => {
                self.read_pointer(A::SPARE, pointer);
                self.asm.touch_at(Mem::at(A::SPARE, 0));
            }

            Op::Load { ty, to, from, access } => self.load(ty, to, from, access),
            Op::Store { ty, to, value, access } => self.store(ty, to, value, access),
            Op::Atomic { op, ty, to, address, value } => self.atomic(op, ty, to, address, value),
            Op::Fence { full: true } => self.asm.fence(),
            Op::Fence { full: false } => self.asm.release_fence(),
            // Every slot stays alive until the method returns.
            Op::KeepAlive { .. } => {}
            Op::TypeOf { to, object } => self.type_of(to, object),
            Op::Length { to, array } => self.length(to, array),
            Op::ElementAddress { to, array, index, first, stride } => {
                self.element_address(to, array, index, first, stride);
            }
            Op::CheckArrayStore { array, value, .. } => self.check_array_store(array, value),

            Op::NewObject { to, ty } => self.new_object(to, ty),
            Op::NewArray { to, ty, length } => self.new_array(to, ty, length),
            Op::Cast { to, object, ty, throws } => self.cast(to, object, ty, throws),
            Op::CheckUnbox { object, ty } => self.check_unbox(object, ty),
            Op::StackAllocate { to, size, zeroed } => {
                self.read(A::SPARE, size, Scalar::I64);
                self.asm.stack_allocate(A::SPARE, A::SPARE, zeroed, self.frame.outgoing_bytes);
                self.write(to, A::SPARE);
            }

            Op::Call { to, callee, arguments } => self.call(to, callee, arguments),
            Op::TailCall { callee, arguments } => self.tail_call(callee, arguments),

            Op::LoopHead { .. } => self.loop_head(),
            Op::Poll => self.poll(Stub::Poll),
            Op::StopPoint { flag } => self.stop_point(flag),
            Op::Jump { target } => self.jump(target),
            Op::Branch { test, target } => self.branch(test, target),
            Op::Switch { value, targets } => self.switch(value, targets),
            Op::Return { value } => self.return_value(value.zip(self.body.result)),
            Op::EndFilter { verdict } => self.end_filter(verdict),
            Op::Trap { trap } => self.asm.trap(trap),
        }
    }

    pub fn label(&self, target: OpIndex) -> Label {
        self.labels[target.index()].expect("every branch target has a label")
    }

    pub fn load_link_table(&mut self, to: Register) {
        self.asm.load_word(to, A::frame(FRAME_LINK_TABLE));
    }

    /// Puts the symbol's value in the cell register, or for a callee, a cell that leads to it. This is a safepoint.
    pub fn bind(&mut self, symbol: SymbolIndex) {
        self.load_link_table(A::CELL);
        let word = Mem::at(A::CELL, link_table::symbol(symbol.0) as i32);
        // Whatever else a symbol stands for is reached through its value, and so read after it.
        if matches!(self.body.symbols[symbol.index()], Symbol::ClassInitialized(_)) {
            self.asm.load_acquire(Scalar::I64, A::CELL, word);
        } else {
            self.asm.load_word(A::CELL, word);
        }
        if self.callees & bit(symbol) != 0 {
            return;
        }
        let is_unbound = self.asm.test_null(A::CELL);
        let bound = self.asm.skip_if(is_unbound.negated());
        self.asm.raise_from_zero(A::CELL, symbol.0);
        self.asm.call_stub(Stub::BindSlot);
        self.asm.land(bound);
    }

    /// Where a profile word lies in the link table.
    pub fn profile_offset(&self, word: u32) -> i32 {
        link_table::profile_word(self.profile_words, word)
    }

    /// Counts the word at `value` in the current operation's value profile. Changes the cell register and the scratch register.
    pub fn record_value(&mut self, value: Mem) {
        self.asm.load_word(A::CELL, value);
        self.load_link_table(A::SCRATCH);
        self.asm.lea(W64, A::SCRATCH, Mem::at(A::SCRATCH, self.profile_offset(self.site)));
        self.asm.call_stub(Stub::RecordValue);
    }
}
