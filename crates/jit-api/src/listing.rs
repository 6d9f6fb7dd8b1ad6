//! Slot IR as text, for listings and tests.

use std::fmt::{self, Display, Formatter};

use crate::slot_ir::*;

impl Display for Slot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "s{}", self.0)
    }
}

impl Display for OpIndex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.0)
    }
}

impl Display for SymbolIndex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.0)
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => write!(f, "{scalar:?}"),
            Self::Struct(shape) => write!(f, "Shape{}", shape.0),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slot(slot) => slot.fmt(f),
            Self::Const(value) => value.fmt(f),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slot { slot, offset } => write!(f, "{slot}.{offset}"),
            Self::Memory { base, offset } => write!(f, "[{base}+{offset}]"),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (volatile, off_heap) = (flag(self.volatile, " volatile"), flag(self.off_heap, " off-heap"));
        write!(f, "{volatile}{off_heap}{}", flag(self.immutable, " immutable"))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}.{:?} {}, {}", self.condition, self.ty, self.left, self.right)
    }
}

impl Display for Callee {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(method) => method.fmt(f),
            Self::Virtual { method, table_offset } => write!(f, "virtual+{table_offset} {method}"),
            Self::Dispatch(method) => write!(f, "dispatch {method}"),
            Self::Indirect(cell) => write!(f, "[{cell}]"),
            Self::Helper(helper) => write!(f, "{helper:?}"),
            Self::Native { address, transition, .. } => write!(f, "native{} {address}", flag(!transition, " leaf")),
        }
    }
}

fn flag(set: bool, text: &str) -> &str {
    if set { text } else { "" }
}

fn joined<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Body {
    /// One operation, on one line.
    pub fn op_text(&self, op: &Op) -> String {
        let call = |callee: Callee, arguments: List| {
            format!("{callee}({})", joined(&self.arguments[arguments.range()], |argument| argument.value.to_string()))
        };
        match *op {
            Op::Move { to, from } => format!("{to} = {from}"),
            Op::Const { to, bits } => format!("{to} = {bits:#x}"),
            Op::Zero { to } => format!("{to} = zero"),
            Op::AddressOf { to, slot, offset } => format!("{to} = &{slot}.{offset}"),
            Op::Link { to, symbol } => format!("{to} = {symbol}"),
            Op::InitializeClass { symbol } => format!("initialize {symbol}"),
            Op::ThreadContext { to } => format!("{to} = thread"),
            Op::Binary { op, ty, to, left, right } => format!("{to} = {op:?}.{ty:?} {left}, {right}"),
            Op::Unary { op, ty, to, from } => format!("{to} = {op:?}.{ty:?} {from}"),
            Op::FusedMultiplyAdd { to, left, right, addend } => format!("{to} = fused {left} * {right} + {addend}"),
            Op::Vector { op, to, operands, count } => {
                let operands: Vec<_> = operands[..count.into()].iter().map(Slot::to_string).collect();
                format!("{to} = {op} {}", operands.join(", "))
            }
            Op::Convert { conversion, to, from } => format!("{to} = {conversion:?} {from}"),
            Op::Compare { to, test } => format!("{to} = {test}"),
            Op::TrapIf { test, trap } => format!("trap {trap:?} if {test}"),
            Op::NullCheck { pointer } => format!("null_check {pointer}"),
            Op::Load { ty, to, from, access } => format!("{to} = load.{ty} {from}{access}"),
            Op::Store { ty, to, value, access } => format!("store.{ty} {to}, {value}{access}"),
            Op::Atomic { op, ty, to, address, value } => format!("{to} = atomic {op:?}.{ty:?} [{address}], {value}"),
            Op::Fence { full } => format!("fence{}", flag(full, " full")),
            Op::TypeOf { to, object } => format!("{to} = type_of {object}"),
            Op::Length { to, array } => format!("{to} = length {array}"),
            Op::ElementAddress { to, array, index, first, stride } => {
                format!("{to} = element {array}+{first}[{index} * {stride}]")
            }
            Op::CheckArrayStore { array, value, .. } => format!("check_array_store {array}, {value}"),
            Op::NewObject { to, ty } => format!("{to} = new {ty}"),
            Op::NewArray { to, ty, length } => format!("{to} = new {ty}[{length}]"),
            Op::Cast { to, object, ty, throws } => format!("{to} = {}cast {object}, {ty}", flag(!throws, "try_")),
            Op::CheckUnbox { object, ty } => format!("check_unbox {object}, {ty}"),
            Op::StackAllocate { to, size, zeroed } => {
                format!("{to} = stack_allocate {size}{}", flag(zeroed, " zeroed"))
            }
            Op::KeepAlive { object } => format!("keep_alive {object}"),
            Op::Call { to: Some(to), callee, arguments } => format!("{to} = call {}", call(callee, arguments)),
            Op::Call { to: None, callee, arguments } => format!("call {}", call(callee, arguments)),
            Op::TailCall { callee, arguments } => format!("tail_call {}", call(callee, arguments)),
            Op::LoopHead { replaceable } => format!("loop{}", flag(!replaceable, " fixed")),
            Op::Poll => "poll".into(),
            Op::StopPoint { flag } => format!("stop_point {flag}"),
            Op::Jump { target } => format!("jump {target}"),
            Op::Branch { test, target } => format!("jump {target} if {test}"),
            Op::Switch { value, targets } => {
                format!("switch {value} [{}]", joined(&self.switch_targets[targets.range()], OpIndex::to_string))
            }
            Op::Return { value: Some(value) } => format!("return {value}"),
            Op::Return { value: None } => "return".into(),
            Op::EndFilter { verdict } => format!("end_filter {verdict}"),
            Op::Trap { trap } => format!("trap {trap:?}"),
        }
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, info) in self.slots.iter().enumerate() {
            let role = if index < self.parameter_count as usize { "parameter" } else { "slot" };
            let (exposed, pinned) = (flag(info.exposed, " exposed"), flag(info.pinned, " pinned"));
            writeln!(f, "{role} s{index}: {}{exposed}{pinned}{}", info.ty, flag(info.shared_with_filter, " shared"))?;
        }
        if let Some(result) = self.result {
            writeln!(f, "result: {result}")?;
        }
        for (index, shape) in self.shapes.iter().enumerate() {
            let pieces = joined(&shape.pieces, |piece| format!("{:?}@{}", piece.scalar, piece.offset));
            writeln!(f, "Shape{index}: {} bytes [{pieces}]", shape.size)?;
        }
        for (index, symbol) in self.symbols.iter().enumerate() {
            writeln!(f, "${index}: {symbol:x?}")?;
        }
        for (index, region) in self.regions.iter().enumerate() {
            let next = region.next.map_or(String::new(), |next| format!(", then r{}", next.0));
            writeln!(f, "r{index}: {:?} into {} at {}{next}", region.kind, region.exception, region.handler)?;
        }
        for (index, (op, origin)) in self.ops.iter().zip(&self.origins).enumerate() {
            let region = origin.region.map_or(String::new(), |region| format!("r{}", region.0));
            writeln!(f, "{index:>4} IL_{:04x} {region:<3} {}", origin.il_offset, self.op_text(op))?;
        }
        Ok(())
    }
}
