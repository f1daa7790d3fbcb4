//! `muster galaxy` and the real `ansible-galaxy`, against the same stand-in for the Galaxy server.

use crate::modules::installed_releases;
use crate::sandbox::{Outcome, Sandbox};
use crate::stand_ins::galaxy;

const SOURCE: &str = "{namespace: own, name: tools, version: 1.0.0, readme: README.md, authors: [], \
                      dependencies: {acme.base: '>=1'}, build_ignore: ['*.tmp']}";
/// The files that hold a date, or that list others in an order of their own.
const VARYING: [&str; 4] =
    [".galaxy_install_info", ".info", "own/tools/MANIFEST", "own/tools/FILES"];

#[test]
fn smoke_ansible_galaxy_accepts_the_server_and_installs_the_same_files() {
    let server = galaxy::start(galaxy::sample(), Some("Token s3cret"));
    let roles = galaxy::start(galaxy::sample(), None);
    let config = format!(
        "[galaxy]\nserver_list = roles, own\n[galaxy_server.roles]\nurl = {}\n\
         [galaxy_server.own]\nurl = {}\ntoken = s3cret\n",
        roles.url, server.url
    );
    let requirements = "roles: [acme.proxy]
collections: [{name: acme.web, source: own}, acme.db, {name: tools, type: dir}]";
    let files = [
        ("ansible.cfg", config.as_str()),
        ("requirements.yml", requirements),
        ("tools/galaxy.yml", SOURCE),
        ("tools/README.md", ""),
        ("tools/files/a.tmp", ""),
    ];
    let releases = installed_releases();
    for (release, folder) in [&releases[0], &releases[releases.len() - 1]] {
        let theirs = Sandbox::new(&files);
        let ours = Sandbox::new(&files);
        let real = |sandbox: &Sandbox, words: &str| {
            let mut command = sandbox.command_at(format!("{folder}/ansible-galaxy").as_ref());
            Outcome::of(command.args(words.split(' ')).env("LC_ALL", "C.UTF-8")).success()
        };
        real(&theirs, "install -r requirements.yml");
        ours.run("galaxy install -r requirements.yml").success();
        assert_eq!(installed_files(&ours), installed_files(&theirs), "{release}");
        assert!(installed_files(&ours).contains("acme.base is 1.10.0"));
        real(&ours, "collection verify --offline acme.web own.tools");
        assert!(real(&ours, "role list").contains("- acme.proxy, v1.10.0"));
        for format in ["json", "yaml"] {
            let list = format!("collection list acme.base --format {format}");
            let read = |text: String| muster_values::yaml::parse_yaml_map(&text, "list").unwrap();
            let listed = read(ours.run(&format!("galaxy -vvv {list}")).success());
            assert_eq!(listed, read(real(&ours, &list)), "{release}");
        }
        assert!(
            !theirs.run("galaxy install acme.proxy,v1.10.0").success().contains("successfully")
        );
    }
}

/// The name, mode and content of each file.
fn installed_files(sandbox: &Sandbox) -> String {
    let script = r#"cd ~/.ansible; find roles collections -type f | grep -vF "$0" | sort |
        while read -r name; do stat -c '%n %a' "$name"; cat "$name"; done"#;
    Outcome::of(sandbox.command_at("sh".as_ref()).args(["-ec", script, &VARYING.join("\n")]))
        .success()
}
