//! C# expressions as trees. A text has at most [`MOST_BYTES`], and its tree is at most [`MOST_DEPTH`] deep.

mod lexer;
mod parser;

pub(crate) use parser::{parse, parse_formatted};

const MOST_BYTES: usize = 8192;
const MOST_DEPTH: u32 = 100;

type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Char(u16),
    Integer { value: u64, is_unsigned: bool, is_long: bool },
    Single(f32),
    Double(f64),
    Decimal { digits: u128, scale: u32 },
    String(Vec<u16>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Name {
    pub text: String,
    pub arguments: Vec<TypeName>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TypeName {
    Path(Vec<Name>),
    /// With its rank.
    Array(Box<TypeName>, u32),
    Nullable(Box<TypeName>),
    Pointer(Box<TypeName>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pattern {
    /// Or a constant: only evaluation tells `Shape.Circle` the class from the member of an enum.
    Type(TypeName),
    Compare(&'static str, Expression),
    Not(Box<Pattern>),
    Both(Box<[Pattern; 2]>),
    Either(Box<[Pattern; 2]>),
}

/// Operators are their own text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expression {
    Literal(Literal),
    Interpolated(Vec<Part>),
    Name(Name),
    Member(Box<Expression>, Name),
    Index(Box<Expression>, Vec<Expression>),
    Call(Box<Expression>, Vec<Expression>),
    /// `a?.b.c`: the second has [`Self::Receiver`] in place of `a`.
    IfNotNull(Box<[Expression; 2]>),
    Receiver,
    /// With its one parameter.
    Lambda(String, Box<Expression>),
    Unary(&'static str, Box<Expression>),
    Binary(&'static str, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    /// With the operator of a compound one.
    Assign(Option<&'static str>, Box<[Expression; 2]>),
    Cast(TypeName, Box<Expression>),
    As(Box<Expression>, TypeName),
    Is(Box<Expression>, Box<Pattern>),
    /// `typeof`, `sizeof` or `default`.
    OfType(&'static str, TypeName),
    New(TypeName, Vec<Expression>),
    /// With its element type, if that is stated, and its length or its elements.
    NewArray(Option<TypeName>, Option<Box<Expression>>, Vec<Expression>),
}

/// Of a text with expressions in braces.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(String),
    /// With what follows it: `,nq` or `,8:F2`.
    Hole(Expression, String),
}

/// A log message, or the text of a `DebuggerDisplay`.
pub(crate) fn parse_template(text: &str) -> Result<Vec<Part>> {
    parser::template(text, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_in_c_sharp() {
        for (text, grouped) in [
            ("a + b * c << 1 < d == e && f || g", "(((((a + (b * c)) << 1) < d) == e) && f) || g"),
            ("a - b - c", "(a - b) - c"),
            ("a ?? b ?? c ? d : e ? f : g", "(a ?? (b ?? c)) ? d : (e ? f : g)"),
            ("(a) - b", "a - b"),
            ("(int)-b.c + 1", "((int)(-(b.c))) + 1"),
            ("a < b && c > d", "(a < b) && (c > d)"),
            ("a is int ? 1 : 2", "(a is int) ? 1 : 2"),
            ("F<G<int>>(a) >> 2", "(F<G<int> >(a)) >> 2"),
        ] {
            assert_eq!(parse(text).unwrap(), parse(grouped).unwrap(), "{text}");
        }
    }

    #[test]
    fn what_is_too_long_or_too_deep_is_refused() {
        for text in
            ["(".repeat(5000), "-".repeat(5000), "a+".repeat(2000) + "a", "a.".repeat(2000) + "a", "(a<".repeat(500)]
        {
            assert!(parse(&text).unwrap_err().contains("nests"), "{text:.10}");
        }
        assert!(parse(&"a".repeat(9000)).unwrap_err().contains("longer"));
    }
}
