//! Runs that wait for approval.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::serve_support::{JOB, receive_webhook};
use crate::served::{TestServer, wait_until};

/// Adds a line to `~/starts`, except in check mode.
const TASK: &str = "\n    - shell: echo first {{ word }} >>\"$HOME/starts\"\n      run_once: true";
const SURVEY: &str = "survey: [{variable: word, default: none}]";

fn answer(word: impl ToString) -> String {
    json!({ "extra_vars": { "word": word.to_string() } }).to_string()
}

fn wait_for_request(server: &TestServer, run: i64) -> Value {
    wait_until("approval is requested", || {
        Some(server.get(&format!("jobs/{run}/")))
            .filter(|run| run["approval"]["state"] == "pending")
    })
}

fn decide(server: &TestServer, token: &str, run: i64, action: &str) -> u16 {
    server.request_as(token, &format!("POST /api/v2/workflow_approvals/{run}/{action}/"), "").status
}

#[test]
fn another_token_approves_the_plan_and_the_run_has_its_commit_and_answers() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, {SURVEY}, approval: true, git: {{url: origin}},
          webhook: {{url: 'http://{}/'}}}}]",
        receiver.local_addr().unwrap()
    );
    let mut server = TestServer::new(&jobs, TASK);
    server.token = server.new_token("author --may launch,approve");
    let approver = server.new_token("lead --may approve");
    server.write("origin/site.yml", &server.read("site.yml"));
    let planned = server.commit();
    server.start(&[]);
    let run = server.launch("one", &answer("yes"));
    assert_eq!(receive_webhook(&receiver, "200 OK")["approval"]["state"], "pending");
    let waiting = wait_for_request(&server, run);
    let plan = server.wait_for_end(waiting["approval"]["plan"].as_i64().unwrap(), "successful");
    assert_eq!((&waiting["status"], &plan["job_type"]), (&json!("waiting"), &json!("check")));
    assert_eq!(decide(&server, &server.token, run, "approve"), 403);

    server.write("origin/site.yml", &server.read("site.yml").replace("first", "second"));
    assert_ne!(server.commit(), planned);
    server.stop("KILL");
    server.start(&[]);
    assert_eq!(server.get("workflow_approvals/?status=pending")["results"][0]["id"], run);
    assert_eq!(server.read("starts"), "");
    assert_eq!([0; 2].map(|_| decide(&server, &approver, run, "approve")), [204, 400]);
    assert_eq!(receive_webhook(&receiver, "200 OK")["approval"]["decided_by"], "lead");
    let ended = server.wait_for_end(run, "successful");
    assert_eq!(ended["scm_revision"], planned);
    assert_eq!(ended["approval"]["decided_by"], "lead");
    assert_eq!(server.read("starts"), "first yes\n");
}

#[test]
fn nothing_runs_that_is_denied_expired_edited_or_has_a_failed_plan() {
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, {SURVEY}, approval: true, limit: a}},
          {{name: brief, {JOB}, {SURVEY}, approval: {{expires: 1s}}}},
          {{name: broken, {JOB}, approval: true, on_failure: undo}},
          {{name: undo, {JOB}, {SURVEY}}},
          {{name: leader, {JOB}, {SURVEY}, check: true, on_success: one}}]"
    );
    let server = TestServer::started(&jobs, TASK);
    let approver = server.new_token("lead --may approve");
    let [denied, edited, expired, broken] =
        ["one", "one", "brief", "broken"].map(|job| server.launch(job, ""));
    let state_at_end = |run, status| server.wait_for_end(run, status)["approval"]["state"].clone();
    wait_for_request(&server, denied);
    assert_eq!(decide(&server, &approver, denied, "deny"), 204);
    assert_eq!(state_at_end(denied, "canceled"), "denied");
    assert_eq!(state_at_end(expired, "canceled"), "expired");
    assert_eq!(state_at_end(broken, "failed"), "withdrawn");
    for run in [denied, expired, broken] {
        assert_eq!(decide(&server, &approver, run, "approve"), 400);
    }

    wait_for_request(&server, edited);
    server.change_jobs(&jobs.replace(", limit: a", ""));
    assert_eq!(decide(&server, &approver, edited, "approve"), 409);

    let rewritten = server.launch("one", "");
    wait_for_request(&server, rewritten);
    server.write("group_vars/all.yml", "other: 1");
    let refusal = server.request_as(
        &approver,
        &format!("POST /api/v2/workflow_approvals/{rewritten}/approve/"),
        "",
    );
    assert!(
        refusal.status == 409 && refusal.body.contains("group_vars/all.yml"),
        "{}",
        refusal.body
    );

    let relaunched = server.request(&format!("POST /api/v2/jobs/{denied}/relaunch/"), "").json();
    assert_eq!(relaunched["status"], "waiting");
    server.launch("leader", "");
    wait_until("the follow-up waits too", || {
        (server.get("jobs/?launch_type=workflow&status=waiting")["count"] == 1).then_some(())
    });
    assert_eq!(server.get("jobs/?name=undo")["count"], 0);
    assert_eq!(server.read("starts"), "");
}

#[test]
fn a_follow_up_is_part_of_what_is_approved_and_its_requester_cannot_approve_it() {
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, {SURVEY}, approval: true}},
          {{name: leader, {JOB}, {SURVEY}, check: true, on_success: one}},
          {{name: other, {JOB}, {SURVEY}}}]"
    );
    let mut server = TestServer::new(&jobs, TASK);
    server.token = server.new_token("author --may launch,approve");
    let approver = server.new_token("lead --may approve");
    server.start(&[]);
    server.launch("leader", "");
    let request = wait_until("the follow-up waits", || {
        server.get("workflow_approvals/?status=pending")["results"].get(0).cloned()
    });
    let run = request["id"].as_i64().unwrap();
    assert_eq!(request["can_approve_or_deny"], false);
    assert_eq!(server.get(&format!("jobs/{run}/"))["requested_by"], "author");
    assert_eq!(decide(&server, &server.token, run, "approve"), 403);

    server.change_jobs(&jobs.replace("approval: true", "approval: true, on_success: other"));
    let approve = format!("POST /api/v2/workflow_approvals/{run}/approve/");
    let refusal = server.request_as(&approver, &approve, "");
    assert!(refusal.status == 409 && refusal.body.contains("on_success"), "{}", refusal.body);
}

#[test]
fn a_jobs_file_that_is_cut_before_its_approval_starts_nothing() {
    let jobs = format!("jobs:\n- <<: {{name: one, {JOB}, {SURVEY}}}\n  approval: true\n");
    let server = TestServer::started(&jobs, TASK);
    server.write("jobs.yml", &format!("# edited\n{}", jobs.replace("  approval: true\n", "")));
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(server.status(server.launch("one", "")), "waiting");
}

#[test]
fn retention_keeps_the_plan_of_a_run_that_it_keeps() {
    let jobs = format!(
        "{{retention: {{runs: 1}}, jobs: [{{name: one, {JOB}, {SURVEY}, approval: true}}]}}"
    );
    let server = TestServer::started(&jobs, TASK);
    let approver = server.new_token("lead --may approve");
    for _ in 0..2 {
        let run = server.launch("one", "");
        wait_for_request(&server, run);
        assert_eq!(decide(&server, &approver, run, "deny"), 204);
    }
    wait_until("the first is deleted", || (server.get("jobs/")["count"] == 2).then_some(()));
    assert_eq!(
        server.status(server.get("jobs/4/")["approval"]["plan"].as_i64().unwrap()),
        "successful"
    );
}

#[test]
fn killed_at_any_moment_it_loses_no_request_and_starts_none_unapproved() {
    let jobs = format!("jobs: [{{name: one, {JOB}, {SURVEY}, approval: true}}]");
    let mut server = TestServer::new(&jobs, TASK);
    let approver = server.new_token("lead --may approve");
    let mut runs = Vec::new();
    for round in 0..12 {
        server.start(&[]);
        runs.push(server.launch("one", &answer(round)));
        std::thread::sleep(std::time::Duration::from_millis(round * 37 % 200));
        server.stop("KILL");
    }
    server.start(&[]);
    for run in &runs {
        wait_for_request(&server, *run);
    }
    assert_eq!(server.read("starts"), "");

    for (run, round) in runs.iter().zip(0..) {
        assert_eq!(decide(&server, &approver, *run, "approve"), 204);
        std::thread::sleep(std::time::Duration::from_millis(round * 37 % 200));
        server.stop("KILL");
        server.start(&[]);
    }
    for (run, round) in runs.iter().zip(0..) {
        let ended = wait_until("the run ends", || {
            Some(server.get(&format!("jobs/{run}/"))).filter(|run| run["finished"].is_string())
        });
        let starts = server.read("starts").matches(&format!("first {round}\n")).count();
        let was_interrupted = ended["job_explanation"].to_string().contains("interrupted");
        let is_sound = if was_interrupted { starts <= 1 } else { starts == 1 };
        assert!(is_sound && ended["approval"]["state"] == "approved", "{starts}: {ended}");
    }
}
