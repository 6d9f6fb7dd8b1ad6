//! Edit and Continue: modules that take their compiler's deltas while they run.
//!
//! Each update publishes a new image, and the older ones stay readable. Tokens never change their meaning, so all that
//! has been loaded stays good. A type that is loaded keeps its layout and its slots: the instance fields that it gains
//! are kept *apart* from its objects.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use cilica_metadata::edit::{Change, Merged, Update};
use cilica_metadata::flags::{field, method, type_def};
use cilica_metadata::{Error, Heaps, Metadata, Table, Token};

use crate::arena::{Arena, GrowingCopy};
use crate::publish::RowMap;
use crate::{Field, Module, TypeSystem};

pub(crate) struct Edits {
    state: Mutex<State>,
    generation: AtomicU32,
    fields_apart: RowMap<()>,
}

struct State {
    merged: Merged,
    tables: [Published; Table::COUNT],
    heaps: [Published; 3],
}

/// What readers see of a table or heap. Bytes are copied only if they are new, or one before them has changed.
#[derive(Default)]
struct Published {
    bytes: &'static [u8],
    copy: GrowingCopy,
}

impl Published {
    fn update(&mut self, arena: &Arena, bytes: &[u8]) -> &'static [u8] {
        if !bytes.starts_with(self.bytes) {
            self.copy = GrowingCopy::default();
        }
        self.bytes = self.copy.update(arena, bytes);
        self.bytes
    }
}

impl State {
    fn snapshot(&mut self, arena: &Arena, guids: &'static [u8]) -> Metadata<'static> {
        let (merged, [strings, user_strings, blobs]) = (&self.merged, &mut self.heaps);
        let heaps = Heaps {
            strings: strings.update(arena, &merged.strings),
            user_strings: user_strings.update(arena, &merged.user_strings),
            blobs: blobs.update(arena, &merged.blobs),
            guids,
        };
        let tables = Table::ALL.map(|table| self.tables[table as usize].update(arena, &merged.tables[table as usize]));
        Metadata::from_parts(heaps, |table| tables[table as usize]).ordered_up_to(arena.alloc(merged.ordered_rows))
    }
}

impl TypeSystem {
    /// Makes assemblies that were built for debugging modifiable. Nothing may have been compiled yet.
    pub fn allow_edits(&self) {
        self.allows_edits.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn allows_edits(&self) -> bool {
        self.allows_edits.load(Ordering::Relaxed)
    }
}

impl Module {
    /// If so, no code may rest on what its methods' bodies are.
    #[inline]
    pub fn is_modifiable(self) -> bool {
        self.system().allows_edits() && !self.is_dynamic() && !self.image().header().is_ready_to_run && self.is_debug()
    }

    /// How many updates it has taken.
    #[inline]
    pub fn generation(self) -> u32 {
        self.0.edits.get().map_or(0, |edits| edits.generation.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn is_field_apart(self, row: u32) -> bool {
        self.0.edits.get().is_some_and(|edits| edits.fields_apart.get(row).is_some())
    }

    /// Applies all of a delta or, on an error, none of it. Gives the methods that existed, and have a new body.
    /// No thread may run managed code meanwhile.
    pub fn apply_update(self, metadata: &[u8], code: &[u8]) -> Result<Vec<Token>, Error> {
        assert!(self.is_modifiable());
        let (arena, image) = (&self.lifetime().0.arena, self.image());
        let edits = self.0.edits.get_or(|| {
            let (tables, heaps) = (std::array::from_fn(|_| Published::default()), Default::default());
            let state = Mutex::new(State { merged: Merged::new(image.metadata()), tables, heaps });
            arena.alloc(Edits { state, generation: 0.into(), fields_apart: RowMap::new(0) })
        });
        let mut state = edits.state.lock().unwrap_or_else(PoisonError::into_inner);
        let update = Update::read(&state.merged, metadata, code)?;
        update.changes.iter().try_for_each(|change| self.check_against_loaded_types(change))?;

        state.merged.apply(&update);
        let added_code = [image.added_code(), &[(update.code_address, arena.aligned_bytes(update.code))]].concat();
        let metadata = state.snapshot(arena, image.metadata().heaps().guids);
        self.0.image.replace(arena.alloc(image.edited(metadata, arena.copy(&added_code))));
        // Only now, so that a type which a background thread loads at this moment has either room for them, or the marks.
        for change in update.changes.iter().filter(|change| is_new_instance_field(change)) {
            if self.0.type_defs.get(change.owner).is_some() {
                edits.fields_apart.publish(arena, change.row, &());
            }
        }
        edits.generation.store(state.merged.generation(), Ordering::Release);
        let is_replaced = |change: &&Change| change.table == Table::MethodDef && change.replaces.is_some();
        Ok(update.changes.iter().filter(is_replaced).map(Change::token).collect())
    }

    fn check_against_loaded_types(self, change: &Change) -> Result<(), Error> {
        let loaded = |row| self.0.type_defs.get(row).filter(|_| change.replaces.is_none());
        let problem = match change.table {
            Table::Field if is_new_instance_field(change) => loaded(change.owner)
                .filter(|it| it.is_value_type() || it.attributes & type_def::LAYOUT_MASK != type_def::AUTO_LAYOUT)
                .map(|_| "is a new instance field of a struct, or of a class with a fixed layout, that is in use"),
            Table::MethodDef if change.cells[2] as u16 & method::VIRTUAL != 0 => {
                loaded(change.owner).map(|_| "is a new virtual method of a type that is in use")
            }
            Table::MethodImpl => loaded(change.cells[0]).map(|_| "is a new override in a type that is in use"),
            Table::ClassLayout => loaded(change.cells[2])
                .filter(|it| self.metadata().class_layout_of(it.token()).is_none())
                .map(|_| "is a new layout for a type that is in use"),
            Table::GenericParam => {
                let owner = cilica_metadata::CodedIndex::TypeOrMethodDef.decode(change.cells[2]);
                self.metadata().contains(owner).then_some("is a new type parameter of a type or method that exists")
            }
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(Error::BadEdit(change.token(), problem)))
    }
}

fn is_new_instance_field(change: &Change) -> bool {
    change.table == Table::Field && change.replaces.is_none() && change.cells[0] as u16 & field::STATIC == 0
}

impl Field {
    /// Whether it is an instance field that its class gained after being loaded, and so has no offset.
    #[inline]
    pub fn is_apart(self) -> bool {
        self.module().is_field_apart(self.token().row())
    }
}
