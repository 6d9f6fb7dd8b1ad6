//! The names that assemblies are bound by.

use std::borrow::Cow;
use std::fmt;

use cilica_metadata::flags::assembly;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssemblyName<'a> {
    pub name: Cow<'a, str>,
    /// A part that is [`AssemblyName::UNSPECIFIED`] matches anything, as do those after it.
    pub version: [u16; 4],
    /// Empty for the neutral culture.
    pub culture: Cow<'a, str>,
    /// A whole key if the flags say so, otherwise its token. Binding ignores it.
    pub public_key: Cow<'a, [u8]>,
    pub flags: u32,
}

impl<'a> AssemblyName<'a> {
    pub const UNSPECIFIED: u16 = u16::MAX;

    pub fn simple(name: &'a str) -> Self {
        let version = [Self::UNSPECIFIED; 4];
        Self { name: name.into(), version, culture: "".into(), public_key: Cow::default(), flags: 0 }
    }

    /// Empty for an assembly with no key.
    pub fn public_key_token(&self) -> Vec<u8> {
        if self.flags & assembly::PUBLIC_KEY == 0 || self.public_key.is_empty() {
            return self.public_key.to_vec();
        }
        sha1_smol::Sha1::from(&self.public_key).digest().bytes().into_iter().rev().take(8).collect()
    }

    pub(crate) fn has_identity(&self, name: &str, culture: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.culture.eq_ignore_ascii_case(culture)
    }

    pub(crate) fn accepts_version(&self, found: [u16; 4]) -> bool {
        let wanted = self.specified_version();
        found[..wanted.len()] >= *wanted
    }

    fn specified_version(&self) -> &[u16] {
        self.version.split(|&part| part == Self::UNSPECIFIED).next().unwrap_or_default()
    }
}

impl fmt::Display for AssemblyName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for character in self.name.chars() {
            let escape = if matches!(character, ',' | '=' | '"' | '\'' | '\\') { "\\" } else { "" };
            write!(f, "{escape}{character}")?;
        }
        let [major, minor, build, revision] = self.version;
        if major != Self::UNSPECIFIED {
            write!(f, ", Version={major}.{minor}.{build}.{revision}")?;
        }
        write!(f, ", Culture={}, PublicKeyToken=", if self.culture.is_empty() { "neutral" } else { &self.culture })?;
        match self.public_key_token().as_slice() {
            [] => f.write_str("null")?,
            token => token.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?,
        }
        if self.flags & assembly::RETARGETABLE != 0 { f.write_str(", Retargetable=Yes") } else { Ok(()) }
    }
}
