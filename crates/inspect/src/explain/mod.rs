//! `cilica explain`: follows the chosen methods through their tiers, and reports when the program ends.

mod bodies;
mod report;
mod text;
mod versions;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use bodies::Bodies;
pub use bodies::FindSymbols;
use cilica_jit_api::optimized_code::{OptimizeRequest, OptimizedCode, Site};
use cilica_jit_api::remarks::{Decision, Detail};
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{CompileError, Symbol};
use cilica_types::Method;
use cilica_vm::Runtime;
use cilica_vm::watch::{Counts, Event, MethodSet, ProfiledSite, Watcher, full_name, method_of};
use hashbrown::HashMap;
use report::{Happening, Life, Place, Report, Version};

use crate::output::{self, Output, with_commas};

/// A program can make and drop collectible methods without end, so only this many of their events are kept: as many for
/// their first calls as for what follows, so that the few that get hot are not crowded out.
const MOST_COLLECTIBLE_EVENTS: u64 = 2000;
/// Past this length, a history counts an event with any earlier one like it, and not only with the last two.
const LONG_HISTORY: usize = 200;

pub struct Explainer {
    patterns: String,
    chosen: MethodSet,
    /// Without either, the text is printed.
    text: Option<Output>,
    page: Option<Output>,
    started: OnceLock<(&'static Runtime, Instant)>,
    findings: Mutex<Findings>,
    /// Of first calls, and the others.
    collectible_events: [AtomicU64; 2],
}

struct Findings {
    report: Report,
    bodies: Bodies,
    /// By name, since a method may be unloaded.
    lives: HashMap<String, usize>,
    /// Each shared form's code, with its size.
    baselines: HashMap<String, (Version, usize)>,
    /// Those that stay loaded, each with the index of its life.
    lasting: Vec<(Method, usize)>,
}

impl Explainer {
    pub fn new(patterns: String, text: Option<Output>, page: Option<Output>, find_symbols: FindSymbols) -> Self {
        let (report, lives, baselines, lasting) = Default::default();
        let findings = Mutex::new(Findings { report, bodies: Bodies::new(find_symbols), lives, baselines, lasting });
        let (started, collectible_events) = Default::default();
        Self { chosen: MethodSet::new(patterns.clone()), patterns, text, page, started, findings, collectible_events }
    }

    /// Counts an event of the method, and says whether it is kept.
    fn has_room(&self, method: Method, is_first_call: bool) -> bool {
        !method.lifetime().is_collectible()
            || self.collectible_events[usize::from(!is_first_call)].fetch_add(1, Ordering::Relaxed)
                < MOST_COLLECTIBLE_EVENTS
    }

    fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn runtime(&self) -> &'static Runtime {
        self.started.get().expect("events come after the start").0
    }

    fn happen(&self, method: Method, text: String) {
        let milliseconds = self.started.get().map_or(0.0, |(_, start)| start.elapsed().as_secs_f64() * 1e3);
        let (name, mut findings) = (full_name(method), self.findings());
        let history = &mut findings.life(method, name).history;
        let reach = if history.len() < LONG_HISTORY { 2 } else { usize::MAX };
        match history.iter_mut().rev().take(reach).find(|earlier| earlier.text == text) {
            Some(earlier) => earlier.times += 1,
            None => history.push(Happening { milliseconds, text, times: 1 }),
        }
    }

    fn position(&self, method: Method, offset: u32) -> String {
        let findings = &mut *self.findings();
        let body = findings.body(method);
        findings.report.bodies[body].position(offset)
    }

    fn loop_position(&self, method: Method, op: OpIndex) -> String {
        self.position(method, self.runtime().il_offset_of(method, op).unwrap_or_default())
    }

    fn site_position(&self, sites: &[Site]) -> String {
        let Some(site) = sites.last() else { return String::new() };
        let (method, is_inlined) = (method_of(site.method), site.caller.is_some());
        let position = self.position(method, site.origin.il_offset);
        if is_inlined { format!("{position} of the inlined {}", full_name(method)) } else { position }
    }

    fn on_start(&self, method: Method) -> String {
        let (name, shared_name) = (full_name(method), full_name(method.shared_form()));
        let sharing = if name == shared_name { String::new() } else { format!(" shared as {shared_name}") };
        let findings = &mut *self.findings();
        let (version, size) = findings.baselines.get(&shared_name).cloned().unzip();
        findings.life(method, name).versions.extend(version);
        let size = size.map(|size| format!(" of {} bytes", with_commas(size as u64))).unwrap_or_default();
        let fate =
            cilica_vm::reason_against_optimizing(method).map(|reason| format!("; it stays there, since {reason}"));
        let fate = fate.unwrap_or_default();
        format!("starts in baseline code{size}{sharing}{fate}")
    }

    fn on_optimized(&self, method: Method, request: &OptimizeRequest, code: &OptimizedCode) -> String {
        let from = request
            .replace_at
            .map(|op| format!(" from the loop at {}", self.loop_position(method, op)))
            .unwrap_or_default();
        let (name, findings) = (full_name(method), &mut *self.findings());
        let place = |site: &Site| Place {
            body: findings.body(method_of(site.method)),
            offset: site.origin.il_offset,
            caller: site.caller,
        };
        let places = code.sites.iter().map(place).collect();
        let life = findings.life(method, name);
        let number = life.versions.iter().filter(|version| version.title.starts_with("Version")).count() + 1;
        life.versions.push(versions::of_optimized(
            self.runtime(),
            code,
            format!("Version {number}{from}"),
            places,
            self.page.is_some(),
        ));
        let guesses = if request.speculate { "" } else { ", without guesses" };
        format!("optimized{from} into version {number}, of {} bytes{guesses}", with_commas(code.code.len() as u64))
    }

    /// What became of the calls of chosen methods in any other.
    fn note_callees(&self, caller: Method, code: &OptimizedCode) {
        for remark in
            code.remarks.iter().filter(|remark| matches!(remark.decision, Decision::Inlined | Decision::NotInlined))
        {
            let Some(Symbol::Method(callee)) = remark.subject else { continue };
            let callee = method_of(callee);
            if callee != caller && self.chosen.contains(callee) && self.has_room(caller, false) {
                let text =
                    format!("{} into {}: {}", versions::verdict(remark.decision).0, full_name(caller), remark.reason);
                let (name, mut findings) = (full_name(callee), self.findings());
                let callers = &mut findings.life(callee, name).callers;
                callers.extend((!callers.contains(&text)).then_some(text));
            }
        }
    }

    fn profile(&self, method: Method) -> Vec<(u32, String)> {
        let describe = |ProfiledSite { il_offset, counts }| {
            let counted = |(what, count): (String, u64)| format!("{} {what}", with_commas(count));
            let parts: Vec<_> = match counts {
                Counts::Calls(calls) => {
                    vec![counted((format!("call{} in baseline code", if calls == 1 { "" } else { "s" }), calls))]
                }
                Counts::Ways(ways) => {
                    ways.into_iter().map(|(to, count)| counted((format!("to IL_{to:04x}"), count))).collect()
                }
                Counts::Values(seen, others) => {
                    seen.into_iter().chain((others > 0).then(|| ("others".into(), others))).map(counted).collect()
                }
            };
            (il_offset, parts.join("; "))
        };
        self.runtime().profile_of(method).into_iter().map(describe).collect()
    }

    fn finish(&self) {
        let lasting = std::mem::take(&mut self.findings().lasting);
        for (method, life) in lasting {
            let profile = self.profile(method);
            self.findings().report.methods[life].profile = profile;
        }
        let report = &self.findings().report;
        if report.methods.is_empty() {
            eprintln!("cilica: no method that was compiled matches `{}`", self.patterns);
        }
        let counts = self.collectible_events.iter().map(|count| count.load(Ordering::Relaxed));
        let left_out: u64 = counts.map(|count| count.saturating_sub(MOST_COLLECTIBLE_EVENTS)).sum();
        if left_out > 0 {
            let left_out = with_commas(left_out);
            eprintln!(
                "cilica: {left_out} events of dynamic and collectible methods are left out; a narrower pattern shows them"
            );
        }
        if let Some(page) = &self.page {
            page.write(&output::page(include_str!("page.css"), include_str!("page.js"), report));
        }
        match &self.text {
            Some(file) => file.write(text::render(report).trim_start()),
            None if self.page.is_none() => output::print(&text::render(report)),
            None => {}
        }
    }
}

impl Findings {
    fn body(&mut self, method: Method) -> usize {
        self.bodies.index_of(method, &mut self.report.bodies)
    }

    /// The name is made outside the lock, since that may load types and so compile.
    fn life(&mut self, method: Method, name: String) -> &mut Life {
        let index = *self.lives.entry(name.clone()).or_insert(self.report.methods.len());
        if index == self.report.methods.len() {
            let body = self.body(method);
            self.report.methods.push(Life { name, body, ..Life::default() });
            self.lasting.extend((!method.lifetime().is_collectible()).then_some((method, index)));
        }
        &mut self.report.methods[index]
    }
}

impl Watcher for Explainer {
    fn start(&'static self, runtime: &'static Runtime) -> std::io::Result<()> {
        let _ = self.started.set((runtime, Instant::now()));
        crate::ending::at_end(|| self.finish())
    }

    fn detail(&self) -> Detail {
        Detail::Remarks
    }

    fn on_event(&self, method: Method, event: Event) {
        if let Event::Optimized(_, Ok(code)) = event {
            self.note_callees(method, code);
        }
        let may_be_shared = matches!(event, Event::BaselineCompiled(_)) && self.chosen.may_share(method);
        let is_first_call = matches!(event, Event::BaselineCompiled(_) | Event::Started);
        if !may_be_shared && !self.chosen.contains(method) || !self.has_room(method, is_first_call) {
            return;
        }
        let text = match event {
            Event::BaselineCompiled(code) => {
                let (name, findings) = (full_name(method), &mut *self.findings());
                let version = versions::of_baseline(code, findings.body(method), self.page.is_some());
                findings.baselines.insert(name, (version, code.code.len()));
                return;
            }
            Event::Started => self.on_start(method),
            Event::Hot { replace_at: None, is_again: true, .. } => "is hot again".into(),
            Event::Hot { replace_at: Some(op), is_again: true, .. } => {
                format!("is hot again in the loop at {}", self.loop_position(method, op))
            }
            Event::Hot { replace_at: Some(op), loop_turns, .. } => {
                format!(
                    "is hot in the loop at {}, after {} turns of its loops",
                    self.loop_position(method, op),
                    with_commas(loop_turns)
                )
            }
            Event::Hot { calls, loop_turns: 0, .. } => format!("is hot after {} calls", with_commas(calls)),
            Event::Hot { calls, loop_turns, .. } => {
                format!("is hot after {} calls and {} turns of its loops", with_commas(calls), with_commas(loop_turns))
            }
            Event::Optimized(request, Ok(code)) => self.on_optimized(method, request, code),
            Event::Optimized(_, Err(CompileError::Unsupported(what))) => {
                format!("stays in baseline code: {what} is not built")
            }
            Event::Optimized(_, Err(_)) => {
                "stays in baseline code: something that it names cannot be loaded now".into()
            }
            Event::Replaced(op) => {
                format!("a running call moves to optimized code at {}", self.loop_position(method, op))
            }
            Event::GuardFailed(guess, sites) => {
                format!("deoptimizes at {}, having guessed {guess}", self.site_position(sites))
            }
            Event::ExceptionLanded(sites) => {
                format!("a call moves to baseline code for the handler around {}", self.site_position(sites))
            }
        };
        self.happen(method, text);
        // What is unloaded cannot be asked at the end.
        if method.lifetime().is_collectible() && matches!(event, Event::Optimized(..)) {
            let (name, profile) = (full_name(method), self.profile(method));
            self.findings().life(method, name).profile = profile;
        }
    }
}
