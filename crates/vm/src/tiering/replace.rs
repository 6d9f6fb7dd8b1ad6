//! On-stack replacement: optimized code takes over a baseline frame at a loop head.
//!
//! The baseline frame stays as the host. If it only continues an earlier replacement, both go, so
//! that changing tier back and forth takes no more stack.

use cilica_jit_api::slot_ir::Slot;

use crate::code::{Code, Optimized};
use crate::memory::write;
use crate::stack::Frame;
use crate::threads::mutator::Mutator;
use crate::transitions::{self, Resumption};

impl Mutator {
    /// Prepares to resume in `code`; false if the frame must stay in the baseline.
    pub(crate) fn replace_frame(
        &mut self,
        frame: &Frame,
        caller: Option<Frame>,
        code: &Code,
        version: &Optimized,
    ) -> bool {
        let layout = frame.baseline().expect("a baseline frame");
        let inputs = &version.maps().inputs;
        let earlier = caller.filter(|caller| caller.is_host && caller.code.is_some_and(Code::is_replacement));
        if let Some(earlier) = earlier {
            let lies_within =
                |slot: Slot| (frame.stack_pointer..earlier.frame_pointer).contains(&frame.slot_address(layout, slot));
            if version.allocates_on_stack || inputs.iter().any(|input| input.borrowed && lies_within(input.slot)) {
                return false;
            }
        }

        const LINK_BYTES: usize = 16;
        let ends = inputs.iter().map(|input| input.offset + layout.slots[input.slot.index()].size.max(8));
        let image = self.blank_image(LINK_BYTES + ends.max().unwrap_or(0) as usize);
        let buffer = image + LINK_BYTES;
        for input in inputs {
            let (from, to) = (frame.slot_address(layout, input.slot), buffer + input.offset as usize);
            // SAFETY: the buffer was sized for every input, and `from` is the slot's storage.
            unsafe {
                if input.borrowed {
                    write(to, from);
                } else {
                    std::ptr::copy(from as *const u8, to as *mut u8, layout.slots[input.slot.index()].size as usize);
                }
            }
        }

        let entry = Resumption { argument: buffer, ..frame.resumption(code.start) };
        if let Some(earlier) = earlier {
            // SAFETY: a frame starts with its caller's frame pointer and the return address.
            let [frame_pointer, return_address] = unsafe { crate::memory::read(earlier.frame_pointer) };
            let stack_pointer = earlier.frame_pointer + 16;
            self.resume_at(Resumption { stack_pointer, frame_pointer, return_address, ..entry });
            return true;
        }

        // The host's copies would keep objects alive for as long as the loop runs.
        for (index, slot) in layout.slots.iter().enumerate() {
            let input = inputs.iter().find(|input| input.slot.index() == index);
            if input.map_or(slot.home == 0, |input| !input.borrowed) {
                // SAFETY: the storage is this frame's, and nothing points at it.
                unsafe { std::ptr::write_bytes(frame.address(slot.offset) as *mut u8, 0, slot.size as usize) };
            }
        }
        // SAFETY: the image starts with room for the link.
        unsafe { write(image, frame.pc) };
        let (stack_pointer, return_address) = (frame.stack_pointer - LINK_BYTES, transitions::return_to_host());
        self.resume_at(Resumption { stack_pointer, return_address, image, image_bytes: LINK_BYTES, ..entry });
        true
    }
}
