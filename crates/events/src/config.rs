//! What a session asks for.

pub(crate) const VERBOSE: u8 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionConfig {
    pub subscriptions: Vec<Subscription>,
    /// Events that find this much waiting are dropped.
    pub buffer_bytes: usize,
    pub wants_stacks: bool,
    /// Whether the methods in its stacks are named at its end.
    pub wants_rundown: bool,
    /// It feeds `EventListener`s, which enable the managed providers themselves.
    pub is_in_process: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// Or `*`, for all.
    pub provider: String,
    pub keywords: u64,
    /// From 1, critical, to 5, verbose.
    pub level: u8,
    /// `KEY=VALUE;KEY="VALUE"`, for the provider.
    pub arguments: String,
}

impl SessionConfig {
    pub fn new(subscriptions: Vec<Subscription>, megabytes: u32) -> Self {
        let buffer_bytes = (megabytes as usize) << 20;
        Self { subscriptions, buffer_bytes, wants_stacks: true, wants_rundown: true, is_in_process: false }
    }

    pub fn subscription(&self, provider: &str) -> Option<&Subscription> {
        [provider, "*"].into_iter().find_map(|name| self.subscriptions.iter().find(|it| it.provider == name))
    }
}

impl Subscription {
    /// Level zero asks for everything.
    pub fn new(provider: String, keywords: u64, level: u32, arguments: String) -> Self {
        Self { provider, keywords, level: if (1..5).contains(&level) { level as u8 } else { VERBOSE }, arguments }
    }

    /// The form of `DOTNET_EventPipeConfig`: `PROVIDER[:KEYWORDS[:LEVEL[:ARGUMENTS]]]`, separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let parse = |entry: &str| {
            let mut parts = entry.trim().splitn(4, ':');
            let mut next = || parts.next().filter(|part| !part.is_empty());
            let provider = next()?.to_owned();
            let keywords =
                next().map_or(Ok(u64::MAX), |digits| u64::from_str_radix(digits.trim_start_matches("0x"), 16));
            let level = next().map_or(Ok(0), str::parse);
            Some(Self::new(provider, keywords.ok()?, level.ok()?, next().unwrap_or_default().to_owned()))
        };
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        entries.map(|entry| parse(entry).ok_or(format!("`{entry}` is not PROVIDER:KEYWORDS:LEVEL"))).collect()
    }

    pub(crate) fn includes(&self, keywords: u64, level: u8) -> bool {
        (keywords == 0 || keywords & self.keywords != 0) && level <= self.level
    }

    /// The arguments as a provider gets them: each key and each value with a NUL after it.
    pub(crate) fn argument_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut is_quoted) = (Vec::new(), false);
        for byte in self.arguments.bytes() {
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'=' | b';' if !is_quoted => bytes.push(0),
                _ => bytes.push(byte),
            }
        }
        bytes.extend((!bytes.is_empty()).then_some(0));
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_parts_ask_for_everything() {
        let list = Subscription::parse_list("A, B:0x10:2:Key=\"x:y;z\";Other=1").unwrap();
        assert_eq!((list[0].keywords, list[0].level, list[1].keywords, list[1].level), (u64::MAX, 5, 16, 2));
        assert_eq!(list[1].argument_bytes(), b"Key\0x:y;z\0Other\x001\0");
        assert!(Subscription::parse_list("A:many").unwrap_err().contains("`A:many`"));
    }
}
