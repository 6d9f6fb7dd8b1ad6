//! Runtime calls that skip the transition, for the few that are hot and tiny.
//!
//! A leaf takes `&Mutator` and at most three words. It leaves no exit record, so it must not throw,
//! block or look at the stack, and a reference that it takes as an `Obj` must not be null.

use crate::object::Obj;
use crate::threads::mutator::Mutator;

/// Makes a `&[RuntimeCall]` from `"name" => function` pairs.
#[macro_export]
macro_rules! leaf_calls {
    ($($name:literal => $function:expr),* $(,)?) => {
        &[$({
            unsafe extern "C" fn shim(first: usize, second: usize, third: usize, thread: &$crate::Mutator) -> usize {
                let function = $function;
                // SAFETY: managed code has just passed the words, to a method that matches the function.
                unsafe { $crate::LeafFunction::call(function, thread, [first, second, third]) }
            }

            // SAFETY: it only passes the thread register as the fourth argument.
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                $crate::pass_thread_to!(shim)
            }
            ($name, $crate::Implementation::C(entry))
        }),*]
    };
}

pub trait LeafArgument<'gc> {
    /// # Safety
    /// Managed code must have just passed `word` for a parameter of this kind.
    unsafe fn from_word(word: usize, thread: &'gc Mutator) -> Self;
}

impl LeafArgument<'_> for usize {
    #[inline(always)]
    unsafe fn from_word(word: usize, _: &Mutator) -> Self {
        word
    }
}

impl<'gc> LeafArgument<'gc> for Option<Obj<'gc>> {
    #[inline(always)]
    unsafe fn from_word(word: usize, thread: &'gc Mutator) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Obj::from_address(thread, word) }
    }
}

impl<'gc> LeafArgument<'gc> for Obj<'gc> {
    #[inline(always)]
    unsafe fn from_word(word: usize, thread: &'gc Mutator) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Obj::from_address(thread, word) }.expect("CoreLib checks for null before a leaf call")
    }
}

/// A function with a signature that [`leaf_calls!`] accepts.
pub trait LeafFunction<'gc, Parameters> {
    /// # Safety
    /// As for [`LeafArgument::from_word`].
    unsafe fn call(self, thread: &'gc Mutator, words: [usize; 3]) -> usize;
}

macro_rules! leaf_functions {
    ($(($($index:tt: $type:ident),*))*) => {$(
        impl<'gc, F, R, $($type: LeafArgument<'gc>),*> LeafFunction<'gc, ($($type,)*)> for F
        where
            F: FnOnce(&'gc Mutator, $($type),*) -> R,
            R: super::runtime_call::ReturnValue,
        {
            #[inline(always)]
            unsafe fn call(self, thread: &'gc Mutator, words: [usize; 3]) -> usize {
                // SAFETY: the caller's promise.
                let result = self(thread, $(unsafe { $type::from_word(words[$index], thread) }),*);
                result.into_word().expect("a leaf does not throw")
            }
        }
    )*};
}

leaf_functions!((0: A) (0: A, 1: B) (0: A, 1: B, 2: C));
