//! Boxes, casts, arrays, tokens and typed references.

use cilica_metadata::{Instruction, Opcode};
use cilica_types::{CallingConvention, Known, Member, Type};

use crate::checker::{Checker, Step};
use crate::memory::suffix_type;
use crate::value::{Kind, Limits, Source, Value, holds_objects, is_parameter, is_same_storage};
use crate::{Rule, Severity};

fn boxed(ty: Type) -> Kind {
    Kind::Object(ty.nullable_argument().unwrap_or(ty))
}

impl<'a> Checker<'a> {
    pub fn check_object(&mut self, instruction: Instruction<'a>) -> Step<bool> {
        use Opcode::*;
        let (system, opcode) = (self.subject.method.system(), instruction.opcode);
        let result: Value = match opcode {
            Ldstr => Kind::Object(system.string()).into(),
            Box => {
                let ty = self.boxable_operand()?;
                self.pop_into(ty)?;
                boxed(ty).into()
            }
            Castclass | Isinst | UnboxAny | Unbox => {
                let ty = self.boxable_operand()?;
                self.pop_object()?;
                match opcode {
                    UnboxAny => Kind::of(ty).into(),
                    Unbox if holds_objects(ty) => return self.wrong_operand(ty, "a value type"),
                    Unbox => Kind::Byref(ty).into(),
                    _ => boxed(ty).into(),
                }
            }
            Sizeof => self.type_operand().map(|_| Kind::Int32)?.into(),
            Ldtoken => Kind::Value(system.known(match self.member_operand()? {
                Member::Type(_) => Known::RuntimeTypeHandle,
                Member::Method(_) => Known::RuntimeMethodHandle,
                Member::Field(_) => Known::RuntimeFieldHandle,
            })?)
            .into(),
            Arglist if self.signature.convention == CallingConvention::VarArg => {
                Kind::Value(system.known(Known::RuntimeArgumentHandle)?).into()
            }
            Arglist => return self.invalid(Rule::Call, "`arglist` needs a method with variable arguments"),
            Mkrefany => {
                let ty = self.type_operand()?;
                let pointer = self.pop_into(ty.byref()?)?;
                self.require_writable(pointer);
                let limits = Limits { local_contents: pointer.limits.local_address, ..Limits::default() };
                Value { kind: Kind::Value(system.known(Known::TypedReference)?), limits, source: Source::Unknown }
            }
            Refanytype => {
                self.pop_into(system.known(Known::TypedReference)?)?;
                Kind::Value(system.known(Known::RuntimeTypeHandle)?).into()
            }
            Refanyval => {
                let (ty, reference) = (self.type_operand()?, self.pop_into(system.known(Known::TypedReference)?)?);
                let limits = Limits { local_address: reference.limits.local_contents, ..Limits::default() };
                Value { kind: Kind::Byref(ty), limits, source: Source::Unknown }
            }
            Newarr => {
                let element = self.type_operand()?;
                self.pop_index()?;
                Kind::Object(element.vector()?).into()
            }
            Ldlen => self.pop_vector().map(|_| Kind::NativeInt)?.into(),
            _ => return self.check_element(opcode),
        };
        self.push(result).map(|()| true)
    }

    fn boxable_operand(&mut self) -> Step<Type> {
        let ty = self.type_operand()?;
        if ty.is_byref() || ty.is_void() {
            return self.wrong_operand(ty, "a type that can be boxed");
        }
        if ty.is_byref_like() || ty.is_pointer() {
            self.unverifiable(Rule::Escape, format_args!("{ty} cannot be on the heap"));
        }
        Ok(ty)
    }

    /// The element type of a `T[]`; None if it is null, or is not known to be one.
    fn pop_vector(&mut self) -> Step<Option<Type>> {
        let Some(array) = self.pop_object()? else { return Ok(None) };
        if !array.is_vector() {
            self.report_types(
                Severity::Unverifiable,
                Rule::OperandType,
                "the object is not known to be an array",
                array,
                "T[]",
            );
        }
        Ok(array.element().filter(|_| array.is_vector()))
    }

    fn check_element(&mut self, opcode: Opcode) -> Step<bool> {
        let stores = opcode.name().starts_with("stelem");
        if !stores && !opcode.name().starts_with("ldelem") {
            return Ok(false);
        }
        let named = match suffix_type(opcode) {
            Some(known) => self.subject.method.system().known(known)?,
            None => self.type_operand()?,
        };
        if stores {
            self.pop_into(named)?;
        }
        self.pop_index()?;
        let element = self.pop_vector()?;
        if let Some(element) = element {
            // The runtime checks each store of an object, and the exact type of each writable address.
            let are_objects = holds_objects(element) && holds_objects(named);
            let converts = || {
                Ok::<_, cilica_types::LoadError>(element.can_cast_to(named)? || (stores && named.can_cast_to(element)?))
            };
            let is_exact = opcode == Opcode::Ldelema && !self.prefixes.read_only;
            if !(is_same_storage(element, named) || (are_objects && !is_exact && converts()?)) {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Assignment,
                    "the array holds another type",
                    element,
                    named,
                );
            }
        }
        match opcode {
            _ if stores => {}
            Opcode::Ldelema => {
                let limits = Limits { read_only: self.prefixes.read_only, ..Limits::default() };
                self.push(Value { kind: Kind::Byref(named), limits, source: Source::Unknown })?;
            }
            Opcode::LdelemRef => {
                self.push(element.filter(|&ty| holds_objects(ty) || is_parameter(ty)).map_or(Kind::Null, Kind::Object))?
            }
            _ => self.push_loaded(named, Limits::default())?,
        }
        Ok(true)
    }
}
