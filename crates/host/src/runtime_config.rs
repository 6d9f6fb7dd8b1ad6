//! Reads `NAME.runtimeconfig.json`: the frameworks that an application or a framework asks for, and its settings.

use crate::framework::Request;
use crate::version::RollForward;
use crate::{Error, Version, json};
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct RuntimeConfig {
    pub frameworks: Vec<Request>,
    /// Those that a self-contained application has in its own folder.
    pub included_frameworks: Vec<Request>,
    pub probing_paths: Vec<PathBuf>,
    pub properties: Vec<(String, String)>,
}

impl RuntimeConfig {
    /// A missing file asks for nothing.
    pub fn read(path: &Path) -> Result<RuntimeConfig, Error> {
        let config = json::read(path).and_then(|document| match document {
            Some(document) => RuntimeConfig::from_options(&document["runtimeOptions"], path),
            None => Ok(RuntimeConfig::default()),
        });
        config.map_err(|cause| Error::RuntimeConfig { path: path.to_owned(), cause })
    }

    fn from_options(options: &Value, path: &Path) -> Result<RuntimeConfig, String> {
        if !options.is_object() {
            return Err("it has no `runtimeOptions` object".to_owned());
        }
        let shared_policy = roll_forward(options)?;
        let request = |reference: &Value| {
            let name = reference["name"].as_str().ok_or("a framework has no `name`")?;
            let version = reference["version"].as_str().ok_or_else(|| format!("{name} has no `version`"))?;
            let version = Version::parse(version).ok_or_else(|| format!("`{version}` is not a version"))?;
            let roll_forward = roll_forward(reference)?.or(shared_policy).unwrap_or_default();
            Ok(Request { name: name.to_owned(), version: Some((version, path.to_owned())), roll_forward })
        };
        let frameworks = items(&options["framework"]).iter().chain(items(&options["frameworks"]));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(RuntimeConfig {
            frameworks: frameworks.map(request).collect::<Result<_, String>>()?,
            included_frameworks: items(&options["includedFrameworks"])
                .iter()
                .map(request)
                .collect::<Result<_, String>>()?,
            probing_paths: items(&options["additionalProbingPaths"]).iter().map(|path| text(path).into()).collect(),
            properties: json::members(&options["configProperties"])
                .map(|(name, value)| (name.clone(), text(value)))
                .collect(),
        })
    }
}

/// A single value stands for a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

fn roll_forward(settings: &Value) -> Result<Option<RollForward>, String> {
    // The form that .NET Core 2 used.
    let by_number = settings["rollForwardOnNoCandidateFx"].as_u64().map(|number| match number {
        0 => RollForward::LatestPatch,
        1 => RollForward::Minor,
        _ => RollForward::Major,
    });
    Ok(settings["rollForward"].as_str().map(RollForward::parse).transpose()?.or(by_number))
}
