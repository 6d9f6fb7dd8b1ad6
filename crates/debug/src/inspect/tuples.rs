//! The names of a tuple's elements. They belong to the declaration of a variable and not to its type, so they are noted
//! by address whenever such a variable is met.

use cilica_types::{Module, Token};

use super::{Held, Inspector, Value};

impl Inspector<'_> {
    /// The outermost tuple's names come first.
    pub(super) fn name_elements(&mut self, tuple: &Value, names: impl FnOnce() -> Vec<String>) {
        if let Held::Stored(place) = &tuple.held
            && tuple.ty.name().starts_with("ValueTuple`")
        {
            // The eighth argument holds the rest.
            let names = names().into_iter().take(tuple.ty.type_arguments().len().min(7)).collect();
            self.tuples.push((place.clone(), tuple.ty, names));
        }
    }

    /// For a field, a parameter or a result.
    pub(super) fn name_elements_by_attribute(
        &mut self,
        tuple: &Value,
        module: Module,
        owner: impl FnOnce() -> Option<Token>,
    ) {
        let names = || {
            let mut blob = module.attribute_arguments(
                owner()?,
                "System.Runtime.CompilerServices",
                "TupleElementNamesAttribute",
            )?;
            let names = (0..blob.u32().ok()?).map_while(|_| blob.serialized_string().ok());
            Some(names.map(|name| name.unwrap_or_default().to_owned()).collect())
        };
        self.name_elements(tuple, || names().unwrap_or_default());
    }

    /// `Item1` and so on.
    pub(super) fn element_field(&self, tuple: &Value, name: &str) -> Option<String> {
        let Held::Stored(place) = &tuple.held else { return None };
        let (.., names) = self.tuples.iter().rfind(|it| it.0.address() == place.address() && it.1 == tuple.ty)?;
        Some(format!("Item{}", 1 + names.iter().position(|known| known == name)?))
    }
}
