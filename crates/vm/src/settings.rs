//! The switches that users set in the environment.

/// Which compilers run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tiers {
    #[default]
    Both,
    BaselineOnly,
    OptimizerFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectorStress {
    Seeded,
    Every(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub tiers: Tiers,
    pub no_profiles: bool,
    pub collector_stress: Option<CollectorStress>,
    /// Run concurrent cycles back to back, on more threads than there are processors.
    pub marking_stress: bool,
    /// Optimize and replace frames at once.
    pub tier_stress: bool,
    /// Optimize at a fixed moment, as soon as a profile says anything.
    pub early_stress: bool,
    /// Fail guards at random.
    pub guard_stress: bool,
    pub stress_seed: u64,
    /// Say what keeps a load context alive.
    pub explains_unloading: bool,
    /// Assemblies that were built for debugging take updates.
    pub allows_edits: bool,
    /// If set, all other code must be verifiable.
    pub trust: Option<crate::Trust>,
    /// For bisection: only compilations with these sequence numbers are optimized.
    pub optimize_range: Option<std::ops::Range<u64>>,
}

/// A `DOTNET_` setting, which may also have its older prefix.
pub fn dotnet_variable(name: &str) -> Option<String> {
    ["DOTNET_", "COMPlus_"].iter().find_map(|prefix| variable(&format!("{prefix}{name}")))
}

/// Such settings are hexadecimal, and ignored if they are not.
pub fn dotnet_number(name: &str) -> Option<u64> {
    u64::from_str_radix(dotnet_variable(name)?.trim().trim_start_matches("0x"), 16).ok()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Settings {
    /// The environment wins over the application's `properties`.
    pub fn from_environment(properties: &[(String, String)]) -> Result<Self, String> {
        let is_off = |name: &str| match dotnet_number(name) {
            Some(value) => value == 0,
            None => properties
                .iter()
                .any(|(key, value)| key.strip_prefix("System.Runtime.") == Some(name) && value == "false"),
        };
        let mut settings = Self { no_profiles: is_off("TieredPGO"), stress_seed: 1, ..Self::default() };
        settings.explains_unloading = variable("CILICA_EXPLAIN_UNLOAD").is_some_and(|value| value != "0");
        settings.allows_edits =
            variable("DOTNET_MODIFIABLE_ASSEMBLIES").is_some_and(|it| it.eq_ignore_ascii_case("debug"));
        settings.tiers = match variable("CILICA_TIER").as_deref() {
            Some("baseline") => Tiers::BaselineOnly,
            Some(other) => return Err(format!("CILICA_TIER: unknown tier `{other}`; expected `baseline`")),
            None if is_off("TieredCompilation") => Tiers::OptimizerFirst,
            None => Tiers::Both,
        };
        if let Some(modes) = variable("CILICA_STRESS") {
            settings.add_stress_modes(&modes)?;
        }
        if let Some(text) = variable("CILICA_OPTIMIZE_RANGE") {
            let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
            settings.optimize_range = Some(range.ok_or(format!("CILICA_OPTIMIZE_RANGE: `{text}` is not START..END"))?);
        }
        Ok(settings)
    }

    fn add_stress_modes(&mut self, modes: &str) -> Result<(), String> {
        for mode in modes.split(',').map(str::trim) {
            let unknown = || {
                format!("CILICA_STRESS: unknown mode `{mode}`; expected gc, gc=N, mark, tier, early, deopt or seed=N")
            };
            match mode.split_once('=') {
                None if mode == "gc" => self.collector_stress = Some(CollectorStress::Seeded),
                None if mode == "mark" => self.marking_stress = true,
                None if mode == "tier" => self.tier_stress = true,
                None if mode == "early" => self.early_stress = true,
                None if mode == "deopt" => self.guard_stress = true,
                Some(("gc", interval)) => {
                    let interval = interval.parse().ok().filter(|&interval| interval > 0).ok_or_else(unknown)?;
                    self.collector_stress = Some(CollectorStress::Every(interval));
                }
                Some(("seed", seed)) => self.stress_seed = seed.parse().map_err(|_| unknown())?,
                _ => return Err(unknown()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stress_modes_combine() {
        let mut settings = Settings::default();
        settings.add_stress_modes("gc=7, deopt,seed=9").unwrap();
        assert_eq!(settings.collector_stress, Some(CollectorStress::Every(7)));
        assert!(settings.guard_stress && !settings.tier_stress);
        assert_eq!(settings.stress_seed, 9);
    }

    #[test]
    fn a_bad_stress_mode_is_named() {
        for mode in ["gcc", "gc=0", "gc=x", "tier=1"] {
            assert!(Settings::default().add_stress_modes(mode).unwrap_err().contains(&format!("`{mode}`")));
        }
    }
}
