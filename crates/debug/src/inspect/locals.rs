//! A method's variables as they were written. The compiler has moved some into closures and state machines, whose fields
//! tell by their names what they were.

use std::rc::Rc;

use cilica_metadata::pdb::LocalVariable;
use cilica_types::Type;

use super::calls::parameter_row;
use super::{Held, Inspector, Locals, Scope, Value};
use crate::names::parameter_names;
use crate::{Place, Result};

/// Closures link only outwards, so only a damaged one is deeper.
const MOST_CLOSURES: u32 = 64;

fn is_closure(ty: Type) -> bool {
    ["<>c", "_Closure$"].iter().any(|start| ty.name().starts_with(start))
}

fn is_state_machine(ty: Type) -> bool {
    ty.name().starts_with('<') && ty.name().contains(">d") || ty.name().starts_with("VB$StateMachine")
}

enum Hoisted<'a> {
    This,
    /// A local of a state machine, with the number of its scope. Without a name it is a closure.
    Local(&'a str, usize),
    OuterClosure,
    Captured(&'a str),
    Internal,
}

fn classify(name: &str) -> Hoisted<'_> {
    let numbered = |name: &'_ str, mark: &str, first: usize| {
        let (start, number) = name.rsplit_once(mark)?;
        Some((start.len(), number.parse::<usize>().ok()?.checked_sub(first)?))
    };
    if let Some(rest) = name.strip_prefix('<') {
        return match numbered(rest, ">5__", 1).or(numbered(rest, ">8__", 1)) {
            Some((length, scope)) => Hoisted::Local(&rest[..length], scope),
            None if rest == ">4__this" => Hoisted::This,
            None => Hoisted::Internal,
        };
    }
    match name.strip_prefix("$VB$") {
        None if name.starts_with("CS$<>8__") => Hoisted::OuterClosure,
        None if name.starts_with('$') || name.starts_with("CS$") => Hoisted::Internal,
        None => Hoisted::Captured(name),
        Some("Me") => Hoisted::This,
        Some(rest) if rest.starts_with("NonLocal_") => Hoisted::OuterClosure,
        Some(rest) if let Some(name) = rest.strip_prefix("Local_") => Hoisted::Captured(name),
        Some(rest) => match rest.strip_prefix("ResumableLocal_").and_then(|rest| Some((rest, numbered(rest, "$", 0)?)))
        {
            Some((rest, (length, scope))) => {
                Hoisted::Local(if rest.starts_with('$') { "" } else { &rest[..length] }, scope)
            }
            None => Hoisted::Internal,
        },
    }
}

struct Gathering<'a> {
    scope: &'a Scope,
    found: Vec<(String, Value)>,
}

impl Gathering<'_> {
    /// A captured parameter lives on only in its closure, and a lambda's own variables hide those around it.
    fn add(&mut self, name: &str, value: Value, hides: bool) {
        match self.found.iter_mut().find(|known| known.0 == name) {
            Some(known) if hides => known.1 = value,
            Some(_) => {}
            None => self.found.insert(if name == "this" { 0 } else { self.found.len() }, (name.to_owned(), value)),
        }
    }

    fn is_in_hoisted_scope(&self, number: usize) -> bool {
        let site = self.scope.frame.site;
        let all = self.scope.assembly.iter().flat_map(|assembly| &assembly.symbols.naming.hoisted_scopes);
        let own = all.into_iter().find(|(method, _)| *method == site.method.token().row());
        own.is_none_or(|(_, scopes)| scopes.get(number).is_some_and(|offsets| offsets.contains(&site.il_offset)))
    }
}

impl Inspector<'_> {
    pub(super) fn locals(&mut self) -> Locals {
        if self.locals.is_none()
            && let Some(scope) = self.scope.clone()
        {
            let mut gathering = Gathering { scope: &scope, found: Vec::new() };
            // What was found before something failed to load is still right.
            let _ = self.gather(&mut gathering);
            self.locals = Some(Rc::new(gathering.found));
        }
        self.locals.clone().unwrap_or_default()
    }

    fn gather(&mut self, gathering: &mut Gathering) -> Result<()> {
        let Scope { frame, assembly, machine } = gathering.scope;
        let (method, offset) = (frame.site.method, frame.site.il_offset);
        if let Some(machine) = machine {
            let machine = self.value_of(machine.clone());
            return self.open(&machine, true, 0, gathering);
        }
        let signature = method.signature()?;
        let receiver = signature.has_this.then(|| method.receiver_type()).transpose()?;
        let parameters = parameter_names(method).into_iter().zip(signature.params.iter().copied());
        let arguments: Vec<_> = receiver.map(|ty| ("this", ty)).into_iter().chain(parameters).collect();
        let variable =
            |this: &Self, ty, index: usize| this.variable_at(ty, Place::fixed(*frame.variables.get(index)?)).ok();
        let mut closures = Vec::new();
        for (index, &(name, ty)) in arguments.iter().enumerate() {
            match variable(self, ty, index) {
                Some(value) if is_closure(value.ty) || is_state_machine(value.ty) => closures.push(value),
                Some(value) if name.is_empty() => gathering.add(&format!("arg{index}"), value, true),
                Some(value) => {
                    let number = index + usize::from(!signature.has_this);
                    self.name_elements_by_attribute(&value, method.module(), || Some(parameter_row(method, number)?.0));
                    gathering.add(name, value, true);
                }
                None => return Ok(()),
            }
        }
        for closure in closures {
            self.open(&closure, is_state_machine(closure.ty), 0, gathering)?;
        }
        let (Some(assembly), Some(body)) = (assembly, method.body()?) else { return Ok(()) };
        let types = if body.locals.is_nil() {
            Vec::new()
        } else {
            method.module().resolve_locals(body.locals, method.context())?
        };
        for scope in assembly.symbols.naming.scopes_at(method.token().row(), offset) {
            for LocalVariable { slot, name, tuple_names } in &scope.variables {
                let slot = usize::from(*slot);
                match types.get(slot).and_then(|local| variable(self, local.ty, arguments.len() + slot)) {
                    Some(value) if is_closure(value.ty) => self.open(&value, true, 0, gathering)?,
                    Some(value) if !name.contains(['$', '<']) => {
                        self.name_elements(&value, || tuple_names.clone());
                        gathering.add(name, value, true);
                    }
                    _ => {}
                }
            }
            for (name, signature) in &scope.constants {
                self.local_constant(method.module(), signature)
                    .into_iter()
                    .for_each(|it| gathering.add(name, it, true));
            }
        }
        Ok(())
    }

    /// Adds the variables in a closure or state machine.
    fn open(&mut self, holder: &Value, hides: bool, depth: u32, gathering: &mut Gathering) -> Result<()> {
        if depth > MOST_CLOSURES || matches!(self.load(holder)?.held, Held::Object(None)) {
            return Ok(());
        }
        let mut fields: Vec<_> = holder.ty.fields().filter(|field| !field.is_static()).collect();
        // Parameters first, so that a closure's copy of one replaces it.
        fields.sort_by_key(|field| !matches!(classify(field.name()), Hoisted::Captured(_)));
        for field in fields {
            let value = self.instance_field(holder, field)?;
            self.name_elements_by_attribute(&value, field.module(), || Some(field.token()));
            match classify(field.name()) {
                Hoisted::Local(_, scope) if !gathering.is_in_hoisted_scope(scope) => {}
                Hoisted::Local("", _) => self.open(&value, hides, depth + 1, gathering)?,
                Hoisted::Local(name, _) | Hoisted::Captured(name) => gathering.add(name, value, hides),
                Hoisted::This if !is_closure(value.ty) => gathering.add("this", value, false),
                Hoisted::This | Hoisted::OuterClosure => self.open(&value, false, depth + 1, gathering)?,
                Hoisted::Internal => {}
            }
        }
        Ok(())
    }
}
