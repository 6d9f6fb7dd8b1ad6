//! Matches names against what users type to choose some.

/// In the pattern, `*` stands for any run of characters and `?` for one.
pub fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let (mut after, mut rest) = (pattern.chars(), text.chars());
    match after.next() {
        None => text.is_empty(),
        Some('*') => {
            let mut starts = text.char_indices().map(|(index, _)| index).chain([text.len()]);
            starts.any(|start| matches_wildcards(after.as_str(), &text[start..]))
        }
        Some(first) => {
            rest.next().is_some_and(|next| first == '?' || first == next)
                && matches_wildcards(after.as_str(), rest.as_str())
        }
    }
}

/// The pattern may leave out the namespace, the enclosing types and the generic arities of the full
/// name. In either, `+` or `/` comes before a nested type.
pub fn matches_type_name(pattern: &str, full_name: &str) -> bool {
    let [pattern, full_name] = [pattern, full_name].map(|text| text.replace('+', "/"));
    let without_arity = |part| str::split_once(part, '`').map_or(part, |(name, _)| name);
    let plain = full_name.split('/').map(without_arity).collect::<Vec<_>>().join("/");
    [&full_name, &plain].into_iter().any(|name| {
        let mut starts = name.match_indices(['.', '/']).map(|(index, _)| index + 1).chain([0]);
        starts.any(|start| matches_wildcards(&pattern, &name[start..]))
    })
}
