//! Puts an application's configuration and its frameworks together into what the runtime starts from.

use crate::dependencies::{self, AssetVersion, Dependencies, LocalAssembly};
use crate::runtime_config::RuntimeConfig;
use crate::{Assembly, Error, Framework, RUNTIME_IDENTIFIER, Search};
use std::io;
use std::path::{Path, PathBuf};

/// Everything the runtime needs to know to start an application. All paths are absolute.
#[derive(Clone, Debug)]
pub struct App {
    /// The main assembly.
    pub path: PathBuf,
    /// The class library.
    pub framework: Framework,
    pub core_library: PathBuf,
    /// What the default load context binds by name, the main assembly and CoreLib included. Names are unique.
    pub assemblies: Vec<Assembly>,
    /// Where P/Invoke looks for libraries first, in order.
    pub native_directories: Vec<PathBuf>,
    /// The arguments of `AppContext.Setup`: the host's own properties, then the application's `configProperties`.
    pub properties: Vec<(String, String)>,
}

impl App {
    pub fn resolve(path: &Path) -> Result<App, Error> {
        App::resolve_with(path, &Search::from_environment())
    }

    pub fn resolve_with(path: &Path, search: &Search) -> Result<App, Error> {
        let path = existing_file(path).map_err(|cause| Error::App { path: path.to_owned(), cause })?;
        let directory = path.parent().unwrap_or(&path);
        let config = RuntimeConfig::read(&path.with_extension("runtimeconfig.json"), search)?;
        let dependencies_file = path.with_extension("deps.json");
        let dependencies = Dependencies::read(&dependencies_file, directory)?;

        let framework = config.class_library.resolve(search)?;
        let core_library = framework.core_library();
        if !core_library.is_file() {
            return Err(Error::CoreLibraryMissing { path: core_library });
        }
        let others = config.other_frameworks.iter().map(|request| request.resolve(search));
        let frameworks = others.chain([Ok(framework.clone())]).collect::<Result<Vec<_>, _>>()?;

        let assemblies = merge_assemblies(&path, dependencies.assemblies, &frameworks)?;
        let mut native_directories = dependencies.native_directories;
        native_directories.extend(frameworks.iter().map(|framework| framework.directory.clone()));

        let dependencies_files =
            [dependencies_file].into_iter().chain(frameworks.iter().map(Framework::dependencies_file));
        let host_properties = [
            ("TRUSTED_PLATFORM_ASSEMBLIES", path_list(assemblies.iter().map(|assembly| &assembly.path), ":")),
            ("NATIVE_DLL_SEARCH_DIRECTORIES", directory_list(&native_directories)),
            ("PLATFORM_RESOURCE_ROOTS", directory_list(dependencies.has_resources.then_some(directory))),
            ("APP_CONTEXT_BASE_DIRECTORY", with_trailing_slash(directory)),
            ("APP_CONTEXT_DEPS_FILES", path_list(dependencies_files, ";")),
            ("FX_DEPS_FILE", framework.dependencies_file().to_string_lossy().into_owned()),
            ("PROBING_DIRECTORIES", String::new()),
            ("RUNTIME_IDENTIFIER", RUNTIME_IDENTIFIER.to_owned()),
        ];
        let mut properties = Vec::from(host_properties.map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in config.properties {
            if properties.iter().any(|(taken, _)| *taken == name) {
                let cause = format!("`configProperties` sets {name}, which belongs to the host");
                return Err(Error::RuntimeConfig { path: path.with_extension("runtimeconfig.json"), cause });
            }
            properties.push((name, value));
        }
        Ok(App { path, framework, core_library, assemblies, native_directories, properties })
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

fn existing_file(path: &Path) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(path) }
}

/// Where the application and a framework have an assembly of the same name, the higher version wins.
fn merge_assemblies(main: &Path, local: Vec<LocalAssembly>, frameworks: &[Framework]) -> Result<Vec<Assembly>, Error> {
    let position = |list: &[Assembly], name: &str| list.iter().position(|other| other.name.eq_ignore_ascii_case(name));
    let mut assemblies = Vec::new();
    for framework in frameworks {
        let mut added = framework.assemblies()?;
        added.retain(|assembly| position(&assemblies, &assembly.name).is_none());
        assemblies.append(&mut added);
    }
    let main =
        Assembly::at(main.to_owned()).map(|assembly| LocalAssembly { assembly, version: AssetVersion::default() });
    for LocalAssembly { assembly, version } in main.into_iter().chain(local) {
        let Some(index) = position(&assemblies, &assembly.name) else {
            assemblies.push(assembly);
            continue;
        };
        let rival = &assemblies[index];
        if let Some(framework) = frameworks.iter().find(|framework| rival.path.parent() == Some(&framework.directory))
            && version != AssetVersion::default()
            && version > dependencies::listed_version(&framework.dependencies_file(), &rival.name)?
        {
            assemblies[index] = assembly;
        }
    }
    Ok(assemblies)
}

fn path_list(paths: impl Iterator<Item = impl AsRef<Path>>, separator: &str) -> String {
    let mut list = String::new();
    for path in paths {
        list.push_str(if list.is_empty() { "" } else { separator });
        list.push_str(&path.as_ref().to_string_lossy());
    }
    list
}

/// The stock host ends every entry of such a list with a slash and a colon.
fn directory_list(directories: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    directories.into_iter().map(|directory| with_trailing_slash(directory.as_ref()) + ":").collect()
}

fn with_trailing_slash(directory: &Path) -> String {
    directory.join("").to_string_lossy().into_owned()
}
