//! The user's cache folder: where it is, who may write it, and how large it grows.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Flavor;

const PACK: &str = "cilica-code";
const UNFINISHED: &str = "cilica-unfinished";
const LOCK: &str = "cilica.lock";
const DEFAULT_LIMIT_MEGABYTES: u64 = 1024;
/// A pack's time of modification stands for its last use, to within this.
const USE_GRANULE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// In bytes.
    pub limit: u64,
}

pub struct Listed {
    pub path: PathBuf,
    pub size: u64,
    pub last_use: SystemTime,
}

/// The right to replace packs. A forked child shares it, and it ends with the last process that has it.
pub struct Lock(File);

impl Lock {
    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Adds the right to replace this pack, unless another process has it.
    pub fn try_take(&self, pack: &Path) -> bool {
        let byte = xxh3_64_with_seed(pack.file_name().unwrap_or_default().as_bytes(), 0) >> 2;
        self.set(libc::F_OFD_SETLK, byte as i64, 1).is_ok()
    }

    /// Waits until no other process is writing, and keeps them from starting.
    pub fn take_all(&self) -> io::Result<()> {
        self.set(libc::F_OFD_SETLKW, 0, 0)
    }

    fn set(&self, command: i32, start: i64, length: i64) -> io::Result<()> {
        let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
        let range = libc::flock { l_type, l_whence, l_start: start, l_len: length, l_pid: 0 };
        // SAFETY: the call only reads `range`.
        if unsafe { libc::fcntl(self.descriptor(), command, &range) } == 0 {
            Ok(())
        } else {
            Err(io::Error::last_os_error())
        }
    }
}

/// Whether none can write it but this user, `owner` or the superuser.
pub(crate) fn is_private(status: &Metadata, owner: Option<u32>) -> bool {
    // SAFETY: the call has no preconditions.
    let user = unsafe { libc::geteuid() };
    status.mode() & 0o022 == 0 && ([user, 0].contains(&status.uid()) || owner == Some(status.uid()))
}

/// Does not wait, as opening a pipe would.
pub(crate) fn open_regular(path: &Path) -> Option<(File, Metadata)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.metadata().ok().filter(Metadata::is_file).map(|status| (file, status))
}

impl Folder {
    /// Whether `CILICA_CACHE` turns off all stored code.
    pub fn is_turned_off() -> bool {
        std::env::var_os("CILICA_CACHE").is_some_and(|value| value == "off")
    }

    /// `None` if the cache is off, or the user has no home.
    pub fn from_environment() -> Result<Option<Self>, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let megabytes = variable("CILICA_CACHE_LIMIT").map_or(Ok(DEFAULT_LIMIT_MEGABYTES), |text| {
            let number = text.to_str().and_then(|text| text.parse().ok());
            number.ok_or_else(|| format!("CILICA_CACHE_LIMIT: `{}` is not a number of megabytes", text.display()))
        })?;
        let path = match variable("CILICA_CACHE") {
            _ if Self::is_turned_off() => None,
            Some(path) => std::path::absolute(path).ok(),
            None => Self::default_path(),
        };
        Ok(path.map(|path| Self { path, limit: megabytes.saturating_mul(1 << 20) }))
    }

    pub fn default_path() -> Option<PathBuf> {
        let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
        Some(folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?.join("cilica"))
    }

    /// Makes a folder and its parents, for this user alone.
    pub fn create_private(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Fails unless the folder exists and no other user can write it.
    pub fn check(&self) -> io::Result<()> {
        if is_private(&fs::metadata(&self.path)?, None) {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users can write it"))
    }

    /// The pack for `subject`: an application, or a framework's folder.
    pub fn pack_path(&self, label: &str, subject: &Path, flavor: Flavor) -> PathBuf {
        let hash = xxh3_64_with_seed(subject.as_os_str().as_bytes(), flavor.0 as u64);
        self.path.join(format!("{label:.48}-{hash:016x}.{PACK}"))
    }

    /// Makes the folder if need be. The lock holds no rights at first.
    pub fn lock(&self) -> io::Result<Lock> {
        Self::create_private(&self.path)?;
        self.check()?;
        File::options().write(true).create(true).truncate(false).mode(0o600).open(self.path.join(LOCK)).map(Lock)
    }

    /// Keeps a pack from being evicted soon.
    pub fn note_use(pack: &Path) {
        let is_due = |status: Metadata| status.modified().is_ok_and(|time| time + USE_GRANULE < SystemTime::now());
        if fs::metadata(pack).is_ok_and(is_due) {
            let _ = File::open(pack).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }

    /// Replaces a pack of this folder, whose lock is held, and evicts those used longest ago to stay within the limit.
    pub fn publish(&self, pack: &Path, bytes: &[u8]) -> io::Result<()> {
        let fits = bytes.len() as u64 <= self.limit;
        let mut room = self.limit - if fits { bytes.len() as u64 } else { 0 };
        for other in self.list()?.into_iter().filter(|other| other.path != pack || !fits) {
            room = room.checked_sub(other.size).unwrap_or_else(|| {
                let _ = fs::remove_file(&other.path);
                0
            });
        }
        if !fits {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it would exceed CILICA_CACHE_LIMIT"));
        }
        Self::replace(pack, &pack.with_extension(UNFINISHED), bytes, 0o600)
    }

    /// Readers see the old file or the new. Nothing is flushed, since what a crash leaves fails its checksums.
    pub fn replace(path: &Path, unfinished: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
        let _ = fs::remove_file(unfinished);
        let file = File::options().write(true).create_new(true).mode(mode).open(unfinished);
        // The page cache keeps a file in pieces as large as the writes, and a fault maps a whole piece.
        let write = |mut file: File| bytes.chunks(64 << 10).try_for_each(|chunk| file.write_all(chunk));
        let written = file.and_then(write).and_then(|()| fs::rename(unfinished, path));
        written.inspect_err(|_| _ = fs::remove_file(unfinished))
    }

    /// The packs, the last used first. Other files in the folder are not cilica's to touch.
    pub fn list(&self) -> io::Result<Vec<Listed>> {
        let describe = |entry: fs::DirEntry| {
            let path =
                Some(entry.path()).filter(|path| path.extension().is_some_and(|it| it == PACK || it == UNFINISHED));
            let status = entry.metadata().ok()?;
            Some(Listed { path: path?, size: status.len(), last_use: status.modified().ok()? })
        };
        let mut packs: Vec<_> = self.path.read_dir()?.flatten().filter_map(describe).collect();
        packs.sort_by_key(|pack| std::cmp::Reverse(pack.last_use));
        Ok(packs)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn folder(root: &tempfile::TempDir, limit: u64) -> Folder {
        Folder { path: root.path().join("cache"), limit }
    }

    #[test]
    fn the_packs_used_longest_ago_are_evicted() {
        let root = tempfile::tempdir().unwrap();
        let folder = folder(&root, 25);
        folder.lock().unwrap();
        fs::write(folder.path.join("notes"), [0; 100]).unwrap();
        let [used, unused, new] = ["a", "b", "c"].map(|name| folder.pack_path(name, name.as_ref(), Flavor(0)));
        for (pack, day) in [(&used, 1), (&unused, 2)] {
            folder.publish(pack, &[0; 10]).unwrap();
            File::open(pack).unwrap().set_modified(SystemTime::UNIX_EPOCH + USE_GRANULE * 24 * day).unwrap();
        }
        Folder::note_use(&used);
        folder.publish(&new, &[0; 10]).unwrap();
        assert_eq!(
            [&used, &unused, &new, &folder.path.join("notes")].map(|path| path.exists()),
            [true, false, true, true]
        );
        assert!(folder.publish(&unused, &[0; 26]).is_err() && !unused.exists());
    }

    #[test]
    fn a_pack_has_one_writer() {
        let root = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| folder(&root, 0).lock().unwrap());
        assert!(first.try_take("a".as_ref()) && !second.try_take("a".as_ref()) && second.try_take("b".as_ref()));
        drop(first);
        assert!(second.try_take("a".as_ref()));
    }

    #[test]
    fn a_folder_that_others_can_write_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let folder = folder(&root, 0);
        folder.lock().unwrap();
        fs::set_permissions(&folder.path, fs::Permissions::from_mode(0o770)).unwrap();
        assert!(folder.check().is_err() && folder.lock().is_err());
    }
}
