//! `marshal(...)` (II.7.4, II.23.4).

use super::lexer::Kind;
use super::types::compressed;
use super::{Assembler, Parsed};
use crate::keywords::{NATIVE_TYPES, VARIANT_TYPES};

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

    fn safe_array(&mut self) -> Parsed<Vec<u8>> {
        let mut variant = VARIANT_TYPES.iter().find(|row| self.take(row.0)).map(|row| usize::from(row.1));
        while let Some(modifier) = ["vector", "[ ]", "&"].iter().position(|modifier| self.take(modifier)) {
            variant = Some(variant.unwrap_or(0) | 0x1000 << modifier);
        }
        let record = self.take(",").then(|| self.text()).transpose()?.map(|name| counted(&name));
        let variant = variant.or(record.as_ref().map(|_| 0)).map(compressed);
        Ok([vec![SAFE_ARRAY], variant.unwrap_or_default(), record.unwrap_or_default()].concat())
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
        let element = match self.at.kind {
            Kind::Number => Some(self.word32()? as u8),
            _ => NATIVE_TYPES.iter().find(|row| self.take(row.0)).map(|row| row.1),
        };
        if element == Some(SAFE_ARRAY) {
            return self.safe_array();
        }
        if self.take("( iidparam =") {
            let parameter = compressed(self.word32()? as usize);
            return self.expect(")").map(|()| element.into_iter().chain(parameter).collect());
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
