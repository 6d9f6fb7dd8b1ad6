//! Writes the vector loop's body. Accesses keep their order; everything else is made on demand.
//!
//! A value has as many lanes as the plan says, so with four, one of 32 bits fills half a register.

use cilica_jit_api::vector::Instruction::*;
use cilica_jit_api::vector::Length::{self, L128, L256};
use cilica_jit_api::vector::{self, Lane, Lanes, Operation, Repertoire, VectorBuilder, VectorOp};
use cilica_jit_ssa::{
    BinaryOp, Block, Condition, Conversion, Instruction, MemoryAccess, Op, Scalar, Value, VectorBits,
};
use hashbrown::HashMap;

use super::plan::{Access, Combination, Plan, extreme_order};
use crate::loops::appender::Appender;
use crate::loops::scope::Scope;

/// Choices among branches may be written more than once, so there must be an end to them.
const MAX_CHOICES: u32 = 24;
/// Just over one. With it, a product by a reciprocal is never below the quotient of two `I32`s, nor
/// as large as the next integer.
const RECIPROCAL_NUMERATOR: f64 = 1.0 + 1.0 / (1_u64 << 40) as f64;

pub(super) struct Widener<'a, 'b> {
    scope: Scope<'a>,
    plan: &'b Plan,
    setup: Block,
    body: Block,
    /// What a value is on a group's first turn.
    scalars: HashMap<Value, Value>,
    vectors: HashMap<Value, Value>,
    choices: u32,
}

impl<'a, 'b> Widener<'a, 'b> {
    pub fn new(scope: Scope<'a>, plan: &'b Plan, setup: Block, body: Block) -> Self {
        Self { scope, plan, setup, body, scalars: HashMap::new(), vectors: HashMap::new(), choices: 0 }
    }

    pub fn appender(&mut self, block: Block) -> Appender<'_> {
        Appender { function: self.scope.function, block }
    }

    /// The arguments for the first group and for the next: induction variables, then reductions.
    pub fn widen_body(&mut self) -> Option<(Vec<Value>, Vec<Value>)> {
        let plan = self.plan;
        let mut initial = Vec::new();
        for induction in &plan.inductions {
            self.scalars.insert(induction.parameter, self.scope.function.add_parameter(self.body, Scalar::I32));
            initial.push(induction.start);
        }
        for reduction in &plan.reductions {
            let ty = self.vector_type(self.scope.function.ty(reduction.parameter));
            self.vectors.insert(reduction.parameter, self.scope.function.add_parameter(self.body, ty));
            initial.push(match reduction.combination {
                Combination::Binary(_) => self.scope.function.constant(ty, 0),
                Combination::Extreme(_) => self.vector(reduction.start)?,
            });
        }
        plan.accesses
            .iter()
            .try_for_each(|&access| self.on_behalf_of(access.instruction, |this| this.access(access)))?;
        let reduced =
            plan.reductions.iter().map(|reduction| self.vector(reduction.next)).collect::<Option<Vec<_>>>()?;
        let mut next = Vec::new();
        for induction in &plan.inductions {
            let step = self.scope.function.as_constant(induction.step)? * i64::from(plan.lanes);
            let (current, step) = (self.scalars[&induction.parameter], self.scope.function.constant(Scalar::I32, step));
            next.push(self.appender(self.body).binary(BinaryOp::Add, current, step));
        }
        next.extend(reduced);
        Some((initial, next))
    }

    /// The scalar loop's arguments, from the vector loop's after its last group.
    pub fn finish(&mut self, exit: Block, next: &[Value]) -> Vec<Value> {
        let plan = self.plan;
        let mut finals: Vec<_> =
            plan.inductions.iter().map(|induction| induction.parameter).zip(next.to_vec()).collect();
        for (reduction, &vector) in plan.reductions.iter().zip(&next[plan.inductions.len()..]) {
            let ty = self.scope.function.ty(reduction.parameter);
            let (lane, length) = (Lane::of(ty).expect("an integer"), self.length(ty));
            let mut appender = self.appender(exit);
            let total = (0..plan.lanes).fold(reduction.start, |total, index| {
                let part = Lanes::new(&mut appender, lane, length).extract(vector, index);
                match reduction.combination {
                    Combination::Binary(op) => appender.binary(op, total, part),
                    Combination::Extreme(order) => appender.add(Op::Select(order), ty, &[part, total, part, total]),
                }
            });
            finals.push((reduction.parameter, total));
        }
        let parameters = &self.scope.function[self.scope.header()].parameters;
        let passed =
            |&parameter: &Value| finals.iter().find(|&&(other, _)| other == parameter).map(|&(_, value)| value);
        parameters.iter().filter_map(passed).collect()
    }

    fn vector_type(&self, ty: Scalar) -> Scalar {
        self.length(ty).scalar()
    }

    fn length(&self, ty: Scalar) -> Length {
        Length::holding(ty.size() * self.plan.lanes).min(L256)
    }

    fn with_lanes<R>(&mut self, block: Block, lane: Lane, write: impl FnOnce(&mut Lanes<Appender>) -> R) -> R {
        let length = self.length(lane.scalar());
        write(&mut Lanes::new(&mut self.appender(block), lane, length))
    }

    fn apply(&mut self, lane: Lane, operation: Operation, operands: &[Value]) -> Option<Value> {
        let supported = operation.is_supported(lane, self.length(lane.scalar()), Repertoire::Avx2);
        supported.then(|| self.with_lanes(self.body, lane, |lanes| lanes.apply(operation, operands)))
    }

    fn emit(&mut self, instruction: vector::Instruction, length: Length, ty: Scalar, operands: &[Value]) -> Value {
        self.appender(self.body).vector(VectorOp { instruction, length, immediate: 0 }, ty, operands)
    }

    /// None for a value that is too wide for the plan, or no number.
    fn lane_of(&self, value: Value) -> Option<Lane> {
        Lane::of(self.scope.function.ty(value)).filter(|lane| lane.size() * self.plan.lanes <= Scalar::V256.size())
    }

    fn constant(&mut self, ty: Scalar, byte: impl Fn(usize) -> u8) -> Value {
        let bits: VectorBits = std::array::from_fn(byte);
        self.scope.function.constant_of_bits(ty, bits)
    }

    /// Of an address and its index.
    fn scalar(&mut self, value: Value) -> Value {
        if let Some(&known) = self.scalars.get(&value).or(self.scope.is_invariant(value).then_some(&value)) {
            return known;
        }
        let mut definition = self.scope.function[value].clone();
        definition.args.iter_mut().for_each(|arg| *arg = self.scalar(*arg));
        let copy = self.scope.function.append(self.body, definition);
        self.scalars.insert(value, copy);
        copy
    }

    fn access(&mut self, Access { instruction, base, access, stores }: Access) -> Option<()> {
        let bytes = access.scalar.size() * self.plan.lanes;
        let scalar = [Scalar::F32, Scalar::F64, Scalar::V128, Scalar::V256][bytes.ilog2() as usize - 2];
        let behind = if self.plan.backwards { bytes - access.scalar.size() } else { 0 };
        let whole = MemoryAccess { scalar, offset: access.offset.checked_sub_unsigned(behind)?, ..access };
        let (address, integers) = (self.scalar(base), self.vector_type(Scalar::I32));
        let length = Length::of(integers);
        if !stores {
            let mut loaded = self.appender(self.body).add(Op::Load(whole), scalar, &[address]);
            if access.scalar.is_small() {
                let extension = [Pmovsxbd, Pmovzxbd, Pmovsxwd, Pmovzxwd][Lane::of(access.scalar)? as usize];
                loaded = self.emit(extension, length, integers, &[loaded]);
            }
            self.vectors.insert(instruction, loaded);
            return Some(());
        }
        let mut stored = self.vector(self.scope.function[instruction].args[1])?;
        if access.scalar.is_small() {
            // The low bytes of each half's lanes go to its start, and then the two starts together.
            let size = access.scalar.size() as usize;
            let bytes = self.constant(integers, |at| (at % 16 / size % 4 * 4 + at % size) as u8);
            stored = self.emit(Pshufb, length, integers, &[stored, bytes]);
            if length == L256 {
                let words = self.constant(integers, |at| {
                    if at % 4 == 0 { (at / 4 / size % 2 * 4 + at / 4 % size) as u8 } else { 0 }
                });
                stored = self.emit(Permd, L256, integers, &[words, stored]);
            }
            stored = self.emit(Movaps, L128, scalar, &[stored]);
        }
        let store = Instruction::new(Op::Store { access: whole, barrier: false }, None, &[address, stored]);
        self.scope.function.append(self.body, store);
        Some(())
    }

    fn vector(&mut self, value: Value) -> Option<Value> {
        if let Some(&known) = self.vectors.get(&value) {
            return Some(known);
        }
        let lane = self.lane_of(value)?;
        let vector = if self.scope.is_invariant(value) {
            self.with_lanes(self.setup, lane, |lanes| lanes.broadcast(value))
        } else {
            self.on_behalf_of(value, |this| this.widen(value, lane))?
        };
        self.vectors.insert(value, vector);
        Some(vector)
    }

    /// What is written meanwhile has the source of this scalar value.
    fn on_behalf_of<R>(&mut self, value: Value, write: impl FnOnce(&mut Self) -> R) -> R {
        let function = &mut *self.scope.function;
        let outer = function.current_source();
        function.set_source(function.source_of(value));
        let result = write(self);
        self.scope.function.set_source(outer);
        result
    }

    fn operands(&mut self, values: &[Value]) -> Option<Vec<Value>> {
        values.iter().map(|&value| self.vector(value)).collect()
    }

    fn widen(&mut self, value: Value, lane: Lane) -> Option<Value> {
        use BinaryOp::*;
        let Instruction { op, args, .. } = self.scope.function[value].clone();
        let operation = match op {
            Op::Parameter => return self.parameter(value),
            Op::Binary(op @ (ShiftLeft | ShiftRight | ShiftRightUnsigned)) if self.scope.is_invariant(args[1]) => {
                let shifted = self.vector(args[0])?;
                return self.apply(lane, Operation::Binary(op), &[shifted, args[1]]);
            }
            Op::Binary(op @ (Divide | DivideUnsigned)) if lane == Lane::I32 && self.scope.is_invariant(args[1]) => {
                (op == Divide || self.plan.signed_divisions.contains(&value)).then_some(())?;
                return self.quotient(args[0], args[1]);
            }
            Op::Binary(op @ (Add | Subtract | Multiply | Divide | And | Or | Xor)) => Operation::Binary(op),
            Op::Unary(op) => Operation::Unary(op),
            Op::FusedMultiplyAdd => Operation::MultiplyAdd,
            Op::Convert(conversion) => return self.convert(conversion, args[0], lane),
            Op::Compare(condition) => {
                let [one, zero] = [1, 0].map(|bits| self.scope.function.constant(Scalar::I32, bits));
                let choices = [self.vector(one)?, self.vector(zero)?];
                return self.select(condition, [args[0], args[1]], lane, choices);
            }
            Op::Select(condition) => {
                let choices = [self.vector(args[2])?, self.vector(args[3])?];
                return self.select(condition, [args[0], args[1]], lane, choices);
            }
            _ => return None,
        };
        let operands = self.operands(&args)?;
        self.apply(lane, operation, &operands)
    }

    fn parameter(&mut self, value: Value) -> Option<Value> {
        let (plan, flow) = (self.plan, self.scope.flow);
        if let Some(induction) = plan.inductions.iter().find(|induction| induction.parameter == value) {
            let step = self.scope.function.as_constant(induction.step)? as i32;
            let turn = |lane: usize| if plan.backwards { plan.lanes as i32 - 1 - lane as i32 } else { lane as i32 };
            let offsets = self
                .constant(self.vector_type(Scalar::I32), |at| step.wrapping_mul(turn(at / 4)).to_le_bytes()[at % 4]);
            let first = self.scalars[&value];
            let first = self.apply(Lane::I32, Operation::Broadcast, &[first])?;
            return self.apply(Lane::I32, Operation::Binary(BinaryOp::Add), &[first, offsets]);
        }
        let function = &*self.scope.function;
        let position =
            |&block: &Block| Some((block, function[block].parameters.iter().position(|&other| other == value)?));
        let (join, position) = flow.loop_blocks(self.scope.id).iter().find_map(position)?;
        self.arriving(flow.dominator[join], join, position)?
    }

    /// What the paths from `block` pass to a join; within, none if they all go past it.
    fn arriving(&mut self, block: Block, join: Block, position: usize) -> Option<Option<Value>> {
        let (function, flow) = (&*self.scope.function, self.scope.flow);
        if flow.position(block) >= flow.position(join) {
            return Some(None);
        }
        let (terminator, edges) = (function[function.terminator(block)].clone(), function[block].edges.clone());
        let Op::Branch(condition) = terminator.op else {
            let edge = &edges[0];
            return if edge.target == join {
                self.vector(edge.args[position]).map(Some)
            } else {
                self.arriving(edge.target, join, position)
            };
        };
        self.choices = Some(self.choices + 1).filter(|&count| count <= MAX_CHOICES)?;
        match [self.arriving(edges[0].target, join, position)?, self.arriving(edges[1].target, join, position)?] {
            [Some(chosen), Some(otherwise)] => {
                let lane = self.lane_of(self.scope.function[join].parameters[position])?;
                self.select(condition, [terminator.args[0], terminator.args[1]], lane, [chosen, otherwise]).map(Some)
            }
            [either, other] => Some(either.or(other)),
        }
    }

    /// The tested values are scalars, and the choices vectors.
    fn select(&mut self, condition: Condition, tested: [Value; 2], lane: Lane, choices: [Value; 2]) -> Option<Value> {
        use Condition::*;
        let mut tested_lane = self.lane_of(tested[0])?;
        let operands = [self.vector(tested[0])?, self.vector(tested[1])?];
        let unsigned = matches!(condition, Below | BelowOrEqual | Above | AboveOrEqual);
        if unsigned && !tested_lane.is_float() {
            tested_lane = if tested_lane == Lane::I32 { Lane::U32 } else { Lane::U64 };
        }
        if let Some(order) = extreme_order(condition, operands, choices).filter(|_| !tested_lane.is_float()) {
            let extreme = if matches!(order, Less | Below) { Operation::Minimum } else { Operation::Maximum };
            return self.apply(tested_lane, extreme, &operands);
        }
        let (condition, [chosen, otherwise]) = match condition {
            NotEqual => (Equal, [choices[1], choices[0]]),
            _ if unsigned && tested_lane.is_float() => (condition.negated(true), [choices[1], choices[0]]),
            Below => (Less, choices),
            BelowOrEqual => (LessOrEqual, choices),
            Above => (Greater, choices),
            AboveOrEqual => (GreaterOrEqual, choices),
            _ => (condition, choices),
        };
        let mut mask = self.apply(tested_lane, Operation::Compare(condition), &operands)?;
        if tested_lane.size() < lane.size() {
            mask = self.emit(Pmovsxdq, L256, Scalar::V256, &[mask]);
        } else if tested_lane.size() > lane.size() {
            mask = self.low_halves(mask);
        }
        Some(self.with_lanes(self.body, lane, |lanes| lanes.emit(Pblendvb, &[otherwise, chosen, mask])))
    }

    fn low_halves(&mut self, vector: Value) -> Value {
        let even = self.constant(Scalar::V256, |at| if at % 4 == 0 { (at / 2 % 8) as u8 } else { 0 });
        let gathered = self.emit(Permd, L256, Scalar::V256, &[even, vector]);
        self.emit(Movaps, L128, Scalar::V128, &[gathered])
    }

    fn convert(&mut self, conversion: Conversion, operand: Value, to: Lane) -> Option<Value> {
        let (from, mut vector) = (self.lane_of(operand)?, self.vector(operand)?);
        let instruction = match (conversion, from, to) {
            (Conversion::Narrow(scalar), ..) => {
                vector = if from == Lane::I64 { self.low_halves(vector) } else { vector };
                let excess = self.scope.function.constant(Scalar::I32, (32 - 8 * scalar.size()).into());
                let signed = matches!(scalar, Scalar::I8 | Scalar::I16);
                let back = if signed { BinaryOp::ShiftRight } else { BinaryOp::ShiftRightUnsigned };
                let mut shifts = [BinaryOp::ShiftLeft, back].into_iter().filter(|_| scalar.is_small());
                return shifts.try_fold(vector, |vector, op| self.apply(to, Operation::Binary(op), &[vector, excess]));
            }
            (Conversion::Bits, ..) => return Some(vector),
            (Conversion::FloatToInteger { unsigned: false, .. }, Lane::F32, Lane::I32) => {
                return self.apply(from, Operation::ToInteger { saturating: true, unsigned: false }, &[vector]);
            }
            (Conversion::SignExtend, ..) => Pmovsxdq,
            (Conversion::ZeroExtend, ..) => Pmovzxdq,
            (Conversion::IntegerToFloat { unsigned: false, .. }, Lane::I32, Lane::F32) => Cvtdq2ps,
            (Conversion::IntegerToFloat { unsigned: false, .. }, Lane::I32, Lane::F64) => Cvtdq2pd,
            (Conversion::FloatToFloat, Lane::F32, _) => Cvtps2pd,
            (Conversion::FloatToFloat, ..) => return Some(self.emit(Cvtpd2ps, L256, Scalar::V128, &[vector])),
            _ => return None,
        };
        Some(self.with_lanes(self.body, to, |lanes| lanes.emit(instruction, &[vector])))
    }

    /// There is no vector division of integers, but doubles hold them exactly.
    fn quotient(&mut self, dividend: Value, divisor: Value) -> Option<Value> {
        let (dividend, long) = (self.vector(dividend)?, self.vector_type(Scalar::I32) == Scalar::V256);
        let mut setup = self.appender(self.setup);
        let numerator = setup.function.constant(Scalar::F64, RECIPROCAL_NUMERATOR.to_bits() as i64);
        let to_float = Conversion::IntegerToFloat { from: Scalar::I32, unsigned: false };
        let divisor = setup.add(Op::Convert(to_float), Scalar::F64, &[divisor]);
        let reciprocal = setup.binary(BinaryOp::Divide, numerator, divisor);
        let reciprocal = Lanes::new(&mut setup, Lane::F64, L256).broadcast(reciprocal);
        let divide = |this: &mut Self, upper: bool| {
            let half = if long { this.apply(Lane::I32, Operation::Half { upper }, &[dividend])? } else { dividend };
            let doubles = this.emit(Cvtdq2pd, L256, Scalar::V256, &[half]);
            let quotients = this.emit(Mulpd, L256, Scalar::V256, &[doubles, reciprocal]);
            Some(this.emit(Cvttpd2dq, L256, Scalar::V128, &[quotients]))
        };
        let lower = divide(self, false)?;
        if !long {
            return Some(lower);
        }
        let upper = divide(self, true)?;
        self.apply(Lane::I32, Operation::FromHalves, &[lower, upper])
    }
}
