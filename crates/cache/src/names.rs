//! Names for types, methods, fields and symbols that hold in any process with the same assemblies.
//!
//! A name is a run of variable-length numbers: tags, metadata rows, and assemblies by their places in the entry's own
//! list. So an entry's bytes do not depend on the pack that it is in.

use cilica_jit_api::{StringId, Symbol};
use cilica_jit_env::{
    Environment, Literal, ThunkOrigin, field_id, field_of, method_id, method_of, thunk_origin, type_id, type_of,
};
use cilica_types::{Field, Method, Module, Result, Type, TypeKind};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Scope;

const STAND_IN: u32 = 0;
const VECTOR: u32 = 1;
const ARRAY: u32 = 2;
const POINTER: u32 = 3;
const BYREF: u32 = 4;
/// Plus the assembly's number. A row and the type arguments follow; a generic definition has none.
const NAMED: u32 = 5;

const OPEN_THUNK: u32 = 0;
const MULTICAST_THUNK: u32 = 1;
const BOXING_THUNK: u32 = 2;
/// Plus the MethodDef row. The type arguments follow.
const DEFINED: u32 = 3;

const EMPTY_TEXT: u32 = 0;
const INLINE_TEXT: u32 = 1;
/// Plus the assembly's number. The offset in its heap follows.
const TEXT_IN_MODULE: u32 = 2;

/// Writes the names of one entry, starting with its key. Writing gives `None` for what has no lasting name.
#[derive(Default)]
pub struct NameWriter {
    modules: SmallVec<[Module; 8]>,
    bytes: SmallVec<[u8; 64]>,
    /// How many of the bytes and of the modules are the key's.
    key: (usize, usize),
}

impl NameWriter {
    #[inline]
    pub fn for_method(method: Method) -> Option<Self> {
        if method.lifetime().is_collectible() {
            return None;
        }
        let mut names = Self::default();
        names.method(method)?;
        names.key = (names.bytes.len(), names.modules.len());
        Some(names)
    }

    pub fn for_module(module: Module) -> Option<Self> {
        let mut names = Self { key: (0, 1), ..Self::default() };
        names.module(module).map(|_| names)
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.bytes[..self.key.0]
    }

    pub(crate) fn key_modules(&self) -> &[Module] {
        &self.modules[..self.key.1]
    }

    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    pub(crate) fn hash(&self) -> u32 {
        let seed = self.key_modules().iter().fold(0, |seed, module| xxh3_64_with_seed(module.name().as_bytes(), seed));
        xxh3_64_with_seed(self.key(), seed) as u32
    }

    /// What has been written after the key.
    pub fn written(&self) -> &[u8] {
        &self.bytes[self.key.0..]
    }

    #[inline]
    pub fn number(&mut self, mut number: u32) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    /// Makes the entry rest on the assembly, and gives its number.
    pub fn module(&mut self, module: Module) -> Option<u32> {
        if let Some(number) = self.modules.iter().position(|&known| known == module) {
            return Some(number as u32);
        }
        module.file().filter(|_| !module.lifetime().is_collectible() && !module.is_modifiable())?;
        self.modules.push(module);
        Some(self.modules.len() as u32 - 1)
    }

    pub fn ty(&mut self, ty: Type) -> Option<()> {
        ty.has_short_name().then(|| self.small_type(ty))?
    }

    fn small_type(&mut self, ty: Type) -> Option<()> {
        let (tag, element) = match ty.kind() {
            TypeKind::Named => {
                let module = self.module(ty.module())?;
                self.number(NAMED + module);
                self.number(ty.token().row());
                let is_definition = ty.contains_generic_parameters() && ty.generic_definition().ok()? == ty;
                return self.types(if is_definition { &[] } else { ty.type_arguments() }, Self::small_type);
            }
            TypeKind::StandIn(number) => {
                self.number(STAND_IN);
                self.number(number);
                return Some(());
            }
            TypeKind::Array(element, rank) => {
                self.number(ARRAY);
                (rank, element)
            }
            TypeKind::Vector(element) => (VECTOR, element),
            TypeKind::Pointer(element) => (POINTER, element),
            TypeKind::Byref(element) => (BYREF, element),
            TypeKind::FunctionPointer(_) | TypeKind::Parameter(_) => return None,
        };
        self.number(tag);
        self.small_type(element)
    }

    fn types(&mut self, types: &[Type], write: fn(&mut Self, Type) -> Option<()>) -> Option<()> {
        self.number(types.len() as u32);
        types.iter().try_for_each(|&ty| write(self, ty))
    }

    pub fn method(&mut self, method: Method) -> Option<()> {
        self.ty(method.owner())?;
        if !method.token().is_nil() {
            self.number(DEFINED + method.token().row());
            return self.types(method.given_arguments(), Self::ty);
        }
        match thunk_origin(method)? {
            ThunkOrigin::OpenDelegate => self.number(OPEN_THUNK),
            ThunkOrigin::Multicast => self.number(MULTICAST_THUNK),
            ThunkOrigin::Boxing(target) => {
                self.number(BOXING_THUNK);
                self.method(target)?;
            }
        }
        Some(())
    }

    pub fn field(&mut self, field: Field) -> Option<()> {
        self.ty(field.owner())?;
        self.number(field.token().row());
        Some(())
    }

    /// A literal in an assembly that has not been mentioned is spelled out.
    fn literal(&mut self, id: StringId) -> Option<()> {
        match Literal::locate(id, &self.modules) {
            Literal::Empty => self.number(EMPTY_TEXT),
            Literal::InModule(module, offset) => {
                let module = self.module(module)?;
                self.number(TEXT_IN_MODULE + module);
                self.number(offset);
            }
            Literal::Elsewhere(text) => {
                self.number(INLINE_TEXT);
                self.number(text.len() as u32);
                text.iter().for_each(|&unit| self.number(unit.into()));
            }
        }
        Some(())
    }
}

/// Reads names, loading what they need. The bytes have passed their checksum.
pub struct NameReader<'a> {
    scope: Scope,
    bytes: &'a [u8],
    originals: &'a [Type],
}

impl<'a> NameReader<'a> {
    pub(crate) fn new(scope: Scope, bytes: &'a [u8]) -> Self {
        Self { scope, bytes, originals: &[] }
    }

    /// Reads stand-in number `n` as `originals[n]`. Unlike substituting afterwards, this loads no shared forms.
    pub fn substituting(self, originals: &'a [Type]) -> Self {
        Self { originals, ..self }
    }

    #[inline]
    pub fn number(&mut self) -> u32 {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.bytes.split_off_first().expect("a whole name");
            number |= u32::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }

    pub fn ty(&mut self) -> Result<Type> {
        match self.number() {
            STAND_IN => {
                let number = self.number();
                Ok(self.originals.get(number as usize).copied().unwrap_or_else(|| self.scope.types().stand_in(number)))
            }
            VECTOR => self.ty()?.vector(),
            ARRAY => {
                let rank = self.number();
                self.ty()?.array(rank)
            }
            POINTER => self.ty()?.pointer(),
            BYREF => self.ty()?.byref(),
            tag => {
                let (module, row) = (self.scope.module(tag - NAMED)?, self.number());
                module.type_in_row(row, &self.types()?)
            }
        }
    }

    #[inline]
    fn types(&mut self) -> Result<SmallVec<[Type; 4]>> {
        let mut types = SmallVec::new();
        for _ in 0..self.number() {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    pub fn method(&mut self, environment: &Environment) -> Result<Method> {
        let owner = self.ty()?;
        let origin = match self.number() {
            OPEN_THUNK => ThunkOrigin::OpenDelegate,
            MULTICAST_THUNK => ThunkOrigin::Multicast,
            BOXING_THUNK => ThunkOrigin::Boxing(self.method(environment)?),
            tag => return Ok(owner.instantiated_method_at(tag - DEFINED, &self.types()?)),
        };
        environment.thunk_of(owner, origin)
    }

    pub fn field(&mut self) -> Result<Field> {
        Ok(self.ty()?.field_at(self.number()))
    }

    fn literal(&mut self) -> Result<StringId> {
        let literal = match self.number() {
            EMPTY_TEXT => Literal::Empty,
            INLINE_TEXT => Literal::Elsewhere((0..self.number()).map(|_| self.number() as u16).collect()),
            tag => Literal::InModule(self.scope.module(tag - TEXT_IN_MODULE)?, self.number()),
        };
        literal.id(self.scope.types().permanent())
    }
}

macro_rules! symbol_names {
    (types { $($type_tag:literal $of_type:ident,)* } methods { $($method_tag:literal $of_method:ident,)* }
     fields { $($field_tag:literal $of_field:ident,)* }) => {
        const STRING: u32 = 0;
        const CONSTRAINED: u32 = 1;

        impl NameWriter {
            pub fn symbol(&mut self, symbol: Symbol) -> Option<()> {
                match symbol {
                    Symbol::String(id) => { self.number(STRING); self.literal(id) }
                    Symbol::Constrained(ty, method) => {
                        self.number(CONSTRAINED);
                        self.ty(type_of(ty))?;
                        self.method(method_of(method))
                    }
                    $(Symbol::$of_type(id) => { self.number($type_tag); self.ty(type_of(id)) })*
                    $(Symbol::$of_method(id) => { self.number($method_tag); self.method(method_of(id)) })*
                    $(Symbol::$of_field(id) => { self.number($field_tag); self.field(field_of(id)) })*
                }
            }
        }

        impl NameReader<'_> {
            pub fn symbol(&mut self, environment: &Environment) -> Result<Symbol> {
                Ok(match self.number() {
                    STRING => Symbol::String(self.literal()?),
                    CONSTRAINED => Symbol::Constrained(type_id(self.ty()?), method_id(self.method(environment)?)),
                    $($type_tag => Symbol::$of_type(type_id(self.ty()?)),)*
                    $($method_tag => Symbol::$of_method(method_id(self.method(environment)?)),)*
                    $($field_tag => Symbol::$of_field(field_id(self.field()?)),)*
                    tag => unreachable!("no symbol is written with the tag {tag}"),
                })
            }
        }
    };
}

symbol_names! {
    types { 2 Type, 3 TypeObject, 4 ClassInitialized, }
    methods { 5 Method, 6 Dispatch, 7 MethodHandle, 8 NativeImport, 9 NativeEntry, }
    fields { 10 FieldHandle, 11 StaticAddress, 12 ThreadStatic, }
}
