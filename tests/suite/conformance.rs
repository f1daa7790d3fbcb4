//! Compares muster with results recorded from Ansible. See `tests/conformance/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use muster_inventory::{Config, Inventory, Keyring, Loader, Map, Release, Variables};
use serde_json::{Value as Json, json};

use crate::support::{Outcome, Sandbox, mode_of};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/cases");

#[test]
fn inventories_are_read_as_by_ansible() {
    check_all("inventory-");
}

#[test]
fn plays_run_as_in_ansible() {
    check_all("play-");
}

#[test]
fn modules_do_what_ansible_s_did() {
    check_all("module-");
}

#[test]
fn templates_render_as_in_ansible() {
    check_all("template-");
}

fn check_all(prefix: &str) {
    let mut cases = entries(Path::new(CASES));
    cases.retain(|case| case.file_name().unwrap().to_string_lossy().starts_with(prefix));
    assert!(!cases.is_empty());
    let check_release = |release| cases.iter().filter_map(move |case| check(case, release));
    let failures: Vec<_> = Release::ALL.into_iter().flat_map(check_release).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn variables_evaluate_as_in_ansible() {
    let case = Path::new(CASES).join("template-inventory-variables");
    let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
    let sources = [case.join("hosts.ini").display().to_string()];
    let inventory = Inventory::load(loader, &sources, Some(&case)).unwrap();
    let host = Variables::new(inventory, Map::new()).unwrap().host("one.example.com").unwrap();
    let recorded = &read_json(&case.join("expected.json"))["files"];
    for name in host.names() {
        let value = host.get::<Json>(&name);
        if name.starts_with("good_") {
            assert_eq!(value.unwrap().unwrap(), recorded["values.json"]["json"][&name], "{name}");
        } else if name.starts_with("bad_") {
            assert!(
                recorded["failed.json"]["json"].as_array().unwrap().contains(&json!(name)),
                "{name}"
            );
            assert!(value.is_err(), "{name}");
        }
    }
}

/// A release without a file of its own did what the release before it did.
fn expectation(case: &Path, release: Release) -> Json {
    let up_to_release = Release::ALL.into_iter().filter(|older| release.has(*older));
    let mut files = up_to_release.map(|older| case.join(format!("expected-{older}.json")));
    read_json(&files.rfind(|file| file.exists()).unwrap_or(case.join("expected.json")))
}

/// Describes how a case differs from its recording, if it does.
fn check(case: &Path, release: Release) -> Option<String> {
    let spec = read_json(&case.join("case.json"));
    let tool = spec["tool"].as_str().unwrap();
    let args: Vec<_> = spec["args"].as_array().unwrap().iter().filter_map(Json::as_str).collect();
    let case_env = spec["env"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
    let version = release.to_string();
    let common_env = [("LC_ALL", "C.UTF-8"), ("TZ", "UTC"), (Release::VARIABLE, &version)];
    let env: Vec<_> = common_env.into_iter().chain(case_env).collect();

    // Use a folder name with no space, because the cases' shell commands do not quote their paths.
    let sandbox = Sandbox::named("case");
    for file in all_under(case).into_iter().filter(|path| path.is_file()) {
        let name = file.strip_prefix(case).unwrap();
        let name_text = name.to_str().unwrap();
        let is_expectation = name_text == "expected.json" || name_text.starts_with("expected-2.");
        if name_text != "case.json" && !is_expectation {
            sandbox.write(name, &fs::read(&file).unwrap());
        }
    }
    fs::create_dir(sandbox.path("out")).unwrap();
    let run = || Outcome::of(sandbox.command().arg(tool).args(&args).envs(env.clone()));
    let outcomes: Vec<_> = (0..spec["runs"].as_u64().unwrap_or(1)).map(|_| run()).collect();

    let observed = if spec["error"] == true {
        json!({"runs": [{"exit": outcomes[0].code}]})
    } else {
        let describe = |outcome: &Outcome| {
            let mut run = comparable_output(tool, &args, &outcome.stdout);
            run["exit"] = json!(outcome.code);
            run
        };
        let runs = Vec::from_iter(outcomes.iter().map(describe));
        json!({"runs": runs, "files": describe_files(&sandbox.path("out"))})
    };
    let expected = expectation(case, release);
    (observed != expected).then(|| {
        format!(
            "{} under {release}\nexpected {expected}\nobserved {observed}\n{}{}",
            case.display(),
            outcomes[0].stdout,
            outcomes[0].stderr
        )
    })
}

/// The part of standard output that must match the recording.
fn comparable_output(tool: &str, args: &[&str], stdout: &str) -> Json {
    match tool {
        "inventory" if args.contains(&"--graph") => {
            json!({"lines": Vec::from_iter(stdout.lines())})
        }
        "inventory" => as_json(stdout),
        "vault" if args.contains(&"view") => json!({"text": stdout}),
        "exec" if args.contains(&"--list-hosts") => {
            json!({"hosts": Vec::from_iter(stdout.lines().skip(1).map(str::trim))})
        }
        "play" if args.contains(&"--list-tasks") || args.contains(&"--list-tags") => {
            let lines =
                stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
            json!({"lines": Vec::from_iter(lines.filter(|line| !line.is_empty()))})
        }
        "play" => json!({"recap": recap(stdout)}),
        _ => json!({}),
    }
}

fn recap(stdout: &str) -> Json {
    let rows = stdout
        .split_once("PLAY RECAP")
        .map_or("", |(_, rest)| rest)
        .lines()
        .filter_map(|line| line.split_once(" : "));
    let count = |word: &str| {
        word.split_once('=')
            .map(|(name, count)| (name.to_owned(), json!(count.parse::<u32>().unwrap())))
    };
    rows.map(|(host, counts)| {
        (host.trim().to_owned(), counts.split_whitespace().filter_map(count).collect::<Json>())
    })
    .collect()
}

/// The recorder writes each byte that is not UTF-8 as `\xe9`.
fn with_escaped_bytes(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Describes the files under `out`. Modes were recorded under umask 022, which `Sandbox::command`
/// sets too.
fn describe_files(out: &Path) -> Json {
    let describe = |path: &Path| {
        if let Ok(target) = path.read_link() {
            return json!({"link": target});
        }
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let mut description = match fs::read(path).map(|bytes| with_escaped_bytes(&bytes)) {
            Ok(text) if is_json => as_json(&text),
            Ok(text) => json!({"text": text}),
            Err(_) => json!({"type": if path.is_dir() { "directory" } else { "special" }}),
        };
        description["mode"] = json!(format!("{:04o}", mode_of(path)));
        description
    };
    all_under(out)
        .iter()
        .map(|path| (path.strip_prefix(out).unwrap().display().to_string(), describe(path)))
        .collect()
}

fn as_json(text: &str) -> Json {
    serde_json::from_str(text)
        .map_or_else(|_| json!({"invalid_json": text}), |parsed: Json| json!({"json": parsed}))
}

fn read_json(path: &Path) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn all_under(folder: &Path) -> Vec<PathBuf> {
    let inner = |path: &Path| {
        if path.is_dir() && !path.is_symlink() { all_under(path) } else { Vec::new() }
    };
    entries(folder).into_iter().flat_map(|path| inner(&path).into_iter().chain([path])).collect()
}
