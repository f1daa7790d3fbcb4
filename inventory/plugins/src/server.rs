//! The Python process that loads ansible-core once, and forks the helpers.

use std::fs::File;
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tempfile::TempDir;

use crate::helper::Log;
use crate::{Installation, Setup};

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../python/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 15] = sources![
    "start.py",
    "muster_helper/__init__.py",
    "muster_helper/actions.py",
    "muster_helper/callbacks.py",
    "muster_helper/calls.py",
    "muster_helper/channel.py",
    "muster_helper/controller.py",
    "muster_helper/inventories.py",
    "muster_helper/playbook.py",
    "muster_helper/releases.py",
    "muster_helper/search.py",
    "muster_helper/server.py",
    "muster_helper/templates.py",
    "muster_helper/values.py",
    "muster_helper/variables.py"
];

/// The server ends its helpers and itself when `control` closes, even if muster is killed.
pub(crate) struct Server {
    control: UnixStream,
    pub log: Log,
    _folder: TempDir,
}

impl Server {
    pub fn start(installation: &Installation, setup: &Setup) -> Result<Self> {
        let folder = private_folder().context("cannot write the helper for Python plugins")?;
        let (control, theirs) = UnixStream::pair()?;
        let log = Log::new()?;
        let temporary = folder.path().join("tmp");
        let collections = std::env::join_paths(&setup.collections_path)?;
        let mut settings = vec![
            ("ANSIBLE_COLLECTIONS_PATH", Path::new(&collections)),
            ("ANSIBLE_LOCAL_TEMP", temporary.as_path()),
            // muster writes the log, with the secrets masked.
            ("ANSIBLE_LOG_PATH", Path::new("/dev/null")),
            ("ANSIBLE_FORCE_COLOR", Path::new("0")),
            ("ANSIBLE_NOCOWS", Path::new("1")),
        ];
        settings.extend(setup.config_file.as_deref().map(|file| ("ANSIBLE_CONFIG", file)));
        let originals: serde_json::Map<_, _> = settings
            .iter()
            .map(|(name, _)| ((*name).to_owned(), std::env::var(name).ok().into()))
            .collect();
        let mut child = Command::new(&installation.python)
            .arg(folder.path().join("start.py"))
            .arg(serde_json::to_string(&originals)?)
            .envs(settings)
            .stdin(OwnedFd::from(theirs))
            .stdout(log.file().try_clone()?)
            .stderr(log.file().try_clone()?)
            // Ctrl-C must reach only muster, which decides what still runs.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", installation.python))?;
        std::thread::Builder::new().spawn(move || child.wait())?;
        Ok(Self { control, log, _folder: folder })
    }

    /// Has a helper forked that talks over `channel`, and prints to `log`.
    pub fn fork(&self, channel: &UnixStream, log: &File) -> Result<()> {
        let descriptors = [channel.as_raw_fd(), log.as_raw_fd()];
        sendmsg::<()>(
            self.control.as_raw_fd(),
            &[IoSlice::new(b"f")],
            &[ControlMessage::ScmRights(&descriptors)],
            MsgFlags::empty(),
            None,
        )?;
        Ok(())
    }
}

/// A folder with the helper's source, which only this user can read or change.
fn private_folder() -> Result<TempDir> {
    let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("muster-").permissions(owner_only).tempdir()?;
    std::fs::create_dir(folder.path().join("muster_helper"))?;
    for (name, source) in SOURCES {
        std::fs::write(folder.path().join(name), source)?;
    }
    Ok(folder)
}
