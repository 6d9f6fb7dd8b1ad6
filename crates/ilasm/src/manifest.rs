//! Lists what precedes the types: the assembly, its references, its forwarded types and its resources.

use crate::listing::Listing;
use cilica_metadata::flags::type_def::FORWARDER;

impl Listing<'_, '_> {
    pub fn manifest(&mut self) {
        let metadata = self.metadata;
        for reference in metadata.assembly_refs() {
            self.line(format!(".assembly extern {} {{ {} }}", reference.name(), version(reference.version())));
        }
        for assembly in metadata.assemblies() {
            self.line(format!(".assembly {}", assembly.name()));
            self.declaration(assembly.token(), |listing| {
                listing.block(|listing| {
                    listing.line(version(assembly.version()));
                    listing.attributes(assembly.token())
                })
            });
        }
        for module in metadata.modules() {
            self.line(format!(".module {}", module.name()));
            self.declaration(module.token(), |listing| listing.indented(|listing| listing.attributes(module.token())));
        }
        for reference in metadata.module_refs() {
            self.line(format!(".module extern {}", reference.name()));
        }
        for resource in metadata.manifest_resources() {
            self.line(format!(".mresource {}", resource.name()));
        }
        for exported in metadata.exported_types() {
            let forwarder = if exported.flags() & FORWARDER == 0 { "" } else { "forwarder " };
            self.declaration(exported.token(), |listing| {
                listing.line(format!(".class extern {forwarder}{}", listing.names().type_token(exported.token())?));
                Ok(())
            });
        }
    }
}

fn version([major, minor, build, revision]: [u16; 4]) -> String {
    format!(".ver {major}:{minor}:{build}:{revision}")
}
