//! The SDK version that a folder's `global.json` asks for.

use crate::{Version, json};
use std::path::{Path, PathBuf};

pub(crate) struct SdkRequest {
    pub file: PathBuf,
    pub version: Version,
    /// How many of major version, minor version, feature band and patch must be as requested.
    fixed_parts: usize,
    prefers_latest: bool,
}

impl SdkRequest {
    /// From the nearest `global.json` at or above `folder`. As on the stock host, a damaged one asks for nothing.
    pub fn of(folder: &Path) -> Option<Self> {
        let file = folder.ancestors().map(|folder| folder.join("global.json")).find(|file| file.is_file())?;
        let settings = json::read(&file).ok()??;
        let (version, policy) = (&settings["sdk"]["version"], &settings["sdk"]["rollForward"]);
        Self::new(file, version.as_str()?, policy.as_str().unwrap_or("patch"))
    }

    fn new(file: PathBuf, version: &str, policy: &str) -> Option<Self> {
        let policy = policy.to_ascii_lowercase();
        let (prefers_latest, freedom) = policy.strip_prefix("latest").map_or((false, &*policy), |rest| (true, rest));
        let fixed_parts = ["major", "minor", "feature", "patch", "disable"].iter().position(|&name| name == freedom)?;
        Some(Self { file, version: Version::parse(version)?, fixed_parts, prefers_latest })
    }

    /// The greater, the better; `None` if the version is not allowed.
    pub fn rank(&self, offered: &Version) -> Option<impl Ord + use<>> {
        const PATCH_IS_FREE: usize = 3;
        let parts = |version: &Version| [version.major, version.minor, version.patch / 100, version.patch % 100];
        let (wanted, has) = (parts(&self.version), parts(offered));
        let is_allowed = *offered >= self.version && wanted[..self.fixed_parts] == has[..self.fixed_parts];
        let is_the_one = !self.prefers_latest && self.fixed_parts >= PATCH_IS_FREE && *offered == self.version;
        let direction = if self.prefers_latest { 1 } else { -1 };
        let band = [has[0], has[1], has[2]].map(|number| direction * i64::from(number));
        is_allowed.then(|| (is_the_one, band, offered.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(version: &str, policy: &str) -> Option<&'static str> {
        let request = SdkRequest::new(PathBuf::new(), version, policy).unwrap();
        let offered = ["10.0.100", "10.0.103", "10.0.201", "10.0.205", "10.0.401"].into_iter();
        let ranked = offered.filter_map(|text| Some((request.rank(&Version::parse(text).unwrap())?, text)));
        ranked.max().map(|(_, text)| text)
    }

    #[test]
    fn rolls_forward_as_far_as_the_policy_allows() {
        assert_eq!(choose("10.0.100", "patch"), Some("10.0.100"));
        assert_eq!(choose("10.0.101", "patch"), Some("10.0.103"));
        assert_eq!(choose("10.0.100", "latestPatch"), Some("10.0.103"));
        assert_eq!(choose("10.0.104", "patch"), None);
        assert_eq!(choose("10.0.104", "feature"), Some("10.0.205"));
        assert_eq!(choose("10.0.104", "latestFeature"), Some("10.0.401"));
        assert_eq!(choose("9.0.100", "minor"), None);
        assert_eq!(choose("9.0.100", "major"), Some("10.0.103"));
        assert_eq!(choose("10.0.101", "disable"), None);
    }
}
