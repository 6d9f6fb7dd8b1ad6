//! What stands at the top of a file: assemblies, modules, resources, exported types and data (II.5.10, II.6).

use cilica_metadata::{Table, Token};

use super::attributes::utf16;
use super::lexer::Kind;
use super::types::split_name;
use super::{ASSEMBLY, Assembler, GLOBALS, MODULE, NIL, Parsed, Problem};
use crate::keywords;

pub const NEEDS_MIXED_IMAGE: &str = "is not supported: it needs an image with native parts, which only Windows loads";
const HAS_PUBLIC_KEY: u32 = 1;
/// The most bytes that a file's `.data` may make by repetition.
const MOST_REPEATED_BYTES: usize = 1 << 28;

impl Assembler<'_> {
    /// `namespace` is empty, or ends in a dot.
    pub fn declaration(&mut self, namespace: &str) -> Parsed {
        if self.common_directive(ASSEMBLY)? {
            return Ok(());
        }
        self.attribute_owner = MODULE;
        if self.take(".namespace") {
            let inner = format!("{namespace}{}.", self.name()?);
            self.block(&mut |assembler| assembler.declaration(&inner))
        } else if self.take(".class extern") {
            self.exported_type()
        } else if self.take(".class") {
            self.class(NIL, namespace)
        } else if self.take(".assembly") {
            self.assembly()
        } else if self.take(".module extern") {
            let name = self.name()?;
            self.attribute_owner = self.module_reference(&name);
            Ok(())
        } else if self.take(".module") {
            if self.sees_name() {
                self.metadata.row_mut(MODULE)[1] = self.name().map(|name| self.metadata.string(&name))?;
            }
            Ok(())
        } else if self.take(".mresource") {
            self.resource()
        } else if [".file alignment", ".imagebase", ".stackreserve", ".subsystem", ".corflags"]
            .iter()
            .any(|it| self.take(it))
        {
            // Every image is portable IL with one layout.
            self.integer().map(drop)
        } else if self.take(".file") {
            self.file()
        } else if self.take(".mscorlib") {
            Ok(())
        } else if self.take(".typelist") {
            // It only orders the classes.
            self.block(&mut |assembler| assembler.class_name().map(drop))
        } else if self.sees(".vtfixup") {
            self.fail(format!("`.vtfixup` {NEEDS_MIXED_IMAGE}"))
        } else if matches!(self.at.text, ".method" | ".field" | ".data") {
            self.member(GLOBALS)
        } else {
            self.expected("a declaration such as `.class`, `.method` or `.assembly`")
        }
    }

    /// After `.assembly`: the row, which is made if need be, and its flags.
    pub fn assembly_header(&mut self) -> Parsed<(Token, u32)> {
        let (is_extern, flags, name) = (self.take("extern"), self.flags(keywords::ASSEMBLY), self.name()?);
        let alias = if self.take("as") { self.name()? } else { name.clone() };
        let token =
            if is_extern { self.assembly_reference(&alias) } else { *self.assemblies.entry(alias).or_insert(ASSEMBLY) };
        let token = if is_extern { token } else { ASSEMBLY };
        self.metadata.row_mut(token)[if token == ASSEMBLY { 7 } else { 6 }] = self.metadata.string(&name);
        Ok((token, flags))
    }

    fn assembly(&mut self) -> Parsed {
        let (token, flags) = self.assembly_header()?;
        // The two tables have the same columns, but that an Assembly row starts with one more.
        let first = usize::from(token == ASSEMBLY);
        self.metadata.row_mut(token)[first + 4] |= flags;
        self.attribute_owner = token;
        self.block(&mut |assembler| {
            if assembler.take(".ver") {
                for part in 0..4 {
                    assembler.metadata.row_mut(token)[first + part] = assembler.word32()? & 0xFFFF;
                    if part < 3 {
                        assembler.expect(":")?;
                    }
                }
            } else if assembler.take(".hash algorithm") {
                let algorithm = assembler.word32()?;
                assembler.metadata.row_mut(ASSEMBLY)[0] = algorithm;
            } else if let Some(directive) =
                [".publickey =", ".publickeytoken =", ".hash ="].iter().position(|it| assembler.take(it))
            {
                let blob = assembler.bytes().map(|bytes| assembler.metadata.blob(&bytes))?;
                let row = assembler.metadata.row_mut(token);
                row[if directive == 2 { 8 } else { first + 5 }] = blob;
                row[first + 4] |= if directive == 0 { HAS_PUBLIC_KEY } else { 0 };
            } else if assembler.take(".locale") || assembler.take(".culture") {
                let culture = assembler.culture()?;
                assembler.metadata.row_mut(token)[first + 7] = assembler.metadata.string(&culture);
            } else if !assembler.take("auto") && !assembler.common_directive(token)? {
                return assembler.expected("a directive of an assembly, such as `.ver`");
            }
            Ok(())
        })?;
        self.attribute_owner = MODULE;
        Ok(())
    }

    fn culture(&mut self) -> Parsed<String> {
        if !self.take("=") {
            return self.text();
        }
        let units: Vec<u16> = self
            .bytes()?
            .as_chunks()
            .0
            .iter()
            .map(|&unit| u16::from_le_bytes(unit))
            .take_while(|&unit| unit != 0)
            .collect();
        Ok(String::from_utf16_lossy(&units))
    }

    fn file(&mut self) -> Parsed {
        let flags = self.take("nometadata").into();
        self.attribute_owner = self.file_reference()?;
        self.take(".entrypoint");
        let hash = if self.take(".hash =") { self.bytes()? } else { Vec::new() };
        self.take(".entrypoint");
        let hash = self.metadata.blob(&hash);
        let row = self.metadata.row_mut(self.attribute_owner);
        (row[0], row[2]) = (flags, hash);
        Ok(())
    }

    fn file_reference(&mut self) -> Parsed<Token> {
        let name = self.name().map(|name| self.metadata.string(&name))?;
        Ok(self.metadata.share(Table::File, &[0, name]))
    }

    /// Where a resource or an exported type is, if that comes next.
    fn implementation(&mut self) -> Parsed<Option<Token>> {
        if self.take(".assembly extern") {
            return self.name().map(|name| Some(self.assembly_reference(&name)));
        }
        self.take(".file").then(|| self.file_reference()).transpose()
    }

    fn exported_type(&mut self) -> Parsed {
        let (flags, full) = (self.flags(keywords::EXPORTED_TYPE), self.name()?);
        let (namespace, name) = split_name(&full);
        let cells = [flags, 0, self.metadata.string(name), self.metadata.string(namespace)];
        let (token, mut enclosing) = (self.metadata.add(Table::ExportedType, &cells), NIL);
        self.attribute_owner = token;
        self.block(&mut |assembler| {
            if let Some(place) = assembler.implementation()? {
                assembler.metadata.row_mut(token)[4] = place.0;
            } else if assembler.take(".class extern") {
                // Exported types are kept beside the classes, under a scope that no class has.
                enclosing = ASSEMBLY;
                while enclosing == ASSEMBLY || assembler.take("/") {
                    let (start, name) = (assembler.at.start, assembler.name()?);
                    let known = assembler.classes.get(&(enclosing, name.clone())).copied();
                    enclosing =
                        known.ok_or_else(|| Problem(start, format!("no exported type `{name}` comes before this")))?;
                }
                assembler.metadata.row_mut(token)[4] = enclosing.0;
            } else if assembler.take(".class") {
                assembler.metadata.row_mut(token)[1] = assembler.word32()?;
            } else if !assembler.common_directive(token)? {
                return assembler.expected("`.assembly extern`, `.class extern` or `.file`");
            }
            Ok(())
        })?;
        self.classes.insert((if enclosing == NIL { ASSEMBLY } else { enclosing }, full), token);
        Ok(())
    }

    fn resource(&mut self) -> Parsed {
        let (start, flags, name) = (self.at.start, self.flags(keywords::RESOURCE), self.name()?);
        let file = if self.take("as") { self.name()? } else { name.clone() };
        let cells = [0, flags.max(1), self.metadata.string(&name)];
        let (token, mut contents) = (self.metadata.add(Table::ManifestResource, &cells), None);
        self.attribute_owner = token;
        self.block(&mut |assembler| {
            if let Some(place) = assembler.implementation()? {
                let offset = if assembler.take("at") { assembler.word32()? } else { 0 };
                let row = assembler.metadata.row_mut(token);
                (row[0], row[3]) = (offset, place.0);
            } else if assembler.take(".data = bytearray") {
                contents = Some(assembler.bytes()?);
            } else if !assembler.common_directive(token)? {
                return assembler.expected("`.data`, `.assembly extern` or `.file`");
            }
            Ok(())
        })?;
        if self.metadata.row_mut(token)[3] == 0 {
            let path = self.source.path.with_file_name(file);
            let read = || {
                self.source
                    .read(&path)
                    .map_err(|error| Problem(start, format!("cannot read the resource {}: {error}", path.display())))
            };
            self.metadata.row_mut(token)[0] = self.sections.add_resource(&contents.map_or_else(read, Ok)?);
        }
        Ok(())
    }

    /// After `.data`.
    pub fn data(&mut self) -> Parsed {
        let _ = self.take("cil") || self.take("tls");
        if self.sees_name() && self.at.next().text == "=" {
            let (start, label) = (self.at.start, self.name()?);
            self.advance();
            if !self.sections.start_data(label) {
                return Err(Problem(start, "this data label is defined twice".to_owned()));
            }
        }
        let bytes = if self.take("{") { self.list("}", Self::data_item)?.concat() } else { self.data_item()? };
        self.sections.data.extend(bytes);
        Ok(())
    }

    fn data_item(&mut self) -> Parsed<Vec<u8>> {
        if self.take("bytearray") {
            return self.bytes();
        }
        if self.sees("&") {
            return self.fail(format!("an address in data {NEEDS_MIXED_IMAGE}"));
        }
        if self.take("char * (") {
            let text = utf16(&self.text()?);
            return self.expect(")").map(|()| [text, vec![0, 0]].concat());
        }
        let Some((element, size)) =
            self.simple_element().and_then(|element| Some((element, element.primitive_size()?)))
        else {
            return self.expected("data such as `int32(1)` or `bytearray (01 02)`");
        };
        let mut bytes = vec![0; size as usize];
        if self.take("(") {
            let is_float = matches!(element, cilica_metadata::ElementType::R4 | cilica_metadata::ElementType::R8);
            bytes = if is_float { self.float(size == 4, false) } else { self.primitive(element) }?;
            self.expect(")")?;
        }
        if self.sees("[") && self.at.next().kind == Kind::Number {
            self.advance();
            let count = self.word32()? as usize;
            self.sections.repeated_bytes += count * bytes.len();
            if self.sections.repeated_bytes > MOST_REPEATED_BYTES {
                return self.fail(format!("the data is larger than {} MB", MOST_REPEATED_BYTES >> 20));
            }
            bytes = self.expect("]").map(|()| bytes.repeat(count))?;
        }
        Ok(bytes)
    }
}
