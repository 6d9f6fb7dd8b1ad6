//! Finding a type's own methods: all of them, or by token, name or role.

use cilica_metadata::{Table, Token};

use crate::{LoadError, LoadErrorKind, Method, Result, Type};

impl Type {
    /// Its own methods, in the order of their declaration.
    pub fn methods(self) -> impl Iterator<Item = Method> {
        let defined = self.definition().into_iter().flat_map(|definition| definition.method_rows());
        defined.map(move |row| self.method_at(row.row())).chain(self.array_methods())
    }

    /// Its own method with a MethodDef token.
    pub fn method_with_token(self, token: Token) -> Option<Method> {
        let rows = self.module().metadata().methods_of(self.definition()?.row);
        (token.is(Table::MethodDef) && rows.index_of(token.row()).is_some()).then(|| self.method_at(token.row()))
    }

    /// Its own methods of this name.
    pub fn methods_named(self, name: &str) -> impl Iterator<Item = Method> {
        let rows = self.definition().into_iter().flat_map(|definition| definition.method_rows());
        rows.filter(move |row| row.is_named(name)).map(move |row| self.method_at(row.row()))
    }

    /// Its first method with this name and number of parameters, not counting the receiver.
    pub fn find_method(self, name: &str, param_count: u32) -> Option<Method> {
        self.methods_named(name).find(|method| method.param_count() == param_count)
    }

    /// As [`Type::find_method`], where absence is an error.
    pub fn get_method(self, name: &str, param_count: u32) -> Result<Method> {
        self.find_method(name, param_count).ok_or_else(|| self.no_such_method(name))
    }

    /// Its method with this name and exactly these parameter types.
    pub fn get_method_with(self, name: &str, params: &[Self]) -> Result<Method> {
        for method in self.methods_named(name).filter(|method| method.param_count() as usize == params.len()) {
            if method.signature()?.params == params {
                return Ok(method);
            }
        }
        Err(self.no_such_method(name))
    }

    fn no_such_method(self, name: &str) -> LoadError {
        LoadError::new(LoadErrorKind::MissingMethod, format_args!("Method not found: '{self}.{name}'."))
    }

    #[inline]
    pub fn has_class_constructor(self) -> bool {
        self.definition().is_some_and(|definition| definition.class_constructor != 0)
    }

    pub fn class_constructor(self) -> Option<Method> {
        Some(self.definition()?.class_constructor).filter(|&row| row != 0).map(|row| self.method_at(row))
    }

    /// The constructor without parameters, whatever its accessibility.
    pub fn default_constructor(self) -> Option<Method> {
        Some(self.definition()?.default_constructor).filter(|&row| row != 0).map(|row| self.method_at(row))
    }
}
