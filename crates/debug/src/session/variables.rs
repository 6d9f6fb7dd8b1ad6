//! The requests that look at values and change them.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Answer, Expandable, Session};
use crate::expression::{self, Expression};
use crate::inspect::{Child, Content, Inspector, LONG_LIMIT, Node, Style, Value};
use crate::names::type_name;
use crate::protocol::{Format, Page};

const MOST_INNER_EXCEPTIONS: u32 = 16;

/// Where a value was found.
#[derive(Clone)]
struct Origin {
    frame_id: Option<usize>,
    path: Option<String>,
}

impl Session {
    fn inspect(
        self: &Arc<Self>,
        frame_id: Option<usize>,
        format: Option<Format>,
        work: impl FnOnce(&Self, &mut Inspector) -> crate::Result<Json> + Send + 'static,
    ) -> Answer {
        let (stopper, exception) = self.state().stop().map(|stop| (stop.thread, stop.exception.clone()))?;
        let (id, scope) = frame_id.map_or(Ok((stopper, None)), |frame_id| self.scope(frame_id))?;
        self.run_job(Some(id), move |session, thread| {
            let mut inspector = Inspector::new(thread);
            (inspector.scope, inspector.is_hex) = (scope, format.is_some_and(|format| format.hex));
            inspector.exception = exception.filter(|_| id == stopper).map(|exception| exception.0);
            work(session, &mut inspector).map_err(|failure| inspector.explain(failure))
        })
    }

    fn register(&self, node: Node, Origin { frame_id, path }: Origin) -> usize {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        state
            .stop()
            .map_or(0, |stop| stop.nodes.entry(id).insert_entry(Expandable { node, frame_id, path }).key().to_owned())
    }

    fn node(&self, reference: usize) -> Result<Expandable, String> {
        self.state().stop()?.nodes.get(&reference).cloned().ok_or_else(|| format!("there are no variables {reference}"))
    }

    /// What every answer about a value has, with its text as `field`.
    fn describe(
        &self,
        inspector: &mut Inspector,
        value: &Value,
        origin: Origin,
        (field, text): (&str, String),
    ) -> Json {
        let mut body = json!({field: text, "type": inspector.type_text(value), "variablesReference": 0});
        if let Some((node, count)) = inspector.node_of(value) {
            body["variablesReference"] = self.register(node, origin).into();
            count.into_iter().for_each(|count| body["indexedVariables"] = count.into());
        }
        body
    }

    pub(super) fn scopes(&self, frame_id: usize) -> Answer {
        let scopes = self.scope(frame_id)?.1.map(|_| {
            let reference = self.register(Node::Locals, Origin { frame_id: Some(frame_id), path: Some(String::new()) });
            json!({"name": "Locals", "presentationHint": "locals", "variablesReference": reference, "expensive": false})
        });
        Ok(json!({"scopes": scopes.as_slice()}))
    }

    pub(super) fn variables(self: &Arc<Self>, page: Page) -> Answer {
        let Expandable { node, frame_id, path } = self.node(page.variables_reference)?;
        self.inspect(frame_id, page.format, move |session, inspector| {
            let (start, count) = (page.start.unwrap_or(0), page.count.filter(|&count| count > 0));
            let range =
                (start > 0 || count.is_some()).then(|| start..start.saturating_add(count.unwrap_or(usize::MAX)));
            let children = inspector.children(&node, page.filter.as_deref(), range)?;
            let describe = |child: Child| {
                let path =
                    path.as_ref().zip(child.selector.as_ref()).map(|(parent, selector)| format!("{parent}{selector}"));
                session.describe_child(inspector, child, Origin { frame_id, path })
            };
            Ok(json!({"variables": children.into_iter().map(describe).collect::<Vec<_>>()}))
        })
    }

    fn describe_child(&self, inspector: &mut Inspector, child: Child, origin: Origin) -> Json {
        let failed = |reason| json!({"value": format!("<{reason}>"), "variablesReference": 0});
        let mut body = match child.content {
            Content::Failure(reason) => failed(reason),
            Content::Group(node) => {
                json!({"value": "", "variablesReference": self.register(node, origin), "presentationHint": {"kind": "virtual"}})
            }
            Content::Variable(variable) => {
                let shown =
                    inspector.read(&variable).and_then(|value| Ok((inspector.display(&value, Style::Plain)?, value)));
                let mut body = match shown {
                    Ok((text, value)) => self.describe(inspector, &value, origin.clone(), ("value", text)),
                    Err(failure) => failed(inspector.explain(failure)),
                };
                origin.path.into_iter().for_each(|path| body["evaluateName"] = path.into());
                body
            }
        };
        body["name"] = child.name.into();
        body
    }

    fn assigned(
        &self,
        inspector: &mut Inspector,
        variable: &crate::inspect::Variable,
        new: &Expression,
        origin: Origin,
    ) -> crate::Result<Json> {
        inspector.limit = LONG_LIMIT;
        let new = inspector.evaluate(new)?;
        let assigned = inspector.assign(variable, &new)?;
        let value = inspector.read(variable).unwrap_or(assigned);
        let text = inspector.display(&value, Style::Plain)?;
        Ok(self.describe(inspector, &value, origin, ("value", text)))
    }

    pub(super) fn set_variable(
        self: &Arc<Self>,
        reference: usize,
        name: String,
        value: &str,
        format: Option<Format>,
    ) -> Answer {
        let (Expandable { node, frame_id, .. }, new) = (self.node(reference)?, expression::parse(value)?);
        self.inspect(frame_id, format, move |session, inspector| {
            let variable = inspector.child_named(&node, &name)?;
            session.assigned(inspector, &variable, &new, Origin { frame_id, path: None })
        })
    }

    fn frame_or_default(self: &Arc<Self>, frame_id: Option<usize>) -> Result<Option<usize>, String> {
        frame_id.map_or_else(|| self.default_frame(), |id| Ok(Some(id)))
    }

    pub(super) fn set_expression(
        self: &Arc<Self>,
        text: String,
        value: &str,
        frame_id: Option<usize>,
        format: Option<Format>,
    ) -> Answer {
        let (target, new, frame_id) =
            (expression::parse(&text)?, expression::parse(value)?, self.frame_or_default(frame_id)?);
        self.inspect(frame_id, format, move |session, inspector| {
            let variable = inspector.variable(&target)?;
            session.assigned(inspector, &variable, &new, Origin { frame_id, path: Some(text) })
        })
    }

    pub(super) fn evaluate(
        self: &Arc<Self>,
        text: String,
        frame_id: Option<usize>,
        context: Option<String>,
        format: Option<Format>,
    ) -> Answer {
        let text = text.trim().trim_end_matches(';');
        let (expression, specifiers) = expression::parse_formatted(text)?;
        let (written, specifiers) = (&text[..text.len() - specifiers.len()], specifiers.to_owned());
        let is_primary = matches!(
            expression,
            Expression::Name(_) | Expression::Member(..) | Expression::Index(..) | Expression::Call(..)
        );
        let path = Some(if is_primary { written.to_owned() } else { format!("({written})") });
        let frame_id = self.frame_or_default(frame_id)?;
        self.inspect(frame_id, format, move |session, inspector| {
            if context.as_deref() != Some("hover") {
                inspector.limit = LONG_LIMIT;
            }
            let value = inspector.evaluate(&expression)?;
            let style = if context.as_deref() == Some("clipboard") { Style::Whole } else { Style::Plain };
            let text = inspector.display_as(&value, &specifiers, style)?;
            Ok(session.describe(inspector, &value, Origin { frame_id, path }, ("result", text)))
        })
    }

    /// Completes only after a chain of names, which can be evaluated without calls that the user has not finished typing.
    pub(super) fn completions(self: &Arc<Self>, text: &str, column: usize, frame_id: Option<usize>) -> Answer {
        let typed = column.saturating_add(self.state().bases()[1] as usize).saturating_sub(1);
        let before = String::from_utf16_lossy(&text.encode_utf16().take(typed).collect::<Vec<_>>());
        let chain = before.rsplit(|it: char| !it.is_alphanumeric() && !"_.$".contains(it)).next().unwrap_or_default();
        let Ok(target) = chain.rsplit_once('.').map(|(target, _)| expression::parse(target)).transpose() else {
            return Ok(json!({"targets": []}));
        };
        self.inspect(self.frame_or_default(frame_id)?, None, move |_, inspector| {
            let names = inspector.names_after(target.as_ref()).unwrap_or_default();
            Ok(json!({"targets": names.into_iter().map(|(label, kind)| json!({"label": label, "type": kind})).collect::<Vec<_>>()}))
        })
    }

    pub(super) fn exception_info(self: &Arc<Self>, id: u32) -> Answer {
        let exception = self.state().stop().map(|stop| stop.exception.clone().filter(|_| stop.thread == id))?;
        let (exception, mode) = exception.ok_or_else(|| format!("thread {id} has not stopped for an exception"))?;
        self.inspect(None, None, move |_, inspector| {
            inspector.limit = LONG_LIMIT;
            let details = exception_details(inspector, &inspector.value_of(exception), MOST_INNER_EXCEPTIONS);
            Ok(json!({"exceptionId": details["fullTypeName"], "description": details["message"], "breakMode": mode, "details": details}))
        })
    }
}

fn exception_details(inspector: &mut Inspector, exception: &Value, most_inner: u32) -> Json {
    let [message, trace] =
        ["Message", "StackTrace"].map(|name| inspector.text_of_member(exception, name).unwrap_or_default());
    let inner = inspector.inner_exception(exception).filter(|_| most_inner > 0);
    json!({
        "typeName": exception.ty.name(),
        "fullTypeName": type_name(exception.ty),
        "message": message,
        "stackTrace": trace,
        "innerException": inner.map(|inner| exception_details(inspector, &inner, most_inner - 1)).as_slice(),
    })
}
