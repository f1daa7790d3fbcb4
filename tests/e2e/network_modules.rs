//! `synchronize`, and HTTP requests from hosts with and without `curl`.

use crate::support::{BRIDGE, Outcome, Site};

fn play(site: &Site, tasks: &str) -> Outcome {
    site.write("site.yml", &format!("- hosts: w1\n  gather_facts: false\n  tasks:{tasks}"));
    site.run_muster("play site.yml")
}

#[test]
fn synchronize_obeys_its_options_its_environment_and_ansible_rsync_path() {
    let mut site = Site::new(&[]);
    site.boot(&["up", "w1"], &[("LAB_FAMILY", "tools")]);
    site.write("tree/file", "text");
    site.write("noting-rsync", "#!/bin/sh\necho \"$NOTE\" >noted; exec rsync \"$@\"");
    let login = format!(
        "-i {} -oUserKnownHostsFile={}",
        site.path("key").display(),
        site.path("known_hosts").display()
    );
    site.write(
        "noting-ssh",
        &format!("#!/bin/sh\necho \"$1 $2\" >logged-in; exec ssh {login} \"$@\""),
    );
    site.sh("chmod +x noting-*");
    let tasks = "
    - synchronize: {src: tree/, dest: /opt/one}
      vars: {ansible_rsync_path: ./noting-rsync}
      environment: {NOTE: given}
    - synchronize: {src: tree/, dest: /opt/two, rsync_opts: [--rsh=./noting-ssh]}
    - {synchronize: {src: tree/, dest: /opt/three}, delegate_to: localhost}
    - {synchronize: {src: /opt/one/, dest: ~/copy}, delegate_to: w1}";
    play(&site, tasks).exits(0);
    assert_eq!(site.read("noted") + &site.read("logged-in"), "given\n-l ops\n");
    assert_eq!(
        site.on("w1", "cat /opt/one/file /opt/two/file /opt/three/file ~/copy/file"),
        "text".repeat(4)
    );

    let unchecked =
        "ansible_host_key_checking: false, ansible_ssh_common_args: -oUserKnownHostsFile=/dev/null";
    let task = |verifies: bool| {
        format!(
            "\n    - {{synchronize: {{src: tree/, dest: /opt/four, verify_host: {verifies}}}, vars: {{{unchecked}}}}}"
        )
    };
    play(&site, &task(true)).exits(2).prints("Host key verification failed");
    play(&site, &task(false)).exits(0);
}

#[test]
fn a_host_s_own_authorities_and_proxy_count_with_and_without_curl() {
    let site = Site::new(&["w1"]);
    let fetch = |extra: &str| {
        let url = "https://registry.k8s.io/v2/";
        play(&site, &format!("\n    - uri: {{url: '{url}', {extra}}}"))
    };
    site.on(
        "w1",
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout /tmp/key \
         -out /tmp/other.crt",
    );
    fetch("").exits(0);
    fetch("ca_path: /tmp/other.crt").exits(2).prints("certificate");

    site.on("w1", "rm /usr/bin/curl");
    fetch("").exits(0);
    fetch("ca_path: /tmp/other.crt").exits(2).prints("certificate");
    site.on("w1", "cp /tmp/other.crt /etc/ssl/certs/ca-certificates.crt");
    fetch("").exits(2).prints("certificate");
    fetch("validate_certs: false").exits(0);
    site.on("w1", &format!("echo HTTPS_PROXY=http://{BRIDGE}:3128 >>/etc/environment"));
    site.on("w1", "echo 'Defaults env_keep += HTTPS_PROXY' >/etc/sudoers.d/proxy");
    fetch("validate_certs: false").exits(2).prints("needs curl on the host, for a proxy");
}
