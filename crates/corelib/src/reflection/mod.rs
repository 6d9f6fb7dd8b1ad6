//! The calls behind `System.Reflection`. Member caches, binding and attribute filtering are managed
//! code; these answer its questions about handles, which are always exact.

pub(crate) mod activation;
pub(crate) mod attributes;
pub(crate) mod casts;
pub(crate) mod fields;
pub(crate) mod import;
pub(crate) mod invoke;
pub(crate) mod method_bodies;
pub(crate) mod methods;
pub(crate) mod signatures;
pub(crate) mod support;
pub(crate) mod type_construction;
pub(crate) mod types;
pub(crate) mod value_types;
pub(crate) mod values;
