//! The keywords of plays, roles, blocks and tasks, and what inner ones inherit of them.

use std::sync::Arc;

use anyhow::Result;
use muster_inventory::Layer;
use muster_values::text::is_identifier;
use muster_values::{Value, did_you_mean};

use super::action::{ENGINE_ACTIONS, short_name};
use super::{Place, Reader};
use crate::scope::Scope;

pub(super) const COMMON_KEYWORDS: &str = "\
    any_errors_fatal become become_exe become_flags become_method become_user check_mode \
    collections connection debugger diff environment ignore_errors ignore_unreachable \
    module_defaults name no_log port remote_user run_once tags throttle timeout vars";
pub(super) const PLAY_KEYWORDS: &str = "\
    fact_path force_handlers gather_facts gather_subset gather_timeout handlers hosts \
    max_fail_percentage order post_tasks pre_tasks roles serial strategy tasks user \
    validate_argspec vars_files vars_prompt";
pub(super) const ROLE_KEYWORDS: &str = "delegate_facts delegate_to role when";
pub(super) const BLOCK_KEYWORDS: &str =
    "always block delegate_facts delegate_to notify rescue when";
pub(super) const TASK_KEYWORDS: &str = "\
    action args async changed_when delay delegate_facts delegate_to failed_when listen \
    local_action loop loop_control notify poll register retries until when";
pub(super) const INCLUDE_KEYWORDS: &str = "\
    action args collections debugger ignore_errors listen loop loop_control name no_log register \
    run_once tags timeout vars when";
/// The keywords of an import that the imported tasks do not inherit.
const UNINHERITED_KEYWORDS: &str =
    "async changed_when delay failed_when listen poll register retries until";
pub(super) const LOOP_KEYWORDS: &str =
    "break_when extended extended_allitems index_var label loop_var pause";

pub(super) fn words<'a>(lists: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    lists.iter().flat_map(|list| list.split_whitespace())
}

pub(super) fn is_among(key: &str, lists: &[&str]) -> bool {
    words(lists).any(|word| word == key)
}

impl Place<'_> {
    pub(super) fn allow_only(self, lists: &[&str], what: &str) -> Result<()> {
        self.expect_map(what)?;
        self.keys()
            .find(|(key, _)| !is_among(key, lists))
            .map_or(Ok(()), |(key, place)| Err(place.not_a_keyword(&key, lists, what)))
    }

    pub(super) fn not_a_keyword(self, key: &str, lists: &[&str], what: &str) -> anyhow::Error {
        self.parse_error(format!(
            "'{key}' is not a valid attribute for {what}{}",
            did_you_mean(key, words(lists))
        ))
    }

    /// Reads the `vars` keyword of this play, role, block or task.
    pub(super) fn own_vars(self) -> Result<Option<Layer>> {
        let Some(vars) = self.get("vars") else { return Ok(None) };
        vars.expect_map("vars")?;
        if let Some((name, place)) = vars.keys().find(|(name, _)| !is_identifier(name)) {
            return Err(place.parse_error(format!(
                "{} is not a valid name for a variable",
                self.source.quote(name)
            )));
        }
        Layer::of(vars.node, self.source).map(Some)
    }
}

impl Reader<'_> {
    /// Removes the keywords that imported tasks do not inherit, and warns of each. `scope` is that
    /// of the import at `place`.
    pub(super) fn drop_uninherited(&self, place: Place<'_>, scope: &mut Scope, import: &str) {
        let Some(Value::Map(keywords)) = scope.keywords.last_mut() else { return };
        for (keyword, place) in
            place.keys().filter(|(key, _)| is_among(key, &[UNINHERITED_KEYWORDS]))
        {
            Arc::make_mut(keywords).shift_remove(keyword.as_str());
            self.variables.inventory().loader().warn(format!(
                "{}: {keyword} has no effect on {import}, as in Ansible; put it on the tasks",
                place.origin()
            ));
        }
    }

    /// The entries of `module_defaults`, which is a dictionary or a list of them.
    fn module_defaults(&self, place: Place<'_>) -> Result<Vec<(String, Value)>> {
        let mut entries = Vec::new();
        for defaults in place.value().one_or_many() {
            let defaults = defaults
                .as_map()
                .ok_or_else(|| place.parse_error("module_defaults must be a dictionary"))?;
            for (key, arguments) in defaults {
                self.defaults_keys.borrow_mut().push((key.to_string(), place.origin()));
                entries.push((key.to_string(), arguments.clone()));
            }
        }
        Ok(entries)
    }

    pub(super) fn check_defaults_keys(&self) {
        for (key, origin) in self.defaults_keys.take() {
            if !is_among(short_name(&key), &[ENGINE_ACTIONS])
                && let Err(error) = self.options.library.check_defaults_key(&key)
            {
                let message = format!("module_defaults: {error:#}\n{}", origin.excerpt());
                self.errors.borrow_mut().push(message);
            }
        }
    }

    /// Returns `outer` with the keywords at `place` added. `vars` is left to the caller, because
    /// its precedence depends on whether `place` is a play, role, block or task.
    pub(super) fn inherit(&self, outer: &Scope, place: Place<'_>) -> Result<Scope> {
        let values_of = |key| place.get(key).map_or(&[][..], |found| found.value().one_or_many());
        let mut scope = outer.clone();
        scope.keywords.push(place.value().clone());
        scope.when.extend_from_slice(values_of("when"));
        scope.environment.extend_from_slice(values_of("environment"));
        scope.collections.splice(0..0, values_of("collections").iter().map(ToString::to_string));
        if let Some(collection) = scope.own_collection.as_ref().filter(|_| scope.roles.is_empty())
            && scope.collections.first() != Some(collection)
            && !values_of("collections").contains(&collection.into())
        {
            scope.collections.insert(0, collection.clone());
        }
        if let Some(debugger) =
            place.get("debugger").filter(|debugger| debugger.value().as_str() != Some("never"))
        {
            return Err(debugger.parse_error("the debugger is not supported"));
        }
        if let Some(defaults) = place.get("module_defaults") {
            scope.module_defaults.extend(self.module_defaults(defaults)?);
        }
        // An audit ignores tags, since rendering them may need a loop's item.
        if let Some(tags) = place.get("tags").filter(|_| !self.options.audit) {
            let mut with_vars = scope.clone();
            with_vars.vars.extend(place.own_vars()?);
            let rendered = self.render_static(tags.value(), &with_vars, &tags.origin())?;
            let listed = rendered
                .as_str()
                .map(|text| text.split(',').map(str::trim).collect::<Value>())
                .unwrap_or(rendered);
            for tag in
                listed.one_or_many().iter().flat_map(Value::one_or_many).map(ToString::to_string)
            {
                if !scope.tags.contains(&tag) {
                    scope.tags.push(tag);
                }
            }
        }
        Ok(scope)
    }
}
