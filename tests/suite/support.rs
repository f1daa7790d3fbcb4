//! A scratch folder to run the binary in, apart from the user's own settings.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub struct Sandbox(TempDir, &'static str);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// The working folder has a space and an accent in its name, so that every test covers those.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::named("mon répertoire");
        for (name, content) in files {
            sandbox.write(name, content.as_bytes());
        }
        sandbox
    }

    /// A sandbox with `site.yml`, a play of `tasks` for the hosts `a` and `b`, which are this
    /// machine.
    pub fn with_tasks(tasks: &str) -> Self {
        let play = format!("- hosts: all\n  gather_facts: false\n  tasks:{tasks}\n");
        Self::new(&[
            ("site.yml", &play),
            ("hosts", "a\nb\n[all:vars]\nansible_connection=local\n"),
            ("ansible.cfg", "[defaults]\ninventory = hosts\n"),
        ])
    }

    pub fn named(working_folder: &'static str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap(), working_folder);
        for folder in [sandbox.path(""), sandbox.home(), sandbox.temporary()] {
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(self.1).join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    /// The binary's `TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.0.path().join("tmp")
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, name: impl AsRef<Path>, content: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if content.starts_with(b"#!") {
            // Let `install` write the script. If this process wrote it, a child forked by another
            // test could hold it open, and running it would fail as "busy".
            let staged = self.0.path().join("staged");
            fs::write(&staged, content).unwrap();
            assert!(Command::new("install").arg(staged).arg(path).status().unwrap().success());
        } else {
            fs::write(&path, content).unwrap();
            fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self) -> Command {
        self.command_at(env!("CARGO_BIN_EXE_muster").as_ref())
    }

    /// Muster through a link called `name`, such as `ansible-playbook`.
    pub fn linked_command(&self, name: &str) -> Command {
        let link = self.0.path().join(name);
        if !link.exists() {
            std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_muster"), &link).unwrap();
        }
        self.command_at(&link)
    }

    /// Another program, with the same surroundings as muster has.
    pub fn command_at(&self, program: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"umask 022; exec "$0" "$@""#]).arg(program);
        command.current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        // Whether this machine has Ansible must not matter.
        command.env("MUSTER_ANSIBLE_PYTHON", "");
        command.env("HOME", self.home()).env("TMPDIR", self.temporary());
        command
    }

    /// Runs muster with the words of `line` as its arguments.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(self.command().args(line.split(' ')))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, message: &str) {
        assert!(
            self.code == Some(code)
                && ["ERROR! ", "[ERROR]: "].iter().any(|prefix| self.stderr.contains(prefix))
                && self.stderr.contains(message),
            "expected exit {code} and `{message}`: {self:#?}"
        );
    }
}

pub fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}
