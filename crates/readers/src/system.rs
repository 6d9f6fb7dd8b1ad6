//! A type system for one input.

use std::path::PathBuf;
use std::sync::LazyLock;

use cilica_host::Framework;
use cilica_types::TypeSystem;

/// CoreLib, and all of the class library.
pub static LIBRARY: LazyLock<(PathBuf, Vec<PathBuf>)> = LazyLock::new(|| {
    let framework = Framework::find().expect("an installed .NET");
    let assemblies = framework.assemblies().expect("a readable class library");
    (framework.core_library(), assemblies.into_iter().map(|assembly| assembly.path).collect())
});

/// The system is freed afterwards, so `work` must keep nothing of it.
pub fn with_system<R>(work: impl FnOnce(&'static TypeSystem) -> R) -> R {
    let types = TypeSystem::new_temporary(&LIBRARY.0, LIBRARY.1.clone()).expect("a sound CoreLib");
    let result = work(types);
    // SAFETY: the callers in this crate make no collectible lifetimes, and return only plain data.
    unsafe { types.free_all(&[]) };
    result
}
