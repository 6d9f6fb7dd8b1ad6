//! Saved profiles: JSON that names everything as source code does, so that it outlasts rebuilding. `docs/profiles.md`
//! gives the format.

use std::path::Path;

use cilica_jit_api::optimized_code::Guess;
use cilica_metadata::{Instructions, Operand};
use cilica_types::{Method, Type, TypeKind, TypeSystem};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

const FORMAT: &str = "cilica profile";
const VERSION: u32 = 1;
/// Larger counts are read as this, so that no sum of them overflows.
const LARGEST_COUNT: u64 = 1 << 48;
/// Deeper types have no name. A level takes two of the 128 that the JSON reader allows.
const DEEPEST_TYPE: u32 = 32;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TypeName {
    /// `Assembly!Namespace.Outer+Inner`.
    Plain(String),
    Generic(String, Vec<TypeName>),
    /// Rank zero is `T[]`.
    Array {
        element: Box<TypeName>,
        rank: u32,
    },
}

impl TypeName {
    pub fn of(ty: Type) -> Option<Self> {
        ty.has_short_name().then(|| Self::within(ty, DEEPEST_TYPE))?
    }

    fn within(ty: Type, levels: u32) -> Option<Self> {
        let levels = levels.checked_sub(1)?;
        let array = |element, rank| Some(Self::Array { element: Box::new(Self::within(element, levels)?), rank });
        match ty.kind() {
            _ if ty.lifetime().is_collectible() => None,
            TypeKind::Vector(element) => array(element, 0),
            TypeKind::Array(element, rank) => array(element, rank),
            TypeKind::Named if ty.module().file().is_some() => {
                let name = format!("{}!{}", ty.module().name(), nested_name(ty)?);
                let arguments = Self::list(ty.type_arguments(), levels)?;
                Some(if arguments.is_empty() { Self::Plain(name) } else { Self::Generic(name, arguments) })
            }
            _ => None,
        }
    }

    fn list(types: &[Type], levels: u32) -> Option<Vec<Self>> {
        types.iter().map(|&ty| Self::within(ty, levels)).collect()
    }

    /// In the default context.
    pub fn find(&self, types: &'static TypeSystem) -> Option<Type> {
        let (name, arguments) = match self {
            Self::Array { element, rank: 0 } => return element.find(types)?.vector().ok(),
            Self::Array { element, rank } => return element.find(types)?.array(*rank).ok(),
            Self::Plain(name) => (name, &[][..]),
            Self::Generic(name, arguments) => (name, &arguments[..]),
        };
        let (assembly, name) = name.split_once('!')?;
        let mut path = name.split('+');
        let outermost = path.next()?;
        let (namespace, simple) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        let outer = types.load_by_name(assembly).ok()?.find_type(namespace, simple).ok()??;
        let definition = path.try_fold(outer, |outer, name| outer.find_nested_type(name).ok()?)?;
        definition.instantiate(&Self::find_all(arguments, types)?).ok()
    }

    fn find_all(names: &[Self], types: &'static TypeSystem) -> Option<Vec<Type>> {
        names.iter().map(|name| name.find(types)).collect()
    }
}

fn nested_name(ty: Type) -> Option<String> {
    Some(match ty.enclosing_type().ok()? {
        Some(outer) => format!("{}+{}", nested_name(outer)?, ty.name()),
        None if ty.namespace().is_empty() => ty.name().to_owned(),
        None => format!("{}.{}", ty.namespace(), ty.name()),
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MethodName {
    #[serde(rename = "type")]
    pub owner: TypeName,
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: Vec<TypeName>,
    /// Which of the type's methods of this name it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overload: usize,
}

impl MethodName {
    pub fn of(method: Method) -> Option<Self> {
        let overload = method.owner().methods_named(method.name()).position(|other| other.token() == method.token())?;
        let (owner, arguments) = (
            TypeName::of(method.owner())?,
            method.type_arguments().iter().copied().map(TypeName::of).collect::<Option<_>>()?,
        );
        Some(Self { owner, name: method.name().to_owned(), arguments, overload })
    }

    pub fn find(&self, types: &'static TypeSystem) -> Option<Method> {
        self.overloads(types).nth(self.overload)?
    }

    fn overloads(&self, types: &'static TypeSystem) -> impl Iterator<Item = Option<Method>> {
        let arguments = TypeName::find_all(&self.arguments, types);
        let methods = self.owner.find(types).into_iter().flat_map(|owner| owner.methods_named(&self.name));
        methods.map(move |method| method.instantiate(arguments.as_ref()?).ok())
    }
}

/// Of the instructions without their tokens, which change whenever anything else in the assembly does.
pub fn il_hash(method: Method) -> Option<String> {
    let (code, mut hasher) = (method.body().ok()??.code, Xxh3Default::new());
    let mut start = 0;
    for instruction in Instructions::new(code) {
        let instruction = instruction.ok()?;
        let token_bytes = if matches!(instruction.operand, Operand::Token(_)) { 4 } else { 0 };
        hasher.update(&code[start..instruction.next as usize - token_bytes]);
        start = instruction.next as usize;
    }
    Some(format!("{:016x}", hasher.digest()))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seen {
    Type(TypeName),
    Method(MethodName),
    /// A value type's method, called on a box.
    Boxed(MethodName),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub offset: u32,
    /// Which of the sites at this offset it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: usize,
    /// One for each way of a branch or switch; or one alone, of the values that are not listed.
    pub counts: Vec<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Vec<(Seen, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodProfile {
    pub method: MethodName,
    pub il: String,
    pub calls: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hot: bool,
    /// The offsets of the loops that ran for long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loops: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sites: Vec<Site>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<(u32, Guess)>,
}

fn add(count: &mut u64, more: u64) {
    *count = count.saturating_add(more).min(LARGEST_COUNT);
}

fn unite<T: PartialEq>(list: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !list.contains(item));
    list.append(&mut more);
}

impl MethodProfile {
    /// The method in the default context. It may have moved among its overloads, but its IL must be the same.
    pub fn find(&self, types: &'static TypeSystem) -> Option<Method> {
        let has_same_il = |method: &Method| il_hash(*method).as_ref() == Some(&self.il);
        self.method.find(types).filter(has_same_il).or_else(|| self.method.overloads(types).flatten().find(has_same_il))
    }

    fn absorb(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        self.hot |= other.hot;
        unite(&mut self.loops, other.loops);
        unite(&mut self.failed, other.failed);
        for more in other.sites {
            let (offset, index) = (more.offset, more.index);
            let position = self.sites.iter().position(|site| (site.offset, site.index) == (offset, index));
            if position.is_none() {
                self.sites.push(Site { offset, index, counts: vec![0; more.counts.len()], seen: Vec::new() });
            }
            let last = self.sites.len() - 1;
            let site = &mut self.sites[position.unwrap_or(last)];
            site.counts.iter_mut().zip(more.counts).for_each(|(count, more)| add(count, more));
            for (value, more) in more.seen {
                match site.seen.iter_mut().find(|seen| seen.0 == value) {
                    Some(seen) => add(&mut seen.1, more),
                    None => site.seen.push((value, more.min(LARGEST_COUNT))),
                }
            }
        }
    }
}

/// The methods are in the order of their first calls.
#[derive(Default)]
pub struct ProfileFile {
    methods: Vec<MethodProfile>,
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u32,
}

impl ProfileFile {
    pub fn methods(&self) -> &[MethodProfile] {
        &self.methods
    }

    /// Adds the counts to those of the same method with the same IL, if there is one.
    pub fn add(&mut self, profile: MethodProfile) {
        let namesakes = self.by_name.entry_ref(&profile.method.name).or_default();
        let is_same = |known: &MethodProfile| known.il == profile.il && known.method == profile.method;
        let index = namesakes.iter().copied().find(|&index| is_same(&self.methods[index])).unwrap_or_else(|| {
            namesakes.push(self.methods.len());
            self.methods.push(MethodProfile { calls: 0, sites: Vec::new(), ..profile.clone() });
            self.methods.len() - 1
        });
        self.methods[index].absorb(profile);
    }

    pub fn get(&self, method: Method) -> Option<&MethodProfile> {
        let namesakes = self.by_name.get(method.name())?;
        let (name, il) = (MethodName::of(method)?, il_hash(method)?);
        let candidates = namesakes.iter().map(|&index| &self.methods[index]);
        let fits =
            |it: &&MethodProfile| it.il == il && it.method.owner == name.owner && it.method.arguments == name.arguments;
        candidates.filter(fits).min_by_key(|profile| profile.method.overload != name.overload)
    }

    /// Merges the file into this. The error names it and the cause.
    pub fn read(&mut self, path: &Path) -> Result<(), String> {
        let text = cilica_metadata::read_file(path).map_err(|error| error.to_string());
        text.and_then(|text| self.merge_text(&text)).map_err(|cause| format!("{}: {cause}", path.display()))
    }

    pub fn merge_text(&mut self, text: &[u8]) -> Result<(), String> {
        let mut reader = serde_json::Deserializer::from_slice(text);
        match Heading::deserialize(&mut reader).ok().filter(|heading| heading.format == FORMAT) {
            None => return Err("not a profile made by `cilica --write-profile`".into()),
            Some(Heading { version: VERSION, .. }) => {}
            Some(Heading { version, .. }) => {
                return Err(format!("the profile has version {version}, but this cilica reads version {VERSION}"));
            }
        }
        for profile in reader.into_iter() {
            self.add(profile.map_err(|error| format!("the profile is damaged: {error}"))?);
        }
        Ok(())
    }

    pub fn to_text(&self) -> String {
        let line = |profile| serde_json::to_string(profile).expect("a profile is plain data") + "\n";
        format!("{{\"format\":\"{FORMAT}\",\"version\":{VERSION}}}\n")
            + &self.methods.iter().map(line).collect::<String>()
    }
}
