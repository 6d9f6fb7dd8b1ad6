//! A loaded assembly, and finding types in it by name.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use cilica_metadata::{Blob, Image, Metadata, Table, Token, attribute, rows};

use crate::definition::Definition;
use crate::dynamic::Growth;
use crate::field::FieldData;
use crate::method::MethodData;
use crate::name_index::NameIndex;
use crate::publish::{Once, RowMap};
use crate::resolve::MemberTarget;
use crate::ty::TypeData;
use crate::{
    AssemblyName, Context, InModule, Lifetime, LoadContext, LoadError, LoadErrorKind, MappedFile, Method, Result, Type,
    TypeSystem,
};

/// Longer chains of type forwarders are taken to be cycles.
const MAX_FORWARDS: u32 = 32;
/// `DebuggableAttribute.DebuggingModes`: `Default` and `DisableOptimizations`.
const DEBUG_MODES: u32 = 0x101;

pub(crate) struct ModuleData {
    pub system: &'static TypeSystem,
    lifetime: Lifetime,
    context: LoadContext,
    /// Empty while a dynamic module has changes that nobody has asked to read.
    pub image: Once<Image<'static>>,
    pub growth: Option<&'static Growth>,
    pub edits: Once<crate::edits::Edits>,
    file: Option<&'static MappedFile>,
    name: &'static str,
    culture: &'static str,
    version: [u16; 4],
    names: OnceLock<NameIndex>,
    is_debug: OnceLock<bool>,
    pub is_in_class_library: OnceLock<bool>,
    pub valid_types: OnceLock<crate::RowSet<&'static [u8]>>,
    pub assembly_refs: RowMap<ModuleData>,
    pub type_defs: RowMap<Definition>,
    pub type_refs: RowMap<Definition>,
    pub generic_params: RowMap<TypeData>,
    pub member_refs: RowMap<MemberTarget>,
    // These hold only what does not depend on any type argument.
    pub type_specs: RowMap<TypeData>,
    pub method_specs: RowMap<MethodData>,
    pub methods: RowMap<MethodData>,
    pub fields: RowMap<FieldData>,
    attachment: AtomicUsize,
}

#[derive(Clone, Copy)]
pub struct Module(pub(crate) &'static ModuleData);

/// On .NET an assembly has exactly one module.
pub type Assembly = Module;

handle!(Module, ModuleData);

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Module {
    pub(crate) fn parse(context: LoadContext, bytes: &'static [u8], file: Option<&'static MappedFile>) -> Result<Self> {
        Self::new(context, context.lifetime(), Image::parse(bytes).map_err(|cause| refuse(file, cause))?, file, None)
    }

    pub(crate) fn new(
        context: LoadContext,
        lifetime: Lifetime,
        image: Image<'static>,
        file: Option<&'static MappedFile>,
        growth: Option<&'static Growth>,
    ) -> Result<Self> {
        let image = lifetime.keep(image);
        let metadata = image.metadata();
        let assembly = metadata.assembly(1).map_err(|_| refuse(file, "the module has no assembly manifest"))?;
        // Precompiled files are never reference assemblies, and are spared the search.
        let marker = || {
            metadata.find_attribute(assembly.token(), "System.Runtime.CompilerServices", "ReferenceAssemblyAttribute")
        };
        if !image.header().is_ready_to_run && marker().is_some() {
            return Err(refuse(file, "reference assemblies cannot be loaded for execution"));
        }
        let rows = |table| metadata.row_count(table);
        Ok(Self(lifetime.keep(ModuleData {
            system: context.system(),
            lifetime,
            context,
            file,
            name: assembly.name(),
            culture: assembly.culture(),
            version: assembly.version(),
            names: OnceLock::new(),
            is_debug: OnceLock::new(),
            is_in_class_library: OnceLock::new(),
            valid_types: OnceLock::new(),
            assembly_refs: RowMap::new(rows(Table::AssemblyRef)),
            type_defs: RowMap::new(rows(Table::TypeDef)),
            type_refs: RowMap::new(rows(Table::TypeRef)),
            generic_params: RowMap::new(rows(Table::GenericParam)),
            member_refs: RowMap::new(rows(Table::MemberRef)),
            type_specs: RowMap::new(rows(Table::TypeSpec)),
            method_specs: RowMap::new(rows(Table::MethodSpec)),
            methods: RowMap::new(rows(Table::MethodDef)),
            fields: RowMap::new(rows(Table::Field)),
            attachment: AtomicUsize::new(0),
            image: Once::new(image),
            growth,
            edits: Once::default(),
        })))
    }

    #[inline]
    pub fn system(self) -> &'static TypeSystem {
        self.0.system
    }

    #[inline]
    pub fn lifetime(self) -> Lifetime {
        self.0.lifetime
    }

    pub fn context(self) -> LoadContext {
        self.0.context
    }

    #[inline]
    pub fn image(self) -> &'static Image<'static> {
        self.0.image.get().unwrap_or_else(|| self.take_snapshot())
    }

    #[inline]
    pub fn metadata(self) -> &'static Metadata<'static> {
        self.image().metadata()
    }

    /// The bytes from the address of a method's body or a field's data onward.
    pub(crate) fn data_at(self, rva: u32) -> Result<&'static [u8]> {
        match self.0.growth {
            Some(growth) => growth.data_at(rva),
            None => self.image().data_at(rva),
        }
        .in_module(self)
    }

    /// `None` if it was loaded from memory.
    pub fn path(self) -> Option<&'static Path> {
        self.0.file.map(|file| file.path.as_path())
    }

    #[inline]
    pub fn file(self) -> Option<&'static MappedFile> {
        self.0.file
    }

    /// The assembly's simple name.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn culture(self) -> &'static str {
        self.0.culture
    }

    pub fn version(self) -> [u16; 4] {
        self.0.version
    }

    pub fn mvid(self) -> [u8; 16] {
        self.metadata().module(1).map(|row| row.mvid()).unwrap_or_default()
    }

    pub fn assembly_name(self) -> AssemblyName<'static> {
        let row = self.metadata().assembly(1).ok();
        AssemblyName {
            name: self.name().into(),
            version: self.version(),
            culture: self.culture().into(),
            public_key: row.map(|row| row.public_key()).unwrap_or_default().into(),
            flags: row.map_or(0, |row| row.flags()) | cilica_metadata::flags::assembly::PUBLIC_KEY,
        }
    }

    #[inline]
    pub fn is_corelib(self) -> bool {
        self.system().corelib.get().is_some_and(|corelib| Self(corelib) == self)
    }

    /// Whether the compiler asked that the assembly's code not be optimized.
    pub fn is_debug(self) -> bool {
        *self.0.is_debug.get_or_init(|| {
            let assembly = Token::new(Table::Assembly, 1);
            let Some(mut arguments) = self.attribute_arguments(assembly, "System.Diagnostics", "DebuggableAttribute")
            else {
                return false;
            };
            // Both constructors, (modes) and (tracking, disabled), put the two bits in the same places.
            arguments.u16().is_ok_and(|modes| u32::from(modes) & DEBUG_MODES == DEBUG_MODES)
        })
    }

    /// Makes it so, for a debugger. Does nothing once anyone has asked.
    pub fn treat_as_debug(self) {
        let _ = self.0.is_debug.set(true);
    }

    /// Whether the assembly itself carries the attribute.
    pub fn has_attribute(self, namespace: &str, name: &str) -> bool {
        self.metadata().find_attribute(Token::new(Table::Assembly, 1), namespace, name).is_some()
    }

    /// The value of the first such attribute on a token, positioned at the constructor's arguments.
    pub fn attribute_arguments(self, owner: Token, namespace: &str, name: &str) -> Option<Blob<'static>> {
        attribute::arguments(self.metadata().find_attribute(owner, namespace, name)?.value()).ok()
    }

    pub fn entry_point(self) -> Result<Option<Method>> {
        self.image().entry_point().map(|token| self.resolve_method(token, Context::EMPTY)).transpose()
    }

    /// `<Module>`, which holds the global members. Its class constructor is the module's initializer.
    pub fn global_type(self) -> Result<Type> {
        self.definition(1)?.typical()
    }

    /// The name in an AssemblyRef row.
    pub fn referenced_name(self, row: u32) -> Result<AssemblyName<'static>> {
        let row = self.metadata().assembly_ref(row).in_module(self)?;
        Ok(AssemblyName {
            name: row.name().into(),
            version: row.version(),
            culture: row.culture().into(),
            public_key: row.public_key_or_token().into(),
            flags: row.flags(),
        })
    }

    /// The type in a TypeDef row. A generic one without `arguments` is its definition.
    #[inline]
    pub fn type_in_row(self, row: u32, arguments: &[Type]) -> Result<Type> {
        let definition = self.definition(row)?;
        if arguments.is_empty() { definition.typical() } else { definition.instantiate(arguments) }
    }

    /// A top-level type that this assembly defines or forwards.
    pub fn find_type(self, namespace: &str, name: &str) -> Result<Option<Type>> {
        self.find_definition(namespace, name)?.map(Definition::typical).transpose()
    }

    /// As [`Module::find_type`], where absence is an error.
    pub fn get_type(self, namespace: &str, name: &str) -> Result<Type> {
        self.find_type(namespace, name)?.ok_or_else(|| self.no_such_type(namespace, name))
    }

    #[cold]
    pub(crate) fn no_such_type(self, namespace: &str, name: &str) -> LoadError {
        LoadError::type_load(format_args!("{namespace}{}{name}", if namespace.is_empty() { "" } else { "." }), self, "")
    }

    pub(crate) fn find_definition(self, namespace: &str, name: &str) -> Result<Option<&'static Definition>> {
        let found = self.locate(namespace, name)?;
        found.map(|(module, row)| module.definition(row)).transpose()
    }

    /// The module and TypeDef row of a top-level type, through any forwarders.
    pub(crate) fn locate(self, namespace: &str, name: &str) -> Result<Option<(Self, u32)>> {
        let mut module = self;
        for _ in 0..MAX_FORWARDS {
            let metadata = module.metadata();
            let found = match module.0.growth {
                Some(_) => NameIndex::scan(metadata, namespace, name),
                None => module.0.names.get_or_init(|| NameIndex::build(metadata)).find(metadata, namespace, name),
            };
            let added = || NameIndex::scan(metadata, namespace, name);
            let found = found.or_else(|| (module.generation() != 0).then(added).flatten());
            let Some(token) = found else { return Ok(None) };
            if token.is(Table::TypeDef) {
                return Ok(Some((module, token.row())));
            }
            module = module.forwarding_target(metadata.exported_type(token.row()).in_module(module)?)?;
        }
        Err(LoadError::type_load(name, self, " because its type forwarders form a cycle"))
    }

    fn forwarding_target(self, exported: rows::ExportedType<'_, '_>) -> Result<Self> {
        let target = exported.implementation();
        if !target.is(Table::AssemblyRef) {
            return Err(LoadError::type_load(
                exported.name(),
                self,
                " because it is in another module of the assembly",
            ));
        }
        self.referenced_assembly(target.row())
    }

    /// The TypeDef row of a type declared in another.
    pub(crate) fn locate_nested(self, enclosing: u32, namespace: Option<&str>, name: &str) -> Option<u32> {
        let metadata = self.metadata();
        metadata.nested_types_of(enclosing).find(|&row| {
            let fits =
                |row: rows::TypeDef<'_, '_>| row.is_named(name) && namespace.is_none_or(|it| row.namespace() == it);
            metadata.type_def(row).is_ok_and(fits)
        })
    }
}

#[cold]
fn refuse(file: Option<&MappedFile>, cause: impl fmt::Display) -> LoadError {
    let file = file.map_or(Path::new("<in memory>"), |file| &file.path).display();
    LoadError::file(LoadErrorKind::BadImageFormat, file, format_args!("Bad IL format: {cause}."))
}
