//! The compilers' helpers. Most start in `transitions.s`, and come here when the fast path fails.

use cilica_abi::thread::{Helper, Trap};
use cilica_gc::Placement;
use cilica_types::{Field, Lifetime, Type};

use super::cells::{address_of, new_cell};
use super::runtime_call::{Bindings, Implementation, Rooted, Shim};
use crate::exceptions::Thrown;
use crate::object::{Handle, Null};
use crate::statics::per_thread::ThreadStatic;
use crate::threads::mutator::Mutator;
use crate::{shim, transitions};

unsafe extern "C" {
    fn fmod(left: f64, right: f64) -> f64;
    fn fmodf(left: f32, right: f32) -> f32;
}

pub(crate) fn cells(permanent: Lifetime, bindings: &Bindings) -> [usize; Helper::COUNT] {
    let slow = transitions::runtime_call();
    let with = |code: usize, shim: Shim| (code, shim as usize);
    Helper::ALL.map(|helper| {
        let (code, data) = match helper {
            Helper::NewObject => with(transitions::new_object(), shim!(new_object)),
            Helper::NewFinalizable => with(slow, shim!(new_object)),
            Helper::NewArray => with(transitions::new_array(), shim!(new_array)),
            Helper::NewMultiArray => with(slow, shim!(new_multi_array)),
            Helper::IsInstance => with(transitions::is_instance(), shim!(is_instance)),
            Helper::Cast => with(transitions::cast(), shim!(cast)),
            Helper::CheckUnbox => with(slow, shim!(check_unbox)),
            Helper::CheckArrayStore => with(transitions::check_array_store(), shim!(check_array_store)),
            Helper::ResolveVirtual => with(transitions::resolve_virtual(), shim!(resolve_virtual)),
            Helper::ConstructDelegate => match bindings.find("Helper::ConstructDelegate") {
                Some(Implementation::Rust(shim)) => with(slow, shim),
                _ => with(
                    slow,
                    shim!(|thread: &mut Mutator| Err::<(), _>(thread.throw_unsupported("the delegate constructor"))),
                ),
            },
            Helper::ThreadStatic => with(transitions::thread_static(), shim!(thread_static)),
            Helper::FieldApart => with(slow, shim!(field_apart)),
            Helper::Throw => (slow, crate::exceptions::unwind::throw as Shim as usize),
            Helper::Rethrow => (slow, crate::exceptions::unwind::rethrow as Shim as usize),
            Helper::Resume => (slow, crate::exceptions::unwind::resume as Shim as usize),
            Helper::CopyBytes => (libc::memmove as *const () as usize, 0),
            Helper::FillBytes => (libc::memset as *const () as usize, 0),
            Helper::CopyReferences => with(slow, shim!(copy_references)),
            Helper::RemainderF32 => (fmodf as *const () as usize, 0),
            Helper::RemainderF64 => (fmod as *const () as usize, 0),
            Helper::StopPoint => with(slow, shim!(stop_point)),
        };
        address_of(permanent.keep(new_cell(code, data, 0)))
    })
}

fn new_object(thread: &mut Mutator, handle: usize) -> Result<usize, Thrown> {
    thread.allocate_prepared(handle, 0, Placement::Movable)
}

fn new_array(thread: &mut Mutator, handle: usize, length: isize) -> Result<usize, Thrown> {
    thread.allocate_prepared(handle, length, Placement::Movable)
}

fn new_multi_array(thread: &mut Mutator, ty: Type, count: i32, arguments: *const i32) -> Result<Handle, Thrown> {
    // SAFETY: the importer passes that many arguments, in the caller's frame.
    let arguments = unsafe { std::slice::from_raw_parts(arguments, count as usize) };
    construct_array(thread, ty, arguments)
}

fn construct_array(thread: &mut Mutator, ty: Type, arguments: &[i32]) -> Result<Handle, Thrown> {
    if !ty.is_vector() {
        let dimensions: Vec<_> = match ty.rank() as usize == arguments.len() {
            true => arguments.iter().map(|&length| (0, length)).collect(),
            false => arguments.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect(),
        };
        return match (dimensions.as_slice(), ty.element()) {
            (&[(0, length)], Some(element)) => thread.new_array(element, length as usize),
            _ => thread.new_multi_array(ty, &dimensions),
        };
    }
    // The constructors of `T[][]` take a length for each level, and make the inner arrays too.
    let array = thread.allocate(ty, arguments[0] as usize)?;
    if let (inner @ [_, ..], Some(element)) = (&arguments[1..], ty.element()) {
        for index in 0..arguments[0] as usize {
            thread.scope(|thread| {
                let row = construct_array(thread, element, inner)?;
                array.obj(thread).set_reference_element(index, row);
                Ok(())
            })?;
        }
    }
    Ok(array)
}

impl Mutator {
    /// What one of an array type's constructors does.
    pub fn construct_array(&mut self, ty: Type, arguments: &[i32]) -> Result<Handle, Thrown> {
        construct_array(self, ty, arguments)
    }
}

fn is_instance(thread: &mut Mutator, Rooted(object): Rooted, ty: Type) -> Result<Handle, Thrown> {
    if !thread.is_instance(object, ty)? {
        object.set(Null);
    }
    Ok(object)
}

fn cast(thread: &mut Mutator, Rooted(object): Rooted, ty: Type) -> Result<Handle, Thrown> {
    thread.check_cast(object, ty).map(|()| object)
}

fn check_unbox(thread: &mut Mutator, Rooted(object): Rooted, ty: Type) -> Result<(), Thrown> {
    let Some(boxed) = object.get(thread).map(crate::Obj::ty) else {
        return Err(thread.throw_trap(Trap::NullReference));
    };
    if boxed.can_unbox_as(ty) { Ok(()) } else { Err(thread.throw_invalid_cast(boxed, ty)) }
}

fn check_array_store(thread: &mut Mutator, Rooted(array): Rooted, Rooted(value): Rooted) -> Result<(), Thrown> {
    let element = array.obj(thread).ty().element().expect("an array");
    if thread.is_instance(value, element)? { Ok(()) } else { Err(thread.throw_trap(Trap::ArrayTypeMismatch)) }
}

fn resolve_virtual(thread: &mut Mutator, Rooted(object): Rooted, cell: usize) -> Result<usize, Thrown> {
    if object.is_null() {
        return Err(thread.throw_trap(Trap::NullReference));
    }
    // SAFETY: the importer passes a dispatch cell.
    let (method, _) = unsafe { thread.runtime().cell_method(cell) }.expect("a dispatch cell");
    thread.virtual_cell(object, method)
}

fn thread_static(thread: &mut Mutator, field: *const ThreadStatic) -> Result<usize, Thrown> {
    // SAFETY: that is the value of a `Symbol::ThreadStatic`.
    thread.thread_static_address(unsafe { &*field })
}

fn field_apart(thread: &mut Mutator, Rooted(object): Rooted, field: Field) -> Result<usize, Thrown> {
    thread.field_apart(object, field).map(|(holder, offset)| holder.bits() + offset)
}

fn copy_references(thread: &Mutator, to: usize, from: usize, bytes: usize) {
    // SAFETY: generated code passes two values of one struct type.
    unsafe { thread.copy_references(to, from, bytes) }
}

fn stop_point(thread: &mut Mutator) {
    thread.tell_debugger(|debugger, thread| debugger.at_stop_point(thread));
}
