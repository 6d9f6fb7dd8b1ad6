//! When a step has ended.
//!
//! A step starts *within* a frame, and watches that method's statements and ways out. Once it has seen the frame go, it
//! is *leaving*, and ends in the next code of the user's. In an `async` method it follows the state machine in place of the
//! frame, on whichever thread that runs, and then the machine that awaits it.

use std::sync::Arc;

use cilica_abi::stops::StopSet;
use cilica_metadata::flags::method::SPECIAL_NAME;
use cilica_metadata::{Flow, Instruction, Opcode, Operand};
use cilica_types::Method;

use crate::inspect::Inspector;
use crate::program::{Assemblies, Assembly};
use crate::protocol::Options;
use crate::{Frame, Place, Site, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    In,
    Over,
    Out,
}

#[derive(Clone)]
pub(crate) struct Step {
    kind: Kind,
    /// None while the state machine that is followed waits.
    thread: Option<u32>,
    phase: Phase,
    /// Where a step out may end: the frame of the nearest caller that is the user's.
    floor: usize,
    /// The frame of a property or operator that a step in passes over.
    skipped: Option<Site>,
    /// An exception may take the frame away unseen.
    pub is_unwinding: bool,
}

#[derive(Clone)]
enum Phase {
    Within { site: Site, machine: Option<Place>, completions: Vec<u32> },
    Leaving,
}

impl Phase {
    fn within(site: Site, machine: Option<Place>, scenery: &Scenery) -> Self {
        let assembly = scenery.users(site.method).filter(|_| machine.is_some());
        Self::Within { site, machine, completions: assembly.map_or(Vec::new(), |it| completions(site.method, it)) }
    }
}

pub(crate) enum Progress {
    Unchanged,
    /// The step wants other stop points now.
    Changed(Step),
    Ended,
}

/// Which code is the user's.
pub(crate) struct Scenery {
    pub assemblies: Arc<Assemblies>,
    pub options: Arc<Options>,
}

impl Scenery {
    pub fn users(&self, method: Method) -> Option<&Assembly> {
        let assembly = self.assemblies.get(&method.module())?;
        assembly.is_users(method, self.options.just_my_code != Some(false)).then_some(assembly)
    }

    fn is_filtered(&self, method: Method) -> bool {
        self.options.enable_step_filtering != Some(false)
            && method.attributes() & SPECIAL_NAME != 0
            && ["get_", "set_", "op_"]
                .iter()
                .any(|it| method.name().rsplit('.').next().is_some_and(|name| name.starts_with(it)))
    }
}

fn code_of(method: Method) -> &'static [u8] {
    method.body().ok().flatten().map_or(&[], |body| body.code)
}

fn instructions(method: Method) -> impl Iterator<Item = (u32, Instruction<'static>)> {
    let decode = move |offset| Some((offset, Instruction::decode(code_of(method), offset).ok()?));
    std::iter::successors(decode(0), move |(_, instruction)| decode(instruction.next))
}

fn is_way_out(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Tail
        || instruction.opcode.flow() == Flow::Return && instruction.opcode != Opcode::Endfinally
}

/// Where an `async` method is about to complete its task: it has just stored the final state, which is -2. Only such a
/// store is in hidden code, or ends where that starts.
fn completions(method: Method, assembly: &Assembly) -> Vec<u32> {
    let all: Vec<_> = instructions(method).map(|(_, instruction)| instruction).collect();
    // Visual Basic keeps a copy in a local on the way.
    let is_final = |at: usize| all[at.saturating_sub(3)..at].iter().any(|it| it.operand == Operand::I32(-2));
    let stores = all.iter().enumerate().filter(|&(at, it)| it.opcode == Opcode::Stfld && is_final(at));
    let is_hidden = |&offset: &u32| assembly.point_at(method, offset).is_none_or(|point| point.span.is_none());
    stores.map(|(_, store)| store.next).filter(is_hidden).collect()
}

impl Step {
    pub fn new(kind: Kind, id: u32, frames: &[Frame], thread: &mut dyn Thread, scenery: &Scenery) -> Self {
        let mut users = frames.iter().filter(|frame| scenery.users(frame.site.method).is_some());
        let (own, caller) = (users.next(), users.next());
        let phase = match own {
            Some(frame) => match Inspector::new(thread).state_machine_of(frame) {
                None if at_way_out(frame.site) => Phase::Leaving,
                machine => Phase::within(frame.site, machine, scenery),
            },
            None => Phase::Leaving,
        };
        let floor = caller.filter(|_| kind == Kind::Out).map_or(0, |frame| frame.site.address);
        Self { kind, thread: Some(id), phase, floor, skipped: None, is_unwinding: false }
    }

    pub fn is_on(&self, thread: u32) -> bool {
        self.thread == Some(thread)
    }

    /// Whether it is the step before, but for the state machine having left its thread.
    pub fn is_waiting_for(&self, before: &Self) -> bool {
        let machine = |step: &Self| match &step.phase {
            Phase::Within { machine, .. } => machine.as_ref().map(Place::address),
            Phase::Leaving => None,
        };
        self.thread.is_none() && machine(self) == machine(before)
    }

    /// The stop points that it needs on all threads, and on its own.
    pub fn arm(&self, assemblies: &Assemblies, everywhere: &mut StopSet) -> Option<(u32, StopSet)> {
        let mut own = StopSet::default();
        if let Phase::Within { site: Site { method, .. }, machine, completions } = &self.phase {
            let (row, flags) = (method.token().row(), if machine.is_some() { everywhere } else { &mut own });
            let points = assemblies.get(&method.module()).map_or(&[][..], |assembly| assembly.points(row));
            let statements = points.iter().filter(|it| it.span.is_some() && self.kind != Kind::Out).map(|it| it.offset);
            let ways_out = instructions(*method).filter(|(_, it)| is_way_out(it)).map(|(offset, _)| offset);
            statements.chain(ways_out).chain(completions.iter().copied()).for_each(|offset| flags.add(row, offset));
        }
        let wants_all = self.kind == Kind::In || self.is_unwinding || matches!(self.phase, Phase::Leaving);
        Some((self.thread?, if wants_all { StopSet::ALL } else { own }))
    }

    /// Whether the method that it is within belongs to one of these.
    pub fn is_in(&self, is_gone: &dyn Fn(cilica_types::Module) -> bool) -> bool {
        matches!(&self.phase, Phase::Within { site, .. } if is_gone(site.method.module()))
    }

    /// The thread is at a stop point.
    pub fn advance(&self, here: Site, thread: &mut dyn Thread, scenery: &Scenery) -> Progress {
        let is_own_thread = self.is_on(thread.id());
        let statement =
            || scenery.users(here.method)?.point_at(here.method, here.il_offset).filter(|it| it.span.is_some());
        let starts_statement = || statement().is_some_and(|point| point.offset == here.il_offset);
        let ends_if = |has_ended| if has_ended { Progress::Ended } else { Progress::Unchanged };
        let Phase::Within { site, machine, completions } = &self.phase else {
            return ends_if(is_own_thread && here.address >= self.floor && statement().is_some());
        };
        let is_within = here.method == site.method
            && match machine {
                None => is_own_thread && here.address == site.address,
                Some(machine) => {
                    let own = thread.frames(1).first().and_then(|frame| Inspector::new(thread).state_machine_of(frame));
                    own.is_some_and(|own| own.address() == machine.address())
                }
            };
        if is_within {
            return match machine {
                _ if self.kind != Kind::Out && starts_statement() => Progress::Ended,
                Some(machine) if completions.contains(&here.il_offset) => {
                    Progress::Changed(self.after_completion(machine, thread, scenery))
                }
                _ if !at_way_out(here) => Progress::Unchanged,
                Some(_) => Progress::Changed(Self { thread: None, ..self.clone() }),
                None => Progress::Changed(Self { phase: Phase::Leaving, ..self.clone() }),
            };
        }
        let is_skipped = |it: Site| here.address < it.address || (here.address, here.method) == (it.address, it.method);
        match here.address < site.address {
            _ if !is_own_thread => Progress::Unchanged,
            false => ends_if(machine.is_none() && starts_statement()),
            true if self.kind != Kind::In || self.skipped.is_some_and(is_skipped) && !at_way_out(here) => {
                Progress::Unchanged
            }
            true if self.skipped.is_some_and(is_skipped) => {
                let skipped = self.skipped.filter(|skipped| skipped.address != here.address);
                Progress::Changed(Self { skipped, ..self.clone() })
            }
            true if scenery.is_filtered(here.method) && !at_way_out(here) => {
                Progress::Changed(Self { skipped: Some(here), ..self.clone() })
            }
            true => ends_if(starts_statement() && !scenery.is_filtered(here.method)),
        }
    }

    fn after_completion(&self, machine: &Place, thread: &mut dyn Thread, scenery: &Scenery) -> Self {
        let leaving = Self { thread: Some(thread.id()), phase: Phase::Leaving, floor: 0, ..self.clone() };
        let awaiters = Inspector::new(thread).awaiters_of(machine);
        let Some((method, machine)) = awaiters.into_iter().find(|it| scenery.users(it.0).is_some()) else {
            return leaving;
        };
        let phase = Phase::within(Site { method, il_offset: 0, address: 0 }, Some(machine), scenery);
        Self { kind: Kind::Over, thread: None, phase, ..leaving }
    }
}

fn at_way_out(site: Site) -> bool {
    Instruction::decode(code_of(site.method), site.il_offset).is_ok_and(|instruction| is_way_out(&instruction))
}
