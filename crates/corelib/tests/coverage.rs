//! Every FCall and QCall of the installed CoreLib is bound, or is in `unbound_calls.txt` with a reason.
//! `DOTNET_ROOT` chooses which CoreLib that is.

use std::collections::BTreeSet;

use cilica_corelib::BINDINGS;
use cilica_host::Framework;
use cilica_metadata::{Table, Token};
use cilica_types::{Context, TypeSystem};

fn unbound_calls() -> BTreeSet<String> {
    let framework = Framework::find().unwrap();
    let corelib = TypeSystem::new(&framework.core_library(), Vec::new()).unwrap().corelib();
    let rows = 1..=corelib.metadata().row_count(Table::TypeDef);
    let types = rows.map(|row| corelib.resolve_type(Token::new(Table::TypeDef, row), Context::EMPTY).unwrap());
    let methods = types
        .flat_map(|ty| ty.methods())
        .filter(|method| method.is_internal_call() || method.native_import().is_some());
    methods.filter_map(|method| BINDINGS.implementation(method).err()).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

#[test]
fn each_call_is_bound_or_has_a_reason() {
    let lines = include_str!("unbound_calls.txt").lines();
    let patterns: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '['])).collect();
    let unbound = unbound_calls();
    let unexplained: Vec<_> =
        unbound.iter().filter(|name| !patterns.iter().any(|pattern| matches(pattern, name))).collect();
    assert!(unexplained.is_empty(), "neither bound nor listed: {unexplained:?}");
    let stale: Vec<_> = patterns.iter().filter(|pattern| !unbound.iter().any(|name| matches(pattern, name))).collect();
    assert!(stale.is_empty(), "listed, but bound or gone: {stale:?}");
}

#[test]
fn no_call_is_bound_twice() {
    let mut seen = BTreeSet::new();
    let repeated: Vec<_> = BINDINGS
        .calls
        .iter()
        .flat_map(|table| table.iter())
        .map(|call| call.0)
        .filter(|&name| !seen.insert(name))
        .collect();
    assert!(repeated.is_empty(), "{repeated:?}");
}
