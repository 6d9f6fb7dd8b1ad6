//! Runs the compilers on behalf of whoever watches: listings, the summary, `perf`, `gdb` and recordings.

mod debugger;
pub(crate) mod names;
mod optimized_listing;
mod perf;

use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, OnceLock};

use cilica_jit_api::baseline_code::{BaselineCode, BaselineOptions};
use cilica_jit_api::optimized_code::{OptimizeRequest, OptimizedCode};
use cilica_jit_api::recording::{Compilation, Request, Transcript, Writer};
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{CompileError, Facts, Observations};
use cilica_jit_env::method_id;
use cilica_types::Method;
use names::{MethodSet, full_name};

use super::compile::il_size;
use super::{Code, CodeKind};
use crate::exceptions::fatal;
use crate::runtime::Runtime;
use crate::settings::{dotnet_number, dotnet_variable};
use crate::watch::{Event, Watcher};

pub(crate) struct CompileLog {
    listed: Option<MethodSet>,
    /// Listings of optimized code start with the graph after each pass whose name contains this.
    listed_passes: Option<String>,
    summary: bool,
    text: Mutex<Text>,
    perf: Option<perf::PerfFiles>,
    debugger: Option<debugger::Symbols>,
    recording: OnceLock<Mutex<Writer<File>>>,
    pub watcher: OnceLock<&'static dyn Watcher>,
    pub listener: OnceLock<std::sync::mpsc::Sender<crate::Event>>,
}

struct Text {
    /// Otherwise standard output.
    file: Option<File>,
    summary_lines: u32,
}

impl Text {
    /// The program matters more than its listings, so a failure to write them is ignored.
    fn write(&mut self, text: &str) {
        let _ = match &mut self.file {
            Some(file) => file.write_all(text.as_bytes()),
            None => std::io::stdout().write_all(text.as_bytes()),
        };
    }
}

impl CompileLog {
    pub fn from_environment() -> Result<Self, String> {
        let open = |path: String| {
            let file = File::options().create(true).append(true).open(&path);
            file.map_err(|error| format!("DOTNET_JitStdOutFile: cannot write {path}: {error}"))
        };
        let file = dotnet_variable("JitStdOutFile").map(open).transpose()?;
        Ok(Self {
            listed: dotnet_variable("JitDisasm").map(MethodSet::new),
            listed_passes: std::env::var("CILICA_LIST_PASSES").ok(),
            summary: dotnet_number("JitDisasmSummary").is_some_and(|value| value != 0),
            text: Mutex::new(Text { file, summary_lines: 0 }),
            perf: perf::PerfFiles::from_environment()?,
            debugger: debugger::is_wanted().then(Default::default),
            recording: OnceLock::new(),
            watcher: OnceLock::new(),
            listener: OnceLock::new(),
        })
    }

    /// The code takes `size` bytes, where it now is.
    pub fn installed(&self, code: &Code, size: usize) {
        self.announce(code, size, false);
    }

    /// The same, for code from a pack.
    pub fn loaded(&self, code: &Code, size: usize) {
        self.announce(code, size, true);
    }

    pub fn freed(&self, code: &Code) {
        if let Some(symbols) = &self.debugger {
            symbols.remove(code.start);
        }
    }

    /// Listings and recordings are made as the compilers run.
    pub fn needs_compilations(&self) -> bool {
        self.listed.is_some() || self.recording.get().is_some() || self.watcher.get().is_some()
    }

    /// `perf` consults its map only for code that is in no file.
    pub fn needs_anonymous_code(&self) -> bool {
        self.perf.is_some()
    }

    fn announce(&self, code: &Code, size: usize, is_stored: bool) {
        if let Some(listener) = self.listener.get() {
            crate::Event::of_code(code, size, is_stored).into_iter().for_each(|event| _ = listener.send(event));
        }
        if !self.summary && self.perf.is_none() && self.debugger.is_none() {
            return;
        }
        let (name, tier) = (full_name(code.method), tier_name(&code.kind));
        if let Some(perf) = &self.perf {
            // SAFETY: the code has just been put there.
            perf.add(&format!("{name} [{tier}]"), unsafe { std::slice::from_raw_parts(code.start as *const u8, size) });
        }
        if let Some(symbols) = &self.debugger {
            symbols.add(&format!("{name} [{tier}]"), code.start, size);
        }
        if !matches!(code.kind, CodeKind::Thunk) {
            let event = if is_stored { "Loaded" } else { "JIT compiled" };
            self.summarize(|| format!("{event} {name} [{tier}, IL size={}, code size={size}]", il_size(code.method)));
        }
    }

    fn summarize(&self, line: impl FnOnce() -> String) {
        if self.summary {
            let line = line();
            let mut text = self.text.lock().expect("poisoned");
            text.summary_lines += 1;
            let line = format!("{:4}: {line}\n", text.summary_lines);
            text.write(&line);
        }
    }

    fn lists(&self, method: Method) -> bool {
        self.listed.as_ref().is_some_and(|listed| listed.contains(method))
    }

    fn list(&self, method: Method, tier: impl FnOnce() -> String, size: usize, listing: impl FnOnce() -> String) {
        if self.lists(method) {
            let heading = format!("; Assembly listing for method {} ({})", full_name(method), tier());
            let text = format!("{heading}\n{}; Total bytes of code {size}\n\n", listing());
            self.text.lock().expect("poisoned").write(&text);
        }
    }
}

fn tier_name(kind: &CodeKind) -> String {
    match kind {
        CodeKind::Baseline(_) => BASELINE.to_owned(),
        CodeKind::Optimized(version) => optimized_tier_name(version.replaces_at),
        CodeKind::Thunk => "thunk".to_owned(),
    }
}

const BASELINE: &str = "baseline";

fn optimized_tier_name(replaces_at: Option<OpIndex>) -> String {
    replaces_at.map_or_else(|| "optimized".to_owned(), |op| format!("optimized from loop {op}"))
}

fn append(recording: &Mutex<Writer<File>>, compilation: &Compilation) {
    let written = recording.lock().expect("poisoned").append(compilation);
    written.unwrap_or_else(|error| fatal(format_args!("cannot write the recording: {error}")));
}

impl Runtime {
    /// Records every compilation from now on. Only the first call counts.
    pub fn record_compilations(&self, writer: Writer<File>) {
        let _ = self.log.recording.set(Mutex::new(writer));
    }

    pub(crate) fn run_baseline_compiler(
        &self,
        facts: &dyn Facts,
        method: Method,
        options: BaselineOptions,
    ) -> Result<BaselineCode, CompileError> {
        let compile = |facts: &dyn Facts| {
            let body = cilica_jit_import::import(facts, method_id(method))?;
            let code = cilica_jit_baseline::compile(&body, options);
            let listing = || cilica_jit_baseline::listing(&body, &code, &|symbol| self.describe(symbol));
            self.log.list(method, || BASELINE.to_owned(), code.code.len(), listing);
            self.tell(method, Event::BaselineCompiled(&code));
            Ok(code)
        };
        let Some(recording) = self.log.recording.get() else { return compile(facts) };
        let transcript = Transcript::default();
        let result = transcript.with_facts(facts, compile);
        let request = Request::Baseline { method: method_id(method), options };
        append(recording, &transcript.finish(full_name(method), request, &result));
        result
    }

    pub(crate) fn run_optimizer(
        &self,
        process: &dyn Observations,
        request: &OptimizeRequest,
    ) -> Result<OptimizedCode, CompileError> {
        let method = crate::ids::method(request.method);
        let passes = self.log.listed_passes.as_ref().filter(|_| self.log.lists(method));
        let compile = |process: &dyn Observations| {
            cilica_jit_optimize::optimize_watched(process, request, &mut |pass, graph| {
                if passes.is_some_and(|part| pass.contains(part)) {
                    let text = format!("; {} after {pass}\n{graph}\n", full_name(method));
                    self.log.text.lock().expect("poisoned").write(&text);
                }
            })
        };
        let result = self.log.recording.get().map_or_else(
            || compile(process),
            |recording| {
                let transcript = Transcript::default();
                let result = transcript.with_observations(process, compile);
                append(recording, &transcript.finish(full_name(method), Request::Optimized(*request), &result));
                result
            },
        );
        self.tell(method, Event::Optimized(request, &result));
        match &result {
            Ok(code) => {
                let tier = || optimized_tier_name(request.replace_at);
                self.log.list(method, tier, code.code.len(), || optimized_listing::listing(code));
            }
            Err(error) => self.log.summarize(|| format!("JIT could not optimize {}: {error:?}", full_name(method))),
        }
        result
    }
}
