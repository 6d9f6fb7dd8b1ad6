//! `System.Runtime.ProfileOptimization`.

use std::path::PathBuf;
use std::sync::OnceLock;

use cilica_vm::{Mutator, RuntimeCall, runtime_calls};

use crate::arguments::WideText;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MultiCoreJIT_InternalSetProfileRoot" => set_root,
    "MultiCoreJIT_InternalStartProfile" => start,
};

/// Only the first folder named counts.
#[derive(Default)]
struct Root(OnceLock<PathBuf>);

fn set_root(thread: &Mutator, folder: WideText) {
    if let Some(folder) = folder.text().and_then(|folder| std::path::absolute(folder).ok()) {
        let _ = thread.runtime().extension::<Root>().0.set(folder);
    }
}

/// Without a name, this only ends the profile in progress.
fn start(thread: &mut Mutator, name: WideText) {
    let (runtime, name) = (thread.runtime(), name.text().filter(|name| !name.is_empty()));
    let Some(root) = runtime.extension::<Root>().0.get() else { return };
    thread.blocking(|| match name {
        // The file under the plain name is the stock runtime's, in its own format.
        Some(name) => runtime.start_profile(&root.join(name + ".cilica")),
        None => runtime.finish_profile(),
    });
}
