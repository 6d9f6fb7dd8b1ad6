//! Calls, memory, control flow, and what the code tells the runtime.

use std::sync::atomic::Ordering::Relaxed;

use cilica_abi::thread::{MODE_MANAGED, MODE_NATIVE, Trap};
use cilica_abi::value::Scalar::*;
use cilica_jit_api::slot_ir::*;

use crate::harness::{Builder, Thread};

const ACCESS: Access = Access { volatile: false, off_heap: false, immutable: false };

fn load(builder: &mut Builder, ty: Ty, base: Slot) -> Slot {
    let to = builder.slot(ty);
    builder.push(Op::Load { ty, to, from: Place::Memory { base, offset: 0 }, access: ACCESS });
    to
}

fn store(builder: &mut Builder, base: Slot, offset: u32, value: Slot) {
    let (ty, to) = (builder.body.slot_type(value), Place::Memory { base, offset });
    builder.push(Op::Store { ty, to, value: Operand::Slot(value), access: ACCESS });
}

fn address<T: ?Sized>(value: &mut T) -> u64 {
    (value as *mut T).cast::<u8>() as u64
}

#[test]
fn structs_of_every_size_are_copied_and_zeroed_exactly() {
    for (size, exposed) in (1..150).chain([9000]).flat_map(|size| [(size, false), (size, true)]) {
        let mut builder = Builder::default();
        let (from, to) = (builder.word_parameter(), builder.word_parameter());
        let ty = builder.shape(size as u32, &[], &[]);
        let (loaded, moved) = (load(&mut builder, ty, from), builder.slot(ty));
        builder.push(Op::Move { to: moved, from: Operand::Slot(loaded) });
        store(&mut builder, to, 0, moved);
        builder.push(Op::Store {
            ty,
            to: Place::Memory { base: from, offset: 0 },
            value: Operand::Const(0),
            access: ACCESS,
        });
        builder.body.slots.iter_mut().for_each(|slot| slot.exposed = exposed);

        let original: Vec<u8> = (0..=size).map(|index| (index % 250 + 1) as u8).collect();
        let (mut source, mut copy) = (original.clone(), vec![0xFF; size + 1]);
        builder.returning(to).run(address(&mut source[..]), address(&mut copy[..])).unwrap();
        assert_eq!(copy, [&original[..size], &[0xFF]].concat());
        assert_eq!(source, [&vec![0; size], &original[size..]].concat());
    }
}

#[test]
fn arguments_of_every_kind_arrive_and_a_struct_returns() {
    let types = |builder: &mut Builder| {
        let (small, large) =
            (builder.shape(16, &[(0, F64), (8, I32), (12, I16), (14, I16)], &[]), builder.shape(200, &[], &[]));
        let mut types = vec![small, large, small, Ty::Scalar(U8), small];
        types.extend([Ty::Scalar(F64); 7].into_iter().chain([Ty::Scalar(F32), Ty::Scalar(I64)]));
        types
    };
    let mut callee = Builder::default();
    let output = callee.word_parameter();
    let parameters: Vec<_> = types(&mut callee).into_iter().map(|ty| callee.parameter(ty)).collect();
    for (index, &parameter) in parameters.iter().enumerate() {
        store(&mut callee, output, 256 * index as u32, parameter);
    }
    let callee = callee.returning(parameters[4]);

    let mut caller = Builder::default();
    let (input, output) = (caller.word_parameter(), caller.word_parameter());
    let mut types = types(&mut caller);
    let mut values = vec![output];
    for (index, &ty) in types.iter().enumerate() {
        values.push(caller.slot(ty));
        let from = Place::Memory { base: input, offset: index as u32 };
        caller.push(Op::Load { ty, to: values[index + 1], from, access: ACCESS });
    }
    let (result, arguments, target) = (caller.slot(types[4]), caller.arguments(&values), caller.symbol(callee.cell()));
    caller.push(Op::Call { to: Some(result), callee: Callee::Direct(target), arguments });
    store(&mut caller, output, 256 * types.len() as u32, result);
    types.push(types[4]);
    let sizes: Vec<_> = types.iter().map(|&ty| caller.body.size_of(ty) as usize).collect();

    let (mut input, mut output): (Vec<u8>, _) = ((1..=255).collect(), [0u8; 4096]);
    caller.returning(result).run(address(&mut input[..]), address(&mut output)).unwrap();
    for (index, &size) in sizes.iter().enumerate() {
        let start = if index + 1 == sizes.len() { 4 } else { index };
        assert_eq!(output[256 * index..][..size], input[start..][..size], "value {index}");
    }
}

#[test]
fn each_symbol_binds_once() {
    let mut builder = Builder::default();
    let (sum, value) = (builder.word_parameter(), builder.local(I64));
    for number in 1..=300 {
        let symbol = builder.symbol(number);
        builder.push(Op::Link { to: value, symbol });
        builder.push(Op::Binary {
            op: BinaryOp::Add,
            ty: I64,
            to: sum,
            left: Operand::Slot(sum),
            right: Operand::Slot(value),
        });
    }
    let (method, mut thread) = (builder.returning(sum), Thread::new());
    assert_eq!([thread.run(&method, 0, 0), thread.run(&method, 1, 0)], [Ok(45150), Ok(45151)]);
    assert_eq!(thread.stub_calls, 300);
}

#[test]
fn a_loop_keeps_its_profile_and_ticks_when_hot_or_polled() {
    let mut builder = Builder::default();
    let turns = builder.parameter(Ty::Scalar(I32));
    let left = Operand::Slot(turns);
    builder.body.switch_targets = vec![OpIndex(4), OpIndex(3)];
    builder.push(Op::LoopHead { replaceable: true });
    builder.push(Op::Binary { op: BinaryOp::Subtract, ty: I32, to: turns, left, right: Operand::Const(1) });
    builder.push(Op::Switch { value: turns, targets: List { start: 0, len: 2 } });
    let test = Comparison { condition: Condition::Greater, ty: I32, left, right: Operand::Const(1) };
    builder.push(Op::Branch { test, target: OpIndex(0) });
    let (method, mut thread) = (builder.returning(turns), Thread::new());

    method.set_countdowns(1, 7);
    assert_eq!(thread.run(&method, 10, 0), Ok(1));
    assert_eq!(method.profile(), [1, 0, 1, 8, 8, 1]);
    assert_eq!(thread.stub_calls, 2);

    method.set_countdowns(100, 100);
    thread.context.poll.store(1, Relaxed);
    assert_eq!(thread.run(&method, 1, 0), Ok(0));
    assert_eq!(thread.stub_calls, 4);
}

#[test]
fn indices_are_checked_at_their_own_width() {
    let mut array = [0u64, 3];
    let start = address(&mut array);
    for (ty, index, offset) in
        [(I32, 2, Some(40)), (I32, 3, None), (I32, -1i64, None), (I64, 1, Some(28)), (I64, 1 << 32, None)]
    {
        let mut builder = Builder::default();
        let (array, slot) = (builder.word_parameter(), builder.parameter(Ty::Scalar(ty)));
        builder.push(Op::ElementAddress { to: array, array, index: Operand::Slot(slot), first: 16, stride: 12 });
        let expected = offset.map(|offset| start + offset).ok_or(Trap::IndexOutOfRange);
        assert_eq!(builder.returning(array).run(start, index as u64), expected);
    }
}

#[test]
fn only_young_references_reach_the_barrier() {
    let mut builder = Builder::default();
    let (from, to) = (builder.word_parameter(), builder.word_parameter());
    let ty = builder.shape(24, &[], &[8, 16]);
    let value = load(&mut builder, ty, from);
    store(&mut builder, to, 0, value);
    let (mut thread, mut source, mut copy) = (Thread::new(), [0x1008u64, 0x1008, 0x2000], [0u64; 3]);
    thread.context.heap.young_start.store(0x1000, Relaxed);
    thread.context.heap.watched_size.store(0x1000, Relaxed);
    thread.context.heap.young_size.store(0x1000, Relaxed);
    thread.run(&builder.returning(to), address(&mut source), address(&mut copy)).unwrap();
    assert_eq!((thread.stub_calls, thread.last_scratch as u64), (1, address(&mut copy) + 8));
}

#[test]
fn roots_start_as_zero_on_a_dirty_stack() {
    let mut dirty = Builder::default();
    let word = dirty.word_parameter();
    for _ in 0..100 {
        let to = dirty.local(I64);
        dirty.push(Op::Const { to, bits: -1 });
    }
    let mut builder = Builder::default();
    let seen = builder.word_parameter();
    let ty = builder.shape(24, &[], &[16]);
    for index in 0..20 {
        let (slot, offset) = if index % 2 == 0 { (builder.local(Ref), 0) } else { (builder.slot(ty), 16) };
        let root = builder.local(I64);
        builder.push(Op::Load { ty: Ty::Scalar(I64), to: root, from: Place::Slot { slot, offset }, access: ACCESS });
        builder.push(Op::Binary {
            op: BinaryOp::Or,
            ty: I64,
            to: seen,
            left: Operand::Slot(seen),
            right: Operand::Slot(root),
        });
    }
    let (dirty, method, mut thread) = (dirty.returning(word), builder.returning(seen), Thread::new());
    assert_eq!([thread.run(&dirty, 0, 0), thread.run(&method, 0, 0)], [Ok(0), Ok(0)]);
    assert_eq!(method.compiled.roots.len(), 20);
}

#[test]
fn stack_blocks_are_aligned_and_just_large_enough() {
    for zeroed in [false, true] {
        let mut builder = Builder::default();
        let (size, first, second) = (builder.word_parameter(), builder.local(I64), builder.local(I64));
        builder.push(Op::StackAllocate { to: first, size: Operand::Const(1), zeroed });
        builder.push(Op::StackAllocate { to: second, size: Operand::Slot(size), zeroed });
        let mut distance = builder.clone();
        let (left, right) = (Operand::Slot(first), Operand::Slot(second));
        distance.push(Op::Binary { op: BinaryOp::Subtract, ty: I64, to: size, left, right });
        let (block, distance) = (builder.returning(second), distance.returning(size));
        assert_eq!(block.run(0, 0), Ok(0));
        for size in [1u64, 16, 17, 4096, 4097, 20_000] {
            assert!(block.run(size, 0).unwrap().is_multiple_of(16));
            assert_eq!(distance.run(size, 0), Ok(size.next_multiple_of(16)));
        }
    }
}

#[test]
fn atomics_yield_the_old_value() {
    let swap = |expected| AtomicOp::CompareExchange { expected: Operand::Const(expected) };
    for (op, new) in [(AtomicOp::Exchange, 5), (AtomicOp::Add, 3), (swap(-2), 5), (swap(0), -2)] {
        let mut builder = Builder::default();
        let (pointer, old) = (builder.word_parameter(), builder.local(I32));
        builder.push(Op::Atomic { op, ty: I16, to: old, address: pointer, value: Operand::Const(5) });
        let mut memory = [-2i16, 7];
        assert_eq!(builder.returning_bits(old).run(address(&mut memory), 0), Ok(0xFFFF_FFFE));
        assert_eq!(memory, [new, 7]);
    }
}

#[test]
fn a_native_call_leaves_managed_mode_and_comes_back() {
    extern "C" fn mode(thread: &Thread) -> u64 {
        thread.context.mode.load(Relaxed).into()
    }
    let mut builder = Builder::default();
    let (function, value) = (builder.word_parameter(), builder.local(I64));
    builder.push(Op::ThreadContext { to: value });
    let (arguments, callee) =
        (builder.arguments(&[value]), Callee::Native { address: function, transition: true, result: None });
    builder.push(Op::Call { to: Some(value), callee, arguments });
    let mut thread = Thread::new();
    assert_eq!(thread.run(&builder.returning(value), mode as *const () as u64, 0), Ok(MODE_NATIVE.into()));
    assert_eq!(thread.context.mode.load(Relaxed), MODE_MANAGED);
}
