//! Compiles methods in both tiers without running them or keeping the code, for those who watch the compilers.

use cilica_jit_api::CompileError;
use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_env::{Env, Implementation, implementation, method_id};
use cilica_types::{Method, Module};

use super::observations::Process;
use crate::runtime::Runtime;
use crate::stored::precompile::methods_of;

#[derive(Clone, Default)]
pub struct Unrun {
    pub methods: usize,
    /// How many of those each tier compiled.
    pub baseline: usize,
    pub optimized: usize,
    /// A line for each method that a tier did not compile.
    pub failures: Vec<String>,
}

impl Runtime {
    /// What is generic is instantiated over `object` or, where only that meets a method's constraints, over `int`.
    pub fn compile_unrun(&'static self, modules: &[Module]) -> Unrun {
        let mut totals = Unrun::default();
        for method in modules.iter().flat_map(|&module| methods_of(module)).map(within_constraints) {
            if method.is_abstract()
                || method.contains_generic_parameters()
                || implementation(method) != Implementation::Il
            {
                continue;
            }
            totals.methods += 1;
            let (facts, shared) = (Env::new(&self.environment), method.shared_form());
            if let Err(error) = self.run_baseline_compiler(&facts, shared, self.baseline_options(shared)) {
                totals.failures.push(format!("{method} is not compiled: {}", reason(error, &facts)));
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
            match self.run_optimizer(&Process(self, method.lifetime()), &request) {
                Ok(_) => totals.optimized += 1,
                Err(error) => totals.failures.push(format!("{method} is not optimized: {}", reason(error, &facts))),
            }
        }
        totals
    }
}

fn within_constraints(method: Method) -> Method {
    let is_allowed = |method: &Method| matches!(method.constraint_violation(), Ok(None));
    if is_allowed(&method) {
        return method;
    }
    let integers = vec![method.system().int32(); method.type_arguments().len()];
    method.instantiate(&integers).ok().filter(is_allowed).unwrap_or(method)
}

fn reason(error: CompileError, facts: &Env) -> String {
    let unsupported = |feature| format!("cilica does not support {feature}");
    match error {
        CompileError::Invalid { il_offset, rule } => format!("invalid IL at IL_{il_offset:04x}: {rule}"),
        CompileError::Unsupported(feature) => unsupported(feature),
        CompileError::Unresolved => (facts.take_error().map(|error| error.to_string()))
            .or_else(|| facts.take_unsupported().map(unsupported))
            .unwrap_or_else(|| "something that it names does not load".into()),
    }
}
