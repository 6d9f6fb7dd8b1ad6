//! `--require-verifiable`: methods from outside the framework are verified before they are compiled
//! or inlined.

use std::path::{Component, PathBuf};
use std::sync::atomic::Ordering;

use cilica_jit_env::{LateBody, Referent};
use cilica_types::{LoadError, LoadErrorKind, Method, Module};
use cilica_verify::{Finding, Subject, verify_body, verify_method};

use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// Whose code may run unverified.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The folder that holds the frameworks.
    pub frameworks: PathBuf,
    /// Simple names of assemblies.
    pub assemblies: Vec<String>,
}

impl Trust {
    fn covers(&self, module: Module) -> bool {
        // Code that names its own assembly gains nothing by that.
        let Some(path) = module.path() else { return false };
        (path.starts_with(&self.frameworks) && !path.components().any(|part| part == Component::ParentDir))
            || self.assemblies.iter().any(|name| name.eq_ignore_ascii_case(module.name()))
    }
}

impl Runtime {
    /// The first reason why a method may not run, if there is one.
    pub(crate) fn objection_to(&self, method: Method) -> Option<Finding> {
        let trust = self.settings.trust.as_ref()?;
        let late = LateBody::of(method);
        if late.is_none() && (method.is_synthetic() || trust.covers(method.module())) {
            return None;
        }
        // A generic method is verified once, for any arguments that meet its constraints.
        let definition = if late.is_some() { method } else { method.typical_definition().unwrap_or(method) };
        let admitted = &self.rarities(definition).is_admitted;
        if admitted.load(Ordering::Relaxed) {
            return None;
        }
        let findings = late.map_or_else(|| verify_method(definition), |late| verify_dynamic(method, late));
        admitted.store(findings.is_empty(), Ordering::Relaxed);
        findings.into_iter().max_by_key(|finding| (finding.severity, std::cmp::Reverse(finding.il_offset)))
    }
}

impl Mutator {
    /// A dynamic method is trusted if the code that is making it is.
    pub fn inherit_trust(&self, method: Method) {
        let Some(trust) = &self.runtime().settings.trust else { return };
        let is_emitter = |caller: &Method| {
            let owner = caller.owner();
            let is_on_the_way = owner.namespace() == "System.Reflection.Emit"
                || matches!(owner.name(), "ModuleHandle" | "MethodBase" | "MethodInfo");
            caller.module().is_corelib() && is_on_the_way
        };
        let maker = self.activations().map(|activation| activation.method).find(|caller| !is_emitter(caller));
        if maker.is_some_and(|maker| !maker.is_synthetic() && trust.covers(maker.module())) {
            self.runtime().rarities(method).is_admitted.store(true, Ordering::Relaxed);
        }
    }
}

fn verify_dynamic(method: Method, late: &LateBody) -> Vec<Finding> {
    let body = late.body.get().expect("a dynamic method's IL is read before it is compiled");
    let unknown =
        |token| LoadError::new(LoadErrorKind::BadImageFormat, format_args!("The token {token} names nothing."));
    verify_body(&Subject {
        method,
        code: &body.il,
        max_stack: u32::MAX,
        zeroes_locals: body.zeroes_locals,
        locals: &body.locals,
        clauses: &body.clauses,
        checks_access: false,
        member: &|token| match body.tokens.get(&token.0) {
            Some(&Referent::Member(member)) => Ok(member),
            _ => Err(unknown(token)),
        },
        signature: &|token| match body.tokens.get(&token.0) {
            Some(&Referent::Signature(signature)) => Ok(signature),
            _ => Err(unknown(token)),
        },
    })
}
