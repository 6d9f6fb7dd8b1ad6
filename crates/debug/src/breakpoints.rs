//! The breakpoints that the client has asked for, and the stop points that they are bound to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cilica_abi::stops::StopSet;
use cilica_metadata::pdb::Span;
use cilica_types::{Context, Module, Type};

use crate::Site;
use crate::expression::{self, Expression, Part};
use crate::names::{type_name, written_name, written_type};
use crate::program::{Assemblies, Assembly, Statement, span_for};
use crate::protocol::BreakpointRequest;

/// The breakpoints that one request replaces.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Group {
    Source(String),
    Functions,
    Entry,
}

/// What happens when a thread gets there.
pub(crate) struct Rule {
    pub id: u64,
    pub reason: &'static str,
    pub condition: Option<Expression>,
    hit_condition: Option<HitCondition>,
    /// It is written in place of stopping.
    pub log: Option<Vec<Part>>,
    hits: AtomicU64,
}

pub(crate) struct Breakpoint {
    pub id: u64,
    pub group: Group,
    pub request: BreakpointRequest,
    rule: Result<Arc<Rule>, String>,
    bindings: Vec<(Module, Statement)>,
    /// The file of the first binding.
    pub path: Option<String>,
    obstacle: Option<String>,
}

#[derive(Default)]
pub(crate) struct Breakpoints {
    all: Vec<Breakpoint>,
    last_id: u64,
    by_site: HashMap<(Module, u32, u32), Vec<Arc<Rule>>>,
    pub flags: StopSet,
}

pub(crate) struct HitCondition(fn(u64, u64) -> bool, u64);

impl HitCondition {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (operator, number) = text.split_at(text.find(|it: char| it.is_ascii_digit()).unwrap_or(0));
        let test: Option<fn(u64, u64) -> bool> = match operator.trim() {
            "" | "=" | "==" => Some(|hits, number| hits == number),
            ">" => Some(|hits, number| hits > number),
            ">=" => Some(|hits, number| hits >= number),
            "<" => Some(|hits, number| hits < number),
            "<=" => Some(|hits, number| hits <= number),
            "%" => Some(u64::is_multiple_of),
            _ => None,
        };
        let condition = test.zip(number.trim().parse().ok()).map(|(test, number)| Self(test, number));
        condition.ok_or_else(|| format!("`{text}` is no hit count; write one like `5`, `>= 5` or `% 5`"))
    }
}

impl Rule {
    fn new(id: u64, group: &Group, request: &BreakpointRequest) -> Result<Self, String> {
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().filter(|text| !text.trim().is_empty())
        }
        Ok(Self {
            id,
            reason: match group {
                Group::Source(_) => "breakpoint",
                Group::Functions => "function breakpoint",
                Group::Entry => "entry",
            },
            condition: given(&request.condition).map(expression::parse).transpose()?,
            hit_condition: given(&request.hit_condition).map(HitCondition::parse).transpose()?,
            log: given(&request.log_message).map(expression::parse_template).transpose()?,
            hits: AtomicU64::new(0),
        })
    }

    /// Counts a hit for which the condition holds, and says whether it is one that was asked for.
    pub fn count_hit(&self) -> bool {
        let hits = self.hits.fetch_add(1, Ordering::Relaxed) + 1;
        self.hit_condition.as_ref().is_none_or(|HitCondition(test, number)| test(hits, *number))
    }
}

impl Breakpoint {
    /// Where it is, or why it is not.
    pub fn outcome(&self) -> Result<Span, &str> {
        self.rule.as_ref().map_err(String::as_str)?;
        let waiting = match self.group {
            Group::Source(_) => "No assembly that has loaded so far has symbols for this file.",
            _ => "No assembly that has loaded so far has symbols for this function.",
        };
        self.bindings.first().map(|binding| binding.1.span).ok_or(self.obstacle.as_deref().unwrap_or(waiting))
    }

    fn bind(&mut self, assembly: &Assembly) {
        if !assembly.has_symbols() || self.rule.is_err() {
            return;
        }
        let found: Vec<(usize, Statement)> = match &self.group {
            Group::Source(path) => {
                let Some(document) = assembly.document_of(path) else { return };
                let statements = assembly.statements_in(document);
                let span = span_for(&statements, self.request.line, self.request.column);
                self.obstacle = span.is_none().then(|| "There is no code at or after this line.".to_owned());
                // A field's initializer is in every constructor.
                statements.into_iter().filter(|it| Some(it.span) == span).map(|it| (document, it)).collect()
            }
            Group::Functions => {
                methods_named(assembly, &self.request.name).filter_map(|row| assembly.first_statement(row)).collect()
            }
            Group::Entry => {
                let rows = [
                    assembly.symbols.naming.entry_point,
                    assembly.module.image().entry_point().map_or(0, |it| it.row()),
                ];
                rows.into_iter().find_map(|row| assembly.first_statement(row)).into_iter().collect()
            }
        };
        let Some(&(document, _)) = found.first() else { return };
        if assembly.can_stop() {
            self.path.get_or_insert_with(|| assembly.paths[document].clone());
            self.bindings.extend(found.into_iter().map(|(_, statement)| (assembly.module, statement)));
        } else {
            let name = assembly.module.name();
            self.obstacle = Some(format!(
                "{name} is optimized. Build it for Debug, or launch with \"suppressJITOptimizations\": true."
            ));
        }
    }
}

/// `Add`, `Cart.Add` or `Shop.Cart.Add(string, int)`. A type's name means its constructors, and a property's its accessors.
fn methods_named<'a>(assembly: &'a Assembly, text: &'a str) -> impl Iterator<Item = u32> + 'a {
    let (path, parameters) = text.split_once('(').map_or((text, None), |(path, rest)| (path, Some(rest)));
    let without_arguments = |path: &str| {
        let mut depth = 0;
        let is_outside = |&character: &char| {
            depth += i32::from(character == '<') - i32::from(character == '>');
            depth == 0 && character != '>' && !character.is_whitespace()
        };
        format!(".{}", path.chars().filter(is_outside).collect::<String>())
    };
    let path = without_arguments(path);
    let fits = move |token| {
        let declared = assembly.module.metadata().method_def(cilica_types::Token::row(token)).ok()?.name();
        let name = written_name(declared);
        let property = name.strip_prefix("get_").or(name.strip_prefix("set_"));
        let last = path.rsplit('.').next()?;
        (declared == ".ctor" || name.rsplit('.').next() == Some(last) || property == Some(last)).then_some(())?;
        let method = assembly.module.resolve_method(token, Context::EMPTY).ok()?;
        let owner = without_arguments(&type_name(written_type(method.owner())));
        let own = if declared == ".ctor" { owner.rsplit('.').next()? } else { &name };
        [Some(own), property].into_iter().flatten().find(|own| format!("{owner}.{own}").ends_with(&path))?;
        let Some(parameters) = parameters else { return Some(()) };
        let wanted = without_arguments(parameters.trim_end().trim_end_matches(')'));
        let wanted: Vec<_> = wanted[1..].split_terminator(',').collect();
        let types = method.signature().ok()?.params;
        let is_named = |(&ty, wanted): (&Type, &&str)| {
            [type_name(ty), ty.to_string()].iter().any(|it| without_arguments(it).ends_with(&format!(".{wanted}")))
        };
        (types.len() == wanted.len() && types.iter().zip(&wanted).all(is_named)).then_some(())
    };
    let tokens = assembly.module.metadata().method_defs().map(|row| row.token());
    tokens.filter(move |&token| fits(token).is_some()).map(|token| token.row())
}

impl Breakpoints {
    /// One that is asked for again keeps its id and its hits.
    pub fn replace(&mut self, group: &Group, requests: Vec<BreakpointRequest>, assemblies: &Assemblies) {
        let mut old: Vec<_> = self.all.extract_if(.., |breakpoint| breakpoint.group == *group).collect();
        for request in requests {
            let kept = old.iter().position(|breakpoint| breakpoint.request == request).map(|at| old.swap_remove(at));
            self.all.push(kept.unwrap_or_else(|| {
                self.last_id += 1;
                let (id, group) = (self.last_id, group.clone());
                let rule = Rule::new(id, &group, &request).map(Arc::new);
                let mut new = Breakpoint { id, group, request, rule, bindings: Vec::new(), path: None, obstacle: None };
                assemblies.values().for_each(|assembly| new.bind(assembly));
                new
            }));
        }
        self.index();
    }

    pub fn of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Breakpoint> {
        self.all.iter().filter(move |breakpoint| breakpoint.group == *group)
    }

    pub fn has(&self, id: u64) -> bool {
        self.all.iter().any(|breakpoint| breakpoint.id == id)
    }

    /// Binds them in a new assembly. Gives those of which the client must hear again.
    pub fn bind_in(&mut self, assembly: &Assembly) -> Vec<&Breakpoint> {
        let state = |breakpoint: &Breakpoint| breakpoint.outcome().map_err(str::to_owned);
        let before: Vec<_> = self.all.iter().map(state).collect();
        self.all.iter_mut().filter(|it| it.group != Group::Entry).for_each(|breakpoint| breakpoint.bind(assembly));
        self.index();
        self.all.iter().zip(before).filter(|(now, before)| state(now) != *before).map(|(now, _)| now).collect()
    }

    pub fn forget(&mut self, is_gone: &dyn Fn(Module) -> bool) {
        self.all.iter_mut().for_each(|breakpoint| breakpoint.bindings.retain(|binding| !is_gone(binding.0)));
        self.index();
    }

    fn index(&mut self) {
        self.by_site.clear();
        self.flags = StopSet::default();
        for breakpoint in &self.all {
            let Ok(rule) = &breakpoint.rule else { continue };
            for &(module, Statement { method, offset, .. }) in &breakpoint.bindings {
                self.by_site.entry((module, method, offset)).or_default().push(rule.clone());
                self.flags.add(method, offset);
            }
        }
    }

    pub fn at(&self, Site { method, il_offset, .. }: Site) -> Vec<Arc<Rule>> {
        let rules = self.by_site.get(&(method.module(), method.token().row(), il_offset));
        rules.filter(|_| !method.is_edited()).cloned().unwrap_or_default()
    }
}

/// The exceptions that one of the client's filters takes.
#[derive(Clone)]
pub(crate) struct ExceptionFilter {
    pub name: String,
    /// None means all.
    types: Vec<String>,
    excludes: bool,
}

impl ExceptionFilter {
    pub fn new(name: String, condition: &str) -> Self {
        let types = condition.split([',', ' ', '!']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Self { name, types, excludes: condition.trim_start().starts_with('!') }
    }

    /// A type also stands for those derived from it.
    pub fn takes(&self, exception: Type) -> bool {
        let mut lineage = std::iter::successors(Some(exception), |ty| ty.parent().ok().flatten());
        let is_named = |ty: Type| self.types.iter().any(|name| name == ty.name() || *name == type_name(ty));
        self.types.is_empty() || lineage.any(is_named) != self.excludes
    }
}
