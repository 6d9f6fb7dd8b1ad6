//! A method's profile, as people read it.

use cilica_jit_api::profile::{CALL_COUNT_WORD, site_starts, site_words};
use cilica_jit_api::slot_ir::{Callee, Op, OpIndex};
use cilica_jit_api::{Observations, Symbol};
use cilica_jit_env::method_id;
use cilica_types::Method;

use crate::runtime::Runtime;
use crate::tiering::observations::Process;

pub struct ProfiledSite {
    pub il_offset: u32,
    pub counts: Counts,
}

pub enum Counts {
    Calls(u64),
    /// For each way on, the IL offset that it leads to.
    Ways(Vec<(u32, u64)>),
    /// The types or targets that were seen, and how often any other was.
    Values(Vec<(String, u64)>, u64),
}

impl Runtime {
    /// What its baseline code has counted so far.
    pub fn profile_of(&'static self, method: Method) -> Vec<ProfiledSite> {
        let process = Process(self, method.lifetime());
        let Some((words, body)) = process.profile(method_id(method)).zip(self.shared_body(method)) else {
            return Vec::new();
        };
        let offset_of = |op: &OpIndex| body.origins[op.index()].il_offset;
        let mut sites = vec![ProfiledSite { il_offset: 0, counts: Counts::Calls(words[CALL_COUNT_WORD as usize]) }];
        for ((index, op), start) in (0..).zip(&body.ops).zip(site_starts(&body)) {
            let words = &words[start as usize..][..site_words(op) as usize];
            let ways = |targets: &[OpIndex]| {
                Counts::Ways(targets.iter().chain([&OpIndex(index + 1)]).map(offset_of).zip(words.to_vec()).collect())
            };
            let name = |value: u64| match op {
                Op::Call { callee: Callee::Indirect(_), .. } => {
                    Some(Symbol::Method(process.cell_target(value)?.method))
                }
                _ => process.profiled_type(value).map(Symbol::Type),
            };
            let counts = match *op {
                _ if words.iter().all(|&word| word == 0) => continue,
                Op::Branch { target, .. } => ways(&[target]),
                Op::Switch { targets, .. } => ways(&body.switch_targets[targets.range()]),
                _ => {
                    let (pairs, others) = words.as_chunks();
                    let seen = pairs.iter().filter(|&&[value, count]| value != 0 && count != 0);
                    let named =
                        seen.map(|&[value, count]| (name(value).map_or("?".into(), |it| self.symbol_name(it)), count));
                    Counts::Values(named.collect(), others[0])
                }
            };
            sites.push(ProfiledSite { il_offset: offset_of(&OpIndex(index)), counts });
        }
        sites
    }

    /// Of an operation of its slot IR.
    pub fn il_offset_of(&self, method: Method, op: OpIndex) -> Option<u32> {
        Some(self.existing_baseline(method)?.layout().origin(op).il_offset)
    }
}
