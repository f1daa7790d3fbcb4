//! Files that are not UTF-8: decoded as their byte order mark declares, or refused with the line.

use crate::support::{Outcome, Sandbox};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn failure_output(outcome: Outcome) -> String {
    assert_ne!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout + &outcome.stderr
}

#[test]
fn a_legacy_encoding_is_refused_with_the_file_and_line() {
    let tasks = r#"
    - debug: {msg: "{{ lookup('ini', 'a', file='a.ini') }} {{ lookup('csvfile', 'a', file='a.tsv') }}"}
    - debug: {msg: "{{ lookup('password', 'kept') }}"}"#;
    for (file, command) in [
        ("site.yml", "play site.yml"),
        ("hosts", "play site.yml"),
        ("ansible.cfg", "play site.yml"),
        ("group_vars/all.yml", "play site.yml"),
        ("extra.yml", "play site.yml -e @extra.yml"),
        ("limit", "play site.yml -l @limit"),
        ("a.ini", "play site.yml"),
        ("a.tsv", "play site.yml"),
        ("kept", "play site.yml"),
        ("cache/a", "play site.yml"),
        ("jobs.yml", "serve --render kubernetes"),
        ("pools.yml", "reconcile"),
        ("kubeconfig", "spread --kubeconfig kubeconfig --to a=1 -f web.yml"),
    ] {
        let sandbox = Sandbox::with_tasks(tasks);
        let settings = "[defaults]\ninventory = hosts\nfact_caching = jsonfile\n\
            fact_caching_connection = cache\n";
        sandbox.write("ansible.cfg", settings.as_bytes());
        sandbox.write("a.ini", b"[global]\na=1\n");
        sandbox.write("a.tsv", b"a\t1\n");
        sandbox.write("web.yml", b"{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}");
        sandbox.write(file, b"\n# caf\xe9\n");
        let output = failure_output(sandbox.run(command));
        assert!(
            output.contains(&format!("{file}:2: ")) && output.contains("save it as UTF-8"),
            "{file}: {output}"
        );
    }
}

#[test]
fn a_comment_inside_a_block_of_text_does_not_reach_the_host_garbled() {
    let sandbox = Sandbox::with_tasks(" []");
    let play = b"- hosts: a\n  tasks:\n    - copy:\n        dest: out\n        content: |\
        \n          # caf\xe9\n";
    sandbox.write("site.yml", play);
    assert!(failure_output(sandbox.run("play site.yml")).contains("site.yml:6: "));
    assert!(!sandbox.path("out").exists());
}

#[test]
fn templates_tables_and_vaults_may_have_a_byte_order_mark() {
    let sandbox = Sandbox::with_tasks(" [template: {src: a.j2, dest: out}]");
    let template =
        "é {{ lookup('csvfile', 'é', file='a.tsv') }} {{ lookup('file', 'sealed') }}\r\n";
    sandbox.write("a.j2", &utf16(template));
    sandbox.write("a.tsv", &utf16("é\tà\r\n"));
    sandbox.write("pass", b"secret");
    sandbox.write("sealed", b"opened");
    sandbox.run("vault encrypt sealed --vault-password-file pass").success();
    sandbox.write("sealed", format!("\u{feff}{}", sandbox.read("sealed")).as_bytes());
    let command = "play site.yml -l a --vault-password-file pass";
    sandbox.run(command).success();
    assert_eq!(sandbox.read("out"), "é à opened\n");

    sandbox.write("a.j2", &utf16(template)[2..]);
    assert!(failure_output(sandbox.run(command)).contains("a.j2:1: "));
}

#[test]
fn a_table_with_another_delimiter_is_not_taken_to_lack_the_key() {
    let sandbox =
        Sandbox::with_tasks(r#" [debug: {msg: "{{ lookup('csvfile', 'a', delimiter=',') }}"}]"#);
    sandbox.write("ansible.csv", b"a;1\n");
    assert!(failure_output(sandbox.run("play site.yml")).contains("set `delimiter`"));
}

#[test]
fn a_damaged_cache_of_facts_is_an_error_until_it_is_flushed() {
    let sandbox = Sandbox::with_tasks(" [debug: ]");
    let settings =
        "[defaults]\ninventory = hosts\nfact_caching = jsonfile\nfact_caching_connection = cache\n";
    sandbox.write("ansible.cfg", settings.as_bytes());
    sandbox.write("cache/a", b"{\n\"a\": 1,}");
    let output = failure_output(sandbox.run("play site.yml"));
    assert!(output.contains("cache/a is damaged") && output.contains("line 2"), "{output}");
    sandbox.run("play site.yml --flush-cache").success();
}

#[test]
fn an_inventory_may_have_its_extension_in_capitals() {
    let sandbox = Sandbox::new(&[("HOSTS.YML", "web:\n  hosts:\n    a:\n")]);
    assert!(sandbox.run("inventory -i HOSTS.YML --graph").success().contains("--a"));
}

#[test]
fn what_pasting_left_in_a_file_is_named() {
    let pools = "version: 1\npools:\n  - name: a\n    size: 1\n";
    let jobs = "version: 1\njobs:\n  - name: a\n    playbook: site.yml\n";
    for (file, text, command) in [
        ("pools.yml", pools, "reconcile"),
        ("jobs.yml", jobs, "serve --render kubernetes"),
        ("group_vars/all.yml", "a:\n  - b: 1\n    c: 2\n", "play site.yml"),
    ] {
        for (pasted, cause) in [
            (format!("```yaml\n{text}```\n"), "Markdown code fence"),
            (text.replace("\n    ", "\n\u{a0}\u{a0}\u{a0}\u{a0}"), "no-break"),
        ] {
            let sandbox = Sandbox::with_tasks(" []");
            sandbox.write(file, pasted.as_bytes());
            let output = sandbox.run(command).stderr;
            assert!(output.contains(file) && output.contains(cause), "{pasted}: {output}");
        }
    }
}
