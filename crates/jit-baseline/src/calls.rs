//! Both sides of a call: arguments, parameters and results.

use cilica_abi::convention::{ArgumentLocation, Classifier, Convention, INCOMING_ARGUMENTS, Register, StructLocation};
use cilica_abi::thread::Stub;
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Argument, Body, Callee, List, Operand, ShapeIndex, Slot, Ty};
use cilica_jit_machine::Mem;

use crate::backend::Backend;
use crate::emitter::Emitter;
use crate::objects::type_word;

/// Also the call's result pointer if that has a register of its own, and its other arguments.
fn classify(body: &Body, callee: Callee, arguments: List) -> (Classifier, Option<(Operand, Register)>, &[Argument]) {
    let arguments = &body.arguments[arguments.range()];
    let Callee::Native { result, .. } = callee else {
        return (Classifier::new(body.target, Convention::Managed), None, arguments);
    };
    let register = body.target.abi().result_pointer;
    let register = register.filter(|_| result.is_some_and(|shape| body.shape(shape).travels_in_memory()));
    let pointer = register.map(|register| (arguments[0].value, register));
    (Classifier::new(body.target, Convention::Native), pointer, &arguments[usize::from(pointer.is_some())..])
}

/// The space that a call's stack arguments take, and above them its exit record if it has one.
pub(crate) fn stack_bytes(body: &Body, callee: Callee, arguments: List) -> u32 {
    let (mut classifier, _, arguments) = classify(body, callee, arguments);
    for argument in arguments {
        match argument.ty {
            Ty::Scalar(scalar) => _ = classifier.scalar(scalar),
            Ty::Struct(shape) => _ = classifier.structure(body.shape(shape)),
        }
    }
    let has_record = matches!(callee, Callee::Native { transition: true, .. });
    classifier.stack_bytes() + if has_record { body.target.exit_record_bytes() } else { 0 }
}

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn call(&mut self, to: Option<Slot>, callee: Callee, arguments: List) {
        if self.options.instrument {
            self.profile_target(callee, arguments);
        }
        let classifier = self.prepare_call(callee, arguments);
        let mut native_shape = None;
        if let Callee::Native { transition, result, .. } = callee {
            native_shape = result;
            self.asm.count_float_arguments(classifier.float_registers_used());
            if transition {
                let record = A::stack(classifier.stack_bytes());
                let returned = self.asm.call_native(record, A::ABI.callee_saved);
                self.asm.bind(returned);
                self.note_return();
                self.asm.return_from_native(record, A::ABI.callee_saved);
            } else {
                self.asm.call_function();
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
        self.asm.mov_immediate(A::SCRATCH, classifier.stack_bytes().into());
        self.asm.mov_immediate(A::SPARE, self.incoming_bytes.into());
        self.asm.jump_to_stub(Stub::TailCall);
    }

    fn incoming(offset: u32) -> Mem {
        A::frame(INCOMING_ARGUMENTS + offset as i32)
    }

    fn note_return(&mut self) {
        self.call_returns.push((self.current, self.asm.offset()));
    }

    fn profile_target(&mut self, callee: Callee, arguments: List) {
        let value = match callee {
            Callee::Virtual { .. } | Callee::Dispatch(_) => {
                self.read(A::SPARE, self.body.arguments[arguments.start as usize].value, Scalar::Ref);
                type_word(A::SPARE)
            }
            Callee::Indirect(cell) => self.slot(cell),
            Callee::Direct(_) | Callee::Helper(_) | Callee::Native { .. } => return,
        };
        self.record_value(value);
    }

    /// Puts the cell or native address in the cell register, and the arguments in their places.
    fn prepare_call(&mut self, callee: Callee, arguments: List) -> Classifier {
        let (mut classifier, result_pointer, arguments) = classify(self.body, callee, arguments);
        match callee {
            Callee::Direct(symbol) | Callee::Dispatch(symbol) => self.bind(symbol),
            Callee::Virtual { table_offset, .. } => {
                self.read(A::SPARE, arguments[0].value, Scalar::Ref);
                self.asm.load_word(A::SPARE, type_word(A::SPARE));
                self.asm.load_word(A::CELL, Mem::at(A::SPARE, table_offset as i32));
            }
            Callee::Indirect(address) | Callee::Native { address, .. } => self.read_pointer(A::CELL, address),
            Callee::Helper(helper) => self.asm.load_word(A::CELL, A::thread(helper.offset())),
        }
        if let Some((pointer, register)) = result_pointer {
            self.read(register, pointer, Scalar::I64);
        }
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
                    self.write_struct(A::stack(offset), value, self.body.shape(shape).size)
                }
                StructLocation::Pieces(pieces) => {
                    let place = self.struct_operand(value);
                    for (piece, location) in pieces {
                        let field = place.offset(piece.offset as i32);
                        if let (true, ArgumentLocation::Stack(offset)) = (piece.scalar.is_vector(), location) {
                            self.asm.load_scalar(piece.scalar, A::FLOAT_SCRATCH, field);
                            self.asm.store_scalar(piece.scalar, A::stack(offset), A::FLOAT_SCRATCH);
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
                load(self, A::SPARE);
                self.asm.store_word(A::stack(offset), A::SPARE);
            }
        }
    }

    fn struct_operand(&mut self, value: Operand) -> Mem {
        let Operand::Slot(slot) = value else { panic!("operation {} has a struct constant", self.current.0) };
        self.slot(slot)
    }

    fn receive_result(&mut self, to: Slot, native_shape: Option<ShapeIndex>) {
        match self.body.slot_type(to) {
            Ty::Scalar(scalar) => self.write(to, A::ABI.result_register(scalar)),
            Ty::Struct(shape) => {
                let place = self.slot(to);
                for (piece, register) in A::ABI.result_pieces(self.body.shape(native_shape.unwrap_or(shape))) {
                    self.asm.store_scalar(piece.scalar, place.offset(piece.offset as i32), register);
                }
            }
        }
    }

    /// Copies a parameter to the slot's own storage. Keeps the cell register and the argument registers.
    pub(crate) fn receive_parameter(&mut self, classifier: &mut Classifier, parameter: Slot) {
        let place = A::frame(self.frame.slots[parameter.index()].offset);
        match self.body.slot_type(parameter) {
            Ty::Scalar(scalar) => self.receive_scalar(scalar, place, classifier.scalar(scalar)),
            Ty::Struct(shape) => match classifier.structure(self.body.shape(shape)) {
                StructLocation::Stack(offset) => self.copy(place, Self::incoming(offset), self.size(parameter)),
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
                let spare = if scalar.is_vector() { A::FLOAT_SCRATCH } else { A::SPARE };
                self.asm.load_scalar(scalar, spare, Self::incoming(offset));
                spare
            }
        };
        self.asm.store_scalar(scalar, to, register);
    }

    pub(crate) fn return_value(&mut self, result: Option<(Operand, Ty)>) {
        match result {
            None => {}
            Some((value, Ty::Scalar(scalar))) => self.read(A::ABI.result_register(scalar), value, scalar),
            Some((value, Ty::Struct(shape))) => {
                let place = self.struct_operand(value);
                for (piece, register) in A::ABI.result_pieces(self.body.shape(shape)) {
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
