//! Where values came from and what was decided, kept only for a compilation that is being explained.

use cilica_abi::thread::Trap;
use cilica_jit_api::Symbol;
use cilica_jit_api::remarks::{Decision, Detail, Remark};

use crate::{Function, SiteId, Value};

#[derive(Clone, Debug, Default)]
pub struct Notes {
    detail: Detail,
    /// Each is the source of the values from this one up to the next entry's.
    sources: Vec<(Value, SiteId)>,
    pub remarks: Vec<Remark>,
    /// Those that were in the graph when it was last looked at, each with why it might stay.
    pub checks: Vec<(SiteId, Trap, &'static str)>,
}

impl Notes {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// For a new graph with the same sites.
    pub fn carry_over(&mut self) -> Self {
        let (remarks, checks) = (std::mem::take(&mut self.remarks), std::mem::take(&mut self.checks));
        Self { remarks, checks, ..Self::new(self.detail) }
    }
}

impl Function {
    #[inline]
    pub fn keeps_sources(&self) -> bool {
        self.notes.detail != Detail::None
    }

    #[inline]
    pub fn keeps_remarks(&self) -> bool {
        self.notes.detail == Detail::Remarks
    }

    /// Of the values that are added from now on.
    #[inline]
    pub fn set_source(&mut self, site: Option<SiteId>) {
        if let Some(site) = site.filter(|_| self.keeps_sources()) {
            self.notes.sources.push((Value(self.values.len() as u32), site));
        }
    }

    pub fn current_source(&self) -> Option<SiteId> {
        self.notes.sources.last().map(|&(_, site)| site)
    }

    #[inline]
    pub fn source_of(&self, value: Value) -> Option<SiteId> {
        if !self.keeps_sources() {
            return None;
        }
        let earlier = self.notes.sources.partition_point(|&(first, _)| first <= value);
        self[value].site.or_else(|| Some(self.notes.sources[..earlier].last()?.1))
    }

    pub fn remark(
        &mut self,
        site: SiteId,
        decision: Decision,
        subject: Option<Symbol>,
        reason: impl std::fmt::Display,
    ) {
        if self.keeps_remarks() {
            self.notes.remarks.push(Remark { site: site.0, decision, subject, reason: reason.to_string() });
        }
    }
}
