//! Turns signature blobs into types, in a generic context.

use cilica_metadata::signature::{MAX_DEPTH, MethodHeader, TOO_DEEP, TypeHead, kind};
use cilica_metadata::{Blob, Table, Token};

use crate::{InModule, LoadError, Module, Result, Type, TypeList};

/// What `!n` and `!!n` mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context<'a> {
    pub type_arguments: &'a [Type],
    pub method_arguments: &'a [Type],
}

impl Context<'_> {
    pub const EMPTY: Self = Self { type_arguments: &[], method_arguments: &[] };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallingConvention {
    Managed,
    VarArg,
    /// The platform's default, or whichever the modifiers name.
    Unmanaged,
    C,
    StdCall,
    ThisCall,
    FastCall,
}

impl CallingConvention {
    pub fn is_unmanaged(self) -> bool {
        !matches!(self, Self::Managed | Self::VarArg)
    }
}

/// Custom modifiers are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// There is a receiver, which is not among the parameters.
    pub has_this: bool,
    /// The first parameter is the receiver. `has_this` is then false.
    pub explicit_this: bool,
    pub convention: CallingConvention,
    /// Marked `CallConvSuppressGCTransition`.
    pub suppresses_gc_transition: bool,
    pub ret: Type,
    pub params: &'static [Type],
}

impl Signature {
    pub fn managed(has_this: bool, ret: Type, params: &[Type]) -> Self {
        Self {
            has_this,
            explicit_this: false,
            convention: CallingConvention::Managed,
            suppresses_gc_transition: false,
            ret,
            params: ret.system().type_list(params),
        }
    }

    pub fn lifetime(&self) -> crate::Lifetime {
        self.ret.lifetime().with(self.params)
    }

    pub fn map_types(&self, mut map: impl FnMut(Type) -> Type) -> Self {
        let ret = map(self.ret);
        let params: TypeList = self.params.iter().copied().map(map).collect();
        Self {
            ret,
            params: if *params == *self.params { self.params } else { ret.system().type_list(&params) },
            ..*self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    pub ty: Type,
    pub is_pinned: bool,
}

pub struct SignatureReader<'a> {
    module: Module,
    context: Context<'a>,
    blob: Blob<'a>,
    depth: u32,
    trusts_handles: bool,
    pub(crate) used_context: bool,
}

impl<'a> SignatureReader<'a> {
    #[inline]
    pub fn new(module: Module, context: Context<'a>, bytes: &'a [u8]) -> Self {
        Self { module, context, blob: Blob::new(bytes), depth: 0, trusts_handles: false, used_context: false }
    }

    /// For the signatures of a `DynamicMethod`, which name types by their handles.
    ///
    /// # Safety
    /// Every handle in `bytes` must have come from [`Type::handle`].
    pub unsafe fn with_handles(module: Module, context: Context<'a>, bytes: &'a [u8]) -> Self {
        Self { trusts_handles: true, ..Self::new(module, context, bytes) }
    }

    /// The bytes not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.blob.rest()
    }

    pub fn read_method(&mut self) -> Result<Signature> {
        let header = self.blob.method_header().in_module(self.module)?;
        self.method_after(header)
    }

    pub fn read_field(&mut self) -> Result<Type> {
        self.blob.field_header().in_module(self.module)?;
        self.read_type()
    }

    pub fn read_locals(&mut self) -> Result<Vec<Local>> {
        let count = self.blob.locals_header().in_module(self.module)?;
        let mut locals = Vec::with_capacity(count as usize);
        for _ in 0..count {
            let is_pinned = prefixes(self.blob).any(|head| head == TypeHead::Pinned);
            locals.push(Local { ty: self.read_type()?, is_pinned });
        }
        Ok(locals)
    }

    pub(crate) fn read_instantiation(&mut self) -> Result<TypeList> {
        let count = self.blob.instantiation_header().in_module(self.module)?;
        self.read_types(count)
    }

    #[inline]
    fn read_types(&mut self, count: u32) -> Result<TypeList> {
        let mut types = TypeList::new();
        for _ in 0..count {
            types.push(self.read_type()?);
        }
        Ok(types)
    }

    fn method_after(&mut self, header: MethodHeader) -> Result<Signature> {
        let convention = match header.kind() {
            kind::VARARG => CallingConvention::VarArg,
            kind::UNMANAGED => CallingConvention::Unmanaged,
            kind::C => CallingConvention::C,
            kind::STDCALL => CallingConvention::StdCall,
            kind::THISCALL => CallingConvention::ThisCall,
            kind::FASTCALL => CallingConvention::FastCall,
            _ => CallingConvention::Managed,
        };
        let suppresses_gc_transition = convention.is_unmanaged() && self.has_modifier("CallConvSuppressGCTransition");
        let ret = self.read_type()?;
        let params = self.module.system().type_list(&self.read_types(header.param_count)?);
        let explicit_this = header.explicit_this();
        Ok(Signature {
            has_this: header.has_this() && !explicit_this,
            explicit_this,
            convention,
            suppresses_gc_transition,
            ret,
            params,
        })
    }

    fn has_modifier(&self, name: &str) -> bool {
        prefixes(self.blob).any(|head| {
            matches!(head, TypeHead::Modifier { token, .. }
                if self.module.metadata().type_name(token) == Some(("System.Runtime.CompilerServices", name)))
        })
    }

    pub fn read_type(&mut self) -> Result<Type> {
        loop {
            return match self.blob.type_head().in_module(self.module)? {
                head if is_prefix(head) => continue,
                TypeHead::Simple(element) => self.module.system().simple_type(element).ok_or_else(|| self.invalid()),
                TypeHead::Class(token) | TypeHead::ValueType(token) if !token.is(Table::TypeSpec) => {
                    self.module.resolve_definition(token, 0)?.typical()
                }
                TypeHead::Var(index) => self.argument(self.context.type_arguments, index),
                TypeHead::MethodVar(index) => self.argument(self.context.method_arguments, index),
                // SAFETY: whoever made the reader trust handles vouched for them.
                TypeHead::Handle(handle) if self.trusts_handles => Ok(unsafe { Type::from_handle(handle as usize) }),
                _ if self.depth == MAX_DEPTH => Err(LoadError::bad_image(self.module, TOO_DEEP)),
                head => {
                    self.depth += 1;
                    let ty = self.read_compound(head);
                    self.depth -= 1;
                    ty
                }
            };
        }
    }

    fn read_compound(&mut self, head: TypeHead) -> Result<Type> {
        match head {
            TypeHead::GenericInstance => self.read_instance(),
            TypeHead::Pointer => self.read_type()?.pointer(),
            TypeHead::Byref => self.read_type()?.byref(),
            TypeHead::Vector => self.read_type()?.vector(),
            TypeHead::Array => self.read_type()?.array(self.blob.array_shape().in_module(self.module)?.rank),
            TypeHead::FunctionPointer(header) => Ok(self.module.system().function_pointer(&self.method_after(header)?)),
            TypeHead::Class(token) | TypeHead::ValueType(token) => self.read_specification(token),
            _ => Err(self.invalid()),
        }
    }

    fn read_instance(&mut self) -> Result<Type> {
        let start = self.blob;
        let definition = match self.blob.type_head().in_module(self.module)? {
            TypeHead::Class(token) | TypeHead::ValueType(token) => self.module.resolve_definition(token, 0)?,
            _ => {
                self.blob = start;
                self.read_type()?.definition().ok_or_else(|| self.invalid())?
            }
        };
        let count = self.blob.type_count().in_module(self.module)?;
        definition.instantiate(&self.read_types(count)?)
    }

    fn read_specification(&mut self, token: Token) -> Result<Type> {
        let bytes = self.module.metadata().type_spec(token.row()).in_module(self.module)?.signature();
        let mut inner = Self { depth: self.depth, ..Self::new(self.module, self.context, bytes) };
        let ty = inner.read_type();
        self.used_context |= inner.used_context;
        ty
    }

    #[inline]
    fn argument(&mut self, arguments: &[Type], index: u32) -> Result<Type> {
        self.used_context = true;
        arguments.get(index as usize).copied().ok_or_else(|| {
            LoadError::bad_image(
                self.module,
                format_args!("a signature uses generic parameter {index}, which is not in scope"),
            )
        })
    }

    fn invalid(&self) -> LoadError {
        LoadError::bad_image(self.module, "a signature holds an invalid type")
    }
}

/// Says something about the type that follows, without changing which type it is.
#[inline]
fn is_prefix(head: TypeHead) -> bool {
    matches!(head, TypeHead::Modifier { .. } | TypeHead::ModifierHandle { .. } | TypeHead::Pinned | TypeHead::Sentinel)
}

fn prefixes(mut blob: Blob<'_>) -> impl Iterator<Item = TypeHead> {
    std::iter::from_fn(move || blob.type_head().ok().filter(|&head| is_prefix(head)))
}
