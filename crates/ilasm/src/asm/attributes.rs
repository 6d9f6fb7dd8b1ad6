//! Constants, custom attributes and permission sets (II.16.2, II.20, II.21).

use cilica_metadata::{ElementType, Table, Token};

use super::lexer::Kind;
use super::native_types::counted;
use super::types::compressed;
use super::{Assembler, GLOBALS, Parsed};
use crate::keywords::{SECURITY_ACTIONS, SIMPLE_TYPES};

const TYPE: u8 = 0x50;
const BOXED: u8 = 0x51;
const ENUM: u8 = 0x55;

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

impl Assembler<'_> {
    /// A number or a truth value, as a primitive type stores it.
    pub fn primitive(&mut self, element: ElementType) -> Parsed<Vec<u8>> {
        let value = match element {
            ElementType::R4 | ElementType::R8 => return self.float(element == ElementType::R4, true),
            _ if self.take("true") => 1,
            _ if self.take("false") => 0,
            _ => self.integer()?,
        };
        element.primitive_size().map_or_else(
            || self.fail("this type has no constants"),
            |size| Ok(value.to_le_bytes()[..size as usize].to_vec()),
        )
    }

    pub fn simple_element(&mut self) -> Option<ElementType> {
        SIMPLE_TYPES.iter().find(|row| self.take(row.0)).map(|row| row.1)
    }

    /// `= value`, if it comes next. `flag` marks the owner's first column as having one.
    pub fn default_value(&mut self, owner: Token, flag: u32) -> Parsed {
        if !self.take("=") {
            return Ok(());
        }
        let (element, bytes) = match self.simple_element() {
            Some(element) => {
                self.expect("(")?;
                let bytes = self.primitive(element)?;
                self.expect(")").map(|()| (element, bytes))?
            }
            None if self.take("nullref") => (ElementType::Class, vec![0; 4]),
            None if self.take("bytearray") => (ElementType::String, self.bytes()?),
            None => (ElementType::String, utf16(&self.text()?)),
        };
        let cells = [element as u32, owner.0, self.metadata.blob(&bytes)];
        self.metadata.add(Table::Constant, &cells);
        self.metadata.row_mut(owner)[0] |= flag;
        Ok(())
    }

    /// The directives that any declaration may hold. False if none comes next.
    pub fn common_directive(&mut self, declaration: Token) -> Parsed<bool> {
        match self.at.text {
            ".custom" => self.custom_attribute()?,
            ".permissionset" | ".permission" => self.permissions(declaration)?,
            ".line" | "#line" => self.line_directive()?,
            ".language" => {
                let mut separator = ".language";
                while self.take(std::mem::replace(&mut separator, ",")) {
                    self.text()?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn custom_attribute(&mut self) -> Parsed {
        self.advance();
        let mut owner = self.attribute_owner;
        if self.take("(") {
            owner = self.any_reference()?;
            self.expect(")")?;
        }
        let constructor = self.method_reference(GLOBALS)?;
        let value = match self.take("=") {
            false => Vec::new(),
            true if self.take("{") => self.attribute_arguments()?,
            true if self.at.kind == Kind::Text => self.text()?.into(),
            true => self.bytes()?,
        };
        let cells = [owner.0, constructor.0, self.metadata.blob(&value)];
        self.metadata.add(Table::CustomAttribute, &cells);
        Ok(())
    }

    fn attribute_arguments(&mut self) -> Parsed<Vec<u8>> {
        let mut bytes = vec![1, 0];
        while !matches!(self.at.text, "}" | "field" | "property") {
            bytes.extend(self.argument()?.1);
        }
        let named = self.named_arguments()?;
        Ok([bytes, (named.len() as u16).to_le_bytes().to_vec(), named.concat()].concat())
    }

    /// Up to and including the closing brace.
    fn named_arguments(&mut self) -> Parsed<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        while !self.take("}") {
            let kind = if self.take("field") { 0x53 } else { self.expect("property").map(|()| 0x54)? };
            let mut ty = if self.take("enum") {
                [vec![ENUM], self.reflection_name()?].concat()
            } else {
                vec![self.argument_type()?]
            };
            if self.take("[ ]") {
                ty.insert(0, ElementType::Vector as u8);
            }
            let name = counted(&self.name()?);
            self.expect("=")?;
            all.push([vec![kind], ty, name, self.argument()?.1].concat());
        }
        Ok(all)
    }

    fn argument_type(&mut self) -> Parsed<u8> {
        match self.simple_element() {
            Some(ElementType::Object) => Ok(BOXED),
            Some(element) => Ok(element as u8),
            None => self.expect("type").map(|()| TYPE),
        }
    }

    /// A value's type and bytes, as in `int32(1)` or `string[2]('a' 'b')`.
    fn argument(&mut self) -> Parsed<(Vec<u8>, Vec<u8>)> {
        let code = self.argument_type()?;
        let (mut ty, mut bytes) = (vec![code], Vec::new());
        if self.take("[") {
            ty.insert(0, ElementType::Vector as u8);
            bytes.extend(self.word32()?.to_le_bytes());
            self.expect("]")?;
        }
        self.expect("(")?;
        while !self.take(")") {
            bytes.extend(match ElementType::from_code(code) {
                _ if self.take("nullref") => vec![0xFF],
                _ if code == TYPE => self.reflection_name()?,
                _ if code == BOXED => self.nested(Self::argument).map(|(ty, value)| [ty, value].concat())?,
                Some(element) if element != ElementType::String => self.primitive(element)?,
                _ => counted(&self.text()?),
            });
        }
        Ok((ty, bytes))
    }

    /// A class's name as reflection spells it, with its length.
    fn reflection_name(&mut self) -> Parsed<Vec<u8>> {
        if self.take("class") && self.at.kind == Kind::Quoted {
            return Ok(counted(&self.name()?));
        }
        let assembly =
            self.take("[").then(|| self.name().and_then(|name| self.expect("]").map(|()| name))).transpose()?;
        let mut name = self.name()?;
        while self.take("/") {
            name = format!("{name}+{}", self.name()?);
        }
        Ok(counted(&assembly.map_or(name.clone(), |assembly| format!("{name}, {assembly}"))))
    }

    fn permissions(&mut self, owner: Token) -> Parsed {
        let is_single = self.sees(".permission");
        self.advance();
        let Some(action) = SECURITY_ACTIONS.iter().position(|action| self.take(action)) else {
            return self.expected("a security action");
        };
        let set = |attributes: Vec<Vec<u8>>| [vec![b'.'], compressed(attributes.len()), attributes.concat()].concat();
        let attribute = |name: Vec<u8>, named: Vec<Vec<u8>>| {
            let body = [compressed(named.len()), named.concat()].concat();
            [name, compressed(body.len()), body].concat()
        };
        let blob = if is_single {
            let name = self.reflection_name()?;
            let named = if self.take("= {") {
                self.named_arguments()?
            } else if self.take("(") {
                self.list(")", Self::permission_property)?
            } else {
                Vec::new()
            };
            set(vec![attribute(name, named)])
        } else if self.take("= {") {
            set(self.list("}", |assembler| {
                let name = assembler.reflection_name()?;
                assembler.expect("= {")?;
                Ok(attribute(name, assembler.named_arguments()?))
            })?)
        } else if self.at.kind == Kind::Text {
            utf16(&self.text()?)
        } else {
            let _ = self.take("=") | self.take("bytearray");
            self.bytes()?
        };
        let cells = [action as u32 + 1, owner.0, self.metadata.blob(&blob)];
        self.metadata.add(Table::DeclSecurity, &cells);
        match owner.table() {
            Some(Table::TypeDef) => self.metadata.row_mut(owner)[0] |= 0x4_0000,
            Some(Table::MethodDef) => self.metadata.row_mut(owner)[2] |= 0x4000,
            _ => {}
        }
        Ok(())
    }

    fn permission_property(&mut self) -> Parsed<Vec<u8>> {
        let name = counted(&self.text()?);
        self.expect("=")?;
        let (element, value) = match self.at.text {
            "true" | "false" => (ElementType::Boolean, self.primitive(ElementType::Boolean)?),
            _ if self.at.kind == Kind::Text => (ElementType::String, counted(&self.text()?)),
            _ => (ElementType::I4, self.primitive(ElementType::I4)?),
        };
        Ok([vec![0x54, element as u8], name, value].concat())
    }
}
