//! The shape of the tables (II.22) and of the coded indices between them (II.24.2.6).

use crate::Token;
pub use crate::rows::Table;

impl Table {
    /// For a table whose rows belong to runs, the otherwise unused table in which a growing module
    /// records their owners.
    #[inline]
    pub const fn owner_table(self) -> Option<Self> {
        match self {
            Self::Field => Some(Self::FieldPtr),
            Self::MethodDef => Some(Self::MethodPtr),
            Self::Param => Some(Self::ParamPtr),
            Self::Event => Some(Self::EventPtr),
            Self::Property => Some(Self::PropertyPtr),
            _ => None,
        }
    }
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    U16,
    U32,
    String,
    Guid,
    Blob,
    Index(Table),
    Coded(CodedIndex),
}

/// The most columns that any table has.
pub const MAX_COLUMNS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodedIndex {
    TypeDefOrRef,
    HasConstant,
    HasCustomAttribute,
    HasFieldMarshal,
    HasDeclSecurity,
    MemberRefParent,
    HasSemantics,
    MethodDefOrRef,
    MemberForwarded,
    Implementation,
    CustomAttributeType,
    ResolutionScope,
    TypeOrMethodDef,
}

macro_rules! tags {
    (@one _) => { None };
    (@one $table:ident) => { Some(Table::$table) };
    ($($table:tt)*) => { &[$(tags!(@one $table)),*] };
}

impl CodedIndex {
    pub const ALL: [Self; 13] = [
        Self::TypeDefOrRef,
        Self::HasConstant,
        Self::HasCustomAttribute,
        Self::HasFieldMarshal,
        Self::HasDeclSecurity,
        Self::MemberRefParent,
        Self::HasSemantics,
        Self::MethodDefOrRef,
        Self::MemberForwarded,
        Self::Implementation,
        Self::CustomAttributeType,
        Self::ResolutionScope,
        Self::TypeOrMethodDef,
    ];

    /// The table that each tag selects; some tags are unused.
    #[inline]
    pub const fn tables(self) -> &'static [Option<Table>] {
        match self {
            Self::TypeDefOrRef => tags!(TypeDef TypeRef TypeSpec),
            Self::HasConstant => tags!(Field Param Property),
            Self::HasCustomAttribute => tags!(
                MethodDef Field TypeRef TypeDef Param InterfaceImpl MemberRef Module DeclSecurity Property Event
                StandAloneSig ModuleRef TypeSpec Assembly AssemblyRef File ExportedType ManifestResource
                GenericParam GenericParamConstraint MethodSpec
            ),
            Self::HasFieldMarshal => tags!(Field Param),
            Self::HasDeclSecurity => tags!(TypeDef MethodDef Assembly),
            Self::MemberRefParent => tags!(TypeDef TypeRef ModuleRef MethodDef TypeSpec),
            Self::HasSemantics => tags!(Event Property),
            Self::MethodDefOrRef => tags!(MethodDef MemberRef),
            Self::MemberForwarded => tags!(Field MethodDef),
            Self::Implementation => tags!(File AssemblyRef ExportedType),
            Self::CustomAttributeType => tags!(_ _ MethodDef MemberRef _),
            Self::ResolutionScope => tags!(Module ModuleRef AssemblyRef TypeRef),
            Self::TypeOrMethodDef => tags!(TypeDef MethodDef),
        }
    }

    #[inline]
    pub const fn tag_bits(self) -> u32 {
        self.tables().len().next_power_of_two().trailing_zeros()
    }

    #[inline]
    pub fn decode(self, value: u32) -> Token {
        match self.tables().get((value & ((1 << self.tag_bits()) - 1)) as usize) {
            Some(&Some(table)) => Token::new(table, value >> self.tag_bits()),
            _ => Token::INVALID,
        }
    }

    /// `None` if this kind of index cannot name the token's table.
    #[inline]
    pub fn encode(self, token: Token) -> Option<u32> {
        let tag = self.tables().iter().position(|table| table.is_some_and(|table| token.is(table)))?;
        Some(token.row() << self.tag_bits() | tag as u32)
    }
}

/// How many bytes each kind of column takes, which depends on the sizes of the heaps and tables.
pub struct ColumnWidths {
    heap_sizes: u8,
    wide_tables: u64,
    wide_coded: u16,
}

impl ColumnWidths {
    /// Every index takes four bytes, so rows keep their size however much a module grows.
    pub const WIDE: Self = Self { heap_sizes: 7, wide_tables: u64::MAX, wide_coded: u16::MAX };

    /// `heap_sizes` is the byte of that name in the table stream's header.
    pub fn new(heap_sizes: u8, row_counts: &[u32; Table::COUNT]) -> Self {
        let mut widths = Self { heap_sizes, wide_tables: 0, wide_coded: 0 };
        for (number, &count) in row_counts.iter().enumerate() {
            widths.wide_tables |= u64::from(count > 0xFFFF) << number;
        }
        for coded in CodedIndex::ALL {
            let limit = 0xFFFF >> coded.tag_bits();
            let wide = coded.tables().iter().flatten().any(|&table| row_counts[table as usize] > limit);
            widths.wide_coded |= u16::from(wide) << coded as u32;
        }
        widths
    }

    pub fn of(&self, column: Column) -> u8 {
        let wide = match column {
            Column::U16 => false,
            Column::U32 => true,
            Column::String => self.heap_sizes & 1 != 0,
            Column::Guid => self.heap_sizes & 2 != 0,
            Column::Blob => self.heap_sizes & 4 != 0,
            Column::Index(table) => self.wide_tables >> table as u32 & 1 != 0,
            Column::Coded(coded) => self.wide_coded >> coded as u32 & 1 != 0,
        };
        if wide { 4 } else { 2 }
    }
}
