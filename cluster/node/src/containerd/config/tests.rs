use super::*;
use crate::containerd::imports::Imports;

const V1_7: Version = Version(1, 7, 24);
const V2_2: Version = Version(2, 2, 3);
const V2_3: Version = Version(2, 3, 4);
const IMPORTS: &str = "imports = ['../containerd/conf.d/*.toml']\n";

fn settings() -> Settings {
    let cri = json!({"restrict_oom_score_adj": true, "max_concurrent_downloads": 9});
    Settings {
        systemd_cgroups: true,
        sandbox_image: "example.com/pause:3.10".into(),
        cri: cri.as_object().unwrap().clone(),
        registries: vec![serde_json::from_value(json!({"prefix": "docker.io"})).unwrap()],
        ..Settings::default()
    }
}

/// The first text is the main file's, and the others are in `conf.d`.
fn load(texts: &[impl AsRef<str>], version: Version) -> Result<ConfigFiles> {
    let imported = texts.iter().enumerate().skip(1).map(|(index, text)| {
        (format!("/etc/containerd/conf.d/{index}.toml"), text.as_ref().to_owned())
    });
    let imports = Imports([("/etc/containerd/conf.d/*.toml".into(), imported.collect())].into());
    ConfigFiles::load("/etc/containerd/config.toml", texts[0].as_ref(), &imports, version)
}

fn edited(texts: &[impl AsRef<str>], version: Version, joined: bool) -> Result<Vec<String>> {
    let mut files = load(texts, version)?;
    configure(&mut files, &settings(), joined)?;
    Ok(files.files().iter().map(|file| file.text()).collect())
}

fn configured(texts: &[&str], version: Version) -> Vec<Value> {
    let texts = edited(texts, version, false).unwrap();
    for joined in [false, true] {
        assert_eq!(edited(&texts, version, joined).unwrap(), texts, "a second pass changes it");
    }
    texts.iter().map(|text| toml_edit::de::from_str(text).unwrap()).collect()
}

fn driver(plugin: &Value) -> &Value {
    &plugin["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"]
}

#[test]
fn each_major_version_gets_its_own_tables() {
    let old = &configured(&[""], V1_7)[0];
    assert_eq!(old["version"], 2);
    assert_eq!(old["plugins"][CRI]["sandbox_image"], "example.com/pause:3.10");
    assert_eq!(driver(&old["plugins"][CRI]), true);
    assert_eq!(old["plugins"][CRI]["restrict_oom_score_adj"], true);

    for (present, version, format) in [("", V2_2, 3), ("version = 4", V2_3, 4)] {
        let new = &configured(&[present], version)[0];
        assert_eq!(new["version"], format);
        assert_eq!(new["plugins"][IMAGES]["pinned_images"]["sandbox"], "example.com/pause:3.10");
        assert_eq!(new["plugins"][IMAGES]["max_concurrent_downloads"], 9);
        assert_eq!(new["plugins"][RUNTIME]["restrict_oom_score_adj"], true);
        assert_eq!(new["plugins"][RUNTIME]["cni"]["bin_dirs"], json!([CNI_DIR]));
    }
}

#[test]
fn the_cri_is_enabled_in_the_file_that_docker_ships() {
    let present = "# Docker's\ndisabled_plugins = [\"cri\"]\n";
    assert!(edited(&[present], V1_7, false).unwrap()[0].starts_with("# Docker's\n"));
    let config = &configured(&[present], V1_7)[0];
    assert_eq!(config["disabled_plugins"], json!([]));
    assert_eq!(config["version"], 2);
}

#[test]
fn short_plugin_names_become_full_ones_in_every_file() {
    let main = format!("{IMPORTS}disabled_plugins = ['zfs']\nrequired_plugins = ['cri']\n");
    let import = "version = 1\ndisabled_plugins = ['cri']\n[plugins.cri]\nenable_selinux = true";
    for version in [V1_7, V2_2, V2_3] {
        let files = configured(&[&main, import], version);
        assert_eq!(files[0]["disabled_plugins"], json!(["io.containerd.snapshotter.v1.zfs"]));
        assert_eq!(files[0]["required_plugins"], json!([CRI]));
        assert_eq!([&files[0]["version"], &files[1]["version"]], [2, 2]);
        assert_eq!(files[1]["disabled_plugins"], json!([]));
        assert_eq!(files[1]["plugins"][CRI]["enable_selinux"], true);
    }
}

#[test]
fn operator_settings_and_comments_are_kept() {
    let present = format!(
        "version = 2\nroot = '/data'\n[plugins.\"{CRI}\"]\nsandbox_image = 'mine/pause:1'\n\
         registry.config_path = '/mine'\n\
         containerd.runtimes.runc = {{ options = {{ SystemdCgroup = false }} }} # why\n"
    );
    let text = &edited(&[&present], V1_7, false).unwrap()[0];
    for kept in ["root = '/data'", "'mine/pause:1'", "# why", "/etc/containerd/certs.d:/mine"] {
        assert!(text.contains(kept), "{text}");
    }
    assert_eq!(driver(&configured(&[&present], V1_7)[0]["plugins"][CRI]), true);
}

#[test]
fn in_containerd_1_the_last_cri_section_gets_every_setting() {
    let main = format!("version = 2\n{IMPORTS}[plugins.\"{CRI}\"]\nsandbox_image = 'mine:1'\n");
    let import = format!("[plugins.\"{CRI}\"]\nenable_selinux = true\n");
    let texts = [main.as_str(), &import, "oom_score = 5"];
    let effective = load(&texts, V1_7).unwrap().effective().to_value();
    assert!(effective["plugins"][IMAGES].is_null());

    let files = configured(&texts, V1_7);
    assert_eq!(files[0]["plugins"][CRI], json!({"sandbox_image": "mine:1"}));
    assert_eq!(files[1]["plugins"][CRI]["sandbox_image"], "mine:1");
    assert_eq!(files[1]["plugins"][CRI]["registry"]["config_path"], REGISTRIES);
    assert_eq!(driver(&files[1]["plugins"][CRI]), true);
    assert_eq!(files[2], json!({"oom_score": 5}));
}

#[test]
fn in_containerd_2_an_import_changes_only_where_it_overrides() {
    for (version, format, plugin) in [(V2_2, 3, RUNTIME), (V2_3, 2, CRI)] {
        let main = format!("version = 3\n{IMPORTS}");
        let import = format!(
            "version = {format}\n[plugins.\"{plugin}\".containerd.runtimes.runc.options]\n\
             systemdCgroup = false"
        );
        let files = configured(&[&main, &import], version);
        let runc = json!({"runc": {"options": {"systemdCgroup": true}}});
        assert_eq!(files[1]["plugins"], json!({plugin: {"containerd": {"runtimes": runc}}}));
        assert_eq!(files[0]["plugins"][IMAGES]["registry"]["config_path"], REGISTRIES);
    }
}

#[test]
fn a_joined_node_in_format_1_that_lacks_nothing_is_left_alone() {
    let present = "disabled_plugins = ['zfs']\n[plugins.cri]\nrestrict_oom_score_adj = true\n\
        max_concurrent_downloads = 9\nregistry.config_path = '/etc/containerd/certs.d'\n\
        [plugins.cri.containerd.runtimes.runc]\nruntime_type = 'a'\noptions.SystemdCgroup = true";
    assert_eq!(edited(&[present], V1_7, true).unwrap(), [present]);
    // containerd 2 would ignore its CRI section.
    assert!(edited(&[present], V2_2, true).unwrap()[0].contains("version = 2"));
}

#[test]
fn the_same_settings_in_two_formats_are_equal() {
    let old = format!("version = 2\n[plugins.\"{CRI}\"]\nsandbox_image = 'a'\nenable_cdi = true");
    let new = format!(
        "version = 4\nroot = '/var/lib/containerd'\n[plugins.\"{RUNTIME}\"]\nenable_cdi = true\n\
         [plugins.\"{IMAGES}\"]\npinned_images.sandbox = 'a'\nsnapshotter = 'overlayfs'"
    );
    let read = |text, version| with_defaults(load(&[text], version).unwrap().effective());
    assert_eq!(read(old, V1_7).to_value(), read(new, V2_3).to_value());
}

#[test]
fn settings_that_containerd_would_refuse_or_ignore_are_errors() {
    let registry = |rest: &str| format!("version = 2\n[plugins.\"{CRI}\".registry]\n{rest}");
    let tls = registry("configs.'r.example'.tls.insecure_skip_verify = true");
    let main = |format: u8| format!("version = {format}\n{IMPORTS}");
    for (texts, version, cause) in [
        (vec!["version = ".into()], V1_7, "config.toml is not valid TOML"),
        (vec!["imports = ['gone.toml']".into()], V1_7, "imports /etc/containerd/gone.toml"),
        (vec![main(3)], V1_7, "containerd 1.7.24 cannot read"),
        (vec![main(4)], V2_2, "containerd 2.2.3 cannot read"),
        (vec![main(3), "version = 4".into()], V2_3, "1.toml is in version 4"),
        (vec![main(3), registry("")], V2_2, "1.toml is in version 2"),
        (vec![main(2), tls.clone()], V1_7, "1.toml has registry.configs.\"r.example\".tls"),
        (vec![registry("mirrors.a.endpoint = ['b']")], V2_2, "has registry.mirrors"),
        (vec![registry("config_path = '/mine'")], V2_2, "sets config_path to /mine"),
    ] {
        let error = edited(&texts, version, false).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(edited(&[tls], V2_2, false).is_ok());
}
