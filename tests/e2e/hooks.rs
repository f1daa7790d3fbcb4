//! `muster scale --pre-join` and `--post-join`.

use crate::support::Site;

const HOOKS: [&str; 4] = ["--pre-join", "before.yml", "--post-join", "after.yml"];

fn playbook(word: &str) -> String {
    format!(
        "- hosts: all
  gather_facts: false
  tasks:
    - shell: test ! -e /root/refuse-{word} && echo {word} $(test -e /etc/kubernetes/kubelet.conf \
        && echo joined) >>/root/hooks
"
    )
}

#[test]
fn smoke_hooks_run_on_new_workers_only_and_a_failed_one_is_retried() {
    let site = Site::new(&["w1", "w2", "w3"]);
    site.write("before.yml", &playbook("before"));
    site.write("after.yml", &playbook("after"));
    site.on("w2", "touch /root/refuse-before");
    site.on("w3", "touch /root/refuse-after");
    let tokens = site.tokens();
    let log = |host| site.on(host, "cat /root/hooks 2>/dev/null || true");

    site.scale(&[&HOOKS[..], &["--check"]].concat()).exits(0);
    assert_eq!(log("w1"), "");
    site.scale(&HOOKS).exits(2);
    assert_eq!(["cp1", "w1", "w2", "w3"].map(log), ["", "before\nafter joined", "", "before"]);
    assert!(site.is_ready("w1") && site.node("w2").is_none() && site.is_ready("w3"));

    site.on("w2", "rm /root/refuse-before");
    site.on("w3", "rm /root/refuse-after");
    site.scale(&HOOKS).exits(0);
    site.scale(&HOOKS).exits(0).changes_nothing();
    assert_eq!(
        ["w1", "w2", "w3"].map(log),
        ["before\nafter joined", "before\nafter joined", "before\nbefore joined\nafter joined"]
    );
    assert_eq!(site.tokens() + &site.lock_holder(), tokens);
}
