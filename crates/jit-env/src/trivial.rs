//! Property getters so small that compiling them would cost more than all their calls.

use cilica_jit_api::intrinsic::Intrinsic;
use cilica_metadata::{Opcode, Token, flags};
use cilica_types::Method;

use crate::describe::{initializes_owner, instance_offset, is_overridable, storage};

const LDARG_0: u8 = Opcode::Ldarg0.code() as u8;
const LDFLD: u8 = Opcode::Ldfld.code() as u8;
const LDC_I4_0: u8 = Opcode::LdcI4_0.code() as u8;
const LDC_I4_8: u8 = Opcode::LdcI4_8.code() as u8;
const RET: u8 = Opcode::Ret.code() as u8;

/// Whatever fails to load here is left for the getter's own compilation to report.
pub(crate) fn recognize(method: Method) -> Option<Intrinsic> {
    let has_effects = || method.is_synchronized() || initializes_owner(method);
    if method.attributes() & flags::method::SPECIAL_NAME == 0 || is_overridable(method) || method.is_no_inlining() {
        return None;
    }
    let signature = method.signature().ok().filter(|it| it.params.is_empty() && !it.ret.is_void() && !has_effects())?;
    match *method.body().ok()??.code {
        [LDARG_0, LDFLD, a, b, c, d, RET] if signature.has_this => {
            let field =
                method.module().resolve_field(Token(u32::from_le_bytes([a, b, c, d])), method.context()).ok()?;
            let fits = !field.is_static() && storage(field.field_type().ok()?) == storage(signature.ret);
            fits.then_some(Intrinsic::GetField(instance_offset(field).ok()?))
        }
        [constant @ LDC_I4_0..=LDC_I4_8, RET]
            if signature.ret.scalar()?.widened() == cilica_abi::value::Scalar::I32 =>
        {
            Some(Intrinsic::Constant((constant - LDC_I4_0).into()))
        }
        _ => None,
    }
}
