//! Two-pass exception dispatch.
//!
//! The first pass runs filters and finds the clause that will catch. It yields only how many catch
//! and filter clauses declined before that one. The second pass meets the same clauses in the same
//! order whichever tier their frames are in by then, so that number is all the state it needs; while
//! a `finally` runs, its frame holds it. An exception that escapes the `finally` simply drops it.

use std::sync::OnceLock;

use cilica_abi::thread::Trap;
use cilica_jit_api::slot_ir::{OpIndex, Region, RegionIndex, RegionKind, Slot};
use cilica_types::Field;

use super::trace::Passed;
use super::{OrThrow, Thrown};
use crate::calls::cells::new_cell;
use crate::calls::invoke::Value;
use crate::calls::runtime_call::Outcome;
use crate::code::Baseline;
use crate::object::Handle;
use crate::stack::{Activation, Frame};
use crate::threads::mutator::Mutator;
use crate::tiering::deoptimize::{FrameDraft, frame_state, memory_address, site_chain};
use crate::transitions::{self, CallFrame, Next};

/// What a throw does to the trace that the exception already has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trace {
    Extend,
    /// `rethrow`: the throwing method is there already.
    ExtendFromCaller,
    /// `ExceptionDispatchInfo.Throw`.
    ExtendAfterBreak,
}

/// Makes a helper that never returns. `body` gets the exception and the second argument.
macro_rules! throwing_helpers {
    ($(fn $name:ident($thread:ident, $exception:ident, $second:pat_param) $body:block)*) => {$(
        pub(crate) unsafe extern "C" fn $name(thread: *mut Mutator, frame: *const CallFrame) -> Outcome {
            // SAFETY: the transition passes its thread and frame, and the first argument is a reference.
            let (thread, [exception, $second, ..]) = unsafe { (&mut *thread, (*frame).integers) };
            Outcome::without_value(thread.scope(|$thread| {
                // SAFETY: as above.
                let $exception = unsafe { $thread.root_address(exception) };
                $body
            }))
        }
    )*};
}

throwing_helpers! {
    fn throw(thread, exception, _) {
        let keep_trace = thread.keep_next_trace.take();
        match thread.as_exception(exception) {
            Err(thrown) => thread.raise(thrown),
            Ok(exception) if keep_trace => thread.dispatch(exception, Trace::ExtendAfterBreak),
            Ok(exception) => {
                thread.clear_trace(exception);
                thread.dispatch(exception, Trace::Extend)
            }
        }
    }

    fn rethrow(thread, exception, _) {
        let exception = thread.as_exception(exception).unwrap_or_else(|thrown| thread.catch(thrown));
        thread.dispatch(exception, Trace::ExtendFromCaller)
    }

    fn resume(thread, exception, declined) {
        thread.unwind(exception, declined)
    }
}

struct Clauses(Option<(Baseline, RegionIndex)>);

impl Iterator for Clauses {
    type Item = (Baseline, Region);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (baseline, index) = self.0?;
        let region = baseline.layout().regions[index.index()];
        self.0 = region.next.map(|next| (baseline, next));
        Some((baseline, region))
    }
}

#[derive(Default)]
struct FirstChanceHandlers(OnceLock<Field>);

impl Mutator {
    /// Throws the pending exception in the managed code that called the runtime.
    #[cold]
    pub(crate) fn raise(&mut self, thrown: Thrown) -> Next {
        self.scope(|thread| {
            let exception = thread.catch(thrown);
            thread.dispatch(exception, Trace::Extend)
        })
    }

    fn as_exception(&mut self, object: Handle) -> Result<Handle, Thrown> {
        if object.is_null() {
            Err(self.throw_trap(Trap::NullReference))
        } else if self.is_instance(object, self.runtime().exception_class().ty)? {
            Ok(object)
        } else {
            self.construct("System.Runtime.CompilerServices.RuntimeWrappedException", &["Object"], &[object.into()])
        }
    }

    /// Handlers see the object that was thrown, unless their assembly asks for exceptions only.
    fn as_seen_by(&self, method: cilica_types::Method, exception: Handle) -> Handle {
        const NAMESPACE: &str = "System.Runtime.CompilerServices";
        let ty = exception.obj(self).ty();
        if ty != self.runtime().exception_class().wrapper {
            return exception;
        }
        // The attribute's only property is `WrapNonExceptionThrows`, so its value ends the blob.
        let assembly = cilica_types::Token::new(cilica_metadata::Table::Assembly, 1);
        let attribute = method.module().attribute_arguments(assembly, NAMESPACE, "RuntimeCompatibilityAttribute");
        if attribute.is_some_and(|blob| blob.rest().last() == Some(&1)) {
            return exception;
        }
        let offset = self.runtime().core_field_offset(&format!("{NAMESPACE}.{}", ty.name()), "_wrappedException");
        exception.obj(self).reference(offset).map_or(exception, |thrown| self.root(thrown))
    }

    fn dispatch(&mut self, exception: Handle, trace: Trace) -> Next {
        if self.learns_it_must_leave() {
            return self.leave_managed_code();
        }
        self.runtime().throws.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        self.trace_exception(exception, trace == Trace::ExtendFromCaller);
        let (declined, catcher) = self.search(exception, trace);
        if catcher.is_some() {
            self.tell_debugger(|debugger, thread| debugger.on_exception(thread, exception, catcher));
        }
        self.unwind(exception, declined)
    }

    /// The clauses that an exception meets in one activation, in order.
    #[inline]
    fn clauses(&mut self, frame: &Frame, activation: &Activation) -> Clauses {
        Clauses(activation.origin.region.map(|first| match frame.linked_baseline() {
            Some(baseline) => (baseline, first),
            // The optimizer has imported this method already, so compiling it cannot fail.
            None => match self.baseline_of(activation.method) {
                Ok(baseline) => (baseline, first),
                Err(_) => {
                    self.fail_fast(format_args!("Fatal error. Cannot compile the handlers of {}.", activation.method))
                }
            },
        }))
    }

    /// The first pass. Returns how many clauses declined and, unless the exception is unhandled, the frame that takes it.
    fn search(&mut self, exception: Handle, trace: Trace) -> (usize, Option<usize>) {
        let mut passed = Passed::new();
        let (mut declined, mut is_first, mut after_break) = (0, true, trace == Trace::ExtendAfterBreak);
        let mut flush = |thread: &mut Self, passed: &mut Passed| {
            thread.extend_trace(exception, passed, std::mem::take(&mut after_break));
        };
        for frame in self.frames() {
            if frame.code.is_none() {
                flush(self, &mut passed);
                if frame.is_thread_root() && !self.must_leave() {
                    self.report_unhandled(exception);
                    break;
                }
                return (declined, Some(frame.frame_pointer));
            }
            for activation in frame.activations() {
                if !(is_first && trace == Trace::ExtendFromCaller) {
                    passed.push(activation.into());
                }
                if std::mem::take(&mut is_first) && self.has_first_chance_handlers() {
                    flush(self, &mut passed);
                    // What a handler throws is lost.
                    if let Err(thrown) = self.raise_first_chance(exception) {
                        self.catch(thrown);
                    }
                }
                for (baseline, region) in self.clauses(&frame, &activation) {
                    let accepts = match region.kind {
                        RegionKind::Cleanup { .. } => continue,
                        RegionKind::Catch(symbol) => {
                            let exception_here = self.as_seen_by(activation.method, exception);
                            self.slot_value(baseline, symbol.0).and_then(|handle| {
                                let ty = crate::ids::type_at(handle).expect("a catch type");
                                self.runtime().is_instance(exception_here.obj(self).ty(), ty).or_throw(self)
                            })
                        }
                        RegionKind::Filter(start) => {
                            flush(self, &mut passed);
                            let filter = Filter {
                                frame: &frame,
                                depth: activation.depth,
                                baseline,
                                start,
                                slot: region.exception,
                                exception: self.as_seen_by(activation.method, exception),
                            };
                            filter.run(self)
                        }
                    };
                    // An exception that escapes a filter only makes it decline.
                    if accepts.unwrap_or_else(|thrown| self.catch(thrown).is_null()) {
                        flush(self, &mut passed);
                        return (declined, Some(frame.frame_pointer));
                    }
                    declined += 1;
                }
            }
        }
        (declined, None)
    }

    /// The second pass, as far as the next handler.
    fn unwind(&mut self, exception: Handle, mut declined: usize) -> Next {
        if self.must_leave() {
            return self.leave_managed_code();
        }
        for frame in self.frames() {
            if frame.code.is_none() {
                // It has been reported as unhandled, and there is no Rust frame to hand it to.
                if frame.pc == transitions::native_entry_returned() {
                    let _ended = self.crash();
                    return self.leave_managed_code();
                }
                let _pending = self.throw_object(exception);
                self.resume_at(frame.resumption(transitions::enter_thrown()));
                return Next::Resume;
            }
            for activation in frame.activations() {
                for (baseline, region) in self.clauses(&frame, &activation) {
                    let progress = match region.kind {
                        RegionKind::Cleanup { progress } => Some((progress, declined)),
                        _ if declined == 0 => None,
                        _ => {
                            declined -= 1;
                            continue;
                        }
                    };
                    let exception =
                        if progress.is_some() { exception } else { self.as_seen_by(activation.method, exception) };
                    if self.land(&frame, activation.depth, baseline, region, exception, progress).is_err() {
                        let _ended = self.crash_with(format_args!(
                            "Fatal error. Out of memory while entering an exception handler."
                        ));
                        return self.leave_managed_code();
                    }
                    return Next::Resume;
                }
            }
        }
        unreachable!("managed code always stands on an entry frame")
    }

    fn land(
        &mut self,
        frame: &Frame,
        depth: usize,
        baseline: Baseline,
        region: Region,
        exception: Handle,
        progress: Option<(Slot, usize)>,
    ) -> Result<(), Thrown> {
        let draft = if frame.baseline().is_some() {
            let draft = FrameDraft { baseline, frame_pointer: frame.frame_pointer, drawn_at: frame.frame_pointer };
            self.resume_at(frame.resumption(draft.pc_of(region.handler)));
            draft
        } else {
            let sites = &site_chain(frame)[..=depth];
            self.runtime().tell(crate::ids::method(sites[0].method), crate::watch::Event::ExceptionLanded(sites));
            self.deoptimize(frame, sites, region.handler)?
        };
        draft.set_word(region.exception, exception.bits());
        if let Some((slot, declined)) = progress {
            draft.set_word(slot, declined);
        }
        Ok(())
    }

    fn has_first_chance_handlers(&mut self) -> bool {
        let runtime = self.runtime();
        let find = || runtime.core_field("System.AppContext", "FirstChanceException");
        let field = *runtime.extension::<FirstChanceHandlers>().0.get_or_init(find);
        self.is_static_set(field)
    }

    fn raise_first_chance(&mut self, exception: Handle) -> Result<(), Thrown> {
        let runtime = self.runtime();
        let handlers = self.static_reference(runtime.core_field("System.AppContext", "FirstChanceException"))?;
        let Some(invoke) = handlers.get(self).and_then(|handlers| handlers.ty().find_method("Invoke", 2)) else {
            return Ok(());
        };
        let domain = self.call_for_object(runtime.core_method("System.AppDomain", "get_CurrentDomain", 0), &[])?;
        let event = self.construct(
            "System.Runtime.ExceptionServices.FirstChanceExceptionEventArgs",
            &["Exception"],
            &[exception.into()],
        )?;
        self.call(invoke, &[handlers.into(), domain.into(), event.into()]).map(drop)
    }

    /// Tells the program and its user of an exception that will end the runtime.
    pub fn report_unhandled(&mut self, exception: Handle) {
        self.tell_debugger(|debugger, thread| debugger.on_exception(thread, exception, None));
        let raise = self.runtime().core_method("System.AppContext", "OnUnhandledException", 1);
        if let Err(thrown) = self.call(raise, &[exception.into()]) {
            self.catch(thrown);
        }
        // A handler may have called `Environment.Exit`.
        if self.must_leave() {
            return;
        }
        let text = self.describe_exception(exception);
        self.runtime().report(&format!("Unhandled exception. {text}\n"));
        if let Some(expression) = self.null_behind(exception) {
            self.runtime().report(&format!("{expression} was null.\n"));
        }
        self.finish_traces();
    }

    /// What was null, if the exception or one inside it is a `NullReferenceException` that an instruction raised.
    fn null_behind(&self, exception: Handle) -> Option<String> {
        let runtime = self.runtime();
        let (class, inner) = (
            runtime.core_type("System.NullReferenceException"),
            runtime.core_field_offset("System.Exception", "_innerException"),
        );
        let causes = std::iter::successors(exception.get(self), |exception| exception.reference(inner));
        let cause = self.root(causes.take(64).find(|cause| cause.ty() == class)?);
        let origin = *self.trace_of(cause).first()?;
        super::null_source::null_expression(origin.method, origin.il_offset)
    }

    /// What `ToString` says or, if that fails too, the exception's type and frames.
    pub fn describe_exception(&mut self, exception: Handle) -> String {
        let to_string = self.runtime().core_method("System.Object", "ToString", 0);
        let text = self
            .beyond_heap_limit(|thread| thread.call_virtual_for_object(to_string, exception))
            .ok()
            .and_then(|text| text.get(self))
            .map(crate::Obj::text);
        text.unwrap_or_else(|| {
            let frames: String =
                self.trace_of(exception).iter().map(|entry| format!("\n   at {}", entry.method.frame_name())).collect();
            format!("{}{frames}", exception.obj(self).ty())
        })
    }
}

/// A filter about to run. It gets a frame of its own on top of the stack, whose exposed slots lead
/// to those of the activation that it belongs to.
struct Filter<'a> {
    frame: &'a Frame,
    depth: usize,
    baseline: Baseline,
    start: OpIndex,
    slot: Slot,
    exception: Handle,
}

impl Filter<'_> {
    fn run(&self, thread: &mut Mutator) -> Result<bool, Thrown> {
        let size = self.baseline.layout().frame_size as usize;
        if thread.stack_left() < size + 8192 {
            thread.fail_fast(format_args!("Stack overflow."));
        }
        let cell = new_cell(transitions::enter_built_frame(), 0, 0);
        let arguments = [size, Self::build as *const () as usize, std::ptr::from_ref(self) as usize].map(Value::Word);
        Ok(thread.call_cell(std::ptr::from_ref(&cell) as usize, &arguments)?.i32() == 1)
    }

    extern "C" fn build(&self, frame_pointer: usize) -> usize {
        let layout = self.baseline.layout();
        let size = layout.frame_size as usize;
        // SAFETY: the transition has reserved that much below the frame pointer.
        unsafe { std::ptr::write_bytes((frame_pointer - size) as *mut u8, 0, size) };
        let draft = FrameDraft { baseline: self.baseline, frame_pointer, drawn_at: frame_pointer };
        draft.initialize();
        let is_exposed = |slot: Slot| layout.slots[slot.index()].home != 0;
        if self.frame.baseline().is_some() {
            let slots = (0..layout.slots.len() as u32).map(Slot).filter(|&slot| is_exposed(slot));
            slots.for_each(|slot| draft.adopt(slot, self.frame.slot_address(layout, slot)));
        } else {
            let slots =
                frame_state(self.frame).activations[self.depth].in_memory.iter().filter(|entry| is_exposed(entry.0));
            slots.for_each(|&(slot, address)| draft.adopt(slot, memory_address(self.frame, address)));
        }
        draft.set_word(self.slot, self.exception.bits());
        draft.pc_of(self.start)
    }
}
