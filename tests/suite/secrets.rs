//! The places where a secret could leak.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::served::{TestServer, http};
use crate::support::{Outcome, Sandbox, mode_of};

/// Everything that the server has stored about a run, or returns about it.
fn run_records(server: &TestServer, run: i64) -> String {
    let paths = ["/api/v2/jobs/N/", "/api/v2/jobs/N/job_events/", "/ui/runs/N", "/ui/runs/N/log"];
    let replies = paths.map(|path| {
        let reply = server.request(&format!("GET {}", path.replace('N', &run.to_string())), "");
        assert_eq!(reply.status, 200, "{path}");
        reply.body
    });
    let stored = server.command("grep").args(["-rah", "", "state/logs-1"]).output().unwrap();
    assert!(stored.status.success());
    let stored = String::from_utf8_lossy(&stored.stdout);
    replies.concat() + &server.stdout(run) + &stored
}

#[test]
fn a_job_shows_diffs_only_if_asked_and_never_those_of_a_private_file() {
    let jobs = "jobs:
      - {name: plain, command: play, playbook: site.yml, inventory: hosts, limit: a, check: true}
      - {name: shown, command: play, playbook: site.yml, inventory: hosts, limit: a, diff: true}";
    let tasks =
        "\n    - {lineinfile: 'path={{ item }} line=PORT=80', loop: [app.env, public.conf]}";
    let server = TestServer::started(jobs, tasks);
    for (name, text, mode) in [("app.env", "KEY=hushed\n", 0o600), ("public.conf", "open\n", 0o644)]
    {
        server.write(name, text);
        set_permissions(server.path(name), Permissions::from_mode(mode)).unwrap();
    }
    set_permissions(server.path(""), Permissions::from_mode(0o755)).unwrap();
    let plain = server.launch("plain", "");
    server.wait_for_end(plain, "successful");
    assert!(!run_records(&server, plain).contains("+PORT"));
    let shown = server.launch("shown", "");
    server.wait_for_end(shown, "successful");
    let all = run_records(&server, shown);
    assert!(!all.contains("hushed"), "{all}");
    assert!(
        all.contains("app.env") && all.contains("not shown") && all.contains(" open\n+PORT=80"),
        "{all}"
    );
}

#[test]
fn a_launch_s_secret_variables_reach_the_playbook_and_no_reader() {
    let jobs = "jobs: [{name: one, command: play, playbook: site.yml, inventory: hosts, limit: a, \
                ask: {extra_vars: [db_password, mirror]}}]";
    let server = TestServer::started(
        jobs,
        "\n    - copy: 'dest=got content={{ db_password }}'\n    - debug: var=db_password",
    );
    let body =
        r#"{"extra_vars": {"db_password": "hushed", "mirror": "https://me:hushed@mirror/"}}"#;
    let run = server.launch("one", body);
    server.wait_for_end(run, "successful");
    assert_eq!(server.read("got"), "hushed");
    let all = run_records(&server, run);
    assert!(!all.contains("hushed") && all.contains("@mirror/"), "{all}");
}

#[test]
fn a_metrics_token_reads_the_metrics_and_nothing_else() {
    let jobs = "jobs: [{name: one, command: play, playbook: site.yml, inventory: hosts}]";
    let server = TestServer::started(jobs, " [ping: ]");
    server.wait_for_end(server.launch("one", ""), "successful");
    let (code, token) = server.muster("token create prometheus --metrics-only --state state");
    assert_eq!(code, 0, "{token}");
    let header = format!("Authorization: Bearer {}", token.trim());
    let request = |line: &str| http(&server.address, line, &[&header], "");
    assert!(request("GET /metrics").body.contains("muster_runs"));
    assert_eq!(request("GET /api/v2/metrics/").status, 200);
    for line in [
        "GET /",
        "GET /ui/runs/1/log",
        "GET /api/v2/jobs/",
        "GET /api/v2/jobs/1/stdout/",
        "OPTIONS /api/v2/jobs/",
        "POST /api/v2/tokens/",
        "POST /api/v2/job_templates/1/launch/",
    ] {
        assert_eq!(request(line).status, 403, "{line}");
    }
    let login = format!(r#"{{"password": "{}"}}"#, token.trim());
    assert_eq!(http(&server.address, "POST /api/login/", &[], &login).status, 403);
    let listed = server.muster("token list --state state").1;
    assert!(listed.lines().any(|line| line.starts_with("prometheus") && line.contains("metrics")));
}

#[test]
fn short_passwords_are_masked_as_values_and_as_keys() {
    let tasks = "\n    - ping:\n    - debug: {msg: \"{{ {pin: 'pin ' ~ pin ~ ' -p' ~ \
        ansible_password} }}\"}";
    let sandbox = Sandbox::with_tasks(tasks);
    sandbox.write("password", b"sesame");
    let vaulted = sandbox.run("vault encrypt_string --vault-password-file password --name pin q7z");
    sandbox
        .write("group_vars/all.yml", (vaulted.success() + "\nansible_password: k9x2\n").as_bytes());
    let stdout = sandbox.run("play site.yml --vault-password-file password").success();
    assert!(
        !stdout.contains("q7z") && stdout.contains(r#""********": "pin ******** -p"#),
        "{stdout}"
    );
}

#[test]
fn an_error_does_not_quote_a_password() {
    let sandbox = Sandbox::with_tasks("\n    - db_user: name=app login_password=hushed");
    sandbox.write(
        "library/db_user",
        b"#!/bin/sh\n. \"$1\"\necho \"bad login $login_password\"; exit 1\n",
    );
    let failed = sandbox.run("play site.yml");
    assert!(
        failed.stdout.contains("bad login ********") && !failed.stdout.contains("hushed"),
        "{failed:#?}"
    );
    let sandbox =
        Sandbox::with_tasks("\n    - {git: {repo: 'https://me:hushed@localhost/a'}, wen: 1}");
    let refused = sandbox.run("play site.yml");
    refused.assert_fails(4, "https://********@localhost/a");
    assert!(!refused.stderr.contains("hushed"));
}

#[test]
fn the_fact_cache_and_the_log_are_for_their_owner_alone() {
    let tasks = "\n    - set_fact: {kept: 1, cacheable: true}\
        \n    - debug: msg=https://me:hushed@localhost/";
    let sandbox = Sandbox::with_tasks(tasks);
    let mut command = sandbox.command();
    command.env("ANSIBLE_CACHE_PLUGIN", "jsonfile").env("ANSIBLE_CACHE_PLUGIN_CONNECTION", "facts");
    Outcome::of(command.env("ANSIBLE_LOG_PATH", "run.log").args(["play", "site.yml", "--json"]))
        .success();
    let modes = ["facts", "facts/a", "run.log"].map(|name| mode_of(&sandbox.path(name)));
    assert_eq!(modes, [0o700, 0o600, 0o600]);
    let log = sandbox.read("run.log");
    assert!(
        log.contains("n=ansible INFO| PLAY RECAP") && log.contains("********@localhost"),
        "{log}"
    );
}

#[test]
fn a_vault_file_s_numbers_are_masked_unless_they_are_commonplace() {
    let sandbox = Sandbox::with_tasks(
        "\n    - debug: msg='{{ account }} {{ door_pin }} {{ db_pw }} 10.0.0.{{ index }}'",
    );
    sandbox.write("password", b"sesame");
    sandbox
        .write("group_vars/all.yml", b"account: 83749201\ndoor_pin: 4711\ndb_pw: ab\nindex: '1'\n");
    sandbox.run("vault encrypt --vault-password-file password group_vars/all.yml").success();
    let stdout =
        sandbox.run("play site.yml --vault-password-file password --mask-vaults").success();
    assert!(stdout.contains("******** ******** ******** 10.0.0.1"), "{stdout}");
}
