//! Stack traces. An exception's is a `long[]`: a count, then two words for each frame. Names are
//! looked up only when someone reads it. If a frame's method is collectible, the trace is instead an
//! `object[]`: that array, then the keepers that it needs.

use std::io::Write;
use std::sync::OnceLock;

use cilica_types::{Method, Type};

use super::Thrown;
use crate::object::{Handle, Null, Obj};
use crate::runtime::Runtime;
use crate::stack::Activation;
use crate::threads::mutator::Mutator;

const ENDS_EARLIER_THROW: usize = 1 << 32;

#[derive(Clone, Copy)]
pub struct TraceEntry {
    pub method: Method,
    pub il_offset: u32,
    /// The last frame before `ExceptionDispatchInfo` threw the exception again.
    pub ends_earlier_throw: bool,
}

/// Frames that a search has passed, and has yet to add to the trace.
pub(super) type Passed = smallvec::SmallVec<[TraceEntry; 16]>;

impl From<Activation> for TraceEntry {
    fn from(activation: Activation) -> Self {
        Self { method: activation.method, il_offset: activation.origin.il_offset, ends_earlier_throw: false }
    }
}

pub(super) struct ExceptionClass {
    pub ty: Type,
    /// Of what is thrown but is no exception.
    pub wrapper: Type,
    pub out_of_memory: Type,
    trace: usize,
    trace_text: usize,
    word: Type,
}

#[derive(Default)]
struct Known(OnceLock<ExceptionClass>);

impl Runtime {
    pub(super) fn exception_class(&self) -> &ExceptionClass {
        self.extension::<Known>().0.get_or_init(|| ExceptionClass {
            ty: self.core_type("System.Exception"),
            wrapper: self.core_type("System.Runtime.CompilerServices.RuntimeWrappedException"),
            out_of_memory: self.core_type("System.OutOfMemoryException"),
            trace: self.core_field_offset("System.Exception", "_stackTrace"),
            trace_text: self.core_field_offset("System.Exception", "_stackTraceString"),
            word: self.core_type("System.Int64"),
        })
    }
}

/// The runtime's own stubs are left out.
pub fn is_shown_in_traces(method: Method) -> bool {
    (!method.is_synthetic() || cilica_jit_env::LateBody::of(method).is_some())
        && method.array_method().is_none()
        && !method.is_runtime_implemented()
}

fn frames_in(trace: Obj<'_>) -> Obj<'_> {
    let holds_keepers = trace.ty().element().is_some_and(Type::is_reference_type);
    if holds_keepers { trace.reference_element(0).expect("a trace's frames") } else { trace }
}

/// The frames in an exception's `_stackTrace`.
pub fn trace_entries(trace: Obj<'_>) -> impl Iterator<Item = TraceEntry> {
    let array = frames_in(trace);
    (0..array.element::<usize>(0)).filter_map(move |index| {
        let place = array.element::<usize>(2 + 2 * index);
        let method = crate::ids::method_at(array.element(1 + 2 * index))?;
        Some(TraceEntry { method, il_offset: place as u32, ends_earlier_throw: place & ENDS_EARLIER_THROW != 0 })
    })
}

impl Mutator {
    /// Makes the next throw on this thread add to its exception's trace.
    pub fn keep_next_trace(&self) {
        self.keep_next_trace.set(true);
    }

    /// As on stock .NET, the trace of a failed compilation starts in the method that was being compiled.
    pub(crate) fn blame(&mut self, thrown: Thrown, method: Method) -> Thrown {
        let exception = self.catch(thrown);
        let mut frames = Passed::from_iter([TraceEntry { method, il_offset: 0, ends_earlier_throw: false }]);
        self.extend_trace(exception, &mut frames, false);
        self.throw_object(exception)
    }

    pub(crate) fn clear_trace(&self, exception: Handle) {
        let class = self.runtime().exception_class();
        exception.obj(self).set_reference(class.trace, Null);
        exception.obj(self).set_reference(class.trace_text, Null);
    }

    pub fn trace_of(&self, exception: Handle) -> Vec<TraceEntry> {
        exception
            .obj(self)
            .reference(self.runtime().exception_class().trace)
            .into_iter()
            .flat_map(trace_entries)
            .collect()
    }

    /// A copy of the trace that later throws do not change, or null.
    pub fn frozen_trace(&mut self, exception: Handle) -> Result<Handle, Thrown> {
        let array = self.root(exception.obj(self).reference(self.runtime().exception_class().trace).map(frames_in));
        if array.is_null() {
            return Ok(array);
        }
        let copy = self.copy_trace(array, 0)?;
        self.with_keepers(copy)
    }

    /// The trace that has these frames.
    fn with_keepers(&mut self, array: Handle) -> Result<Handle, Thrown> {
        let mut lifetimes = Vec::new();
        if self.runtime().has_collectibles() {
            for lifetime in trace_entries(array.obj(self)).map(|entry| entry.method.lifetime()) {
                if lifetime.is_collectible() && !lifetimes.contains(&lifetime) {
                    lifetimes.push(lifetime);
                }
            }
        }
        if lifetimes.is_empty() {
            return Ok(array);
        }
        let trace = self.new_array(self.runtime().types.object(), 1 + lifetimes.len())?;
        trace.obj(self).set_reference_element(0, array);
        for (index, lifetime) in (1..).zip(lifetimes) {
            trace.obj(self).set_reference_element(index, self.keeper(lifetime));
        }
        Ok(trace)
    }

    /// A copy with room for just `spare` more frames.
    fn copy_trace(&mut self, array: Handle, spare: usize) -> Result<Handle, Thrown> {
        let count = array.get(self).map_or(0, |array| array.element::<usize>(0));
        let copy = self.new_array(self.runtime().exception_class().word, 1 + 2 * (count + spare))?;
        if let Some(array) = array.get(self) {
            (1..=2 * count).for_each(|index| copy.obj(self).set_element(index, array.element::<usize>(index)));
            copy.obj(self).set_element(0, count);
        }
        Ok(copy)
    }

    /// Moves `frames` to the end of the trace. Without memory for that, the trace stays as it was.
    pub(super) fn extend_trace(&mut self, exception: Handle, frames: &mut Passed, after_earlier_throw: bool) {
        if frames.is_empty() && !after_earlier_throw {
            return;
        }
        let append = |thread: &mut Self| thread.append_frames(exception, frames, after_earlier_throw);
        let is_out_of_memory = exception.obj(self).ty() == self.runtime().exception_class().out_of_memory;
        if let Err(thrown) = if is_out_of_memory { self.beyond_heap_limit(append) } else { append(self) } {
            self.catch(thrown);
        }
        frames.clear();
    }

    fn append_frames(
        &mut self,
        exception: Handle,
        frames: &[TraceEntry],
        after_earlier_throw: bool,
    ) -> Result<(), Thrown> {
        let field = self.runtime().exception_class().trace;
        let old = self.root(exception.obj(self).reference(field).map(frames_in));
        let (count, words) = old.get(self).map_or((0, 0), |array| (array.element::<usize>(0), array.length()));
        // A collectible method goes into a copy, which is not seen until it has its keeper.
        let in_place =
            words > 2 * (count + frames.len()) && !frames.iter().any(|frame| frame.method.lifetime().is_collectible());
        let target = if in_place { old } else { self.copy_trace(old, frames.len() + count.max(4))? };
        let array = target.obj(self);
        if after_earlier_throw && count > 0 {
            array.set_element(2 * count, array.element::<usize>(2 * count) | ENDS_EARLIER_THROW);
        }
        for (index, frame) in (count..).zip(frames.iter()) {
            array.set_element(1 + 2 * index, frame.method.raw());
            array.set_element(2 + 2 * index, frame.il_offset as usize);
        }
        array.set_element(0, count + frames.len());
        if !in_place {
            let trace = self.with_keepers(target)?;
            exception.obj(self).set_reference(field, trace);
        }
        Ok(())
    }
}

/// Prints a stack without the heap's help, with each run of repeating frames shown once.
pub(crate) fn print_folded(out: &mut dyn Write, activations: impl Iterator<Item = Activation>) {
    const LONGEST_CYCLE: usize = 16;
    const RULE: &str = "--------------------------------";
    let methods: Vec<Method> = activations.map(|activation| activation.method).collect();
    let mut rest = &methods[..];
    while !rest.is_empty() {
        let repeats = |period: usize| rest.chunks(period).take_while(|&chunk| chunk == &rest[..period]).count();
        let cycles = (1..=LONGEST_CYCLE.min(rest.len())).map(|period| (period, repeats(period)));
        let (period, count) = cycles.into_iter().find(|&(_, count)| count > 3).unwrap_or((1, 1));
        let lines: String = rest[..period].iter().map(|method| format!("   at {}\n", method.frame_name())).collect();
        let _ = if count > 1 {
            write!(out, "Repeated {count} times:\n{RULE}\n{lines}{RULE}\n")
        } else {
            write!(out, "{lines}")
        };
        rest = &rest[period * count..];
    }
}
