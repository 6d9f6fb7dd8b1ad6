//! The state of one method's verification, and the loop over its blocks.

use std::fmt::Display;

use cilica_metadata::{Clause, Instruction, Instructions, Opcode, Operand, Token};
use cilica_types::{Accessor, Field, InModule, LoadError, Local, Member, Method, Signature, Type};
use smallvec::SmallVec;

use crate::regions::Regions;
use crate::value::{Kind, Limits, Source, Value};
use crate::{Finding, Rule, Severity};

/// A method's IL, wherever it is kept.
pub struct Subject<'a> {
    pub method: Method,
    pub code: &'a [u8],
    pub max_stack: u32,
    pub zeroes_locals: bool,
    pub locals: &'a [Local],
    pub clauses: &'a [Clause],
    /// Code made at run time may be allowed to ignore accessibility.
    pub checks_access: bool,
    pub member: &'a dyn Fn(Token) -> cilica_types::Result<Member>,
    pub signature: &'a dyn Fn(Token) -> cilica_types::Result<Signature>,
}

/// Ends the checking of a block: what follows would only repeat the finding.
pub(crate) enum Stop {
    Reported,
    Load(LoadError),
}

impl From<LoadError> for Stop {
    fn from(error: LoadError) -> Self {
        Self::Load(error)
    }
}

pub(crate) type Step<T = ()> = Result<T, Stop>;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct State {
    pub stack: SmallVec<[Value; 4]>,
    /// Of the variables that have any, by number.
    pub limits: SmallVec<[(u32, Limits); 4]>,
    pub this_is_initialized: bool,
}

impl State {
    pub fn limits_of(&self, variable: u32) -> Limits {
        self.limits.iter().find(|entry| entry.0 == variable).map_or(Limits::default(), |entry| entry.1)
    }

    pub fn set_limits(&mut self, variable: u32, limits: Limits) {
        self.limits.retain(|entry| entry.0 != variable);
        if limits != Limits::default() {
            self.limits.insert(self.limits.partition_point(|entry| entry.0 < variable), (variable, limits));
        }
    }
}

#[derive(Default)]
pub(crate) struct Prefixes {
    pub constrained: Option<Type>,
    pub tail: bool,
    pub read_only: bool,
}

pub(crate) struct Checker<'a> {
    pub subject: &'a Subject<'a>,
    pub signature: &'static Signature,
    pub accessor: Accessor,
    /// The receiver, the parameters, then the locals.
    pub variables: Vec<Type>,
    pub argument_count: u32,
    pub instructions: Vec<Instruction<'a>>,
    pub regions: Regions,
    /// For each instruction, whether something other than the one before leads to it.
    pub starts_block: Vec<bool>,
    pub entries: Vec<Option<Box<State>>>,
    pub pending: Vec<usize>,
    /// How many values have been merged into `entries`.
    pub carried: usize,
    /// The receiver is stored to or has its address taken, so it may be any object.
    pub this_changes: bool,
    pub index: usize,
    pub state: State,
    pub prefixes: Prefixes,
    findings: Vec<Finding>,
}

/// The findings in a method that metadata defines; none if it has no IL.
pub fn verify_method(method: Method) -> Vec<Finding> {
    let (module, context) = (method.module(), method.context());
    let verify = || {
        let Some(body) = method.body()? else { return Ok(Vec::new()) };
        let locals = if body.locals.is_nil() { Vec::new() } else { module.resolve_locals(body.locals, context)? };
        Ok(verify_body(&Subject {
            method,
            code: body.code,
            max_stack: body.max_stack.into(),
            zeroes_locals: body.init_locals,
            locals: &locals,
            clauses: &body.clauses,
            checks_access: true,
            member: &|token| module.resolve_member(token, context),
            signature: &|token| module.resolve_signature(token, context),
        }))
    };
    verify().unwrap_or_else(|error| vec![unloadable(method, &error)])
}

/// The findings, by offset.
pub fn verify_body(subject: &Subject<'_>) -> Vec<Finding> {
    let mut checker = match Checker::new(subject) {
        Ok(checker) => checker,
        Err(error) => return vec![unloadable(subject.method, &error)],
    };
    let outcome = checker.run();
    checker.note_stop(outcome);
    checker.findings.sort_by_key(|finding| finding.il_offset);
    checker.findings
}

fn unloadable(method: Method, error: &LoadError) -> Finding {
    finding(method, Severity::Invalid, Rule::Unresolved, error)
}

fn finding(method: Method, severity: Severity, rule: Rule, message: impl Display) -> Finding {
    let (token, subject, message) = (method.token(), method.to_string(), message.to_string());
    Finding { severity, rule, token, subject, il_offset: None, source: None, message, found: None, expected: None }
}

impl<'a> Checker<'a> {
    fn new(subject: &'a Subject<'a>) -> cilica_types::Result<Self> {
        let method = subject.method;
        let signature = method.signature()?;
        let receiver = signature.has_this.then(|| method.receiver_type()).transpose()?;
        let arguments = receiver.into_iter().chain(signature.params.iter().copied());
        let variables: Vec<Type> = arguments.chain(subject.locals.iter().map(|local| local.ty)).collect();
        let needs_construction =
            method.is_constructor() && !method.owner().is_value_type() && method.owner().parent()?.is_some();
        Ok(Self {
            subject,
            signature,
            accessor: Accessor { module: method.module(), ty: Some(method.owner()) },
            argument_count: (variables.len() - subject.locals.len()) as u32,
            variables,
            instructions: Vec::with_capacity(subject.code.len() / 2),
            regions: Regions::default(),
            starts_block: Vec::new(),
            entries: Vec::new(),
            pending: Vec::new(),
            carried: 0,
            this_changes: false,
            index: 0,
            state: State { stack: SmallVec::new(), limits: SmallVec::new(), this_is_initialized: !needs_construction },
            prefixes: Prefixes::default(),
            findings: Vec::new(),
        })
    }

    fn run(&mut self) -> Step {
        for instruction in Instructions::new(self.subject.code) {
            match instruction.in_module(self.subject.method.module()) {
                Ok(instruction) => self.instructions.push(instruction),
                Err(error) => {
                    self.index = self.instructions.len();
                    return self.invalid(Rule::Encoding, error);
                }
            }
        }
        if self.instructions.is_empty() {
            return self.invalid(Rule::Encoding, "the method has no instructions");
        }
        if !self.subject.zeroes_locals && !self.subject.locals.is_empty() {
            self.unverifiable(Rule::Uninitialized, "the locals are not zeroed on entry");
        }
        self.find_blocks()?;
        self.limit_scoped_arguments();
        self.index = 0;
        self.reach(0, &self.state.clone())?;
        while let Some(start) = self.pending.pop() {
            self.state = State::clone(self.entries[start].as_deref().expect("a pending block has been reached"));
            self.prefixes = Prefixes::default();
            let outcome = self.check_block(start);
            self.note_stop(outcome);
        }
        Ok(())
    }

    fn note_stop(&mut self, outcome: Step) {
        if let Err(Stop::Load(error)) = outcome {
            self.report(Severity::Invalid, Rule::Unresolved, error);
        }
    }

    fn check_block(&mut self, start: usize) -> Step {
        self.index = start;
        self.enter_regions()?;
        loop {
            let instruction = self.instructions[self.index];
            self.check(instruction)?;
            if instruction.opcode.flow() != cilica_metadata::Flow::Prefix {
                self.prefixes = Prefixes::default();
            }
            if !instruction.opcode.falls_through() {
                return Ok(());
            }
            if self.index + 1 == self.instructions.len() {
                return self.invalid(Rule::BranchTarget, "control falls off the end of the method");
            }
            if self.starts_block[self.index + 1] {
                return self.fall_through();
            }
            self.index += 1;
        }
    }

    fn check(&mut self, instruction: Instruction<'a>) -> Step {
        let handled = self.check_variable(instruction)?
            || self.check_arithmetic(instruction.opcode)?
            || self.check_control(instruction)?
            || self.check_call(instruction)?
            || self.check_memory(instruction)?
            || self.check_object(instruction)?;
        debug_assert!(handled, "no rule for {}", instruction.opcode.name());
        Ok(())
    }

    pub fn offset(&self) -> u32 {
        self.instructions
            .get(self.index)
            .map_or_else(|| self.instructions.last().map_or(0, |last| last.next), |it| it.offset)
    }

    /// The instruction that many back, if control can only have come here through it.
    pub fn straight_before(&self, back: usize) -> Option<Instruction<'a>> {
        let index = self.index.checked_sub(back)?;
        (!self.starts_block[index + 1..=self.index].contains(&true)).then(|| self.instructions[index])
    }

    pub fn opcode(&self) -> Opcode {
        self.instructions[self.index].opcode
    }

    /// A block may be visited many times, but each rule is reported once at each offset.
    pub fn report(&mut self, severity: Severity, rule: Rule, message: impl Display) -> Option<&mut Finding> {
        let il_offset = Some(self.offset());
        if self
            .findings
            .iter()
            .any(|other| (other.il_offset, other.rule, other.severity) == (il_offset, rule, severity))
        {
            return None;
        }
        self.findings.push(Finding { il_offset, ..finding(self.subject.method, severity, rule, message) });
        self.findings.last_mut()
    }

    pub fn report_types(
        &mut self,
        severity: Severity,
        rule: Rule,
        message: &str,
        found: impl Display,
        expected: impl Display,
    ) {
        if let Some(finding) = self.report(severity, rule, message) {
            (finding.found, finding.expected) = (Some(found.to_string()), Some(expected.to_string()));
        }
    }

    pub fn unverifiable(&mut self, rule: Rule, message: impl Display) {
        self.report(Severity::Unverifiable, rule, message);
    }

    pub fn invalid<T>(&mut self, rule: Rule, message: impl Display) -> Step<T> {
        self.report(Severity::Invalid, rule, message);
        Err(Stop::Reported)
    }

    pub fn wrong_operand<T>(&mut self, found: impl Display, expected: &str) -> Step<T> {
        let message = format!("`{}` cannot take this operand", self.opcode().name());
        self.report_types(Severity::Invalid, Rule::OperandType, &message, found, expected);
        Err(Stop::Reported)
    }

    pub fn push(&mut self, value: impl Into<Value>) -> Step {
        if self.state.stack.len() as u32 >= self.subject.max_stack {
            self.report(
                Severity::Invalid,
                Rule::StackDepth,
                format_args!("the stack outgrows `.maxstack {}`", self.subject.max_stack),
            );
        }
        self.state.stack.push(value.into());
        Ok(())
    }

    /// The value in a location of this type.
    pub fn push_loaded(&mut self, ty: Type, limits: Limits) -> Step {
        if ty.is_pointer() {
            self.unverifiable(Rule::Pointer, format_args!("a value of the unmanaged pointer type {ty} is used"));
        }
        let holds_pointers = ty.is_byref() || ty.is_byref_like() || crate::value::is_parameter(ty);
        self.push(Value {
            kind: Kind::of(ty),
            limits: if holds_pointers { limits } else { Limits::default() },
            source: Source::Unknown,
        })
    }

    /// For the few uses that a constructor may make of its receiver before it is initialized.
    pub fn pop_any(&mut self) -> Step<Value> {
        self.state.stack.pop().map_or_else(|| self.invalid(Rule::StackDepth, "the stack is empty"), Ok)
    }

    pub fn pop(&mut self) -> Step<Value> {
        let value = self.pop_any()?;
        if value.source == Source::UninitializedThis {
            self.unverifiable(Rule::Construction, "`this` is used before a base or sibling constructor has run");
        }
        Ok(value)
    }

    pub fn assign(&mut self, value: Value, target: Type) -> Step {
        if let Some(severity) = value.kind.mismatch(target)? {
            self.report_types(severity, Rule::Assignment, "the value does not fit where it goes", value.kind, target);
        } else if target.is_pointer() {
            self.unverifiable(Rule::Pointer, format_args!("a value of the unmanaged pointer type {target} is made"));
        }
        Ok(())
    }

    pub fn pop_into(&mut self, target: Type) -> Step<Value> {
        let value = self.pop()?;
        self.assign(value, target)?;
        Ok(value)
    }

    pub fn member_operand(&mut self) -> Step<Member> {
        let Operand::Token(token) = self.instructions[self.index].operand else {
            unreachable!("the opcode takes a token")
        };
        Ok((self.subject.member)(token)?)
    }

    pub fn type_operand(&mut self) -> Step<Type> {
        let Member::Type(ty) = self.member_operand()? else {
            return self.invalid(Rule::Encoding, "the token must name a type");
        };
        self.check_access(Member::Type(ty), None)?;
        self.check_constraints(ty);
        Ok(ty)
    }

    pub fn method_operand(&mut self) -> Step<Method> {
        let Member::Method(method) = self.member_operand()? else {
            return self.invalid(Rule::Encoding, "the token must name a method");
        };
        self.check_constraints(method.owner());
        if !method.type_arguments().is_empty()
            && let Some((argument, parameter)) = method.constraint_violation()?
        {
            let message = format!("{argument} breaks the constraints of {} in {method}", parameter.name());
            self.report(Severity::Invalid, Rule::Constraint, message);
        }
        Ok(method)
    }

    pub fn field_operand(&mut self) -> Step<Field> {
        let Member::Field(field) = self.member_operand()? else {
            return self.invalid(Rule::Encoding, "the token must name a field");
        };
        self.check_constraints(field.owner());
        Ok(field)
    }

    fn check_constraints(&mut self, ty: Type) {
        if let Err(error) = ty.check_constraints() {
            self.report(Severity::Invalid, Rule::Constraint, error);
        }
    }

    /// `receiver` is the object that an instance member is used on.
    pub fn check_access(&mut self, member: Member, receiver: Option<Kind>) -> Step {
        let receiver = match receiver {
            Some(Kind::Object(ty)) => Some(ty),
            _ => None,
        };
        if self.subject.checks_access && !self.accessor.can_use(member, receiver)? {
            match member {
                Member::Method(method) => {
                    self.unverifiable(Rule::Access, format_args!("the method {method} is not accessible here"))
                }
                Member::Field(field) => {
                    self.unverifiable(Rule::Access, format_args!("the field {field} is not accessible here"))
                }
                Member::Type(ty) => {
                    self.unverifiable(Rule::Access, format_args!("the type {ty} is not accessible here"))
                }
            }
        }
        Ok(())
    }
}
