//! The assemblies that a load context has bound, by name and by path.

use std::hash::{BuildHasher, Hasher};
use std::path::Path;

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::Module;

#[derive(Default)]
pub(crate) struct Bound {
    /// By [`name_key`], in the order of binding. Namesakes differ in culture, version or context.
    by_name: HashMap<u64, SmallVec<[Module; 1]>>,
    /// The context's own.
    by_path: HashMap<&'static Path, Module>,
    count: usize,
}

/// The same for names that differ only in case.
fn name_key(name: &str) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
    hasher.finish()
}

impl Bound {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Does nothing if it is there already.
    pub fn add(&mut self, module: Module, is_own: bool) {
        let namesakes = self.by_name.entry(name_key(module.name())).or_default();
        if !namesakes.contains(&module) {
            namesakes.push(module);
            self.by_path.extend(module.path().filter(|_| is_own).map(|path| (path, module)));
            self.count += 1;
        }
    }

    /// The first that `fits`, which only one with this name may.
    pub fn find(&self, name: &str, fits: impl Fn(&Module) -> bool) -> Option<Module> {
        self.by_name.get(&name_key(name))?.iter().copied().find(fits)
    }

    pub fn own_at(&self, path: &Path) -> Option<Module> {
        self.by_path.get(path).copied()
    }

    pub fn own_at_any_case(&self, path: &Path) -> Option<Module> {
        self.by_path.iter().find(|(other, _)| other.as_os_str().eq_ignore_ascii_case(path)).map(|(_, &module)| module)
    }
}
