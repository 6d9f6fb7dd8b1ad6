//! Says what was null, from the IL that leads up to the instruction that failed.
//!
//! One pass over the method keeps, for each value on the stack, the expression that made it, where that is simple.

use cilica_metadata::pdb::Symbols;
use cilica_metadata::signature::TypeHead;
use cilica_metadata::{Blob, ClauseKind, ElementType, Flow, Instruction, Operand, Table, Token};
use cilica_types::Method;
use hashbrown::HashMap;

/// `None` for a value without a short name.
type Value = Option<String>;

/// Stands for an object that only the compiler knows of, such as a closure.
const UNSEEN: &str = "";
const LONGEST: usize = 200;

pub(super) fn null_expression(method: Method, offset: u32) -> Option<String> {
    // The offset in an edited method may be into any of its bodies.
    let is_known = !method.is_synthetic() && !method.is_edited();
    let (body, module) = (method.body().ok().flatten().filter(|_| is_known)?, method.module());
    let symbols = module.path().and_then(|path| Symbols::find(module.image(), path)?.1.ok());
    let mut reader = Reader { method, symbols, stack: Vec::new() };
    let mut arrivals: HashMap<u32, Vec<Value>> = HashMap::new();
    for clause in &body.clauses {
        match clause.kind {
            ClauseKind::Catch(_) => arrivals.extend([(clause.handler_offset, vec![None])]),
            ClauseKind::Filter(filter) => arrivals.extend([(clause.handler_offset, vec![None]), (filter, vec![None])]),
            ClauseKind::Finally | ClauseKind::Fault => {}
        }
    }
    let mut falls_through = true;
    for instruction in body.instructions().map_while(Result::ok) {
        match arrivals.remove(&instruction.offset) {
            Some(other) if falls_through => merge(&mut reader.stack, &other),
            arrival if !falls_through => reader.stack = arrival.unwrap_or_default(),
            _ => {}
        }
        if instruction.offset >= offset && instruction.opcode.flow() != Flow::Prefix {
            let depth = reader.depth_of_dereferenced(instruction)?;
            return reader.stack.into_iter().rev().nth(depth)?.filter(|name| name != UNSEEN);
        }
        reader.step(instruction)?;
        let targets = match instruction.operand {
            Operand::Target(target) => vec![target],
            Operand::Switch(targets) => targets.iter().collect(),
            _ => Vec::new(),
        };
        for target in targets {
            merge(arrivals.entry(target).or_insert_with(|| reader.stack.clone()), &reader.stack);
        }
        falls_through = instruction.opcode.falls_through();
    }
    None
}

fn merge(stack: &mut [Value], other: &[Value]) {
    stack.iter_mut().zip(other).filter(|(value, other)| *value != *other).for_each(|(value, _)| *value = None);
}

struct Reader {
    method: Method,
    symbols: Option<Symbols>,
    stack: Vec<Value>,
}

/// A field, a method, or the signature of a `calli`.
struct Member {
    owner: &'static str,
    name: &'static str,
    signature: &'static [u8],
}

impl Member {
    /// How many parameters a method has, whether it has `this` besides, and whether it returns a value.
    fn shape(&self) -> Option<(usize, bool, bool)> {
        let mut signature = Blob::new(self.signature);
        let header = signature.method_header().ok()?;
        let result = signature.skip_type().ok()?;
        let mut heads = Blob::new(result);
        let is_void = std::iter::from_fn(|| heads.type_head().ok())
            .find(|head| !matches!(head, TypeHead::Modifier { .. }))
            .is_some_and(|head| matches!(head, TypeHead::Simple(ElementType::Void)));
        Some((header.param_count as usize, header.has_this() && !header.explicit_this(), !is_void))
    }
}

/// An opcode's name up to its first dot: `ldelem` for `ldelem.i4`.
fn family(instruction: Instruction<'_>) -> &'static str {
    instruction.opcode.name().split('.').next().unwrap_or_default()
}

/// The operand of `ldarg`, `ldloc` or `ldc`, which may be part of the name.
fn number(instruction: Instruction<'_>) -> Option<i32> {
    match instruction.operand {
        Operand::Variable(number) => Some(number.into()),
        Operand::I32(number) => Some(number),
        Operand::None => instruction.opcode.name().rsplit('.').next()?.replace('m', "-").parse().ok(),
        _ => None,
    }
}

/// The name in the source of what a compiler has called `<name>k__BackingField`, `<name>5__2` or `<>4__this`.
fn source_name(name: &str) -> &str {
    match name.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
        Some(("", "4__this")) => "this",
        Some((inner, _)) => inner,
        None if name.starts_with("CS$<>") => UNSEEN,
        None => name,
    }
}

fn access(base: Value, member: &str) -> Value {
    Some(match base.as_deref() {
        Some(UNSEEN) => member.to_owned(),
        base => format!("{}.{member}", base.unwrap_or("(...)")),
    })
}

fn index(base: Value, index: Value) -> Value {
    Some(format!("{}[{}]", base.as_deref().unwrap_or("(...)"), index.as_deref().unwrap_or("...")))
}

impl Reader {
    fn pop(&mut self) -> Value {
        self.stack.pop().flatten()
    }

    fn discard(&mut self, count: usize) {
        self.stack.truncate(self.stack.len().saturating_sub(count));
    }

    fn member(&self, instruction: Instruction<'_>) -> Option<Member> {
        let (metadata, Operand::Token(mut token)) = (self.method.module().metadata(), instruction.operand) else {
            return None;
        };
        if token.is(Table::MethodSpec) {
            token = metadata.method_spec(token.row()).ok()?.method();
        }
        let row = token.row();
        let type_def = |row: Option<u32>| row.map(|row| Token::new(Table::TypeDef, row));
        let (owner, name, signature) = match token.table()? {
            Table::Field => {
                metadata.field(row).map(|it| (type_def(metadata.owner_of_field(row)), it.name(), it.signature()))
            }
            Table::MethodDef => {
                metadata.method_def(row).map(|it| (type_def(metadata.owner_of_method(row)), it.name(), it.signature()))
            }
            Table::MemberRef => metadata.member_ref(row).map(|it| (Some(it.parent()), it.name(), it.signature())),
            Table::StandAloneSig => metadata.stand_alone_sig(row).map(|it| (None, "", it.signature())),
            _ => return None,
        }
        .ok()?;
        let owner = owner.and_then(|owner| metadata.type_name(owner)).map_or(UNSEEN, |(_, name)| name);
        Some(Member { owner, name, signature })
    }

    fn argument(&self, number: i32) -> Value {
        let sequence = number + i32::from(self.method.is_static());
        let metadata = self.method.module().metadata();
        let mut parameters = metadata.params_of(self.method.token().row()).filter_map(|row| metadata.param(row).ok());
        match sequence {
            0 => Some(if self.method.owner().name().starts_with('<') { UNSEEN } else { "this" }.to_owned()),
            _ => parameters.find(|it| i32::from(it.sequence()) == sequence).map(|it| it.name().to_owned()),
        }
    }

    fn local(&self, number: i32) -> String {
        let locals =
            self.symbols.iter().filter_map(|symbols| symbols.of(self.method.token())).flat_map(|it| &it.locals);
        let named = locals.into_iter().find(|local| i32::from(local.0) == number);
        named.map_or_else(|| format!("(local {number})"), |local| source_name(&local.1).to_owned())
    }

    /// How many values lie above the one that the instruction needs not to be null.
    fn depth_of_dereferenced(&self, instruction: Instruction<'_>) -> Option<usize> {
        match family(instruction) {
            "ldfld" | "ldflda" | "ldlen" | "ldind" | "ldobj" | "unbox" | "ldvirtftn" | "initobj" => Some(0),
            "stfld" | "stind" | "stobj" | "ldelem" | "ldelema" => Some(1),
            "stelem" => Some(2),
            "callvirt" => Some(self.member(instruction)?.shape()?.0),
            _ => None,
        }
    }

    fn step(&mut self, instruction: Instruction<'_>) -> Option<()> {
        let value = match family(instruction) {
            "ldarg" | "ldarga" => self.argument(number(instruction)?),
            "ldloc" | "ldloca" => Some(self.local(number(instruction)?)),
            "ldc" => number(instruction).map(|number| number.to_string()),
            "dup" => self.stack.last().cloned().flatten(),
            "castclass" | "unbox" | "box" | "ldind" | "ldobj" | "conv" => self.pop(),
            "isinst" => self.pop().map(|value| format!("({value} as ...)")),
            "ldlen" => access(self.pop(), "Length"),
            "ldsfld" | "ldsflda" => {
                self.member(instruction).and_then(|it| access(Some(source_name(it.owner).into()), source_name(it.name)))
            }
            "ldfld" | "ldflda" => {
                let (field, base) = (self.member(instruction)?, self.pop());
                access(
                    if field.owner.starts_with('<') && !field.owner.contains("Anonymous") {
                        Some(UNSEEN.into())
                    } else {
                        base
                    },
                    source_name(field.name),
                )
            }
            "ldelem" | "ldelema" => {
                let position = self.pop();
                index(self.pop(), position)
            }
            "call" | "callvirt" | "calli" | "newobj" => return self.call(instruction),
            other => {
                let (taken, given) = stack_effect(other);
                self.discard(taken);
                self.stack.extend(vec![None; given]);
                return Some(());
            }
        };
        self.stack.push(value.filter(|text| text.len() <= LONGEST));
        Some(())
    }

    fn call(&mut self, instruction: Instruction<'_>) -> Option<()> {
        let (method, family) = (self.member(instruction)?, family(instruction));
        let (count, has_this, returns) = method.shape()?;
        self.discard(usize::from(family == "calli"));
        let only_argument = self.stack.last().cloned().flatten().filter(|_| count == 1);
        self.discard(count);
        if family == "newobj" {
            self.stack.push(Some(format!("new {}(...)", method.owner)));
            return Some(());
        }
        let base = if has_this { self.pop() } else { Some(source_name(method.owner).to_owned()) };
        let value = match method.name.strip_prefix("get_") {
            _ if family == "calli" => None,
            Some(property) if count == 0 => access(base, property),
            Some(_) => index(base, only_argument),
            None => access(base, &format!("{}({})", method.name, if count == 0 { "" } else { "..." })),
        };
        self.stack.extend(returns.then_some(value.filter(|text| text.len() <= LONGEST)));
        Some(())
    }
}

/// How many values the other instructions take and give.
fn stack_effect(family: &str) -> (usize, usize) {
    match family {
        "ldnull" | "ldstr" | "ldtoken" | "ldftn" | "sizeof" | "arglist" => (0, 1),
        "pop" | "stloc" | "starg" | "stsfld" | "brtrue" | "brfalse" | "switch" | "initobj" => (1, 0),
        "neg" | "not" | "ckfinite" | "newarr" | "localloc" | "ldvirtftn" | "mkrefany" | "refanyval" | "refanytype" => {
            (1, 1)
        }
        "stfld" | "stind" | "stobj" | "cpobj" | "beq" | "bne" | "bge" | "bgt" | "ble" | "blt" => (2, 0),
        "add" | "sub" | "mul" | "div" | "rem" | "and" | "or" | "xor" | "shl" | "shr" | "ceq" | "cgt" | "clt" => (2, 1),
        "stelem" | "cpblk" | "initblk" => (3, 0),
        "leave" => (usize::MAX, 0),
        _ => (0, 0),
    }
}
