//! Answers the optimizer's questions about this process.

use cilica_abi::method_table::{self, MethodTable};
use cilica_abi::object::{LENGTH, METHOD_TABLE, STRING_CHARS};
use cilica_abi::value::Scalar;
use cilica_jit_api::observations::{
    Binding, Builtin, CallTarget, Constant, ExactBody, Inlining, MethodTraits, TypeTraits,
};
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{FieldId, MethodId, Observations, Symbol, TypeId};
use cilica_jit_env::{method_id, type_id};
use cilica_metadata::flags::{method, method_impl};
use cilica_types::{Known, Type};

use crate::calls::cells::CellKind;
use crate::ids;
use crate::memory::read;
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;

/// With the lifetime of the code being compiled, which is told of nothing that it may outlive.
pub(crate) struct Process(pub &'static Runtime, pub cilica_types::Lifetime);

/// # Safety
/// `address` must hold a scalar of that size.
unsafe fn read_bits(address: usize, scalar: Scalar) -> i64 {
    // SAFETY: the caller's promise.
    unsafe {
        match scalar {
            Scalar::I8 => read::<i8>(address).into(),
            Scalar::U8 => read::<u8>(address).into(),
            Scalar::I16 => read::<i16>(address).into(),
            Scalar::U16 => read::<u16>(address).into(),
            Scalar::I32 => read::<i32>(address).into(),
            Scalar::F32 => read::<u32>(address).into(),
            _ => read(address),
        }
    }
}

fn byte_range_operation(method: cilica_types::Method) -> Option<Builtin> {
    let builtin = match method.name() {
        "SequenceEqual" => Builtin::BytesEqual,
        "Memmove" => Builtin::MoveBytes,
        "ClearWithoutReferences" => Builtin::ClearBytes,
        _ => return None,
    };
    let is_the_one =
        method.module().is_corelib() && method.owner().name() == "SpanHelpers" && method.type_arguments().is_empty();
    is_the_one.then_some(builtin)
}

type CFunction = unsafe extern "C" fn();

impl Process {
    /// The runtime calls that take and give only floats are the mathematical functions.
    fn pure_function(&self, method: cilica_types::Method) -> Option<(CFunction, Scalar)> {
        let signature = method.module().is_corelib().then(|| method.signature().ok())??;
        let scalar = signature.ret.scalar().filter(|scalar| scalar.is_float() && method.is_static())?;
        if !matches!(signature.params.len(), 1 | 2) || signature.params.iter().any(|&ty| ty != signature.ret) {
            return None;
        }
        match self.0.bindings.implementation(method) {
            Ok(Some(crate::Implementation::C(function))) => Some((function, scalar)),
            _ => None,
        }
    }

    /// What is known of the object that a never-changing slot refers to.
    fn constant_reference(&self, slot: usize, owner: cilica_types::Lifetime) -> Constant {
        // A thread in managed mode already keeps pauses away, and must not wait for this lock.
        let _no_pause = Mutator::current().is_none().then(|| self.0.threads.lock());
        // The optimizer keeps no lifetime alive. A dead one has lost its statics, and its code will never run.
        if crate::is_dead(owner) {
            return Constant::Bits(0);
        }
        // SAFETY: the slot is a static reference field, and nothing moves for now.
        let object: usize = unsafe { read(slot) };
        // SAFETY: as above; an object starts with its type.
        let Some(ty) = (object != 0).then(|| ids::type_at(unsafe { read(object) })).flatten() else {
            return Constant::Bits(0);
        };
        let (class, handle_offset) = self.0.runtime_type_class();
        // SAFETY: each read is of a field that objects of the tested type have.
        match (ty == class).then(|| ids::type_at(unsafe { read(object + handle_offset) })).flatten() {
            Some(represented) => Constant::Symbol(Symbol::TypeObject(type_id(represented))),
            None => {
                let has_length = ty.is_array() || ty.is(Known::String);
                Constant::Object {
                    ty: type_id(ty),
                    // SAFETY: arrays and strings have a length.
                    length: has_length.then(|| unsafe { read(object + LENGTH as usize) }),
                }
            }
        }
    }

    fn in_method_table(&self, ty: Type, offset: u32, scalar: Scalar) -> Option<Constant> {
        let table: &MethodTable = (!ty.is_type_desc()).then(|| ty.complete().ok())??;
        match offset {
            method_table::ELEMENT_TYPE if ty.is_array() => Some(Constant::Symbol(Symbol::Type(type_id(ty.element()?)))),
            _ if offset + scalar.size() <= 8 => {
                // SAFETY: the flags and the base size are final in a complete table.
                Some(Constant::Bits(unsafe { read_bits(std::ptr::from_ref(table) as usize + offset as usize, scalar) }))
            }
            _ => None,
        }
    }
}

impl Observations for Process {
    fn describe(&self, symbol: Symbol) -> String {
        self.0.describe(symbol)
    }

    fn method_traits(&self, method: MethodId) -> MethodTraits {
        let method = ids::method(method);
        let finds_its_caller = method.attributes() & method::REQUIRE_SECURITY_OBJECT != 0;
        let inlining = match method.impl_attributes() {
            flags if flags & method_impl::NO_INLINING != 0 || finds_its_caller || !super::may_optimize(method) => {
                Inlining::Never
            }
            flags if flags & method_impl::AGGRESSIVE_INLINING != 0 => Inlining::Aggressive,
            _ => Inlining::Default,
        };
        let il_size = crate::code::compile::il_size(method);
        let function = if il_size == 0 { self.pure_function(method) } else { None };
        let builtin = function.map(|(function, _)| Builtin::PureFunction(function as usize as u64));
        MethodTraits { il_size, inlining, builtin: builtin.or_else(|| byte_range_operation(method)) }
    }

    fn evaluate(&self, method: MethodId, arguments: [i64; 2]) -> i64 {
        let (function, scalar) = self.pure_function(ids::method(method)).expect("a pure function");
        // SAFETY: floats of either width travel in the low bits of the same registers, and a spare argument does no harm.
        let function = unsafe { std::mem::transmute::<CFunction, extern "C" fn(f64, f64) -> f64>(function) };
        let [first, second] = arguments.map(|bits| f64::from_bits(bits as u64));
        let errno = errno::errno();
        let bits = function(first, second).to_bits() as i64;
        errno::set_errno(errno);
        if scalar == Scalar::F32 { (bits as u32).into() } else { bits }
    }

    fn body(&self, method: MethodId) -> Option<ExactBody> {
        let method = ids::method(method);
        if method.module().is_modifiable() && !method.is_synthetic() {
            return None;
        }
        let body = self.0.shared_body(method).filter(|_| self.0.objection_to(method).is_none())?;
        self.0.environment.exact_body(body, method)
    }

    fn profile(&self, method: MethodId) -> Option<Vec<u64>> {
        let live = self.0.existing_baseline(ids::method(method)).map(|baseline| baseline.table.profile(baseline.form));
        self.0.with_saved_profile(ids::method(method), live.filter(|words| !words.is_empty()))
    }

    fn failed_guesses(&self, method: MethodId) -> Vec<(OpIndex, Guess)> {
        let mut guesses = self.0.saved_failed_guesses(ids::method(method));
        if let Some(progress) = self.0.tiering.lock().methods.get(&ids::method(method)) {
            guesses.retain(|guess| !progress.failed_guesses.contains(guess));
            guesses.extend(&progress.failed_guesses);
        }
        guesses
    }

    fn binding(&self, symbol: Symbol) -> Binding {
        match self.0.existing_value(symbol, self.1) {
            Ok(Some(value)) => Binding::Bound(value as u64),
            _ => Binding::Lazy(self.0.lazy_word(symbol, self.1).as_ptr() as u64),
        }
    }

    fn type_traits(&self, ty: TypeId) -> Option<TypeTraits> {
        cilica_jit_env::type_traits(ids::ty(ty))
    }

    fn type_cache_hash(&self, key: u64) -> Option<u32> {
        Some(method_table::type_cache::hash(key as usize))
    }

    fn object_type(&self) -> TypeId {
        type_id(self.0.types.object())
    }

    fn profiled_type(&self, handle: u64) -> Option<TypeId> {
        ids::type_at(handle as usize).filter(|ty| self.1.may_refer_to(ty.lifetime())).map(type_id)
    }

    fn cell_target(&self, cell: u64) -> Option<CallTarget> {
        // SAFETY: the optimizer asks only about values that have been called as cells.
        let (method, kind) = unsafe { self.0.cell_method(cell as usize) }?;
        (kind != CellKind::Dispatch && self.1.may_refer_to(method.lifetime()))
            .then_some(CallTarget { method: method_id(method), unboxes: kind == CellKind::Unboxing })
    }

    fn dispatch_target(&self, receiver: TypeId, method: MethodId) -> Option<CallTarget> {
        self.cell_target(self.0.resolve_call(ids::ty(receiver), ids::method(method)).ok()? as u64)
    }

    fn can_cast(&self, from: TypeId, to: TypeId) -> Option<bool> {
        let (from, to) = (ids::ty(from), ids::ty(to));
        from.is_instance_of(to).ok().filter(|_| from.decides_dynamically(to) == Ok(false))
    }

    fn constant_static(&self, field: FieldId, offset: u32, scalar: Scalar) -> Option<Constant> {
        let field = ids::field(field);
        if !field.is_init_only() || !self.0.is_initialized(field.owner()) {
            return None;
        }
        let shape = field.field_type().ok()?.shape().ok()?;
        let address = self.0.existing_static_address(field).ok()?? + offset as usize;
        let overlaps = |start: u32| start < offset + scalar.size() && offset < start + 8;
        match shape.roots.iter().find(|root| overlaps(root.offset)) {
            _ if offset + scalar.size() > shape.size => None,
            Some(root) => (root.offset == offset && scalar == Scalar::Ref)
                .then(|| self.constant_reference(address, field.lifetime())),
            // SAFETY: the scalar lies within the field.
            None => scalar.root_kind().is_none().then(|| Constant::Bits(unsafe { read_bits(address, scalar) })),
        }
    }

    fn constant_at(&self, symbol: Symbol, offset: u32, scalar: Scalar) -> Option<Constant> {
        let type_symbol = |ty: Type| Constant::Symbol(Symbol::Type(type_id(ty)));
        let within = |bytes: *const u8, size: usize, offset: u32| {
            // SAFETY: the scalar lies within `size` bytes.
            let bits = || Constant::Bits(unsafe { read_bits(bytes as usize + offset as usize, scalar) });
            (offset as usize + scalar.size() as usize <= size && scalar.root_kind().is_none()).then(bits)
        };
        match (symbol, offset, scalar) {
            (Symbol::Type(ty), ..) => self.in_method_table(ids::ty(ty), offset, scalar),
            (Symbol::TypeObject(_), METHOD_TABLE, Scalar::I64) => Some(type_symbol(self.0.runtime_type_class().0)),
            (Symbol::TypeObject(ty), _, Scalar::I64) => {
                (offset as usize == self.0.runtime_type_class().1).then(|| type_symbol(ids::ty(ty)))
            }
            (Symbol::String(_), METHOD_TABLE, Scalar::I64) => Some(type_symbol(self.0.types.string())),
            (Symbol::String(literal), LENGTH, Scalar::I32) => {
                Some(Constant::Bits(self.0.environment.literal(literal).len() as i64))
            }
            (Symbol::String(literal), STRING_CHARS.., _) => {
                let chars = self.0.environment.literal(literal);
                within(chars.as_ptr().cast(), 2 * chars.len(), offset - STRING_CHARS)
            }
            (Symbol::ThreadStatic(field), _, Scalar::I64) => {
                Some(Constant::Bits(self.0.thread_static(ids::field(field)).ok()?.word(offset)? as i64))
            }
            (Symbol::StaticAddress(field), ..) => {
                let field = ids::field(field);
                let is_constant = field.is_init_only() && !field.owner().has_class_constructor();
                let data = field.rva_data().ok()?.filter(|_| is_constant)?;
                within(data.as_ptr(), data.len(), offset)
            }
            _ => None,
        }
    }
}
