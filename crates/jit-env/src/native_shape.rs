//! How System V passes a struct (psABI 3.2.3).

use cilica_abi::value::{Piece, Scalar, Shape};
use cilica_types::Type;

use crate::env::Result;

/// In the order in which one class overrides another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Empty,
    Float,
    Integer,
    Memory,
}

pub(crate) fn classify(ty: Type) -> Result<Shape> {
    let mut shape = ty.shape()?.clone();
    shape.pieces.clear();
    if shape.size > 16 {
        return Ok(shape);
    }
    let mut classes = [Class::Empty; 2];
    merge_fields(ty, 0, &mut classes)?;
    if classes.contains(&Class::Memory) {
        return Ok(shape);
    }
    // A fixed buffer declares only its first element.
    if classes[1] == Class::Empty {
        classes[1] = classes[0];
    }
    for (offset, class) in (0..shape.size).step_by(8).zip(classes) {
        let scalar = match (class, shape.size - offset) {
            (Class::Float, ..=4) => Scalar::F32,
            (Class::Float, _) => Scalar::F64,
            (_, 1) => Scalar::U8,
            (_, 2) => Scalar::U16,
            (_, ..=4) => Scalar::I32,
            _ => Scalar::I64,
        };
        shape.pieces.push(Piece { offset, scalar });
    }
    Ok(shape)
}

fn merge_fields(ty: Type, offset: u32, classes: &mut [Class; 2]) -> Result<()> {
    let Some(scalar) = ty.scalar() else {
        for field in ty.fields().filter(|field| !field.is_static()) {
            merge_fields(field.field_type()?, offset + field.offset()?, classes)?;
        }
        return Ok(());
    };
    let class = match scalar {
        _ if !offset.is_multiple_of(scalar.size()) => Class::Memory,
        Scalar::F32 | Scalar::F64 => Class::Float,
        _ => Class::Integer,
    };
    let eightbyte = &mut classes[offset as usize / 8];
    *eightbyte = class.max(*eightbyte);
    Ok(())
}
