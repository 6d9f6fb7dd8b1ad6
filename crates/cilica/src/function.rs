//! Static methods whose signatures are checked once, so that a call costs only the transition.

use std::marker::PhantomData;

use cilica_types::{Known, Method, Type};
use cilica_vm::{Mutator, Obj, OrThrow, Returned, Value};

use crate::error::Failed;
use crate::{Error, Object, Primitive, Result, Runtime};

pub trait Sealed {}

/// What a [`Function`] can take: a [`Primitive`], `&str` or `&Object`. An enum takes its number.
pub trait Input: Sealed {
    #[doc(hidden)]
    fn fits(parameter: Type) -> bool;
    #[doc(hidden)]
    fn pass(self, thread: &mut Mutator, parameter: &Type) -> Result<Value, Failed>;
}

/// What a [`Function`] can return: `()`, a [`Primitive`], `String` or `Object`, or an `Option` of the last two, which
/// alone may be null.
pub trait Output<'r>: Sized + Send + Sealed {
    #[doc(hidden)]
    fn fits(result: Type) -> bool;
    /// # Safety
    /// A method whose result fits has just returned this.
    #[doc(hidden)]
    unsafe fn receive(runtime: &'r Runtime, thread: &Mutator, returned: Returned) -> Result<Self>;
}

/// A tuple of up to eight [`Input`]s.
pub trait Arguments: Sealed {
    #[doc(hidden)]
    fn fit(parameters: &[Type]) -> bool;
    #[doc(hidden)]
    fn call(self, thread: &mut Mutator, cell: usize, parameters: &[Type]) -> Result<Returned, Failed>;
}

/// A static method, from [`crate::Type::function`].
pub struct Function<'r, A, R> {
    /// Keeps the method loaded.
    owner: crate::Type<'r>,
    cell: usize,
    parameters: &'static [Type],
    signature: PhantomData<fn(A) -> R>,
}

impl<'r, A: Arguments, R: Output<'r>> Function<'r, A, R> {
    pub(crate) fn find(owner: &crate::Type<'r>, name: &str) -> Result<Self> {
        owner.object.runtime.enter(|thread| {
            let is_callable = |it: &Method| it.is_static() && !it.is_abstract() && !it.contains_generic_parameters();
            let mut fitting = Vec::new();
            for method in owner.ty.methods_named(name).filter(is_callable).filter(|it| is_public(*it)) {
                let signature = method.signature().or_throw(thread)?;
                fitting
                    .extend((A::fit(signature.params) && R::fits(signature.ret)).then_some((method, signature.params)));
            }
            // An overload over an enum is a second choice to one over its number.
            let enums = |(_, parameters): &(Method, &[Type])| parameters.iter().filter(|it| it.is_enum()).count();
            let fewest = fitting.iter().map(enums).min();
            fitting.retain(|candidate| Some(enums(candidate)) == fewest);
            let [(method, parameters)] = fitting[..] else {
                let (count, wanted) =
                    (if fitting.is_empty() { "no" } else { "more than one" }, std::any::type_name::<fn(A) -> R>());
                return Err(Error::Mismatch(format!(
                    "{} has {count} public static {name} that is a {wanted}",
                    owner.ty
                ))
                .into());
            };
            thread.initialize_class(owner.ty)?;
            let owner = crate::Type::of(owner.object.runtime, thread, owner.ty)?;
            Ok(Self { owner, cell: thread.runtime().cell(method), parameters, signature: PhantomData })
        })
    }

    /// Calls it on this thread.
    #[inline]
    pub fn call(&self, arguments: A) -> Result<R> {
        let runtime = self.owner.object.runtime;
        runtime.enter(|thread| {
            let returned = arguments.call(thread, self.cell, self.parameters)?;
            // SAFETY: `find` has checked the result's type.
            Ok(unsafe { R::receive(runtime, thread, returned) }?)
        })
    }
}

fn is_public(method: Method) -> bool {
    use cilica_metadata::flags::access;
    method.attributes() & access::MASK == access::PUBLIC
}

impl<T: Primitive> Input for T {
    fn fits(parameter: Type) -> bool {
        parameter.underlying_element_type() == T::ELEMENT
    }

    #[inline]
    fn pass(self, _: &mut Mutator, _: &Type) -> Result<Value, Failed> {
        Ok(self.to_register())
    }
}

impl<T: Primitive> Output<'_> for T {
    fn fits(result: Type) -> bool {
        <T as Input>::fits(result)
    }

    #[inline]
    unsafe fn receive(_: &Runtime, _: &Mutator, returned: Returned) -> Result<Self> {
        Ok(T::from_register(returned))
    }
}

impl Sealed for &str {}

impl Input for &str {
    fn fits(parameter: Type) -> bool {
        parameter.is(Known::String)
    }

    fn pass(self, thread: &mut Mutator, _: &Type) -> Result<Value, Failed> {
        Ok(thread.new_string(self)?.into())
    }
}

impl Sealed for &Object<'_> {}

impl Input for &Object<'_> {
    fn fits(parameter: Type) -> bool {
        parameter.is_reference_type() && !parameter.is(Known::String)
    }

    fn pass(self, thread: &mut Mutator, &parameter: &Type) -> Result<Value, Failed> {
        let object = self.root(thread)?;
        if !thread.is_instance(object, parameter)? {
            return Err(Error::Mismatch(format!("a {} is not a {parameter}", object.obj(thread).ty())).into());
        }
        Ok(object.into())
    }
}

impl Output<'_> for () {
    fn fits(result: Type) -> bool {
        result.is_void()
    }

    #[inline]
    unsafe fn receive(_: &Runtime, _: &Mutator, _: Returned) -> Result<Self> {
        Ok(())
    }
}

macro_rules! references {
    ($($type:ty, $fits:expr, $read:expr;)*) => {$(
        impl<'r> Sealed for $type {}
        impl<'r> Sealed for Option<$type> {}

        impl<'r> Output<'r> for Option<$type> {
            fn fits(result: Type) -> bool {
                $fits(result)
            }

            unsafe fn receive(runtime: &'r Runtime, thread: &Mutator, returned: Returned) -> Result<Self> {
                // SAFETY: a result that fits is a reference, and nothing has collected since.
                Ok(unsafe { Obj::from_address(thread, returned.word()) }.map(|object| $read(runtime, object)))
            }
        }

        impl<'r> Output<'r> for $type {
            fn fits(result: Type) -> bool {
                $fits(result)
            }

            unsafe fn receive(runtime: &'r Runtime, thread: &Mutator, returned: Returned) -> Result<Self> {
                // SAFETY: the caller's promise.
                let result = unsafe { Option::<Self>::receive(runtime, thread, returned) }?;
                result.ok_or_else(|| Error::Mismatch("the method returned null; ask for an `Option`".into()))
            }
        }
    )*};
}

references! {
    String, |result: Type| result.is(Known::String), |_, text: Obj<'_>| text.text();
    Object<'r>, Type::is_reference_type, Object::new;
}

macro_rules! tuples {
    ($($count:literal: ($($index:tt $name:ident),*),)*) => {$(
        impl<$($name: Input),*> Sealed for ($($name,)*) {}

        impl<$($name: Input),*> Arguments for ($($name,)*) {
            fn fit(parameters: &[Type]) -> bool {
                <&[Type; $count]>::try_from(parameters).is_ok() $(&& $name::fits(parameters[$index]))*
            }

            #[inline]
            fn call(self, thread: &mut Mutator, cell: usize, _parameters: &[Type]) -> Result<Returned, Failed> {
                let arguments: [Value; $count] = [$(self.$index.pass(thread, &_parameters[$index])?),*];
                Ok(thread.call_cell_in_line(cell, &arguments)?)
            }
        }
    )*};
}

tuples! {
    0: (),
    1: (0 A),
    2: (0 A, 1 B),
    3: (0 A, 1 B, 2 C),
    4: (0 A, 1 B, 2 C, 3 D),
    5: (0 A, 1 B, 2 C, 3 D, 4 E),
    6: (0 A, 1 B, 2 C, 3 D, 4 E, 5 F),
    7: (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G),
    8: (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H),
}
