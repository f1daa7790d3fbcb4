//! Suggests the name that a misspelt name was probably meant to be.

/// Returns `; did you mean x?` for the name closest to `word`, or an empty string if none is close.
pub fn did_you_mean(word: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let max_distance = (word.len() / 3).clamp(1, 3);
    let lower = word.to_lowercase();
    let candidates = names.into_iter().filter_map(|name| {
        let name = name.as_ref();
        let comparable = name != word && name.len().abs_diff(word.len()) <= max_distance;
        let distance = comparable.then(|| strsim::osa_distance(&lower, &name.to_lowercase()))?;
        (distance <= max_distance && distance < word.len()).then(|| (distance, name.to_owned()))
    });
    candidates.min().map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        let names = ["lineinfile", "blockinfile", "y"];
        assert_eq!(did_you_mean("lineinfle", names), "; did you mean lineinfile?");
        assert_eq!(did_you_mean("template", names), "");
        assert_eq!(did_you_mean("x", names), "");
    }
}
