//! Generates blocks that keep integer vectors alive across other statements.

use super::generator::Generator;
use super::types::INT;

const CLASSES: [&str; 4] = ["Vector128", "Vector256", "Vector512", "Vector512"];
const LANES: [&str; 8] = ["byte", "sbyte", "short", "ushort", "int", "uint", "long", "ulong"];

struct Vectors {
    class: &'static str,
    lane: &'static str,
    names: Vec<String>,
}

impl Generator {
    pub fn vector_block(&mut self) {
        let mut vectors = Vectors { class: self.pick(&CLASSES), lane: self.pick(&LANES), names: Vec::new() };
        let Vectors { class, lane, .. } = vectors;
        self.block("", |this| {
            for _ in 0..this.random.u32(2..4) {
                let (name, [start, step]) = (this.fresh_name('w'), [(); 2].map(|()| this.leaf(INT)));
                this.line(&format!(
                    "var {name} = {class}.CreateSequence(unchecked(({lane})({start})), unchecked(({lane})({step})));"
                ));
                vectors.names.push(name);
            }
            for _ in 0..this.random.u32(2..5) {
                let (target, value) = (this.vector(&vectors, 0), this.vector(&vectors, 3));
                let line = match this.random.u32(..6) {
                    0 => format!("if ({}) {target} = {value};", this.condition(1)),
                    1 => format!("for (int turn = 0; turn < 19; turn++) {target} += {value};"),
                    2 => format!("if ({} != {class}<{lane}>.Zero) {target} ^= {value};", this.mask(&vectors, 2)),
                    3 => format!("Mix((long){}.ExtractMostSignificantBits());", this.mask(&vectors, 2)),
                    _ => format!("{target} = {value};"),
                };
                this.line(&line);
                if this.chance(40) {
                    this.statement();
                }
            }
            vectors.names.iter().for_each(|name| this.line(&format!("Mix((long){class}.Sum({name}));")));
        });
    }

    fn vector(&mut self, vectors: &Vectors, depth: u32) -> String {
        let Vectors { class, lane, names } = vectors;
        let Some(depth) = depth.checked_sub(1) else { return names[self.random.usize(..names.len())].clone() };
        let (left, right) = (self.vector(vectors, depth), self.vector(vectors, depth / 2));
        match self.random.u32(..12) {
            0..3 => format!("({left} {} {right})", self.pick(&["+", "-", "*", "&", "|", "^"])),
            3 => format!("({left} {} ({}))", self.pick(&["<<", ">>", ">>>"]), self.leaf(INT)),
            4 => format!("{class}.{}({left}, {right})", self.pick(&["Min", "Max", "AndNot", "AddSaturate", "Shuffle"])),
            5 => format!("{class}.ConditionalSelect({}, {left}, {right})", self.mask(vectors, depth)),
            6 => format!("({left} & {})", self.mask(vectors, depth)),
            7 => format!("{left}.WithElement({}, {right}[1])", self.random.u32(..2)),
            8 => format!("{left}.WithUpper({right}.GetLower())"),
            9 => format!("({left}.AsInt16() + {right}.AsInt16()).As<short, {lane}>()"),
            10 => format!("({left} + {class}.Create(({lane}){}))", self.random.u32(..100)),
            _ => left,
        }
    }

    fn mask(&mut self, vectors: &Vectors, depth: u32) -> String {
        let class = vectors.class;
        match (self.random.u32(..6), depth) {
            (0..2, 1..) => {
                let [left, right] = [(); 2].map(|()| self.mask(vectors, depth - 1));
                format!("({left} {} {right})", self.pick(&["&", "|", "^", "& ~"]))
            }
            _ => {
                let [left, right] = [(); 2].map(|()| self.vector(vectors, depth / 2));
                format!("{class}.{}({left}, {right})", self.pick(&["Equals", "LessThan", "GreaterThanOrEqual"]))
            }
        }
    }
}
