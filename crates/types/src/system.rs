//! The root that every module, type, method and field belongs to.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::InstructionSets;
use crate::arena::Tenure;
use crate::binding::ContextData;
use crate::module::ModuleData;
use crate::publish::Once;
use crate::ty::TypeData;
use crate::{ElementType, Known, Lifetime, LoadContext, LoadError, LoadErrorKind, LoadHook, Module, Result, Type};

/// CoreLib's contract with its runtime changes in every major version.
const SUPPORTED_MAJOR_VERSION: u16 = 10;
const CORELIB_NAME: &str = "System.Private.CoreLib";

pub struct TypeSystem {
    number: usize,
    pub(crate) permanent: Lifetime,
    pub(crate) lifetime_count: AtomicU64,
    pub(crate) trusted_paths: Vec<PathBuf>,
    pub(crate) hook: OnceLock<Box<dyn LoadHook>>,
    pub(crate) valid_types: OnceLock<crate::validate::ValidTypes>,
    pub(crate) binding_log: crate::references::BindingLog,
    /// See [`TypeSystem::bind_quietly`].
    pub(crate) binds_quietly: AtomicBool,
    pub(crate) allows_edits: AtomicBool,
    proposed_sets: std::sync::Mutex<Option<InstructionSets>>,
    instruction_sets: OnceLock<InstructionSets>,
    pub(crate) modules: Mutex<Vec<Module>>,
    pub(crate) corelib: Once<ModuleData>,
    default_context: Once<ContextData>,
    known: [Once<TypeData>; Known::ALL.len()],
}

impl TypeSystem {
    /// `trusted_paths` are the files that assembly names bind to, by file name. Only CoreLib is opened.
    /// The system is never freed, which is what lets its handles be plain pointers.
    pub fn new(corelib: &Path, trusted_paths: Vec<PathBuf>) -> Result<&'static Self> {
        Self::empty(trusted_paths, Tenure::Process).with_corelib(corelib)
    }

    /// The same, for a system that [`TypeSystem::free_all`] will free.
    pub fn new_temporary(corelib: &Path, trusted_paths: Vec<PathBuf>) -> Result<&'static Self> {
        let system = Self::empty(trusted_paths, Tenure::System);
        // SAFETY: nobody else has seen it, and an error is only text.
        system.with_corelib(corelib).inspect_err(|_| unsafe { system.free_all(&[]) })
    }

    /// No other system of this process has had the same.
    #[inline]
    pub fn number(&self) -> usize {
        self.number
    }

    fn empty(trusted_paths: Vec<PathBuf>, tenure: Tenure) -> &'static Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let system: &'static Self = Box::leak(Box::new(Self {
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            permanent: Lifetime::new(0, tenure),
            lifetime_count: AtomicU64::new(0),
            trusted_paths,
            hook: OnceLock::new(),
            proposed_sets: Default::default(),
            valid_types: OnceLock::new(),
            instruction_sets: OnceLock::new(),
            binding_log: Default::default(),
            binds_quietly: false.into(),
            allows_edits: false.into(),
            modules: Mutex::default(),
            corelib: Once::default(),
            default_context: Once::default(),
            known: std::array::from_fn(|_| Once::default()),
        }));
        system.permanent.belonging_to(system);
        system
    }

    fn with_corelib(&'static self, corelib: &Path) -> Result<&'static Self> {
        let module = self.default_context().load_from_path(corelib)?;
        let [major, ..] = module.version();
        if module.name() != CORELIB_NAME || major != SUPPORTED_MAJOR_VERSION {
            let reason = format!(
                "It is {} version {major}, but only the {CORELIB_NAME} of .NET {SUPPORTED_MAJOR_VERSION} is supported.",
                module.name()
            );
            return Err(LoadError::file(LoadErrorKind::FileLoad, corelib.display(), reason));
        }
        self.corelib.publish(module.0);
        for &known in Known::ALL.iter().filter(|known| known.element_type().is_some()) {
            self.known(known)?;
        }
        self.known(Known::Array)?;
        Ok(self)
    }

    /// Only the first hook that is set counts.
    pub fn set_hook(&self, hook: Box<dyn LoadHook>) {
        self.hook.get_or_init(|| hook);
    }

    /// For a process that will run no more managed code: any thread may bind trusted assemblies, and none is announced.
    pub fn bind_quietly(&self) {
        self.binds_quietly.store(true, Ordering::Relaxed);
    }

    /// The last call before anything has asked for them counts.
    pub fn set_instruction_sets(&self, sets: InstructionSets) {
        *self.proposed_sets.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = Some(sets);
    }

    pub fn instruction_sets(&self) -> InstructionSets {
        let proposed = || *self.proposed_sets.lock().ok()?;
        *self.instruction_sets.get_or_init(|| proposed().unwrap_or_else(InstructionSets::of_processor))
    }

    pub fn corelib(&self) -> Module {
        Module(self.corelib.get().expect("loaded by the constructor"))
    }

    pub fn default_context(&'static self) -> LoadContext {
        LoadContext(self.default_context.get_or(|| self.new_context(self.permanent).0))
    }

    /// Every assembly loaded so far, oldest first.
    pub fn modules(&self) -> Vec<Module> {
        self.modules.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Those that `is_alive` accepts. None is freed while it is being asked about.
    pub fn living_modules(&self, is_alive: impl FnMut(&Module) -> bool) -> Vec<Module> {
        self.modules.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().filter(is_alive).collect()
    }

    #[inline]
    pub fn known(&self, known: Known) -> Result<Type> {
        let load = || {
            let (namespace, name) = known.name();
            Ok(self.corelib_type(namespace, name)?.0)
        };
        self.known[known as usize].get_or_load(load).map(Type)
    }

    /// A top-level type of CoreLib. Generic names end in their arity, as in ``List`1``.
    pub fn corelib_type(&self, namespace: &str, name: &str) -> Result<Type> {
        self.corelib().get_type(namespace, name)
    }

    /// The type of a code that is complete by itself: a primitive, `void`, `string`, `object`, `typedref`.
    #[inline]
    pub fn simple_type(&self, element: ElementType) -> Option<Type> {
        Known::from_element_type(element).map(|known| self.preloaded(known))
    }

    #[inline]
    pub(crate) fn preloaded(&self, known: Known) -> Type {
        Type(self.known[known as usize].get().expect("loaded by the constructor"))
    }

    /// As [`TypeSystem::simple_type`], for a code that is known to have one.
    pub fn primitive(&self, element: ElementType) -> Type {
        self.simple_type(element).expect("the code of a primitive")
    }

    pub fn object(&self) -> Type {
        self.preloaded(Known::Object)
    }

    pub fn string(&self) -> Type {
        self.preloaded(Known::String)
    }

    pub fn void(&self) -> Type {
        self.preloaded(Known::Void)
    }

    pub fn int32(&self) -> Type {
        self.preloaded(Known::Int32)
    }

    pub fn native_int(&self) -> Type {
        self.preloaded(Known::IntPtr)
    }
}
