//! The type system against the installed class library.

mod rules;
mod stock;

use cilica_host::Framework;
use cilica_types::TypeSystem;

fn new_system() -> &'static TypeSystem {
    let framework = Framework::find().unwrap();
    let paths = framework.assemblies().unwrap().into_iter().map(|assembly| assembly.path).collect();
    TypeSystem::new(&framework.core_library(), paths).unwrap()
}
