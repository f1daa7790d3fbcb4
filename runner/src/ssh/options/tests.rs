use std::process::Command;

use super::*;

fn options(name: &str, args: &str) -> Result<Options> {
    let mut raw_options = RawOptions::default();
    raw_options.read_args(&format!("-F none {args}"))?;
    Options::of(name, raw_options)
}

#[test]
fn the_first_value_counts_in_any_spelling() {
    let args = "-C -o ControlMaster=auto -oport=2222 -o 'User ops' -p 22 -l root \
                -o StrictHostKeyChecking=accept-new -o 'UserKnownHostsFile=/a \"/b c\"' -i '/k/%r key'";
    let options = options("W1.example.com", args).unwrap();
    assert_eq!((options.port, options.user.as_str()), (2222, "ops"));
    assert_eq!(options.checking, Checking::AcceptNew);
    assert_eq!(options.known_as, "[w1.example.com]:2222");
    assert_eq!(options.user_known_hosts, ["/a", "/b c"].map(PathBuf::from));
    assert_eq!(options.named_keys, [PathBuf::from("/k/ops key")]);
}

#[test]
fn rarer_spellings_mean_what_they_do_to_ssh() {
    let resolved = options("ops@w1", "-o ConnectTimeout=1m30").unwrap();
    assert_eq!(
        (&*resolved.user, &*resolved.host, resolved.connect_timeout.as_secs()),
        ("ops", "w1", 90)
    );
    assert_eq!(options("ops@w1", "-l first").unwrap().user, "first");
    assert_eq!(options("w1", "-l 'a b' -o 'ProxyCommand=nc %h %p'").unwrap().user, "a b");
    let agent =
        |args| options("w1", &format!("-o IdentityAgent=/s {args}")).unwrap().forwarded_agent;
    assert_eq!((agent("-o ForwardAgent=yes -a"), agent("-a -A")), (None, Some("/s".into())));
}

#[test]
fn a_proxy_that_only_forwards_is_a_jump() {
    for (args, path) in [
        ("-J a,me@[::1]:23", "w1 port 22 behind ::1 port 23 behind a port 22"),
        (
            r#"-o ProxyCommand="ssh -F none -qW %h:%p -p 24 me@b -i key ""#,
            "w1 port 22 behind b port 24",
        ),
        (r#"-o ProxyCommand="ssh b nc %h %p""#, "w1 port 22 by ssh b nc w1 22"),
        (r#"-o ProxyCommand="ssh -W %h:%p $B""#, "w1 port 22 by ssh -W w1:22 $B"),
        (r#"-o ProxyCommand="ssh -K -W %h:%p b""#, "w1 port 22 by ssh -K -W w1:22 b"),
    ] {
        assert_eq!(options("w1", args).unwrap().route_key(), path);
    }
}

#[test]
fn what_only_ssh_can_do_is_left_to_it() {
    for args in [
        "-o PKCS11Provider=x",
        "-o RevokedHostKeys=x",
        "-o RekeyLimit=1G",
        "-o HostKeyAlgorithms=ssh-ed25519-cert-v01@openssh.com",
        "-R 80:a:80",
    ] {
        assert!(options("w1", args).unwrap().uses_openssh, "{args}");
    }
    assert!(
        !options("w1", "-o VerifyHostKeyDNS=no -o GSSAPIAuthentication=yes").unwrap().uses_openssh
    );
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (name, args, named) in [
        ("w1", "-F absent.cfg", "absent.cfg"),
        ("w1", "-o StrictHostKeyChecking=maybe", "maybe"),
        ("w1", "-o Ciphers=rot13", "rot13"),
        ("w1", "-o Unheard=1", "Unheard"),
        ("w1", "-p 70000", "70000"),
        ("w1", "-l 'a;b' -o 'ProxyCommand=gate %r %h %p'", "a;b"),
        ("-oProxyCommand=id", "-K", "not safe"),
    ] {
        let error = format!("{:#}", options(name, args).err().unwrap());
        assert!(error.contains(named), "{args}: {error}");
    }
}

const CONFIG: &str = r#"
# Each host's settings come from several places.
Host web? !web2 "db"
  HostName=%h.Lab.example
  Include DIR/conf.d/*.conf DIR/absent
  User   "first user" # and a comment
Host web2
  Port = 2202
  IdentityFile "/keys/with space"
  ProxyCommand nc %h %p
Match host *.lab.example,!db.* user dba
  Port 1
Match originalhost WEB* exec "test %h = web1.lab.example"
  Port 2201
  ProxyJump gate:2200
Match !exec true
  Port 2
Match final host *.lab.example
  HostKeyAlias last-pass
Host db.lab.example
  Port 2203
Host *
  IdentityFile /keys/all
  User CORP\ops
  ConnectTimeout 2m
"#;

#[test]
fn ssh_config_applies_as_ssh_itself_applies_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(
            folder.path().join(name),
            text.replace("DIR", folder.path().to_str().unwrap()),
        )
        .unwrap()
    };
    std::fs::create_dir(folder.path().join("conf.d")).unwrap();
    write("conf.d/b.conf", "User late\nIdentityFile /keys/b\nHost never\n");
    write("conf.d/a.conf", "Host db\n User dba\n");
    write("config", CONFIG);
    let file = folder.path().join("config").display().to_string();
    for (name, flag) in ["web1", "web2", "web3", "db", "Other"]
        .into_iter()
        .flat_map(|name| [(name, "-q"), (name, "-ldba")])
    {
        let theirs = Command::new("ssh").args(["-G", "-F", &file, flag, name]).output().unwrap();
        assert!(theirs.status.success(), "{theirs:?}");
        let theirs = String::from_utf8(theirs.stdout).unwrap();
        let openssh_value = |key: &str| {
            theirs
                .lines()
                .filter_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
                .collect::<Vec<_>>()
                .join("|")
        };
        let ours = options(name, &format!("-F {file} {flag}")).unwrap();
        let keys: Vec<_> = ours.named_keys.iter().map(|key| key.display().to_string()).collect();
        let (jump, command) = match &ours.route {
            Route::Direct { .. } => Default::default(),
            Route::Command { written, .. } => (String::new(), written.clone()),
            Route::Jump(hop) => (format!("{}:{}", hop.host, hop.port), String::new()),
        };
        let alias = if ours.principal == ours.host { String::new() } else { ours.principal };
        assert_eq!(
            [
                ours.host,
                ours.port.to_string(),
                ours.user,
                keys.join("|"),
                jump,
                command,
                alias,
                ours.connect_timeout.as_secs().to_string()
            ],
            [
                "hostname",
                "port",
                "user",
                "identityfile",
                "proxyjump",
                "proxycommand",
                "hostkeyalias",
                "connecttimeout"
            ]
            .map(openssh_value),
            "{name} {flag}"
        );
    }
    for (text, expected) in [
        ("Include DIR/bad", "too many includes"),
        ("\nHost \"a", "bad:2: a quote"),
        ("ProxyJump gate", "cycle"),
    ] {
        write("bad", text);
        let error = format!(
            "{:#}",
            options("w1", &format!("-F {}/bad", folder.path().display())).err().unwrap()
        );
        assert!(error.contains(expected), "{error}");
    }
}
