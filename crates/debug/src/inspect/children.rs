//! What a scope or a value expands to.

use std::ops::Range;

use cilica_types::{Known, Module, Token, Type};

use super::members::{debugger_attribute, field_name, properties, property_of};
use super::sequences::Sequence;
use super::{Held, Inspector, Value, Variable, lineage};
use crate::Result;
use crate::names::is_core_type;

/// The elements that are given at once, unless the client asks for a range.
const PAGE: usize = 1000;
const MOST_AT_ONCE: usize = 100_000;
const PUBLIC: u16 = 6;
const ACCESS_MASK: u16 = 7;

#[derive(Clone)]
pub(crate) enum Node {
    Locals,
    /// This and the next three are concrete.
    Value(Value),
    /// Its own members, where it is otherwise shown as a collection or through a proxy.
    Raw(Value),
    NonPublic(Value),
    /// What enumerating it gives.
    Results(Value),
    Statics(Type),
    /// From this position on.
    More(Sequence, usize),
}

pub(crate) enum Content {
    Variable(Variable),
    Group(Node),
    Failure(String),
}

pub(crate) struct Child {
    pub name: String,
    /// What follows its parent's expression in its own, if it has one. A group has its parent's.
    pub selector: Option<String>,
    pub content: Content,
}

#[derive(Default)]
struct View {
    elements: Option<Sequence>,
    /// Whether the indices are the parent's own.
    is_indexable: bool,
    named: Vec<Child>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Browsable {
    Never,
    Collapsed,
    RootHidden,
}

struct Member {
    name: &'static str,
    is_public: bool,
    browsable: Browsable,
    content: Content,
}

fn browsable(module: Module, owner: Token) -> Browsable {
    match debugger_attribute(module, owner, "DebuggerBrowsableAttribute").and_then(|mut it| it.u32().ok()) {
        Some(0) => Browsable::Never,
        Some(3) => Browsable::RootHidden,
        _ => Browsable::Collapsed,
    }
}

fn group(name: &str, node: Node) -> Child {
    Child { name: name.to_owned(), selector: Some(String::new()), content: Content::Group(node) }
}

impl Inspector<'_> {
    /// The node of a value that has parts, with the number of its elements if that is known without running code.
    pub fn node_of(&self, value: &Value) -> Option<(Node, Option<usize>)> {
        let value = self.concrete(value).ok()?;
        let has_parts = match value.held {
            Held::Object(None) => false,
            Held::Bits(bits) => {
                bits != 0 && value.ty.is_pointer() && value.ty.element().is_some_and(|it| !it.is_void())
            }
            _ => !value.ty.is(Known::String) && !is_core_type(value.ty, "System", "Decimal"),
        };
        let count = self.sequence(&value).ok()?.map(|sequence| sequence.len());
        (has_parts && !(value.ty.is_array() && count == Some(0))).then_some((Node::Value(value), count))
    }

    /// `filter` is `indexed`, `named` or absent; `range` is of the elements.
    pub fn children(&mut self, node: &Node, filter: Option<&str>, range: Option<Range<usize>>) -> Result<Vec<Child>> {
        let View { elements, is_indexable, named } = self.view(node)?;
        let mut children = Vec::new();
        if let Some(sequence) = elements.filter(|_| filter != Some("named")) {
            let first = if let Node::More(_, first) = node { *first } else { 0 };
            let wanted = range.unwrap_or(first..usize::MAX);
            let size = if wanted.end == usize::MAX { PAGE } else { MOST_AT_ONCE };
            let end = wanted.end.min(sequence.len()).min(wanted.start.saturating_add(size));
            for position in wanted.start..end {
                let (element, index) = (sequence.element(position)?, sequence.name_of(position));
                let name = if is_indexable { None } else { self.own_name(&element) };
                let selector = is_indexable.then(|| index.clone());
                children.push(Child {
                    name: name.unwrap_or(index),
                    selector,
                    content: Content::Variable(Variable::Value(element)),
                });
            }
            if end < wanted.end.min(sequence.len()) {
                children.push(Child { selector: None, ..group("[More]", Node::More(sequence, end)) });
            }
        }
        children.extend(named.into_iter().filter(|_| filter != Some("indexed")));
        Ok(children)
    }

    pub fn child_named(&mut self, node: &Node, name: &str) -> Result<Variable> {
        let view = self.view(node)?;
        let indices = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')).filter(|_| view.is_indexable);
        let indices: Option<Vec<i64>> =
            indices.and_then(|it| it.split(',').map(|index| index.trim().parse().ok()).collect());
        match (view.named.into_iter().find(|child| child.name == name), view.elements.zip(indices)) {
            (Some(Child { content: Content::Variable(variable), .. }), _) => Ok(variable),
            (None, Some((sequence, indices))) => sequence.at(&indices).map(Variable::Value),
            _ => Err(format!("`{name}` is no variable that can be changed").into()),
        }
    }

    fn view(&mut self, node: &Node) -> Result<View> {
        let named = match node {
            Node::Locals => {
                let exception = self.exception.clone().map(|it| ("$exception".to_owned(), self.value_of(it)));
                let child = |(name, value): (String, Value)| Child {
                    selector: Some(name.clone()),
                    name,
                    content: Content::Variable(Variable::Value(value)),
                };
                exception.into_iter().chain(self.locals().iter().cloned()).map(child).collect()
            }
            Node::Value(value) => return self.view_of(value),
            Node::Raw(value) => self.raw_children(value),
            Node::NonPublic(value) => {
                self.members(value.ty, Some(value)).into_iter().filter(|it| !it.is_public).map(Member::child).collect()
            }
            Node::Statics(ty) => self.members(*ty, None).into_iter().map(Member::child).collect(),
            Node::More(sequence, _) => return Ok(View { elements: Some(sequence.clone()), ..View::default() }),
            Node::Results(value) => {
                let (element, items) = self.items_of(value, PAGE)?;
                let items = self.array_of(element, &items)?;
                return Ok(View { elements: self.sequence(&items)?, ..View::default() });
            }
        };
        Ok(View { named, ..View::default() })
    }

    fn view_of(&mut self, value: &Value) -> Result<View> {
        let raw = (!value.ty.is_array()).then(|| group("Raw View", Node::Raw(value.clone())));
        if value.ty.is_pointer() {
            let content = Content::Variable(Variable::Value(self.unary("*", value)?));
            return Ok(View {
                named: vec![Child { name: "*".into(), selector: Some("[0]".into()), content }],
                ..View::default()
            });
        }
        if let Some(elements) = self.sequence(value)? {
            return Ok(View { elements: Some(elements), is_indexable: true, named: raw.into_iter().collect() });
        }
        let Some(proxy) = self.proxy_of(value) else {
            let mut named = self.raw_children(value);
            let enumerable = self.thread.types().corelib_type("System.Collections", "IEnumerable")?;
            named.extend(value.ty.implements(enumerable)?.then(|| group("Results View", Node::Results(value.clone()))));
            return Ok(View { named, ..View::default() });
        };
        let mut view = View::default();
        for member in self.members(proxy.ty, Some(&proxy)).into_iter().filter(|member| member.is_public) {
            let hidden_root = match &member.content {
                Content::Variable(variable) if member.browsable == Browsable::RootHidden && view.elements.is_none() => {
                    self.read(variable).and_then(|root| self.sequence(&self.concrete(&root)?)).ok().flatten()
                }
                _ => None,
            };
            match hidden_root {
                Some(elements) => view.elements = Some(elements),
                None => view.named.push(Child { selector: None, ..member.child() }),
            }
        }
        view.named.extend(raw);
        Ok(view)
    }

    /// The user wants to see all of their own types' members, and of others' first the public ones.
    fn raw_children(&mut self, value: &Value) -> Vec<Child> {
        let (members, is_users) = (self.members(value.ty, Some(value)), value.ty.module().is_debug());
        let has_more = !is_users && members.iter().any(|member| !member.is_public);
        let mut children: Vec<_> =
            members.into_iter().filter(|it| is_users || it.is_public).map(Member::child).collect();
        let has_statics = |ty: Type| {
            ty.fields().any(|it| it.is_static() && field_name(it).is_some()) || properties(ty).any(|it| it.is_static())
        };
        children.extend(
            lineage(value.ty)
                .any(has_statics)
                .then(|| Child { selector: None, ..group("Static members", Node::Statics(value.ty)) }),
        );
        children.extend(has_more.then(|| group("Non-Public members", Node::NonPublic(value.clone()))));
        children
    }

    /// Those of an instance, or without one the static ones, in the order of their names.
    fn members(&mut self, ty: Type, target: Option<&Value>) -> Vec<Member> {
        let mut members = Vec::new();
        for owner in lineage(ty) {
            let is_foreign = ty.module().is_debug() && !owner.module().is_debug();
            let mut add = |name, access: u16, token: Option<Token>, content| {
                let is_public = access & ACCESS_MASK == PUBLIC;
                if is_public || !is_foreign {
                    let browsable = token.map_or(Browsable::Collapsed, |token| browsable(owner.module(), token));
                    members.push(Member { name, is_public, browsable, content });
                }
            };
            for property in properties(owner).filter(|it| it.index_count() == 0 && it.is_static() == target.is_none()) {
                let Some(getter) = property.getter else { continue };
                add(
                    property.name,
                    getter.attributes(),
                    Some(property.token),
                    Content::Variable(property_of(target, &property)),
                );
            }
            for field in owner.fields().filter(|field| field.is_static() == target.is_none()) {
                let Some(name) = field_name(field) else { continue };
                let content = match self.field_in(target, field) {
                    Ok(value) => Content::Variable(Variable::Value(value)),
                    Err(failure) => Content::Failure(self.explain(failure)),
                };
                // The compiler hides the field that keeps a primary constructor's parameter.
                add(name, field.attributes(), (name == field.name()).then(|| field.token()), content);
            }
        }
        members.sort_by_key(|member| (member.name.to_lowercase(), member.name));
        members.dedup_by_key(|member| member.name);
        members.retain(|member| member.browsable != Browsable::Never);
        members
    }

    /// An instance of the class that the value's `DebuggerTypeProxy` names.
    fn proxy_of(&mut self, value: &Value) -> Option<Value> {
        let attribute =
            |ty: Type| Some((ty, debugger_attribute(ty.module(), ty.token(), "DebuggerTypeProxyAttribute")?));
        let (owner, mut arguments) = lineage(value.ty).find_map(attribute)?;
        let mut path = arguments.serialized_string().ok()??.split([',', '[']).next()?.split('+');
        let outermost = path.next()?;
        let (namespace, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        let outermost = owner.module().find_type(namespace, name).ok()?.or_else(|| self.find_type(namespace, name))?;
        let ty = path.try_fold(outermost, |outer, name| outer.find_nested_type(name).ok()?)?;
        let ty = if ty.is_generic_definition() { ty.instantiate(owner.type_arguments()).ok()? } else { ty };
        self.construct(ty, std::slice::from_ref(value)).ok()
    }
}

impl Member {
    fn child(self) -> Child {
        let selector = (!self.name.contains('.')).then(|| format!(".{}", self.name));
        Child { name: self.name.to_owned(), selector, content: self.content }
    }
}
