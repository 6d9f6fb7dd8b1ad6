//! The `cilica` command.

fn main() -> std::process::ExitCode {
    cilica::main(std::env::args_os().skip(1))
}
