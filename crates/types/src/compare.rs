//! Compares two signatures in place. Custom modifiers count, and a type is loaded only when its name
//! matches the other side's.

use cilica_metadata::signature::{MAX_DEPTH, MethodHeader, TOO_DEEP, TypeHead, kind};
use cilica_metadata::{Blob, ElementType, Table, Token};
use smallvec::smallvec;

use crate::{Context, InModule, LoadError, Module, Result, SignatureReader, Type, TypeList};

/// One of the two signatures.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    module: Module,
    blob: Blob<'a>,
    /// What `!n` stands for. If neither side has any, `!n` equals only `!n`.
    type_arguments: &'a [Type],
}

impl<'a> Side<'a> {
    pub fn new(module: Module, signature: &'a [u8], type_arguments: &'a [Type]) -> Self {
        Self { module, blob: Blob::new(signature), type_arguments }
    }

    fn head(&mut self) -> Result<TypeHead> {
        self.blob.type_head().in_module(self.module)
    }

    fn is_at_substitution(&self) -> bool {
        !self.type_arguments.is_empty() && self.blob.peek() == Some(ElementType::Var as u8)
    }

    fn load_type(&mut self, generic_count: u32) -> Result<Type> {
        // No type argument mentions a method's parameters, so any type that cannot be in one will do for them.
        let unmatched: TypeList =
            smallvec![self.module.system().stand_in(u32::MAX); generic_count.min(0xFFFF) as usize];
        let context = Context { type_arguments: self.type_arguments, method_arguments: &unmatched };
        SignatureReader::new(self.module, context, self.blob.skip_type().in_module(self.module)?).read_type()
    }
}

/// Both must be method signatures, or both field signatures.
pub(crate) fn signatures_match(left: Side<'_>, right: Side<'_>) -> Result<bool> {
    if left.module == right.module && left.type_arguments == right.type_arguments && left.blob == right.blob {
        return Ok(true);
    }
    let mut comparison = Comparison { left, right, generic_count: 0 };
    if left.blob.peek() == Some(kind::FIELD) {
        let are_fields = comparison.left.blob.field_header().and(comparison.right.blob.field_header()).is_ok();
        return Ok(are_fields && comparison.types(1, 0)?);
    }
    let left_header = comparison.left.blob.method_header().in_module(left.module)?;
    let right_header = comparison.right.blob.method_header().in_module(right.module)?;
    comparison.generic_count = left_header.generic_count;
    comparison.methods(left_header, right_header, 0)
}

impl Type {
    /// Whether a signature in this type's metadata says the same as one in `other`'s, once both types'
    /// arguments are put in.
    pub fn signature_equals(self, signature: &[u8], other: Self, other_signature: &[u8]) -> Result<bool> {
        let side = |ty: Self, signature| Side::new(ty.module(), signature, ty.type_arguments());
        signatures_match(side(self, signature), side(other, other_signature))
    }
}

struct Comparison<'a> {
    left: Side<'a>,
    right: Side<'a>,
    generic_count: u32,
}

impl Comparison<'_> {
    /// The left may be a call site, with variable arguments after those that the right declares.
    fn methods(&mut self, left: MethodHeader, right: MethodHeader, depth: u32) -> Result<bool> {
        let has_extra = left.kind() == kind::VARARG && left.param_count > right.param_count;
        let fixed = MethodHeader { param_count: if has_extra { right.param_count } else { left.param_count }, ..left };
        Ok(fixed == right
            && self.types(right.param_count + 1, depth)?
            && (!has_extra || self.left.head()? == TypeHead::Sentinel))
    }

    fn types(&mut self, count: u32, depth: u32) -> Result<bool> {
        if depth > MAX_DEPTH {
            return Err(LoadError::bad_image(self.left.module, TOO_DEEP));
        }
        for _ in 0..count {
            if !self.one_type(depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn one_type(&mut self, depth: u32) -> Result<bool> {
        use TypeHead as T;
        if self.left.is_at_substitution() || self.right.is_at_substitution() {
            return Ok(self.left.load_type(self.generic_count)? == self.right.load_type(self.generic_count)?);
        }
        Ok(match (self.left.head()?, self.right.head()?) {
            (T::Class(left), T::Class(right)) | (T::ValueType(left), T::ValueType(right)) => {
                self.tokens(left, right, depth)?
            }
            (T::Modifier { required, token }, T::Modifier { required: other, token: right }) => {
                required == other && self.tokens(token, right, depth)? && self.types(1, depth)?
            }
            (T::FunctionPointer(left), T::FunctionPointer(right)) => self.methods(left, right, depth)?,
            (left, right) if left != right => false,
            (T::Simple(_) | T::Var(_) | T::MethodVar(_) | T::Handle(_), _) => true,
            (T::GenericInstance, _) => {
                self.types(1, depth)? && {
                    let count = self.left.blob.type_count().in_module(self.left.module)?;
                    self.right.blob.type_count() == Ok(count) && self.types(count, depth)?
                }
            }
            (T::Array, _) => self.types(1, depth)? && self.left.blob.array_shape() == self.right.blob.array_shape(),
            _ => self.types(1, depth)?,
        })
    }

    fn tokens(&self, left: Token, right: Token, depth: u32) -> Result<bool> {
        let (left_module, right_module) = (self.left.module, self.right.module);
        if left.is(Table::TypeSpec) && right.is(Table::TypeSpec) {
            let blob = |module: Module, token: Token| {
                module.metadata().type_spec(token.row()).map(|row| Blob::new(row.signature())).in_module(module)
            };
            let left = Side { blob: blob(left_module, left)?, ..self.left };
            let right = Side { blob: blob(right_module, right)?, ..self.right };
            return Self { left, right, ..*self }.types(1, depth);
        }
        Ok((left_module == right_module && left == right)
            || (left_module.metadata().type_name(left) == right_module.metadata().type_name(right)
                && left_module.resolve_definition(left, 0)? == right_module.resolve_definition(right, 0)?))
    }
}
