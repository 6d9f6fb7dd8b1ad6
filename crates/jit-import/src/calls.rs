//! Calls of every kind.

use cilica_abi::object::{DELEGATE_CELL, DELEGATE_INVOCATION_COUNT, DELEGATE_OPEN_CELL, DELEGATE_TARGET, FIRST_FIELD};
use cilica_abi::thread::Helper;
use cilica_abi::value::Scalar;
use cilica_jit_api::facts::*;
use cilica_jit_api::slot_ir::{Argument, Callee, Condition, List, Op, Operand, Slot, Ty};
use cilica_jit_api::{MethodId, Symbol};
use cilica_metadata::Opcode;

use crate::importer::{BYREF, I64, Importer, REF, Result, resolved};
use crate::stack::{Entry, Value};

impl Importer<'_> {
    /// `call` and `callvirt`.
    pub fn call(&mut self, token: u32, is_virtual: bool) -> Result<()> {
        let method = self.method_token(token)?;
        if is_virtual && !method.signature.has_this {
            return self.invalid("`callvirt` names a static method");
        }
        match self.prefixes.constrained {
            Some(constraint) => self.call_constrained(self.type_token(constraint)?, &method, is_virtual),
            None => self.call_method(&method, is_virtual),
        }
    }

    pub fn call_method(&mut self, method: &MethodFacts, is_virtual: bool) -> Result<()> {
        let receiver = self.top(method.signature.parameters.len())?;
        if is_virtual
            && method.signature.parameters[0] == Storage::Scalar(Scalar::Byref)
            && self.stack[receiver].ty == REF
        {
            // A value type's own method, called on its box.
            self.check_receiver(receiver)?;
            let object = self.operand(self.stack[receiver])?;
            self.stack[receiver] =
                Entry::slot(BYREF, self.add_bytes(BYREF, object, Operand::Const(FIRST_FIELD as i32)));
        }
        if let Some(intrinsic) = method.intrinsic
            && self.expand(intrinsic, method, is_virtual)?
        {
            return Ok(());
        }
        if is_virtual && method.overridable {
            return self.call_virtual(method, resolved(self.facts.virtual_call(method.id))?);
        }
        if is_virtual {
            self.check_receiver(receiver)?;
        }
        let callee = self.direct(method.id);
        self.emit_call(callee, &method.signature)
    }

    pub fn direct(&mut self, method: MethodId) -> Callee {
        Callee::Direct(self.symbol(Symbol::Method(method)))
    }

    pub fn check_receiver(&mut self, position: usize) -> Result<()> {
        let receiver = self.stack[position];
        if !receiver.is_never_null() {
            let pointer = self.pointer(receiver)?;
            self.stack[position] = Entry::slot(self.body.slot_type(pointer), pointer);
            self.emit(Op::NullCheck { pointer });
        }
        Ok(())
    }

    fn call_virtual(&mut self, method: &MethodFacts, route: VirtualCall) -> Result<()> {
        let symbol = self.symbol(Symbol::Dispatch(method.id));
        let callee = match route {
            VirtualCall::Table(table_offset) => Callee::Virtual { method: symbol, table_offset },
            VirtualCall::Dispatch => {
                self.check_receiver(self.top(method.signature.parameters.len())?)?;
                Callee::Dispatch(symbol)
            }
        };
        self.emit_call(callee, &method.signature)
    }

    /// III.2.1.
    fn call_constrained(&mut self, ty: TypeFacts, method: &MethodFacts, is_virtual: bool) -> Result<()> {
        let signature = &method.signature;
        let receiver = self.top(signature.parameters.len())?;
        let route = if signature.has_this && !ty.category.is_value_type() {
            ConstrainedCall::Boxed
        } else {
            resolved(self.facts.constrained_call(ty.id, method.id))?
        };
        match route {
            ConstrainedCall::Direct(target) => self.call_method(&target, false),
            ConstrainedCall::PerInstantiation => {
                let callee = Callee::Direct(self.symbol(Symbol::Constrained(ty.id, method.id)));
                self.emit_call(callee, &with_receiver(signature, Scalar::Byref))
            }
            ConstrainedCall::Boxed => {
                self.stack.push(self.stack[receiver]);
                let content = self.ty(ty.storage)?;
                self.load_indirect(content)?;
                self.box_value(ty)?;
                self.stack[receiver] = self.pop()?;
                self.call_method(method, is_virtual)
            }
        }
    }

    /// `calli`.
    pub fn call_indirect(&mut self, token: u32) -> Result<()> {
        let site = resolved(self.facts.signature_token(self.definition.method.id, token))?;
        let target = self.pop()?;
        let callee = match (site.convention, target.value) {
            (CallConvention::Managed, Value::Symbol(Symbol::Method(method))) => self.direct(method),
            (CallConvention::Managed, _) => Callee::Indirect(self.slot_as(target, I64)?),
            (CallConvention::Marshalled(stub), _) => {
                let (mut signature, callee) = (site.signature, self.direct(stub));
                signature.parameters.push(Storage::Scalar(Scalar::I64));
                self.stack.push(target);
                return self.emit_call(callee, &signature);
            }
            (CallConvention::Native { transition }, _) => {
                let address = self.slot_as(target, I64)?;
                return self.call_native(address, transition, &site.signature);
            }
        };
        // The signature does not say whether `this` is an object or points at a struct.
        let receiver = self.stack.get(self.top(site.signature.parameters.len())?).map(|entry| entry.ty);
        let receiver = if receiver == Some(REF) { Scalar::Ref } else { Scalar::Byref };
        self.emit_call(callee, &with_receiver(&site.signature, receiver))
    }

    pub fn invoke_delegate(&mut self, signature: &Signature) -> Result<()> {
        let receiver = self.top(signature.parameters.len())?;
        let delegate = self.slot_as(self.stack[receiver], REF)?;
        let cell = self.load_field(I64, delegate, DELEGATE_CELL);
        self.stack[receiver] = Entry::slot(REF, self.load_field(REF, delegate, DELEGATE_TARGET));
        let arguments = self.pop_arguments(&signature.parameters)?;
        if self.replaces_frame(signature) {
            self.tail_call_delegate(delegate, cell, arguments);
            return Ok(());
        }
        self.finish_call(Callee::Indirect(cell), arguments, signature)
    }

    /// Passes over an open delegate's thunk, whose frame would stay on the stack.
    fn tail_call_delegate(&mut self, delegate: Slot, cell: Slot, arguments: List) {
        let arguments = self.with_result_pointer(arguments);
        let open_cell = self.load_field(I64, delegate, DELEGATE_OPEN_CELL);
        let is_closed = self.skip_if(Condition::Equal, Scalar::I64, Operand::Slot(open_cell), Operand::Const(0));
        let count = Operand::Slot(self.load_field(I64, delegate, DELEGATE_INVOCATION_COUNT));
        let is_multicast = self.skip_if(Condition::NotEqual, Scalar::I64, count, Operand::Const(0));
        let without_target = List { start: arguments.start + 1, len: arguments.len - 1 };
        self.emit(Op::TailCall { callee: Callee::Indirect(open_cell), arguments: without_target });
        self.place_label(is_closed);
        self.place_label(is_multicast);
        self.end_block(Op::TailCall { callee: Callee::Indirect(cell), arguments });
    }

    /// `jmp`.
    pub fn jump_to_method(&mut self, token: u32) -> Result<()> {
        let method = self.method_token(token)?;
        if !self.stack.is_empty() || self.is_within_clause() || self.lock.is_some() {
            return self.invalid("`jmp` needs an empty stack, outside try blocks, handlers and locks");
        }
        if method.signature != self.definition.method.signature {
            return self.invalid("the target of `jmp` has another signature");
        }
        self.push_parameters();
        let (callee, arguments) = (self.direct(method.id), self.pop_arguments(&method.signature.parameters)?);
        self.tail_call(callee, arguments);
        Ok(())
    }

    fn with_result_pointer(&mut self, mut arguments: List) -> List {
        if let Some(pointer) = self.result_pointer {
            self.append_argument(&mut arguments, BYREF, Operand::Slot(pointer));
        }
        arguments
    }

    fn tail_call(&mut self, callee: Callee, arguments: List) {
        let arguments = self.with_result_pointer(arguments);
        self.end_block(Op::TailCall { callee, arguments });
    }

    /// Whether `tail.` can be honoured, once the arguments are off the stack.
    fn replaces_frame(&self, signature: &Signature) -> bool {
        self.prefixes.tail
            && self.stack.is_empty()
            && self.lock.is_none()
            && !self.allocates_on_stack
            && signature.result == self.definition.method.signature.result
            && self.decode(self.next).is_ok_and(|next| next.opcode == Opcode::Ret)
            && !self.is_within_clause()
    }

    /// The list is the last in the body, so it can still grow.
    fn pop_arguments(&mut self, parameters: &[Storage]) -> Result<List> {
        let first = self.top(parameters.len())?;
        // Computing an argument may itself be a call, with a list of its own.
        let mut arguments = smallvec::SmallVec::<[Argument; 8]>::new();
        for (position, &parameter) in (first..).zip(parameters) {
            let ty = self.ty(parameter)?;
            arguments.push(Argument { value: self.operand_as(self.stack[position], ty)?, ty });
        }
        self.discard(parameters.len())?;
        self.spill_addressed()?;
        let start = self.body.arguments.len() as u32;
        self.body.arguments.extend_from_slice(&arguments);
        Ok(List { start, len: arguments.len() as u32 })
    }

    fn append_argument(&mut self, list: &mut List, ty: Ty, value: Operand) {
        self.body.arguments.push(Argument { value, ty });
        list.len += 1;
    }

    /// Takes the arguments from the stack and leaves the result there.
    pub fn emit_call(&mut self, callee: Callee, signature: &Signature) -> Result<()> {
        let arguments = self.pop_arguments(&signature.parameters)?;
        if self.replaces_frame(signature) {
            self.tail_call(callee, arguments);
            return Ok(());
        }
        self.finish_call(callee, arguments, signature)
    }

    fn finish_call(&mut self, callee: Callee, mut arguments: List, signature: &Signature) -> Result<()> {
        match signature.result.map(|storage| self.ty(storage)).transpose()? {
            None => self.emit(Op::Call { to: None, callee, arguments }),
            Some(ty) if self.travels_in_memory(ty) => {
                let pointer = self.push_result_buffer(ty);
                self.append_argument(&mut arguments, BYREF, pointer);
                self.emit(Op::Call { to: None, callee, arguments });
            }
            Some(ty) => self.push_op(ty, |to| Op::Call { to: Some(to), callee, arguments }),
        }
        Ok(())
    }

    /// Returns its address.
    fn push_result_buffer(&mut self, ty: Ty) -> Operand {
        let buffer = self.new_slot(ty);
        self.push_slot(buffer);
        Operand::Slot(self.address_of(BYREF, buffer, 0))
    }

    fn native_type(&mut self, storage: Storage) -> Result<Ty> {
        match storage {
            Storage::Scalar(scalar) => Ok(Ty::Scalar(scalar)),
            Storage::Struct(ty) => Ok(Ty::Struct(self.intern_shape(resolved(self.facts.native_shape(ty))?))),
        }
    }

    fn call_native(&mut self, address: Slot, transition: bool, signature: &Signature) -> Result<()> {
        let first = self.top(signature.parameters.len())?;
        for (position, &parameter) in (first..).zip(&signature.parameters) {
            // C compilers rely on the caller to extend small integers.
            if let Storage::Scalar(small) = parameter
                && small.is_small()
            {
                let value = self.coerce(self.stack[position], Ty::Scalar(small))?;
                self.stack[position] = self.narrow(value, small)?;
            }
        }
        let mut arguments = self.pop_arguments(&signature.parameters)?;
        for (index, &parameter) in arguments.range().zip(&signature.parameters) {
            let (ty, value) = (crate::emit::widened(self.native_type(parameter)?), self.body.arguments[index].value);
            self.body.arguments[index] = match value {
                Operand::Slot(slot)
                    if self.travels_in_memory(ty) && self.body.target.passes_large_structs_by_address() =>
                {
                    let copy = self.new_slot(self.body.slot_type(slot));
                    self.emit(Op::Move { to: copy, from: value });
                    Argument { value: Operand::Slot(self.address_of(I64, copy, 0)), ty: I64 }
                }
                _ => Argument { value, ty },
            };
        }
        let callee = |result| Callee::Native { address, transition, result };
        let Some(storage) = signature.result else {
            self.emit(Op::Call { to: None, callee: callee(None), arguments });
            return Ok(());
        };
        let (ty, native) = (self.ty(storage)?, self.native_type(storage)?);
        let result = if let Ty::Struct(shape) = native { Some(shape) } else { None };
        if self.travels_in_memory(native) {
            let pointer = self.push_result_buffer(ty);
            self.append_argument(&mut arguments, I64, pointer);
            self.body.arguments[arguments.range()].rotate_right(1);
            let result = result.filter(|_| self.body.target.abi().result_pointer.is_some());
            self.emit(Op::Call { to: None, callee: callee(result), arguments });
        } else {
            self.push_op(ty, |to| Op::Call { to: Some(to), callee: callee(result), arguments });
        }
        Ok(())
    }

    /// A call that cannot change the method's variables, so the stack may stay as it is.
    fn call_with(&mut self, callee: Callee, values: &[(Ty, Operand)], to: Option<Slot>) {
        let arguments = List { start: self.body.arguments.len() as u32, len: values.len() as u32 };
        self.body.arguments.extend(values.iter().map(|&(ty, value)| Argument { value, ty }));
        self.emit(Op::Call { to, callee, arguments });
        if to.is_some() {
            self.sole_definition = self.body.ops.len();
        }
    }

    pub fn call_helper(&mut self, helper: Helper, arguments: &[(Ty, Operand)], to: Option<Slot>) {
        self.call_with(Callee::Helper(helper), arguments, to);
    }

    pub fn call_helper_for(&mut self, result: Ty, helper: Helper, arguments: &[(Ty, Operand)]) -> Slot {
        let to = self.temporary(result);
        self.call_helper(helper, arguments, Some(to));
        to
    }

    pub fn call_library(&mut self, method: LibraryMethod, arguments: &[(Ty, Operand)], to: Option<Slot>) -> Result<()> {
        let callee = self.direct(resolved(self.facts.library_method(method))?);
        self.call_with(callee, arguments, to);
        Ok(())
    }

    pub fn call_library_for_object(&mut self, method: LibraryMethod, ty: Ty, argument: Slot) -> Result<Slot> {
        let to = self.temporary(REF);
        self.call_library(method, &[(ty, Operand::Slot(argument))], Some(to))?;
        Ok(to)
    }

    /// `ldftn`.
    pub fn function_pointer(&mut self, token: u32) -> Result<()> {
        let mut method = self.method_token(token)?;
        if let Some(constraint) = self.prefixes.constrained {
            let ty = self.type_token(constraint)?.id;
            let ConstrainedCall::Direct(target) = resolved(self.facts.constrained_call(ty, method.id))? else {
                self.push(I64, Value::Symbol(Symbol::Constrained(ty, method.id)));
                return Ok(());
            };
            method = target;
        }
        self.push(I64, Value::Symbol(self.facts.function_pointer(method.id)));
        Ok(())
    }

    /// `ldvirtftn`.
    pub fn virtual_function_pointer(&mut self, token: u32) -> Result<()> {
        let method = self.method_token(token)?;
        if !method.signature.has_this {
            return self.invalid("`ldvirtftn` names a static method");
        }
        let object = self.pop_object()?;
        self.emit(Op::NullCheck { pointer: object });
        if !method.overridable {
            return self.function_pointer(token);
        }
        let dispatch = self.link(I64, Symbol::Dispatch(method.id));
        let arguments = [(REF, Operand::Slot(object)), (I64, Operand::Slot(dispatch))];
        let cell = self.call_helper_for(I64, Helper::ResolveVirtual, &arguments);
        self.push(I64, Value::Override { method: method.id, cell });
        Ok(())
    }
}

fn with_receiver(signature: &Signature, receiver: Scalar) -> Signature {
    let mut signature = signature.clone();
    if let Some(this) = signature.parameters.first_mut().filter(|_| signature.has_this) {
        *this = Storage::Scalar(receiver);
    }
    signature
}
