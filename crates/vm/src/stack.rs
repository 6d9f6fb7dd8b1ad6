//! Walks a stopped thread's managed frames, by frame pointer, from its newest exit record.

use cilica_abi::convention::Register;
use cilica_abi::convention::host::{CALLEE_SAVED, INTEGER_ARGUMENTS};
use cilica_abi::thread::ExitRecord;
use cilica_abi::value::RootKind;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::{Location, OptimizedCode, Safepoint, Site};
use cilica_jit_api::slot_ir::{OpIndex, Origin, Slot};
use cilica_types::Method;

use crate::code::link_table::LinkTable;
use crate::code::{Baseline, Code, CodeKind};
use crate::memory::read;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::transitions::{self, Resumption, SavedRegisters};

type SavedLocations = [usize; CALLEE_SAVED.len()];

/// One physical frame. Valid while its thread stays inside the call that it was stopped in.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// None for the frame in which Rust entered managed code.
    pub code: Option<&'static Code>,
    pub pc: usize,
    pub frame_pointer: usize,
    pub stack_pointer: usize,
    /// Another tier has taken over: only this frame's memory matters.
    pub is_host: bool,
    /// See `Stop::place`.
    place: Option<u32>,
    /// Where the values that this frame left in the callee-saved registers now are.
    callee_saved: SavedLocations,
    /// A `SavedRegisters`, if the frame stopped in a stub; or zero.
    all_registers: usize,
}

/// A method that is running, whether or not it has a frame to itself.
#[derive(Clone, Copy)]
pub struct Activation {
    pub method: Method,
    pub origin: Origin,
    /// Its place in its frame's inlining chain; the frame's own method has zero.
    pub(crate) depth: usize,
    /// The addresses of its physical frame.
    pub frame: (usize, usize),
}

/// What a root is to the collector. A conservative one may be any bits.
#[derive(Clone, Copy)]
pub(crate) enum StackRoot {
    Exact(RootKind),
    Conservative,
}

pub(crate) struct Frames {
    runtime: &'static Runtime,
    next: Option<Frame>,
    /// Stack arguments of a call that awaits its target, seen in an adaptor frame that was skipped.
    on_adaptor: Option<(usize, usize)>,
}

impl Mutator {
    pub(crate) fn frames(&self) -> Frames {
        let mut frames = Frames { runtime: self.runtime(), next: None, on_adaptor: None };
        frames.start_at_exit(self.exit_record());
        frames
    }

    /// Of the baseline frame that has called a stub. Unlike a walk, this leaves the frame's maps packed.
    pub(crate) fn stopped_link_table(&self) -> LinkTable {
        // SAFETY: the stub made an exit record for that frame, whose prologue has stored the table.
        unsafe {
            let exit = &*(self.exit_record() as *const ExitRecord);
            LinkTable::at(read(exit.frame_pointer.wrapping_add_signed(cilica_abi::cell::FRAME_LINK_TABLE as isize)))
        }
    }

    /// Every running method, newest first.
    pub fn activations(&self) -> impl Iterator<Item = Activation> + use<> {
        self.frames().flat_map(|frame| frame.activations())
    }
}

impl Frames {
    /// From the registers of code that was interrupted anywhere. Good enough to print a trace.
    pub fn interrupted(runtime: &'static Runtime, pc: usize, frame_pointer: usize, stack_pointer: usize) -> Self {
        let mut frames = Self { runtime, next: None, on_adaptor: None };
        frames.arrive(pc, frame_pointer, stack_pointer, SavedLocations::default(), 0);
        frames
    }

    fn start_at_exit(&mut self, address: usize) {
        self.next = None;
        if address == 0 {
            return;
        }
        // SAFETY: an exit record stays in place until the call that made it returns.
        let exit = unsafe { &*(address as *const ExitRecord) };
        let callee_saved = std::array::from_fn(|index| match exit.all_registers {
            0 => address + 8 * index,
            saved => saved + SavedRegisters::offset_of(CALLEE_SAVED[index]),
        });
        self.arrive(exit.pc, exit.frame_pointer, exit.stack_pointer, callee_saved, exit.all_registers);
    }

    #[inline]
    fn arrive(
        &mut self,
        mut pc: usize,
        mut fp: usize,
        mut sp: usize,
        callee_saved: SavedLocations,
        all_registers: usize,
    ) {
        if pc == transitions::adaptor_returned() {
            self.on_adaptor = Some((sp, fp));
            // SAFETY: an adaptor is a frame like any other: saved frame pointer, then return address.
            (pc, sp, fp) = unsafe { (read(fp + 8), fp + 16, read(fp)) };
        }
        let is_host = pc == transitions::return_to_host();
        if is_host {
            // SAFETY: whoever pushed that return address put the host's pc above it.
            (pc, sp) = (unsafe { read(sp) }, sp + 16);
        }
        let stop = self.runtime.code.find(pc);
        let (code, place) = (stop.map(|stop| stop.code), stop.and_then(|stop| stop.place));
        let is_entry = || pc == transitions::enter_returned() || pc == transitions::native_entry_returned();
        self.next = (code.is_some() || is_entry()).then_some(Frame {
            code,
            pc,
            frame_pointer: fp,
            stack_pointer: sp,
            is_host,
            place,
            callee_saved,
            all_registers,
        });
    }

    /// Reports every root of the remaining frames.
    pub fn visit_roots(mut self, visit: &mut dyn FnMut(usize, StackRoot)) {
        while let Some(frame) = self.next {
            let adaptor = self.on_adaptor.take();
            if frame.is_awaiting_call() {
                let (start, end) = adaptor.unwrap_or_else(|| frame.outgoing_arguments());
                let registers = INTEGER_ARGUMENTS.iter().map(|&register| frame.register_address(register));
                registers.chain((start..end).step_by(8)).for_each(|word| visit(word, StackRoot::Conservative));
            }
            frame.visit_roots(&mut |address, kind| visit(address, StackRoot::Exact(kind)));
            self.next();
        }
    }
}

impl Iterator for Frames {
    type Item = Frame;

    #[inline]
    fn next(&mut self) -> Option<Frame> {
        let frame = self.next?;
        let fp = frame.frame_pointer;
        if frame.code.is_some() {
            // SAFETY: every managed frame starts by pushing the frame pointer.
            let (pc, caller) = unsafe { (read(fp + 8), read(fp)) };
            self.arrive(pc, caller, fp + 16, frame.callers_saved_locations(), 0);
        } else {
            // SAFETY: `enter` keeps the previous exit record there.
            self.start_at_exit(unsafe { read(fp.wrapping_add_signed(transitions::ENTRY_EXIT)) });
        }
        Some(frame)
    }
}

impl Frame {
    pub fn address(&self, offset: i32) -> usize {
        self.frame_pointer.wrapping_add_signed(offset as isize)
    }

    pub fn code_offset(&self) -> u32 {
        self.code.map_or(0, |code| (self.pc - code.start) as u32)
    }

    pub fn baseline(&self) -> Option<&'static BaselineCode> {
        match &self.code?.kind {
            CodeKind::Baseline(form) => Some(form.layout()),
            _ => None,
        }
    }

    pub fn linked_baseline(&self) -> Option<Baseline> {
        let code = self.code?;
        let CodeKind::Baseline(form) = &code.kind else { return None };
        Some(Baseline { code, form, table: self.link_table() })
    }

    pub fn optimized(&self) -> Option<&'static OptimizedCode> {
        match &self.code?.kind {
            CodeKind::Optimized(version) => Some(version.maps()),
            _ => None,
        }
    }

    /// The exact method that the frame belongs to.
    pub fn method(&self) -> Option<Method> {
        Some(if self.baseline().is_some() { self.link_table().method() } else { self.code?.method })
    }

    /// Of a baseline frame.
    pub fn link_table(&self) -> LinkTable {
        debug_assert!(self.baseline().is_some());
        // SAFETY: the prologue stores the table before anything can stop the thread.
        unsafe { LinkTable::at(read(self.address(cilica_abi::cell::FRAME_LINK_TABLE))) }
    }

    /// Where a slot of a baseline frame lives.
    pub fn slot_address(&self, code: &BaselineCode, slot: Slot) -> usize {
        let slot = code.slots[slot.index()];
        // SAFETY: a home is a word of this frame.
        if slot.home == 0 { self.address(slot.offset) } else { unsafe { read(self.address(slot.home)) } }
    }

    /// The safepoint that an optimized frame is stopped at.
    pub fn safepoint(&self) -> Option<&'static Safepoint> {
        Some(&self.optimized()?.safepoints[self.place? as usize])
    }

    pub fn location_address(&self, location: Location) -> usize {
        match location {
            Location::Frame(offset) => self.address(offset),
            Location::Register(register) => self.register_address(register),
        }
    }

    fn register_address(&self, register: Register) -> usize {
        if self.all_registers != 0 {
            return self.all_registers + SavedRegisters::offset_of(register);
        }
        let index = CALLEE_SAVED.iter().position(|&saved| saved == register);
        self.callee_saved[index.expect("only callee-saved registers live across a call")]
    }

    fn callers_saved_locations(&self) -> SavedLocations {
        let mut locations = self.callee_saved;
        // A host's registers were restored when it was taken over.
        if let Some(code) = self.optimized().filter(|_| !self.is_host) {
            for &(register, offset) in &code.saved_registers {
                if let Some(index) = CALLEE_SAVED.iter().position(|&saved| saved == register) {
                    locations[index] = self.address(offset);
                }
            }
        }
        locations
    }

    /// Goes on in this frame at `pc`, with the callee-saved registers as its caller left them.
    pub fn resumption(&self, pc: usize) -> Resumption {
        Resumption {
            // SAFETY: the walk found where each register was saved, in frames that still exist.
            callee_saved: self.callers_saved_locations().map(|location| unsafe { read(location) }),
            stack_pointer: self.stack_pointer,
            frame_pointer: self.frame_pointer,
            pc,
            ..Resumption::default()
        }
    }

    /// Of a thread's newest frame: it has called C, or Rust through a cell, rather than a stub.
    pub fn is_in_native_call(&self) -> bool {
        self.all_registers == 0
    }

    /// Whether this is the entry frame at the bottom of a thread's managed code, or of a callback from C.
    pub fn is_thread_root(&self) -> bool {
        if self.pc == transitions::native_entry_returned() {
            return true;
        }
        let flag = self.frame_pointer.wrapping_add_signed(transitions::ENTRY_WORD);
        // SAFETY: a frame without code is `enter`'s, which has that word.
        self.code.is_none() && unsafe { read::<usize>(flag) } != 0
    }

    fn is_awaiting_call(&self) -> bool {
        // SAFETY: if not zero, it is the address of a stub's frame.
        self.all_registers != 0 && unsafe { (*(self.all_registers as *const SavedRegisters)).awaiting_call != 0 }
    }

    fn outgoing_arguments(&self) -> (usize, usize) {
        let bytes = match (self.baseline(), self.optimized()) {
            (Some(code), _) => code.outgoing_bytes as usize,
            (_, Some(code)) => code.outgoing_bytes as usize,
            _ => self.frame_pointer - transitions::ENTRY_FIXED_BYTES - self.stack_pointer,
        };
        (self.stack_pointer, self.stack_pointer + bytes)
    }

    fn visit_roots(&self, visit: &mut dyn FnMut(usize, RootKind)) {
        if let Some(code) = self.baseline() {
            code.roots.iter().for_each(|&(offset, kind)| visit(self.address(offset), kind));
        } else if let Some(code) = self.optimized() {
            code.frame_roots.iter().for_each(|&(offset, kind)| visit(self.address(offset), kind));
            if !self.is_host {
                let Some(safepoint) = self.safepoint() else {
                    panic!("no safepoint at offset {:#x} of {}", self.code_offset(), self.code.expect("code").method);
                };
                code.roots_at(safepoint)
                    .iter()
                    .for_each(|&(location, kind)| visit(self.location_address(location), kind));
            }
        }
    }

    /// The methods running in this frame, innermost first.
    #[inline]
    pub fn activations(&self) -> Activations {
        let frame = (self.stack_pointer, self.frame_pointer);
        let mut activations = Activations { next: None, sites: &[], caller: None };
        match self.code.filter(|_| !self.is_host).map(|code| &code.kind) {
            Some(CodeKind::Baseline(form)) => {
                let origin =
                    self.place.map_or(Origin { il_offset: 0, region: None }, |op| form.layout().origin(OpIndex(op)));
                activations.next = Some(Activation { method: self.link_table().method(), origin, depth: 0, frame });
            }
            Some(CodeKind::Optimized(version)) if let Some(safepoint) = self.safepoint() => {
                let sites = &version.maps().sites[..];
                let depth =
                    std::iter::successors(Some(safepoint.site), |&site| sites[site as usize].caller).count() - 1;
                activations.sites = sites;
                activations.go_to(safepoint.site, depth, frame);
            }
            _ => {}
        }
        activations
    }
}

pub(crate) struct Activations {
    next: Option<Activation>,
    sites: &'static [Site],
    /// The site that called `next`.
    caller: Option<u32>,
}

impl Activations {
    #[inline]
    fn go_to(&mut self, site: u32, depth: usize, frame: (usize, usize)) {
        let site = &self.sites[site as usize];
        self.next = Some(Activation { method: crate::ids::method(site.method), origin: site.origin, depth, frame });
        self.caller = site.caller;
    }
}

impl Iterator for Activations {
    type Item = Activation;

    #[inline]
    fn next(&mut self) -> Option<Activation> {
        let activation = self.next.take()?;
        if let Some(caller) = self.caller {
            self.go_to(caller, activation.depth - 1, activation.frame);
        }
        Some(activation)
    }
}
