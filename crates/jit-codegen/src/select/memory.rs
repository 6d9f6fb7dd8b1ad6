//! Loads, stores and allocation, and the folding of loads into their users.

use cilica_abi::object::{MAX_INLINE_ALLOCATION, allocation_size};
use cilica_jit_machine::Width;
use cilica_jit_ssa::{Alias, AtomicOp, MemoryAccess, Op, Scalar, Value};

use super::Selector;
use crate::backend::Backend;
use crate::machine::{Address, Base, Kind, Source, UNROLLED_BYTES};

/// Folding a load from further back would keep its address in registers for too long.
const MAX_MOVABLE_LOADS: usize = 8;

impl<A: Backend> Selector<'_, A> {
    pub(crate) fn load(&mut self, base: Value, access: MemoryAccess) {
        let (address, to) = (self.address(base, access.offset), self.result());
        if access.volatile && A::ABI.target.is_weakly_ordered() {
            return self.finish_access(Kind::LoadAcquire { scalar: access.scalar, to, address });
        }
        self.finish_access(Kind::Move { scalar: access.scalar, to, from: Source::Memory(address) });
        if A::HAS_MEMORY_OPERANDS
            && self.values[self.current].uses == 1
            && !access.volatile
            && self.function[self.current].state.is_none()
        {
            if self.movable_loads.len() == MAX_MOVABLE_LOADS {
                self.movable_loads.remove(0);
            }
            self.movable_loads.push((self.current, self.machine.instructions.len() - 1));
        }
    }

    /// The access of a load that can be folded here.
    pub(crate) fn movable_access(&self, value: Value) -> Option<MemoryAccess> {
        match self.function[value].op {
            Op::Load(access) if self.movable_loads.iter().any(|&(load, _)| load == value) => Some(access),
            _ => None,
        }
    }

    /// Whether the value's memory can be an operand of its own type.
    pub(crate) fn is_foldable(&self, value: Value) -> bool {
        self.movable_access(value).is_some_and(|access| !access.scalar.is_small())
    }

    /// Makes the load, with its null check, a part of the instruction being put together.
    pub(crate) fn fold_load(&mut self, value: Value) -> Address {
        let access = self.movable_access(value).expect("the load can be folded");
        let position = self.movable_loads.iter().position(|&(load, _)| load == value);
        let (_, index) = self.movable_loads.remove(position.expect("the load can be folded"));
        let load = &mut self.machine.instructions[index];
        (load.kind, load.operands) = (Kind::Removed, 0..0);
        let fault = load.fault.take();
        self.values[self.current].opaque = true;
        let address = self.address(self.function[value].args[0], access.offset);
        self.fault = fault;
        address
    }

    pub(crate) fn store(&mut self, base: Value, stored: Value, access: MemoryAccess, barrier: bool) {
        let (address, value) = (self.address(base, access.offset), self.constant_or_register(stored));
        if A::ABI.target.is_weakly_ordered() && (access.volatile || self.publishes(base, stored, access)) {
            self.finish_access(Kind::StoreRelease { scalar: access.scalar, address, value });
        } else {
            self.finish_access(Kind::Store { scalar: access.scalar, address, value });
        }
        if barrier {
            self.barrier(base, access.offset, stored);
        }
    }

    /// Whether the store may let another thread reach an object, which must then see all that was written to it.
    fn publishes(&self, base: Value, stored: Value, access: MemoryAccess) -> bool {
        let is_private = access.alias == Alias::Frame || self.unpublished == Some(base);
        access.scalar == Scalar::Ref && !self.function[stored].op.floats() && !is_private
    }

    /// Keeps track of the newest object, for as long as all that has happened to it is that its fields were stored.
    pub(crate) fn watch_for_publication(&mut self, value: Value) {
        let instruction = &self.function[value];
        let skipped = usize::from(matches!(instruction.op, Op::Store { .. }));
        if matches!(instruction.op, Op::NewObject { .. } | Op::NewArray { .. }) {
            self.unpublished = Some(value);
        } else if self.unpublished.is_some_and(|object| instruction.args[skipped..].contains(&object)) {
            self.unpublished = None;
        }
    }

    fn barrier(&mut self, base: Value, offset: i32, stored: Value) {
        if self.function.as_constant(stored).map_or(!self.function[stored].op.floats(), |address| address != 0) {
            let (address, value) = (self.address(base, offset), self.read(stored));
            self.finish(Kind::Barrier { address, value });
        }
    }

    /// An address for a block of memory, which leaves both scratch registers free.
    pub(crate) fn block_address(&mut self, pointer: Value, size: u32) -> Address {
        if size <= UNROLLED_BYTES {
            let first_operand = self.operands.len();
            let address = self.address_without_index(pointer);
            if !matches!(address.base, Base::Absolute(_)) {
                return address;
            }
            self.operands.truncate(first_operand);
        }
        Address::new(Base::Operand(self.read(pointer)), 0)
    }

    pub(crate) fn copy_memory(&mut self, to: Value, from: Value, size: u32) {
        let (to, from) = (self.block_address(to, size), self.block_address(from, size));
        self.finish(Kind::Copy { to, from, size });
    }

    pub(crate) fn zero_memory(&mut self, to: Value, size: u32) {
        let to = self.block_address(to, size);
        self.finish(Kind::Zero { to, size });
    }

    pub(crate) fn atomic(&mut self, op: AtomicOp, scalar: Scalar, args: &[Value]) {
        let (width, result) = (Width::of(scalar), self.current);
        let address = self.address(args[0], 0);
        let kind = A::atomic(self, op, width, address, args);
        self.finish(kind);
        self.values[result].dirty = scalar == Scalar::I32;
        if scalar.is_small() {
            let extended =
                self.temporary(Scalar::I32, |this, to| Kind::Move { scalar, to, from: this.read_anywhere(result) });
            self.rename(extended, false);
        } else if scalar == Scalar::Ref {
            self.barrier(args[0], 0, args[1]);
        }
    }

    pub(crate) fn new_object(&mut self, handle: Value, size: u32, length: Option<u32>) {
        let (handle, to) = (self.constant_or_register(handle), self.result());
        self.finish_safepoint(Kind::New { to, handle, size, length }, true);
    }

    pub(crate) fn new_array(&mut self, handle: Value, length: Value, base_size: u32, component_size: u16) {
        if let Some(length) = self.function.as_constant(length).and_then(|length| u32::try_from(length).ok())
            && let size = allocation_size(base_size, component_size, length)
            && size <= MAX_INLINE_ALLOCATION as usize
        {
            return self.new_object(handle, size as u32, Some(length));
        }
        let (handle, length, to) = (self.constant_or_register(handle), self.read(length), self.result());
        self.finish_safepoint(Kind::NewArray { to, handle, length, base_size, component_size }, true);
    }
}
