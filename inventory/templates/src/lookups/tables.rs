//! Lookups in INI and CSV files.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use muster_values::regex::{self, Flags};
use muster_values::text::{decode, unquote};
use muster_values::{Encoding, Value, bytes_of};

use super::Term;
use super::files::read;
use crate::call::{Builtin, Call, builtin};

const INI_OPTIONS: &str = "* type file section re default case_sensitive allow_no_value \
    allow_none encoding interpolation";
const CSV_OPTIONS: &str = "* col keycol default delimiter file encoding";
const NO_INI_KEY: &str =
    "No key to lookup was provided as first term with in string inline options";

pub(crate) const LOOKUPS: &[Builtin] =
    &[builtin("ini", INI_OPTIONS, ini), builtin("csvfile", CSV_OPTIONS, csv_file)];

fn text_of_file(term: &Term<'_>, default: &str) -> Result<String> {
    let name = term.text("file", default);
    let bytes = bytes_of(&read(term.call, &name)?);
    let encoding = term.text("encoding", "utf-8");
    if encoding.eq_ignore_ascii_case("utf-8") {
        return decode(&bytes, &name);
    }
    let text = Encoding::named(&encoding)?.decode_strictly(&bytes).context(name.clone())?;
    decode(text.as_bytes(), &name)
}

fn ini(call: &Call<'_>) -> Result<Value> {
    let term = Term::with_key(call, INI_OPTIONS, NO_INI_KEY)?;
    let wanted = if term.text("type", "ini") == "properties" {
        String::new()
    } else {
        term.text("section", "global")
    };
    let fold_case = |key: &str| {
        if term.flag("case_sensitive") == Some(true) { key.to_owned() } else { key.to_lowercase() }
    };
    let mut sections: IndexMap<String, IndexMap<String, Option<String>>> = IndexMap::new();
    let mut section = String::new();
    let allows_no_value = ["allow_no_value", "allow_none"].map(|name| term.flag(name));
    for (line, number) in text_of_file(&term, "ansible.ini")?.lines().zip(1_usize..) {
        let content = line.trim();
        let entries = sections.entry(section.clone()).or_default();
        if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            name.clone_into(&mut section);
            sections.entry(section.clone()).or_default();
        } else if content.is_empty() || content.starts_with(['#', ';']) {
        } else if let Some((_, Some(value))) =
            entries.last_mut().filter(|_| line.starts_with([' ', '\t']) && !content.contains('='))
        {
            value.extend(["\n", content]);
        } else {
            let (key, value) = content
                .split_once(['=', ':'])
                .map_or((content, None), |(key, value)| (key, Some(value.trim().to_owned())));
            ensure!(
                value.is_some() || allows_no_value.contains(&Some(true)),
                "line {number} of the file has no value; set allow_no_value to accept that"
            );
            let earlier = entries.insert(fold_case(key.trim()), value);
            ensure!(earlier.is_none(), "Duplicate option in the file, at line {number}");
        }
    }
    let Some(section_entries) = sections.get(&wanted) else {
        bail!("No section '{wanted}' in the file")
    };
    let entries: IndexMap<_, _> =
        sections.get("DEFAULT").into_iter().flatten().chain(section_entries).collect();
    let interpolated = |value: &String| match term.flag("interpolation") {
        Some(false) => value.clone(),
        _ => entries
            .iter()
            .fold(value.clone(), |text, (key, other)| {
                text.replace(&format!("%({key})s"), other.as_deref().unwrap_or_default())
            })
            .replace("%%", "%"),
    };
    if term.flag("re") == Some(true) {
        let pattern = regex::compile(&term.subject, Flags::default())?;
        let matching =
            entries.iter().filter(|(key, _)| regex::matches_start(&pattern, key).unwrap_or(false));
        return Ok(matching.map(|(_, value)| value.as_ref().map(interpolated)).collect());
    }
    Ok(match entries.get(&fold_case(&term.subject)) {
        Some(value) => value.iter().map(interpolated).collect(),
        None => Value::from_iter([term.text("default", "")]),
    })
}

fn csv_file(call: &Call<'_>) -> Result<Value> {
    let term = Term::with_key(call, CSV_OPTIONS, "Search key is required but was not found")?;
    let delimiter = match term.text("delimiter", "TAB").as_bytes() {
        b"TAB" => b'\t',
        [byte] => *byte,
        _ => bail!("the delimiter must be one character, or TAB"),
    };
    let column = |name, default| {
        Ok::<_, anyhow::Error>(usize::try_from(term.number(name)?.unwrap_or(default))?)
    };
    let key_column = column("keycol", 0)?;
    let column = column("col", 1)?;
    let text = text_of_file(&term, "ansible.csv")?;
    // With the wrong delimiter no key would ever be found.
    if column.max(key_column) > 0
        && !text.as_bytes().contains(&delimiter)
        && let Some(other) = text.matches([',', ';', '\t']).next()
    {
        bail!(
            "the file has no {:?} between its columns, but has {other:?}; set `delimiter`",
            char::from(delimiter)
        );
    }
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    for row in reader.records() {
        let row = row?;
        if row.get(key_column) == Some(unquote(&term.subject)) {
            let cell =
                row.get(column).with_context(|| format!("the row has no column {column}"))?;
            return Ok(Value::from_iter([cell]));
        }
    }
    Ok(term.option("default").into_iter().collect())
}
