//! Runs static constructors: once each, and without deadlock (ECMA-335 II.10.5.3.3).

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};

use cilica_types::Type;
use hashbrown::HashMap;

use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::unloading::{KeptObject, is_dead};

#[derive(Default)]
pub(super) struct Initializers {
    state: Mutex<State>,
    finished: Condvar,
    /// How many have finished. Each type's attachment is then its number among them, from one.
    count: AtomicUsize,
}

/// Threads are named by their mutators' addresses.
#[derive(Default)]
struct State {
    running: HashMap<Type, usize>,
    waiting: HashMap<usize, Type>,
    /// The `TypeInitializationException`, which every later use throws again.
    failed: HashMap<Type, KeptObject>,
}

enum Turn {
    Run,
    Done,
    /// This thread is running the constructor, or a thread that waits for it is.
    Cycle,
    Failed(KeptObject),
}

impl Initializers {
    fn take_turn(&self, ty: Type, thread: usize) -> Turn {
        let mut state = self.state.lock().expect("poisoned");
        loop {
            if ty.attachment().load(Ordering::Acquire) != 0 {
                return Turn::Done;
            }
            if let Some(&exception) = state.failed.get(&ty) {
                return Turn::Failed(exception);
            }
            let Some(&runner) = state.running.get(&ty) else {
                state.running.insert(ty, thread);
                return Turn::Run;
            };
            let awaited_runner = |runner: &usize| state.running.get(state.waiting.get(runner)?).copied();
            if std::iter::successors(Some(runner), awaited_runner).any(|runner| runner == thread) {
                return Turn::Cycle;
            }
            state.waiting.insert(thread, ty);
            state = self.finished.wait(state).expect("poisoned");
            state.waiting.remove(&thread);
        }
    }

    pub fn forget_dead(&self) {
        self.state.lock().expect("poisoned").failed.retain(|ty, _| !is_dead(ty.lifetime()));
    }

    fn finish(&self, ty: Type, failure: Option<KeptObject>) {
        let mut state = self.state.lock().expect("poisoned");
        state.running.remove(&ty);
        match failure {
            Some(exception) => drop(state.failed.insert(ty, exception)),
            None => ty.attachment().store(self.count.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Release),
        }
        if !state.waiting.is_empty() {
            self.finished.notify_all();
        }
    }
}

/// As stock .NET names the type: no type arguments, and no enclosing type.
fn initializer_name(ty: Type) -> String {
    if ty.namespace().is_empty() { ty.name().to_owned() } else { format!("{}.{}", ty.namespace(), ty.name()) }
}

impl Runtime {
    pub fn is_initialized(&self, ty: Type) -> bool {
        self.initialization_number(ty).is_some() || !ty.has_class_constructor()
    }

    pub(crate) fn initialization_number(&self, ty: Type) -> Option<usize> {
        Some(ty.attachment().load(Ordering::Acquire)).filter(|&number| number != 0)
    }

    pub(crate) fn initialized_classes(&self) -> usize {
        self.statics.initializers.count.load(Ordering::Relaxed)
    }
}

impl Mutator {
    /// Runs the type's static constructor if need be. False if it is still running, in a cycle.
    pub fn initialize_class(&mut self, ty: Type) -> Result<bool, Thrown> {
        let runtime = self.runtime();
        let Some(constructor) = ty.class_constructor().filter(|_| !runtime.is_initialized(ty)) else {
            return Ok(true);
        };
        let (initializers, thread) = (&runtime.statics.initializers, std::ptr::from_ref(self) as usize);
        let failure = match self.blocking(|| initializers.take_turn(ty, thread)) {
            Turn::Done => return Ok(true),
            Turn::Cycle => return Ok(false),
            Turn::Failed(exception) => exception,
            Turn::Run => {
                let failure = self.call(constructor, &[]).err().map(|thrown| self.record_failure(ty, thrown));
                initializers.finish(ty, failure);
                let Some(failure) = failure else { return Ok(true) };
                failure
            }
        };
        let exception = failure.root(self);
        self.clear_trace(exception);
        Err(self.throw_object(exception))
    }

    fn record_failure(&mut self, ty: Type, thrown: Thrown) -> KeptObject {
        let cause = self.catch(thrown);
        let wrapped = self.new_string(&initializer_name(ty)).and_then(|name| {
            self.construct("System.TypeInitializationException", &["String", "Exception"], &[name.into(), cause.into()])
        });
        let exception = wrapped.unwrap_or_else(|thrown| self.catch(thrown));
        self.keep_for(ty.lifetime(), exception)
    }
}
