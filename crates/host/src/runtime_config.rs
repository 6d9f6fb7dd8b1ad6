//! Reads `NAME.runtimeconfig.json`: the frameworks that an application or a framework asks for, and its settings.

use crate::error::{NO_FRAMEWORK_NAMED, NO_SUCH_FRAMEWORK};
use crate::framework::Request;
use crate::version::RollForward;
use crate::{Error, Version, json};
use serde_json::Value;
use std::fmt::Display;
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
    /// Of a framework. A missing file asks for nothing.
    pub fn read(path: &Path) -> Result<RuntimeConfig, Error> {
        Ok(RuntimeConfig::read_existing(path)?.unwrap_or_default())
    }

    /// With what `NAME.runtimeconfig.dev.json` adds.
    pub fn read_for_app(path: &Path) -> Result<RuntimeConfig, Error> {
        let Some(mut config) = RuntimeConfig::read_existing(path)? else { return Ok(RuntimeConfig::default()) };
        if config.frameworks.is_empty() && config.included_frameworks.is_empty() {
            return Err(Error::setting(path.display(), "it names no `framework`", NO_FRAMEWORK_NAMED));
        }
        // The stock host overlooks damage to this one.
        if let Ok(mut development) = RuntimeConfig::read(&path.with_extension("dev.json")) {
            development.properties.retain(|(name, _)| config.properties.iter().all(|(taken, _)| taken != name));
            config.properties.append(&mut development.properties);
            config.probing_paths.append(&mut development.probing_paths);
        }
        Ok(config)
    }

    fn read_existing(path: &Path) -> Result<Option<RuntimeConfig>, Error> {
        let document = json::read(path).map_err(|cause| refusal(path, cause))?;
        let options = document.as_ref().map(|document| document.get("runtimeOptions"));
        let parse = |options: Option<&Value>| {
            RuntimeConfig::from_options(options.ok_or_else(|| refusal(path, "it has no `runtimeOptions`"))?, path)
        };
        options.map(parse).transpose()
    }

    fn from_options(options: &Value, path: &Path) -> Result<RuntimeConfig, Error> {
        let references = || items(&options["framework"]).iter().chain(items(&options["frameworks"]));
        let sets = |key: &str| references().chain([options]).any(|settings| settings.get(key).is_some());
        if sets("rollForward") && (sets("rollForwardOnNoCandidateFx") || sets("applyPatches")) {
            return Err(refusal(path, "`rollForward` excludes `rollForwardOnNoCandidateFx` and `applyPatches`"));
        }
        let request = |reference| request(reference, options, path);
        let frameworks: Vec<Request> = references().map(request).collect::<Result<_, _>>()?;
        let is_repeated = |one: &&Request| frameworks.iter().filter(|other| other.name == one.name).count() > 1;
        if let Some(repeated) = frameworks.iter().find(is_repeated) {
            return Err(refusal(path, format!("it names {} twice", repeated.name)));
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(RuntimeConfig {
            frameworks,
            included_frameworks: items(&options["includedFrameworks"]).iter().map(request).collect::<Result<_, _>>()?,
            probing_paths: items(&options["additionalProbingPaths"]).iter().map(|path| text(path).into()).collect(),
            properties: json::members(&options["configProperties"])
                .map(|(name, value)| (name.clone(), text(value)))
                .collect(),
        })
    }
}

fn refusal(path: &Path, cause: impl Into<String>) -> Error {
    Error::RuntimeConfig { path: path.to_owned(), cause: cause.into() }
}

/// A framework's own settings come before those of all the `options`.
fn request(reference: &Value, options: &Value, path: &Path) -> Result<Request, Error> {
    let name = reference["name"].as_str().ok_or_else(|| refusal(path, "a framework has no `name`"))?;
    let version = reference["version"].as_str().ok_or_else(|| refusal(path, format!("{name} has no `version`")))?;
    let setting = |key: &str| reference.get(key).unwrap_or(&options[key]);
    let named = setting("rollForward").as_str().map(RollForward::parse).transpose();
    let numbered = setting("rollForwardOnNoCandidateFx").as_u64().map(RollForward::numbered);
    Ok(Request {
        name: name.to_owned(),
        version: Some((framework_version(version, path.display())?, path.to_owned())),
        roll_forward: named.map_err(|cause| refusal(path, cause))?.or(numbered),
        applies_patches: setting("applyPatches").as_bool().unwrap_or(true),
    })
}

pub(crate) fn framework_version(text: &str, source: impl Display) -> Result<Version, Error> {
    let refusal = || Error::setting(source, format!("`{text}` is not a version such as 10.0.0"), NO_SUCH_FRAMEWORK);
    Version::parse(text).ok_or_else(refusal)
}

/// A single value stands for a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}
