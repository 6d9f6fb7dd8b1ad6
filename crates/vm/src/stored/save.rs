//! At a program's end, brings its packs up to date, in a process that outlives it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cilica_cache::{Folder, Kind, Pack, PackWriter};
use cilica_types::Module;
use hashbrown::HashSet;

use super::baseline::mark_unstorable;
use super::optimized::HotMethod;
use super::{News, Source, Stored};
use crate::runtime::Runtime;

/// A pack is rewritten only for news of at least one part in this many.
const SMALLEST_SHARE: usize = 100;
/// Which methods get hot varies more from run to run.
const SMALLEST_HOT_SHARE: usize = 20;
/// Hashing this much of the assemblies, for want of their stamps, costs about as much as compiling one method.
const BYTES_WORTH_A_METHOD: u64 = 128 << 10;

impl News {
    fn weight(&self) -> usize {
        self.baseline.len().saturating_sub(self.unmet - self.unmet / 8)
    }
}

impl Runtime {
    /// Returns at once. Whatever goes wrong costs only the speed of later runs.
    pub fn save_code(&'static self) {
        let Some(stored @ Stored { folder: Some(folder), own: Some(own), .. }) = self.code.stored.get() else { return };
        let (news, hits) = (std::mem::take(&mut *stored.news()), stored.hits.load(Relaxed));
        let (hot, hot_before) = if stored.uses_optimized { self.tiering.news() } else { Default::default() };
        let log = std::env::var_os("CILICA_CACHE_LOG").and_then(|path| std::path::absolute(path).ok());
        if let Some(Ok(mut log)) = log.as_ref().map(|path| File::options().create(true).append(true).open(path)) {
            let compiled = news.baseline.iter().filter(|new| new.code.is_some()).count();
            let (name, seeded, newly_hot) = (stored.application.display(), news.baseline.len() - compiled, hot.len());
            let baseline = format!("{hits} cached, {seeded} precompiled or shared, {compiled} compiled");
            let line =
                format!("{name}: baseline code: {baseline}; hot methods: {hot_before} cached, {newly_hot} new\n");
            let _ = log.write_all(line.as_bytes());
        }
        for source in stored.sources().filter(|source| source.is_in_folder && source.opened().is_some()) {
            Folder::note_use(&source.path);
        }
        let hashed = own.opened().map_or(0, |space| space.pack.bytes_hashed() / BYTES_WORTH_A_METHOD);
        let has_baseline_news = (news.weight() + hashed as usize) * SMALLEST_SHARE > hits;
        if !has_baseline_news && hot.len() * SMALLEST_HOT_SHARE <= hot_before {
            return;
        }
        let Some(lock) = folder.lock().ok().filter(|lock| lock.try_take(&own.path)) else { return };
        let framework =
            stored.framework.as_ref().filter(|source| is_worth_sharing(source, &news) && lock.try_take(&source.path));
        let budget = Duration::from_secs(2) + 2 * processor_time();
        cilica_cache::in_background(lock, log.as_deref(), move || {
            let loaded: HashSet<Module> = self.types.modules().into_iter().collect();
            self.types.bind_quietly();
            let saver = Saver { runtime: self, stored, folder, budget };
            let Some(mut writer) = saver.writer(&own.path, None) else { return };
            saver.save_baseline(&mut writer, &news);
            if has_baseline_news {
                for &module in &loaded {
                    self.add_valid_types(module, |row| module.has_validated(row), &mut writer);
                }
                saver.publish(&own.path, &writer);
            }
            if let Some(framework) = framework {
                saver.save_framework(&framework.path, &news);
            }
            if !hot.is_empty() {
                saver.save_optimized(&own.path, &mut writer, &hot, &loaded);
            }
            report(format_args!("writer: {} ms of processor time", processor_time().as_millis()));
        });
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
    /// Of processor time. The hot methods that it does not reach are news again in the next run.
    budget: Duration,
}

impl Saver {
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
        let (mut profiled, mut next_publication) = (HashSet::new(), processor_time() + Duration::from_secs(1));
        for method in hot.iter().take_while(|_| processor_time() < self.budget) {
            if processor_time() > next_publication {
                self.publish(path, writer);
                next_publication = processor_time() * 2;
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
        report(format_args!("{}: {outcome}", path.display()));
    }
}

/// The writer's standard error is the log, which several may append to.
fn report(line: std::fmt::Arguments) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
