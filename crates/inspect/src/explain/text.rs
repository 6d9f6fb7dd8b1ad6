//! The report as text.

use super::report::{Life, Report};
use crate::output::{printable, with_commas};

pub fn render(report: &Report) -> String {
    let lines = report.methods.iter().flat_map(|life| lines_of(report, life));
    lines.map(|line| printable(&line) + "\n").collect()
}

fn lines_of(report: &Report, life: &Life) -> Vec<String> {
    let body = &report.bodies[life.body];
    let mut lines = vec![String::new(), life.name.clone()];
    let mut section = |title: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| format!("  {title}")));
        lines.extend(items.iter().map(|item| format!("    {item}")));
    };
    let history = life.history.iter().map(|happening| {
        let times =
            if happening.times > 1 { format!(" ({} times)", with_commas(happening.times)) } else { String::new() };
        format!("{:8.1} ms  {}{times}", happening.milliseconds, happening.text)
    });
    section("History", history.collect());
    section(
        "Profile",
        life.profile.iter().map(|(offset, text)| format!("{:19} {text}", body.position(*offset))).collect(),
    );
    for version in &life.versions {
        let remarks = version.remarks.iter().map(|remark| {
            let place = version.places[remark.place as usize];
            let (position, indent) = (report.bodies[place.body].position(place.offset), "| ".repeat(remark.depth));
            format!("{indent}{position:19} {:14} {}", remark.verdict, remark.text)
        });
        section(&version.title, remarks.collect());
    }
    section("In other methods", life.callers.clone());
    lines
}
