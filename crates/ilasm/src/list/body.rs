//! Lists a method's locals, instructions and exception clauses.

use super::Listing;
use super::literals;
use super::names::Names;
use cilica_metadata::{Blob, Clause, ClauseKind, Instruction, MethodBody, Operand, OperandKind, Result, Table, Token};

impl Listing<'_, '_> {
    pub fn body(&mut self, body: &MethodBody, names: Names) -> Result<()> {
        self.line(format!(".maxstack {}", body.max_stack));
        if !body.locals.is_nil() {
            let mut data = Blob::new(self.metadata.stand_alone_sig(body.locals.row())?.signature());
            let count = data.locals_header()?;
            let types = names.read_types(&mut data, count)?;
            let locals: Vec<String> =
                types.iter().enumerate().map(|(index, name)| format!("[{index}] {name}")).collect();
            self.line(format!(".locals {}({})", if body.init_locals { "init " } else { "" }, locals.join(", ")));
        } else if body.init_locals {
            self.line(".zeroinit");
        }
        for instruction in body.instructions() {
            let instruction = instruction?;
            let operand = self.operand(&instruction, names)?;
            self.line(format!("{}: {:<10} {operand}", label(instruction.offset), instruction.opcode.name()).trim_end());
        }
        if !body.clauses.is_empty() {
            self.line(format!("{}:", label(body.code.len() as u32)));
        }
        for clause in &body.clauses {
            self.line(exception_clause(clause, names)?);
        }
        Ok(())
    }

    fn operand(&self, instruction: &Instruction, names: Names) -> Result<String> {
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
            Operand::Token(token) => self.token_operand(instruction.opcode.operand_kind(), token, names)?,
        })
    }

    fn token_operand(&self, kind: OperandKind, token: Token, names: Names) -> Result<String> {
        let is_type = matches!(token.table(), Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec));
        match kind {
            OperandKind::String => Ok(literals::string(self.metadata.user_string(token)?.bytes())),
            OperandKind::Signature => {
                Ok(names.method_signature(self.metadata.stand_alone_sig(token.row())?.signature())?.around(""))
            }
            _ if is_type => names.type_token(token),
            OperandKind::Token => {
                Ok(format!("{} {}", if names.is_field(token)? { "field" } else { "method" }, names.member(token)?))
            }
            _ => names.member(token),
        }
    }
}

fn label(offset: u32) -> String {
    format!("IL_{offset:04x}")
}

/// Large constants are more often masks than counts.
fn integer(value: i64, bits: u64) -> String {
    if value.unsigned_abs() < 256 { value.to_string() } else { format!("{value} // {bits:#x}") }
}

fn exception_clause(clause: &Clause, names: Names) -> Result<String> {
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
