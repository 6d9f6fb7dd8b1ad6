//! Instantiations that differ only in reference-type arguments share their compiled code. The compiler
//! sees one form of them all, in which each such argument is a numbered stand-in.

use std::ops::RangeFrom;

use crate::{Field, Method, Signature, Type, TypeKind, TypeList};

impl Type {
    /// Of a value type. A recursive generic method can double the references in one at each call, so one with very many is
    /// compiled for as it is.
    fn has_shared_parts(self) -> bool {
        (1..u8::MAX).contains(&self.0.auxiliary.traits.references) || self.contains_stand_ins()
    }

    /// Replaces reference types among the arguments, and within value-type arguments, by new stand-ins.
    fn with_stand_ins(self, numbers: &mut RangeFrom<u32>) -> Self {
        if self.type_arguments().is_empty() {
            self
        } else {
            self.map_parts(|argument| argument.shared_argument(numbers))
        }
    }

    fn shared_argument(self, numbers: &mut RangeFrom<u32>) -> Self {
        if !self.is_reference_type() {
            return if self.has_shared_parts() { self.with_stand_ins(numbers) } else { self };
        }
        self.system().stand_in(numbers.next().unwrap_or_default())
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

fn gather_references(arguments: &[Type], found: &mut TypeList) {
    for &argument in arguments {
        if argument.is_reference_type() {
            found.push(argument);
        } else if argument.has_shared_parts() {
            gather_references(argument.type_arguments(), found);
        }
    }
}

impl Method {
    /// The form whose code this method shares. Its stand-ins are numbered by occurrence, the owner's arguments first.
    /// A method with none is its own form.
    pub fn shared_form(self) -> Self {
        if self.originals().is_empty() {
            return self;
        }
        let numbers = &mut (0..);
        let owner = self.owner().with_stand_ins(numbers);
        let arguments: TypeList = self.given_arguments().iter().map(|it| it.shared_argument(numbers)).collect();
        self.rebuilt(owner, &arguments)
    }

    /// What each stand-in of its shared form stands for here.
    #[inline]
    pub fn originals(self) -> TypeList {
        let mut originals = TypeList::new();
        if !self.token().is_nil() {
            gather_references(self.owner().type_arguments(), &mut originals);
            gather_references(self.given_arguments(), &mut originals);
        }
        originals
    }

    pub fn contains_stand_ins(self) -> bool {
        self.owner().contains_stand_ins() || self.given_arguments().iter().any(|argument| argument.contains_stand_ins())
    }

    pub fn substitute_stand_ins(self, originals: &[Type]) -> Self {
        if !self.contains_stand_ins() {
            return self;
        }
        let arguments: TypeList = self.given_arguments().iter().map(|it| it.substitute_stand_ins(originals)).collect();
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
