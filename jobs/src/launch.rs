//! The settings that one run of a job overrides, and the checks that the job allows them.

use std::fmt;

use anyhow::Result;
use muster_values::secrets::{MASK, is_secret_name, mask};
use muster_values::yaml::parse_yaml;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::file::Job;
use crate::secret_key::SecretKey;
use crate::survey::Kind;

/// What stands for a password wherever a launch is stored or shown, as in AWX.
const ENCRYPTED: &str = "$encrypted$";
/// A run gets its passwords through a pipe, which holds at least this much.
const MAX_PASSWORD_BYTES: usize = 16_000;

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
    /// The answers to questions for a password, which are only ever stored in `encrypted`.
    #[serde(skip)]
    pub passwords: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<String>,
}

pub enum LaunchError {
    /// The name of a request's field, and the reason why it is rejected.
    Field(String, String),
    /// The variable of each wrong answer, with the reason.
    Answers(Vec<(String, String)>),
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(_, reason) => f.write_str(reason),
            Self::Answers(wrong) => {
                let lines = wrong.iter().map(|(variable, reason)| format!("{variable}: {reason}"));
                f.write_str(&Vec::from_iter(lines).join(" "))
            }
        }
    }
}

impl Launch {
    /// Builds a launch from the fields of an AWX launch request.
    pub fn from_fields(job: &Job, fields: &Map<String, Value>) -> Result<Self, LaunchError> {
        let mut launch = Self::default();
        for (field, value) in fields {
            launch
                .set_field(job, field, value)
                .map_err(|reason| LaunchError::Field(field.clone(), reason))?;
        }
        launch.check_against(job).map(|()| launch)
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
            "extra_vars" => self.extra_vars = parse_variables(value, job)?,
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

    /// Checks the overrides and the answers, and fills in the survey's defaults. This is done again
    /// when the run starts, since the job may have changed.
    pub fn check_against(&mut self, job: &Job) -> Result<(), LaunchError> {
        self.check_allowed(job)?;
        let mut wrong = Vec::new();
        for question in &job.survey {
            let name = &question.variable;
            let password = self.passwords.shift_remove(name);
            let is_secret = password.is_some() || question.kind == Kind::Password;
            match question.accept(password.as_ref().or(self.extra_vars.get(name))) {
                Ok(Some(value)) if is_secret => {
                    self.passwords.insert(name.clone(), value);
                    self.extra_vars.insert(name.clone(), ENCRYPTED.into());
                }
                Ok(Some(value)) => drop(self.extra_vars.insert(name.clone(), value)),
                Ok(None) => drop(self.extra_vars.shift_remove(name)),
                Err(reason) => wrong.push((name.clone(), reason)),
            }
        }
        if json!(self.passwords).to_string().len() > MAX_PASSWORD_BYTES {
            let reason = format!("The passwords are over {MAX_PASSWORD_BYTES} bytes in all.");
            wrong.extend(self.passwords.keys().map(|name| (name.clone(), reason.clone())));
        }
        if wrong.is_empty() { Ok(()) } else { Err(LaunchError::Answers(wrong)) }
    }

    pub fn has_passwords(&self) -> bool {
        self.encrypted.is_some()
    }

    pub fn encrypt_passwords(&mut self, key: &SecretKey) -> Result<()> {
        let passwords = Some(&self.passwords).filter(|passwords| !passwords.is_empty());
        self.encrypted = passwords.map(|all| key.encrypt(&json!(all).to_string())).transpose()?;
        Ok(())
    }

    pub fn decrypt_passwords(&mut self, key: &SecretKey) -> Result<()> {
        if let Some(encrypted) = &self.encrypted {
            self.passwords = serde_json::from_str(&key.decrypt(encrypted)?)?;
        }
        Ok(())
    }

    fn check_allowed(&self, job: &Job) -> Result<(), LaunchError> {
        let overrides = [
            ("limit", self.limit.is_some() && !self.is_narrowed, job.ask.limit),
            ("job_tags", self.tags.is_some(), job.ask.tags),
            ("skip_tags", self.skip_tags.is_some(), job.ask.tags),
            ("verbosity", self.verbosity > 0, job.ask.verbosity),
        ];
        if let Some((field, ..)) =
            overrides.into_iter().find(|(_, is_set, is_allowed)| *is_set && !is_allowed)
        {
            return Err(LaunchError::Field(
                field.into(),
                format!("The job {} does not allow a launch to set {field}.", job.name),
            ));
        }
        let is_asked = |name: &String| {
            job.ask.extra_vars.contains(name) || job.survey.iter().any(|one| one.variable == *name)
        };
        match self.extra_vars.keys().find(|name| !is_asked(name)) {
            Some(name) => Err(LaunchError::Field(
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
                        let is_hidden = is_secret_name(key) && value != ENCRYPTED;
                        (key.clone(), if is_hidden { MASK.into() } else { masked(value) })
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
fn parse_variables(value: &Value, job: &Job) -> Result<Map<String, Value>, String> {
    let as_yaml = |text| {
        serde_json::to_value(parse_yaml(text, "extra_vars")?.value).map_err(anyhow::Error::from)
    };
    // A parser's message may quote the text.
    let has_password = job.survey.iter().any(|question| question.kind == Kind::Password);
    let explain = |error: anyhow::Error| match has_password {
        true => "It is neither JSON nor YAML.".to_owned(),
        false => format!("{error:#}"),
    };
    let parsed = match value {
        Value::String(text) => {
            serde_json::from_str(text).or_else(|_| as_yaml(text)).map_err(explain)?
        }
        other => other.clone(),
    };
    let unquoted = || "It is nested too deeply, or a key has more than letters, digits and _-./";
    check_shape(&parsed, 0)
        .map_err(|reason| if has_password { unquoted().into() } else { reason })?;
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
