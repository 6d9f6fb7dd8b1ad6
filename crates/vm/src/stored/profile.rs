//! Profiles in packs. A method that starts in stored optimized code gathers none, so without them its next
//! optimization, and that of any caller that inlines it, would know less than the last.

use std::borrow::Cow;

use cilica_cache::{Kind, PackWriter};
use cilica_jit_api::Observations;
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::profile::{FIRST_SITE_WORD, VALUE_WORDS, site_starts, site_words};
use cilica_jit_api::slot_ir::{Body, Callee, Op, OpIndex};
use cilica_jit_env::method_id;
use cilica_types::Method;
use serde::{Deserialize, Serialize};

use super::Found;
use super::baseline::key_of;
use super::target::Target;
use crate::runtime::Runtime;
use crate::tiering::observations::Process;

#[derive(Serialize, Deserialize)]
struct Data<'a> {
    failed_guesses: Vec<(OpIndex, Guess)>,
    /// A value is one more than where its name starts.
    words: Vec<u64>,
    names: &'a [u8],
}

pub(super) fn word_count(body: &Body) -> usize {
    (FIRST_SITE_WORD + body.ops.iter().map(site_words).sum::<u32>()) as usize
}

/// For a site that keeps values, whether they are cells rather than type handles.
pub(super) fn keeps_cells(op: &Op) -> Option<bool> {
    match op {
        Op::Call { callee: Callee::Indirect(_), .. } => Some(true),
        Op::Call { .. } | Op::Cast { .. } if site_words(op) == VALUE_WORDS => Some(false),
        _ => None,
    }
}

/// Replaces each value that was seen. One that `map` gives nothing for is counted among the others.
pub(super) fn map_values(body: &Body, words: &mut [u64], mut map: impl FnMut(u64, bool) -> Option<u64>) {
    for (op, start) in body.ops.iter().zip(site_starts(body)) {
        let Some(is_cell) = keeps_cells(op) else { continue };
        let (others, pairs) = words[start as usize..][..VALUE_WORDS as usize].split_last_mut().expect("a site's words");
        for [value, count] in pairs.as_chunks_mut().0.iter_mut().filter(|[value, _]| *value != 0) {
            *value = map(*value, is_cell).unwrap_or_else(|| {
                *others = others.saturating_add(std::mem::take(count));
                0
            });
        }
    }
}

/// Fills a site's words with the commonest of these values, each with its count.
pub(super) fn fill_values(site: &mut [u64], values: impl Iterator<Item = [u64; 2]>, others: u64) {
    let mut totals: Vec<[u64; 2]> = Vec::new();
    for [value, count] in values.filter(|&[value, _]| value != 0) {
        match totals.iter_mut().find(|total| total[0] == value) {
            Some(total) => total[1] += count,
            None => totals.push([value, count]),
        }
    }
    totals.sort_by_key(|&[_, count]| std::cmp::Reverse(count));
    let (rest, pairs) = site.split_last_mut().expect("a site's words");
    let mut totals = totals.into_iter();
    pairs.as_chunks_mut().0.fill_with(|| totals.next().unwrap_or_default());
    *rest = others + totals.map(|[_, count]| count).sum::<u64>();
}

fn merge(body: &Body, mut sum: Vec<u64>, other: &[u64]) -> Vec<u64> {
    let first = sum.clone();
    sum.iter_mut().zip(other).for_each(|(word, &more)| *word = word.wrapping_add(more));
    for (_, start) in body.ops.iter().zip(site_starts(body)).filter(|(op, _)| keeps_cells(op).is_some()) {
        let site = start as usize..(start + VALUE_WORDS) as usize;
        let values = [&first, other].into_iter().flat_map(|words: &[u64]| words[site.clone()].as_chunks().0).copied();
        let others = sum[site.end - 1];
        fill_values(&mut sum[site.clone()], values, others);
    }
    sum
}

impl Runtime {
    fn find_profile(&'static self, method: Method) -> Option<Found> {
        let stored =
            self.code.stored.get().filter(|stored| stored.uses_optimized && stored.has_any(self, Kind::Profile))?;
        stored.find(self, Kind::Profile, &key_of(method)?)
    }

    pub(crate) fn has_saved_profile(&'static self, method: Method) -> bool {
        self.find_profile(method).is_some()
    }

    fn stored_profile(
        &'static self,
        method: Method,
        body: impl FnOnce() -> Option<std::sync::Arc<Body>>,
    ) -> Option<Vec<u64>> {
        let entry = self.find_profile(method)?.entry;
        let (data, scope) = entry.head.read();
        let (Data { mut words, names, .. }, body) = (postcard::from_bytes(data).ok()?, body()?);
        (words.len() == word_count(&body)).then_some(())?;
        map_values(&body, &mut words, |value, _| {
            let read = || Target::read(scope.names(&names[value as usize - 1..]), self).ok()?.existing_address(self);
            cilica_types::without_binding(read)
        });
        Some(words)
    }

    /// `live` is the method's profile in this process. A file's counts are taken only where no pack has any, since a
    /// pack's may have come from that file.
    pub(crate) fn with_saved_profile(&'static self, method: Method, live: Option<Vec<u64>>) -> Option<Vec<u64>> {
        let body = || self.shared_body(method);
        let saved = self
            .tiering
            .uses_profiles
            .then(|| self.stored_profile(method, body).or_else(|| self.given_profile(method)));
        match (live, saved.flatten()) {
            (Some(live), Some(saved)) => Some(merge(&*body()?, live, &saved)),
            (live, saved) => live.or(saved),
        }
    }

    pub(crate) fn saved_failed_guesses(&'static self, method: Method) -> Vec<(OpIndex, Guess)> {
        let read = |found: Found| Some(postcard::take_from_bytes(found.entry.head.read().0).ok()?.0);
        self.find_profile(method).and_then(read).unwrap_or_else(|| self.given_failed_guesses(method))
    }

    pub(super) fn add_profile(&'static self, method: Method, writer: &mut PackWriter) -> Option<()> {
        let (mut names, process) = (key_of(method)?, Process(self, self.types.permanent()));
        let mut words = process.profile(method_id(method))?;
        map_values(&*self.shared_body(method)?, &mut words, |value, is_cell| {
            let target = Target::profiled(value, is_cell, self)?;
            // A name that fails halfway must not make the entry rest on its assemblies.
            target.write(&mut Default::default())?;
            Some(u64::from(target.write(&mut names)?) + 1)
        });
        let data = Data { failed_guesses: process.failed_guesses(method_id(method)), words, names: names.written() };
        writer.add(
            Kind::Profile,
            &names,
            self.types.reference_count(),
            postcard::to_allocvec(&data).ok()?,
            Cow::Borrowed(&[]),
        )
    }
}
