//! Methods so small that compiling them would cost more than all their calls: those that do nothing,
//! return a constant, or only get or set fields of `this`.

use cilica_abi::value::Scalar;
use cilica_jit_api::intrinsic::Intrinsic;
use cilica_metadata::{Opcode, Token};
use cilica_types::{Field, Known, Method, Type};

use crate::describe::{entry_initializers, has_stop_points, instance_offset, is_overridable, storage};

const LDARG_0: u8 = Opcode::Ldarg0.code() as u8;
const LDARG_1: u8 = Opcode::Ldarg1.code() as u8;
const LDARG_2: u8 = Opcode::Ldarg2.code() as u8;
const LDFLD: u8 = Opcode::Ldfld.code() as u8;
const LDFLDA: u8 = Opcode::Ldflda.code() as u8;
const STFLD: u8 = Opcode::Stfld.code() as u8;
const CALL: u8 = Opcode::Call.code() as u8;
const LDC_I4_0: u8 = Opcode::LdcI4_0.code() as u8;
const LDC_I4_8: u8 = Opcode::LdcI4_8.code() as u8;
const RET: u8 = Opcode::Ret.code() as u8;

/// Whatever fails to load here is left for the method's own compilation to report.
pub(crate) fn recognize(method: Method) -> Option<Intrinsic> {
    let is_watched = has_stop_points(method) || method.module().is_modifiable();
    if is_overridable(method) || method.is_no_inlining() || method.is_synchronized() || is_watched {
        return None;
    }
    let (body, signature) = (method.executed_body().ok()??, method.signature().ok()?);
    let field = |token: [u8; 4]| {
        let field = method.module().resolve_field(Token(u32::from_le_bytes(token)), method.context()).ok()?;
        (signature.has_this && !field.is_static()).then_some(field)
    };
    let offset_holding = |field: Field, ty: Type| {
        (storage(field.field_type().ok()?) == storage(ty)).then(|| instance_offset(field).ok())?
    };
    // The base constructor's call is looked at last, since it is the dearest test.
    let (base_call, code) = match *body.code {
        [LDARG_0, CALL, a, b, c, d, ref rest @ ..] if signature.has_this => (Some([a, b, c, d]), rest),
        ref all => (None, all),
    };
    let intrinsic = match (code, signature.params, signature.ret.is_void()) {
        ([RET], _, true) => Intrinsic::Nothing,
        (&[constant @ LDC_I4_0..=LDC_I4_8, RET], ..) if signature.ret.scalar()?.widened() == Scalar::I32 => {
            Intrinsic::Constant((constant - LDC_I4_0).into())
        }
        (&[LDARG_0, LDFLD, a, b, c, d, RET], [], false) => {
            Intrinsic::GetField(offset_holding(field([a, b, c, d])?, signature.ret)?)
        }
        (&[LDARG_0, LDFLDA, a, b, c, d, RET], [], _) if signature.ret.is_byref() => {
            Intrinsic::FieldAddress(instance_offset(field([a, b, c, d])?).ok()?)
        }
        (&[LDARG_0, LDARG_1, STFLD, a, b, c, d, RET], &[value], true) => {
            Intrinsic::SetFields([offset_holding(field([a, b, c, d])?, value)?, 0])
        }
        (&[LDARG_0, LDARG_1, STFLD, a, b, c, d, LDARG_0, LDARG_2, STFLD, e, f, g, h, RET], &[first, second], true) => {
            let (one, other) = (field([a, b, c, d])?, field([e, f, g, h])?);
            Intrinsic::SetFields([offset_holding(one, first)?, offset_holding(other, second)?])
        }
        _ => return None,
    };
    let is_plain = body.clauses.is_empty() && entry_initializers(method).ok()? == [None; 2];
    (is_plain && base_call.is_none_or(|token| is_empty_base_constructor(method, token) == Some(true)))
        .then_some(intrinsic)
}

fn is_empty_base_constructor(method: Method, token: [u8; 4]) -> Option<bool> {
    let base = method.module().resolve_method(Token(u32::from_le_bytes(token)), method.context()).ok()?;
    let is_base =
        method.owner().parent().ok()? == Some(base.owner()) && base.is_constructor() && base.param_count() == 0;
    Some(is_base && (base.owner().is(Known::Object) || recognize(base) == Some(Intrinsic::Nothing)))
}
