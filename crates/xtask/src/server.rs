//! Serves HTTP with Kestrel on dotnet and on cilica, under `wrk`.

use crate::measure::median;
use crate::{Options, apps};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

const ROUND_SECONDS: u32 = 5;

/// Each request, with its body, and the status and body of the answer.
const EXCHANGES: [(&str, &str, &str, &str); 5] = [
    ("GET /plaintext", "", "200", "Hello, World!"),
    ("GET /json", "", "200", r#"{"message":"Hello, World!"}"#),
    ("GET /items/4", "", "200", r#"{"id":4,"name":"item 4","price":5.00,"tags":["a","b"]}"#),
    ("GET /items/0", "", "404", ""),
    ("POST /sum", r#"[{"price":1.5},{"price":2}]"#, "200", "3.5"),
];

/// Prints a Markdown table. The two servers take turns, round by round, after one round to warm up.
pub fn report(runner: &apps::Runner, options: &Options) -> Result<()> {
    if std::env::var_os("ASPNET_ROOT").is_none() {
        println!("Set ASPNET_ROOT to a .NET folder that has ASP.NET Core, and install wrk, to include Kestrel.");
        return Ok(());
    }
    runner.run("web_build", None)?;
    let rounds = options.runs_or(5);
    let mut servers = [Server::start(runner, None, rounds)?, Server::start(runner, Some(&runner.cilica), rounds)?];
    let mut results = [Vec::new(), Vec::new()];
    for round in 0..=rounds {
        for (server, results) in servers.iter().zip(&mut results) {
            results.extend(Some(server.load()?).filter(|_| round > 0));
        }
    }
    println!("| Kestrel | first answer s | requests/s | 99% ms | user us a request | MB, first round | last | peak |");
    println!("|---------|---------------:|-----------:|-------:|------------------:|----------------:|-----:|-----:|");
    for ((name, server), rounds) in ["dotnet", "cilica"].into_iter().zip(&mut servers).zip(&results) {
        let typical = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure));
        print!("| {name:<7} | {:14.2} | {:10.0} ", server.seconds_to_answer, typical(|it| it.requests_a_second));
        print!("| {:6.2} | {:17.2} ", typical(|it| it.slow_milliseconds), typical(|it| it.microseconds_each));
        let [first, last] = [0, rounds.len() - 1].map(|index| rounds[index].megabytes);
        println!("| {first:15.0} | {last:4.0} | {:4.0} |", server.megabytes("VmHWM:")?);
        server.stop().context(name)?;
    }
    Ok(())
}

/// Cilica's resident size after each round.
pub fn megabytes_under_load(runner: &apps::Runner, minutes: u64) -> Result<Vec<f64>> {
    runner.run("web_build", None)?;
    let rounds = 60 * minutes as usize / ROUND_SECONDS as usize;
    let mut server = Server::start(runner, Some(&runner.cilica), rounds)?;
    let round = |_| {
        EXCHANGES.into_iter().try_for_each(|exchange| server.exchange(exchange))?;
        Ok(server.load()?.megabytes)
    };
    let sizes = (0..rounds).map(round).collect::<Result<_>>()?;
    server.stop().map(|()| sizes)
}

struct Round {
    requests_a_second: f64,
    /// The 99th percentile.
    slow_milliseconds: f64,
    /// Of the server's user time.
    microseconds_each: f64,
    megabytes: f64,
}

pub struct Server {
    process: Child,
    output: BufReader<ChildStdout>,
    port: u16,
    pub seconds_to_answer: f64,
}

impl Server {
    pub fn start(runner: &apps::Runner, cilica: Option<&Path>, rounds: usize) -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let minutes = 2 + 2 * rounds as u32 * ROUND_SECONDS / 50;
        let mut command = runner.command("web", cilica.map(|cilica| ("RUNTIME", cilica)));
        command.env("PORT", port.to_string()).env("MINUTES", minutes.to_string());
        let started = Instant::now();
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().context("the server's output")?);
        let mut server = Self { process, output, port, seconds_to_answer: 0.0 };
        server.expect_line("ready")?;
        server.exchange(EXCHANGES[0])?;
        server.seconds_to_answer = started.elapsed().as_secs_f64();
        EXCHANGES.into_iter().try_for_each(|exchange| server.exchange(exchange))?;
        Ok(server)
    }

    fn expect_line(&mut self, expected: &str) -> Result<()> {
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        ensure!(line.trim_end() == expected, "the server printed {line:?} in place of `{expected}`");
        Ok(())
    }

    fn exchange(&self, (request, body, status, expected): (&str, &str, &str, &str)) -> Result<()> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        let is_right = answer.split(' ').nth(1) == Some(status) && answer.ends_with(&format!("\r\n\r\n{expected}"));
        ensure!(is_right, "the answer to {request} was {answer:?}");
        Ok(())
    }

    fn load(&self) -> Result<Round> {
        let before = self.user_seconds()?;
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "-c32", "--latency", &format!("-d{ROUND_SECONDS}s")]);
        let report = wrk.arg(format!("http://127.0.0.1:{}/json", self.port)).output().context("cannot start wrk")?;
        let report = String::from_utf8(report.stdout)?;
        ensure!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "requests failed:\n{report}");
        let requests_a_second: f64 = word_after(&report, "Requests/sec:")?.parse()?;
        let requests = requests_a_second * f64::from(ROUND_SECONDS);
        Ok(Round {
            requests_a_second,
            slow_milliseconds: milliseconds(word_after(&report, "99%")?)?,
            microseconds_each: (self.user_seconds()? - before) * 1e6 / requests,
            megabytes: self.megabytes("VmRSS:")?,
        })
    }

    fn process_file(&self, name: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{name}", self.process.id()))?)
    }

    fn user_seconds(&self) -> Result<f64> {
        const TICKS_A_SECOND: f64 = 100.0;
        let statistics = self.process_file("stat")?;
        let ticks = statistics.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(11));
        Ok(ticks.context("the server's user time")?.parse::<f64>()? / TICKS_A_SECOND)
    }

    pub fn proportional_megabytes(&self) -> Result<f64> {
        Ok(word_after(&self.process_file("smaps_rollup")?, "Pss:")?.parse::<f64>()? / 1024.0)
    }

    pub fn megabytes(&self, field: &str) -> Result<f64> {
        Ok(word_after(&self.process_file("status")?, field)?.parse::<f64>()? / 1024.0)
    }

    /// It must still answer, and then end in good order.
    pub fn stop(&mut self) -> Result<()> {
        EXCHANGES.into_iter().try_for_each(|exchange| self.exchange(exchange))?;
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.process.id())]).status()?;
        self.expect_line("stopped")?;
        let status = self.process.wait()?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn word_after<'a>(text: &'a str, label: &str) -> Result<&'a str> {
    let mut words = text.split_whitespace().skip_while(|&word| word != label);
    words.nth(1).with_context(|| format!("no `{label}` in:\n{text}"))
}

fn milliseconds(time: &str) -> Result<f64> {
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3)].into_iter();
    let parsed = units.filter_map(|(unit, scale)| Some(time.strip_suffix(unit)?.parse::<f64>().ok()? * scale)).next();
    parsed.with_context(|| format!("`{time}` is not a time"))
}
