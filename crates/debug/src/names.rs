//! Types and methods as C# spells them.

use cilica_types::{Method, Type, TypeKind};

pub(crate) const KEYWORDS: [(&str, &str); 18] = [
    ("bool", "Boolean"),
    ("byte", "Byte"),
    ("sbyte", "SByte"),
    ("char", "Char"),
    ("short", "Int16"),
    ("ushort", "UInt16"),
    ("int", "Int32"),
    ("uint", "UInt32"),
    ("long", "Int64"),
    ("ulong", "UInt64"),
    ("nint", "IntPtr"),
    ("nuint", "UIntPtr"),
    ("float", "Single"),
    ("double", "Double"),
    ("decimal", "Decimal"),
    ("string", "String"),
    ("object", "Object"),
    ("void", "Void"),
];

pub(crate) fn is_core_type(ty: Type, namespace: &str, name: &str) -> bool {
    ty.kind() == TypeKind::Named && ty.name() == name && ty.namespace() == namespace && ty.module().is_corelib()
}

pub(crate) fn type_name(ty: Type) -> String {
    match ty.kind() {
        TypeKind::Vector(_) | TypeKind::Array(..) => array_name(ty, &",".repeat(ty.rank().max(1) as usize - 1)),
        TypeKind::Pointer(element) => type_name(element) + "*",
        TypeKind::Byref(element) => format!("ref {}", type_name(element)),
        TypeKind::Named if let Some(inner) = ty.nullable_argument() => type_name(inner) + "?",
        TypeKind::Named if is_tuple(ty) => format!("({})", list(ty.type_arguments())),
        TypeKind::Named if ty.name().contains("AnonymousType") => "<anonymous type>".to_owned(),
        TypeKind::Named => match KEYWORDS.iter().find(|keyword| is_core_type(ty, "System", keyword.1)) {
            Some(keyword) => keyword.0.to_owned(),
            None => qualified_name(ty, ty.type_arguments()),
        },
        _ => ty.to_string(),
    }
}

/// C# writes the outermost array's brackets first.
pub(crate) fn array_name(ty: Type, inside: &str) -> String {
    let core = std::iter::successors(Some(ty), |ty| ty.element().filter(|_| ty.is_array())).last().unwrap_or(ty);
    let (core, element) = (type_name(core), ty.element().map(type_name).unwrap_or_default());
    format!("{core}[{inside}]{}", element.strip_prefix(&core).unwrap_or_default())
}

fn is_tuple(ty: Type) -> bool {
    ty.type_arguments().len() > 1 && ty.namespace() == "System" && ty.name().starts_with("ValueTuple`")
}

fn list(types: &[Type]) -> String {
    types.iter().map(|&ty| type_name(ty)).collect::<Vec<_>>().join(", ")
}

fn with_arguments(name: &str, arguments: &[Type]) -> String {
    if arguments.is_empty() { name.to_owned() } else { format!("{name}<{}>", list(arguments)) }
}

/// A nested type repeats the type parameters of those around it, and its name counts only its own.
fn qualified_name(ty: Type, arguments: &[Type]) -> String {
    let (name, count) = ty.name().rsplit_once('`').unwrap_or((ty.name(), ""));
    let (outer, own) = arguments.split_at(arguments.len().saturating_sub(count.parse().unwrap_or(0)));
    let prefix = ty.enclosing_type().ok().flatten().map_or(ty.namespace().to_owned(), |it| qualified_name(it, outer));
    format!("{prefix}{}{}", if prefix.is_empty() { "" } else { "." }, with_arguments(name, own))
}

/// The type in whose text the code of this one stands: not a closure or a state machine.
pub(crate) fn written_type(ty: Type) -> Type {
    let mut owners = std::iter::successors(Some(ty), |ty| ty.enclosing_type().ok().flatten());
    let is_generated = |name: &str| ["<", "_Closure$", "VB$StateMachine"].iter().any(|it| name.starts_with(it));
    let owner = owners.find(|owner| !is_generated(owner.name())).unwrap_or(ty);
    let arguments = ty.type_arguments().get(..owner.type_arguments().len()).filter(|it| owner != ty && !it.is_empty());
    arguments.and_then(|arguments| owner.instantiate(arguments).ok()).unwrap_or(owner)
}

/// `<Outer>g__Inner|0_1` is a local function, `<Outer>b__0_1` a lambda, and `<Main>$` has the top-level statements.
pub(crate) fn written_name(name: &str) -> String {
    let Some((outer, rest)) = name.strip_prefix('<').and_then(|name| name.rsplit_once('>')) else { return name.into() };
    let outer = written_name(outer);
    match (rest.strip_prefix("g__"), rest.strip_prefix("b__")) {
        (Some(local), _) => format!("{outer}.{}", local.split('|').next().unwrap_or(local)),
        (_, Some(number)) => format!("{outer}.AnonymousMethod__{number}"),
        _ if rest == "$" => outer,
        _ => name.to_owned(),
    }
}

/// Empty for one that has none.
pub(crate) fn parameter_names(method: Method) -> Vec<&'static str> {
    let (mut names, metadata) = (vec![""; method.param_count() as usize], method.module().metadata());
    for row in parameter_rows(method).filter_map(|row| metadata.param(row).ok()) {
        if let Some(name) = names.get_mut(usize::from(row.sequence()).wrapping_sub(1)) {
            *name = row.name();
        }
    }
    names
}

pub(crate) fn parameter_rows(method: Method) -> impl Iterator<Item = u32> {
    let is_declared = !method.is_synthetic() && method.array_method().is_none();
    is_declared.then(|| method.module().metadata().params_of(method.token().row())).into_iter().flatten()
}

/// A state machine has the type arguments of its method's type, and then those of the method.
pub(crate) fn instantiated_like(kickoff: Method, machine: Type) -> Method {
    let split = machine.type_arguments().split_at_checked(kickoff.owner().type_arguments().len());
    let instantiate = |(outer, own): (&[Type], &[Type])| {
        let method =
            if outer.is_empty() { kickoff } else { kickoff.on_type(kickoff.owner().instantiate(outer).ok()?)? };
        if own.is_empty() { Some(method) } else { method.instantiate(own).ok() }
    };
    split.and_then(instantiate).unwrap_or(kickoff)
}

/// As `Shop.Cart.Add(string name, int count)`.
pub(crate) fn method_name(method: Method) -> String {
    let name = with_arguments(&written_name(method.name()), method.type_arguments());
    let types = method.signature().map_or(&[][..], |signature| signature.params);
    let is_closure = |ty: &Type| ty.is_byref() && ty.element().is_some_and(|it| it.name().starts_with("<>c__"));
    let parameters = types.iter().zip(parameter_names(method)).filter(|(ty, _)| !is_closure(ty));
    let parameters: Vec<_> =
        parameters.map(|(&ty, name)| format!("{} {name}", type_name(ty)).trim().to_owned()).collect();
    let owner = written_type(method.owner());
    let owner = qualified_name(owner, owner.type_arguments());
    format!("{owner}.{name}({})", parameters.join(", "))
}
