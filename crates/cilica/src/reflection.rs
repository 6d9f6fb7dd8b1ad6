//! Assemblies, types and their members.

use std::fmt;

use cilica_vm::{Mutator, Null, OrThrow};

use crate::error::Failed;
use crate::object::{binding, invoke_member};
use crate::{Arguments, Error, Function, Object, Output, Result, Runtime, Value};

/// A loaded assembly.
#[derive(Clone, Debug)]
pub struct Assembly<'r>(pub(crate) Object<'r>);

impl<'r> Assembly<'r> {
    /// With its version, as `Assembly.FullName`.
    pub fn name(&self) -> Result<String> {
        self.0.to_text()
    }

    /// Its public types.
    pub fn types(&self) -> Result<Vec<Type<'r>>> {
        objects(self.0.call("GetExportedTypes", &[])?)?.into_iter().map(Type::try_from).collect()
    }

    /// A type by its full name, such as `Shop.Order+Line`.
    pub fn get_type(&self, name: &str) -> Result<Type<'r>> {
        Object::try_from(self.0.call("GetType", &[name.into(), true.into()])?)?.try_into()
    }

    /// The `System.Reflection.Assembly`.
    pub fn as_object(&self) -> &Object<'r> {
        &self.0
    }
}

fn objects(sequence: Value<'_>) -> Result<Vec<Object<'_>>> {
    Object::try_from(sequence)?.items()?.into_iter().map(Object::try_from).collect()
}

/// A loaded type. It displays as its full name.
#[derive(Clone)]
pub struct Type<'r> {
    /// The `System.Type`, which keeps `ty` loaded.
    pub(crate) object: Object<'r>,
    pub(crate) ty: cilica_types::Type,
}

/// A public member of a type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What it is.
    pub kind: MemberKind,
    /// `.ctor` for a constructor.
    pub name: String,
    /// As reflection writes it: `Int32 Add(Int32, Int32)`.
    pub signature: String,
}

/// The kinds of `System.Reflection.MemberTypes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are .NET's")]
pub enum MemberKind {
    Constructor,
    Event,
    Field,
    Method,
    Property,
    NestedType,
}

impl<'r> Type<'r> {
    pub(crate) fn of(runtime: &'r Runtime, thread: &mut Mutator, ty: cilica_types::Type) -> Result<Self, Failed> {
        let object = thread.type_object(ty)?;
        Ok(Self { object: Object::new(runtime, object.obj(thread)), ty })
    }

    /// Its public members, the inherited ones included.
    pub fn members(&self) -> Result<Vec<Member>> {
        let describe = |member: Object| {
            let kind = match member.get("MemberType")?.try_into()? {
                1 => MemberKind::Constructor,
                2 => MemberKind::Event,
                4 => MemberKind::Field,
                8 => MemberKind::Method,
                16i32 => MemberKind::Property,
                _ => MemberKind::NestedType,
            };
            Ok(Member { kind, name: member.get("Name")?.try_into()?, signature: member.to_text()? })
        };
        objects(self.object.call("GetMembers", &[])?)?.into_iter().map(describe).collect()
    }

    /// Makes an object with the public constructor that takes these arguments.
    pub fn construct(&self, arguments: &[Value<'r>]) -> Result<Object<'r>> {
        match self.invoke("", binding::CONSTRUCT | binding::INSTANCE, arguments)? {
            Value::Object(object) => Ok(object),
            Value::Null => Err(Error::Mismatch(format!("a new {self} is null"))),
            value => self.object.runtime.enter(|thread| {
                let boxed = value.to_object(thread)?;
                Ok(Object::new(self.object.runtime, boxed.obj(thread)))
            }),
        }
    }

    /// Calls a public static method, as [`Object::call`] does.
    pub fn call(&self, name: &str, arguments: &[Value<'r>]) -> Result<Value<'r>> {
        self.invoke(name, binding::CALL | binding::STATIC, arguments)
    }

    /// Reads a public static field or property.
    pub fn get(&self, name: &str) -> Result<Value<'r>> {
        self.invoke(name, binding::GET | binding::STATIC, &[])
    }

    /// Writes a public static field or property.
    pub fn set(&self, name: &str, value: impl Into<Value<'r>>) -> Result<()> {
        self.invoke(name, binding::SET | binding::STATIC, &[value.into()]).map(drop)
    }

    fn invoke(&self, name: &str, flags: u32, arguments: &[Value<'r>]) -> Result<Value<'r>> {
        let runtime = self.object.runtime;
        runtime.enter(|thread| invoke_member(runtime, thread, (self.ty, thread.root(Null)), name, flags, arguments))
    }

    /// The type's own public static method with this name, parameters `A` and result `R`.
    ///
    /// ```
    /// # let runtime = cilica::Runtime::new()?;
    /// let power = runtime.get_type("System.Math")?.function::<(f64, f64), f64>("Pow")?;
    /// assert_eq!(power.call((2.0, 10.0))?, 1024.0);
    /// # Ok::<(), cilica::Error>(())
    /// ```
    pub fn function<A: Arguments, R: Output<'r>>(&self, name: &str) -> Result<Function<'r, A, R>> {
        Function::find(self, name)
    }

    /// The address of a C function that calls the type's only static method of this name, with its arguments marshalled
    /// as for a delegate. It is good until the runtime is unloaded. An exception that reaches it ends the runtime, after
    /// which it returns zeros.
    pub fn function_pointer(&self, name: &str) -> Result<usize> {
        self.object.runtime.enter(|thread| {
            let named: Vec<_> = self.ty.methods_named(name).collect();
            match named[..] {
                [method] if method.is_static() && !method.contains_generic_parameters() => {
                    self.ty.complete().or_throw(thread)?;
                    Ok(thread.native_entry(method)?)
                }
                _ => {
                    Err(Error::Mismatch(format!("{self} must have exactly one {name}, static and not generic")).into())
                }
            }
        })
    }

    /// The `System.Type`.
    pub fn as_object(&self) -> &Object<'r> {
        &self.object
    }
}

impl<'r> TryFrom<Object<'r>> for Type<'r> {
    type Error = Error;

    fn try_from(object: Object<'r>) -> Result<Self> {
        let ty = object.runtime.enter(|thread| match object.root(thread)?.obj(thread) {
            it if it.ty() == thread.runtime().core_type("System.RuntimeType") => Ok(it.represented_type()),
            other => Err(Error::Mismatch(format!("a {} is not a loaded type", other.ty())).into()),
        })?;
        Ok(Self { object, ty })
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.fmt(out)
    }
}

impl fmt::Debug for Type<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Type({self})")
    }
}
