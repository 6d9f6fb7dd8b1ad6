//! Lists a method's locals, instructions and exception clauses.

use std::cell::Cell;
use std::collections::HashMap;

use super::Listing;
use super::literals;
use super::names::Names;
use cilica_metadata::{
    Blob, Clause, ClauseKind, Image, Instruction, Metadata, MethodBody, Operand, OperandKind, Result, Table, Token,
};

impl Listing<'_, '_> {
    pub fn body(&mut self, method: Token, body: &MethodBody, names: Names) -> Result<()> {
        let symbols = self.options.symbols.and_then(|symbols| Some((symbols, symbols.of(method)?)));
        self.line(format!(".maxstack {}", body.max_stack));
        self.locals(body, symbols.map_or(&[], |symbols| &symbols.1.locals), names)?;

        let mut labels = Labels { starts: vec![false; body.code.len()], uses_end: Cell::new(!body.clauses.is_empty()) };
        body.instructions()
            .map_while(Result::ok)
            .for_each(|instruction| labels.starts[instruction.offset as usize] = true);
        let mut points =
            symbols.iter().flat_map(|(all, own)| own.points.iter().map(move |point| (all, point))).peekable();
        self.sources.current = None;
        let mut instructions = body.instructions().peekable();
        while let Some(instruction) = instructions.next().transpose()? {
            while let Some((symbols, point)) = points.next_if(|(_, point)| point.offset <= instruction.offset) {
                self.position(symbols, point);
            }
            let end = instructions
                .peek()
                .and_then(|next| next.as_ref().ok())
                .map_or(body.code.len() as u32, |next| next.offset);
            let operand = operand(self.metadata, &instruction, |target| labels.place(target, end), names)?;
            self.line(format!("IL_{:04x}: {:<10} {operand}", instruction.offset, instruction.opcode.name()).trim_end());
        }
        if labels.uses_end.get() {
            self.line(format!("IL_{:04x}:", body.code.len()));
        }
        for clause in &body.clauses {
            self.line(exception_clause(clause, |offset| labels.place(offset, 0), names)?);
        }
        Ok(())
    }

    fn locals(&mut self, body: &MethodBody, named: &[(u16, String)], names: Names) -> Result<()> {
        let mut types = Vec::new();
        if !body.locals.is_nil() {
            let mut data = Blob::new(self.metadata.stand_alone_sig(body.locals.row())?.signature());
            let count = data.locals_header()?;
            types = names.read_types(&mut data, count)?;
        }
        // Scopes that do not overlap may share a slot, which then has the first of its names.
        let named: HashMap<usize, &str> = named.iter().rev().map(|(slot, name)| ((*slot).into(), &**name)).collect();
        let local = |(slot, ty)| match named.get(&slot) {
            Some(name) => format!("[{slot}] {ty} {}", literals::name(name)),
            None => format!("[{slot}] {ty}"),
        };
        let locals: Vec<String> = types.iter().enumerate().map(local).collect();
        if !locals.is_empty() {
            self.line(format!(".locals {}({})", if body.init_locals { "init " } else { "" }, locals.join(", ")));
        } else if body.init_locals {
            self.line(".zeroinit");
        }
        Ok(())
    }
}

/// Each instruction's offset and text, as far as the body can be read.
pub fn instructions(image: &Image, body: &MethodBody) -> Vec<(u32, String)> {
    let line = |instruction: Instruction| {
        let label = |target| format!("IL_{target:04x}");
        let operand = operand(image.metadata(), &instruction, label, Names::new(image.metadata()));
        let text = format!("{} {}", instruction.opcode.name(), operand.unwrap_or_else(|error| format!("// {error}")));
        (instruction.offset, text.trim_end().to_owned())
    };
    body.instructions().map_while(Result::ok).map(line).collect()
}

fn operand(
    metadata: &Metadata,
    instruction: &Instruction,
    label: impl Fn(u32) -> String,
    names: Names,
) -> Result<String> {
    Ok(match instruction.operand {
        Operand::None => String::new(),
        Operand::I32(value) => integer(value.into(), value.cast_unsigned().into()),
        Operand::I64(value) => integer(value, value.cast_unsigned()),
        Operand::F32(value) if !value.is_finite() => format!("float32({:#x}) // {value}", value.to_bits()),
        Operand::F64(value) if !value.is_finite() => format!("float64({:#x}) // {value}", value.to_bits()),
        Operand::F32(value) => literals::float(format!("{value:?}"), 0),
        Operand::F64(value) => literals::float(format!("{value:?}"), 0),
        Operand::Variable(index) => index.to_string(),
        Operand::Target(target) => label(target),
        Operand::Switch(targets) => format!("({})", targets.iter().map(label).collect::<Vec<_>>().join(", ")),
        Operand::Token(token) => token_operand(metadata, instruction.opcode.operand_kind(), token, names)?,
    })
}

fn token_operand(metadata: &Metadata, kind: OperandKind, token: Token, names: Names) -> Result<String> {
    let is_type = matches!(token.table(), Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec));
    match kind {
        OperandKind::String => Ok(literals::string(metadata.user_string(token)?.bytes())),
        OperandKind::Signature => {
            Ok(names.method_signature(metadata.stand_alone_sig(token.row())?.signature())?.around(""))
        }
        _ if is_type => names.type_token(token),
        OperandKind::Token => {
            Ok(format!("{} {}", if names.is_field(token)? { "field" } else { "method" }, names.member(token)?))
        }
        _ => names.member(token),
    }
}

struct Labels {
    /// Whether an instruction starts at each offset.
    starts: Vec<bool>,
    uses_end: Cell<bool>,
}

impl Labels {
    /// Invalid code can name a place that has no label; that is given by its distance from `base`.
    fn place(&self, offset: u32, base: u32) -> String {
        let is_end = offset as usize == self.starts.len();
        self.uses_end.set(self.uses_end.get() || is_end);
        let has_label = is_end || self.starts.get(offset as usize) == Some(&true);
        if has_label { format!("IL_{offset:04x}") } else { offset.wrapping_sub(base).cast_signed().to_string() }
    }
}

/// Large constants are more often masks than counts.
fn integer(value: i64, bits: u64) -> String {
    if value.unsigned_abs() < 256 { value.to_string() } else { format!("{value} // {bits:#x}") }
}

fn exception_clause(clause: &Clause, label: impl Fn(u32) -> String, names: Names) -> Result<String> {
    let range = |start: u32, length| format!("{} to {}", label(start), label(start.saturating_add(length)));
    let kind = match clause.kind {
        ClauseKind::Catch(class) => format!("catch {}", names.type_token(class)?),
        ClauseKind::Filter(offset) => format!("filter {}", label(offset)),
        ClauseKind::Finally => "finally".to_owned(),
        ClauseKind::Fault => "fault".to_owned(),
    };
    let (protected, handler) =
        (range(clause.try_offset, clause.try_length), range(clause.handler_offset, clause.handler_length));
    Ok(format!(".try {protected} {kind} handler {handler}"))
}
