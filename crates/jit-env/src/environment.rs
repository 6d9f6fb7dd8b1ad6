//! What outlives one compilation: the thunks and the library methods that imported code calls.

use std::sync::{Mutex, OnceLock, PoisonError};

use cilica_jit_api::facts::LibraryMethod;
use cilica_jit_api::{StringId, Symbol};
use cilica_types::{Method, Result, Signature, Type, TypeSystem};
use foldhash::HashMap;

use crate::stubs::Thunk;
use crate::{MarshalStub, field_id, field_of, method_id, method_of, type_id, type_of};

/// Where a method's code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Implementation {
    /// The importer: from IL, a stub or an intrinsic.
    Il,
    FCall,
    /// With its entry point.
    QCall(&'static str),
}

pub fn implementation(method: Method) -> Implementation {
    if method.is_internal_call() && !method.owner().is_delegate() {
        let expands = crate::intrinsics::recognize(method).is_ok_and(|it| it.is_some_and(|it| it.always_expands()));
        return if expands { Implementation::Il } else { Implementation::FCall };
    }
    match method.native_import() {
        Some(import) if import.library == "QCall" && method.module().is_corelib() => {
            Implementation::QCall(import.entry_point)
        }
        _ => Implementation::Il,
    }
}

/// With its owner, what a thunk was made for.
#[derive(Clone, Copy)]
pub enum ThunkOrigin {
    OpenDelegate,
    Multicast,
    Boxing(Method),
}

pub fn thunk_origin(method: Method) -> Option<ThunkOrigin> {
    match *method.payload()?.downcast_ref()? {
        Thunk::OpenDelegate(_) => Some(ThunkOrigin::OpenDelegate),
        Thunk::Multicast(_) => Some(ThunkOrigin::Multicast),
        Thunk::Boxing(_, target) => Some(ThunkOrigin::Boxing(target)),
        Thunk::Invoke(_) | Thunk::Callback(..) => None,
    }
}

pub struct Environment {
    types: &'static TypeSystem,
    /// Even the smallest methods are called, not expanded, so that each is verified before it runs.
    pub calls_trivial_methods: std::sync::atomic::AtomicBool,
    thunks: Mutex<HashMap<Thunk, Method>>,
    marshal_stubs: Mutex<HashMap<MarshalStub, Method>>,
    library: [OnceLock<Method>; LibraryMethod::COUNT],
}

impl Environment {
    pub fn new(types: &'static TypeSystem) -> Self {
        Self {
            types,
            calls_trivial_methods: false.into(),
            thunks: Mutex::default(),
            marshal_stubs: Mutex::default(),
            library: Default::default(),
        }
    }

    pub fn literal(&self, id: StringId) -> Vec<u16> {
        crate::literal(id)
    }

    /// The symbol of one instantiation, given what the shared form's stand-ins stand for there.
    pub fn substitute(&self, symbol: Symbol, originals: &[Type]) -> Result<Symbol> {
        if originals.is_empty() {
            return Ok(symbol);
        }
        let ty = |id| type_id(type_of(id).substitute_stand_ins(originals));
        let method = |id| method_id(method_of(id).substitute_stand_ins(originals));
        let field = |id| field_id(field_of(id).substitute_stand_ins(originals));
        Ok(match symbol {
            Symbol::Type(id) => Symbol::Type(ty(id)),
            Symbol::TypeObject(id) => Symbol::TypeObject(ty(id)),
            Symbol::String(_) => symbol,
            Symbol::Method(id) => Symbol::Method(method(id)),
            Symbol::Dispatch(id) => Symbol::Dispatch(method(id)),
            Symbol::Constrained(constraint, id) => Symbol::Constrained(ty(constraint), method(id)),
            Symbol::MethodHandle(id) => Symbol::MethodHandle(method(id)),
            Symbol::FieldHandle(id) => Symbol::FieldHandle(field(id)),
            Symbol::StaticAddress(id) => Symbol::StaticAddress(field(id)),
            Symbol::ThreadStatic(id) => Symbol::ThreadStatic(field(id)),
            Symbol::ClassInitialized(id) => Symbol::ClassInitialized(ty(id)),
            Symbol::NativeImport(id) => Symbol::NativeImport(method(id)),
            Symbol::NativeEntry(id) => Symbol::NativeEntry(method(id)),
        })
    }

    /// `static void (cell, byref* arguments, byref result)`, which calls a cell with this method's
    /// signature. `this` is the first argument. Each byref points at the argument, except that a byref
    /// parameter or a struct's `this` is the byref itself. The result is stored as it is, a byref too.
    pub fn invoke_thunk(&self, method: Method) -> Result<Method> {
        let (signature, object, address) = (method.signature()?, self.types.object(), self.types.int32().byref()?);
        let representative = |ty: Type| match ty {
            _ if ty.is_reference_type() => object,
            _ if ty.is_byref() => address,
            _ if ty.is_pointer() => self.types.native_int(),
            _ => ty.underlying_type(),
        };
        let receiver = signature.has_this.then(|| method.receiver_type()).transpose()?;
        let params: Vec<_> = receiver.iter().chain(signature.params).copied().map(representative).collect();
        self.thunk(Thunk::Invoke(Signature::managed(false, representative(signature.ret), &params)))
    }

    /// What an open delegate calls: it drops the delegate and calls its `DELEGATE_OPEN_CELL`.
    pub fn open_delegate_thunk(&self, delegate: Type) -> Result<Method> {
        self.thunk(Thunk::OpenDelegate(delegate))
    }

    /// Invokes each delegate of the invocation list, and returns the last result.
    pub fn multicast_thunk(&self, delegate: Type) -> Result<Method> {
        self.thunk(Thunk::Multicast(delegate))
    }

    /// Calls `cell`, an `object (object target, object[] arguments)`, for a closed delegate of this type.
    pub fn callback_thunk(&self, delegate: Type, cell: usize) -> Result<Method> {
        self.thunk(Thunk::Callback(delegate, cell))
    }

    pub fn thunk_of(&self, owner: Type, origin: ThunkOrigin) -> Result<Method> {
        self.thunk(match origin {
            ThunkOrigin::OpenDelegate => Thunk::OpenDelegate(owner),
            ThunkOrigin::Multicast => Thunk::Multicast(owner),
            ThunkOrigin::Boxing(target) => Thunk::Boxing(owner, target),
        })
    }

    /// Drops the thunks of lifetimes that are about to be freed.
    pub fn forget(&self, is_dead: fn(cilica_types::Lifetime) -> bool) {
        self.thunks.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, method| !is_dead(method.lifetime()));
        self.marshal_stubs
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|_, method| !is_dead(method.lifetime()));
    }

    pub fn marshal_stub(&self, stub: MarshalStub) -> Result<Method> {
        let stubs = || self.marshal_stubs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&method) = stubs().get(&stub) {
            return Ok(method);
        }
        let method = stub.declare(self)?;
        Ok(*stubs().entry(stub).or_insert(method))
    }

    pub(crate) fn types(&self) -> &'static TypeSystem {
        self.types
    }

    /// What a `Symbol::Constrained` calls.
    pub fn constrained_target(&self, ty: Type, method: Method) -> Result<Method> {
        let target = ty.resolve_constrained(method)?;
        if target.is_static() || target.owner() == ty { Ok(target) } else { self.thunk(Thunk::Boxing(ty, target)) }
    }

    fn thunk(&self, thunk: Thunk) -> Result<Method> {
        let thunks = || self.thunks.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = thunks().get(&thunk) {
            return Ok(known);
        }
        // Loading the signature may run managed code, so no lock is held.
        let (name, owner, signature) = thunk.declaration()?;
        Ok(*thunks().entry(thunk).or_insert_with(|| {
            self.types.synthetic_method(name, owner, self.types.corelib(), signature, Box::new(thunk))
        }))
    }

    pub(crate) fn library_method(&self, method: LibraryMethod) -> Result<Method> {
        let known = &self.library[method as usize];
        if let Some(&method) = known.get() {
            return Ok(method);
        }
        let (namespace, owner, name, parameters) = match method {
            LibraryMethod::MonitorEnter => ("System.Threading", "Monitor", "Enter", 1),
            LibraryMethod::MonitorExit => ("System.Threading", "Monitor", "Exit", 1),
            LibraryMethod::GetType => ("System", "Object", "GetType", 0),
            LibraryMethod::TypeFromHandle => ("System", "RuntimeTypeHandle", "GetRuntimeTypeFromHandleMaybeNull", 1),
            LibraryMethod::MethodFromHandle => ("System", "RuntimeMethodInfoStub", "FromPtr", 1),
            LibraryMethod::FieldFromHandle => ("System", "RuntimeFieldInfoStub", "FromPtr", 1),
            LibraryMethod::CopyManyBytes => ("System", "SpanHelpers", "Memmove", 3),
            LibraryMethod::FillManyBytes => ("System", "SpanHelpers", "Fill", 3),
            LibraryMethod::ThrowNullDelegateTarget => {
                ("System", "MulticastDelegate", "ThrowNullThisInDelegateToInstance", 0)
            }
        };
        let found = self.types.corelib_type(namespace, owner)?.get_method(name, parameters)?;
        Ok(*known.get_or_init(|| found))
    }
}
