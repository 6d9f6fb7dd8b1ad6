//! Selects methods by name.

use cilica_metadata::{matches_type_name, matches_wildcards};

/// Alternatives separated by spaces, each `METHOD` or `TYPE::METHOD` (one colon will do), with `*` and `?` as
/// wildcards. A type may be given without its namespace, its enclosing types or its generic arity.
#[derive(Clone, Debug)]
pub struct MethodPattern {
    alternatives: Vec<(String, String)>,
}

impl MethodPattern {
    pub fn new(text: &str) -> MethodPattern {
        let alternative = |text: &str| {
            let (owner, method) = text.split_once("::").or_else(|| text.split_once(':')).unwrap_or(("*", text));
            (owner.to_owned(), method.to_owned())
        };
        MethodPattern { alternatives: text.split_whitespace().map(alternative).collect() }
    }

    /// `owner` is a full name, such as ``System.Collections.Generic.List`1/Enumerator``.
    pub fn matches(&self, owner: &str, method: &str) -> bool {
        self.alternatives.iter().any(|(ty, name)| matches_wildcards(name, method) && matches_type_name(ty, owner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_may_be_named_in_part() {
        let matches = |text| MethodPattern::new(text).matches("System.Collections.List`1/Enumerator", "MoveNext");
        for text in ["MoveNext", "Move*", "Enumerator:*", "List+Enumerator::Move?ext", "x System.*`1/*::MoveNext"] {
            assert!(matches(text), "{text}");
        }
        for text in ["Move", "List::MoveNext", "numerator::*", ""] {
            assert!(!matches(text), "{text}");
        }
    }
}
