//! Which tasks `--tags` and `--skip-tags` select.

use muster_inventory::Config;

#[derive(Clone)]
pub struct Tags {
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

impl Tags {
    /// Each word may hold several tags, separated by commas. The tags in `ansible.cfg` are added.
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
        let contains = |list: &[String], tag: &str| list.iter().any(|listed| listed == tag);
        let has = |tag| contains(tags, tag);
        let matches_any = |list: &[String]| {
            tags.iter().any(|tag| contains(list, tag))
                || tags.is_empty() && contains(list, "untagged")
        };
        let is_selected_by_default =
            contains(&self.only, "all") || contains(&self.only, "tagged") && !tags.is_empty();
        let is_skipped = match contains(&self.skip, "all") {
            true => !has("always") || contains(&self.skip, "always"),
            false => matches_any(&self.skip) || contains(&self.skip, "tagged") && !tags.is_empty(),
        };
        (has("always") || matches_any(&self.only) || is_selected_by_default && !has("never"))
            && !is_skipped
    }
}
