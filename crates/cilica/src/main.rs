//! The `cilica` command.

mod cli;

fn main() -> std::process::ExitCode {
    // Build tools start their children with the host that this names.
    const HOST: &str = "DOTNET_HOST_PATH";
    let mut is_standing_in = false;
    if let Ok(host) = std::env::current_exe() {
        is_standing_in = std::env::var_os(HOST).is_some_and(|inherited| inherited == host);
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var(HOST, host) };
    }
    // Rust's handler would keep the runtime from reporting a crash, and guards only against an overflow, which is a `SIGSEGV` here.
    // SAFETY: the default action is always valid.
    unsafe { libc::signal(libc::SIGBUS, libc::SIG_DFL) };
    cli::main(std::env::args_os().skip(1), is_standing_in)
}
