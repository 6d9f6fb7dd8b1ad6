//! Reads `NAME.deps.json`: the assemblies, native libraries and resources that an application brings along.
//!
//! A listed file that is nowhere to be found is no error here, but an exception when code first needs it.

use crate::framework::{Assembly, assemblies_in};
use crate::{Error, RUNTIME_IDENTIFIER, json};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The platforms whose assets run here, most specific first.
const PLATFORMS: [&str; 5] =
    [RUNTIME_IDENTIFIER, "linux", if cfg!(target_arch = "aarch64") { "unix-arm64" } else { "unix-x64" }, "unix", "any"];

#[derive(Default)]
pub(crate) struct Dependencies {
    pub assemblies: Vec<LocalAssembly>,
    pub native_directories: Vec<PathBuf>,
    /// Each holds a folder of satellite assemblies for each culture.
    pub resource_roots: Vec<PathBuf>,
}

pub(crate) struct LocalAssembly {
    pub assembly: Assembly,
    pub version: AssetVersion,
}

/// The assembly version, then the file version. An unknown one is the lowest.
pub(crate) type AssetVersion = [Vec<u32>; 2];

impl Dependencies {
    /// An application without the file brings everything in its folder. `probing_paths` are package folders, laid
    /// out as NuGet's, for what is not in `directory`.
    pub fn read(path: &Path, directory: &Path, probing_paths: &[PathBuf]) -> Result<Dependencies, Error> {
        let Some(manifest) = Manifest::read(path)? else {
            let local = |assembly| LocalAssembly { assembly, version: AssetVersion::default() };
            return Ok(Dependencies {
                assemblies: assemblies_in(directory)?.into_iter().map(local).collect(),
                native_directories: vec![directory.to_owned()],
                resource_roots: vec![directory.to_owned()],
            });
        };
        let mut dependencies = Dependencies::default();
        for (name, library) in manifest.libraries() {
            let package = manifest.document["libraries"][name]["path"].as_str().unwrap_or(name);
            let locate = |asset: &Asset| {
                let local = directory.join(&asset.local);
                let mut packaged = probing_paths.iter().map(|root| root.join(package).join(asset.packaged));
                packaged.find(|path| !local.is_file() && path.is_file()).unwrap_or(local)
            };
            for asset in assets(library, "runtime") {
                let local = |assembly| LocalAssembly { assembly, version: asset_version(asset.details) };
                dependencies.assemblies.extend(Assembly::at(locate(&asset)).map(local));
            }
            for asset in assets(library, "native") {
                add_ancestor(&mut dependencies.native_directories, &locate(&asset), 1);
            }
            for asset in assets(library, "resources") {
                add_ancestor(&mut dependencies.resource_roots, &locate(&asset), 2);
            }
        }
        Ok(dependencies)
    }
}

fn add_ancestor(folders: &mut Vec<PathBuf>, file: &Path, levels: usize) {
    let folder = file.ancestors().nth(levels).filter(|folder| folders.iter().all(|known| known != folder));
    folders.extend(folder.map(Path::to_owned));
}

/// A whole `deps.json`.
pub(crate) struct Manifest {
    document: Value,
    target: String,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Option<Manifest>, Error> {
        let manifest = |document: Value| {
            let target = &document["runtimeTarget"];
            let target = target.as_str().or(target["name"].as_str()).ok_or("it names no `runtimeTarget`")?.to_owned();
            Ok(Manifest { document, target })
        };
        let result = json::read(path).and_then(|document| document.map(manifest).transpose());
        result.map_err(|cause| Error::Dependencies { path: path.to_owned(), cause })
    }

    fn libraries(&self) -> impl Iterator<Item = (&String, &Value)> {
        json::members(&self.document["targets"][&self.target])
    }

    pub fn version_of(&self, assembly: &str) -> AssetVersion {
        let mut assets = self.libraries().flat_map(|(_, library)| json::members(&library["runtime"]));
        let found = assets.find(|(file, _)| Path::new(file).file_stem().is_some_and(|stem| stem == assembly));
        found.map(|(_, details)| asset_version(details)).unwrap_or_default()
    }
}

struct Asset<'a> {
    /// Within its package.
    packaged: &'a str,
    /// Within the application's folder.
    local: PathBuf,
    details: &'a Value,
}

/// A library's assets of one kind. Those for the best-matching platform replace the portable ones.
fn assets<'a>(library: &'a Value, kind: &str) -> Vec<Asset<'a>> {
    let for_platform = |platform: &&str| {
        let matches = |(_, details): &(_, &Value)| details["assetType"] == kind && details["rid"] == *platform;
        Some(json::members(&library["runtimeTargets"]).filter(matches).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    let listed = PLATFORMS.iter().find_map(for_platform).unwrap_or_else(|| json::members(&library[kind]).collect());
    let asset = |(packaged, details): (&'a String, &'a Value)| {
        let local = match details["localPath"].as_str() {
            Some(local) => PathBuf::from(local),
            None if details.get("rid").is_some() => PathBuf::from(packaged),
            None => Path::new(details["locale"].as_str().unwrap_or_default()).join(Path::new(packaged).file_name()?),
        };
        Some(Asset { packaged, local, details })
    };
    // NuGet marks an empty folder with a file of this name.
    listed.into_iter().filter(|(file, _)| !file.ends_with("_._")).filter_map(asset).collect()
}

fn asset_version(details: &Value) -> AssetVersion {
    let numbers = |text: &str| text.split('.').map_while(|number| number.parse().ok()).collect();
    ["assemblyVersion", "fileVersion"].map(|key| details[key].as_str().map(numbers).unwrap_or_default())
}
