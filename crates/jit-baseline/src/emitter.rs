//! The pass over the operations, and the link table that their code shares.

use cilica_abi::cell::{FRAME_LINK_TABLE, link_table};
use cilica_abi::convention::{CELL, Register, SCRATCH, THREAD};
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar;
use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::profile::{FIRST_SITE_WORD, site_words};
use cilica_jit_api::slot_ir::{Body, Callee, List, Op, OpIndex, RegionIndex, SymbolIndex};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{Assembler, Flag, Label, Mem, Test, Unary};

use crate::frame::Frame;

const RAX: Register = Register::RAX;

pub(crate) struct Emitter<'a> {
    pub body: &'a Body,
    pub options: BaselineOptions,
    /// Where the prologue counts, with the link table in `r10`.
    pub call_countdown: Mem,
    pub asm: Assembler,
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

impl<'a> Emitter<'a> {
    pub fn new(body: &'a Body, options: BaselineOptions) -> Self {
        // Generous, so that the buffer rarely grows.
        let mut asm = Assembler::direct(128 + 32 * body.ops.len());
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
            call_countdown: Mem::at(CELL, link_table::CALL_COUNTDOWN as i32),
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

    pub fn run(mut self) -> BaselineCode {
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
        BaselineCode {
            callees: self.callees,
            code: self.asm.finish().code,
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
        }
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
                self.address_of(RAX, slot, offset);
                self.write(to, RAX);
            }
            Op::Link { to, symbol } => {
                self.bind(symbol);
                self.write(to, CELL);
            }
            Op::InitializeClass { symbol } => self.bind(symbol),
            Op::ThreadContext { to } => self.write(to, THREAD),

            Op::Binary { op, ty, to, left, right } => self.binary(op, ty, to, left, right),
            Op::Unary { op, ty, to, from } => self.unary(op, ty, to, from),
            Op::FusedMultiplyAdd { to, left, right, addend } => self.fused_multiply_add(to, left, right, addend),
            Op::Vector { op, to, operands, count } => self.vector(op, to, &operands[..count.into()]),
            Op::Convert { conversion, to, from } => self.convert(conversion, to, from),
            Op::Compare { to, test } => {
                let flag = self.compare(test);
                self.asm.set_test(Test::Flag(flag), RAX);
                self.write(to, RAX);
            }
            Op::TrapIf { test, trap } => {
                let flag = self.compare(test);
                self.trap_if(flag, trap);
            }
            Op::NullCheck { pointer } => {
                self.read_pointer(RAX, pointer);
                self.asm.touch(RAX);
            }

            Op::Load { ty, to, from, access: _ } => self.load(ty, to, from),
            Op::Store { ty, to, value, access } => self.store(ty, to, value, access),
            Op::Atomic { op, ty, to, address, value } => self.atomic(op, ty, to, address, value),
            Op::Fence { full: true } => self.asm.fence(),
            // Nothing is reordered here, and every slot stays alive until the method returns.
            Op::Fence { full: false } | Op::KeepAlive { .. } => {}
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
                self.read(RAX, size, Scalar::I64);
                self.asm.stack_allocate(RAX, RAX, zeroed, self.frame.outgoing_bytes);
                self.write(to, RAX);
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
        self.asm.mov(W64, to, Mem::frame(FRAME_LINK_TABLE));
    }

    /// Puts the symbol's value in `r10`, or for a callee, a cell that leads to it. This is a safepoint.
    pub fn bind(&mut self, symbol: SymbolIndex) {
        self.load_link_table(CELL);
        self.asm.mov(W64, CELL, Mem::at(CELL, link_table::symbol(symbol.0) as i32));
        if self.callees & bit(symbol) != 0 {
            return;
        }
        self.asm.test(W64, CELL, CELL);
        let bound = self.asm.skip_if(Flag::NotEqual);
        // The register is zero, so one byte is enough for most numbers.
        match u8::try_from(symbol.0) {
            Ok(0) => {}
            Ok(number) => self.asm.mov_low_byte(CELL, number),
            Err(_) => self.asm.mov_immediate(CELL, symbol.0.into()),
        }
        self.asm.call_stub(Stub::BindSlot);
        self.asm.land(bound);
    }

    /// Where a profile word lies in the link table.
    pub fn profile_offset(&self, word: u32) -> i32 {
        link_table::profile_word(self.profile_words, word)
    }

    pub fn count(&mut self, counter: Mem) {
        self.asm.unary(Unary::Increment, W32, counter);
    }

    /// Counts the word at `value` in the current operation's value profile. Changes `r10` and `r11`.
    pub fn record_value(&mut self, value: Mem) {
        self.asm.mov(W64, CELL, value);
        self.load_link_table(SCRATCH);
        self.asm.lea(W64, SCRATCH, Mem::at(SCRATCH, self.profile_offset(self.site)));
        self.asm.call_stub(Stub::RecordValue);
    }
}
