//! Where installations of .NET are looked for, and where `cilica setup` puts its own.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/share/dotnet", "/usr/lib/dotnet", "/usr/lib64/dotnet", "/usr/local/share/dotnet", "/opt/dotnet"];

/// The file in which installers record the system's installation.
const REGISTRATION: &str = "/etc/dotnet/install_location";

/// What `cilica setup` can install. Each has its own folder, so that one rename completes an installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Package {
    Runtime,
    Sdk,
}

impl Package {
    /// The root of .NET within a conda prefix.
    pub const DOTNET_ROOT: &str = "lib/dotnet";
}

/// What the host takes from the environment: above all, where to look for an installation.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub dotnet_root: Option<PathBuf>,
    /// The value of `PATH`.
    pub path: Option<OsString>,
    pub home: Option<PathBuf>,
    /// The value of `XDG_DATA_HOME`.
    pub data_home: Option<PathBuf>,
    /// Whether the machine-wide install folders are searched.
    pub system_folders: bool,
    /// The value of `DOTNET_ROLL_FORWARD`, which overrides the application's own policy.
    pub roll_forward: Option<String>,
    /// The value of `DOTNET_ROLL_FORWARD_ON_NO_CANDIDATE_FX`, for an application with no policy of its own.
    pub numbered_roll_forward: Option<u64>,
    /// The value of `DOTNET_STARTUP_HOOKS`.
    pub startup_hooks: Option<String>,
}

impl Search {
    pub fn from_environment() -> Search {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        Search {
            dotnet_root: variable("DOTNET_ROOT").map(PathBuf::from),
            path: variable("PATH"),
            home: variable("HOME").map(PathBuf::from),
            data_home: variable("XDG_DATA_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute()),
            system_folders: true,
            roll_forward: text("DOTNET_ROLL_FORWARD"),
            numbered_roll_forward: text("DOTNET_ROLL_FORWARD_ON_NO_CANDIDATE_FX").and_then(|text| text.parse().ok()),
            startup_hooks: text("DOTNET_STARTUP_HOOKS"),
        }
    }

    /// The conda prefix that `cilica setup` fills for `package`; `None` if the user has no home.
    pub fn setup_prefix(&self, package: Package) -> Option<PathBuf> {
        let data = self.data_home.clone().or_else(|| Some(self.home.as_ref()?.join(".local/share")))?;
        Some(data.join("cilica").join(match package {
            Package::Runtime => "runtime",
            Package::Sdk => "sdk",
        }))
    }

    /// Every installation, once and best first.
    pub(crate) fn distinct_roots(&self) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for root in self.roots().filter_map(|root| root.canonicalize().ok()) {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        roots
    }

    /// The possible roots of an installation, best first. The disk is touched only as far as the caller reads.
    pub(crate) fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let explicit = self.dotnet_root.iter().filter_map(|root| std::path::absolute(root).ok());
        let on_path = self.path.iter().flat_map(env::split_paths).filter_map(|folder| root_of_command(&folder));
        let system = self.system_folders.then_some(()).into_iter().flat_map(|()| {
            let registered = std::fs::read_to_string(REGISTRATION).ok().map(|text| PathBuf::from(text.trim()));
            registered.into_iter().chain(SYSTEM_FOLDERS.map(PathBuf::from))
        });
        let user = self.home.iter().map(|home| home.join(".dotnet"));
        let ours = [Package::Sdk, Package::Runtime].into_iter().filter_map(|package| self.setup_prefix(package));
        explicit.chain(on_path).chain(system).chain(user).chain(ours.map(|prefix| prefix.join(Package::DOTNET_ROOT)))
    }
}

/// The `dotnet` command sits in its installation's root, and is usually reached through links.
fn root_of_command(folder: &Path) -> Option<PathBuf> {
    let command = folder.join("dotnet");
    let mut root = command.is_file().then(|| command.canonicalize().ok())??;
    root.pop().then_some(root)
}
