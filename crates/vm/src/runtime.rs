//! One runtime: its types, heap, threads and code.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

use cilica_abi::thread::Helper;
use cilica_gc::{Heap, Latency, Stress};
use cilica_jit_env::Environment;
use cilica_types::{Field, InstructionSets, Lifetime, Method, Type, TypeSystem};

use crate::calls::dispatch::Dispatch;
use crate::calls::helpers;
use crate::calls::runtime_call::Bindings;
use crate::code::CodeHeap;
use crate::code::ahead::StartupProfile;
use crate::code::compile::CompileTotals;
use crate::code::link::LazyWords;
use crate::code::link_table::Binders;
use crate::code::log::CompileLog;
use crate::domain::{Domain, Life};
use crate::extensions::Extensions;
use crate::object::strings::InternTable;
use crate::settings::{CollectorStress, Settings, dotnet_number};
use crate::statics::Statics;
use crate::threads::registry::Registry;
use crate::tiering::Tiering;
use crate::transitions;
use crate::unloading::Unloader;

pub struct Runtime {
    pub types: &'static TypeSystem,
    pub environment: Environment,
    pub heap: Heap,
    pub events: cilica_events::Events,
    pub settings: Settings,
    /// The host's properties, as `AppContext` gets them.
    pub properties: Vec<(String, String)>,
    pub compiled: CompileTotals,
    /// How many exceptions have been thrown.
    pub throws: std::sync::atomic::AtomicU32,
    pub(crate) startup_profile: StartupProfile,
    pub(crate) profile_files: crate::stored::given::ProfileFiles,
    pub(crate) bindings: Bindings,
    pub(crate) helpers: [usize; Helper::COUNT],
    pub(crate) threads: Registry,
    pub(crate) code: CodeHeap,
    pub(crate) log: CompileLog,
    pub(crate) dispatch: Dispatch,
    pub(crate) statics: Statics,
    pub(crate) strings: InternTable,
    pub(crate) lazy_words: LazyWords,
    pub(crate) binders: Binders,
    pub(crate) tiering: Tiering,
    pub(crate) tracing: crate::tracing::Tracing,
    pub(crate) debugging: crate::debugging::Debugging,
    pub(crate) unloader: Unloader,
    pub(crate) residence: crate::residence::Residence,
    pub(crate) retention: crate::retention::Retention,
    pub(crate) life: Life,
    pub(crate) extensions: Extensions,
}

#[derive(Debug)]
pub enum StartError {
    Settings(String),
    Processor(&'static str),
    System(&'static str, io::Error),
}

impl fmt::Display for StartError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings(message) => out.write_str(message),
            Self::Processor(feature) => {
                write!(out, "this processor lacks {feature}; cilica needs {}", transitions::REQUIRED_PROCESSOR)
            }
            Self::System(what, error) => write!(out, "cannot set up {what}: {error}"),
        }
    }
}

impl std::error::Error for StartError {}

impl Runtime {
    /// The runtime lasts as long as the process, unless it is a domain.
    pub fn new(
        types: &'static TypeSystem,
        properties: Vec<(String, String)>,
        trust: Option<crate::Trust>,
        domain: Option<Domain>,
        bindings: Bindings,
    ) -> Result<&'static Self, StartError> {
        transitions::check_processor().map_err(StartError::Processor)?;
        let settings = Settings { trust, ..Settings::from_environment(&properties).map_err(StartError::Settings)? };
        let system = |what| move |error| StartError::System(what, error);
        let sets = InstructionSets::of_processor().limited(crate::settings::dotnet_number);
        types.set_instruction_sets(sets);
        transitions::prepare_for(sets).map_err(system("the processor"))?;
        // An update could put unverified code in a trusted assembly.
        if settings.allows_edits && settings.trust.is_none() {
            types.allow_edits();
        }
        let mut environment = Environment::new(types);
        environment.calls_trivial_methods = settings.trust.is_some().into();
        let mut heap = heap_config(&settings, &properties);
        heap.heap_limit = domain.as_ref().and_then(|domain| domain.memory_limit).or(heap.heap_limit);
        Ok(Box::leak(Box::new(Self {
            types,
            environment,
            heap: Heap::new(heap).map_err(system("the heap"))?,
            helpers: helpers::cells(types.permanent(), &bindings),
            threads: Registry::new().map_err(system("thread suspension"))?,
            code: CodeHeap::new().map_err(system("code memory"))?,
            log: CompileLog::from_environment().map_err(StartError::Settings)?,
            dispatch: Dispatch::new(types.permanent()),
            statics: Statics::default(),
            strings: InternTable::default(),
            lazy_words: LazyWords::default(),
            binders: Binders::new(types.permanent()),
            tiering: Tiering::new(&settings),
            compiled: CompileTotals::default(),
            throws: 0.into(),
            startup_profile: StartupProfile::default(),
            profile_files: Default::default(),
            extensions: Extensions::default(),
            events: Default::default(),
            tracing: Default::default(),
            debugging: Default::default(),
            residence: Default::default(),
            retention: Default::default(),
            unloader: Unloader::default(),
            life: Life::new(domain),
            settings,
            properties,
            bindings,
        })))
    }

    /// This runtime's one value of `T`, made on first use.
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        self.extensions.get()
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|property| property.0 == name).map(|property| property.1.as_str())
    }

    /// A CoreLib type by its full name. The runtime cannot go on without it.
    pub fn core_type(&self, name: &str) -> Type {
        let (namespace, simple) = name.rsplit_once('.').unwrap_or(("", name));
        self.types
            .corelib_type(namespace, simple)
            .unwrap_or_else(|error| crate::exceptions::fatal(format_args!("{error}")))
    }

    /// The first method of a CoreLib type with this name and number of declared parameters.
    pub fn core_method(&self, ty: &str, name: &str, parameters: u32) -> Method {
        self.core_type(ty).find_method(name, parameters).unwrap_or_else(|| missing(ty, name))
    }

    pub fn core_field(&self, ty: &str, name: &str) -> Field {
        self.core_type(ty).find_field(name).unwrap_or_else(|| missing(ty, name))
    }

    /// Where an instance field of a CoreLib class lies, from the reference. Look it up once.
    pub fn core_field_offset(&self, ty: &str, name: &str) -> usize {
        self.core_field(ty, name).object_offset().unwrap_or_else(|_| missing(ty, name)) as usize
    }

    /// The record that an entity's attachment word points at, made on first use.
    pub(crate) fn attached<T: Sync>(
        &self,
        lifetime: impl FnOnce() -> Lifetime,
        word: &AtomicUsize,
        make: impl FnOnce() -> T,
    ) -> &'static T {
        let mut address = word.load(Ordering::Acquire);
        if address == 0 {
            let fresh = std::ptr::from_ref(lifetime().keep(make())) as usize;
            address = word
                .compare_exchange(0, fresh, Ordering::AcqRel, Ordering::Acquire)
                .map_or_else(|winner| winner, |_| fresh);
        }
        // SAFETY: each kind of entity is only ever given one type of record, which lasts as long as it does.
        unsafe { &*(address as *const T) }
    }
}

fn missing(ty: &str, member: &str) -> ! {
    crate::exceptions::fatal(format_args!("System.Private.CoreLib has no {ty}.{member} that cilica can use"))
}

fn heap_config(settings: &Settings, properties: &[(String, String)]) -> cilica_gc::Config {
    let configured = |name: &str| {
        let text = &properties.iter().find(|property| property.0 == name)?.1;
        text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
    };
    let stress = settings.collector_stress.map(|stress| match stress {
        CollectorStress::Seeded => Stress::Seeded(settings.stress_seed),
        CollectorStress::Every(interval) => Stress::Every(interval),
    });
    let setting = |variable, property| {
        dotnet_number(variable).or_else(|| configured(property)).filter(|&value| value != 0).map(|value| value as usize)
    };
    let limit_by_percent = || {
        let percent = setting("GCHeapHardLimitPercent", "System.GC.HeapHardLimitPercent")?;
        (percent < 100).then(|| cilica_gc::total_memory() / 100 * percent)
    };
    let is_property_off =
        |name: &str| properties.iter().any(|property| property.0 == name && property.1.eq_ignore_ascii_case("false"));
    let is_batch = dotnet_number("gcConcurrent").map_or(is_property_off("System.GC.Concurrent"), |value| value == 0);
    cilica_gc::Config {
        latency: if is_batch { Latency::Batch } else { Latency::Interactive },
        memory_conservation: setting("GCConserveMemory", "System.GC.ConserveMemory").unwrap_or(0),
        threads: setting("GCHeapCount", "System.GC.HeapCount")
            .map(|count| count.min(64))
            .or(settings.marking_stress.then_some(4)),
        marks_constantly: settings.marking_stress,
        heap_limit: setting("GCHeapHardLimit", "System.GC.HeapHardLimit").or_else(limit_by_percent),
        nursery_size: setting("GCgen0size", "System.GC.Gen0Size"),
        poison: stress.is_some() || settings.marking_stress,
        stress,
        verify: dotnet_number("HeapVerify").is_some_and(|level| level != 0),
    }
}
