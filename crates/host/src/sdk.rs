//! Finds the SDK, whose C# compiler builds source files that are run, and the tests.

use crate::framework::assemblies_in;
use crate::version::versioned_folders;
use crate::{Error, MAJOR_VERSION, Search};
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
        search.roots().find_map(Sdk::under).ok_or(Error::SdkMissing)
    }

    fn under(root: PathBuf) -> Option<Sdk> {
        let directory = latest_supported(&root.join("sdk"))?;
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

fn latest_supported(parent: &Path) -> Option<PathBuf> {
    let supported = versioned_folders(parent).into_iter().filter(|(version, _)| version.major == MAJOR_VERSION);
    supported.max().map(|(_, folder)| folder)
}
