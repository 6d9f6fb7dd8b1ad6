//! Runs the optimizer on one job, and installs its code.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_api::slot_ir::{Body, Op};
use cilica_jit_env::{Env, Implementation, implementation, method_id};
use cilica_types::Method;

use super::Job;
use super::observations::Process;
use crate::code::{Code, CodeKind, Optimized};
use crate::runtime::Runtime;

impl Runtime {
    /// The slot IR of a method's shared form: the same that its baseline code was made from.
    pub(super) fn shared_body(&self, method: Method) -> Option<Arc<Body>> {
        let (shared, _) = method.shared_form();
        let bodies = || self.tiering.bodies.lock().expect("poisoned");
        if let Some(body) = bodies().get(shared) {
            return body;
        }
        let body = match implementation(shared) {
            // A failure may be that of a thread that cannot bind assemblies, so it is not remembered.
            Implementation::Il => {
                Some(Arc::new(cilica_jit_import::import(&Env::new(&self.environment), method_id(shared)).ok()?))
            }
            _ => None,
        };
        bodies().insert(shared, body.clone());
        body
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
        };
        let mut code = self.run_optimizer(&Process(self, job.method.lifetime()), &request).ok()?;
        let bytes = std::mem::take(&mut code.code);
        let allocates_on_stack = body.ops.iter().any(|op| matches!(op, Op::StackAllocate { .. }));
        let lifetime = job.method.lifetime();
        let version = lifetime.keep(Optimized::new(lifetime, code, job.replace_at, allocates_on_stack));
        self.compiled.add_method(job.method);
        self.compiled.add_time(started);
        Some(self.install(job.method, &bytes, CodeKind::Optimized(version)))
    }
}
