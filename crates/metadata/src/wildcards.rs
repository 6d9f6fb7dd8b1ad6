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
