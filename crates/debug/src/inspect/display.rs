//! A value as one line of text.

use cilica_metadata::attribute;
use cilica_types::{ElementType, Known, Type};

use super::constants::little_endian;
use super::convert::kind_of;
use super::members::debugger_attribute;
use super::number::Number;
use super::{Held, Inspector, Value, lineage};
use crate::expression::{self, Part};
use crate::names::{array_name, is_core_type, type_name};
use crate::{Failure, Result};

/// How far the display of one object may lead through those of others.
const MOST_DEPTH: u32 = 4;
const MOST_CHARS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    /// Strings are not cut short.
    Whole,
    /// Nor quoted.
    Unquoted,
}

fn escaped(chars: &[u16], quote: char) -> String {
    let mut text = String::from(quote);
    for character in char::decode_utf16(chars.iter().copied()) {
        match character {
            Ok(character @ ('\n' | '\r' | '\t' | '\0' | '\\')) => text.extend(character.escape_debug()),
            Ok(character) if character == quote => text.extend(['\\', quote]),
            Ok(character) if character.is_control() => text += &format!("\\u{:04x}", character as u32),
            Ok(character) => text.push(character),
            Err(half) => text += &format!("\\u{:04x}", half.unpaired_surrogate()),
        }
    }
    text.push(quote);
    text
}

/// As `ToString` gives it in the invariant culture.
fn real_text(real: f64, is_single: bool) -> String {
    let (plain, scientific) = match is_single {
        true => ((real as f32).to_string(), format!("{:E}", real as f32)),
        false => (real.to_string(), format!("{real:E}")),
    };
    let Some((digits, exponent)) = scientific.split_once('E') else { return plain.replace("inf", "Infinity") };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let count = digits.chars().filter(char::is_ascii_digit).count() as i32;
    let is_plain = (-4..count.max(if is_single { 7 } else { 15 })).contains(&exponent);
    if is_plain { plain } else { format!("{digits}E{exponent:+03}") }
}

fn enum_text(ty: Type, bits: u64) -> Option<String> {
    let value =
        |field: cilica_types::Field| Some(little_endian(ty.module().metadata().constant_of(field.token())?.value()));
    let mut members: Vec<_> = ty.fields().filter_map(|field| Some((value(field)?, field.name()))).collect();
    if let Some(member) = members.iter().find(|member| member.0 == bits) {
        return Some(member.1.to_owned());
    }
    members.sort_by_key(|member| std::cmp::Reverse(member.0));
    let (mut rest, mut names) = (bits, Vec::new());
    for (flags, name) in members.into_iter().filter(|_| ty.has_attribute("System", "FlagsAttribute")) {
        if flags != 0 && rest & flags == flags {
            rest &= !flags;
            names.insert(0, name);
        }
    }
    (rest == 0 && !names.is_empty()).then(|| names.join(" | "))
}

/// The text of a type's own `DebuggerDisplay`, and that of its `Name`.
fn display_attribute(ty: Type) -> Option<(&'static str, Option<&'static str>)> {
    let mut arguments =
        debugger_attribute(ty.module(), ty.token(), "DebuggerDisplayAttribute").filter(|_| !ty.is_array())?;
    let (text, count) = (arguments.serialized_string().ok()??, arguments.named_argument_count().ok()?);
    let no_enums = &mut |_: &str| Err(cilica_metadata::Error::Invalid("attribute"));
    let mut named = (0..count).map_while(|_| arguments.named_argument(no_enums).ok());
    let name = named.find(|argument| argument.name == "Name").and_then(|argument| match argument.value {
        attribute::Value::String(text) => str::from_utf8(text?).ok(),
        _ => None,
    });
    Some((text, name))
}

impl Inspector<'_> {
    pub fn display(&mut self, value: &Value, style: Style) -> Result<String> {
        let value = self.concrete(value)?;
        let ty = value.ty;
        Ok(match value.held {
            _ if ty.is_void() => "(no value)".to_owned(),
            Held::Object(None) => "null".to_owned(),
            Held::Bits(bits) => self.scalar_text(ty, bits, style),
            _ if let Some(chars) =
                self.chars(&value, if style == Style::Plain { MOST_CHARS + 1 } else { usize::MAX })? =>
            {
                match style {
                    Style::Unquoted => String::from_utf16_lossy(&chars),
                    Style::Plain if chars.len() > MOST_CHARS => escaped(&chars[..MOST_CHARS], '"') + "...",
                    _ => escaped(&chars, '"'),
                }
            }
            _ if is_core_type(ty, "System", "Decimal") => self.decimal_text(&value)?,
            _ if let Some(array) = self.sequence(&value)?.filter(|_| ty.is_array()) => {
                let lengths: Vec<_> = array.dimensions.iter().map(|dimension| dimension.1.to_string()).collect();
                format!("{{{}}}", array_name(ty, &lengths.join(", ")))
            }
            // An object whose own text fails is still worth looking into.
            _ => self.own_text(&value, style).unwrap_or_else(|| format!("{{{}}}", type_name(ty))),
        })
    }

    fn scalar_text(&self, ty: Type, bits: u64, style: Style) -> String {
        let (kind, digits) = (kind_of(ty), 2 * ty.size().unwrap_or(8) as usize);
        match Number::of(kind, bits) {
            _ if ty.is_enum()
                && let Some(text) = enum_text(ty, bits) =>
            {
                text
            }
            _ if kind == ElementType::Boolean => (bits != 0).to_string(),
            _ if kind == ElementType::Char && style == Style::Unquoted => String::from_utf16_lossy(&[bits as u16]),
            _ if kind == ElementType::Char => format!("{bits} {}", escaped(&[bits as u16], '\'')),
            Number::Real(real) => real_text(real, kind == ElementType::R4),
            Number::Whole(_) if self.is_hex || ty.is_pointer() => format!("0x{bits:0digits$x}"),
            Number::Whole(whole) => whole.to_string(),
        }
    }

    /// From the `DebuggerDisplay` or the `ToString` of the most derived type that has either.
    fn own_text(&mut self, value: &Value, style: Style) -> Option<String> {
        for ty in lineage(value.ty).take_while(|ty| !ty.is(Known::Object) && !ty.is(Known::ValueType)) {
            if let Some((template, _)) = display_attribute(ty) {
                return self.expand_for(value, template);
            }
            let text = match ty.find_method("ToString", 0).filter(|method| method.is_virtual()) {
                _ if ty.is(Known::Exception) => {
                    format!("{}: {}", type_name(value.ty), self.text_of_member(value, "Message").unwrap_or_default())
                }
                Some(_) if value.ty.can_cast_to(ty.system().known(Known::Exception).ok()?).ok()? => continue,
                Some(method) => {
                    let text = self.invoke(method, Some(value), &[]).ok()?;
                    String::from_utf16_lossy(&self.chars(&text, MOST_CHARS).ok()??)
                }
                None => continue,
            };
            return Some(if style == Style::Unquoted { text } else { format!("{{{text}}}") });
        }
        None
    }

    /// What an element calls itself in place of its index, as the entries of a dictionary do.
    pub(super) fn own_name(&mut self, value: &Value) -> Option<String> {
        let value = self.concrete(value).ok().filter(|value| !value.is_null())?;
        self.expand_for(&value, lineage(value.ty).find_map(display_attribute)?.1?)
    }

    fn expand_for(&mut self, subject: &Value, template: &str) -> Option<String> {
        let parts = expression::parse_template(template).ok().filter(|_| self.display_depth < MOST_DEPTH)?;
        let outer = self.subject.replace(subject.clone());
        self.display_depth += 1;
        let text = self.expand(&parts, Style::Plain);
        self.display_depth -= 1;
        self.subject = outer;
        Some(text)
    }

    /// A hole that fails shows why.
    pub fn expand(&mut self, parts: &[Part], style: Style) -> String {
        let text = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Hole(expression, format) => {
                let shown = self.evaluate(expression).and_then(|value| self.display_as(&value, format, style));
                shown.unwrap_or_else(|failure| format!("<{}>", self.explain(failure)))
            }
        };
        parts.iter().map(text).collect()
    }

    /// `format` has specifiers, each after a comma: `h` and `d` for the base, `nq` for no quotes.
    pub fn display_as(&mut self, value: &Value, format: &str, style: Style) -> Result<String> {
        let has = |specifier| format.split(',').any(|it| it.trim() == specifier);
        let was_hex = self.is_hex;
        self.is_hex = (was_hex || has("h")) && !has("d");
        let text = self.display(value, if has("nq") { Style::Unquoted } else { style });
        self.is_hex = was_hex;
        text
    }

    /// The declared type, and the exact one if that is another.
    pub fn type_text(&self, value: &Value) -> String {
        match self.concrete(value) {
            Ok(exact) if !exact.is_null() && exact.ty != value.ty && !value.ty.is_nullable() => {
                format!("{} {{{}}}", type_name(value.ty), type_name(exact.ty))
            }
            _ => type_name(value.ty),
        }
    }

    pub fn explain(&mut self, failure: Failure) -> String {
        match failure {
            Failure::Refused(reason) => reason,
            Failure::TimedOut => "the evaluation timed out, and was aborted".to_owned(),
            Failure::Thrown(exception) => {
                let exception = self.value_of(exception);
                let message = self.text_of_member(&exception, "Message").unwrap_or_default();
                format!("it threw {}: {message}", type_name(exception.ty))
            }
        }
    }
}
