//! Parameters declared as words, and read by name, for the modules that have no struct yet.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{Map, Value};

use crate::arguments::Field;
use crate::parameters::{Kind, Parameter};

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

    /// The argument's text, or an empty string if it was not given.
    pub(crate) fn text_or_empty(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    /// The argument's text, or `None` if it was not given or is empty.
    pub(crate) fn non_empty(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|text| !text.is_empty())
    }

    pub(crate) fn required(&self, name: &str) -> Result<&str> {
        self.text(name).with_context(|| format!("missing required arguments: {name}"))
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.optional_flag(name) == Some(true)
    }

    /// A boolean whose absence means "leave it as it is".
    pub(crate) fn optional_flag(&self, name: &str) -> Option<bool> {
        self.value(name).map(Value::is_true)
    }

    pub(crate) fn number(&self, name: &str) -> Option<i64> {
        self.value(name)?.as_int()
    }

    pub(crate) fn seconds(&self, name: &str) -> std::time::Duration {
        const CENTURY_IN_SECONDS: f64 = 3.2e9;
        let seconds = self.value(name).and_then(Value::as_float).unwrap_or(0.0);
        std::time::Duration::try_from_secs_f64(seconds.min(CENTURY_IN_SECONDS)).unwrap_or_default()
    }

    pub(crate) fn list(&self, name: &str) -> Vec<String> {
        self.value(name)
            .map_or(&[][..], Value::one_or_many)
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// Whether `state` is anything but `absent`.
    pub(crate) fn wants_present(&self) -> bool {
        self.text_or_empty("state") != "absent"
    }

    pub(crate) fn regex(&self, name: &str) -> Result<Option<Regex>> {
        self.text(name)
            .map(|pattern| regex::compile(pattern, Flags::default()).context(name.to_owned()))
            .transpose()
    }

    /// A list argument whose items go on a command line. Fails if an item starts with a dash,
    /// because the program would take it for an option.
    pub(crate) fn operands(&self, name: &str) -> Result<Vec<String>> {
        let items = self.list(name);
        ensure!(
            !items.iter().any(|item| item.trim_start().starts_with('-')),
            "{name} must not start with a dash"
        );
        Ok(items)
    }

    pub(crate) fn operand(&self, name: &str) -> Result<&str> {
        self.operands(name)?;
        self.required(name)
    }

    /// Refuses a value that would add lines of its own to a file.
    pub(crate) fn require_single_line(&self, names: &[&str]) -> Result<()> {
        let multiline = names.iter().find(|name| {
            self.text_or_empty(name).trim_end_matches(['\n', '\r']).contains(['\n', '\r'])
        });
        multiline.map_or(Ok(()), |name| anyhow::bail!("{name} must not hold a line break"))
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

pub(crate) const FILE_PARAMETERS: &str =
    "mode:raw owner group attributes|attr seuser serole setype selevel unsafe_writes:bool";

/// The table of parameters for a declaration in words.
pub(crate) fn table(words: &'static str) -> &'static [Parameter] {
    type Tables = HashMap<&'static str, &'static [Parameter]>;
    static TABLES: LazyLock<parking_lot::Mutex<Tables>> = LazyLock::new(Default::default);
    TABLES.lock().entry(words).or_insert_with(|| parse_all(words))
}

pub(crate) fn parse_all(words: &'static str) -> &'static [Parameter] {
    words.split_whitespace().map(parse).collect::<Vec<_>>().leak()
}

fn parse(word: &'static str) -> Parameter {
    let (word, default_word) =
        word.split_once('=').map_or((word, None), |(word, default)| (word, Some(default)));
    let bare = word.trim_end_matches('!');
    let (names, kind) = bare.split_once(':').unwrap_or((bare, ""));
    let names: &[&str] = names.split('|').collect::<Vec<_>>().leak();
    let kind = match kind {
        _ if word == "+files" => Kind::Group(parse_all(FILE_PARAMETERS)),
        _ if word == "*" => Kind::Others,
        "" => Kind::Text,
        "secret" => Kind::Secret,
        "path" => Kind::Path,
        "paths" => Kind::Paths,
        "bool" => Kind::Bool,
        "int" => Kind::Integer,
        "float" => Kind::Float,
        "list" => Kind::List,
        "items" => Kind::Items,
        "dict" => Kind::Dictionary,
        "raw" => Kind::Raw,
        choices => Kind::Choice(choices.split(',').collect::<Vec<_>>().leak()),
    };
    let mut parameter = Parameter::of_field::<String>(names[0]).with_aliases(&names[1..]);
    parameter.kind = kind;
    parameter.is_required = word.ends_with('!');
    parameter.default_word = default_word;
    parameter
}

impl crate::files::Attributes {
    pub fn from_call(call: &crate::Call<'_>) -> Result<Self> {
        Self::from_args(&call.attribute_args())
    }
}

impl crate::files::FileWriter {
    pub fn from_call(call: &crate::Call<'_>) -> Result<Self> {
        Self::from_args(&call.attribute_args(), call.flag("backup"), call.text("validate"))
    }
}

impl Arguments {
    fn attribute_args(&self) -> crate::files::AttributeArgs {
        Field::read(
            &crate::arguments::Arguments { declared: self.0.clone(), others: Map::new() },
            "",
        )
    }

    pub(crate) fn http_options(&self) -> crate::network::HttpOptions<'static> {
        crate::network::HttpOptions::with_validate_certs(self.optional_flag("validate_certs"))
    }
}
