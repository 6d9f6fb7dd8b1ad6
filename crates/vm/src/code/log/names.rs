//! Methods' names as stock listings spell them, and the patterns of `DOTNET_JitDisasm` that choose among them.

use cilica_metadata::{matches_type_name, matches_wildcards};
use cilica_types::{Method, NameFormat, Type};

/// Patterns separated by spaces, each `[ASSEMBLY!][TYPE:]METHOD[(PARAMETERS)]`, with `*` and `?` as
/// wildcards. Type arguments in brackets may follow the type and the method.
pub struct MethodSet(String);

/// The parts of a method's name. Types are spelled as in stock listings: `int`, `byref`.
struct Name {
    assembly: String,
    owner: String,
    method: String,
    parameters: String,
}

impl MethodSet {
    pub fn new(patterns: String) -> Self {
        Self(patterns)
    }

    pub fn contains(&self, method: Method) -> bool {
        let name = Name {
            assembly: method.module().name().to_owned(),
            owner: type_name(method.owner()),
            method: format!("{}{}", method.name(), bracketed(method.type_arguments())),
            parameters: parameters(method),
        };
        self.0.split_whitespace().any(|pattern| name.matches(pattern))
    }

    /// Whether a method of the set could have this shared form.
    pub fn may_share(&self, form: Method) -> bool {
        self.0.split_whitespace().any(|pattern| {
            let (_, method) = pattern.rsplit_once([':', '!']).unwrap_or(("", pattern));
            matches_wildcards(method.split(['[', '(']).next().unwrap_or_default(), form.name())
        })
    }
}

impl Name {
    fn matches(&self, pattern: &str) -> bool {
        let (assembly, rest) = pattern.split_once('!').unwrap_or(("*", pattern));
        let (rest, parameters) = rest.split_once('(').unwrap_or((rest, "*)"));
        let parameters = parameters.split_once(')').map_or(parameters, |(parameters, _result)| parameters);
        let (owner, method) = rest.split_once("::").or_else(|| rest.split_once(':')).unwrap_or(("*", rest));
        matches_wildcards(assembly, &self.assembly)
            && matches_generic(owner, &self.owner, matches_type_name)
            && matches_generic(method, &self.method, matches_wildcards)
            && matches_wildcards(parameters, &self.parameters)
    }
}

/// Type arguments count only if the pattern has some.
fn matches_generic(pattern: &str, name: &str, matches: fn(&str, &str) -> bool) -> bool {
    let (plain, arguments) = name.split_once('[').unwrap_or((name, ""));
    let (pattern, wanted) = pattern.split_once('[').unwrap_or((pattern, "*"));
    matches(pattern, plain) && matches_wildcards(wanted, arguments)
}

/// `Owner:Method[Arguments](parameters)`.
pub fn full_name(method: Method) -> String {
    let (owner, arguments) = (type_name(method.owner()), bracketed(method.type_arguments()));
    format!("{owner}:{}{arguments}({})", method.name(), parameters(method))
}

fn parameters(method: Method) -> String {
    method.signature().map_or_else(|_| "?".to_owned(), |signature| listed(signature.params))
}

pub(crate) fn type_name(ty: Type) -> String {
    let name = ty.generic_definition().unwrap_or(ty).format_name(NameFormat::NAMESPACE);
    match ty.type_arguments() {
        [] => name,
        arguments => format!("{}{}", name.split('[').next().unwrap_or_default(), bracketed(arguments)),
    }
}

fn bracketed(types: &[Type]) -> String {
    if types.is_empty() { String::new() } else { format!("[{}]", listed(types)) }
}

fn listed(types: &[Type]) -> String {
    types.iter().map(|&ty| short_name(ty)).collect::<Vec<_>>().join(",")
}

fn short_name(ty: Type) -> String {
    let keyword = match ty.name() {
        _ if ty.is_byref() => "byref",
        _ if ty.is_pointer() => "ptr",
        _ if ty.is_vector() => return ty.element().map(short_name).unwrap_or_default() + "[]",
        _ if !ty.is_primitive() => return type_name(ty),
        "Boolean" => "bool",
        "Int16" => "short",
        "UInt16" => "ushort",
        "Int32" => "int",
        "UInt32" => "uint",
        "Int64" => "long",
        "UInt64" => "ulong",
        "IntPtr" => "nint",
        "UIntPtr" => "nuint",
        "Single" => "float",
        other => return other.to_lowercase(),
    };
    keyword.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_counts_only_if_the_pattern_has_it() {
        let name = Name {
            assembly: "app".into(),
            owner: "Shop.Cart`1[int]".into(),
            method: "Add[char]".into(),
            parameters: "int,byref".into(),
        };
        for pattern in ["Add", "A?d", "app!*", "Cart:Add", "*Cart*[int]:Add[char]", "Add(int,*)", "Add(*):int"] {
            assert!(name.matches(pattern), "{pattern}");
        }
        for pattern in ["add", "Ad", "lib!Add", "art:Add", "*[long]:Add", "Add[int]", "Add()"] {
            assert!(!name.matches(pattern), "{pattern}");
        }
    }
}
