//! Where a report goes, and the pages that hold one.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// A file that is opened before the program runs, which may take long or change the working folder.
pub struct Output {
    pub path: PathBuf,
    file: File,
}

impl Output {
    pub fn create(path: &Path) -> std::io::Result<Self> {
        Ok(Self { path: path.to_owned(), file: File::create(path)? })
    }

    pub(crate) fn write(&self, text: &str) {
        if let Err(error) = (&self.file).write_all(text.as_bytes()) {
            eprintln!("cilica: {}: cannot write it: {error}", self.path.display());
        }
    }
}

/// The program may have closed its output, which is no reason to fail.
pub(crate) fn print(text: &str) {
    let mut out = std::io::stdout();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

/// The script makes text nodes of the data, which is in the page only as JSON. No `<` in it can end that.
pub(crate) fn page(style: &str, script: &str, data: &impl Serialize) -> String {
    let json = serde_json::to_string(data).expect("a report is plain data").replace('<', "\\u003c");
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>cilica</title>\n<style>\n{}{style}</style>\n<body>\n<noscript>This page needs JavaScript.</noscript>\n\
         <script id=\"data\" type=\"application/json\">{json}</script>\n<script>\n{}{script}</script>\n",
        include_str!("page.css"),
        include_str!("page.js"),
    )
}

/// A program's names and strings must not steer a terminal, or break a line of a report.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}

pub(crate) fn with_commas(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}
