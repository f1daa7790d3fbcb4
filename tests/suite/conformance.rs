//! Compares muster with results recorded from Ansible. See `tests/conformance/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use muster_inventory::{Config, Inventory, Keyring, Loader, Map, Variables};
use serde_json::{Value as Json, json};

use crate::support::{Outcome, Sandbox, mode_of};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/cases");

#[test]
fn commands_do_what_ansible_did() {
    let mut cases = entries(Path::new(CASES));
    cases.retain(|case| case.file_name().unwrap().to_string_lossy().starts_with("inventory-"));
    assert!(!cases.is_empty());
    let failures: Vec<_> = cases.iter().filter_map(|case| check(case)).collect();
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

/// Describes how a case differs from its recording, if it does.
fn check(case: &Path) -> Option<String> {
    let spec = read_json(&case.join("case.json"));
    let tool = spec["tool"].as_str().unwrap();
    let args: Vec<_> = spec["args"].as_array().unwrap().iter().filter_map(Json::as_str).collect();
    let env = spec["env"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name, value.as_str().unwrap()));

    let sandbox = Sandbox::new(&[]);
    for file in files_under(case) {
        let name = file.strip_prefix(case).unwrap();
        if !matches!(name.to_str(), Some("case.json" | "expected.json")) {
            sandbox.write(name, &fs::read(&file).unwrap());
        }
    }
    fs::create_dir(sandbox.path("out")).unwrap();
    let outcome = Outcome::of(sandbox.command().arg(tool).args(&args).envs(env));

    let observed = if spec["error"] == true {
        json!({"runs": [{"exit": outcome.code}]})
    } else {
        let mut run = printed(tool, &args, &outcome.stdout);
        run["exit"] = json!(outcome.code);
        json!({"runs": [run], "files": written(&sandbox.path("out"))})
    };
    let expected = read_json(&case.join("expected.json"));
    (observed != expected).then(|| {
        format!("{}\nexpected {expected}\nobserved {observed}\n{}", case.display(), outcome.stderr)
    })
}

/// The part of standard output that must be the same.
fn printed(tool: &str, args: &[&str], stdout: &str) -> Json {
    match tool {
        "inventory" if args.contains(&"--graph") => {
            json!({"lines": Vec::from_iter(stdout.lines())})
        }
        "inventory" => as_json(stdout),
        "vault" if args.contains(&"view") => json!({"text": stdout}),
        "exec" => json!({"hosts": Vec::from_iter(stdout.lines().skip(1).map(str::trim))}),
        _ => json!({}),
    }
}

/// Modes were recorded under umask 022, which `Sandbox::command` sets too.
fn written(out: &Path) -> Json {
    let describe = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let mut description = if is_json { as_json(&text) } else { json!({"text": text}) };
        description["mode"] = json!(format!("{:04o}", mode_of(path)));
        (path.strip_prefix(out).unwrap().display().to_string(), description)
    };
    files_under(out).iter().map(describe).collect()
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

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path).iter().flat_map(|entry| files_under(entry)).collect()
    } else {
        vec![path.into()]
    }
}
