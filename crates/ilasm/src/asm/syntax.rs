//! The small pieces of the grammar: keywords, names, numbers, strings, byte lists and blocks.

use super::lexer::Kind;
use super::{Assembler, MOST_ERRORS, MOST_NESTING, Parsed, Problem};
use crate::keywords::Keyword;

impl Assembler<'_> {
    pub fn advance(&mut self) {
        self.at = self.at.next();
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(Problem(self.at.start, message.into()))
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        match self.at.kind {
            Kind::End => self.fail(format!("expected {what}, but the file ends")),
            _ => self.fail(format!(
                "expected {what}, found `{}`",
                self.at.text.chars().take(40).collect::<String>().escape_debug()
            )),
        }
    }

    #[inline]
    pub fn sees(&self, token: &str) -> bool {
        self.at.text == token
    }

    /// Passes the tokens of a phrase, if they all come next.
    #[inline]
    pub fn take(&mut self, phrase: &str) -> bool {
        // Most phrases are tried in vain.
        phrase.as_bytes().first() == self.at.text.as_bytes().first() && self.take_whole(phrase.as_bytes())
    }

    fn take_whole(&mut self, mut phrase: &[u8]) -> bool {
        let mut at = self.at;
        while let Some(rest) = at.strip_from(phrase) {
            at = at.next();
            let Some((_, next)) = rest.split_first() else {
                self.at = at;
                return true;
            };
            phrase = next;
        }
        false
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed {
        if self.take(phrase) { Ok(()) } else { self.expected(&format!("`{phrase}`")) }
    }

    /// Applies one keyword to `flags`, if one comes next.
    pub fn flag(&mut self, flags: &mut u32, table: &[Keyword]) -> bool {
        if matches!(self.at.text, "flags" | "callconv") {
            let start = self.at;
            self.advance();
            if self.take("(")
                && let Ok(bits) = self.word32()
                && self.take(")")
            {
                *flags |= bits;
                return true;
            }
            self.at = start;
        }
        table
            .iter()
            .find(|keyword| self.take(keyword.0))
            .map(|&(_, mask, value)| *flags = *flags & !mask | value)
            .is_some()
    }

    pub fn flags(&mut self, table: &[Keyword]) -> u32 {
        let mut flags = 0;
        while self.flag(&mut flags, table) {}
        flags
    }

    pub fn sees_name(&self) -> bool {
        self.at.kind == Kind::Quoted || (self.at.kind == Kind::Word && !self.at.text.starts_with('.'))
    }

    /// A name with any dots in it, such as `A.'b c'.D` or `.ctor`.
    pub fn name(&mut self) -> Parsed<String> {
        let mut name = String::new();
        loop {
            let is_open = match self.at.kind {
                Kind::Quoted => {
                    name += &self.at.unquoted().map_or_else(|| self.fail("the name is not closed"), Ok)?;
                    false
                }
                Kind::Word | Kind::Number if self.at.kind == Kind::Word || !name.is_empty() => {
                    name.push_str(self.at.text);
                    name.ends_with('.')
                }
                _ if self.sees(".") && !name.is_empty() => {
                    name.push('.');
                    true
                }
                _ => return self.expected("a name"),
            };
            self.advance();
            let goes_on = self.at.is_adjacent && self.at.text.starts_with('.') && !self.sees("...");
            if !is_open && !goes_on {
                return Ok(name);
            }
        }
    }

    /// Strings joined by `+`.
    pub fn text(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            if !matches!(self.at.kind, Kind::Text | Kind::Quoted) {
                return self.expected("a string");
            }
            text += &self.at.unquoted().map_or_else(|| self.fail("the string is not closed"), Ok)?;
            self.advance();
            if !self.take("+") {
                return Ok(text);
            }
        }
    }

    /// A number of more than 64 bits keeps its low ones, as in other assemblers.
    pub fn integer(&mut self) -> Parsed<i64> {
        if self.take("int32 (") || self.take("int64 (") {
            let value = self.nested(Self::integer)?;
            return self.expect(")").map(|()| value);
        }
        let (sign, digits) = self.at.text.strip_prefix('-').map_or((1, self.at.text), |digits| (-1, digits));
        let (radix, digits) = match digits.as_bytes() {
            [b'0', b'x' | b'X', _, ..] => (16, &digits[2..]),
            [b'0', rest @ ..] if rest.iter().all(|digit| matches!(digit, b'0'..=b'7')) => (8, digits),
            _ => (10, digits),
        };
        let value = digits.chars().try_fold(0i64, |value, digit| {
            Some(value.wrapping_mul(radix.into()).wrapping_add(digit.to_digit(radix)?.into()))
        });
        let Some(value) = value.filter(|_| self.at.kind == Kind::Number) else { return self.expected("an integer") };
        self.advance();
        Ok(value.wrapping_mul(sign))
    }

    pub fn word32(&mut self) -> Parsed<u32> {
        self.integer().map(|value| value as u32)
    }

    pub fn sees_integer(&self) -> bool {
        self.at.kind == Kind::Number && (self.at.text.contains(['x', 'X']) || !self.at.text.contains(['.', 'e', 'E']))
    }

    /// The bytes of a float. With `integer_is_bits`, an integer gives them rather than the value.
    pub fn float(&mut self, is_single: bool, integer_is_bits: bool) -> Parsed<Vec<u8>> {
        let encode =
            |value: f64| if is_single { (value as f32).to_le_bytes().to_vec() } else { value.to_le_bytes().to_vec() };
        let size = if is_single { 4 } else { 8 };
        if let Some(is_given_single) =
            [true, false].into_iter().find(|&single| self.take(if single { "float32 (" } else { "float64 (" }))
        {
            let bytes = self.nested(|assembler| assembler.float(is_given_single, true))?;
            self.expect(")")?;
            return Ok(match (<[u8; 4]>::try_from(&bytes[..]), <[u8; 8]>::try_from(&bytes[..])) {
                (Ok(single), _) if !is_single => encode(f32::from_le_bytes(single).into()),
                (_, Ok(double)) if is_single => encode(f64::from_le_bytes(double)),
                _ => bytes,
            });
        }
        if self.sees("(") || self.take("bytearray") {
            let mut bytes = self.bytes()?;
            bytes.resize(size, 0);
            return Ok(bytes);
        }
        if self.sees_integer() && (integer_is_bits || self.at.text.contains(['x', 'X'])) {
            let value = self.integer()?;
            return Ok(if integer_is_bits { value.to_le_bytes()[..size].to_vec() } else { encode(value as f64) });
        }
        if self.take("- inf") || self.take("- Infinity") {
            return Ok(encode(f64::NEG_INFINITY));
        }
        let bytes = match is_single {
            true => self.at.text.parse().map(|value: f32| value.to_le_bytes().to_vec()),
            false => self.at.text.parse().map(encode),
        };
        let Ok(bytes) = bytes else { return self.expected("a number") };
        self.advance();
        Ok(bytes)
    }

    /// Pairs of hexadecimal digits, in parentheses.
    pub fn bytes(&mut self) -> Parsed<Vec<u8>> {
        self.bytes_between("(", ")")
    }

    pub fn bytes_between(&mut self, open: &str, close: &str) -> Parsed<Vec<u8>> {
        self.expect(open)?;
        let mut bytes = Vec::new();
        while !self.take(close) {
            let digits = self.at.rest().bytes().take(2).take_while(u8::is_ascii_hexdigit).count();
            bytes.push(
                u8::from_str_radix(&self.at.rest()[..digits], 16).or_else(|_| self.expected("a hexadecimal byte"))?,
            );
            self.at = self.at.within(digits);
        }
        Ok(bytes)
    }

    /// Items separated by commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            if !items.is_empty() && !self.take(",") {
                return self.expected(&format!("`,` or `{close}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MOST_NESTING {
            return self.fail(format!("things are nested more than {MOST_NESTING} deep"));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn block(&mut self, item: &mut dyn FnMut(&mut Self) -> Parsed) -> Parsed {
        self.nested(|assembler| {
            assembler.expect("{")?;
            assembler.items(Kind::Punctuation, item);
            assembler.expect("}")
        })
    }

    /// Parses up to the end of the file or, for `Punctuation`, of the block. A problem is noted, and
    /// costs the rest of its line and any block that follows.
    pub fn items(&mut self, end: Kind, item: &mut dyn FnMut(&mut Self) -> Parsed) {
        while self.at.kind != Kind::End && !(end == Kind::Punctuation && self.sees("}")) {
            if self.take(";") {
                continue;
            }
            let start = self.at.start;
            let Err(problem) = item(self) else { continue };
            self.problems.push(problem);
            let mut open = 0;
            while self.at.kind != Kind::End {
                let resumes =
                    open == 0 && self.at.start > start && (self.sees("}") || (self.at.starts_line && !self.sees("{")));
                if resumes && self.problems.len() < MOST_ERRORS {
                    break;
                }
                open = (open + u32::from(self.sees("{"))).saturating_sub(self.sees("}").into());
                self.advance();
            }
        }
    }
}
