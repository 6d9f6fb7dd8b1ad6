//! The copy of `errno` that `SetLastError = true` keeps. It lives beside the original, in the OS thread, so these calls
//! need no transition.

use std::cell::Cell;

use cilica_vm::{RuntimeCall, c_function};

thread_local! {
    static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

pub(crate) const CALLS: &[RuntimeCall] = &[
    ("Marshal::GetLastPInvokeError", c_function!(get)),
    ("Marshal::SetLastPInvokeError", c_function!(set)),
    ("StubHelpers::ClearLastError", c_function!(clear_errno)),
    ("StubHelpers::SetLastError", c_function!(keep_errno)),
];

extern "C" fn get() -> i32 {
    LAST_ERROR.get()
}

extern "C" fn set(error: i32) {
    LAST_ERROR.set(error);
}

extern "C" fn clear_errno() {
    errno::set_errno(errno::Errno(0));
}

extern "C" fn keep_errno() {
    LAST_ERROR.set(errno::errno().0);
}
