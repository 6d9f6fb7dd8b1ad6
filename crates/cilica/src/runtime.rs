//! A runtime's life.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cilica_vm::{Fate, Mutator};

use crate::error::Failed;
use crate::{Assembly, Builder, Error, Object, Primitive, Result, Type, Value};

/// How long unloading waits for threads that are in native code.
const PATIENCE: Duration = Duration::from_secs(2);

/// One .NET runtime, with its own heap, statics and threads. Any thread may use it.
///
/// Dropping it is [`Runtime::unload`].
pub struct Runtime {
    pub(crate) inner: &'static cilica_vm::Runtime,
}

impl Runtime {
    /// A runtime with the class library alone.
    pub fn new() -> Result<Self> {
        Builder::new().start()
    }

    /// Runs `work` in managed mode.
    #[inline]
    pub(crate) fn enter<R: Send>(&self, work: impl FnOnce(&mut Mutator) -> Result<R, Failed>) -> Result<R> {
        // The box keeps a small result in registers.
        let boxed = |thread: &mut Mutator| work(thread).map_err(|failed| Box::new(failed.into_error(thread)));
        self.inner.enter_from_native(boxed).map_err(|error| *error)
    }

    /// Runs the application's `Main` on this thread, then waits for its foreground threads and raises `ProcessExit`.
    /// The runtime has then ended. An unhandled exception is reported on its standard error, as by `dotnet`.
    pub fn run_main(&self) -> Result<Fate> {
        self.inner.enter_from_native(cilica_corelib::run_main).map_err(|error| Error::Start(error.to_string()))
    }

    /// The same, for a runtime that was started without an application.
    pub fn run(
        &self,
        main_assembly: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Fate> {
        let (path, arguments) = (main_assembly.into(), arguments.into_iter().map(Into::into).collect());
        let run = |thread: &mut Mutator| cilica_corelib::run_assembly(thread, path, arguments);
        self.inner.enter_from_native(run).map_err(|error| Error::Start(error.to_string()))
    }

    /// Raises `ProcessExit`, and ends the runtime with `Environment.ExitCode`.
    pub fn shut_down(&self) -> Fate {
        self.inner.enter_from_native(cilica_corelib::shut_down)
    }

    /// Ends the runtime at once, as killing a process would: no `finally` block or finalizer runs. Calls that are under
    /// way return [`Error::Ended`].
    ///
    /// ```
    /// # use cilica::{Error, Fate, Runtime};
    /// let runtime = Runtime::new()?;
    /// let sleep = runtime.get_type("System.Threading.Thread")?.function::<(i32,), ()>("Sleep")?;
    /// std::thread::scope(|scope| {
    ///     let sleeper = scope.spawn(|| sleep.call((-1,)));
    ///     runtime.stop();
    ///     assert!(matches!(sleeper.join().unwrap(), Err(Error::Ended(Fate::Stopped))));
    /// });
    /// # Ok::<(), Error>(())
    /// ```
    pub fn stop(&self) {
        self.inner.enter_from_native(|thread| thread.stop_runtime());
    }

    /// How the runtime has ended, if it has.
    pub fn fate(&self) -> Option<Fate> {
        self.inner.fate()
    }

    /// Stops the runtime, closes its files and sockets, and frees its memory.
    ///
    /// Returns false if, after two seconds, one of its threads is still inside a native library. The work is then
    /// finished in the background, when that thread returns.
    pub fn unload(self) -> bool {
        // SAFETY: all that can use the runtime borrows this value, which is not dropped afterwards.
        unsafe { std::mem::ManuallyDrop::new(self).free() }
    }

    /// # Safety
    /// The runtime is not used again.
    unsafe fn free(&self) -> bool {
        // SAFETY: the caller's promise.
        !self.inner.is_domain() || unsafe { cilica_corelib::unload(self.inner, PATIENCE) }
    }

    /// Loads an assembly. Those that it needs are also looked for beside it.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Assembly<'_>> {
        self.load_through("LoadFrom", path.as_ref().to_string_lossy().as_ref().into())
    }

    /// Loads an assembly from the contents of its file.
    pub fn load_bytes(&self, image: &[u8]) -> Result<Assembly<'_>> {
        self.load_through("Load", self.array(image)?.into())
    }

    /// Loads an assembly of the class library or the application, such as `System.Text.Json`.
    pub fn load_named(&self, name: &str) -> Result<Assembly<'_>> {
        self.load_through("Load", name.into())
    }

    fn load_through<'r>(&'r self, method: &str, source: Value<'r>) -> Result<Assembly<'r>> {
        self.core_type("System.Reflection.Assembly")?.call(method, &[source])?.try_into().map(Assembly)
    }

    /// A type by the name that `Type.GetType` takes: ``System.Collections.Generic.List`1[System.Int32]``, or with its
    /// assembly after a comma.
    pub fn get_type(&self, name: &str) -> Result<Type<'_>> {
        self.core_type("System.Type")?.function::<(&str, bool), Object>("GetType")?.call((name, true))?.try_into()
    }

    pub(crate) fn core_type(&self, name: &str) -> Result<Type<'_>> {
        self.enter(|thread| Type::of(self, thread, self.inner.core_type(name)))
    }

    /// A managed array with a copy of these values.
    pub fn array<T: Primitive>(&self, values: &[T]) -> Result<Object<'_>> {
        self.enter(|thread| {
            let array = thread.new_array(self.inner.types.primitive(T::ELEMENT), values.len())?;
            values.iter().enumerate().for_each(|(index, &value)| value.store(array.obj(thread), index));
            Ok(Object::new(self, array.obj(thread)))
        })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: all that can use the runtime borrows this value.
        unsafe { self.free() };
    }
}
