//! Variables, pointers and fields.

use cilica_metadata::flags::type_def;
use cilica_metadata::{Instruction, Opcode, Operand};
use cilica_types::{Field, Known, Member, Type};

use crate::checker::{Checker, Step};
use crate::value::{Kind, Limits, Source, Value, holds_objects, is_same_storage};
use crate::{Rule, Severity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VariableAccess {
    Load,
    Store,
    Address,
}

/// What an instruction does to a variable, whether that is an argument, and its number.
pub(crate) fn variable_access(instruction: Instruction<'_>) -> Option<(VariableAccess, bool, u32)> {
    use {Opcode::*, VariableAccess::*};
    let (access, is_argument, first) = match instruction.opcode {
        Ldarg0 | Ldarg1 | Ldarg2 | Ldarg3 | LdargS | Ldarg => (Load, true, Ldarg0),
        Ldloc0 | Ldloc1 | Ldloc2 | Ldloc3 | LdlocS | Ldloc => (Load, false, Ldloc0),
        Stloc0 | Stloc1 | Stloc2 | Stloc3 | StlocS | Stloc => (Store, false, Stloc0),
        StargS | Starg => (Store, true, Starg),
        LdargaS | Ldarga => (Address, true, Ldarga),
        LdlocaS | Ldloca => (Address, false, Ldloca),
        _ => return None,
    };
    let number = if let Operand::Variable(number) = instruction.operand {
        number
    } else {
        instruction.opcode.code() - first.code()
    };
    Some((access, is_argument, number.into()))
}

/// The type that the suffix of `ldind`, `stind`, `ldelem` or `stelem` names.
pub(crate) fn suffix_type(opcode: Opcode) -> Option<Known> {
    Some(match opcode.name().split_once('.')?.1 {
        "i1" | "u1" => Known::SByte,
        "i2" | "u2" => Known::Int16,
        "i4" | "u4" => Known::Int32,
        "i8" => Known::Int64,
        "i" => Known::IntPtr,
        "r4" => Known::Single,
        "r8" => Known::Double,
        _ => Known::Object,
    })
}

impl<'a> Checker<'a> {
    pub fn check_variable(&mut self, instruction: Instruction<'a>) -> Step<bool> {
        let Some((access, is_argument, number)) = variable_access(instruction) else { return Ok(false) };
        let (variable, end) = if is_argument {
            (number, self.argument_count)
        } else {
            (self.argument_count + number, self.variables.len() as u32)
        };
        if variable >= end {
            return self.invalid(
                Rule::Encoding,
                format_args!("there is no {} {number}", if is_argument { "argument" } else { "local" }),
            );
        }
        let (ty, limits) = (self.variables[variable as usize], self.state.limits_of(variable));
        let is_this = variable == 0 && self.signature.has_this;
        if is_this && access != VariableAccess::Load && !self.state.this_is_initialized {
            self.unverifiable(Rule::Construction, "`this` may change before a base or sibling constructor has run");
        }
        match access {
            VariableAccess::Load if is_this => {
                let own = if self.this_changes { Source::Unknown } else { Source::This };
                let source = if self.state.this_is_initialized { own } else { Source::UninitializedThis };
                self.push(Value { kind: Kind::of(ty), limits, source })?;
            }
            VariableAccess::Load => self.push_loaded(ty, limits)?,
            VariableAccess::Store => {
                let value = self.pop_into(ty)?;
                self.set_limits(variable, value.limits)?;
            }
            VariableAccess::Address => {
                if ty.is_byref() {
                    self.unverifiable(Rule::Pointer, "the address of a managed pointer is taken");
                }
                let limits = Limits { read_only: false, local_address: true, local_contents: limits.local_contents };
                self.push(Value { kind: Kind::Byref(ty), limits, source: Source::Variable(variable) })?;
            }
        }
        Ok(true)
    }

    pub fn check_memory(&mut self, instruction: Instruction<'a>) -> Step<bool> {
        use Opcode::*;
        let system = self.subject.method.system();
        match instruction.opcode {
            LdindI1 | LdindU1 | LdindI2 | LdindU2 | LdindI4 | LdindU4 | LdindI8 | LdindI | LdindR4 | LdindR8
            | LdindRef => {
                let named = system.known(suffix_type(instruction.opcode).unwrap_or(Known::Object))?;
                let (pointer, target) = self.pop_pointer(named, false)?;
                self.load_through(
                    pointer,
                    if instruction.opcode == LdindRef && holds_objects(target) { target } else { named },
                )?;
            }
            Ldobj => {
                let named = self.type_operand()?;
                let (pointer, _) = self.pop_pointer(named, false)?;
                self.load_through(pointer, named)?;
            }
            StindI1 | StindI2 | StindI4 | StindI8 | StindI | StindR4 | StindR8 | StindRef | Stobj => {
                let named = match suffix_type(instruction.opcode) {
                    Some(known) => system.known(known)?,
                    None => self.type_operand()?,
                };
                let value = self.pop_into(named)?;
                self.store_through(named, value)?;
            }
            Cpobj => {
                let named = self.type_operand()?;
                let (source, _) = self.pop_pointer(named, false)?;
                self.store_through(
                    named,
                    Value { kind: Kind::of(named), limits: self.contents_of(source), source: Source::Unknown },
                )?;
            }
            Initobj => {
                let named = self.type_operand()?;
                self.store_through(named, if holds_objects(named) { Kind::Null } else { Kind::of(named) }.into())?;
            }
            Localloc | Cpblk | Initblk => self.check_block_operation(instruction.opcode)?,
            Ldfld | Ldsfld => self.check_field(VariableAccess::Load, instruction.opcode == Ldfld)?,
            Stfld | Stsfld => self.check_field(VariableAccess::Store, instruction.opcode == Stfld)?,
            Ldflda | Ldsflda => self.check_field(VariableAccess::Address, instruction.opcode == Ldflda)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn check_block_operation(&mut self, opcode: Opcode) -> Step {
        self.unverifiable(Rule::Pointer, format_args!("`{}` works on raw memory", opcode.name()));
        self.pop_index()?;
        if opcode == Opcode::Localloc {
            if !self.state.stack.is_empty()
                || self.regions.around(self.offset()).any(|region| region.role != crate::regions::Role::Try)
            {
                return self.invalid(Rule::StackDepth, "`localloc` needs an otherwise empty stack, outside handlers");
            }
            return self.push(Kind::NativeInt);
        }
        if opcode == Opcode::Initblk { self.pop_index() } else { self.pop_address().map(drop) }?;
        self.pop_address().map(drop)
    }

    fn pop_address(&mut self) -> Step<Value> {
        let pointer = self.pop()?;
        match pointer.kind {
            Kind::Byref(_) => {}
            Kind::NativeInt | Kind::Int32 => self.unverifiable(Rule::Pointer, "an unmanaged pointer is followed"),
            kind => return self.wrong_operand(kind, "a pointer"),
        }
        Ok(pointer)
    }

    /// A pointer for reading or writing a `named`, and the type that it really points at.
    pub fn pop_pointer(&mut self, named: Type, writes: bool) -> Step<(Value, Type)> {
        let pointer = self.pop_address()?;
        let Kind::Byref(target) = pointer.kind else { return Ok((pointer, named)) };
        let are_objects = holds_objects(named) && holds_objects(target);
        // What is written is checked against the target itself.
        if !(is_same_storage(target, named) || (are_objects && (writes || target.can_cast_to(named)?))) {
            self.report_types(
                Severity::Unverifiable,
                Rule::Assignment,
                "the pointer leads to another type",
                pointer.kind,
                Kind::Byref(named),
            );
            return Ok((pointer, named));
        }
        Ok((pointer, target))
    }

    fn load_through(&mut self, pointer: Value, ty: Type) -> Step {
        self.push_loaded(ty, self.contents_of(pointer))
    }

    fn store_through(&mut self, named: Type, value: Value) -> Step {
        let (pointer, target) = self.pop_pointer(named, true)?;
        if target != named && holds_objects(target) {
            // Only `stind.ref` takes its type from the pointer.
            self.assign(if self.opcode() == Opcode::StindRef { value } else { Kind::of(named).into() }, target)?;
        }
        let is_whole =
            matches!(pointer.source, Source::Variable(variable) if self.variables[variable as usize] == named);
        self.write_through(pointer, value, is_whole)
    }

    fn check_field(&mut self, access: VariableAccess, has_receiver: bool) -> Step {
        let field = self.field_operand()?;
        let ty = field.field_type()?;
        if !has_receiver && !field.is_static() || field.is_literal() {
            return self
                .invalid(Rule::OperandType, format_args!("`{}` cannot reach the field {field}", self.opcode().name()));
        }
        let stored = if access == VariableAccess::Store { Some(self.pop_into(ty)?) } else { None };
        let receiver = if has_receiver { Some(self.pop_field_receiver(field, access)?) } else { None }
            .filter(|_| !field.is_static());
        self.check_access(Member::Field(field), receiver.map(|receiver| receiver.kind))?;
        if overlaps_references(field)? {
            self.unverifiable(Rule::Pointer, format_args!("the field {field} shares its storage with a reference"));
        }

        let holder = receiver.unwrap_or(Kind::Null.into());
        let read_only = field.is_init_only() && !self.may_initialize(field, holder);
        match (access, stored) {
            (_, Some(value)) => {
                if read_only {
                    self.unverifiable(
                        Rule::ReadOnly,
                        format_args!("only a constructor of its own object may set {field}"),
                    );
                }
                self.write_through(holder, value, false)
            }
            (VariableAccess::Address, _) => {
                let limits = Limits { read_only: read_only || holder.limits.read_only, ..holder.limits };
                let source = if let Source::Variable(_) = holder.source { holder.source } else { Source::Unknown };
                self.push(Value { kind: Kind::Byref(ty), limits, source })
            }
            _ => {
                let contents = self.contents_of(holder).local_contents;
                let limits = if ty.is_byref() {
                    Limits {
                        read_only: field.has_attribute(crate::escape::COMPILER_SERVICES, "IsReadOnlyAttribute"),
                        local_address: contents,
                        local_contents: false,
                    }
                } else {
                    Limits { local_contents: contents, ..Limits::default() }
                };
                self.push_loaded(ty, limits)
            }
        }
    }

    fn pop_field_receiver(&mut self, field: Field, access: VariableAccess) -> Step<Value> {
        let (receiver, owner) = (self.pop_any()?, field.owner());
        if receiver.source == Source::UninitializedThis && owner != self.subject.method.owner() {
            self.unverifiable(Rule::Construction, "an inherited field is used before the base constructor has run");
        }
        match receiver.kind {
            _ if field.is_static() => {}
            Kind::NativeInt
                if owner.is_value_type() && Kind::of(owner) != Kind::NativeInt || access != VariableAccess::Load =>
            {
                self.unverifiable(Rule::Pointer, "an unmanaged pointer is followed");
            }
            Kind::Byref(_) if owner.is_value_type() => self.assign(receiver, owner.byref()?)?,
            Kind::Object(_) | Kind::Null if owner.is_value_type() => {
                self.report_types(
                    Severity::Unverifiable,
                    Rule::Assignment,
                    "a field of a struct is reached through an object",
                    receiver.kind,
                    Kind::Byref(owner),
                );
            }
            kind if owner.is_value_type() && access != VariableAccess::Load => {
                return self.wrong_operand(kind, "a pointer or an object");
            }
            _ => self.assign(receiver, owner)?,
        }
        Ok(receiver)
    }

    fn may_initialize(&self, field: Field, holder: Value) -> bool {
        let method = self.subject.method;
        let initializes = match field.is_static() {
            true => method.is_class_constructor(),
            false => {
                matches!(holder.source, Source::This | Source::UninitializedThis)
                    && (method.is_constructor() || crate::escape::is_init_accessor(method))
            }
        };
        initializes && field.owner() == method.owner()
    }
}

/// Whether an explicit layout lets a reference be read as one of another type.
fn overlaps_references(field: Field) -> cilica_types::Result<bool> {
    let owner = field.owner();
    if field.is_static() || owner.attributes() & type_def::LAYOUT_MASK != type_def::EXPLICIT_LAYOUT {
        return Ok(false);
    }
    let references = |field: Field| -> cilica_types::Result<Vec<u32>> {
        let start = field.offset()?;
        Ok(field.field_type()?.shape()?.roots.iter().map(|root| start + root.offset).collect())
    };
    let own = references(field)?;
    for other in owner.fields().filter(|&other| other != field && !other.is_static() && !own.is_empty()) {
        let is_twin = other.field_type()? == field.field_type()? && other.offset()? == field.offset()?;
        if !is_twin && references(other)?.iter().any(|offset| own.contains(offset)) {
            return Ok(true);
        }
    }
    Ok(false)
}
