//! A stopped thread's methods, with the addresses of their variables.

use cilica_jit_api::slot_ir::Slot;
use cilica_types::Method;

use crate::stack::{Activation, Frame};
use crate::threads::mutator::Mutator;

impl Mutator {
    /// Newest first. In debug code each has the addresses of its arguments and then its locals, which are good for as long
    /// as its frame is there. Loads nothing.
    pub fn activations_with_variables(&self) -> impl Iterator<Item = (Activation, Vec<usize>)> + use<> {
        self.frames()
            .flat_map(|frame| frame.activations().map(move |it| (it, variables(&frame, it.method).unwrap_or_default())))
    }
}

fn variables(frame: &Frame, method: Method) -> Option<Vec<usize>> {
    // The frame of an edited method may run any of its bodies.
    let layout = frame.baseline().filter(|_| cilica_jit_env::has_stop_points(method) && !method.is_edited())?;
    let (signature, locals) = (method.signature().ok()?, method.body().ok()??.locals);
    let arguments = signature.params.len() + usize::from(signature.has_this);
    let ret = signature.ret;
    let has_result_pointer = !ret.is_void() && ret.scalar().is_none() && ret.shape().ok()?.travels_in_memory();
    let first_local = arguments + usize::from(has_result_pointer);
    let local_count = match locals.is_nil() {
        true => 0,
        false => {
            let blob = method.module().metadata().stand_alone_sig(locals.row()).ok()?.signature();
            cilica_metadata::Blob::new(blob).locals_header().ok()? as usize
        }
    };
    let slots = (0..arguments).chain(first_local..first_local + local_count);
    slots.map(|slot| (slot < layout.slots.len()).then(|| frame.slot_address(layout, Slot(slot as u32)))).collect()
}
