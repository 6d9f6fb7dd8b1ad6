//! `marshal(...)` (II.7.4, II.23.4).

use super::lexer::Kind;
use super::types::compressed;
use super::{Assembler, Parsed};
use crate::keywords::NATIVE_TYPES;

const FIXED_STRING: u8 = 0x17;
const SAFE_ARRAY: u8 = 0x1D;
const FIXED_ARRAY: u8 = 0x1E;
const ARRAY: u8 = 0x2A;
const CUSTOM: u8 = 0x2C;
const UNSTATED: u8 = 0x50;

pub fn counted(text: &str) -> Vec<u8> {
    [compressed(text.len()), text.into()].concat()
}

impl Assembler<'_> {
    pub fn marshalling(&mut self) -> Parsed<Option<Vec<u8>>> {
        if !self.take("marshal (") {
            return Ok(None);
        }
        let blob = if self.sees("{") { self.bytes_between("{", "}") } else { self.native_type() }?;
        self.expect(")").map(|()| Some(blob))
    }

    fn bracketed_size(&mut self) -> Parsed<Vec<u8>> {
        let size = compressed(self.word32()? as usize);
        self.expect("]").map(|()| size)
    }

    fn native_type(&mut self) -> Parsed<Vec<u8>> {
        if self.take("custom (") {
            let texts = self.list(")", Self::text)?;
            let unused = std::iter::repeat_n("", 4usize.saturating_sub(texts.len()));
            return Ok([CUSTOM]
                .into_iter()
                .chain(unused.chain(texts.iter().map(String::as_str)).flat_map(counted))
                .collect());
        }
        if self.take("fixed sysstring [") {
            return Ok([vec![FIXED_STRING], self.bracketed_size()?].concat());
        }
        if self.take("fixed array [") {
            return Ok([vec![FIXED_ARRAY], self.bracketed_size()?, self.nested(Self::native_type)?].concat());
        }
        let element = NATIVE_TYPES.iter().find(|row| self.take(row.0)).map(|row| row.1);
        if element == Some(SAFE_ARRAY) && !self.sees(")") {
            return self
                .fail("the element type of a safe array is not supported; give the bytes, as in `marshal({1D 08})`");
        }
        if !self.take("[") {
            return Ok(element.into_iter().collect());
        }
        let count = (self.at.kind == Kind::Number).then(|| self.word32()).transpose()?;
        let parameter = self.take("+").then(|| self.word32()).transpose()?;
        self.expect("]")?;
        let numbers = match (parameter, count) {
            (None, None) => vec![],
            (Some(parameter), None) => vec![parameter],
            (parameter, Some(count)) => vec![parameter.unwrap_or(0), count, parameter.is_some().into()],
        };
        Ok([ARRAY, element.unwrap_or(UNSTATED)]
            .into_iter()
            .chain(numbers.into_iter().flat_map(|it| compressed(it as usize)))
            .collect())
    }
}
