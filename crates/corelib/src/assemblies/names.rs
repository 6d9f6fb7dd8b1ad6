//! Assembly names on their way to and from CoreLib.

use cilica_types::AssemblyName;
use cilica_vm::{Handle, Mutator, Thrown};

/// CoreLib's `NativeAssemblyNameParts`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct NameParts {
    name: *const u16,
    version: [u16; 4],
    culture: *const u16,
    public_key: *const u8,
    public_key_length: u32,
    flags: u32,
}

impl NameParts {
    /// # Safety
    /// The pointers must be null or valid, as they are during the call that CoreLib passed the parts to.
    pub unsafe fn to_name(self) -> AssemblyName<'static> {
        // SAFETY: the caller's promise. The texts are terminated.
        unsafe {
            let text = |start: *const u16| {
                let units =
                    (0..).map_while(|index| (!start.is_null()).then(|| *start.add(index)).filter(|&unit| unit != 0));
                String::from_utf16_lossy(&units.collect::<Vec<_>>())
            };
            AssemblyName {
                name: text(self.name).into(),
                version: self.version,
                culture: text(self.culture).into(),
                public_key: (0..self.public_key_length as usize).map(|index| *self.public_key.add(index)).collect(),
                flags: self.flags,
            }
        }
    }
}

/// A managed `AssemblyName`.
pub(super) fn name_object(thread: &mut Mutator, name: &AssemblyName<'_>) -> Result<Handle, Thrown> {
    let [simple_name, culture] =
        [&name.name, &name.culture].map(|text| text.encode_utf16().chain([0]).collect::<Vec<_>>());
    let parts = NameParts {
        name: simple_name.as_ptr(),
        version: name.version,
        culture: culture.as_ptr(),
        public_key: name.public_key.as_ptr(),
        public_key_length: name.public_key.len() as u32,
        flags: name.flags,
    };
    // A pointer type has no name of its own.
    thread.construct("System.Reflection.AssemblyName", &[""], &[(&raw const parts as usize).into()])
}
