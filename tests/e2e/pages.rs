//! The job server's pages, in Chromium.

use crate::served::{Served, until};
use crate::support::Browser;

const JOBS: &str = "
jobs:
  - {name: baseline, description: Settings that every host has, command: play, playbook: site.yml, inventory: hosts, schedule: '0 3 1 1 *',
     timezone: Europe/Berlin, diff: true, ask: {limit: true, extra_vars: [release]}}
  - {name: long-log, command: play, playbook: long.yml, inventory: hosts}
";
const TASKS: &str = r#"
    - name: Write the settings
      copy: {content: "port = 80\nrelease = {{ release | default('1.4') }}\n", dest: "{{ playbook_dir }}/{{ inventory_hostname }}.conf"}
    - name: Wait for the go-ahead
      wait_for: {path: "{{ playbook_dir }}/go", sleep: 1}
    - name: Check the service
      shell: test {{ inventory_hostname }} = a || { echo '<img src=x onerror=window.ran=1>' >&2; false; }
"#;

#[test]
fn smoke_the_pages_launch_follow_filter_and_cancel() {
    let mut server = Served::with(JOBS, TASKS);
    server.write("long.yml", "[{hosts: a, gather_facts: false, tasks: [{debug: 'msg=line-{{ item }}.', loop: '{{ range(500) | list }}'}]}]");
    server.start(&[]);
    let browser = Browser::open();
    let url = |path: &str| format!("http://{}{path}", server.address);
    browser.go(&url("/"));
    browser.type_keys("wrong\n");
    browser.shows("form", "not valid");
    browser.look("login");
    browser.type_keys(&format!("{}\n", server.token));
    browser.shows("main", "Never run");

    // By keyboard alone.
    until("the button is reached", || {
        browser.type_keys("\t");
        (browser.value_of("document.activeElement.ariaLabel") == "Launch baseline").then_some(())
    });
    browser.type_keys("\n");
    browser.shows("dialog", "It may change hosts");
    browser.type_keys("\t<b>1.5</b>");
    browser.look("launch");
    browser.type_keys("\n");
    browser.shows(".log", "+release = <b>1.5</b>");
    browser.shows("main", "running");
    server.write("go", "");
    browser.shows("main", "Relaunch on failed hosts");
    browser.shows(".log", "<img src=x");
    assert_eq!(
        browser.value_of("[window.ran, document.querySelector('main img, main b')]").to_string(),
        "[null,null]"
    );
    browser.shows(".split .side", "Wait for the go-ahead");
    browser.look("run");

    browser.click("Failures");
    until("only the failure is shown", || {
        Some(browser.text_of(".log"))
            .filter(|log| log.contains("fatal: [b]") && !log.contains("[a]"))
    });
    browser.click("Everything");
    browser.click("a");
    until("only a is shown", || {
        Some(browser.text_of(".log"))
            .filter(|log| log.contains("changed: [a]") && !log.contains("[b]"))
    });

    std::fs::remove_file(server.path("go")).unwrap();
    browser.click("Relaunch on failed hosts");
    browser.shows("h1", "#2");
    browser.click("Cancel");
    browser.shows("main", "ops canceled it");
    assert_eq!(server.get("jobs/2/")["limit"], "b");

    browser.click("Jobs");
    browser.click("Check long-log");
    browser.shows("dialog", "changes nothing");
    browser.type_keys("\t\n");
    browser.shows(".log", "line-499.");
    assert_eq!(server.ended(3, "successful")["job_type"], "check");
    // A page that followed a slow run has every line, and a new one only the last.
    browser.go(&url("/runs/3"));
    browser.shows(".log", "line-499.");
    assert!(!browser.text_of(".log").contains("line-0."));
    browser.click("Show earlier lines");
    browser.shows(".log", "line-0.");

    for (width, screen) in [(1280, "wide"), (390, "phone")] {
        browser.resize(width, 800);
        for (name, path, words) in [
            ("jobs", "/", "Europe/Berlin"),
            ("runs", "/runs", "3 runs"),
            ("log", "/runs/1", "Recap"),
        ] {
            browser.go(&url(path));
            browser.shows("main", words);
            browser.look(&format!("{name}-{screen}"));
        }
    }

    browser.click("Sign out");
    browser.shows("form", "Token");
    browser.type_keys(&server.muster("token create viewer --read-only --state state").1);
    browser.shows("main", "baseline");
    assert_eq!(browser.value_of("document.querySelectorAll('main button').length"), 0);
}
