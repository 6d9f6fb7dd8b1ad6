//! Splits ILAsm text into tokens, one at a time. What a token means depends on where it stands, and
//! byte lists have rules of their own, so the parser drives this and may rewind it.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name, a keyword, a directive or an opcode; dots are part of it.
    Word,
    /// In single quotes: a name that is never a keyword.
    Quoted,
    Text,
    Number,
    Punctuation,
    End,
}

/// The token at one place in the source.
#[derive(Clone, Copy)]
pub struct Lexer<'s> {
    source: &'s str,
    pub kind: Kind,
    /// With any quotes.
    pub text: &'s str,
    pub start: usize,
    pub starts_line: bool,
    /// Nothing lies between it and the token before.
    pub is_adjacent: bool,
}

pub fn is_word_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte < 0x80 {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'@' | b'?' | b'`' | b'#');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

impl<'s> Lexer<'s> {
    pub fn at(source: &'s str, position: usize) -> Self {
        let bytes = source.as_bytes();
        let (mut start, mut starts_line) = (position, position == 0);
        loop {
            while bytes.get(start) == Some(&b' ') {
                start += 1;
            }
            start += match &bytes[start..] {
                [b'\n', ..] => {
                    starts_line = true;
                    1
                }
                [b'\t' | b'\r' | 0x0C | 0x1A | 0, ..] => 1,
                [0xC2, 0xA0, ..] => 2,
                [b'/', b'/', ..] => source[start..].find('\n').unwrap_or(bytes.len() - start),
                [b'/', b'*', ..] => source[start + 2..].find("*/").map_or(bytes.len() - start, |length| length + 4),
                _ => break,
            };
        }
        let (kind, length) = measure(&bytes[start..]);
        Self { source, kind, text: &source[start..start + length], start, starts_line, is_adjacent: start == position }
    }

    pub fn next(self) -> Self {
        Self::at(self.source, self.start + self.text.len())
    }

    /// The next token that may be a brace or a directive. Others are passed over without being measured.
    pub fn next_structure(self) -> Self {
        let (bytes, from) = (self.source.as_bytes(), self.start + self.text.len());
        let may_matter = |&at: &usize| match bytes[at] {
            b'{' | b'}' | b'"' | b'\'' | b'/' => true,
            b'.' | b'#' => at == from || !(is_word_byte(bytes[at - 1]) && bytes[at - 1].is_ascii()),
            _ => false,
        };
        Self::at(self.source, (from..bytes.len()).find(may_matter).unwrap_or(bytes.len()))
    }

    /// What is left of a phrase whose first word is this token.
    #[inline]
    pub fn strip_from(self, phrase: &[u8]) -> Option<&[u8]> {
        let (word, rest) = phrase.split_at_checked(self.text.len())?;
        // Words are too short to pay for a call of `memcmp`.
        (matches!(rest, [] | [b' ', ..]) && word.iter().zip(self.text.bytes()).all(|(&one, other)| one == other))
            .then_some(rest)
    }

    /// The token that starts this many bytes into this one.
    pub fn within(self, bytes: usize) -> Self {
        Self::at(self.source, self.start + bytes)
    }

    /// From this token's start.
    pub fn rest(self) -> &'s str {
        &self.source[self.start..]
    }

    /// The contents of a quoted token; None if it is not closed.
    pub fn unquoted(self) -> Option<Cow<'s, str>> {
        let inside = self.text[1..].strip_suffix(&self.text[..1])?;
        if !inside.contains('\\') {
            return Some(inside.into());
        }
        let (mut text, mut characters) = (String::new(), inside.chars().peekable());
        while let Some(character) = characters.next() {
            if character != '\\' {
                text.push(character);
                continue;
            }
            match characters.next()? {
                '\r' | '\n' => while characters.next_if(|it| it.is_whitespace()).is_some() {},
                digit @ '0'..='7' => {
                    let more = std::iter::from_fn(|| characters.next_if(|it| it.is_digit(8))).take(2);
                    text.extend(char::from_u32(
                        [digit].into_iter().chain(more).fold(0, |code, it| 8 * code + (it as u32 - 48)),
                    ));
                }
                other => {
                    text.push("tnrabfv".find(other).map_or(other, |index| b"\t\n\r\x07\x08\x0C\x0B"[index].into()))
                }
            }
        }
        Some(text.into())
    }
}

fn measure(bytes: &[u8]) -> (Kind, usize) {
    let run =
        |from: usize, accepts: fn(u8) -> bool| from + bytes[from..].iter().take_while(|&&byte| accepts(byte)).count();
    match bytes {
        [] => (Kind::End, 0),
        [b'.', b'.', b'.', ..] => (Kind::Punctuation, 3),
        [b':', b':', ..] | [b'!', b'!', ..] => (Kind::Punctuation, 2),
        &[quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while bytes.get(end).is_some_and(|&byte| byte != quote) {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            (if quote == b'"' { Kind::Text } else { Kind::Quoted }, (end + 1).min(bytes.len()))
        }
        [b'0'..=b'9', ..] | [b'-' | b'.', b'0'..=b'9', ..] | [b'-', b'.', b'0'..=b'9', ..] => {
            let mut end = run(1, |byte| byte.is_ascii_alphanumeric());
            if matches!(bytes[end..], [b'.', ..]) && !bytes[end..].starts_with(b"..") {
                end = run(end + 1, |byte| byte.is_ascii_alphanumeric());
            }
            if matches!(bytes[end - 1..], [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]) && !bytes[..end].contains(&b'x')
            {
                end = run(end + 1, |byte| byte.is_ascii_digit());
            }
            (Kind::Number, end)
        }
        &[first, ..]
            if is_word_byte(first) || (first == b'.' && bytes.get(1).is_some_and(|&next| is_word_byte(next))) =>
        {
            (Kind::Word, bytes.iter().position(|&byte| !is_word_byte(byte) && byte != b'.').unwrap_or(bytes.len()))
        }
        _ => (Kind::Punctuation, 1),
    }
}
