//! Drives the collector with a synthetic mutator.

mod model;
mod rig;
mod rules;
