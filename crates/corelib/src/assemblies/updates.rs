//! `MetadataUpdater`: hot reload.

use cilica_vm::{Mutator, RuntimeCall, Thrown, runtime_calls};

use crate::reflection::support::{Counted, ModuleArgument, refuse, resource_text};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "AssemblyNative_IsApplyUpdateSupported" => |thread: &Mutator| thread.runtime().types.allows_edits(),
    "AssemblyNative_ApplyUpdate" => apply_update,
};

/// The delta of the PDB follows, which is for debuggers alone.
fn apply_update(
    thread: &mut Mutator,
    ModuleArgument(module): ModuleArgument,
    metadata: Counted<u8>,
    code: Counted<u8>,
) -> Result<(), Thrown> {
    const EXCEPTION: &str = "System.InvalidOperationException";
    if thread.runtime().has_debugger() {
        return refuse(thread, "System.NotSupportedException", "NotSupported_DebuggerAttached");
    }
    if !module.is_modifiable() {
        return refuse(thread, EXCEPTION, "InvalidOperation_AssemblyNotEditable");
    }
    thread.apply_update(module, metadata.as_slice(), code.as_slice()).or_else(|cause| {
        let failure = resource_text(thread, "InvalidOperation_EditFailed")?;
        Err(thread.throw(EXCEPTION, &format!("{failure} {module} is unchanged: {cause}.")))
    })
}
