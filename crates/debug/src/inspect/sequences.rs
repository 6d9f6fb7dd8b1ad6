//! Elements that lie side by side, and are read where they are: those of arrays, lists and spans.

use cilica_abi::object::VECTOR_ELEMENTS;
use cilica_types::{Known, Type};

use super::{Held, Inspector, Value, Variable, lineage};
use crate::names::is_core_type;
use crate::{Place, Result};

#[derive(Clone)]
pub(crate) struct Sequence {
    first: Place,
    pub element: Type,
    /// Each lower bound with its length.
    pub dimensions: Vec<(i64, usize)>,
}

impl Sequence {
    pub fn len(&self) -> usize {
        self.dimensions.iter().map(|dimension| dimension.1).product()
    }

    /// Counting through all dimensions.
    pub fn element(&self, position: usize) -> Result<Value> {
        let size = if self.element.is_reference_type() { size_of::<usize>() } else { self.element.size()? as usize };
        Ok(Value { ty: self.element, held: Held::Stored(self.first.plus(position * size)) })
    }

    pub fn at(&self, indices: &[i64]) -> Result<Value> {
        if indices.len() != self.dimensions.len() {
            return Err(format!("it takes {} indices", self.dimensions.len()).into());
        }
        let position = indices.iter().zip(&self.dimensions).try_fold(0, |position, (&index, &(first, length))| {
            let step = usize::try_from(index.saturating_sub(first)).ok().filter(|&step| step < length);
            step.map(|step| position * length + step).ok_or(format!("the index {index} is out of range"))
        });
        self.element(position?)
    }

    pub fn name_of(&self, mut position: usize) -> String {
        let mut indices = Vec::new();
        for &(first, length) in self.dimensions.iter().rev() {
            indices.insert(0, (first + (position % length) as i64).to_string());
            position /= length;
        }
        format!("[{}]", indices.join(", "))
    }
}

impl Inspector<'_> {
    /// The value is concrete.
    pub(super) fn sequence(&self, value: &Value) -> Result<Option<Sequence>> {
        let ty = value.ty;
        let line = |first, element, length| Ok(Some(Sequence { first, element, dimensions: vec![(0, length)] }));
        match (&value.held, ty.element().filter(|_| ty.is_array())) {
            (Held::Object(Some(array)), Some(element)) => {
                let start = array.plus(VECTOR_ELEMENTS as usize);
                if ty.is_vector() {
                    return line(start, element, self.length_of(array)?);
                }
                let rank = ty.rank() as usize;
                let number = |index| self.bits_at(&start.plus(4 * index), 4).map(|bits| bits as i32);
                let dimensions = (0..rank).map(|index| Ok((number(rank + index)?.into(), number(index)? as usize)));
                Ok(Some(Sequence {
                    first: start.plus(8 * rank),
                    element,
                    dimensions: dimensions.collect::<Result<_>>()?,
                }))
            }
            (Held::Object(Some(_)), _)
                if lineage(ty).any(|it| is_core_type(it, "System.Collections.Generic", "List`1")) =>
            {
                // Its constructor may not have run yet, and another thread may have been changing it.
                let Some(items) = self.sequence(&self.concrete(&self.field(value, "_items")?)?)? else {
                    return Ok(None);
                };
                let length = items.len().min(self.bits(&self.field(value, "_size")?)? as usize);
                line(items.first, items.element, length)
            }
            (Held::Stored(_), _) if ty.is(Known::Span) || ty.is(Known::ReadOnlySpan) => {
                let (element, length) = (ty.type_arguments()[0], self.bits(&self.field(value, "_length")?)? as i32);
                match self.field(value, "_reference")?.held {
                    Held::Stored(first) => line(first, element, length.max(0) as usize),
                    _ => line(Place::fixed(0), element, 0),
                }
            }
            (Held::Stored(place), _) if let Some(length) = ty.inline_array_length() => {
                let field = ty.fields().find(|field| !field.is_static()).ok_or("an inline array has no field")?;
                line(place.clone(), field.field_type()?, length as usize)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn new_array(&mut self, element: Type, length: usize) -> Result<Value> {
        let array = self.thread.allocate(element.vector()?, length)?;
        Ok(self.value_of(array))
    }

    pub(super) fn array_of(&mut self, element: Type, values: &[Value]) -> Result<Value> {
        let array = self.new_array(element, values.len())?;
        let places = self.sequence(&array)?.ok_or("the array was not made")?;
        for (position, value) in values.iter().enumerate() {
            self.assign(&Variable::Value(places.element(position)?), value)?;
        }
        Ok(array)
    }
}
