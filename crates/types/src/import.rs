//! Makes the references by which a dynamic module names the types and members of other modules.

use cilica_metadata::signature::{MAX_DEPTH, TOO_DEEP, TypeHead, kind};
use cilica_metadata::{Blob, CodedIndex, Error, Table, Token, write_compressed};

use crate::{InModule, LoadError, Module, Result};

impl Module {
    /// The scope of a TypeRef to `target`. It is bound already, so no name has to lead there.
    pub fn import_assembly(self, target: Self) -> Token {
        if target == self {
            return Token::new(Table::Module, 1);
        }
        if let Some(&known) = self.builder().assembly_refs.get(&target) {
            return known;
        }
        self.lifetime().need(target.lifetime());
        let name = target.assembly_name();
        let [major, minor, build, revision] = name.version.map(u32::from);
        self.edit(|builder| {
            let (key, simple, culture) =
                (builder.blob(&name.public_key_token()), builder.string(&name.name), builder.string(&name.culture));
            let token = builder.add(Table::AssemblyRef, &[major, minor, build, revision, 0, key, simple, culture, 0]);
            self.0.assembly_refs.publish(&self.lifetime().0.arena, token.row(), target.0);
            builder.assembly_refs.insert(target, token);
            token
        })
    }

    pub fn import_type_name(self, scope: Token, namespace: &str, name: &str) -> Token {
        self.edit(|builder| {
            let cells = [scope.0, builder.string(name), builder.string(namespace)];
            builder.intern(Table::TypeRef, &cells)
        })
    }

    /// A MemberRef, with `parent` as its class, to a MethodDef or Field of `source`.
    pub fn import_member(self, parent: Token, source: Self, member: Token) -> Result<Token> {
        let (name, signature) = source.declaration(member).in_module(source)?;
        let mut copier = Copier { target: self, source, blob: Blob::new(&signature), bytes: Vec::new() };
        copier.signature()?;
        Ok(self.import_member_name(parent, &name, &copier.bytes))
    }

    pub fn import_member_name(self, parent: Token, name: &str, signature: &[u8]) -> Token {
        self.edit(|builder| {
            let cells = [parent.0, builder.string(name), builder.blob(signature)];
            builder.intern(Table::MemberRef, &cells)
        })
    }

    /// A member's name and signature. A dynamic module is read in place, sparing it a snapshot.
    fn declaration(self, member: Token) -> cilica_metadata::Result<(String, Vec<u8>)> {
        let builder = self.is_dynamic().then(|| self.builder());
        let view = builder.as_ref().map(|builder| builder.view());
        let metadata = view.as_ref().unwrap_or_else(|| self.metadata());
        let (name, signature) = match member.table() {
            Some(Table::Field) => metadata.field(member.row()).map(|row| (row.name(), row.signature()))?,
            Some(Table::MethodDef) => metadata.method_def(member.row()).map(|row| (row.name(), row.signature()))?,
            _ => metadata.member_ref(member.row()).map(|row| (row.name(), row.signature()))?,
        };
        Ok((name.to_owned(), signature.to_vec()))
    }

    /// This module's token for a TypeDef row of `source`. The type is not loaded, and need not be created yet.
    fn import_definition(self, source: Self, row: u32, depth: u32) -> Result<Token> {
        if source == self {
            return Ok(Token::new(Table::TypeDef, row));
        }
        let metadata = source.metadata();
        let scope = match metadata.enclosing_type_of(row) {
            Some(_) if depth > MAX_DEPTH => return Err(LoadError::bad_image(source, TOO_DEEP)),
            Some(enclosing) => self.import_definition(source, enclosing, depth + 1)?,
            None => self.import_assembly(source),
        };
        let row = metadata.type_def(row).in_module(source)?;
        Ok(self.import_type_name(scope, row.namespace(), row.name()))
    }
}

/// Copies a signature, replacing the tokens of one module by another's.
struct Copier<'a> {
    target: Module,
    source: Module,
    blob: Blob<'a>,
    bytes: Vec<u8>,
}

impl<'a> Copier<'a> {
    /// Reads something and copies the bytes that it took.
    fn copy<T>(&mut self, read: impl FnOnce(&mut Blob<'a>) -> cilica_metadata::Result<T>) -> Result<T> {
        let before = self.blob.rest();
        let value = read(&mut self.blob).in_module(self.source)?;
        self.bytes.extend(&before[..before.len() - self.blob.rest().len()]);
        Ok(value)
    }

    fn signature(&mut self) -> Result<()> {
        let count = match self.blob.peek() {
            Some(kind::FIELD) => self.copy(Blob::field_header).map(|()| 1)?,
            _ => self.copy(Blob::method_header)?.param_count + 1,
        };
        self.types(count, 0)
    }

    fn types(&mut self, count: u32, depth: u32) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(LoadError::bad_image(self.source, TOO_DEEP));
        }
        (0..count).try_for_each(|_| self.one_type(depth + 1))
    }

    fn one_type(&mut self, depth: u32) -> Result<()> {
        let start = self.bytes.len();
        let head = self.copy(Blob::type_head)?;
        if let TypeHead::Class(token) | TypeHead::ValueType(token) | TypeHead::Modifier { token, .. } = head {
            self.bytes.truncate(start + 1);
            let token = self.token(token, depth)?;
            write_compressed(&mut self.bytes, CodedIndex::TypeDefOrRef.encode(token).unwrap_or(0));
        }
        match head {
            TypeHead::Simple(_)
            | TypeHead::Class(_)
            | TypeHead::ValueType(_)
            | TypeHead::Var(_)
            | TypeHead::MethodVar(_) => Ok(()),
            TypeHead::FunctionPointer(header) => self.types(header.param_count + 1, depth),
            TypeHead::Array => self.types(1, depth).and_then(|()| self.copy(Blob::array_shape).map(drop)),
            TypeHead::GenericInstance => {
                self.types(1, depth)?;
                let count = self.copy(Blob::type_count)?;
                self.types(count, depth)
            }
            _ => self.types(1, depth),
        }
    }

    fn token(&self, token: Token, depth: u32) -> Result<Token> {
        let (target, source) = (self.target, self.source);
        match token.table() {
            _ if source == target => Ok(token),
            Some(Table::TypeDef) => target.import_definition(source, token.row(), 0),
            Some(Table::TypeRef) => {
                let (module, row) = source.locate_reference(token.row(), 0)?;
                target.import_definition(module, row, 0)
            }
            Some(Table::TypeSpec) => {
                let blob = Blob::new(source.metadata().type_spec(token.row()).in_module(source)?.signature());
                let mut inner = Copier { target, source, blob, bytes: Vec::new() };
                inner.types(1, depth)?;
                Ok(target.import_blob(Table::TypeSpec, &inner.bytes))
            }
            _ => Err(LoadError::bad_image(source, Error::BadToken(token))),
        }
    }
}

impl Module {
    /// The TypeSpec or StandAloneSig of a dynamic module with this signature.
    pub fn import_blob(self, table: Table, signature: &[u8]) -> Token {
        self.edit(|builder| {
            let cells = [builder.blob(signature)];
            builder.intern(table, &cells)
        })
    }
}
