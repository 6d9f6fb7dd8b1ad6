//! The `cilica` command.

fn main() -> std::process::ExitCode {
    // Build tools start their children with the host that this names.
    if let Ok(host) = std::env::current_exe() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("DOTNET_HOST_PATH", host) };
    }
    cilica::main(std::env::args_os().skip(1))
}
