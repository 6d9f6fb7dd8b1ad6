//! Values that cross between Rust and managed code.

use cilica_types::{ElementType, Known};
use cilica_vm::{Handle, Mutator, Null, Obj, Returned};

use crate::error::Failed;
use crate::{Error, Object, Result, Runtime};

/// A number or `bool` that .NET has too.
pub trait Primitive: Copy + Send + crate::function::Sealed {
    #[doc(hidden)]
    const ELEMENT: ElementType;
    #[doc(hidden)]
    fn load(array: Obj<'_>, index: usize) -> Self;
    #[doc(hidden)]
    fn store(self, array: Obj<'_>, index: usize);
    #[doc(hidden)]
    fn to_register(self) -> cilica_vm::Value;
    #[doc(hidden)]
    fn from_register(returned: Returned) -> Self;
}

/// The fields of a boxed value, from its reference.
const BOXED: usize = cilica_abi::object::FIRST_FIELD as usize;

macro_rules! conversions {
    ($($variant:ident: $type:ty,)*) => {$(
        impl<'r> From<$type> for Value<'r> {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl<'r> TryFrom<Value<'r>> for $type {
            type Error = Error;

            fn try_from(value: Value<'r>) -> Result<Self> {
                match value {
                    Value::$variant(value) => Ok(value),
                    other => Err(Error::Mismatch(format!("{other:?} is not a Value::{}", stringify!($variant)))),
                }
            }
        }
    )*};
}

macro_rules! primitives {
    ($($variant:ident: $type:ty, $element:ident, stored as $bits:ty, $read:expr, $into_register:expr, $returned:expr;)*) => {
        /// An argument or a result. Numbers and strings are copied; an enum is read as its number.
        #[derive(Clone, Debug)]
        pub enum Value<'r> {
            /// Also the result of a `void` method.
            Null,
            $(#[doc = concat!("A Rust `", stringify!($type), "`.")] $variant($type),)*
            /// A `char`, which is a UTF-16 code unit.
            Char(u16),
            /// Half of a surrogate pair is read as U+FFFD.
            String(String),
            /// Anything else. A struct is boxed.
            Object(Object<'r>),
        }

        conversions! { $($variant: $type,)* String: String, Object: Object<'r>, }

        $(impl crate::function::Sealed for $type {}

        impl Primitive for $type {
            const ELEMENT: ElementType = ElementType::$element;

            fn load(array: Obj<'_>, index: usize) -> Self {
                $read(array.element::<$bits>(index))
            }

            fn store(self, array: Obj<'_>, index: usize) {
                array.set_element(index, <$bits>::from(self));
            }

            #[inline]
            fn to_register(self) -> cilica_vm::Value {
                $into_register(self)
            }

            #[inline]
            fn from_register(returned: Returned) -> Self {
                $returned(returned)
            }
        })*

        impl<'r> Value<'r> {
            pub(crate) fn of(runtime: &'r Runtime, object: Option<Obj<'_>>) -> Self {
                let Some(object) = object else { return Self::Null };
                match object.ty().underlying_element_type() {
                    $(ElementType::$element => Self::$variant($read(object.get::<$bits>(BOXED))),)*
                    ElementType::Char => Self::Char(object.get(BOXED)),
                    _ if object.ty().is(Known::String) => Self::String(object.text()),
                    _ => Self::Object(Object::new(runtime, object)),
                }
            }

            pub(crate) fn to_object(&self, thread: &mut Mutator) -> Result<Handle, Failed> {
                Ok(match self {
                    Self::Null => thread.root(Null),
                    $(Self::$variant(value) => boxed(thread, ElementType::$element, <$bits>::from(*value))?,)*
                    Self::Char(unit) => boxed(thread, ElementType::Char, *unit)?,
                    Self::String(text) => thread.new_string(text)?,
                    Self::Object(object) => object.root(thread)?,
                })
            }
        }
    };
}

fn boxed(thread: &mut Mutator, element: ElementType, bits: impl cilica_vm::Plain) -> Result<Handle, Failed> {
    let object = thread.allocate(thread.runtime().types.primitive(element), 0)?;
    object.obj(thread).set(BOXED, bits);
    Ok(object)
}

use cilica_vm::Value as Register;
use std::convert::identity as same;

primitives! {
    Bool: bool, Boolean, stored as u8, |byte| byte != 0, Register::from, Returned::bool;
    I8: i8, I1, stored as i8, same, |it| Register::Word(it as usize), |it: Returned| it.word() as i8;
    U8: u8, U1, stored as u8, same, |it| Register::Word(it as usize), |it: Returned| it.word() as u8;
    I16: i16, I2, stored as i16, same, |it| Register::Word(it as usize), |it: Returned| it.word() as i16;
    U16: u16, U2, stored as u16, same, |it| Register::Word(it as usize), |it: Returned| it.word() as u16;
    I32: i32, I4, stored as i32, same, |it| Register::from(it as u32), Returned::i32;
    U32: u32, U4, stored as u32, same, Register::from, |it: Returned| it.word() as u32;
    I64: i64, I8, stored as i64, same, |it| Register::Word(it as usize), |it: Returned| it.word() as i64;
    U64: u64, U8, stored as u64, same, |it| Register::Word(it as usize), |it: Returned| it.word() as u64;
    Isize: isize, I, stored as isize, same, |it| Register::Word(it as usize), |it: Returned| it.word() as isize;
    Usize: usize, U, stored as usize, same, Register::Word, Returned::word;
    F32: f32, R4, stored as f32, same, Register::from, |it: Returned| f32::from_bits(it.floats[0] as u32);
    F64: f64, R8, stored as f64, same, Register::from, |it: Returned| f64::from_bits(it.floats[0]);
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl<'r> From<&Object<'r>> for Value<'r> {
    fn from(object: &Object<'r>) -> Self {
        Self::Object(object.clone())
    }
}

impl From<()> for Value<'_> {
    fn from((): ()) -> Self {
        Self::Null
    }
}
