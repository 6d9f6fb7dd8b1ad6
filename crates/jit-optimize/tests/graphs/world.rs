//! A runtime made of hand-written bodies. Every symbol is bound; types are sealed classes of 32 bytes.

use std::sync::Arc;

use cilica_abi::value::{Piece, Scalar, Shape};
use cilica_jit_api::observations::{Binding, CallTarget, Constant, ExactBody, Inlining, MethodTraits, TypeTraits};
use cilica_jit_api::optimized_code::{Guess, OptimizeRequest, OptimizedCode};
use cilica_jit_api::profile::{FIRST_SITE_WORD, site_starts, site_words};
use cilica_jit_api::slot_ir::*;
use cilica_jit_api::{FieldId, MethodId, Observations, Symbol, TypeId};

pub const I32: Ty = Ty::Scalar(Scalar::I32);
pub const I64: Ty = Ty::Scalar(Scalar::I64);
pub const REF: Ty = Ty::Scalar(Scalar::Ref);
pub const BYREF: Ty = Ty::Scalar(Scalar::Byref);
/// Two `I32`s.
pub const PAIR: Ty = Ty::Struct(ShapeIndex(0));
/// Has no body, so it is never inlined.
pub const OPAQUE: u64 = 99;

const HANDLES: u64 = 0x1000_0000;
const CELLS: u64 = 0x2000_0000;

pub const fn handle(ty: u64) -> u64 {
    HANDLES + ty
}

pub const fn slot(number: u32) -> Operand {
    Operand::Slot(Slot(number))
}

pub struct Method {
    pub body: Body,
    pub inlining: Inlining,
    pub failed: Vec<(OpIndex, Guess)>,
    counts: Vec<(usize, Vec<u64>)>,
}

impl Method {
    pub fn new(parameters: &[Ty], locals: &[Ty], result: Option<Ty>) -> Self {
        let info = |&ty| SlotInfo { ty, exposed: false, shared_with_filter: false, pinned: false };
        let pieces = [0, 4].map(|offset| Piece { offset, scalar: Scalar::I32 });
        let body = Body {
            slots: parameters.iter().chain(locals).map(info).collect(),
            parameter_count: parameters.len() as u32,
            result,
            shapes: vec![Shape { size: 8, align: 4, pieces: pieces.into_iter().collect(), roots: Default::default() }],
            ..Body::default()
        };
        Self { body, inlining: Inlining::Default, failed: Vec::new(), counts: Vec::new() }
    }

    pub fn op(mut self, op: Op) -> Self {
        if let Op::AddressOf { slot, .. } = op {
            self.body.slots[slot.index()].exposed = true;
        }
        self.body.origins.push(Origin { il_offset: self.body.ops.len() as u32, region: None });
        self.body.ops.push(op);
        self
    }

    /// The profile of the last operation.
    pub fn counted(mut self, counts: &[u64]) -> Self {
        self.counts.push((self.body.ops.len() - 1, counts.to_vec()));
        self
    }

    pub fn copy(self, to: u32, from: Operand) -> Self {
        self.op(Op::Move { to: Slot(to), from })
    }

    pub fn add(self, to: u32, left: Operand, right: Operand) -> Self {
        self.op(Op::Binary { op: BinaryOp::Add, ty: Scalar::I32, to: Slot(to), left, right })
    }

    pub fn load(self, ty: Ty, to: u32, base: u32, offset: u32) -> Self {
        let from = Place::Memory { base: Slot(base), offset };
        self.op(Op::Load { ty, to: Slot(to), from, access: Access::default() })
    }

    pub fn store(self, ty: Ty, base: u32, offset: u32, value: Operand) -> Self {
        self.op(Op::Store { ty, to: Place::Memory { base: Slot(base), offset }, value, access: Access::default() })
    }

    pub fn branch(self, condition: Condition, left: Operand, right: Operand, target: u32) -> Self {
        self.op(Op::Branch { test: Comparison { condition, ty: Scalar::I32, left, right }, target: OpIndex(target) })
    }

    pub fn returns(self, value: Operand) -> Self {
        self.op(Op::Return { value: Some(value) })
    }

    pub fn allocate(mut self, to: u32, ty: u64) -> Self {
        let ty = self.symbol(Symbol::Type(TypeId(ty)));
        self.op(Op::NewObject { to: Slot(to), ty })
    }

    pub fn call(mut self, to: Option<u32>, method: u64, arguments: &[u32]) -> Self {
        let callee = Callee::Direct(self.symbol(Symbol::Method(MethodId(method))));
        self.call_with(to, callee, arguments)
    }

    /// On an object of type `n`, this runs method `n`.
    pub fn call_interface(mut self, to: Option<u32>, arguments: &[u32]) -> Self {
        let callee = Callee::Dispatch(self.symbol(Symbol::Dispatch(MethodId(OPAQUE))));
        self.call_with(to, callee, arguments)
    }

    pub fn call_with(mut self, to: Option<u32>, callee: Callee, slots: &[u32]) -> Self {
        let arguments = List { start: self.body.arguments.len() as u32, len: slots.len() as u32 };
        for &number in slots {
            self.body.arguments.push(Argument { value: slot(number), ty: self.body.slot_type(Slot(number)) });
        }
        self.op(Op::Call { to: to.map(Slot), callee, arguments })
    }

    pub fn symbol(&mut self, symbol: Symbol) -> SymbolIndex {
        self.body.symbols.push(symbol);
        SymbolIndex(self.body.symbols.len() as u32 - 1)
    }
}

struct World(Vec<Method>);

/// The first method's graph, after the first simplification. The rest of the pipeline must accept it.
pub fn graph(methods: Vec<Method>, replace_at: Option<u32>) -> String {
    graph_after("simplify", methods, replace_at)
}

fn request(replace_at: Option<u32>) -> OptimizeRequest {
    OptimizeRequest {
        detail: Default::default(),
        method: MethodId(0),
        replace_at: replace_at.map(OpIndex),
        speculate: true,
        stress_seed: None,
    }
}

pub fn code(method: Method) -> OptimizedCode {
    cilica_jit_optimize::optimize(&World(vec![method]), &request(None)).unwrap()
}

pub fn graph_after(wanted: &str, methods: Vec<Method>, replace_at: Option<u32>) -> String {
    let mut text = None;
    let mut watch = |pass: &str, graph: &cilica_jit_ssa::Function| {
        if pass == wanted {
            text.get_or_insert_with(|| graph.to_string());
        }
    };
    cilica_jit_optimize::optimize_watched(&World(methods), &request(replace_at), &mut watch).unwrap();
    text.unwrap()
}

impl Observations for World {
    fn describe(&self, symbol: Symbol) -> String {
        format!("{symbol:?}")
    }

    fn method_traits(&self, method: MethodId) -> MethodTraits {
        MethodTraits {
            il_size: 10,
            builtin: None,
            inlining: self.0.get(method.0 as usize).map_or(Inlining::Never, |method| method.inlining),
        }
    }

    fn evaluate(&self, _: MethodId, _: [i64; 2]) -> i64 {
        unreachable!("no method is a pure function")
    }

    fn body(&self, method: MethodId) -> Option<ExactBody> {
        let body = &self.0.get(method.0 as usize)?.body;
        Some(ExactBody { body: Arc::new(body.clone()), symbols: body.symbols[..].into() })
    }

    fn profile(&self, method: MethodId) -> Option<Vec<u64>> {
        let Method { body, counts, .. } = self.0.get(method.0 as usize).filter(|method| !method.counts.is_empty())?;
        let starts: Vec<_> = site_starts(body).collect();
        let mut words = vec![0; (FIRST_SITE_WORD + body.ops.iter().map(site_words).sum::<u32>()) as usize];
        counts.iter().for_each(|(op, counts)| words[starts[*op] as usize..][..counts.len()].copy_from_slice(counts));
        Some(words)
    }

    fn failed_guesses(&self, method: MethodId) -> Vec<(OpIndex, Guess)> {
        self.0[method.0 as usize].failed.clone()
    }

    fn binding(&self, symbol: Symbol) -> Binding {
        Binding::Bound(match symbol {
            Symbol::Type(ty) => handle(ty.0),
            Symbol::Method(method) | Symbol::Dispatch(method) => CELLS + method.0,
            Symbol::ClassInitialized(_) => return Binding::Lazy(CELLS - 8),
            _ => unreachable!("no test links {symbol:?}"),
        })
    }

    fn type_traits(&self, _: TypeId) -> Option<TypeTraits> {
        Some(TypeTraits { exact: true, is_interface: false, base_size: 32, component_size: 0, element: None })
    }

    fn type_cache_hash(&self, _: u64) -> Option<u32> {
        None
    }

    fn object_type(&self) -> TypeId {
        TypeId(0)
    }

    fn profiled_type(&self, handle: u64) -> Option<TypeId> {
        Some(TypeId(handle - HANDLES))
    }

    fn cell_target(&self, cell: u64) -> Option<CallTarget> {
        Some(CallTarget { method: MethodId(cell - CELLS), unboxes: false })
    }

    fn dispatch_target(&self, receiver: TypeId, _: MethodId) -> Option<CallTarget> {
        Some(CallTarget { method: MethodId(receiver.0), unboxes: false })
    }

    fn can_cast(&self, from: TypeId, to: TypeId) -> Option<bool> {
        Some(from == to)
    }

    fn constant_static(&self, _: FieldId, _: u32, _: Scalar) -> Option<Constant> {
        None
    }

    fn constant_at(&self, _: Symbol, _: u32, _: Scalar) -> Option<Constant> {
        None
    }
}
