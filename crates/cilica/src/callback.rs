//! Delegates that call Rust closures.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cilica_vm::{Handle, Mutator, Thrown};

use crate::error::Failed;
use crate::{Error, Object, Result, Runtime, Type, Value};

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Runtime {
    /// A delegate of the given type that calls `function`, on whichever thread invokes it. An error or a panic is thrown
    /// to the caller as a `System.Exception`. The closure is dropped when the runtime is unloaded.
    ///
    /// ```
    /// # use cilica::{Runtime, Value};
    /// # let runtime = Runtime::new()?;
    /// let list = runtime.get_type("System.Collections.Generic.List`1[System.Int32]")?;
    /// let numbers = list.construct(&[runtime.array(&[3, 10, 7, 12])?.into()])?;
    /// let is_even = runtime.callback(&runtime.get_type("System.Predicate`1[System.Int32]")?, |_, arguments| {
    ///     Ok(matches!(arguments[..], [Value::I32(number)] if number % 2 == 0).into())
    /// })?;
    /// assert_eq!(i32::try_from(numbers.call("RemoveAll", &[is_even.into()])?)?, 2);
    /// # Ok::<(), cilica::Error>(())
    /// ```
    pub fn callback<F>(&self, delegate: &Type<'_>, function: F) -> Result<Object<'_>>
    where
        F: for<'r> Fn(&'r Runtime, Vec<Value<'r>>) -> Result<Value<'r>, Failure> + Send + Sync + 'static,
    {
        self.enter(|thread| {
            delegate.object.root(thread)?;
            let handler = Box::new(move |thread: &mut Mutator, arguments| call(thread, &function, arguments));
            match cilica_corelib::new_callback(thread, delegate.ty, handler)? {
                Some(object) => Ok(Object::new(self, object.obj(thread))),
                None => {
                    Err(Error::Mismatch(format!("{delegate} is not a delegate whose values can all be boxed")).into())
                }
            }
        })
    }
}

fn call(
    thread: &mut Mutator,
    function: &impl for<'r> Fn(&'r Runtime, Vec<Value<'r>>) -> Result<Value<'r>, Failure>,
    arguments: Handle,
) -> Result<Handle, Thrown> {
    // Unloading waits for this thread to leave, so the runtime outlives the borrow.
    let runtime = ManuallyDrop::new(Runtime { inner: thread.runtime() });
    let array = arguments.obj(thread);
    let arguments = (0..array.length()).map(|index| Value::of(&runtime, array.reference_element(index))).collect();
    let result = thread.blocking(|| catch_unwind(AssertUnwindSafe(|| function(&runtime, arguments))));
    let message = match result.map(|result| result.map(|value| value.to_object(thread))) {
        Ok(Ok(Ok(object))) => return Ok(object),
        Ok(Ok(Err(Failed::Thrown(thrown)))) => return Err(thrown),
        Ok(Ok(Err(Failed::Other(error)))) => error.to_string(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "A callback has panicked.".to_owned(),
    };
    Err(thread.throw("System.Exception", &message))
}
