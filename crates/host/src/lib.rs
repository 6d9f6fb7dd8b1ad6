//! Finds .NET 10 and turns an application's `runtimeconfig.json` and `deps.json` into paths and properties.
//!
//! This crate knows nothing of the virtual machine and never opens an assembly. It is on the start-up path, so it
//! reads a few directories and the application's two small files, and nothing else.
//!
//! [`App::resolve`] prepares a run, and [`Component::resolve`] a plug-in. [`Framework::find`] gives the class library
//! alone, and [`Sdk::find`] the compilers.

#![forbid(unsafe_code)]

mod app;
mod component;
mod dependencies;
mod error;
mod framework;
mod global_json;
mod json;
mod overlay;
mod runtime_config;
mod sdk;
mod search;
mod version;

pub use app::{App, Options};
pub use component::Component;
pub use error::Error;
pub use framework::{Assembly, Framework};
pub use overlay::make_overlay;
pub use sdk::Sdk;
pub use search::{Package, Search};
pub use version::Version;

/// The one major version of the class library whose private contract with the runtime cilica implements.
pub const MAJOR_VERSION: u32 = 10;

/// The platform's name in `deps.json` files and in `RuntimeInformation.RuntimeIdentifier`.
pub const RUNTIME_IDENTIFIER: &str = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" };

/// The properties that list the assemblies which bind by name, and the folders of native libraries.
pub const ASSEMBLIES: &str = "TRUSTED_PLATFORM_ASSEMBLIES";
pub const NATIVE_DIRECTORIES: &str = "NATIVE_DLL_SEARCH_DIRECTORIES";

/// What `dotnet` needs beside a program that uses only the class library.
pub const DEFAULT_RUNTIME_CONFIG: &str =
    r#"{"runtimeOptions":{"tfm":"net10.0","framework":{"name":"Microsoft.NETCore.App","version":"10.0.0"}}}"#;
