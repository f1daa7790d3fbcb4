//! A task's result, laid out as Ansible's callbacks print it.

pub mod json;
mod yaml;

use anyhow::Result;
use muster_events::PlayResult;
use muster_inventory::{Config, Release};
use serde_json::{Map, Value, json};

use self::yaml::Layout;
use super::{diagnostics, printable};

const DEFAULT_INDENT: usize = 4;
const DEFAULT_YAML_WIDTH: usize = 80;
/// With a wider indentation, a deep result would take more memory than it is worth.
const MAX_INDENT: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
    /// That of the callback `community.general.yaml`.
    CommunityYaml,
}

#[derive(Clone, Copy)]
pub struct ResultFormat {
    pub syntax: Syntax,
    /// `pretty_results`
    pretty: Option<bool>,
    indent: usize,
    yaml_width: usize,
    is_very_verbose: bool,
}

impl ResultFormat {
    /// The format of the callbacks that have no options for it.
    pub fn json(verbosity: u8) -> Self {
        Self {
            syntax: Syntax::Json,
            pretty: None,
            indent: DEFAULT_INDENT,
            yaml_width: DEFAULT_YAML_WIDTH,
            is_very_verbose: verbosity > 2,
        }
    }

    pub fn configured(config: &Config, verbosity: u8) -> Result<Self> {
        let mut format = Self::json(verbosity);
        let syntax = |text: &str| match text {
            "json" => Some(Syntax::Json),
            "yaml" => Some(Syntax::Yaml),
            _ => None,
        };
        let env = ["ANSIBLE_CALLBACK_RESULT_FORMAT"];
        let chosen =
            config.parsed("defaults", "callback_result_format", &env, "json or yaml", syntax)?;
        format.syntax = chosen.unwrap_or(format.syntax);
        format.pretty = config.flag(
            "defaults",
            "callback_format_pretty",
            &["ANSIBLE_CALLBACK_FORMAT_PRETTY"],
        )?;
        if config.release().has_result_indentation() {
            let env = ["ANSIBLE_CALLBACK_RESULT_INDENTATION"];
            let indent = config.number("defaults", "callback_result_indentation", &env)?;
            format.indent = indent.map_or(format.indent, |indent| indent.min(MAX_INDENT) as usize);
        }
        if config.release().has_yaml_line_width() {
            format.yaml_width = configured_yaml_width(config)?.unwrap_or(format.yaml_width);
        }
        Ok(format)
    }

    /// `indent` is the callback's own wish. A result that `is_shown`, such as `debug`'s, is always
    /// indented.
    pub fn dump(&self, result: Value, indent: Option<usize>, is_shown: bool) -> String {
        let is_pretty = self.pretty.unwrap_or(self.syntax != Syntax::Json);
        let indent = match indent {
            _ if self.pretty == Some(false) => None,
            None | Some(0) if is_shown || is_pretty || self.is_very_verbose => Some(self.indent),
            wish => wish,
        };
        match self.syntax {
            Syntax::Json => json::for_people(result, indent),
            Syntax::Yaml => {
                let step = indent.filter(|indent| (2..10).contains(indent)).unwrap_or(2);
                let margin = indent.filter(|indent| *indent > 0).unwrap_or(DEFAULT_INDENT);
                let layout = Layout { step, width: self.yaml_width, is_lossy: is_pretty };
                printable(&format!("\n{}", yaml::indented(&layout.document(result), margin)))
            }
            Syntax::CommunityYaml => community_yaml(result),
        }
    }
}

fn configured_yaml_width(config: &Config) -> Result<Option<usize>> {
    let width = |text: &str| match text {
        "default" => Some(DEFAULT_YAML_WIDTH),
        "no-break" => Some(usize::MAX),
        "terminal-width" => Some(diagnostics::columns()),
        _ => None,
    };
    config.parsed(
        "defaults",
        "callback_result_yaml_line_width",
        &["ANSIBLE_CALLBACK_YAML_LINE_WIDTH"],
        "default, no-break or terminal-width",
        width,
    )
}

/// `changed` goes on the first line, and the rest below it as YAML.
fn community_yaml(mut result: Value) -> String {
    let changed = result.as_object_mut().and_then(|values| values.shift_remove("changed"));
    let mut text = changed.map(|changed| format!("changed={changed} ")).unwrap_or_default();
    if result.as_object().is_some_and(|values| !values.is_empty()) {
        let document = Layout { step: 2, width: 1000, is_lossy: true }.document(result);
        text += &format!("\n{document}").replace('\n', "\n  ");
    }
    printable(text.trim_end())
}

/// Whether the task's module is the built-in one called `name`.
pub fn is_builtin(module: &str, name: &str) -> bool {
    ["", "ansible.builtin.", "ansible.legacy."]
        .iter()
        .any(|collection| module.strip_prefix(collection) == Some(name))
}

/// Whether the result is printed without `-v`, as a failed assertion's is too.
pub fn is_shown(play: &PlayResult) -> bool {
    play.show || is_builtin(&play.module, "assert") && play.result["evaluated_to"] == false
}

/// A task's result as every callback gets it, without the fields that its status conveys.
pub fn whole_result(play: &PlayResult) -> Map<String, Value> {
    let mut values = play.result.as_object().cloned().unwrap_or_default();
    remove_status(&mut values);
    if play.looped && diagnostics::holds(Release::omits_status_of_items) {
        let items = values.get_mut("results").and_then(Value::as_array_mut).into_iter().flatten();
        items.filter_map(Value::as_object_mut).for_each(remove_status);
    }
    if let Some(name) = &play.included {
        values.extend(include_result(&play.module, name).as_object().cloned().unwrap_or_default());
    }
    values
}

fn remove_status(values: &mut Map<String, Value>) {
    values.retain(|key, _| !["failed", "skipped", "ansible_parsed"].contains(&key.as_str()));
}

fn include_result(module: &str, name: &str) -> Value {
    if diagnostics::holds(Release::has_bare_include_results) {
        json!({ "changed": false })
    } else if is_builtin(module, "include_role") {
        json!({ "changed": false, "include_args": { "name": name } })
    } else {
        json!({ "changed": false, "include": name, "include_args": {} })
    }
}

/// Reduces the result of `debug` to what the task was meant to show.
pub fn tidy_result(play: &PlayResult) -> Map<String, Value> {
    let mut values = whole_result(play);
    if is_builtin(&play.module, "debug") {
        let has_message = values.contains_key("msg");
        values.retain(|key, _| match has_message {
            true => key == "msg",
            false => !["changed", "skip_reason"].contains(&key.as_str()),
        });
    }
    values
}

/// The result that the default callback prints. A loop's items have had lines of their own.
pub fn displayed_result(play: &PlayResult) -> Value {
    let mut values = tidy_result(play);
    let is_empty_loop = play.result["skipped"] == true && play.result["results"] == json!([]);
    if play.looped || is_empty_loop {
        values.shift_remove("results");
    }
    values.into()
}
