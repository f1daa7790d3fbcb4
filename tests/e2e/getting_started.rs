//! The manual's "Getting started", followed to the letter.

use std::path::Path;

use crate::support::Site;

const PAGE: &str = include_str!("../../docs/getting-started.md");

/// The page's fenced blocks of one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn smoke_the_page_s_commands_make_a_ready_node() {
    let site = Site::new(&["w1"]);
    let inventory = blocks("ini")[0].replace("192.0.2.10", &site.address("cp1"));
    site.write("inventory.ini", &inventory.replace("192.0.2.21", &site.address("w1")));
    // The reader has an SSH key and nothing else. Only the settings that container hosts need stay.
    site.remove("group_vars/all/access.yml");
    site.remove("group_vars/all/mirror.yml");
    site.sh(&format!("install -Dm600 {} .ssh/id_ed25519", site.path("key").display()));
    let binary = Site::binary();
    let folder = Path::new(&binary).parent().unwrap().display();

    let mut output_so_far = String::new();
    for commands in blocks("sh") {
        let script = format!("PATH={folder}:$PATH\n{commands}");
        let mut shell = site.command(&["inside", "sh", "-ec", &script]);
        let output = shell.current_dir(site.file("")).env("HOME", site.file("")).output().unwrap();
        output_so_far += &String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{commands}{output_so_far}");
    }

    assert!(
        output_so_far.contains("the Node w1 is Ready") && output_so_far.contains("joined: [w1]")
    );
    assert!(site.is_ready("w1"));
    println!("{output_so_far}");
}
