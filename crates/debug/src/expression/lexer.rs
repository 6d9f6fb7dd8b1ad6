//! Splits an expression into tokens.

use super::{Literal, MOST_BYTES, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Literal(Literal),
    /// What is between the quotes, with its escapes undone.
    Interpolated(String),
    /// `>` always stands alone, since two may end two lists of type arguments.
    Symbol(&'static str),
}

const SYMBOLS: [&str; 44] = [
    "<<=", "??=", "?.", "??", "&&", "||", "==", "!=", "<=", "<<", "=>", "->", "++", "--", "+=", "-=", "*=", "/=", "%=",
    "&=", "|=", "^=", "..", "(", ")", "[", "]", "{", "}", ".", ",", "?", ":", "+", "-", "*", "/", "%", "&", "|", "^",
    "!", "~", "<",
];

/// Each with the offset at which it starts.
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>> {
    if text.len() > MOST_BYTES {
        return Err(format!("the expression is longer than {MOST_BYTES} bytes"));
    }
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (token, after) = token(rest)?;
        tokens.push((text.len() - rest.len(), token));
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn token(text: &str) -> Result<(Token<'_>, &str)> {
    let unprefixed = text.trim_start_matches(['$', '@']);
    let prefix = &text[..text.len() - unprefixed.len()];
    if let Some(inside) = unprefixed.strip_prefix('"') {
        let (units, rest) = quoted(inside, '"', prefix.contains('@'), prefix.contains('$'))?;
        let interpolated = prefix.contains('$').then(|| Token::Interpolated(String::from_utf16_lossy(&units)));
        return Ok((interpolated.unwrap_or(Token::Literal(Literal::String(units))), rest));
    }
    if let Some(inside) = text.strip_prefix('\'') {
        let (units, rest) = quoted(inside, '\'', false, false)?;
        let &[unit] = &units[..] else { return Err("a character literal must hold one character".into()) };
        return Ok((Token::Literal(Literal::Char(unit)), rest));
    }
    if text.strip_prefix('.').unwrap_or(text).starts_with(|it: char| it.is_ascii_digit()) {
        return number(text);
    }
    if unprefixed.starts_with(is_in_word) {
        let end = prefix.len() + unprefixed.find(|it| !is_in_word(it)).unwrap_or(unprefixed.len());
        return Ok((Token::Word(&text[..end]), &text[end..]));
    }
    let is_fraction = |symbol| symbol == "?." && text[2..].starts_with(|it: char| it.is_ascii_digit());
    match SYMBOLS.into_iter().chain([">", "="]).find(|&symbol| text.starts_with(symbol) && !is_fraction(symbol)) {
        Some(symbol) => Ok((Token::Symbol(symbol), &text[symbol.len()..])),
        None => Err(format!("unexpected `{}`", text.chars().next().unwrap_or(' '))),
    }
}

fn quoted(text: &str, quote: char, is_verbatim: bool, has_holes: bool) -> Result<(Vec<u16>, &str)> {
    let (mut units, mut rest, mut depth) = (Vec::new(), text.chars(), 0u32);
    loop {
        let mut character = rest.next().ok_or("a closing quote is missing")?;
        let is_doubled = rest.as_str().starts_with(character);
        match character {
            '{' | '}' if has_holes && depth == 0 && is_doubled => units.extend(rest.next().map(|it| it as u16)),
            '{' if has_holes => depth += 1,
            '}' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            '"' if is_verbatim && is_doubled => _ = rest.next(),
            _ if character == quote => return Ok((units, rest.as_str())),
            '\\' if !is_verbatim => {
                let code = escaped(&mut rest)?;
                let Some(whole) = char::from_u32(code) else {
                    units.push(u16::try_from(code).map_err(|_| "an escape names no character")?);
                    continue;
                };
                character = whole;
            }
            _ => {}
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
}

fn escaped(rest: &mut std::str::Chars) -> Result<u32> {
    const SIMPLE: [&str; 2] = ["0abefnrtv\\'\"", "\0\x07\x08\x1b\x0c\n\r\t\x0b\\'\""];
    let letter = rest.next().ok_or("a closing quote is missing")?;
    let available = rest.clone().take_while(char::is_ascii_hexdigit).count();
    let count = match letter {
        'u' => 4,
        'U' => 8,
        'x' => available.clamp(1, 4),
        _ => {
            return SIMPLE[0]
                .find(letter)
                .map(|at| SIMPLE[1].as_bytes()[at].into())
                .ok_or(format!("`\\{letter}` is no escape"));
        }
    };
    let digits: String = rest.take(count).collect();
    u32::from_str_radix(&digits, 16).ok().filter(|_| available >= count).ok_or(format!("`\\{letter}` lacks digits"))
}

fn number(text: &str) -> Result<(Token<'_>, &str)> {
    let bytes = text.as_bytes();
    let radix = match bytes {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let goes_on = |&at: &usize| {
        let before_digit = radix == 10 && bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
        match bytes[at] {
            b'.' => before_digit,
            b'+' | b'-' => before_digit && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
            other => other.is_ascii_alphanumeric() || other == b'_',
        }
    };
    let (written, rest) = text.split_at((0..bytes.len()).take_while(goes_on).count());
    let clean = written.replace('_', "").to_ascii_lowercase();
    let digits = clean.trim_end_matches(if radix == 10 { &['u', 'l', 'f', 'd', 'm'][..] } else { &['u', 'l'] });
    let literal = match &clean[digits.len()..] {
        "f" => digits.parse().ok().map(Literal::Single),
        "m" => decimal(digits),
        suffix if suffix == "d" || suffix.is_empty() && radix == 10 && digits.contains(['.', 'e']) => {
            digits.parse().ok().map(Literal::Double)
        }
        suffix @ ("" | "u" | "l" | "ul" | "lu") => {
            let value = u64::from_str_radix(&digits[if radix == 10 { 0 } else { 2 }..], radix).ok();
            value.map(|value| Literal::Integer {
                value,
                is_unsigned: suffix.contains('u'),
                is_long: suffix.contains('l'),
            })
        }
        _ => None,
    };
    Ok((Token::Literal(literal.ok_or(format!("`{written}` is no number that C# can hold"))?), rest))
}

fn decimal(text: &str) -> Option<Literal> {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let factor = 10u128.checked_pow(u32::try_from(-scale).unwrap_or(0))?;
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor)?;
    (digits >> 96 == 0 && scale <= 28).then_some(Literal::Decimal { digits, scale: scale.max(0) as u32 })
}
