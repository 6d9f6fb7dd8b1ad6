//! The dependencies of a plug-in, which `AssemblyDependencyResolver` asks the host for.

use crate::Error;
use crate::app::{directory_list, existing_file, path_list};
use crate::dependencies::Dependencies;
use std::path::Path;

/// Lists of paths, in the form that the class library takes them.
#[derive(Clone, Debug)]
pub struct Component {
    pub assemblies: String,
    pub native_directories: String,
    pub resource_roots: String,
}

impl Component {
    pub fn resolve(main_assembly: &Path) -> Result<Component, Error> {
        let path = existing_file(main_assembly)?;
        let dependencies = Dependencies::read(&path.with_extension("deps.json"), path.parent().unwrap_or(&path), &[])?;
        Ok(Component {
            assemblies: path_list(dependencies.assemblies.iter().map(|local| &local.assembly.path), ":"),
            native_directories: directory_list(&dependencies.native_directories),
            resource_roots: directory_list(&dependencies.resource_roots),
        })
    }
}
