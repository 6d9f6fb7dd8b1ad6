//! Builds the tree of an expression, by precedence climbing.

use super::lexer::{Token, tokens};
use super::{Expression, Literal, MOST_DEPTH, Name, Part, Pattern, Result, TypeName};
use crate::names::KEYWORDS;

/// From the loosest to the tightest.
const LEVELS: [&[&str]; 11] = [
    &["??"],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>", ">>>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const RELATIONS: usize = 7;
const ASSIGNMENTS: [&str; 12] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "??="];

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    depth: u32,
}

pub(crate) fn parse(text: &str) -> Result<Expression> {
    let mut parser = Parser::new(text, 0)?;
    let expression = parser.expression()?;
    if parser.peek().is_some() { Err(parser.unexpected()) } else { Ok(expression) }
}

/// An expression, and what follows it from a comma or colon on.
pub(crate) fn parse_formatted(text: &str) -> Result<(Expression, &str)> {
    formatted(text, 0)
}

fn formatted(text: &str, depth: u32) -> Result<(Expression, &str)> {
    let mut parser = Parser::new(text, depth)?;
    let expression = parser.expression()?;
    match parser.tokens.get(parser.next) {
        None => Ok((expression, "")),
        Some(&(at, Token::Symbol("," | ":"))) => Ok((expression, text[at..].trim_end())),
        Some(_) => Err(parser.unexpected()),
    }
}

pub(super) fn template(text: &str, depth: u32) -> Result<Vec<Part>> {
    let (mut parts, mut plain, mut rest) = (Vec::new(), String::new(), text);
    while let Some(character) = rest.chars().next() {
        if ["{{", "}}", "\\{", "\\}"].iter().any(|escape| rest.starts_with(escape)) {
            plain.push_str(&rest[1..2]);
            rest = &rest[2..];
        } else if character == '{' {
            let mut open = 0;
            let closes = |it| {
                open += i32::from(it == '{') - i32::from(it == '}');
                open == 0
            };
            let end = rest.find(closes).ok_or("a `}` is missing")?;
            let inside = &rest[1..end];
            // A format such as `0.0#` is not made of tokens.
            let before_format =
                || inside.find(':').and_then(|at| Some((formatted(&inside[..at], depth).ok()?, &inside[at..])));
            let ((expression, alignment), format) = if inside.contains('{') { None } else { before_format() }
                .map_or_else(|| Ok::<_, String>((formatted(inside, depth)?, "")), Ok)?;
            parts.extend([
                Part::Text(std::mem::take(&mut plain)),
                Part::Hole(expression, format!("{alignment}{format}")),
            ]);
            rest = &rest[end + 1..];
        } else {
            plain.push(character);
            rest = &rest[character.len_utf8()..];
        }
    }
    parts.push(Part::Text(plain));
    Ok(parts)
}

fn one() -> Expression {
    Expression::Literal(Literal::Integer { value: 1, is_unsigned: false, is_long: false })
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, depth: u32) -> Result<Self> {
        Ok(Self { text, tokens: tokens(text)?, next: 0, depth })
    }

    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.next).map(|token| &token.1)
    }

    fn unexpected(&self) -> String {
        match self.tokens.get(self.next) {
            None => "the expression ends too early".to_owned(),
            Some((_, Token::Symbol("=>"))) => "a lambda must have one parameter, without a type".to_owned(),
            Some((_, Token::Symbol(".."))) => "cilica does not evaluate ranges".to_owned(),
            Some(&(at, _)) => format!("unexpected `{:.20}`", &self.text[at..]),
        }
    }

    /// The symbol that comes next, with how many tokens it takes.
    fn symbol(&self) -> Option<(&'static str, usize)> {
        let &(at, Token::Symbol(symbol)) = self.tokens.get(self.next)? else { return None };
        let joined = [">>>", ">>=", ">>", ">="].into_iter().find(|joined| self.text[at..].starts_with(joined));
        Some(joined.map_or((symbol, 1), |joined| (joined, joined.len())))
    }

    fn take_any(&mut self, symbols: &[&str]) -> Option<&'static str> {
        let (symbol, count) = self.symbol().filter(|(symbol, _)| symbols.contains(symbol))?;
        self.next += count;
        Some(symbol)
    }

    /// One token, which is a symbol or a keyword.
    fn take(&mut self, text: &str) -> bool {
        let is_next = match self.peek() {
            Some(&Token::Symbol(next) | &Token::Word(next)) => next == text,
            _ => false,
        };
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.take(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MOST_DEPTH { Err(format!("the expression nests more than {MOST_DEPTH} deep")) } else { Ok(()) }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let result = self.deepen().and_then(|()| read(self));
        self.depth = depth;
        result
    }

    /// Goes back if `read` finds nothing. Only types are read so, and they hold no expressions, so nothing is read often.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.next;
        read(self).or_else(|| {
            self.next = start;
            None
        })
    }

    fn list<T>(&mut self, end: &str, read: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(read(self)?);
        }
        Ok(items)
    }

    fn expression(&mut self) -> Result<Expression> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            if let Expression::Name(parameter) = &left
                && parser.take("=>")
            {
                return Ok(Expression::Lambda(parameter.text.clone(), parser.expression()?.into()));
            }
            if parser.take("?") {
                let first = parser.expression()?;
                parser.expect(":")?;
                return Ok(Expression::Choice(Box::new([left, first, parser.expression()?])));
            }
            let Some(symbol) = parser.take_any(&ASSIGNMENTS) else { return Ok(left) };
            let operator = symbol.strip_suffix('=').filter(|operator| !operator.is_empty());
            Ok(Expression::Assign(operator, Box::new([left, parser.expression()?])))
        })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        self.nested(|parser| {
            let mut left = parser.unary()?;
            loop {
                let level = (loosest..LEVELS.len()).find_map(|level| Some((level, parser.take_any(LEVELS[level])?)));
                left = match level {
                    Some((level, operator)) => {
                        let right = parser.binary(if operator == "??" { level } else { level + 1 })?;
                        Expression::Binary(operator, Box::new([left, right]))
                    }
                    None if loosest > RELATIONS => return Ok(left),
                    None if parser.take("is") => Expression::Is(left.into(), parser.pattern()?.into()),
                    None if parser.take("as") => Expression::As(left.into(), parser.type_name()?),
                    None => return Ok(left),
                };
                parser.deepen()?;
            }
        })
    }

    fn pattern(&mut self) -> Result<Pattern> {
        self.nested(|parser| {
            let mut left = parser.simple_pattern()?;
            while parser.take("and") {
                parser.deepen()?;
                left = Pattern::Both(Box::new([left, parser.simple_pattern()?]));
            }
            Ok(if parser.take("or") { Pattern::Either(Box::new([left, parser.pattern()?])) } else { left })
        })
    }

    fn simple_pattern(&mut self) -> Result<Pattern> {
        if self.take("not") {
            return Ok(Pattern::Not(self.nested(Self::simple_pattern)?.into()));
        }
        if self.take("(") {
            let inner = self.pattern()?;
            return self.expect(")").map(|()| inner);
        }
        match self.peek() {
            Some(Token::Word(word)) if !["null", "true", "false"].contains(word) => self.type_name().map(Pattern::Type),
            _ => Ok(Pattern::Compare(self.take_any(LEVELS[RELATIONS]).unwrap_or("=="), self.binary(RELATIONS + 1)?)),
        }
    }

    fn starts_operand(&self) -> bool {
        match self.peek() {
            Some(Token::Symbol(symbol)) => ["(", "!", "~"].contains(symbol),
            Some(Token::Word(word)) => !["is", "as"].contains(word),
            other => other.is_some(),
        }
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some(operator) = self.take_any(&["-", "+", "!", "~", "^", "*", "++", "--"]) {
            let operand = self.nested(Self::unary)?;
            return Ok(match operator {
                "++" | "--" => Expression::Assign(Some(&operator[1..]), Box::new([operand, one()])),
                _ => Expression::Unary(operator, operand.into()),
            });
        }
        // A variable is passed by reference wherever the method takes it so.
        if matches!(self.tokens.get(self.next + 1), Some((_, Token::Word(_)))) && (self.take("ref") || self.take("out"))
        {
            return self.nested(Self::unary);
        }
        let cast = self.attempt(|parser| {
            let ty = parser.take("(").then(|| parser.type_name().ok())?.filter(|_| parser.take(")"))?;
            let could_be_value = matches!(&ty, TypeName::Path(path) if KEYWORDS.iter().all(|it| it.0 != path[0].text));
            (parser.starts_operand() || !could_be_value && parser.peek().is_some()).then_some(ty)
        });
        match cast {
            Some(ty) => Ok(Expression::Cast(ty, self.nested(Self::unary)?.into())),
            None => self.primary().and_then(|primary| self.nested(|parser| parser.suffixes(primary))),
        }
    }

    fn suffixes(&mut self, mut target: Expression) -> Result<Expression> {
        loop {
            let is_indexing = |parser: &mut Self| (parser.take("?") && parser.take("[")).then_some(());
            target = match self.take_any(&[".", "->", "?.", "[", "(", "!", "++", "--"]) {
                Some(".") => Expression::Member(target.into(), self.name_in_expression()?),
                Some("->") => {
                    Expression::Member(Expression::Unary("*", target.into()).into(), self.name_in_expression()?)
                }
                Some("[") => Expression::Index(target.into(), self.list("]", Self::expression)?),
                Some("(") => Expression::Call(target.into(), self.list(")", Self::expression)?),
                Some("!") => target,
                Some("?.") => {
                    let first = Expression::Member(Expression::Receiver.into(), self.name_in_expression()?);
                    Expression::IfNotNull(Box::new([target, self.nested(|parser| parser.suffixes(first))?]))
                }
                Some(step) => {
                    let after = Expression::Assign(Some(&step[1..]), Box::new([target, one()]));
                    Expression::Binary(if step == "++" { "-" } else { "+" }, Box::new([after, one()]))
                }
                None if self.attempt(is_indexing).is_some() => {
                    let first = Expression::Index(Expression::Receiver.into(), self.list("]", Self::expression)?);
                    Expression::IfNotNull(Box::new([target, self.nested(|parser| parser.suffixes(first))?]))
                }
                None => return Ok(target),
            };
            self.deepen()?;
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        let token = self.peek().cloned().ok_or_else(|| self.unexpected())?;
        self.next += 1;
        Ok(match token {
            Token::Literal(literal) => Expression::Literal(literal),
            Token::Interpolated(text) => Expression::Interpolated(template(&text, self.depth)?),
            Token::Word("null") => Expression::Literal(Literal::Null),
            Token::Word(word @ ("true" | "false")) => Expression::Literal(Literal::Boolean(word == "true")),
            Token::Word("new") => self.creation()?,
            Token::Word(word)
                if let Some(operator) = ["typeof", "sizeof", "default"].into_iter().find(|&it| it == word) =>
            {
                let ty = self.expect("(").and_then(|()| self.type_name())?;
                self.expect(")").map(|()| Expression::OfType(operator, ty))?
            }
            Token::Word("nameof") if self.take("(") => {
                let TypeName::Path(path) = self.type_name()? else { return Err("`nameof` takes a name".into()) };
                let text = path[path.len() - 1].text.encode_utf16().collect();
                self.expect(")").map(|()| Expression::Literal(Literal::String(text)))?
            }
            Token::Symbol("(") => self.expression().and_then(|inner| self.expect(")").map(|()| inner))?,
            _ => {
                self.next -= 1;
                Expression::Name(self.name_in_expression()?)
            }
        })
    }

    fn creation(&mut self) -> Result<Expression> {
        let ty = match self.take("[") {
            true => self.expect("]").map(|()| None)?,
            false => Some(self.type_name()?),
        };
        match ty {
            Some(ty) if self.take("(") => Ok(Expression::New(ty, self.list(")", Self::expression)?)),
            Some(ty) if self.take("[") => {
                let length = self.expression()?;
                self.expect("]").map(|()| Expression::NewArray(Some(ty), Some(length.into()), Vec::new()))
            }
            Some(TypeName::Array(ty, 1)) if self.take("{") => {
                Ok(Expression::NewArray(Some(*ty), None, self.list("}", Self::expression)?))
            }
            None if self.take("{") => Ok(Expression::NewArray(None, None, self.list("}", Self::expression)?)),
            _ => Err(self.unexpected()),
        }
    }

    fn word(&mut self) -> Result<String> {
        let Some(&Token::Word(word)) = self.peek() else { return Err(self.unexpected()) };
        self.next += 1;
        Ok(word.trim_start_matches('@').to_owned())
    }

    fn type_arguments(&mut self) -> Option<Vec<TypeName>> {
        self.take("<").then(|| self.list(">", Self::type_name).ok())?
    }

    /// `<` starts type arguments only if they are followed by what cannot start an operand, or by a call's parenthesis.
    fn name_in_expression(&mut self) -> Result<Name> {
        let text = self.word()?;
        let is_followed_well =
            |parser: &Self| matches!(parser.peek(), None | Some(Token::Symbol("(" | ")" | "." | "," | "]")));
        let arguments = self.attempt(|parser| parser.type_arguments().filter(|_| is_followed_well(parser)));
        Ok(Name { text, arguments: arguments.unwrap_or_default() })
    }

    fn type_name(&mut self) -> Result<TypeName> {
        self.nested(|parser| {
            let mut path = Vec::new();
            while path.is_empty() || parser.take(".") {
                let text = parser.word()?;
                path.push(Name { text, arguments: parser.attempt(Self::type_arguments).unwrap_or_default() });
            }
            let mut ty = TypeName::Path(path);
            loop {
                let brackets = |parser: &mut Self| {
                    let commas =
                        parser.take("[").then(|| std::iter::from_fn(|| parser.take(",").then_some(())).count())?;
                    parser.take("]").then_some(commas as u32 + 1)
                };
                let ranks: Vec<u32> = std::iter::from_fn(|| parser.attempt(brackets)).take(8).collect();
                let ends = |parser: &Self| {
                    matches!(parser.peek(), None | Some(Token::Symbol(")" | ">" | "," | "[" | "*" | "??")))
                };
                ty = match parser
                    .attempt(|parser| parser.take_any(&["?", "*"]).filter(|_| ranks.is_empty() && ends(parser)))
                {
                    Some("?") => TypeName::Nullable(ty.into()),
                    Some(_) => TypeName::Pointer(ty.into()),
                    None if ranks.is_empty() => return Ok(ty),
                    None => ranks.into_iter().rev().fold(ty, |ty, rank| TypeName::Array(ty.into(), rank)),
                };
                parser.deepen()?;
            }
        })
    }
}
