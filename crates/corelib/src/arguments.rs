//! Parameter forms that many runtime calls share.

use cilica_types::Type;
use cilica_vm::{Argument, Arguments, Mutator};

/// `QCallTypeHandle`: the address of a reference that keeps the type alive, then its handle.
#[derive(Clone, Copy)]
pub(crate) struct QCallType(pub Option<Type>);

impl Argument for QCallType {
    fn read(arguments: &mut Arguments<'_>, thread: &Mutator) -> Self {
        arguments.word();
        Self(Argument::read(arguments, thread))
    }
}

/// A NUL-terminated UTF-16 string, which the caller keeps in place during the call; or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct WideText(*const u16);

impl Argument for WideText {
    fn read(arguments: &mut Arguments<'_>, _: &Mutator) -> Self {
        Self(arguments.word() as *const u16)
    }
}

impl WideText {
    pub fn chars(&self) -> Option<&[u16]> {
        // SAFETY: CoreLib passes null or a pinned, terminated string.
        (!self.0.is_null()).then(|| unsafe {
            std::slice::from_raw_parts(self.0, (0..).take_while(|&index| *self.0.add(index) != 0).count())
        })
    }

    pub fn text(self) -> Option<String> {
        self.chars().map(String::from_utf16_lossy)
    }
}
