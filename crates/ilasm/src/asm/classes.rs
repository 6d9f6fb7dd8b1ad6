//! Classes and their generic parameters (II.10).

use cilica_metadata::flags::type_def;
use cilica_metadata::{Table, Token};

use super::lexer::Kind;
use super::types::split_name;
use super::{Assembler, GLOBALS, NIL, Parsed};
use crate::keywords;

pub struct GenericParameter {
    flags: u32,
    name: String,
    constraints: Vec<Token>,
}

/// The keyword that stands for a base class.
#[derive(PartialEq)]
enum Shorthand {
    None,
    Value,
    Enum,
}

impl Assembler<'_> {
    /// Makes the rows of all classes and assemblies. What is wrong with them is reported when they are parsed.
    pub fn preview(&mut self) {
        // For each open brace: the enclosing class, and the namespace.
        let mut scopes = vec![(NIL, String::new())];
        let mut pending = None;
        while self.at.kind != Kind::End {
            let (enclosing, namespace) = &scopes[scopes.len() - 1];
            match self.at.text {
                "{" => scopes.push(pending.take().unwrap_or((*enclosing, namespace.clone()))),
                "}" => scopes.truncate((scopes.len() - 1).max(1)),
                ".assembly" if *enclosing == NIL => {
                    self.advance();
                    let _ = self.assembly_header();
                    continue;
                }
                ".line" | "#line" => self.positions.has_directives = true,
                ".namespace" => {
                    self.advance();
                    pending = self.name().ok().map(|name| (NIL, format!("{namespace}{name}.")));
                    continue;
                }
                ".class" if self.at.next().text != "extern" => {
                    self.advance();
                    pending = self.class_header(*enclosing, namespace).ok().map(|header| (header.0, String::new()));
                    continue;
                }
                _ => {}
            }
            self.at = self.at.next_structure();
        }
    }

    /// The flags and the name. A class may be declared more than once, and adds to itself.
    fn class_header(&mut self, mut enclosing: Token, namespace: &str) -> Parsed<(Token, u32, Shorthand)> {
        let (mut flags, mut shorthand) = (0, Shorthand::None);
        loop {
            match () {
                () if self.take("value") => shorthand = Shorthand::Value,
                () if self.take("enum") => shorthand = Shorthand::Enum,
                () if self.flag(&mut flags, keywords::TYPE) => {}
                () => break,
            }
        }
        let mut token = self.name().map(|name| self.define_class(enclosing, format!("{namespace}{name}")))?;
        while self.take("/") {
            enclosing = token;
            token = self.name().map(|name| self.define_class(enclosing, name))?;
        }
        let visibility = match (flags & type_def::VISIBILITY_MASK, enclosing == NIL) {
            (type_def::PUBLIC, false) => type_def::NESTED_PUBLIC,
            (type_def::NOT_PUBLIC, false) => type_def::NESTED_PRIVATE,
            (type_def::PUBLIC | type_def::NESTED_PUBLIC, true) => type_def::PUBLIC,
            (_, true) => type_def::NOT_PUBLIC,
            (nested, false) => nested,
        };
        Ok((token, flags & !type_def::VISIBILITY_MASK | visibility, shorthand))
    }

    fn define_class(&mut self, enclosing: Token, full: String) -> Token {
        if let Some(&known) = self.classes.get(&(enclosing, full.clone())) {
            return known;
        }
        let (namespace, name) = if enclosing == NIL { split_name(&full) } else { ("", &*full) };
        let cells = [0, self.metadata.string(name), self.metadata.string(namespace)];
        let token = self.metadata.add(Table::TypeDef, &cells);
        if enclosing != NIL {
            self.metadata.add(Table::NestedClass, &[token.0, enclosing.0]);
        }
        *self.classes.entry((enclosing, full)).or_insert(token)
    }

    /// After `.class`.
    pub fn class(&mut self, enclosing: Token, namespace: &str) -> Parsed {
        let outer = std::mem::take(&mut self.generics.of_class);
        let result = self.class_with_own_generics(enclosing, namespace);
        (self.generics.of_class, self.class) = (outer, enclosing);
        self.attribute_owner = if enclosing == NIL { super::MODULE } else { enclosing };
        result
    }

    fn class_with_own_generics(&mut self, enclosing: Token, namespace: &str) -> Parsed {
        let (class, mut flags, shorthand) = self.class_header(enclosing, namespace)?;
        self.class = class;
        let start = self.at;
        self.generics.of_class = self.generic_names()?;
        self.at = start;
        let parameters = self.generic_parameters()?;
        self.define_generics(class, &parameters);

        let is_root = class == GLOBALS || self.classes.get(&(NIL, "System.Object".to_owned())) == Some(&class);
        let base = match shorthand {
            _ if self.take("extends") => self.class_token().map(|base| if class == GLOBALS { NIL } else { base })?,
            _ if flags & type_def::INTERFACE != 0 || is_root => NIL,
            Shorthand::None if self.metadata.row_mut(class)[3] != 0 => Token(self.metadata.row_mut(class)[3]),
            Shorthand::None => self.system_type("Object"),
            Shorthand::Value => self.system_type("ValueType"),
            Shorthand::Enum => self.system_type("Enum"),
        };
        let is_value = shorthand != Shorthand::None;
        flags |= if is_value { type_def::SEALED } else { 0 }
            | if flags & type_def::INTERFACE != 0 { type_def::ABSTRACT } else { 0 };
        // A later part of a class cannot change what its first part has declared.
        if self.declared.insert(class) {
            self.metadata.row_mut(class)[0] = flags;
        }
        self.metadata.row_mut(class)[3] = base.0;
        let (mut separator, mut listed) = ("implements", foldhash::HashSet::default());
        while self.take(std::mem::replace(&mut separator, ",")) && !self.sees("{") {
            let interface = self.class_token()?;
            // A later part may repeat the list. A repeat within one is invalid, which is for the verifier to say.
            match listed.insert(interface) {
                true => self.metadata.share(Table::InterfaceImpl, &[class.0, interface.0]),
                false => self.metadata.add(Table::InterfaceImpl, &[class.0, interface.0]),
            };
        }

        self.attribute_owner = class;
        self.block(&mut |assembler| assembler.class_item(class))
    }

    /// `.this`, `.base` or `.nester`.
    pub fn relative_class(&mut self) -> Parsed<Token> {
        let nesting = || self.metadata.rows(Table::NestedClass).iter().find(|row| row[0] == self.class.0);
        let token = match self.at.text {
            ".base" if self.class != NIL => Token(self.metadata.row_mut(self.class)[3]),
            ".nester" => nesting().map_or(NIL, |row| Token(row[1])),
            _ => self.class,
        };
        if token == NIL {
            return self.fail(format!("`{}` names no class here", self.at.text));
        }
        self.advance();
        Ok(token)
    }

    fn class_item(&mut self, class: Token) -> Parsed {
        if self.take(".class") {
            return self.class(class, "");
        }
        if let Some(column) = [".pack", ".size"].iter().position(|directive| self.take(directive)) {
            let layout = self.metadata.share(Table::ClassLayout, &[0, 0, class.0]);
            self.metadata.row_mut(layout)[column] = self.word32()?;
        } else if self.take(".interfaceimpl type") {
            let interface = self.class_token()?;
            self.attribute_owner = self.metadata.share(Table::InterfaceImpl, &[class.0, interface.0]);
        } else if self.take(".param") {
            self.generic_attribute_owner(class)?;
        } else if !self.common_directive(class)? {
            self.member(class)?;
        }
        Ok(())
    }

    /// Reads a list of generic parameters only for their names, which its constraints may use.
    pub fn generic_names(&mut self) -> Parsed<Vec<String>> {
        let was_unknown = std::mem::replace(&mut self.generics.are_unknown, true);
        let parameters = self.generic_parameters();
        self.generics.are_unknown = was_unknown;
        Ok(parameters?.into_iter().map(|parameter| parameter.name).collect())
    }

    pub fn generic_parameters(&mut self) -> Parsed<Vec<GenericParameter>> {
        if !self.take("<") {
            return Ok(Vec::new());
        }
        self.list(">", |assembler| {
            let flags = assembler.flags(keywords::GENERIC_PARAMETER);
            let constraints = if assembler.take("(") { assembler.list(")", Self::class_token)? } else { Vec::new() };
            Ok(GenericParameter { flags, constraints, name: assembler.name()? })
        })
    }

    fn generic_row(&mut self, owner: Token, number: usize) -> Token {
        self.metadata.share(Table::GenericParam, &[number as u32, 0, owner.0])
    }

    pub fn define_generics(&mut self, owner: Token, parameters: &[GenericParameter]) {
        for (number, parameter) in parameters.iter().enumerate() {
            let (token, name) = (self.generic_row(owner, number), self.metadata.string(&parameter.name));
            let row = self.metadata.row_mut(token);
            (row[1], row[3]) = (parameter.flags, name);
            for constraint in &parameter.constraints {
                self.metadata.share(Table::GenericParamConstraint, &[token.0, constraint.0]);
            }
        }
    }

    /// `type T` or `constraint T, Type` after `.param`: what the next attributes belong to.
    pub fn generic_attribute_owner(&mut self, owner: Token) -> Parsed {
        let is_constraint = self.take("constraint");
        if !is_constraint {
            self.expect("type")?;
        }
        let of_method = owner.is(Table::MethodDef);
        let number = match self.take("[") {
            true => self.word32().and_then(|number| self.expect("]").map(|()| (number as usize).wrapping_sub(1)))?,
            false => self.generic_number(of_method)?,
        };
        if number >= if of_method { &self.generics.of_method } else { &self.generics.of_class }.len() {
            return self.fail("there is no generic parameter of that number");
        }
        self.attribute_owner = self.generic_row(owner, number);
        if is_constraint {
            self.expect(",")?;
            let cells = [self.attribute_owner.0, self.class_token()?.0];
            self.attribute_owner = self.metadata.share(Table::GenericParamConstraint, &cells);
        }
        Ok(())
    }
}
