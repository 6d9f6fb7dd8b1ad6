//! Resolves applications against made-up installations.

use cilica_host::{App, Component, Error, Options, Package, Sdk, Search};
use std::fs;
use std::path::PathBuf;

struct Machine {
    root: PathBuf,
    search: Search,
    options: Options,
    _guard: tempfile::TempDir,
}

impl Machine {
    /// Has `app/app.dll`, and `DOTNET_ROOT` set to the empty `dotnet`.
    fn new() -> Machine {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        let search =
            Search { dotnet_root: Some(root.join("dotnet")), home: Some(root.join("home")), ..Search::default() };
        let machine = Machine { root, search, options: Options::default(), _guard: guard };
        machine.write("app/app.dll", "");
        machine
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn install(&self, root: &str, version: &str) -> PathBuf {
        let directory = format!("{root}/shared/Microsoft.NETCore.App/{version}");
        self.write(&format!("{directory}/System.Private.CoreLib.dll"), "");
        self.write(&format!("{directory}/System.Text.Json.dll"), "");
        self.write(&format!("{directory}/Microsoft.NETCore.App.deps.json"), &dependencies(&json_library("10.0.0.0")));
        self.root.join(directory)
    }

    fn configure(&self, version: &str, more: &str) {
        let framework = format!(r#""framework": {{ "name": "Microsoft.NETCore.App", "version": "{version}" }}"#);
        self.write("app/app.runtimeconfig.json", &format!(r#"{{ "runtimeOptions": {{ {framework} {more} }} }}"#));
    }

    fn resolve(&self) -> Result<App, Error> {
        App::resolve_with(&self.root.join("app/app.dll"), &self.search, &self.options)
    }

    fn bound(&self, name: &str) -> Option<PathBuf> {
        self.resolve().unwrap().assemblies.into_iter().find(|assembly| assembly.name == name).map(|found| found.path)
    }

    fn assert_fails(&self, exit_code: u8, mentions: &str) {
        let error = self.resolve().unwrap_err();
        assert_eq!(error.exit_code(), exit_code, "{error}");
        assert!(error.to_string().contains(mentions), "{error}");
    }
}

fn dependencies(libraries: &str) -> String {
    format!(r#"{{ "runtimeTarget": {{ "name": "net" }}, "targets": {{ "net": {{ {libraries} }} }} }}"#)
}

fn json_library(version: &str) -> String {
    format!(r#""Json/1": {{ "runtime": {{ "lib/System.Text.Json.dll": {{ "assemblyVersion": "{version}" }} }} }}"#)
}

#[test]
fn searches_the_root_then_the_path_then_the_setup_folder() {
    let mut machine = Machine::new();
    machine.install("dotnet", "9.0.4");
    machine.assert_fails(150, "9.0.4");

    let ours = machine.search.setup_prefix(Package::Runtime).unwrap().join(Package::DOTNET_ROOT);
    let expected = machine.install(ours.to_str().unwrap(), "10.0.3");
    assert_eq!(machine.resolve().unwrap().framework.directory, expected);

    let expected = machine.install("linked", "10.0.2");
    machine.write("linked/dotnet", "");
    std::os::unix::fs::symlink("linked/dotnet", machine.root.join("command")).unwrap();
    std::os::unix::fs::symlink("../command", machine.root.join("app/dotnet")).unwrap();
    machine.search.path = Some(machine.root.join("app").into());
    assert_eq!(machine.resolve().unwrap().framework.directory, expected);

    let expected = machine.install("dotnet", "10.0.1");
    assert_eq!(machine.resolve().unwrap().framework.directory, expected);
}

#[test]
fn passes_the_properties_of_the_stock_host() {
    let machine = Machine::new();
    let framework = machine.install("dotnet", "10.0.12");
    machine.configure("10.0.0", r#", "configProperties": { "flag": true, "size": 12, "text": "x" }"#);
    let app = machine.resolve().unwrap();
    let directory = format!("{}/app/", machine.root.display());
    assert_eq!(app.property("APP_CONTEXT_BASE_DIRECTORY").unwrap(), directory);
    assert_eq!(
        app.property("NATIVE_DLL_SEARCH_DIRECTORIES").unwrap(),
        format!("{directory}:{}/:", framework.display())
    );
    assert_eq!(app.property("TRUSTED_PLATFORM_ASSEMBLIES").unwrap().split(':').count(), 3);
    assert_eq!(["flag", "size", "text"].map(|name| app.property(name).unwrap()), ["true", "12", "x"]);
}

#[test]
fn an_older_application_must_agree_to_roll_forward() {
    let mut machine = Machine::new();
    machine.install("dotnet", "8.0.1");
    machine.install("dotnet", "10.0.12");
    machine.configure("8.0.0", "");
    machine.assert_fails(150, "app.runtimeconfig.json asks for Microsoft.NETCore.App 8.0.0");
    machine.search.roll_forward = Some("Major".to_owned());
    assert_eq!(machine.resolve().unwrap().framework.version.to_string(), "10.0.12");
}

#[test]
fn dependencies_replace_the_folder_listing() {
    let machine = Machine::new();
    machine.install("dotnet", "10.0.12");
    machine.write("app/Stray.dll", "");
    assert!(machine.bound("Stray").is_some());

    let library = r#""Lib/1": { "runtime": { "lib/net10.0/Lib.dll": {} }, "runtimeTargets": {
        "runtimes/win/Lib.dll": { "rid": "win", "assetType": "runtime" },
        "runtimes/unix/Lib.dll": { "rid": "unix", "assetType": "runtime" },
        "runtimes/linux/native/liblib.so": { "rid": "linux", "assetType": "native" } } }"#;
    machine.write("app/app.deps.json", &dependencies(library));
    assert_eq!(machine.bound("Stray"), None);
    assert_eq!(machine.bound("Lib").unwrap(), machine.root.join("app/runtimes/unix/Lib.dll"));
    assert_eq!(machine.resolve().unwrap().native_directories[0], machine.root.join("app/runtimes/linux/native"));
}

#[test]
fn the_higher_version_of_an_assembly_wins() {
    let machine = Machine::new();
    let framework = machine.install("dotnet", "10.0.12");
    for (version, winner) in [("9.0.0.0", framework), ("11.0.0.0", machine.root.join("app"))] {
        machine.write("app/app.deps.json", &dependencies(&json_library(version)));
        assert_eq!(machine.bound("System.Text.Json").unwrap(), winner.join("System.Text.Json.dll"));
    }
}

#[test]
fn bad_input_names_the_file() {
    let machine = Machine::new();
    fs::remove_file(machine.install("dotnet", "10.0.12").join("System.Private.CoreLib.dll")).unwrap();
    machine.assert_fails(135, "System.Private.CoreLib.dll");
    machine.write("app/app.deps.json", "{");
    machine.assert_fails(139, "app.deps.json");
    machine.configure("ten", "");
    machine.assert_fails(150, "app.runtimeconfig.json: `ten` is not a version");
    fs::remove_file(machine.root.join("app/app.dll")).unwrap();
    machine.assert_fails(1, "app.dll: No such file");
}

#[test]
fn an_sdk_needs_its_compiler_and_reference_assemblies() {
    let machine = Machine::new();
    machine.write("dotnet/sdk/10.0.401/Roslyn/bincore/csc.dll", "");
    machine.write("dotnet/sdk/11.0.100/Roslyn/bincore/csc.dll", "");
    assert!(Sdk::find_with(&machine.search).is_err());
    machine.write("dotnet/packs/Microsoft.NETCore.App.Ref/10.0.12/ref/net10.0/System.Runtime.dll", "");
    assert!(Sdk::find_with(&machine.search).unwrap().directory.ends_with("10.0.401"));
}

#[test]
fn options_override_the_files() {
    let mut machine = Machine::new();
    let (old, _) = (machine.install("dotnet", "10.0.1"), machine.install("dotnet", "10.0.12"));
    machine.configure("8.0.0", "");
    machine.options.roll_forward = Some("sideways".to_owned());
    machine.assert_fails(129, "--roll-forward: `sideways`");
    machine.options.roll_forward = None;
    machine.options.framework_version = Some("10.0.1".to_owned());
    assert_eq!(machine.resolve().unwrap().framework.directory, old);

    machine.options.dependencies_file = Some(machine.root.join("other.json"));
    machine.assert_fails(129, "other.json");
    let library = r#""Lib/1.0": { "runtime": { "lib/Lib.dll": {} }, "resources": { "lib/de/Lib.resources.dll": { "locale": "de" } } }"#;
    machine.write("other.json", &dependencies(library));
    machine.write("packages/Lib/1.0/lib/Lib.dll", "");
    machine.write("packages/Lib/1.0/lib/de/Lib.resources.dll", "");
    machine.options.probing_paths.push(machine.root.join("packages"));
    let package = machine.root.join("packages/Lib/1.0/lib");
    assert_eq!(machine.bound("Lib").unwrap(), package.join("Lib.dll"));
    assert_eq!(
        machine.resolve().unwrap().property("PLATFORM_RESOURCE_ROOTS").unwrap(),
        format!("{}/:", package.display())
    );
}

#[test]
fn a_framework_brings_its_own_demands() {
    let machine = Machine::new();
    machine.install("dotnet", "10.0.1");
    machine.configure("10.0.0", r#", "frameworks": [{ "name": "Web", "version": "10.0.0" }]"#);
    machine.assert_fails(150, "asks for Web 10.0.0");
    machine.write("dotnet/shared/Web/10.0.5/Server.dll", "");
    let demand = r#"{ "runtimeOptions": { "framework": { "name": "Microsoft.NETCore.App", "version": "10.0.5" } } }"#;
    machine.write("dotnet/shared/Web/10.0.5/Web.runtimeconfig.json", demand);
    machine.assert_fails(150, "Web.runtimeconfig.json asks for Microsoft.NETCore.App 10.0.5");
    machine.install("dotnet", "10.0.5");
    assert!(machine.bound("Server").is_some() && machine.bound("System.Text.Json").is_some());
}

#[test]
fn a_self_contained_application_needs_no_installation() {
    let machine = Machine::new();
    machine.write("app/System.Private.CoreLib.dll", "");
    let config =
        r#"{ "runtimeOptions": { "includedFrameworks": [{ "name": "Microsoft.NETCore.App", "version": "10.0.3" }] } }"#;
    machine.write("app/app.runtimeconfig.json", config);
    assert_eq!(machine.resolve().unwrap().core_library, machine.root.join("app/System.Private.CoreLib.dll"));
    machine.write("app/app.runtimeconfig.json", &config.replace("10.0.3", "8.0.3"));
    machine.assert_fails(147, "includes .NET 8.0.3");
}

#[test]
fn a_component_lists_only_its_own_files() {
    let machine = Machine::new();
    machine.write("app/app.deps.json", &dependencies(&json_library("1.0.0.0")));
    let component = Component::resolve(&machine.root.join("app/app.dll")).unwrap();
    assert_eq!(component.assemblies, format!("{}/app/System.Text.Json.dll", machine.root.display()));
}

#[test]
fn takes_and_refuses_what_the_stock_host_does() {
    let machine = Machine::new();
    let (older, newer) = (machine.install("dotnet", "10.0.2"), machine.install("dotnet", "10.0.5"));
    machine.configure("10.0.1", r#", "applyPatches": false"#);
    assert_eq!(machine.resolve().unwrap().framework.directory, older);
    machine.configure("10.0.1", r#", "applyPatches": false, "rollForwardOnNoCandidateFx": 0"#);
    machine.assert_fails(150, "10.0.1");
    machine.configure("10.0.1", r#", "applyPatches": true, "rollForward": "Major""#);
    machine.assert_fails(147, "excludes");
    machine.configure("10.0.1", r#", "frameworks": [{ "name": "Microsoft.NETCore.App", "version": "10.0.0" }]"#);
    machine.assert_fails(147, "twice");
    machine.configure("10.0", "");
    machine.assert_fails(150, "`10.0`");
    machine.write("app/app.runtimeconfig.json", r#"{ "runtimeOptions": {} }"#);
    machine.assert_fails(131, "no `framework`");

    machine.configure("10.0.1", r#", "configProperties": { "A": 1 } } } and some stray text {"#);
    machine
        .write("app/app.runtimeconfig.dev.json", r#"{ "runtimeOptions": { "configProperties": { "A": 2, "B": 3 } } }"#);
    let app = machine.resolve().unwrap();
    assert_eq!((&app.framework.directory, app.property("A"), app.property("B")), (&newer, Some("1"), Some("3")));
}
