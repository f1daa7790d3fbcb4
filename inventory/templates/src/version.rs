//! The `version` test.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use muster_values::Value;
use muster_values::regex::Regex;

use crate::call::Call;
use crate::operators;
use crate::predicates::comparison_symbol;

pub(crate) fn test(call: &Call<'_>) -> Result<Value> {
    let left = call.text()?;
    let right = call.string("version")?;
    ensure!(!left.is_empty(), "Input version value cannot be empty");
    ensure!(!right.is_empty(), "Version parameter to compare against cannot be empty");
    ensure!(
        call.optional("strict").is_none() || call.optional("version_type").is_none(),
        "strict and version_type cannot both be given"
    );
    let symbol = comparison_symbol(&call.string_or("operator", "eq")?)
        .context("the operator is not a comparison")?;
    let default_type = if call.flag("strict") { "strict" } else { "loose" };
    let order = match call.string_or("version_type", default_type)?.as_str() {
        "loose" => {
            loose(&left).compare(&loose(&right)).context("these versions have different forms")?
        }
        "strict" => strict(&left)?.cmp(&strict(&right)?),
        "semver" | "semantic" => semantic(&left)?.cmp(&semantic(&right)?),
        "pep440" => python(&left)?.cmp(&python(&right)?),
        _ => bail!("version_type must be loose, strict, semver or pep440"),
    };
    let sign = |order: Ordering| Value::Int(order as i64);
    operators::apply(&sign(order), symbol, &sign(Ordering::Equal))
}

/// Splits a loose version into runs of digits, of lowercase letters and of anything else. Dots only
/// separate runs.
pub(crate) fn loose(version: &str) -> Value {
    let class = |c: &char| (c.is_ascii_digit(), c.is_ascii_lowercase(), *c == '.');
    let chars: Vec<_> = version.chars().collect();
    let runs =
        chars.chunk_by(|left, right| class(left) == class(right)).filter(|run| !run.contains(&'.'));
    let runs = runs.map(String::from_iter);
    runs.map(|run| run.parse().map_or_else(|_| run.into(), Value::Int)).collect()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Number(u64),
    Word(String),
}

/// A release comes after its own pre-releases.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    PreRelease(Vec<Part>),
    Release,
}

fn numbers(text: &str) -> Option<Vec<u64>> {
    text.split('.').map(|part| part.parse().ok()).collect()
}

/// Parses a strict version: `1.2`, `1.2.3` or `1.2b1`.
fn strict(version: &str) -> Result<([u64; 3], Stage)> {
    let read = || {
        let (release, pre_release) =
            version.split_at(version.find(['a', 'b']).unwrap_or(version.len()));
        let stage = match pre_release.split_at_checked(1) {
            Some((letter, number)) => Stage::PreRelease(vec![
                Part::Word(letter.into()),
                Part::Number(number.parse().ok()?),
            ]),
            None => Stage::Release,
        };
        match numbers(release)?[..] {
            [major, minor] => Some(([major, minor, 0], stage)),
            [major, minor, patch] => Some(([major, minor, patch], stage)),
            _ => None,
        }
    };
    read().context("a version is not of the strict form")
}

fn semantic(version: &str) -> Result<([u64; 3], Stage)> {
    let version = version.split('+').next().unwrap_or_default();
    let part = |text: &str| text.parse().map_or_else(|_| Part::Word(text.into()), Part::Number);
    let (release, stage) = match version.split_once('-') {
        Some((release, pre_release)) => {
            (release, Stage::PreRelease(pre_release.split('.').map(part).collect()))
        }
        None => (version, Stage::Release),
    };
    let release = numbers(release).and_then(|numbers| numbers.try_into().ok());
    Ok((release.context("a version is not a semantic version")?, stage))
}

/// The epoch, the release, its pre-release, post-release and development numbers, and the local
/// part.
type PythonVersion = (u64, Vec<u64>, (u8, u64), Option<u64>, u64, Vec<(bool, Part)>);

/// Parses a version as PEP 440 defines it.
fn python(version: &str) -> Result<PythonVersion> {
    const PATTERN: &str = concat!(
        r"^v?(?:(\d+)!)?(\d+(?:\.\d+)*)",
        r"(?:[-_.]?(alpha|a|beta|b|preview|pre|rc|c)[-_.]?(\d*))?",
        r"(?:-(\d+)|[-_.]?(?:post|rev|r)[-_.]?(\d*))?",
        r"(?:[-_.]?dev[-_.]?(\d*))?",
        r"(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$",
    );
    let version = version.trim().to_lowercase();
    let found =
        Regex::new(PATTERN)?.captures(&version)?.context("a version is not of Python's form")?;
    let text = |index| found.get(index).map(|group| group.as_str());
    let number = |index| text(index).map(|digits| digits.parse().unwrap_or(0));
    let mut release = text(2).and_then(numbers).context("a number in a version is too large")?;
    while release.pop_if(|last| *last == 0).is_some() {}
    let post = number(5).or(number(6));
    let development = number(7);
    let stage = match text(3) {
        None if post.is_none() && development.is_some() => 0,
        Some("a" | "alpha") => 1,
        Some("b" | "beta") => 2,
        Some(_) => 3,
        None => 4,
    };
    let part = |text: &str| {
        text.parse().map_or_else(
            |_| (false, Part::Word(text.into())),
            |number| (true, Part::Number(number)),
        )
    };
    let local =
        text(8).into_iter().flat_map(|local| local.split(['-', '_', '.'])).map(part).collect();
    Ok((
        number(1).unwrap_or(0),
        release,
        (stage, number(4).unwrap_or(0)),
        post,
        development.unwrap_or(u64::MAX),
        local,
    ))
}
