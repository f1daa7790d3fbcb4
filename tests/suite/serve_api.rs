//! AWX's API.

use serde_json::{Value, json};

use crate::served::{TestServer, http, wait_until};

const JOBS: &str = "
jobs:
  - {name: open, command: play, playbook: site.yml, inventory: hosts, extra_vars: {release: old, \
      own: '{{ 6 * 7 }}', flag: no, raw: !unsafe '{{ 1 }}'},
     ask: {limit: true, extra_vars: [release]}, host_config_key: knock, \
         schedule: 'DTSTART:20990105T020000Z RRULE:FREQ=DAILY;INTERVAL=1'}
  - {name: shut, command: play, playbook: site.yml, inventory: hosts}
  - {name: of-b, command: play, playbook: site.yml, inventory: hosts, limit: b, \
      host_config_key: knock, check: true}
";

#[test]
fn an_override_that_the_job_does_not_allow_is_refused() {
    let server = TestServer::started(JOBS, " []");
    for (job, body, field) in [
        ("shut", json!({ "limit": "a" }), "limit"),
        ("shut", json!({ "extra_vars": "release: 1" }), "extra_vars"),
        ("open", json!({ "extra_vars": { "ansible_connection": "ssh" } }), "extra_vars"),
        ("open", json!({ "extra_vars": { "release": { "{{ 1 }}": 1 } } }), "extra_vars"),
        ("open", json!({ "extra_vars": { "release": { "__ansible_vault": "x" } } }), "extra_vars"),
        ("open", json!({ "extra_vars": "@/etc/passwd" }), "extra_vars"),
        ("open", json!({ "limit": "a,@/etc/passwd" }), "limit"),
        (
            "open",
            json!({ "extra_vars": { "release": { "~lookup('pipe','id')~": 1 } } }),
            "extra_vars",
        ),
        ("open", json!({ "limit": "" }), "limit"),
        ("open", json!({ "job_tags": "a" }), "job_tags"),
        ("open", json!({ "verbosity": 3 }), "verbosity"),
        ("open", json!({ "inventory": 2 }), "inventory"),
        ("of-b", json!({ "job_type": "run" }), "job_type"),
    ] {
        let reply =
            server.request(&format!("POST /api/v2/job_templates/{job}/launch/"), &body.to_string());
        assert!(
            reply.status == 400 && reply.json()[field][0].is_string(),
            "{body}: {}",
            reply.body
        );
    }
    for (query, body) in [("", "{oops"), ("", "limit: a"), ("?limit=a", "")] {
        assert_eq!(
            server.request(&format!("POST /api/v2/job_templates/open/launch/{query}"), body).status,
            400,
            "{query}{body}"
        );
    }
    assert_eq!(
        server.request("POST /api/v2/job_templates/open/launch/", &"x".repeat(300_000)).status,
        413
    );
    assert_eq!(server.get("jobs/")["count"], 0);
}

#[test]
fn the_limit_on_a_body_is_exact_and_holds_on_every_route() {
    const LIMIT: usize = 256 << 10;
    let server = TestServer::started(JOBS, " []");
    for (line, status_within_limit) in [
        ("POST /api/v2/tokens/", 201),
        ("POST /api/login/", 401),
        ("PUT /api/v2/jobs/", 405),
        ("GET /nothing", 404),
    ] {
        assert_eq!(server.request(line, &" ".repeat(LIMIT)).status, status_within_limit, "{line}");
        let refusal = server.request(line, &" ".repeat(LIMIT + 1));
        assert_eq!(refusal.status, 413, "{line}");
        assert_eq!(refusal.json(), json!({ "detail": "The body is cut short, or over 256 KB." }));
        assert_eq!(refusal.headers("x-frame-options"), ["DENY"], "{line}");
    }
}

#[test]
fn a_body_is_json_or_a_form_whatever_its_label() {
    const FORM: &str = "application/x-www-form-urlencoded";
    let server = TestServer::started(JOBS, " []");
    let authorization = format!("Authorization: Bearer {}", server.token);
    let post = |content_type: &str, body: &str| {
        let content_type = format!("Content-Type: {content_type}");
        http(&server.address, "POST /api/v2/tokens/", &[&authorization, &content_type], body)
    };
    for (content_type, body, scope) in [
        (FORM, "scope=r%65ad", "read"),
        (FORM, r#"{"scope": "read"}"#, "read"),
        ("text/plain", "scope=read\n", "read"),
        ("application/json", "", "write"),
    ] {
        assert_eq!(post(content_type, body).json()["scope"], scope, "{content_type} {body}");
    }
    assert_eq!(post("application/json", "scope=read").status, 400);
    assert_eq!(post("multipart/form-data; boundary=x", "--x--").status, 415);
}

#[test]
fn a_launch_s_variables_are_data() {
    let tasks = r#"
    - set_fact: {again: "{{ release }}"}
    - debug: msg="{{ own }} {{ flag }} {{ raw }} {{ again }} {{ release | string | upper }}"
    - debug: var=release
    - include_vars: {file: more.yml, name: "{{ (release | string)[3:30] }}", hash_behaviour: merge}
      ignore_errors: true
    - debug: msg={{ item }}
      loop: "{{ [release] | flatten }}"
"#;
    let server = TestServer::started(JOBS, tasks);
    server.write("more.yml", "a: 1");
    let attack = "{{ lookup('pipe', 'touch ran') }}{% set a = lookup('pipe', 'touch ran') %}";
    for release in [json!(attack), json!([{ "deep": [attack] }])] {
        let run = server.launch(
            "open",
            &json!({ "limit": "a", "extra_vars": json!({ "release": release }).to_string() })
                .to_string(),
        );
        server.wait_for_end(run, "successful");
        let log = server.stdout(run);
        assert!(
            log.contains("42 False {{ 1 }}") && log.contains(attack) && !log.contains("[b]"),
            "{log}"
        );
    }
    server.wait_for_end(server.launch("open", r#"{"limit": "--extra-vars=a=b"}"#), "failed");
    assert!(!server.path("ran").exists());
}

#[test]
fn lists_events_and_stdout() {
    let server = TestServer::started(
        JOBS,
        "\n    - debug: msg={{ 'x' * 2000 }}\n      loop: '{{ range(300) | list }}'\n    - fail:\
         \n      when: inventory_hostname == 'b'",
    );
    server.wait_for_end(server.launch("open", r#"{"limit": "a"}"#), "successful");
    server.wait_for_end(server.launch("shut", ""), "failed");
    let relaunched =
        server.request("POST /api/v2/jobs/2/relaunch/", r#"{"hosts": "failed"}"#).json();
    assert_eq!(
        (&relaunched["job"], &relaunched["limit"], &relaunched["launch_type"]),
        (&json!(3), &json!("b"), &json!("relaunch"))
    );
    assert_eq!(
        server.request("POST /api/v2/jobs/1/relaunch/", r#"{"hosts": "failed"}"#).status,
        400
    );
    server.wait_for_end(3, "failed");

    let ids = |path: &str| {
        server.get(path)["results"]
            .as_array()
            .unwrap_or_else(|| panic!("{path}"))
            .iter()
            .map(|item| item["id"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    for (path, wanted) in [
        ("jobs/?order_by=-id&page_size=2", &[3, 2][..]),
        ("jobs/?order_by=-finished&page_size=2&page=2", &[1]),
        ("jobs/?failed=true&launch_type=manual", &[2]),
        ("jobs/?name__icontains=OP&created__gt=2020-01-01", &[1]),
        ("jobs/?id__in=1,3&status__in=failed,error", &[3]),
        ("jobs/?name=' OR 1 --", &[]),
        ("job_templates/2/jobs/", &[2, 3]),
        ("job_templates/?name__startswith=o&order_by=name", &[3, 1]),
        ("schedules/", &[1]),
    ] {
        assert_eq!(ids(&path.replace(' ', "%20")), wanted, "{path}");
    }
    assert_eq!(server.get("jobs/?page_size=2")["next"], "/api/v2/jobs/?page_size=2&page=2");
    assert_eq!(server.get("schedules/1/")["next_run"], "2099-01-05T02:00:00.000000Z");
    for path in [
        "jobs/?colour=red",
        "jobs/?id=x",
        "jobs/?order_by=1",
        "job_templates/?colour=red",
        "jobs/1/job_events/?colour=red",
        "jobs/1/stdout/?format=pdf",
    ] {
        assert_eq!(server.request(&format!("GET /api/v2/{path}"), "").status, 400, "{path}");
    }

    let text = server.stdout(2);
    assert!(text.len() > 1 << 20 && text.matches(&"x".repeat(2000)).count() == 600);
    let mut line = 0;
    let mut printed = String::new();
    for event in server.get("jobs/2/job_events/?order_by=start_line&no_truncate=True")["results"]
        .as_array()
        .unwrap()
    {
        assert_eq!(event["start_line"], line);
        if event["end_line"] != line {
            printed += &format!("{}\n", event["stdout"].as_str().unwrap());
        }
        line = event["end_line"].as_u64().unwrap();
    }
    assert_eq!(printed, text);
    let part = server.get("jobs/2/stdout/?format=json&start_line=5&end_line=-2");
    assert_eq!(
        part["content"],
        text.split_inclusive('\n').take(line as usize - 2).skip(5).collect::<String>()
    );
    let failed = server.get("jobs/2/job_events/?event=runner_on_failed");
    assert_eq!((&failed["count"], &failed["results"][0]["host_name"]), (&json!(1), &json!("b")));
    assert_eq!(
        server.get("jobs/2/job_events/?order_by=-counter&page_size=1")["results"][0]["event_data"]
            ["failures"],
        json!({ "b": 1 })
    );
    assert_eq!(
        server.get("jobs/2/job_host_summaries/?failed=true")["results"][0]["host_name"],
        "b"
    );

    let metrics = server.request("GET /metrics", "").body;
    assert!(
        metrics.contains("muster_runs{name=\"shut\",status=\"failed\"} 2\n")
            && metrics.contains("muster_last_run_success{name=\"shut\"} 0\n"),
        "{metrics}"
    );
}

#[test]
fn a_callback_runs_for_the_caller_alone() {
    let mut server =
        TestServer::started(JOBS, "\n    - wait_for: {path: '{{ playbook_dir }}/go', sleep: 1}");
    let call = |server: &TestServer, job: &str, headers: &[&str], body: &str| {
        http(&server.address, &format!("POST /api/v2/job_templates/{job}/callback/"), headers, body)
    };
    let message =
        |reply: crate::served::Reply| reply.json()["msg"].as_str().unwrap_or_default().to_owned();
    for (job, body) in [
        ("1", ""),
        ("1", "host_config_key=wrong"),
        ("2", "host_config_key="),
        ("9", "host_config_key=knock"),
    ] {
        assert_eq!(call(&server, job, &[], body).status, 403);
    }
    assert_eq!(
        message(call(&server, "of-b", &[], "host_config_key=knock")),
        "No matching host could be found!"
    );
    assert!(message(call(&server, "1", &[], "host_config_key=knock&limit=b")).contains("limit"));
    assert!(
        message(call(
            &server,
            "1",
            &[],
            r#"{"host_config_key": "knock", "extra_vars": {"ansible_host": "x"}}"#
        ))
        .contains("ansible_host")
    );

    let forwarded = ["X-Forwarded-For: 192.0.2.9, 192.0.2.2"];
    assert_eq!(
        call(&server, "1", &forwarded, "host_config_key=knock").headers("location"),
        ["/api/v2/jobs/1/"]
    );
    wait_until("it starts", || (server.status(1) == "running").then_some(()));
    assert_eq!(call(&server, "1", &[], r#"{"host_config_key": "knock"}"#).status, 201);
    assert_eq!(
        message(call(&server, "1", &[], "host_config_key=knock")),
        "Host callback job already pending."
    );
    server.write("go", "");
    let run: Value = server.wait_for_end(1, "successful");
    assert_eq!(
        (&run["limit"], &run["launch_type"], &run["host_counts"]["all"]),
        (&json!("a"), &json!("callback"), &json!(1))
    );

    server.write(
        "hosts",
        "localhost\nb ansible_host=192.0.2.2\nc ansible_host=192.0.2.3\nd ansible_host=192.0.2.3\n\
         [all:vars]\nansible_connection=local\n",
    );
    server.stop("TERM");
    server.start(&["--trusted-proxy", "127.0.0.1"]);
    for (headers, limit) in [(&forwarded[..], "b"), (&[], "localhost")] {
        let reply = call(&server, "1", headers, "host_config_key=knock");
        assert_eq!(
            server.request(&format!("GET {}", reply.headers("location")[0]), "").json()["limit"],
            limit
        );
    }
    assert_eq!(
        message(call(&server, "1", &["X-Forwarded-For: 192.0.2.3"], "host_config_key=knock")),
        "Multiple hosts matched the request!"
    );
    (0..10).for_each(|_| drop(call(&server, "1", &[], "host_config_key=guess")));
    assert_eq!(call(&server, "1", &[], "host_config_key=knock").status, 429);
}
