//! Finds the assembly that a name means in a load context.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use crate::bound::Bound;
use crate::{AssemblyName, Lifetime, LoadError, LoadErrorKind, MappedFile, Module, Result, TypeSystem, references};

/// What binding needs from the runtime. No lock is held during these calls, and they may load more.
pub trait LoadHook: Send + Sync {
    /// False on a thread that must neither load an assembly nor run managed code.
    fn may_bind(&self) -> bool;

    /// Asks managed code for an assembly.
    fn resolve(&self, request: &BindRequest<'_>) -> Result<Option<Module>>;

    /// Asks managed code to finish a type of a dynamic assembly, which is needed now.
    fn finish_type(&self, assembly: Module, name: &str) -> Result<()>;

    /// Called once for each new assembly, after it can be found.
    fn assembly_loaded(&self, assembly: Module);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindStage {
    /// A context other than the default one is asked first, through `AssemblyLoadContext.Load`.
    Override,
    /// Nothing else found it: satellite probing, then the `Resolving` and `AssemblyResolve` events.
    Fallback,
}

pub struct BindRequest<'a> {
    pub name: &'a AssemblyName<'a>,
    pub context: LoadContext,
    pub requester: Option<Module>,
    pub stage: BindStage,
}

pub(crate) struct ContextData {
    system: &'static TypeSystem,
    lifetime: Lifetime,
    /// Its own assemblies, and those of other contexts that managed code has answered with.
    bound: Mutex<Bound>,
    attachment: AtomicUsize,
}

/// A scope in which each assembly name means one assembly.
#[derive(Clone, Copy)]
pub struct LoadContext(pub(crate) &'static ContextData);

handle!(LoadContext, ContextData);

impl fmt::Display for LoadContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_default() { f.write_str("default context") } else { write!(f, "context {:#x}", self.raw()) }
    }
}

impl TypeSystem {
    pub fn new_context(&'static self, lifetime: Lifetime) -> LoadContext {
        LoadContext(lifetime.keep(ContextData {
            system: self,
            lifetime,
            bound: Mutex::default(),
            attachment: 0.into(),
        }))
    }

    /// Loads into the default context.
    pub fn load_from_path(&'static self, path: &Path) -> Result<Module> {
        self.default_context().load_from_path(path).map_err(|error| error.naming(path))
    }

    /// Binds a simple name in the default context.
    pub fn load_by_name(&'static self, name: &str) -> Result<Module> {
        self.default_context().bind(&AssemblyName::simple(name), None)
    }

    pub(crate) fn announce(&self, module: Module) {
        self.modules.lock().unwrap_or_else(PoisonError::into_inner).push(module);
        if let Some(hook) = self.hook.get() {
            hook.assembly_loaded(module);
        }
    }

    pub(crate) fn trusted_path(&self, name: &str) -> Option<&Path> {
        self.trusted_paths.iter().map(|path| path.as_path()).find(|path| {
            let bytes = path.as_os_str().as_bytes();
            let stem = &bytes[..bytes.len().saturating_sub(".dll".len())];
            stem.len().checked_sub(name.len()).is_some_and(|start| {
                matches!(stem[..start], [] | [.., b'/']) && stem[start..].eq_ignore_ascii_case(name.as_bytes())
            })
        })
    }
}

impl LoadContext {
    pub fn system(self) -> &'static TypeSystem {
        self.0.system
    }

    pub fn lifetime(self) -> Lifetime {
        self.0.lifetime
    }

    pub fn is_default(self) -> bool {
        self == self.system().default_context()
    }

    pub fn bind(self, name: &AssemblyName<'_>, requester: Option<Module>) -> Result<Module> {
        self.try_bind(name, requester)?.ok_or_else(|| LoadError::file_not_found(name))
    }

    /// `None` if there is no such assembly.
    pub fn try_bind(self, name: &AssemblyName<'_>, requester: Option<Module>) -> Result<Option<Module>> {
        let found = self.search(name, requester);
        if !matches!(found, Ok(Some(_))) {
            references::note_failed_binding();
        }
        found
    }

    fn search(self, name: &AssemblyName<'_>, requester: Option<Module>) -> Result<Option<Module>> {
        let system = self.system();
        if name.has_identity(system.corelib().name(), "") {
            return Ok(Some(system.corelib()));
        }
        if let Some(bound) = self.find_bound(name) {
            return Ok(Some(bound));
        }
        let hook = system.hook.get().filter(|_| !(self.is_default() && system.binds_quietly.load(Ordering::Relaxed)));
        if !references::may_bind() || hook.is_some_and(|hook| !hook.may_bind()) {
            return Err(LoadError::file(LoadErrorKind::WouldBind, name, "This thread may not load assemblies."));
        }
        let ask = |stage| match hook {
            Some(hook) => hook.resolve(&BindRequest { name, context: self, requester, stage }),
            None => Ok(None),
        };
        let mut found = if self.is_default() { None } else { ask(BindStage::Override)? };
        if found.is_none() {
            found = system.default_context().bind_trusted(name)?;
        }
        if found.is_none() {
            found = ask(BindStage::Fallback)?;
        }
        if let Some(module) = found {
            if module.lifetime().is_collectible() && !self.lifetime().is_collectible() {
                let reason = "A non-collectible assembly may not reference a collectible assembly.";
                return Err(LoadError::file(LoadErrorKind::FileLoad, name, reason));
            }
            self.lifetime().need(module.lifetime());
            self.bind_trusted_namesake(module);
            self.bound().add(module, module.context() == self);
        }
        Ok(found)
    }

    /// Grows whenever a name is first bound in this context.
    pub fn bound_count(self) -> usize {
        self.bound().count()
    }

    fn bound(self) -> MutexGuard<'static, Bound> {
        self.0.bound.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn find_bound(self, name: &AssemblyName<'_>) -> Option<Module> {
        let fits = |module: &Module| {
            name.has_identity(module.name(), module.culture()) && name.accepts_version(module.version())
        };
        self.bound().find(&name.name, fits)
    }

    fn bind_trusted(self, name: &AssemblyName<'_>) -> Result<Option<Module>> {
        if let Some(bound) = self.find_bound(name) {
            return Ok(Some(bound));
        }
        let Some(path) = self.system().trusted_path(&name.name).filter(|_| name.culture.is_empty()) else {
            return Ok(None);
        };
        match self.open(path) {
            Ok(module)
                if name.has_identity(module.name(), module.culture()) && name.accepts_version(module.version()) =>
            {
                self.register(module).map(Some)
            }
            Err(error) if error.kind() != LoadErrorKind::FileNotFound => Err(error),
            _ => Ok(None),
        }
    }

    /// If the context already has this assembly, that is the result.
    pub fn load_from_path(self, path: &Path) -> Result<Module> {
        if let Some(loaded) = self.bound().own_at(path) {
            return Ok(loaded);
        }
        match self.open(path) {
            Ok(module) => self.register(module),
            // The stock runtime recognizes the paths of loaded files without regard to case.
            Err(error) => self.bound().own_at_any_case(path).ok_or(error),
        }
    }

    pub fn load_from_bytes(self, bytes: &[u8]) -> Result<Module> {
        self.register(Module::parse(self, self.lifetime().0.arena.aligned_bytes(bytes), None)?)
    }

    fn open(self, path: &Path) -> Result<Module> {
        let system = self.system();
        let is_trusted = self.is_default() && system.trusted_paths.iter().any(|it| it.as_os_str() == path.as_os_str());
        let opened = match is_trusted {
            true => system.trusted_file(path),
            false => MappedFile::open(path, self.lifetime()).map(|file| (file, false)),
        };
        let (file, was_reserved) = opened.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => LoadError::file_not_found(path.display()),
            _ => LoadError::file(LoadErrorKind::FileLoad, path.display(), cause),
        })?;
        if was_reserved && file.was_rewritten_in_place() {
            let reason = "It was overwritten while the program, whose cached code relies on it, was running.";
            return Err(LoadError::file(LoadErrorKind::FileLoad, path.display(), reason));
        }
        Module::parse(self, file.bytes, Some(file))
    }

    /// In the default context no assembly may take a trusted one's name, so that one is bound before any other is.
    fn bind_trusted_namesake(self, module: Module) -> Option<Module> {
        let is_rival = self.is_default() && module.culture().is_empty() && !module.is_trusted();
        let name = AssemblyName::simple(module.name());
        let trusted =
            (is_rival && self.system().trusted_path(module.name()).is_some()).then(|| self.bind_trusted(&name));
        trusted?.ok()?.filter(|trusted| trusted.is_trusted())
    }

    fn register(self, module: Module) -> Result<Module> {
        if let Some(trusted) = self.bind_trusted_namesake(module).filter(|it| it.version() >= module.version()) {
            return Ok(trusted);
        }
        let name = module.assembly_name();
        {
            let mut bound = self.bound();
            let is_rival = |other: &Module| other.context() == self && name.has_identity(other.name(), other.culture());
            if let Some(existing) = bound.find(module.name(), is_rival) {
                if existing.mvid() == module.mvid() {
                    return Ok(existing);
                }
                return Err(LoadError::file(
                    LoadErrorKind::FileLoad,
                    name,
                    "Assembly with same name is already loaded",
                ));
            }
            bound.add(module, true);
        }
        self.system().announce(module);
        Ok(module)
    }
}
