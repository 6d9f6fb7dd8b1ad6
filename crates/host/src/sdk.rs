//! Finds the SDK, which has the compilers and the program behind `cilica build`.

use crate::framework::assemblies_in;
use crate::global_json::SdkRequest;
use crate::version::versioned_folders;
use crate::{Error, MAJOR_VERSION, Search, Version};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Sdk {
    /// The installation's root, as `DOTNET_ROOT` would name it.
    pub root: PathBuf,
    /// `sdk/VERSION` under the root.
    pub directory: PathBuf,
    /// Holds the reference assemblies that programs compile against.
    pub references: PathBuf,
}

impl Sdk {
    pub fn find() -> Result<Sdk, Error> {
        Sdk::find_with(&Search::from_environment())
    }

    pub fn find_with(search: &Search) -> Result<Sdk, Error> {
        let latest = |root: PathBuf| Sdk::at(latest_supported(&root.join("sdk"))?, root);
        search.roots().find_map(latest).ok_or(Error::SdkMissing)
    }

    /// The SDK for the projects in `folder`, where a `global.json` may have a say.
    pub fn for_folder(search: &Search, folder: &Path) -> Result<Sdk, Error> {
        let Some(request) = SdkRequest::of(folder) else { return Sdk::find_with(search) };
        let best = |root: PathBuf| {
            let ranked = supported(&root.join("sdk")).filter_map(|(version, sdk)| Some((request.rank(&version)?, sdk)));
            Sdk::at(ranked.max()?.1, root)
        };
        search.roots().find_map(best).ok_or(Error::SdkRefused { path: request.file, requested: request.version })
    }

    /// The version and folder of each SDK that cilica can run.
    pub fn installed(search: &Search) -> Vec<(Version, PathBuf)> {
        let mut all: Vec<_> = search.distinct_roots().iter().flat_map(|root| supported(&root.join("sdk"))).collect();
        all.sort();
        all
    }

    fn at(directory: PathBuf, root: PathBuf) -> Option<Sdk> {
        let pack = latest_supported(&root.join("packs/Microsoft.NETCore.App.Ref"))?;
        let sdk = Sdk { root, directory, references: pack.join(format!("ref/net{MAJOR_VERSION}.0")) };
        (sdk.csharp_compiler().is_file() && sdk.references.is_dir()).then_some(sdk)
    }

    /// The stock host, which runs the compiler.
    pub fn dotnet(&self) -> PathBuf {
        self.root.join("dotnet")
    }

    pub fn csharp_compiler(&self) -> PathBuf {
        self.directory.join("Roslyn/bincore/csc.dll")
    }

    pub fn reference_assemblies(&self) -> Result<Vec<PathBuf>, Error> {
        let mut references: Vec<PathBuf> =
            assemblies_in(&self.references)?.into_iter().map(|found| found.path).collect();
        references.sort();
        Ok(references)
    }

    /// The C# compiler's arguments for building `output` against the class library and `libraries`.
    /// Sources and further options may follow.
    pub fn csharp_arguments(&self, output: &Path, libraries: &[PathBuf]) -> Result<Vec<OsString>, Error> {
        let references = self.reference_assemblies()?;
        let mut arguments = Vec::from(["-nologo", "-noconfig", "-nostdlib", "-unsafe"].map(OsString::from));
        arguments.extend(references.iter().chain(libraries).map(|path| path_option("-r:", path)));
        arguments.push(path_option("-out:", output));
        Ok(arguments)
    }
}

/// The quotes keep the compiler from splitting the path at commas and semicolons.
fn path_option(option: &str, path: &Path) -> OsString {
    [option.as_ref(), "\"".as_ref(), path.as_os_str(), "\"".as_ref()].into_iter().collect()
}

fn supported(parent: &Path) -> impl Iterator<Item = (Version, PathBuf)> + use<> {
    versioned_folders(parent).into_iter().filter(|(version, _)| version.major == MAJOR_VERSION)
}

fn latest_supported(parent: &Path) -> Option<PathBuf> {
    supported(parent).max().map(|(_, folder)| folder)
}
