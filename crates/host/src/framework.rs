//! Shared frameworks: choosing an installed version, and listing its assemblies.

use crate::version::{RollForward, versioned_folders};
use crate::{Error, MAJOR_VERSION, Search, Version};
use std::path::{Path, PathBuf};

/// The framework that holds the class library. Every other one builds on it.
pub(crate) const BASE_FRAMEWORK: &str = "Microsoft.NETCore.App";

/// One installed version of a shared framework.
#[derive(Clone, Debug)]
pub struct Framework {
    pub name: String,
    pub version: Version,
    /// Holds the assemblies and the native shims.
    pub directory: PathBuf,
}

/// An assembly that the default load context may bind by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assembly {
    /// The file's name without `.dll`. Binding compares it without regard to case.
    pub name: String,
    pub path: PathBuf,
}

impl Assembly {
    pub(crate) fn at(path: PathBuf) -> Option<Assembly> {
        Some(Assembly { name: path.file_stem()?.to_str()?.to_owned(), path })
    }
}

/// An application's demand for a framework.
pub(crate) struct Request {
    pub name: String,
    /// The lowest version, and the file that asks for it. Without one, the latest will do.
    pub version: Option<(Version, PathBuf)>,
    pub roll_forward: Option<RollForward>,
    pub applies_patches: bool,
}

impl Request {
    pub fn any_class_library() -> Request {
        Request { name: BASE_FRAMEWORK.to_owned(), version: None, roll_forward: None, applies_patches: true }
    }

    /// Takes the first installation that can satisfy the request.
    pub fn resolve(&self, search: &Search) -> Result<Framework, Error> {
        let mut rejected = Vec::new();
        for root in search.roots() {
            let installed = versioned_folders(&root.join("shared").join(&self.name));
            let supported = installed.iter().map(|(version, _)| version).filter(|v| v.major == MAJOR_VERSION);
            let chosen = match &self.version {
                Some((requested, _)) => {
                    self.roll_forward.unwrap_or_default().choose(requested, supported, self.applies_patches)
                }
                None => supported.max(),
            };
            if let Some((version, directory)) = installed.iter().find(|(version, _)| Some(version) == chosen) {
                return Ok(Framework {
                    name: self.name.clone(),
                    version: version.clone(),
                    directory: directory.clone(),
                });
            }
            for (_, directory) in installed {
                if !rejected.contains(&directory) {
                    rejected.push(directory);
                }
            }
        }
        Err(Error::FrameworkMissing { name: self.name.clone(), requested: self.version.clone(), rejected })
    }
}

impl Framework {
    /// The latest .NET 10 class library of the first installation that has one.
    pub fn find() -> Result<Framework, Error> {
        Request::any_class_library().resolve(&Search::from_environment())
    }

    /// Every framework of every installation, whether or not cilica can use it.
    pub fn installed(search: &Search) -> Vec<Framework> {
        let mut installed = Vec::new();
        for root in search.distinct_roots() {
            let start = installed.len();
            for entry in root.join("shared").read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                let framework = |(version, directory)| Framework { name: name.clone(), version, directory };
                installed.extend(versioned_folders(&entry.path()).into_iter().map(framework));
            }
            installed[start..].sort_by(|left, right| (&left.name, &left.version).cmp(&(&right.name, &right.version)));
        }
        installed
    }

    /// The installation, unless the class library is an application's own.
    pub fn root(&self) -> Option<&Path> {
        self.directory.parent().filter(|it| it.ends_with(Path::new("shared").join(BASE_FRAMEWORK)))?.ancestors().nth(2)
    }

    pub fn core_library(&self) -> PathBuf {
        self.directory.join("System.Private.CoreLib.dll")
    }

    /// Lists the folder, which gives what the framework's `deps.json` does in a fraction of the time.
    pub fn assemblies(&self) -> Result<Vec<Assembly>, Error> {
        assemblies_in(&self.directory)
    }

    pub(crate) fn runtime_config_file(&self) -> PathBuf {
        self.directory.join(format!("{}.runtimeconfig.json", self.name))
    }

    pub(crate) fn dependencies_file(&self) -> PathBuf {
        self.directory.join(format!("{}.deps.json", self.name))
    }
}

pub(crate) fn assemblies_in(directory: &Path) -> Result<Vec<Assembly>, Error> {
    let entries = directory.read_dir().map_err(|cause| Error::Directory { path: directory.to_owned(), cause })?;
    let assembly = |entry: std::fs::DirEntry| {
        let mut name = entry.file_name().into_string().ok().filter(|name| name.ends_with(".dll"))?;
        name.truncate(name.len() - ".dll".len());
        Some(Assembly { name, path: entry.path() })
    };
    Ok(entries.flatten().filter_map(assembly).collect())
}
