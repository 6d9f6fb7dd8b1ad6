//! `newobj`.

use cilica_abi::object::{DELEGATE_CELL, DELEGATE_OPEN_CELL, DELEGATE_TARGET};
use cilica_abi::thread::Helper;
use cilica_abi::value::Scalar;
use cilica_jit_api::facts::{Construction, DelegateBinding, LibraryMethod, MethodFacts, Signature, Storage};
use cilica_jit_api::slot_ir::{Condition, Op, Operand, Slot};
use cilica_jit_api::{Symbol, TypeId};

use crate::importer::{BYREF, I64, Importer, REF, Result, resolved};
use crate::stack::{Entry, Value};

impl Importer<'_> {
    pub fn construct(&mut self, token: u32) -> Result<()> {
        let constructor = self.method_token(token)?;
        let Signature { parameters, result: None, has_this: true } = &constructor.signature else {
            return self.invalid("`newobj` does not name a constructor");
        };
        let (owner, count) = (constructor.owner, parameters.len() - 1);
        let first = self.top(count)?;
        match resolved(self.facts.construction(constructor.id))? {
            Construction::Object { finalizable } => {
                let object = Entry::slot(REF, self.allocate_object(owner, finalizable));
                self.run_constructor(&constructor, first, object, object)
            }
            Construction::Value(storage) => {
                // A slot of its own: the constructor must not see its old value or its arguments in it.
                let ty = self.ty(storage)?;
                let slot = self.new_slot(ty);
                self.emit(Op::Zero { to: slot });
                let this = Entry { ty: BYREF, value: Value::SlotAddress { slot, offset: 0 } };
                self.run_constructor(&constructor, first, this, Entry::slot(ty, slot))
            }
            Construction::Factory(factory) => {
                let result = Some(Storage::Scalar(Scalar::Ref));
                let callee = self.direct(factory);
                self.emit_call(callee, &Signature { parameters: parameters[1..].into(), result, has_this: false })
            }
            Construction::Array { rank: 0, element } if count == 1 => self.new_vector(element),
            Construction::Array { rank, element } => self.new_array(owner, rank, element, count),
            Construction::Delegate if count == 2 => self.new_delegate(owner),
            Construction::Delegate => self.invalid("a delegate's constructor takes a target and a function"),
        }
    }

    fn allocate_object(&mut self, ty: TypeId, finalizable: bool) -> Slot {
        if finalizable {
            let handle = self.link(I64, Symbol::Type(ty));
            return self.call_helper_for(REF, Helper::NewFinalizable, &[(I64, Operand::Slot(handle))]);
        }
        let ty = self.type_symbol(ty);
        self.define(REF, |to| Op::NewObject { to, ty })
    }

    fn run_constructor(&mut self, constructor: &MethodFacts, first: usize, this: Entry, result: Entry) -> Result<()> {
        self.stack.insert(first, this);
        self.call_method(constructor, false)?;
        self.stack.push(result);
        Ok(())
    }

    /// A delegate of a known method is built in line, where the optimizer can see through it.
    fn new_delegate(&mut self, ty: TypeId) -> Result<()> {
        let [target, function] = self.pop_array()?;
        let (object, cell) = (self.operand_as(target, REF)?, self.operand_as(function, I64)?);
        let delegate = self.allocate_object(ty, false);
        let binding = match function.value {
            Value::Symbol(Symbol::Method(method)) => resolved(self.facts.delegate_binding(ty, method, false))?,
            Value::Override { method, .. } => resolved(self.facts.delegate_binding(ty, method, true))?,
            _ => DelegateBinding::Late,
        };
        match binding {
            DelegateBinding::Closed { target_may_be_null } => {
                if !target_may_be_null && !target.is_never_null() {
                    let present = self.skip_if(Condition::NotEqual, Scalar::Ref, object, Operand::Const(0));
                    self.call_library(LibraryMethod::ThrowNullDelegateTarget, &[], None)?;
                    self.place_label(present);
                }
                self.store_field(REF, delegate, DELEGATE_TARGET, object);
                self.store_field(I64, delegate, DELEGATE_CELL, cell);
            }
            DelegateBinding::Open(thunk) => {
                let thunk = self.link(I64, Symbol::Method(thunk));
                self.store_field(REF, delegate, DELEGATE_TARGET, Operand::Slot(delegate));
                self.store_field(I64, delegate, DELEGATE_CELL, Operand::Slot(thunk));
                self.store_field(I64, delegate, DELEGATE_OPEN_CELL, cell);
            }
            DelegateBinding::Late => {
                let arguments = [(REF, Operand::Slot(delegate)), (REF, object), (I64, cell)];
                self.call_helper(Helper::ConstructDelegate, &arguments, None);
            }
        }
        self.push_slot(delegate);
        Ok(())
    }
}
