//! A typed view of each table's rows, generated with the schema from one list.
//!
//! For the table `TypeDef` there is a view [`TypeDef`] with an accessor per column,
//! `Metadata::type_def(row)` to get one and `Metadata::type_defs()` to visit all. An index into one
//! table reads as a row number, and a coded index as a [`Token`].

use crate::schema::{CodedIndex, Column};
use crate::{Error, Metadata, Result, Token};

macro_rules! column {
    (u16) => {
        Column::U16
    };
    (u32) => {
        Column::U32
    };
    (string) => {
        Column::String
    };
    (guid) => {
        Column::Guid
    };
    (blob) => {
        Column::Blob
    };
    (index $table:ident) => {
        Column::Index(Table::$table)
    };
    (coded $kind:ident) => {
        Column::Coded(CodedIndex::$kind)
    };
}

macro_rules! accessors {
    ($position:expr;) => {};
    ($position:expr; $name:ident [$($kind:tt)*] $($rest:tt)*) => {
        accessors!(@one $position, $name, $($kind)*);
        accessors!($position + 1; $($rest)*);
    };
    (@one $position:expr, $name:ident, u16) => { accessors!(@fn $position, $name, u16, |_, raw| raw as u16); };
    (@one $position:expr, $name:ident, u32) => { accessors!(@fn $position, $name, u32, |_, raw| raw); };
    (@one $position:expr, $name:ident, index $table:ident) => { accessors!(@one $position, $name, u32); };
    (@one $position:expr, $name:ident, string) => { accessors!(@fn $position, $name, &'a str, Metadata::string); };
    (@one $position:expr, $name:ident, guid) => { accessors!(@fn $position, $name, [u8; 16], Metadata::guid); };
    (@one $position:expr, $name:ident, blob) => { accessors!(@fn $position, $name, &'a [u8], Metadata::blob); };
    (@one $position:expr, $name:ident, coded $kind:ident) => {
        accessors!(@fn $position, $name, Token, |_, raw| CodedIndex::$kind.decode(raw));
    };
    (@fn $position:expr, $name:ident, $result:ty, $decode:expr) => {
        #[inline]
        pub fn $name(&self) -> $result {
            let decode: fn(&Metadata<'a>, u32) -> $result = $decode;
            decode(self.metadata, self.raw($position))
        }
    };
}

macro_rules! tables {
    ($($table:ident $one:ident $all:ident { $($name:ident: $kind:ident $(($of:ident))?),* })*) => {
        /// Declared in the order of their numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Table { $($table),* }

        impl Table {
            pub const COUNT: usize = [$(Self::$table),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$table),*];

            #[inline]
            pub const fn from_number(number: u8) -> Option<Self> {
                if (number as usize) < Self::COUNT { Some(Self::ALL[number as usize]) } else { None }
            }

            #[inline]
            pub const fn columns(self) -> &'static [Column] {
                match self { $(Self::$table => &[$(column!($kind $($of)?)),*]),* }
            }
        }

        $(
            #[derive(Clone, Copy)]
            pub struct $table<'m, 'a> {
                metadata: &'m Metadata<'a>,
                row: u32,
            }

            impl<'a> $table<'_, 'a> {
                #[inline]
                pub const fn row(&self) -> u32 {
                    self.row
                }

                #[inline]
                pub const fn token(&self) -> Token {
                    Token::new(Table::$table, self.row)
                }

                /// The undecoded value of a column, by position.
                #[inline]
                pub fn raw(&self, column: usize) -> u32 {
                    self.metadata.cell(Table::$table, self.row, column)
                }

                accessors!(0; $($name [$kind $($of)?])*);
            }
        )*

        impl<'a> Metadata<'a> {
            $(
                #[inline]
                pub fn $one(&self, row: u32) -> Result<$table<'_, 'a>> {
                    if row.wrapping_sub(1) < self.row_count(Table::$table) {
                        Ok($table { metadata: self, row })
                    } else {
                        Err(Error::BadToken(Token::new(Table::$table, row)))
                    }
                }

                pub fn $all(&self) -> impl DoubleEndedIterator<Item = $table<'_, 'a>> + ExactSizeIterator + Clone {
                    (1..self.row_count(Table::$table) + 1).map(move |row| $table { metadata: self, row })
                }
            )*
        }
    };
}

tables! {
    Module module modules { generation: u16, name: string, mvid: guid, edit_id: guid, edit_base_id: guid }
    TypeRef type_ref type_refs { scope: coded(ResolutionScope), name: string, namespace: string }
    TypeDef type_def type_defs {
        flags: u32, name: string, namespace: string, extends: coded(TypeDefOrRef),
        first_field: index(Field), first_method: index(MethodDef)
    }
    FieldPtr field_ptr field_ptrs { field: index(Field) }
    Field field fields { flags: u16, name: string, signature: blob }
    MethodPtr method_ptr method_ptrs { method: index(MethodDef) }
    MethodDef method_def method_defs {
        rva: u32, impl_flags: u16, flags: u16, name: string, signature: blob, first_param: index(Param)
    }
    ParamPtr param_ptr param_ptrs { param: index(Param) }
    Param param params { flags: u16, sequence: u16, name: string }
    InterfaceImpl interface_impl interface_impls { class: index(TypeDef), interface: coded(TypeDefOrRef) }
    MemberRef member_ref member_refs { parent: coded(MemberRefParent), name: string, signature: blob }
    Constant constant constants { element_type: u16, parent: coded(HasConstant), value: blob }
    CustomAttribute custom_attribute custom_attributes {
        parent: coded(HasCustomAttribute), constructor: coded(CustomAttributeType), value: blob
    }
    FieldMarshal field_marshal field_marshals { parent: coded(HasFieldMarshal), native_type: blob }
    DeclSecurity decl_security decl_securities { action: u16, parent: coded(HasDeclSecurity), permission_set: blob }
    ClassLayout class_layout class_layouts { packing_size: u16, class_size: u32, parent: index(TypeDef) }
    FieldLayout field_layout field_layouts { offset: u32, field: index(Field) }
    StandAloneSig stand_alone_sig stand_alone_sigs { signature: blob }
    EventMap event_map event_maps { parent: index(TypeDef), first_event: index(Event) }
    EventPtr event_ptr event_ptrs { event: index(Event) }
    Event event events { flags: u16, name: string, event_type: coded(TypeDefOrRef) }
    PropertyMap property_map property_maps { parent: index(TypeDef), first_property: index(Property) }
    PropertyPtr property_ptr property_ptrs { property: index(Property) }
    Property property properties { flags: u16, name: string, signature: blob }
    MethodSemantics method_semantic method_semantics {
        semantics: u16, method: index(MethodDef), association: coded(HasSemantics)
    }
    MethodImpl method_impl method_impls {
        class: index(TypeDef), body: coded(MethodDefOrRef), declaration: coded(MethodDefOrRef)
    }
    ModuleRef module_ref module_refs { name: string }
    TypeSpec type_spec type_specs { signature: blob }
    ImplMap impl_map impl_maps {
        flags: u16, member: coded(MemberForwarded), import_name: string, import_scope: index(ModuleRef)
    }
    FieldRva field_rva field_rvas { rva: u32, field: index(Field) }
    EditLog edit_log edit_logs { edited: u32, operation: u32 }
    EditMap edit_map edit_maps { edited: u32 }
    Assembly assembly assemblies {
        hash_algorithm: u32, major: u16, minor: u16, build: u16, revision: u16, flags: u32,
        public_key: blob, name: string, culture: string
    }
    AssemblyProcessor assembly_processor assembly_processors { processor: u32 }
    AssemblyOs assembly_os assembly_oses { platform: u32, major: u32, minor: u32 }
    AssemblyRef assembly_ref assembly_refs {
        major: u16, minor: u16, build: u16, revision: u16, flags: u32,
        public_key_or_token: blob, name: string, culture: string, hash: blob
    }
    AssemblyRefProcessor assembly_ref_processor assembly_ref_processors {
        processor: u32, assembly_ref: index(AssemblyRef)
    }
    AssemblyRefOs assembly_ref_os assembly_ref_oses {
        platform: u32, major: u32, minor: u32, assembly_ref: index(AssemblyRef)
    }
    File file files { flags: u32, name: string, hash: blob }
    ExportedType exported_type exported_types {
        flags: u32, type_def_hint: u32, name: string, namespace: string, implementation: coded(Implementation)
    }
    ManifestResource manifest_resource manifest_resources {
        offset: u32, flags: u32, name: string, implementation: coded(Implementation)
    }
    NestedClass nested_class nested_classes { nested: index(TypeDef), enclosing: index(TypeDef) }
    GenericParam generic_param generic_params { number: u16, flags: u16, owner: coded(TypeOrMethodDef), name: string }
    MethodSpec method_spec method_specs { method: coded(MethodDefOrRef), instantiation: blob }
    GenericParamConstraint generic_param_constraint generic_param_constraints {
        owner: index(GenericParam), constraint: coded(TypeDefOrRef)
    }
}

const _: () = assert!(Table::Assembly as u8 == 0x20 && Table::GenericParamConstraint as u8 == 0x2C);

/// Compares a name in place, which is much faster than reading it when most candidates differ.
macro_rules! name_tests {
    ($($table:ident $column:literal),*) => {
        $(impl $table<'_, '_> {
            #[inline]
            pub fn is_named(&self, name: &str) -> bool {
                self.metadata.string_is(self.raw($column), name)
            }
        })*
    };
}

name_tests!(TypeRef 1, TypeDef 1, Field 1, MethodDef 3, MemberRef 1, Event 1, Property 1, ExportedType 2);

impl Assembly<'_, '_> {
    pub fn version(&self) -> [u16; 4] {
        [self.major(), self.minor(), self.build(), self.revision()]
    }
}

impl AssemblyRef<'_, '_> {
    pub fn version(&self) -> [u16; 4] {
        [self.major(), self.minor(), self.build(), self.revision()]
    }
}
