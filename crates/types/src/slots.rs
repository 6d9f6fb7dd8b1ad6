//! Virtual slots (II.10.3). No table of them is ever built.
//!
//! Every virtual method of a class has a number: the count of those in its ancestors, plus its position.
//! That is its slot unless it overrides by name, which leaves the number unused. So a type's slots are
//! counted without reading a signature, and a slot is resolved by looking only at methods of one name.
//!
//! Only a slot that flags alone show to be new and open to overriding has a word in the vtable. A call through any
//! other is made as a call through an interface is.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cilica_metadata::flags::{method, type_def};
use cilica_metadata::{Metadata, Table, Token, rows};

use crate::arena::{Arena, Zeroable};
use crate::compare::{Side, signatures_match};
use crate::definition::Definition;
use crate::{LoadError, LoadErrorKind, Method, Result, Type};

/// Explicit overrides that lead from slot to slot for longer than this have gone in a circle.
const MAX_REDIRECTIONS: u32 = 256;

/// A virtual instance method of a definition.
pub(crate) struct Virtual {
    row: AtomicU32,
    /// One more than the slot; zero until it is known.
    slot: AtomicU32,
    /// One more than the index of its number's word in the vtable, or zero.
    word: AtomicU32,
}

/// Numbers by the names of what they stand for: each with the name's hash before it, ascending.
#[derive(Clone, Copy)]
pub(crate) struct ByName(&'static [(u32, u32)]);

impl ByName {
    fn new<'a>(arena: &'static Arena, named: impl Iterator<Item = (&'a str, u32)>) -> &'static Self {
        let mut entries: Vec<_> = named.map(|(name, number)| (name_hash(name), number)).collect();
        entries.sort_unstable();
        if entries.is_empty() { &Self(&[]) } else { arena.alloc(Self(arena.copy(&entries))) }
    }

    /// Those that may have this name, ascending.
    fn candidates(self, name: &str) -> impl DoubleEndedIterator<Item = u32> + use<> {
        let wanted = if self.0.is_empty() { 0 } else { name_hash(name) };
        let rest = &self.0[self.0.partition_point(|entry| entry.0 < wanted)..];
        rest[..rest.iter().take_while(|entry| entry.0 == wanted).count()].iter().map(|entry| entry.1)
    }
}

fn name_hash(name: &str) -> u32 {
    crate::name_index::hash(name.as_bytes()) as u32
}

fn declared_name(metadata: &Metadata<'static>, declaration: Token) -> Option<&'static str> {
    if declaration.is(Table::MethodDef) {
        metadata.method_def(declaration.row()).ok().map(|row| row.name())
    } else {
        metadata.member_ref(declaration.row()).ok().map(|row| row.name())
    }
}

// SAFETY: all fields are numbers.
unsafe impl Zeroable for Virtual {}

type MethodRow = rows::MethodDef<'static, 'static>;

impl Definition {
    fn virtuals(&self) -> &'static [Virtual] {
        self.virtuals.get_or(|| {
            let arena = &self.module.lifetime().0.arena;
            let virtuals = arena.zeroed::<Virtual>((self.slot_count - self.first_slot) as usize);
            let rows =
                self.method_rows().filter(|row| row.flags() & (method::VIRTUAL | method::STATIC) == method::VIRTUAL);
            let mut words = self.inherited_vtable_len() + 1..;
            for (entry, row) in virtuals.iter().zip(rows) {
                entry.row.store(row.row(), Relaxed);
                entry
                    .word
                    .store(self.has_vtable_word(row.flags()).then(|| words.next()).flatten().unwrap_or(0), Relaxed);
            }
            arena.alloc(virtuals)
        })
    }

    /// Of one of its own virtual instance methods. F# leaves `newslot` off the abstract methods that it introduces.
    pub fn has_vtable_word(&self, flags: u16) -> bool {
        self.attributes & (type_def::SEALED | type_def::INTERFACE) == 0
            && flags & method::FINAL == 0
            && flags & (method::NEW_SLOT | method::ABSTRACT) != 0
    }

    fn inherited_vtable_len(&self) -> u32 {
        self.parent.map_or(0, |parent| parent.vtable_len)
    }

    /// With their positions, the last first.
    pub fn virtuals_named<'n>(&self, name: &'n str) -> impl Iterator<Item = (usize, MethodRow)> + use<'n> {
        let (metadata, virtuals) = (self.metadata(), self.virtuals());
        let row_of = move |position: u32| metadata.method_def(virtuals[position as usize].row.load(Relaxed)).ok();
        let index = self.virtuals_by_name.get_or(|| {
            let named = (0..virtuals.len() as u32).filter_map(|position| Some((row_of(position)?.name(), position)));
            ByName::new(&self.module.lifetime().0.arena, named)
        });
        let candidates = index.candidates(name).rev();
        candidates
            .filter_map(move |position| Some((position as usize, row_of(position).filter(|row| row.is_named(name))?)))
    }

    /// Its MethodImpl rows whose declaration has this name.
    pub fn method_impls_named<'n>(
        &self,
        name: &'n str,
    ) -> impl Iterator<Item = rows::MethodImpl<'static, 'static>> + use<'n> {
        let metadata = self.metadata();
        let index = self.method_impls.get_or(|| {
            let rows = metadata.method_impls_of(self.token());
            let named = rows.filter_map(|row| Some((declared_name(metadata, row.declaration())?, row.row())));
            ByName::new(&self.module.lifetime().0.arena, named)
        });
        index
            .candidates(name)
            .filter_map(|row| metadata.method_impl(row).ok())
            .filter(move |row| declared_name(metadata, row.declaration()) == Some(name))
    }

    fn slot_at(&'static self, position: usize) -> Result<u32> {
        let entry = &self.virtuals()[position];
        if let Some(slot) = entry.slot.load(Relaxed).checked_sub(1) {
            return Ok(slot);
        }
        let slot = self.overridden_slot(entry.row.load(Relaxed))?.unwrap_or(self.first_slot + position as u32);
        entry.slot.store(slot + 1, Relaxed);
        Ok(slot)
    }

    /// The slot of the nearest inherited method with the same name and signature.
    fn overridden_slot(&'static self, row: u32) -> Result<Option<u32>> {
        let Some(own) = self.metadata().method_def(row).ok().filter(|row| row.flags() & method::NEW_SLOT == 0) else {
            return Ok(None);
        };
        let name = own.name();
        for ancestor in self.lineage().skip(1) {
            for (position, inherited) in ancestor.virtuals_named(name) {
                let [own_arguments, inherited_arguments] = self.arguments_seen_from(ancestor)?;
                let own_side = Side::new(self.module, own.signature(), own_arguments);
                if !signatures_match(own_side, Side::new(ancestor.module, inherited.signature(), inherited_arguments))?
                {
                    continue;
                }
                if inherited.flags() & method::FINAL != 0 {
                    return Err(self.error(format_args!(" because it overrides the final method '{name}'")));
                }
                return ancestor.slot_at(position).map(Some);
            }
        }
        Ok(None)
    }
}

impl Method {
    /// The slot of a virtual instance method, the same in every instantiation; an override has the slot
    /// of what it overrides. A method of an interface has its position among the interface's.
    pub fn vtable_slot(self) -> Result<Option<u32>> {
        let Some(definition) = self.owner().definition().filter(|_| self.is_virtual()) else { return Ok(None) };
        let position = definition.virtuals().binary_search_by_key(&self.token().row(), |entry| entry.row.load(Relaxed));
        position.ok().map(|position| definition.slot_at(position)).transpose()
    }

    /// Where in the vtable its slot is, if anywhere.
    pub fn vtable_word(self) -> Result<Option<u32>> {
        let Some((slot, definition)) = self.vtable_slot()?.zip(self.owner().definition()) else { return Ok(None) };
        let declarer = definition.lineage().find(|ancestor| ancestor.first_slot <= slot);
        Ok(declarer.and_then(|it| it.virtuals()[(slot - it.first_slot) as usize].word.load(Relaxed).checked_sub(1)))
    }

    /// The IL that a call runs. A class can override one of its own methods, and then even a plain call reaches
    /// the override.
    pub fn executed_body(self) -> Result<Option<cilica_metadata::MethodBody<'static>>> {
        let owner = self.owner();
        let may_be_replaced = self.is_virtual() && !owner.is_interface() && !self.module().is_corelib();
        let is_this = |row: &rows::MethodImpl| {
            self.module()
                .resolve_method(row.declaration(), owner.context())
                .is_ok_and(|it| it.has_same_definition(self))
        };
        let row = owner
            .definition()
            .filter(|_| may_be_replaced)
            .and_then(|it| it.method_impls_named(self.name()).find(is_this));
        let replacement = row.map(|row| self.module().resolve_method(row.body(), owner.context())).transpose()?;
        replacement.filter(|it| it.owner() == owner).unwrap_or(self).body()
    }
}

impl Type {
    /// One more than the highest slot, even if the type has no vtable.
    pub fn slot_count(self) -> u32 {
        match self.definition() {
            Some(definition) => definition.slot_count,
            None => self.parent().ok().flatten().map_or(0, Self::slot_count),
        }
    }

    /// The slot that a word of its vtable stands for.
    pub fn slot_of_word(self, word: u32) -> Option<u32> {
        let definition = self.definition().or_else(|| self.parent().ok()??.definition())?;
        let declarer = definition.lineage().find(|ancestor| ancestor.inherited_vtable_len() <= word)?;
        // Each earlier word has a method of its own.
        let mut later = declarer.virtuals().iter().enumerate().skip((word - declarer.inherited_vtable_len()) as usize);
        let (position, _) = later.find(|(_, entry)| entry.word.load(Relaxed) == word + 1)?;
        Some(declarer.first_slot + position as u32)
    }

    /// The method that runs when an object of this type is called through a slot. It may be abstract, and
    /// a generic method comes as its definition.
    pub fn resolve_virtual_slot(self, slot: u32) -> Result<Method> {
        let mut slot = slot;
        let mut found = self.last_override(slot)?;
        // The body of an explicit override has a slot of its own, where it may be overridden in turn.
        for _ in 0..MAX_REDIRECTIONS {
            match found.vtable_slot()? {
                Some(own) if own != slot => (slot, found) = (own, self.last_override(own)?),
                _ => break,
            }
        }
        Ok(found)
    }

    /// The method that first had a slot, in this type or an ancestor.
    pub fn slot_declaration(self, slot: u32) -> Result<Method> {
        let mut next = Some(self).filter(|ty| slot < ty.slot_count());
        while let Some(class) = next {
            if let Some(definition) = class.definition().filter(|definition| definition.first_slot <= slot) {
                return Ok(
                    class.method_at(definition.virtuals()[(slot - definition.first_slot) as usize].row.load(Relaxed))
                );
            }
            next = class.parent()?;
        }
        Err(LoadError::new(LoadErrorKind::MissingMethod, format_args!("'{self}' has no virtual slot {slot}.")))
    }

    fn last_override(self, slot: u32) -> Result<Method> {
        let declaration = self.slot_declaration(slot)?;
        let name = declaration.name();
        let mut next = Some(self).filter(|ty| !ty.is_interface());
        while let Some(class) = next {
            if let Some(method) = class.own_override(slot, name)? {
                return Ok(method);
            }
            next = class.parent()?.filter(|_| class != declaration.owner());
        }
        Ok(declaration)
    }

    fn own_override(self, slot: u32, name: &str) -> Result<Option<Method>> {
        let Some(definition) = self.definition() else { return Ok(None) };
        let fills_slot =
            |declared: Method| Ok(!declared.owner().is_interface() && declared.vtable_slot()? == Some(slot));
        if let Some(body) = self.explicit_override(name, fills_slot)? {
            return Ok(Some(body));
        }
        for (position, row) in definition.virtuals_named(name) {
            if definition.slot_at(position)? == slot {
                return Ok(Some(self.method_at(row.row())));
            }
        }
        Ok(None)
    }

    /// The body of the type's own MethodImpl for a method that has this name and is wanted.
    pub(crate) fn explicit_override(
        self,
        name: &str,
        is_wanted: impl Fn(Method) -> Result<bool>,
    ) -> Result<Option<Method>> {
        let Some(definition) = self.definition() else { return Ok(None) };
        let resolve = |token: Token| match self.method_with_token(token).filter(|_| token.is(Table::MethodDef)) {
            Some(own) => Ok(own),
            None => definition.module.resolve_method(token, self.context()),
        };
        let mut matches = smallvec::SmallVec::<[_; 2]>::new();
        for row in definition.method_impls_named(name) {
            if is_wanted(resolve(row.declaration())?)? {
                matches.push(row);
            }
        }
        if matches.len() > 1 {
            // Interfaces that collide in this instantiation rank as the definition lists them.
            let typical = definition.typical()?;
            let interfaces = typical.interfaces()?;
            matches.sort_by_cached_key(|row| {
                let declarer = definition.module.resolve_named_owner(row.declaration(), typical.context()).ok();
                interfaces.iter().position(|&interface| Some(interface) == declarer)
            });
        }
        matches.first().map(|row| resolve(row.body())).transpose()
    }

    /// The override of `Object.Finalize`, if there is one.
    pub fn finalizer(self) -> Result<Option<Method>> {
        let object = self.system().object();
        self.has_finalizer().then(|| self.resolve_dispatch(object.get_method("Finalize", 0)?)).transpose()
    }
}
