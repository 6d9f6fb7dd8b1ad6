//! The file of a start-up profile: methods, named so that another process can find them.
//!
//! After the header come the assemblies, a line each with module version id and name; then an empty line; then the
//! methods, a line each of hexadecimal numbers. A method is its owner, its token and its type arguments. A type is a
//! tag and its parts, and a list is its length and its items.

use std::fmt::Write;

use cilica_types::{Context, LoadErrorKind, Method, Module, Token, Type, TypeKind, TypeSystem};
use hashbrown::HashSet;

const HEADER: &str = "cilica start-up profile 1\n";
/// Bounds the nesting of types and the numbers of stand-ins, which a damaged file could make huge.
const LIMIT: u32 = 64;

const NAMED: u32 = 0;
const VECTOR: u32 = 1;
const ARRAY: u32 = 2;
const STAND_IN: u32 = 3;

/// Leaves out what has no lasting name: stubs, and code made at run time or loaded into other contexts.
pub(super) fn write(methods: &[Method]) -> String {
    let (mut encoder, mut seen, mut lines) = (Encoder::default(), HashSet::new(), String::new());
    for &method in methods.iter().filter(|&&method| seen.insert(method)) {
        encoder.words.clear();
        if encoder.method(method).is_some() {
            encoder.words.iter().for_each(|word| _ = write!(lines, "{word:x} "));
            lines.push('\n');
        }
    }
    let assembly = |module: &Module| format!("{:x} {}\n", u128::from_le_bytes(module.mvid()), module.name());
    format!("{HEADER}{}\n{lines}", encoder.modules.iter().map(assembly).collect::<String>())
}

#[derive(Default)]
struct Encoder {
    modules: Vec<Module>,
    words: Vec<u32>,
}

impl Encoder {
    fn method(&mut self, method: Method) -> Option<()> {
        if !method.has_body() || method.is_synthetic() {
            return None;
        }
        [method.owner()].iter().chain(method.type_arguments()).all(|ty| ty.has_short_name()).then_some(())?;
        self.ty(method.owner())?;
        self.words.push(method.token().0);
        self.types(method.type_arguments())
    }

    fn types(&mut self, types: &[Type]) -> Option<()> {
        self.words.push(types.len() as u32);
        types.iter().try_for_each(|&ty| self.ty(ty))
    }

    fn ty(&mut self, ty: Type) -> Option<()> {
        match ty.kind() {
            TypeKind::Named => {
                let module =
                    Some(ty.module()).filter(|module| module.context().is_default() && module.path().is_some())?;
                let index = self.modules.iter().position(|&known| known == module).unwrap_or_else(|| {
                    self.modules.push(module);
                    self.modules.len() - 1
                });
                self.words.extend([NAMED, index as u32, ty.token().0]);
                return self.types(ty.type_arguments());
            }
            TypeKind::Vector(_) => self.words.push(VECTOR),
            TypeKind::Array(_, rank) => self.words.extend([ARRAY, rank]),
            TypeKind::StandIn(number) => self.words.extend([STAND_IN, number]),
            _ => return None,
        }
        ty.element().map_or(Some(()), |element| self.ty(element))
    }
}

pub(super) enum Lookup {
    Found(Method),
    /// It needs an assembly that the program has not loaded so far.
    NotLoaded,
    /// An assembly has changed, or the line is damaged.
    Stale,
}

pub(super) struct Profile<'a> {
    types: &'static TypeSystem,
    assemblies: Vec<(u128, &'a str, Option<Module>)>,
    methods: Vec<&'a str>,
    /// Why the lookup in progress fails, if it does.
    lacks_assembly: bool,
}

type Words<'a> = dyn Iterator<Item = u32> + 'a;

impl<'a> Profile<'a> {
    pub fn read(text: &'a str, types: &'static TypeSystem) -> Option<Self> {
        let (assemblies, methods) = text.strip_prefix(HEADER)?.split_once("\n\n")?;
        let assembly = |line: &'a str| {
            let (id, name) = line.split_once(' ')?;
            Some((u128::from_str_radix(id, 16).ok()?, name, None))
        };
        let assemblies = assemblies.lines().map(assembly).collect::<Option<_>>()?;
        Some(Self { types, assemblies, methods: methods.lines().collect(), lacks_assembly: false })
    }

    pub fn len(&self) -> usize {
        self.methods.len()
    }

    pub fn method(&mut self, index: usize) -> Lookup {
        self.lacks_assembly = false;
        let mut words = self.methods[index].split(' ').map_while(|word| u32::from_str_radix(word, 16).ok());
        match self.read_method(&mut words) {
            Some(method) => Lookup::Found(method),
            None if self.lacks_assembly => Lookup::NotLoaded,
            None => Lookup::Stale,
        }
    }

    fn read_method(&mut self, words: &mut Words) -> Option<Method> {
        let method = self.read_type(words, 0)?.method_with_token(Token(words.next()?))?;
        let arguments = self.read_types(words, 0)?;
        let method = if arguments.is_empty() { method } else { self.loaded(method.instantiate(&arguments))? };
        (method.has_body() && !method.contains_generic_parameters()).then_some(method)
    }

    fn read_types(&mut self, words: &mut Words, depth: u32) -> Option<Vec<Type>> {
        (0..words.next()?).map(|_| self.read_type(words, depth + 1)).collect()
    }

    fn read_type(&mut self, words: &mut Words, depth: u32) -> Option<Type> {
        let result = match words.next().filter(|_| depth < LIMIT)? {
            NAMED => {
                let module = self.module(words.next()?)?;
                let definition = self.loaded(module.resolve_type(Token(words.next()?), Context::EMPTY))?;
                let arguments = self.read_types(words, depth)?;
                if arguments.is_empty() { Ok(definition) } else { definition.instantiate(&arguments) }
            }
            VECTOR => self.read_type(words, depth + 1)?.vector(),
            ARRAY => {
                let rank = words.next()?;
                self.read_type(words, depth + 1)?.array(rank)
            }
            STAND_IN => Ok(self.types.stand_in(words.next().filter(|&number| number < LIMIT)?)),
            _ => return None,
        };
        self.loaded(result)
    }

    fn module(&mut self, index: u32) -> Option<Module> {
        let (id, name, known) = *self.assemblies.get(index as usize)?;
        let module = match known {
            Some(module) => module,
            None => self.loaded(self.types.load_by_name(name))?,
        };
        self.assemblies[index as usize].2 = Some(module);
        (u128::from_le_bytes(module.mvid()) == id).then_some(module)
    }

    fn loaded<T>(&mut self, result: Result<T, cilica_types::LoadError>) -> Option<T> {
        result.map_err(|error| self.lacks_assembly = error.kind() == LoadErrorKind::WouldBind).ok()
    }
}
