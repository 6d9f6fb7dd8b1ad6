//! The first probe of a type's cache, in line, for casts and interface calls that meet many types.
//!
//! An entry never changes and a table that was outgrown stays, so all of it counts as immutable: what
//! is out of date can only miss, which leads to the runtime's own search.

use cilica_abi::method_table::{DISPATCH_CACHE, type_cache};
use cilica_jit_api::slot_ir::Operand;
use cilica_jit_ssa::{Alias, BinaryOp, Condition, Conversion, MemoryAccess, Scalar, Value};

use super::Builder;
use crate::emit::{TYPE_HANDLE, Verdict};

/// Code that runs less often than this for each call is better off small.
const MIN_FREQUENCY: f32 = 0.05;
const HIT_PROBABILITY: f32 = 0.95;

impl Builder<'_, '_> {
    /// Whether the key is there, and its entry.
    pub(super) fn probe_type_cache(&mut self, handle: Value, key: Value) -> Option<(Verdict, Value)> {
        let hash = self.hash_to_probe(key)?;
        let cache = self.immutable(handle, Scalar::I64, DISPATCH_CACHE);
        let mask = self.immutable(cache, Scalar::I32, type_cache::MASK);
        let distance = self.emitter.binary_constant(BinaryOp::And, mask, hash.into());
        let distance = self.emitter.convert(Conversion::ZeroExtend, Scalar::I64, distance);
        let entry = self.emitter.binary(BinaryOp::Add, cache, distance);
        let found = self.word_of_entry(entry, type_cache::FIRST_KEY);
        Some((self.emitter.test(Condition::Equal, found, key), entry))
    }

    /// Where the probe has found its key.
    pub(super) fn cached_value(&mut self, entry: Value) -> Value {
        self.word_of_entry(entry, type_cache::FIRST_VALUE)
    }

    /// What to call for a dispatch cell: the receiver's own target, or else that cell.
    pub(super) fn cached_target(&mut self, receiver: Operand, cell: Value) -> Value {
        if self.hash_to_probe(cell).is_none() {
            return cell;
        }
        let receiver = self.operand(receiver, Scalar::Ref);
        let handle = self.header(receiver, TYPE_HANDLE);
        let Some((found, entry)) = self.probe_type_cache(handle, cell).filter(|_| self.emitter.is_reachable()) else {
            return cell;
        };
        let [hit, miss] = self.emitter.branch(found, HIT_PROBABILITY);
        let mut arrivals: Vec<_> = miss.into_iter().map(|block| (block, vec![cell])).collect();
        if let Some(block) = hit {
            self.emitter.resume(block);
            let target = self.cached_value(entry);
            arrivals.extend(self.emitter.suspend().map(|block| (block, vec![target])));
        }
        self.emitter.join(arrivals)[0]
    }

    fn hash_to_probe(&self, key: Value) -> Option<u32> {
        let is_hot = self.state.frequency >= MIN_FREQUENCY && self.current().method.profile.exists();
        self.observer.runtime.type_cache_hash(self.emitter.function.as_constant(key).filter(|_| is_hot)? as u64)
    }

    /// A value is stored before its key, so it must be read after it.
    fn word_of_entry(&mut self, entry: Value, offset: u32) -> Value {
        if !self.emitter.function.target.is_weakly_ordered() {
            return self.immutable(entry, Scalar::I64, offset);
        }
        let access = MemoryAccess::new(Scalar::I64, offset as i32, Alias::Unknown);
        self.emitter.load(entry, MemoryAccess { volatile: offset == type_cache::FIRST_KEY, ..access })
    }

    fn immutable(&mut self, base: Value, scalar: Scalar, offset: u32) -> Value {
        self.emitter.load(base, MemoryAccess::new(scalar, offset as i32, Alias::Immutable))
    }
}
