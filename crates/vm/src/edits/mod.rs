//! Edit and Continue: a changed method goes back to how it was before its first call.
//!
//! Code of a modifiable assembly is never optimized, inlined or stored, and every call to it goes through its cell. So
//! resetting the cells is all it takes. A frame that is running holds its own link table, and ends in the old code.

mod fields;

use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard};

use cilica_types::{Method, Module, Token};
use hashbrown::{HashMap, HashSet};

use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::transitions;
use crate::unloading::is_dead;

/// For each modifiable MethodDef, its instantiations and shared forms that have code.
#[derive(Default)]
struct Compiled(Mutex<HashMap<(Module, Token), HashSet<Method>>>);

impl Runtime {
    fn modifiable_code(&self) -> MutexGuard<'_, HashMap<(Module, Token), HashSet<Method>>> {
        self.extension::<Compiled>().0.lock().expect("poisoned")
    }

    /// The method and its shared form are getting code.
    #[inline]
    pub(crate) fn note_if_modifiable(&self, method: Method, shared: Method) {
        if method.module().is_modifiable() && !method.token().is_nil() {
            self.modifiable_code().entry((method.module(), method.token())).or_default().extend([method, shared]);
        }
    }

    pub(crate) fn forget_dead_modifiable_code(&self) {
        self.modifiable_code().retain(|_, methods| {
            methods.retain(|method| !is_dead(method.lifetime()));
            !methods.is_empty()
        });
    }
}

impl Mutator {
    /// Applies a compiler's delta to a modifiable module. No thread sees only a part of it.
    pub fn apply_update(&mut self, module: Module, metadata: &[u8], code: &[u8]) -> Result<(), cilica_metadata::Error> {
        let runtime = self.runtime();
        // No thread can stop between reading a cell's code and reading its link table.
        self.with_world_stopped(|_| {
            let changed = module.apply_update(metadata, code)?;
            let mut compiled = runtime.modifiable_code();
            for method in changed.into_iter().filter_map(|token| compiled.remove(&(module, token))).flatten() {
                let record = runtime.record(method);
                record.cell.code.store(transitions::compile(), Ordering::Release);
                record.cell.data.store(0, Ordering::Release);
                record.baseline.clear();
            }
            Ok(())
        })
    }
}
