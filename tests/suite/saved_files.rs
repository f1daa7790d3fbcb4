//! Files as people save them, the limits on them, and names that look like code.

use crate::support::{Outcome, Sandbox};

const FILES: [(&str, &str); 7] = [
    ("ansible.cfg", "[defaults]\ninventory = hôtes.ini, more.yml\nvault_password_file = pass\n"),
    ("hôtes.ini", "[web]\na ville=Orléans\nb\n[all:vars]\nansible_connection=local\n"),
    ("more.yml", "web:\n  hosts:\n    c: {ville: Besançon}\n"),
    ("group_vars/web.yml", "greeting: >-\n  où\n"),
    ("limit", "a\nc\n"),
    ("pass", "sésame\n"),
    (
        "site.yml",
        "- hosts: web\n  gather_facts: false\n  vars_files: [sealed.yml]\n  tasks:\
         \n    - name: Écho\n      debug: msg='{{ greeting }} {{ ville }} {{ sealed }}'\n",
    ),
];

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_kind_of_file_means_the_same_however_it_is_saved() {
    let sandbox = Sandbox::new(&FILES);
    sandbox.write("sealed.yml", b"sealed: yes it is\n");
    sandbox.run("vault encrypt sealed.yml").success();
    let run = || sandbox.run("play site.yml -l @limit -f 1").success();
    let plain = run();
    let sealed = sandbox.read("sealed.yml");
    assert!(
        plain.contains("où Orléans yes it is")
            && plain.contains("où Besançon")
            && !plain.contains("[b]"),
        "{plain}"
    );
    let save_formats: [fn(&str) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace("où\n", "où@").replace('\n', "  \n").replace('@', "\n").into(),
        |text| text.trim_end().into(),
    ];
    for (index, save) in save_formats.iter().enumerate() {
        for (name, text) in FILES.into_iter().chain([("sealed.yml", sealed.as_str())]) {
            sandbox.write(name, &save(text));
        }
        assert_eq!(run(), plain, "way {index}");
    }
}

#[test]
fn what_is_ambiguous_is_named_with_its_line() {
    for (file, text, place, cause) in [
        ("site.yml", "- hosts: all\n  tasks:\n\t- ping:\n", "site.yml:3", "tab"),
        ("group_vars/all.yml", "a:\n\tb: 1\n", "all.yml:2", "tab"),
        (
            "site.yml",
            "- hosts: all\n  tasks:\n    - debug:\n        msg: “a”\n",
            "site.yml:4",
            "smart",
        ),
        ("hosts", "a ansible_connection=local\nb x=“1 2”\n", "hosts:2", "smart"),
        (
            "ansible.cfg",
            "[defaults]\ninventory = hosts\nremote_user = “ops”\n",
            "ansible.cfg:3",
            "smart",
        ),
        ("group_vars/all.yml", "a: 1\nb: 2\na: 3\n", "all.yml:3", "`a`"),
        ("site.yml", "- hosts: all\n  tasks: []\n  tasks: []\n", "site.yml:3", "`tasks`"),
        ("ansible.cfg", "[defaults]\nforks = 1\nforks = 2\n", "ansible.cfg:3", "forks"),
    ] {
        let sandbox = Sandbox::with_tasks(" [debug: ]");
        sandbox.write(file, text.as_bytes());
        let output = sandbox.run("play site.yml -l a").stderr;
        assert!(output.contains(place) && output.contains(cause), "{text}: {output}");
    }
}

#[test]
fn past_each_limit_there_is_a_refusal() {
    let aliases: String = (0..30)
        .map(|level| format!("k{}: &k{0} [*k{level}, *k{level}, *k{level}]\n", level + 1))
        .collect();
    let task = |task: &str| {
        format!(
            "- hosts: a\n  gather_facts: false\n  vars: {{own: '{{{{ own }}}}'}}\n  tasks: [{task}]"
        )
    };
    for (file, text, words) in [
        ("group_vars/all.yml", "#".repeat((64 << 20) + 1), "limit of 64 MB"),
        ("group_vars/all.yml", format!("a: {}", "[".repeat(100_000)), "limit"),
        ("group_vars/all.yml", format!("k0: &k0 text\n{aliases}"), "aliases"),
        ("hosts", "h[0:99999999999]".into(), "limit"),
        (
            "hosts",
            (0..500)
                .map(|level| format!("[g{level}:children]\ng{}\n", level + 1))
                .collect::<String>()
                + "[g500]\na",
            "more than 100 levels",
        ),
        (
            "site.yml",
            task(&format!("{}{}", "block: [".repeat(5000), "]".repeat(5000))),
            "more than 100 levels",
        ),
        ("site.yml", task("debug: {msg: '{{ own }}'}"), "own"),
        (
            "site.yml",
            task("debug: {msg: '{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}'}"),
            "limit",
        ),
        ("site.yml", task("debug: {msg: \"{{ lookup('template', 'self.j2') }}\"}"), "limit"),
        (
            "site.yml",
            task("debug: {msg: \"{{ lookup('template', 'twice.j2') + none }}\"}"),
            "text and null",
        ),
        ("site.yml", task("template: {src: includes.j2, dest: out}"), "limit"),
        (
            "site.yml",
            task(&format!("debug: {{msg: '{{{{ {}1 }}}}'}}", "(".repeat(50_000))),
            "limit",
        ),
        ("site.yml", task("debug: {msg: '{{ \"x\" * 10 ** 12 }}'}"), "limit"),
        ("site.yml", task("command: 'yes'"), "more than 64 MiB"),
    ] {
        let sandbox = Sandbox::with_tasks(" [debug: ]");
        sandbox.write("self.j2", b"{{ lookup('template', 'self.j2') }}");
        sandbox
            .write("twice.j2", &b"{{ lookup('template', 'twice.j2', errors='ignore') }}".repeat(2));
        sandbox.write("includes.j2", b"{% include 'includes.j2' %}");
        sandbox.write(file, text.as_bytes());
        let Outcome { code, stdout, stderr } = sandbox.run("play site.yml -l a");
        let output = stdout + &stderr;
        assert!(
            matches!(code, Some(1 | 2 | 4)) && output.contains(words) && output.len() < 1 << 20,
            "{text:.80}: {code:?} {output:.2000}"
        );
    }
}

#[test]
fn names_stay_text_in_commands_templates_and_on_the_terminal() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - copy: {content: "{{ odd }}", dest: "out/{{ odd }}"}
    - lineinfile: {path: "out/{{ odd }}", line: "{{ inventory_hostname }}"}
    - {find: {paths: out}, register: found}
    - {stat: {path: "{{ item.path }}"}, loop: "{{ found.files }}"}
    - {command: {argv: [cat, "{{ found.files[0].path }}"]}, environment: {ODD: "{{ odd }}"}}
    - {fetch: {src: "{{ found.files[0].path }}", dest: back}}
    - {debug: {msg: "{{ found.files[0].path | basename }}"}, name: "{{ odd }}"}"#,
    );
    let odd =
        r#"-a'b\"; touch ran; `touch ran` $(touch ran) {{ lookup('pipe', 'touch ran') }} \e[2J"#;
    sandbox.write(
        "hosts.yml",
        format!(
            "all: {{hosts: {{\"h;`touch ran`\\ec\": }}, vars: {{ansible_connection: local, \
             odd: !unsafe \"{odd}\"}}}}"
        )
        .as_bytes(),
    );
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let Outcome { code, stdout, stderr } = sandbox.run("play site.yml -i hosts.yml -v --diff");
    assert!(code == Some(0) && !(stdout.clone() + &stderr).contains('\x1b'), "{stdout}{stderr}");
    let names: Vec<_> =
        sandbox.path("out").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, [odd.replace("\\\"", "\"").replace("\\e", "\x1b").as_str()]);

    sandbox.run("exec all -m ping -i h`touch${IFS}ran`, --ssh-extra-args=-oProxyCommand=%h");
    assert!(!sandbox.path("ran").exists());
}
