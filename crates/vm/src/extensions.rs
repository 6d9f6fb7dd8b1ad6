//! State that the layers above keep in a runtime or a thread, found by its type.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

#[derive(Default)]
pub(crate) struct Extensions([OnceLock<(TypeId, Box<dyn Any + Send + Sync>)>; 32]);

impl Extensions {
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        let mut values = self.0.iter().map(|place| place.get_or_init(|| (TypeId::of::<T>(), Box::new(T::default()))));
        let found = values.find(|value| value.0 == TypeId::of::<T>());
        found.and_then(|value| value.1.downcast_ref()).expect("room for every kind of extension")
    }
}
