//! The job server's pages, in Chromium.

use crate::served::{TestServer, wait_until};
use crate::support::Browser;

const JOBS: &str = "
jobs:
  - {name: baseline, description: Settings that every host has, command: play, \
      playbook: site.yml, inventory: hosts, schedule: '0 3 1 1 *',
     timezone: Europe/Berlin, diff: true, ask: {limit: true, extra_vars: [release]}}
  - {name: long-log, command: play, playbook: long.yml, inventory: hosts}
";
const TASKS: &str = "
    - name: Write the settings
      copy: {content: \"port = 80\\nrelease = {{ release | default('1.4') }}\\n\", \
          dest: \"{{ playbook_dir }}/{{ inventory_hostname }}.conf\"}
    - name: Wait for the go-ahead
      wait_for: {path: \"{{ playbook_dir }}/go\", sleep: 1}
    - name: Check the service
      shell: test {{ inventory_hostname }} = a || { echo '<img src=x onerror=window.ran=1>' >&2; \
          false; }
";

#[test]
fn smoke_the_pages_launch_follow_filter_and_cancel() {
    let mut server = TestServer::new(JOBS, TASKS);
    server.write(
        "long.yml",
        "[{hosts: a, gather_facts: false, tasks: [{debug: 'msg=line-{{ item }}.', \
         loop: '{{ range(500) | list }}'}]}]",
    );
    server.start(&[]);
    let browser = Browser::open();
    let url = |path: &str| format!("http://{}{path}", server.address);
    browser.navigate(&url("/"));
    browser.type_keys("wrong\n");
    browser.wait_for_text("form", "not valid");
    browser.check_layout("login");
    browser.type_keys(&format!("{}\n", server.token));
    browser.wait_for_text("main", "Never run");

    // Launch the job with the keyboard alone.
    browser.tab_to("Launch baseline");
    browser.type_keys("\n");
    browser.wait_for_text("dialog", "It may change hosts");
    browser.type_keys("\t<b>1.5</b>");
    browser.check_layout("launch");
    browser.type_keys("\n");
    browser.wait_for_text(".log", "+release = <b>1.5</b>");
    browser.wait_for_text("main", "running");
    server.write("go", "");
    browser.wait_for_text("main", "Relaunch on failed hosts");
    browser.wait_for_text(".log", "<img src=x");
    assert_eq!(
        browser.evaluate("[window.ran, document.querySelector('main img, main b')]").to_string(),
        "[null,null]"
    );
    browser.wait_for_text(".split .side", "Wait for the go-ahead");
    browser.check_layout("run");

    browser.click("Failures");
    wait_until("only the failure is shown", || {
        Some(browser.text_of(".log"))
            .filter(|log| log.contains("fatal: [b]") && !log.contains("[a]"))
    });
    browser.click("Everything");
    browser.click("a");
    wait_until("only a is shown", || {
        Some(browser.text_of(".log"))
            .filter(|log| log.contains("changed: [a]") && !log.contains("[b]"))
    });

    std::fs::remove_file(server.path("go")).unwrap();
    browser.click("Relaunch on failed hosts…");
    browser.click("Relaunch");
    browser.wait_for_text("h1", "#2");
    browser.click("Cancel");
    browser.wait_for_text("main", "ops canceled it");
    assert_eq!(server.get("jobs/2/")["limit"], "b");

    browser.click("Jobs");
    browser.click("Check long-log");
    browser.wait_for_text("dialog", "changes nothing");
    browser.type_keys("\t\n");
    browser.wait_for_text(".log", "line-499.");
    assert_eq!(server.wait_for_end(3, "successful")["job_type"], "check");
    // A page that followed a slow run has every line, but a newly loaded page has only the last
    // lines.
    browser.navigate(&url("/runs/3"));
    browser.wait_for_text(".log", "line-499.");
    assert!(!browser.text_of(".log").contains("line-0."));
    browser.click("Show earlier lines");
    browser.wait_for_text(".log", "line-0.");

    for (width, screen) in [(1280, "wide"), (390, "phone")] {
        browser.resize(width, 800);
        for (name, path, words) in [
            ("jobs", "/", "Europe/Berlin"),
            ("runs", "/runs", "3 runs"),
            ("log", "/runs/1", "Recap"),
        ] {
            browser.navigate(&url(path));
            browser.wait_for_text("main", words);
            browser.check_layout(&format!("{name}-{screen}"));
        }
    }

    browser.click("Sign out");
    browser.wait_for_text("form", "Token");
    browser.type_keys(&server.muster("token create viewer --read-only --state state").1);
    browser.wait_for_text("main", "baseline");
    assert_eq!(browser.evaluate("document.querySelectorAll('main button').length"), 0);
}

fn sign_in(browser: &Browser, server: &TestServer, token: &str) {
    browser.navigate(&format!("http://{}/login", server.address));
    browser.type_keys(&format!("{token}\n"));
    browser.wait_for_text("h1", "Jobs");
}

#[test]
fn smoke_the_pages_start_no_run_by_accident() {
    let mut server = TestServer::new(JOBS, TASKS);
    server.write("long.yml", "[]");
    server.start(&[]);
    let browser = Browser::open();
    sign_in(&browser, &server, &server.token);
    let run_count = || server.get("jobs/")["count"].as_i64().unwrap();

    browser.click_twice("Launch baseline", 50);
    browser.wait_for_text("dialog", "It may change hosts");
    browser.click_twice("Launch", 0);
    browser.wait_for_text("h1", "#1");
    browser.go_back();
    browser.wait_for_text("h1", "Jobs");
    assert_eq!(browser.evaluate("document.querySelectorAll('dialog[open]').length"), 0);
    browser.navigate(&format!("http://{}/runs/1", server.address));
    browser.click_twice("Cancel", 2500);
    server.wait_for_end(1, "canceled");
    assert_eq!(run_count(), 1);

    // The server takes the relaunch, but its reply is lost. The user reloads, and tries again.
    server.write("jobs.yml", &JOBS.replace("diff: true", "limit: a"));
    wait_until("it is read", || (server.get("job_templates/1/")["limit"] == "a").then_some(()));
    browser.resize(390, 800);
    for is_lost in [true, false] {
        browser.navigate(&format!("http://{}/runs/1", server.address));
        browser.wait_for_text("main", "Canceled by");
        browser.tab_to("Relaunch…");
        browser.type_keys("\n");
        browser.wait_for_text("dialog", "The job has changed since, in diff, limit.");
        browser.check_layout("relaunch-phone");
        if is_lost {
            browser.evaluate(
                "((real) => { window.fetch = (...all) => real(...all).then(() => Promise.reject()) })(fetch)",
            );
        }
        browser.type_keys("\t\n");
        browser.wait_for_text(
            if is_lost { "dialog" } else { "h1" },
            if is_lost { "does not answer" } else { "#2" },
        );
    }
    assert_eq!(run_count(), 2);
}

#[test]
fn smoke_the_pages_ask_a_survey_and_take_an_approval_on_a_phone_by_keyboard() {
    let jobs = "
jobs:
  - name: roll-out
    description: A new release on the web servers
    command: play
    playbook: site.yml
    inventory: hosts
    diff: true
    approval: true
    survey:
      - {variable: release, question: Release, help: As in its <b>tag</b>.}
      - {variable: workers, question: Workers, type: integer, min: 1, max: 8}
      - {variable: zone, question: Zone, type: choice, choices: [east, west], default: east}
      - {variable: parts, question: Parts, type: multiselect, choices: [web, cache]}
      - {variable: pin, question: PIN of the key, type: password}
  - {name: unseen, command: play, playbook: site.yml, inventory: hosts}
";
    let tasks = "
    - name: Write the settings
      copy:
        dest: '{{ inventory_hostname }}.conf'
        content: \"release = {{ release }}\\nworkers = {{ workers * 2 }}\\n\\
          zone = {{ zone }}\\nparts = {{ parts | join(',') }}\\npin = {{ pin }}\\n\"";
    let server = TestServer::started(jobs, tasks);
    let browser = Browser::open();
    browser.resize(390, 800);
    sign_in(&browser, &server, &server.token);
    browser.tab_to("Launch roll-out");
    browser.type_keys("\n");
    browser.wait_for_text("dialog", "As in its <b>tag</b>.");
    browser.type_keys("1.5\t9\tw\t\t \tsesame\n");
    browser.wait_for_text(".question:has([aria-invalid=true])", "It must be at most 8.");
    browser.check_layout("survey-phone");
    // The wrong field has the focus, and the other answers are still there.
    browser.evaluate("document.activeElement.select()");
    browser.type_keys("3\n");
    browser.wait_for_text("main", "Needed from another token");
    browser.wait_for_text(".log", "+workers = 6");
    assert!(
        !browser.text_of("body").contains("sesame")
            && !browser.text_of("main").contains("Approve…")
    );

    sign_in(&browser, &server, &server.new_token("lead --may approve --job roll-*"));
    browser.wait_for_text("main", "1 job");
    assert!(
        !browser.text_of("main").contains("unseen") && !browser.text_of("main").contains("Launch")
    );
    browser.check_layout("approver-phone");
    for name in ["Approvals", "roll-out #2"] {
        browser.tab_to(name);
        browser.type_keys("\n");
    }
    browser.wait_for_text(".log", "+zone = west");
    for (width, name) in [(1280, "plan-wide"), (390, "plan-phone")] {
        browser.resize(width, 800);
        browser.check_layout(name);
    }
    assert_eq!(server.read("a.conf"), "");
    browser.tab_to("Approve…");
    browser.type_keys("\n");
    browser.wait_for_text("dialog", "It may change hosts");
    browser.type_keys("\t\n");
    browser.wait_for_text("main", "Approved by lead");
    browser.wait_for_text(".badge", "successful");
    let written = "release = 1.5\nworkers = 6\nzone = west\nparts = cache\npin = sesame\n";
    assert_eq!(server.read("a.conf"), written);
    browser.tab_to("The job as it was for this run");
    browser.type_keys("\n");
    browser.wait_for_text("details", "site.yml");
    browser.check_layout("definition-phone");
}

#[test]
fn smoke_the_jobs_page_searches_and_pages_and_shows_a_mistake() {
    let job = |number| {
        format!(
            "- {{name: job-{number:03}, command: play, playbook: site.yml, inventory: hosts}}\n"
        )
    };
    let jobs = format!("jobs:\n{}", String::from_iter((1..=120).map(job)));
    let server = TestServer::started(&jobs, " []");
    let browser = Browser::open();
    browser.resize(390, 800);
    sign_in(&browser, &server, &server.token);
    browser.wait_for_text("main", "120 jobs, page 1 of 3");
    browser.click("Next →");
    browser.wait_for_text("tbody tr", "job-051");
    browser.tab_to("Search the jobs");
    browser.type_keys("JOB-11");
    browser.wait_for_text("main .side > .bar", "10 jobs");
    browser.wait_for_text("tbody tr", "job-110");
    server.write("jobs.yml", &format!("{jobs}max_runing: 1\n"));
    browser.wait_for_text(
        "main .notice",
        "jobs.yml:122: unknown key `max_runing`; did you mean max_running?",
    );
    assert_eq!(browser.evaluate("document.activeElement.value"), "JOB-11");
    browser.check_layout("search-phone");
}
