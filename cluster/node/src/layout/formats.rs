//! Parsing and rendering documents, and the module that writes one to a file.

use anyhow::Result;
use muster_cluster_api::yaml;
use muster_tasks::modules::File;
use serde_json::{Value, json};

use super::setting_change::SettingChange;
use crate::containerd;
use crate::document::Document;
use crate::settings::flags_in;

#[derive(Clone, Copy)]
pub enum Format {
    Yaml,
    /// A pod with one container and one volume. Those two lists are read as tables, so that each of
    /// their settings is compared separately.
    Pod,
    Toml,
    /// A systemd unit. Each setting is a list, since a key may be repeated.
    Unit,
    /// systemd's environment files. A variable whose name ends in `ARGS` is a table of flags.
    Environment,
}

/// The unit keys whose words form a set, however they are spread over lines.
const UNIT_SETS: [&str; 6] =
    ["After", "Wants", "Environment", "IPAddressAllow", "FallbackDNS", "WantedBy"];
const POD_LISTS: [&str; 2] = ["/spec/containers", "/spec/volumes"];

impl Format {
    /// Returns `None` if the text is not in this format.
    pub fn read(self, text: &str) -> Option<Document> {
        let value = match self {
            Self::Yaml => yaml::read(text).ok()?,
            Self::Pod => {
                let mut pod: Value = yaml::read(text).ok()?;
                for list in POD_LISTS {
                    let list = pod.pointer_mut(list)?;
                    *list = list.get(0)?.clone();
                }
                pod
            }
            Self::Toml => return toml_edit::de::from_str(text).ok().map(with_normalized_options),
            Self::Unit => read_unit(text),
            Self::Environment => read_environment(text),
        };
        Some(value).filter(Value::is_object).map(Document::of)
    }

    pub fn write(self, document: &Document) -> Result<String> {
        let mut value = document.to_value();
        match self {
            Self::Yaml => yaml::write(&value),
            Self::Pod => {
                for list in POD_LISTS {
                    value
                        .pointer_mut(list)
                        .into_iter()
                        .for_each(|item| *item = json!([item.take()]));
                }
                yaml::write(&value)
            }
            Self::Toml => containerd::render(&value),
            Self::Unit => Ok(write_unit(&value)),
            Self::Environment => Ok(write_environment(&value)),
        }
    }

    /// Returns the settings that writing `wanted` would change in `present`.
    pub fn setting_changes(
        self,
        path: &str,
        wanted: &Document,
        present: Option<&str>,
    ) -> Result<Vec<SettingChange>> {
        let wanted = self.read(&self.write(wanted)?).unwrap_or_default();
        let present = present.and_then(|text| self.read(text)).unwrap_or_default();
        Ok(SettingChange::between(path, &present, &wanted))
    }

    /// Returns the module that writes `wanted`, or `None` if `present`, the file's text on a joined
    /// node, already means the same.
    pub fn file(
        self,
        path: &str,
        wanted: &Document,
        present: Option<&str>,
    ) -> Result<Option<File<'static>>> {
        let text = self.write(wanted)?;
        let wanted = self.read(&text);
        let present = present.and_then(|text| self.read(text));
        let secret = wanted.iter().chain(&present).any(Document::has_secret);
        let file = File::new(path, text).secret(secret);
        Ok(match wanted.zip(present).map(|(wanted, present)| wanted.differences(&present)) {
            None => Some(file),
            Some(differences) if differences.is_empty() => None,
            Some(differences) => Some(file.because(differences.join("; "))),
        })
    }
}

/// Capitalizes the names of a runtime's options. containerd reads them case-insensitively, and
/// kubespray has used two spellings.
fn with_normalized_options(config: Value) -> Document {
    let normalize = |(mut path, value): (Vec<String>, Value)| {
        if let [.., table, key] = path.as_mut_slice()
            && table == "options"
        {
            *key = muster_inventory::upper_first(key);
        }
        (path, value)
    };
    Document(Document::of(config).0.into_iter().map(normalize).collect())
}

/// Returns each line that is not a comment, joined with its continuation lines.
fn logical_lines(text: &str) -> Vec<String> {
    let lines: Vec<_> =
        text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).collect();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    lines.join("\n").replace("\\\n", " ").lines().map(squeeze).collect()
}

fn push(list: &mut Value, item: &str) {
    match list.as_array_mut() {
        Some(items) => items.push(item.into()),
        None => *list = json!([item]),
    }
}

fn read_unit(text: &str) -> Value {
    let mut unit = json!({});
    let mut section = String::new();
    for line in logical_lines(text) {
        match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            None if line.starts_with('[') => section = line.trim_matches(['[', ']']).to_owned(),
            None | Some(("Description" | "Documentation", _)) => {}
            Some((key, words)) if UNIT_SETS.contains(&key) => {
                let list = &mut unit[&section][key];
                words.split_whitespace().for_each(|word| push(list, word));
                list.as_array_mut()
                    .into_iter()
                    .for_each(|words| words.sort_by_key(Value::to_string));
            }
            Some((key, value)) => push(&mut unit[&section][key], value),
        }
    }
    unit
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of a list, or one value, as text.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

fn write_unit(unit: &Value) -> String {
    let section = |(name, settings): (&String, &Value)| {
        let lines = entries(settings).flat_map(|(key, value)| {
            let values = match UNIT_SETS.contains(&key.as_str()) {
                true => vec![texts(value).join(" ")],
                false => texts(value),
            };
            values.into_iter().map(move |value| format!("{key}={value}\n"))
        });
        format!("[{name}]\n{}", lines.collect::<String>())
    };
    entries(unit).map(section).collect::<Vec<_>>().join("\n")
}

/// Converts flags to the table in which [`Format::Environment`] keeps them.
pub fn flag_table(flags: impl IntoIterator<Item = (String, String)>) -> Value {
    let mut table = json!({});
    flags.into_iter().for_each(|(name, value)| push(&mut table[name], &value));
    table
}

fn read_environment(text: &str) -> Value {
    let variable = |line: String| {
        let (name, value) = line.split_once('=')?;
        let value = value.trim_matches('"').trim();
        let value = if name.ends_with("ARGS") { flag_table(flags_in(value)) } else { value.into() };
        Some((name.to_owned(), value))
    };
    logical_lines(text).into_iter().filter_map(variable).collect()
}

fn write_environment(variables: &Value) -> String {
    let line = |(name, value): (&String, &Value)| {
        let flags = entries(value).flat_map(|(flag, values)| {
            texts(values).into_iter().map(move |value| format!("--{flag}={value}"))
        });
        let words = if value.is_object() { flags.collect() } else { texts(value) };
        format!("{name}=\"{}\"\n", words.join(" "))
    };
    entries(variables).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_order_and_comments_are_no_difference() {
        for (format, first, second) in [
            (Format::Yaml, "a: True\nb: {c: '1'}\nd:\n", "# note\nb:\n  c: 1\na : true"),
            (
                Format::Toml,
                "[r.options]\nsystemdCgroup = true\nRoot = ''",
                "r.options.SystemdCgroup = true",
            ),
            (
                Format::Unit,
                "[Unit]\nDescription=x\nWants=b\nWants=a\n[Service]\nExecStart=/k \\\n\t$A\n",
                "[Service]\n# note\nExecStart = /k $A\n[Unit]\nWants=a b",
            ),
            (
                Format::Environment,
                "K_ARGS=\"--a=1 \\\n--b 2 --c\n\"\nE=\"\"",
                "K_ARGS=\"--c=true --b=2 --a=1\"",
            ),
        ] {
            let first = format.read(first).unwrap();
            assert!(format.file("/f", &first, Some(second)).unwrap().is_none(), "{second}");
        }
    }

    #[test]
    fn a_difference_names_the_setting_and_never_shows_a_password() {
        let read = |text| Format::Toml.read(text).unwrap();
        let differences = read("a = 1\nr.auth.password = 'new'")
            .differences(&read("a = 2\nb = true\nr.auth.password = 'old'"));
        assert_eq!(differences, ["a: 2 -> 1", "r.auth.password differs", "b: true -> absent"]);
    }
}
