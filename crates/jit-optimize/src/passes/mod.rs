//! The passes over a finished graph, a file for each.

mod barriers;
mod dead_code;
mod null_checks;
mod polls;
mod select;
mod simplify;

pub(crate) use barriers::drop_barriers_of_fresh_objects;
pub(crate) use dead_code::remove_resume_points;
pub(crate) use null_checks::merge_null_checks;
pub(crate) use polls::remove_needless_polls;
pub(crate) use select::convert_branches_to_selects;
pub(crate) use simplify::{simplify, simplify_around_loops, simplify_for_machine};
