//! The types of generated programs.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    SByte,
    Byte,
    Short,
    UShort,
    Int,
    UInt,
    Long,
    ULong,
    Float,
    Double,
}

impl Number {
    /// With repeats, in about the proportions of real code.
    pub const WEIGHTED: [Number; 16] = {
        use Number::*;
        [SByte, Byte, Short, UShort, Int, Int, Int, Int, Int, UInt, Long, Long, ULong, Float, Double, Double]
    };

    pub fn is_real(self) -> bool {
        matches!(self, Number::Float | Number::Double)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Number(Number),
    Bool,
    Array(Number),
    /// One of the generated structs, by index.
    Struct(usize),
    /// The prelude's class hierarchy.
    Node,
}

pub const INT: Type = Type::Number(Number::Int);

impl Type {
    /// A statement that adds `value` to the checksum.
    pub fn mix(self, value: &str) -> String {
        match self {
            Type::Number(number) if !number.is_real() => format!("Mix((long){value});"),
            Type::Array(number) => {
                format!("foreach (var item in {value} ?? []) {}", Type::Number(number).mix("item"))
            }
            Type::Struct(_) => format!("{value}.MixFields();"),
            _ => format!("Mix({value});"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Number(number) => write!(f, "{number}"),
            Type::Bool => f.write_str("bool"),
            Type::Array(element) => write!(f, "{element}[]"),
            Type::Struct(index) => write!(f, "S{index}"),
            Type::Node => f.write_str("Node"),
        }
    }
}
