//! Rust functions that managed code calls: CoreLib's FCalls and QCalls, and the compilers' helpers.
//!
//! The signature is the contract. The first parameter is `&Mutator`, which cannot collect, or
//! `&mut Mutator`, which may; a `Result` may throw. The others follow the managed signature, `this`
//! first, each read from as many argument words as it needs:
//!
//! | Managed | Rust |
//! |---|---|
//! | numbers, `bool`, enums, pointers, byrefs | the same numbers, `bool`, raw pointers, `usize` |
//! | a reference, with `&Mutator` | `Obj` (throws on null) or `Option<Obj>` |
//! | a reference, with `&mut Mutator` | [`Rooted`] |
//! | `ObjectHandleOnStack`, `StringHandleOnStack` | [`Handle`] |
//! | `MethodTable*`, a type, method or field handle | `Type`, `Method`, `Field`, or an `Option` of one |
//! | a struct such as `QCallTypeHandle` | a type whose [`Argument`] impl reads each field |
//!
//! A byref is not a root: one that may point into the heap is good only until a collection.

use cilica_abi::thread::Trap;
use cilica_types::{Field, Method, Type};

use crate::exceptions::Thrown;
use crate::memory::read;
use crate::object::{Handle, Immovable, Obj, Reference};
use crate::threads::mutator::Mutator;
use crate::transitions::{CallFrame, Next};

#[repr(C)]
pub struct Outcome {
    value: usize,
    next: Next,
}

impl Outcome {
    pub(crate) fn without_value(next: Next) -> Self {
        Self { value: 0, next }
    }
}

pub type Shim = unsafe extern "C" fn(*mut Mutator, *const CallFrame) -> Outcome;

#[derive(Clone, Copy)]
pub enum Implementation {
    Rust(Shim),
    /// A C function of register arguments that neither blocks nor collects: `sin`, or a leaf call.
    C(unsafe extern "C" fn()),
}

/// A QCall's entry point, or an FCall's `Type::method` without namespace (the innermost name of a
/// nested type). `Type::method/N` serves only the overload with `N` declared parameters.
pub type RuntimeCall = (&'static str, Implementation);

/// What the class library's half of the runtime plugs in.
#[derive(Clone, Copy)]
pub struct Bindings {
    /// Also holds `Helper::ConstructDelegate`, under that name.
    pub calls: &'static [&'static [RuntimeCall]],
    /// Ends any wait of another thread, which then finds that its domain has ended.
    pub wake: fn(&Mutator),
    /// Called after a collection that left objects to finalize.
    pub start_finalizers: fn(&mut Mutator),
    /// Given a full collection to run, while the world is stopped.
    pub around_full_collection: fn(&Mutator, &mut dyn FnMut()),
    /// Called on the calling thread before a method without metadata is first compiled.
    pub prepare_synthetic_method: fn(&mut Mutator, Method) -> Result<(), Thrown>,
    /// Called before a program first looks for event sources.
    pub create_event_sources: fn(&mut Mutator) -> Result<(), Thrown>,
    /// Called before dead lifetimes are freed: tables must drop what [`crate::is_dead`] says is theirs.
    pub forget_dead: fn(&crate::Runtime),
    /// The address of a P/Invoke's function.
    pub resolve_native_import: fn(&mut Mutator, Method) -> Result<usize, Thrown>,
}

impl Bindings {
    pub fn find(&self, name: &str) -> Option<Implementation> {
        self.calls.iter().flat_map(|table| table.iter()).find(|call| call.0 == name).map(|call| call.1)
    }
}

/// Makes a `&[RuntimeCall]` from `"name" => function` pairs.
#[macro_export]
macro_rules! runtime_calls {
    ($($name:literal => $function:expr),* $(,)?) => {
        &[$(($name, $crate::Implementation::Rust($crate::shim!($function)))),*]
    };
}

/// Makes an [`Implementation::C`] of an `extern "C"` function.
#[macro_export]
macro_rules! c_function {
    ($function:ident) => {
        // SAFETY: only the address is kept, and managed code calls it with the runtime call's signature.
        $crate::Implementation::C(unsafe {
            std::mem::transmute::<*const (), unsafe extern "C" fn()>($function as *const ())
        })
    };
}

/// Makes the [`Shim`] of one function.
#[macro_export]
macro_rules! shim {
    ($function:expr) => {{
        unsafe extern "C" fn shim(thread: *mut $crate::Mutator, frame: *const $crate::CallFrame) -> $crate::Outcome {
            let function = $function;
            // SAFETY: only the `runtime_call` transition calls a shim, with its thread and frame.
            unsafe { $crate::run_runtime_call(thread, frame, function) }
        }
        shim
    }};
}

/// # Safety
/// The pointers must come from the `runtime_call` transition, for a call that matches `function`.
#[inline(always)]
pub unsafe fn run_runtime_call<'gc, Kind>(
    thread: *mut Mutator,
    frame: *const CallFrame,
    function: impl RuntimeFunction<'gc, Kind>,
) -> Outcome {
    // SAFETY: the caller's promise. The borrows of the thread follow one another.
    unsafe {
        let mark = (*thread).handles.len.get();
        let result = function.call(thread, Arguments { frame: &*frame, integers: 0, floats: 0 });
        (*thread).handles.len.set(mark);
        match result {
            Ok(value) => Outcome { value, next: Next::Continue },
            Err(thrown) => Outcome::without_value((*thread).raise(thrown)),
        }
    }
}

/// The argument words of a runtime call, in order.
pub struct Arguments<'frame> {
    frame: &'frame CallFrame,
    integers: usize,
    floats: usize,
}

impl Arguments<'_> {
    #[inline(always)]
    pub fn word(&mut self) -> usize {
        self.integers += 1;
        match self.frame.integers.get(self.integers - 1) {
            Some(&word) => word,
            // SAFETY: the caller passed its further arguments on the stack, a word each.
            None => unsafe {
                read(self.frame.exit.stack_pointer + 8 * (self.integers - 1 - self.frame.integers.len()))
            },
        }
    }

    /// A word of the first struct that is too large for registers, if no argument before it went on the stack.
    pub fn stack_word(&self, index: usize) -> usize {
        // SAFETY: the caller copied the struct to the stack.
        unsafe { read(self.frame.exit.stack_pointer + 8 * index) }
    }

    fn float_bits(&mut self) -> u64 {
        self.floats += 1;
        self.frame.floats[self.floats - 1]
    }
}

/// A parameter that stays good across collections.
pub trait Argument: Sized {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self;
}

/// A parameter of a call that cannot collect. None stands for a forbidden null.
pub trait BriefArgument<'gc>: Sized {
    fn read_brief(arguments: &mut Arguments<'_>, thread: &'gc Mutator) -> Option<Self>;
}

/// A reference parameter, put in a handle on entry.
#[derive(Clone, Copy)]
pub struct Rooted(pub Handle);

pub trait ReturnValue {
    fn into_word(self) -> Result<usize, Thrown>;
}

impl<A: Argument> BriefArgument<'_> for A {
    fn read_brief(arguments: &mut Arguments<'_>, thread: &Mutator) -> Option<Self> {
        Some(A::read(arguments, thread))
    }
}

impl<'gc> BriefArgument<'gc> for Obj<'gc> {
    fn read_brief(arguments: &mut Arguments<'_>, thread: &'gc Mutator) -> Option<Self> {
        // SAFETY: managed code passed a reference, and nothing has collected since.
        unsafe { Obj::from_address(thread, arguments.word()) }
    }
}

impl<'gc> BriefArgument<'gc> for Option<Obj<'gc>> {
    fn read_brief(arguments: &mut Arguments<'_>, thread: &'gc Mutator) -> Option<Self> {
        Some(Obj::read_brief(arguments, thread))
    }
}

impl Argument for Rooted {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        // SAFETY: managed code passed a reference, and nothing has collected since.
        Self(unsafe { thread.root_address(arguments.word()) })
    }
}

impl Argument for Handle {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        // SAFETY: CoreLib passes the address of a local that outlives the call.
        unsafe { Handle::from_slot(arguments.word()) }
    }
}

/// Conversions between a Rust type and the one word that carries it.
macro_rules! words {
    ($([$($generics:tt)*] $type:ty: |$word:ident| $from:expr, |$value:ident| $into:expr;)*) => {$(
        impl<$($generics)*> Argument for $type {
            #[inline(always)]
            fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
                let $word = arguments.word();
                $from
            }
        }

        impl<$($generics)*> ReturnValue for $type {
            #[inline(always)]
            fn into_word(self) -> Result<usize, Thrown> {
                let $value = self;
                Ok($into)
            }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => { words! { $([] $type: |word| word as $type, |value| value as usize;)* } };
}

integers!(i8, u8, i16, u16, i32, u32, i64, u64, isize);

words! {
    [] usize: |word| word, |value| value;
    [] bool: |word| word as u8 != 0, |value| usize::from(value);
    [T] *const T: |word| word as *const T, |value| value as usize;
    [T] *mut T: |word| word as *mut T, |value| value as usize;
    [] Type: |word| crate::ids::type_at(word).expect("a type handle"), |value| value.handle();
    [] Method: |word| crate::ids::method_at(word).expect("a method handle"), |value| value.raw();
    [] Field: |word| crate::ids::field_at(word).expect("a field handle"), |value| value.raw();
    [] Option<Type>: |word| crate::ids::type_at(word), |value| value.map_or(0, Type::handle);
    [] Option<Method>: |word| crate::ids::method_at(word), |value| value.map_or(0, Method::raw);
    [] Option<Field>: |word| crate::ids::field_at(word), |value| value.map_or(0, Field::raw);
}

impl Argument for f64 {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self::from_bits(arguments.float_bits())
    }
}

impl Argument for f32 {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self::from_bits(arguments.float_bits() as u32)
    }
}

macro_rules! results {
    ($($type:ty: |$value:pat_param| $into:expr;)*) => {$(
        impl ReturnValue for $type {
            #[inline(always)]
            fn into_word(self) -> Result<usize, Thrown> {
                let $value = self;
                Ok($into)
            }
        }
    )*};
}

results! {
    (): |()| 0;
    f64: |value| value.to_bits() as usize;
    f32: |value| value.to_bits() as usize;
    Handle: |value| value.reference_bits();
    Immovable: |value| value.reference_bits();
    Option<Immovable>: |value| value.reference_bits();
    Obj<'_>: |value| value.reference_bits();
    Option<Obj<'_>>: |value| value.reference_bits();
}

impl<R: ReturnValue> ReturnValue for Result<R, Thrown> {
    #[inline(always)]
    fn into_word(self) -> Result<usize, Thrown> {
        self?.into_word()
    }
}

/// A function with a signature that [`runtime_calls!`] accepts. `Kind` only tells the impls apart.
pub trait RuntimeFunction<'gc, Kind> {
    /// # Safety
    /// `thread` must be the current thread's, and otherwise unused during the call.
    unsafe fn call(self, thread: *mut Mutator, arguments: Arguments<'_>) -> Result<usize, Thrown>;
}

pub struct CannotCollect;
pub struct MayCollect;

macro_rules! runtime_functions {
    ($($name:ident: $type:ident),*) => {
        impl<'gc, F, R: ReturnValue, $($type: BriefArgument<'gc>),*> RuntimeFunction<'gc, (CannotCollect, R, $($type),*)> for F
        where
            F: FnOnce(&'gc Mutator, $($type),*) -> R,
        {
            #[inline(always)]
            #[allow(unused_mut, unused_variables, irrefutable_let_patterns, reason = "when there are no parameters")]
            unsafe fn call(self, thread: *mut Mutator, mut arguments: Arguments<'_>) -> Result<usize, Thrown> {
                // SAFETY: the caller's promise.
                let shared = unsafe { &*thread };
                if let ($(Some($name),)*) = ($($type::read_brief(&mut arguments, shared),)*) {
                    return self(shared, $($name),*).into_word();
                }
                // SAFETY: the shared borrow has ended.
                Err(unsafe { &mut *thread }.throw_trap(Trap::NullReference))
            }
        }

        impl<'gc, F, R: ReturnValue, $($type: Argument),*> RuntimeFunction<'gc, (MayCollect, R, $($type),*)> for F
        where
            F: FnOnce(&'gc mut Mutator, $($type),*) -> R,
        {
            #[inline(always)]
            #[allow(unused_mut, unused_variables, reason = "when there are no parameters")]
            unsafe fn call(self, thread: *mut Mutator, mut arguments: Arguments<'_>) -> Result<usize, Thrown> {
                // SAFETY: the caller's promise.
                let thread = unsafe { &mut *thread };
                $(let $name = $type::read(&mut arguments, thread);)*
                self(thread, $($name),*).into_word()
            }
        }

        runtime_functions!(@shorter $($name: $type),*);
    };
    (@shorter) => {};
    (@shorter $first:ident: $first_type:ident $(, $name:ident: $type:ident)*) => { runtime_functions!($($name: $type),*); };
}

runtime_functions!(a: A, b: B, c: C, d: D, e: E, g: G, h: H, i: I, j: J, k: K, l: L, m: M);
