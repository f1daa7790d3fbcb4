//! The jobs file: its errors, reloading it, and the CronJobs that are rendered from it.

use serde_json::{Value, json};

use crate::served::{TestServer, wait_until};

const JOBS: &str =
    "jobs:\n  - name: one\n    command: play\n    playbook: site.yml\n    inventory: hosts\n";

#[test]
fn a_bad_file_is_an_error_that_names_its_location() {
    let server = TestServer::new("", " []");
    let with_line = |line: &str| format!("{JOBS}    {line}\n");
    for (text, message) in [
        (String::new(), "`jobs`"),
        (format!("version: 2\n{JOBS}"), "version 1, not 2"),
        (JOBS.replace("play\n", "remove\n"), "jobs.yml:3: "),
        (JOBS.replace("site.yml", "gone.yml"), "gone.yml"),
        (JOBS.replace("one", "12"), "more than digits"),
        (JOBS.replace("play\n", "scale\n"), "has a playbook if"),
        (JOBS.replace("play\n", "maintain\n"), "a job has hosts"),
        (with_line("hosts: kube_node"), "a job has hosts"),
        (with_line("hosts: -e").replace("play\n", "maintain\n"), "must not begin with '-'"),
        (with_line("hosts: all\n    shards: 2").replace("play\n", "maintain\n"), "no shards"),
        (with_line("backup: {folder: a, recipients: b}"), "if its command is backup"),
        (JOBS.to_owned() + &JOBS[6..], "jobs.yml:6: the job one: another job"),
        (with_line("shedule: '@daily'"), "`shedule`"),
        (with_line("schedule: '* * *'"), "jobs.yml:6: the job one: its schedule"),
        (with_line("timeout: soon"), "'soon'"),
        (with_line("on_success: one"), "cycle"),
        (with_line("on_failure: onw"), "did you mean one?"),
        (with_line("ask: {extra_vars: [ansible_ssh_common_args]}"), "may never set"),
        (with_line("args: [--new-only]"), "--new-only"),
        (with_line("args: [--limit=a]"), "may not hold"),
        (with_line("extra_vars: [a]"), "must be a map"),
        (with_line("ssh_key: no-key"), "no-key"),
        (
            with_line("webhook: https://example.com/secret"),
            "invalid type: text, expected a map with url",
        ),
        (with_line("webhook: {url: nonsense}"), "webhook"),
        (with_line("git: {url: 'https://me:pass@example.com/r'}"), "credential"),
    ] {
        server.write("jobs.yml", &text);
        let (code, output) = server.muster("serve --state state --listen nowhere");
        assert!(code == 1 && output.contains("jobs.yml") && output.contains(message), "{output}");
    }
}

#[test]
fn check_gives_each_mistake_its_line_and_its_near_miss() {
    let server = TestServer::new(JOBS, " []");
    assert_eq!(server.muster("serve --check"), (0, "jobs.yml is valid: 1 job\n".into()));
    let with = |lines: &str| format!("{JOBS}    {}\n", lines.replace('\n', "\n    "));
    for (text, line, advice) in [
        (format!("{JOBS}max_runing: 2\n"), 6, "did you mean max_running?"),
        (format!("{JOBS}timezone: Europe/Berln\n"), 6, "did you mean Europe/Berlin?"),
        (format!("{JOBS}retention:\n  days: 0\n"), 7, "at least 1 day"),
        (JOBS.replace("play\n", "paly\n"), 3, "did you mean play?"),
        (JOBS.replace("site.yml", "site.yaml"), 4, "did you mean site.yml?"),
        (JOBS.replace(" hosts", "\n      - hosts\n      - host"), 7, "did you mean hosts?"),
        (JOBS.replace("    command: play\n", ""), 2, "`command` is missing"),
        (JOBS.replace("    playbook", "   playbook"), 4, "not valid YAML"),
        (
            JOBS.replace("    playbook", "\tplaybook"),
            3,
            "line 4: YAML cannot be indented with a tab",
        ),
        (with("shedule: '@daily'"), 6, "did you mean schedule?"),
        (with("schedule: '61 * * * *'"), 6, "its schedule"),
        (with("schedule: '@dayly'"), 6, "did you mean @daily?"),
        (with("timeout: 1h\ntimeout: 2h"), 7, "`timeout` is there twice"),
        (with("args:\n- -v\n- -vlweb"), 8, "may not hold -l"),
        (with("check: maybe"), 6, "boolean"),
        (with("overlap: skipp"), 6, "did you mean skip?"),
        (with("on_success: onw"), 6, "did you mean one?"),
        (with("args: [--folow]"), 6, "--follow"),
        (with("ssh_key: host"), 6, "did you mean hosts?"),
        (with("ask:\n  limits: true"), 7, "did you mean limit?"),
        (with("webhook:\n  url: http://example.com\n  on: [failur]"), 8, "did you mean failure?"),
        (with("approval:\n  expire: 1h"), 7, "did you mean expires?"),
        (with("survey:\n- variable: v\n  type: pasword"), 8, "did you mean password?"),
        (
            with("survey:\n- variable: v\n  type: choice\n  choices: [east]\n  default: est"),
            10,
            "east?",
        ),
        (with("schedule: '@daily'\nsurvey:\n- variable: v"), 8, "needs a default"),
    ] {
        server.write("jobs.yml", &text);
        let (code, output) = server.muster("serve --check");
        let is_placed = output.contains(&format!("jobs.yml:{line}:"));
        assert!(code == 1 && is_placed && output.contains(advice), "{text}{output}");
    }
    server.write("jobs.yml", &with("ssh_key: only-on-the-server"));
    assert_eq!(server.muster("serve --check --without-secrets").0, 0);
}

#[test]
fn a_bad_edit_keeps_the_old_jobs_and_a_job_keeps_its_id() {
    let server = TestServer::started(JOBS, " []");
    server.write("jobs.yml", "jobs: [");
    wait_until("it is noticed", || {
        server.request("GET /ui/jobs", "").json()["fault"].as_str().map(drop)
    });
    assert!(server.request("GET /metrics", "").body.contains("muster_jobs_file_ok 0"));
    server.wait_for_end(server.launch("one", ""), "successful");
    server.write("jobs.yml", &(JOBS.replace("one", "zero") + &JOBS[6..]));
    wait_until("it is read", || (server.get("job_templates/zero/")["id"] == 2).then_some(()));
    assert_eq!(
        (
            &server.get("job_templates/one/")["id"],
            &server.request("GET /ui/jobs", "").json()["fault"]
        ),
        (&json!(1), &Value::Null)
    );
}

#[test]
fn jobs_become_cron_jobs() {
    let jobs = "
kubernetes: {image: registry.example/muster:1, namespace: ops, files: {configMap: {name: files}}}
jobs:
  - {name: Add workers, command: scale, inventory: hosts, schedule: '*/10 * * * 5-7', \
      timezone: Europe/Berlin, timeout: 1h, ssh_key: keys/id, shards: 3,
     extra_vars: {a: $(HOME)}, webhook: {url: 'https://example.com'}}
  - {name: by-hand, <<: {command: certs renew, inventory: hosts}, \
      git: {url: 'https://example.com/r'}}
";
    let (code, output) = TestServer::new(jobs, " []").muster("serve --render kubernetes");
    let (text, warnings) = output.split_once("[WARNING]").unwrap();
    assert!(code == 0 && warnings.contains("cannot have its webhook"), "{output}");
    let read = |text| {
        serde_json::to_value(muster_inventory::parse_yaml(text, "it").unwrap().value).unwrap()
    };
    let [sharded, plain] = &text.split("---\n").skip(1).map(read).collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert_eq!(
        (&sharded["metadata"]["name"], &sharded["spec"]["timeZone"], &plain["spec"]["suspend"]),
        (&json!("add-workers"), &json!("Europe/Berlin"), &json!(true))
    );
    assert_eq!(sharded["spec"]["schedule"], "*/10 * * * 5-6,0");
    let job = &sharded["spec"]["jobTemplate"]["spec"];
    assert_eq!((&job["completions"], &job["activeDeadlineSeconds"]), (&json!(3), &json!(3600)));
    let words = json!([
        "scale",
        "--inventory=hosts",
        "--private-key=/secrets/id",
        "--diff",
        "--mask-vaults",
        "--hide-private-diffs",
        r#"--extra-vars={"a":"$$(HOME)"}"#,
        "--shard=$(JOB_COMPLETION_INDEX)/3"
    ]);
    assert_eq!(job["template"]["spec"]["containers"][0]["args"], words);
    assert_eq!(
        plain["spec"]["jobTemplate"]["spec"]["template"]["spec"]["initContainers"][0]["args"],
        json!(["https://example.com/r", "HEAD", "", "", "muster"])
    );
}

#[test]
fn shards_split_the_hosts_by_name_alone() {
    let server = TestServer::new("", " []");
    let shard = |hosts: &str, index: usize| {
        let (code, output) =
            server.muster(&format!("exec all -i {hosts} --list-hosts --shard {index}/3"));
        assert_eq!(code, 0, "{output}");
        output.lines().filter_map(|line| line.strip_prefix("    ")).collect::<Vec<_>>().join(" ")
    };
    // A host's shard is the first four bytes of its name's SHA-256, modulo 3.
    assert_eq!([0, 1, 2].map(|index| shard("a,b,c,d,e,f", index)), ["b f", "d", "a c e"]);
    assert_eq!([0, 1, 2].map(|index| shard("a,", index)), ["", "", "a"]);
    server.write(
        "made.yml",
        "[{hosts: localhost, gather_facts: false, \
            tasks: [{add_host: 'name={{ item }} groups=new', loop: [b, d, e]}]},
        {hosts: new, gather_facts: false, tasks: [debug: msg=visited]}]",
    );
    for index in 0..3 {
        assert_eq!(
            server
                .muster(&format!("play made.yml -i a, --shard {index}/3"))
                .1
                .matches("visited")
                .count(),
            1
        );
    }
    assert!(server.muster("play site.yml -i hosts --shard 3/3").1.contains("from 0 to N-1"));
}

#[test]
fn the_example_is_served() {
    let mut server = TestServer::new("", " []");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/jobs.yml");
    // Remove the example's schedules, since its hosts are fictional.
    let text = std::fs::read_to_string(example).unwrap().replace("schedule:", "description:");
    server.write("jobs.yml", &text.replace("home-lab/", &example.replace("jobs.yml", "home-lab/")));
    server.start(&[]);
    assert_eq!(server.get("job_templates/")["count"], 5);
    assert_eq!(server.muster(&format!("serve --render kubernetes --jobs {example}")).0, 0);
}
