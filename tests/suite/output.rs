//! Compares what muster prints with what Ansible printed. See `tests/output/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use muster_inventory::Release;
use serde::Deserialize;
use similar::TextDiff;

use crate::support::{Outcome, Sandbox};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/output");

#[test]
fn output_is_that_of_ansible_2_18() {
    check_all(Release::V2_18);
}

#[test]
fn output_is_that_of_ansible_2_19() {
    check_all(Release::V2_19);
}

#[test]
fn output_is_that_of_ansible_2_20() {
    check_all(Release::V2_20);
}

#[test]
fn output_is_that_of_ansible_2_21() {
    check_all(Release::V2_21);
}

#[test]
fn output_is_that_of_ansible_2_22() {
    check_all(Release::V2_22);
}

/// A way in which muster's output is known to differ. It is applied to both sides.
#[derive(Deserialize)]
struct Difference {
    pattern: String,
    with: String,
}

struct Rules(Vec<(Regex, String)>);

impl Rules {
    fn new(rules: impl IntoIterator<Item = (String, String)>) -> Self {
        let compile = |(pattern, with): (String, String)| (Regex::new(&pattern).unwrap(), with);
        Self(rules.into_iter().map(compile).collect())
    }

    fn apply(&self, text: String) -> String {
        let apply = |text: String, (pattern, with): &(Regex, String)| {
            pattern.replace_all(&text, with.as_str()).into_owned()
        };
        self.0.iter().fold(text, apply)
    }
}

fn check_all(release: Release) {
    let volatile: Vec<(String, String)> = serde_json::from_str(&read("volatile.json")).unwrap();
    let volatile = Rules::new(volatile);
    let known: Vec<Difference> = serde_json::from_str(&read("differences.json")).unwrap();
    let known = Rules::new(known.into_iter().map(|rule| (rule.pattern, rule.with)));
    let mut failures = String::new();
    let mut checked = 0;
    for case in read("cases.txt").lines().filter(|line| !line.starts_with('#')) {
        let (heading, command) = case.split_once(": ").unwrap();
        let (name, last) = heading.split_once(" up to ").unwrap_or((heading, ""));
        if Release::parse(last).is_some_and(|last| !last.has(release)) {
            continue;
        }
        let Some(recording) = recorded(name, release) else {
            failures += &format!("{name} has not been recorded\n");
            continue;
        };
        let expected = known.apply(recording);
        let observed = known.apply(volatile.apply(transcript(command, release)));
        let diff = TextDiff::from_lines(&expected, &observed);
        let title = format!("{name} of {release}");
        failures += &diff.unified_diff().context_radius(1).header(&title, "muster").to_string();
        checked += 1;
    }
    assert!(checked > 0 && failures.is_empty(), "\n{failures}");
}

fn read(name: &str) -> String {
    fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// A release has a recording of its own only if it differs from the one before it.
fn recorded(name: &str, release: Release) -> Option<String> {
    let mut so_far = Release::ALL.into_iter().rev().filter(|other| release.has(*other));
    let path = |release| format!("{FOLDER}/recorded/{name}.{release}.txt");
    so_far.find_map(|release| fs::read_to_string(path(release)).ok())
}

fn transcript(command: &str, release: Release) -> String {
    let words = shlex::split(command).unwrap();
    let env: Vec<_> = words.iter().map_while(|word| word.split_once('=')).collect();
    let (tool, args) = words[env.len()..].split_first().unwrap();
    let sandbox = Sandbox::named("case");
    let project = Path::new(FOLDER).join("project");
    for file in files_under(&project) {
        sandbox.write(file.strip_prefix(&project).unwrap(), &fs::read(&file).unwrap());
    }
    fs::create_dir(sandbox.path("out")).unwrap();
    let mut muster = sandbox.linked_command(tool);
    muster.args(args).envs(env);
    muster.env("TZ", "UTC").env(Release::VARIABLE, release.to_string());
    let Outcome { code, stdout, stderr } = Outcome::of(&mut muster);
    let mut text = format!("exit {}\n=== stdout\n{stdout}=== stderr\n{stderr}", code.unwrap());
    for file in files_under(&sandbox.path("out")) {
        let name = file.file_name().unwrap().display();
        text += &format!("=== out/{name}\n{}", fs::read_to_string(&file).unwrap());
    }
    text.replace(sandbox.path("").canonicalize().unwrap().to_str().unwrap(), "PROJECT")
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] });
    let mut files = Vec::from_iter(files);
    files.sort();
    files
}
