//! Which of an assembly's types have passed validation. Checking them again would load far more than running them does.

use std::borrow::Cow;

use cilica_cache::{Kind, NameWriter, PackWriter};
use cilica_types::{Module, RowSet};

use crate::runtime::Runtime;

impl Runtime {
    pub(super) fn stored_valid_types(&'static self, module: Module) -> Option<RowSet<&'static [u8]>> {
        let found = self.code.stored.get()?.find(self, Kind::ValidTypes, &NameWriter::for_module(module)?)?;
        Some(RowSet(found.entry.head.read().0))
    }

    /// The checks are made anew, so that the entry rests on all that they look at.
    pub(super) fn add_valid_types(&self, module: Module, is_wanted: impl Fn(u32) -> bool, writer: &mut PackWriter) {
        let Some(key) = NameWriter::for_module(module) else { return };
        let RowSet(rows) = module.check_types(is_wanted);
        if !rows.is_empty() {
            writer.add(Kind::ValidTypes, &key, self.types.reference_count(), rows, Cow::Borrowed(&[]));
        }
    }
}
