//! Modules over SSH, compared with what Ansible does on an identical host.

use std::process::Command;
use std::sync::LazyLock;

use muster_events::Kind;
use muster_inventory::Release;

use crate::support::{BRIDGE, Running, Site};

const PLAYBOOKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/playbooks");

pub fn ansible(program: &str) -> String {
    format!(
        "{}/{program}",
        std::env::var("MUSTER_ANSIBLE").expect("this needs Ansible: run scripts/test")
    )
}

/// The command line that has `program` run a playbook on `host`, under the name `target`.
pub fn playbook_command(site: &Site, program: &[&str], host: &str, playbook: &str) -> Command {
    let inventory = format!(
        "target ansible_host={} mirror=http://{BRIDGE}:8080 fetched={}\n",
        site.address(host),
        site.file(host).display()
    );
    site.write("one.ini", &inventory);
    let mut command = site.command(&[&["inside"], program, &["-i", "one.ini", playbook]].concat());
    command.current_dir(site.file("")).env("HOME", site.file("")).env("LC_ALL", "C.UTF-8");
    command.env("MUSTER_ANSIBLE_PYTHON", ansible("python"));
    command.env("ANSIBLE_PIPELINING", "1").env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
    command
        .env("ANSIBLE_SSH_CONTROL_PATH_DIR", site.file(""))
        .env("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist=5s");
    command
}

/// Runs a playbook twice. Returns the output without the text of failures, followed by the state
/// that the runs left on the host.
pub fn play_twice(site: &Site, program: &[&str], host: &str, name: &str, root: &str) -> String {
    let mut transcript = String::new();
    for _ in 0..2 {
        let output = playbook_command(site, program, host, &format!("{PLAYBOOKS}/{name}.yml"))
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
        let lines = stdout.lines().filter(|line| {
            !["waiting: ", "ASYNC ", "An exception"].iter().any(|start| line.starts_with(start))
        });
        transcript.extend(lines.map(|line| format!("{}\n", line.split("FAILED!").next().unwrap())));
    }
    let shell = format!("sh -s '{root}'");
    let script = std::fs::read_to_string(format!("{PLAYBOOKS}/{name}.sh")).unwrap();
    transcript + &site.on_with_stdin(host, &shell, &script)
}

static BINARY: LazyLock<String> = LazyLock::new(Site::binary);

pub fn muster_play() -> [&'static str; 2] {
    [BINARY.as_str(), "play"]
}

#[track_caller]
pub fn assert_same(theirs: &str, ours: &str) {
    assert!(theirs == ours, "{}", similar::TextDiff::from_lines(theirs, ours).unified_diff());
}

#[test]
fn modules_do_what_ansible_s_do() {
    let ansible = ansible("ansible-playbook");
    let mut site = Site::new(&[]);
    site.boot(&["up", "theirs", "ours"], &[("LAB_FAMILY", "tools")]);
    let both = |name| {
        (
            play_twice(&site, &[&ansible], "theirs", name, ""),
            play_twice(&site, &muster_play(), "ours", name, ""),
        )
    };
    let (theirs, ours): (String, String) =
        ["files", "system", "bridged"].map(both).into_iter().unzip();
    assert_same(&theirs, &ours);
}

#[test]
fn smoke_file_and_command_modules_need_only_busybox() {
    let mut site = Site::new(&["usual"]);
    site.boot(&["up", "bare"], &[("LAB_FAMILY", "busybox")]);
    assert!(
        !site.succeeds_on("usual", "command -v python3")
            && !site.succeeds_on("bare", "ls /srv/box/usr")
    );
    let boxed = [&muster_play()[..], &["-e", "ansible_user=boxed ansible_become=false"]].concat();
    let usual = play_twice(&site, &muster_play(), "usual", "files", "");
    assert!(usual.contains("ok=38   changed=28 ") && usual.contains("told two words"), "{usual}");
    assert_same(&usual, &play_twice(&site, &boxed, "bare", "files", "/srv/box"));
}

pub fn run(site: &Site, host: &str, tasks: &str) -> Running {
    site.write("own.yml", &format!("- hosts: target\n  tasks:\n{tasks}"));
    let mut command =
        playbook_command(site, &[&muster_play()[..], &["--json"]].concat(), host, "own.yml");
    command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    Running::start(command)
}

#[test]
fn smoke_python_modules_run_through_the_bridge() {
    let mut site = Site::new(&["bare"]);
    site.boot(&["up", "ours"], &[("LAB_FAMILY", "tools")]);
    let transcript =
        play_twice(&site, &[&muster_play()[..], &["--diff"]].concat(), "ours", "bridged", "");
    let wanted = [
        "ok=12   changed=5 ",
        "ok=12   changed=1 ",
        "-count is 2 €\n+count is 1 €",
        r#""place": "here""#,
        r#""ledger.user": "65534""#,
        "the pin is ********",
        r#""found.matched": "1""#,
        "/srv/ledger root 644\ncount is 2 €",
        "/tmp/of-nobody nobody",
        "name = Tester",
        "ops\tsoft\tnofile\t4096",
    ];
    assert!(wanted.iter().all(|words| transcript.contains(words)), "{transcript}");
    assert_eq!(site.on("ours", "find /tmp /var/tmp -name '.muster-*' -o -name 'ansible*'"), "");

    let received = |times: usize| {
        let bytes = || {
            site.on("ours", "cat /sys/class/net/*/statistics/rx_bytes")
                .lines()
                .map(|line| line.parse::<u64>().unwrap())
                .sum::<u64>()
        };
        let before = bytes();
        run(
            &site,
            "ours",
            &"    - community.general.git_config_info: {scope: system}\n".repeat(times),
        )
        .finish()
        .exits(0);
        bytes() - before
    };
    let once = received(1);
    let six_times = received(6);
    assert!(
        once > 50_000 && six_times < once * 3 / 2,
        "the code is sent once, yet: {once}, {six_times}"
    );

    run(&site, "ours", "    - stat: {path: /, mode: '0644'}")
        .finish()
        .exits(2)
        .prints("(stat) module: mode");
    std::fs::create_dir(site.file("library")).unwrap();
    site.write("library/needy.py", "from ansible.module_utils.absent import thing\n");
    site.write("needy.yml", "[{hosts: all, tasks: [needy: {}]}]");
    let audit =
        playbook_command(&site, &[&muster_play()[..], &["--audit"]].concat(), "ours", "needy.yml")
            .output()
            .unwrap();
    assert!(
        String::from_utf8_lossy(&audit.stdout)
            .contains("imports ansible.module_utils.absent.thing, which is not installed")
    );
    run(&site, "bare", "    - community.general.git_config_info:")
        .finish()
        .exits(2)
        .prints("on the host: install it there, or set ansible_python_interpreter");
}

/// Each release of ansible-core, with the folder that holds its programs.
pub fn installed_releases() -> Vec<(Release, String)> {
    let folders = std::env::var("MUSTER_ANSIBLE_RELEASES").expect("run scripts/test");
    assert_eq!(folders.split(':').count(), Release::ALL.len());
    Release::ALL.into_iter().zip(folders.split(':').map(String::from)).collect()
}

#[test]
fn system_modules_do_what_the_newest_release_s_do() {
    let (release, folder) = installed_releases().pop().unwrap();
    let site = Site::without_cluster("tools", &["theirs", "ours"]);
    let play = |program: &[&str], host| {
        let mut command = playbook_command(&site, program, host, &format!("{PLAYBOOKS}/later.yml"));
        let output = command.env(Release::VARIABLE, release.to_string()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        let script = std::fs::read_to_string(format!("{PLAYBOOKS}/later.sh")).unwrap();
        site.on_with_stdin(host, "sh -s", &script)
    };
    let theirs = play(&[&format!("{folder}/ansible-playbook")], "theirs");
    assert!(
        theirs.contains("My_Tools-2.sources") && theirs.contains("rules [True, False]"),
        "{theirs}"
    );
    assert_same(&theirs, &play(&muster_play(), "ours"));
}

#[test]
fn smoke_the_bridge_works_with_every_release_of_ansible_core() {
    for (release, folder) in installed_releases() {
        let play = |program: &[&str]| play_with_release(program, release, &folder);
        let theirs = play(&[&format!("{folder}/ansible-playbook")]);
        assert!(theirs.contains(&format!("['2', '{}']", release.minor())), "{theirs}");
        assert_same(&theirs, &play(&muster_play()));
    }
}

/// Runs `releases/site.yml` on this machine, with the ansible-core whose programs are in `folder`.
/// Returns what the playbook saw.
fn play_with_release(program: &[&str], release: Release, folder: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    let seen = home.path().join("seen");
    let mut command = Command::new(program[0]);
    command.args(&program[1..]).arg(format!("{PLAYBOOKS}/releases/site.yml"));
    command.arg("-e").arg(format!("seen={}", seen.display()));
    command.env("HOME", home.path()).env("LC_ALL", "C.UTF-8").env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("MUSTER_ANSIBLE_PYTHON", format!("{folder}/python"));
    let output = command.env(Release::VARIABLE, release.to_string()).output().unwrap();
    let shown = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{release}: {shown}");
    let is_masked = shown.contains("the phrase is ") && !shown.contains("open sesame");
    assert!(is_masked && shown.contains("mind the gap"), "{release}: {shown}");
    std::fs::read_to_string(seen).unwrap()
}

#[test]
fn dnf_installs_and_removes() {
    let mut site = Site::new(&[]);
    site.boot(&["up", "redhat"], &[("LAB_FAMILY", "redhat")]);
    let wanted = "
    - assert: {that: [ansible_os_family == 'RedHat', ansible_distribution == 'Rocky', ansible_pkg_mgr == 'dnf']}
    - package: {name: iptables}
    - yum: {name: [iptables, conntrack-tools], state: latest}
    - package_facts:
    - assert: {that: packages.iptables.0.source == 'rpm'}";
    assert_eq!(run(&site, "redhat", wanted).finish().exits(0).recap()[0].changed, 2);
    run(&site, "redhat", wanted).finish().exits(0).changes_nothing();
    run(&site, "redhat", "    - dnf: {name: no-such-package}")
        .finish()
        .exits(2)
        .prints("no-such-package");
    let removal = "    - dnf: {name: conntrack-tools, state: absent}";
    run(&site, "redhat", removal).finish().exits(0).prints("Removed: conntrack-tools");
    run(&site, "redhat", removal).finish().exits(0).changes_nothing();
    assert!(site.succeeds_on("redhat", "rpm -q iptables && ! rpm -q conntrack-tools"));
}

#[test]
fn reboot_waits_for_the_host_to_come_back() {
    let site = Site::new(&["w1"]);
    let mut running = run(&site, "w1", "    - reboot:\n    - command: touch /run/after");
    assert!(running.until(|event| matches!(event, Kind::Waiting { .. })));
    // A container that shuts down stays down, so the lab restarts it.
    site.run(&["reboot", "w1"]);
    running.finish().exits(0).prints(r#""rebooted":true"#);
    site.on("w1", "test -e /run/after");
}

#[test]
fn a_real_kernel_loads_and_unloads_modules() {
    let mut site = Site::new(&[]);
    site.boot(&["vm", "vm1"], &[]);
    let loading = "    - modprobe: {name: dummy, params: numdummies=2, persistent: present}";
    assert_eq!(run(&site, "vm1", loading).finish().exits(0).recap()[0].changed, 1);
    run(&site, "vm1", loading).finish().exits(0).changes_nothing();
    assert_eq!(
        site.on(
            "vm1",
            "cat /etc/modules-load.d/dummy.conf /etc/modprobe.d/dummy.conf; ls /sys/class/net | \
             grep -c dummy"
        ),
        "dummy\noptions dummy numdummies=2\n2"
    );
    let unloading = "    - modprobe: {name: dummy, state: absent, persistent: absent}";
    run(&site, "vm1", unloading).finish().exits(0);
    run(&site, "vm1", unloading).finish().exits(0).changes_nothing();
    assert!(!site.succeeds_on("vm1", "grep '^dummy' /proc/modules /etc/modules-load.d/*"));
}
