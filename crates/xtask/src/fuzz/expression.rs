//! Generates expressions. Each is parenthesized or primary, and has exactly the type asked for.

use super::generator::{Generator, SUBSCRIPT, Variable, struct_literal};
use super::types::{INT, Number, Type};

/// The most statements that one call site may cause to run.
const CALL_BUDGET: u32 = 400;

const NODE_FIELDS: [(&str, Type); 5] = [
    ("A", INT),
    ("B", Type::Number(Number::Long)),
    ("C", Type::Number(Number::Double)),
    ("D", Type::Number(Number::Byte)),
    ("Inner", Type::Struct(0)),
];

const INTEGERS: [i64; 24] = [
    0,
    1,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    10,
    16,
    31,
    32,
    63,
    100,
    255,
    1000,
    65535,
    -1,
    -2,
    -7,
    0x7FFF_FFFF,
    -0x8000_0000,
    i64::MIN,
];

const REALS: [&str; 10] = ["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.5", "0.1", "3.25", "1e10", "double.NaN"];

impl Generator {
    pub fn expression(&mut self, kind: Type, depth: u32) -> String {
        if depth == 0 || self.chance(15) {
            return self.leaf(kind);
        }
        let depth = depth - 1;
        let general = match self.random.u32(..100) {
            0..10 => self.call(kind, depth),
            10..16 => {
                Some(format!("({} ? {} : {})", self.condition(depth), self.expression(kind, depth), self.leaf(kind)))
            }
            16..18 => {
                Some(format!("Pick({}, {}, {})", self.condition(depth), self.leaf(kind), self.expression(kind, depth)))
            }
            18..20 => Some(format!("Opaque({})", self.expression(kind, depth))),
            20..22 => Some(format!("(({kind})(object){})", self.expression(kind, depth))),
            26..28 if !matches!(kind, Type::Node | Type::Array(_)) => Some(format!(
                "(({} ? {} : ({kind}?)null) ?? {})",
                self.condition(0),
                self.expression(kind, depth),
                self.leaf(kind)
            )),
            22..26 => self.place(kind).map(|place| format!("({place} = {})", self.expression(kind, depth))),
            _ => None,
        };
        general.unwrap_or_else(|| match kind {
            Type::Number(number) => format!("(({number})({}))", self.arithmetic(number, depth)),
            Type::Bool => self.condition(depth),
            Type::Node if self.chance(20) => format!("({}.Next = {})", self.leaf(kind), self.expression(kind, depth)),
            Type::Node if self.chance(30) => format!("({0}.Next ?? {0})", self.leaf(kind)),
            Type::Node => format!("NewNode({} & {})", self.expression(INT, depth), self.pick(&[7, 11, 14, 15])),
            _ => self.construct(kind, |this, part| this.expression(part, depth.min(1))),
        })
    }

    pub fn leaf(&mut self, kind: Type) -> String {
        if kind == INT && !self.counters.is_empty() && self.chance(30) {
            return self.counter();
        }
        let place = if self.chance(80) { self.place(kind) } else { None };
        place.unwrap_or_else(|| self.construct(kind, Generator::leaf_without_reads))
    }

    fn leaf_without_reads(&mut self, kind: Type) -> String {
        self.construct(kind, Generator::leaf_without_reads)
    }

    /// A literal, or a new value whose parts come from `part`.
    fn construct(&mut self, kind: Type, mut part: impl FnMut(&mut Self, Type) -> String) -> String {
        match kind {
            Type::Number(number) if number.is_real() => format!("(({number})({}))", self.pick(&REALS)),
            Type::Number(number) => format!("(({number})({}))", self.pick(&INTEGERS)),
            Type::Bool => self.random.bool().to_string(),
            Type::Node => format!("((Node)new {}({}))", self.pick(&["Node", "Doubler", "Divider"]), part(self, INT)),
            Type::Array(element) if self.chance(40) => format!("(new {element}[{}])", self.random.u32(4..12)),
            Type::Array(element) => {
                let items: Vec<String> =
                    (0..self.random.u32(4..9)).map(|_| part(self, Type::Number(element))).collect();
                format!("(new {element}[] {{ {} }})", items.join(", "))
            }
            Type::Struct(index) => {
                let fields = self.structs[index].clone();
                format!("({})", struct_literal(index, fields.into_iter().map(|field| part(self, field))))
            }
        }
    }

    fn counter(&mut self) -> String {
        self.pick(&self.counters.clone())
    }

    /// Something of this type that can be assigned: a variable, or a field or element reached from one.
    pub fn place(&mut self, kind: Type) -> Option<String> {
        let places: Vec<Variable> = self.places().into_iter().filter(|place| place.kind == kind).collect();
        (!places.is_empty()).then(|| self.choose_place(&places).name)
    }

    pub fn any_place(&mut self) -> Variable {
        let places = self.places();
        self.choose_place(&places)
    }

    /// Prefers the latest declarations, so that locals see more use than statics.
    fn choose_place(&mut self, places: &[Variable]) -> Variable {
        let index = self.random.usize(..places.len()).max(self.random.usize(..places.len()));
        let Variable { name, kind } = &places[index];
        let subscript = match self.random.u32(..20) {
            0..10 if !self.counters.is_empty() => {
                self.counter() + self.pick(&["", "", "", " & 3", " / 2", " + 1", " - 1"])
            }
            10..14 => {
                let integers = self.variables.iter().filter(|variable| variable.kind == INT);
                let variable = self.random.choice(integers.collect::<Vec<_>>()).map_or("2", |variable| &variable.name);
                format!("{variable} & 3")
            }
            _ => self.random.u32(..4).to_string(),
        };
        Variable { name: name.replace(SUBSCRIPT, &subscript), kind: *kind }
    }

    /// An element's subscript is still to be filled in.
    fn places(&self) -> Vec<Variable> {
        let mut places = Vec::new();
        for variable in self.variables.iter().chain(self.sequences.iter().map(|sequence| &sequence.element)) {
            self.add_places(variable.name.clone(), variable.kind, &mut places);
        }
        places
    }

    fn add_places(&self, name: String, kind: Type, places: &mut Vec<Variable>) {
        match kind {
            Type::Array(element) => self.add_places(format!("{name}[{SUBSCRIPT}]"), Type::Number(element), places),
            Type::Node => {
                NODE_FIELDS.iter().for_each(|(field, kind)| self.add_places(format!("{name}.{field}"), *kind, places))
            }
            Type::Struct(index) => {
                for (number, &field) in self.structs[index].iter().enumerate() {
                    self.add_places(format!("{name}.F{number}"), field, places);
                }
            }
            Type::Number(_) | Type::Bool => {}
        }
        places.push(Variable { name, kind });
    }

    /// The caller casts the result to `number`.
    fn arithmetic(&mut self, number: Number, depth: u32) -> String {
        let kind = Type::Number(number);
        let (left, right) = (self.expression(kind, depth), self.expression(kind, depth));
        // The C# compiler rejects a constant expression that overflows or divides by zero.
        let variable = self.place(kind).unwrap_or_else(|| format!("Opaque({left})"));
        match self.random.u32(..100) {
            0..14 => {
                let source = Type::Number(self.number_type());
                self.expression(source, depth)
            }
            14..16 => {
                let source = Type::Number(self.number_type());
                self.place(source).map_or(left, |place| format!("checked(({number})unchecked({place}))"))
            }
            16..21 => format!("Math.{}({left}, {right})", self.pick(&["Min", "Max"])),
            21..27 => self.dispatch(depth),
            27..30 => format!("{left} {0} {right} ? {left} : {right}", self.pick(&["<", ">="])),
            30..60 => format!("{left} {} {right}", self.pick(&["+", "+", "-", "*"])),
            60..75 if number.is_real() => format!("{left} {} {right}", self.pick(&["/", "/", "/", "%"])),
            75..85 if number.is_real() => format!("-{left}"),
            _ if number.is_real() => {
                format!("Math.{}({left})", self.pick(&["Abs", "Sqrt", "Floor", "Truncate", "Round", "Sin", "Exp"]))
            }
            60..72 => format!("{left} {} {right}", self.pick(&["&", "|", "^"])),
            72..80 => format!("{left} {} {}", self.pick(&["<<", ">>", ">>>"]), self.leaf(INT)),
            80..86 => {
                format!("{left} {} {}", self.pick(&["/", "%"]), self.pick(&[1, 2, 3, 7, 8, 10, 64, 641, 1_000_003]))
            }
            86..89 => format!("{left} {} ({right} | 1)", self.pick(&["/", "%"])),
            89 => format!("{left} {} {variable}", self.pick(&["/", "%"])),
            90..93 => format!("checked(unchecked({variable}) {} unchecked({right}))", self.pick(&["+", "-", "*"])),
            93..96 => self.place(kind).map_or(left, |place| place + self.pick(&["++", "--"])),
            96..98 => format!("~{left}"),
            _ => format!("0 - {left}"),
        }
    }

    /// A virtual, interface, constrained or delegate call, or an array's length.
    fn dispatch(&mut self, depth: u32) -> String {
        let (node, argument) = (self.expression(Type::Node, depth), self.expression(INT, depth));
        if let Some(callee) = self.random.choice(&self.callees).filter(|_| self.random.bool()) {
            return format!("{callee}({argument})");
        }
        match self.random.u32(..8) {
            0 => format!("((IStep){node}).Step({argument})"),
            1 => format!("Twice({node}, {argument})"),
            2 => format!("Twice(new Counter {{ Count = {} }}, {argument})", self.leaf(INT)),
            3 => format!("Apply({node}.Step, {argument})"),
            4 => format!("({node} as Doubler)?.B ?? {argument}"),
            5 => {
                let array = Type::Array(self.number_type());
                format!("{}.Length", self.expression(array, depth))
            }
            _ => format!("{node}.Step({argument})"),
        }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        match self.random.u32(..20) {
            0..4 if depth > 0 => {
                let operator = self.pick(&["&&", "||", "&", "^"]);
                format!("({} {operator} {})", self.condition(depth - 1), self.condition(depth - 1))
            }
            4 if depth > 0 => format!("(!{})", self.condition(depth - 1)),
            5 => format!("({} is {})", self.leaf(Type::Node), self.pick(&["null", "Doubler", "Divider", "not null"])),
            6 => self.leaf(Type::Bool),
            _ => {
                let (kind, operator) =
                    (Type::Number(self.number_type()), self.pick(&["<", "<=", ">", ">=", "==", "!="]));
                format!("({} {operator} {})", self.expression(kind, depth), self.leaf(kind))
            }
        }
    }

    fn call(&mut self, result: Type, depth: u32) -> Option<String> {
        let candidates = (0..self.methods.len()).filter(|&index| self.methods[index].result == result);
        let index = self.random.choice(candidates.collect::<Vec<_>>())?;
        self.call_to(index, depth)
    }

    /// Gives `None` if the call would cost too much here, or there is nothing to pass by reference.
    pub fn call_to(&mut self, index: usize, depth: u32) -> Option<String> {
        let cost = Some(self.methods[index].cost * self.context.repeats).filter(|&cost| cost <= CALL_BUDGET)?;
        let parameters = self.methods[index].parameters.clone();
        let argument = |(kind, by_reference)| match by_reference {
            true => self.place(kind).map(|place| format!("ref {place}")),
            false => Some(self.expression(kind, depth.min(1))),
        };
        let arguments = parameters.into_iter().map(argument).collect::<Option<Vec<_>>>()?;
        self.cost += cost;
        Some(format!("M{index}({})", arguments.join(", ")))
    }
}
