//! Values that are written down: literals, and the constants of metadata and PDBs.

use cilica_metadata::Blob;
use cilica_types::{Context, ElementType, Module, Token, Type};

use super::{Held, Inspector, Value, is_scalar};
use crate::Result;
use crate::expression::Literal;

const DECIMAL_FIELDS: [&str; 3] = ["_flags", "_hi32", "_lo64"];

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

impl Inspector<'_> {
    pub(super) fn literal(&mut self, literal: &Literal) -> Result<Value> {
        use ElementType::*;
        Ok(match *literal {
            Literal::Null => self.null(),
            Literal::Boolean(truth) => self.boolean(truth),
            Literal::Char(unit) => self.primitive(Char, unit.into()),
            Literal::Single(real) => self.primitive(R4, real.to_bits().into()),
            Literal::Double(real) => self.primitive(R8, real.to_bits()),
            Literal::String(ref chars) => self.string(chars)?,
            Literal::Decimal { digits, scale } => self.decimal(false, digits, scale)?,
            Literal::Integer { value, is_unsigned, is_long } => {
                let kinds = [(I4, !is_unsigned && !is_long, 31), (U4, !is_long, 32), (I8, !is_unsigned, 63)];
                let fitting = kinds.into_iter().find(|&(_, is_allowed, bits)| is_allowed && value >> bits == 0);
                self.primitive(fitting.map_or(U8, |(kind, ..)| kind), value)
            }
        })
    }

    fn decimal(&mut self, is_negative: bool, digits: u128, scale: u32) -> Result<Value> {
        let decimal = self.default_of(self.thread.types().corelib_type("System", "Decimal")?)?;
        let words = [u64::from(is_negative) << 31 | u64::from(scale) << 16, (digits >> 64) as u64, digits as u64];
        for (name, bits) in DECIMAL_FIELDS.into_iter().zip(words) {
            let field = self.field(&decimal, name)?;
            self.assign(&super::Variable::Value(field.clone()), &Value { held: Held::Bits(bits), ..field })?;
        }
        Ok(decimal)
    }

    pub(super) fn decimal_text(&self, decimal: &Value) -> Result<String> {
        let [flags, high, low] = DECIMAL_FIELDS.map(|name| self.bits(&self.field(decimal, name)?));
        let (flags, digits) = (flags?, u128::from(high?) << 64 | u128::from(low?));
        let scale = (flags >> 16 & 0xFF) as usize;
        let digits = format!("{digits:0width$}", width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        Ok(format!(
            "{}{whole}{}{fraction}",
            if flags >> 31 & 1 == 0 { "" } else { "-" },
            if scale == 0 { "" } else { "." }
        ))
    }

    fn constant_from(&mut self, kind: ElementType, bytes: &[u8], ty: Option<Type>) -> Result<Value> {
        if kind == ElementType::String && bytes != [0xFF] {
            return self.string(&bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect::<Vec<_>>());
        }
        if kind.primitive_size().is_none() {
            return self.default_of(ty.unwrap_or(self.thread.types().object()));
        }
        let plain = self.primitive(kind, little_endian(bytes));
        Ok(Value { ty: ty.filter(|&ty| is_scalar(ty)).unwrap_or(plain.ty), ..plain })
    }

    /// That of a literal field or an optional parameter, or else the type's default.
    pub(super) fn constant(&mut self, module: Module, owner: Token, ty: Type) -> Result<Value> {
        let Some(row) = module.metadata().constant_of(owner) else { return self.default_of(ty) };
        let kind = ElementType::from_code(row.element_type() as u8).ok_or("a constant has no type")?;
        let is_null = kind.primitive_size().is_none();
        self.constant_from(kind, row.value(), Some(ty.nullable_argument().filter(|_| !is_null).unwrap_or(ty)))
    }

    /// From a LocalConstantSig.
    pub(super) fn local_constant(&mut self, module: Module, signature: &[u8]) -> Option<Value> {
        let mut blob = Blob::new(signature);
        let kind = ElementType::from_code(blob.u8().ok()?)?;
        let named_type = |blob: &mut Blob| module.resolve_type(blob.type_token().ok()?, Context::EMPTY).ok();
        if let Some(size) = kind.primitive_size() {
            let bytes = blob.bytes(size as usize).ok()?;
            return self.constant_from(kind, bytes, named_type(&mut blob)).ok();
        }
        let ty = if kind == ElementType::String { None } else { named_type(&mut blob) };
        match blob.rest() {
            [first, digits @ ..] if ty.is_some_and(|ty| ty.name() == "Decimal") && digits.len() == 12 => {
                let digits = u128::from(little_endian(&digits[8..])) << 64 | u128::from(little_endian(digits));
                self.decimal(first >> 7 != 0, digits, (first & 0x7F).into()).ok()
            }
            rest => self.constant_from(kind, rest, ty).ok(),
        }
    }
}
