//! Runs a process to its end or its time limit, and measures it.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub struct Outcome {
    /// As a shell reports it: 128 plus the signal, for a process that one ended. `None` if time ran out.
    pub exit_code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub elapsed: Duration,
    pub peak_resident_bytes: u64,
}

impl Outcome {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

/// A command for `cilica` or `dotnet`, in the locale and time zone of the expected outputs, and without the
/// switches of the calling shell. The user's code cache is off.
pub fn runtime_command(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CILICA_") || (name.starts_with("DOTNET_") && name != "DOTNET_ROOT") {
            command.env_remove(name);
        }
    }
    command.envs([("LC_ALL", "C.UTF-8"), ("TZ", "UTC"), ("CILICA_CACHE", "off"), ("DOTNET_CLI_TELEMETRY_OPTOUT", "1")]);
    command
}

/// A child would inherit what `nohup` or a shell's `&` has us ignore. A handler that does nothing is not inherited.
fn stop_ignoring_signals() {
    extern "C" fn ignore(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the structures are valid for the calls, and the handler does nothing.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN {
                libc::signal(signal, ignore as *const () as usize);
            }
        }
    }
}

pub fn run(command: &mut Command, limit: Duration) -> Result<Outcome> {
    stop_ignoring_signals();
    // Files, unlike pipes, need no reader and are not held open by a server that the process leaves behind.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let id = child.id();

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(await_exit(id).map(|()| start.elapsed())));
    let elapsed = receiver.recv_timeout(limit).ok().transpose()?;
    if elapsed.is_none() {
        child.kill()?;
    }
    let (status, peak_resident_bytes) = reap(id)?;
    Ok(Outcome {
        exit_code: elapsed.and(status.code().or(status.signal().map(|signal| 128 + signal))),
        stdout: contents(stdout)?,
        stderr: String::from_utf8_lossy(&contents(stderr)?).into_owned(),
        elapsed: elapsed.unwrap_or(limit),
        peak_resident_bytes,
    })
}

/// A program that is running beside its test. It is killed if it is dropped.
pub struct Running(Child);

impl Running {
    /// Returns once it has printed a line.
    pub fn start(command: &mut Command) -> Result<Running> {
        stop_ignoring_signals();
        let mut running = Running(command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?);
        let output = running.0.stdout.as_mut().context("the program has no output")?;
        ensure!(io::BufReader::new(output).skip_until(b'\n')? != 0, "{command:?} ended at once");
        Ok(running)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn wait(mut self) -> io::Result<ExitStatus> {
        self.0.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Leaves the child unreaped, so that its id cannot pass to another process before a `kill`.
fn await_exit(id: u32) -> io::Result<()> {
    let mut information = std::mem::MaybeUninit::uninit();
    // SAFETY: the call only writes to `information`, which has the right type.
    let result = unsafe { libc::waitid(libc::P_PID, id, information.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Gives the status and the peak resident size, which the standard library's `wait` does not.
fn reap(id: u32) -> io::Result<(ExitStatus, u64)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call only writes to the two locals.
    if unsafe { libc::wait4(id as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Outcome {
        run(Command::new("sh").args(["-c", script]), limit).unwrap()
    }

    #[test]
    fn reports_output_and_endings() {
        let outcome = shell("echo out; echo err >&2; exit 3", Duration::from_secs(60));
        assert_eq!((outcome.exit_code, &*outcome.stdout, &*outcome.stderr), (Some(3), &b"out\n"[..], "err\n"));
        assert_eq!(shell("kill -TERM $$", Duration::from_secs(60)).exit_code, Some(143));
        assert_eq!(shell("exec sleep 60", Duration::from_millis(20)).exit_code, None);
    }
}
