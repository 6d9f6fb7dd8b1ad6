//! Both sides of a call: arguments, parameters and results.

use cilica_abi::convention::CALLEE_SAVED;
use cilica_abi::convention::{
    ArgumentLocation, CELL, Classifier, Convention, INCOMING_ARGUMENTS, Register, SCRATCH, StructLocation,
    result_register, result_registers,
};
use cilica_abi::thread::{ExitRecord, Stub};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Argument, Body, Callee, List, Operand, ShapeIndex, Slot, Ty};
use cilica_jit_x64::Mem;
use cilica_jit_x64::Width::W64;

use crate::emitter::Emitter;
use crate::objects::type_word;

/// Carries no argument.
const SPARE_VECTOR: Register = Register::xmm(15);
const RAX: Register = Register::RAX;

fn classifier(callee: Callee) -> Classifier {
    Classifier::new(if matches!(callee, Callee::Native { .. }) { Convention::Native } else { Convention::Managed })
}

fn outgoing(offset: u32) -> Mem {
    Mem::at(Register::RSP, offset as i32)
}

fn incoming(offset: u32) -> Mem {
    Mem::frame(INCOMING_ARGUMENTS + offset as i32)
}

/// The space that a call's stack arguments take, and above them its exit record if it has one.
pub(crate) fn stack_bytes(body: &Body, callee: Callee, arguments: List) -> u32 {
    let mut classifier = classifier(callee);
    for argument in &body.arguments[arguments.range()] {
        match argument.ty {
            Ty::Scalar(scalar) => _ = classifier.scalar(scalar),
            Ty::Struct(shape) => _ = classifier.structure(body.shape(shape)),
        }
    }
    let has_record = matches!(callee, Callee::Native { transition: true, .. });
    classifier.stack_bytes() + if has_record { size_of::<ExitRecord>() as u32 } else { 0 }
}

impl Emitter<'_> {
    pub(crate) fn call(&mut self, to: Option<Slot>, callee: Callee, arguments: List) {
        if self.options.instrument {
            self.profile_target(callee, arguments);
        }
        let classifier = self.prepare_call(callee, arguments);
        let mut native_shape = None;
        if let Callee::Native { transition, result, .. } = callee {
            native_shape = result;
            self.asm.mov_immediate(RAX, classifier.float_registers_used().into());
            if transition {
                let record = outgoing(classifier.stack_bytes());
                let returned = self.asm.call_native(record, &CALLEE_SAVED);
                self.asm.bind(returned);
                self.note_return();
                self.asm.return_from_native(record, &CALLEE_SAVED);
            } else {
                self.asm.call(CELL);
                self.note_return();
            }
        } else {
            self.asm.call_cell();
            self.note_return();
        }
        if let Some(to) = to {
            self.receive_result(to, native_shape);
        }
    }

    pub(crate) fn tail_call(&mut self, callee: Callee, arguments: List) {
        let classifier = self.prepare_call(callee, arguments);
        self.asm.mov_immediate(SCRATCH, classifier.stack_bytes().into());
        self.asm.mov_immediate(RAX, self.incoming_bytes.into());
        self.asm.jump_to(Mem::thread(Stub::TailCall.offset()));
    }

    fn note_return(&mut self) {
        self.call_returns.push((self.current, self.asm.offset()));
    }

    fn profile_target(&mut self, callee: Callee, arguments: List) {
        let value = match callee {
            Callee::Virtual { .. } | Callee::Dispatch(_) => {
                self.read(RAX, self.body.arguments[arguments.start as usize].value, Scalar::Ref);
                type_word(RAX)
            }
            Callee::Indirect(cell) => self.slot(cell),
            Callee::Direct(_) | Callee::Helper(_) | Callee::Native { .. } => return,
        };
        self.record_value(value);
    }

    /// Puts the cell or native address in `r10`, and the arguments in their places.
    fn prepare_call(&mut self, callee: Callee, arguments: List) -> Classifier {
        let arguments = &self.body.arguments[arguments.range()];
        match callee {
            Callee::Direct(symbol) | Callee::Dispatch(symbol) => self.bind(symbol),
            Callee::Virtual { table_offset, .. } => {
                self.read(RAX, arguments[0].value, Scalar::Ref);
                self.asm.mov(W64, RAX, type_word(RAX));
                self.asm.mov(W64, CELL, Mem::at(RAX, table_offset as i32));
            }
            Callee::Indirect(address) | Callee::Native { address, .. } => self.read_pointer(CELL, address),
            Callee::Helper(helper) => self.asm.mov(W64, CELL, Mem::thread(helper.offset())),
        }
        let mut classifier = classifier(callee);
        for &argument in arguments {
            self.pass(&mut classifier, argument);
        }
        classifier
    }

    fn pass(&mut self, classifier: &mut Classifier, Argument { value, ty }: Argument) {
        match ty {
            Ty::Scalar(scalar) => {
                self.pass_scalar(classifier.scalar(scalar), |emitter, to| emitter.read(to, value, scalar));
            }
            Ty::Struct(shape) => match classifier.structure(self.body.shape(shape)) {
                StructLocation::Stack(offset) => {
                    self.write_struct(outgoing(offset), value, self.body.shape(shape).size)
                }
                StructLocation::Pieces(pieces) => {
                    let place = self.struct_operand(value);
                    for (piece, location) in pieces {
                        let field = place.offset(piece.offset as i32);
                        if let (true, ArgumentLocation::Stack(offset)) = (piece.scalar.is_vector(), location) {
                            self.asm.load_scalar(piece.scalar, SPARE_VECTOR, field);
                            self.asm.store_scalar(piece.scalar, outgoing(offset), SPARE_VECTOR);
                            continue;
                        }
                        self.pass_scalar(location, |emitter, to| emitter.asm.load_scalar(piece.scalar, to, field));
                    }
                }
            },
        }
    }

    fn pass_scalar(&mut self, location: ArgumentLocation, load: impl Fn(&mut Self, Register)) {
        match location {
            ArgumentLocation::Register(register) => load(self, register),
            ArgumentLocation::Stack(offset) => {
                load(self, RAX);
                self.asm.store(W64, outgoing(offset), RAX);
            }
        }
    }

    fn struct_operand(&mut self, value: Operand) -> Mem {
        let Operand::Slot(slot) = value else { panic!("operation {} has a struct constant", self.current.0) };
        self.slot(slot)
    }

    fn receive_result(&mut self, to: Slot, native_shape: Option<ShapeIndex>) {
        match self.body.slot_type(to) {
            Ty::Scalar(scalar) => self.write(to, result_register(scalar)),
            Ty::Struct(shape) => {
                let place = self.slot(to);
                for (piece, register) in result_registers(self.body.shape(native_shape.unwrap_or(shape))) {
                    self.asm.store_scalar(piece.scalar, place.offset(piece.offset as i32), register);
                }
            }
        }
    }

    /// Copies a parameter to the slot's own storage. Keeps `r10` and the argument registers.
    pub(crate) fn receive_parameter(&mut self, classifier: &mut Classifier, parameter: Slot) {
        let place = Mem::frame(self.frame.slots[parameter.index()].offset);
        match self.body.slot_type(parameter) {
            Ty::Scalar(scalar) => self.receive_scalar(scalar, place, classifier.scalar(scalar)),
            Ty::Struct(shape) => match classifier.structure(self.body.shape(shape)) {
                StructLocation::Stack(offset) => self.copy(place, incoming(offset), self.size(parameter)),
                StructLocation::Pieces(pieces) => {
                    for (piece, location) in pieces {
                        self.receive_scalar(piece.scalar, place.offset(piece.offset as i32), location);
                    }
                }
            },
        }
    }

    fn receive_scalar(&mut self, scalar: Scalar, to: Mem, from: ArgumentLocation) {
        let register = match from {
            ArgumentLocation::Register(register) => register,
            ArgumentLocation::Stack(offset) => {
                let spare = if scalar.is_vector() { SPARE_VECTOR } else { RAX };
                self.asm.load_scalar(scalar, spare, incoming(offset));
                spare
            }
        };
        self.asm.store_scalar(scalar, to, register);
    }

    pub(crate) fn return_value(&mut self, result: Option<(Operand, Ty)>) {
        match result {
            None => {}
            Some((value, Ty::Scalar(scalar))) => self.read(result_register(scalar), value, scalar),
            Some((value, Ty::Struct(shape))) => {
                let place = self.struct_operand(value);
                for (piece, register) in result_registers(self.body.shape(shape)) {
                    self.asm.load_scalar(piece.scalar, register, place.offset(piece.offset as i32));
                }
            }
        }
        self.asm.leave();
        self.asm.ret();
    }

    pub(crate) fn end_filter(&mut self, verdict: Operand) {
        self.return_value(Some((verdict, Ty::Scalar(Scalar::I32))));
    }
}
