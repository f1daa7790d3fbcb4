//! Reading inventories where muster is stricter, or more forgiving, than Ansible.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use crate::support::{Outcome, Sandbox};

#[test]
fn a_broken_inventory_is_an_error_that_names_its_location() {
    for (name, content, message) in [
        ("hosts.ini", "", "hosts.ini has no hosts"),
        ("hosts.ini", "[web]\n# none yet\n", "hosts.ini has no hosts"),
        ("hosts.ini", "a\nb c\n", "hosts.ini:2: expected only name=value"),
        ("hosts.ini", "a\nb c=“d e”\n", "smart"),
        ("hosts.ini", "a\nb c='d\n", "hosts.ini:2: a ' is never closed"),
        ("hosts.ini", "a\n[my web]\n", "hosts.ini:2: `[my web]` is not a section header"),
        ("hosts.ini", "a\n[wbe:vars]\nx=1\n", "hosts.ini:2: the group `wbe`"),
        (
            "hosts.ini",
            "a\n[b:children]\nb\n",
            "hosts.ini:3: this makes the group b a member of itself",
        ),
        (
            "hosts.ini",
            "a\nw[0:99999999999]\n",
            "hosts.ini:2: a host range is larger than the limit",
        ),
        ("hosts.ini", "all:\n  hosts:\n", "hosts.ini:1: `all:` is not a host"),
        ("hosts", "all:\n\thosts:\n", "hosts:2: not valid YAML"),
        (
            "hosts.yml",
            "all:\n  hosts:\n    - a\n",
            "hosts.yml:3: expected `name:` lines, found a list",
        ),
        (
            "hosts.yml",
            "all:\n  hosts:\n    10:\n",
            "hosts.yml:3: the name of a host cannot be an integer",
        ),
        (
            "hosts.yml",
            "plugin: aws_ec2\n",
            "hosts.yml: there is no inventory plugin aws_ec2; if it is a Python plugin, install",
        ),
        ("hosts.json", "{\"all\": {\"hosts\":\n", "hosts.json:"),
        ("hosts.toml", "[a.hosts.b]\n", "hosts.toml: ansible-core reads TOML"),
        ("script", "#!/bin/sh\nexit 3\n", "script: --list: it failed"),
        ("script", "#!/bin/sh\necho a\n", "--list did not print JSON"),
        ("script", "#!/bin/sh\nyes\n", "larger than the limit"),
    ] {
        Sandbox::new(&[(name, content)])
            .run(&format!("inventory -i {name} --list"))
            .assert_fails(1, message);
    }
}

#[test]
fn a_missing_source_is_an_error_even_beside_a_good_one() {
    let sandbox = Sandbox::new(&[("good", "a"), ("folder/hosts.ini", "b")]);
    sandbox.run("inventory -i good -i absent --list").assert_fails(1, "absent: No such file");
    sandbox.run("inventory -i good -i folder --list").assert_fails(1, "folder/hosts.ini");
    symlink("..", sandbox.path("folder/up")).unwrap();
    sandbox.run("inventory -i folder --list").assert_fails(1, "links to a folder that contains it");
}

#[test]
fn a_limit_that_matches_nothing_is_an_error() {
    let sandbox = Sandbox::new(&[("hosts", "a"), ("empty", "\n")]);
    sandbox.run("inventory -i hosts --list -l typo").assert_fails(1, "`typo`");
    sandbox.run("exec all -i hosts --list-hosts -l @empty").assert_fails(1, "`@empty`");
    sandbox.run("exec all -i hosts --list-hosts -l @absent").assert_fails(1, "absent");
}

#[test]
fn exec_lists_hosts() {
    let sandbox = Sandbox::new(&[]);
    assert_eq!(
        sandbox.run("exec all -i a,b --list-hosts").success(),
        "  hosts (2):\n    a\n    b\n"
    );
    assert_eq!(
        sandbox.run("exec a -i a,b -m ping -u me -b -f 3 -C --list-hosts").success(),
        "  hosts (1):\n    a\n"
    );
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let plain = [
        (
            "ansible.cfg",
            "[defaults]\ninventory = hosts.ini, more.yml\nvault_password_file = password\n",
        ),
        ("hosts.ini", "[web]\na city=Zürich\nb\n[web:vars]\nport=22\n"),
        ("more.yml", "db:\n  hosts:\n    c: {n: 1}\n"),
        ("group_vars/web.yml", "list:\n- é\nflag: yes\n"),
        ("host_vars/c.yml", "sealed: 1\n"),
        ("extra.json", "{\"e\": 1e3}\n"),
        ("limit", "a\nc\n"),
        ("password", "pâss\n"),
    ];
    let original = Sandbox::new(&plain);
    original.run("vault encrypt host_vars/c.yml").success();
    let list =
        |sandbox: &Sandbox| sandbox.run("inventory --list -l @limit -e @extra.json").success();
    let expected = list(&original);
    assert!(
        expected.contains("Zürich") && expected.contains("sealed") && !expected.contains("\"b\"")
    );

    let save_formats: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{text}").into(),
        |text| {
            format!("\u{feff}{}", text.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', " \t\n").into(),
        |text| text.trim_end().into(),
    ];
    for save in save_formats {
        let sandbox = Sandbox::new(&[]);
        for (name, _) in plain {
            sandbox.write(name, &save(&original.read(name)));
        }
        assert_eq!(list(&sandbox), expected);
    }
}

#[test]
fn doubtful_input_is_read_as_ansible_reads_it_with_a_warning() {
    let sandbox =
        Sandbox::new(&[("hosts", "a\nb x=“y”\n"), ("group_vars/all.yml", "k: 1\nk: 2\nq: ‘r’\n")]);
    let outcome = sandbox.run("inventory -i hosts --host a");
    for warning in [
        "hosts:2: typographic",
        "all.yml:2: `k`: duplicate key, also on line 1",
        "all.yml:3: typographic",
    ] {
        assert!(outcome.stderr.contains(warning), "{}", outcome.stderr);
    }
    assert!(outcome.success().contains("\"k\": 2"));
}

#[test]
fn an_execute_bit_alone_does_not_make_a_script() {
    let sandbox = Sandbox::new(&[("hosts", "date\n")]);
    fs::set_permissions(sandbox.path("hosts"), Permissions::from_mode(0o777)).unwrap();
    assert!(sandbox.run("exec all -i hosts --list-hosts").success().ends_with(" date\n"));
}

#[test]
fn settings_come_from_the_environment_then_this_folder_then_home() {
    let sandbox = Sandbox::new(&[
        ("ansible.cfg", "[defaults]\ninventory=hosts\n"),
        ("hosts", "here"),
        ("other", "env"),
    ]);
    fs::write(sandbox.home().join(".ansible.cfg"), "[defaults]\ninventory=~/hosts\n").unwrap();
    fs::write(sandbox.home().join("hosts"), "home").unwrap();
    let list = ["exec", "all", "--list-hosts"];
    assert!(Outcome::of(sandbox.command().args(list)).success().ends_with(" here\n"));
    assert!(
        Outcome::of(sandbox.command().args(list).env("ANSIBLE_INVENTORY", "other"))
            .success()
            .ends_with(" env\n")
    );

    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    let shared = Outcome::of(sandbox.command().args(list));
    assert!(shared.stderr.contains("anyone can write"), "{}", shared.stderr);
    assert!(shared.success().ends_with(" home\n"));
}

#[test]
fn a_reader_that_stops_early_is_not_an_error() {
    let sandbox = Sandbox::new(&[("hosts", "host[1:9999] a=1")]);
    let mut command = sandbox.command();
    command
        .args(["inventory", "-i", "hosts", "--list"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn explain_shows_each_place_and_the_one_that_wins() {
    let sandbox = Sandbox::new(&[
        ("hosts", "[web]\na size=3\n[web:vars]\nsize=1\n"),
        ("group_vars/web.yml", "other: 1\nsize: 2\n"),
        ("host_vars/a.yml", "size: '{{ other + 3 }}'\n"),
    ]);
    let explanation = sandbox.run("inventory -i hosts --explain a size").success();
    let lines: Vec<_> = explanation
        .lines()
        .map(|line| line.replace(sandbox.path("").to_str().unwrap(), ""))
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect();
    assert_eq!(
        lines,
        [
            "size of a is \"4\"",
            "loses hosts:4 1",
            "loses group_vars/web.yml:2 2",
            "loses hosts:2 3",
            "wins host_vars/a.yml:1 \"{{ other + 3 }}\""
        ]
    );
    let explanation: serde_json::Value = serde_json::from_str(
        &sandbox.run("inventory -i hosts --explain a size -e size=9 --json").success(),
    )
    .unwrap();
    assert_eq!(
        explanation["places"][4],
        serde_json::json!({"place": "-e", "value": "9", "wins": true})
    );
    sandbox.run("inventory -i hosts --explain a sise").assert_fails(1, "did you mean size?");
}
