//! A playbook run hides secrets, never executes what a host returns, and loses no data.

use crate::support::{Outcome, Sandbox, mode_of};

#[test]
fn no_log_hides_everything_at_any_verbosity() {
    let sandbox = Sandbox::with_tasks(
        "
    - block:
        - {shell: 'echo {{ word }}', register: said}
        - {debug: {var: said}}
        - {copy: {dest: file, content: '{{ item }}'}, loop: ['{{ word }}']}
        - {include_tasks: inner.yml, loop: ['{{ word }}']}
        - {wait_for: {path: '{{ word }}', state: absent}}
        - {shell: 'echo hush-hush >&2; false'}
      no_log: true",
    );
    sandbox.write("inner.yml", b"- debug: {var: item}\n");
    for flags in ["-vvv --diff --follow", "--json --diff --follow"] {
        std::fs::remove_file(sandbox.path("file")).ok();
        let outcome = sandbox.run(&format!("play site.yml -e word=hush-hush {flags}"));
        assert!(outcome.code == Some(2) && !format!("{outcome:?}").contains("hush"), "{outcome:?}");
    }
}

#[test]
fn a_host_s_output_is_never_run_and_cannot_control_the_terminal() {
    let sandbox = Sandbox::with_tasks(
        "
    - {command: cat said, register: said}
    - set_fact: {kept: '{{ said.stdout }}'}
    - {debug: {msg: '{{ kept }} {{ item }}'}, loop: '{{ said.stdout_lines }}'}
    - {debug: {}, when: '{{ kept }}', ignore_errors: true}
    - {debug: {var: '{{ kept }}'}}
    - {add_host: {name: c, from_host: '{{ kept }}'}}
    - debug: {msg: '{{ hostvars.c.from_host }}'}",
    );
    sandbox.write("said", b"{{ lookup('pipe', 'touch taken') }}\x1b[2J");
    let stdout = sandbox.run("play site.yml -v --follow").success();
    assert!(!sandbox.path("taken").exists() && !stdout.contains('\x1b'), "{stdout}");
}

#[test]
fn hosts_that_edit_one_file_lose_no_line() {
    let sandbox = Sandbox::with_tasks(
        "\n    - {lineinfile: {path: all, line: '{{ inventory_hostname }}', create: true}, delegate_to: localhost}",
    );
    sandbox.write("hosts", b"h[01:20]\n");
    sandbox.run("play site.yml").success();
    assert_eq!(sandbox.read("all").lines().count(), 20);
}

#[test]
fn an_edit_keeps_other_bytes_the_mode_and_a_backup_and_a_refused_one_keeps_the_file() {
    let sandbox = Sandbox::with_tasks(
        "
    - {lineinfile: {path: file, line: new, insertafter: EOF, backup: true}, register: edit}
    - command: mv {{ edit.backup }} backup
    - copy: {dest: file, content: bad, validate: 'false %s'}",
    );
    sandbox.write("file", b"caf\xe9\r\n\0last\nlast");
    std::fs::set_permissions(
        sandbox.path("file"),
        std::os::unix::fs::PermissionsExt::from_mode(0o640),
    )
    .unwrap();
    assert!(sandbox.run("play site.yml -l a").stdout.contains("failed to validate"));
    let bytes = |name| std::fs::read(sandbox.path(name)).unwrap();
    assert_eq!(
        (bytes("file"), bytes("backup")),
        (b"caf\xe9\r\n\0last\nlast\nnew\n".to_vec(), b"caf\xe9\r\n\0last\nlast".to_vec())
    );
    assert_eq!(mode_of(&sandbox.path("file")), 0o640);
    let entries = sandbox.path("").read_dir().unwrap();
    let mut names = entries.map(|entry| entry.unwrap().file_name());
    assert!(names.all(|name| !name.to_string_lossy().starts_with(".muster")));
}

#[test]
fn a_removal_does_not_reach_through_a_link_and_a_fetch_stays_in_its_folder() {
    let sandbox = Sandbox::with_tasks(
        "
    - file: {path: link, src: kept, state: link}
    - {file: {path: link/, state: absent}, ignore_errors: true}
    - {fetch: {src: kept/../kept/file, dest: fetched}, ignore_errors: true}
    - file: {path: -rf, state: absent}",
    );
    sandbox.write("kept/file", b"x");
    assert!(sandbox.run("play site.yml -l a").success().contains("ignored=2"));
    assert!(sandbox.path("kept/file").exists() && !sandbox.path("fetched").exists());
}

#[test]
fn a_large_file_goes_both_ways_whole() {
    let sandbox = Sandbox::with_tasks(
        "\n    - copy: {src: large, dest: there}\n    - fetch: {src: there, dest: back, flat: true}",
    );
    let bytes: Vec<u8> = (0..5_000_000_u32).map(|number| (number % 251) as u8).collect();
    sandbox.write("large", &bytes);
    assert!(sandbox.run("play site.yml -l a").success().contains("changed=2"));
    assert!(sandbox.run("play site.yml -l a").success().contains("changed=0"));
    assert!(std::fs::read(sandbox.path("back")).unwrap() == bytes);
}

#[test]
fn a_vault_value_is_masked_line_by_line_and_however_it_is_quoted() {
    let sandbox = Sandbox::with_tasks(
        "
    - {shell: 'echo {{ secret | quote }}; false', ignore_errors: true}
    - copy: {dest: file, content: '{{ secret | indent }} {{ secret | to_json }}'}",
    );
    sandbox.write("password", b"sample");
    let encrypt = [
        "vault",
        "encrypt_string",
        "--vault-password-file",
        "password",
        "-n",
        "secret",
        "hush'hush\"one\nhush-hush-two",
    ];
    let encrypted = Outcome::of(sandbox.command().args(encrypt)).success();
    sandbox.write(
        "group_vars/all.yml",
        format!("{encrypted}\ncopied: '{{{{ secret }}}}'\n").as_bytes(),
    );
    for line in ["play site.yml -v --diff", "inventory --playbook-dir . --explain a copied"] {
        let stdout = sandbox.run(&format!("{line} --vault-password-file password")).success();
        assert!(stdout.contains("********") && !stdout.contains("hush"), "{stdout}");
    }
}
