//! A method's first call: binds it to the runtime's own code, or compiles it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use cilica_jit_api::CompileError;
use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_env::{Env, Implementation as Declared};
use cilica_types::Method;

use super::link_table::LinkTable;
use super::{Baseline, Code, CodeKind};
use crate::calls::runtime_call::{Bindings, Implementation};
use crate::exceptions::Thrown;
use crate::runtime::Runtime;
use crate::settings::Tiers;
use crate::threads::mutator::Mutator;
use crate::transitions;

/// What `System.Runtime.JitInfo` reports. The time includes loading types.
#[derive(Default)]
pub struct CompileTotals {
    pub methods: AtomicU64,
    pub il_bytes: AtomicU64,
    pub nanoseconds: AtomicU64,
}

/// Zero for a stub.
pub(crate) fn il_size(method: Method) -> u32 {
    method.body().ok().flatten().map_or(0, |body| body.code.len() as u32)
}

/// Stock .NET makes its own event sources at start-up. Here they are made before these methods first look for them, so
/// the methods are never optimized or inlined.
pub(crate) fn lists_event_sources(method: Method) -> bool {
    method.module().is_corelib()
        && (method.is_named("CallBackForExistingEventSources") || method.is_named("GetSources"))
}

impl CompileTotals {
    pub(crate) fn add_method(&self, method: Method) {
        self.add(|totals| &totals.methods, 1);
        self.add(|totals| &totals.il_bytes, il_size(method).into());
    }

    pub(crate) fn add_time(&self, started: Instant) {
        self.add(|totals| &totals.nanoseconds, started.elapsed().as_nanos() as u64);
    }

    /// Each thread also has totals of its own, as an extension.
    fn add(&self, figure: fn(&Self) -> &AtomicU64, amount: u64) {
        figure(self).fetch_add(amount, Ordering::Relaxed);
        if let Some(thread) = Mutator::current() {
            // SAFETY: the current thread's mutator is alive, and its extensions are only ever shared.
            figure(unsafe { thread.as_ref() }.extension()).fetch_add(amount, Ordering::Relaxed);
        }
    }
}

impl Runtime {
    pub(crate) fn existing_baseline(&self, method: Method) -> Option<Baseline> {
        let record = self.record(method);
        let code = record.baseline.get()?;
        let CodeKind::Baseline(form) = &code.kind else { return None };
        let table = record.cell.data.load(Ordering::Acquire);
        // SAFETY: the data of a cell with baseline code is zero or its link table.
        (table != 0).then(|| Baseline { code, form, table: unsafe { LinkTable::at(table) } })
    }

    pub(crate) fn baseline_options(&self, method: Method) -> BaselineOptions {
        if self.call_watcher().is_some() {
            return BaselineOptions { count: true, instrument: false };
        }
        let count = self.settings.tiers != Tiers::BaselineOnly && crate::tiering::may_optimize(method);
        BaselineOptions { count, instrument: count && self.tiering.uses_profiles }
    }

    /// An assembly that the importer did without may be bound later, and the slot IR would then differ. So such code
    /// is neither stored nor optimized, and is not made at all if it `can_wait`.
    fn compile_shared(
        &'static self,
        facts: &Env,
        method: Method,
        can_wait: bool,
    ) -> Result<&'static Code, CompileError> {
        self.stored_baseline_or(method, || {
            let started = Instant::now();
            self.trace_compilation_start(method);
            let compile = || self.run_baseline_compiler(facts, method, self.baseline_options(method));
            let (layout, all_bound) = cilica_types::with_all_bound(compile);
            let layout: BaselineCode = layout?;
            match all_bound {
                false if can_wait => return Err(CompileError::Unresolved),
                false => self.never_optimize(method),
                true => {}
            }
            self.compiled.add_method(method);
            let (size, code) = (layout.code.len(), self.install_baseline(method, layout));
            self.compiled.add_time(started);
            Ok((code, all_bound.then_some(size)))
        })
    }

    /// Compiles a shared form before its first call. False if it needs an assembly that is not bound yet.
    pub(super) fn compile_ahead(&'static self, shared: Method) -> bool {
        // An edit does not wait for this thread.
        if shared.module().is_modifiable() {
            return true;
        }
        let (code, facts) = (&self.record(shared).baseline, Env::new(&self.environment));
        let compile = || code.get().is_none().then(|| self.compile_shared(&facts, shared, true).ok()).flatten();
        let (fresh, all_bound) = cilica_types::with_all_bound(compile);
        if let Some(fresh) = fresh {
            code.publish(fresh);
        }
        all_bound
    }
}

impl Bindings {
    /// `None` for a method that has IL. Fails with the name of a runtime call that is not bound.
    pub fn implementation(&self, method: Method) -> Result<Option<Implementation>, String> {
        let (name, found) = match cilica_jit_env::implementation(method) {
            Declared::Il => return Ok(None),
            Declared::QCall(name) => (name.to_owned(), self.find(name)),
            Declared::FCall => {
                let name = format!("{}::{}", method.owner().name(), method.name());
                let overload = || self.find(&format!("{name}/{}", method.param_count()));
                let found = self.find(&name).or_else(overload);
                (name, found)
            }
        };
        found.map(Some).ok_or(name)
    }
}

impl Mutator {
    /// Makes the method's cell lead to its code.
    pub fn prepare_method(&mut self, method: Method) -> Result<(), Thrown> {
        let runtime = self.runtime();
        let cell = &runtime.record(method).cell;
        if cell.code.load(Ordering::Acquire) != transitions::compile() {
            return Ok(());
        }
        if method.is_internal_call() && !method.module().is_corelib() && !method.owner().is_delegate() {
            return Err(match method.owner().attributes() & cilica_metadata::flags::type_def::IMPORT {
                0 => self
                    .throw("System.Security.SecurityException", "ECall methods must be packaged into a system module."),
                _ => {
                    self.throw("System.PlatformNotSupportedException", "COM Interop is not supported on this platform.")
                }
            });
        }
        let code = match runtime.bindings.implementation(method) {
            Err(name) => return Err(self.throw_unsupported(&format!("the runtime call {name}"))),
            Ok(Some(Implementation::C(function))) => function as usize,
            Ok(Some(Implementation::Rust(shim))) => {
                cell.data.store(shim as usize, Ordering::Release);
                transitions::runtime_call()
            }
            Ok(None) => {
                if method.is_synthetic() {
                    (runtime.bindings.prepare_synthetic_method)(self, method)?;
                }
                if lists_event_sources(method) {
                    (runtime.bindings.create_event_sources)(self)?;
                }
                if let Some(finding) = runtime.objection_to(method) {
                    return Err(self.throw("System.Security.VerificationException", &finding.to_string()));
                }
                self.first_code(method)?.start
            }
        };
        let _ = cell.code.compare_exchange(transitions::compile(), code, Ordering::AcqRel, Ordering::Acquire);
        Ok(())
    }

    fn first_code(&mut self, method: Method) -> Result<&'static Code, Thrown> {
        let runtime = self.runtime();
        runtime.profile_files.note(method);
        let has_stored_code = match self.stored_entry_point(method) {
            Ok(code) => return Ok(code),
            Err(has_stored_code) => has_stored_code,
        };
        if let Some(code) = runtime.optimize_before_first_call(method) {
            return Ok(code);
        }
        let baseline = self.baseline_of(method)?;
        runtime.hasten_if_known_hot(method, baseline.table, has_stored_code);
        Ok(baseline.code)
    }

    /// The method's baseline code and link table, made if need be. Racing threads publish once.
    #[inline]
    pub(crate) fn baseline_of(&mut self, method: Method) -> Result<Baseline, Thrown> {
        self.runtime().existing_baseline(method).map_or_else(|| self.make_baseline(method), Ok)
    }

    #[inline(never)]
    fn make_baseline(&mut self, method: Method) -> Result<Baseline, Thrown> {
        let runtime = self.runtime();
        let shared = method.shared_form();
        runtime.startup_profile.note(shared);
        let shared_code = &runtime.record(shared).baseline;
        let code = loop {
            if let Some(code) = shared_code.get() {
                break code;
            }
            // Binding an assembly runs managed code, during which the method may be edited.
            let generation = method.module().generation();
            let fresh = self.compile_baseline(shared)?;
            if method.module().generation() == generation {
                break shared_code.publish(fresh);
            }
        };
        runtime.note_if_modifiable(method, shared);
        let record = runtime.record(method);
        if let CodeKind::Baseline(form) = &record.baseline.publish(code).kind {
            let table = LinkTable::new(method.lifetime(), &record.cell, form, &runtime.binders);
            if form.profile_words > cilica_jit_api::profile::VALUE_WORDS {
                runtime.note_profile(table);
            }
            runtime.tiering.start_counting(table);
            if runtime.call_watcher().is_some() {
                table.call_countdown().store(0, Ordering::Relaxed);
            }
            if record.cell.data.compare_exchange(0, table.address(), Ordering::AcqRel, Ordering::Acquire).is_ok() {
                runtime.tell(method, crate::watch::Event::Started);
            }
        }
        Ok(runtime.existing_baseline(method).expect("just published"))
    }

    fn compile_baseline(&mut self, method: Method) -> Result<&'static Code, Thrown> {
        let runtime = self.runtime();
        let facts = Env::new(&runtime.environment);
        runtime.compile_shared(&facts, method, false).map_err(|error| match error {
            CompileError::Invalid { il_offset, rule } => self.throw(
                "System.InvalidProgramException",
                &format!("Invalid IL in {method} at IL_{il_offset:04x}: {rule}"),
            ),
            CompileError::Unsupported(feature) => self.throw_unsupported(&format!("{feature} (in {method})")),
            CompileError::Unresolved => match facts.take_error() {
                Some(error) => self.throw_load_error(&error),
                None => {
                    self.throw_unsupported(&format!("{} (in {method})", facts.take_unsupported().unwrap_or_default()))
                }
            },
        })
    }
}
