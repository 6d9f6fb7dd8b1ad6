//! Type names as `Type.GetType` reads them, with `!0` and `!!0` for the type arguments of a type and of a method.

use cilica_types::{AssemblyName, LoadError, LoadErrorKind, Method, Result, Type};

/// Bounds the recursion of reading and of loading.
const DEEPEST: usize = 64;

pub(super) fn named_type(scope: Method, text: &str) -> Result<Type> {
    let mut reader = Reader { rest: text };
    match reader.qualified_name(0) {
        Some(name) if reader.rest.trim().is_empty() => name.load(scope),
        _ => Err(LoadError::new(
            LoadErrorKind::Argument,
            format_args!("The type name '{text}' on {scope} is malformed."),
        )),
    }
}

#[derive(Default)]
struct Name<'a> {
    /// The outermost type with its namespace, then the nested ones.
    path: Vec<String>,
    arguments: Vec<Name<'a>>,
    suffixes: Vec<Suffix>,
    assembly: Option<&'a str>,
}

enum Suffix {
    Vector,
    Array(u32),
    Pointer,
    Byref,
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: char) -> Option<()> {
        self.take(sign).then_some(())
    }

    fn qualified_name(&mut self, depth: usize) -> Option<Name<'a>> {
        let mut name = self.name(depth)?;
        if self.take(',') {
            let assembly;
            (assembly, self.rest) = self.rest.split_at(self.rest.find(']').unwrap_or(self.rest.len()));
            name.assembly = Some(assembly.split(',').next().map(str::trim).filter(|it| !it.is_empty())?);
        }
        Some(name)
    }

    fn name(&mut self, depth: usize) -> Option<Name<'a>> {
        let mut name = Name::default();
        while name.path.is_empty() || self.take('+') {
            name.path.push(self.identifier()?);
        }
        let inside = self.rest.trim_start().strip_prefix('[');
        if inside.is_some_and(|inside| !inside.trim_start().starts_with([']', ',', '*'])) {
            while depth < DEEPEST && self.take(if name.arguments.is_empty() { '[' } else { ',' }) {
                name.arguments.push(self.argument(depth + 1)?);
            }
            self.expect(']')?;
        }
        while name.suffixes.len() < DEEPEST && self.rest.trim_start().starts_with(['[', '*', '&']) {
            name.suffixes.push(self.suffix()?);
        }
        Some(name)
    }

    fn argument(&mut self, depth: usize) -> Option<Name<'a>> {
        if !self.take('[') {
            return self.name(depth);
        }
        self.qualified_name(depth).filter(|_| self.take(']'))
    }

    fn identifier(&mut self) -> Option<String> {
        let (mut text, mut characters) = (String::new(), self.rest.trim_start().chars());
        while !characters.as_str().starts_with(['+', ',', '[', ']', '*', '&'])
            && let Some(character) = characters.next()
        {
            text.push(if character == '\\' { characters.next()? } else { character });
        }
        self.rest = characters.as_str();
        (!text.is_empty()).then_some(text)
    }

    fn suffix(&mut self) -> Option<Suffix> {
        if !self.take('[') {
            return if self.take('*') { Some(Suffix::Pointer) } else { self.expect('&').map(|()| Suffix::Byref) };
        }
        let suffix = match self.take('*') {
            true => Suffix::Array(1),
            false => match std::iter::from_fn(|| self.expect(',')).count() {
                0 => Suffix::Vector,
                commas => Suffix::Array(u32::try_from(commas + 1).ok()?),
            },
        };
        self.expect(']').map(|()| suffix)
    }
}

impl Name<'_> {
    fn load(&self, scope: Method) -> Result<Type> {
        let mut ty = self.load_definition(scope)?;
        if !self.arguments.is_empty() {
            ty = ty.instantiate(&self.arguments.iter().map(|it| it.load(scope)).collect::<Result<Vec<_>>>()?)?;
            ty.check_constraints()?;
        }
        self.suffixes.iter().try_fold(ty, |element, suffix| match *suffix {
            Suffix::Vector => element.vector(),
            Suffix::Array(rank) => element.array(rank),
            Suffix::Pointer => element.pointer(),
            Suffix::Byref => element.byref(),
        })
    }

    fn load_definition(&self, scope: Method) -> Result<Type> {
        let (outermost, own) = (&self.path[0], scope.module());
        let missing = |module| LoadError::type_load(self.path.join("+"), module, "");
        if let Some(number) = outermost.strip_prefix('!').filter(|_| self.path.len() == 1) {
            let (number, arguments) = match number.strip_prefix('!') {
                Some(number) => (number, scope.type_arguments()),
                None => (number, scope.owner().type_arguments()),
            };
            let argument = number.parse().ok().and_then(|index: usize| arguments.get(index));
            return argument.copied().ok_or_else(|| missing(own));
        }
        let (namespace, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        let module = match self.assembly {
            Some(assembly) => own.context().bind(&AssemblyName::simple(assembly), Some(own))?,
            None if own.find_type(namespace, name)?.is_some() => own,
            None => own.system().corelib(),
        };
        self.path[1..].iter().try_fold(module.get_type(namespace, name)?, |outer, name| {
            outer.find_nested_type(name)?.ok_or_else(|| missing(module))
        })
    }
}
