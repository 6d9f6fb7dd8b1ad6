//! Reads JSON as the stock host does: a byte-order mark, both styles of comment, text that is not UTF-8 and
//! anything after the value are allowed.

use serde_json::Value;
use std::io::{ErrorKind, Read};
use std::path::Path;

const LARGEST_FILE: u64 = 64 << 20;

/// Gives `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Value>, String> {
    let mut bytes = Vec::with_capacity(4096);
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > LARGEST_FILE => Err(format!("it is larger than {} MB", LARGEST_FILE >> 20)),
        Ok(_) => parse(bytes).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

fn parse(mut bytes: Vec<u8>) -> Result<Value, String> {
    blank_comments(&mut bytes);
    let text = String::from_utf8_lossy(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes));
    let first = serde_json::Deserializer::from_str(&text).into_iter().next();
    first.ok_or("it is empty")?.map_err(|error| error.to_string())
}

/// Overwrites comments with spaces, so that errors still give the right line and column.
fn blank_comments(text: &mut [u8]) {
    let mut in_string = false;
    let mut position = 0;
    while position < text.len() {
        let rest = &mut text[position..];
        position += match (in_string, &*rest) {
            (true, [b'\\', ..]) => 2,
            (_, [b'"', ..]) => {
                in_string = !in_string;
                1
            }
            (false, [b'/', b'/', ..]) => {
                let length = rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len());
                blank(&mut rest[..length])
            }
            // An unclosed comment stays, for the parser to report.
            (false, [b'/', b'*', body @ ..]) => match body.windows(2).position(|pair| pair == b"*/") {
                Some(length) => blank(&mut rest[..length + 4]),
                None => return,
            },
            _ => 1,
        };
    }
}

fn blank(comment: &mut [u8]) -> usize {
    comment.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    comment.len()
}

/// The members of an object; anything else has none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_comments_but_not_their_marks_in_strings() {
        let text = "\u{feff}{ // one\n \"a\": \"x\\\"//y\", /* two\n */ \"b\": \"/*\" }";
        assert_eq!(parse(text.into()).unwrap(), serde_json::json!({ "a": "x\"//y", "b": "/*" }));
    }

    #[test]
    fn reports_positions_in_the_original_text() {
        assert!(parse("/* a\nb */\n{,}".into()).unwrap_err().contains("line 3 column 2"));
        assert!(parse("{ /* open }".into()).is_err());
    }
}
