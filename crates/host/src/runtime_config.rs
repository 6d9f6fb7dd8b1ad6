//! Reads `NAME.runtimeconfig.json`: the frameworks an application asks for, and its settings.

use crate::framework::{BASE_FRAMEWORK, Request};
use crate::version::RollForward;
use crate::{Error, Search, Version, json};
use serde_json::Value;
use std::path::Path;

pub(crate) struct RuntimeConfig {
    pub class_library: Request,
    /// Those built on the class library, such as ASP.NET Core.
    pub other_frameworks: Vec<Request>,
    pub properties: Vec<(String, String)>,
}

impl RuntimeConfig {
    /// An application without the file runs on the latest class library with no settings.
    pub fn read(path: &Path, search: &Search) -> Result<RuntimeConfig, Error> {
        let config = json::read(path).and_then(|document| match document {
            Some(document) => RuntimeConfig::from_options(&document["runtimeOptions"], path, search),
            None => Ok(RuntimeConfig::new(Vec::new(), Vec::new())),
        });
        config.map_err(|cause| Error::RuntimeConfig { path: path.to_owned(), cause })
    }

    fn new(mut frameworks: Vec<Request>, properties: Vec<(String, String)>) -> RuntimeConfig {
        let class_library = match frameworks.iter().position(|request| request.name == BASE_FRAMEWORK) {
            Some(index) => frameworks.remove(index),
            None => Request::any_class_library(),
        };
        RuntimeConfig { class_library, other_frameworks: frameworks, properties }
    }

    fn from_options(options: &Value, path: &Path, search: &Search) -> Result<RuntimeConfig, String> {
        if !options.is_object() {
            return Err("it has no `runtimeOptions` object".to_owned());
        }
        if options.get("includedFrameworks").is_some() {
            return Err("self-contained applications are not supported yet".to_owned());
        }
        let request = |reference: &Value| {
            let name = reference["name"].as_str().ok_or("a framework has no `name`")?;
            let version = reference["version"].as_str().ok_or_else(|| format!("{name} has no `version`"))?;
            let version = Version::parse(version).ok_or_else(|| format!("`{version}` is not a version"))?;
            let own_policy = || reference["rollForward"].as_str().or(options["rollForward"].as_str());
            let policy = search.roll_forward.as_deref().or_else(own_policy);
            let roll_forward = policy.map(RollForward::parse).transpose()?.unwrap_or_default();
            Ok(Request { name: name.to_owned(), version: Some((version, path.to_owned())), roll_forward })
        };
        let references =
            options.get("framework").into_iter().chain(options["frameworks"].as_array().into_iter().flatten());
        let frameworks = references.map(request).collect::<Result<_, String>>()?;
        let properties = json::members(&options["configProperties"])
            .map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
        Ok(RuntimeConfig::new(frameworks, properties.collect()))
    }
}
