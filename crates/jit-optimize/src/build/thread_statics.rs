//! Reaches a thread-static field through the thread's context, leaving only its first use to the helper.

use cilica_abi::thread::{NEAR_THREAD_STATICS, THREAD_STATIC_NUMBER, THREAD_STATIC_OFFSET, THREAD_STATICS};
use cilica_jit_ssa::{Alias, Condition, MemoryAccess, Op, Scalar};

use super::Builder;
use super::dispatch::CallSite;
use super::state::Path;

const FIRST_USE: f32 = 0.0001;

impl Builder<'_, '_> {
    pub(super) fn thread_static(&mut self, site: CallSite) -> Vec<Path> {
        let (Some(to), Some((number, offset))) = (site.to, self.near_thread_static(site)) else {
            return self.call_as_written(site);
        };
        let context = self.emitter.function.floating(Op::ThreadContext, Scalar::I64);
        // A holder is never replaced, and a null that is out of date only leads to the helper.
        let access = MemoryAccess::new(Scalar::Ref, THREAD_STATICS as i32 + 8 * number, Alias::Immutable);
        let holder = self.emitter.load(context, access);
        let is_missing = self.emitter.test_constant(Condition::Equal, holder, 0);
        let [missing, present] = self.split(is_missing, FIRST_USE);
        let mut paths = Vec::new();
        if self.follow(present) {
            let address = self.emitter.offset_pointer_by(holder, offset);
            self.set_value(to, address);
            paths.extend(self.suspend());
        }
        if self.follow(missing) {
            paths.extend(self.call_as_written(site));
        }
        paths
    }

    /// The field's number and its offset in its holder, if the context has a word for it.
    fn near_thread_static(&mut self, site: CallSite) -> Option<(i32, i32)> {
        let key = self.operand_value(self.body().arguments[site.arguments.start as usize].value, Scalar::I64);
        let mut word = |offset: u32| {
            let value = self.load(key, MemoryAccess::new(Scalar::I64, offset as i32, Alias::Immutable));
            i32::try_from(self.emitter.function.as_constant(value)?).ok()
        };
        let number = word(THREAD_STATIC_NUMBER).filter(|&number| (0..NEAR_THREAD_STATICS as i32).contains(&number))?;
        Some((number, word(THREAD_STATIC_OFFSET)?))
    }
}
