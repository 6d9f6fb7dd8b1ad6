//! Following the links between tables: the runs of rows that a row owns, and searches by key.

use std::ops::Range;

use crate::schema::Column;
use crate::{Metadata, Table, Token, rows};

/// Defines searches that yield the rows of a table whose column, given by position, names a token.
macro_rules! searches {
    ($($(#[$doc:meta])* $name:ident: $table:ident $view:ident $column:literal;)*) => {
        $($(#[$doc])*
        pub fn $name(&self, owner: Token) -> impl Iterator<Item = rows::$table<'_, 'a>> + Clone {
            self.rows_naming(Table::$table, $column, owner).filter_map(|row| self.$view(row).ok())
        })*
    };
}

/// The same, for tables with at most one row for a token.
macro_rules! unique_searches {
    ($($name:ident: $table:ident $view:ident $column:literal;)*) => {
        $(pub fn $name(&self, owner: Token) -> Option<rows::$table<'_, 'a>> {
            self.$view(self.rows_naming(Table::$table, $column, owner).next()?).ok()
        })*
    };
}

/// The row numbers of the fields, methods, parameters, events or properties of one owner, ascending.
#[derive(Clone)]
pub struct OwnedRows<'m, 'a> {
    candidates: Range<u32>,
    /// In a growing module, where not all candidates are the owner's.
    filter: Option<Filter<'m, 'a>>,
}

/// Picks the rows that have one value in a column.
#[derive(Clone, Copy)]
struct Filter<'m, 'a> {
    metadata: &'m Metadata<'a>,
    table: Table,
    column: u8,
    key: u32,
}

impl Filter<'_, '_> {
    /// Among the ordered rows, those that are wanted are adjacent, and the candidates start with them.
    #[inline]
    fn next_among(self, candidates: &mut Range<u32>) -> Option<u32> {
        while let Some(row) = candidates.next() {
            if self.metadata.cell(self.table, row, self.column.into()) == self.key {
                return Some(row);
            }
            candidates.start = candidates.start.max(self.metadata.ordered_row_count(self.table) + 1);
        }
        None
    }
}

impl OwnedRows<'_, '_> {
    /// How many of the rows come before this one, if it is among them.
    #[inline]
    pub fn index_of(mut self, row: u32) -> Option<u32> {
        match self.filter {
            None => self.candidates.contains(&row).then(|| row - self.candidates.start),
            Some(_) => self.position(|other| other == row).map(|index| index as u32),
        }
    }

    /// Only those after this row.
    pub fn after(self, row: u32) -> Self {
        Self { candidates: self.candidates.start.max(row + 1)..self.candidates.end, ..self }
    }
}

impl Iterator for OwnedRows<'_, '_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        match self.filter {
            None => self.candidates.next(),
            Some(filter) => filter.next_among(&mut self.candidates),
        }
    }
}

impl<'a> Metadata<'a> {
    searches! {
        interface_impls_of: InterfaceImpl interface_impl 0;
        method_impls_of: MethodImpl method_impl 0;
        custom_attributes_of: CustomAttribute custom_attribute 0;
        decl_securities_of: DeclSecurity decl_security 1;
        /// The accessors of an event or property.
        method_semantics_of: MethodSemantics method_semantic 2;
        generic_params_of: GenericParam generic_param 2;
        constraints_of: GenericParamConstraint generic_param_constraint 0;
    }

    unique_searches! {
        constant_of: Constant constant 1;
        field_marshal_of: FieldMarshal field_marshal 0;
        class_layout_of: ClassLayout class_layout 2;
        field_layout_of: FieldLayout field_layout 1;
        field_rva_of: FieldRva field_rva 1;
        impl_map_of: ImplMap impl_map 1;
    }

    /// The Field rows of a TypeDef row.
    #[inline]
    pub fn fields_of(&self, type_def: u32) -> OwnedRows<'_, 'a> {
        self.run(Table::TypeDef, type_def, 4, Table::Field)
    }

    /// The MethodDef rows of a TypeDef row.
    #[inline]
    pub fn methods_of(&self, type_def: u32) -> OwnedRows<'_, 'a> {
        self.run(Table::TypeDef, type_def, 5, Table::MethodDef)
    }

    /// The Param rows of a MethodDef row.
    pub fn params_of(&self, method_def: u32) -> OwnedRows<'_, 'a> {
        self.run(Table::MethodDef, method_def, 5, Table::Param)
    }

    /// The Event rows of a TypeDef row.
    pub fn events_of(&self, type_def: u32) -> OwnedRows<'_, 'a> {
        self.mapped_run(Table::EventMap, type_def, Table::Event)
    }

    /// The Property rows of a TypeDef row.
    pub fn properties_of(&self, type_def: u32) -> OwnedRows<'_, 'a> {
        self.mapped_run(Table::PropertyMap, type_def, Table::Property)
    }

    /// The TypeDef row that owns a Field row.
    pub fn owner_of_field(&self, field: u32) -> Option<u32> {
        self.run_owner(Table::TypeDef, 4, Table::Field, field)
    }

    /// The TypeDef row that owns a MethodDef row.
    pub fn owner_of_method(&self, method_def: u32) -> Option<u32> {
        self.run_owner(Table::TypeDef, 5, Table::MethodDef, method_def)
    }

    /// The MethodDef row that owns a Param row.
    pub fn owner_of_param(&self, param: u32) -> Option<u32> {
        self.run_owner(Table::MethodDef, 5, Table::Param, param)
    }

    /// The TypeDef row that owns an Event row.
    pub fn owner_of_event(&self, event: u32) -> Option<u32> {
        self.mapped_owner(Table::EventMap, Table::Event, event)
    }

    /// The TypeDef row that owns a Property row.
    pub fn owner_of_property(&self, property: u32) -> Option<u32> {
        self.mapped_owner(Table::PropertyMap, Table::Property, property)
    }

    /// For any table of members.
    pub(crate) fn owner_of(&self, members: Table, row: u32) -> Option<u32> {
        match members {
            Table::Field => self.owner_of_field(row),
            Table::MethodDef => self.owner_of_method(row),
            Table::Param => self.owner_of_param(row),
            Table::Event => self.owner_of_event(row),
            _ => self.owner_of_property(row),
        }
    }

    /// The TypeDef row that a nested TypeDef row is declared in.
    pub fn enclosing_type_of(&self, type_def: u32) -> Option<u32> {
        let row = self.rows_naming(Table::NestedClass, 0, Token::new(Table::TypeDef, type_def)).next()?;
        Some(self.cell(Table::NestedClass, row, 1))
    }

    /// The TypeDef rows declared directly in a TypeDef row.
    pub fn nested_types_of(&self, type_def: u32) -> impl Iterator<Item = u32> {
        self.rows_of_owner(Table::NestedClass, type_def).map(|row| self.cell(Table::NestedClass, row, 0))
    }

    /// The namespace and name of a TypeDef or TypeRef.
    pub fn type_name(&self, token: Token) -> Option<(&'a str, &'a str)> {
        let table = token.table().filter(|table| matches!(table, Table::TypeDef | Table::TypeRef))?;
        let column = |column| self.string(self.cell(table, token.row(), column));
        self.contains(token).then(|| (column(2), column(1)))
    }

    /// The type that declares the constructor of a custom attribute.
    pub fn attribute_type(&self, attribute: rows::CustomAttribute<'_, 'a>) -> Option<Token> {
        let constructor = attribute.constructor();
        match constructor.table()? {
            Table::MethodDef => Some(Token::new(Table::TypeDef, self.owner_of_method(constructor.row())?)),
            _ => Some(self.member_ref(constructor.row()).ok()?.parent()),
        }
    }

    /// The first custom attribute on `owner` whose type has this name, in whatever assembly.
    pub fn find_attribute(&self, owner: Token, namespace: &str, name: &str) -> Option<rows::CustomAttribute<'_, 'a>> {
        self.custom_attributes_of(owner).find(|&attribute| {
            self.attribute_type(attribute).is_some_and(|token| match token.table() {
                Some(table @ (Table::TypeDef | Table::TypeRef)) => {
                    self.string_is(self.cell(table, token.row(), 1), name)
                        && self.string_is(self.cell(table, token.row(), 2), namespace)
                }
                _ => false,
            })
        })
    }

    /// The rows whose key column names `token`: by binary search, as far as the table is sorted.
    fn rows_naming(&self, table: Table, column: usize, token: Token) -> impl Iterator<Item = u32> + Clone {
        let key = match table.columns()[column] {
            Column::Coded(coded) => coded.encode(token),
            Column::Index(target) => token.is(target).then_some(token.row()),
            _ => None,
        };
        let first = |key| self.first_row_from(table, column, key, self.ordered_row_count(table));
        let mut candidates = key.map_or(0..0, |key| first(key)..self.row_count(table) + 1);
        let filter = Filter { metadata: self, table, column: column as u8, key: key.unwrap_or(0) };
        std::iter::from_fn(move || filter.next_among(&mut candidates))
    }

    #[inline]
    fn ordered_row_count(&self, table: Table) -> u32 {
        match self.ordered_rows {
            Some(rows) => rows[table as usize],
            None if self.is_sorted(table) => self.row_count(table),
            None => 0,
        }
    }

    /// The first row whose value in an ascending column is at least `key`, or the one after `last`.
    #[inline]
    fn first_row_from(&self, table: Table, column: usize, key: u32, last: u32) -> u32 {
        let (mut low, mut high) = (1, last + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.cell(table, middle, column) < key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// A run ends where the next row's begins (II.22).
    #[inline]
    fn run(&self, table: Table, row: u32, column: usize, owned: Table) -> OwnedRows<'_, 'a> {
        let limit = self.row_count(owned) + 1;
        let start_of = |row: u32| {
            if row.wrapping_sub(1) < self.row_count(table) {
                self.cell(table, row, column).clamp(1, limit)
            } else {
                limit
            }
        };
        let start = start_of(row);
        self.owned_rows(owned, row, start..start_of(row.wrapping_add(1)).max(start))
    }

    #[inline]
    fn owned_rows(&self, owned: Table, owner: u32, run: Range<u32>) -> OwnedRows<'_, 'a> {
        match owned.owner_table().filter(|_| self.ordered_rows.is_some()) {
            Some(table) => OwnedRows {
                candidates: run.start..self.row_count(owned) + 1,
                filter: Some(Filter { metadata: self, table, column: 0, key: owner }),
            },
            None => OwnedRows { candidates: run, filter: None },
        }
    }

    /// Of NestedClass, EventMap or PropertyMap.
    fn rows_of_owner(&self, table: Table, type_def: u32) -> impl Iterator<Item = u32> {
        let (number, column) = match table {
            Table::NestedClass => (0, 1),
            Table::EventMap => (1, 0),
            _ => (2, 0),
        };
        let (count, owner) = (self.row_count(table), move |row| self.cell(table, row, column));
        let first = |key| self.first_row_from(table, column, key, count);
        // Metadata that grows is made anew after each change, and would be checked each time.
        let ascends = self.ordered_rows.is_none()
            && *self.owners_ascend[number].get_or_init(|| (1..=count).map(owner).is_sorted());
        let candidates = if ascends { first(type_def)..first(type_def.saturating_add(1)) } else { 1..count + 1 };
        candidates.filter(move |&row| owner(row) == type_def)
    }

    fn mapped_run(&self, map: Table, type_def: u32, owned: Table) -> OwnedRows<'_, 'a> {
        let row = self.rows_of_owner(map, type_def).next();
        self.owned_rows(owned, type_def, row.map_or(1..1, |row| self.run(map, row, 1, owned).candidates))
    }

    fn mapped_owner(&self, map: Table, owned: Table, row: u32) -> Option<u32> {
        let owner = self.run_owner(map, 1, owned, row)?;
        Some(if self.ordered_rows.is_some() { owner } else { self.cell(map, owner, 0) })
    }

    fn run_owner(&self, table: Table, column: usize, owned: Table, row: u32) -> Option<u32> {
        if self.ordered_rows.is_some() {
            return Some(self.cell(owned.owner_table()?, row, 0)).filter(|&owner| owner != 0);
        }
        let owner = self.first_row_from(table, column, row.saturating_add(1), self.row_count(table)) - 1;
        self.run(table, owner, column, owned).index_of(row).map(|_| owner)
    }
}
