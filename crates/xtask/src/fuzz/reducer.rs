//! Cuts a generated program down, by deleting statements for as long as it still fails.
//!
//! The generator puts each statement on a line, or in a block whose braces end lines, so no parser is needed.
//! A deletion that does not compile simply does not fail in the same way.

use std::ops::Range;

pub fn reduce(program: &str, mut still_fails: impl FnMut(&str) -> bool) -> String {
    let mut lines: Vec<&str> = program.lines().collect();
    let first = lines.iter().position(|line| line.starts_with("static class Program")).map_or(0, |index| index + 1);
    let mut try_deleting = |lines: &mut Vec<&str>, range: Range<usize>| {
        if still_fails(&[&lines[..range.start], &lines[range.end..]].concat().join("\n")) {
            lines.drain(range);
        }
    };

    // Emptying the drivers first makes every later attempt quick, and leaves most methods uncalled.
    for start in (first..lines.len()).rev() {
        if lines[start].trim_start().starts_with("static void Run") {
            let body = start + 1..statement_end(&lines, start) - 1;
            try_deleting(&mut lines, body);
        }
    }
    // Outer statements go before inner ones, and uses before the declarations they need.
    for depth in 1.. {
        let starts: Vec<usize> = (first..lines.len()).filter(|&index| starts_at(lines[index], depth)).collect();
        if starts.is_empty() {
            break;
        }
        for start in starts.into_iter().rev() {
            let has_attribute = lines[start - 1].ends_with(']');
            let range = start - usize::from(has_attribute)..statement_end(&lines, start);
            try_deleting(&mut lines, range);
        }
    }
    lines.join("\n")
}

fn starts_at(line: &str, depth: usize) -> bool {
    let statement = line.trim_start();
    line.len() - statement.len() == depth * 4 && !statement.starts_with(['}', '['])
}

/// One past the statement's last line. A `try` takes its handlers along, and an `if` its `else`.
fn statement_end(lines: &[&str], start: usize) -> usize {
    let mut open = 0;
    for (index, line) in lines.iter().enumerate().skip(start) {
        open += i32::from(line.ends_with('{')) - i32::from(line.trim() == "}");
        let continues =
            |next: &&str| ["catch", "finally", "else"].iter().any(|word| next.trim_start().starts_with(word));
        if open == 0 && !lines.get(index + 1).is_some_and(continues) {
            return index + 1;
        }
    }
    lines.len()
}

#[cfg(test)]
mod tests {
    #[test]
    fn keeps_only_what_the_failure_needs() {
        let program = "static class Program {\n    a;\n    if (x) {\n        b;\n        fault;\n    }\n    else {\n        c;\n    }\n}";
        let reduced = super::reduce(program, |text| text.contains("fault"));
        assert_eq!(reduced, "static class Program {\n    if (x) {\n        fault;\n    }\n}");
    }
}
