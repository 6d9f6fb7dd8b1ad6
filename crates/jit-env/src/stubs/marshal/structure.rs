//! The stub that converts the fields of one struct or class.

use cilica_metadata::Opcode::*;

use super::arrays::Runs;
use super::convert::Conversion;
use super::emitter::{Emitter, Place, Variable};
use super::marshaler::Marshaler;
use super::{NativeLayout, Result};
use crate::stubs::SyntheticBody;

/// With the numbers that CoreLib passes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    ToNative = 0,
    ToManaged = 1,
    Release = 2,
}

const MANAGED: Variable = Variable::Argument(0);
const NATIVE: Variable = Variable::Argument(1);
const OPERATION: Variable = Variable::Argument(2);
const CLEANUP_LIST: Variable = Variable::Argument(3);

pub(super) fn write(mut il: Emitter, layout: &NativeLayout) -> Result<SyntheticBody> {
    layout.check()?;
    il.cleanup_list = Some(CLEANUP_LIST.target());
    for operation in [Operation::ToNative, Operation::ToManaged, Operation::Release] {
        il.get(OPERATION).constant(operation as u32).unless(BneUn, |il| match operation {
            _ if layout.is_blittable => il.copy_fields(layout, operation),
            // If a field fails, those after it must hold nothing to free.
            Operation::ToNative => il.clear(layout).convert_each_field(layout, operation),
            Operation::ToManaged => il.convert_each_field(layout, operation),
            Operation::Release => il.convert_each_field(layout, operation).clear(layout),
        });
    }
    Ok(il.finish()?)
}

impl Emitter<'_> {
    fn clear(&mut self, layout: &NativeLayout) -> &mut Self {
        self.get(NATIVE).constant(0).constant(layout.size).op(Initblk)
    }

    fn copy_fields(&mut self, layout: &NativeLayout, operation: Operation) -> &mut Self {
        let size = layout.size;
        match operation {
            Operation::ToNative => self.get(NATIVE).get(MANAGED).constant(size).op(Cpblk),
            Operation::ToManaged => self.get(MANAGED).get(NATIVE).constant(size).op(Cpblk),
            Operation::Release => self,
        }
    }

    fn convert_each_field(&mut self, layout: &NativeLayout, operation: Operation) -> &mut Self {
        for native in &layout.fields {
            let Ok(marshaler) = &native.marshaler else { continue };
            let (Some(ty), Some(offset)) = (self.loaded(native.field.field_type()), self.loaded(native.field.offset()))
            else {
                continue;
            };
            if layout.repeats > 1 {
                let runs = Runs { ty, marshaler, managed: MANAGED, native: NATIVE };
                self.constant(layout.repeats).convert_runs(runs, operation);
            } else {
                let value =
                    Conversion::new(self, marshaler, Place::At(MANAGED, offset), Place::At(NATIVE, native.offset));
                self.convert_field(value, operation);
            }
        }
        self
    }

    /// Also converts an array's element.
    pub fn convert_field(&mut self, value: Conversion, operation: Operation) -> &mut Self {
        let needs_holding =
            matches!(value.marshaler, Marshaler::Delegate(_) | Marshaler::Handle { is_counted: false, .. });
        match operation {
            Operation::ToNative if needs_holding => self.make_native(value).cleanup_list().unless(Brfalse, |il| {
                il.cleanup_list().load_object(value.managed).helper("StubHelpers::KeepAliveViaCleanupList(_,_)")
            }),
            Operation::ToNative => self.make_native(value),
            Operation::ToManaged => self.make_managed(value),
            Operation::Release => self.release_native(value),
        }
    }
}
