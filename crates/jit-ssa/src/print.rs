//! The text form. Values and blocks are numbered in order, so equal graphs print alike.

use std::fmt::{self, Write};

use crate::{Block, Callee, Exit, Flow, Function, Holder, MemoryAccess, Op, Scalar, SiteId, StateValue, Table, Value};

impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let flow = Flow::new(self);
        let mut numbers = Table::filled(self.values.len(), None);
        let values =
            flow.order.iter().flat_map(|&block| self[block].parameters.iter().chain(&self[block].instructions));
        let named = values.filter(|&&value| self[value].ty.is_some() || matches!(self[value].op, Op::Call(_)));
        for (number, &value) in named.enumerate() {
            numbers[value] = Some(number);
        }
        let printer = Printer { function: self, flow: &flow, numbers };
        flow.order.iter().try_for_each(|&block| printer.block(out, block))
    }
}

struct Printer<'a> {
    function: &'a Function,
    flow: &'a Flow,
    numbers: Table<Value, Option<usize>>,
}

impl Printer<'_> {
    fn block(&self, out: &mut impl Write, block: Block) -> fmt::Result {
        let data = &self.function[block];
        write!(out, "b{}", self.flow.position(block))?;
        if !data.parameters.is_empty() {
            let typed = |&value: &Value| format!("{}: {}", self.value(value), words(self.function.ty(value)));
            write!(out, "({})", data.parameters.iter().map(typed).collect::<Vec<_>>().join(", "))?;
        }
        writeln!(out, ":")?;
        for &value in &data.instructions {
            self.instruction(out, value)?;
            if self.function[value].op.is_terminator() {
                for edge in &data.edges {
                    write!(out, " b{}", self.flow.position(edge.target))?;
                    if !edge.args.is_empty() {
                        write!(out, "({})", self.list(&edge.args))?;
                    } else if data.edges.len() > 1 {
                        write!(out, ":{:.0}%", edge.probability * 100.0)?;
                    }
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn instruction(&self, out: &mut impl Write, value: Value) -> fmt::Result {
        let instruction = &self.function[value];
        write!(out, "  ")?;
        match instruction.ty {
            Some(ty) => write!(out, "{}: {} = ", self.value(value), words(ty))?,
            None if self.numbers[value].is_some() => write!(out, "{} = ", self.value(value))?,
            None => {}
        }
        write!(out, "{}", self.op(instruction.op))?;
        if !instruction.args.is_empty() {
            write!(out, " {}", self.list(&instruction.args))?;
        }
        if let Some(site) = instruction.site {
            write!(out, " @{}", self.site(site))?;
        }
        let Some(state) = instruction.state else { return Ok(()) };
        let entries = self.function.states[state].entries.iter().map(|entry| {
            let holder = match entry.holder {
                Holder::Part { activation, slot, offset, .. } => {
                    format!("{activation}.s{}{}", slot.0, plus(offset as i32))
                }
                Holder::InMemory { activation, slot } => format!("&{activation}.s{}", slot.0),
                Holder::Field { object, offset, .. } => format!("object{object}+{offset}"),
            };
            let value = match entry.value {
                StateValue::Value(value) => self.value(value),
                StateValue::SlotAddress { activation, slot, offset } => {
                    format!("&{activation}.s{}{}", slot.0, plus(offset))
                }
                StateValue::Object { index, offset } => format!("object{index}{}", plus(offset)),
            };
            format!("{holder}={value}")
        });
        write!(out, " {{{}}}", entries.collect::<Vec<_>>().join(" "))
    }

    fn op(&self, op: Op) -> String {
        let access = |access: MemoryAccess| {
            let volatile = if access.volatile { ".volatile" } else { "" };
            format!("{}.{}{volatile}{}", words(access.scalar), words(access.alias), plus(access.offset))
        };
        let exit = |exit| match exit {
            Exit::Trap(trap) => format!("trap.{}", words(trap)),
            Exit::Deoptimize(guess) => format!("deoptimize.{}", words(guess)),
        };
        match op {
            Op::Binary(op) => words(op),
            Op::ResumePoint { disjoint } => format!("resume_point{}", if disjoint { "" } else { ".arrays_may_be_one" }),
            Op::Vector(op) => op.to_string().to_lowercase(),
            Op::Unary(op) => words(op),
            Op::Convert(conversion) => words(conversion),
            Op::Load(memory) => format!("load.{}", access(memory)),
            Op::Store { access: memory, barrier } => {
                format!("store.{}{}", access(memory), if barrier { ".barrier" } else { "" })
            }
            Op::ExitIf(condition, way) => format!("{} if {}", exit(way), words(condition)),
            Op::Exit(way) => exit(way),
            Op::Call(call) => match self.function.calls[call].callee {
                Callee::Cell => "call".into(),
                Callee::Helper(helper) => format!("call.{}", words(helper)),
                Callee::Native { transition: false } => "call.native".into(),
                Callee::Native { transition: true } => "call.native.transition".into(),
            },
            Op::TailCall(_) => "tail_call".into(),
            Op::Switch(table) => format!("switch.{:?}", self.function.jump_tables[table]),
            _ => words(op),
        }
    }

    fn site(&self, site: SiteId) -> String {
        let site = self.function.sites[site];
        let caller = site.caller.map_or(String::new(), |caller| self.site(SiteId(caller)) + ">");
        format!("{caller}{}", site.op.0)
    }

    fn value(&self, value: Value) -> String {
        match (self.function[value].op, self.function[value].ty) {
            (Op::Const(bits), Some(Scalar::F64)) => format!("{:?}", f64::from_bits(bits as u64)),
            (Op::Const(bits), Some(Scalar::F32)) => format!("{:?}f", f32::from_bits(bits as u32)),
            (Op::Const(bits), _) if bits > 0xFFFF => format!("{bits:#x}"),
            (Op::Const(bits), _) => bits.to_string(),
            (Op::FrameAddress { slot, offset }, _) => format!("&{slot:?}{}", plus(offset)),
            (Op::ThreadContext, _) => "thread".into(),
            _ => self.numbers[value].map_or_else(|| format!("missing_{value:?}"), |number| format!("v{number}")),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }
}

fn plus(offset: i32) -> String {
    if offset == 0 { String::new() } else { format!("{offset:+}") }
}

/// The debug form in snake case, with dots for its punctuation.
fn words(item: impl fmt::Debug) -> String {
    let mut text = String::new();
    for character in format!("{item:?}").chars() {
        match character {
            '(' | '{' | ',' => text.push('.'),
            ':' => text.push('='),
            ')' | '}' | ' ' => {}
            _ => {
                if character.is_ascii_uppercase() && text.ends_with(|last: char| last.is_ascii_alphanumeric()) {
                    text.push('_');
                }
                text.push(character.to_ascii_lowercase());
            }
        }
    }
    text
}
