//! Why an application cannot be started, with the exit codes of the stock host.

use crate::{MAJOR_VERSION, Version};
use std::path::PathBuf;
use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    /// The application's main assembly cannot be opened.
    App {
        path: PathBuf,
        cause: io::Error,
    },
    RuntimeConfig {
        path: PathBuf,
        cause: String,
    },
    Dependencies {
        path: PathBuf,
        cause: String,
    },
    /// A directory that holds assemblies cannot be listed.
    Directory {
        path: PathBuf,
        cause: io::Error,
    },
    /// No installation has a framework that both the application and cilica accept.
    FrameworkMissing {
        name: String,
        /// The version asked for, and the file that asks.
        requested: Option<(Version, PathBuf)>,
        /// The folders of the versions that were passed over.
        rejected: Vec<PathBuf>,
    },
    /// An option, an environment variable or a file has a value that cannot be used.
    Setting {
        source: String,
        cause: String,
        exit_code: u8,
    },
    CoreLibraryMissing {
        path: PathBuf,
    },
    /// A file of an overlay, or the one that it comes from.
    Overlay {
        path: PathBuf,
        cause: io::Error,
    },
    SdkMissing,
    /// No installed SDK suits this `global.json`.
    SdkRefused {
        path: PathBuf,
        requested: Version,
    },
}

pub(crate) const BAD_ARGUMENT: u8 = 129;
pub(crate) const NO_FRAMEWORK_NAMED: u8 = 131;
pub(crate) const BAD_CONFIG: u8 = 147;
pub(crate) const NO_SUCH_FRAMEWORK: u8 = 150;
pub(crate) const RESERVED_PROPERTY: u8 = 161;

impl Error {
    pub(crate) fn setting(source: impl fmt::Display, cause: impl Into<String>, exit_code: u8) -> Self {
        Error::Setting { source: source.to_string(), cause: cause.into(), exit_code }
    }

    /// The low byte of the status with which the stock host ends in the same case.
    pub fn exit_code(&self) -> u8 {
        match self {
            Error::App { .. } | Error::Overlay { .. } => 1,
            Error::Setting { exit_code, .. } => *exit_code,
            Error::CoreLibraryMissing { .. } => 135,
            Error::Dependencies { .. } => 139,
            Error::Directory { .. } => 140,
            Error::RuntimeConfig { .. } => BAD_CONFIG,
            Error::FrameworkMissing { .. } => NO_SUCH_FRAMEWORK,
            Error::SdkMissing | Error::SdkRefused { .. } => 155,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::App { path, cause } => write!(f, "cannot open {}: {cause}", path.display()),
            Error::RuntimeConfig { path, cause } | Error::Dependencies { path, cause } => {
                write!(f, "cannot use {}: {cause}", path.display())
            }
            Error::Overlay { path, cause } => write!(f, "cannot make the overlay: {}: {cause}", path.display()),
            Error::Directory { path, cause } => write!(f, "cannot list {}: {cause}", path.display()),
            Error::FrameworkMissing { name, requested, rejected } => {
                match requested {
                    Some((version, path)) => {
                        write!(f, "{} asks for {name} {version}, and no suitable version is installed", path.display())?
                    }
                    None => write!(f, "{name} {MAJOR_VERSION} is not installed")?,
                }
                rejected.iter().try_for_each(|folder| write!(f, "\n  passed over: {}", folder.display()))?;
                write!(f, "\ncilica runs on the .NET {MAJOR_VERSION} class library only. ")?;
                if requested.as_ref().is_some_and(|(version, _)| version.major < MAJOR_VERSION) {
                    write!(
                        f,
                        "To run an older program on it, pass --roll-forward Major or set DOTNET_ROLL_FORWARD=Major."
                    )
                } else {
                    write!(f, "Point DOTNET_ROOT at an installation, or run `cilica setup`.")
                }
            }
            Error::Setting { source, cause, .. } => write!(f, "{source}: {cause}"),
            Error::CoreLibraryMissing { path } => write!(f, "the class library lacks {}", path.display()),
            Error::SdkRefused { path, requested } => write!(
                f,
                "{} asks for SDK {requested}, and no installed .NET {MAJOR_VERSION} SDK suits its `rollForward`",
                path.display()
            ),
            Error::SdkMissing => write!(
                f,
                "no .NET {MAJOR_VERSION} SDK is installed. Point DOTNET_ROOT at one, or run `cilica setup --sdk`."
            ),
        }
    }
}

impl std::error::Error for Error {}
