//! The methods that every array type has, though no metadata declares them (II.14.2).

use cilica_metadata::Blob;

use crate::{Method, Result, Signature, Type, TypeList};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArrayMethod {
    Get,
    Set,
    Address,
    /// With its number of `int` parameters: a length for each dimension, or a lower bound and a length
    /// for each; or, for a vector of vectors, a length for each level to create.
    Constructor(u32),
}

impl ArrayMethod {
    pub(crate) fn name(self) -> &'static str {
        let terminated = match self {
            Self::Get => "Get\0",
            Self::Set => "Set\0",
            Self::Address => "Address\0",
            Self::Constructor(_) => ".ctor\0",
        };
        &terminated[..terminated.len() - 1]
    }

    fn param_count(self, array: Type) -> u32 {
        match self {
            Self::Get | Self::Address => array.rank(),
            Self::Set => array.rank() + 1,
            Self::Constructor(count) => count,
        }
    }

    pub(crate) fn signature(self, array: Type) -> Result<Signature> {
        let (system, element) = (array.system(), array.element().unwrap_or(array));
        let mut params = TypeList::from_elem(system.int32(), self.param_count(array) as usize);
        let ret = match self {
            Self::Get => element,
            Self::Address => element.byref()?,
            Self::Set => {
                params[array.rank() as usize] = element;
                system.void()
            }
            Self::Constructor(_) => system.void(),
        };
        Ok(Signature::managed(true, ret, &params))
    }
}

impl Type {
    fn array_method_kinds(self) -> impl Iterator<Item = ArrayMethod> {
        let levels =
            std::iter::successors(Some(self), |ty| ty.element()).take_while(|ty| ty.is_vector()).count() as u32;
        let bounded = [self.rank(), self.rank() * 2].into_iter().filter(move |_| !self.is_vector());
        let constructors = (1..=levels).chain(bounded).map(ArrayMethod::Constructor);
        [ArrayMethod::Get, ArrayMethod::Set, ArrayMethod::Address]
            .into_iter()
            .chain(constructors)
            .filter(move |_| self.is_array())
    }

    pub(crate) fn array_methods(self) -> impl Iterator<Item = Method> {
        self.array_method_kinds().map(move |method| self.array_method(method))
    }

    pub(crate) fn find_array_method(self, name: &str, signature: &[u8]) -> Option<Method> {
        let count = Blob::new(signature).method_header().ok()?.param_count;
        let found =
            self.array_method_kinds().find(|method| method.name() == name && method.param_count(self) == count)?;
        Some(self.array_method(found))
    }
}
