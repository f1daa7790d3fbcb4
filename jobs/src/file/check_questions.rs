//! Checks a job's survey, and the variables that its launch may set.

use std::collections::HashSet;
use std::fmt::Display;

use muster_values::did_you_mean;
use muster_values::text::is_identifier;

use super::Job;
use super::mistake::{Checked, Mistake, require};
use crate::survey::{Kind, Question};

/// A launch may not set variables with these prefixes, nor those in `RESERVED_VARIABLES`. They
/// decide how hosts are reached, and `ansible_*` can run commands on this machine.
const RESERVED_PREFIXES: [&str; 3] = ["ansible_", "muster_", "__"];
const RESERVED_VARIABLES: [&str; 9] = [
    "inventory_hostname",
    "inventory_dir",
    "playbook_dir",
    "role_path",
    "hostvars",
    "groups",
    "ip",
    "access_ip",
    "omit",
];

impl Job {
    pub(super) fn check_questions(&self) -> Checked {
        for (index, variable) in self.ask.extra_vars.iter().enumerate() {
            check_variable(variable, format!("ask.extra_vars.{index}"))?;
        }
        let mut seen: HashSet<_> = self.ask.extra_vars.iter().collect();
        for (index, question) in self.survey.iter().enumerate() {
            let place = format!("survey.{index}");
            let variable = &question.variable;
            check_variable(variable, format!("{place}.variable"))?;
            require!(seen.insert(variable), &place, "it asks for {variable} twice");
            check_question(question).map_err(|Mistake { path, message }| {
                Mistake::at(format!("{place}.{path}"), format_args!("{variable}: {message}"))
            })?;
            require!(
                self.schedule.is_none() || !question.needs_answer(),
                &place,
                "nobody answers for a schedule, so {variable} needs a default, or required: false"
            );
        }
        Ok(())
    }
}

fn check_variable(variable: &str, path: impl Display) -> Checked {
    require!(is_identifier(variable), path, "'{variable}' is not a variable's name");
    let is_reserved = RESERVED_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
        || RESERVED_VARIABLES.contains(&variable);
    require!(
        !is_reserved,
        path,
        "a launch may never set {variable}, which could change how hosts are reached"
    );
    Ok(())
}

fn check_question(question: &Question) -> Checked {
    require!(
        question.choices.is_empty() != question.kind.has_choices(),
        "choices",
        "a question has choices if its type is choice or multiselect, and only then"
    );
    let [min, max] = [&question.min, &question.max].map(|bound| bound.as_ref()?.as_f64());
    require!(min.zip(max).is_none_or(|(min, max)| min <= max), "min", "min is above max");
    let Some(default) = &question.default else { return Ok(()) };
    require!(
        question.kind != Kind::Password,
        "default",
        "a password has no default; make it optional, and keep the usual one in a vault"
    );
    question.accept(None).map(drop).map_err(|reason| {
        let advice = did_you_mean(default.as_str().unwrap_or_default(), &question.choices);
        let reason = reason.trim_end_matches('.').replacen("It", "it", 1);
        Mistake::at("default", format_args!("its default is no valid answer: {reason}{advice}"))
    })
}
