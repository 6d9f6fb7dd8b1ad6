//! Optimized code in packs. One entry holds all of a method's versions: its entry point, and replacements for loops.
//!
//! Installing a version checks its conditions, finds the addresses that it needs, and copies it with those filled in.
//! Its maps stay in the pack, with table indexes for ids, until a stack walk needs them.

mod draft;

use cilica_abi::value::Scalar;
use cilica_cache::{Entry, Kind, NameWriter, Scope};
use cilica_jit_api::observations::Constant;
use cilica_jit_api::optimized_code::{FrameState, OptimizedCode};
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{MethodId, Observations, Symbol, TypeId};
use cilica_jit_env::Environment;
use cilica_types::{LoadError, Method};
pub(crate) use draft::HotMethod;
use serde::{Deserialize, Serialize};

use super::observer::storable_part;
use super::relocation::{self, ALIGNMENT_BITS, Relocation};
use super::target::Target;
use crate::code::packed::{Packed, unpack};
use crate::code::{Code, CodeKind, Optimized};
use crate::ids;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::tiering::observations::Process;

#[derive(Serialize, Deserialize)]
struct Data {
    /// Installing reads names from the entry's first assemblies, this many, and so waits until they are loaded.
    assemblies_needed: u32,
    /// Where each starts, and the size of its `Version`: zero where the process must compile its own. The entry's code
    /// is those, and then the names.
    versions: Vec<(Option<OpIndex>, usize)>,
}

/// A name is given by where it starts among the entry's names.
type Name = u32;

#[derive(Serialize, Deserialize)]
struct Version<'a> {
    is_improvable: bool,
    allocates_on_stack: bool,
    conditions: Vec<StoredCondition>,
    /// With the low bits that the address must have, or `None` for a word.
    targets: Vec<(Name, Option<u8>)>,
    /// The methods of the sites and the types of removed objects. In the maps, an id is an index into this.
    ids: Vec<Name>,
    in_code: Vec<Relocation>,
    in_states: &'a [u8],
    maps: &'a [u8],
    /// Deflated: they take more room than the code, are much alike, and are seldom read.
    states: &'a [u8],
    code: &'a [u8],
}

#[derive(Serialize, Deserialize)]
enum StoredCondition {
    Initialized(Name),
    Static { field: Name, offset: u32, scalar: Scalar, value: StoredValue },
}

#[derive(Serialize, Deserialize)]
enum StoredValue {
    Bits(i64),
    Symbol(Name),
    Object(Name),
}

/// What turns stored maps into this process's.
pub(crate) struct Linking {
    ids: &'static [u64],
    addresses: &'static [u64],
    in_states: &'static [u8],
}

impl Linking {
    pub fn maps(&self, bytes: &[u8]) -> Box<OptimizedCode> {
        let mut maps: Box<OptimizedCode> = unpack(bytes);
        maps.sites.iter_mut().for_each(|site| site.method = MethodId(self.ids[site.method.0 as usize]));
        maps
    }

    pub fn states(&self, bytes: &[u8]) -> Vec<FrameState> {
        let bytes = miniz_oxide::inflate::decompress_to_vec(bytes).expect("stored states");
        let mut states: Vec<FrameState> = *unpack(&bytes);
        for object in states.iter_mut().flat_map(|state| &mut state.objects) {
            object.ty = TypeId(self.ids[object.ty.0 as usize]);
        }
        let relocations: Vec<Relocation> = postcard::from_bytes(self.in_states).expect("stored relocations");
        let mut constants: Vec<_> = relocation::constants(&mut states).collect();
        relocations.into_iter().for_each(|it| *constants[it.place as usize] = it.value(self.addresses) as i64);
        states
    }
}

/// A symbol that is read from its pack when code first needs it.
#[derive(Clone, Copy)]
pub(crate) struct StoredSymbol {
    scope: Scope,
    name: &'static [u8],
}

impl StoredSymbol {
    pub fn get(self, environment: &Environment) -> Result<Symbol, LoadError> {
        let mut names = self.scope.names(self.name);
        names.number();
        names.symbol(environment)
    }
}

/// A method's entry in a pack.
pub(crate) struct StoredVersions {
    scope: Scope,
    data: Data,
    entry: Entry,
    /// It is from the application's own pack.
    pub is_own: bool,
}

impl StoredVersions {
    /// Where each version starts, and whether it has code.
    pub fn listed(&self) -> impl Iterator<Item = (Option<OpIndex>, bool)> {
        self.data.versions.iter().map(|&(replace_at, size)| (replace_at, size != 0))
    }

    /// What follows the first versions, this many.
    fn after(&self, versions: usize) -> &[u8] {
        &self.entry.code[self.data.versions[..versions].iter().map(|version| version.1).sum()..]
    }

    fn names(&self) -> &[u8] {
        self.after(self.data.versions.len())
    }

    fn version(&self, replaces_at: Option<OpIndex>) -> Option<Version<'_>> {
        let index = self.data.versions.iter().position(|version| version.0 == replaces_at)?;
        postcard::from_bytes(&self.after(index)[..self.data.versions[index].1]).ok()
    }

    fn target(&self, name: Name, runtime: &Runtime) -> Option<Target> {
        Target::read(self.scope.names(&self.names()[name as usize..]), runtime).ok()
    }

    fn holds(&self, condition: &StoredCondition, runtime: &'static Runtime) -> Option<bool> {
        let symbol = |name| Some(self.target(name, runtime)?.symbol());
        let ty = |name| if let Symbol::Type(ty) = symbol(name)? { Some(ty) } else { None };
        Some(match *condition {
            StoredCondition::Initialized(name) => runtime.is_initialized(ids::ty(ty(name)?)),
            StoredCondition::Static { field, offset, scalar, ref value } => {
                let Symbol::StaticAddress(field) = symbol(field)? else { return None };
                let actual = Process(runtime, runtime.types.permanent()).constant_static(field, offset, scalar)?;
                storable_part(field, scalar, actual)?
                    == match *value {
                        StoredValue::Bits(bits) => Constant::Bits(bits),
                        StoredValue::Symbol(name) => Constant::Symbol(symbol(name)?),
                        StoredValue::Object(name) => Constant::Object { ty: ty(name)?, length: None },
                    }
            }
        })
    }
}

impl Mutator {
    /// Also says whether this process could compile better code. `None` if the version cannot be used, so far.
    pub(crate) fn install_stored_version(
        &mut self,
        method: Method,
        stored: &StoredVersions,
        replaces_at: Option<OpIndex>,
    ) -> Option<(&'static Code, bool)> {
        let runtime = self.runtime();
        let version = stored.scope.has_loaded(stored.data.assemblies_needed).then(|| stored.version(replaces_at))??;
        if !version.conditions.iter().all(|condition| stored.holds(condition, runtime) == Some(true)) {
            return None;
        }
        let id = |&name: &Name| match stored.target(name, runtime)?.symbol() {
            Symbol::Method(MethodId(id)) | Symbol::Type(TypeId(id)) => Some(id),
            _ => None,
        };
        let ids: Vec<u64> = version.ids.iter().map(id).collect::<Option<_>>()?;
        let permanent = runtime.types.permanent();
        // The names of words come after the others, and are read when the code first needs them.
        let words = version.targets.iter().filter(|target| target.1.is_none());
        let first_word = words.map(|target| target.0 as usize).min().unwrap_or(stored.names().len());
        let word_names = permanent.copy(&stored.names()[first_word..]);
        let mut address = |&(name, low_bits): &(Name, Option<u8>)| {
            let Some(low_bits) = low_bits else {
                let symbol = StoredSymbol { scope: stored.scope, name: &word_names[name as usize - first_word..] };
                return Some(runtime.stored_lazy_word(symbol).as_ptr() as u64);
            };
            let target = stored.target(name, runtime)?;
            let address = target.existing_address(runtime).or_else(|| self.allocate_value(target.symbol()))?;
            (address & ALIGNMENT_BITS == u64::from(low_bits)).then_some(address)
        };
        let addresses: Vec<u64> = version.targets.iter().map(&mut address).collect::<Option<_>>()?;
        let mut bytes = version.code.to_vec();
        version.in_code.iter().for_each(|relocation| relocation.apply(&mut bytes, &addresses));

        let [in_states, maps, states] =
            [version.in_states, version.maps, version.states].map(|part| stored.entry.in_mapping(part));
        let linking = Linking { ids: permanent.copy(&ids), addresses: permanent.copy(&addresses), in_states };
        let optimized = Optimized {
            maps: Packed::from_bytes(maps),
            states: Packed::from_bytes(states),
            linking: Some(permanent.keep(linking)),
            replaces_at,
            allocates_on_stack: version.allocates_on_stack,
            retired: false.into(),
        };
        let code = runtime.place(method, &bytes, CodeKind::Optimized(permanent.keep(optimized)));
        runtime.log.loaded(code, bytes.len());
        Some((code, version.is_improvable))
    }

    /// A failure is left for the baseline code to meet, if it gets there.
    fn allocate_value(&mut self, symbol: Symbol) -> Option<u64> {
        let permanent = self.runtime().types.permanent();
        let allocate = |thread: &mut Self| {
            let value = thread.bind(symbol, permanent, None, &0.into());
            value.map_err(|thrown| thread.catch(thrown)).ok().map(|value| value as u64)
        };
        matches!(symbol, Symbol::String(_) | Symbol::TypeObject(_) | Symbol::StaticAddress(_))
            .then(|| self.scope(allocate))?
    }
}

impl Runtime {
    pub(crate) fn stored_versions(&'static self, method: Method) -> Option<StoredVersions> {
        let stored =
            self.code.stored.get().filter(|stored| stored.uses_optimized && stored.has_any(self, Kind::Optimized))?;
        let found = stored.find(self, Kind::Optimized, &NameWriter::for_method(method)?)?;
        let (data, scope) = found.entry.head.read();
        Some(StoredVersions { scope, data: postcard::from_bytes(data).ok()?, entry: found.entry, is_own: found.is_own })
    }
}
