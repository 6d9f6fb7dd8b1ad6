//! Lists what precedes the types: the assembly, its references, its exported types and its resources.

use super::Listing;
use super::literals::{self, name};
use crate::keywords::{self, describe};
use cilica_metadata::{Result, Table, Token};

impl Listing<'_, '_> {
    pub fn manifest(&mut self) {
        let metadata = self.metadata;
        for row in metadata.assembly_refs() {
            self.line(format!(".assembly extern {}{}", describe(row.flags(), keywords::ASSEMBLY), name(row.name())));
            let key = if row.flags() & 1 == 0 { ".publickeytoken =" } else { ".publickey =" };
            self.identity(row.token(), (key, row.public_key_or_token()), row.version(), row.culture(), None);
        }
        for row in metadata.assemblies() {
            self.line(format!(".assembly {}{}", describe(row.flags(), keywords::ASSEMBLY), name(row.name())));
            self.identity(
                row.token(),
                (".publickey =", row.public_key()),
                row.version(),
                row.culture(),
                Some(row.hash_algorithm()),
            );
        }
        for reference in metadata.module_refs() {
            self.line(format!(".module extern {}", name(reference.name())));
        }
        for file in metadata.files() {
            let kind = if file.flags() & 1 == 0 { "" } else { "nometadata " };
            self.bytes(&format!(".file {kind}{} .hash =", name(file.name())), file.hash());
        }
        // Those that enclose others come first.
        let (nested, outer): (Vec<_>, Vec<_>) =
            metadata.exported_types().partition(|row| row.implementation().is(Table::ExportedType));
        for row in outer.into_iter().chain(nested) {
            self.line(format!(
                ".class extern {}{}",
                describe(row.flags(), keywords::EXPORTED_TYPE),
                literals::full_name(row.namespace(), row.name())
            ));
            self.declaration(row.token(), |listing| {
                listing.block(|listing| {
                    listing.line(listing.implementation(row.implementation())?);
                    listing.attributes(row.token())
                })
            });
        }
        for row in metadata.manifest_resources() {
            self.line(format!(".mresource {}{}", describe(row.flags(), keywords::RESOURCE), name(row.name())));
            self.declaration(row.token(), |listing| {
                listing.block(|listing| {
                    match row.implementation() {
                        place if place.is_nil() => {
                            listing.bytes(".data = bytearray", listing.image.resource(row.offset())?)
                        }
                        place if place.is(Table::File) => {
                            listing.line(format!("{} at {}", listing.implementation(place)?, row.offset()))
                        }
                        place => listing.line(listing.implementation(place)?),
                    }
                    listing.attributes(row.token())
                })
            });
        }
        for module in metadata.modules() {
            self.line(format!(".module {}", name(module.name())));
            self.declaration(module.token(), |listing| listing.attributes(module.token()));
        }
    }

    fn identity(&mut self, token: Token, key: (&str, &[u8]), version: [u16; 4], culture: &str, algorithm: Option<u32>) {
        self.declaration(token, |listing| {
            listing.block(|listing| {
                listing.attributes(token)?;
                if !key.1.is_empty() {
                    listing.bytes(key.0, key.1);
                }
                if let Some(algorithm) = algorithm {
                    listing.line(format!(".hash algorithm {algorithm:#010x}"));
                }
                if !culture.is_empty() {
                    listing.line(format!(".locale {}", literals::quoted(culture, '"')));
                }
                listing.line(format!(".ver {}", version.map(|part| part.to_string()).join(":")));
                Ok(())
            })
        });
    }

    fn implementation(&self, place: Token) -> Result<String> {
        Ok(match place.table() {
            Some(Table::AssemblyRef) => {
                format!(".assembly extern {}", name(self.metadata.assembly_ref(place.row())?.name()))
            }
            Some(Table::File) => format!(".file {}", name(self.metadata.file(place.row())?.name())),
            _ => format!(".class extern {}", self.names().type_token(place)?),
        })
    }
}
