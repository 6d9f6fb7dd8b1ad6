//! A stopped thread's stack, as the client sees it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::configuration::{source, with_span};
use super::{Answer, Session};
use crate::inspect::{Inspector, Scope};
use crate::names::method_name;
use crate::program::{Assemblies, has_debugger_attribute};
use crate::stepping::Scenery;
use crate::{Frame, Site, Thread};

/// A frame's id, or that of a label with its text.
pub(super) type Row = (usize, Option<&'static str>);

fn has_source(scope: &Scope) -> bool {
    let Site { method, il_offset, .. } = scope.frame.site;
    scope.assembly.as_ref().is_some_and(|assembly| assembly.position(method, il_offset).is_some())
        && !has_debugger_attribute(method, "DebuggerHiddenAttribute")
}

/// The `async` methods that wait for the newest one that anything waits for, and have no frames meanwhile.
fn awaiters(frames: &[Frame], thread: &mut dyn Thread, assemblies: &Assemblies) -> Vec<Scope> {
    let inspector = Inspector::new(thread);
    let machines = frames.iter().filter_map(|frame| inspector.state_machine_of(frame));
    let chain = machines.map(|machine| inspector.awaiters_of(&machine)).find(|chain| !chain.is_empty());
    let scope = |(method, machine): (cilica_types::Method, _)| {
        let site = Site { method, il_offset: inspector.waiting_offset(method, &machine)?, address: 0 };
        let (frame, assembly) = (Frame { site, variables: Vec::new() }, assemblies.get(&method.module()).cloned());
        Some(Scope { frame, assembly, machine: Some(machine) })
    };
    chain.into_iter().flatten().filter_map(scope).filter(has_source).collect()
}

impl Session {
    fn rows(&self, id: u32, thread: &mut dyn Thread) -> Result<Arc<Vec<Row>>, String> {
        if let Some(rows) = self.state().stop()?.stacks.get(&id) {
            return Ok(rows.clone());
        }
        let (frames, Scenery { assemblies, options }) = (thread.frames_of(id), self.scenery());
        let awaiters = awaiters(&frames, thread, &assemblies);
        let mut entries: Vec<Result<Scope, &'static str>> = Vec::new();
        for frame in frames {
            let scope = Scope { assembly: assemblies.get(&frame.site.method.module()).cloned(), frame, machine: None };
            if options.just_my_code == Some(false) || has_source(&scope) {
                entries.push(Ok(scope));
            } else if !entries.last().is_some_and(Result::is_err) {
                entries.push(Err("[External Code]"));
            }
        }
        let exception =
            self.state().stop().map(|it| it.exception.clone().filter(|_| it.thread == id && it.has_left_user))?;
        if let Some((exception, _)) = exception {
            let scope = |site: Site| Scope {
                frame: Frame { site, variables: Vec::new() },
                assembly: assemblies.get(&site.method.module()).cloned(),
                machine: None,
            };
            entries
                .splice(..0, thread.trace_of(&exception).into_iter().flatten().map(scope).filter(has_source).map(Ok));
        }
        // An editor shows the first frame, and a stop in a library is about the user's code that called it.
        if entries.len() > 1 && entries[0].is_err() && self.state().stop()?.thread == id {
            drop(entries.remove(0));
        }
        entries.extend(
            (!awaiters.is_empty()).then_some(Err("[Async Call]")).into_iter().chain(awaiters.into_iter().map(Ok)),
        );

        let mut state = self.state();
        let first = state.last_id + 1;
        state.last_id += entries.len();
        let rows = Arc::new(
            (first..).zip(&entries).map(|(id, entry)| (id, entry.as_ref().err().copied())).collect::<Vec<_>>(),
        );
        let stop = state.stop()?;
        stop.scopes.extend((first..).zip(entries).map(|(frame_id, entry)| (frame_id, (id, entry.ok()))));
        stop.stacks.insert(id, rows.clone());
        Ok(rows)
    }

    /// The newest frame of the thread that stopped.
    pub(super) fn default_frame(self: &Arc<Self>) -> Result<Option<usize>, String> {
        let id = self.state().stop()?.thread;
        self.run_job(Some(id), move |session, thread| {
            Ok(session.rows(id, thread)?.iter().find(|row| row.1.is_none()).map(|row| row.0))
        })
    }

    pub(super) fn stack_trace(self: &Arc<Self>, id: u32, start: usize, levels: Option<usize>) -> Answer {
        self.state().stop()?;
        self.run_job(Some(id), move |session, thread| {
            let rows = session.rows(id, thread)?;
            let wanted = rows.iter().skip(start).take(levels.filter(|&levels| levels > 0).unwrap_or(usize::MAX));
            let frames = wanted.map(|&row| session.describe_frame(row)).collect::<Result<Vec<_>, _>>()?;
            Ok(json!({"stackFrames": frames, "totalFrames": rows.len()}))
        })
    }

    fn describe_frame(&self, (id, label): Row) -> Result<Value, String> {
        let (_, Some(Scope { frame, assembly, .. })) = self.scope(id)? else {
            return Ok(json!({"id": id, "name": label, "line": 0, "column": 0, "presentationHint": "label"}));
        };
        let Site { method, il_offset, .. } = frame.site;
        let name = match assembly.as_ref().and_then(|assembly| assembly.kickoff_of(method)) {
            Some(kickoff) => method_name(crate::names::instantiated_like(kickoff, method.owner())),
            None => method_name(method),
        };
        let mut body = json!({"id": id, "name": name, "line": 0, "column": 0});
        match assembly.as_ref().and_then(|assembly| Some((assembly.number, assembly.position(method, il_offset)?))) {
            Some((module, (path, span))) => {
                (body["source"], body["moduleId"]) = (source(path), module.into());
                body = with_span(body, span, self.state().bases());
            }
            None => body["presentationHint"] = "subtle".into(),
        }
        Ok(body)
    }

    /// A frame's thread and, unless it is a label, its scope.
    pub(super) fn scope(&self, frame_id: usize) -> Result<(u32, Option<Scope>), String> {
        self.state().stop()?.scopes.get(&frame_id).cloned().ok_or_else(|| format!("there is no frame {frame_id}"))
    }
}
