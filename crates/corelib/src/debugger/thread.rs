//! A thread, as the debugger uses it. The arguments of each `unsafe` block here rest on the debugger's promise in
//! [`Thread`]: that its places hold what it says.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cilica_debug::{Argument, Failure, Frame, Place, Result, Site, Thread};
use cilica_types::{Field, Method, Module, Type, TypeSystem};
use cilica_vm::{Activation, Handle, Mutator, Obj, OrThrow, Reference, Thrown};

use super::HELPER_ID;
use crate::reflection::invoke::with_byrefs;
use crate::threads::record;

/// The debugger's own frames and the compilers need room on the stack of the thread that they borrow.
const LEAST_STACK: usize = 192 << 10;

pub(super) struct Debugged<'a>(pub &'a mut Mutator);

fn site(activation: Activation) -> Site {
    Site { method: activation.method, il_offset: activation.origin.il_offset, address: activation.frame.1 }
}

fn frames(thread: &Mutator) -> impl Iterator<Item = Frame> {
    let shown = thread.activations_with_variables().filter(|(it, _)| cilica_vm::is_shown_in_traces(it.method));
    shown.map(|(activation, variables)| Frame { site: site(activation), variables })
}

/// Copies through the kernel, which reports a bad address where the processor would fault.
fn copy_doubtfully(own: *mut u8, doubtful: usize, length: usize, is_write: bool) -> Result<()> {
    let [own, other] = [own as usize, doubtful].map(|it| libc::iovec { iov_base: it as *mut _, iov_len: length });
    let copy = if is_write { libc::process_vm_writev } else { libc::process_vm_readv };
    // SAFETY: the caller's own range is valid, and the kernel checks the other.
    let copied = unsafe { copy(libc::getpid(), &own, 1, &other, 1, 0) };
    if copied == length as isize { Ok(()) } else { Err(format!("there is no memory at {doubtful:#x}").into()) }
}

impl Debugged<'_> {
    /// # Safety
    /// The address is null or a managed pointer.
    unsafe fn place_at(&self, address: usize) -> Option<Place> {
        let heap = &self.0.context.heap;
        let is_in_heap =
            address.wrapping_sub(heap.heap_start.load(Ordering::Relaxed)) < heap.heap_size.load(Ordering::Relaxed);
        (address != 0).then(|| Place {
            // SAFETY: the caller's promise.
            anchor: Some(unsafe { self.0.anchor(address) }),
            offset: 0,
            is_doubtful: !is_in_heap,
        })
    }

    pub fn place_of(&self, object: impl Reference) -> Option<Place> {
        // SAFETY: a reference is a managed pointer.
        unsafe { self.place_at(object.reference_bits()) }.map(|place| Place { is_doubtful: false, ..place })
    }

    /// The handles that `work` makes are freed.
    fn attempt<R: Send>(&mut self, work: impl FnOnce(&mut Debugged) -> std::result::Result<R, Thrown>) -> Result<R> {
        self.0.scope(|thread| {
            let mut this = Debugged(thread);
            work(&mut this)
                .map_err(|thrown| this.place_of(this.0.catch(thrown)).map_or("it failed".into(), Failure::Thrown))
        })
    }

    fn make(&mut self, make: impl FnOnce(&mut Mutator) -> std::result::Result<Handle, Thrown>) -> Result<Place> {
        self.attempt(|this| make(this.0).map(|object| this.place_of(object)))?.ok_or("nothing was made".into())
    }

    fn evaluate<R: Send>(
        &mut self,
        limit: Duration,
        work: impl FnOnce(&mut Debugged) -> std::result::Result<R, Thrown>,
    ) -> Result<R> {
        if self.0.stack_left() < LEAST_STACK {
            return Err("the thread has too little stack left to run code".into());
        }
        match self.0.evaluate_for_debugger(limit, |thread| Debugged(thread).attempt(work)) {
            (Err(_), true) => Err(Failure::TimedOut),
            (result, _) => result,
        }
    }

    /// Fails unless these bytes can be read and written.
    fn probe(&self, place: &Place, size: usize, is_written: bool) -> Result<usize> {
        if place.is_doubtful {
            let mut bytes = vec![0; size];
            self.read(place, &mut bytes)?;
            is_written.then(|| self.write(place, &bytes)).transpose()?;
        }
        Ok(place.address())
    }

    fn invoke(
        &mut self,
        method: Method,
        is_virtual: bool,
        arguments: &[Argument],
    ) -> std::result::Result<Option<Place>, Thrown> {
        let (runtime, ret) = (self.0.runtime(), method.signature().or_throw(self.0)?.ret);
        let thunk = runtime.invoke_thunk(method).or_throw(self.0)?;
        let root = |thread: &Mutator, argument: &Argument| match argument {
            // SAFETY: the place is an object's.
            Argument::Object(Some(object)) => unsafe { thread.root_address(object.address()) },
            _ => thread.root(cilica_vm::Null),
        };
        let objects: Vec<Handle> = arguments.iter().map(|argument| root(self.0, argument)).collect();
        let cell = if is_virtual { self.0.virtual_cell(objects[0], method)? } else { runtime.cell(method) };
        let is_boxed = !ret.is_void() && (ret.is_value_type() || ret.is_pointer());
        let boxed = is_boxed
            .then(|| self.0.allocate(if ret.is_pointer() { runtime.types.native_int() } else { ret }, 0))
            .transpose()?;
        let numbers: Vec<Cell<u64>> =
            arguments.iter().map(|it| Cell::new(if let Argument::Bits(bits) = it { *bits } else { 0 })).collect();
        let places = arguments.iter().enumerate().map(|(index, argument)| match argument {
            Argument::Bits(_) => numbers[index].as_ptr() as usize,
            Argument::Object(_) => objects[index].slot(),
            Argument::At(place) => place.address(),
        });
        // The last word receives a reference or a byref that is returned.
        let byrefs: Vec<_> = places.chain([0]).map(Cell::new).collect();
        let returned = &byrefs[arguments.len()];
        with_byrefs(self.0, &byrefs, |thread| {
            let destination = boxed.map_or(returned.as_ptr() as usize, |boxed| boxed.obj(thread).data());
            thread.call(thunk, &[cell.into(), (byrefs.as_ptr() as usize).into(), destination.into()])
        })?;
        // SAFETY: nothing has collected since the word stopped being a root.
        Ok(unsafe { self.place_at(boxed.map_or(returned.get(), |boxed| boxed.obj(self.0).data())) })
    }
}

impl Thread for Debugged<'_> {
    fn id(&self) -> u32 {
        self.0.managed_id()
    }

    fn types(&self) -> &'static TypeSystem {
        self.0.runtime().types
    }

    fn modules(&self) -> Vec<Module> {
        self.types().living_modules(|module| !cilica_vm::is_dead(module.lifetime()))
    }

    fn outside(&mut self, work: &mut dyn FnMut()) {
        self.0.blocking(work);
    }

    fn threads(&mut self) -> Vec<(u32, Option<String>)> {
        let name = self.0.runtime().core_field_offset("System.Threading.Thread", "_name");
        let mut threads: Vec<_> = self.0.with_world_stopped(|threads| {
            let own = threads
                .iter()
                .filter(|thread| thread.managed_id() != HELPER_ID && thread.activations().next().is_some());
            own.map(|thread| {
                (thread.managed_id(), record::object_of(thread).and_then(|it| it.reference(name)).map(Obj::text))
            })
            .collect()
        });
        threads.sort();
        threads
    }

    fn site(&self) -> Option<Site> {
        self.0.activations().next().map(site)
    }

    fn frames(&self, most: usize) -> Vec<Frame> {
        frames(self.0).take(most).collect()
    }

    fn frames_of(&mut self, id: u32) -> Vec<Frame> {
        self.0.with_world_stopped(|threads| {
            threads.iter().filter(|it| it.managed_id() == id).flat_map(|it| frames(it)).collect()
        })
    }

    fn trace_of(&mut self, exception: &Place) -> Vec<Vec<Site>> {
        // SAFETY: the place is an object's.
        let entries = self.0.scope(|thread| thread.trace_of(unsafe { thread.root_address(exception.address()) }));
        let site =
            |entry: &cilica_vm::TraceEntry| Site { method: entry.method, il_offset: entry.il_offset, address: 0 };
        entries
            .split_inclusive(|entry| entry.ends_earlier_throw)
            .map(|throw| throw.iter().map(site).collect())
            .collect()
    }

    fn read(&self, from: &Place, bytes: &mut [u8]) -> Result<()> {
        if from.is_doubtful {
            return copy_doubtfully(bytes.as_mut_ptr(), from.address(), bytes.len(), false);
        }
        // SAFETY: the place holds that many bytes.
        unsafe { std::ptr::copy_nonoverlapping(from.address() as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn write(&self, to: &Place, bytes: &[u8]) -> Result<()> {
        if to.is_doubtful {
            return copy_doubtfully(bytes.as_ptr().cast_mut(), to.address(), bytes.len(), true);
        }
        // SAFETY: the place holds that many bytes, and no reference.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), to.address() as *mut u8, bytes.len()) };
        Ok(())
    }

    fn follow(&self, at: &Place) -> Result<Option<Place>> {
        // SAFETY: the place holds a reference or a managed pointer.
        self.probe(at, size_of::<usize>(), false).map(|at| unsafe { self.place_at(cilica_vm::memory::read(at)) })
    }

    fn type_of(&self, object: &Place) -> Type {
        // SAFETY: the place is an object's, which it keeps alive.
        unsafe { Obj::from_address(self.0, object.address()) }.expect("an object").ty()
    }

    fn store_reference(&self, to: &Place, object: Option<&Place>) -> Result<()> {
        let (to, value) = (self.probe(to, size_of::<usize>(), true)?, object.map_or(0, Place::address));
        // SAFETY: the place is that of a reference, and so is the word.
        unsafe { self.0.copy_references(to, std::ptr::from_ref(&value) as usize, size_of::<usize>()) };
        Ok(())
    }

    fn copy_struct(&self, ty: Type, to: &Place, from: &Place) -> Result<()> {
        let size = ty.size()? as usize;
        let (to, from) = (self.probe(to, size, true)?, self.probe(from, size, false)?);
        // SAFETY: both places hold a value of the type, whose size has needed its shape.
        unsafe { crate::reflection::values::copy(self.0, ty, to, from) };
        Ok(())
    }

    fn allocate(&mut self, ty: Type, length: usize) -> Result<Place> {
        self.make(|thread| thread.allocate(ty, length))
    }

    fn new_string(&mut self, chars: &[u16]) -> Result<Place> {
        self.make(|thread| thread.new_string_utf16(chars))
    }

    fn type_object(&mut self, ty: Type) -> Result<Place> {
        self.make(|thread| thread.type_object(ty).map(|object| thread.root(object)))
    }

    fn static_place(&mut self, field: Field, limit: Duration) -> Result<Place> {
        let place = self.evaluate(limit, |this| {
            this.0.initialize_class(field.owner())?;
            // SAFETY: it is the field's address, which is in an object or outside the heap.
            this.0.static_address(field).map(|address| unsafe { this.place_at(address) })
        });
        place?.ok_or("the field has no address".into())
    }

    fn call(&mut self, method: Method, is_virtual: bool, with: &[Argument], limit: Duration) -> Result<Option<Place>> {
        self.evaluate(limit, |this| this.invoke(method, is_virtual, with))
    }
}
