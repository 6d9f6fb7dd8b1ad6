//! What `cilica explain` and `cilica profile` see of a running program. A runtime has at most one watcher.

mod profiles;
mod samples;

use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::{Guess, OptimizeRequest, OptimizedCode, Site};
use cilica_jit_api::remarks::Detail;
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{CompileError, MethodId, Symbol};
use cilica_types::{Method, Type};
pub use profiles::{Counts, ProfiledSite};
pub use samples::{Interrupted, Running, Whereabouts};

use crate::code::log::names::type_name;
pub use crate::code::log::names::{MethodSet, full_name};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// It is called on any thread, at times with the runtime's locks held.
pub trait Watcher: Sync {
    /// Before any method is compiled.
    fn start(&'static self, runtime: &'static Runtime) -> std::io::Result<()>;

    /// What the optimizer is asked for.
    fn detail(&self) -> Detail {
        Detail::None
    }

    /// If so, nothing is optimized, and each call of a method that has IL comes to [`Self::on_call`].
    fn sees_calls(&self) -> bool {
        false
    }

    fn on_event(&self, _: Method, _: Event) {}

    fn on_call(&self, _: &Mutator, _: Call) {}

    /// For an object that has not fitted in the thread's buffer, which is the likelier the larger it is.
    fn on_allocation(&self, _: &Mutator, _: Type) {}
}

/// Frames are told apart by their addresses, which are the lower the newer they are.
pub struct Call {
    pub callee: Method,
    pub frame: usize,
    /// Of the next older managed frame.
    pub callers_frame: Option<usize>,
}

/// In a method's life.
pub enum Event<'a> {
    /// The method is a shared form.
    BaselineCompiled(&'a BaselineCode),
    /// The method is about to run in baseline code, its own or its shared form's, for the first time.
    Started,
    /// It is handed to the optimizer, after at least this many calls and loop turns.
    Hot {
        replace_at: Option<OpIndex>,
        calls: u64,
        loop_turns: u64,
        /// It has been optimized before, and those counts mean little.
        is_again: bool,
    },
    Optimized(&'a OptimizeRequest, &'a Result<OptimizedCode, CompileError>),
    /// Optimized code has taken over a running frame at this loop.
    Replaced(OpIndex),
    /// The sites are outermost first, here and below.
    GuardFailed(Guess, &'a [Site]),
    ExceptionLanded(&'a [Site]),
}

pub fn method_of(id: MethodId) -> Method {
    crate::ids::method(id)
}

pub fn type_full_name(ty: Type) -> String {
    type_name(ty)
}

impl Runtime {
    /// Nothing may have been compiled yet.
    pub fn watch(&'static self, watcher: &'static dyn Watcher) -> std::io::Result<()> {
        let _ = self.log.watcher.set(watcher);
        self.environment.calls_trivial_methods.fetch_or(watcher.sees_calls(), std::sync::atomic::Ordering::Relaxed);
        watcher.start(self)
    }

    #[inline]
    pub(crate) fn watcher(&self) -> Option<&'static dyn Watcher> {
        self.log.watcher.get().copied()
    }

    #[inline]
    pub(crate) fn call_watcher(&self) -> Option<&'static dyn Watcher> {
        self.watcher().filter(|watcher| watcher.sees_calls())
    }

    #[inline]
    pub(crate) fn tell(&self, method: Method, event: Event) {
        if let Some(watcher) = self.watcher() {
            watcher.on_event(method, event);
        }
    }

    /// Spelled as [`full_name`] does.
    pub fn symbol_name(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Type(ty) => type_name(crate::ids::ty(ty)),
            Symbol::Method(method) | Symbol::Dispatch(method) => full_name(method_of(method)),
            _ => self.describe(symbol),
        }
    }
}
