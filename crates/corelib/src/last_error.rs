//! The error code that a thread's last P/Invoke left.

use std::sync::atomic::{AtomicI32, Ordering};

use cilica_vm::{Mutator, RuntimeCall, runtime_calls};

#[derive(Default)]
struct LastError(AtomicI32);

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Marshal::GetLastPInvokeError" => |thread: &Mutator| thread.extension::<LastError>().0.load(Ordering::Relaxed),
    "Marshal::SetLastPInvokeError" => |thread: &Mutator, code: i32| {
        thread.extension::<LastError>().0.store(code, Ordering::Relaxed);
    },
};
