//! `--profile` and `--write-profile`: between a profile file's IL offsets and names, and this process's words.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use cilica_cache::profile_file::{MethodName, MethodProfile, ProfileFile, Seen, Site, TypeName, il_hash};
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::profile::{CALL_COUNT_WORD, site_starts, site_words};
use cilica_jit_api::slot_ir::{Body, Op, OpIndex};
use cilica_jit_api::{Observations, Symbol};
use cilica_jit_env::{method_id, type_id};
use cilica_types::Method;
use hashbrown::HashMap;

use super::optimized::HotMethod;
use super::profile::{fill_values, keeps_cells, word_count};
use super::target::Target;
use crate::ids;
use crate::runtime::Runtime;
use crate::tiering::observations::Process;

/// Below this, a method's counts say too little to be worth their room.
const SMALLEST_COUNT: u64 = 8;

#[derive(Default)]
pub(crate) struct ProfileFiles {
    pub(super) given: OnceLock<ProfileFile>,
    /// Where to write, and the exact methods that have run.
    output: OnceLock<(PathBuf, Mutex<Vec<Method>>)>,
}

impl ProfileFiles {
    pub fn is_writing(&self) -> bool {
        self.output.get().is_some()
    }

    #[inline]
    pub fn note(&self, method: Method) {
        if let Some((_, methods)) = self.output.get().filter(|_| !method.lifetime().is_collectible()) {
            methods.lock().unwrap_or_else(PoisonError::into_inner).push(method);
        }
    }

    fn get(&self, method: Method) -> Option<&MethodProfile> {
        self.given.get()?.get(method)
    }

    #[inline]
    pub fn says_hot(&self, method: Method) -> bool {
        self.get(method).is_some_and(|profile| profile.hot)
    }
}

/// Each site's operation, its offset and index in the IL, and its words.
fn sites(body: &Body) -> impl Iterator<Item = (&Op, (u32, usize), std::ops::Range<usize>)> {
    let mut counts: HashMap<u32, usize> = HashMap::new();
    let all = body.ops.iter().zip(&body.origins).zip(site_starts(body));
    all.filter(|((op, _), _)| site_words(op) != 0).map(move |((op, origin), start)| {
        let count = counts.entry(origin.il_offset).or_default();
        *count += 1;
        (op, (origin.il_offset, *count - 1), start as usize..(start + site_words(op)) as usize)
    })
}

fn ops_at(body: &Body, offset: u32) -> impl Iterator<Item = OpIndex> {
    (0..).map(OpIndex).zip(&body.origins).filter(move |(_, origin)| origin.il_offset == offset).map(|(op, _)| op)
}

impl Runtime {
    /// Before any method runs.
    pub fn use_profile_files(&self, given: &[PathBuf], output: Option<&Path>) -> Result<(), String> {
        let mut merged = ProfileFile::default();
        given.iter().try_for_each(|path| merged.read(path))?;
        if !given.is_empty() {
            let _ = self.profile_files.given.set(merged);
        }
        let Some(output) = output else { return Ok(()) };
        if !self.tiering.uses_profiles {
            return Err("`--write-profile` has nothing to write while the tiering switches turn profiles off".into());
        }
        // The program may change its directory, and a mistyped path should not cost a whole run.
        let open = |path| std::fs::File::options().create(true).append(true).open(&path).map(|_| path);
        let path =
            std::path::absolute(output).and_then(open).map_err(|error| format!("{}: {error}", output.display()))?;
        let _ = self.profile_files.output.set((path, Mutex::default()));
        Ok(())
    }

    fn address_of_seen(&self, seen: &Seen, is_cell: bool) -> Option<u64> {
        let method = |name: &MethodName| Some(Symbol::Method(method_id(name.find(self.types)?)));
        let target = match (seen, is_cell) {
            (Seen::Type(name), false) => {
                let can_have_objects =
                    |ty: &cilica_types::Type| !ty.is_abstract() && !ty.is_byref_like() && !ty.is_void();
                Target::Value(Symbol::Type(type_id(name.find(self.types).filter(can_have_objects)?)))
            }
            (Seen::Method(name), true) => Target::Value(method(name)?),
            (Seen::Boxed(name), true) => Target::Unboxing(method(name)?),
            _ => return None,
        };
        target.existing_address(self)
    }

    pub(super) fn given_profile(&'static self, method: Method) -> Option<Vec<u64>> {
        let (profile, body) = (self.profile_files.get(method)?, self.shared_body(method)?);
        let mut words = vec![0; word_count(&body)];
        // Without its sites, the count of calls would say that no branch is ever reached.
        if profile.sites.is_empty() && words.len() > 1 {
            return None;
        }
        words[CALL_COUNT_WORD as usize] = profile.calls;
        for (op, place, range) in sites(&body) {
            let Some(site) = profile.sites.iter().find(|site| (site.offset, site.index) == place) else { continue };
            match keeps_cells(op) {
                None if site.counts.len() == range.len() => words[range].copy_from_slice(&site.counts),
                None => return None,
                Some(is_cell) => {
                    let address = |seen| cilica_types::without_binding(|| self.address_of_seen(seen, is_cell));
                    let values: Vec<_> =
                        site.seen.iter().map(|(seen, count)| [address(seen).unwrap_or(0), *count]).collect();
                    let lost = values.iter().filter(|[value, _]| *value == 0).map(|[_, count]| count);
                    let others = lost.chain(site.counts.first()).sum();
                    fill_values(&mut words[range], values.into_iter(), others);
                }
            }
        }
        Some(words)
    }

    pub(super) fn given_failed_guesses(&'static self, method: Method) -> Vec<(OpIndex, Guess)> {
        let failed = self.profile_files.get(method).map_or(&[][..], |profile| &profile.failed);
        let Some(body) = failed.first().and_then(|_| self.shared_body(method)) else { return Vec::new() };
        failed.iter().flat_map(|&(offset, guess)| ops_at(&body, offset).map(move |op| (op, guess))).collect()
    }

    /// The methods of the given profiles, each with its versions if it was hot. Loads their assemblies.
    pub(super) fn given_methods(&'static self) -> (Vec<Method>, Vec<HotMethod>) {
        let (mut methods, mut hot) = (Vec::new(), Vec::new());
        for profile in self.profile_files.given.get().map_or(&[][..], ProfileFile::methods) {
            let Some(method) = profile.find(self.types) else { continue };
            methods.push(method);
            if let Some(body) =
                (profile.hot && crate::tiering::may_optimize(method)).then(|| self.shared_body(method)).flatten()
            {
                let is_head = |op: &OpIndex| body.ops[op.index()] == Op::LoopHead { replaceable: true };
                let loops = profile.loops.iter().filter_map(|&offset| ops_at(&body, offset).find(is_head));
                let versions = [None].into_iter().chain(loops.map(Some)).map(|version| (version, 0)).collect();
                hot.push(HotMethod { method, versions, speculate: true });
            }
        }
        (methods, hot)
    }

    fn describe_site(&self, op: &Op, (offset, index): (u32, usize), words: &[u64]) -> Site {
        let Some(is_cell) = keeps_cells(op) else {
            return Site { offset, index, counts: words.to_vec(), seen: Vec::new() };
        };
        let name = |value| match Target::profiled(value, is_cell, self)? {
            Target::Value(Symbol::Type(ty)) => TypeName::of(ids::ty(ty)).map(Seen::Type),
            Target::Value(Symbol::Method(method)) => MethodName::of(ids::method(method)).map(Seen::Method),
            Target::Unboxing(Symbol::Method(method)) => MethodName::of(ids::method(method)).map(Seen::Boxed),
            _ => None,
        };
        let (pairs, others) = words.as_chunks();
        let seen: Vec<_> = pairs.iter().filter_map(|&[value, count]| Some((name(value)?, count))).collect();
        let total = others[0] + pairs.iter().map(|[_, count]| count).sum::<u64>();
        Site { offset, index, counts: vec![total - seen.iter().map(|seen| seen.1).sum::<u64>()], seen }
    }

    fn describe_profile(&'static self, method: Method) -> Option<MethodProfile> {
        let (name, il, process) = (MethodName::of(method)?, il_hash(method)?, Process(self, self.types.permanent()));
        let words = process.profile(method_id(method)).unwrap_or_default();
        let (calls, versions) = (words.first().copied().unwrap_or(0), self.tiering.wanted_versions(method));
        let mut profile = MethodProfile {
            method: name,
            il,
            calls,
            hot: !versions.is_empty(),
            loops: vec![],
            sites: vec![],
            failed: vec![],
        };
        let Some(body) = words.iter().any(|&word| word >= SMALLEST_COUNT).then(|| self.shared_body(method)).flatten()
        else {
            return Some(profile);
        };
        let offset = |op: OpIndex| body.origins[op.index()].il_offset;
        let reached = sites(&body).filter(|(.., range)| words[range.clone()].iter().any(|&word| word != 0));
        profile.sites = reached.map(|(op, place, range)| self.describe_site(op, place, &words[range])).collect();
        profile.loops = versions.into_iter().flatten().map(offset).collect();
        profile.failed =
            process.failed_guesses(method_id(method)).into_iter().map(|(op, guess)| (offset(op), guess)).collect();
        Some(profile)
    }

    pub fn write_profile_file(&'static self) {
        let Some((path, methods)) = self.profile_files.output.get() else { return };
        let mut methods = std::mem::take(&mut *methods.lock().unwrap_or_else(PoisonError::into_inner));
        let mut file = ProfileFile::default();
        let mut seen = hashbrown::HashSet::new();
        methods.retain(|&method| seen.insert(method));
        let _loaded = self.unloader.unloading.read().unwrap_or_else(PoisonError::into_inner);
        methods.into_iter().filter_map(|method| self.describe_profile(method)).for_each(|profile| file.add(profile));
        if let Err(error) = std::fs::write(path, file.to_text()) {
            eprintln!("cilica: {}: cannot write the profile: {error}", path.display());
        }
    }
}
