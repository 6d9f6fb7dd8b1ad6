//! Arrays, behind a pointer or within a struct.

use cilica_metadata::Opcode::*;
use cilica_types::Type;

use super::convert::Conversion;
use super::declaration::Parameter;
use super::emitter::{Emitter, Place, Variable};
use super::marshaler::{Elements, Marshaler};
use super::structure::Operation;

/// Narrow characters are converted as one text, so that each may take this many bytes.
const ROOM_PER_CHARACTER: u32 = 3;

/// Two runs of values, each known by the variable that holds its address.
#[derive(Clone, Copy)]
pub(super) struct Runs<'m> {
    pub ty: Type,
    pub marshaler: &'m Marshaler,
    pub managed: Variable,
    pub native: Variable,
}

impl Emitter<'_> {
    pub fn elements_of(&mut self, array: Place) -> &mut Self {
        self.load_object(array).call("MemoryMarshal::GetArrayDataReference(Array)")
    }

    fn length_of(&mut self, array: Place) -> &mut Self {
        self.load_object(array).call("System.Array::get_Length()")
    }

    /// Takes the length from the stack.
    pub fn new_array(&mut self, elements: &Elements) -> &mut Self {
        self.typed(Newarr, elements.ty);
        // Native data has no bounds to give an array of another rank.
        if elements.array.is_vector() { self } else { self.typed(Castclass, elements.array) }
    }

    /// Notes the length, and pushes a count and a size.
    pub fn array_room(&mut self, value: Conversion, elements: &Elements) -> &mut Self {
        let size = match elements.marshaler {
            Marshaler::NarrowCharacter => ROOM_PER_CHARACTER,
            ref marshaler => self.native_size(marshaler),
        };
        self.length_of(value.managed).op(Dup).set(value.state()).op(ConvU).constant(size)
    }

    /// If the value is an array, notes the length that its declaration gives the native side. `managed_of` tells
    /// where a parameter's value is.
    pub fn note_length(&mut self, value: Conversion, parameters: &[Parameter], managed_of: impl Fn(usize) -> Place) {
        let Marshaler::Array(elements) = value.marshaler else { return };
        self.constant(elements.count);
        if let Some(index) = elements.count_parameter {
            self.load(managed_of(index), parameters[index].ty).op(ConvOvfI4).op(AddOvf);
        }
        self.set(value.state());
    }

    pub fn require_length(&mut self, array: Place, length: u32) -> &mut Self {
        self.length_of(array).constant(length).unless(Bge, |il| {
            il.call("System.SR::get_Argument_WrongSizeArrayInNativeStruct()").throw("System.ArgumentException")
        })
    }

    /// Neither side is null, except that releasing has no managed side.
    pub fn convert_array(&mut self, value: Conversion, elements: &Elements, operation: Operation) -> &mut Self {
        let is_text = matches!(elements.marshaler, Marshaler::NarrowCharacter);
        let (managed, native) = (self.byref_local(is_text), self.local(self.types.native_int()));
        if operation != Operation::Release {
            self.elements_of(value.managed).set(managed);
        }
        let count = match value.state {
            Some(count) => {
                self.load_word(value.native).set(native);
                count
            }
            None => {
                let count = self.local(self.types.int32());
                self.pointer(value.native).set(native).constant(elements.count).set(count);
                count
            }
        };
        if !is_text {
            let runs = Runs { ty: elements.ty, marshaler: &elements.marshaler, managed, native };
            return self.get(count).convert_runs(runs, operation);
        }
        self.call("System.Text.Encoding::get_UTF8()");
        if operation == Operation::ToNative {
            let room = if value.state.is_some() { ROOM_PER_CHARACTER } else { 1 };
            self.get(managed).op(ConvU).get(count).get(native).get(count).constant(room).op(MulOvf);
            self.call("System.Text.Encoding::GetBytes(_,_,_,_)").op(Pop)
        } else {
            self.get(native).get(count).get(managed).op(ConvU).get(count);
            self.call("System.Text.Encoding::GetChars(_,_,_,_)").op(Pop)
        }
    }

    /// Takes the number of values from the stack.
    pub fn convert_runs(&mut self, runs: Runs, operation: Operation) -> &mut Self {
        let native_size = self.native_size(runs.marshaler);
        if let Marshaler::Copy(_) = runs.marshaler {
            let bytes = self.local(self.types.native_int());
            self.op(ConvU).constant(native_size).op(Mul).set(bytes);
            let (to, from) = match operation {
                Operation::ToNative => (runs.native, runs.managed),
                Operation::ToManaged => (runs.managed, runs.native),
                Operation::Release => return self,
            };
            return self.get(to).get(from).get(bytes).call("System.SpanHelpers::Memmove(_,_,_)");
        }
        let managed_size = self.loaded(runs.ty.size()).unwrap_or(0);
        let (managed, native) = (self.byref_local(false), self.local(self.types.native_int()));
        let value = Conversion::new(self, runs.marshaler, managed.target(), native.target());
        self.repeat(|il, index| {
            il.get(runs.native).get(index).op(ConvU).constant(native_size).op(Mul).op(Add).set(native);
            if operation != Operation::Release {
                il.get(runs.managed).get(index).op(ConvU).constant(managed_size).op(Mul).op(Add).set(managed);
            }
            il.convert_field(value, operation)
        })
    }
}
