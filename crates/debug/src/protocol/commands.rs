//! The requests that are understood, with the arguments that matter. Others are ignored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Request;

impl Request {
    pub fn command(&self) -> Result<Command, String> {
        let arguments = if self.arguments.is_null() { json!({}) } else { self.arguments.clone() };
        match serde_json::from_value(json!({ &self.name: arguments })) {
            Ok(command) => Ok(command),
            Err(error) if error.to_string().starts_with(&format!("unknown variant `{}`", self.name)) => {
                Err(format!("cilica does not support the request `{}`", self.name))
            }
            Err(error) => Err(format!("bad arguments for `{}`: {error}", self.name)),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Command {
    Initialize(Client),
    Launch(Launch),
    Attach(Attach),
    ConfigurationDone {},
    Disconnect { terminate_debuggee: Option<bool> },
    Terminate {},
    SetBreakpoints { source: Source, breakpoints: Option<Vec<BreakpointRequest>> },
    SetFunctionBreakpoints { breakpoints: Vec<BreakpointRequest> },
    SetExceptionBreakpoints { filters: Vec<String>, filter_options: Option<Vec<FilterOption>> },
    BreakpointLocations { source: Source, line: u32, end_line: Option<u32> },
    Continue {},
    Pause { thread_id: Option<u32> },
    Next { thread_id: u32 },
    StepIn { thread_id: u32 },
    StepOut { thread_id: u32 },
    Threads {},
    Modules {},
    StackTrace { thread_id: u32, start_frame: Option<usize>, levels: Option<usize> },
    Scopes { frame_id: usize },
    Variables(Page),
    SetVariable { variables_reference: usize, name: String, value: String, format: Option<Format> },
    Evaluate { expression: String, frame_id: Option<usize>, context: Option<String>, format: Option<Format> },
    SetExpression { expression: String, value: String, frame_id: Option<usize>, format: Option<Format> },
    Completions { text: String, column: usize, frame_id: Option<usize> },
    ExceptionInfo { thread_id: u32 },
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Client {
    pub lines_start_at1: Option<bool>,
    pub columns_start_at1: Option<bool>,
    pub supports_run_in_terminal_request: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Options {
    pub just_my_code: Option<bool>,
    pub enable_step_filtering: Option<bool>,
    /// From the start of a path in a PDB to where those files are now.
    pub source_file_map: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// No value removes a variable.
    pub env: BTreeMap<String, Option<String>>,
    #[serde(alias = "stopOnEntry")]
    pub stop_at_entry: bool,
    pub no_debug: bool,
    pub console: Console,
    #[serde(rename = "suppressJITOptimizations")]
    pub suppress_optimizations: bool,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub enum Console {
    #[default]
    #[serde(rename = "internalConsole")]
    Internal,
    #[serde(rename = "integratedTerminal")]
    Integrated,
    #[serde(rename = "externalTerminal")]
    External,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    /// A number, or the text of one: editors' prompts give text.
    pub process_id: Value,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Debug, Deserialize)]
pub struct Source {
    pub path: String,
}

/// In a source file, or by a function's name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase", default)]
pub struct BreakpointRequest {
    pub line: u32,
    pub column: Option<u32>,
    pub name: String,
    pub condition: Option<String>,
    pub hit_condition: Option<String>,
    pub log_message: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FilterOption {
    pub filter_id: String,
    pub condition: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub variables_reference: usize,
    /// `indexed` or `named`.
    pub filter: Option<String>,
    pub start: Option<usize>,
    pub count: Option<usize>,
    pub format: Option<Format>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Format {
    pub hex: bool,
}
