//! Instantiations that differ only in reference-type arguments share their compiled code. The compiler
//! sees one form of them all, in which each such argument is a numbered stand-in.

use crate::{Field, Method, Signature, Type, TypeKind, TypeList};

pub(crate) struct SharedForm {
    method: Method,
    originals: &'static [Type],
}

impl Type {
    /// Replaces reference types among the arguments, and within value-type arguments, by new stand-ins.
    fn with_stand_ins(self, originals: &mut TypeList) -> Self {
        if self.type_arguments().is_empty() {
            self
        } else {
            self.map_parts(|argument| argument.shared_argument(originals))
        }
    }

    fn shared_argument(self, originals: &mut TypeList) -> Self {
        if !self.is_reference_type() {
            return self.with_stand_ins(originals);
        }
        originals.push(self);
        self.system().stand_in(originals.len() as u32 - 1)
    }

    /// Replaces stand-in number `n` by `originals[n]`, if there is one.
    pub fn substitute_stand_ins(self, originals: &[Self]) -> Self {
        match self.kind() {
            _ if !self.contains_stand_ins() => self,
            TypeKind::StandIn(number) => originals.get(number as usize).copied().unwrap_or(self),
            _ => self.map_parts(|part| part.substitute_stand_ins(originals)),
        }
    }
}

impl Method {
    /// The form whose code this method shares, and what each of its stand-ins stands for here. They are
    /// numbered by occurrence, the owner's arguments first. A method with none is its own form.
    pub fn shared_form(self) -> (Self, &'static [Type]) {
        if self.token().is_nil() || (self.0.arguments.is_empty() && self.owner().type_arguments().is_empty()) {
            return (self, &[]);
        }
        let form = self.0.shared.get_or(|| {
            let mut originals = TypeList::new();
            let owner = self.owner().with_stand_ins(&mut originals);
            let arguments: TypeList = self.0.arguments.iter().map(|it| it.shared_argument(&mut originals)).collect();
            let arena = &self.lifetime().0.arena;
            arena.alloc(SharedForm { method: self.rebuilt(owner, &arguments), originals: arena.copy(&originals) })
        });
        (form.method, form.originals)
    }

    pub fn contains_stand_ins(self) -> bool {
        self.owner().contains_stand_ins() || self.0.arguments.iter().any(|argument| argument.contains_stand_ins())
    }

    pub fn substitute_stand_ins(self, originals: &[Type]) -> Self {
        if !self.contains_stand_ins() {
            return self;
        }
        let arguments: TypeList = self.0.arguments.iter().map(|it| it.substitute_stand_ins(originals)).collect();
        self.rebuilt(self.owner().substitute_stand_ins(originals), &arguments)
    }
}

impl Field {
    pub fn contains_stand_ins(self) -> bool {
        self.owner().contains_stand_ins()
    }

    pub fn substitute_stand_ins(self, originals: &[Type]) -> Self {
        if self.contains_stand_ins() {
            self.owner().substitute_stand_ins(originals).field_at(self.token().row())
        } else {
            self
        }
    }
}

impl Signature {
    pub fn substitute_stand_ins(&self, originals: &[Type]) -> Self {
        self.map_types(|ty| ty.substitute_stand_ins(originals))
    }
}
