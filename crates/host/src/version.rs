//! Framework and SDK versions, and the rules by which a request rolls forward to one.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::path::{Path, PathBuf};

/// A semantic version, such as `10.0.12` or `10.0.0-rc.2.25502.107`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    prerelease: Option<String>,
}

impl Version {
    pub fn parse(text: &str) -> Option<Version> {
        let text = text.split_once('+').map_or(text, |(version, _build)| version);
        let (numbers, prerelease) = match text.split_once('-') {
            Some((numbers, prerelease)) => (numbers, Some(prerelease.to_owned())),
            None => (text, None),
        };
        let mut numbers = numbers.split('.').map(|number| number.parse().ok());
        let (major, minor, patch) = (numbers.next()??, numbers.next()??, numbers.next()??);
        numbers.next().is_none().then_some(Version { major, minor, patch, prerelease })
    }

    /// Numeric identifiers sort as numbers and before all others, which is how `Result` sorts.
    fn prerelease_identifiers(&self) -> impl Iterator<Item = Result<u64, &str>> {
        self.prerelease.iter().flat_map(|text| text.split('.')).map(|part| part.parse().map_err(|_| part))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |version: &Self| (version.major, version.minor, version.patch, version.prerelease.is_none());
        key(self).cmp(&key(other)).then_with(|| self.prerelease_identifiers().cmp(other.prerelease_identifiers()))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        self.prerelease.iter().try_for_each(|prerelease| write!(f, "-{prerelease}"))
    }
}

/// The folders in `parent` that are named after a version. A missing `parent` has none.
pub(crate) fn versioned_folders(parent: &Path) -> Vec<(Version, PathBuf)> {
    let entries = parent.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((Version::parse(entry.file_name().to_str()?)?, entry.path()))).collect()
}

/// How far above the requested version an application agrees to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RollForward {
    Disable,
    LatestPatch,
    #[default]
    Minor,
    LatestMinor,
    Major,
    LatestMajor,
}

impl RollForward {
    pub fn parse(text: &str) -> Result<RollForward, String> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "disable" => RollForward::Disable,
            "latestpatch" => RollForward::LatestPatch,
            "minor" => RollForward::Minor,
            "latestminor" => RollForward::LatestMinor,
            "major" => RollForward::Major,
            "latestmajor" => RollForward::LatestMajor,
            _ => {
                let known = "Disable, LatestPatch, Minor, LatestMinor, Major or LatestMajor";
                return Err(format!("`{text}` is not a roll-forward policy: {known}"));
            }
        })
    }

    /// The form that .NET Core 2 used.
    pub fn numbered(number: u64) -> RollForward {
        match number {
            0 => RollForward::LatestPatch,
            1 => RollForward::Minor,
            _ => RollForward::Major,
        }
    }

    fn allows(self, requested: &Version, offered: &Version) -> bool {
        offered >= requested
            && match self {
                RollForward::Disable => offered == requested,
                RollForward::LatestPatch => (offered.major, offered.minor) == (requested.major, requested.minor),
                RollForward::Minor | RollForward::LatestMinor => offered.major == requested.major,
                RollForward::Major | RollForward::LatestMajor => true,
            }
    }

    /// Picks a release over a preview, then the nearest (or latest) minor version, then its latest patch or,
    /// if patches are not applied, its nearest.
    pub fn choose<'a>(
        self,
        requested: &Version,
        offered: impl Iterator<Item = &'a Version>,
        applies_patches: bool,
    ) -> Option<&'a Version> {
        let policy = if self == RollForward::LatestPatch && !applies_patches { RollForward::Disable } else { self };
        let direction = if matches!(self, RollForward::LatestMinor | RollForward::LatestMajor) { 1 } else { -1 };
        offered.filter(|version| policy.allows(requested, version)).max_by_key(|&version| {
            let feature = [version.major, version.minor].map(|number| direction * i64::from(number));
            (version.prerelease.is_none(), feature, (!applies_patches).then_some(Reverse(version.patch)), version)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(policy: RollForward, requested: &str) -> Option<String> {
        let offered = ["10.0.2", "10.0.12", "10.1.0", "10.1.3", "10.2.0-rc.9", "10.2.0-rc.10"];
        let offered = offered.map(|text| Version::parse(text).unwrap());
        policy.choose(&Version::parse(requested).unwrap(), offered.iter(), true).map(Version::to_string)
    }

    #[test]
    fn rolls_forward_as_far_as_the_policy_allows() {
        assert_eq!(choose(RollForward::Minor, "10.0.0").unwrap(), "10.0.12");
        assert_eq!(choose(RollForward::Minor, "10.0.13").unwrap(), "10.1.3");
        assert_eq!(choose(RollForward::Minor, "10.1.4").unwrap(), "10.2.0-rc.10");
        assert_eq!(choose(RollForward::Minor, "8.0.0"), None);
        assert_eq!(choose(RollForward::Major, "8.0.0").unwrap(), "10.0.12");
        assert_eq!(choose(RollForward::LatestMinor, "10.0.0").unwrap(), "10.1.3");
        assert_eq!(choose(RollForward::LatestPatch, "10.0.13"), None);
        assert_eq!(choose(RollForward::Disable, "10.0.2").unwrap(), "10.0.2");
    }

    #[test]
    fn rejects_what_is_not_three_numbers() {
        for text in ["", "10", "10.0", "10.0.0.0", "10.x.0"] {
            assert_eq!(Version::parse(text), None);
        }
    }
}
