//! `ProfileOptimization`: notes the methods that a start needs, and compiles those of the last start on another thread.
//!
//! That thread binds no assembly and runs no managed code, so the program sees nothing but the time saved. Where a
//! method needs an assembly that is not loaded yet, the thread waits for the program to load it.

mod profile;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cilica_types::Method;

use crate::runtime::Runtime;
use crate::settings::Tiers;
use profile::{Lookup, Profile};

/// What a program first calls later than this is not part of its start.
const LONGEST_START: Duration = Duration::from_secs(12);
/// How long to wait for the next assembly, before concluding that this start has gone another way.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct StartupProfile {
    /// Spares the first calls of other programs the lock.
    is_noting: AtomicBool,
    notes: Mutex<Option<Notes>>,
}

struct Notes {
    file: PathBuf,
    started: Instant,
    /// Shared forms, with repeats. None is collectible, since it could be freed before the file is written.
    methods: Vec<Method>,
}

impl StartupProfile {
    fn lock(&self) -> MutexGuard<'_, Option<Notes>> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, shared: Method) {
        if !self.is_noting.load(Relaxed) || shared.lifetime().is_collectible() {
            return;
        }
        let mut notes = self.lock();
        match &mut *notes {
            Some(notes) if notes.started.elapsed() < LONGEST_START => notes.methods.push(shared),
            _ => {
                drop(notes);
                self.finish();
            }
        }
    }

    /// A profile is only a hint, so failing to store it is no error.
    fn finish(&self) {
        self.is_noting.store(false, Relaxed);
        let Some(Notes { file, methods, .. }) = self.lock().take() else { return };
        let unfinished = file.with_added_extension(std::process::id().to_string());
        if std::fs::write(&unfinished, profile::write(&methods))
            .and_then(|()| std::fs::rename(&unfinished, file))
            .is_err()
        {
            let _ = std::fs::remove_file(unfinished);
        }
    }
}

impl Runtime {
    /// Plays the profile in `file`, if there is one, and begins to note its successor. Stored code makes both needless.
    pub fn start_profile(&'static self, file: &Path) {
        self.finish_profile();
        if self.code.stored.get().is_some_and(|stored| stored.has_own(cilica_cache::Kind::Baseline)) {
            return;
        }
        let notes = Notes { file: file.to_owned(), started: Instant::now(), methods: Vec::new() };
        *self.startup_profile.lock() = Some(notes);
        self.startup_profile.is_noting.store(true, Relaxed);

        let has_spare_processor = std::thread::available_parallelism().is_ok_and(|count| count.get() > 1);
        if has_spare_processor
            && self.settings.tiers != Tiers::OptimizerFirst
            && let Ok(text) = std::fs::read_to_string(file)
        {
            let player = std::thread::Builder::new().name("cilica ahead".to_owned()).stack_size(16 << 20);
            // Without the thread, methods are compiled at their first calls as usual.
            let _ = self.spawn(player, move || self.play(&text));
        }
    }

    pub fn finish_profile(&self) {
        self.startup_profile.finish();
    }

    fn play(&'static self, text: &str) {
        let Some(mut profile) = Profile::read(text, self.types) else { return };
        let loaded = || self.types.default_context().bound_count();
        let mut given_up_at = None;
        for index in (0..profile.len()).take_while(|_| !self.is_closing()) {
            loop {
                let count = loaded();
                let lacks_assembly = match profile.method(index) {
                    Lookup::Found(method) => !self.compile_ahead(method),
                    Lookup::NotLoaded => true,
                    Lookup::Stale => false,
                };
                if !lacks_assembly || given_up_at == Some(count) {
                    break;
                }
                let deadline = Instant::now() + PATIENCE;
                while loaded() == count && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_micros(200));
                }
                given_up_at = (loaded() == count).then_some(count);
            }
        }
    }
}
