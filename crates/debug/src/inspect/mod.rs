//! Looks at the values of a stopped program: reads and writes them, evaluates expressions, and presents the results.

mod calls;
mod children;
mod constants;
mod convert;
mod display;
mod evaluate;
mod locals;
mod lookup;
mod members;
mod number;
mod operators;
mod queries;
mod sequences;
mod tasks;
mod tuples;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use children::{Child, Content, Node};
use cilica_abi::object::{FIRST_FIELD, LENGTH, STRING_CHARS};
use cilica_types::{ElementType, Known, Method, Type};
pub(crate) use display::Style;

use crate::program::Assembly;
use crate::{Frame, Place, Result, Thread};

/// For code that runs only to show a value.
const SHORT_LIMIT: Duration = Duration::from_secs(2);
/// For what the user has asked for in so many words.
pub(crate) const LONG_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Value {
    pub ty: Type,
    held: Held,
}

#[derive(Clone)]
enum Held {
    /// The bytes of a number, an enum or a pointer.
    Bits(u64),
    Object(Option<Place>),
    /// Not read yet. A struct never is.
    Stored(Place),
}

/// What can be read, and perhaps assigned to.
#[derive(Clone)]
pub(crate) enum Variable {
    Value(Value),
    Property { target: Option<Value>, getter: Option<Method>, setter: Option<Method>, indices: Vec<Value> },
}

/// A method in which names are looked up.
#[derive(Clone)]
pub(crate) struct Scope {
    pub frame: Frame,
    pub assembly: Option<Arc<Assembly>>,
    /// Of an `async` method that waits, and has no frame.
    pub machine: Option<Place>,
}

type Locals = Rc<Vec<(String, Value)>>;

pub(crate) struct Inspector<'a> {
    thread: &'a mut dyn Thread,
    pub scope: Option<Scope>,
    pub exception: Option<Place>,
    pub limit: Duration,
    pub is_hex: bool,
    /// Once found.
    locals: Option<Locals>,
    /// While an object's `DebuggerDisplay` is evaluated: the object, which then stands in for the scope.
    subject: Option<Value>,
    /// What `?.` has found not to be null.
    receivers: Vec<Value>,
    /// Of the lambdas that are being evaluated.
    parameters: Vec<(String, Value)>,
    /// With the names of their elements.
    tuples: Vec<(Place, Type, Vec<String>)>,
    display_depth: u32,
    /// No more code is run, since the user would wait for each piece in turn.
    has_timed_out: bool,
}

fn is_scalar(ty: Type) -> bool {
    ty.is_primitive() || ty.is_enum() || ty.is_pointer()
}

/// The type and those that it derives from.
fn lineage(ty: Type) -> impl Iterator<Item = Type> {
    std::iter::successors(Some(ty), |ty| ty.parent().ok().flatten())
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self.held, Held::Object(None))
    }

    fn object(&self) -> Option<&Place> {
        if let Held::Object(object) = &self.held { object.as_ref() } else { None }
    }
}

impl<'a> Inspector<'a> {
    pub fn new(thread: &'a mut dyn Thread) -> Self {
        Self {
            thread,
            scope: None,
            exception: None,
            limit: SHORT_LIMIT,
            is_hex: false,
            locals: None,
            subject: None,
            receivers: Vec::new(),
            parameters: Vec::new(),
            tuples: Vec::new(),
            display_depth: 0,
            has_timed_out: false,
        }
    }

    fn null(&self) -> Value {
        Value { ty: self.thread.types().object(), held: Held::Object(None) }
    }

    fn primitive(&self, kind: ElementType, bits: u64) -> Value {
        Value { ty: self.thread.types().primitive(kind), held: Held::Bits(bits) }
    }

    fn boolean(&self, truth: bool) -> Value {
        self.primitive(ElementType::Boolean, truth.into())
    }

    fn string(&mut self, chars: &[u16]) -> Result<Value> {
        let object = self.thread.new_string(chars)?;
        Ok(self.value_of(object))
    }

    pub fn value_of(&self, object: Place) -> Value {
        Value { ty: self.thread.type_of(&object), held: Held::Object(Some(object)) }
    }

    /// The variable of this type at this place, or for a `ref` what it refers to.
    fn variable_at(&self, ty: Type, place: Place) -> Result<Value> {
        Ok(match ty.element().filter(|_| ty.is_byref()) {
            Some(ty) => self.thread.follow(&place)?.map_or(self.null(), |at| Value { ty, held: Held::Stored(at) }),
            None => Value { ty, held: Held::Stored(place) },
        })
    }

    fn bits_at(&self, place: &Place, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.thread.read(place, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }

    /// What the variable holds now.
    fn load(&self, value: &Value) -> Result<Value> {
        let held = match &value.held {
            Held::Stored(place) if value.ty.is_reference_type() => Held::Object(self.thread.follow(place)?),
            Held::Stored(place) if is_scalar(value.ty) => Held::Bits(self.bits_at(place, value.ty.size()? as usize)?),
            held => held.clone(),
        };
        Ok(Value { ty: value.ty, held })
    }

    /// The value with its own exact type: out of its box, or its `Nullable<T>`.
    pub fn concrete(&self, value: &Value) -> Result<Value> {
        let value = self.load(value)?;
        match value.object() {
            Some(object) => match self.thread.type_of(object) {
                ty if ty.is_value_type() => {
                    self.load(&Value { ty, held: Held::Stored(object.plus(FIRST_FIELD as usize)) })
                }
                ty => Ok(Value { ty, ..value }),
            },
            None if value.ty.is_nullable() && !value.is_null() => match self.bits(&self.field(&value, "hasValue")?)? {
                0 => Ok(self.null()),
                _ => self.load(&self.field(&value, "value")?),
            },
            None => Ok(value),
        }
    }

    fn bits(&self, value: &Value) -> Result<u64> {
        match self.concrete(value)?.held {
            Held::Bits(bits) => Ok(bits),
            _ => Err(format!("a {} is not a number", crate::names::type_name(value.ty)).into()),
        }
    }

    fn length_of(&self, object: &Place) -> Result<usize> {
        self.bits_at(&object.plus(LENGTH as usize), 4).map(|length| length as usize)
    }

    /// The first characters of a string; `None` for anything else.
    fn chars(&self, value: &Value, most: usize) -> Result<Option<Vec<u16>>> {
        let value = self.concrete(value)?;
        let Some(string) = value.object().filter(|_| value.ty.is(Known::String)) else { return Ok(None) };
        let mut bytes = vec![0; 2 * self.length_of(string)?.min(most)];
        self.thread.read(&string.plus(STRING_CHARS as usize), &mut bytes)?;
        Ok(Some(bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect()))
    }

    /// `value` has been converted to the type of the variable.
    fn store(&mut self, to: &Place, value: &Value) -> Result<()> {
        match self.load(value)?.held {
            Held::Bits(bits) => self.thread.write(to, &bits.to_le_bytes()[..value.ty.size()? as usize]),
            Held::Object(object) => self.thread.store_reference(to, object.as_ref()),
            Held::Stored(from) => self.thread.copy_struct(value.ty, to, &from),
        }
    }

    fn default_of(&mut self, ty: Type) -> Result<Value> {
        let held = match ty {
            _ if ty.is_reference_type() => Held::Object(None),
            _ if is_scalar(ty) => Held::Bits(0),
            _ => Held::Stored(self.new_box(ty)?.plus(FIRST_FIELD as usize)),
        };
        Ok(Value { ty, held })
    }

    fn new_box(&mut self, ty: Type) -> Result<Place> {
        if !ty.is_value_type() || ty.is_byref_like() || ty.is_void() {
            return Err(format!("the debugger cannot make a {}", crate::names::type_name(ty)).into());
        }
        self.thread.allocate(ty, 0)
    }

    fn boxed(&mut self, value: &Value) -> Result<Option<Place>> {
        if let Held::Object(object) = self.load(value)?.held {
            return Ok(object);
        }
        let value = self.concrete(value)?;
        if value.is_null() {
            return Ok(None);
        }
        let object = self.new_box(value.ty)?;
        self.store(&object.plus(FIRST_FIELD as usize), &value).map(|()| Some(object))
    }

    pub fn read(&mut self, variable: &Variable) -> Result<Value> {
        match variable {
            Variable::Value(value) => Ok(value.clone()),
            Variable::Property { getter: None, .. } => Err("the property cannot be read".into()),
            Variable::Property { target, getter: Some(getter), indices, .. } => {
                self.invoke(*getter, target.as_ref(), indices)
            }
        }
    }

    /// Gives the value that was assigned.
    pub fn assign(&mut self, variable: &Variable, value: &Value) -> Result<Value> {
        self.assign_as(variable, value, false)
    }

    fn assign_as(&mut self, variable: &Variable, value: &Value, may_narrow: bool) -> Result<Value> {
        match variable {
            Variable::Value(Value { ty, held: Held::Stored(place) }) => {
                let value = self.convert(value, *ty, may_narrow)?;
                self.store(place, &value).map(|()| value)
            }
            Variable::Property { target, setter: Some(setter), indices, .. } => {
                let ty = setter.signature()?.params.last().ok_or("the setter takes no value")?;
                let value = self.convert(value, *ty, may_narrow)?;
                self.invoke(*setter, target.as_ref(), &[indices, std::slice::from_ref(&value)].concat()).map(|_| value)
            }
            Variable::Property { getter: Some(getter), .. } if getter.signature()?.ret.is_byref() => {
                let referent = Variable::Value(self.read(variable)?);
                self.assign_as(&referent, value, may_narrow)
            }
            _ => Err("it cannot be assigned to".into()),
        }
    }
}
