//! Types, signatures, and references to fields and methods (II.7, II.15.3, II.23.2).

use cilica_metadata::{CodedIndex, ElementType, Table, Token, write_compressed, write_compressed_signed};

use super::lexer::Kind;
use super::{ASSEMBLY, Assembler, GLOBALS, NIL, Parsed, Problem};
use crate::keywords::{CONVENTION, PARAMETER, SIMPLE_TYPES};

const FIELD: u8 = 6;
pub const GENERIC: u32 = 0x10;
const VARARG: u32 = 5;

/// The names of the generic parameters that are in scope.
#[derive(Default)]
pub struct Generics {
    pub of_class: Vec<String>,
    pub of_method: Vec<String>,
    /// A header is being read for the first time, before its parameters are known.
    pub are_unknown: bool,
}

#[derive(Default)]
pub struct Parameter {
    pub flags: u32,
    pub signature: Vec<u8>,
    pub marshal: Option<Vec<u8>>,
    pub name: String,
    /// `...` comes before it.
    pub follows_sentinel: bool,
}

pub fn compressed(value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_compressed(&mut bytes, value as u32);
    bytes
}

fn with_token(element: ElementType, token: Token) -> Vec<u8> {
    [vec![element as u8], compressed(CodedIndex::TypeDefOrRef.encode(token).unwrap_or(0) as usize)].concat()
}

pub fn method_signature(convention: u32, generic_count: usize, result: &[u8], parameters: &[Parameter]) -> Vec<u8> {
    let mut bytes = vec![(convention | if generic_count == 0 { 0 } else { GENERIC }) as u8];
    if generic_count != 0 {
        write_compressed(&mut bytes, generic_count as u32);
    }
    bytes.extend(compressed(parameters.len()));
    bytes.extend(result);
    for parameter in parameters {
        bytes.extend(parameter.follows_sentinel.then_some(ElementType::Sentinel as u8));
        bytes.extend(&parameter.signature);
    }
    bytes
}

pub fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty()).unwrap_or(("", full))
}

/// Without the `$PST` suffix that tells apart compiler-controlled members of one name.
pub fn stored_name(written: &str) -> &str {
    written.rsplit_once("$PST").filter(|name| name.1.len() == 8).map_or(written, |name| name.0)
}

impl Assembler<'_> {
    pub fn assembly_reference(&mut self, name: &str) -> Token {
        self.assemblies.get(name).copied().unwrap_or_else(|| {
            let index = self.metadata.string(name);
            *self
                .assemblies
                .entry(name.to_owned())
                .or_insert(self.metadata.add(Table::AssemblyRef, &[0, 0, 0, 0, 0, 0, index]))
        })
    }

    pub fn module_reference(&mut self, name: &str) -> Token {
        let name = self.metadata.string(name);
        self.metadata.share(Table::ModuleRef, &[name])
    }

    fn type_reference(&mut self, scope: Token, full: &str) -> Token {
        let (namespace, name) = if scope.is(Table::TypeRef) { ("", full) } else { split_name(full) };
        let cells = [scope.0, self.metadata.string(name), self.metadata.string(namespace)];
        self.metadata.share(Table::TypeRef, &cells)
    }

    /// A type of `System`, from this module or else from whichever core library it refers to.
    pub fn system_type(&mut self, name: &str) -> Token {
        let full = format!("System.{name}");
        if let Some(&own) = self.classes.get(&(NIL, full.clone())) {
            return own;
        }
        let libraries = ["System.Private.CoreLib", "System.Runtime", "mscorlib", "netstandard"];
        let library = libraries.into_iter().find(|&name| self.assemblies.contains_key(name)).unwrap_or("mscorlib");
        let scope = self.assembly_reference(library);
        self.type_reference(scope, &full)
    }

    /// `[Assembly]Outer/Inner`.
    pub fn class_name(&mut self) -> Parsed<Token> {
        if matches!(self.at.text, ".this" | ".base" | ".nester") {
            return self.relative_class();
        }
        if self.take("[ * ]") {
            // With no scope, the type is looked for among those that this assembly exports.
            return self.name().map(|name| self.type_reference(NIL, &name));
        }
        let (start, mut scope) = (self.at.start, NIL);
        if self.take("[") {
            let is_module = self.take(".module");
            let name = self.name()?;
            scope = if is_module { self.module_reference(&name) } else { self.assembly_reference(&name) };
            self.expect("]")?;
            if is_module && self.sees("::") {
                return Ok(scope);
            }
        }
        let is_unscoped = scope == NIL;
        scope = if scope == ASSEMBLY { NIL } else { scope };
        loop {
            let name = self.name()?;
            scope = match self.classes.get(&(scope, name.clone())) {
                Some(&own) => own,
                None if scope == NIL && is_unscoped && name.starts_with("System.") => {
                    self.system_type(&name["System.".len()..])
                }
                None if scope == NIL && !is_unscoped => self.type_reference(super::MODULE, &name),
                None if scope == NIL || scope.is(Table::TypeDef) => {
                    return Err(Problem(start, format!("no class `{name}` is defined here")));
                }
                None => self.type_reference(scope, &name),
            };
            if !self.take("/") {
                return Ok(scope);
            }
        }
    }

    fn sees_type(&self) -> bool {
        let starts = |phrase: &str| self.at.strip_from(phrase.as_bytes()).is_some();
        matches!(self.at.text, "class" | "valuetype" | "value" | "method" | "!" | "!!")
            || SIMPLE_TYPES.iter().any(|row| starts(row.0))
    }

    /// A TypeDef, TypeRef or TypeSpec.
    pub fn type_token(&mut self) -> Parsed<Token> {
        if !self.sees_type() {
            let (start, token) = (self.at, self.class_name()?);
            if !matches!(self.at.text, "<" | "[" | "&" | "*") || self.at.starts_line || !self.at.is_adjacent {
                return Ok(token);
            }
            self.at = start;
        }
        let signature = self.signature_type()?;
        let mut blob = cilica_metadata::Blob::new(&signature[1..]);
        let is_named = signature[0] == ElementType::Class as u8 || signature[0] == ElementType::ValueType as u8;
        if let (true, Ok(token), true) = (is_named, blob.type_token(), blob.is_empty()) {
            return Ok(token);
        }
        let signature = self.metadata.blob(&signature);
        Ok(self.metadata.share(Table::TypeSpec, &[signature]))
    }

    /// As a base class or a member's owner, where `object` and its like must be names.
    pub fn class_token(&mut self) -> Parsed<Token> {
        let start = self.at;
        match SIMPLE_TYPES.iter().find(|row| self.take(row.0)) {
            Some(row) if !matches!(self.at.text, "[" | "*" | "&") => Ok(self.system_type(row.2)),
            _ => {
                self.at = start;
                self.type_token()
            }
        }
    }

    pub fn signature_type(&mut self) -> Parsed<Vec<u8>> {
        self.type_with_suffixes(false)
    }

    fn type_with_suffixes(&mut self, is_pointer_result: bool) -> Parsed<Vec<u8>> {
        let mut bytes = self.nested(Self::type_head)?;
        for _ in 0..super::MOST_NESTING {
            let prefix = match self.at.text {
                "[" if matches!(self.at.next().text, "]" | "..." | ",") || self.at.next().kind == Kind::Number => {
                    bytes = self.array_of(bytes)?;
                    continue;
                }
                // In `method void *(int32)`, the star belongs to the function pointer.
                "*" if is_pointer_result && self.at.next().text == "(" => return Ok(bytes),
                "*" => vec![ElementType::Pointer as u8],
                "&" => vec![ElementType::Byref as u8],
                "pinned" => vec![ElementType::Pinned as u8],
                "modreq" | "modopt" => {
                    let element =
                        if self.sees("modreq") { ElementType::RequiredModifier } else { ElementType::OptionalModifier };
                    self.advance();
                    self.expect("(")?;
                    let prefix = with_token(element, self.nested(Self::class_token)?);
                    if self.sees(")") { prefix } else { return self.expected("`)`") }
                }
                _ => return Ok(bytes),
            };
            self.advance();
            bytes.splice(..0, prefix);
        }
        self.fail("the type has too many suffixes")
    }

    fn type_head(&mut self) -> Parsed<Vec<u8>> {
        if self.sees("!") || self.sees("!!") {
            return self.generic_variable();
        }
        if self.take("method") {
            let (convention, result) = (self.flags(CONVENTION), self.type_with_suffixes(true)?);
            self.expect("*")?;
            return Ok([
                vec![ElementType::FunctionPointer as u8],
                method_signature(convention, 0, &result, &self.parameters()?),
            ]
            .concat());
        }
        let is_value = self.take("valuetype") || self.take("value class");
        if !is_value && !self.take("class") {
            if let Some(row) = SIMPLE_TYPES.iter().find(|row| self.take(row.0)) {
                return Ok(vec![row.1 as u8]);
            }
            if !matches!(self.at.text, "[" | ".this" | ".base" | ".nester") && !self.sees_name() {
                return self.expected("a type");
            }
        }
        let (start, token) = (self.at.start, self.class_name()?);
        // Signatures must use the short form of a type that has one (II.23.2.16).
        let written = self.expansion.text[start..self.at.start].split_whitespace().next_back().unwrap_or("");
        let system_name = written.rsplit(']').next().and_then(|name| name.strip_prefix("System."));
        let is_short = |row: &&(&str, ElementType, &str)| {
            Some(row.2) == system_name && is_value != matches!(row.1, ElementType::Object | ElementType::String)
        };
        if let Some(row) = SIMPLE_TYPES.iter().find(is_short).filter(|_| !token.is(Table::TypeDef)) {
            return Ok(vec![row.1 as u8]);
        }
        let named = with_token(if is_value { ElementType::ValueType } else { ElementType::Class }, token);
        if !self.take("<") {
            return Ok(named);
        }
        let arguments = self.list(">", Self::signature_type)?;
        Ok([vec![ElementType::GenericInstance as u8], named, compressed(arguments.len()), arguments.concat()].concat())
    }

    fn generic_variable(&mut self) -> Parsed<Vec<u8>> {
        let of_method = self.sees("!!");
        self.advance();
        let number =
            if self.at.kind == Kind::Number { self.word32()? as usize } else { self.generic_number(of_method)? };
        Ok([vec![if of_method { ElementType::MethodVar } else { ElementType::Var } as u8], compressed(number)].concat())
    }

    pub fn generic_number(&mut self, of_method: bool) -> Parsed<usize> {
        let (start, name) = (self.at.start, self.name()?);
        let names = if of_method { &self.generics.of_method } else { &self.generics.of_class };
        let number = names.iter().position(|known| *known == name).or(self.generics.are_unknown.then_some(0));
        number.ok_or_else(|| Problem(start, format!("no generic parameter `{name}` is in scope")))
    }

    fn array_of(&mut self, element: Vec<u8>) -> Parsed<Vec<u8>> {
        self.advance();
        if self.take("]") {
            return Ok([vec![ElementType::Vector as u8], element].concat());
        }
        let mut bounds: Vec<(Option<i32>, Option<u32>)> = Vec::new();
        while bounds.is_empty() || self.take(",") {
            let first = (self.at.kind == Kind::Number).then(|| self.word32()).transpose()?;
            let is_range = self.take("...");
            let last = (self.at.kind == Kind::Number).then(|| self.word32()).transpose()?;
            bounds.push(match first {
                Some(lower) if is_range => {
                    (Some(lower as i32), last.map(|last| last.wrapping_sub(lower).wrapping_add(1)))
                }
                size => (None, size),
            });
        }
        self.expect("]")?;
        let sizes = bounds.iter().rposition(|bound| bound.1.is_some()).map_or(0, |last| last + 1);
        let lowers = bounds.iter().rposition(|bound| bound.0.is_some()).map_or(0, |last| last + 1);
        let mut bytes = [vec![ElementType::Array as u8], element, compressed(bounds.len()), compressed(sizes)].concat();
        bytes.extend(bounds[..sizes].iter().flat_map(|bound| compressed(bound.1.unwrap_or(0) as usize)));
        bytes.extend(compressed(lowers));
        bounds[..lowers].iter().for_each(|bound| write_compressed_signed(&mut bytes, bound.0.unwrap_or(0)));
        Ok(bytes)
    }

    /// A parameter's or a result's flags, type and marshalling.
    pub fn unnamed_parameter(&mut self) -> Parsed<Parameter> {
        let (flags, signature) = (self.flags(PARAMETER), self.signature_type()?);
        Ok(Parameter { flags, signature, marshal: self.marshalling()?, ..Parameter::default() })
    }

    pub fn parameters(&mut self) -> Parsed<Vec<Parameter>> {
        self.expect("(")?;
        let mut parameters = self.list(")", |assembler| {
            let follows_sentinel = assembler.take("...");
            if follows_sentinel && !assembler.take(",") {
                return Ok(Parameter::default());
            }
            let parameter = assembler.unnamed_parameter()?;
            let name = if assembler.sees_name() { assembler.name()? } else { String::new() };
            Ok(Parameter { name, follows_sentinel, ..parameter })
        })?;
        parameters.retain(|parameter| !parameter.signature.is_empty());
        Ok(parameters)
    }

    /// `Owner::name`, or a name alone for a member of `default_owner`.
    pub fn member_name(&mut self, default_owner: Token) -> Parsed<(Token, String)> {
        let start = self.at;
        if !self.sees_type()
            && let Ok(name) = self.name()
        {
            let is_generic_owner = self.sees("<") && self.is_followed_by_scope();
            if !matches!(self.at.text, "::" | "/") && !is_generic_owner {
                return Ok((default_owner, name));
            }
        }
        self.at = start;
        let owner = self.class_token()?;
        self.expect("::")?;
        Ok((owner, self.name()?))
    }

    /// Whether the `<...>` that comes next is followed by `::`.
    fn is_followed_by_scope(&self) -> bool {
        let (mut at, mut open) = (self.at.next(), 1);
        while open > 0 && at.kind != Kind::End {
            open += i32::from(at.text == "<") - i32::from(at.text == ">");
            at = at.next();
        }
        at.text == "::"
    }

    /// `fixed` is the signature without any variable arguments.
    pub fn member_reference(
        &mut self,
        start: usize,
        (owner, name): (Token, String),
        signature: &[u8],
        fixed: &[u8],
    ) -> Token {
        // The last cell is no column; it only keeps apart names that differ in their suffix.
        let suffix = u32::from_str_radix(name[stored_name(&name).len()..].trim_start_matches("$PST"), 16).unwrap_or(0);
        let cells = [owner.0, self.metadata.string(stored_name(&name)), self.metadata.blob(signature), suffix];
        let reference = self.metadata.share(Table::MemberRef, &cells);
        if !self.references.contains_key(&reference) {
            self.references.insert(reference, (start, self.metadata.blob(fixed)));
            self.written_names.insert(reference, name);
        }
        reference
    }

    pub fn field_signature(ty: &[u8]) -> Vec<u8> {
        [&[FIELD], ty].concat()
    }

    pub fn field_reference(&mut self) -> Parsed<Token> {
        let (start, signature) = (self.at.start, Self::field_signature(&self.signature_type()?));
        let name = self.member_name(GLOBALS)?;
        Ok(self.member_reference(start, name, &signature, &signature))
    }

    pub fn method_reference(&mut self, default_owner: Token) -> Parsed<Token> {
        let (start, mut convention, result) =
            (self.at.start, self.flags(CONVENTION), self.unnamed_parameter()?.signature);
        let name = self.member_name(default_owner)?;
        let (mut arity, mut arguments) = (0, Vec::new());
        if self.sees("<") && self.at.next().text == "[" && self.at.next().next().kind == Kind::Number {
            self.expect("< [")?;
            arity = self.word32()? as usize;
            self.expect("] >")?;
        } else if self.take("<") {
            arguments = self.list(">", Self::signature_type)?;
            arity = arguments.len();
        }
        let parameters = self.parameters()?;
        let fixed = parameters.iter().position(|parameter| parameter.follows_sentinel);
        convention |= if fixed.is_some() && convention & 15 == 0 { VARARG } else { 0 };
        let signature = |parameters| method_signature(convention, arity, &result, parameters);
        let method = self.member_reference(
            start,
            name,
            &signature(&parameters),
            &signature(&parameters[..fixed.unwrap_or(parameters.len())]),
        );
        if arguments.is_empty() {
            return Ok(method);
        }
        let instantiation = self.metadata.blob(&[vec![0x0A], compressed(arity), arguments.concat()].concat());
        Ok(self.metadata.share(Table::MethodSpec, &[method.0, instantiation]))
    }

    /// The operand of `ldtoken`.
    pub fn any_reference(&mut self) -> Parsed<Token> {
        let start = self.at;
        if self.take("field") {
            return self.field_reference();
        }
        if self.take("method") {
            // It may also begin a function pointer type.
            let problem = match self.method_reference(GLOBALS) {
                Err(problem) => problem,
                found => return found,
            };
            self.at = start;
            return self.type_token().map_err(|_| problem);
        }
        self.type_token()
    }
}
