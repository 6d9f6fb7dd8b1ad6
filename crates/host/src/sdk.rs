//! Finds the SDK, whose C# compiler builds the tests, the examples and the benchmarks.

use crate::version::versioned_folders;
use crate::{Error, MAJOR_VERSION, Search};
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
}

fn latest_supported(parent: &Path) -> Option<PathBuf> {
    let supported = versioned_folders(parent).into_iter().filter(|(version, _)| version.major == MAJOR_VERSION);
    supported.max().map(|(_, folder)| folder)
}
