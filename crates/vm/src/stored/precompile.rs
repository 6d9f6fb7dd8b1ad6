//! `cilica compile`: compiles every method of some assemblies, and all that those name, without running any of it.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};

use cilica_cache::{Flavor, Kind, PackWriter};
use cilica_jit_api::Symbol;
use cilica_jit_env::{Implementation, implementation};
use cilica_metadata::Table;
use cilica_types::{Method, Module, Type};
use hashbrown::HashSet;

use super::baseline::Draft;
use crate::ids;
use crate::runtime::Runtime;

/// Generic code can name ever larger instantiations of itself. Those with more parts than this wait for their calls.
const MOST_TYPE_PARTS: usize = 12;

#[derive(Clone, Copy)]
pub struct Progress {
    pub done: usize,
    /// Grows as methods name others.
    pub known: usize,
}

pub struct Precompiled {
    pub bytes: Vec<u8>,
    pub baseline: usize,
    pub optimized: usize,
}

#[derive(Default)]
struct Work {
    waiting: VecDeque<Method>,
    methods: HashSet<Method>,
    types: HashSet<Type>,
    busy: usize,
    done: usize,
    drafts: Vec<Draft>,
}

fn parts(types: &[Type]) -> usize {
    types.iter().map(|ty| 1 + parts(ty.type_arguments())).sum()
}

impl Work {
    fn add(&mut self, method: Method) {
        if method.is_abstract() || method.contains_generic_parameters() {
            return;
        }
        let shared = method.shared_form();
        if parts(shared.owner().type_arguments()) + parts(shared.type_arguments()) <= MOST_TYPE_PARTS
            && self.methods.insert(shared)
        {
            self.waiting.push_back(shared);
        }
    }

    /// What may be called on the type's objects, or on its first use.
    fn add_unnamed_methods(&mut self, ty: Type) {
        let lineage = std::iter::successors(Some(ty), |ty| ty.parent().ok()?);
        for ty in lineage.filter(|ty| !ty.is_array()) {
            if !self.types.insert(ty) {
                return;
            }
            let is_unnamed = |method: &Method| method.is_virtual() || method.is_class_constructor();
            ty.methods().filter(is_unnamed).for_each(|method| self.add(over_references(method)));
        }
    }

    fn follow(&mut self, symbol: Symbol) {
        match symbol {
            Symbol::Method(method) | Symbol::Dispatch(method) | Symbol::NativeEntry(method) => {
                self.add(ids::method(method))
            }
            Symbol::Type(ty) | Symbol::Constrained(ty, _) => self.add_unnamed_methods(ids::ty(ty)),
            Symbol::ClassInitialized(ty) => ids::ty(ty).class_constructor().into_iter().for_each(|it| self.add(it)),
            _ => {}
        }
    }
}

/// What is generic is instantiated over `object`.
pub(crate) fn methods_of(module: Module) -> impl Iterator<Item = Method> {
    let types = (1..=module.metadata().row_count(Table::TypeDef)).filter_map(move |row| {
        let count = module.type_in_row(row, &[]).ok()?.type_arguments().len();
        module.type_in_row(row, &vec![module.system().object(); count]).ok()
    });
    types.flat_map(|ty| ty.methods()).map(over_references)
}

/// Of a generic method, the instantiation whose code all those over reference types share.
fn over_references(method: Method) -> Method {
    match method.generic_count() as usize {
        0 => method,
        count => method.instantiate(&vec![method.system().object(); count]).unwrap_or(method),
    }
}

fn on_all_processors(work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            if std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, &work).is_err() {
                work();
            }
        }
    });
}

impl Runtime {
    /// Makes a pack, on all processors. The error is a file that may have changed meanwhile. With `framework_only`,
    /// the code rests on nothing outside CoreLib's folder.
    pub fn precompile(
        &'static self,
        roots: &[Module],
        framework_only: bool,
        flavor: Flavor,
        report: &(dyn Fn(Progress) + Sync),
    ) -> Result<Precompiled, &'static Path> {
        // What a profile has seen comes first, and so lies together in the file.
        let (mut work, (profiled, hot)) = (Work::default(), self.given_methods());
        profiled.into_iter().for_each(|method| work.add(method));
        let dense = work.waiting.len();
        for (owner, name, parameters) in STARTERS {
            work.add(self.core_method(owner, name, parameters));
        }
        roots.iter().flat_map(|&module| methods_of(module)).for_each(|method| work.add(method));
        let (work, changed) = (Mutex::new(work), Condvar::new());
        on_all_processors(|| self.compile_all(&work, &changed, report));
        let writer = PackWriter::new(self.types, flavor, None, framework_only.then(|| self.framework_folder()));
        let mut writer = writer.ok_or_else(|| self.types.corelib().path().expect("CoreLib has a file"))?;
        for draft in work.into_inner().expect("poisoned").drafts {
            draft.add_to(&mut writer);
        }
        roots.iter().for_each(|&module| self.add_valid_types(module, |_| true, &mut writer));
        let (next, output) = (AtomicUsize::new(0), Mutex::new((&mut writer, HashSet::new())));
        on_all_processors(|| {
            while let Some(method) = hot.get(next.fetch_add(1, Relaxed)) {
                let draft = self.draft_optimized(method, None);
                let (writer, profiled) = &mut *output.lock().expect("poisoned");
                self.add_optimized(method, draft, writer, profiled);
                report(Progress { done: next.load(Relaxed).min(hot.len()), known: hot.len() });
            }
        });
        let mut files = self.types.modules().into_iter().filter_map(Module::file);
        if let Some(file) = files.find(|file| !file.is_unchanged()) {
            return Err(&file.path);
        }
        let [baseline, optimized] = [Kind::Baseline, Kind::Optimized].map(|kind| writer.count(kind));
        Ok(Precompiled { bytes: writer.to_bytes(dense), baseline, optimized })
    }

    fn compile_all(&self, work: &Mutex<Work>, changed: &Condvar, report: &(dyn Fn(Progress) + Sync)) {
        let mut state = work.lock().expect("poisoned");
        loop {
            state = changed.wait_while(state, |work| work.waiting.is_empty() && work.busy > 0).expect("poisoned");
            let Some(method) = state.waiting.pop_front() else { return };
            state.busy += 1;
            drop(state);
            // What does not compile is left to fail at its call, if it has one.
            let compiled = (implementation(method) == Implementation::Il).then(|| self.compile_to_store(method));
            let (symbols, draft) = compiled.flatten().unwrap_or_default();
            state = work.lock().expect("poisoned");
            symbols.into_iter().for_each(|symbol| state.follow(symbol));
            state.drafts.extend(draft);
            (state.busy, state.done) = (state.busy - 1, state.done + 1);
            report(Progress { done: state.done, known: state.methods.len() });
            if state.waiting.len() > 1 || state.busy == 0 {
                changed.notify_all();
            }
        }
    }
}

/// What the runtime calls before `Main`.
const STARTERS: [(&str, &str, u32); 2] =
    [("System.AppContext", "Setup", 3), ("System.Environment", "InitializeCommandLineArgs", 3)];
