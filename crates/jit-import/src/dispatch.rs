//! The one match over the opcodes.

use cilica_abi::thread::Helper;
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::intrinsic::ArrayAccess;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, Ty, UnaryOp};
use cilica_metadata::{Instruction, Opcode, Operand};

use crate::convert::Integer;
use crate::importer::{F32, F64, I32, I64, Importer, Prefixes, REF, Result, resolved};
use crate::stack::Value;
use crate::variables::Name;

const I8: Ty = Ty::Scalar(Scalar::I8);
const U8: Ty = Ty::Scalar(Scalar::U8);
const I16: Ty = Ty::Scalar(Scalar::I16);
const U16: Ty = Ty::Scalar(Scalar::U16);

impl Importer<'_> {
    pub fn import_instruction(&mut self, instruction: &Instruction<'_>) -> Result<()> {
        // A token, a branch target or a variable's number.
        let operand = match instruction.operand {
            Operand::Token(token) => token.0,
            Operand::Target(target) => target,
            Operand::Variable(index) => index.into(),
            _ => 0,
        };
        match instruction.opcode {
            Opcode::Volatile => self.prefixes.volatile = true,
            Opcode::Readonly => self.prefixes.readonly = true,
            Opcode::Tail => self.prefixes.tail = true,
            Opcode::Constrained => self.prefixes.constrained = Some(operand),
            Opcode::Unaligned => self.prefixes.unaligned = true,
            Opcode::No => {}
            _ => {
                self.import_operation(instruction, operand)?;
                self.prefixes = Prefixes::default();
            }
        }
        Ok(())
    }

    fn push_constant(&mut self, ty: Ty, value: Value) -> Result<()> {
        self.push(ty, value);
        Ok(())
    }

    /// How values of the type that a token names are held.
    fn held_as(&mut self, token: u32) -> Result<Ty> {
        self.ty(self.type_token(token)?.storage)
    }

    #[inline]
    fn import_operation(&mut self, instruction: &Instruction<'_>, operand: u32) -> Result<()> {
        use Opcode::*;
        let opcode = instruction.opcode;
        let counted_from = |first: Opcode| opcode as u32 - first as u32;
        match opcode {
            Nop | Break | Volatile | Readonly | Tail | Constrained | Unaligned | No => Ok(()),
            Dup => self.duplicate(),
            Pop => self.drop_value(),

            Ldarg0 | Ldarg1 | Ldarg2 | Ldarg3 => self.load_variable(Name::Argument(counted_from(Ldarg0))),
            Ldloc0 | Ldloc1 | Ldloc2 | Ldloc3 => self.load_variable(Name::Local(counted_from(Ldloc0))),
            Stloc0 | Stloc1 | Stloc2 | Stloc3 => self.store_variable(Name::Local(counted_from(Stloc0))),
            Ldarg | LdargS => self.load_variable(Name::Argument(operand)),
            Ldloc | LdlocS => self.load_variable(Name::Local(operand)),
            Ldarga | LdargaS => self.load_variable_address(Name::Argument(operand)),
            Ldloca | LdlocaS => self.load_variable_address(Name::Local(operand)),
            Starg | StargS => self.store_variable(Name::Argument(operand)),
            Stloc | StlocS => self.store_variable(Name::Local(operand)),
            Arglist => self.invalid("`arglist` is in a method without variable arguments"),

            Ldnull => self.push_constant(REF, Value::Integer(0)),
            LdcI4M1 | LdcI4_0 | LdcI4_1 | LdcI4_2 | LdcI4_3 | LdcI4_4 | LdcI4_5 | LdcI4_6 | LdcI4_7 | LdcI4_8 => {
                self.push_constant(I32, Value::Integer(i64::from(counted_from(LdcI4M1)) - 1))
            }
            LdcI4S | LdcI4 | LdcI8 | LdcR4 | LdcR8 | Switch => match instruction.operand {
                Operand::I32(value) => self.push_constant(I32, Value::Integer(value.into())),
                Operand::I64(value) => self.push_constant(I64, Value::Integer(value)),
                Operand::F32(value) => self.push_constant(F32, Value::Float(value.into())),
                Operand::F64(value) => self.push_constant(F64, Value::Float(value)),
                Operand::Switch(targets) => self.switch(targets.iter()),
                _ => self.invalid("an instruction lacks its operand"),
            },
            Ldstr => {
                let string = resolved(self.facts.string_token(self.definition.method.id, operand))?;
                self.push_constant(REF, Value::Symbol(Symbol::String(string)))
            }
            Ldtoken => self.load_token(operand),
            Sizeof => {
                let ty = self.held_as(operand)?;
                self.push_constant(I32, Value::Integer(self.body.size_of(ty).into()))
            }

            Br | BrS => self.jump(operand),
            Brfalse | BrfalseS => self.test_and_branch(Condition::Equal, operand),
            Brtrue | BrtrueS => self.test_and_branch(Condition::NotEqual, operand),
            Beq | BeqS => self.compare_and_branch(Condition::Equal, operand),
            Bge | BgeS => self.compare_and_branch(Condition::GreaterOrEqual, operand),
            Bgt | BgtS => self.compare_and_branch(Condition::Greater, operand),
            Ble | BleS => self.compare_and_branch(Condition::LessOrEqual, operand),
            Blt | BltS => self.compare_and_branch(Condition::Less, operand),
            BneUn | BneUnS => self.compare_and_branch(Condition::NotEqual, operand),
            BgeUn | BgeUnS => self.compare_and_branch(Condition::AboveOrEqual, operand),
            BgtUn | BgtUnS => self.compare_and_branch(Condition::Above, operand),
            BleUn | BleUnS => self.compare_and_branch(Condition::BelowOrEqual, operand),
            BltUn | BltUnS => self.compare_and_branch(Condition::Below, operand),
            Ceq => self.push_comparison(Condition::Equal),
            Cgt => self.push_comparison(Condition::Greater),
            CgtUn => self.push_comparison(Condition::Above),
            Clt => self.push_comparison(Condition::Less),
            CltUn => self.push_comparison(Condition::Below),
            Ret => self.return_from_method(),
            Leave | LeaveS => self.leave(operand),
            Endfinally => self.end_finally(),
            Endfilter => self.end_filter(),
            Throw => self.throw(),
            Rethrow => self.rethrow(),

            Call => self.call(operand, false),
            Callvirt => self.call(operand, true),
            Calli => self.call_indirect(operand),
            Jmp => self.jump_to_method(operand),
            Newobj => self.construct(operand),
            Ldftn => self.function_pointer(operand),
            Ldvirtftn => self.virtual_function_pointer(operand),

            Add => self.arithmetic(BinaryOp::Add),
            Sub => self.arithmetic(BinaryOp::Subtract),
            Mul => self.arithmetic(BinaryOp::Multiply),
            Div => self.arithmetic(BinaryOp::Divide),
            DivUn => self.arithmetic(BinaryOp::DivideUnsigned),
            Rem => self.arithmetic(BinaryOp::Remainder),
            RemUn => self.arithmetic(BinaryOp::RemainderUnsigned),
            And => self.arithmetic(BinaryOp::And),
            Or => self.arithmetic(BinaryOp::Or),
            Xor => self.arithmetic(BinaryOp::Xor),
            AddOvf => self.arithmetic(BinaryOp::AddChecked),
            AddOvfUn => self.arithmetic(BinaryOp::AddCheckedUnsigned),
            SubOvf => self.arithmetic(BinaryOp::SubtractChecked),
            SubOvfUn => self.arithmetic(BinaryOp::SubtractCheckedUnsigned),
            MulOvf => self.arithmetic(BinaryOp::MultiplyChecked),
            MulOvfUn => self.arithmetic(BinaryOp::MultiplyCheckedUnsigned),
            Shl => self.shift(BinaryOp::ShiftLeft),
            Shr => self.shift(BinaryOp::ShiftRight),
            ShrUn => self.shift(BinaryOp::ShiftRightUnsigned),
            Neg => self.unary_operation(UnaryOp::Negate),
            Not => self.unary_operation(UnaryOp::Not),
            Ckfinite => self.check_finite(),

            ConvI1 => self.convert(Integer::I8),
            ConvU1 => self.convert(Integer::U8),
            ConvI2 => self.convert(Integer::I16),
            ConvU2 => self.convert(Integer::U16),
            ConvI4 => self.convert(Integer::I32),
            ConvU4 => self.convert(Integer::U32),
            ConvI8 | ConvI => self.convert(Integer::I64),
            ConvU8 | ConvU => self.convert(Integer::U64),
            ConvR4 => self.convert_to_float(F32, false),
            ConvR8 => self.convert_to_float(F64, false),
            ConvRUn => self.convert_unsigned_to_float(),
            ConvOvfI1 | ConvOvfI1Un => self.convert_checked(Integer::I8, opcode == ConvOvfI1Un),
            ConvOvfU1 | ConvOvfU1Un => self.convert_checked(Integer::U8, opcode == ConvOvfU1Un),
            ConvOvfI2 | ConvOvfI2Un => self.convert_checked(Integer::I16, opcode == ConvOvfI2Un),
            ConvOvfU2 | ConvOvfU2Un => self.convert_checked(Integer::U16, opcode == ConvOvfU2Un),
            ConvOvfI4 | ConvOvfI4Un => self.convert_checked(Integer::I32, opcode == ConvOvfI4Un),
            ConvOvfU4 | ConvOvfU4Un => self.convert_checked(Integer::U32, opcode == ConvOvfU4Un),
            ConvOvfI8 | ConvOvfI => self.convert_checked(Integer::I64, false),
            ConvOvfU8 | ConvOvfU => self.convert_checked(Integer::U64, false),
            ConvOvfI8Un | ConvOvfIUn => self.convert_checked(Integer::I64, true),
            ConvOvfU8Un | ConvOvfUUn => self.convert_checked(Integer::U64, true),

            LdindI1 | LdindU1 | LdindI2 | LdindU2 | LdindI4 | LdindU4 | LdindI8 | LdindI | LdindR4 | LdindR8
            | LdindRef => self.load_indirect(accessed_type(opcode)),
            StindI1 | StindI2 | StindI4 | StindI8 | StindI | StindR4 | StindR8 | StindRef => {
                self.store_indirect(accessed_type(opcode))
            }
            Ldobj => self.held_as(operand).and_then(|ty| self.load_indirect(ty)),
            Stobj => self.held_as(operand).and_then(|ty| self.store_indirect(ty)),
            Cpobj => self.held_as(operand).and_then(|ty| self.copy_object(ty)),
            Initobj => self.held_as(operand).and_then(|ty| self.initialize_object(ty)),
            Cpblk => self.between_fences(|this| this.block_operation(Helper::CopyBytes)),
            Initblk => self.between_fences(|this| this.block_operation(Helper::FillBytes)),
            Localloc => self.allocate_on_stack(),
            Mkrefany => self.make_typed_reference(operand),
            Refanyval => self.typed_reference_value(operand),
            Refanytype => self.typed_reference_handle(),

            Ldfld => self.load_instance_field(self.field_token(operand)?),
            Stfld => self.store_instance_field(self.field_token(operand)?),
            Ldflda => self.instance_field_address(self.field_token(operand)?),
            Ldsfld => self.load_static_field(self.field_token(operand)?),
            Stsfld => self.store_static_field(self.field_token(operand)?),
            Ldsflda => self.static_field_address(self.field_token(operand)?),

            Newarr => self.new_vector(self.type_token(operand)?),
            Ldlen => self.vector_length(),
            LdelemI1 | LdelemU1 | LdelemI2 | LdelemU2 | LdelemI4 | LdelemU4 | LdelemI8 | LdelemI | LdelemR4
            | LdelemR8 | LdelemRef => self.load_element(0, accessed_type(opcode)),
            StelemI1 | StelemI2 | StelemI4 | StelemI8 | StelemI | StelemR4 | StelemR8 | StelemRef => {
                self.store_element(0, accessed_type(opcode), None)
            }
            Ldelem => self.access_element(ArrayAccess::Get, 0, self.type_token(operand)?),
            Stelem => self.access_element(ArrayAccess::Set, 0, self.type_token(operand)?),
            Ldelema => self.access_element(ArrayAccess::Address, 0, self.type_token(operand)?),

            Box => self.box_value(self.type_token(operand)?),
            Unbox => self.unbox(self.type_token(operand)?),
            UnboxAny => self.unbox_any(self.type_token(operand)?),
            Castclass => self.cast(self.type_token(operand)?, true),
            Isinst => self.cast(self.type_token(operand)?, false),
        }
    }
}

/// The type in the name of an `ldind`, `stind`, `ldelem` or `stelem`.
const fn accessed_type(opcode: Opcode) -> Ty {
    use Opcode::*;
    match opcode {
        LdindI1 | LdelemI1 | StindI1 | StelemI1 => I8,
        LdindU1 | LdelemU1 => U8,
        LdindI2 | LdelemI2 | StindI2 | StelemI2 => I16,
        LdindU2 | LdelemU2 => U16,
        LdindI4 | LdindU4 | LdelemI4 | LdelemU4 | StindI4 | StelemI4 => I32,
        LdindR4 | LdelemR4 | StindR4 | StelemR4 => F32,
        LdindR8 | LdelemR8 | StindR8 | StelemR8 => F64,
        LdindRef | LdelemRef | StindRef | StelemRef => REF,
        _ => I64,
    }
}
