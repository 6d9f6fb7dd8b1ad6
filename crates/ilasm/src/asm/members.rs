//! Fields, methods, properties and events (II.15 to II.18).

use cilica_metadata::flags::{field, method, param};
use cilica_metadata::{Table, Token};

use super::lexer::Kind;
use super::types::{Parameter, method_signature, stored_name};
use super::{Assembler, GLOBALS, Parsed, Problem};
use crate::keywords::{self, ACCESS, CONVENTION};

const HAS_THIS: u32 = 0x20;
const PROPERTY: u32 = 8;
const PROPERTY_HAS_DEFAULT: u32 = 0x1000;

/// What a method's body needs of its header.
pub struct MethodHeader {
    pub token: Token,
    pub has_this: bool,
    pub signature: Vec<u8>,
    /// The result first, each with its Param row if it has one.
    pub parameters: Vec<(String, Option<Token>)>,
}

impl Assembler<'_> {
    pub fn member(&mut self, class: Token) -> Parsed {
        if self.take(".field") {
            return self.field(class);
        }
        let result = match () {
            () if self.take(".method") => self.method(class),
            () if self.take(".property") => self.property(class),
            () if self.take(".event") => self.event(class),
            () if self.take(".data") => self.data(),
            () if self.take(".override") => self.class_override(class),
            () => self.expected("a member such as `.method` or `.field`"),
        };
        self.generics.of_method.clear();
        self.attribute_owner = if class == GLOBALS { super::MODULE } else { class };
        result
    }

    fn define(&mut self, start: usize, key: (Token, String, u32), token: Token) {
        if self.definitions.contains_key(&key) {
            self.problems.push(Problem(start, format!("`{}` is defined twice with this signature", key.1)));
        }
        self.definitions.insert(key, token);
    }

    fn add_marshalling(&mut self, owner: Token, blob: Option<&[u8]>, flag: u16) {
        if let Some(blob) = blob {
            let cells = [owner.0, self.metadata.blob(blob)];
            self.metadata.add(Table::FieldMarshal, &cells);
            self.metadata.row_mut(owner)[0] |= u32::from(flag);
        }
    }

    fn field(&mut self, class: Token) -> Parsed {
        let has_offset = self.sees("[") && self.at.next().kind == Kind::Number && self.take("[");
        let offset =
            has_offset.then(|| self.word32().and_then(|offset| self.expect("]").map(|()| offset))).transpose()?;
        let (mut flags, mut marshal) = (if class == GLOBALS { field::STATIC.into() } else { 0 }, None);
        loop {
            match self.marshalling()? {
                Some(blob) => marshal = Some(blob),
                None if self.flag(&mut flags, ACCESS) || self.flag(&mut flags, keywords::FIELD) => {}
                None => break,
            }
        }
        let signature = Self::field_signature(&self.signature_type()?);
        let (start, name) = (self.at.start, self.name()?);
        flags |= if name == "value__" { u32::from(field::SPECIAL_NAME | field::RUNTIME_SPECIAL_NAME) } else { 0 };
        let cells = [flags, self.metadata.string(stored_name(&name)), self.metadata.blob(&signature)];
        let token = self.metadata.add_owned(Table::Field, class, &cells);
        self.define(start, (class, name, cells[2]), token);
        self.add_marshalling(token, marshal.as_deref(), field::HAS_MARSHAL);
        if let Some(offset) = offset {
            self.metadata.add(Table::FieldLayout, &[offset, token.0]);
        }
        if self.take("at") {
            let use_of_label = (self.at.start, self.name()?, self.metadata.add(Table::FieldRva, &[0, token.0]));
            self.sections.data_uses.push(use_of_label);
            self.metadata.row_mut(token)[0] |= u32::from(field::HAS_RVA);
        }
        self.attribute_owner = token;
        self.default_value(token, field::HAS_DEFAULT.into())
    }

    fn method(&mut self, class: Token) -> Parsed {
        let (mut flags, mut import) = (if class == GLOBALS { method::STATIC.into() } else { 0 }, None);
        loop {
            match () {
                () if self.take("pinvokeimpl (") => import = Some(self.native_import()?),
                () if self.flag(&mut flags, ACCESS) || self.flag(&mut flags, keywords::METHOD) => {}
                () => break,
            }
        }
        let has_this = flags & u32::from(method::STATIC) == 0;
        let convention = self.flags(CONVENTION) & !HAS_THIS | if has_this { HAS_THIS } else { 0 };

        // The result comes first, but may use the generic parameters.
        let header = self.at;
        self.generics.are_unknown = true;
        let names = self.unnamed_parameter().and_then(|_| self.name()).and_then(|_| self.generic_names());
        self.generics.are_unknown = false;
        self.generics.of_method = names?;
        self.at = header;
        let (result, start, name) = (self.unnamed_parameter()?, self.at.start, self.name()?);
        let (generics, parameters) = (self.generic_parameters()?, self.parameters()?);
        let implementation = self.flags(keywords::IMPLEMENTATION);

        flags |= if matches!(&*name, ".ctor" | ".cctor") {
            u32::from(method::SPECIAL_NAME | method::RUNTIME_SPECIAL_NAME)
        } else {
            0
        };
        flags |= if import.is_some() { method::PINVOKE.into() } else { 0 };
        let signature = method_signature(convention, generics.len(), &result.signature, &parameters);
        let cells =
            [0, implementation, flags, self.metadata.string(stored_name(&name)), self.metadata.blob(&signature)];
        let token = self.metadata.add_owned(Table::MethodDef, class, &cells);
        self.define(start, (class, name, cells[4]), token);
        self.define_generics(token, &generics);
        if let Some((flags, Some(library), entry_point)) = import {
            let entry_point = entry_point.map_or(cells[3], |name| self.metadata.string(&name));
            self.metadata.add(Table::ImplMap, &[flags, token.0, entry_point, library.0]);
        }
        let parameters = (0..)
            .zip([result].into_iter().chain(parameters))
            .map(|(sequence, parameter)| self.parameter_row(token, sequence, parameter));
        let header = MethodHeader { token, has_this, signature, parameters: parameters.collect() };
        self.attribute_owner = token;
        self.method_body(header)
    }

    fn native_import(&mut self) -> Parsed<(u32, Option<Token>, Option<String>)> {
        let library =
            (self.at.kind == Kind::Text).then(|| self.text().map(|name| self.module_reference(&name))).transpose()?;
        let entry_point = self.take("as").then(|| self.text()).transpose()?;
        let flags = self.flags(keywords::PINVOKE);
        self.expect(")").map(|()| (flags, library, entry_point))
    }

    fn parameter_row(&mut self, method: Token, sequence: u32, parameter: Parameter) -> (String, Option<Token>) {
        let is_described = parameter.flags != 0 || parameter.marshal.is_some() || !parameter.name.is_empty();
        let row = is_described.then(|| {
            let cells = [parameter.flags, sequence, self.metadata.string(&parameter.name)];
            let row = self.metadata.add_owned(Table::Param, method, &cells);
            self.add_marshalling(row, parameter.marshal.as_deref(), param::HAS_MARSHAL);
            row
        });
        (parameter.name, row)
    }

    /// `Type::name` with the overriding method's own signature, or `method` and a whole reference.
    pub fn overridden(&mut self, signature: &[u8]) -> Parsed<Token> {
        if self.take("method") {
            return self.method_reference(GLOBALS);
        }
        let (start, name) = (self.at.start, self.member_name(GLOBALS)?);
        Ok(self.member_reference(start, name, signature, signature))
    }

    fn class_override(&mut self, class: Token) -> Parsed {
        // The short form takes its signature from the body, which comes second.
        let start = self.at;
        if self.take("method") {
            self.method_reference(GLOBALS).map(drop)
        } else {
            self.member_name(GLOBALS).map(drop)
        }?;
        self.expect("with")?;
        self.take("method");
        let (body, end) = (self.method_reference(class)?, self.at);
        self.at = start;
        let declaration = if self.take("method") {
            self.method_reference(GLOBALS)?
        } else {
            let (owner, name) = self.member_name(GLOBALS)?;
            let signature = self.metadata.row_mut(body)[2];
            let cells = [owner.0, self.metadata.string(&name), signature];
            let reference = self.metadata.share(Table::MemberRef, &cells);
            self.references.entry(reference).or_insert((start.start, signature));
            self.written_names.insert(reference, name);
            reference
        };
        self.at = end;
        self.metadata.add(Table::MethodImpl, &[class.0, body.0, declaration.0]);
        Ok(())
    }

    fn property(&mut self, class: Token) -> Parsed {
        let (flags, convention, ty) = (self.flags(keywords::SPECIAL), self.flags(CONVENTION), self.signature_type()?);
        let (name, parameters) = (self.name()?, self.parameters()?);
        let signature = method_signature(PROPERTY | convention & HAS_THIS, 0, &ty, &parameters);
        let cells = [flags, self.metadata.string(&name), self.metadata.blob(&signature)];
        let map = self.metadata.share(Table::PropertyMap, &[class.0]);
        let token = self.metadata.add_owned(Table::Property, map, &cells);
        self.default_value(token, PROPERTY_HAS_DEFAULT)?;
        self.accessors(class, token)
    }

    fn event(&mut self, class: Token) -> Parsed {
        let flags = self.flags(keywords::SPECIAL);
        let ty = if self.at.next().text == "{" { super::NIL } else { self.class_token()? };
        let name = self.name().map(|name| self.metadata.string(&name))?;
        let map = self.metadata.share(Table::EventMap, &[class.0]);
        let token = self.metadata.add_owned(Table::Event, map, &[flags, name, ty.0]);
        self.accessors(class, token)
    }

    fn accessors(&mut self, class: Token, owner: Token) -> Parsed {
        self.attribute_owner = owner;
        self.block(&mut |assembler| {
            let mut role = 0;
            if assembler.flag(&mut role, keywords::ACCESSOR) {
                let accessor = assembler.method_reference(class)?;
                assembler.metadata.add(Table::MethodSemantics, &[role, accessor.0, owner.0]);
            } else if !assembler.common_directive(owner)? {
                return assembler.expected("an accessor such as `.get` or `.addon`");
            }
            Ok(())
        })
    }
}
