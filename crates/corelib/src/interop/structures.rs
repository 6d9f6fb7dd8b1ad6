//! `Marshal.SizeOf`, `OffsetOf`, and the stubs behind `StructureToPtr` and its kin.

use std::sync::{Mutex, PoisonError};

use cilica_jit_env::{MarshalStub, NativeLayout};
use cilica_types::{Field, Type};
use cilica_vm::{Mutator, OrThrow, Runtime, RuntimeCall, Thrown, is_dead, runtime_calls};
use hashbrown::HashMap;

use super::or_refuse;
use crate::reflection::support::{Out, TypeArgument};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MarshalNative_SizeOfHelper" => size_of,
    "MarshalNative_OffsetOf" => offset_of,
    "MarshalNative_TryGetStructMarshalStub" => find_stub,
};

/// Programs ask again for every value that they convert.
#[derive(Default)]
struct Answers {
    sizes: Mutex<HashMap<Type, u32>>,
    /// The stub's cell, or zero if a copy will do; and the size.
    stubs: Mutex<HashMap<Type, (usize, u32)>>,
}

pub(super) fn forget_dead(runtime: &Runtime) {
    let Answers { sizes, stubs } = runtime.extension();
    sizes.lock().unwrap_or_else(PoisonError::into_inner).retain(|ty, _| !is_dead(ty.lifetime()));
    stubs.lock().unwrap_or_else(PoisonError::into_inner).retain(|ty, _| !is_dead(ty.lifetime()));
}

fn remembered<T: Copy>(
    answers: &Mutex<HashMap<Type, T>>,
    ty: Type,
    find: impl FnOnce() -> Result<T, Thrown>,
) -> Result<T, Thrown> {
    let answers = || answers.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&known) = answers().get(&ty) {
        return Ok(known);
    }
    let found = find()?;
    answers().insert(ty, found);
    Ok(found)
}

fn size_of(thread: &mut Mutator, TypeArgument(ty): TypeArgument, must_be_marshalable: i32) -> Result<u32, Thrown> {
    if ty.is_pointer() {
        return Ok(usize::BITS / 8);
    }
    if must_be_marshalable == 0 {
        return Ok(or_refuse(thread, NativeLayout::of(ty))?.size);
    }
    let sizes = &thread.runtime().extension::<Answers>().sizes;
    remembered(sizes, ty, || Ok(or_refuse(thread, NativeLayout::meaningful(ty))?.size))
}

fn offset_of(thread: &mut Mutator, field: Field) -> Result<u32, Thrown> {
    let layout = or_refuse(thread, NativeLayout::meaningful(field.owner()))?;
    layout.offset_of(field).map_or_else(|| field.offset().or_throw(thread), Ok)
}

fn find_stub(thread: &mut Mutator, ty: Type, cell: Out<usize>, size: Out<usize>) -> Result<i32, Thrown> {
    if !NativeLayout::exists(ty) {
        return Ok(0);
    }
    let runtime = thread.runtime();
    let found = remembered(&runtime.extension::<Answers>().stubs, ty, || {
        let layout = or_refuse(thread, NativeLayout::of(ty))?;
        if layout.is_blittable {
            return Ok((0, layout.size));
        }
        let stub = MarshalStub::Structure(ty);
        or_refuse(thread, stub.check(&runtime.environment))?;
        Ok((runtime.cell(runtime.environment.marshal_stub(stub).or_throw(thread)?), layout.size))
    })?;
    cell.set(found.0);
    size.set(found.1 as usize);
    Ok(1)
}
