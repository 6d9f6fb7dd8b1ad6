//! Parameters, calls and returns.

use cilica_abi::convention::{ArgumentLocation, Classifier, Convention, Register, StructLocation};
use cilica_abi::value::Shape;
use cilica_jit_machine::Width;
use cilica_jit_ssa::{CallId, Callee, Function, Op, Passed, Scalar, Value};
use smallvec::SmallVec;

use super::Selector;
use crate::backend::Backend;
use crate::machine::{Address, Base, Call, Kind, Made, Source, Target, UNROLLED_BYTES};

fn locate(classifier: &mut Classifier, passed: Passed) -> ArgumentLocation {
    let size = match passed {
        Passed::Scalar(scalar) => return classifier.scalar(scalar),
        Passed::Memory { size } => size,
    };
    match classifier.structure(&Shape { size, align: 8, pieces: SmallVec::new(), roots: SmallVec::new() }) {
        StructLocation::Stack(offset) => ArgumentLocation::Stack(offset),
        StructLocation::Pieces(_) => unreachable!("a struct without pieces travels in memory"),
    }
}

impl<A: Backend> Selector<'_, A> {
    /// No caller reports its stack arguments, so they are all read here, ahead of any safepoint.
    pub(crate) fn entry(&mut self) {
        let function = self.function;
        let mut classifier = Classifier::new(A::ABI.target, Convention::Managed);
        let mut on_stack = Vec::new();
        for (&value, &passed) in function[Function::ENTRY].parameters.iter().zip(&function.parameters) {
            match locate(&mut classifier, passed) {
                _ if self.values[value].uses == 0 => {}
                ArgumentLocation::Register(register) => {
                    self.values[value].dirty = function.ty(value) == Scalar::I32;
                    self.define_fixed(value, register);
                }
                ArgumentLocation::Stack(offset) => on_stack.push((value, passed, offset)),
            }
        }
        self.finish(Kind::Entry);
        self.machine.incoming_bytes = classifier.stack_bytes();
        for (value, passed, offset) in on_stack {
            self.current = value;
            let (address, to) = (Address::new(Base::IncomingArguments, offset as i32), self.result());
            self.finish(match passed {
                Passed::Scalar(scalar) => Kind::Move { scalar, to, from: Source::Memory(address) },
                Passed::Memory { .. } => Kind::LoadAddress { width: Width::W64, to, address },
            });
        }
    }

    pub(crate) fn call(&mut self, id: CallId, tail: bool) {
        let function = self.function;
        let call = &function.calls[id];
        let args = &function[self.current].args;
        let arguments = &args[args.len() - call.arguments.len()..];
        let mut classifier = Classifier::new(
            A::ABI.target,
            if matches!(call.callee, Callee::Native { .. }) { Convention::Native } else { Convention::Managed },
        );
        let mut in_registers = SmallVec::<[_; 8]>::new();
        for (&value, &passed) in arguments.iter().zip(&call.arguments) {
            match locate(&mut classifier, passed) {
                ArgumentLocation::Register(register) => in_registers.push((value, register)),
                ArgumentLocation::Stack(offset) => self.pass_on_stack(value, passed, offset as i32),
            }
        }
        let stack_bytes = classifier.stack_bytes();
        let record_bytes =
            if call.callee == (Callee::Native { transition: true }) { A::ABI.target.exit_record_bytes() } else { 0 };
        self.machine.outgoing_bytes = self.machine.outgoing_bytes.max(stack_bytes + record_bytes);

        let mut made = SmallVec::new();
        for (value, register) in in_registers {
            match function[value].op {
                Op::Const(bits) => made.push((register, Made::Constant(function.ty(value), bits))),
                op if op.floats() => made.push((register, Made::Address(self.address(value, 0)))),
                _ => drop(self.read_fixed(value, register)),
            }
        }
        let target = match call.callee {
            Callee::Helper(helper) => Target::Helper(helper),
            Callee::Native { transition } => Target::Native {
                address: self.source(args[0]),
                float_arguments: classifier.float_registers_used(),
                transition,
            },
            Callee::Cell if !tail && self.is_own_cell(args[0]) => Target::Itself,
            Callee::Cell => Target::Cell(self.source(args[0])),
        };
        let passes_long_vectors =
            call.arguments.iter().any(|it| matches!(it, Passed::Scalar(ty) if ty.is_long_vector()));
        let index = self.machine.calls.len() as u32;
        self.machine.calls.push(Call { target, made, stack_bytes, passes_long_vectors });
        if tail {
            return self.finish(Kind::TailCall(index));
        }
        self.clobbers = A::REGISTERS.clobbered_by_calls();
        let registers: SmallVec<[_; 4]> = A::ABI.result_registers(call.results.iter().copied()).collect();
        for &value in self.following {
            let Op::Result(number) = function[value].op else { break };
            self.values[value].dirty = function.ty(value) == Scalar::I32;
            self.define_fixed(value, registers[usize::from(number)]);
        }
        self.finish_safepoint(Kind::Call(index), true);
    }

    pub(crate) fn pure_call(&mut self, address: u64, args: &[Value]) {
        for (number, &value) in (0..).zip(args) {
            self.read_fixed(value, Register::float(number));
        }
        let (address, float_arguments) = (Source::Constant(address as i64), args.len() as u8);
        let target = Target::Native { address, float_arguments, transition: false };
        self.machine.calls.push(Call { target, made: SmallVec::new(), stack_bytes: 0, passes_long_vectors: false });
        self.clobbers = A::REGISTERS.clobbered_by_calls();
        self.define_fixed(self.current, Register::float(0));
        self.finish(Kind::Call(self.machine.calls.len() as u32 - 1));
    }

    fn is_own_cell(&self, cell: Value) -> bool {
        let address = self.function.as_constant(cell).map(|address| address as u64);
        self.may_call_itself && address.is_some() && address == self.function.own_cell
    }

    fn pass_on_stack(&mut self, value: Value, passed: Passed, offset: i32) {
        let mut to = Address::new(Base::OutgoingArguments, offset);
        let kind = match passed {
            Passed::Scalar(scalar) => Kind::Store { scalar, address: to, value: self.constant_or_register(value) },
            Passed::Memory { size } => {
                if size > UNROLLED_BYTES {
                    let address = to;
                    let start =
                        self.temporary(Scalar::I64, |_, to| Kind::LoadAddress { width: Width::W64, to, address });
                    to = Address::new(Base::Operand(self.read_register(start)), 0);
                }
                Kind::Copy { to, from: self.block_address(value, size), size }
            }
        };
        self.finish(kind);
    }

    pub(crate) fn return_values(&mut self, values: &[Value]) {
        let (function, abi) = (self.function, A::ABI);
        let registers = abi.result_registers(values.iter().map(|&value| function.ty(value)));
        for (&value, register) in values.iter().zip(registers) {
            self.read_fixed(value, register);
        }
        self.finish(Kind::Return {
            long_vectors: values.iter().any(|&value| self.function.ty(value).is_long_vector()),
        });
    }
}
