//! Calls from C into `UnmanagedCallersOnly` methods.

use std::sync::atomic::Ordering;

use cilica_abi::convention::{Classifier, Convention, INTEGER_ARGUMENTS, Register};
use cilica_abi::thread::MODE_NATIVE;
use cilica_types::Method;

use super::stubs::Registers;
use crate::exceptions::{OrThrow, Thrown, fatal};
use crate::runtime::Runtime;
use crate::threads::mutator::Mutator;
use crate::transitions::{self, ManagedCall};

pub(crate) struct NativeEntry {
    runtime: &'static Runtime,
    cell: usize,
    stack_words: usize,
}

impl Mutator {
    /// A C function pointer to a static method whose parameters and result are scalars, for which
    /// the two conventions agree.
    pub fn native_entry(&mut self, method: Method) -> Result<usize, Thrown> {
        let runtime = self.runtime();
        let known = &runtime.record(method).native_entry;
        if known.load(Ordering::Acquire) == 0 {
            let signature = method.signature().or_throw(self)?;
            let mut classifier = Classifier::new(Convention::Native);
            for ty in signature.params.iter() {
                let Some(scalar) = ty.scalar() else {
                    return Err(self.throw_unsupported(&format!("passing a {ty} from native code to {method}")));
                };
                classifier.scalar(scalar);
            }
            if !signature.ret.is_void() && signature.ret.scalar().is_none() {
                return Err(self.throw_unsupported(&format!("returning a struct to native code from {method}")));
            }
            let stack_words = classifier.stack_bytes() as usize / 8;
            let entry = method.lifetime().keep(NativeEntry { runtime, cell: runtime.cell(method), stack_words });
            // mov r10, entry; mov r11, transition; jmp r11
            let words = [std::ptr::from_ref(entry) as usize, transitions::native_entry()].map(usize::to_le_bytes);
            let thunk = [&[0x49, 0xBA][..], &words[0], &[0x49, 0xBB], &words[1], &[0x41, 0xFF, 0xE3]].concat();
            let start = runtime.install_thunk(method, &thunk).start;
            let _ = known.compare_exchange(0, start, Ordering::AcqRel, Ordering::Acquire);
        }
        Ok(known.load(Ordering::Acquire))
    }
}

pub(crate) extern "C" fn on_native_entry(entry: &NativeEntry, registers: Registers, stack: usize) {
    let mut call = ManagedCall {
        integers: INTEGER_ARGUMENTS.map(|register| registers.get(register)),
        floats: std::array::from_fn(|index| registers.get(Register::xmm(index as u8)) as u64),
        cell: entry.cell,
        stack,
        stack_words: entry.stack_words,
        is_thread_root: true,
    };
    let mut run = |thread: &mut Mutator| thread.enter(&mut call).unwrap_or_else(|_| std::process::abort());
    // SAFETY: the current thread's mutator is alive, and idle while its thread is in native code.
    let current = Mutator::current().map(|mut thread| unsafe { thread.as_mut() });
    let result = match current.filter(|thread| std::ptr::eq(thread.runtime(), entry.runtime)) {
        Some(thread) if thread.context.mode.load(Ordering::Relaxed) == MODE_NATIVE => {
            thread.enter_managed_mode();
            let result = run(thread);
            thread.context.mode.store(MODE_NATIVE, Ordering::Release);
            result
        }
        Some(_) => {
            fatal(format_args!("Invalid Program: attempted to call a UnmanagedCallersOnly method from managed code."))
        }
        None => entry
            .runtime
            .attach(entry.runtime.new_managed_id(), run)
            .unwrap_or_else(|error| fatal(format_args!("cannot attach a native thread: {error}"))),
    };
    registers.set(Register::RAX, result.word());
    registers.set(Register::xmm(0), result.floats[0] as usize);
}
