//! The settings that one run of a job overrides, and the checks that the job allows them.

use muster_values::secrets::{MASK, is_secret_name, mask};
use muster_values::yaml::parse_yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::file::Job;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub limit: Option<String>,
    /// Whether the server itself set the limit: to the host that made a callback, or to the hosts
    /// that failed.
    pub is_narrowed: bool,
    pub extra_vars: Map<String, Value>,
    pub tags: Option<String>,
    pub skip_tags: Option<String>,
    pub verbosity: u8,
    pub check: bool,
}

/// The name of a request's field, and the reason why it is rejected.
pub struct LaunchError(pub String, pub String);

impl Launch {
    /// Builds a launch from the fields of an AWX launch request.
    pub fn from_fields(job: &Job, fields: &Map<String, Value>) -> Result<Self, LaunchError> {
        let mut launch = Self::default();
        for (field, value) in fields {
            launch
                .set_field(job, field, value)
                .map_err(|reason| LaunchError(field.clone(), reason))?;
        }
        launch.check_allowed(job).map(|()| launch)
    }

    fn set_field(&mut self, job: &Job, field: &str, value: &Value) -> Result<(), String> {
        let text = || {
            value
                .as_str()
                .filter(|text| !text.contains(char::is_control))
                .map(str::to_owned)
                .ok_or("It must be one line of text.")
        };
        let is_blank = value.is_null() || value == "";
        match field {
            "limit" if value == "" => {
                return Err(
                    "It is empty, as an unset variable would be. Leave it out for every host."
                        .into(),
                );
            }
            "limit" | "job_tags" | "skip_tags" | "extra_vars" | "verbosity" | "job_type"
            | "diff_mode" | "inventory"
                if is_blank => {}
            // In a limit, `@` introduces the name of a file on this machine.
            "limit" if text()?.contains('@') => return Err("It may not name a file.".into()),
            "limit" => self.limit = Some(text()?).filter(|limit| Some(limit) != job.limit.as_ref()),
            "job_tags" => self.tags = Some(text()?),
            "skip_tags" => self.skip_tags = Some(text()?),
            "extra_vars" => self.extra_vars = parse_variables(value)?,
            "verbosity" => {
                let level = value.to_string().trim_matches('"').parse::<u8>().ok();
                self.verbosity =
                    level.filter(|level| *level <= 5).ok_or("It must be from 0 to 5.")?;
            }
            "job_type" if value == "check" => self.check = true,
            "job_type" if value == "run" && !job.check => {}
            "job_type" => {
                return Err(
                    "It must be check, or run for a job that is not declared with check.".into()
                );
            }
            "diff_mode" if *value == job.shows_diffs() => {}
            _ => return Err("A launch cannot override this.".into()),
        }
        Ok(())
    }

    /// Checks that the job's `ask` allows each override. This is checked again when the run starts,
    /// since the job may have changed.
    pub fn check_allowed(&self, job: &Job) -> Result<(), LaunchError> {
        let overrides = [
            ("limit", self.limit.is_some() && !self.is_narrowed, job.ask.limit),
            ("job_tags", self.tags.is_some(), job.ask.tags),
            ("skip_tags", self.skip_tags.is_some(), job.ask.tags),
            ("verbosity", self.verbosity > 0, job.ask.verbosity),
        ];
        if let Some((field, ..)) =
            overrides.into_iter().find(|(_, is_set, is_allowed)| *is_set && !is_allowed)
        {
            return Err(LaunchError(
                field.into(),
                format!("The job {} does not allow a launch to set {field}.", job.name),
            ));
        }
        match self.extra_vars.keys().find(|name| !job.ask.extra_vars.contains(name)) {
            Some(name) => Err(LaunchError(
                "extra_vars".into(),
                format!("The job {} does not allow a launch to set the variable {name}.", job.name),
            )),
            None => Ok(()),
        }
    }

    /// Limits the run to these hosts. A trailing comma stops a name that contains a colon from
    /// being split.
    pub fn narrow_to(&mut self, hosts: &[String]) {
        let limit = hosts.join(",");
        self.limit = Some(if limit.contains([':', ' ']) { limit + "," } else { limit });
        self.is_narrowed = true;
    }

    /// The launch for the follow-up job `next`. It inherits the limit where it can, because a run
    /// on a few hosts must not start a run on all of them.
    pub fn for_follow_up(&self, job: &Job, next: &Job) -> Self {
        let inherits_limit = next.limit.is_none()
            && !next.command.takes_no_limit()
            && next.inventory_keys() == job.inventory_keys();
        Self {
            limit: self.limit.clone().filter(|_| inherits_limit),
            is_narrowed: true,
            check: next.check,
            ..Self::default()
        }
    }

    /// The extra variables as JSON text for display. A value is masked if its name or its text
    /// looks like a secret.
    pub fn masked_variables(&self) -> String {
        fn masked(value: &Value) -> Value {
            match value {
                Value::String(text) => {
                    let mut text = text.clone();
                    mask(&mut text, []);
                    text.into()
                }
                Value::Array(items) => items.iter().map(masked).collect(),
                Value::Object(entries) => entries
                    .iter()
                    .map(|(key, value)| {
                        (key.clone(), if is_secret_name(key) { MASK.into() } else { masked(value) })
                    })
                    .collect(),
                other => other.clone(),
            }
        }
        masked(&Value::Object(self.extra_vars.clone())).to_string()
    }

    /// The extra variables with every string marked `__ansible_unsafe`, so that none is rendered as
    /// a template.
    pub fn variables_as_data(&self) -> Value {
        fn mark_unsafe(value: &Value) -> Value {
            match value {
                Value::String(text) => json!({ "__ansible_unsafe": text }),
                Value::Array(items) => items.iter().map(mark_unsafe).collect(),
                Value::Object(entries) => {
                    entries.iter().map(|(key, value)| (key.clone(), mark_unsafe(value))).collect()
                }
                other => other.clone(),
            }
        }
        mark_unsafe(&Value::Object(self.extra_vars.clone()))
    }
}

/// Accepts a map, or a string that holds a map as JSON or YAML.
fn parse_variables(value: &Value) -> Result<Map<String, Value>, String> {
    let as_yaml = |text| {
        serde_json::to_value(parse_yaml(text, "extra_vars")?.value).map_err(anyhow::Error::from)
    };
    let parsed = match value {
        Value::String(text) => serde_json::from_str(text)
            .or_else(|_| as_yaml(text))
            .map_err(|error| format!("{error:#}"))?,
        other => other.clone(),
    };
    check_shape(&parsed, 0)?;
    match parsed {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Map::new()),
        _ => Err("It must be a map of variables, as JSON or YAML.".into()),
    }
}

/// Limits the nesting, and the characters in keys. A key cannot be marked unsafe, so it must not be
/// able to act as an expression.
fn check_shape(value: &Value, depth: usize) -> Result<(), String> {
    match value {
        _ if depth > 32 => Err("It is nested too deeply.".into()),
        Value::Array(items) => items.iter().try_for_each(|item| check_shape(item, depth + 1)),
        Value::Object(entries) => entries.iter().try_for_each(|(key, value)| {
            let has_safe_characters =
                key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
            if key.starts_with("__") || !has_safe_characters {
                return Err(format!(
                    "The key {key} is not allowed: a key has only letters, digits and _-./ in it."
                ));
            }
            check_shape(value, depth + 1)
        }),
        _ => Ok(()),
    }
}
