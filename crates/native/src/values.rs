//! `cilica_value`.

use std::ffi::{CString, c_char};

use cilica::{Error, Object, Result, Value};

mod kind {
    pub const NULL: u32 = 0;
    pub const BOOL: u32 = 1;
    pub const INT32: u32 = 2;
    pub const INT64: u32 = 3;
    pub const FLOAT: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const OBJECT: u32 = 7;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CValue {
    kind: u32,
    /// The union.
    bits: u64,
}

/// The result owns its text or object.
impl From<Value<'_>> for CValue {
    fn from(value: Value<'_>) -> Self {
        let (kind, bits) = match value {
            Value::Null => (kind::NULL, 0),
            Value::Bool(value) => (kind::BOOL, value.into()),
            Value::I8(value) => (kind::INT32, value as u64),
            Value::U8(value) => (kind::INT32, value.into()),
            Value::I16(value) => (kind::INT32, value as u64),
            Value::U16(value) | Value::Char(value) => (kind::INT32, value.into()),
            Value::I32(value) => (kind::INT32, value as u64),
            Value::U32(value) => (kind::INT64, value.into()),
            Value::I64(value) => (kind::INT64, value as u64),
            Value::U64(value) => (kind::INT64, value),
            Value::Isize(value) => (kind::INT64, value as u64),
            Value::Usize(value) => (kind::INT64, value as u64),
            Value::F32(value) => (kind::FLOAT, f64::from(value).to_bits()),
            Value::F64(value) => (kind::DOUBLE, value.to_bits()),
            Value::String(text) => (kind::STRING, crate::c_string(&text).into_raw() as u64),
            Value::Object(object) => (kind::OBJECT, Box::into_raw(Box::new(object)) as u64),
        };
        Self { kind, bits }
    }
}

impl CValue {
    /// # Safety
    /// It holds what its kind says, and an object's runtime outlives the result.
    pub unsafe fn copy<'r>(self) -> Result<Value<'r>> {
        Ok(match self.kind {
            kind::NULL => Value::Null,
            kind::STRING | kind::OBJECT if self.bits == 0 => Value::Null,
            kind::BOOL => Value::Bool(self.bits != 0),
            kind::INT32 => Value::I32(self.bits as i32),
            kind::INT64 => Value::I64(self.bits as i64),
            kind::FLOAT => Value::F32(f64::from_bits(self.bits) as f32),
            kind::DOUBLE => Value::F64(f64::from_bits(self.bits)),
            // SAFETY: the caller's promise.
            kind::STRING => Value::String(unsafe { crate::text(self.bits as *const c_char) }),
            // SAFETY: the caller's promise.
            kind::OBJECT => unsafe { &*(self.bits as *const Object) }.into(),
            other => return Err(Error::Mismatch(format!("{other} is not a cilica_kind"))),
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_release(value: CValue) {
    match value.kind {
        // SAFETY: `from` gave it up, and C gives it back once.
        kind::STRING => drop(unsafe { CString::from_raw(value.bits as *mut c_char) }),
        // SAFETY: as above.
        kind::OBJECT => drop(unsafe { Box::from_raw(value.bits as *mut Object) }),
        _ => {}
    }
}
