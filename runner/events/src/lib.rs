//! Internal to muster: the events that a run emits.
//!
//! Their JSON form is what `--json` prints, so it is public: a field or an event may be added,
//! and anything else raises [`VERSION`].

mod play;
mod rewrite;

use serde::{Deserialize, Serialize};

pub use self::play::{PlayDetails, PlayResult, Retry, StepDetails};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub version: u32,
    /// Milliseconds since the Unix epoch.
    pub time_ms: u64,
    #[serde(flatten)]
    pub kind: Kind,
}

/// An event as a run sends it to the job server that started the run. This format is not public.
#[derive(Serialize, Deserialize)]
pub struct RenderedEvent {
    pub event: Event,
    /// The lines that the run would have printed for the event.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Kind {
    RunStarted {
        command: String,
        check: bool,
    },
    PhaseStarted {
        phase: String,
    },
    ClusterFound {
        kubernetes: String,
        endpoint: String,
        through: String,
    },
    /// A host's state in the cluster: new, joined, and so on.
    HostJudged {
        host: String,
        state: String,
        detail: String,
    },
    /// How a joined node differs from the inventory, given as the changes that would fix the drift.
    DriftFound {
        host: String,
        differences: Vec<String>,
        diffs: Vec<Diff>,
    },
    HostDescribed(HostDescription),
    EtcdMemberFound(EtcdMember),
    /// A Node is reserved for the pods that tolerate a taint. Its label has the same key and value.
    NodeIsolated {
        host: String,
        node: String,
        key: String,
        value: String,
        effect: String,
        remaining_pods: Vec<String>,
    },
    /// A pool's machines by name, as a pass of `reconcile` found them.
    PoolJudged {
        pool: String,
        size: usize,
        ready: Vec<String>,
        joining: Vec<String>,
        not_ready: Vec<String>,
    },
    ShareFound(Share),
    /// The DNS answer that `spread --dns` has every cluster give.
    NamePublished {
        name: String,
        addresses: Vec<String>,
    },
    /// The user data that the operator asked for. It holds a secret.
    UserDataMade {
        user_data: String,
        /// `None` in check mode.
        token_id: Option<String>,
        /// When the token expires, in RFC 3339 format. `None` if it never does.
        expires: Option<String>,
    },
    /// The kubeconfig that the operator asked for.
    KubeconfigMade {
        /// Its text, which holds a secret. `None` if it was written to `path`.
        kubeconfig: Option<String>,
        path: Option<String>,
        user: String,
        /// In RFC 3339 format.
        expires: String,
    },
    /// What the workers need, and the variables that point them at a copy of it.
    MirrorListed {
        items: Vec<MirrorItem>,
        /// YAML text.
        variables: String,
        /// `None` if no copy was made.
        folder: Option<String>,
    },
    /// Another run holds the cluster's lock.
    LockAwaited {
        holder: String,
        timeout_seconds: u64,
    },
    PlaybookStarted {
        /// As it was named on the command line. It is empty for an ad hoc task.
        playbook: String,
        plays: usize,
    },
    /// Emitted only if another playbook follows. `recap` counts all playbooks so far.
    PlaybookFinished {
        recap: Vec<HostRecap>,
    },
    /// Emitted once for each batch of a play.
    PlayStarted {
        play: String,
        hosts: Vec<String>,
        #[serde(flatten)]
        details: PlayDetails,
    },
    /// A playbook's task is about to run on its hosts.
    StepStarted {
        task: String,
        handler: bool,
        place: String,
        #[serde(flatten)]
        details: StepDetails,
    },
    /// The hosts that run an included file or role together.
    Included {
        /// A file's path, or a role's name.
        included: String,
        hosts: Vec<String>,
        item: Option<String>,
    },
    /// A task's `until` does not hold yet. A `Waiting` for the same host follows.
    TaskRetried(Retry),
    /// A `meta` task on one host. It is not counted in the recap.
    MetaFinished(TaskResult),
    /// A handler is about to run. Emitted only with `-vv`.
    HandlerNotified {
        host: String,
        handler: String,
    },
    /// So many hosts have failed that the play ends for all.
    NoHostsLeft,
    /// The hosts that have yet to finish a slow task.
    HostsAwaited {
        task: String,
        hosts: Vec<String>,
        seconds: u64,
    },
    /// A line that a running command printed.
    Output {
        host: String,
        line: String,
    },
    /// One item of a loop. It is not counted in the recap.
    ItemFinished(TaskResult),
    /// What `set_stats` collected, by host or under `_run`.
    StatsCollected {
        stats: serde_json::Value,
    },
    TaskStarted {
        host: String,
        task: String,
    },
    /// What a running task is waiting for.
    Waiting {
        host: String,
        reason: String,
    },
    Transfer {
        host: String,
        file: String,
        bytes: u64,
        total: Option<u64>,
    },
    TaskFinished(TaskResult),
    /// Something that the operator should know, and that is no problem.
    Note {
        message: String,
    },
    Warning {
        host: Option<String>,
        message: String,
    },
    /// An error that ends the whole run.
    Error {
        message: String,
    },
    RunFinished {
        exit_code: u8,
        recap: Vec<HostRecap>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub host: String,
    pub task: String,
    pub status: Status,
    /// Each change that was made, or in check mode would be. For a failure, each error.
    pub messages: Vec<String>,
    /// Empty unless diffs were asked for.
    pub diffs: Vec<Diff>,
    pub duration_ms: u64,
    /// Only for a playbook's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub play: Option<Box<PlayResult>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    Unreachable,
    /// The host failed or was unreachable, but the run can continue without it.
    Ignored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub path: String,
    /// `None` for a file that did not exist.
    pub before: Option<String>,
    pub after: String,
    /// Where `after` comes from, if that is worth showing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_name: Option<String>,
    /// Other users of the host may not read the file, before or after the change, or that is not
    /// known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    /// `after` is a module's own account of the change, and is shown as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_prepared: bool,
}

/// The details that `status` adds to a host's state. `node`, `ready`, `kubelet` and `containerd`
/// are `None` if the host has no Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostDescription {
    pub host: String,
    pub node: Option<String>,
    pub ready: Option<bool>,
    pub kubelet: Option<String>,
    pub containerd: Option<String>,
    pub certificates: Vec<CertificateLife>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertificateLife {
    pub name: String,
    pub path: String,
    /// Negative once the certificate has expired.
    pub days_left: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EtcdMember {
    pub name: String,
    pub client_url: Option<String>,
    pub healthy: bool,
    pub learner: bool,
    /// Why the member is not healthy.
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MirrorItem {
    /// `file`, `image` or `package`.
    pub kind: String,
    /// A file's URL, an image's name, or a package's file under its kind of machine.
    pub name: String,
    /// `None` if it could not be found out.
    pub checksum: Option<String>,
}

/// One cluster's part of a Deployment that `spread` divides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub cluster: String,
    /// `NAMESPACE/NAME`
    pub deployment: String,
    /// Whether the cluster is up. If it is not, the numbers are 0.
    pub up: bool,
    /// How many replicas the cluster should currently run.
    pub share: u32,
    /// The `replicas` of the cluster's Deployment.
    pub asked: u32,
    pub ready: u32,
    /// How many replicas the cluster can run, if it has refused to run more.
    pub room: Option<u32>,
}

/// One line of Ansible's `PLAY RECAP`. As there, a changed task also counts as ok.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRecap {
    pub host: String,
    pub ok: u32,
    pub changed: u32,
    pub unreachable: u32,
    pub failed: u32,
    pub skipped: u32,
    pub rescued: u32,
    pub ignored: u32,
}

impl HostRecap {
    pub fn count(&mut self, result: &TaskResult) {
        match (result.status, result.play.as_deref()) {
            (Status::Failed, Some(PlayResult { rescued: true, .. })) => self.rescued += 1,
            (Status::Ignored, Some(play)) => {
                self.add(Status::Ignored);
                self.add(if play.changed { Status::Changed } else { Status::Ok });
            }
            (status, _) => self.add(status),
        }
    }

    pub fn add(&mut self, status: Status) {
        match status {
            Status::Ok => self.ok += 1,
            Status::Changed => {
                self.ok += 1;
                self.changed += 1;
            }
            Status::Skipped => self.skipped += 1,
            Status::Failed => self.failed += 1,
            Status::Unreachable => self.unreachable += 1,
            Status::Ignored => self.ignored += 1,
        }
    }
}
