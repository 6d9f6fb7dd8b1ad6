//! Reads `NAME.deps.json`: the assemblies, native libraries and resources that an application brings along.
//!
//! Only files in the application's folder are found, which is where `dotnet build` and `dotnet publish` put them.
//! A listed file is not looked for here: a missing one is an exception when code first needs it.

use crate::framework::{Assembly, assemblies_in};
use crate::{Error, RUNTIME_IDENTIFIER, json};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The platforms whose assets run here, most specific first.
const PLATFORMS: [&str; 4] = [RUNTIME_IDENTIFIER, "linux", "unix", "any"];

#[derive(Default)]
pub(crate) struct Dependencies {
    pub assemblies: Vec<LocalAssembly>,
    pub native_directories: Vec<PathBuf>,
    pub has_resources: bool,
}

pub(crate) struct LocalAssembly {
    pub assembly: Assembly,
    pub version: AssetVersion,
}

/// The assembly version, then the file version. An unknown one is the lowest.
pub(crate) type AssetVersion = [Vec<u32>; 2];

impl Dependencies {
    /// An application without the file brings everything in its folder.
    pub fn read(path: &Path, directory: &Path) -> Result<Dependencies, Error> {
        let Some(libraries) = read_libraries(path)? else {
            let local = |assembly| LocalAssembly { assembly, version: AssetVersion::default() };
            let assemblies = assemblies_in(directory)?.into_iter().map(local).collect();
            return Ok(Dependencies {
                assemblies,
                native_directories: vec![directory.to_owned()],
                has_resources: true,
            });
        };
        let mut dependencies = Dependencies::default();
        for (_, library) in json::members(&libraries) {
            for (path, asset) in assets(library, "runtime", directory) {
                let local = |assembly| LocalAssembly { assembly, version: asset_version(asset) };
                dependencies.assemblies.extend(Assembly::at(path).map(local));
            }
            for (mut folder, _) in assets(library, "native", directory) {
                if folder.pop() && !dependencies.native_directories.contains(&folder) {
                    dependencies.native_directories.push(folder);
                }
            }
            dependencies.has_resources |= library.get("resources").is_some();
        }
        Ok(dependencies)
    }
}

/// The version that the `deps.json` at `path` gives for one of its assemblies.
pub(crate) fn listed_version(path: &Path, assembly: &str) -> Result<AssetVersion, Error> {
    let libraries = read_libraries(path)?.unwrap_or_default();
    let mut assets = json::members(&libraries).flat_map(|(_, library)| json::members(&library["runtime"]));
    let found = assets.find(|(file, _)| Path::new(file).file_stem().is_some_and(|stem| stem == assembly));
    Ok(found.map(|(_, asset)| asset_version(asset)).unwrap_or_default())
}

fn read_libraries(path: &Path) -> Result<Option<Value>, Error> {
    let libraries = |mut document: Value| {
        let target = &document["runtimeTarget"];
        let name = target.as_str().or(target["name"].as_str()).ok_or("it names no `runtimeTarget`")?.to_owned();
        let libraries = document.get_mut("targets").and_then(|targets| targets.get_mut(&name));
        libraries.map(Value::take).ok_or_else(|| format!("`targets` lacks `{name}`"))
    };
    let result = json::read(path).and_then(|document| document.map(libraries).transpose());
    result.map_err(|cause| Error::Dependencies { path: path.to_owned(), cause })
}

/// A library's assets of one kind. Those for the best-matching platform replace the portable ones, and keep their
/// subfolder; portable ones lie directly in the application's folder.
fn assets<'a>(library: &'a Value, kind: &str, directory: &Path) -> Vec<(PathBuf, &'a Value)> {
    let is_real = |(file, _): &(&String, &Value)| !file.ends_with("_._");
    for platform in PLATFORMS {
        let mut specific = json::members(&library["runtimeTargets"])
            .filter(|(_, asset)| asset["assetType"] == kind && asset["rid"] == platform)
            .peekable();
        if specific.peek().is_some() {
            return specific.filter(is_real).map(|(file, asset)| (directory.join(file), asset)).collect();
        }
    }
    let portable = json::members(&library[kind]).filter(is_real);
    portable.filter_map(|(file, asset)| Some((directory.join(Path::new(file).file_name()?), asset))).collect()
}

fn asset_version(asset: &Value) -> AssetVersion {
    let numbers = |text: &str| text.split('.').map_while(|number| number.parse().ok()).collect();
    ["assemblyVersion", "fileVersion"].map(|key| asset[key].as_str().map(numbers).unwrap_or_default())
}
