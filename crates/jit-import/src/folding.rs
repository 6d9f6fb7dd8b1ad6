//! `ldtoken`, and the calls that vanish when their arguments are types or data that the IL names.

use cilica_abi::thread::Helper;
use cilica_abi::value::{Piece, Scalar, Shape};
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::{Category, Handle, Storage, TypeFacts};
use cilica_jit_api::intrinsic::Foldable;
use cilica_jit_api::slot_ir::{BinaryOp, Condition, Op, Operand, Slot, Ty};
use smallvec::smallvec;

use crate::compare::{test, truth};
use crate::importer::{BYREF, I32, I64, Importer, REF, Result, resolved};
use crate::intrinsics::SPAN_LENGTH;
use crate::stack::{Entry, Value};

fn type_object(ty: TypeFacts) -> Entry {
    Entry { ty: REF, value: Value::TypeObject(ty) }
}

impl Importer<'_> {
    pub fn load_token(&mut self, token: u32) -> Result<()> {
        let value = match resolved(self.facts.handle_token(self.definition.method.id, token))? {
            Handle::Type(ty) => Value::TypeHandle(ty),
            Handle::Method(method) => Value::MethodHandle(method),
            Handle::Field { id, mapped_size } => Value::FieldHandle { field: id, mapped_size },
            Handle::Symbol(symbol) => {
                self.push(I64, Value::Symbol(symbol));
                return Ok(());
            }
        };
        let ty = self.handle_type();
        self.push(ty, value);
        Ok(())
    }

    /// Returns whether the call was replaced.
    pub fn fold(&mut self, foldable: Foldable) -> Result<bool> {
        let argument = |depth: usize| self.stack.len().checked_sub(depth).map(|position| self.stack[position].value);
        let (count, result) = match (foldable, argument(2), argument(1)) {
            (Foldable::TypeFromHandle, _, Some(Value::TypeHandle(ty))) => (1, type_object(ty)),
            (Foldable::GetType, _, Some(Value::Boxed { ty, .. })) if ty.category != Category::Nullable => {
                (1, type_object(ty))
            }
            (Foldable::GetType, ..) => {
                let object = self.pop_object()?;
                self.emit(Op::NullCheck { pointer: object });
                (0, Entry { ty: REF, value: Value::TypeOfObject(object) })
            }
            (Foldable::CompareTypes(condition), Some(left), Some(right)) => {
                let Some(result) = self.compare_types(condition, left, right)? else { return Ok(false) };
                (2, result)
            }
            (Foldable::IsAssignableTo, Some(Value::TypeObject(from)), Some(Value::TypeObject(to)))
            | (Foldable::IsAssignableFrom, Some(Value::TypeObject(to)), Some(Value::TypeObject(from))) => {
                let plain =
                    |ty: TypeFacts| !matches!(ty.category, Category::Open | Category::Pointer | Category::Nullable);
                let known = (plain(from) && plain(to)).then(|| self.facts.is_castable(from.id, to.id)).flatten();
                let Some(assignable) = known else { return Ok(false) };
                (2, truth(assignable))
            }
            (_, _, Some(Value::TypeObject(ty))) if ty.category != Category::Open => match foldable {
                Foldable::IsValueType => (1, truth(ty.category.is_value_type())),
                Foldable::IsEnum => (1, truth(ty.category == Category::Enum)),
                Foldable::IsPrimitive => (1, truth(ty.category == Category::Primitive)),
                Foldable::IsByrefLike => (1, truth(ty.category == Category::ByrefLike)),
                Foldable::EnumUnderlyingType if ty.category == Category::Enum => {
                    (1, type_object(self.underlying(ty)?.ty))
                }
                _ => return Ok(false),
            },
            (Foldable::HasFlag, Some(Value::Boxed { ty, value }), Some(Value::Boxed { ty: other, value: flag }))
                if ty.id == other.id && ty.category == Category::Enum =>
            {
                (2, self.has_flag(ty, value, flag)?)
            }
            (Foldable::CreateSpan { stride }, _, Some(Value::FieldHandle { field, mapped_size: Some(size) })) => {
                (1, self.mapped_span(Symbol::StaticAddress(field), size / stride))
            }
            (
                Foldable::InitializeArray,
                Some(Value::Slot(array)),
                Some(Value::FieldHandle { field, mapped_size: Some(size) }),
            ) => {
                return self.initialize_array(array, Symbol::StaticAddress(field), size);
            }
            (Foldable::Collect, ..) => {
                self.clear_temporaries();
                return Ok(false);
            }
            _ => return Ok(false),
        };
        self.discard(count)?;
        self.stack.push(result);
        Ok(true)
    }

    fn compare_types(&mut self, condition: Condition, left: Value, right: Value) -> Result<Option<Entry>> {
        if let (Value::TypeObject(left), Value::TypeObject(right)) = (left, right)
            && let Some(same) = self.facts.same_type(left.id, right.id)
        {
            return Ok(Some(truth(same == (condition == Condition::Equal))));
        }
        let has_handle = |value| match value {
            Value::TypeObject(ty) => ty.category != Category::Open,
            other => matches!(other, Value::TypeOfObject(_)),
        };
        if has_handle(left) && has_handle(right) {
            let [left, right] = [left, right].map(|value| match value {
                Value::TypeOfObject(object) => Operand::Slot(self.define(I64, |to| Op::TypeOf { to, object })),
                Value::TypeObject(ty) => Operand::Slot(self.link(I64, Symbol::Type(ty.id))),
                _ => Operand::Const(0),
            });
            return Ok(Some(test(condition, Scalar::I64, left, right)));
        }
        // A runtime type, like null, is equal only to itself.
        let by_identity = |value| matches!(value, Value::TypeObject(_) | Value::TypeOfObject(_) | Value::Integer(0));
        if by_identity(left) || by_identity(right) {
            let first = self.top(2)?;
            return self.compare(condition, self.stack[first], self.stack[first + 1], false).map(Some);
        }
        Ok(None)
    }

    fn has_flag(&mut self, ty: TypeFacts, value: Slot, flag: Slot) -> Result<Entry> {
        let Storage::Scalar(scalar) = ty.storage else { return self.invalid("an enum is not an integer") };
        let (value, flag) = (self.unallocated_content(ty, value)?, self.unallocated_content(ty, flag)?);
        let (value, flag) = (self.operand(value)?, self.operand(flag)?);
        let common = self.binary(BinaryOp::And, scalar.widened(), value, flag);
        Ok(test(Condition::Equal, scalar.widened(), common, flag))
    }

    fn mapped_span(&mut self, data: Symbol, length: u32) -> Entry {
        let start = Piece { offset: 0, scalar: Scalar::Byref };
        let pieces = smallvec![start, Piece { offset: SPAN_LENGTH, scalar: Scalar::I32 }];
        let ty = Ty::Struct(self.intern_shape(Shape { size: 16, align: 8, pieces, roots: smallvec![start] }));
        let (data, span) = (self.link(I64, data), self.temporary(ty));
        self.store_part(BYREF, span, 0, Operand::Slot(data));
        self.store_part(I32, span, SPAN_LENGTH, Operand::Const(length as i32));
        Entry::slot(ty, span)
    }

    fn initialize_array(&mut self, array: Slot, data: Symbol, size: u32) -> Result<bool> {
        let is_last_op = |op_count| op_count == self.body.ops.len();
        let Some(fresh) =
            self.fresh_array.filter(|fresh| fresh.slot == array && is_last_op(fresh.op_count) && fresh.bytes <= size)
        else {
            return Ok(false);
        };
        self.discard(2)?;
        let from = Operand::Slot(self.link(I64, data));
        let to = Operand::Slot(self.add_bytes(BYREF, Operand::Slot(array), Operand::Const(fresh.first_element as i32)));
        self.call_helper(
            Helper::CopyBytes,
            &[(BYREF, to), (BYREF, from), (I64, Operand::Const(fresh.bytes as i32))],
            None,
        );
        Ok(true)
    }

    /// Baseline frames report every slot, so a spent temporary would keep its object alive where a
    /// program, having asked for a collection, can tell.
    fn clear_temporaries(&mut self) {
        self.mark_stack_in_use();
        for index in 0..self.temporaries.len() {
            let (ty, to) = self.temporaries[index];
            if self.holds_references(ty) && self.slot_states[to.index()].used_at != self.clock {
                self.emit(Op::Zero { to });
            }
        }
    }
}
