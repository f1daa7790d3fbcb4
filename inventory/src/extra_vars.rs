//! Parses the arguments of `-e`: `key=value` words, inline JSON or YAML, and `@file`.

use anyhow::{Result, bail};
use muster_values::paths::expand_path;
use muster_values::{KeyValues, Map, Value};

use crate::error::{ParseError, UsageError};
use crate::loader::{Loader, Source};

impl Loader {
    /// Combines the arguments of `-e`; later ones win.
    pub fn extra_vars(&self, arguments: &[String]) -> Result<Map> {
        let mut all = Map::new();
        for argument in arguments.iter().filter(|argument| !argument.is_empty()) {
            for (name, value) in self.extra_argument(argument)? {
                self.settings.hash_behaviour.apply(all.entry(name).or_insert(Value::Null), &value);
            }
        }
        Ok(all)
    }

    fn extra_argument(&self, argument: &str) -> Result<Map> {
        let (text, source) = if let Some(path) = argument.strip_prefix('@') {
            self.read(&expand_path(path))?
        } else if argument.starts_with(['{', '[']) {
            (argument.to_owned(), Source::named("-e"))
        } else if argument.starts_with(['/', '.']) {
            bail!(UsageError(format!("-e takes a file as @{argument}")));
        } else {
            return self.key_values(argument);
        };
        match self.parse_yaml(&text, &source).map_err(ParseError::wrap)?.value {
            Value::Map(map) => Ok(Map::clone(&map)),
            other => bail!(UsageError(format!(
                "{}: extra variables must be a dictionary, not {}",
                source.name,
                other.kind()
            ))),
        }
    }

    /// Parses an argument made of `key=value` words. Every value is read as text.
    fn key_values(&self, argument: &str) -> Result<Map> {
        let KeyValues { mut pairs, rest } = KeyValues::parse(argument, |_| true)
            .map_err(|error| ParseError(format!("-e: {error}")))?;
        if !rest.is_empty() {
            let warning = "-e has a word that is not key=value; quote a value with spaces, \
                and write a file as @file";
            self.warn(warning.into());
            pairs.insert("_raw_params".into(), rest.into());
        }
        Ok(pairs)
    }
}

#[cfg(test)]
mod tests {
    use muster_values::vault::Keyring;

    use super::*;
    use crate::Config;

    fn read(arguments: &[&str]) -> Result<String> {
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        Ok(Value::from(
            Loader::new(&Config::default(), Keyring::default())?.extra_vars(&arguments)?,
        )
        .to_string())
    }

    #[test]
    fn words_are_text_and_documents_are_typed() {
        let read = read(&["a=1  b='x y' c={{ a | int }} d=e=f", "{a: 2, e: [yes]}"]).unwrap();
        assert_eq!(read, "{'a': 2, 'b': 'x y', 'c': '{{ a | int }}', 'd': 'e=f', 'e': [True]}");
    }

    #[test]
    fn malformed_arguments_are_refused() {
        assert!(read(&["a='x"]).unwrap_err().is::<ParseError>());
        assert!(read(&["[1]"]).unwrap_err().is::<UsageError>());
        assert!(read(&["./vars.yml"]).unwrap_err().to_string().contains("@./vars.yml"));
    }
}
