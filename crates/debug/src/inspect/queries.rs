//! LINQ with lambdas. No delegate can run a tree, so the items are gathered and the lambda is evaluated for each; the rest
//! is left to the library's method of the same name that takes no lambda. Unlike LINQ's own, these queries are not lazy.

use super::{Inspector, Value};
use crate::Result;
use crate::expression::Expression;
use crate::names::{is_core_type, type_name};

const MOST_ITEMS: usize = 100_000;
const FILTERING: [&str; 9] =
    ["Any", "Count", "LongCount", "First", "FirstOrDefault", "Last", "LastOrDefault", "Single", "SingleOrDefault"];
const SELECTING: [&str; 4] = ["Sum", "Min", "Max", "Average"];

impl Inspector<'_> {
    /// The first items of an enumerable, with their declared type.
    pub(super) fn items_of(&mut self, value: &Value, most: usize) -> Result<(cilica_types::Type, Vec<Value>)> {
        let (types, value) = (self.thread.types(), self.concrete(value)?);
        if let Some(sequence) = self.sequence(&value)? {
            let items = (0..sequence.len().min(most)).map(|position| sequence.element(position));
            return Ok((sequence.element, items.collect::<Result<_>>()?));
        }
        let is_generic = |it: &&cilica_types::Type| is_core_type(**it, "System.Collections.Generic", "IEnumerable`1");
        let element =
            value.ty.interfaces()?.iter().find(is_generic).map_or(types.object(), |it| it.type_arguments()[0]);
        let enumerable = self.convert(&value, types.corelib_type("System.Collections", "IEnumerable")?, false)?;
        let (enumerator, mut items) = (self.call_named(&enumerable, "GetEnumerator", &[])?, Vec::new());
        while items.len() < most && self.call_named(&enumerator, "MoveNext", &[]).and_then(|it| self.truth(&it))? {
            let item = self.read_member(&enumerator, "Current")?;
            items.push(self.convert(&item, element, true)?);
        }
        if let Ok(enumerator) = self.convert(&enumerator, types.corelib_type("System", "IDisposable")?, false) {
            self.call_named(&enumerator, "Dispose", &[])?;
        }
        Ok((element, items))
    }

    pub(super) fn query(&mut self, source: &Value, name: &str, parameter: &str, body: &Expression) -> Result<Value> {
        let selects = name == "Select" || SELECTING.contains(&name);
        if !selects && !["Where", "All"].contains(&name) && !FILTERING.contains(&name) {
            return Err(format!("cilica does not evaluate a lambda for `{name}`").into());
        }
        let (mut element, items) = self.items_of(source, MOST_ITEMS + 1)?;
        if items.len() > MOST_ITEMS {
            return Err(format!("the {} has more than {MOST_ITEMS} items", type_name(source.ty)).into());
        }
        let mut kept = Vec::new();
        for item in items {
            self.parameters.push((parameter.to_owned(), item.clone()));
            let result = self.evaluate(body);
            self.parameters.pop();
            match result? {
                result if selects => kept.push(self.load(&result)?),
                result if self.truth(&result)? != (name == "All") => kept.push(item),
                _ => {}
            }
            if !kept.is_empty() && ["Any", "All", "First", "FirstOrDefault"].contains(&name) {
                break;
            }
        }
        if selects {
            // Only values tell what the lambda gives.
            let fallback = if kept.is_empty() && name != "Select" {
                self.thread.types().int32()
            } else {
                self.thread.types().object()
            };
            element = self.common_type(&kept).unwrap_or(fallback);
        }
        let array = self.array_of(element, &kept)?;
        match name {
            "Where" | "Select" => Ok(array),
            "All" => Ok(self.boolean(kept.is_empty())),
            _ => {
                let chosen = self.choose(&self.extension_methods(name), std::slice::from_ref(&array), &[])?;
                let (method, arguments) = chosen.ok_or_else(|| self.no_overload(&format!("`{name}`"), &[array]))?;
                self.invoke(method, None, &arguments)
            }
        }
    }
}
