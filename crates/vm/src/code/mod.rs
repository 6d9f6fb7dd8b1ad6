//! Generated code: compiling it, linking it, and finding it again from an address.

pub(crate) mod ahead;
mod baseline_form;
pub(crate) mod compile;
pub(crate) mod link;
pub(crate) mod link_table;
pub(crate) mod log;
pub(crate) mod packed;
pub(crate) mod space;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

pub(crate) use baseline_form::BaselineForm;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_api::optimized_code::{FrameState, OptimizedCode};
use cilica_jit_api::slot_ir::OpIndex;
use cilica_types::{Lifetime, Method};
use link_table::LinkTable;
use packed::{Packed, PackedList, unpack};
use space::{LastingSpace, ReusableSpace};

use crate::runtime::Runtime;
use crate::stored::Stored;
use crate::stored::optimized::Linking;
use crate::unloading::Collectible;

/// Installed code. Its bytes are at `start`, and no longer in its `kind`.
pub(crate) struct Code {
    pub start: usize,
    /// For shared code, the shared form.
    pub method: Method,
    pub kind: CodeKind,
}

pub(crate) enum CodeKind {
    Baseline(BaselineForm),
    Optimized(&'static Optimized),
    Thunk,
}

pub(crate) struct Optimized {
    /// Without its code and frame states.
    pub maps: Packed<OptimizedCode>,
    pub states: Packed<PackedList<FrameState>>,
    /// Of code from a pack.
    pub linking: Option<&'static Linking>,
    pub replaces_at: Option<OpIndex>,
    /// The method uses `localloc`, so none of its frames can be dropped early.
    pub allocates_on_stack: bool,
    /// A guess has failed: nothing enters this code again.
    pub retired: AtomicBool,
}

impl Optimized {
    pub fn new(
        lifetime: Lifetime,
        mut maps: OptimizedCode,
        replaces_at: Option<OpIndex>,
        allocates_on_stack: bool,
    ) -> Self {
        let states = Packed::new(lifetime, &std::mem::take(&mut maps.states));
        Self {
            maps: Packed::new(lifetime, &maps),
            states,
            linking: None,
            replaces_at,
            allocates_on_stack,
            retired: false.into(),
        }
    }

    #[inline]
    pub fn maps(&self) -> &OptimizedCode {
        self.maps.get_with(|bytes| self.linking.map_or_else(|| unpack(bytes), |linking| linking.maps(bytes)))
    }

    pub fn state(&self, index: u32) -> &FrameState {
        let read = |bytes: &[u8]| self.linking.map_or_else(|| *unpack(bytes), |linking| linking.states(bytes));
        self.states.get_with(|bytes| PackedList::new(&read(bytes)).into()).get(index as usize)
    }
}

/// One exact method's baseline code, with its own link table.
#[derive(Clone, Copy)]
pub(crate) struct Baseline {
    pub code: &'static Code,
    pub form: &'static BaselineForm,
    pub table: LinkTable,
}

impl Baseline {
    #[inline]
    pub fn layout(&self) -> &'static BaselineCode {
        self.form.layout()
    }
}

impl Code {
    pub fn is_replacement(&self) -> bool {
        matches!(&self.kind, CodeKind::Optimized(version) if version.replaces_at.is_some())
    }
}

/// An address in code, with what a frame that has stopped there needs to know.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    pub code: &'static Code,
    /// The number of the operation in baseline code, or of the safepoint in optimized code.
    pub place: Option<u32>,
}

impl Stop {
    fn at(code: &'static Code, pc: usize) -> Self {
        let offset = (pc - code.start) as u32;
        let place = match &code.kind {
            CodeKind::Baseline(form) => form.layout().op_before(offset).map(|op| op.0),
            CodeKind::Optimized(version) => {
                let found = version.maps().safepoints.binary_search_by_key(&offset, |safepoint| safepoint.offset);
                found.ok().map(|index| index as u32)
            }
            CodeKind::Thunk => None,
        };
        Self { code, place }
    }
}

/// Optimized code lies apart from baseline code, so that what is hot is dense.
pub(crate) struct CodeHeap {
    baseline: LastingSpace,
    optimized: LastingSpace,
    collectible: OnceLock<ReusableSpace>,
    /// Unset if no stored code is used.
    pub stored: OnceLock<Stored>,
}

impl CodeHeap {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            baseline: LastingSpace::new(16)?,
            optimized: LastingSpace::new(64)?,
            collectible: OnceLock::new(),
            stored: OnceLock::new(),
        })
    }

    #[inline]
    pub fn find(&self, pc: usize) -> Option<Stop> {
        let collectible = || Some(Stop::at(self.collectible.get()?.find(pc)?, pc));
        let mapped = || self.stored.get()?.spaces().find_map(|space| space.find(pc));
        self.optimized.find(pc).or_else(|| self.baseline.find(pc)).or_else(mapped).or_else(collectible)
    }

    /// Whether the address is where compiled code goes; stored code is not seen. Safe in a signal handler.
    pub fn holds(&self, pc: usize) -> bool {
        self.optimized.holds(pc)
            || self.baseline.holds(pc)
            || self.collectible.get().is_some_and(|space| space.holds(pc))
    }

    fn collectible(&self) -> std::io::Result<&ReusableSpace> {
        if let Some(space) = self.collectible.get() {
            return Ok(space);
        }
        let fresh = ReusableSpace::new()?;
        Ok(self.collectible.get_or_init(|| fresh))
    }

    /// For code of a collectible lifetime that has ended.
    pub fn free(&self, code: &Code) {
        self.collectible.get().expect("the code's space").free(code);
    }
}

impl Runtime {
    pub(crate) fn install(&self, method: Method, bytes: &[u8], kind: CodeKind) -> &'static Code {
        let code = self.place(method, bytes, kind);
        self.log.installed(code, bytes.len());
        self.trace_compiled(code, bytes.len());
        code
    }

    pub(crate) fn place(&self, method: Method, bytes: &[u8], kind: CodeKind) -> &'static Code {
        let space = if matches!(kind, CodeKind::Optimized(_)) { &self.code.optimized } else { &self.code.baseline };
        let describe = |start| method.lifetime().keep(Code { start, method, kind });
        let installed = match Collectible::of(method.lifetime()) {
            None => space.install(bytes, describe),
            Some(owner) => self
                .code
                .collectible()
                .and_then(|space| space.install(bytes, describe))
                .inspect(|&code| owner.owned().code.push(code)),
        };
        installed
            .unwrap_or_else(|error| crate::exceptions::fatal(format_args!("no room for the code of {method}: {error}")))
    }

    pub(crate) fn install_baseline(&self, shared: Method, mut layout: BaselineCode) -> &'static Code {
        let bytes = std::mem::take(&mut layout.code);
        self.install(shared, &bytes, CodeKind::Baseline(BaselineForm::new(shared.lifetime(), layout)))
    }

    pub(crate) fn install_thunk(&self, method: Method, bytes: &[u8]) -> &'static Code {
        self.install(method, bytes, CodeKind::Thunk)
    }
}
