//! Hand-built functions through the whole back end, judged by their listings and their safepoints.

use cilica_abi::convention::x64::CALLEE_SAVED;
use cilica_abi::thread::Trap;
use cilica_abi::value::RootKind;
use cilica_jit_api::MethodId;
use cilica_jit_api::optimized_code::{self as code, Location, OptimizedCode};
use cilica_jit_api::slot_ir::{OpIndex, Origin, Slot};
use cilica_jit_ssa::Scalar::{Byref, F64, I32, I64, Ref};
use cilica_jit_ssa::*;

struct Builder {
    function: Function,
    block: Block,
}

impl Builder {
    fn new<const N: usize>(types: [Scalar; N]) -> (Self, [Value; N]) {
        let mut function = Function::default();
        let block = function.add_block();
        function.parameters = types.map(Passed::Scalar).to_vec();
        let parameters = types.map(|ty| function.add_parameter(block, ty));
        (Self { function, block }, parameters)
    }

    fn add(&mut self, op: Op, ty: impl Into<Option<Scalar>>, args: &[Value]) -> Value {
        self.function.append(self.block, Instruction::new(op, ty.into(), args))
    }

    fn add_with_site(&mut self, op: Op, ty: impl Into<Option<Scalar>>, args: &[Value]) -> Value {
        let value = self.add(op, ty, args);
        let origin = Origin { il_offset: 0, region: None };
        let site = Site { method: MethodId(1), op: OpIndex(value.0), origin, caller: None };
        self.function[value].site = Some(self.function.sites.push(site));
        value
    }

    fn call(&mut self) -> Value {
        let call = Call { callee: Callee::Cell, arguments: <_>::default(), results: <_>::default() };
        let (call, cell) = (self.function.calls.push(call), self.function.constant(I64, 0x1000));
        self.add_with_site(Op::Call(call), None, &[cell])
    }

    fn jump(&mut self, target: Block, args: &[Value]) {
        self.add(Op::Jump, None, &[]);
        self.function[self.block].edges.push(Edge::jump(target, args.to_vec()));
    }

    fn branch(&mut self, condition: Condition, args: [Value; 2], probability: f32) -> [Block; 2] {
        self.add(Op::Branch(condition), None, &args);
        [probability, 1.0 - probability].map(|share| {
            let target = self.function.add_block();
            self.function[self.block].edges.push(Edge::branch(target, share));
            target
        })
    }

    fn finish(mut self, results: &[Value]) -> OptimizedCode {
        self.add(Op::Return, None, results);
        verify(&self.function).unwrap();
        let code = cilica_jit_codegen::generate(&self.function, &cilica_jit_ssa::Flow::new(&self.function)).unwrap();
        assert_eq!(
            code,
            cilica_jit_codegen::generate(&self.function, &cilica_jit_ssa::Flow::new(&self.function)).unwrap()
        );
        code
    }
}

fn load(scalar: Scalar, offset: i32) -> Op {
    Op::Load(MemoryAccess::new(scalar, offset, Alias::Unknown))
}

fn store(scalar: Scalar, offset: i32) -> Op {
    Op::Store { access: MemoryAccess::new(scalar, offset, Alias::Unknown), barrier: false }
}

fn listing(code: &OptimizedCode) -> Vec<String> {
    cilica_jit_listing::decode(code.target, &code.code[..code.instruction_bytes as usize])
        .map(|line| line.text)
        .collect()
}

fn mnemonics(code: &OptimizedCode) -> String {
    let listing = listing(code);
    let words = listing.iter().filter_map(|line| line.split_whitespace().next());
    words.filter(|&word| word != "nop" && word != "int3").collect::<Vec<_>>().join(" ")
}

#[test]
fn a_leaf_has_no_frame() {
    let (mut code, [a, b]) = Builder::new([I32, I32]);
    let two = code.function.constant(I32, 2);
    let scaled = code.add(Op::Binary(BinaryOp::ShiftLeft), I32, &[b, two]);
    let sum = code.add(Op::Binary(BinaryOp::Add), I32, &[a, scaled]);
    assert_eq!(mnemonics(&code.finish(&[sum])), "lea ret");
}

#[test]
fn a_bounds_check_reads_the_length_itself_and_is_the_null_check() {
    let (mut code, [array, index, sum]) = Builder::new([Ref, I64, F64]);
    let length = code.add_with_site(load(I64, 8), I64, &[array]);
    code.add_with_site(Op::ExitIf(Condition::AboveOrEqual, Exit::Trap(Trap::IndexOutOfRange)), None, &[index, length]);
    let address = code.add(Op::ElementAddress { first: 16, stride: 8 }, Byref, &[array, index]);
    let element = code.add(load(F64, 0), F64, &[address]);
    let sum = code.add(Op::Binary(BinaryOp::Add), F64, &[element, sum]);
    let code = code.finish(&[sum]);
    assert_eq!(mnemonics(&code), "push mov cmp jae vaddsd pop ret mov call");
    let prologue_bytes = 4;
    assert_eq!(code.safepoints[0].offset, prologue_bytes + 1);
    assert_eq!(code.safepoints.len(), 2);
}

#[test]
fn a_load_is_not_folded_past_a_store() {
    let (mut code, [from, to, other]) = Builder::new([Byref, Byref, I64]);
    let loaded = code.add(load(I64, 0), I64, &[from]);
    code.add(store(I64, 0), None, &[to, other]);
    let result = code.add(Op::Binary(BinaryOp::Xor), I64, &[other, loaded]);
    let listing = listing(&code.finish(&[result]));
    assert!(listing[0].starts_with("mov") && listing[0].contains("[rdi]"), "{listing:?}");
}

#[test]
fn an_update_in_place_is_one_instruction() {
    let (mut code, [object]) = Builder::new([Ref]);
    let (count, one) = (code.add(load(I32, 8), I32, &[object]), code.function.constant(I32, 1));
    let more = code.add(Op::Binary(BinaryOp::Add), I32, &[count, one]);
    code.add(store(I32, 8), None, &[object, more]);
    assert_eq!(mnemonics(&code.finish(&[])), "add ret");
}

#[test]
fn a_loop_that_tests_at_its_top_takes_one_branch_a_turn() {
    let (mut code, [limit]) = Builder::new([I32]);
    let (header, zero) = (code.function.add_block(), code.function.constant(I32, 0));
    let count = code.function.add_parameter(header, I32);
    code.jump(header, &[zero]);
    code.block = header;
    let [body, exit] = code.branch(Condition::Less, [count, limit], 0.99);
    code.block = body;
    let three = code.function.constant(I32, 3);
    let next = code.add(Op::Binary(BinaryOp::Add), I32, &[count, three]);
    code.jump(header, &[next]);
    code.block = exit;
    assert_eq!(mnemonics(&code.finish(&[count])), "xor jmp add cmp jl ret");
}

#[test]
fn a_call_reports_just_the_references_that_are_read_after_it() {
    let (mut code, [array]) = Builder::new([Ref]);
    let references: Vec<_> = (0..9).map(|index| code.add(load(Ref, 8 * index), Ref, &[array])).collect();
    let (pointer, number) = (code.add(load(Byref, 80), Byref, &[array]), code.add(load(I64, 88), I64, &[array]));
    code.call();
    for &value in &references[1..] {
        code.add(store(Ref, 0), None, &[pointer, value]);
    }
    code.call();
    code.add(Op::KeepAlive, None, &[references[0]]);
    let code = code.finish(&[number]);
    let count = |at: usize, kind| code.roots_at(&code.safepoints[at]).iter().filter(|root| root.1 == kind).count();
    assert_eq!((count(0, RootKind::Ref), count(0, RootKind::Byref)), (9, 1));
    assert_eq!((count(1, RootKind::Ref), count(1, RootKind::Byref)), (1, 0));
    for (location, _) in code.safepoints.iter().flat_map(|safepoint| code.roots_at(safepoint)) {
        if let Location::Register(register) = location {
            assert!(CALLEE_SAVED.contains(register));
            assert!(code.saved_registers.iter().any(|(saved, _)| saved == register));
        }
    }
}

#[test]
fn guards_share_a_state_whose_references_are_roots() {
    let (mut code, [object, number]) = Builder::new([Ref, I32]);
    let seven = code.function.constant(I32, 7);
    let entry = |slot, scalar, value| StateEntry {
        holder: Holder::Part { activation: 0, slot: Slot(slot), offset: 0, scalar },
        value: StateValue::Value(value),
    };
    let entries = vec![entry(0, Ref, object), entry(1, I32, seven)];
    let state = code.function.states.push(FrameState { activations: 1, objects: Vec::new(), entries });
    for condition in [Condition::Less, Condition::Equal] {
        let guard =
            code.add_with_site(Op::ExitIf(condition, Exit::Deoptimize(Guess::ColdPath)), None, &[number, seven]);
        code.function[guard].state = Some(state);
    }
    let code = code.finish(&[]);
    let [code::FrameState { activations, .. }] = &code.states[..] else { panic!("{:?}", code.states) };
    let code::StateValue::In(location) = activations[0].parts[0].1.value else { panic!("{activations:?}") };
    assert_eq!(activations[0].parts[1].1.value, code::StateValue::Const(7));
    for safepoint in &code.safepoints {
        assert_eq!((safepoint.state, safepoint.guess), (Some(0), Some(Guess::ColdPath)));
        assert_eq!(code.roots_at(safepoint), [(location, RootKind::Ref)]);
    }
}

#[test]
fn an_early_return_comes_before_the_prologue() {
    let (mut code, [count]) = Builder::new([I64]);
    let two = code.function.constant(I64, 2);
    let [early, late] = code.branch(Condition::Less, [count, two], 0.6);
    code.block = early;
    code.add(Op::Return, None, &[count]);
    code.block = late;
    code.call();
    let mnemonics = mnemonics(&code.finish(&[count]));
    assert!(mnemonics.starts_with("cmp jge mov ret push"), "{mnemonics}");
}
