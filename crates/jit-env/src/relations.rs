//! Equality and casts between types that may hold stand-ins. `None` means that it depends on them.

use cilica_types::{Known, Type};

pub(crate) fn same_type(left: Type, right: Type) -> Option<bool> {
    if left == right || !(left.contains_stand_ins() || right.contains_stand_ins()) {
        return Some(left == right);
    }
    if left.is_stand_in() || right.is_stand_in() {
        return (!left.is_reference_type() || !right.is_reference_type()).then_some(false);
    }
    let differs = |(&left, &right): (&Type, &Type)| same_type(left, right) == Some(false);
    let certainly_different = match (left.element(), right.element()) {
        (Some(left), Some(right)) => differs((&left, &right)),
        _ if left.has_same_definition(right) => left.type_arguments().iter().zip(right.type_arguments()).any(differs),
        _ => !(left.is_pointer() && right.is_pointer()),
    };
    certainly_different.then_some(false)
}

pub(crate) fn is_castable(from: Type, to: Type) -> Option<bool> {
    if from == to || (to.is(Known::Object) && !from.is_byref_like()) {
        return Some(true);
    }
    if !from.contains_stand_ins() && !to.contains_stand_ins() {
        return from.can_cast_to(to).ok();
    }
    if to.is_value_type() {
        return same_type(from, to);
    }
    if !from.is_value_type() || to.is_stand_in() {
        return None;
    }
    if !to.is_interface() {
        return from.derives_from(to).ok();
    }
    let interfaces = from.interfaces().ok()?;
    if interfaces.contains(&to) {
        return Some(true);
    }
    (!interfaces.iter().any(|interface| interface.has_same_definition(to))).then_some(false)
}
