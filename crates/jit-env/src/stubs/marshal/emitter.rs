//! Writes marshalling IL in terms of places, and calls CoreLib by name.
//!
//! Almost any step can fail to load something, so the first failure is kept for [`Emitter::finish`].

use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::CallSite;
use cilica_metadata::Opcode::{self, *};
use cilica_types::{ElementType, Lifetime, LoadError, LoadErrorKind, Method, Result, Type, TypeSystem};

use super::marshaler::Marshaler;
use super::{Block, INTEROP};
use crate::Environment;
use crate::stubs::builder::Builder;
use crate::stubs::{Referent, SyntheticBody};

#[derive(Clone, Copy)]
pub(super) enum Variable {
    Local(usize),
    Argument(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    In(Variable),
    /// So many bytes after the address that a variable holds.
    At(Variable, u32),
}

impl Variable {
    pub fn place(self) -> Place {
        Place::In(self)
    }

    pub fn target(self) -> Place {
        Place::At(self, 0)
    }
}

pub(super) struct Emitter<'a> {
    pub environment: &'a Environment,
    pub types: &'static TypeSystem,
    /// The list on which a struct's fields leave what must last until the call returns; or a null byref.
    pub cleanup_list: Option<Place>,
    builder: Builder,
    error: Option<LoadError>,
}

impl<'a> Emitter<'a> {
    pub fn abi(&self) -> &'static cilica_abi::convention::Abi {
        self.types.instruction_sets().target.abi()
    }

    pub fn new(environment: &'a Environment) -> Self {
        Self { environment, types: environment.types(), cleanup_list: None, builder: Builder::default(), error: None }
    }

    pub fn finish(mut self) -> Result<SyntheticBody> {
        self.error.map_or_else(|| Ok(self.builder.finish()), Err)
    }

    pub fn loaded<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.error.get_or_insert(error)).ok()
    }

    pub fn op(&mut self, opcode: Opcode) -> &mut Self {
        self.builder.op(opcode);
        self
    }

    pub fn constant(&mut self, value: u32) -> &mut Self {
        self.builder.constant(value as i32);
        self
    }

    pub fn typed(&mut self, opcode: Opcode, ty: Type) -> &mut Self {
        self.builder.typed(opcode, ty);
        self
    }

    pub fn symbol(&mut self, symbol: Symbol) -> &mut Self {
        self.builder.token(Ldtoken, Referent::Symbol(symbol));
        self
    }

    pub fn text(&mut self, text: &str, lifetime: Lifetime) -> &mut Self {
        self.builder
            .token(Ldstr, Referent::String(crate::new_literal(&text.encode_utf16().collect::<Vec<_>>(), lifetime)));
        self
    }

    pub fn type_object(&mut self, ty: Type) -> &mut Self {
        self.typed(Ldtoken, ty).call("System.Type::GetTypeFromHandle(_)")
    }

    pub fn field(&mut self, opcode: Opcode, owner: Type, name: &str) -> &mut Self {
        if let Some(field) = self.loaded(owner.get_field(name)) {
            self.builder.field(opcode, field);
        }
        self
    }

    pub fn method(&mut self, opcode: Opcode, method: Result<Method>) -> &mut Self {
        if let Some(method) = self.loaded(method) {
            self.builder.method(opcode, method);
        }
        self
    }

    /// Calls `Namespace.Type::Method(Parameter,...)` of CoreLib; for a constructor, makes the object. A parameter is
    /// its type's simple name, or `_` for any. Without a namespace, the type is in `InteropServices`.
    pub fn call(&mut self, name: &str) -> &mut Self {
        let method = find_method(self.types, name);
        let opcode = match method {
            Ok(method) if method.is_constructor() => Newobj,
            Ok(method) if !method.is_static() && !method.owner().is_value_type() => Callvirt,
            _ => Call,
        };
        self.method(opcode, method)
    }

    /// As [`Self::call`], in the namespace of the helpers that CoreLib keeps for stubs.
    pub fn helper(&mut self, name: &str) -> &mut Self {
        self.call(&format!("System.StubHelpers.{name}"))
    }

    /// A CoreLib type, named as for [`Self::call`].
    pub fn library_type(&mut self, name: &str) -> Type {
        self.loaded(find_type(self.types, name)).unwrap_or(self.types.object())
    }

    pub fn call_native(&mut self, site: CallSite) -> &mut Self {
        self.builder.call_native(site);
        self
    }

    /// Throws an exception whose message is on the stack.
    pub fn throw(&mut self, exception: &str) -> &mut Self {
        self.call(&format!("{exception}::.ctor(String)")).op(Throw)
    }

    /// A type that is stored as this scalar.
    pub fn scalar_type(&self, scalar: Scalar) -> Type {
        let element = match scalar {
            Scalar::I8 => ElementType::I1,
            Scalar::U8 => ElementType::U1,
            Scalar::I16 => ElementType::I2,
            Scalar::U16 => ElementType::U2,
            Scalar::I32 => ElementType::I4,
            Scalar::F32 => ElementType::R4,
            Scalar::F64 => ElementType::R8,
            _ => ElementType::I,
        };
        self.types.simple_type(element).unwrap_or(self.types.native_int())
    }

    pub fn local(&mut self, ty: Type) -> Variable {
        Variable::Local(self.builder.local(ty, false))
    }

    /// Moves the native integer on the stack to a new local.
    pub fn keep_word(&mut self) -> Variable {
        let word = self.local(self.types.native_int());
        self.set(word);
        word
    }

    /// Holds a managed pointer to anything.
    pub fn byref_local(&mut self, is_pinned: bool) -> Variable {
        let ty = self.loaded(self.types.int32().byref()).unwrap_or(self.types.object());
        Variable::Local(self.builder.local(ty, is_pinned))
    }

    pub fn block_local(&mut self, block: Block) -> Variable {
        Variable::Local(self.builder.block(block.padded(), self.types.native_int()))
    }

    /// A zeroed home for a marshaler's native value.
    pub fn native_local(&mut self, marshaler: &Marshaler) -> Variable {
        match (marshaler, marshaler.scalar()) {
            (Marshaler::Copy(ty), _) => self.local(*ty),
            (_, Some(scalar)) => self.local(self.scalar_type(scalar)),
            _ => {
                let block = self.loaded(Block::of(marshaler, self.abi().target)).unwrap_or(Block::buffer(8));
                self.block_local(block)
            }
        }
    }

    pub fn native_size(&mut self, marshaler: &Marshaler) -> u32 {
        self.loaded(marshaler.extent()).map_or(0, |(size, _)| size as u32)
    }

    fn variable(&mut self, variable: Variable, for_local: Opcode, for_argument: Opcode) -> &mut Self {
        match variable {
            Variable::Local(index) => self.builder.variable(for_local, index),
            Variable::Argument(index) => self.builder.variable(for_argument, index),
        };
        self
    }

    pub fn get(&mut self, variable: Variable) -> &mut Self {
        self.variable(variable, Ldloc, Ldarg)
    }

    pub fn set(&mut self, variable: Variable) -> &mut Self {
        self.variable(variable, Stloc, Starg)
    }

    pub fn address(&mut self, place: Place) -> &mut Self {
        match place {
            Place::In(variable) => self.variable(variable, Ldloca, Ldarga),
            Place::At(variable, 0) => self.get(variable),
            Place::At(variable, offset) => self.get(variable).constant(offset).op(Add),
        }
    }

    /// The address of a place that cannot move.
    pub fn pointer(&mut self, place: Place) -> &mut Self {
        self.address(place).op(ConvU)
    }

    pub fn load(&mut self, place: Place, ty: Type) -> &mut Self {
        match place {
            Place::In(variable) => self.get(variable),
            Place::At(..) => self.address(place).typed(Ldobj, ty),
        }
    }

    pub fn store(&mut self, place: Place, ty: Type, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        match place {
            Place::In(variable) => value(self).set(variable),
            Place::At(..) => value(self.address(place)).typed(Stobj, ty),
        }
    }

    pub fn load_word(&mut self, place: Place) -> &mut Self {
        self.load(place, self.types.native_int())
    }

    pub fn store_word(&mut self, place: Place, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.store(place, self.types.native_int(), value)
    }

    pub fn load_object(&mut self, place: Place) -> &mut Self {
        self.load(place, self.types.object())
    }

    pub fn store_object(&mut self, place: Place, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.store(place, self.types.object(), value)
    }

    /// Replaces the managed pointer on the stack by its address, which holds until the stub returns.
    pub fn pin(&mut self) -> &mut Self {
        let pinned = self.byref_local(true);
        self.set(pinned).get(pinned).op(ConvU)
    }

    /// Runs `body` unless the branch `skip`, which takes its operands from the stack, is taken.
    pub fn unless(&mut self, skip: Opcode, body: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let pending = self.builder.branch(skip);
        body(self).builder.arrive(pending);
        self
    }

    /// Runs `first` unless the branch `skip` is taken, and `second` if it is.
    pub fn either(
        &mut self,
        skip: Opcode,
        first: impl FnOnce(&mut Self) -> &mut Self,
        second: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        let skipped = self.builder.branch(skip);
        let done = first(self).builder.branch(Br);
        self.builder.arrive(skipped);
        second(self).builder.arrive(done);
        self
    }

    /// Runs `body` as many times as the stack says, with a variable that counts from zero.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self, Variable) -> &mut Self) -> &mut Self {
        let (index, count) = (self.local(self.types.int32()), self.local(self.types.int32()));
        let head = self.set(count).constant(0).set(index).builder.here();
        self.get(index).get(count).unless(Bge, |il| {
            body(il, index).get(index).constant(1).op(Add).set(index).builder.branch_back(Br, head);
            il
        })
    }

    pub fn here(&self) -> usize {
        self.builder.here()
    }

    /// Makes all since `start` a `try` block, whose `finally` is `handler`. Writes nothing if that is empty.
    pub fn finally(&mut self, start: usize, handler: impl FnOnce(&mut Self)) {
        let leave = self.builder.branch(Leave);
        handler(self);
        self.builder.end_finally(start, leave);
    }
}

fn find_type(types: &TypeSystem, name: &str) -> Result<Type> {
    let (name, nested) = name.split_once('/').map_or((name, None), |(outer, nested)| (outer, Some(nested)));
    let (namespace, name) = name.rsplit_once('.').unwrap_or((INTEROP, name));
    let ty = types.corelib_type(namespace, name)?;
    let Some(nested) = nested else { return Ok(ty) };
    ty.find_nested_type(nested)?.ok_or_else(|| LoadError::type_load(nested, types.corelib(), ""))
}

fn find_method(types: &TypeSystem, full_name: &str) -> Result<Method> {
    let missing = || LoadError::new(LoadErrorKind::MissingMethod, format_args!("Method not found: '{full_name}'."));
    let (owner, rest) = full_name.split_once("::").ok_or_else(missing)?;
    let (name, wanted) = rest.trim_end_matches(')').split_once('(').ok_or_else(missing)?;
    let wanted = wanted.split_terminator(',');
    let fits = |method: &Method| {
        let params = || method.signature().into_iter().flat_map(|signature| signature.params);
        method.param_count() as usize == wanted.clone().count()
            && method.generic_count() == 0
            && wanted.clone().zip(params()).all(|(wanted, ty)| wanted == "_" || wanted == ty.name())
    };
    find_type(types, owner)?.methods_named(name).find(fits).ok_or_else(missing)
}
