//! Assemblies that are made at run time. So far they hold only `<Module>`, which is all that a
//! `DynamicMethod` without an owner needs.

use cilica_metadata::schema::ColumnWidths;
use cilica_metadata::{Heaps, Image, Metadata, Table};

use crate::{AssemblyName, LoadContext, Module, Result};

impl LoadContext {
    /// A new, empty assembly. No name binds to it.
    pub fn new_dynamic_assembly(
        self,
        name: &AssemblyName<'_>,
        hash_algorithm: u32,
        lifetime: crate::Lifetime,
    ) -> Result<Module> {
        lifetime.need(self.lifetime());
        let arena = &lifetime.0.arena;
        let mut strings = vec![0];
        let mut string = |text: &str| {
            let index = strings.len() as u32;
            strings.extend(text.bytes().chain([0]));
            index
        };
        let [major, minor, build, revision] =
            name.version.map(|it| if it == AssemblyName::UNSPECIFIED { 0 } else { it.into() });
        let (simple_name, culture) = (string(&name.name), string(&name.culture));
        let rows: [(Table, &[u32]); 3] = [
            (Table::Module, &[0, string("RefEmit_InMemoryManifestModule"), 0, 0, 0]),
            (Table::TypeDef, &[0, string("<Module>"), 0, 0, 1, 1]),
            (Table::Assembly, &[hash_algorithm, major, minor, build, revision, 0, 0, simple_name, culture]),
        ];
        let heaps = Heaps { strings: arena.copy(&strings), blobs: &[0], ..Heaps::default() };
        let metadata = Metadata::from_parts(heaps, |table| {
            let values = rows.iter().filter(|row| row.0 == table).flat_map(|row| row.1);
            let cells = values.zip(table.columns()).flat_map(|(value, &column)| {
                value.to_le_bytes().into_iter().take(ColumnWidths::WIDE.of(column).into())
            });
            arena.copy(&cells.collect::<Vec<_>>())
        });
        let module = Module::new(self, lifetime, Image::without_file(metadata), None)?;
        self.system().announce(module);
        Ok(module)
    }
}

impl Module {
    pub fn is_dynamic(self) -> bool {
        self.image().bytes().is_empty()
    }
}
