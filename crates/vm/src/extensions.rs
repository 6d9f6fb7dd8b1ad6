//! State that the layers above keep in a runtime or a thread, found by its type.

use std::any::Any;
use std::sync::OnceLock;

#[derive(Default)]
pub(crate) struct Extensions([OnceLock<Box<dyn Any + Send + Sync>>; 32]);

impl Extensions {
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        let mut values = self.0.iter().map(|place| place.get_or_init(|| Box::new(T::default())));
        values.find_map(|value| value.downcast_ref()).expect("room for every kind of extension")
    }
}
