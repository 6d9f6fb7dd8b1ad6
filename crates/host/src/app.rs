//! Puts an application's configuration and its frameworks together into what the runtime starts from.

use crate::dependencies::{AssetVersion, Dependencies, LocalAssembly, Manifest};
use crate::error::{BAD_ARGUMENT, BAD_CONFIG, RESERVED_PROPERTY};
use crate::framework::{BASE_FRAMEWORK, Request};
use crate::runtime_config::{RuntimeConfig, framework_version};
use crate::version::RollForward;
use crate::{Assembly, Error, Framework, MAJOR_VERSION, RUNTIME_IDENTIFIER, Search};
use std::io;
use std::path::{Path, PathBuf};

/// What the command line may say about how to start an application.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub runtime_config: Option<PathBuf>,
    pub dependencies_file: Option<PathBuf>,
    pub probing_paths: Vec<PathBuf>,
    /// The exact version of the application's first framework.
    pub framework_version: Option<String>,
    pub roll_forward: Option<String>,
}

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
        App::resolve_with(path, &Search::from_environment(), &Options::default())
    }

    pub fn resolve_with(path: &Path, search: &Search, options: &Options) -> Result<App, Error> {
        let path = existing_file(path)?;
        let directory = path.parent().unwrap_or(&path);
        let named_or_beside = |named: &Option<PathBuf>, extension, exit_code| match named {
            Some(file) => file.canonicalize().map_err(|it| Error::setting(file.display(), it.to_string(), exit_code)),
            None => Ok(path.with_extension(extension)),
        };
        let config_file = named_or_beside(&options.runtime_config, "runtimeconfig.json", BAD_CONFIG)?;
        let dependencies_file = named_or_beside(&options.dependencies_file, "deps.json", BAD_ARGUMENT)?;
        let config = RuntimeConfig::read_for_app(&config_file)?;

        let probing_paths = options.probing_paths.iter().chain(&config.probing_paths);
        let probing_paths: Vec<PathBuf> = probing_paths.filter_map(|path| path.canonicalize().ok()).collect();
        let dependencies = Dependencies::read(&dependencies_file, directory, &probing_paths)?;

        let (framework, shared) = match included_class_library(config.included_frameworks, directory)? {
            Some(framework) => (framework, Vec::new()),
            None => {
                let shared = shared_frameworks(config.frameworks, search, options)?;
                (shared.last().expect("the class library is always among them").clone(), shared)
            }
        };
        let core_library = framework.core_library();
        if !core_library.is_file() {
            return Err(Error::CoreLibraryMissing { path: core_library });
        }
        let assemblies = merge_assemblies(&path, dependencies.assemblies, &shared)?;
        let mut native_directories = dependencies.native_directories;
        native_directories.extend(shared.iter().map(|framework| framework.directory.clone()));

        let shared_files: Vec<PathBuf> = shared.iter().map(Framework::dependencies_file).collect();
        let host_properties = [
            (crate::ASSEMBLIES, path_list(assemblies.iter().map(|assembly| &assembly.path), ":")),
            (crate::NATIVE_DIRECTORIES, directory_list(&native_directories)),
            ("PLATFORM_RESOURCE_ROOTS", directory_list(&dependencies.resource_roots)),
            ("APP_CONTEXT_BASE_DIRECTORY", with_trailing_slash(directory)),
            ("APP_CONTEXT_DEPS_FILES", path_list([&dependencies_file].into_iter().chain(&shared_files), ";")),
            ("FX_DEPS_FILE", path_list(shared_files.last().into_iter(), "")),
            ("PROBING_DIRECTORIES", probing_paths.iter().map(|path| format!("{}:", path.display())).collect()),
            ("RUNTIME_IDENTIFIER", RUNTIME_IDENTIFIER.to_owned()),
        ];
        let mut properties = Vec::from(host_properties.map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in config.properties {
            if properties.iter().any(|(taken, _)| *taken == name) {
                let cause = format!("`configProperties` sets {name}, which belongs to the host");
                return Err(Error::setting(config_file.display(), cause, RESERVED_PROPERTY));
            }
            properties.push((name, value));
        }
        if let Some(hooks) = &search.startup_hooks {
            match properties.iter_mut().find(|(name, _)| name == STARTUP_HOOKS) {
                Some((_, configured)) => *configured = format!("{hooks}:{configured}"),
                None => properties.push((STARTUP_HOOKS.to_owned(), hooks.clone())),
            }
        }
        Ok(App { path, framework, core_library, assemblies, native_directories, properties })
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl Framework {
    /// The properties of a runtime that has this class library and no application. Its base is the host's folder.
    pub fn properties_alone(&self) -> Result<Vec<(String, String)>, Error> {
        let host = std::env::current_exe().unwrap_or_default();
        let properties = [
            (crate::ASSEMBLIES, path_list(self.assemblies()?.iter().map(|assembly| &assembly.path), ":")),
            (crate::NATIVE_DIRECTORIES, directory_list([&self.directory])),
            ("APP_CONTEXT_BASE_DIRECTORY", with_trailing_slash(host.parent().unwrap_or(&self.directory))),
            ("RUNTIME_IDENTIFIER", RUNTIME_IDENTIFIER.to_owned()),
        ];
        Ok(properties.map(|(name, value)| (name.to_owned(), value)).into())
    }
}

const STARTUP_HOOKS: &str = "STARTUP_HOOKS";

pub(crate) fn existing_file(path: &Path) -> Result<PathBuf, Error> {
    let file = path
        .canonicalize()
        .and_then(|path| if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(path) });
    file.map_err(|cause| Error::App { path: path.to_owned(), cause })
}

/// The class library in a self-contained application's folder.
fn included_class_library(included: Vec<Request>, directory: &Path) -> Result<Option<Framework>, Error> {
    match included.into_iter().find(|request| request.name == BASE_FRAMEWORK) {
        Some(Request { name, version: Some((version, _)), .. }) if version.major == MAJOR_VERSION => {
            Ok(Some(Framework { name, version, directory: directory.to_owned() }))
        }
        Some(Request { version: Some((version, path)), .. }) => {
            let cause = format!("the program includes .NET {version}, and cilica runs on .NET {MAJOR_VERSION} only");
            Err(Error::RuntimeConfig { path, cause })
        }
        _ => Ok(None),
    }
}

/// The frameworks asked for and those that they ask for, with the class library last.
fn shared_frameworks(mut requests: Vec<Request>, search: &Search, options: &Options) -> Result<Vec<Framework>, Error> {
    let policy = |source, text: &Option<String>, exit_code| {
        text.as_deref().map(RollForward::parse).transpose().map_err(|cause| Error::setting(source, cause, exit_code))
    };
    let imposed = policy("--roll-forward", &options.roll_forward, BAD_ARGUMENT)?;
    let imposed = imposed.or(policy("DOTNET_ROLL_FORWARD", &search.roll_forward, BAD_CONFIG)?);
    let default = search.numbered_roll_forward.map(RollForward::numbered);
    requests.iter_mut().for_each(|request| request.roll_forward = imposed.or(request.roll_forward).or(default));
    if requests.is_empty() {
        requests.push(Request::any_class_library());
    }
    if let Some(text) = &options.framework_version {
        let name = "--fx-version";
        requests[0].version = Some((framework_version(text, name)?, name.into()));
        requests[0].roll_forward = Some(RollForward::Disable);
    }

    let mut frameworks: Vec<Framework> = Vec::new();
    while let Some(index) = requests.iter().position(|request| request.name != BASE_FRAMEWORK) {
        let request = requests.remove(index);
        if frameworks.iter().all(|framework| framework.name != request.name) {
            let framework = request.resolve(search)?;
            requests.extend(RuntimeConfig::read(&framework.runtime_config_file())?.frameworks);
            frameworks.push(framework);
        }
    }
    let highest =
        requests.into_iter().max_by_key(|request| request.version.as_ref().map(|(version, _)| version.clone()));
    frameworks.push(highest.unwrap_or_else(Request::any_class_library).resolve(search)?);
    Ok(frameworks)
}

/// Where the application and a framework have an assembly of the same name, the higher version wins.
fn merge_assemblies(main: &Path, local: Vec<LocalAssembly>, frameworks: &[Framework]) -> Result<Vec<Assembly>, Error> {
    let position = |list: &[Assembly], name: &str| list.iter().position(|other| other.name.eq_ignore_ascii_case(name));
    let main =
        Assembly::at(main.to_owned()).map(|assembly| LocalAssembly { assembly, version: AssetVersion::default() });
    let (mut assemblies, mut versions) = (Vec::new(), Vec::new());
    for LocalAssembly { assembly, version } in main.into_iter().chain(local) {
        if position(&assemblies, &assembly.name).is_none() {
            assemblies.push(assembly);
            versions.push(version);
        }
    }
    for framework in frameworks {
        let earlier = assemblies.len();
        // Most applications have no such rivals, and are spared reading the framework's versions.
        let mut manifest = None;
        for assembly in framework.assemblies()? {
            let Some(index) = position(&assemblies[..earlier], &assembly.name) else {
                assemblies.push(assembly);
                continue;
            };
            let Some(version) = versions.get(index) else { continue };
            if manifest.is_none() {
                manifest = Manifest::read(&framework.dependencies_file())?;
            }
            if manifest.as_ref().is_none_or(|manifest| manifest.version_of(&assembly.name) >= *version) {
                assemblies[index] = assembly;
            }
        }
    }
    Ok(assemblies)
}

pub(crate) fn path_list(paths: impl Iterator<Item = impl AsRef<Path>>, separator: &str) -> String {
    let mut list = String::new();
    for path in paths {
        list.push_str(if list.is_empty() { "" } else { separator });
        list.push_str(&path.as_ref().to_string_lossy());
    }
    list
}

/// The stock host ends every entry of such a list with a slash and a colon.
pub(crate) fn directory_list(directories: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    directories.into_iter().map(|directory| with_trailing_slash(directory.as_ref()) + ":").collect()
}

fn with_trailing_slash(directory: &Path) -> String {
    directory.join("").to_string_lossy().into_owned()
}
