//! Checks of arguments whose errors name the parameter. The macros take fields, such as
//! `args.name`, so the compiler checks the name that a message has.

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags, Regex};

/// A text argument and the name of its parameter.
#[derive(Clone, Copy)]
pub(crate) struct NamedText<'a> {
    pub name: &'static str,
    pub text: Option<&'a str>,
}

/// Makes a [`NamedText`] of a field.
macro_rules! named {
    ($args:ident.$field:ident) => {
        $crate::arguments::NamedText {
            name: const { $crate::parameters::parameter_name(stringify!($field)) },
            text: $crate::arguments::TextField::text(&$args.$field),
        }
    };
}
pub(crate) use named;

impl<'a> NamedText<'a> {
    pub fn required(self) -> Result<&'a str> {
        self.text.with_context(|| format!("missing required arguments: {}", self.name))
    }

    /// The text of a required argument that goes on a command line.
    pub fn operand(self) -> Result<&'a str> {
        self.optional_operand()?;
        self.required()
    }

    pub fn optional_operand(self) -> Result<Option<&'a str>> {
        ensure_no_dash(self.name, self.text.as_slice())?;
        Ok(self.text)
    }

    pub fn regex(self) -> Result<Option<Regex>> {
        let compile = |pattern| regex::compile(pattern, Flags::default()).context(self.name);
        self.text.map(compile).transpose()
    }

    pub fn ensure_single_line(self) -> Result<()> {
        let line = self.text.unwrap_or_default().trim_end_matches(['\n', '\r']);
        ensure!(!line.contains(['\n', '\r']), "{} must not hold a line break", self.name);
        Ok(())
    }
}

/// Fails if an item of the parameter `name` starts with a dash, because a program would take it for
/// an option.
pub(crate) fn ensure_no_dash(name: &str, items: &[impl AsRef<str>]) -> Result<()> {
    let is_option = items.iter().any(|item| item.as_ref().trim_start().starts_with('-'));
    ensure!(!is_option, "{name} must not start with a dash");
    Ok(())
}

/// Refuses a value that would add lines of its own to a file.
macro_rules! require_single_line {
    ($($args:ident.$field:ident),+ $(,)?) => {
        [$($crate::arguments::named!($args.$field)),+]
            .into_iter()
            .try_for_each($crate::arguments::NamedText::ensure_single_line)
    };
}
pub(crate) use require_single_line;

/// Makes an array that has the name and the value of each field.
macro_rules! with_names {
    ($($args:ident.$field:ident),+ $(,)?) => {
        [$((const { $crate::parameters::parameter_name(stringify!($field)) }, $args.$field)),+]
    };
}
pub(crate) use with_names;

/// Fails if more than one of these optional fields is given.
macro_rules! at_most_one_of {
    ($($args:ident.$field:ident),+ $(,)?) => {
        $crate::arguments::ensure_exclusive(
            const { &[$($crate::parameters::parameter_name(stringify!($field))),+] },
            &[$($args.$field.is_some()),+],
        )
    };
}
pub(crate) use at_most_one_of;

pub(crate) fn ensure_exclusive(names: &[&str], are_given: &[bool]) -> Result<()> {
    let count = are_given.iter().filter(|is_given| **is_given).count();
    ensure!(count < 2, "parameters are mutually exclusive: {}", names.join("|"));
    Ok(())
}

/// Fails if none of these optional fields is given.
macro_rules! at_least_one_of {
    ($($args:ident.$field:ident),+ $(,)?) => {
        $crate::arguments::ensure_any_given(
            const { &[$($crate::parameters::parameter_name(stringify!($field))),+] },
            &[$($args.$field.is_some()),+],
        )
    };
}
pub(crate) use at_least_one_of;

pub(crate) fn ensure_any_given(names: &[&str], are_given: &[bool]) -> Result<()> {
    ensure!(are_given.contains(&true), "one of the following is required: {}", names.join(", "));
    Ok(())
}
