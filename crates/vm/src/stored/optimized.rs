//! Optimized code in packs. One entry holds all of a method's versions: its entry point, and replacements for loops.
//!
//! Installing a version checks its conditions, finds the addresses that it needs, and copies it with those filled in.
//! Its maps stay in the pack, with table indexes for ids, until a stack walk needs them.

use cilica_abi::value::Scalar;
use cilica_cache::{Entry, Kind, NameWriter, PackWriter, Scope};
use cilica_jit_api::observations::Constant;
use cilica_jit_api::optimized_code::{FrameState, OptimizeRequest, OptimizedCode};
use cilica_jit_api::slot_ir::{Op, OpIndex};
use cilica_jit_api::{MethodId, Observations, Symbol, TypeId};
use cilica_jit_env::{Environment, method_id};
use cilica_types::{LoadError, Method, Module};
use hashbrown::HashSet;
use miniz_oxide::deflate::compress_to_vec;
use serde::{Deserialize, Serialize};

use super::baseline::key_of;
use super::observer::{Condition, Notes, Observer, Outlook, storable_part};
use super::relocation::{self, ALIGNMENT_BITS, Pass, Relocation};
use super::target::Target;
use crate::code::packed::{Packed, bytes_of, unpack};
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

const COMPRESSION_LEVEL: u8 = 3;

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

/// A method whose optimized code the next process should find.
pub(crate) struct HotMethod {
    pub method: Method,
    /// Each with how many classes had been initialized when it got hot.
    pub versions: Vec<(Option<OpIndex>, usize)>,
    pub speculate: bool,
}

/// One version, compiled for storing.
struct Draft {
    code: OptimizedCode,
    relocations: [Vec<Relocation>; 2],
    notes: Notes,
}

/// A version whose names are written, but for those of its words.
struct Named {
    conditions: Vec<StoredCondition>,
    targets: Vec<(Target, u8, Option<Name>)>,
    ids: Vec<Name>,
}

fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Draft {
    /// Also renumbers the ids in the maps, and the targets so that only those in use remain.
    fn write_needed_names(&mut self, names: &mut NameWriter) -> Option<Named> {
        let mut write = |symbol| Target::Value(symbol).write(names);
        let mut symbols = Vec::new();
        for site in &mut self.code.sites {
            site.method = MethodId(position_or_push(&mut symbols, Symbol::Method(site.method)) as u64);
        }
        for object in self.code.states.iter_mut().flat_map(|state| &mut state.objects) {
            object.ty = TypeId(position_or_push(&mut symbols, Symbol::Type(object.ty)) as u64);
        }
        let ids = symbols.into_iter().map(&mut write).collect::<Option<_>>()?;
        let store = |condition: &Condition| {
            Some(match *condition {
                Condition::Initialized(ty) => StoredCondition::Initialized(write(Symbol::Type(ty))?),
                Condition::Static { field, offset, scalar, value } => {
                    let value = match value {
                        Constant::Bits(bits) => StoredValue::Bits(bits),
                        Constant::Symbol(symbol) => StoredValue::Symbol(write(symbol)?),
                        Constant::Object { ty, .. } => StoredValue::Object(write(Symbol::Type(ty))?),
                    };
                    StoredCondition::Static { field: write(Symbol::StaticAddress(field))?, offset, scalar, value }
                }
            })
        };
        let conditions = self.notes.conditions.iter().map(store).collect::<Option<_>>()?;
        let mut used = Vec::new();
        for relocation in self.relocations.iter_mut().flatten() {
            relocation.target = position_or_push(&mut used, relocation.target) as u32;
        }
        let name = |number: u32| {
            let told = &self.notes.targets[number as usize];
            let name = if matches!(told.target, Target::Word(_)) { None } else { Some(told.target.write(names)?) };
            Some((told.target, told.low_bits, name))
        };
        Some(Named { conditions, targets: used.into_iter().map(name).collect::<Option<_>>()?, ids })
    }

    fn into_bytes(mut self, named: Named, allocates_on_stack: bool, names: &mut NameWriter) -> Option<Vec<u8>> {
        let target = |(target, low_bits, name): (Target, u8, Option<Name>)| match name {
            Some(name) => Some((name, Some(low_bits))),
            None => Some((target.write(names)?, None)),
        };
        let targets = named.targets.into_iter().map(target).collect::<Option<_>>()?;
        self.notes.modules.iter().try_for_each(|&module| names.module(module).map(drop))?;
        let (code, states) = (std::mem::take(&mut self.code.code), std::mem::take(&mut self.code.states));
        let [in_code, in_states] = self.relocations;
        let version = Version {
            is_improvable: self.notes.is_improvable,
            allocates_on_stack,
            conditions: named.conditions,
            targets,
            ids: named.ids,
            in_code,
            in_states: &bytes_of(&in_states),
            maps: &bytes_of(&self.code),
            states: &compress_to_vec(&bytes_of(&states), COMPRESSION_LEVEL),
            code: &code,
        };
        postcard::to_allocvec(&version).ok()
    }
}

/// A method's entry, ready for a pack, with the methods whose profiles it was made from.
pub(super) struct OptimizedDraft {
    names: NameWriter,
    data: Vec<u8>,
    code: Vec<u8>,
    profiled: Vec<MethodId>,
}

impl Runtime {
    pub(crate) fn stored_versions(&'static self, method: Method) -> Option<StoredVersions> {
        let stored =
            self.code.stored.get().filter(|stored| stored.uses_optimized && stored.has_any(self, Kind::Optimized))?;
        let found = stored.find(self, Kind::Optimized, &NameWriter::for_method(method)?)?;
        let (data, scope) = found.entry.head.read();
        Some(StoredVersions { scope, data: postcard::from_bytes(data).ok()?, entry: found.entry, is_own: found.is_own })
    }

    fn compile_version(&'static self, hot: &HotMethod, replace_at: Option<OpIndex>, outlook: Outlook) -> Option<Draft> {
        let request = OptimizeRequest {
            method: method_id(hot.method),
            replace_at,
            speculate: hot.speculate,
            stress_seed: None,
            detail: Default::default(),
        };
        let observer = Observer::new(self, outlook);
        let mut code = self.run_optimizer(&observer, &request).ok()?;
        observer.pass.set(Pass::Second);
        let second = self.run_optimizer(&observer, &request).ok()?;
        let notes = Some(observer.notes.into_inner()).filter(|notes| !notes.is_overfull)?;
        let low_bits: Vec<u8> = notes.targets.iter().map(|told| told.low_bits).collect();
        Some(Draft { relocations: relocation::find(&mut code, second, &low_bits)?, code, notes })
    }

    /// `loaded` has the assemblies that the program loaded, if one has run.
    pub(super) fn draft_optimized(
        &'static self,
        hot: &HotMethod,
        loaded: Option<&HashSet<Module>>,
    ) -> Option<OptimizedDraft> {
        let (mut names, body) = (key_of(hot.method)?, self.shared_body(hot.method)?);
        let is_loop = |op: OpIndex| body.ops.get(op.index()) == Some(&Op::LoopHead { replaceable: true });
        let compile = |&(at, classes): &(Option<OpIndex>, usize)| {
            let outlook = loaded.map_or(Outlook::Precompiled, |loaded| Outlook::Rerun { loaded, classes });
            (at, at.is_none_or(is_loop).then(|| self.compile_version(hot, at, outlook)).flatten())
        };
        let (versions, mut drafts): (Vec<_>, Vec<_>) = hot.versions.iter().map(compile).unzip();
        let profiled = drafts.iter().flatten().flat_map(|draft| &draft.notes.profiled).copied().collect();
        // A frame that loops for long would never leave this code for the better one.
        if versions.iter().any(Option::is_some) {
            drafts.iter_mut().for_each(|draft| drop(draft.take_if(|draft| draft.notes.is_improvable)));
        }
        let named: Vec<_> = drafts.iter_mut().map(|draft| draft.as_mut()?.write_needed_names(&mut names)).collect();
        let assemblies_needed = names.modules().len() as u32;
        let allocates_on_stack = body.ops.iter().any(|op| matches!(op, Op::StackAllocate { .. }));
        let finish =
            |(draft, named): (Option<Draft>, Option<Named>)| draft?.into_bytes(named?, allocates_on_stack, &mut names);
        let bytes: Vec<Vec<u8>> = drafts.into_iter().zip(named).map(finish).map(Option::unwrap_or_default).collect();
        let listed = versions.iter().copied().zip(bytes.iter().map(Vec::len)).collect();
        let data = postcard::to_allocvec(&Data { assemblies_needed, versions: listed }).ok()?;
        let code = [&bytes.concat(), names.written()].concat();
        Some(OptimizedDraft { names, data, code, profiled })
    }

    /// `saved` has the methods whose profiles the writer has been given. A method whose draft is missing or refused is
    /// listed without code, so that it is no news next time.
    pub(super) fn add_optimized(
        &'static self,
        hot: &HotMethod,
        draft: Option<OptimizedDraft>,
        writer: &mut PackWriter,
        saved: &mut HashSet<MethodId>,
    ) {
        for &method in draft.iter().flat_map(|draft| &draft.profiled).filter(|&&method| saved.insert(method)) {
            self.add_profile(ids::method(method), writer);
        }
        let mut add = |names: &NameWriter, count, data, code: Vec<u8>| {
            writer.add(Kind::Optimized, names, count, data, code.into())
        };
        if draft.and_then(|draft| add(&draft.names, self.types.reference_count(), draft.data, draft.code)).is_none() {
            let versions = hot.versions.iter().map(|&(version, _)| (version, 0)).collect();
            let data = postcard::to_allocvec(&Data { assemblies_needed: 0, versions }).ok();
            key_of(hot.method).zip(data).and_then(|(key, data)| add(&key, 0, data, Vec::new()));
        }
    }
}
