//! Calls from Rust into managed code.

use cilica_abi::convention::host::INTEGER_ARGUMENTS;
use cilica_abi::convention::{ArgumentLocation, Classifier, Convention, Target};
use cilica_abi::thread::Trap;
use cilica_abi::value::Scalar;
use cilica_types::{Method, Type};
use smallvec::SmallVec;

use crate::exceptions::Thrown;
use crate::object::{Handle, Immovable, Null};
use crate::threads::mutator::Mutator;
use crate::transitions::ManagedCall;

/// One scalar argument. A small struct is passed as its pieces.
#[derive(Clone, Copy)]
pub enum Value {
    /// An integer, a pointer, or a reference that cannot move.
    Word(usize),
    /// The bits of a float.
    Float(u64),
    /// Read at the last moment.
    Reference(Handle),
}

macro_rules! values {
    ($($type:ty: |$value:pat_param| $into:expr;)*) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from($value: $type) -> Self {
                $into
            }
        }
    )*};
}

values! {
    usize: |value| Self::Word(value);
    i32: |value| Self::Word(value as usize);
    u32: |value| Self::Word(value as usize);
    bool: |value| Self::Word(usize::from(value));
    f64: |value| Self::Float(value.to_bits());
    f32: |value| Self::Float(u64::from(value.to_bits()));
    Handle: |handle| Self::Reference(handle);
    Immovable: |object| Self::Word(object.address());
    Null: |_| Self::Word(0);
}

/// The result registers. A reference among them is good only until the next collection.
#[derive(Clone, Copy)]
pub struct Returned {
    pub integers: [usize; 4],
    pub floats: [u64; 4],
}

impl Returned {
    #[inline]
    pub fn word(self) -> usize {
        self.integers[0]
    }

    #[inline]
    pub fn i32(self) -> i32 {
        self.word() as i32
    }

    #[inline]
    pub fn bool(self) -> bool {
        self.word() as u8 != 0
    }
}

impl Mutator {
    /// Calls exactly this method. `this` is the first argument.
    pub fn call(&mut self, method: Method, arguments: &[Value]) -> Result<Returned, Thrown> {
        self.call_cell(self.runtime().cell(method), arguments)
    }

    /// Calls a method that returns a reference.
    pub fn call_for_object(&mut self, method: Method, arguments: &[Value]) -> Result<Handle, Thrown> {
        let result = self.call(method, arguments)?;
        debug_assert!(method.signature().is_ok_and(|signature| signature.ret.is_reference_type()));
        // SAFETY: the method has just returned it.
        Ok(unsafe { self.root_address(result.word()) })
    }

    /// Calls a virtual method that takes only `this`.
    pub fn call_virtual(&mut self, method: Method, receiver: Handle) -> Result<Returned, Thrown> {
        if receiver.is_null() {
            return Err(self.throw_trap(Trap::NullReference));
        }
        let cell = self.virtual_cell(receiver, method)?;
        self.call_cell(cell, &[receiver.into()])
    }

    /// The same, for one that returns a reference.
    pub fn call_virtual_for_object(&mut self, method: Method, receiver: Handle) -> Result<Handle, Thrown> {
        let result = self.call_virtual(method, receiver)?;
        // SAFETY: the method has just returned it.
        Ok(unsafe { self.root_address(result.word()) })
    }

    pub fn call_cell(&mut self, cell: usize, arguments: &[Value]) -> Result<Returned, Thrown> {
        self.call_as(cell, arguments, false)
    }

    /// The same, for a caller whose arguments are known when it is compiled.
    #[inline(always)]
    pub fn call_cell_in_line(&mut self, cell: usize, arguments: &[Value]) -> Result<Returned, Thrown> {
        self.call_as(cell, arguments, false)
    }

    /// Calls the method at the bottom of a thread. An exception that nothing catches is reported as unhandled, and ends
    /// the runtime. So this fails only in a domain that has ended.
    pub fn call_thread_root(&mut self, method: Method, arguments: &[Value]) -> Result<Returned, Thrown> {
        self.call_root_cell(self.runtime().cell(method), arguments)
    }

    pub(super) fn call_root_cell(&mut self, cell: usize, arguments: &[Value]) -> Result<Returned, Thrown> {
        self.call_as(cell, arguments, true).map_err(|_| self.crash())
    }

    /// Allocates a CoreLib class and runs the constructor whose parameter types have these simple names.
    pub fn construct(&mut self, ty: &str, parameters: &[&str], arguments: &[Value]) -> Result<Handle, Thrown> {
        let ty = self.runtime().core_type(ty);
        let Some(constructor) = find_constructor(ty, parameters) else {
            crate::exceptions::fatal(format_args!(
                "System.Private.CoreLib has no constructor {ty}({})",
                parameters.join(", ")
            ));
        };
        let object = self.allocate(ty, 0)?;
        let arguments: SmallVec<[Value; 6]> = std::iter::once(object.into()).chain(arguments.iter().copied()).collect();
        self.call(constructor, &arguments)?;
        Ok(object)
    }

    #[inline(always)]
    fn call_as(&mut self, cell: usize, arguments: &[Value], is_thread_root: bool) -> Result<Returned, Thrown> {
        let mut call = ManagedCall { cell, is_thread_root, ..ManagedCall::default() };
        let mut stack = Vec::new();
        let mut classifier = Classifier::new(Target::HOST, Convention::Managed);
        for argument in arguments {
            let (scalar, bits) = match *argument {
                Value::Word(word) => (Scalar::I64, word),
                Value::Float(bits) => (Scalar::F64, bits as usize),
                Value::Reference(handle) => (Scalar::Ref, handle.bits()),
            };
            match classifier.scalar(scalar) {
                ArgumentLocation::Stack(_) => stack.push(bits),
                ArgumentLocation::Register(register) => {
                    match INTEGER_ARGUMENTS.iter().position(|&other| other == register) {
                        Some(index) => call.integers[index] = bits,
                        None => call.floats[usize::from(register.number())] = bits as u64,
                    }
                }
            }
        }
        if !stack.is_empty() {
            stack.resize(stack.len().next_multiple_of(2), 0);
            (call.stack, call.stack_words) = (stack.as_ptr() as usize, stack.len());
        }
        self.enter(&call)
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, call: &ManagedCall) -> Result<Returned, Thrown> {
        if self.must_leave() {
            return Err(self.throw_end());
        }
        // SAFETY: this thread is in managed mode, and the call names a cell and holds its arguments.
        unsafe { call.make(std::ptr::from_mut(self).cast()) }.ok_or_else(Thrown::already_pending)
    }
}

fn find_constructor(ty: Type, parameters: &[&str]) -> Option<Method> {
    ty.methods_named(".ctor").find(|constructor| {
        constructor
            .signature()
            .is_ok_and(|signature| signature.params.iter().map(|ty| ty.name()).eq(parameters.iter().copied()))
    })
}
