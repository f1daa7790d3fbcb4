//! The real `awx` command against `muster serve`.

use serde_json::Value;

use crate::served::{TestServer, wait_until};

#[test]
fn smoke_the_awx_command_works_unchanged() {
    let program = std::env::var("MUSTER_AWX").expect("scripts/test installs the awx command");
    let jobs = "jobs: [{name: baseline, command: play, playbook: site.yml, inventory: hosts, \
        schedule: '@yearly', ask: {limit: true, extra_vars: [release]}},
      {name: guarded, command: play, playbook: site.yml, inventory: hosts, limit: a, approval: true,
        survey: [{variable: release, type: choice, choices: [r7, r8]}]}]";
    let server = TestServer::started(
        jobs,
        "\n    - debug: msg='{{ release }} {{ item }}'\n      loop: '{{ range(120) | list }}'\n    - command: sleep 3",
    );
    let by_token = [("CONTROLLER_OAUTH_TOKEN", server.token.as_str())];
    let awx = |login: &[(&str, &str)], words: &str| {
        let mut command = server.command(&program);
        let output = command
            .env("CONTROLLER_HOST", format!("http://{}", server.address))
            .envs(login.iter().copied())
            .args(words.split(' '))
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let listed =
        |words| serde_json::from_str::<Value>(&awx(&by_token, words).1).unwrap()["results"].clone();
    assert_eq!(listed("job_templates list --name baseline")[0]["id"], 1);
    assert_eq!(listed("schedules list")[0]["name"], "baseline");

    let (code, followed) = awx(
        &by_token,
        r#"job_templates launch baseline --monitor --interval 2.5 --limit a -e {"release":"r7"}"#,
    );
    let full_log = server.stdout(1);
    assert!(
        code == 0
            && full_log.contains("r7 119")
            && !full_log.contains("[b]")
            && followed.contains(full_log.trim()),
        "{followed}"
    );
    assert_eq!(awx(&by_token, "jobs stdout 1").1.trim(), full_log.trim());

    let (code, output) = awx(&by_token, "job_templates launch baseline --job_tags web");
    assert!(code == 1 && output.contains("does not allow"), "{output}");
    let by_password = [("CONTROLLER_USERNAME", "anybody"), ("CONTROLLER_PASSWORD", &server.token)];
    assert_eq!(awx(&by_password, "job_templates launch 1 --wait --interval 2.5").0, 1);
    assert_eq!(listed("jobs list --all --status failed")[0]["id"], 2);
    let issued: Value = serde_json::from_str(&awx(&by_password, "login").1).unwrap();
    assert!(
        awx(&[("CONTROLLER_OAUTH_TOKEN", issued["token"].as_str().unwrap())], "jobs list -f human")
            .1
            .contains("baseline")
    );
    assert_eq!(awx(&[("CONTROLLER_OAUTH_TOKEN", "wrong")], "jobs list").0, 1);

    let (code, output) = awx(&by_token, r#"job_templates launch guarded -e {"release":"r9"}"#);
    assert!(code == 1 && output.contains("It must be among r7, r8."), "{output}");
    let approver = server.new_token("lead --may approve");
    std::thread::scope(|scope| {
        let words = r#"job_templates launch guarded --monitor --interval 2.5 -e {"release":"r8"}"#;
        let launcher = scope.spawn(|| awx(&by_token, words));
        let request = wait_until("it waits for approval", || {
            listed("workflow_approvals list --all")
                .as_array()?
                .iter()
                .find(|one| one["status"] == "pending")
                .cloned()
        });
        let approve = format!("POST {}", request["related"]["approve"].as_str().unwrap());
        assert_eq!(server.request_as(&approver, &approve, "").status, 204);
        let (code, followed) = launcher.join().unwrap();
        assert!(code == 0 && followed.contains("r8 119"), "{followed}");
    });
}
