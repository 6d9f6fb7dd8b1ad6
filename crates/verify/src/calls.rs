//! Calls, constructors and function pointers.

use cilica_metadata::{ElementType, Instruction, Opcode, Operand};
use cilica_types::{ArrayMethod, Known, Member, Method, Signature, Type};
use smallvec::SmallVec;

use crate::checker::{Checker, Step};
use crate::value::{Kind, Limits, Source, Value, holds_objects, storage_class};
use crate::{Rule, Severity};

pub(crate) type Arguments = SmallVec<[Value; 6]>;

/// Whether a derived class could replace the method.
pub(crate) fn can_be_overridden(method: Method) -> bool {
    method.is_virtual() && !method.is_static() && !method.is_final() && !method.owner().is_sealed()
}

/// Whether skipping a virtual method's overrides for this receiver is its own class's choice (III.3.19).
pub(crate) fn may_skip_overrides(receiver: Value) -> bool {
    receiver.source == Source::This || matches!(receiver.kind, Kind::Object(ty) if ty.is_value_type() || ty.is_sealed())
}

impl<'a> Checker<'a> {
    pub fn check_call(&mut self, instruction: Instruction<'a>) -> Step<bool> {
        match (instruction.opcode, instruction.operand) {
            (Opcode::Call, _) => self.call(false)?,
            (Opcode::Callvirt, _) => self.call(true)?,
            (Opcode::Newobj, _) => self.construct()?,
            (Opcode::Ldftn, _) => self.load_function(false)?,
            (Opcode::Ldvirtftn, _) => self.load_function(true)?,
            (Opcode::Calli, Operand::Token(token)) => self.call_pointer(&(self.subject.signature)(token)?)?,
            (Opcode::Jmp, _) => {
                self.unverifiable(Rule::Call, "`jmp` is never verifiable");
                let target = self.method_operand()?.signature()?;
                if !self.state.stack.is_empty()
                    || self.regions.around(self.offset()).next().is_some()
                    || target != self.signature
                {
                    return self
                        .invalid(Rule::Call, "`jmp` needs an empty stack, no try block, and the same signature");
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn pop_arguments(&mut self, parameters: &[Type]) -> Step<Arguments> {
        let mut arguments = parameters.iter().rev().map(|&ty| self.pop_into(ty)).collect::<Step<Arguments>>()?;
        arguments.reverse();
        Ok(arguments)
    }

    fn call_pointer(&mut self, signature: &Signature) -> Step {
        self.unverifiable(Rule::Pointer, "a function pointer is called");
        self.pop_into(self.subject.method.system().native_int())?;
        let arguments = self.pop_arguments(signature.params)?;
        if signature.has_this {
            self.pop()?;
        }
        self.finish_call(signature, &arguments, Limits::default())
    }

    fn call(&mut self, is_virtual: bool) -> Step {
        let method = self.method_operand()?;
        let signature = method.signature()?;
        let constraint = self.prefixes.constrained;
        let problem = match () {
            () if is_virtual && method.is_static() => Some("`callvirt` names a static method"),
            () if !is_virtual && constraint.is_some() && !method.is_static() => {
                Some("`constrained. call` needs a static method")
            }
            () if !is_virtual && method.is_abstract() && constraint.is_none() => {
                Some("`call` names an abstract method")
            }
            () if self.prefixes.read_only && method.array_method() != Some(ArrayMethod::Address) => {
                Some("`readonly.` needs an array's `Address`")
            }
            () => None,
        };
        if let Some(problem) = problem {
            return self.invalid(Rule::Call, problem);
        }
        if method.is_class_constructor() || (is_virtual && method.is_constructor()) {
            self.unverifiable(Rule::Construction, "a constructor is called like an ordinary method");
        }
        self.check_static_constraint(method)?;

        let mut arguments = self.pop_arguments(signature.params)?;
        let receiver = if signature.has_this { Some(self.pop_receiver(method, is_virtual)?) } else { None };
        let seen_as = receiver.map(|receiver| constraint.map_or(receiver.kind, Kind::Object));
        self.check_access(Member::Method(method), seen_as)?;
        let mut limits = self.pass(method, receiver, &arguments)?;
        limits.read_only |= self.prefixes.read_only;
        arguments.extend(receiver);
        self.finish_call(signature, &arguments, limits)
    }

    fn check_static_constraint(&mut self, method: Method) -> Step {
        match self.prefixes.constrained {
            Some(constraint) if method.is_static() && !constraint.can_cast_to(method.owner())? => {
                self.report_types(
                    Severity::Invalid,
                    Rule::Constraint,
                    "the type does not implement the interface",
                    constraint,
                    method.owner(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn pop_receiver(&mut self, method: Method, is_virtual: bool) -> Step<Value> {
        let (owner, own) = (method.owner(), self.subject.method.owner());
        if method.is_constructor() && !owner.is_value_type() {
            let receiver = self.pop_any()?;
            if receiver.source == Source::UninitializedThis && (owner == own || Some(owner) == own.parent()?) {
                self.state.this_is_initialized = true;
                let source = if self.this_changes { Source::Unknown } else { Source::This };
                self.state
                    .stack
                    .iter_mut()
                    .filter(|value| value.source == Source::UninitializedThis)
                    .for_each(|value| value.source = source);
            } else {
                self.assign(receiver, owner)?;
                self.unverifiable(
                    Rule::Construction,
                    "only a constructor may call one, once, of its own or its base class",
                );
            }
            return Ok(receiver);
        }
        if let Some(constraint) = self.prefixes.constrained {
            let (receiver, _) = self.pop_pointer(constraint, false)?;
            if constraint != owner && !constraint.can_cast_to(owner)? {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Assignment,
                    "the receiver lacks the method",
                    constraint,
                    owner,
                );
            }
            return Ok(receiver);
        }
        let receiver = self.pop_into(method.receiver_type()?)?;
        if is_virtual && owner.is_value_type() {
            self.unverifiable(Rule::Call, "`callvirt` names a method of a value type");
        }
        if !is_virtual && can_be_overridden(method) && !may_skip_overrides(receiver) {
            self.unverifiable(Rule::Call, "only a method's own `this` may skip the overrides of a virtual method");
        }
        Ok(receiver)
    }

    fn finish_call(&mut self, signature: &Signature, arguments: &[Value], limits: Limits) -> Step {
        if self.prefixes.tail {
            self.check_tail_call(signature, arguments)?;
        }
        if signature.ret.is_void() { Ok(()) } else { self.push_loaded(signature.ret, limits) }
    }

    fn check_tail_call(&mut self, signature: &Signature, arguments: &[Value]) -> Step {
        let returns_next = self.instructions.get(self.index + 1).is_some_and(|next| next.opcode == Opcode::Ret);
        if !returns_next || !self.state.stack.is_empty() || self.regions.around(self.offset()).next().is_some() {
            return self.invalid(
                Rule::TailCall,
                "a tail call needs only its arguments on the stack, `ret` next, and no try block",
            );
        }
        if arguments.iter().any(|argument| argument.limits.local_address || argument.limits.local_contents) {
            self.unverifiable(Rule::TailCall, "a tail call is given a pointer into the frame that it replaces");
        }
        let (result, own) = (signature.ret, self.signature.ret);
        if !(crate::value::is_same_storage(result, own) || (holds_objects(result) && result.can_cast_to(own)?)) {
            self.report_types(Severity::Unverifiable, Rule::TailCall, "a tail call returns another type", result, own);
        }
        Ok(())
    }

    fn construct(&mut self) -> Step {
        let constructor = self.method_operand()?;
        let (owner, signature) = (constructor.owner(), constructor.signature()?);
        if !constructor.is_constructor() || !signature.has_this || !signature.ret.is_void() || owner.is_abstract() {
            return self
                .invalid(Rule::Construction, "`newobj` needs an instance constructor of a class that is not abstract");
        }
        self.check_access(Member::Method(constructor), Some(Kind::Object(owner)))?;
        if self.makes_span_of_data(constructor)? {
            self.state.stack.truncate(self.state.stack.len().saturating_sub(2));
            return self.push(Kind::Value(owner));
        }
        let arguments = self.pop_arguments(signature.params)?;
        if let (true, &[target, function]) = (owner.is_delegate(), arguments.as_slice()) {
            self.check_delegate(owner, target, function)?;
        }
        let limits = self.pass(constructor, None, &arguments)?;
        self.push_loaded(owner, limits)
    }

    /// How compilers make a constant span of bytes: `ldsflda` of data in the image, a length that
    /// fits it, then the constructor that takes a pointer.
    fn makes_span_of_data(&mut self, constructor: Method) -> Step<bool> {
        let (Some(data), Some(length)) = (self.straight_before(2), self.straight_before(1)) else { return Ok(false) };
        let (span, parameters) = (constructor.owner(), constructor.signature()?.params);
        let (Opcode::Ldsflda, Operand::Token(token)) = (data.opcode, data.operand) else { return Ok(false) };
        let length = match (length.opcode, length.operand) {
            (Opcode::LdcI4 | Opcode::LdcI4S, Operand::I32(length)) => length as usize,
            (short, _) if (Opcode::LdcI4_0.code()..=Opcode::LdcI4_8.code()).contains(&short.code()) => {
                usize::from(short.code() - Opcode::LdcI4_0.code())
            }
            _ => return Ok(false),
        };
        let holds_bytes =
            matches!(span.type_arguments(), &[element] if storage_class(element) == Some(ElementType::I1));
        let is_span =
            span.is(Known::ReadOnlySpan) && holds_bytes && matches!(parameters, [pointer, _] if pointer.is_pointer());
        Ok(is_span
            && matches!((self.subject.member)(token)?, Member::Field(field) if field.rva_data()?.is_some_and(|data| length <= data.len())))
    }

    fn load_function(&mut self, is_virtual: bool) -> Step {
        let method = self.method_operand()?;
        let mut receiver = None;
        if is_virtual {
            if method.is_static() {
                return self.invalid(Rule::Call, "`ldvirtftn` names a static method");
            }
            let object = self.pop_object()?;
            if let Some(object) = object.filter(|&object| !object.can_cast_to(method.owner()).unwrap_or(false)) {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Assignment,
                    "the receiver lacks the method",
                    object,
                    method.owner(),
                );
            }
            receiver = object.map(Kind::Object);
        } else if method.is_abstract() && self.prefixes.constrained.is_none() {
            return self.invalid(Rule::Call, "`ldftn` names an abstract method");
        }
        if method.is_constructor() || method.is_class_constructor() {
            self.unverifiable(Rule::Construction, "the address of a constructor is taken");
        }
        self.check_static_constraint(method)?;
        self.check_access(Member::Method(method), receiver)?;
        self.push(Value { source: Source::Function(method), ..Kind::NativeInt.into() })
    }
}
