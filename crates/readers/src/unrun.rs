//! What the optimizer would observe in a process where nothing has run.

use std::sync::Arc;

use cilica_abi::value::Scalar;
use cilica_jit_api::observations::{Binding, CallTarget, Constant, ExactBody, Inlining, MethodTraits, TypeTraits};
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::{Body, OpIndex};
use cilica_jit_api::{FieldId, MethodId, Observations, Symbol, TypeId};
use cilica_jit_env::{Env, Environment, Implementation, implementation, method_id, method_of, type_id, type_of};
use cilica_types::{Method, TypeSystem};

/// Importing larger callees would take most of a fuzzer's time.
const LARGEST_INLINED: u32 = 40;

pub struct Unrun {
    types: &'static TypeSystem,
    environment: Environment,
}

impl Unrun {
    pub fn new(types: &'static TypeSystem) -> Self {
        Self { types, environment: Environment::new(types) }
    }

    pub fn shared_body(&self, method: Method) -> Option<Body> {
        let shared = Some(method.shared_form()).filter(|&shared| implementation(shared) == Implementation::Il)?;
        cilica_jit_import::import(&Env::new(&self.environment), method_id(shared)).ok()
    }
}

impl Observations for Unrun {
    fn describe(&self, symbol: Symbol) -> String {
        format!("{symbol:?}")
    }

    fn method_traits(&self, method: MethodId) -> MethodTraits {
        let il_size = method_of(method).body().ok().flatten().map_or(0, |body| body.code.len() as u32);
        let inlining = if il_size <= LARGEST_INLINED { Inlining::Default } else { Inlining::Never };
        MethodTraits { il_size, inlining, builtin: None }
    }

    fn evaluate(&self, _: MethodId, _: [i64; 2]) -> i64 {
        unreachable!("no method is said to be a pure function")
    }

    fn body(&self, method: MethodId) -> Option<ExactBody> {
        let method = method_of(method);
        self.environment.exact_body(Arc::new(self.shared_body(method)?), method)
    }

    fn profile(&self, _: MethodId) -> Option<Vec<u64>> {
        None
    }

    fn failed_guesses(&self, _: MethodId) -> Vec<(OpIndex, Guess)> {
        Vec::new()
    }

    fn binding(&self, symbol: Symbol) -> Binding {
        match symbol {
            Symbol::Type(ty) => Binding::Bound(type_of(ty).handle() as u64),
            _ => Binding::Lazy(std::ptr::from_ref(self.types.permanent().keep(0_u64)).addr() as u64),
        }
    }

    fn type_traits(&self, ty: TypeId) -> Option<TypeTraits> {
        cilica_jit_env::type_traits(type_of(ty))
    }

    fn type_cache_hash(&self, _: u64) -> Option<u32> {
        None
    }

    fn object_type(&self) -> TypeId {
        type_id(self.types.object())
    }

    fn profiled_type(&self, _: u64) -> Option<TypeId> {
        None
    }

    fn cell_target(&self, _: u64) -> Option<CallTarget> {
        None
    }

    fn dispatch_target(&self, _: TypeId, _: MethodId) -> Option<CallTarget> {
        None
    }

    fn can_cast(&self, from: TypeId, to: TypeId) -> Option<bool> {
        type_of(from).is_instance_of(type_of(to)).ok()
    }

    fn constant_static(&self, _: FieldId, _: u32, _: Scalar) -> Option<Constant> {
        None
    }

    fn constant_at(&self, _: Symbol, _: u32, _: Scalar) -> Option<Constant> {
        None
    }
}
