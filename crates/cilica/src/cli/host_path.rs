//! `DOTNET_HOST_PATH`, the program with which build tools start their children.

use cilica_host::App;

const VARIABLE: &str = "DOTNET_HOST_PATH";

/// Returns whether it named cilica already.
///
/// # Safety
/// No other thread exists.
pub unsafe fn name_cilica() -> bool {
    let Ok(own) = std::env::current_exe() else { return false };
    let was_named = std::env::var_os(VARIABLE).is_some_and(|inherited| inherited == own);
    // SAFETY: the caller's promise.
    unsafe { std::env::set_var(VARIABLE, own) };
    was_named
}

/// These take the host's folder for the installation. F#'s compiler looks there for the reference assemblies, without
/// which scripts see other types. MSBuild makes it the `DOTNET_ROOT` of the compilers that it starts.
const LOOKING_BESIDE_THE_HOST: [&str; 2] = ["FSharp.Compiler.Service", "Microsoft.Build"];

/// Names the installation's `dotnet` to the programs that need it.
///
/// # Safety
/// No other thread exists.
pub unsafe fn adapt_to(app: &App) {
    if app.assemblies.iter().any(|assembly| LOOKING_BESIDE_THE_HOST.contains(&&*assembly.name))
        && let Some(root) = app.framework.root().filter(|root| root.join("packs").is_dir())
    {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(VARIABLE, root.join("dotnet")) };
    }
}
