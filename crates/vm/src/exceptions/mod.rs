//! Exceptions as Rust sees them: making them, throwing them and catching them.

mod null_source;
pub(crate) mod trace;
pub(crate) mod unwind;

use std::fmt;
use std::io::Write;
use std::sync::OnceLock;

use cilica_abi::thread::Trap;
use cilica_types::{LoadError, LoadErrorKind, Type};

use crate::object::{Handle, Immovable, Null, Reference};
use crate::threads::mutator::Mutator;

/// A managed exception is pending on this thread. Return it, or [`Mutator::catch`] it.
#[must_use]
#[derive(Debug)]
pub struct Thrown(());

impl Thrown {
    pub(crate) fn already_pending() -> Self {
        Self(())
    }
}

/// Turns a failure to load into the exception that stock .NET throws for it.
pub trait OrThrow<T> {
    fn or_throw(self, thread: &mut Mutator) -> Result<T, Thrown>;
}

impl<T> OrThrow<T> for Result<T, LoadError> {
    #[inline]
    fn or_throw(self, thread: &mut Mutator) -> Result<T, Thrown> {
        self.map_err(|error| thread.throw_load_error(&error))
    }
}

/// Ends the process for a reason that managed code cannot be told.
pub(crate) fn fatal(message: fmt::Arguments<'_>) -> ! {
    let _ = writeln!(std::io::stderr(), "Fatal error. {message}");
    std::process::abort()
}

/// Made ahead, for when there is no memory to make one in.
#[derive(Default)]
struct SpareOutOfMemory(OnceLock<Immovable>);

/// The runtime is making an exception on this thread, this many levels deep.
#[derive(Default)]
struct Making(std::sync::atomic::AtomicU32);

impl Mutator {
    pub fn throw_object(&self, exception: impl Reference) -> Thrown {
        self.pending.set(exception.reference_bits());
        Thrown(())
    }

    pub fn catch(&self, _: Thrown) -> Handle {
        // SAFETY: the pending exception is a root.
        unsafe { self.root_address(self.pending.take()) }
    }

    /// Throws what `make` returns, or what it throws.
    pub fn throw_made(
        &mut self,
        what: &dyn fmt::Display,
        make: impl FnOnce(&mut Self) -> Result<Handle, Thrown>,
    ) -> Thrown {
        use std::sync::atomic::Ordering::Relaxed;
        if self.learns_it_must_leave() {
            return self.throw_end();
        }
        if self.extension::<Making>().0.fetch_add(1, Relaxed) > 8 {
            return self.crash_with(format_args!("Fatal error. Making an exception keeps throwing another: {what}"));
        }
        let made = make(self);
        self.extension::<Making>().0.fetch_sub(1, Relaxed);
        made.map_or_else(|thrown| thrown, |exception| self.throw_object(exception))
    }

    /// Throws a CoreLib exception, given its full name, with its default message.
    pub fn throw_default(&mut self, ty: &str) -> Thrown {
        self.throw_made(&ty, |thread| thread.construct(ty, &[], &[]))
    }

    /// Throws a CoreLib exception whose one-string constructor takes the message.
    pub fn throw(&mut self, ty: &str, message: &str) -> Thrown {
        self.throw_made(&message, |thread| {
            let message = thread.new_string(message)?;
            thread.construct(ty, &["String"], &[message.into()])
        })
    }

    /// Throws `System.ArgumentException` or a class derived from it.
    pub fn throw_argument(&mut self, ty: &str, parameter: Option<&str>, message: &str) -> Thrown {
        self.throw_made(&message, |thread| {
            let message = thread.new_string(message)?;
            let name = match parameter {
                Some(name) => thread.new_string(name)?,
                None => thread.root(Null),
            };
            let arguments = if ty == "System.ArgumentException" { [message, name] } else { [name, message] };
            thread.construct(ty, &["String", "String"], &arguments.map(Into::into))
        })
    }

    /// Ends the runtime, naming something that cilica cannot do yet. An exception could be caught,
    /// and the program would then go on to a wrong result.
    pub fn throw_unsupported(&mut self, feature: &str) -> Thrown {
        self.crash_with(format_args!("Fatal error. cilica does not support {feature} yet."))
    }

    pub fn throw_trap(&mut self, trap: Trap) -> Thrown {
        match trap {
            Trap::NullReference => self.throw_default("System.NullReferenceException"),
            Trap::IndexOutOfRange => self.throw_default("System.IndexOutOfRangeException"),
            Trap::Overflow | Trap::NotFinite => self.throw_default("System.OverflowException"),
            Trap::DivideByZero => self.throw_default("System.DivideByZeroException"),
            Trap::InvalidCast => self.throw_default("System.InvalidCastException"),
            Trap::ArrayTypeMismatch => self.throw_default("System.ArrayTypeMismatchException"),
            Trap::PlatformNotSupported => self.throw_default("System.PlatformNotSupportedException"),
            Trap::ArgumentOutOfRange => self.throw_default("System.ArgumentOutOfRangeException"),
            Trap::NotSupported => self.throw_default("System.NotSupportedException"),
        }
    }

    pub fn throw_invalid_cast(&mut self, from: Type, to: Type) -> Thrown {
        self.throw("System.InvalidCastException", &format!("Unable to cast object of type '{from}' to type '{to}'."))
    }

    /// No constructor runs, so it has no message of its own, and CoreLib supplies one.
    fn new_out_of_memory<R: Reference>(
        &mut self,
        allocate: impl FnOnce(&mut Self, Type) -> Result<R, Thrown>,
    ) -> Result<R, Thrown> {
        const E_OUTOFMEMORY: u32 = 0x8007_000E;
        let runtime = self.runtime();
        let exception = allocate(self, runtime.core_type("System.OutOfMemoryException"))?;
        self.root(exception).obj(self).set(runtime.core_field_offset("System.Exception", "_HResult"), E_OUTOFMEMORY);
        Ok(exception)
    }

    pub fn reserve_out_of_memory(&mut self) -> Result<(), Thrown> {
        let permanent = self.runtime().types.permanent();
        let spare = self.new_out_of_memory(|thread, ty| thread.allocate_immovable(ty, 0, permanent))?;
        let _ = self.runtime().extension::<SpareOutOfMemory>().0.set(spare);
        Ok(())
    }

    #[cold]
    pub fn throw_out_of_memory(&mut self) -> Thrown {
        if self.may_exceed_heap_limit.get() {
            return self.throw_spare_out_of_memory();
        }
        let made = self.new_out_of_memory(|thread, ty| thread.beyond_heap_limit(|thread| thread.allocate(ty, 0)));
        made.map_or_else(|thrown| thrown, |exception| self.throw_object(exception))
    }

    /// Allocates nothing. All threads share the exception, and so its trace.
    pub(crate) fn throw_spare_out_of_memory(&mut self) -> Thrown {
        let Some(&spare) = self.runtime().extension::<SpareOutOfMemory>().0.get() else {
            fatal(format_args!("Out of memory."));
        };
        self.clear_trace(self.root(spare));
        self.throw_object(spare)
    }

    #[cold]
    pub fn throw_load_error(&mut self, error: &LoadError) -> Thrown {
        if error.kind() == LoadErrorKind::Thrown {
            return Thrown::already_pending();
        }
        let (namespace, name) = error.kind().exception();
        self.throw_made(error, |thread| {
            let (ty, message) = (format!("{namespace}.{name}"), thread.new_string(error.message())?);
            match error.subject() {
                Some(subject) => {
                    let subject = thread.new_string(subject)?;
                    thread.construct(&ty, &["String", "String"], &[message.into(), subject.into()])
                }
                None => thread.construct(&ty, &["String"], &[message.into()]),
            }
        })
    }

    /// Prints the message and this thread's stack, and aborts.
    pub fn fail_fast(&self, message: fmt::Arguments<'_>) -> ! {
        let mut errors = std::io::stderr().lock();
        let _ = writeln!(errors, "{message}");
        trace::print_folded(&mut errors, self.activations());
        std::process::abort()
    }
}
