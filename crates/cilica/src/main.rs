//! The `cilica` command.

mod cli;

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread exists yet.
    let is_standing_in = unsafe { cli::host_path::name_cilica() };
    // Rust's handler would keep the runtime from reporting a crash, and guards only against an overflow, which is a `SIGSEGV` here.
    // SAFETY: the default action is always valid.
    unsafe { libc::signal(libc::SIGBUS, libc::SIG_DFL) };
    cli::main(std::env::args_os().skip(1), is_standing_in)
}
