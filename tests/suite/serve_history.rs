//! What the history keeps of a run, and a history of an earlier release.

use serde_json::{Value, json};

use crate::serve_support::JOB;
use crate::served::TestServer;

#[test]
fn editing_renaming_or_deleting_a_job_changes_none_of_its_runs() {
    let jobs = format!("jobs: [{{name: one, {JOB}, limit: a, extra_vars: {{size: 1}}}}]");
    let server = TestServer::started(&jobs, " [ping: ]");
    server.write("other.yml", "[]");
    let ended = server.wait_for_end(server.launch("one", ""), "successful");
    let definition = &ended["definition"];
    assert_eq!((&definition["playbook"], &definition["limit"]), (&json!("site.yml"), &json!("a")));
    for (edited, changes) in [
        (jobs.replace("one,", "one, description: new,"), json!([])),
        (jobs.replace("size: 1", "size: 2"), json!(["the values of its variables"])),
        (
            jobs.replace("site", "other").replace("limit: a", "limit: b"),
            json!(["playbook", "limit"]),
        ),
    ] {
        server.change_jobs(&edited);
        assert_eq!(server.get("jobs/1/"), ended);
        assert_eq!(server.get("jobs/1/relaunch/")["definition_changes"], changes);
    }
    server.change_jobs(&jobs.replace("one", "renamed"));
    assert_eq!(server.get("jobs/1/"), ended);
    assert_eq!(server.request("POST /api/v2/jobs/1/relaunch/", "").status, 400);
}

/// `tests/histories/README.md` says how the history was made.
#[test]
fn a_history_of_version_2_opens_whole() {
    let mut server = TestServer::new("", " []");
    std::fs::remove_dir_all(server.path("state")).unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories/version-2.tar.gz");
    assert!(server.command("tar").args(["-xf", archive]).status().unwrap().success());
    // The oldest run must not expire as the years pass.
    server.write("jobs.yml", &format!("retention: {{days: 36500}}\n{}", server.read("jobs.yml")));
    server.token = server.read("then/ops").trim().into();
    server.start(&[]);

    let then: Value = serde_json::from_str(&server.read("then/runs.json")).unwrap();
    let runs = then["results"].as_array().unwrap();
    assert_eq!(runs.len(), 5);
    for run in runs {
        let id = run["id"].as_i64().unwrap();
        let is_queued = run["status"] == "pending";
        if is_queued || run["status"] == "running" {
            server.wait_for_end(id, if is_queued { "successful" } else { "error" });
            continue;
        }
        let now = server.get(&format!("jobs/{id}/"));
        for (field, value) in run.as_object().unwrap() {
            assert_eq!(&now[field], value, "{field} of run {id}");
        }
        assert_eq!(server.stdout(id), server.read(&format!("then/{id}.txt")));
    }

    let viewer = server.read("then/viewer");
    let launch = "POST /api/v2/job_templates/greet/launch/";
    assert_eq!(server.request_as(viewer.trim(), "GET /api/v2/jobs/1/", "").status, 200);
    assert_eq!(server.request_as(viewer.trim(), launch, "").status, 403);
    assert_eq!(server.request("POST /api/v2/workflow_approvals/1/approve/", "").status, 403);
    assert_eq!(server.request("POST /api/v2/jobs/1/relaunch/", "").json()["id"], 6);
    server.wait_for_end(6, "successful");
}
