//! Launches: one run for one intention, and surveys.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::serve_support::{JOB, receive_webhook};
use crate::served::{TestServer, http, wait_until};

const LAUNCH: &str = "POST /api/v2/job_templates/one/launch/";

#[test]
fn an_idempotency_key_makes_one_run_also_at_once_and_after_a_restart() {
    let jobs =
        format!("{{retention: {{runs: 1}}, jobs: [{{name: one, {JOB}, ask: {{limit: true}}}}]}}");
    let mut server = TestServer::started(&jobs, " [ping: ]");
    let other_token = server.new_token("other");
    let send = |server: &TestServer, token: &str, line: &str, key: &str, body: &str| {
        let headers = [format!("Authorization: Bearer {token}"), format!("Idempotency-Key: {key}")];
        let reply = http(&server.address, line, &[&headers[0], &headers[1]], body);
        (reply.status, reply.json()["job"].as_i64())
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                assert_eq!(send(&server, &server.token, LAUNCH, "k", ""), (201, Some(1)))
            });
        }
    });
    server.stop("KILL");
    server.start(&[]);
    let relaunch = "POST /api/v2/jobs/1/relaunch/";
    for (token, line, key, body, expected) in [
        (&server.token, LAUNCH, "k", "", (201, Some(1))),
        (&server.token, LAUNCH, "k", "limit=a", (422, Some(1))),
        (&other_token, LAUNCH, "k", "", (201, Some(2))),
        (&server.token, relaunch, "again", "", (201, Some(3))),
        (&server.token, relaunch, "again", "", (201, Some(3))),
        (&server.token, LAUNCH, "mended", "verbosity=9", (400, None)),
        (&server.token, LAUNCH, "mended", "", (201, Some(4))),
    ] {
        assert_eq!(send(&server, token, line, key, body), expected, "{line} {key} {body}");
    }
    let keyless = [0; 2].map(|_| server.launch("one", ""));
    assert_eq!(keyless, [5, 6]);
    wait_until("retention has deleted a run", || {
        (server.request("GET /api/v2/jobs/5/", "").status == 404).then_some(())
    });
    assert_eq!(send(&server, &server.token, LAUNCH, "k", ""), (201, Some(1)));
}

#[test]
fn a_password_is_masked_in_its_usual_encodings_and_when_it_is_replaced() {
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, survey: [{{variable: pin, type: password}}], diff: true,
          limit: a, ask: {{verbosity: true}}}}]"
    );
    let tasks = "
    - debug: {msg: 'as {{ pin | urlencode }} {{ {1: pin} | urlencode }} {{ [pin] }} {{ pin | b64encode }}'}
    - {command: 'true {{ pin }}', ignore_errors: true}
    - copy: {content: \"user = me\\npin = {{ pin }}\\n\", dest: '{{ playbook_dir }}/used'}";
    let server = TestServer::started(&jobs, tasks);
    for password in ["Zebraé p@/ss", r#"Zebra"'9\x"#, "Zebra-third"] {
        let body = json!({ "extra_vars": { "pin": password }, "verbosity": 3 });
        let run = server.launch("one", &body.to_string());
        server.wait_for_end(run, "successful");
        let log = server.stdout(run);
        // The second word is how base64 begins for each of them.
        assert!(!log.contains("Zebra") && !log.contains("WmVicm"), "{log}");
        assert_eq!(log.contains("-pin = ******** (another value)"), run > 1, "{log}");
    }
    let refusal = server.request(LAUNCH, r#"{"extra_vars": "{pin:Zebra}"}"#);
    assert!(refusal.status == 400 && !refusal.body.contains("Zebra"), "{}", refusal.body);
}

#[test]
fn a_survey_gives_typed_variables_and_names_each_wrong_answer() {
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, ask: {{extra_vars: [free]}}, survey: [
          {{variable: note}},
          {{variable: count, type: integer, min: 1, max: 5, default: 2}},
          {{variable: zone, type: choice, choices: [east, west]}},
          {{variable: parts, type: multiselect, choices: [web, db], required: false}}]}}]"
    );
    let tasks = "\n    - debug: {msg: '{{ [note, count, zone, parts, free] | to_json }}'}";
    let server = TestServer::started(&jobs, tasks);
    let form = server.get("job_templates/one/launch/");
    assert_eq!(form["variables_needed_to_start"], json!(["note", "zone"]));
    assert_eq!(server.get("job_templates/one/survey_spec/")["spec"][1]["default"], 2);

    let refused = server.request(LAUNCH, r#"{"extra_vars": {"count": 9, "zone": "north"}}"#);
    let reasons = json!({
        "note": "It needs an answer.",
        "count": "It must be at most 5.",
        "zone": "It must be among east, west.",
    });
    assert_eq!((refused.status, &refused.json()["survey_errors"]), (400, &reasons));

    let answers = json!({"note": "{{ 1 + 1 }}", "zone": "west", "parts": ["db"], "free": 1});
    let run = server.launch("one", &json!({ "extra_vars": answers }).to_string());
    server.wait_for_end(run, "successful");
    let log = server.stdout(run).replace(['\\', '"'], "");
    assert!(log.contains("[{{ 1 + 1 }}, 2, west, [db], 1]"), "{log}");
}

#[test]
fn a_password_reaches_the_run_and_is_in_clear_nowhere_else() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let jobs = format!(
        "jobs: [{{name: one, {JOB}, survey: [{{variable: pin, type: password}}], diff: true,
          webhook: {{url: 'http://{}/', on: [change]}}}}]",
        receiver.local_addr().unwrap()
    );
    let tasks = "
    - debug: msg='it is {{ pin }}'
    - copy: {content: '{{ pin }}', dest: '{{ playbook_dir }}/used'}
    - wait_for: {path: '{{ playbook_dir }}/go', sleep: 1}";
    let mut server = TestServer::started(&jobs, tasks);
    let password = format!("sesame-{}", std::process::id());
    let run = server.launch("one", &json!({ "extra_vars": { "pin": password } }).to_string());
    wait_until("it is used", || (server.read("used") == password).then_some(()));
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        for part in ["cmdline", "environ"] {
            let bytes = std::fs::read(process.path().join(part)).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(&password), "{process:?}");
        }
    }
    let stored = |server: &TestServer| {
        server
            .command("grep")
            .args(["-rlDskip", &password, "state", "said"])
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(stored(&server), b"");
    server.write("go", "");
    let mut shown = receive_webhook(&receiver, "200 OK").to_string();
    let variables = server.wait_for_end(run, "successful")["extra_vars"].clone();
    assert_eq!(variables, Value::from(r#"{"pin":"$encrypted$"}"#));
    for path in ["api/v2/jobs/1/job_events/?no_truncate=1", "api/v2/jobs/1/stdout/", "ui/runs/1"] {
        shown += &server.request(&format!("GET /{path}"), "").body;
    }
    assert!(shown.contains("it is ********") && !shown.contains(&password), "{shown}");

    server.stop("KILL");
    server.start(&[]);
    std::fs::remove_file(server.path("used")).unwrap();
    let relaunch = "POST /api/v2/jobs/1/relaunch/";
    assert_eq!(server.request_as(&server.new_token("other"), relaunch, "").status, 403);
    assert_eq!(server.request(relaunch, "").status, 201);
    server.wait_for_end(2, "successful");
    assert_eq!((server.read("used"), stored(&server)), (password.clone(), Vec::new()));
}
