//! What stored code needs to know of binding: which references have been bound, and which files names will bind to.

use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::{AssemblyName, MappedFile, Module, Result, TypeSystem};

/// An AssemblyRef row of a lasting assembly, bound to anything but CoreLib.
#[derive(Clone, Copy)]
pub struct BoundReference {
    pub from: Module,
    pub row: u32,
    pub to: Module,
}

#[derive(Default)]
pub(crate) struct BindingLog {
    references: Mutex<Vec<BoundReference>>,
    reference_count: AtomicUsize,
    /// Each trusted file is opened once, so that it stays what it was when it was first looked at.
    trusted_files: Mutex<Vec<&'static MappedFile>>,
}

thread_local! {
    static FAILED_BINDINGS: Cell<u32> = const { Cell::new(0) };
    static MAY_BIND: Cell<bool> = const { Cell::new(true) };
}

/// Also says whether every assembly that `work` asked for was bound. If not, its result might differ another time.
pub fn with_all_bound<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let before = FAILED_BINDINGS.get();
    (work(), FAILED_BINDINGS.get() == before)
}

/// Within `work`, asking for an assembly that is not bound yet fails with `WouldBind`.
pub fn without_binding<T>(work: impl FnOnce() -> T) -> T {
    let before = MAY_BIND.replace(false);
    let result = work();
    MAY_BIND.set(before);
    result
}

pub(crate) fn may_bind() -> bool {
    MAY_BIND.get()
}

pub(crate) fn note_failed_binding() {
    FAILED_BINDINGS.set(FAILED_BINDINGS.get().wrapping_add(1));
}

impl TypeSystem {
    /// Whatever has been loaded so far was found through the first this many references.
    pub fn reference_count(&self) -> usize {
        self.binding_log.reference_count.load(Ordering::Acquire)
    }

    /// In the order of binding.
    pub fn references_from(&self, first: usize) -> Vec<BoundReference> {
        self.binding_log.references.lock().unwrap_or_else(PoisonError::into_inner)[first..].to_vec()
    }

    /// The file that a trusted assembly's name binds to. From now on, replacing the file changes nothing.
    pub fn reserve_trusted(&self, name: &str) -> Option<&'static MappedFile> {
        self.trusted_file(self.trusted_path(name)?).ok().map(|(file, _)| file)
    }

    /// Also says whether it had been opened before.
    pub(crate) fn trusted_file(&self, path: &Path) -> std::io::Result<(&'static MappedFile, bool)> {
        let mut files = self.binding_log.trusted_files.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = files.iter().find(|file| file.path.as_os_str() == path.as_os_str()) {
            return Ok((known, true));
        }
        let file = MappedFile::open(path, self.permanent)?;
        files.push(file);
        Ok((file, false))
    }

    pub fn loaded_trusted(&'static self, name: &str) -> Option<Module> {
        self.default_context().find_bound(&AssemblyName::simple(name)).filter(|module| module.is_trusted())
    }
}

impl Module {
    /// Whether it is what its name binds to in the default context, without asking managed code.
    pub fn is_trusted(self) -> bool {
        let trusted = || self.system().trusted_path(self.name());
        self.context().is_default() && self.culture().is_empty() && self.path().is_some_and(|it| Some(it) == trusted())
    }

    /// Binds an AssemblyRef row.
    pub fn referenced_assembly(self, row: u32) -> Result<Self> {
        let bind = || {
            let to = self.context().bind(&self.referenced_name(row)?, Some(self))?;
            // Logged before it is published, so that whoever uses it finds it counted.
            if !self.lifetime().is_collectible() && !to.is_corelib() {
                let log = &self.system().binding_log;
                let mut references = log.references.lock().unwrap_or_else(PoisonError::into_inner);
                references.push(BoundReference { from: self, row, to });
                log.reference_count.store(references.len(), Ordering::Release);
            }
            Ok(to.0)
        };
        self.0.assembly_refs.get_or_load(&self.lifetime().0.arena, row, bind).map(Self)
    }

    /// The same, if the context already knows the name.
    pub fn reference_if_bound(self, row: u32) -> Option<Self> {
        let is_known = self.0.assembly_refs.get(row).is_some()
            || self.context().find_bound(&self.referenced_name(row).ok()?).is_some();
        is_known.then(|| self.referenced_assembly(row).ok())?
    }
}
