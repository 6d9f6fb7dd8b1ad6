//! Compiles methods in both tiers without running them or keeping the code, for those who watch the compilers.

use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_env::{Env, Implementation, implementation, method_id};
use cilica_types::Module;

use super::observations::Process;
use crate::runtime::Runtime;
use crate::stored::precompile::methods_of;

#[derive(Clone, Copy, Default)]
pub struct Unrun {
    pub methods: usize,
    /// How many of those each tier compiled.
    pub baseline: usize,
    pub optimized: usize,
}

impl Runtime {
    /// What is generic is instantiated over `object`.
    pub fn compile_unrun(&'static self, modules: &[Module]) -> Unrun {
        let mut totals = Unrun::default();
        for method in modules.iter().flat_map(|&module| methods_of(module)) {
            if method.is_abstract()
                || method.contains_generic_parameters()
                || implementation(method) != Implementation::Il
            {
                continue;
            }
            totals.methods += 1;
            let (facts, shared) = (Env::new(&self.environment), method.shared_form());
            if self.run_baseline_compiler(&facts, shared, self.baseline_options(shared)).is_err() {
                continue;
            }
            totals.baseline += 1;
            let request = OptimizeRequest {
                method: method_id(method),
                replace_at: None,
                speculate: false,
                stress_seed: None,
                detail: Default::default(),
            };
            totals.optimized += usize::from(self.run_optimizer(&Process(self, method.lifetime()), &request).is_ok());
        }
        totals
    }
}
