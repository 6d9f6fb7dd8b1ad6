//! Makes an installation of .NET that has cilica in the stock runtime's place, and shares the rest with another.
//!
//! .NET's host follows symbolic links to find the runtime beside a file, and would then start the stock one without a
//! word. So the files that it starts from are hard links or copies.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::framework::BASE_FRAMEWORK;
use crate::{Error, MAJOR_VERSION};

const RUNTIME: &str = "libcoreclr.so";
/// The stock runtime's other parts, which nothing may load.
const LEFT_OUT: [&str; 7] = [
    "createdump",
    "libclrgc.so",
    "libclrgcexp.so",
    "libclrjit.so",
    "libcoreclrtraceptprovider.so",
    "libmscordaccore.so",
    "libmscordbi.so",
];
/// Marks a folder that may be made anew.
const MARKER: &str = ".cilica-overlay";

/// Makes `folder` from the installation at `root`, with `library` as its runtime. An earlier overlay there is replaced,
/// and anything else but an empty folder is refused.
pub fn make_overlay(root: &Path, library: &Path, folder: &Path) -> Result<(), Error> {
    let absolute = std::path::absolute(folder).map_err(failed(folder))?;
    let folder = &absolute.canonicalize().unwrap_or(absolute);
    let root = &root.canonicalize().map_err(failed(root))?;
    let is_vacant = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    if root.starts_with(folder) || folder.starts_with(root) {
        return Err(failed(folder)(io::Error::other(format!("it overlaps the installation in {}", root.display()))));
    }
    if !is_vacant && !folder.join(MARKER).exists() {
        return Err(failed(folder)(io::Error::other("it is neither empty nor an overlay")));
    }
    // Linking a file changes its stamp, which sets back every cache of code that rests on it.
    fs::File::open(library).map_err(failed(library))?;
    let unfinished = folder.with_added_extension(std::process::id().to_string());
    let overlay = Overlay { root, library, folder: &unfinished };
    let replace = || {
        let removed = if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) };
        removed.and_then(|()| fs::rename(&unfinished, folder)).map_err(failed(folder))
    };
    overlay.fill().and_then(|()| replace()).inspect_err(|_| _ = fs::remove_dir_all(&unfinished))
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Overlay { path: path.to_owned(), cause }
}

struct Overlay<'a> {
    root: &'a Path,
    library: &'a Path,
    folder: &'a Path,
}

impl Overlay<'_> {
    fn fill(&self) -> Result<(), Error> {
        self.add_folder(Path::new(""))?;
        fs::write(self.folder.join(MARKER), "").map_err(failed(self.folder))
    }

    /// The path is from the root, here and below.
    fn add_folder(&self, path: &Path) -> Result<(), Error> {
        let (from, to) = (self.root.join(path), self.folder.join(path));
        fs::create_dir_all(&to).map_err(failed(&to))?;
        for entry in fs::read_dir(&from).map_err(failed(&from))? {
            self.add(path.join(entry.map_err(failed(&from))?.file_name()))?;
        }
        Ok(())
    }

    fn add(&self, path: PathBuf) -> Result<(), Error> {
        let (from, to) = (self.root.join(&path), self.folder.join(&path));
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let is_other_major = |version: &str| !version.starts_with(&format!("{MAJOR_VERSION}."));
        let result = match parts[..] {
            ["shared" | "sdk", .., name] if LEFT_OUT.contains(&name) => Ok(()),
            ["shared", _, version] | ["sdk", version] if is_other_major(version) => Ok(()),
            ["shared", BASE_FRAMEWORK, _, RUNTIME] => {
                return fs::copy(self.library, &to).map(drop).map_err(failed(self.library));
            }
            ["host" | "sdk" | "shared", ..] if from.is_dir() => return self.add_folder(&path),
            ["dotnet" | "host" | "sdk" | "shared", ..] => link_or_copy(&from, &to),
            _ => symlink(&from, &to),
        };
        result.map_err(failed(&from))
    }
}

fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from.canonicalize()?, to).or_else(|_| fs::copy(from, to).map(drop))
}
