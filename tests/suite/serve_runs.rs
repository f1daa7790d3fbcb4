//! The job server's runs: schedules, queues, what follows a run, and crashes.

use std::io::Write;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::serve_support::{JOB, receive_webhook};
use crate::served::{TestServer, wait_until};
use crate::stand_ins::galaxy;

/// A task that records each start, and then waits until the file `go` exists.
const BLOCKING_TASK: &str = "\n    - shell: echo $$ >>{{ playbook_dir | quote }}/starts; \
    until test -e {{ playbook_dir | quote }}/go; do sleep 0.05; done\n      run_once: true\
    \n      check_mode: false";

fn wait_for_starts(server: &TestServer, count: usize) {
    wait_until("runs start", || (server.read("starts").lines().count() >= count).then_some(()));
}

fn column(server: &TestServer, query: &str, field: &str) -> Vec<Value> {
    server.get(&format!("jobs/?{query}"))["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run[field].clone())
        .collect()
}

#[test]
fn changing_runs_on_one_inventory_run_one_at_a_time_and_others_do_not_wait() {
    let mut server = TestServer::new(
        &format!(
            "jobs: [{{name: one, {JOB}}}, {{name: two, {JOB}}}, \
             {{name: three, {JOB}, check: true}}, \
             {{name: apart, command: play, playbook: site.yml, inventory: other}}]"
        ),
        BLOCKING_TASK,
    );
    server.write("other", "c ansible_connection=local");
    server.start(&[]);
    let runs = ["one", "two", "one", "three", "apart"].map(|job| server.launch(job, ""));
    wait_for_starts(&server, 3);
    assert_eq!(
        runs.map(|run| server.status(run)),
        ["running", "pending", "pending", "running", "running"]
    );
    assert_eq!(server.request("POST /api/v2/jobs/3/cancel/", "").status, 202);
    assert_eq!(server.request("POST /api/v2/jobs/1/cancel/", "").status, 202);
    assert_eq!(server.wait_for_end(1, "canceled")["job_explanation"], "ops canceled it.");
    wait_for_starts(&server, 4);
    server.write("go", "");
    server.wait_for_end(2, "successful");
    assert_eq!(
        (server.status(3).as_str(), server.request("POST /api/v2/jobs/2/cancel/", "").status),
        ("canceled", 405)
    );
}

#[test]
fn a_queued_run_outlives_every_passing_state_of_the_jobs_file() {
    let whole =
        format!("jobs:\n- {{name: first, {JOB}}}\n- name: second\n  <<: {{{JOB}}}\n  limit: a\n");
    let server = TestServer::started(&whole, BLOCKING_TASK);
    server.launch("first", "");
    let queued = server.launch("second", "");
    wait_for_starts(&server, 1);
    let has_fault = || server.request("GET /ui/jobs", "").json()["fault"].as_str().map(drop);
    std::fs::remove_file(server.path("jobs.yml")).unwrap();
    wait_until("the missing file is noticed", has_fault);
    server.change_jobs(&format!("jobs: [{{name: first, {JOB}}}]"));
    server.write("go", "");
    server.wait_for_end(1, "successful");
    let explanation = server.get(&format!("jobs/{queued}/"))["job_explanation"].to_string();
    assert!(explanation.contains("not in the jobs file"), "{explanation}");
    // The job is back, but its last line is not there yet.
    server.change_jobs(whole.strip_suffix("  limit: a\n").unwrap());
    server.change_jobs(&whole);
    assert_eq!(server.wait_for_end(queued, "successful")["limit"], "a");
}

#[test]
fn a_schedule_queues_one_run_or_skips_and_catches_up_once_after_downtime() {
    let every_second = "schedule: '* * * * * *'";
    let mut server = TestServer::started(
        &format!(
            "jobs: [{{name: queues, {JOB}, {every_second}}}, \
             {{name: skips, {JOB}, {every_second}, overlap: skip, check: true}}]"
        ),
        BLOCKING_TASK,
    );
    wait_until("times are skipped", || {
        (server.read("said").matches("queues: a scheduled run is skipped").count() > 1)
            .then_some(())
    });
    assert_eq!(column(&server, "name=queues", "status"), ["running", "pending"]);
    assert_eq!(column(&server, "name=skips", "status"), ["running"]);

    server.write("jobs.yml", &format!("jobs: [{{name: yearly, {JOB}, schedule: '0 0 1 1 *'}}]"));
    wait_until("it is read", || server.get("job_templates/yearly/")["id"].as_i64());
    server.stop("TERM");
    rusqlite::Connection::open(server.path("state/muster.db"))
        .unwrap()
        .execute("UPDATE jobs SET served_until = served_until - 5 * 366 * 86400000", [])
        .unwrap();
    server.write("go", "");
    for _ in 0..2 {
        server.start(&[]);
        wait_until("it is made up for", || column(&server, "name=yearly", "id").pop());
        server.wait_for_end(server.launch("yearly", ""), "successful");
        assert_eq!(column(&server, "name=yearly&launch_type=scheduled", "status"), ["successful"]);
        server.stop("KILL");
    }
}

#[test]
fn after_kill_9_no_run_is_lost_or_repeated_and_an_interrupted_one_says_so() {
    let mut server = TestServer::started(&format!("jobs: [{{name: one, {JOB}}}]"), BLOCKING_TASK);
    server.write("go", "");
    let finished = server.wait_for_end(server.launch("one", ""), "successful");
    server.wait_for_end(server.launch("one", ""), "successful");
    std::fs::remove_file(server.path("go")).unwrap();
    let interrupted = server.launch("one", "");
    let queued = server.launch("one", "");
    wait_for_starts(&server, 3);
    assert!(
        server
            .muster("serve --state state --listen 127.0.0.1:0")
            .1
            .contains("another muster serve")
    );
    server.stop("KILL");
    let command = format!("/proc/{}/cwd", server.read("starts").lines().last().unwrap());
    wait_until("the run's command ends with the server", || std::fs::read_link(&command).err());
    // Simulate a server that died just before it stored the second run's end, and halfway through a
    // log write.
    rusqlite::Connection::open(server.path("state/muster.db"))
        .unwrap()
        .execute("UPDATE runs SET status = 'running', finished = NULL WHERE id = 2", [])
        .unwrap();
    for part in ["txt", "entries", "index"] {
        let path = server.path(&format!("state/logs-1/0/3.{part}"));
        let mut file = std::fs::File::options().append(true).open(path).unwrap();
        write!(file, "torn").unwrap();
    }

    server.write("go", "");
    server.start(&[]);
    server.wait_for_end(queued, "successful");
    assert_eq!(server.get("jobs/1/"), finished);
    assert_eq!(server.wait_for_end(2, "successful")["host_counts"]["changed"], 1);
    assert!(
        server.wait_for_end(interrupted, "error")["job_explanation"]
            .as_str()
            .unwrap()
            .contains("interrupted")
    );
    let log = server.stdout(interrupted);
    assert!(
        log.contains("PLAY [all]") && log.contains("interrupted") && !log.contains("torn"),
        "{log}"
    );
    assert_eq!(server.read("starts").lines().count(), 4);
}

#[test]
fn killed_at_any_moment_it_starts_no_run_twice() {
    let tasks = "\n    - shell: echo {{ number }} >>{{ playbook_dir | quote }}/starts\
        \n      run_once: true";
    let mut server = TestServer::new(
        &format!("jobs: [{{name: one, {JOB}, ask: {{extra_vars: [number]}}}}]"),
        tasks,
    );
    let mut seen_successful = Vec::new();
    for round in 0..12 {
        server.start(&[]);
        for step in 1..=2 {
            server.launch(
                "one",
                &json!({ "extra_vars": { "number": round * 2 + step } }).to_string(),
            );
        }
        std::thread::sleep(std::time::Duration::from_millis(round * 37 % 200));
        seen_successful.extend(column(&server, "status=successful", "id"));
        server.stop("KILL");
    }
    server.start(&[]);
    wait_until("all have ended", || {
        column(&server, "status__in=pending,running", "id").is_empty().then_some(())
    });
    let starts = server.read("starts");
    let statuses = column(&server, "", "status");
    assert_eq!(statuses.len(), 24);
    for (status, id) in statuses.iter().zip(1..) {
        let count = starts.lines().filter(|line| *line == id.to_string()).count();
        assert!(
            status == "successful" && count == 1
                || status == "error" && count <= 1 && !seen_successful.contains(&id.into()),
            "{id}: {status}, {count}"
        );
    }
}

#[test]
fn a_timeout_a_follow_up_and_webhooks() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let hook = format!(
        "webhook: {{url: 'http://{}/hook-secret', on: [failure, recovery, change]}}",
        receiver.local_addr().unwrap()
    );
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, timeout: 1, on_failure: mend, {hook}}}, \
         {{name: mend, command: play, playbook: mend.yml, inventory: hosts}}]"
    );
    let mut server = TestServer::new(&jobs, BLOCKING_TASK);
    server.write(
        "mend.yml",
        "[{hosts: a, gather_facts: false, tasks: [{file: {path: '{{ playbook_dir }}/go', \
         state: touch}}]}]",
    );
    server.start(&["--public-url", "https://jobs.example/"]);
    let delivered = |status: &str| receive_webhook(&receiver, status);
    assert!(
        server.wait_for_end(server.launch("one", ""), "failed")["job_explanation"]
            .as_str()
            .unwrap()
            .contains("timeout")
    );
    assert_eq!(delivered("503 Busy")["events"], json!(["failure"]));
    assert_eq!(delivered("200 OK")["url"], "https://jobs.example/runs/1");
    assert_eq!(server.wait_for_end(2, "successful")["name"], "mend");

    server.write("jobs.yml", &jobs.replace("timeout: 1", "timeout: 1h"));
    wait_until("it is read", || {
        (server.get("job_templates/one/")["timeout"] == 3600).then_some(())
    });
    server.wait_for_end(server.launch("one", r#"{"job_type": "check"}"#), "successful");
    server.launch("one", "");
    let body = delivered("200 OK");
    assert_eq!(
        (&body["id"], &body["events"], &body["hosts"]["a"]["changed"]),
        (&json!(4), &json!(["recovery", "change"]), &json!(1))
    );
    assert!(!server.read("said").contains("hook-secret"));
}

#[test]
fn a_limited_run_passes_its_limit_on_and_does_not_clear_the_failure_metric() {
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, ask: {{limit: true}}, on_success: two}}, {{name: two, {JOB}}}]"
    );
    let server = TestServer::started(
        &jobs,
        "\n    - debug:\n    - assert: {that: inventory_hostname == 'a'}\n    - debug:",
    );
    server.wait_for_end(server.launch("one", ""), "failed");
    server.wait_for_end(server.launch("one", "limit=a"), "successful");
    assert_eq!(server.wait_for_end(3, "successful")["limit"], "a");
    assert!(
        server.request("GET /metrics", "").body.contains("muster_last_run_success{name=\"one\"} 0")
    );
    // Two tasks with the same name each get a bar in the summary.
    assert_eq!(
        server.request("GET /ui/runs/3", "").json()["summary"]["tasks"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn files_come_from_git_before_each_run() {
    let mut server = TestServer::new(
        &format!(
            "jobs: [{{name: one, {JOB}, git: {{url: origin, ref: main}}}}, \
             {{name: lost, {JOB}, git: {{url: nowhere}}}}]"
        ),
        " []",
    );
    server.write("origin/site.yml", "[{hosts: a, gather_facts: false, tasks: [debug: msg=first]}]");
    let first = server.commit();
    server.start(&[]);
    assert_eq!(server.wait_for_end(server.launch("one", ""), "successful")["scm_revision"], first);
    server.write("origin/site.yml", "- hosts: a\n  tasks: [lineinfle: {}]");
    server.commit();
    server.wait_for_end(server.launch("one", ""), "failed");
    assert!(
        server.stdout(1).contains("first") && server.stdout(2).contains("did you mean lineinfile")
    );
    assert!(
        server.wait_for_end(server.launch("lost", ""), "error")["job_explanation"]
            .as_str()
            .unwrap()
            .contains("could not fetch nowhere")
    );
}

#[test]
fn old_runs_are_deleted_with_their_logs_and_a_newer_database_is_left_alone() {
    let mut server = TestServer::started(
        &format!("{{retention: {{runs: 2}}, jobs: [{{name: one, {JOB}}}, {{name: two, {JOB}}}]}}"),
        " [ping: ]",
    );
    for job in ["two", "two", "one", "one", "one"] {
        server.wait_for_end(server.launch(job, ""), "successful");
    }
    wait_until("the third is deleted", || {
        (column(&server, "", "id") == [1, 2, 4, 5]).then_some(())
    });
    let database = rusqlite::Connection::open(server.path("state/muster.db")).unwrap();
    database.execute("UPDATE runs SET finished = 0 WHERE id < 3", []).unwrap();
    wait_until("all but a job's last expire", || {
        (column(&server, "", "id") == [2, 4, 5]).then_some(())
    });
    assert_eq!(
        (
            server.get("jobs/")["count"].as_i64(),
            server.path("state/logs-1/0").read_dir().unwrap().count()
        ),
        (Some(3), 9)
    );

    server.stop("TERM");
    database.execute_batch("PRAGMA user_version = 99").unwrap();
    assert!(server.muster("serve --state state").1.contains("from a newer muster"));
}

#[test]
fn a_page_that_falls_behind_gets_a_screenful_and_loses_no_line() {
    let flood =
        "\n    - {debug: 'msg=line-{{ item }}.', loop: '{{ range(500) | list }}', run_once: true}";
    let server = TestServer::started(
        &format!("jobs: [{{name: one, {JOB}}}]"),
        &[flood, BLOCKING_TASK].concat(),
    );
    let get_page = |query: &str| server.request(&format!("GET /ui/runs/1{query}"), "").json();
    let entries = |window: &Value| window["entries"].as_array().unwrap().clone();
    server.launch("one", "");
    wait_until("all is logged", || server.stdout(1).contains("TASK [shell]").then_some(()));

    let lagging = get_page("?after=1");
    assert_eq!(lagging["run"]["status"], "running");
    let mut shown = entries(&lagging["log"]);
    assert_eq!((shown.len(), &lagging["log"]["has_earlier"]), (60, &json!(true)));
    // The window that is shared among viewers who have fallen behind must not be served to other
    // viewers.
    let near = shown[0]["number"].as_u64().unwrap() - 100;
    for (query, count) in [
        ("?after=0", 300),
        (&format!("?after={near}"), 160),
        ("?after=1&only=failed", 0),
        ("?after=1&host=b", 0),
    ] {
        get_page("?after=1");
        assert_eq!(entries(&get_page(query)["log"]).len(), count, "{query}");
    }
    for _ in 0..2 {
        shown.splice(..0, entries(&get_page(&format!("/log?before={}", shown[0]["number"]))));
    }
    assert_eq!(shown.len(), 500);
    for (item, entry) in shown.iter().enumerate() {
        assert!(entry["text"].as_str().unwrap().contains(&format!("line-{item}.")), "{entry}");
    }

    server.write("go", "");
    wait_until("the page sees the end", || {
        Some(get_page("?after=1")).filter(|page| page["run"]["status"] == "successful")
    });
    let last = entries(&get_page("?after=1")["log"]);
    assert_eq!((last.len(), &last[299]["class"]), (300, &json!("recap")));
}

#[test]
fn a_job_from_git_installs_its_requirements_once_for_each_commit() {
    let galaxy = galaxy::start(galaxy::sample(), None);
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, git: {{url: origin}}}}, \
         {{name: bare, {JOB}, git: {{url: origin, requirements: false}}}}]"
    );
    let mut server = TestServer::new(&jobs, " []");
    server.write("origin/ansible.cfg", &format!("[galaxy]\nserver = {}\n", galaxy.url));
    server.write("origin/collections/requirements.yml", "collections: [acme.db]");
    server.write(
        "origin/site.yml",
        "- {hosts: a, gather_facts: false, roles: [acme.users, acme.db.main]}",
    );
    server.start(&[]);
    let commit = |version: &str| {
        server.write("origin/roles/requirements.yml", &format!("['acme.users,{version}']"));
        server.commit();
    };
    for version in ["1.0", "2.0"] {
        commit(version);
        for asks_galaxy in [true, false] {
            let run = server.launch("one", "");
            server.wait_for_end(run, "successful");
            let output = server.stdout(run);
            assert!(output.contains(&format!("acme.users is {version}")), "{output}");
            assert_eq!(!galaxy.take_requests().is_empty(), asks_galaxy);
        }
    }
    server.wait_for_end(server.launch("bare", ""), "failed");
    assert!(galaxy.take_requests().is_empty() && !server.path(".ansible/roles").exists());
    commit("3.0");
    let run = server.wait_for_end(server.launch("one", ""), "error");
    assert!(run["job_explanation"].as_str().unwrap().contains("it has no version 3.0"), "{run}");
}
