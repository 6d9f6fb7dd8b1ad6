//! Real calls: their targets, arguments and results.

use cilica_abi::object::FIRST_FIELD;
use cilica_abi::thread::Helper;
use cilica_abi::value::Piece;
use cilica_jit_api::Symbol;
use cilica_jit_api::slot_ir::{self, Body, List, Operand, Ty};
use cilica_jit_ssa::{Alias, Call, Callee, FrameSlot, MemoryAccess, Op, Passed, Scalar, Value};
use smallvec::SmallVec;

use super::Builder;
use super::dispatch::CallSite;
use super::state::{Datum, Path};
use super::storage::Location;
use crate::emit::{Position, TYPE_HANDLE};
use crate::method::passes_native_structs;

type Arguments = SmallVec<[(Passed, Value); 6]>;

/// The scalars that a value of this type travels as; none if it travels in memory.
pub(super) fn travelling_pieces(body: &Body, ty: Ty) -> SmallVec<[Piece; 4]> {
    match ty {
        Ty::Scalar(scalar) => SmallVec::from_elem(Piece { offset: 0, scalar }, 1),
        Ty::Struct(shape) => body.shape(shape).pieces.clone(),
    }
}

impl Builder<'_, '_> {
    pub(super) fn call_as_written(&mut self, site: CallSite) -> Vec<Path> {
        let (callee, target) = self.resolve_callee(site.callee, site.arguments);
        self.complete_call(site, callee, target, false)
    }

    pub(super) fn call_own_cell(&mut self, site: CallSite, cell: Symbol, unboxes: bool) -> Vec<Path> {
        let target = self.link(cell);
        self.complete_call(site, Callee::Cell, Some(target), unboxes)
    }

    pub(super) fn call_pure_function(
        &mut self,
        site: CallSite,
        method: cilica_jit_api::MethodId,
        address: u64,
    ) -> Vec<Path> {
        if let Some(to) = site.to {
            let arguments: SmallVec<[Value; 2]> =
                self.real_arguments(site.arguments, false).iter().map(|it| it.1).collect();
            let ty = self.emitter.ty(arguments[0]);
            let result = match [0, arguments.len() - 1].map(|index| self.emitter.function.as_constant(arguments[index]))
            {
                [Some(first), Some(last)] => {
                    self.emitter.constant(ty, self.observer.runtime.evaluate(method, [first, last]))
                }
                _ => self.emitter.pure(Op::PureFunction(address), ty, &arguments),
            };
            self.set_value(to, result);
        }
        self.suspend().into_iter().collect()
    }

    pub(super) fn tail_call(&mut self, callee: slot_ir::Callee, arguments: List) {
        let (callee, target) = self.resolve_callee(callee, arguments);
        let arguments = self.real_arguments(arguments, false);
        let (call, values) = self.describe_call(callee, target, arguments, SmallVec::new());
        let at = Position { site: Some(self.site()), state: None };
        self.emitter.finish(Op::TailCall(call), &values, at);
    }

    /// Gives the result, or the call itself if none is wanted.
    pub(super) fn call_helper(&mut self, helper: Helper, arguments: &[Value], result: Option<Scalar>) -> Value {
        let arguments = arguments.iter().map(|&value| (Passed::Scalar(self.emitter.ty(value)), value)).collect();
        let call = self.emit_call(Callee::Helper(helper), None, arguments, result.into_iter().collect());
        result.map_or(call, |ty| self.emitter.append(Op::Result(0), Some(ty), &[call], Position::default()))
    }

    /// The first argument, as the target of a call takes it.
    pub(super) fn adjusted_receiver(&mut self, receiver: Datum, unboxes: bool) -> Datum {
        if !unboxes {
            return receiver;
        }
        self.refreshed(receiver).advanced(FIRST_FIELD.into()).unwrap_or_else(|| {
            let object = self.realize(receiver);
            Datum::Value(self.emitter.offset_pointer_by(object, FIRST_FIELD as i32))
        })
    }

    fn resolve_callee(&mut self, callee: slot_ir::Callee, arguments: List) -> (Callee, Option<Value>) {
        let cell = match callee {
            slot_ir::Callee::Direct(symbol) => self.link(self.symbol(symbol)),
            slot_ir::Callee::Dispatch(symbol) => {
                let cell = self.link(self.symbol(symbol));
                self.cached_target(self.body().arguments[arguments.start as usize].value, cell)
            }
            slot_ir::Callee::Indirect(slot) => self.operand_value(Operand::Slot(slot), Scalar::I64),
            slot_ir::Callee::Virtual { table_offset, .. } => {
                let receiver = self.operand(self.body().arguments[arguments.start as usize].value, Scalar::Ref);
                let handle = self.header(receiver, TYPE_HANDLE);
                self.emitter.load(handle, MemoryAccess::new(Scalar::I64, table_offset as i32, Alias::Immutable))
            }
            slot_ir::Callee::Helper(helper) => return (Callee::Helper(helper), None),
            slot_ir::Callee::Native { address, transition, .. } => {
                if passes_native_structs(self.body(), callee, arguments) {
                    self.unsupported = Some("optimizing a native call with structs");
                }
                return (Callee::Native { transition }, Some(self.operand_value(Operand::Slot(address), Scalar::I64)));
            }
        };
        (Callee::Cell, Some(cell))
    }

    fn complete_call(&mut self, site: CallSite, callee: Callee, target: Option<Value>, unboxes: bool) -> Vec<Path> {
        let arguments = self.real_arguments(site.arguments, unboxes);
        let pieces = site.to.map(|to| travelling_pieces(self.body(), self.body().slot_type(to))).unwrap_or_default();
        let call =
            self.emit_call(callee, target, arguments, pieces.iter().map(|piece| piece.scalar.widened()).collect());
        let result = |(number, piece): (u8, &Piece)| {
            self.emitter.append(Op::Result(number), Some(piece.scalar.widened()), &[call], Position::default())
        };
        let results: SmallVec<[Value; 4]> = (0..).zip(&pieces).map(result).collect();
        if let Some(to) = site.to {
            for (piece, value) in pieces.iter().zip(results) {
                self.write(self.slot_location(to).at(piece.offset), piece.scalar, Datum::Value(value));
            }
        }
        if matches!(callee, Callee::Helper(helper) if helper.never_returns()) {
            self.emitter.finish(Op::Unreachable, &[], Position::default());
        }
        self.suspend().into_iter().collect()
    }

    /// Whatever must be allocated is, before any pointer becomes a number or enters unreported memory.
    fn real_arguments(&mut self, list: List, unboxes: bool) -> Arguments {
        let method = self.current().method.clone();
        let (mut arguments, mut copies) = (Arguments::new(), Vec::new());
        for (position, argument) in method.body.arguments[list.range()].iter().enumerate() {
            match (argument.ty, argument.value) {
                (Ty::Struct(shape), Operand::Slot(slot)) => {
                    let (shape, from) = (method.body.shape(shape), self.slot_location(slot));
                    for piece in if shape.travels_in_memory() && from.base.is_virtual() {
                        &shape.roots[..]
                    } else {
                        &shape.pieces
                    } {
                        let datum = self.read(from.at(piece.offset), piece.scalar);
                        let value = self.realize(datum);
                        arguments.extend(
                            (!shape.travels_in_memory()).then_some((Passed::Scalar(piece.scalar.widened()), value)),
                        );
                    }
                    if shape.travels_in_memory() {
                        let address = match from.base {
                            Datum::Value(address) => address,
                            _ => {
                                let copy =
                                    self.frame_memory(FrameSlot { size: shape.size, align: 8, roots: Vec::new() });
                                copies.push((copy, from, shape));
                                copy
                            }
                        };
                        arguments.push((Passed::Memory { size: shape.size }, address));
                    }
                }
                (Ty::Scalar(scalar), operand) => {
                    let datum = self.operand(operand, scalar);
                    let datum = self.adjusted_receiver(datum, unboxes && position == 0);
                    let scalar = if unboxes && position == 0 { Scalar::Byref } else { scalar.widened() };
                    arguments.push((Passed::Scalar(scalar), self.realize(datum)));
                }
                (Ty::Struct(_), Operand::Const(_)) => unreachable!("a constant is never a struct"),
            }
        }
        for (copy, from, shape) in copies {
            self.copy_struct(Location::off_heap(copy, 0), Some(from), shape);
        }
        for (passed, value) in &mut arguments {
            match *passed {
                Passed::Scalar(Scalar::Ref | Scalar::Byref) if self.emitter.ty(*value).root_kind().is_some() => {}
                Passed::Scalar(scalar) => *value = self.emitter.coerce(*value, scalar),
                Passed::Memory { .. } => {}
            }
        }
        arguments
    }

    fn emit_call(
        &mut self,
        callee: Callee,
        target: Option<Value>,
        arguments: Arguments,
        results: SmallVec<[Scalar; 4]>,
    ) -> Value {
        let is_leaf = matches!(callee, Callee::Helper(helper) if helper.is_leaf())
            || callee == Callee::Native { transition: false };
        let at = if is_leaf { Position::default() } else { self.throwing_position() };
        let (call, values) = self.describe_call(callee, target, arguments, results);
        self.emitter.append(Op::Call(call), None, &values, at)
    }

    fn describe_call(
        &mut self,
        callee: Callee,
        target: Option<Value>,
        arguments: Arguments,
        results: SmallVec<[Scalar; 4]>,
    ) -> (cilica_jit_ssa::CallId, SmallVec<[Value; 8]>) {
        let values = target.into_iter().chain(arguments.iter().map(|&(_, value)| value)).collect();
        let arguments = arguments.iter().map(|&(passed, _)| passed).collect();
        (self.emitter.function.calls.push(Call { callee, arguments, results }), values)
    }
}
