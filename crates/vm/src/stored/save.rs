//! At a program's end, brings its packs up to date.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cilica_cache::{Folder, Kind, Lock, Pack, PackWriter};
use cilica_types::Module;
use hashbrown::HashSet;

use super::baseline::mark_unstorable;
use super::optimized::HotMethod;
use super::{News, Source, Stored};
use crate::clock::{process_time, thread_time};
use crate::runtime::Runtime;

/// A pack is rewritten only for news of at least one part in this many.
const SMALLEST_SHARE: usize = 100;
/// Which methods get hot varies more from run to run.
const SMALLEST_HOT_SHARE: usize = 20;
/// Hashing this much of the assemblies, for want of their stamps, costs about as much as compiling one method.
const BYTES_WORTH_A_METHOD: u64 = 128 << 10;
/// Unloading a domain waits for this.
const DOMAIN_BUDGET: Duration = Duration::from_millis(250);

impl News {
    fn weight(&self) -> usize {
        self.baseline.len().saturating_sub(self.unmet - self.unmet / 8)
    }
}

impl Runtime {
    /// Returns at once, and leaves the work to a process that outlives this one. Whatever goes wrong costs only the speed
    /// of later runs.
    pub fn save_code_in_background(&'static self) {
        let budget = Duration::from_secs(2) + 2 * process_time();
        let Some((mut saver, lock)) = self.prepare_to_save(budget) else { return };
        let is_worthwhile = |source: &&Source| is_worth_sharing(source, &saver.news) && lock.try_take(&source.path);
        saver.framework = saver.stored.framework.as_ref().filter(is_worthwhile);
        let log = saver.log.clone();
        cilica_cache::in_background(lock, log.as_deref(), move || saver.run());
    }

    /// For a domain that is deserted, on a thread of its own. Its host is not cilica's to fork.
    pub fn save_code_here(&'static self) {
        if let Some((saver, _lock)) = self.prepare_to_save(DOMAIN_BUDGET) {
            saver.run();
        }
    }

    /// `None` unless there is enough news, and nobody else is writing the pack.
    fn prepare_to_save(&'static self, budget: Duration) -> Option<(Saver, Lock)> {
        let stored @ Stored { folder: Some(folder), own: Some(own), .. } = self.code.stored.get()? else { return None };
        let (news, hits) = (std::mem::take(&mut *stored.news()), stored.hits.load(Relaxed));
        let (hot, hot_before) = if stored.uses_optimized { self.tiering.news() } else { Default::default() };
        let log = std::env::var_os("CILICA_CACHE_LOG").and_then(|path| std::path::absolute(path).ok());
        let hashed = own.opened().map_or(0, |space| space.pack.bytes_hashed() / BYTES_WORTH_A_METHOD);
        let has_baseline_news = (news.weight() + hashed as usize) * SMALLEST_SHARE > hits;
        let saver =
            Saver { runtime: self, stored, folder, own, framework: None, news, has_baseline_news, hot, budget, log };

        let compiled = saver.news.baseline.iter().filter(|new| new.code.is_some()).count();
        let (name, seeded, newly_hot) =
            (stored.application.display(), saver.news.baseline.len() - compiled, saver.hot.len());
        let baseline = format_args!("{hits} cached, {seeded} precompiled or shared, {compiled} compiled");
        saver.report(format_args!(
            "{name}: baseline code: {baseline}; hot methods: {hot_before} cached, {newly_hot} new"
        ));
        for source in stored.sources().filter(|source| source.is_in_folder && source.opened().is_some()) {
            Folder::note_use(&source.path);
        }
        if !has_baseline_news && newly_hot * SMALLEST_HOT_SHARE <= hot_before {
            return None;
        }
        Some((saver, folder.lock().ok().filter(|lock| lock.try_take(&own.path))?))
    }
}

fn is_worth_sharing(framework: &Source, news: &News) -> bool {
    let is_of_framework = |module: Module| {
        module.path().and_then(Path::parent) == module.system().corelib().path().and_then(Path::parent)
    };
    let fresh = news.baseline.iter().filter(|new| new.code.is_some() && is_of_framework(new.method.module()));
    let present = framework.opened().map_or(0, |space| space.pack.count(Kind::Baseline));
    fresh.take(present / SMALLEST_SHARE + 1).count() > present / SMALLEST_SHARE
}

struct Saver {
    runtime: &'static Runtime,
    stored: &'static Stored,
    folder: &'static Folder,
    own: &'static Source,
    framework: Option<&'static Source>,
    news: News,
    has_baseline_news: bool,
    hot: Vec<HotMethod>,
    /// Of processor time. The hot methods that it does not reach are news again in the next run.
    budget: Duration,
    /// Several processes may append to it.
    log: Option<PathBuf>,
}

impl Saver {
    fn run(&self) {
        let (runtime, path) = (self.runtime, &self.own.path);
        let loaded: HashSet<Module> = runtime.types.modules().into_iter().collect();
        runtime.types.bind_quietly();
        let Some(mut writer) = self.writer(path, None) else { return };
        self.save_baseline(&mut writer, &self.news);
        if self.has_baseline_news {
            for &module in &loaded {
                runtime.add_valid_types(module, |row| module.has_validated(row), &mut writer);
            }
            self.publish(path, &writer);
        }
        if let Some(framework) = self.framework {
            self.save_framework(&framework.path, &self.news);
        }
        if !self.hot.is_empty() {
            self.save_optimized(path, &mut writer, &self.hot, &loaded);
        }
        self.report(format_args!("writer: {} ms of processor time", thread_time().as_millis()));
    }

    fn report(&self, line: std::fmt::Arguments) {
        if let Some(Ok(mut log)) = self.log.as_ref().map(|path| File::options().create(true).append(true).open(path)) {
            let _ = log.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// Another process may have replaced the pack since this one opened it.
    fn writer(&self, path: &Path, confined_to: Option<&'static Path>) -> Option<PackWriter> {
        let (types, flavor) = (self.runtime.types, self.stored.flavor);
        PackWriter::new(types, flavor, Pack::open(path, None, flavor, types), confined_to)
    }

    fn save_baseline(&self, writer: &mut PackWriter, news: &News) {
        for new in &news.baseline {
            if self.runtime.draft_baseline(new).and_then(|draft| draft.add_to(writer)).is_none() {
                mark_unstorable(new.method, writer);
            }
        }
    }

    /// This can take seconds, so what is ready is published now and then.
    fn save_optimized(&self, path: &Path, writer: &mut PackWriter, hot: &[HotMethod], loaded: &HashSet<Module>) {
        let (mut profiled, mut next_publication) = (HashSet::new(), thread_time() + Duration::from_secs(1));
        for method in hot.iter().take_while(|_| thread_time() < self.budget) {
            if thread_time() > next_publication {
                self.publish(path, writer);
                next_publication = thread_time() * 2;
            }
            let draft = self.runtime.draft_optimized(method, Some(loaded));
            self.runtime.add_optimized(method, draft, writer, &mut profiled);
        }
        self.publish(path, writer);
    }

    fn save_framework(&self, path: &Path, news: &News) {
        let Some(mut writer) = self.writer(path, Some(self.runtime.framework_folder())) else { return };
        let before = writer.count(Kind::Baseline);
        for draft in
            news.baseline.iter().filter(|new| new.code.is_some()).filter_map(|new| self.runtime.draft_baseline(new))
        {
            draft.add_to(&mut writer);
        }
        if (writer.count(Kind::Baseline) - before) * SMALLEST_SHARE > before {
            self.publish(path, &writer);
        }
    }

    fn publish(&self, path: &Path, writer: &PackWriter) {
        let is_own = self.stored.own.as_ref().is_some_and(|own| own.path == path);
        let bytes = writer.to_bytes(if is_own { usize::MAX } else { 0 });
        let [baseline, optimized, profiles, _] = Kind::ALL.map(|kind| writer.count(kind));
        let outcome = match self.folder.publish(path, &bytes) {
            Ok(()) => format!("{baseline} baseline, {optimized} optimized, {profiles} profiles, {} bytes", bytes.len()),
            Err(error) => format!("not written: {error}"),
        };
        self.report(format_args!("{}: {outcome}", path.display()));
    }
}
