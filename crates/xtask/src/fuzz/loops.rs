//! Generates sequences and the loops over them.

use super::generator::{Generator, SUBSCRIPT, Sequence, Variable};
use super::types::{INT, Number, Type};

/// About how many turns a loop takes.
const TURNS: u32 = 16;

impl Generator {
    fn sequences_in_scope(&self) -> Vec<Sequence> {
        let arrays = self.variables.iter().filter_map(|variable| match variable.kind {
            Type::Array(element) => Some(Sequence::named(&variable.name, Type::Number(element))),
            _ => None,
        });
        arrays.chain(self.sequences.iter().cloned()).collect()
    }

    /// Declares a span, an array of any type, or a two-dimensional array.
    pub fn sequence(&mut self) {
        let (name, number) = (self.fresh_name('s'), self.number_type());
        let kind = Type::Number(number);
        let sequence = match self.random.u32(..4) {
            0 => {
                let (array, start) = (self.leaf(Type::Array(number)), self.random.u32(..2));
                self.line(&format!("Span<{number}> {name} = {array}.AsSpan({start});"));
                Sequence::named(&name, kind)
            }
            1 => {
                let (columns, row) = (self.random.u32(4..20), self.random.u32(..3));
                self.line(&format!("var {name} = new {number}[3, {columns}];"));
                let element = Variable { name: format!("{name}[{row}, {SUBSCRIPT}]"), kind };
                Sequence { element, length: format!("{name}.GetLength(1)") }
            }
            _ => {
                let kind = self.any_type();
                let items: Vec<String> = (0..self.random.u32(4..7)).map(|_| self.leaf(kind)).collect();
                let container = if self.chance(50) { format!("{kind}[]") } else { format!("Span<{kind}>") };
                self.line(&format!("{container} {name} = [{}];", items.join(", ")));
                Sequence::named(&name, kind)
            }
        };
        // A place has room for one subscript.
        if !self.contains_array(sequence.element.kind) {
            self.sequences.push(sequence);
        }
    }

    fn contains_array(&self, kind: Type) -> bool {
        match kind {
            Type::Struct(index) => self.structs[index].iter().any(|&field| self.contains_array(field)),
            _ => matches!(kind, Type::Array(_)),
        }
    }

    fn loop_header(&mut self, counter: &str, limit: &str) -> String {
        match self.random.u32(..12) {
            0..2 => format!("for (int {counter} = {limit} - 1; {counter} >= 0; {counter}--)"),
            2 => format!("for (int {counter} = 1; {counter} <= {limit}; {counter} += 2)"),
            3..5 => format!("for (int {counter} = 1; {counter} < {limit} - 1; {counter}++)"),
            5 => format!("for (int {counter} = {} % 4; {counter} < {limit}; {counter}++)", self.leaf(INT)),
            _ => format!("for (int {counter} = 0; {counter} < {limit}; {counter}++)"),
        }
    }

    pub fn loop_statement(&mut self) {
        let sequence = self.random.choice(self.sequences_in_scope()).filter(|_| self.chance(75));
        let limit = match &sequence {
            Some(sequence) => sequence.length.clone(),
            None if self.chance(50) => self.random.u32(1..9).to_string(),
            None => format!("({} & 7)", self.leaf(INT)),
        };
        let counter = self.fresh_name('i');
        let header = self.loop_header(&counter, &limit);
        self.block(&header, |this| {
            this.context.repeats *= TURNS;
            this.context.may_break = true;
            this.counters.push(counter.clone());
            if let Some(sequence) = sequence {
                // Declaring the element as a variable makes the body use it often.
                let element = Variable { name: sequence.at(&counter), kind: sequence.element.kind };
                this.variables.extend(std::iter::repeat_n(element, 4));
            }
            if this.chance(25) {
                this.indirect_call();
            }
            this.statements();
        });
    }

    /// A loop of plain arithmetic over sequences that may overlap: what an optimizer unrolls and vectorizes.
    pub fn kernel(&mut self) {
        let mut sequences = self.sequences_in_scope();
        sequences.retain(|sequence| matches!(sequence.element.kind, Type::Number(_)));
        let Some(main) = self.random.choice(&sequences).cloned() else { return self.sequence() };
        let Type::Number(number) = main.element.kind else { return };
        if self.chance(60) {
            sequences.retain(|sequence| sequence.element.kind == main.element.kind);
        }
        self.cost += self.context.repeats * TURNS;
        let counter = self.fresh_name('i');
        let header = self.loop_header(&counter, &main.length);
        let total_number = if self.chance(50) { number } else { self.number_type() };
        let total = self.declare('t', Type::Number(total_number));
        self.line(&format!("{total_number} {total} = 1;"));
        self.block(&header, |this| {
            if this.chance(20) {
                let (start, factor) = (this.leaf(INT), this.pick(&[1, -1, 3, 1 << 28]));
                let (cast, bound) = (this.pick(&["", "", "(uint)"]), this.pick(&[0, -100, 100, 2, i32::MAX - 5]));
                let order = this.pick(&["<", "<=", ">", ">="]);
                let test = format!("{cast}({start} + {counter} * {factor}) {order} {cast}({bound})");
                this.line(&format!("if ({test}) throw new InvalidOperationException();"));
            }
            for _ in 0..this.random.u32(1..3) {
                let (reduces, depth) = (this.chance(35), this.random.u32(..3));
                let value = this.lane(if reduces { total_number } else { number }, &sequences, &counter, depth);
                let line = match this.random.u32(..4) {
                    0 if reduces => format!("{total} = Math.{}({total}, {value});", this.pick(&["Min", "Max"])),
                    _ if reduces => format!("{total} += {value};"),
                    0 => format!("{} += {value};", main.at(&counter)),
                    _ => format!("{} = {value};", main.at(&counter)),
                };
                this.line(&line);
            }
        });
    }

    fn lane(&mut self, number: Number, sequences: &[Sequence], counter: &str, depth: u32) -> String {
        let value = if depth == 0 {
            match self.random.u32(..10) {
                0 => counter.to_owned(),
                1..4 => self.leaf(Type::Number(number)),
                _ => self.pick(sequences).at(&format!("{counter}{}", self.pick(&["", "", "", "", " - 1", " + 1"]))),
            }
        } else {
            let [left, right] = [(); 2].map(|()| self.lane(number, sequences, counter, depth - 1));
            match self.random.u32(..10) {
                0 => format!("Math.{}({left}, {right})", self.pick(&["Min", "Max"])),
                1 => format!("{left} {} {right} ? {left} : {right}", self.pick(&["<", ">=", "=="])),
                2..4 if number.is_real() => format!("{left} / {right}"),
                2 => format!("({left} + {right}) {} {}", self.pick(&["<<", ">>", ">>>", "/"]), self.random.u32(1..10)),
                3 => format!("{left} {} {right}", self.pick(&["&", "|", "^"])),
                _ => format!("{left} {} {right}", self.pick(&["+", "-", "*"])),
            }
        };
        format!("(({number})({value}))")
    }
}
