//! Method bodies: instructions, labels, locals and exception clauses (II.15.4, II.19, II.25.4).

use foldhash::{HashMap, HashMapExt};
use std::sync::LazyLock;

use cilica_metadata::flags::param;
use cilica_metadata::pdb::MethodSymbols;
use cilica_metadata::{Opcode, OperandKind, Table, Token};

use super::attributes::utf16;
use super::lexer::{Kind, Lexer};
use super::members::MethodHeader;
use super::types::{compressed, method_signature};
use super::{Assembler, GLOBALS, NIL, Parsed, Problem};
use crate::keywords::CONVENTION;

#[rustfmt::skip]
const ALIASES: [(&str, &str); 9] = [
    ("brnull", "brfalse"), ("brzero", "brfalse"), ("brinst", "brtrue"), ("endfault", "endfinally"), ("ldc.i4.M1", "ldc.i4.m1"),
    ("ldelem.any", "ldelem"), ("stelem.any", "stelem"), ("ldelem.u8", "ldelem.i8"), ("ldind.u8", "ldind.i8"),
];

fn opcode_named(name: &str) -> Option<Opcode> {
    static BY_NAME: LazyLock<foldhash::HashMap<&str, Opcode>> =
        LazyLock::new(|| Opcode::ALL.iter().map(|&opcode| (opcode.name(), opcode)).collect());
    BY_NAME.get(name).copied().or_else(|| {
        let (stem, suffix) = name.strip_suffix(".s").map_or((name, ""), |stem| (stem, ".s"));
        Opcode::from_name(&format!("{}{suffix}", ALIASES.iter().find(|alias| alias.0 == stem)?.1))
    })
}

/// A place in the code, which a label may name before it is defined.
#[derive(Clone)]
enum Place {
    Offset(usize),
    Label(usize, String),
}

struct Branch {
    target: Place,
    /// Where the distance goes, its size, and what it counts from.
    at: usize,
    size: usize,
    base: usize,
}

struct Clause {
    kind: u32,
    bounds: [Place; 4],
    filter: Option<Place>,
    class: Token,
}

struct Body {
    header: MethodHeader,
    code: Vec<u8>,
    max_stack: u32,
    zeroes_locals: bool,
    locals: Vec<Vec<u8>>,
    local_names: HashMap<String, usize>,
    /// Each name that an open block has declared, with what it meant before.
    hidden_names: Vec<(String, Option<usize>)>,
    labels: HashMap<String, usize>,
    branches: Vec<Branch>,
    token_offsets: Vec<usize>,
    clauses: Vec<Clause>,
    symbols: MethodSymbols,
}

impl Body {
    fn offset(&self, place: &Place) -> Parsed<usize> {
        match place {
            Place::Offset(offset) => Ok(*offset),
            Place::Label(start, name) => self
                .labels
                .get(name)
                .copied()
                .ok_or_else(|| Problem(*start, format!("no label `{name}` is in this method"))),
        }
    }

    fn token(&mut self, token: Token) {
        self.token_offsets.push(self.code.len());
        self.code.extend(token.0.to_le_bytes());
    }
}

impl<'s> Assembler<'s> {
    pub fn method_body(&mut self, header: MethodHeader) -> Parsed {
        let (code, locals, local_names, hidden_names, branches, token_offsets, clauses, symbols) = Default::default();
        let labels = HashMap::new();
        let mut body = Body {
            header,
            code,
            max_stack: 8,
            zeroes_locals: false,
            locals,
            local_names,
            hidden_names,
            labels,
            branches,
            token_offsets,
            clauses,
            symbols,
        };
        self.scope(&mut body)?;
        for branch in std::mem::take(&mut body.branches) {
            let distance = body.offset(&branch.target).map(|target| target.wrapping_sub(branch.base) as i32);
            match (distance, &branch.target) {
                (Ok(distance), Place::Label(start, name)) if branch.size == 1 && i8::try_from(distance).is_err() => {
                    self.problems.push(Problem(
                        *start,
                        format!("`{name}` is {distance} bytes away, too far for a short branch"),
                    ));
                }
                (Ok(distance), _) => {
                    body.code[branch.at..][..branch.size].copy_from_slice(&distance.to_le_bytes()[..branch.size])
                }
                (Err(problem), _) => self.problems.push(problem),
            }
        }
        if !body.code.is_empty()
            && let Err(problem) = self.encode(body)
        {
            self.problems.push(problem);
        }
        Ok(())
    }

    /// A block in braces. Returns where its code starts and ends.
    fn scope(&mut self, body: &mut Body) -> Parsed<[Place; 2]> {
        let (start, names) = (body.code.len(), body.hidden_names.len());
        self.block(&mut |assembler| assembler.body_item(body))?;
        for (name, earlier) in body.hidden_names.drain(names..).rev() {
            match earlier {
                Some(slot) => body.local_names.insert(name, slot),
                None => body.local_names.remove(&name),
            };
        }
        Ok([Place::Offset(start), Place::Offset(body.code.len())])
    }

    fn body_item(&mut self, body: &mut Body) -> Parsed {
        let method = body.header.token;
        if self.sees_name() {
            let next = self.at.next();
            if next.text != ":" {
                return self.instruction(body, next);
            }
            let (start, label) = (self.at.start, self.name()?);
            self.advance();
            if body.labels.insert(label, body.code.len()).is_some() {
                self.problems.push(Problem(start, "this label is defined twice".to_owned()));
            }
            return Ok(());
        }
        match () {
            () if self.sees("{") => drop(self.scope(body)?),
            () if self.take(".maxstack") => body.max_stack = self.word32()?,
            () if self.take(".zeroinit") => body.zeroes_locals = true,
            () if self.take(".locals") => self.locals(body)?,
            () if self.take(".try") => self.protected_block(body)?,
            () if self.take(".emitbyte") => body.code.push(self.word32()? as u8),
            // It only marks a slot of a `.vtfixup`, which is refused.
            () if self.take(".vtentry") => drop((self.integer()?, self.expect(":")?, self.integer()?)),
            () if self.sees(".export") => {
                return self.fail(format!("`.export` {}", super::manifest::NEEDS_MIXED_IMAGE));
            }
            () if self.take(".data") => self.data()?,
            () if self.sees(".entrypoint") && self.entry_point != NIL && self.entry_point != method => {
                return self.fail("another method is the entry point");
            }
            () if self.take(".entrypoint") => self.entry_point = method,
            () if self.take(".override") => {
                let cells = [self.owner_of(method).0, method.0, self.overridden(&body.header.signature)?.0];
                self.metadata.add(Table::MethodImpl, &cells);
            }
            () if self.take(".param [") => self.parameter_details(&mut body.header)?,
            () if self.take(".param") => self.generic_attribute_owner(method)?,
            () if self.common_directive(method)? => {}
            () => return self.expected("an instruction, a label or a directive"),
        }
        Ok(())
    }

    fn parameter_details(&mut self, header: &mut MethodHeader) -> Parsed {
        let sequence = self.word32()?;
        let Some((_, row)) = header.parameters.get_mut(sequence as usize) else {
            return self.fail("there is no parameter of that number");
        };
        self.expect("]")?;
        self.attribute_owner =
            *row.get_or_insert_with(|| self.metadata.add_owned(Table::Param, header.token, &[0, sequence]));
        self.default_value(self.attribute_owner, param::HAS_DEFAULT.into())
    }

    fn locals(&mut self, body: &mut Body) -> Parsed {
        body.zeroes_locals |= self.take("init");
        self.expect("(")?;
        self.list(")", |assembler| {
            let mut slot = body.locals.len();
            if assembler.sees("[") && assembler.at.next().kind == Kind::Number {
                assembler.advance();
                slot = usize::from(assembler.word32()? as u16);
                assembler.expect("]")?;
            }
            body.locals.resize(body.locals.len().max(slot + 1), vec![cilica_metadata::ElementType::I4 as u8]);
            body.locals[slot] = assembler.unnamed_parameter()?.signature;
            if assembler.sees_name() {
                let name = assembler.name()?;
                body.symbols.locals.extend(assembler.source.wants_pdb.then(|| (slot as u16, name.clone())));
                body.hidden_names.push((name.clone(), body.local_names.insert(name, slot)));
            }
            Ok(())
        })
        .map(drop)
    }

    /// A label, or a number that counts from `base`.
    fn place(&mut self, base: usize) -> Parsed<Place> {
        match self.at.kind {
            Kind::Number => Ok(Place::Offset(base.wrapping_add(self.integer()? as usize))),
            _ => Ok(Place::Label(self.at.start, self.name()?)),
        }
    }

    fn range(&mut self, body: &mut Body) -> Parsed<[Place; 2]> {
        if self.sees("{") {
            return self.scope(body);
        }
        let start = self.place(0)?;
        self.expect("to")?;
        Ok([start, self.place(0)?])
    }

    fn protected_block(&mut self, body: &mut Body) -> Parsed {
        let protected = self.range(body)?;
        // An inner clause comes first, and those in the handlers are known only after them.
        let mut clauses = Vec::new();
        loop {
            let (kind, class, filter) = match () {
                () if self.take("catch") => (0, self.class_token()?, None),
                () if self.take("filter") => {
                    (1, NIL, Some(if self.sees("{") { self.scope(body)?[0].clone() } else { self.place(0)? }))
                }
                () if self.take("finally") => (2, NIL, None),
                () if self.take("fault") => (4, NIL, None),
                () if clauses.is_empty() => return self.expected("`catch`, `filter`, `finally` or `fault`"),
                () => break,
            };
            // ILSpy writes `catch` before a filter's handler.
            let _ = self.take("handler") || (filter.is_some() && self.take("catch"));
            let ([start, end], [handler, handler_end]) = (protected.clone(), self.range(body)?);
            clauses.push(Clause { kind, bounds: [start, end, handler, handler_end], filter, class });
        }
        body.clauses.extend(clauses);
        Ok(())
    }

    fn instruction(&mut self, body: &mut Body, next: Lexer<'s>) -> Parsed {
        let Some(opcode) = opcode_named(self.at.text) else { return self.expected("an instruction") };
        body.symbols.points.extend(self.sequence_point(body.code.len() as u32));
        self.at = next;
        let start = self.at.start;
        body.code.extend(&opcode.code().to_be_bytes()[usize::from(opcode.code() <= 0xFF)..]);
        let (number, size) = match opcode.operand_kind() {
            OperandKind::None => return Ok(()),
            OperandKind::I8 | OperandKind::U8 => (self.integer()?, 1),
            OperandKind::I32 => (self.integer()?, 4),
            OperandKind::I64 => (self.integer()?, 8),
            OperandKind::ShortVariable => (self.variable(opcode, body)?, 1),
            OperandKind::Variable => (self.variable(opcode, body)?, 2),
            kind @ (OperandKind::F32 | OperandKind::F64) => {
                return self.float(kind == OperandKind::F32, false).map(|bytes| body.code.extend(bytes));
            }
            kind @ (OperandKind::ShortBranch | OperandKind::Branch) => {
                let (at, size) = (body.code.len(), if kind == OperandKind::Branch { 4 } else { 1 });
                body.branches.push(Branch { target: self.place(at + size)?, at, size, base: at + size });
                (0, size)
            }
            OperandKind::Switch => return self.switch(body),
            // A token by its number means whatever row ends up there.
            _ if self.take("mdtoken (") => (self.integer().and_then(|token| self.expect(")").map(|()| token))?, 4),
            kind => return self.token_operand(kind).map(|token| body.token(token)),
        };
        if size < 4
            && !(-128..1 << (8 * size)).contains(&number)
            && matches!(opcode.operand_kind(), OperandKind::ShortVariable | OperandKind::Variable)
        {
            return Err(Problem(start, format!("variable {number} does not fit `{}`", opcode.name())));
        }
        body.code.extend(&number.to_le_bytes()[..size]);
        Ok(())
    }

    fn variable(&mut self, opcode: Opcode, body: &Body) -> Parsed<i64> {
        if self.at.kind == Kind::Number {
            return self.integer();
        }
        let (start, name) = (self.at.start, self.name()?);
        let (kind, found) = match matches!(
            opcode,
            Opcode::Ldarg | Opcode::LdargS | Opcode::Ldarga | Opcode::LdargaS | Opcode::Starg | Opcode::StargS
        ) {
            true => (
                "parameter",
                body.header.parameters[1..]
                    .iter()
                    .position(|it| it.0 == name)
                    .map(|index| index + usize::from(body.header.has_this)),
            ),
            false => ("local", body.local_names.get(&name).copied()),
        };
        // Disassemblers call unnamed variables by these names, and do not always declare them.
        let found = found.or_else(|| name.strip_prefix(if kind == "local" { "V_" } else { "A_" })?.parse().ok());
        found.map(|number| number as i64).ok_or_else(|| Problem(start, format!("no {kind} `{name}` is in scope")))
    }

    fn switch(&mut self, body: &mut Body) -> Parsed {
        self.expect("(")?;
        let targets = self.list(")", |assembler| assembler.place(0))?;
        body.code.extend((targets.len() as u32).to_le_bytes());
        let (first, base) = (body.code.len(), body.code.len() + 4 * targets.len());
        body.code.resize(base, 0);
        body.branches.extend((first..).step_by(4).zip(targets).map(|(at, target)| {
            let target =
                if let Place::Offset(distance) = target { Place::Offset(base.wrapping_add(distance)) } else { target };
            Branch { target, at, size: 4, base }
        }));
        Ok(())
    }

    fn token_operand(&mut self, kind: OperandKind) -> Parsed<Token> {
        match kind {
            OperandKind::Method => self.method_reference(GLOBALS),
            OperandKind::Field => self.field_reference(),
            OperandKind::Type => self.type_token(),
            OperandKind::Signature => {
                let (convention, result) = (self.flags(CONVENTION), self.signature_type()?);
                let signature = method_signature(convention, 0, &result, &self.parameters()?);
                let signature = self.metadata.blob(&signature);
                Ok(self.metadata.share(Table::StandAloneSig, &[signature]))
            }
            OperandKind::String => {
                let mut bytes = if self.take("bytearray") { self.bytes()? } else { utf16(&self.text()?) };
                bytes.resize(bytes.len().next_multiple_of(2), 0);
                let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
                self.metadata
                    .user_string(&units)
                    .map_or_else(|| self.fail("the module's string literals exceed 16 MB"), Ok)
            }
            _ => self.any_reference(),
        }
    }

    fn encode(&mut self, mut body: Body) -> Parsed {
        let is_tiny = body.code.len() < 64
            && body.max_stack == 8
            && body.locals.is_empty()
            && body.clauses.is_empty()
            && !body.zeroes_locals;
        let mut bytes = vec![(body.code.len() << 2 | 2) as u8];
        if !is_tiny {
            let locals = (!body.locals.is_empty()).then(|| {
                let signature =
                    self.metadata.blob(&[vec![7], compressed(body.locals.len()), body.locals.concat()].concat());
                self.metadata.share(Table::StandAloneSig, &[signature])
            });
            body.symbols.local_signature = locals.map_or(0, Token::row);
            let flags = 0x3003 | u32::from(!body.clauses.is_empty()) << 3 | u32::from(body.zeroes_locals) << 4;
            let words =
                [flags | body.max_stack.min(0xFFFF) << 16, body.code.len() as u32, locals.map_or(0, |token| token.0)];
            bytes = words.into_iter().flat_map(u32::to_le_bytes).collect();
        }
        let tokens = body.token_offsets.iter().map(|offset| bytes.len() + offset).collect::<Vec<_>>();
        bytes.extend(&body.code);
        if !body.clauses.is_empty() {
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes.extend((0x41 | (4 + 24 * body.clauses.len() as u32) << 8).to_le_bytes());
        }
        for clause in &body.clauses {
            let [start, end, handler, handler_end] =
                clause.bounds.each_ref().map(|place| body.offset(place).map(|offset| offset as u32));
            let (start, handler) = (start?, handler?);
            let last = clause.filter.as_ref().map_or(Ok(clause.class.0 as usize), |filter| body.offset(filter))? as u32;
            let words =
                [clause.kind, start, end?.wrapping_sub(start), handler, handler_end?.wrapping_sub(handler), last];
            bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
        }
        self.metadata.row_mut(body.header.token)[0] = self.sections.add_body(&bytes, &tokens);
        if self.source.wants_pdb {
            body.symbols.locals.sort_by_key(|local| local.0);
            body.symbols.locals.dedup_by_key(|local| local.0);
            self.positions
                .methods
                .push((body.header.token, MethodSymbols { code_size: body.code.len() as u32, ..body.symbols }));
        }
        Ok(())
    }
}
