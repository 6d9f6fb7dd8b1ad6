//! Assemblies that are made at run time, a row at a time. A type in one can be loaded once it is created,
//! while the module goes on growing.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cilica_metadata::flags::assembly;
use cilica_metadata::{Error, Image, Table, Token};

use crate::publish::RowMap;
use crate::{AssemblyName, Builder, Lifetime, LoadContext, LoadError, Module, Result, Type};

/// Addresses are multiples of this, which keeps the sections of a method body aligned.
const ADDRESS_STEP: u32 = 4;

pub(crate) struct Growth {
    builder: Mutex<Builder>,
    /// Method bodies and field data, by address over [`ADDRESS_STEP`].
    data: RowMap<&'static [u8]>,
}

impl Growth {
    pub fn data_at(&self, rva: u32) -> cilica_metadata::Result<&'static [u8]> {
        self.data.get(rva / ADDRESS_STEP).copied().ok_or(Error::Invalid("dynamic member, which was given no body"))
    }
}

impl LoadContext {
    /// A new assembly with nothing in it but `<Module>`. No name binds to it.
    pub fn new_dynamic_assembly(
        self,
        name: &AssemblyName<'_>,
        hash_algorithm: u32,
        lifetime: Lifetime,
    ) -> Result<Module> {
        lifetime.need(self.lifetime());
        let arena = &lifetime.0.arena;
        let random = RandomState::new();
        let mut builder =
            Builder::new(arena.copy([0, 1].map(|half| random.hash_one(half).to_le_bytes()).as_flattened()));
        let [major, minor, build, revision] =
            name.version.map(|it| if it == AssemblyName::UNSPECIFIED { 0 } else { it.into() });
        let key = builder.blob(if name.flags & assembly::PUBLIC_KEY == 0 { &[] } else { &name.public_key });
        let [scope, global, simple, culture] =
            ["RefEmit_InMemoryManifestModule", "<Module>", &name.name, &name.culture].map(|text| builder.string(text));
        builder.add(Table::Module, &[0, scope, 1, 0, 0]);
        builder.add(Table::TypeDef, &[0, global, 0, 0, 1, 1]);
        builder
            .add(Table::Assembly, &[hash_algorithm, major, minor, build, revision, name.flags, key, simple, culture]);
        let image = Image::without_file(builder.snapshot(arena));
        let growth = arena.alloc(Growth { builder: Mutex::new(builder), data: RowMap::new(0) });
        let module = Module::new(self, lifetime, image, None, Some(growth))?;
        self.system().announce(module);
        Ok(module)
    }
}

impl Module {
    pub fn is_dynamic(self) -> bool {
        self.0.growth.is_some()
    }

    fn growth(self) -> &'static Growth {
        self.0.growth.expect("only a dynamic module is written to")
    }

    pub(crate) fn builder(self) -> MutexGuard<'static, Builder> {
        self.growth().builder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes a dynamic module. `change` runs under the module's lock, so it must not load or read anything.
    pub fn edit<R>(self, change: impl FnOnce(&mut Builder) -> R) -> R {
        let mut builder = self.builder();
        self.0.image.clear();
        change(&mut builder)
    }

    #[cold]
    pub(crate) fn take_snapshot(self) -> &'static Image<'static> {
        let arena = &self.lifetime().0.arena;
        let mut builder = self.builder();
        self.0.image.get_or(|| arena.alloc(Image::without_file(builder.snapshot(arena))))
    }

    /// The address that a dynamic module's MethodDef or Field has for its body or data.
    pub const fn address_for(member: Token) -> u32 {
        (member.row() * 2 + member.is(Table::Field) as u32) * ADDRESS_STEP
    }

    /// Gives a dynamic module's method its body, header included, or a field its data. The first that is given stays.
    pub fn set_data(self, member: Token, bytes: &[u8]) {
        let arena = &self.lifetime().0.arena;
        self.growth().data.publish(
            arena,
            Self::address_for(member) / ADDRESS_STEP,
            arena.alloc(arena.aligned_bytes(bytes)),
        );
    }

    /// Declares a dynamic module's TypeDef finished, and loads it.
    pub fn create_type(self, token: Token) -> Result<Type> {
        self.builder().created.insert(token.row());
        let ty = self.definition(token.row())?.typical()?;
        ty.validate().map(|()| ty)
    }

    /// Whether a TypeDef row may be loaded without asking for it to be finished.
    pub fn is_created(self, row: u32) -> bool {
        !self.is_dynamic() || self.builder().created.contains(&row)
    }

    pub(crate) fn require_created(self, row: u32) -> Result<()> {
        if self.is_created(row) {
            return Ok(());
        }
        let name = match self.metadata().type_name(Token::new(Table::TypeDef, row)).unwrap_or_default() {
            ("", name) => name.to_owned(),
            (namespace, name) => format!("{namespace}.{name}"),
        };
        self.system().hook.get().map_or(Ok(()), |hook| hook.finish_type(self, &name))?;
        if self.is_created(row) { Ok(()) } else { Err(LoadError::type_load(name, self, "")) }
    }
}
