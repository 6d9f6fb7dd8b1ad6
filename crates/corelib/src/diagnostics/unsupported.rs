//! Settings that ask for something that cilica does not have, and whose silent absence would mislead.

use cilica_vm::settings::{dotnet_number, dotnet_variable};

/// Prints a line for each.
pub(super) fn warn() {
    let is_on = |name: &str| dotnet_number(name).is_some_and(|value| value != 0);
    let wants_profiler = std::env::var_os("CORECLR_ENABLE_PROFILING").is_some_and(|value| value == "1");
    for (is_set, name, lack) in [
        (wants_profiler, "CORECLR_ENABLE_PROFILING", "loads no CoreCLR profilers"),
        (!wants_profiler && is_on("ENABLE_PROFILING"), "DOTNET_ENABLE_PROFILING", "loads no CoreCLR profilers"),
        (is_on("DbgEnableMiniDump"), "DOTNET_DbgEnableMiniDump", "writes no dumps; `ulimit -c` gives a core file"),
        (is_on("EnableEventLog"), "DOTNET_EnableEventLog", "has no LTTng events; `dotnet-trace` works"),
        (dotnet_variable("GCName").is_some(), "DOTNET_GCName", "has only its own collector"),
        (dotnet_variable("GCPath").is_some(), "DOTNET_GCPath", "has only its own collector"),
        (dotnet_variable("AltJit").is_some(), "DOTNET_AltJit", "has only its own compilers"),
    ] {
        if is_set {
            eprintln!("cilica: {name} is ignored: cilica {lack}");
        }
    }
}
