//! The assemblies that a pack's entries rest on, and whether they are this process's.
//!
//! What a compiler learns about a method comes from the assemblies in the method's name, and from those that they
//! had reached through their references by then. A reference from the default context to a trusted assembly is
//! *predictable*: the file that it will bind to is known, so it is checked and reserved without being loaded. Any
//! other is up to managed code, so an entry *requires* that it has been bound already, to the same assembly.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cilica_types::{FileStamp, MappedFile, Module, TypeSystem};
use serde::{Deserialize, Serialize};

use crate::identity::content_hash;

/// With its name, this picks out one assembly of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Home {
    Trusted,
    /// Loaded by the program, after `ordinal` others of this name.
    Loaded {
        in_default_context: bool,
        ordinal: usize,
    },
}

impl Home {
    /// `None` for an assembly that has no file, or can be unloaded or edited.
    pub fn of(module: Module) -> Option<Self> {
        if module.is_modifiable() {
            return None;
        }
        if module.is_trusted() {
            return Some(Self::Trusted);
        }
        let ordinal = loaded_namesakes(module.system(), module.name()).iter().position(|&other| other == module)?;
        Some(Self::Loaded { in_default_context: module.context().is_default(), ordinal })
    }
}

fn loaded_namesakes(types: &TypeSystem, name: &str) -> Vec<Module> {
    types.living_modules(|module| {
        !module.lifetime().is_collectible() && module.name() == name && module.file().is_some() && !module.is_trusted()
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub name: String,
    pub home: Home,
    pub size: usize,
    pub content: u128,
    /// A file with this stamp need not be read to know its content.
    pub stamp: Option<FileStamp>,
    /// The targets of its predictable references.
    pub references: Vec<usize>,
}

/// An AssemblyRef row that is not predictable, with what it was bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub from: usize,
    pub row: u32,
    pub to: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Table {
    /// CoreLib is the first. Everything rests on it, so references to it are not listed.
    pub records: Vec<Record>,
    pub requirements: Vec<Vec<Reference>>,
}

#[derive(Default)]
struct Verdicts {
    module: OnceLock<Module>,
    has_same_content: OnceLock<bool>,
    is_sound: OnceLock<bool>,
}

/// Compares a table with this process, as far as it is asked to. It loads no assembly but in [`Matcher::load`].
pub(crate) struct Matcher {
    pub types: &'static TypeSystem,
    pub table: Table,
    verdicts: Box<[Verdicts]>,
    met: Box<[AtomicBool]>,
    /// How much had to be read, for want of a stamp that fits.
    pub bytes_hashed: AtomicU64,
}

impl Matcher {
    pub fn new(types: &'static TypeSystem, table: Table) -> Self {
        Self {
            types,
            verdicts: table.records.iter().map(|_| Verdicts::default()).collect(),
            met: table.requirements.iter().map(|references| references.is_empty().into()).collect(),
            table,
            bytes_hashed: 0.into(),
        }
    }

    /// The assembly that has the record's place in this process, if it has been loaded.
    #[inline]
    pub fn loaded(&self, index: usize) -> Option<Module> {
        let known = &self.verdicts[index].module;
        known.get().copied().or_else(|| self.search(index).map(|module| *known.get_or_init(|| module)))
    }

    fn search(&self, index: usize) -> Option<Module> {
        let Record { name, home, .. } = &self.table.records[index];
        match *home {
            Home::Trusted => self.types.loaded_trusted(name),
            Home::Loaded { in_default_context, ordinal } => {
                let namesake = loaded_namesakes(self.types, name).get(ordinal).copied();
                namesake.filter(|module| module.context().is_default() == in_default_context)
            }
        }
    }

    /// The assembly of a sound record. Loading it may run managed code.
    pub fn load(&self, index: usize) -> cilica_types::Result<Module> {
        self.loaded(index).map_or_else(|| self.types.load_by_name(&self.table.records[index].name), Ok)
    }

    pub fn file(&self, index: usize) -> Option<&'static MappedFile> {
        match &self.table.records[index] {
            Record { home: Home::Trusted, name, .. } => self.types.reserve_trusted(name),
            _ => self.loaded(index)?.file(),
        }
    }

    /// `None` for an assembly that the program may yet load.
    fn has_same_content(&self, index: usize) -> Option<bool> {
        let (record, known) = (&self.table.records[index], &self.verdicts[index].has_same_content);
        if let Some(&verdict) = known.get() {
            return Some(verdict);
        }
        let verdict = match self.file(index) {
            None if record.home != Home::Trusted => return None,
            None => false,
            Some(file) if record.stamp == Some(file.stamp) => true,
            Some(file) => {
                file.bytes.len() == record.size && {
                    self.bytes_hashed.fetch_add(record.size as u64, Relaxed);
                    content_hash(file) == Some(record.content)
                }
            }
        };
        Some(*known.get_or_init(|| verdict))
    }

    /// Whether the assembly is unchanged, with all that it reaches predictably. `None` if only that can be told so far.
    #[inline]
    pub fn is_sound(&self, index: usize) -> Option<bool> {
        self.verdicts[index].is_sound.get().copied().or_else(|| self.judge(index))
    }

    fn judge(&self, index: usize) -> Option<bool> {
        let mut reached = vec![index];
        let mut next = 0;
        while let Some(&one) = reached.get(next) {
            next += 1;
            match self.verdicts[one].is_sound.get() {
                Some(true) => {}
                None if self.has_same_content(one) != Some(false) => {
                    let references = self.table.records[one].references.iter();
                    let new: Vec<usize> = references.copied().filter(|target| !reached.contains(target)).collect();
                    reached.extend(new);
                }
                _ => return Some(*self.verdicts[index].is_sound.get_or_init(|| false)),
            }
        }
        self.has_same_content(index)?;
        reached.iter().for_each(|&one| _ = self.verdicts[one].is_sound.set(true));
        Some(true)
    }

    #[inline]
    pub fn is_met(&self, requirement: usize) -> bool {
        let is_bound = |&Reference { from, row, to }: &Reference| {
            let target = self.loaded(from).and_then(|module| module.reference_if_bound(row));
            target.is_some()
                && target == self.loaded(to)
                && [from, to].iter().all(|&end| self.is_sound(end) == Some(true))
        };
        let met = &self.met[requirement];
        if !met.load(Relaxed) && self.table.requirements[requirement].iter().all(is_bound) {
            met.store(true, Relaxed);
        }
        met.load(Relaxed)
    }
}
