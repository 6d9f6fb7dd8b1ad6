//! Objects and arrays: headers, bounds checks, allocation and type tests.

use cilica_abi::convention::{CELL, Register};
use cilica_abi::method_table::ELEMENT_TYPE;
use cilica_abi::object::{LENGTH, METHOD_TABLE};
use cilica_abi::thread::{Helper, Trap};
use cilica_abi::value::Scalar;
use cilica_jit_api::slot_ir::{Operand, Slot, SymbolIndex};
use cilica_jit_x64::Width::{W32, W64};
use cilica_jit_x64::{Alu, Flag, Mem};

use crate::emitter::Emitter;

const RAX: Register = Register::RAX;
const RCX: Register = Register::RCX;
const RDX: Register = Register::RDX;
const RSI: Register = Register::RSI;
const RDI: Register = Register::RDI;

pub(crate) const fn type_word(object: Register) -> Mem {
    Mem::at(object, METHOD_TABLE as i32)
}

const fn length_word(array: Register) -> Mem {
    Mem::at(array, LENGTH as i32)
}

impl Emitter<'_> {
    pub(crate) fn type_of(&mut self, to: Slot, object: Slot) {
        self.read_pointer(RAX, object);
        self.asm.mov(W64, RAX, type_word(RAX));
        self.write(to, RAX);
    }

    pub(crate) fn length(&mut self, to: Slot, array: Slot) {
        self.read_pointer(RAX, array);
        self.asm.mov(W32, RAX, length_word(RAX));
        self.write(to, RAX);
    }

    pub(crate) fn element_address(&mut self, to: Slot, array: Slot, index: Operand, first: u8, stride: u32) {
        self.read_pointer(RAX, array);
        if matches!(index, Operand::Slot(slot) if self.size(slot) == 8) {
            self.read(RCX, index, Scalar::I64);
            self.asm.mov(W32, RDX, length_word(RAX));
            self.asm.alu(Alu::Compare, W64, RCX, RDX);
        } else {
            self.read(RCX, index, Scalar::I32);
            self.asm.alu(Alu::Compare, W32, RCX, length_word(RAX));
        }
        self.trap_if(Flag::AboveOrEqual, Trap::IndexOutOfRange);
        let scale = if matches!(stride, 1 | 2 | 4 | 8) {
            stride as u8
        } else {
            self.asm.multiply_immediate(W64, RCX, RCX, stride as i32);
            1
        };
        self.asm.lea(W64, RAX, Mem::indexed(RAX, RCX, scale, first.into()));
        self.write(to, RAX);
    }

    pub(crate) fn check_array_store(&mut self, array: Slot, value: Slot) {
        self.read_pointer(RSI, value);
        self.asm.test(W64, RSI, RSI);
        let null = self.asm.skip_if(Flag::Equal);
        self.read_pointer(RDI, array);
        self.asm.mov(W64, RAX, type_word(RDI));
        self.asm.mov(W64, RAX, Mem::at(RAX, ELEMENT_TYPE as i32));
        self.call_unless_exact(RSI, RAX, Helper::CheckArrayStore);
        self.asm.land(null);
    }

    pub(crate) fn new_object(&mut self, to: Slot, ty: SymbolIndex) {
        self.bind_into(RDI, ty);
        self.asm.call_helper(Helper::NewObject);
        self.write(to, RAX);
    }

    pub(crate) fn new_array(&mut self, to: Slot, ty: SymbolIndex, length: Operand) {
        self.bind_into(RDI, ty);
        self.read(RSI, length, Scalar::I64);
        self.asm.call_helper(Helper::NewArray);
        self.write(to, RAX);
    }

    pub(crate) fn cast(&mut self, to: Slot, object: Slot, ty: SymbolIndex, throws: bool) {
        self.bind_into(RSI, ty);
        self.read_pointer(RAX, object);
        self.asm.test(W64, RAX, RAX);
        let null = self.asm.skip_if(Flag::Equal);
        if self.options.instrument {
            self.record_value(type_word(RAX));
        }
        self.asm.mov(W64, RDI, RAX);
        self.call_unless_exact(RAX, RSI, if throws { Helper::Cast } else { Helper::IsInstance });
        self.asm.land(null);
        self.write(to, RAX);
    }

    pub(crate) fn check_unbox(&mut self, object: Slot, ty: SymbolIndex) {
        self.bind_into(RSI, ty);
        self.read_pointer(RDI, object);
        self.call_unless_exact(RDI, RSI, Helper::CheckUnbox);
    }

    fn bind_into(&mut self, to: Register, symbol: SymbolIndex) {
        self.bind(symbol);
        self.asm.mov(W64, to, CELL);
    }

    fn call_unless_exact(&mut self, object: Register, ty: Register, helper: Helper) {
        self.asm.alu(Alu::Compare, W64, ty, type_word(object));
        let exact = self.asm.skip_if(Flag::Equal);
        self.asm.call_helper(helper);
        self.asm.land(exact);
    }
}
