//! A cluster in memory, for tests that need no lab.
//!
//! The real `Api` talks to a scripted API server, and each `Host` has a scripted shell. Both write
//! to one transcript, as do the run's events, and a test compares that with the lines it expects.
//! Run such a test with `#[tokio::test(start_paused = true)]`, so that waiting takes no time.

mod api;
pub mod objects;
mod shell;
mod store;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use muster_cluster_api::Version;
use muster_cluster_node::cluster::{ClusterSpec, Flavour};
use muster_cluster_node::host::{ObservedHost, State};
use muster_inventory::{Config, Inventory, Keyring, Loader, Map, Variables};
use muster_runner::{CancellationToken, ConnectionFlags, Host, Run, RunOptions};
use muster_tasks::certs::Certificate;
use muster_tasks::{Facts, Target};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use self::api::ScriptedApi;
pub use self::shell::Reply;
use self::shell::ScriptedShell;
use self::transcript::Transcript;
use crate::fleet::{Fleet, derive_groups};
use crate::observe::{Cluster, Snapshot, Worker};

/// The certificate of the cluster's CA.
pub const CA: &str = include_str!("ca.crt");

const INVENTORY: &str = "[kube_control_plane]\ncp1\ncp2\n[kube_node]\nw1\nw2\nw3\nw4\n";

/// The cluster at the start of a test, and what happens to it.
#[derive(Default)]
pub struct Scenario {
    pub check_mode: bool,
    /// The API's objects, as the functions in [`objects`] make them.
    pub objects: Vec<Value>,
    /// What the hosts answer. The first reply that matches a script is used.
    pub replies: Vec<Reply>,
    /// Each incident happens once, at its moment. A moment is a line of the transcript, or `before`
    /// and a request, such as `before PATCH nodes/w1`.
    pub incidents: Vec<(&'static str, Incident)>,
}

/// Something that happens from outside the run.
pub enum Incident {
    /// The object is created or replaced.
    Put(Value),
    /// The object with this key gets a merge patch.
    Patch(&'static str, Value),
    Delete(&'static str),
    /// From now on, the requests that start with this text get this HTTP status.
    Refuse(&'static str, u16),
    /// From now on, the requests that start with this text get no answer.
    Hang(&'static str),
    /// From now on, this reply comes before all others.
    Reply(Reply),
    /// The operator presses Ctrl-C.
    Interrupt,
}

pub struct TestCluster {
    pub run: Run,
    pub fleet: Arc<Fleet>,
    pub server: ScriptedApi,
    pub transcript: Transcript,
    started: Instant,
}

impl TestCluster {
    /// The inventory has the control-plane hosts cp1 and cp2, and the workers w1 to w4.
    pub fn new(scenario: Scenario) -> Self {
        let transcript = Transcript::default();
        let variables = variables();
        let options = RunOptions {
            check: scenario.check_mode,
            diff: false,
            hides_private_diffs: false,
            // More forks would be real threads, whose order is not fixed and which stop a paused clock.
            forks: 1,
            interrupt: CancellationToken::new(),
        };
        let events = transcript.clone();
        let run = Run::start("test", options, variables.clone(), move |event| {
            events.record_event(event.kind)
        });
        let fleet = Fleet::new(&variables, None, ConnectionFlags::default(), Config::default(), 1);
        let fleet = Arc::new(fleet.unwrap());
        let shell = ScriptedShell::new(scenario.replies, &transcript);
        for name in &fleet.all_hosts {
            let target = Target::new(Arc::new(shell.on(name)), run.gate());
            fleet.replace_host(Host { target, ..fleet.host(&run, name).unwrap() });
        }
        let server = ScriptedApi::new(scenario.objects, &transcript);
        for (moment, incident) in scenario.incidents {
            let server = server.clone();
            let shell = shell.clone();
            let interrupt = run.interrupt().clone();
            let notes = transcript.clone();
            transcript.at(moment, move || match incident {
                Incident::Put(object) => drop(server.store().put(object)),
                Incident::Patch(key, patch) => drop(server.store().patch(key, &patch).unwrap()),
                Incident::Delete(key) => drop(server.store().remove(key).unwrap()),
                Incident::Refuse(requests, status) => server.refuse(requests, status),
                Incident::Hang(requests) => server.hang(requests),
                Incident::Reply(reply) => shell.prefer(reply),
                Incident::Interrupt => {
                    notes.record("interrupt");
                    interrupt.cancel();
                }
            });
        }
        Self { run, fleet, server, transcript, started: Instant::now() }
    }

    pub fn host(&self, name: &str) -> Host {
        self.fleet.host(&self.run, name).unwrap()
    }

    /// A blank machine, as if it had been examined.
    pub fn new_worker(&self, name: &str) -> Worker {
        let observed = ObservedHost {
            inventory_name: name.into(),
            vars: self.fleet.vars(name).unwrap(),
            facts: Facts { architecture: "x86_64".into(), ..Facts::default() },
            membership: Default::default(),
            installation: Default::default(),
            name: name.into(),
            state: State::New,
            is_moving: false,
        };
        Worker { host: self.host(name), observed }
    }

    /// The cluster as kubeadm built it, with the Nodes that it has now.
    pub fn cluster(&self) -> Cluster {
        let spec = ClusterSpec {
            flavour: Flavour::Kubeadm,
            version: Version(1, 33, 0),
            endpoint: "https://192.0.2.100:6443".parse().unwrap(),
            authorities: Certificate::all_in(CA.as_bytes()).unwrap(),
            kubeadm: Default::default(),
            kubelet: Default::default(),
        };
        Cluster {
            api: self.server.client(),
            spec,
            addons: None,
            nodes: self.server.store().nodes(),
            removed: Default::default(),
            lock: None,
            clock_ahead: 0,
        }
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot::of(&self.run, &self.fleet, self.cluster(), None).unwrap()
    }

    /// Records how the work ended, and when.
    pub fn record_end(&self, outcome: &str) {
        self.transcript.record(format!("after {} s: {outcome}", self.started.elapsed().as_secs()));
    }

    /// Returns the transcript's lines. It first lets a minute pass, so that they include the
    /// requests of any task that was left running.
    pub async fn finish(&self) -> Vec<String> {
        sleep(Duration::from_secs(60)).await;
        self.transcript.finish()
    }
}

/// Compares `lines` with the lines of `expected`, whose indentation does not count.
#[track_caller]
pub fn assert_lines(lines: &[String], expected: &str) {
    let actual = lines.join("\n");
    let expected = Vec::from_iter(expected.trim().lines().map(str::trim)).join("\n");
    assert!(actual == expected, "\n--- expected\n{expected}\n--- actual\n{actual}\n");
}

fn variables() -> Variables {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hosts.ini");
    std::fs::write(&file, INVENTORY).unwrap();
    let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
    let mut inventory = Inventory::load(loader, &[file.display().to_string()], None).unwrap();
    derive_groups(&mut inventory).unwrap();
    Variables::new(inventory, Map::default()).unwrap()
}
