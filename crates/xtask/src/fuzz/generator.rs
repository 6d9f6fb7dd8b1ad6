//! Generates a program's declarations and its driver, and keeps track of what is in scope.

use super::types::{INT, Number, Type};

const STRUCTS: usize = 4;
const METHODS: usize = 12;

pub struct Method {
    /// Each with whether it is passed by reference.
    pub parameters: Vec<(Type, bool)>,
    pub result: Type,
    /// About how many statements one call runs.
    pub cost: u32,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub kind: Type,
}

/// An array, span or row of a two-dimensional array.
#[derive(Clone)]
pub struct Sequence {
    /// An element, with [`SUBSCRIPT`] for its index.
    pub element: Variable,
    pub length: String,
}

pub const SUBSCRIPT: char = '#';

impl Sequence {
    pub fn named(name: &str, kind: Type) -> Sequence {
        Sequence { element: Variable { name: format!("{name}[{SUBSCRIPT}]"), kind }, length: format!("{name}.Length") }
    }

    pub fn at(&self, index: &str) -> String {
        self.element.name.replace(SUBSCRIPT, index)
    }
}

/// What surrounds the statement being generated.
#[derive(Clone, Copy)]
pub struct Context {
    pub result: Type,
    /// How often it can run in one call.
    pub repeats: u32,
    pub nesting: u32,
    pub may_break: bool,
    pub may_return: bool,
}

pub struct Generator {
    pub random: fastrand::Rng,
    pub structs: Vec<Vec<Type>>,
    /// A method calls only earlier ones, so every program ends.
    pub methods: Vec<Method>,
    pub variables: Vec<Variable>,
    /// Those that are not also variables.
    pub sequences: Vec<Sequence>,
    /// Delegates and interface methods, which take an `int` and give a `long`.
    pub callees: Vec<String>,
    /// Loop counters, which may be read but not assigned.
    pub counters: Vec<String>,
    pub context: Context,
    pub cost: u32,
    names: u32,
    text: String,
}

pub fn program(seed: u64) -> String {
    let mut generator = with_declarations(seed);
    generator.block("static class Program", |this| {
        this.statics();
        let drivers = this.members(METHODS);
        this.line(&format!("static void Main() => Drive(Reset, {drivers});"));
    });
    generator.text
}

/// Small programs that print a line each. An argument chooses one by its name.
pub fn batch(seed: u64, count: usize) -> String {
    let mut generator = with_declarations(seed);
    generator.block("static class Program", |this| {
        this.statics();
        for number in 0..count {
            this.methods.clear();
            this.block(&format!("static class P{number}"), |this| {
                let methods = this.pick(&[1, 1, 1, 1, 2, 2]);
                let drivers = this.members(methods);
                this.line(&format!("public static void Run() => DriveBriefly(\"P{number}\", Reset, {drivers});"));
            });
        }
        this.block("static void Main(string[] args)", |this| {
            (0..count).for_each(|number| this.line(&format!("if (args is [] or [\"P{number}\"]) P{number}.Run();")));
        });
    });
    generator.text
}

fn with_declarations(seed: u64) -> Generator {
    let mut generator = Generator {
        random: fastrand::Rng::with_seed(seed),
        structs: Vec::new(),
        methods: Vec::new(),
        variables: Vec::new(),
        sequences: Vec::new(),
        callees: Vec::new(),
        counters: Vec::new(),
        context: Context { result: INT, repeats: 1, nesting: 0, may_break: false, may_return: true },
        cost: 0,
        names: 0,
        text: format!("// Generated from seed {seed}.\n{}\n", include_str!("prelude.cs")),
    };
    (0..STRUCTS).for_each(|_| generator.structure());
    generator
}

impl Generator {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn number_type(&mut self) -> Number {
        self.pick(&Number::WEIGHTED)
    }

    pub fn any_type(&mut self) -> Type {
        match self.random.u32(..20) {
            0..4 if !self.structs.is_empty() => Type::Struct(self.random.usize(..self.structs.len())),
            4..6 => Type::Array(self.number_type()),
            6..8 => Type::Node,
            8 => Type::Bool,
            _ => Type::Number(self.number_type()),
        }
    }

    pub fn fresh_name(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn declare(&mut self, prefix: char, kind: Type) -> String {
        let name = self.fresh_name(prefix);
        self.variables.push(Variable { name: name.clone(), kind });
        name
    }

    pub fn line(&mut self, text: &str) {
        self.text += &format!("{}{text}\n", "    ".repeat(self.context.nesting as usize));
    }

    /// What `contents` declares, and its changes to the context, end with the block.
    pub fn block(&mut self, header: &str, contents: impl FnOnce(&mut Self)) {
        let (context, variables, counters) = (self.context, self.variables.len(), self.counters.len());
        let (sequences, callees) = (self.sequences.len(), self.callees.len());
        self.line(&format!("{header} {{"));
        self.context.nesting += 1;
        contents(self);
        self.context = context;
        self.variables.truncate(variables);
        self.sequences.truncate(sequences);
        self.callees.truncate(callees);
        self.counters.truncate(counters);
        self.line("}");
    }

    fn structure(&mut self) {
        let index = self.structs.len();
        // Every `Node` holds the first struct, which therefore holds no `Node`.
        let mut field = || if index == 0 { Type::Number(self.number_type()) } else { self.any_type() };
        let mut fields: Vec<Type> = (0..5).map(|_| field()).collect();
        fields.truncate(self.random.usize(1..=5));
        self.block(&format!("struct S{index}"), |this| {
            fields.iter().enumerate().for_each(|(number, kind)| this.line(&format!("public {kind} F{number};")));
            let mixes = fields.iter().enumerate().map(|(number, kind)| kind.mix(&format!("F{number}")));
            this.line(&format!("public void MixFields() {{ {} }}", mixes.collect::<Vec<_>>().join(" ")));
        });
        self.structs.push(fields);
    }

    fn statics(&mut self) {
        let mut resets = Vec::new();
        for kind in Number::WEIGHTED.map(Type::Number).into_iter().step_by(3).chain([Type::Struct(1), Type::Node]) {
            let name = self.declare('g', kind);
            self.line(&format!("static {kind} {name};"));
            resets.push(format!("{} {name} = {};", kind.mix(&name), self.input(kind)));
        }
        self.block("static void Reset()", |this| resets.iter().for_each(|reset| this.line(reset)));
    }

    /// Gives the names of the methods' drivers.
    fn members(&mut self, methods: usize) -> String {
        (0..methods).for_each(|_| self.method());
        (0..methods).for_each(|index| self.driver(index));
        (0..methods).map(|index| format!("Run{index}")).collect::<Vec<_>>().join(", ")
    }

    fn method(&mut self) {
        let (result, globals) = (self.any_type(), self.variables.len());
        let count = if self.chance(15) { self.random.usize(7..14) } else { self.random.usize(1..5) };
        let parameters: Vec<(Type, bool)> = (0..count).map(|_| (self.any_type(), self.chance(20))).collect();
        let declared = parameters.iter().map(|&(kind, by_reference)| {
            format!("{}{kind} {}", if by_reference { "ref " } else { "" }, self.declare('p', kind))
        });
        let declared = declared.collect::<Vec<_>>().join(", ");
        if self.chance(50) {
            let option = self.pick(&["NoInlining", "AggressiveInlining"]);
            self.line(&format!("[MethodImpl(MethodImplOptions.{option})]"));
        }
        self.cost = 0;
        self.context.result = result;
        // Without `unchecked`, the C# compiler rejects constants that overflow.
        let header = format!("static {result} M{}({declared})", self.methods.len());
        self.block(&header, |this| this.block("unchecked", |this| this.method_body(globals)));
        self.variables.truncate(globals);
        self.methods.push(Method { parameters, result, cost: self.cost + 10 });
    }

    /// The first `globals` variables are statics.
    fn method_body(&mut self, globals: usize) {
        let size = self.pick(&[0, 1, 2, 4, 6, 10]);
        (0..size / 2 + 1).for_each(|_| self.local());
        (0..size).for_each(|_| self.statement());
        for sequence in self.sequences.clone() {
            self.line(&format!(
                "for (int i = 0; i < {}; i++) {}",
                sequence.length,
                sequence.element.kind.mix(&sequence.at("i"))
            ));
        }
        for variable in self.variables.clone().split_off(globals) {
            if self.chance(60) {
                self.line(&variable.kind.mix(&variable.name));
            }
        }
        self.return_statement("");
    }

    /// Calls a method on fresh inputs, and looks at what it did to them even if it throws.
    fn driver(&mut self, index: usize) {
        let (parameters, result) = (self.methods[index].parameters.clone(), self.methods[index].result);
        self.block(&format!("static void Run{index}()"), |this| {
            let (mut arguments, mut mixes) = (Vec::new(), Vec::new());
            for (number, (kind, by_reference)) in parameters.into_iter().enumerate() {
                this.line(&format!("{kind} a{number} = {};", this.input(kind)));
                arguments.push(format!("{}a{number}", if by_reference { "ref " } else { "" }));
                mixes.push(kind.mix(&format!("a{number}")));
            }
            this.line(&format!("try {{ {} }}", result.mix(&format!("M{index}({})", arguments.join(", ")))));
            this.line(&format!("finally {{ {} }}", mixes.join(" ")));
        });
    }

    fn input(&self, kind: Type) -> String {
        match kind {
            Type::Number(number) => format!("({number}){}()", if number.is_real() { "Real" } else { "Integer" }),
            Type::Bool => "Integer() > 0".to_owned(),
            Type::Array(element) => format!("Fill(() => {})", self.input(Type::Number(element))),
            Type::Node => "NewNode((int)Integer())".to_owned(),
            Type::Struct(index) => struct_literal(index, self.structs[index].iter().map(|&field| self.input(field))),
        }
    }
}

pub fn struct_literal(index: usize, values: impl Iterator<Item = String>) -> String {
    let fields: Vec<String> = values.enumerate().map(|(number, value)| format!("F{number} = {value}")).collect();
    format!("new S{index} {{ {} }}", fields.join(", "))
}
