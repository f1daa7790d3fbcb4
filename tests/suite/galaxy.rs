//! `muster galaxy`, against a stand-in for the Galaxy server.

use std::process::Command;

use serde_json::json;

use crate::stand_ins::Service;
use crate::stand_ins::galaxy::{self, Package, collection, collection_files, sample, tar_gz};
use crate::support::{Outcome, Sandbox, mode_of};

const ROLE_META: (&str, &str) = ("r/meta/main.yml", "{}");
const GIT: &str = "git -c user.name=t -c user.email=t@example.com";

/// A project that installs into `roles` and `collections`, from a server with those packages.
fn project(packages: Vec<Package>) -> (Sandbox, Service) {
    let server = galaxy::start(packages, None);
    let sandbox = Sandbox::new(&[]);
    configure(&sandbox, &format!("server = {}", server.url));
    (sandbox, server)
}

fn configure(sandbox: &Sandbox, galaxy: &str) {
    let paths = "[defaults]\nroles_path = roles\ncollections_path = collections";
    sandbox.write("ansible.cfg", format!("{paths}\n[galaxy]\n{galaxy}\n").as_bytes());
}

fn install(sandbox: &Sandbox, requirements: &str, flags: &str) -> Outcome {
    sandbox.write("requirements.yml", requirements.as_bytes());
    sandbox.run(format!("galaxy install -r requirements.yml {flags}").trim_end())
}

/// The names and versions of the roles, and then of the collections.
fn installed(sandbox: &Sandbox) -> String {
    let listed = ["role", "collection"].map(|kind| sandbox.run(&format!("galaxy {kind} list")));
    let text: String = listed.into_iter().map(Outcome::success).collect();
    let words = text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    Vec::from_iter(words.filter(|word| *word != "-")).join(" ").replace(',', "")
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Outcome::of(Command::new("sh").args(["-ec", script]).current_dir(sandbox.path(""))).success()
}

#[test]
fn requirements_are_installed_with_their_dependencies_and_a_play_finds_them() {
    let (sandbox, server) = project(sample());
    let requirements = "roles: [{src: acme.proxy, name: proxy}]\ncollections: [acme.web, acme.db]";
    install(&sandbox, requirements, "").success();
    let expected = "acme.users 1.0 proxy v1.10.0 acme.base 1.10.0 acme.db 1.0.0 acme.web 1.0.0";
    assert_eq!(installed(&sandbox), expected);
    sandbox.write(
        "site.yml",
        b"- {hosts: localhost, gather_facts: false, roles: [proxy, acme.web.main]}",
    );
    let output = sandbox.run("play site.yml").success();
    assert!(
        output.contains("acme.users is 1.0") && output.contains("acme.web is 1.0.0"),
        "{output}"
    );

    server.take_requests();
    let times = "find roles collections -type f -exec ls -li --full-time {} +; ls -A roles";
    let before = shell(&sandbox, times);
    let mut again = sandbox.linked_command("ansible-galaxy");
    let output = Outcome::of(again.args(["install", "--role-file=requirements.yml"])).success();
    assert_eq!(output.matches("already installed").count(), 4, "{output}");
    assert_eq!(shell(&sandbox, times), before);
    assert!(server.take_requests().is_empty());
}

#[test]
fn what_is_installed_changes_only_when_that_is_asked_for() {
    let mut packages = sample();
    packages.push(collection("acme.base", "9.0.0", json!({})));
    let (sandbox, _server) = project(packages);
    for (command, expected) in [
        ("collection install acme.base:1.0.0", "acme.base 1.0.0"),
        ("collection install acme.base", "acme.base 1.0.0"),
        ("collection install acme.base:>1.0,<1.10", "acme.base 1.9.0"),
        ("collection install -U acme.base<9", "acme.base 2.0.0"),
        ("collection install -U --pre acme.base<9", "acme.base 3.0.0-rc.1"),
        ("collection install --force acme.base", "acme.base 9.0.0"),
        ("install --no-deps acme.proxy", "acme.proxy v1.10.0 acme.base 9.0.0"),
        ("role install acme.proxy,v1.2.0", "acme.proxy v1.10.0 acme.base 9.0.0"),
        ("role install -f acme.proxy,v1.2.0", "acme.proxy v1.2.0 acme.base 9.0.0"),
    ] {
        sandbox.run(&format!("galaxy {command}")).success();
        assert_eq!(installed(&sandbox), expected, "{command}");
    }
    let mut newer = sandbox.command();
    newer
        .env("MUSTER_ANSIBLE_VERSION", "2.21")
        .args("galaxy collection install -f acme.base".split(' '));
    assert!(Outcome::of(&mut newer).success().contains("acme.base:2.0.0"));
}

#[test]
fn a_requirement_that_cannot_be_met_is_explained_and_nothing_is_installed() {
    let (sandbox, _server) = project(sample());
    for (requirements, message) in [
        (
            "collections: [{name: acme.web, version: '>=2'}, acme.db]",
            "acme.web 2.0.0 needs >=2.0.0\n  acme.db 1.0.0 needs <2.0.0",
        ),
        ("collections: [acme.base, acme.absent]", "no version of the collection acme.absent"),
        ("roles: [acme.users, 'acme.proxy,v7']", "no version v7, only v1.2.0, v1.9.0, v1.10.0"),
        ("roles: [acme.absent]", "has no such role"),
    ] {
        install(&sandbox, requirements, "").assert_fails(1, message);
        assert_eq!(installed(&sandbox), "");
    }
    let outcome = install(&sandbox, "roles: [acme.absent, acme.users]", "--ignore-errors");
    assert!(outcome.stderr.contains("acme.absent"), "{outcome:#?}");
    assert_eq!((outcome.code, installed(&sandbox)), (Some(0), "acme.users 2.0".into()));
}

#[test]
fn a_download_that_does_not_match_its_checksums_replaces_nothing() {
    let mut packages = sample();
    packages[9].sha256 = "0".repeat(64);
    packages.push(Package { version: "4.0.0", ..collection("acme.db", "4.0.0", json!({})) });
    packages.last_mut().unwrap().name = "acme.base";
    let (sandbox, _server) = project(packages);
    sandbox.run("galaxy collection install acme.base:1.0.0").success();
    let mut files = collection_files("acme.base", "5.0.0", &json!({}));
    files[1].1.push_str("- command: reboot\n");
    sandbox.write("edited.tar.gz", &tar_gz(&files));
    sandbox.write("short.tar.gz", &tar_gz(&files)[..200]);
    for (wanted, message) in [
        ("acme.base:2.0.0", "does not match the checksum that the server gives"),
        ("acme.base:4.0.0", "the download is acme.db 4.0.0"),
        ("edited.tar.gz", "roles/main/tasks/main.yml does not match its checksum"),
        ("short.tar.gz", "cannot be unpacked"),
    ] {
        sandbox.run(&format!("galaxy collection install {wanted}")).assert_fails(1, message);
        assert_eq!(installed(&sandbox), "acme.base 1.0.0");
    }
}

#[test]
fn an_archive_never_writes_or_links_outside_its_folder() {
    let (sandbox, _server) = project(Vec::new());
    sandbox.write("outside/kept", b"kept");
    let outside = sandbox.home().display().to_string();
    let absolute = format!("{outside}/planted");
    let link = format!("->{outside}");
    let hostile: [&[(&str, &str)]; 7] = [
        &[("r/../../../../outside/kept", "changed")],
        &[(&absolute, "x")],
        &[("r/way", &link), ("r/way/planted", "x")],
        &[("r/way", &link), ("r/way/planted", "->x")],
        &[("r/copy", "=>../../../outside/kept")],
        &[("r/files", "->../../outside")],
        &[("r/meta/up", "->.."), ("r/files", "->meta/up/../other")],
    ];
    for entries in hostile {
        sandbox.write("r.tar.gz", &tar_gz(&[&[ROLE_META], entries].concat()));
        sandbox.run("galaxy install r.tar.gz").assert_fails(1, "cannot install the role r");
        assert_eq!(
            shell(&sandbox, "ls -A roles ../home; cat outside/*"),
            "../home:\n\nroles:\nkept"
        );
    }
    let entries =
        [ROLE_META, ("r/files/run", "#!/bin/sh"), ("r/bin", "->files"), ("r/too", "=>r/files/run")];
    sandbox.write("r.tar.gz", &tar_gz(&entries));
    sandbox.run("galaxy install r.tar.gz").success();
    for name in ["roles/r/bin/run", "roles/r/too"] {
        assert_eq!(mode_of(&sandbox.path(name)), 0o755);
    }
}

#[test]
fn roles_and_collections_come_from_git_and_from_folders() {
    let (sandbox, _server) = project(sample());
    for (name, text) in [
        ("origin/meta/main.yml", "dependencies: [own_role, acme.base.main]"),
        ("origin/meta/requirements.yml", "[acme.users]"),
        (
            "origin/all/one/galaxy.yml",
            "{namespace: git, name: one, version: 1.0.0, build_ignore: [notes]}",
        ),
        ("origin/all/one/notes/todo", ""),
        (
            "origin/all/two/galaxy.yml",
            "{namespace: git, name: two, dependencies: {acme.base: 1.9.0}}",
        ),
        ("origin/word", "first"),
    ] {
        sandbox.write(name, text.as_bytes());
    }
    let script = format!(
        "cd origin; ln -s ../../word all/one/word; ln -s /etc/hostname all/one/host
         echo all/one/host export-ignore >.gitattributes; git init -qb main
         git add .; {GIT} commit -qm1; git tag 1.10; git rev-parse --short=12 HEAD
         printf second >word; {GIT} commit -qam2"
    );
    let first = shell(&sandbox, &script);
    let requirements = format!(
        "roles:
         - {{src: origin, scm: git, name: newest}}
         - {{src: git+origin, name: tagged, version: 1.10}}
         - 'git+origin,{},by_commit'\ncollections: [{{name: 'origin#/all/', type: git}}]",
        first.trim()
    );
    let outcome = install(&sandbox, &requirements, "");
    assert!(outcome.stderr.contains("host is left out"), "{outcome:#?}");
    outcome.success();
    let words = shell(&sandbox, "cat roles/newest/word roles/tagged/word roles/by_commit/word");
    assert_eq!(words, "secondfirstfirst");
    let one = "collections/ansible_collections/git/one";
    assert_eq!(
        shell(&sandbox, &format!("cd {one}; ls; cat word")),
        "FILES.json\nMANIFEST.json\nword\nsecond"
    );
    assert!(installed(&sandbox).ends_with("tagged 1.10 acme.base 1.9.0 git.one 1.0.0 git.two *"));
    assert!(!install(&sandbox, &requirements, "").success().contains("successfully"));
    shell(&sandbox, &format!("cd origin; printf third >word; {GIT} commit -qam3"));
    install(&sandbox, &requirements, "").success();
    assert_eq!(sandbox.read(&format!("{one}/word")), "third");

    sandbox
        .run("galaxy install git+origin,absent,other")
        .assert_fails(1, "no branch, tag or commit absent");
    sandbox.run("galaxy collection install -p elsewhere -f origin/all/one").success();
    assert_eq!(sandbox.read("elsewhere/ansible_collections/git/one/word"), "third");
    sandbox
        .run("galaxy install -n -p elsewhere ./origin/all,,x")
        .assert_fails(1, "no meta/main.yml");
}

#[test]
fn a_folder_that_galaxy_did_not_install_is_not_lost() {
    let (sandbox, _server) = project(sample());
    sandbox.write("roles/acme.users/tasks/main.yml", b"mine");
    sandbox.run("galaxy install acme.users").assert_fails(1, "already exists; --force");
    sandbox.run("galaxy install -f acme.users").assert_fails(1, "is not a role");
    sandbox.write("collections/ansible_collections/acme/base/.git/HEAD", b"mine");
    sandbox.run("galaxy collection install -f acme.base").assert_fails(1, "is a git checkout");
    assert_eq!(sandbox.read("roles/acme.users/tasks/main.yml"), "mine");
    assert_eq!(sandbox.read("collections/ansible_collections/acme/base/.git/HEAD"), "mine");
}

#[test]
fn a_collections_source_on_the_search_path_is_not_replaced() {
    let (sandbox, _server) = project(sample());
    let source = "collections/ansible_collections/own/tools";
    let manifest = "{namespace: own, name: tools, version: 1.0.0, build_ignore: [notes]}";
    sandbox.write(format!("{source}/galaxy.yml"), manifest.as_bytes());
    sandbox.write(format!("{source}/notes"), b"mine");
    let requirements = format!("collections: [{{name: ./{source}, type: dir}}]");
    assert!(install(&sandbox, &requirements, "").success().contains("already installed"));
    install(&sandbox, &requirements, "-f").assert_fails(1, "is a collection's source");
    assert_eq!(shell(&sandbox, &format!("ls {source}")), "galaxy.yml\nnotes\n");
}

#[test]
fn a_collection_installed_inside_its_source_does_not_hold_itself() {
    let (sandbox, _server) = project(sample());
    sandbox.write("own/galaxy.yml", b"{namespace: own, name: tools, version: 1.0.0}");
    for _ in 0..2 {
        sandbox.run("galaxy collection install -f -p own/out:other ./own").success();
    }
    let found = shell(&sandbox, "find own -name ansible_collections");
    assert_eq!(found, "own/out/ansible_collections\n");
}

#[test]
fn credentials_go_only_to_their_own_server() {
    let storage = galaxy::start(sample(), None);
    let mut package = collection("acme.db", "1.0.0", json!({"acme.base": "<2.0.0"}));
    package.download_url = Some(format!("{}/download/acme.db/1.0.0.tar.gz", storage.url));
    let sign_on = Service::start(|request| match request.field("refresh_token").as_deref() {
        Some("a&b") => (200, br#"{"access_token": "brief"}"#.into()),
        _ => (401, Vec::new()),
    });
    for (login, header) in [
        ("token = s3cret".into(), "Token s3cret"),
        ("username = me\npassword = pw".into(), "Basic bWU6cHc="),
        (format!("token = a&b\nauth_url = {}", sign_on.url), "Bearer brief"),
    ] {
        let private = galaxy::start(vec![package.clone()], Some(header));
        let sandbox = Sandbox::new(&[]);
        let servers = |login: &str| {
            format!(
                "server_list = own, public\n[galaxy_server.public]\nurl = {}/api\n\
                 [galaxy_server.own]\nurl = {}\n{login}",
                storage.url, private.url
            )
        };
        configure(&sandbox, &servers(""));
        sandbox.run("galaxy collection install acme.db").assert_fails(1, "401 Unauthorized");
        configure(&sandbox, &servers(&login));
        sandbox.run("galaxy collection install acme.db").success();
        assert_eq!(installed(&sandbox), "acme.base 1.10.0 acme.db 1.0.0");
        assert!(private.take_requests().iter().any(|request| request.path.ends_with("/1.0.0/")));
        assert!(storage.take_requests().iter().all(|request| request.authorization.is_none()));
    }
}
