//! [`Facts`] for one compilation.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use cilica_abi::value::Shape;
use cilica_jit_api::facts::*;
use cilica_jit_api::{Facts, MethodId, StringId, Symbol, TypeId};
use cilica_metadata::signature::TypeHead;
use cilica_metadata::{Blob, Error, Table, Token};
use cilica_types::{InModule, LoadError, Member, Method, SignatureReader};
use smallvec::SmallVec;

use crate::describe::{field_facts, method_facts, signature_facts, storage, type_facts};
use crate::stubs::marshal::{self, Block};
use crate::stubs::{Referent, SyntheticBody};
use crate::{Environment, calls, describe, field_id, ids, method_id, method_of, relations, stubs, type_id, type_of};

pub(crate) enum Failure {
    Load(LoadError),
    /// Names what is not built yet.
    Unsupported(String),
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::Load(error)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Where the locals and tokens of the method being imported come from.
enum Source {
    /// With each local's part of the signature, so that only those in use are loaded.
    Metadata(SmallVec<[&'static [u8]; 8]>),
    Synthetic(Arc<SyntheticBody>),
}

/// Answers about one method at a time: the one whose definition was last asked for.
pub struct Env<'a> {
    environment: &'a Environment,
    source: RefCell<Source>,
    error: Cell<Option<LoadError>>,
    unsupported: Cell<Option<String>>,
}

impl<'a> Env<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        let source = RefCell::new(Source::Metadata(SmallVec::new()));
        Self { environment, source, error: Cell::new(None), unsupported: Cell::new(None) }
    }

    /// After `CompileError::Unresolved`, either this or [`Env::take_unsupported`] says why.
    pub fn take_error(&self) -> Option<LoadError> {
        self.error.take()
    }

    pub fn take_unsupported(&self) -> Option<String> {
        self.unsupported.take()
    }

    #[inline]
    fn answer<T>(&self, question: impl FnOnce() -> Result<T>) -> Option<T> {
        match question() {
            Ok(answer) => return Some(answer),
            Err(Failure::Load(error)) => self.error.set(Some(error)),
            Err(Failure::Unsupported(what)) => self.unsupported.set(Some(what)),
        }
        None
    }

    fn define(&self, method: Method) -> Result<Definition> {
        let facts = method_facts(self.environment, method)?;
        let mut definition = Definition {
            target: method.system().instruction_sets().target,
            il: Cow::Borrowed(&[]),
            max_stack: 0,
            local_count: 0,
            zeroes_locals: false,
            clauses: Vec::new(),
            synchronized: method.is_synchronized(),
            reads_only_immutables: crate::intrinsics::reads_only_immutables(method),
            initializes: describe::entry_initializers(method)?,
            debugged_row: describe::has_stop_points(method).then(|| method.token().row()),
            method: facts,
        };
        if definition.method.intrinsic.is_some_and(|intrinsic| intrinsic.always_expands()) {
            return Ok(definition);
        }
        if let Some(body) = method.executed_body()? {
            if crate::intrinsics::is_placeholder(method, body.code) {
                return Err(Failure::Unsupported(format!("the intrinsic {method}")));
            }
            let locals = local_signatures(method, body.locals).in_module(method.module())?;
            definition.il = Cow::Borrowed(body.code);
            definition.clauses = body.clauses.iter().map(describe::clause).collect();
            (definition.max_stack, definition.local_count) = (body.max_stack.into(), locals.len() as u32);
            definition.zeroes_locals = body.init_locals;
            self.source.replace(Source::Metadata(locals));
        } else {
            let body = stubs::body_of(method, self.environment)?;
            definition.il = Cow::Owned(body.il.clone());
            definition.clauses = body.clauses.iter().map(describe::clause).collect();
            (definition.max_stack, definition.local_count) = (body.max_stack, body.locals.len() as u32);
            definition.zeroes_locals = body.zeroes_locals;
            self.source.replace(Source::Synthetic(body));
        }
        Ok(definition)
    }

    /// What a token of a synthetic body means; `None` if the body is from metadata.
    #[inline]
    fn synthetic(&self, scope: Method, token: u32) -> Result<Option<Referent>> {
        match &*self.source.borrow() {
            Source::Metadata(_) => Ok(None),
            Source::Synthetic(body) => {
                body.tokens.get(&token).copied().map(Some).ok_or_else(|| bad_token(scope, token))
            }
        }
    }

    #[inline]
    fn member(&self, scope: MethodId, token: u32) -> Result<Member> {
        let scope = method_of(scope);
        match self.synthetic(scope, token)? {
            None => Ok(scope.module().resolve_member(Token(token), scope.context())?),
            Some(Referent::Member(member)) => Ok(member),
            Some(_) => Err(bad_token(scope, token)),
        }
    }
}

#[cold]
fn bad_token(scope: Method, token: u32) -> Failure {
    LoadError::bad_image(scope.module(), Error::BadToken(Token(token))).into()
}

fn local_signatures(method: Method, token: Token) -> cilica_metadata::Result<SmallVec<[&'static [u8]; 8]>> {
    if token.is_nil() {
        return Ok(SmallVec::new());
    }
    if !token.is(Table::StandAloneSig) {
        return Err(Error::BadToken(token));
    }
    let mut blob = Blob::new(method.module().metadata().stand_alone_sig(token.row())?.signature());
    let count = blob.locals_header()?;
    let mut locals = SmallVec::with_capacity(count as usize);
    for _ in 0..count {
        locals.push(blob.skip_type()?);
    }
    Ok(locals)
}

/// Loads the local's type only if it may be a struct.
fn read_local(scope: Method, signature: &'static [u8]) -> Result<Local> {
    use cilica_abi::value::Scalar;
    let (mut blob, mut pinned) = (Blob::new(signature), false);
    let scalar = loop {
        match blob.type_head().in_module(scope.module())? {
            TypeHead::Pinned => pinned = true,
            TypeHead::Modifier { .. } | TypeHead::GenericInstance => {}
            TypeHead::Class(token) if !token.is(Table::TypeSpec) => break Scalar::Ref,
            TypeHead::Vector | TypeHead::Array => break Scalar::Ref,
            TypeHead::Byref => break Scalar::Byref,
            TypeHead::Pointer | TypeHead::FunctionPointer(_) => break Scalar::I64,
            _ => {
                let ty = SignatureReader::new(scope.module(), scope.context(), signature).read_type()?;
                return Ok(Local { storage: storage(ty), pinned });
            }
        }
    };
    Ok(Local { storage: Storage::Scalar(scalar), pinned })
}

impl Facts for Env<'_> {
    fn method_name(&self, method: MethodId) -> String {
        method_of(method).to_string()
    }

    fn definition(&self, method: MethodId) -> Option<Definition> {
        self.answer(|| self.define(method_of(method)))
    }

    fn local(&self, scope: MethodId, index: u32) -> Option<Local> {
        match &*self.source.borrow() {
            Source::Metadata(locals) => self.answer(|| read_local(method_of(scope), locals[index as usize])),
            Source::Synthetic(body) => {
                let local = body.locals[index as usize];
                let block = body.native.blocks.iter().find(|block| block.0 == index as usize);
                let storage = block.map_or_else(|| storage(local.ty), |block| Storage::Struct(block.1.id()));
                Some(Local { storage, pinned: local.is_pinned })
            }
        }
    }

    fn type_token(&self, scope: MethodId, token: u32) -> Option<TypeFacts> {
        self.answer(|| match self.member(scope, token)? {
            Member::Type(ty) if ty.contains_generic_parameters() => {
                Err(LoadError::type_load(ty, ty.module(), " because it lacks its type arguments").into())
            }
            Member::Type(ty) => Ok(type_facts(ty)),
            _ => Err(bad_token(method_of(scope), token)),
        })
    }

    fn field_token(&self, scope: MethodId, token: u32) -> Option<FieldFacts> {
        self.answer(|| match self.member(scope, token)? {
            Member::Field(field) => field_facts(field, method_of(scope)),
            _ => Err(bad_token(method_of(scope), token)),
        })
    }

    fn method_token(&self, scope: MethodId, token: u32) -> Option<MethodFacts> {
        self.answer(|| match self.member(scope, token)? {
            Member::Method(method) => method_facts(self.environment, method),
            _ => Err(bad_token(method_of(scope), token)),
        })
    }

    fn string_token(&self, scope: MethodId, token: u32) -> Option<StringId> {
        let scope = method_of(scope);
        self.answer(|| match self.synthetic(scope, token)? {
            None => Ok(ids::module_literal(scope.module(), Token(token))?),
            Some(Referent::String(string)) => Ok(string),
            Some(_) => Err(bad_token(scope, token)),
        })
    }

    fn signature_token(&self, scope: MethodId, token: u32) -> Option<CallSite> {
        if let Source::Synthetic(body) = &*self.source.borrow()
            && let Some(site) = &body.native.call
        {
            return Some(site.clone());
        }
        let scope = method_of(scope);
        self.answer(|| {
            let signature = match self.synthetic(scope, token)? {
                None => scope.module().resolve_signature(Token(token), scope.context())?,
                Some(Referent::Signature(signature)) => signature,
                Some(_) => return Err(bad_token(scope, token)),
            };
            if signature.convention.is_unmanaged() {
                return marshal::indirect_call(signature, scope, self.environment);
            }
            Ok(CallSite { signature: signature_facts(&signature, false)?, convention: CallConvention::Managed })
        })
    }

    fn handle_token(&self, scope: MethodId, token: u32) -> Option<Handle> {
        self.answer(|| {
            if let Some(Referent::Symbol(symbol)) = self.synthetic(method_of(scope), token)? {
                return Ok(Handle::Symbol(symbol));
            }
            Ok(match self.member(scope, token)? {
                Member::Type(ty) => Handle::Type(type_facts(ty)),
                Member::Method(method) => Handle::Method(method_id(method)),
                Member::Field(field) => {
                    Handle::Field { id: field_id(field), mapped_size: field.rva_data()?.map(|data| data.len() as u32) }
                }
            })
        })
    }

    fn shape(&self, ty: TypeId) -> Option<Shape> {
        Block::from_id(ty).map(Block::shape).or_else(|| {
            self.answer(|| Ok(type_of(ty).validate_definition().and_then(|()| type_of(ty).shape())?.clone()))
        })
    }

    fn native_shape(&self, ty: TypeId) -> Option<Shape> {
        Block::from_id(ty).or_else(|| self.answer(|| Ok(Block::of_type(type_of(ty))?))).map(Block::shape)
    }

    fn vector_of(&self, element: TypeId) -> Option<TypeId> {
        self.answer(|| Ok(type_id(type_of(element).vector()?)))
    }

    fn underlying_type(&self, ty: TypeId) -> Option<Underlying> {
        let ty = type_of(ty);
        self.answer(|| match ty.nullable_argument() {
            Some(argument) => Ok(Underlying { ty: type_facts(argument), offset: ty.get_field("value")?.offset()? }),
            None => Ok(Underlying { ty: type_facts(ty.underlying_type()), offset: 0 }),
        })
    }

    fn construction(&self, constructor: MethodId) -> Option<Construction> {
        self.answer(|| calls::construction(method_of(constructor)))
    }

    fn virtual_call(&self, method: MethodId) -> Option<VirtualCall> {
        self.answer(|| calls::virtual_call(method_of(method)))
    }

    fn constrained_call(&self, ty: TypeId, method: MethodId) -> Option<ConstrainedCall> {
        self.answer(|| calls::constrained_call(self.environment, type_of(ty), method_of(method)))
    }

    fn function_pointer(&self, id: MethodId) -> Symbol {
        let method = method_of(id);
        let is_native_entry = method.is_static()
            && method.has_attribute("System.Runtime.InteropServices", "UnmanagedCallersOnlyAttribute");
        if is_native_entry { Symbol::NativeEntry(id) } else { Symbol::Method(id) }
    }

    fn delegate_binding(&self, delegate: TypeId, method: MethodId, overridden: bool) -> Option<DelegateBinding> {
        self.answer(|| calls::delegate_binding(self.environment, type_of(delegate), method_of(method), overridden))
    }

    fn library_method(&self, method: LibraryMethod) -> Option<MethodId> {
        self.answer(|| Ok(method_id(self.environment.library_method(method)?)))
    }

    fn same_type(&self, left: TypeId, right: TypeId) -> Option<bool> {
        relations::same_type(type_of(left), type_of(right))
    }

    fn is_castable(&self, from: TypeId, to: TypeId) -> Option<bool> {
        relations::is_castable(type_of(from), type_of(to))
    }
}
