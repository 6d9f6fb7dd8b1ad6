//! `cilica completions SHELL` prints a script, which asks `cilica completions after WORD...` what may come next.

use crate::cli::{Failure, help, sdk};
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let words: Vec<String> = parser.raw_args()?.map(|word| word.to_string_lossy().into_owned()).collect();
    let text = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bash"] => include_str!("cilica.bash").to_owned(),
        ["zsh"] => include_str!("cilica.zsh").to_owned(),
        ["fish"] => include_str!("cilica.fish").to_owned(),
        ["after", ref before @ .., current] => candidates(before, current).join("\n"),
        ["-h" | "--help"] => return help::show("completions"),
        _ => return Err(Failure::usage("name a shell: `cilica completions bash`, `zsh` or `fish`")),
    };
    crate::cli::print(text.trim_end())
}

/// The left column of a page's lists with one of these headings.
fn entries(page: &'static str, headings: &[&str]) -> impl Iterator<Item = &'static str> {
    let lists = page.split("\n\n").filter(move |list| headings.iter().any(|heading| list.starts_with(heading)));
    lists.flat_map(str::lines).filter_map(|line| line.strip_prefix("  ")?.split("  ").next())
}

/// Each option's short and long form, with what it takes: a placeholder, or its choices between bars.
fn options(page: &'static str) -> impl Iterator<Item = (&'static str, &'static str, Option<&'static str>)> {
    entries(page, &["Options"]).map(|entry| {
        let (short, long) = entry.split_once(", ").unwrap_or(("", entry));
        long.split_once(' ').map_or((short, long, None), |(long, value)| (short, long, Some(value)))
    })
}

/// Empty where only files fit.
fn candidates(before: &[&str], current: &str) -> Vec<&'static str> {
    let command = before.first().and_then(|first| help::page(first));
    let (page, mut words) = command.map_or((help::page("").unwrap_or_default(), before), |page| (page, &before[1..]));
    let value_of = |word: &str| options(page).find(|option| word == option.0 || word == option.1).and_then(|it| it.2);
    let is_first = words.is_empty();
    let mut all: Vec<&str> = loop {
        match words {
            [] if current.starts_with('-') => break options(page).map(|option| option.1).collect(),
            [] if is_first => break entries(page, &["Commands", "Shells"]).collect(),
            [option] if let Some(value) = value_of(option) => {
                break value.split('|').filter(|_| value.contains('|')).collect();
            }
            [option, _, rest @ ..] if value_of(option).is_some() => words = rest,
            // What follows the program's name, or `--`, is the program's.
            [word, rest @ ..] if *word != "--" && (command.is_some() || word.starts_with('-')) => words = rest,
            _ => break Vec::new(),
        }
    };
    all.extend(sdk::COMMANDS.iter().filter(|_| before.is_empty()));
    all.retain(|candidate| candidate.starts_with(current));
    all
}
