//! Assemblies as they load, and the requests that set breakpoints.

use std::sync::Arc;

use cilica_metadata::pdb::Span;
use cilica_types::Module;
use serde_json::{Value, json};

use super::{Answer, Session};
use crate::Thread;
use crate::breakpoints::{Breakpoint, ExceptionFilter, Group};
use crate::program::Assembly;
use crate::protocol::{BreakpointRequest, FilterOption, Options, event, output_event};

/// Adds the fields of a range of source text.
pub(super) fn with_span(mut object: Value, span: Span, [line_base, column_base]: [u32; 2]) -> Value {
    let numbers = span.lines.map(|it| it.saturating_sub(line_base)).into_iter();
    let numbers = numbers.chain(span.columns.map(|it| it.saturating_sub(column_base)));
    ["line", "endLine", "column", "endColumn"].into_iter().zip(numbers).for_each(|(name, it)| object[name] = it.into());
    object
}

pub(super) fn source(path: &str) -> Value {
    json!({"name": path.rsplit(['/', '\\']).next(), "path": path})
}

fn describe_breakpoint(breakpoint: &Breakpoint, bases: [u32; 2]) -> Value {
    let mut body = match breakpoint.outcome() {
        Ok(span) => with_span(json!({"id": breakpoint.id, "verified": true}), span, bases),
        Err(reason) => json!({"id": breakpoint.id, "verified": false, "message": reason}),
    };
    if let Group::Source(path) = &breakpoint.group {
        body["source"] = source(path);
        if body["line"].is_null() {
            body["line"] = breakpoint.request.line.saturating_sub(bases[0]).into();
        }
    } else if let Some(path) = &breakpoint.path {
        body["source"] = source(path);
    }
    body
}

fn describe_assembly(assembly: &Assembly) -> Value {
    let module = assembly.module;
    let status =
        if assembly.has_symbols() { "Symbols loaded." } else { assembly.complaint.as_deref().unwrap_or("No symbols.") };
    let mut body = json!({
        "id": assembly.number,
        "name": module.name(),
        "version": module.version().map(|part| part.to_string()).join("."),
        "isOptimized": !module.is_debug(),
        "isUserCode": assembly.can_stop(),
        "symbolStatus": status,
    });
    if let Some(path) = module.path() {
        body["path"] = path.to_string_lossy().into();
    }
    body
}

impl Session {
    /// Before any of its code runs.
    pub fn on_module(&self, thread: &mut dyn Thread, module: Module) {
        let messages = self.add_module(module);
        self.announce(thread, messages);
    }

    fn announce(&self, thread: &mut dyn Thread, mut messages: Vec<Value>) {
        thread.outside(&mut || {
            self.rearm();
            messages.drain(..).for_each(|message| self.send(message));
        });
    }

    /// Gives what the client must hear.
    fn add_module(&self, module: Module) -> Vec<Value> {
        let state = self.state();
        if !state.has_begun || state.assemblies.contains_key(&module) {
            return Vec::new();
        }
        let (options, suppresses_optimizations) = (state.options.clone(), state.suppresses_optimizations);
        drop(state);
        let mut assembly = Assembly::read(module, options.source_file_map.iter());
        if suppresses_optimizations && assembly.has_symbols() {
            module.treat_as_debug();
        }
        let mut state = self.state();
        if state.assemblies.contains_key(&module) {
            return Vec::new();
        }
        state.assemblies_seen += 1;
        assembly.number = state.assemblies_seen;
        let mut messages = vec![event("module", json!({"reason": "new", "module": describe_assembly(&assembly)}))];
        messages.extend(assembly.complaint.iter().map(|complaint| output_event("console", &format!("{complaint}\n"))));
        let bases = state.bases();
        let changed =
            |it| event("breakpoint", json!({"reason": "changed", "breakpoint": describe_breakpoint(it, bases)}));
        messages.extend(state.breakpoints.bind_in(&assembly).into_iter().map(changed));
        Arc::make_mut(&mut state.assemblies).insert(module, Arc::new(assembly));
        messages
    }

    /// For `launch` and `attach`.
    pub(super) fn begin(self: &Arc<Self>, options: Options, stops_at_entry: bool) -> Answer {
        let mut state = self.state();
        if std::mem::replace(&mut state.has_begun, true) {
            return Err("the session has a program already".to_owned());
        }
        state.options = Arc::new(options);
        state.exception_filters = vec![ExceptionFilter::new("unhandled".to_owned(), "")];
        drop(state);
        self.run_job(None, |session, thread| {
            let messages = thread.modules().into_iter().flat_map(|module| session.add_module(module)).collect();
            session.announce(thread, messages);
            Ok(())
        })?;
        if stops_at_entry {
            self.set_breakpoints(Group::Entry, vec![BreakpointRequest::default()])?;
        }
        Ok(Value::Null)
    }

    pub(super) fn set_breakpoints(self: &Arc<Self>, group: Group, mut requests: Vec<BreakpointRequest>) -> Answer {
        let bases = self.state().bases();
        for request in &mut requests {
            request.line = request.line.saturating_add(bases[0]);
            request.column = request.column.map(|column| column.saturating_add(bases[1]));
        }
        let answer = self.run_job(None, move |session, _| {
            let state = &mut *session.state();
            state.breakpoints.replace(&group, requests, &state.assemblies);
            let described: Vec<_> = state.breakpoints.of(&group).map(|it| describe_breakpoint(it, bases)).collect();
            Ok(json!({"breakpoints": described}))
        });
        self.rearm();
        answer
    }

    pub(super) fn set_exception_filters(&self, names: Vec<String>, options: Vec<FilterOption>) -> Answer {
        let plain = names.into_iter().map(|name| ExceptionFilter::new(name, ""));
        let filters = plain
            .chain(options.into_iter().map(|it| ExceptionFilter::new(it.filter_id, &it.condition.unwrap_or_default())));
        let filters: Vec<_> = filters.collect();
        let is_known =
            |filter: &ExceptionFilter| ["all", "user-unhandled", "unhandled"].contains(&filter.name.as_str());
        let verdicts: Vec<_> = filters.iter().map(|filter| json!({"verified": is_known(filter)})).collect();
        self.state().exception_filters = filters;
        Ok(json!({"breakpoints": verdicts}))
    }

    pub(super) fn breakpoint_locations(&self, path: &str, line: u32, end_line: Option<u32>) -> Value {
        let state = self.state();
        let (assemblies, bases) = (state.assemblies.clone(), state.bases());
        drop(state);
        let lines = line.saturating_add(bases[0])..=end_line.unwrap_or(line).saturating_add(bases[0]);
        let statements = assemblies.values().filter_map(|it| Some(it.statements_in(it.document_of(path)?))).flatten();
        let mut spans: Vec<_> = statements.map(|it| it.span).filter(|span| lines.contains(&span.lines[0])).collect();
        spans.sort_by_key(|span| (span.lines[0], span.columns[0]));
        spans.dedup();
        json!({"breakpoints": spans.into_iter().map(|span| with_span(json!({}), span, bases)).collect::<Vec<_>>()})
    }

    pub(super) fn modules(self: &Arc<Self>) -> Answer {
        self.run_job(None, |session, _| {
            let mut modules: Vec<_> = session.state().assemblies.values().map(|it| describe_assembly(it)).collect();
            modules.sort_by_key(|module| module["id"].as_u64());
            Ok(json!({"totalModules": modules.len(), "modules": modules}))
        })
    }
}
