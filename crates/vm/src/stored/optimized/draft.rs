//! Compiles a hot method for other processes, and makes its entry.

use cilica_cache::{Kind, NameWriter, PackWriter};
use cilica_jit_api::observations::Constant;
use cilica_jit_api::optimized_code::{OptimizeRequest, OptimizedCode};
use cilica_jit_api::slot_ir::{Op, OpIndex};
use cilica_jit_api::{MethodId, Symbol, TypeId};
use cilica_jit_env::method_id;
use cilica_types::{Method, Module};
use hashbrown::HashSet;
use miniz_oxide::deflate::compress_to_vec;

use super::{Data, Name, StoredCondition, StoredValue, Version};
use crate::code::packed::bytes_of;
use crate::ids;
use crate::runtime::Runtime;
use crate::stored::baseline::key_of;
use crate::stored::observer::{Condition, Notes, Observer, Outlook};
use crate::stored::relocation::{self, Pass, Relocation};
use crate::stored::target::Target;

const COMPRESSION_LEVEL: u8 = 3;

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
pub(in crate::stored) struct OptimizedDraft {
    names: NameWriter,
    data: Vec<u8>,
    code: Vec<u8>,
    profiled: Vec<MethodId>,
}

impl Runtime {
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
    pub(in crate::stored) fn draft_optimized(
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
    pub(in crate::stored) fn add_optimized(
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
