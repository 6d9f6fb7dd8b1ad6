//! Objects and arrays: headers, bounds checks, allocation and type tests.

use cilica_abi::convention::Register;
use cilica_abi::method_table::ELEMENT_TYPE;
use cilica_abi::object::{LENGTH, METHOD_TABLE};
use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Condition, Operand, Slot, SymbolIndex};
use cilica_jit_machine::Mem;
use cilica_jit_machine::Width::{W32, W64};

use crate::backend::Backend;
use crate::emitter::Emitter;

pub(crate) const fn type_word(object: Register) -> Mem {
    Mem::at(object, METHOD_TABLE as i32)
}

const fn length_word(array: Register) -> Mem {
    Mem::at(array, LENGTH as i32)
}

impl<A: Backend> Emitter<'_, A> {
    pub(crate) fn type_of(&mut self, to: Slot, object: Slot) {
        self.read_pointer(A::SPARE, object);
        self.asm.load_word(A::SPARE, type_word(A::SPARE));
        self.write(to, A::SPARE);
    }

    pub(crate) fn length(&mut self, to: Slot, array: Slot) {
        self.read_pointer(A::SPARE, array);
        self.asm.load_scalar(Scalar::I32, A::SPARE, length_word(A::SPARE));
        self.write(to, A::SPARE);
    }

    pub(crate) fn element_address(&mut self, to: Slot, array: Slot, index: Operand, first: u8, stride: u32) {
        self.read_pointer(A::SPARE, array);
        let is_outside = if matches!(index, Operand::Slot(slot) if self.size(slot) == 8) {
            self.read(A::INDEX, index, Scalar::I64);
            self.asm.load_scalar(Scalar::I32, A::THIRD, length_word(A::SPARE));
            self.asm.compare(Condition::AboveOrEqual, W64, A::INDEX, A::THIRD)
        } else {
            self.read(A::INDEX, index, Scalar::I32);
            self.asm.compare(Condition::AboveOrEqual, W32, A::INDEX, length_word(A::SPARE))
        };
        self.trap_if(is_outside, Trap::IndexOutOfRange);
        let scale = if matches!(stride, 1 | 2 | 4 | 8) {
            stride as u8
        } else {
            self.asm.multiply_by(W64, A::INDEX, A::INDEX, stride as i32);
            1
        };
        self.asm.lea(W64, A::SPARE, Mem::indexed(A::SPARE, A::INDEX, scale, first.into()));
        self.write(to, A::SPARE);
    }

    pub(crate) fn check_array_store(&mut self, array: Slot, value: Slot) {
        self.read_pointer(A::SECOND, value);
        let is_null = self.asm.test_null(A::SECOND);
        let null = self.asm.skip_if(is_null);
        self.read_pointer(A::FIRST, array);
        self.asm.load_word(A::SPARE, type_word(A::FIRST));
        self.asm.load_word(A::SPARE, Mem::at(A::SPARE, ELEMENT_TYPE as i32));
        self.call_unless_exact(A::SECOND, A::SPARE, Helper::CheckArrayStore);
        self.asm.land(null);
    }

    pub(crate) fn new_object(&mut self, to: Slot, ty: SymbolIndex) {
        self.bind_into(A::FIRST, ty);
        self.asm.call_helper(Helper::NewObject);
        self.write(to, A::RESULT);
    }

    pub(crate) fn new_array(&mut self, to: Slot, ty: SymbolIndex, length: Operand) {
        self.bind_into(A::FIRST, ty);
        self.read(A::SECOND, length, Scalar::I64);
        self.asm.call_helper(Helper::NewArray);
        self.write(to, A::RESULT);
    }

    pub(crate) fn cast(&mut self, to: Slot, object: Slot, ty: SymbolIndex, throws: bool) {
        self.bind_into(A::SECOND, ty);
        self.read_pointer(A::RESULT, object);
        let is_null = self.asm.test_null(A::RESULT);
        let null = self.asm.skip_if(is_null);
        if self.options.instrument {
            self.record_value(type_word(A::RESULT));
        }
        self.asm.load_word(A::FIRST, A::RESULT);
        self.call_unless_exact(A::RESULT, A::SECOND, if throws { Helper::Cast } else { Helper::IsInstance });
        self.asm.land(null);
        self.write(to, A::RESULT);
    }

    pub(crate) fn check_unbox(&mut self, object: Slot, ty: SymbolIndex) {
        self.bind_into(A::SECOND, ty);
        self.read_pointer(A::FIRST, object);
        self.call_unless_exact(A::FIRST, A::SECOND, Helper::CheckUnbox);
    }

    fn bind_into(&mut self, to: Register, symbol: SymbolIndex) {
        self.bind(symbol);
        self.asm.load_word(to, A::CELL);
    }

    fn call_unless_exact(&mut self, object: Register, ty: Register, helper: Helper) {
        let is_exact = self.asm.compare(Condition::Equal, W64, ty, type_word(object));
        let exact = self.asm.skip_if(is_exact);
        self.asm.call_helper(helper);
        self.asm.land(exact);
    }
}
