//! Which tasks `--tags` and `--skip-tags` select.

use muster_inventory::Config;

#[derive(Clone)]
pub struct Tags {
    pub(crate) only: Vec<String>,
    pub(crate) skip: Vec<String>,
}

impl Tags {
    /// Each word may hold several, between commas. `ansible.cfg` adds its own.
    pub fn new(only: &[String], skip: &[String], config: &Config) -> Self {
        let all = |given: &[String], key: &str| -> Vec<String> {
            let configured = config
                .list("tags", key, &[&format!("ANSIBLE_{}_TAGS", key.to_uppercase())])
                .unwrap_or_default();
            given
                .iter()
                .chain(&configured)
                .flat_map(|tags| tags.split(','))
                .map(|tag| tag.trim().to_owned())
                .filter(|tag| !tag.is_empty())
                .collect()
        };
        let only = Some(all(only, "run"))
            .filter(|only| !only.is_empty())
            .unwrap_or_else(|| vec!["all".into()]);
        Self { only, skip: all(skip, "skip") }
    }

    pub(crate) fn select(&self, tags: &[String]) -> bool {
        let within = |list: &[String], tag: &str| list.iter().any(|own| own == tag);
        let has = |tag| within(tags, tag);
        let names_one = |list: &[String]| {
            tags.iter().any(|tag| within(list, tag)) || tags.is_empty() && within(list, "untagged")
        };
        let is_usual =
            within(&self.only, "all") || within(&self.only, "tagged") && !tags.is_empty();
        let is_skipped = match within(&self.skip, "all") {
            true => !has("always") || within(&self.skip, "always"),
            false => names_one(&self.skip) || within(&self.skip, "tagged") && !tags.is_empty(),
        };
        (has("always") || names_one(&self.only) || is_usual && !has("never")) && !is_skipped
    }
}
