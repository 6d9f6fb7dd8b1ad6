//! Answers the optimizer about this process with only what another process can check or supply.
//!
//! Addresses are made up. Of `static readonly` fields only booleans, nulls and exact types are told, so that none of a
//! program's data reaches the disk. Each such answer, and each class taken to be initialized, becomes a condition.

use std::cell::{Cell, RefCell};

use cilica_abi::value::Scalar;
use cilica_cache::NameWriter;
use cilica_jit_api::observations::{Binding, Builtin, CallTarget, Constant, ExactBody, MethodTraits, TypeTraits};
use cilica_jit_api::optimized_code::Guess;
use cilica_jit_api::slot_ir::OpIndex;
use cilica_jit_api::{FieldId, MethodId, Observations, Symbol, TypeId};
use cilica_types::{Known, Module};
use hashbrown::{HashMap, HashSet};

use super::profile::map_values;
use super::relocation::{ALIGNMENT_BITS, MOST_TARGETS, Pass};
use super::target::Target;
use crate::ids;
use crate::runtime::Runtime;
use crate::tiering::observations::Process;

/// What the process that installs the code can be expected to have done by then.
#[derive(Clone, Copy)]
pub(super) enum Outlook<'a> {
    /// As much as this one had: it loaded these assemblies, and initialized this many classes before the method was hot.
    Rerun { loaded: &'a HashSet<Module>, classes: usize },
    /// No program has run here.
    Precompiled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Initialized(TypeId),
    Static { field: FieldId, offset: u32, scalar: Scalar, value: Constant },
}

/// Targets with one identity have one address, in any process.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Address(u64),
    Text(Vec<u16>),
    Named(Target),
}

pub(super) struct Told {
    pub target: Target,
    pub low_bits: u8,
    address: Option<u64>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub targets: Vec<Told>,
    numbers: HashMap<Identity, usize>,
    pub conditions: Vec<Condition>,
    /// The assemblies of all that the optimizer learned of by observation.
    pub modules: Vec<Module>,
    pub profiled: Vec<MethodId>,
    /// This process's own optimizer would have been told more.
    pub is_improvable: bool,
    pub is_overfull: bool,
}

pub(super) struct Observer<'a> {
    process: Process,
    outlook: Outlook<'a>,
    pub pass: Cell<Pass>,
    pub notes: RefCell<Notes>,
}

/// What may be stored of the value of a `static readonly` field.
pub(super) fn storable_part(field: FieldId, scalar: Scalar, value: Constant) -> Option<Constant> {
    let is_boolean = || ids::field(field).field_type().is_ok_and(|ty| ty.is(Known::Boolean));
    match value {
        Constant::Bits(0) if scalar == Scalar::Ref => Some(value),
        Constant::Bits(0 | 1) if is_boolean() => Some(value),
        Constant::Symbol(Symbol::TypeObject(_)) => Some(value),
        Constant::Object { ty, .. } => Some(Constant::Object { ty, length: None }),
        _ => None,
    }
}

impl<'a> Observer<'a> {
    pub fn new(runtime: &'static Runtime, outlook: Outlook<'a>) -> Self {
        let process = Process(runtime, runtime.types.permanent());
        Self { process, outlook, pass: Pass::First.into(), notes: RefCell::default() }
    }

    /// Whether installing code that names this would load no assembly that the program does not load by itself.
    fn is_at_hand(&self, symbol: Symbol) -> bool {
        let mut names = NameWriter::default();
        let is_loaded = |module| match self.outlook {
            Outlook::Rerun { loaded, .. } => loaded.contains(module),
            Outlook::Precompiled => true,
        };
        let is_at_hand = names.symbol(symbol).is_some() && names.modules().iter().all(is_loaded);
        let modules = &mut self.notes.borrow_mut().modules;
        for module in names.modules().iter().filter(|_| is_at_hand) {
            if !modules.contains(module) {
                modules.push(*module);
            }
        }
        is_at_hand
    }

    fn made_up_address(&self, target: Target, address: Option<u64>) -> u64 {
        let identity = match (target, address) {
            (Target::Value(Symbol::String(literal)), _) => Identity::Text(self.process.0.environment.literal(literal)),
            (_, Some(address)) => Identity::Address(address),
            (_, None) => Identity::Named(target),
        };
        let notes = &mut *self.notes.borrow_mut();
        let number = *notes.numbers.entry(identity).or_insert_with(|| {
            notes.targets.push(Told { target, low_bits: (address.unwrap_or(0) & ALIGNMENT_BITS) as u8, address });
            notes.targets.len() - 1
        });
        notes.is_overfull |= number >= MOST_TARGETS;
        self.pass.get().address(number, notes.targets[number].low_bits)
    }

    fn real_address(&self, made_up: u64) -> Option<u64> {
        let (pass, notes) = (self.pass.get(), self.notes.borrow());
        let number = pass.target_near(made_up)?;
        notes.targets.get(number).filter(|told| pass.address(number, told.low_bits) == made_up)?.address
    }

    fn require(&self, condition: Condition) {
        let conditions = &mut self.notes.borrow_mut().conditions;
        if !conditions.contains(&condition) {
            conditions.push(condition);
        }
    }

    fn was_initialized(&self, ty: cilica_types::Type) -> bool {
        let Outlook::Rerun { classes, .. } = self.outlook else {
            self.notes.borrow_mut().is_improvable = true;
            return false;
        };
        self.process.0.initialization_number(ty).is_some_and(|number| number <= classes)
    }
}

impl Observations for Observer<'_> {
    fn describe(&self, symbol: Symbol) -> String {
        self.process.describe(symbol)
    }

    fn method_traits(&self, method: MethodId) -> MethodTraits {
        // Spelled out, so that a new field cannot carry an address into stored code unnoticed.
        let MethodTraits { il_size, inlining, builtin } = self.process.method_traits(method);
        let has_address = matches!(builtin, Some(Builtin::PureFunction(_)));
        self.notes.borrow_mut().is_improvable |= has_address;
        MethodTraits { il_size, inlining, builtin: builtin.filter(|_| !has_address) }
    }

    fn evaluate(&self, _: MethodId, _: [i64; 2]) -> i64 {
        unreachable!("stored code is told of no pure function")
    }

    fn type_cache_hash(&self, _: u64) -> Option<u32> {
        None
    }

    fn body(&self, method: MethodId) -> Option<ExactBody> {
        let is_storable = super::baseline::key_of(ids::method(method)).is_some();
        (is_storable && self.is_at_hand(Symbol::Method(method))).then(|| self.process.body(method))?
    }

    fn profile(&self, method: MethodId) -> Option<Vec<u64>> {
        let (runtime, mut words) = (self.process.0, self.process.profile(method)?);
        map_values(&*runtime.shared_body(ids::method(method))?, &mut words, |value, is_cell| {
            let target = Target::profiled(value, is_cell, runtime).filter(|it| self.is_at_hand(it.symbol()))?;
            Some(self.made_up_address(target, Some(value)))
        });
        self.notes.borrow_mut().profiled.push(method);
        Some(words)
    }

    fn failed_guesses(&self, method: MethodId) -> Vec<(OpIndex, Guess)> {
        self.process.failed_guesses(method)
    }

    fn binding(&self, symbol: Symbol) -> Binding {
        let word = || Binding::Lazy(self.made_up_address(Target::Word(symbol), None));
        let value = |address| Binding::Bound(self.made_up_address(Target::Value(symbol), address));
        if !matches!(symbol, Symbol::String(_)) && !self.is_at_hand(symbol) {
            return word();
        }
        match (symbol, Target::Value(symbol).existing_address(self.process.0), self.outlook) {
            (Symbol::ClassInitialized(ty), ..) if !ids::ty(ty).has_class_constructor() => Binding::Bound(1),
            (Symbol::ClassInitialized(ty), ..) if self.was_initialized(ids::ty(ty)) => {
                self.require(Condition::Initialized(ty));
                Binding::Bound(1)
            }
            (Symbol::ClassInitialized(_), ..) => word(),
            (_, Some(address), _) => value(Some(address)),
            // Installing the code allocates these.
            (Symbol::String(_) | Symbol::TypeObject(_) | Symbol::StaticAddress(_), None, Outlook::Precompiled) => {
                value(None)
            }
            _ => word(),
        }
    }

    fn type_traits(&self, ty: TypeId) -> Option<TypeTraits> {
        self.process.type_traits(ty)
    }

    fn object_type(&self) -> TypeId {
        self.process.object_type()
    }

    fn profiled_type(&self, handle: u64) -> Option<TypeId> {
        self.process.profiled_type(self.real_address(handle)?)
    }

    fn cell_target(&self, cell: u64) -> Option<CallTarget> {
        self.process.cell_target(self.real_address(cell)?)
    }

    fn dispatch_target(&self, receiver: TypeId, method: MethodId) -> Option<CallTarget> {
        self.process.dispatch_target(receiver, method)
    }

    fn can_cast(&self, from: TypeId, to: TypeId) -> Option<bool> {
        self.process.can_cast(from, to)
    }

    fn constant_static(&self, field: FieldId, offset: u32, scalar: Scalar) -> Option<Constant> {
        let owner = ids::field(field).owner();
        if !ids::field(field).is_init_only() || (owner.has_class_constructor() && !self.was_initialized(owner)) {
            return None;
        }
        let whole = self.process.constant_static(field, offset, scalar)?;
        let value = storable_part(field, scalar, whole).filter(|value| match *value {
            Constant::Object { ty, .. } => self.is_at_hand(Symbol::Type(ty)),
            Constant::Symbol(symbol) => self.is_at_hand(symbol),
            Constant::Bits(_) => true,
        });
        // Mapped data is part of the assembly, and `constant_at` tells it.
        self.notes.borrow_mut().is_improvable |= value != Some(whole) && !ids::field(field).has_rva();
        value.inspect(|&value| self.require(Condition::Static { field, offset, scalar, value }))
    }

    fn constant_at(&self, symbol: Symbol, offset: u32, scalar: Scalar) -> Option<Constant> {
        match symbol {
            Symbol::Type(_) | Symbol::TypeObject(_) | Symbol::String(_) | Symbol::StaticAddress(_) => {
                self.process.constant_at(symbol, offset, scalar)
            }
            // A thread-static field's number depends on the order of first uses.
            _ => {
                self.notes.borrow_mut().is_improvable |= self.process.constant_at(symbol, offset, scalar).is_some();
                None
            }
        }
    }
}
