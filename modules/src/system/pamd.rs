//! `pamd`.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::map;

use crate::arguments::{HostPath, TextField, arguments, choices, require_single_line};
use crate::catalogue::{Spec, module};
use crate::files::{FileWriter, join};
use crate::{Call, Reply};

pub const PAMD: Spec = module!("pamd", PamdArgs, pamd).in_collection("community.general");

/// Ansible's module keeps this comment, with the time, as a file's second line.
const MARK: &str = "# Updated by Ansible";
const KINDS: [&str; 4] = ["account", "auth", "password", "session"];
const SIMPLE_CONTROLS: &str = "required requisite sufficient optional include substack definitive";
/// What a module may return, and what a control in brackets may do then, as pam.conf(5) lists them.
const RETURN_VALUES: &str = "success open_err symbol_err service_err system_err buf_err \
    perm_denied auth_err cred_insufficient authinfo_unavail user_unknown maxtries \
    new_authtok_reqd acct_expired session_err cred_unavail cred_expired cred_err no_module_data \
    conv_err authtok_err authtok_recover_err authtok_lock_busy authtok_disable_aging try_again \
    ignore abort authtok_expired module_unknown bad_item conv_again incomplete default";
const ACTIONS: &str = "ignore bad die ok done reset";

arguments! {
    struct PamdArgs {
        name: String,
        r#type: String,
        control: String,
        module_path: String,
        new_type: Option<String>,
        new_control: Option<String>,
        new_module_path: Option<String>,
        module_arguments: Option<Vec<String>>,
        state: State = State::Updated,
        path: HostPath = "/etc/pam.d",
        backup: bool,
    }
}

choices! {
    enum State {
        Absent = "absent",
        After = "after",
        ArgumentsAbsent = "args_absent",
        ArgumentsPresent = "args_present",
        Before = "before",
        Updated = "updated",
    }
}

#[derive(Clone, PartialEq)]
struct Rule {
    kind: String,
    control: String,
    module: String,
    arguments: Vec<String>,
}

#[derive(Clone)]
enum Line {
    Rule(Rule),
    Include(String),
    /// A comment, or an empty line.
    Remark(String),
}

/// Splits at white space, except inside brackets.
fn words_of(mut text: &str) -> Vec<String> {
    let mut words = Vec::new();
    loop {
        text = text.trim_start();
        let bracket_end = text.find(']').filter(|_| text.starts_with('[')).map(|end| end + 1);
        let end = bracket_end.or_else(|| text.find(char::is_whitespace)).unwrap_or(text.len());
        if end == 0 {
            return words;
        }
        words.push(text[..end].to_owned());
        text = &text[end..];
    }
}

fn normal_control(control: &str) -> String {
    control.replace(" = ", "=")
}

fn is_kind(word: &str) -> bool {
    KINDS.contains(&word.strip_prefix('-').unwrap_or(word))
}

impl Line {
    fn parse(line: &str) -> Option<Self> {
        let start = line.trim_start();
        if start.is_empty() || start.starts_with('#') {
            return Some(Self::Remark(line.into()));
        }
        if start.starts_with("@include") {
            return Some(Self::Include(line.into()));
        }
        let mut words = words_of(line).into_iter();
        let kind = words.next().filter(|word| is_kind(word))?;
        let control = normal_control(&words.next()?);
        Some(Self::Rule(Rule { kind, control, module: words.next()?, arguments: words.collect() }))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Include(text) | Self::Remark(text) => f.write_str(text),
            Self::Rule(rule) => {
                write!(f, "{:11}{} {}", rule.kind, rule.control, rule.module)?;
                rule.arguments.iter().try_for_each(|argument| write!(f, " {argument}"))
            }
        }
    }
}

impl Rule {
    fn key(&self) -> [&str; 3] {
        [&self.kind, &self.control, &self.module]
    }

    /// A rule that PAM cannot read may lock everybody out.
    fn check(&self) -> Result<()> {
        let is_in = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
        let is_pair = |pair: &str| {
            pair.split_once('=').is_some_and(|(value, action)| {
                is_in(RETURN_VALUES, value)
                    && (is_in(ACTIONS, action) || action.parse::<u32>().is_ok())
            })
        };
        let is_valid = match self.control.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(pairs) => pairs.split_whitespace().all(is_pair),
            None => is_in(SIMPLE_CONTROLS, &self.control),
        };
        ensure!(is_valid, "the control {} is not valid", self.control);
        ensure!(is_kind(&self.kind), "the type {} is not valid", self.kind);
        Ok(())
    }

    /// This rule with what the task's `new_` parameters give.
    fn updated(&self, args: &PamdArgs) -> Self {
        Self {
            kind: args.new_type.non_empty().unwrap_or(&self.kind).into(),
            control: normal_control(args.new_control.non_empty().unwrap_or(&self.control)),
            module: args.new_module_path.non_empty().unwrap_or(&self.module).into(),
            arguments: given_arguments(args).unwrap_or_else(|| self.arguments.clone()),
        }
    }

    /// An argument with a value replaces the one with the same name.
    fn with_arguments(&self, added: &[String]) -> Self {
        let name = |argument: &str| argument.split_inclusive('=').next().map(String::from);
        let mut rule = self.clone();
        for argument in added {
            match rule.arguments.iter_mut().rfind(|old| name(old) == name(argument)) {
                Some(old) => old.clone_from(argument),
                None => rule.arguments.push(argument.clone()),
            }
        }
        rule
    }
}

fn given_arguments(args: &PamdArgs) -> Option<Vec<String>> {
    Some(args.module_arguments.as_ref()?.iter().flat_map(|text| words_of(text)).collect())
}

/// What becomes of the matching `rule`, which stands between the lines `before` and `after`.
fn replacement(rule: &Rule, before: &[Line], after: &[Line], args: &PamdArgs) -> Vec<Rule> {
    let given = given_arguments(args).unwrap_or_default();
    let inserted = Rule { arguments: given.clone(), ..rule.updated(args) };
    let is_significant = |line: &&Line| !matches!(line, Line::Remark(_));
    let is_inserted = |line: Option<&Line>| matches!(line, Some(Line::Rule(other)) if other.key() == inserted.key());
    match args.state {
        State::Absent => Vec::new(),
        State::Updated => vec![rule.updated(args)],
        State::ArgumentsPresent => vec![rule.with_arguments(&given)],
        State::ArgumentsAbsent => {
            let kept = rule.arguments.iter().filter(|argument| !given.contains(argument));
            vec![Rule { arguments: kept.cloned().collect(), ..rule.clone() }]
        }
        State::Before if !is_inserted(before.iter().rfind(is_significant)) => {
            vec![inserted, rule.clone()]
        }
        State::After if !is_inserted(after.iter().find(is_significant)) => {
            vec![rule.clone(), inserted]
        }
        State::Before | State::After => vec![rule.clone()],
    }
}

fn check_arguments(args: &PamdArgs) -> Result<()> {
    require_single_line!(args.new_type, args.new_control, args.new_module_path)?;
    ensure!(is_kind(&args.r#type), "the type must be one of {}", KINDS.join(", "));
    let new_parts = [&args.new_type, &args.new_control, &args.new_module_path];
    let has_brackets = given_arguments(args).into_iter().flatten().any(|it| it.starts_with('['));
    match args.state {
        State::Before | State::After if new_parts.contains(&&None) => {
            bail!("state {} needs new_type, new_control and new_module_path", args.state)
        }
        State::ArgumentsAbsent | State::ArgumentsPresent if args.module_arguments.is_none() => {
            bail!("state {} needs module_arguments", args.state)
        }
        State::ArgumentsPresent if has_brackets => {
            bail!("an argument in brackets needs state updated")
        }
        _ => Ok(()),
    }
}

async fn pamd(call: &Call<'_>, args: &PamdArgs) -> Result<Reply> {
    check_arguments(args)?;
    let path =
        if args.name.starts_with('/') { args.name.clone() } else { join(&args.path, &args.name) };
    let file = call.open(&path).await?;
    let text = file.content.as_deref().with_context(|| format!("there is no PAM file {path}"))?;
    let parse = |(line, number): (&str, usize)| {
        Line::parse(line).with_context(|| format!("{path}:{number} is not a PAM rule on one line"))
    };
    let old: Vec<_> = text.lines().zip(1..).map(parse).collect::<Result<_>>()?;
    let wanted = [args.r#type.as_str(), &args.control, &args.module_path];
    let mut lines = Vec::new();
    let mut count = 0_i64;
    for (index, line) in old.iter().enumerate() {
        match line {
            Line::Rule(rule) if rule.key() == wanted => {
                let rules = replacement(rule, &lines, &old[index + 1..], args);
                rules.iter().try_for_each(Rule::check)?;
                count += i64::from(rules != std::slice::from_ref(rule));
                lines.extend(rules.into_iter().map(Line::Rule));
            }
            other => lines.push(other.clone()),
        }
    }
    let mut reply =
        Reply::new(false).with_all(map! { "change_count" => count, "backupdest" => "" });
    if count > 0 {
        let writer = FileWriter::with_backup(args.backup);
        let saved = file.save(call, &with_mark(&lines), &writer).await?;
        saved.values.get("backup_file").into_iter().for_each(|name| reply.set("backupdest", name));
        reply.merge_changes(saved);
    }
    Ok(reply)
}

fn with_mark(lines: &[Line]) -> String {
    let mut lines: Vec<_> = lines.iter().map(Line::to_string).collect();
    if lines.len() < 2 {
        lines.insert(0, String::new());
    }
    if lines.get(1).is_some_and(|second| second.starts_with(MARK)) {
        lines.remove(1);
    }
    lines.insert(1, format!("{MARK} - {}", jiff::Zoned::now().strftime("%Y-%m-%dT%H:%M:%S%.6f")));
    lines.join("\n") + "\n"
}

#[cfg(fuzzing)]
pub(super) fn fuzz(line: &str) {
    std::hint::black_box(Line::parse(line).map(|line| with_mark(&[line])));
}
