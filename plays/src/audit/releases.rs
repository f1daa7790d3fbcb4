//! `--audit-release`: the places whose meaning changes in a newer release of ansible-core.

use std::collections::HashMap;

use muster_inventory::Origin;
use muster_templates::{ResultType, Use, result_types};
use muster_values::text::has_tags;
use muster_values::{FirstFoundFolder, Release, Value};

use super::{Audit, Verdict, files_in, start_of};
use crate::model::Task;

struct Change {
    kind: &'static str,
    name: &'static str,
    /// Whether a release has the new behaviour.
    is_in: fn(Release) -> bool,
    /// What happens then, and how to keep the old result.
    note: &'static str,
}

const NOT_BOOLEAN: Change = Change {
    kind: "condition",
    name: "that may not be a boolean",
    is_in: |release| !release.allows_broken_conditionals(),
    note: "it is an error. Compare the value with something, or use `is truthy`",
};
const BRACES: Change = Change {
    kind: "condition",
    name: "with braces in it",
    is_in: Release::has_expression_conditions,
    note: "it is an error, unless the braces are inside quotes. Write the variable bare",
};
const NUMBER: Change = Change {
    kind: "template",
    name: "that may give a number",
    is_in: Release::has_typed_templates,
    note: "the variable is a number, and no longer text. `| string` keeps it text",
};
const NULL: Change = Change {
    kind: "template",
    name: "that may give nothing",
    is_in: Release::has_typed_templates,
    note: "the result is null, and no longer empty text. Output '' in its place",
};
const TEXT_LIKE_DATA: Change = Change {
    kind: "template",
    name: "whose text looks like data",
    is_in: Release::has_typed_templates,
    note: "the text is no longer read as a list, dictionary or boolean. \
           Write one expression, or use `from_yaml` where it is read",
};
const NO_ELSE: Change = Change {
    kind: "template",
    name: "with an inline `if` and no `else`",
    is_in: Release::has_typed_templates,
    note: "it is an error when the condition is false. Add `else ''`",
};
const RANGE: Change = Change {
    kind: "template",
    name: "that gives a range",
    is_in: Release::has_typed_templates,
    note: "it is an error. Add `| list`",
};
const OMITTED_ITEM: Change = Change {
    kind: "loop",
    name: "with `omit` in its items",
    is_in: Release::has_typed_templates,
    note: "the item, or its entry, is dropped. Use `default(omit)` where the item is read",
};
const NUMBER_AS_MODE: Change = Change {
    kind: "loop",
    name: "with a number for `mode`",
    is_in: Release::has_typed_templates,
    note: "0644 gives the mode 0644, and no longer 0420; 644 gives 01204. Quote the number",
};
const BOOLEAN_WORD: Change = Change {
    kind: "set_fact",
    name: "of a word such as \"yes\"",
    is_in: Release::set_fact_keeps_boolean_words,
    note: "it stays text. Write true or false without quotes",
};
const TEMPLATE_LOOKUP: Change = Change {
    kind: "lookup",
    name: "template",
    is_in: Release::has_typed_templates,
    note: "JSON in the file stays text. Add `| from_json` if it is used as data",
};
const FIRST_FOUND: Change = Change {
    kind: "lookup",
    name: "first_found",
    is_in: |release| !matches!(release.first_found_folder(), FirstFoundFolder::Files),
    note: "it no longer always looks in files/. Name the folder in `paths`",
};
const SALT: Change = Change {
    kind: "filter",
    name: "password_hash",
    is_in: Release::encodes_given_salts,
    note: "a given salt is encoded anew, so the same password has another hash",
};
const INI_FILE: Change = Change {
    kind: "inventory",
    name: ".ini file in a folder",
    is_in: Release::reads_ini_files_in_folders,
    note: "it is read, and no longer skipped. Move it away if its hosts are not meant",
};
const FACT_CACHE: Change = Change {
    kind: "setting",
    name: "fact_caching",
    is_in: Release::wraps_cached_facts,
    note: "the cache has another format, so facts must be gathered again",
};

/// How a playbook uses a piece of text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    Condition,
    Variable,
    Fact,
    LoopItems,
    Argument,
}

/// What is collected for the comparison. Types depend on variables, so they are found last.
pub(super) struct Comparison {
    newer: Release,
    definitions: HashMap<String, Vec<Value>>,
    texts: Vec<(Usage, String, Origin)>,
}

impl Comparison {
    pub fn with(newer: Release) -> Self {
        Self { newer, definitions: HashMap::new(), texts: Vec::new() }
    }

    pub fn add_definition(&mut self, name: &str, value: &Value) {
        let values = self.definitions.entry(name.into()).or_default();
        // More definitions rarely add a type, and each is read again wherever the variable is used.
        const MAX_DEFINITIONS: usize = 8;
        if values.len() < MAX_DEFINITIONS && !values.contains(value) {
            values.push(value.clone());
        }
    }

    pub fn add_text(&mut self, usage: Usage, text: &str, origin: Origin) {
        if has_tags(text) || matches!(usage, Usage::Condition | Usage::Fact) {
            self.texts.push((usage, text.into(), origin));
        }
    }

    fn types_of(&self, template: &str) -> Vec<ResultType> {
        let definitions = |name: &str| self.definitions.get(name).map_or(&[][..], Vec::as_slice);
        // The audit reports a template that is not valid by itself.
        result_types(template, &definitions).unwrap_or_default()
    }

    fn change_of_condition(&self, condition: &str) -> Option<&'static Change> {
        let condition = condition.trim();
        let is_template = condition.starts_with("{{") && condition.ends_with("}}");
        if has_tags(condition) {
            return (!is_template || condition.matches("{{").count() > 1).then_some(&BRACES);
        }
        let types = self.types_of(&format!("{{{{ {condition} }}}}"));
        let is_broken =
            condition.is_empty() || types.iter().any(|found| *found != ResultType::Boolean);
        is_broken.then_some(&NOT_BOOLEAN)
    }

    fn changes_of_value(&self, usage: Usage, text: &str) -> Vec<&'static Change> {
        if !has_tags(text) {
            let is_word = ["true", "false", "yes", "no"].contains(&&*text.to_lowercase());
            return is_word.then_some(&BOOLEAN_WORD).into_iter().collect();
        }
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_bare_variable = words.clone().filter(|word| !word.is_empty()).count() == 1;
        let is_variable = matches!(usage, Usage::Variable | Usage::Fact);
        let of_type = |found: ResultType| match found {
            ResultType::Number if is_variable && !is_bare_variable => Some(&NUMBER),
            ResultType::Null if !is_bare_variable => Some(&NULL),
            ResultType::TextLikeData => Some(&TEXT_LIKE_DATA),
            ResultType::NoValue => Some(&NO_ELSE),
            ResultType::Range => Some(&RANGE),
            _ => None,
        };
        let has_omitted_item = usage == Usage::LoopItems && words.any(|word| word == "omit");
        let changes = self.types_of(text).into_iter().filter_map(of_type);
        changes.chain(has_omitted_item.then_some(&OMITTED_ITEM)).collect()
    }
}

impl Audit<'_> {
    fn add_change(&mut self, change: &Change, origin: &Origin) {
        let Some(newer) = self.comparison.as_ref().map(|comparison| comparison.newer) else {
            return;
        };
        let current = self.variables.inventory().loader().config().release();
        let first = current.newer().find(|release| (change.is_in)(*release));
        if let Some(first) = first.filter(|first| newer.has(*first) && !(change.is_in)(current)) {
            let note = format!("From {first}, {}.", change.note);
            self.add_finding(Verdict::Changes, change.kind, change.name, origin, note);
        }
    }

    pub(super) fn compare_use(&mut self, used: &Use, origin: &Origin) {
        let name = used.name.trim_start_matches("ansible.builtin.");
        let is_used = |change: &&Change| (change.kind, change.name) == (used.kind.name(), name);
        if let Some(change) = [&TEMPLATE_LOOKUP, &FIRST_FOUND, &SALT].into_iter().find(is_used) {
            self.add_change(change, origin);
        }
    }

    pub(super) fn compare_task(&mut self, task: &Task) {
        let mode = task.arguments.get("mode").map(Value::to_string).unwrap_or_default();
        let is_number_in_mode = |(key, value): (&Value, &Value)| {
            matches!(value, Value::Int(_)) && mode.contains(&format!(".{key}"))
        };
        let items = task.task_loop.iter().flat_map(|task_loop| task_loop.items.one_or_many());
        if items.filter_map(Value::as_map).flatten().any(is_number_in_mode) {
            self.add_change(&NUMBER_AS_MODE, &task.origin);
        }
    }

    /// Compares the texts that the scan has collected, the inventory's folders and the settings.
    pub(super) fn compare_rest(&mut self) {
        let Some(comparison) = &self.comparison else { return };
        let mut found = Vec::new();
        for (usage, text, origin) in &comparison.texts {
            let changes = match usage {
                Usage::Condition => comparison.change_of_condition(text).into_iter().collect(),
                _ => comparison.changes_of_value(*usage, text),
            };
            found.extend(changes.into_iter().map(|change| (change, origin.clone())));
        }
        let inventory = self.variables.inventory();
        let files = inventory.sources().iter().flat_map(|source| files_in(source));
        let ini_files = files.filter(|file| file.extension().is_some_and(|ending| ending == "ini"));
        found.extend(ini_files.map(|file| (&INI_FILE, start_of(&file))));
        let config = inventory.loader().config();
        let cache = config.text("defaults", "fact_caching", &[]);
        if cache.is_some_and(|plugin| plugin.ends_with("jsonfile")) {
            found.extend(config.file().map(|file| (&FACT_CACHE, start_of(file))));
        }
        found.iter().for_each(|(change, origin)| self.add_change(change, origin));
    }
}
