//! Which calls to inline, and how an inlined call starts and returns.
//!
//! A callee's allowance grows with how often the call runs and with what its arguments would let
//! the builder remove. Calls are met in order, so the allowance shrinks as the budget is spent.

use std::rc::Rc;

use cilica_jit_api::MethodId;
use cilica_jit_api::observations::{CallTarget, Inlining};
use cilica_jit_api::slot_ir::{Body, Operand, Ty};
use cilica_jit_ssa::{Op, Scalar};
use smallvec::SmallVec;

use super::activation::Home;
use super::calls::travelling_pieces;
use super::dispatch::CallSite;
use super::state::{Datum, Path};
use super::{Builder, Lesson};
use crate::emit::Position;
use crate::method::Method;

const MAX_DEPTH: usize = 20;
/// How often one method may be on the stack of inlined calls.
const MAX_RECURSION: usize = 4;
/// No larger than the call that it replaces, in the units of `Method::size`.
const TRIVIAL_SIZE: u32 = 6;
/// Beyond this total only small and aggressive callees are inlined; beyond four times it, none.
const BUDGET: u32 = 1200;
const COLD: f32 = 0.01;
/// A call that runs less often than this part of the busiest code around it hardly matters.
const MINOR: f32 = 0.02;
/// Beside this much work in the callee, the call itself costs nothing, and its loops are better off
/// with all the registers.
const MUCH_WORK: f32 = 500.0;
const MAX_EARLY_EXIT_IL: u32 = 600;
/// Each unit of size stands for at most about this much IL, paths that never run included.
const IL_BYTES_PER_UNIT: u32 = 8;
const MAX_THROW_HELPER_IL: u32 = 64;
const NEEDS_FRAME: &str = "it needs a frame of its own";

#[derive(Clone, Copy)]
struct Arguments {
    /// A call would force a slot into memory or an object onto the heap.
    lend_storage: bool,
    constants: u32,
}

/// Why a call is not inlined.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Because(&'static str),
    /// In bytes of IL if `is_il`, otherwise in the units of `Method::size`.
    TooLarge {
        size: u32,
        allowed: u32,
        is_il: bool,
        frequency: f32,
    },
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Because(reason) => out.write_str(reason),
            Self::TooLarge { size, allowed, is_il, frequency } => {
                let measure = if is_il { "IL size" } else { "size" };
                write!(out, "{measure} {size} is over the {allowed} allowed at frequency {frequency:.2}")
            }
        }
    }
}

/// The paths that came back from inlined code.
pub(super) struct Inlined {
    pub returned: Vec<Path>,
    /// They have yet to make the call.
    pub abandoned: Vec<Path>,
}

impl Builder<'_, '_> {
    /// `share` is the part of the site's calls that go to this target.
    /// The callee comes with the size that was allowed.
    pub(super) fn choose_inlinee(
        &mut self,
        site: CallSite,
        target: CallTarget,
        share: f32,
    ) -> Result<(Rc<Method>, u32), Refusal> {
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(Refusal::Because(otherwise)) };
        let traits = self.observer.traits(target.method);
        let recursion = self.activations.iter().filter(|call| call.method.id == target.method).count();
        require(traits.inlining != Inlining::Never, "it forbids that, is debug code, or has no IL")?;
        require(self.activations.len() <= MAX_DEPTH, "calls are inlined too deeply here")?;
        require(recursion < MAX_RECURSION, "it is recursive, and has been inlined into itself enough")?;
        require(self.inlined_size <= 4 * BUDGET, "the compiled method has used up its budget")?;
        let needs_frame = self.lessons.knows(Lesson::KeepCall(self.operation_key().with(target.method.0)));
        require(!needs_frame, NEEDS_FRAME)?;
        let frequency = self.state.frequency * share;
        let arguments = self.argument_traits(site);
        let allowance = |arguments| match traits.inlining {
            Inlining::Aggressive if frequency >= COLD && recursion == 0 => BUDGET,
            _ => self.allowance(arguments, frequency, recursion),
        };
        let (plain, for_factory) = (allowance(arguments), allowance(Arguments { lend_storage: true, ..arguments }));
        if traits.il_size > plain * IL_BYTES_PER_UNIT {
            return Err(Refusal::TooLarge {
                size: traits.il_size,
                allowed: plain * IL_BYTES_PER_UNIT,
                is_il: true,
                frequency,
            });
        }
        let method =
            self.observer.method(target.method).ok_or(Refusal::Because("it has no IL that can be imported now"))?;
        require(method.returns, "it only throws")?;
        let allowed = if method.is_factory { for_factory } else { plain };
        if method.size > allowed {
            return Err(Refusal::TooLarge { size: method.size, allowed, is_il: false, frequency });
        }
        let worthwhile = method.work < MUCH_WORK || arguments.lend_storage || traits.inlining == Inlining::Aggressive;
        require(worthwhile, "it loops for so long that the call costs nothing")?;
        require(self.can_inline(site, &method), NEEDS_FRAME)?;
        Ok((method, allowed))
    }

    /// For a call that is not inlined whole.
    pub(super) fn choose_early_exit(&mut self, site: CallSite, target: CallTarget) -> Option<Rc<Method>> {
        let traits = self.observer.traits(target.method);
        let matters = self.state.frequency >= MINOR * self.current().peak_frequency;
        if traits.inlining == Inlining::Never
            || traits.il_size > MAX_EARLY_EXIT_IL
            || !matters
            || self.inlined_size > 2 * BUDGET
        {
            return None;
        }
        let method = self.observer.method(target.method)?;
        (method.profile.exists() && method.has_early_exit() && self.can_inline(site, &method)).then_some(method)
    }

    fn can_inline(&self, site: CallSite, method: &Method) -> bool {
        method.returns && !method.is_frame_bound && self.signature_matches(site, &method.body)
    }

    fn argument_traits(&self, site: CallSite) -> Arguments {
        let arguments = &self.body().arguments[site.arguments.range()];
        let data = arguments.iter().flat_map(|argument| match argument.value {
            Operand::Slot(slot) if let Home::Promoted(run) = &self.current().homes[slot.index()] => {
                self.state.variables.within(run.clone())
            }
            _ => self.state.variables.within(0..0),
        });
        let lend_storage = data.clone().any(|datum| datum.is_virtual());
        let is_constant =
            |datum: &Datum| matches!(*datum, Datum::Value(value) if self.emitter.function.as_constant(value).is_some());
        let constants = data.filter(is_constant).count()
            + arguments.iter().filter(|argument| matches!(argument.value, Operand::Const(_))).count();
        Arguments { lend_storage, constants: constants as u32 }
    }

    fn allowance(&self, arguments: Arguments, frequency: f32, recursion: usize) -> u32 {
        let profiled = self.current().method.profile.exists();
        let base = match frequency {
            ..COLD => return if arguments.lend_storage { 4 * TRIVIAL_SIZE } else { TRIVIAL_SIZE },
            ..0.2 => 20,
            _ if frequency < MINOR * self.current().peak_frequency => 24,
            ..2.0 if profiled => 70,
            _ if profiled => 140,
            ..2.0 => 24,
            _ => 50,
        };
        let favoured = if arguments.lend_storage { 2 * base } else { base + base * arguments.constants.min(2) / 4 };
        let limited = if recursion > 0 { favoured.min([60, 30, 14][recursion - 1]) } else { favoured };
        let remaining = BUDGET.saturating_sub(self.inlined_size);
        limited.min(remaining / 2).max(if recursion > 0 { 0 } else { 2 * TRIVIAL_SIZE })
    }

    /// A `calli` may lie about its target.
    fn signature_matches(&self, site: CallSite, callee: &Body) -> bool {
        let caller = self.body();
        let alike = |mine: Ty, theirs: Ty| match (mine, theirs) {
            (Ty::Scalar(a), Ty::Scalar(b)) => a == b || !a.is_float() && !b.is_float(),
            (Ty::Struct(a), Ty::Struct(b)) => caller.shape(a) == callee.shape(b),
            _ => false,
        };
        let arguments = &caller.arguments[site.arguments.range()];
        arguments.len() == callee.parameter_count as usize
            && arguments.iter().zip(&callee.slots).all(|(argument, parameter)| alike(argument.ty, parameter.ty))
            && site.to.is_none_or(|to| callee.result.is_some_and(|result| alike(caller.slot_type(to), result)))
    }

    /// Whether it only throws, which makes the paths that call it cold.
    pub(super) fn never_returns(&mut self, method: MethodId) -> bool {
        let traits = self.observer.traits(method);
        traits.il_size <= MAX_THROW_HELPER_IL && self.observer.never_returns(method)
    }

    pub(super) fn inline(
        &mut self,
        site: CallSite,
        method: Rc<Method>,
        unboxes: bool,
        early_exit_only: bool,
    ) -> Inlined {
        let caller = self.current().method.clone();
        let mut sources: SmallVec<[_; 6]> = SmallVec::new();
        for (position, argument) in caller.body.arguments[site.arguments.range()].iter().enumerate() {
            sources.push(match (argument.ty, argument.value) {
                (Ty::Struct(_), Operand::Slot(slot)) => Err(self.slot_location(slot)),
                (ty, operand) => {
                    let datum = self.operand(operand, if let Ty::Scalar(scalar) = ty { scalar } else { Scalar::I64 });
                    Ok(self.adjusted_receiver(datum, unboxes && position == 0))
                }
            });
        }
        self.inlined_size += if early_exit_only { TRIVIAL_SIZE } else { method.size.max(1) };
        let (key, call) = (self.operation_key().with(method.id.0), self.site());
        self.push_activation(method.clone(), key, Some(call), |_| None);
        self.current_mut().early_exit_only = early_exit_only;
        for (slot, source) in (0..).map(cilica_jit_api::slot_ir::Slot).zip(sources) {
            match source {
                Ok(datum) => self.set(slot, datum),
                Err(location) => self.load_slot(slot, method.body.slot_type(slot), location),
            }
        }
        self.run_activation();

        let finished = self.activations.pop().expect("it was pushed above");
        self.note_source();
        self.variables.truncate(finished.first_variable);
        let pieces = method.body.result.map(|ty| travelling_pieces(&method.body, ty)).unwrap_or_default();
        let gone = self.activations.len() as u16;
        let drop_dangling = |datum: &mut Datum| {
            if matches!(*datum, Datum::Slot { activation, .. } if activation == gone) {
                *datum = Datum::Undefined;
            }
        };
        let lent_addresses = method.body.slots.iter().any(|slot| slot.exposed);
        let mut paths = Vec::with_capacity(finished.returns.len());
        for (mut path, mut results) in finished.returns {
            path.state.variables.truncate(finished.first_variable);
            if lent_addresses {
                path.state.data_mut().chain(&mut results).for_each(drop_dangling);
            }
            self.resume(path);
            for (piece, datum) in pieces.iter().zip(results) {
                match site.to {
                    Some(to) if let Ty::Scalar(_) = caller.body.slot_type(to) => self.set(to, datum),
                    Some(to) => self.write(self.slot_location(to).at(piece.offset), piece.scalar, datum),
                    None => {}
                }
            }
            paths.extend(self.suspend());
        }
        let mut abandoned = finished.abandoned;
        abandoned.iter_mut().for_each(|path| path.state.variables.truncate(finished.first_variable));
        Inlined { returned: paths, abandoned }
    }

    pub(super) fn leave(&mut self, value: Option<Operand>) {
        let method = self.current().method.clone();
        let pieces = method.body.result.map(|ty| travelling_pieces(&method.body, ty)).unwrap_or_default();
        let mut results: SmallVec<[Datum; 4]> = SmallVec::new();
        for (piece, operand) in pieces.iter().zip(value.iter().cycle()) {
            let datum = match *operand {
                Operand::Slot(slot) if let Ty::Struct(_) = method.body.slot_type(slot) => {
                    self.read(self.slot_location(slot).at(piece.offset), piece.scalar)
                }
                _ => self.operand(*operand, piece.scalar),
            };
            results.push(datum);
        }
        if self.activations.len() == 1 {
            let values: SmallVec<[_; 4]> = results.into_iter().map(|datum| self.realize(datum)).collect();
            let typed =
                pieces.iter().zip(values).map(|(piece, value)| self.emitter.coerce(value, piece.scalar.widened()));
            let values: SmallVec<[_; 4]> = typed.collect();
            return self.emitter.finish(Op::Return, &values, Position::default());
        }
        for (datum, piece) in results.iter_mut().zip(&pieces) {
            *datum = self.fit(*datum, piece.scalar);
        }
        for slot in self.current().lasting_slots.clone() {
            if method.body.slots[slot.index()].pinned {
                self.store_operand(self.slot_location(slot), method.body.slot_type(slot), Operand::Const(0));
            }
        }
        let results = results.into_iter().map(|datum| self.refreshed(datum)).collect();
        let path = self.suspend();
        self.current_mut().returns.extend(path.map(|path| (path, results)));
    }
}
