//! Generates statements, each on a line of its own or as a block, so that a program is easy to cut down.

use super::generator::{Generator, Variable};
use super::types::{INT, Type};

const MOST_NESTING: u32 = 6;
const MOST_REPEATS: u32 = 100;

const EXCEPTIONS: [&str; 6] = [
    "Exception",
    "ArithmeticException",
    "OverflowException",
    "IndexOutOfRangeException",
    "NullReferenceException",
    "InvalidOperationException",
];

impl Generator {
    pub fn statement(&mut self) {
        self.cost += self.context.repeats;
        let may_nest = self.context.nesting < MOST_NESTING;
        match self.random.u32(..100) {
            0..10 if may_nest => self.if_statement(),
            10..24 if may_nest && self.context.repeats < MOST_REPEATS => self.loop_statement(),
            24..33 if may_nest => self.try_statement(),
            33..36 if may_nest => self.switch_statement(),
            36..46 => self.local(),
            46..51 => self.jump(),
            51..58 => {
                let place = self.any_place();
                self.line(&place.kind.mix(&place.name));
            }
            58..66 if !self.methods.is_empty() => {
                let index = self.random.usize(..self.methods.len());
                let Some(call) = self.call_to(index, 2) else { return self.assignment() };
                self.line(&self.methods[index].result.mix(&call));
            }
            66..69 => self.alias(),
            69..75 => self.sequence(),
            75..83 if self.context.repeats < MOST_REPEATS => self.kernel(),
            83..88 => self.indirect_call(),
            88..90 if may_nest => self.vector_block(),
            _ => self.assignment(),
        }
    }

    pub fn statements(&mut self) {
        (0..self.random.u32(1..4)).for_each(|_| self.statement());
    }

    pub fn indirect_call(&mut self) {
        let Some(callee) = self.random.choice(&self.callees).cloned() else { return self.declare_callee() };
        let argument = self.expression(INT, 1);
        self.line(&format!("Mix({callee}({argument}));"));
    }

    fn declare_callee(&mut self) {
        let (name, kind) = (self.fresh_name('c'), self.leaf(INT));
        let (factory, member) = self.pick(&[("NewFunction", ""), ("NewStep", ".Step")]);
        self.line(&format!("var {name} = Opaque({factory}({kind}));"));
        self.callees.push(name + member);
    }

    pub fn local(&mut self) {
        if self.chance(20) {
            return self.declare_callee();
        }
        let kind = self.any_type();
        let value = self.expression(kind, 2);
        let name = self.declare('v', kind);
        self.line(&format!("{kind} {name} = {value};"));
    }

    fn alias(&mut self) {
        let Variable { name: target, kind } = self.any_place();
        let other = self.place(kind).unwrap_or_else(|| target.clone());
        let line = match self.random.u32(..3) {
            0 => format!("Swap(ref {target}, ref {other});"),
            1 => format!("ref {kind} {} = ref {target};", self.declare('r', kind)),
            _ => {
                let condition = self.condition(0);
                format!("ref {kind} {} = ref {condition} ? ref {target} : ref {other};", self.declare('r', kind))
            }
        };
        self.line(&line);
    }

    fn assignment(&mut self) {
        let place = self.any_place();
        let operator = match place.kind {
            Type::Number(number) if number.is_real() => self.pick(&["=", "+=", "*="]),
            Type::Number(_) => self.pick(&["=", "=", "+=", "+=", "-=", "^=", "*="]),
            _ => "=",
        };
        let depth = self.random.u32(0..4);
        let value = self.expression(place.kind, depth);
        self.line(&format!("{} {operator} {value};", place.name));
    }

    pub fn return_statement(&mut self, guard: &str) {
        let value = self.expression(self.context.result, 2);
        self.line(&format!("{guard}return {value};"));
    }

    fn jump(&mut self) {
        let guard = format!("if ({} && {}) ", self.condition(1), self.condition(0));
        match self.random.u32(..8) {
            0..5 if self.context.may_break => {
                let keyword = self.pick(&["break", "continue"]);
                self.line(&format!("{guard}{keyword};"));
            }
            0..6 if self.context.may_return => self.return_statement(&guard),
            _ => self.line(&format!("{guard}throw new InvalidOperationException();")),
        }
    }

    fn if_statement(&mut self) {
        let condition = self.condition(2);
        self.block(&format!("if ({condition})"), Generator::statements);
        if self.chance(50) {
            self.block("else", Generator::statements);
        }
    }

    fn switch_statement(&mut self) {
        let selector = self.expression(INT, 2);
        self.block(&format!("switch ({selector} % 8)"), |this| {
            for label in ["case 0:", "case 1: case 4:", "case 2:", "case 3:", "default:"] {
                this.block(label, |this| {
                    this.statement();
                    this.line("break;");
                });
            }
        });
    }

    fn try_statement(&mut self) {
        self.block("try", Generator::statements);
        let catches = self.chance(75);
        if catches {
            let (class, name) = (self.pick(&EXCEPTIONS), self.fresh_name('e'));
            let filter = if self.chance(30) { format!(" when ({})", self.condition(1)) } else { String::new() };
            self.block(&format!("catch ({class} {name}){filter}"), |this| {
                this.line(&format!("Mix({name});"));
                this.statement();
                if this.chance(10) {
                    this.line("throw;");
                }
            });
        }
        if !catches || self.chance(25) {
            self.block("finally", |this| {
                (this.context.may_break, this.context.may_return) = (false, false);
                this.statements();
            });
        }
    }
}
