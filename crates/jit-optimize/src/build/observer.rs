//! Remembers the runtime's answers, and turns symbols and constant data into values.

use std::rc::Rc;

use cilica_jit_api::observations::{Binding, Constant, MethodTraits};
use cilica_jit_api::slot_ir::SymbolIndex;
use cilica_jit_api::{MethodId, Observations, Symbol, TypeId};
use cilica_jit_ssa::{Alias, Condition, MemoryAccess, Op, Scalar, Value};
use hashbrown::HashMap;

use super::Builder;
use crate::emit::{LENGTH, Test};
use crate::method::Method;

pub(super) struct Observer<'a> {
    pub runtime: &'a dyn Observations,
    traits: HashMap<MethodId, MethodTraits>,
    methods: HashMap<MethodId, Option<Rc<Method>>>,
    throwers: HashMap<MethodId, bool>,
    bindings: HashMap<Symbol, Binding>,
    symbols_by_value: HashMap<i64, Symbol>,
}

impl<'a> Observer<'a> {
    pub fn new(runtime: &'a dyn Observations) -> Self {
        Self {
            runtime,
            traits: HashMap::new(),
            methods: HashMap::new(),
            throwers: HashMap::new(),
            bindings: HashMap::new(),
            symbols_by_value: HashMap::new(),
        }
    }

    pub fn traits(&mut self, method: MethodId) -> MethodTraits {
        *self.traits.entry(method).or_insert_with(|| self.runtime.method_traits(method))
    }

    pub fn method(&mut self, id: MethodId) -> Option<Rc<Method>> {
        self.methods.entry(id).or_insert_with(|| Method::observe(self.runtime, id, None).ok().map(Rc::new)).clone()
    }

    /// Cheaper than observing the whole method.
    pub fn never_returns(&mut self, id: MethodId) -> bool {
        match self.methods.get(&id) {
            Some(method) => method.as_ref().is_some_and(|method| !method.returns),
            None => *self
                .throwers
                .entry(id)
                .or_insert_with(|| self.runtime.body(id).is_some_and(|exact| !crate::method::returns(&exact.body))),
        }
    }

    pub fn bound(&mut self, symbol: Symbol) -> Option<i64> {
        match self.binding(symbol) {
            Binding::Bound(bits) => Some(bits as i64),
            Binding::Lazy(_) => None,
        }
    }

    pub fn type_with_handle(&mut self, handle: i64) -> Option<TypeId> {
        if let Some(&Symbol::Type(ty)) = self.symbols_by_value.get(&handle) {
            return Some(ty);
        }
        let ty = self.runtime.profiled_type(handle as u64)?;
        self.symbols_by_value.insert(handle, Symbol::Type(ty));
        Some(ty)
    }

    fn binding(&mut self, symbol: Symbol) -> Binding {
        *self.bindings.entry(symbol).or_insert_with(|| {
            let binding = self.runtime.binding(symbol);
            if let Binding::Bound(bits) = binding
                && matches!(
                    symbol,
                    Symbol::Type(_)
                        | Symbol::TypeObject(_)
                        | Symbol::String(_)
                        | Symbol::StaticAddress(_)
                        | Symbol::ThreadStatic(_)
                        | Symbol::Method(_)
                )
            {
                self.symbols_by_value.insert(bits as i64, symbol);
            }
            binding
        })
    }
}

impl Builder<'_, '_> {
    pub(super) fn symbol(&self, index: SymbolIndex) -> Symbol {
        self.current().method.symbol(index)
    }

    pub(super) fn type_named(&self, index: SymbolIndex) -> Option<TypeId> {
        match self.symbol(index) {
            Symbol::Type(ty) => Some(ty),
            _ => None,
        }
    }

    pub(super) fn link(&mut self, symbol: Symbol) -> Value {
        let ty = if matches!(symbol, Symbol::String(_) | Symbol::TypeObject(_)) { Scalar::Ref } else { Scalar::I64 };
        let word = match self.observer.binding(symbol) {
            Binding::Bound(bits) => return self.emitter.constant(ty, bits as i64),
            Binding::Lazy(word) => word,
        };
        let op = Op::Bind { word, initializes: matches!(symbol, Symbol::ClassInitialized(_)) };
        let value = self.emitter.find_numbered(op, ty, &[]).unwrap_or_else(|| {
            let at = self.throwing_position();
            self.emitter.number(op, ty, &[], at)
        });
        self.lazy_symbols.insert(value, symbol);
        value
    }

    pub(super) fn symbol_of(&self, value: Value) -> Option<Symbol> {
        match self.emitter.function[value].op {
            Op::Const(bits) => self.observer.symbols_by_value.get(&bits).copied(),
            Op::Bind { .. } => self.lazy_symbols.get(&value).copied(),
            _ => None,
        }
    }

    /// A load, unless the runtime knows what is there. The address has been checked for null.
    pub(super) fn load(&mut self, address: Value, access: MemoryAccess) -> Value {
        let (base, distance) = self.emitter.split_address(address);
        let Some(symbol) = self.symbol_of(base) else { return self.emitter.load(address, access) };
        let access = self.classified(base, access);
        let offset = u32::try_from(i64::from(access.offset) + i64::from(distance))
            .ok()
            .filter(|_| !access.volatile && !access.scalar.is_vector());
        let runtime = self.observer.runtime;
        let constant = offset.and_then(|offset| {
            let field = if let Symbol::StaticAddress(field) = symbol { Some(field) } else { None };
            let read_only = field.and_then(|field| runtime.constant_static(field, offset, access.scalar));
            read_only.or_else(|| runtime.constant_at(symbol, offset, access.scalar))
        });
        let value = match constant {
            None => return self.emitter.load(address, access),
            Some(Constant::Bits(bits)) => self.emitter.constant(access.scalar.widened(), bits),
            Some(Constant::Symbol(symbol)) if self.observer.bound(symbol).is_some() => self.link(symbol),
            Some(Constant::Symbol(_)) => return self.emitter.load(address, access),
            Some(Constant::Object { ty, length }) => {
                let object = self.emitter.load(address, MemoryAccess { alias: Alias::Immutable, ..access });
                self.emitter.declare_object(object, self.observer.bound(Symbol::Type(ty)));
                if let Some(length) = length {
                    let left = self.emitter.load(object, LENGTH);
                    let right = self.emitter.constant(Scalar::I32, length.into());
                    self.emitter.assume(Test { condition: Condition::Equal, left, right }, true);
                }
                object
            }
        };
        self.emitter.coerce(value, access.scalar)
    }

    /// The access, marked if it is to a static field.
    pub(super) fn classified(&mut self, address: Value, access: MemoryAccess) -> MemoryAccess {
        let (base, _) = self.emitter.split_address(address);
        match self.symbol_of(base) {
            Some(Symbol::StaticAddress(_)) => MemoryAccess { alias: Alias::Static, ..access },
            _ => access,
        }
    }
}
