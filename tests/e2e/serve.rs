//! The job server, its package and its CronJobs, on lab hosts.

use std::process::Command;

use serde_json::Value;

use crate::support::{Browser, Site, eventually};

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");

fn upload(site: &Site, host: &str, from: &std::path::Path, to: &str) {
    let status = site
        .command(&["on", host, &format!("cat >{to}")])
        .stdin(std::fs::File::open(from).unwrap())
        .status();
    assert!(status.unwrap().success());
}

/// Sends a request to the server on `jobs1`. Returns its reply, or null while it is not listening.
fn request(site: &Site, token: &str, path: &str, flags: &str) -> Value {
    let curl = format!(
        "curl -s -H 'Authorization: Bearer {token}' {flags} 'http://127.0.0.1:8052{path}'; true"
    );
    serde_json::from_str(&site.on("jobs1", &curl)).unwrap_or_default()
}

/// The inventory's variables, for a controller that has the key and the known hosts elsewhere.
fn variables(site: &Site, known_hosts: &str) -> String {
    let access = format!(
        "ansible_user: ops\nansible_ssh_common_args: -o UserKnownHostsFile={known_hosts}\n"
    );
    access + &site.read("group_vars/all/lab.yml") + &site.read("group_vars/all/mirror.yml")
}

#[test]
fn the_package_s_server_joins_one_host_by_its_schedule_and_one_by_its_callback() {
    let site = Site::new(&["jobs1", "w1", "w2"]);
    let built = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/build-deb"))
        .arg(site.file(""))
        .arg(MUSTER)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    upload(&site, "jobs1", String::from_utf8(built.stdout).unwrap().trim().as_ref(), "muster.deb");
    site.on(
        "jobs1",
        "dpkg -i --path-include='*' muster.deb; cd /usr/share; ls man/man1/muster-serve.1.gz \
         zsh/vendor-completions/_muster; bash -n bash-completion/completions/muster",
    );
    upload(&site, "jobs1", &site.path("key"), "/etc/muster/key");
    upload(&site, "jobs1", &site.path("known_hosts"), "/etc/muster/known_hosts");
    let put = |name: &str, text: &str| {
        site.on_with_stdin(
            "jobs1",
            &format!("cd /etc/muster; mkdir -p group_vars; cat >new; mv new {name}"),
            text,
        )
    };
    let list = |workers: &[&str]| {
        site.list_in_inventory(
            &[&["[kube_control_plane]", "cp1", "[etcd]", "cp1", "[kube_node]"], workers].concat(),
        );
        put("inventory.ini", &site.read("inventory.ini"));
    };
    let declare_job = |extra: &str| {
        put(
            "jobs.yml",
            &format!(
                "jobs: [{{name: add-workers, command: scale, inventory: inventory.ini, \
                 ssh_key: key, {extra}}}]"
            ),
        )
    };
    put("group_vars/all.yml", &variables(&site, "/etc/muster/known_hosts"));
    list(&[]);
    declare_job("schedule: '*/3 * * * * *', overlap: skip");
    let token = site.on("jobs1", "muster token create ops --state /var/lib/muster");
    site.on(
        "jobs1",
        "echo MUSTER_FLAGS=--listen=0.0.0.0:8052 >/etc/default/muster; \
         systemctl enable -q --now muster",
    );
    let url = format!("http://{}:8052", site.address("jobs1"));
    let get = |path: &str| request(&site, &token, path, "");

    list(&["w1"]);
    eventually("a scheduled run succeeds", || {
        get("/api/v2/jobs/?status=successful&launch_type=scheduled")["count"].as_i64() > Some(0)
    });
    assert!(site.is_ready("w1"));

    declare_job("host_config_key: knock");
    eventually("the schedule is gone", || {
        get("/api/v2/schedules/")["count"] == 0
            && get("/api/v2/jobs/?status__in=pending,running")["count"] == 0
    });
    let call = format!(
        "curl -s -w '%{{http_code}}' -d host_config_key=knock {url}/api/v2/job_templates/1/callback/"
    );
    assert!(site.on("w2", &call).contains("No matching host"));
    list(&["w1", "w2"]);
    assert_eq!(site.on("w2", &call), "201");
    let last = || get("/api/v2/jobs/?launch_type=callback")["results"][0].take();
    eventually("the callback's run ends", || last()["finished"].is_string());
    assert!(
        last()["status"] == "successful" && last()["limit"] == "w2" && site.is_ready("w2"),
        "{}",
        last()
    );

    let address = site.tunnel("jobs1", 8052);
    let browser = Browser::open();
    browser.navigate(&format!("http://{address}/nodes"));
    browser.type_keys(&format!("{token}\n"));
    for words in ["w2", "Ready", "364 days", "Healthy"] {
        browser.wait_for_text("main", words);
    }
    browser.check_layout("nodes");
    browser.navigate(&format!("http://{address}/runs/{}", last()["id"]));
    browser.wait_for_text(".log", "join the cluster");
    browser.check_layout("scale");

    site.on(
        "jobs1",
        "dpkg -r muster; ! systemctl -q is-active muster && test -s /var/lib/muster/muster.db",
    );
}

#[test]
fn a_rendered_cron_job_runs_a_sharded_play_on_each_host_once() {
    let targets = ["t1", "t2", "t3", "t4", "t5"];
    let mut site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    site.boot(&[&["up"], &targets[..]].concat(), &[("LAB_LIGHT", "1")]);
    site.list_in_inventory(&targets);

    // Build an image of the binary and the libraries that it loads.
    upload(&site, "w1", MUSTER.as_ref(), "muster");
    site.on(
        "w1",
        concat!(
            "set -e; mkdir -p root/usr/bin root/tmp; install muster root/usr/bin; ",
            "cp -L --parents $(ldd muster | grep -o '/[^ ]*') /etc/passwd root; ",
            "tar -C root -cf layer.tar .",
            "\n        ",
            r#"printf '{"architecture":"amd64","os":"linux","config":{},"#,
            r#""rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' $(sha256sum layer.tar | "#,
            "cut -c-64) >config.json",
            "\n        ",
            r#"echo '[{"Config":"config.json","RepoTags":["localhost/muster:lab"],"#,
            r#""Layers":["layer.tar"]}]' >manifest.json"#,
            "\n        ",
            "tar -c manifest.json config.json layer.tar | ctr -n k8s.io images import -",
        ),
    );
    site.write(
        "site.yml",
        "[{hosts: all, gather_facts: false, tasks: [{shell: 'echo {{ lookup(\"env\", \
         \"JOB_COMPLETION_INDEX\") }} >>/tmp/visits'}]}]",
    );
    site.write(
        "hosts",
        &(site.read("inventory.ini")
            + "[all:vars]\nansible_user=ops\n\
                ansible_ssh_common_args='-o UserKnownHostsFile=known_hosts'\n"),
    );
    for (path, name) in [
        (site.file("site.yml"), "site.yml"),
        (site.file("hosts"), "hosts"),
        (site.path("known_hosts"), "known_hosts"),
        (site.path("key"), "key"),
    ] {
        upload(&site, "cp1", &path, name);
    }
    site.kubectl(
        "create configmap files --from-file site.yml,hosts,known_hosts && \
         kubectl create secret generic muster --from-file key",
    );
    // This cluster's pods have no route beyond their node.
    site.write(
        "jobs.yml",
        "
kubernetes: {image: 'localhost/muster:lab', files: {configMap: {name: files}}, \
    pod: {hostNetwork: true}}
jobs: [{name: visit, command: play, playbook: site.yml, inventory: hosts, ssh_key: key, \
    schedule: '* * * * *', timezone: Europe/Berlin, shards: 3}]",
    );
    let rendered = site
        .muster(&["serve", "--jobs", "jobs.yml", "--render", "kubernetes"])
        .output()
        .unwrap()
        .stdout;
    site.on_with_stdin("cp1", "kubectl apply -f -", &String::from_utf8(rendered).unwrap());
    eventually("the CronJob fires", || !site.kubectl("get jobs -o name").is_empty());
    site.kubectl(r#"patch cronjob visit -p '{"spec":{"suspend":true}}'"#);
    site.kubectl(
        "wait jobs --all --for=condition=Complete --timeout=120s || \
         { kubectl logs -l job-name; false; }",
    );
    site.kubectl("delete cronjob/visit configmap/files secret/muster");

    let visits = targets.map(|host| site.on(host, "cat /tmp/visits"));
    assert!(
        visits.iter().all(|shards| shards.len() == 1)
            && visits.iter().any(|shard| *shard != visits[0]),
        "{visits:?}"
    );
}

#[test]
fn git_is_fetched_over_ssh_only_from_a_host_that_the_job_knows() {
    let mut site = Site::new(&[]);
    site.boot(&["up", "jobs1", "origin"], &[("LAB_FAMILY", "tools")]);
    let commit = site.on(
        "origin",
        "set -e; git init -qb main /srv/site; cd /srv/site; echo a ansible_connection=local >hosts
        echo '[{hosts: a, gather_facts: false, tasks: [debug: msg=fetched]}]' >site.yml
        git add .; git -c user.name=t -c user.email=t@example.com commit -qm.; \
            git rev-parse HEAD; chown -R ops .",
    );
    let origin = site.address("origin");
    let job = |name| {
        format!(
            "- {{name: {name}, command: play, playbook: site.yml, inventory: hosts, \
             git: {{url: 'ops@{origin}:/srv/site', ssh_key: key, known_hosts: {name}}}}}\n"
        )
    };
    site.on_with_stdin(
        "jobs1",
        "mkdir 'my jobs'; cat >'my jobs/jobs.yml'",
        &format!("jobs:\n{}", ["known", "unknown", "changed"].map(job).concat()),
    );
    upload(&site, "jobs1", MUSTER.as_ref(), "/usr/bin/muster");
    upload(&site, "jobs1", &site.path("key"), "'my jobs/key'");
    upload(&site, "jobs1", &site.path("known_hosts"), "'my jobs/known'");
    let token = site.on(
        "jobs1",
        &format!(
            "set -e; cd 'my jobs'; chmod 600 key; \
            chmod +x /usr/bin/muster; : >unknown
        echo {origin} $(cat /etc/ssh/ssh_host_ed25519_key.pub) >changed
        muster token create ops --state state; \
            systemd-run -q --same-dir muster serve --jobs jobs.yml --state state"
        ),
    );
    eventually("it listens", || request(&site, &token, "/health", "")["status"] == "ok");
    let run = |job| {
        let launched =
            request(&site, &token, &format!("/api/v2/job_templates/{job}/launch/"), "-X POST");
        let current_run = || request(&site, &token, launched["url"].as_str().unwrap(), "");
        eventually("the run ends", || current_run()["finished"].is_string());
        current_run()
    };

    let known = run("known");
    assert!(known["status"] == "successful" && known["scm_revision"] == commit, "{known}");
    for refused in ["unknown", "changed"].map(run) {
        let explanation = refused["job_explanation"].as_str().unwrap();
        assert!(
            refused["status"] == "error" && explanation.contains("Host key verification failed"),
            "{refused}"
        );
    }
}
