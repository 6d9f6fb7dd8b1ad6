//! Draws the README's chart from the table of benchmarks in `docs/performance.md`.

use anyhow::{Context, Result, ensure};
use cilica_harness::repository;
use std::fmt::Write;
use std::fs;

const ROW_HEIGHT: usize = 18;
const TOP: usize = 40;
const NAMES_END: f64 = 135.0;

/// A column of the table, drawn as bars from `left`, with a line where dotnet stands.
struct Panel {
    title: &'static str,
    left: f64,
    pixels_for_one: f64,
    colour: &'static str,
}

const PANELS: [Panel; 2] = [
    Panel { title: "Speed (more is better)", left: 145.0, pixels_for_one: 55.0, colour: "#1f6fb2" },
    Panel { title: "Peak memory (less is better)", left: 545.0, pixels_for_one: 190.0, colour: "#b8611a" },
];

pub fn run() -> Result<()> {
    let page = fs::read_to_string(repository().join("docs/performance.md"))?;
    let table = page.lines().skip_while(|line| !line.starts_with("| benchmark ")).skip(2);
    let rows = table.take_while(|line| line.starts_with('|')).map(|line| row(line).context(line.to_owned()));
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    ensure!(!rows.is_empty(), "docs/performance.md has no table of benchmarks");
    rows.sort_by(|left, right| right.1[0].total_cmp(&left.1[0]));
    Ok(fs::write(repository().join("docs/benchmarks.svg"), draw(&rows)?)?)
}

/// The name, the speed and the memory.
fn row(line: &str) -> Option<(&str, [f64; 2])> {
    let cells: Vec<&str> = line.split('|').map(str::trim).collect();
    let ratio = |index: usize| cells.get(index)?.strip_suffix('x')?.parse().ok();
    Some((cells.get(1)?.trim_end_matches('*'), [ratio(4)?, ratio(7)?]))
}

fn draw(rows: &[(&str, [f64; 2])]) -> Result<String> {
    let bottom = TOP + ROW_HEIGHT * rows.len();
    let (mut svg, height) = (String::new(), bottom + 24);
    let font = r##"font-family="sans-serif" font-size="12" fill="#222""##;
    writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" {font}>"#)?;
    writeln!(svg, r#"<rect width="780" height="{height}" fill="white"/>"#)?;
    for Panel { title, left, pixels_for_one, .. } in PANELS {
        let (stock, label_y) = (left + pixels_for_one, bottom + 16);
        writeln!(svg, r#"<text x="{left}" y="24" font-weight="bold">{title}</text>"#)?;
        writeln!(svg, r##"<path d="M{stock} {}V{}" stroke="#222" stroke-dasharray="3"/>"##, TOP - 6, bottom + 2)?;
        writeln!(svg, r#"<text x="{stock}" y="{label_y}" text-anchor="middle">dotnet</text>"#)?;
    }
    for (index, (name, ratios)) in rows.iter().enumerate() {
        let top = TOP + ROW_HEIGHT * index;
        let baseline = top + 11;
        writeln!(svg, r#"<text x="{NAMES_END}" y="{baseline}" text-anchor="end">{name}</text>"#)?;
        for (Panel { left, pixels_for_one, colour, .. }, ratio) in PANELS.iter().zip(ratios) {
            let width = ratio * pixels_for_one;
            writeln!(svg, r#"<rect x="{left}" y="{top}" width="{width:.0}" height="13" fill="{colour}"/>"#)?;
            writeln!(svg, r#"<text x="{:.0}" y="{baseline}">{ratio:.2}x</text>"#, left + width + 4.0)?;
        }
    }
    Ok(svg + "</svg>\n")
}
