//! The imported bodies that the optimizer has used lately. Most are never needed again, and a few,
//! such as small inlinees, all the time.

use std::sync::Arc;

use cilica_jit_api::slot_ir::Body;
use cilica_types::Method;
use hashbrown::HashMap;

/// A body that goes unused while others with this many operations are used is dropped.
const OPERATIONS_PER_GENERATION: usize = 12_000;
/// What a body costs beside its operations, in their unit.
const OVERHEAD: usize = 12;

/// `None` stands for a shared form that has no IL.
type Generation = HashMap<Method, Option<Arc<Body>>>;

#[derive(Default)]
pub(super) struct RecentBodies {
    newer: Generation,
    older: Generation,
    newer_operations: usize,
}

impl RecentBodies {
    pub fn get(&mut self, shared: Method) -> Option<Option<Arc<Body>>> {
        if let Some(body) = self.newer.get(&shared) {
            return Some(body.clone());
        }
        let body = self.older.remove(&shared)?;
        self.insert(shared, body.clone());
        Some(body)
    }

    pub fn insert(&mut self, shared: Method, body: Option<Arc<Body>>) {
        if self.newer_operations > OPERATIONS_PER_GENERATION {
            self.older = std::mem::take(&mut self.newer);
            self.newer_operations = 0;
        }
        self.newer_operations += OVERHEAD + body.as_ref().map_or(0, |body| body.ops.len());
        self.newer.insert(shared, body);
    }

    pub fn retain(&mut self, is_kept: impl Fn(Method) -> bool) {
        for generation in [&mut self.newer, &mut self.older] {
            generation.retain(|&method, _| is_kept(method));
        }
    }
}
