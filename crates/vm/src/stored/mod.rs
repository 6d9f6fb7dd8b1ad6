//! Code from other processes and for them: finds it in packs, and notes what the next process should find.

pub(crate) mod baseline;
pub(crate) mod given;
mod observer;
pub(crate) mod optimized;
pub(crate) mod precompile;
mod profile;
mod relocation;
mod save;
mod target;
mod valid_types;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cilica_abi::convention::Target as Processor;
use cilica_cache::{Entry, Flavor, Folder, Kind, Lookup, NameWriter, Pack};
use cilica_types::{InstructionSets, Method};
pub use precompile::{Precompiled, Progress};

use crate::code::Code;
use crate::code::space::MappedSpace;
use crate::runtime::Runtime;
use crate::settings::{Settings, Tiers, dotnet_number};

/// The file in which `cilica compile` leaves an application's code.
pub fn precompiled_path(application: &Path) -> PathBuf {
    application.with_extension("cilica")
}

/// A pack that is opened when it is first asked.
struct Source {
    path: PathBuf,
    is_in_folder: bool,
    opened: OnceLock<Option<MappedSpace>>,
}

impl Source {
    fn new(path: PathBuf, is_in_folder: bool) -> Self {
        Self { path, is_in_folder, opened: OnceLock::new() }
    }

    fn opened(&self) -> Option<&MappedSpace> {
        self.opened.get()?.as_ref()
    }
}

/// The packs of one application.
pub(crate) struct Stored {
    flavor: Flavor,
    folder: Option<Folder>,
    application: PathBuf,
    /// All that the application has used, densely and in order. The others only seed it.
    own: Option<Source>,
    precompiled: Source,
    /// Another, if that was compiled on a machine of another kind.
    precompiled_flavor: Flavor,
    framework: Option<Source>,
    /// False under the switches that are about how this process optimizes.
    uses_optimized: bool,
    /// How many methods came from the application's own pack.
    hits: AtomicUsize,
    news: Mutex<News>,
}

/// What the application's own pack lacks.
#[derive(Default)]
struct News {
    baseline: Vec<NewBaseline>,
    /// How many of those it has, but only for after some assembly is bound. Many such come up in every run.
    unmet: usize,
}

struct NewBaseline {
    method: Method,
    /// With its size. `None` if it came from another pack, and so rests on more than it needs to.
    code: Option<(&'static Code, usize)>,
    reference_count: usize,
}

/// An entry, and where it is from.
struct Found {
    entry: Entry,
    space: &'static MappedSpace,
    is_own: bool,
}

impl Stored {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.own.iter().chain([&self.precompiled]).chain(&self.framework)
    }

    pub fn spaces(&self) -> impl Iterator<Item = &MappedSpace> {
        self.sources().filter_map(Source::opened)
    }

    fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn open<'a>(&self, source: &'a Source, runtime: &Runtime) -> Option<&'a MappedSpace> {
        let open = || {
            let owner = if source.is_in_folder { None } else { owner_of(&self.application) };
            let flavor = if source.is_in_folder { self.flavor } else { self.precompiled_flavor };
            MappedSpace::new(Pack::open(&source.path, owner, flavor, runtime.types)?)
        };
        source.opened.get_or_init(open).as_ref()
    }

    /// The framework's pack has nothing that depends on how a program ran.
    fn sources_of(&self, kind: Kind) -> impl Iterator<Item = &Source> {
        self.sources().take(if kind == Kind::Baseline { usize::MAX } else { self.own.iter().len() + 1 })
    }

    #[inline]
    fn has_any(&self, runtime: &Runtime, kind: Kind) -> bool {
        self.sources_of(kind).filter_map(|source| self.open(source, runtime)).any(|space| space.pack.count(kind) != 0)
    }

    fn find(&'static self, runtime: &Runtime, kind: Kind, key: &NameWriter) -> Option<Found> {
        self.sources_of(kind).find_map(|source| {
            let space = self.open(source, runtime)?;
            let is_own = self.own.as_ref().is_some_and(|own| std::ptr::eq(own, source));
            match space.pack.find(kind, key) {
                Lookup::Found(entry) => return Some(Found { entry, space, is_own }),
                Lookup::Unmet if is_own && kind == Kind::Baseline => self.news().unmet += 1,
                _ => {}
            }
            None
        })
    }

    /// Whether earlier runs of the application have left such entries.
    pub fn has_own(&self, kind: Kind) -> bool {
        self.own.as_ref().and_then(Source::opened).is_some_and(|space| space.pack.count(kind) != 0)
    }

    pub fn is_precompiled(&self) -> bool {
        self.precompiled.opened().is_some()
    }

    fn count_hit(&self, runtime: &Runtime) {
        // A lost count does no harm, and this is cheaper than an atomic addition.
        let hits = self.hits.load(Relaxed) + 1;
        self.hits.store(hits, Relaxed);
        if hits.is_multiple_of(256) {
            runtime.note_growth();
        }
    }
}

fn owner_of(path: &Path) -> Option<u32> {
    std::fs::metadata(path).ok().map(|status| std::os::unix::fs::MetadataExt::uid(&status))
}

impl Runtime {
    /// `None` if this build cannot be told from others.
    pub fn flavor(&self) -> Option<Flavor> {
        self.flavor_for(self.types.instruction_sets())
    }

    /// Compiles for this level from now on, less what the environment hides. Nothing may have been compiled yet.
    pub fn use_level(&self, level: InstructionSets) {
        self.types.set_instruction_sets(level.limited(dotnet_number));
    }

    /// Code that was precompiled for a lesser processor makes the whole process act as on that one.
    fn use_level_of(&self, flavor: Flavor) -> Option<()> {
        let own = InstructionSets::of_processor().limited(dotnet_number);
        let mut levels = InstructionSets::LEVELS.into_iter().map(|(_, level)| level.limited(dotnet_number));
        let level = levels.find(|&level| own.includes(level) && self.flavor_for(level) == Some(flavor))?;
        self.types.set_instruction_sets(level);
        Some(())
    }

    fn flavor_for(&self, sets: InstructionSets) -> Option<Flavor> {
        if sets.target == Processor::HOST {
            Flavor::new(&self.code_settings(sets))
        } else {
            Some(self.flavor_across_builds(sets))
        }
    }

    fn flavor_across_builds(&self, sets: InstructionSets) -> Flavor {
        Flavor::across_builds(env!("CILICA_SOURCES"), &self.code_settings(sets))
    }

    fn code_settings(&self, sets: InstructionSets) -> Vec<u8> {
        let baseline_only = self.settings.tiers == Tiers::BaselineOnly;
        let calls_trivial_methods = self.environment.calls_trivial_methods.load(Relaxed);
        let switches =
            [baseline_only, self.tiering.uses_profiles, calls_trivial_methods, self.types.allows_edits()].map(u8::from);
        [&switches[..], &sets.number().to_le_bytes()].concat()
    }

    fn framework_folder(&self) -> &'static Path {
        self.types.corelib().path().and_then(Path::parent).expect("CoreLib is a file")
    }

    /// Where the class library's code is kept for all applications.
    pub fn framework_pack(&self, folder: &Folder, flavor: Flavor) -> PathBuf {
        folder.pack_path("framework", self.framework_folder(), flavor)
    }

    /// From now on, looks for code in the cache and beside the application.
    pub fn use_stored_code(&'static self, application: &Path) -> Result<(), String> {
        let is_usable =
            |folder: &Folder| folder.check().err().is_none_or(|it| it.kind() == std::io::ErrorKind::NotFound);
        let folder = Folder::from_environment()?.filter(is_usable);
        // Whoever watches the compilers must see them run.
        if Folder::is_turned_off() || self.log.needs_compilations() {
            return Ok(());
        }
        let precompiled_flavor = Pack::flavor_of(&precompiled_path(application));
        precompiled_flavor.and_then(|flavor| self.use_level_of(flavor));
        let is_foreign = |&flavor: &Flavor| flavor == self.flavor_across_builds(self.types.instruction_sets());
        let Some(flavor) = self.flavor() else { return Ok(()) };
        let label = application.file_stem().unwrap_or_default().to_string_lossy();
        let has_shared_framework = application.parent() != Some(self.framework_folder());
        let framework = folder.as_ref().filter(|_| has_shared_framework);
        let _ = self.code.stored.set(Stored {
            flavor,
            application: application.to_owned(),
            own: folder.as_ref().map(|folder| Source::new(folder.pack_path(&label, application, flavor), true)),
            precompiled_flavor: precompiled_flavor.filter(is_foreign).unwrap_or(flavor),
            precompiled: Source::new(precompiled_path(application), false),
            framework: framework.map(|folder| Source::new(self.framework_pack(folder, flavor), true)),
            folder,
            uses_optimized: !self.profile_files.is_writing()
                && matches!(self.settings, Settings { guard_stress: false, optimize_range: None, trust: None, .. }),
            hits: 0.into(),
            news: Mutex::default(),
        });
        self.types.take_valid_types_from(Box::new(|module| self.stored_valid_types(module)));
        Ok(())
    }
}
