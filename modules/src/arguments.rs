//! A task's arguments, once its module has accepted them.

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{Map, Value};

pub struct Arguments(pub(crate) Map);

impl Arguments {
    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.value(name)?.as_str()
    }

    /// Empty if it is absent.
    pub(crate) fn word(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    /// Unless it is absent or empty.
    pub(crate) fn filled(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|text| !text.is_empty())
    }

    pub(crate) fn required(&self, name: &str) -> Result<&str> {
        self.text(name).with_context(|| format!("missing required arguments: {name}"))
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.choice(name) == Some(true)
    }

    /// A boolean whose absence means "leave it as it is".
    pub(crate) fn choice(&self, name: &str) -> Option<bool> {
        self.value(name).map(Value::is_true)
    }

    pub(crate) fn number(&self, name: &str) -> Option<i64> {
        self.value(name)?.as_int()
    }

    pub(crate) fn seconds(&self, name: &str) -> std::time::Duration {
        const A_CENTURY: f64 = 3.2e9;
        let seconds = self.value(name).and_then(Value::as_float).unwrap_or(0.0);
        std::time::Duration::try_from_secs_f64(seconds.min(A_CENTURY)).unwrap_or_default()
    }

    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        self.value(name)
            .map_or(&[][..], Value::one_or_many)
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// Whether `state` is anything but `absent`.
    pub(crate) fn is_wanted(&self) -> bool {
        self.word("state") != "absent"
    }

    pub(crate) fn regex(&self, name: &str) -> Result<Option<Regex>> {
        self.text(name)
            .map(|pattern| regex::compile(pattern, Flags::default()).context(name.to_owned()))
            .transpose()
    }

    /// Words that go on a command line, where they must not pass for options.
    pub(crate) fn operands(&self, name: &str) -> Result<Vec<String>> {
        let words = self.list(name);
        ensure!(
            !words.iter().any(|word| word.trim_start().starts_with('-')),
            "{name} must not start with a dash"
        );
        Ok(words)
    }

    pub(crate) fn operand(&self, name: &str) -> Result<&str> {
        self.operands(name)?;
        self.required(name)
    }

    /// Refuses a value that would add lines of its own to a file.
    pub(crate) fn single_lines(&self, names: &[&str]) -> Result<()> {
        let broken = names
            .iter()
            .find(|name| self.word(name).trim_end_matches(['\n', '\r']).contains(['\n', '\r']));
        broken.map_or(Ok(()), |name| anyhow::bail!("{name} must not hold a line break"))
    }

    pub(crate) fn at_most_one_of(&self, names: &[&str]) -> Result<()> {
        let given = names.iter().filter(|name| self.has(name));
        ensure!(given.count() < 2, "parameters are mutually exclusive: {}", names.join("|"));
        Ok(())
    }

    pub(crate) fn at_least_one_of(&self, names: &[&str]) -> Result<()> {
        ensure!(
            names.iter().any(|name| self.has(name)),
            "one of the following is required: {}",
            names.join(", ")
        );
        Ok(())
    }
}
