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

/// F#'s compiler looks for the reference assemblies beside the host. Without them it compiles scripts against the
/// implementation, where other types are visible.
///
/// # Safety
/// No other thread exists.
pub unsafe fn adapt_to(app: &App) {
    if app.assemblies.iter().any(|assembly| assembly.name == "FSharp.Compiler.Service")
        && let Some(root) = app.framework.root().filter(|root| root.join("packs").is_dir())
    {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(VARIABLE, root.join("dotnet")) };
    }
}
