//! Runs the optimizer on one job, and installs its code.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_api::slot_ir::{Body, Op};
use cilica_jit_env::{Env, Implementation, implementation, method_id};
use cilica_types::Method;

use super::observations::Process;
use super::{Job, POSTPONED_IMPORTS};
use crate::code::{Code, CodeKind, Optimized};
use crate::runtime::Runtime;

impl Runtime {
    /// The slot IR of a method's shared form: the same that its baseline code was made from.
    pub(crate) fn shared_body(&'static self, method: Method) -> Option<Arc<Body>> {
        let shared = method.shared_form();
        if self.rarities(shared).stays_in_baseline.load(Ordering::Relaxed) {
            return None;
        }
        let bodies = || self.tiering.bodies.lock().expect("poisoned");
        if let Some(body) = bodies().get(shared) {
            return body;
        }
        let body = match implementation(shared) {
            Implementation::Il => {
                let import = || cilica_jit_import::import(&Env::new(&self.environment), method_id(shared));
                let (body, all_bound) = cilica_types::with_all_bound(import);
                // Stored code runs without the assemblies that compiling it would have bound.
                if !all_bound
                    && crate::Mutator::current().is_none()
                    && (self.has_stored_baseline(shared) || self.has_saved_profile(method))
                {
                    self.tiering.lock().unimported.push(shared);
                    POSTPONED_IMPORTS.set(POSTPONED_IMPORTS.get() + 1);
                }
                // A failure may be that of a thread that cannot bind assemblies, so it is not remembered.
                Some(Arc::new(body.ok().filter(|_| all_bound)?))
            }
            _ => None,
        };
        bodies().insert(shared, body.clone());
        body
    }

    pub(crate) fn never_optimize(&self, shared: Method) {
        self.rarities(shared).stays_in_baseline.store(true, Ordering::Relaxed);
    }

    /// Binds, on a thread of the program, the assemblies that the optimizer's thread was missing.
    pub(super) fn import_for_optimizer(&'static self) {
        let methods = std::mem::take(&mut self.tiering.lock().unimported);
        for method in methods {
            if self.shared_body(method).is_none() {
                self.never_optimize(method);
            }
        }
    }

    pub(super) fn optimize(&'static self, job: Job, speculate: bool) -> Option<&'static Code> {
        let started = Instant::now();
        // The optimizer's thread has this already.
        let _loaded = crate::Mutator::current().map(|_| self.unloader.unloading.read().expect("poisoned"));
        let body = self.shared_body(job.method)?;
        if job.replace_at.is_some_and(|op| body.ops[op.index()] != Op::LoopHead { replaceable: true }) {
            return None;
        }
        let number = self.tiering.compilations.fetch_add(1, Ordering::Relaxed);
        if self.settings.optimize_range.as_ref().is_some_and(|range| !range.contains(&number)) {
            return None;
        }
        let request = OptimizeRequest {
            method: method_id(job.method),
            replace_at: job.replace_at,
            speculate,
            stress_seed: self.settings.guard_stress.then(|| self.settings.stress_seed.wrapping_add(number)),
            detail: self.watcher().map(|watcher| watcher.detail()).unwrap_or_default(),
        };
        self.trace_compilation_start(job.method);
        let mut code = self.run_optimizer(&Process(self, job.method.lifetime()), &request).ok()?;
        let bytes = std::mem::take(&mut code.code);
        code.remarks.clear();
        let allocates_on_stack = body.ops.iter().any(|op| matches!(op, Op::StackAllocate { .. }));
        let lifetime = job.method.lifetime();
        let version = lifetime.keep(Optimized::new(lifetime, code, job.replace_at, allocates_on_stack));
        self.compiled.add_method(job.method);
        self.compiled.add_time(started);
        Some(self.install(job.method, &bytes, CodeKind::Optimized(version)))
    }
}
