//! The stub of a call from native to managed code.
//!
//! The transition saves the argument registers in an [`IncomingCall`] and knows nothing of the signature. The stub
//! finds each argument there, and leaves the result there. An exception that leaves the stub ends the process, so
//! nothing needs a `finally`.

use std::mem::offset_of;

use cilica_abi::convention::{ArgumentLocation, Classifier, Convention, IncomingCall, Register, StructLocation};
use cilica_abi::value::{Scalar, Shape};
use cilica_metadata::Opcode::*;
use cilica_types::{Method, Type};

use super::convert::Conversion;
use super::declaration::{Declaration, Parameter, Plan};
use super::emitter::{Emitter, Place, Variable};
use super::marshaler::Marshaler;
use super::{Block, MarshalError, Result};
use crate::invoke_method;
use crate::stubs::SyntheticBody;

const CALL: Variable = Variable::Argument(0);
const DELEGATE: Variable = Variable::Argument(1);

pub(super) fn write_for_method(il: Emitter, method: Method) -> Result<SyntheticBody> {
    // A host may ask for any static method.
    if !method.has_attribute("System.Runtime.InteropServices", "UnmanagedCallersOnlyAttribute") {
        return write(il, &Declaration::of_method(method)?.plan(true)?, method);
    }
    let declaration = Declaration::of_signature(*method.signature()?, method.module());
    if !declaration.needs_no_marshalling() {
        let message = "Non-blittable parameter types are invalid for UnmanagedCallersOnly methods.";
        return Err(MarshalError::new("System.InvalidProgramException", message));
    }
    write(il, &declaration.plan(true)?, method)
}

pub(super) fn write_for_delegate(il: Emitter, ty: Type) -> Result<SyntheticBody> {
    write(il, &Declaration::of_delegate(ty)?.plan(true)?, invoke_method(ty)?)
}

fn write(mut il: Emitter, Plan { parameters, result }: &Plan, target: Method) -> Result<SyntheticBody> {
    let mut classifier = Classifier::new(il.abi().target, Convention::Native);
    let result_shape = result.as_ref().map(|result| il.struct_shape(&result.marshaler)).transpose()?.flatten();
    let is_in_memory = result_shape.as_ref().is_some_and(Shape::travels_in_memory);
    let result_pointer = is_in_memory.then(|| match il.abi().result_pointer {
        Some(_) => il.load_word(Place::At(CALL, offset_of!(IncomingCall, result_pointer) as u32)).keep_word(),
        None => il.pointer_argument(&mut classifier),
    });

    let mut values = Vec::with_capacity(parameters.len());
    for parameter in parameters {
        let native = il.locate(parameter, &mut classifier)?;
        let is_shared = matches!(parameter.marshaler, Marshaler::Copy(_));
        let managed = if is_shared { native } else { il.local(parameter.ty).place() };
        values.push(Conversion::new(&mut il, &parameter.marshaler, managed, native));
    }
    let converted =
        || parameters.iter().zip(values.iter().copied()).filter(|(it, _)| !matches!(it.marshaler, Marshaler::Copy(_)));
    for (parameter, value) in converted().filter(|(parameter, _)| parameter.is_in || !parameter.is_byref) {
        il.note_length(value, parameters, |index| values[index].managed);
        if parameter.is_in {
            il.make_managed(value);
        } else {
            il.allocate_managed(value, false);
        }
    }

    if !target.is_static() {
        il.get(DELEGATE);
    }
    for (parameter, value) in parameters.iter().zip(&values) {
        let _ = if parameter.is_byref { il.address(value.managed) } else { il.load(value.managed, parameter.ty) };
    }
    il.method(if target.is_static() { Call } else { Callvirt }, Ok(target));

    let result = result.as_ref().map(|result| il.answer(result, result_shape.as_ref(), result_pointer));
    converted().for_each(|(parameter, value)| il.write_back(parameter, value));
    for value in values.iter().copied().chain(result) {
        il.release_managed(value);
    }
    Ok(il.finish()?)
}

impl Emitter<'_> {
    fn struct_shape(&self, marshaler: &Marshaler) -> Result<Option<Shape>> {
        if marshaler.scalar().is_some() {
            return Ok(None);
        }
        let shape = Block::of(marshaler, self.abi().target)?.padded().shape();
        if shape.pieces.iter().any(|piece| piece.scalar.is_vector()) {
            let message = "cilica does not support a callback that has 128-bit vectors in registers.";
            return Err(MarshalError::new("System.PlatformNotSupportedException", message));
        }
        Ok(Some(shape))
    }

    /// Between a register's word and a struct that is padded to whole words.
    fn copy_piece(&mut self, scalar: Scalar, to: Place, from: Place) {
        let ty = self.scalar_type(if scalar.is_float() { scalar } else { Scalar::I64 });
        self.store(to, ty, |il| il.load(from, ty));
    }

    fn argument_register(&self, register: Register) -> Place {
        let offset = match self.abi().integer_arguments.iter().position(|&other| other == register) {
            Some(index) => offset_of!(IncomingCall, integers) + 8 * index,
            None => offset_of!(IncomingCall, floats) + 8 * usize::from(register.number()),
        };
        Place::At(CALL, offset as u32)
    }

    fn result_register(&self, register: Register) -> Place {
        let offset = match self.abi().integer_results.iter().position(|&other| other == register) {
            Some(index) => offset_of!(IncomingCall, integer_results) + 8 * index,
            None => offset_of!(IncomingCall, float_results) + 8 * usize::from(register.number()),
        };
        Place::At(CALL, offset as u32)
    }

    fn argument_place(&mut self, location: ArgumentLocation) -> Place {
        match location {
            ArgumentLocation::Register(register) => self.argument_register(register),
            ArgumentLocation::Stack(offset) => {
                self.load_word(Place::At(CALL, offset_of!(IncomingCall, stack) as u32));
                Place::At(self.keep_word(), offset)
            }
        }
    }

    fn pointer_argument(&mut self, classifier: &mut Classifier) -> Variable {
        let place = self.argument_place(classifier.scalar(Scalar::I64));
        self.load_word(place).keep_word()
    }

    /// Room for a struct that travels in registers, and the variable that holds its address.
    fn gathering_room(&mut self, shape: &Shape) -> Variable {
        let room = self.block_local(Block::buffer(shape.size));
        self.pointer(room.place()).keep_word()
    }

    /// Where the next argument's native value is.
    fn locate(&mut self, parameter: &Parameter, classifier: &mut Classifier) -> Result<Place> {
        if parameter.is_byref {
            return Ok(self.pointer_argument(classifier).target());
        }
        let Some(shape) = self.struct_shape(&parameter.marshaler)? else {
            return Ok(self.argument_place(classifier.scalar(parameter.marshaler.scalar().unwrap_or(Scalar::I64))));
        };
        if shape.travels_in_memory() && self.abi().target.passes_large_structs_by_address() {
            return Ok(self.pointer_argument(classifier).target());
        }
        Ok(match classifier.structure(&shape) {
            StructLocation::Stack(offset) => self.argument_place(ArgumentLocation::Stack(offset)),
            StructLocation::Pieces(pieces) => {
                let room = self.gathering_room(&shape);
                for (piece, location) in pieces {
                    let register = self.argument_place(location);
                    self.copy_piece(piece.scalar, Place::At(room, piece.offset), register);
                }
                room.target()
            }
        })
    }

    /// Takes the managed result from the stack. Whatever it comes to own is the caller's to free.
    fn answer<'m>(
        &mut self,
        result: &'m Parameter,
        shape: Option<&Shape>,
        pointer: Option<Variable>,
    ) -> Conversion<'m> {
        let managed = self.local(result.ty);
        self.set(managed);
        let Some(shape) = shape else {
            let native = self.native_local(&result.marshaler).place();
            let value = Conversion::new(self, &result.marshaler, managed.place(), native);
            self.make_native(value);
            match result.marshaler.scalar().filter(|scalar| scalar.is_float()) {
                Some(float) => self.store(self.result_register(Register::float(0)), self.scalar_type(float), |il| {
                    il.load_scalar(value)
                }),
                None => self.store_word(self.result_register(self.abi().integer_results[0]), |il| {
                    il.load_scalar(value).op(ConvI)
                }),
            };
            return value;
        };
        let room = pointer.unwrap_or_else(|| self.gathering_room(shape));
        let value = Conversion::new(self, &result.marshaler, managed.place(), room.target());
        self.make_native(value);
        if pointer.is_some() {
            self.store_word(self.result_register(self.abi().integer_results[0]), |il| il.get(room));
        }
        for (piece, register) in self.abi().result_pieces(shape) {
            self.copy_piece(piece.scalar, self.result_register(register), Place::At(room, piece.offset));
        }
        value
    }

    fn write_back(&mut self, parameter: &Parameter, value: Conversion) {
        match (parameter.is_out, parameter.is_byref, parameter.is_in) {
            (true, true, true) => self.release_native(value).make_native(value),
            (true, true, false) => self.make_native(value),
            (true, false, true) if value.marshaler.is_mutable() => self.release_contents(value).fill_native(value),
            (true, false, false) if value.marshaler.is_mutable() => self.fill_native(value),
            _ => self,
        };
    }
}
