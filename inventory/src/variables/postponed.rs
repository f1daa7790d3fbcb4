//! Templates that `hostvars` returned unevaluated.
//!
//! `hostvars` lacks the variables of plays and roles. If a host's variable needs one of those,
//! Ansible returns the template itself instead of an error. Once that text is a fact or a loop's
//! item, it is templated wherever it is used.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use muster_values::text::has_tags;
use muster_values::{Content, Value, lock};

#[derive(Default)]
pub(super) struct Postponed(Mutex<HashSet<Arc<str>>>);

impl Postponed {
    pub fn add(&self, template: &Arc<str>) {
        lock(&self.0).insert(template.clone());
    }

    /// Whether `text` has tags and all of them come from postponed templates. This ensures that
    /// nothing is run that the operator did not write.
    pub fn covers(&self, text: &str) -> bool {
        if !has_tags(text) {
            return false;
        }
        let templates = lock(&self.0);
        let mut contained =
            Vec::from_iter(templates.iter().filter(|template| text.contains(&***template)));
        contained.sort_by_key(|template| std::cmp::Reverse(template.len()));
        let remainder =
            contained.iter().fold(text.to_owned(), |rest, template| rest.replace(&***template, ""));
        !has_tags(&remainder)
    }

    /// Whether `value` has templates, and [`Self::covers`] accepts all of them.
    pub fn covers_value(&self, value: &Value) -> bool {
        let is_template = |leaf: &Value| matches!(leaf, Value::Str(text) if has_tags(text));
        let is_uncovered = |leaf: &Value| is_template(leaf) && !self.covers(&leaf.to_string());
        let has_any = !lock(&self.0).is_empty();
        has_any
            && value.may_have(Content::Template)
            && value.find_leaf(&is_template).is_some()
            && value.find_leaf(&is_uncovered).is_none()
    }
}
