//! The stack of a thread that a signal has interrupted anywhere: first as addresses, which is all that
//! a handler may find out, and later as methods.

use std::ops::Range;
use std::sync::atomic::Ordering;

use cilica_abi::thread::{ExitRecord, MODE_NATIVE};
use cilica_types::Method;

use super::Call;
use crate::code::CodeKind;
use crate::memory::read;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::threads::stack_bounds;
use crate::transitions;

/// A function that makes no exit record is taken to use fewer words of stack than this.
const LEAF_WORDS: usize = 48;

pub struct Interrupted {
    pub pc: usize,
    stack_pointer: usize,
    frame_pointer: usize,
    link: Option<usize>,
}

/// What is known of a stack may be stale or half made, so every read is checked.
struct Walk<'a> {
    thread: &'a Mutator,
    stack: Range<usize>,
}

impl Interrupted {
    /// # Safety
    /// `context` is the argument of a signal's handler.
    pub unsafe fn at(context: *const libc::ucontext_t) -> Self {
        // SAFETY: the caller's promise.
        let at = unsafe { &*context.cast::<transitions::SignalContext>() };
        Self { pc: at.pc(), stack_pointer: at.stack_pointer(), frame_pointer: at.frame_pointer(), link: at.link() }
    }

    /// Gives, for as long as `add` takes them, the word that is the return address if the interrupted code has no
    /// frame, and then the return addresses in managed code. False if the thread runs none. Safe in a signal handler.
    pub fn walk(&self, add: &mut dyn FnMut(usize) -> bool) -> bool {
        // SAFETY: the current thread's mutator is alive, and is only read here.
        let Some(thread) = Mutator::current().map(|thread| unsafe { thread.as_ref() }) else { return false };
        let top = stack_bounds::highest_address(thread.stack_limit);
        if (thread.stack_limit..top).contains(&self.stack_pointer) {
            Walk { thread, stack: self.stack_pointer..top }.run(self, add);
        }
        true
    }
}

impl Walk<'_> {
    fn word(&self, address: usize) -> Option<usize> {
        // SAFETY: the word is in the used part of this thread's stack.
        (address.is_multiple_of(8) && self.stack.contains(&address)).then(|| unsafe { read(address) })
    }

    fn is_managed(&self, pc: usize) -> bool {
        self.thread.runtime().code.holds(pc)
    }

    /// The pc and the frame pointer.
    fn exit(&self, record: usize) -> Option<(usize, usize)> {
        let field = |offset| self.word(record.checked_add(offset)?);
        Some((field(std::mem::offset_of!(ExitRecord, pc))?, field(std::mem::offset_of!(ExitRecord, frame_pointer))?))
    }

    /// The thread's exit record outlasts its call, and leaf functions make none.
    fn current_exit(&self) -> Option<(usize, usize)> {
        let record = self.thread.exit_record();
        let (pc, frame_pointer) = self.exit(record)?;
        let pushed = self.word(self.word(record + std::mem::offset_of!(ExitRecord, stack_pointer))?.wrapping_sub(8));
        let is_native = self.thread.context.mode.load(Ordering::Relaxed) == MODE_NATIVE;
        (is_native || pushed == Some(pc)).then_some((pc, frame_pointer))
    }

    fn caller(&self, frame_pointer: usize) -> Option<(usize, usize)> {
        let caller = self.word(frame_pointer)?;
        let mut pc = self.word(frame_pointer + 8)?;
        if pc == transitions::return_to_host() || pc == transitions::adaptor_returned() {
            // Neither a host nor an adaptor is a method that is running.
            return (caller > frame_pointer).then(|| self.caller(caller))?;
        }
        let mut next = caller;
        while pc == transitions::enter_returned() || pc == transitions::native_entry_returned() {
            let entry = next;
            (pc, next) = self.exit(self.word(entry.wrapping_add_signed(transitions::ENTRY_EXIT))?)?;
            (next > entry).then_some(())?;
        }
        (next > frame_pointer).then_some((pc, next))
    }

    fn run(&self, at: &Interrupted, add: &mut dyn FnMut(usize) -> bool) {
        add(at.link.or_else(|| self.word(at.stack_pointer)).unwrap_or(0));
        let leaf_caller = || {
            let words = (at.stack_pointer..).step_by(8).take(LEAF_WORDS).map_while(|address| self.word(address));
            at.link.into_iter().chain(words).find(|&word| self.is_managed(word)).map(|pc| (pc, at.frame_pointer))
        };
        let mut next = if self.is_managed(at.pc) {
            self.caller(at.frame_pointer)
        } else {
            self.current_exit().or_else(leaf_caller)
        };
        while let Some((_, frame_pointer)) = next.filter(|&(pc, _)| self.is_managed(pc) && add(pc)) {
            next = self.caller(frame_pointer);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Running {
    /// In baseline code, the shared form.
    pub method: Method,
    pub is_optimized: bool,
    pub is_inlined: bool,
}

/// What an address in managed code belongs to.
pub struct Whereabouts {
    /// Innermost first.
    pub methods: Vec<Running>,
    pub has_frame: bool,
}

impl Runtime {
    /// Methods of code that can be unloaded are good only during `visit`.
    pub fn look_at_address<R>(&self, pc: usize, is_return: bool, visit: impl FnOnce(Whereabouts) -> R) -> Option<R> {
        let _loaded = self.unloader.unloading.read().expect("poisoned");
        let stop = self.code.find(pc)?;
        let (code, offset) = (stop.code, (pc - stop.code.start) as u32);
        // SAFETY: the code is mapped for as long as nothing is unloaded.
        let has_frame = is_return || !unsafe { transitions::is_outside_frame(pc, offset) };
        let whole = |is_optimized| vec![Running { method: code.method, is_optimized, is_inlined: false }];
        let CodeKind::Optimized(version) = &code.kind else {
            return Some(visit(Whereabouts { methods: whole(false), has_frame }));
        };
        let maps = version.maps();
        let before = maps.sources.partition_point(|source| source.offset + u32::from(is_return) <= offset);
        let source = maps.sources[..before].last();
        let sites = std::iter::successors(source.map(|source| source.site), |&site| maps.sites[site as usize].caller);
        let running = sites.map(|site| maps.sites[site as usize]).map(|site| Running {
            method: crate::ids::method(site.method),
            is_optimized: true,
            is_inlined: site.caller.is_some(),
        });
        let methods = if source.is_some() { running.collect() } else { whole(true) };
        Some(visit(Whereabouts { methods, has_frame: has_frame && source.is_none_or(|source| source.has_frame) }))
    }
}

impl Mutator {
    /// Newest first.
    pub fn running_methods(&self) -> impl Iterator<Item = Running> + use<> {
        self.frames().flat_map(|frame| {
            let is_optimized = frame.optimized().is_some();
            frame.activations().map(move |it| Running { method: it.method, is_optimized, is_inlined: it.depth > 0 })
        })
    }

    /// That of the baseline frame whose prologue has called a stub.
    pub(crate) fn stopped_call(&self) -> Call {
        // SAFETY: the stub made an exit record for that frame, which starts as every managed frame does.
        let (frame, caller, return_address) = unsafe {
            let frame = (*(self.exit_record() as *const ExitRecord)).frame_pointer;
            (frame, read(frame), read(frame + 8))
        };
        let callers_frame = match self.runtime().code.holds(return_address) {
            true => Some(caller),
            false => self.frames().skip(1).find(|frame| frame.code.is_some()).map(|frame| frame.frame_pointer),
        };
        Call { callee: self.stopped_link_table().method(), frame, callers_frame }
    }
}
