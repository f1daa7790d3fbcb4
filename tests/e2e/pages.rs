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
    wait_until("the button is reached", || {
        browser.type_keys("\t");
        (browser.evaluate("document.activeElement.ariaLabel") == "Launch baseline").then_some(())
    });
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
    browser.click("Relaunch on failed hosts");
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
