//! Why a command failed: a message for the user, and an exit code.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;

pub struct Failure {
    message: String,
    exit_code: u8,
}

impl Failure {
    pub fn new(message: impl Display) -> Failure {
        Failure { message: message.to_string(), exit_code: 1 }
    }

    pub fn in_file(path: &Path, cause: impl Display) -> Failure {
        Failure::new(format_args!("{}: {cause}", path.display()))
    }

    pub fn usage(message: impl Display) -> Failure {
        Failure { message: format!("{message}\nSee `cilica --help`."), exit_code: 2 }
    }

    /// A reader that stops early, as `head` does, is no failure.
    pub fn from_output(error: io::Error) -> Result<ExitCode, Failure> {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
            _ => Err(Failure::new(format_args!("cannot write the output: {error}"))),
        }
    }

    pub fn report(self) -> ExitCode {
        eprintln!("cilica: {}", self.message);
        ExitCode::from(self.exit_code)
    }
}

impl From<lexopt::Error> for Failure {
    fn from(error: lexopt::Error) -> Failure {
        Failure::usage(error)
    }
}

impl From<cilica_host::Error> for Failure {
    fn from(error: cilica_host::Error) -> Failure {
        Failure { message: error.to_string(), exit_code: error.exit_code() }
    }
}
