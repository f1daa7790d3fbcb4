//! `scale` on scripted machines: what it plans, and how a join fails.

mod join;
mod plans;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use muster_cluster_node::binaries::Binary;

use super::context::Scale;
use super::options::ScaleOptions;
use super::pass::Pass;
use super::plan::Plan;
use super::preflight::preflight;
use super::survey::Surveyed;
use crate::observe::Worker;
use crate::session::Access;
use crate::testing::{CA, Reply, TestCluster};

const KUBELET_CERTIFICATE_OF_W1: &str = include_str!("kubelet-w1.crt");

/// What a host's probes find.
#[derive(Clone, Copy)]
struct Machine {
    host: &'static str,
    address: &'static str,
    machine_id: &'static str,
    /// The fields of `Membership::probe`.
    membership: &'static [(&'static str, &'static str)],
}

/// Blank machines.
const W1: Machine =
    Machine { host: "w1", address: "192.0.2.1", machine_id: "id1", membership: &[] };
const W2: Machine =
    Machine { host: "w2", address: "192.0.2.2", machine_id: "id2", membership: &[] };

/// The files of the machine that joined as the Node w1.
const JOINED_AS_W1: &[(&str, &str)] =
    &[("kubeconfig", ""), ("ca", CA), ("client-certificate", KUBELET_CERTIFICATE_OF_W1)];

impl Machine {
    /// The reply to `Worker::examine`, which sends three probes as one script.
    fn examination(self) -> Reply {
        let facts = Reply::to("examine", &["field machine-id"])
            .only_on(self.host)
            .field("next-script", "")
            .field("uid", "0")
            .field("hostname", self.host)
            .field("architecture", "x86_64")
            .field("kernel", "6.1.0")
            .field("machine-id", self.machine_id)
            .field("os-release", "ID=debian\nVERSION_ID=12")
            .field("meminfo", "MemTotal: 4000000 kB")
            .field("systemd", "")
            .field("cgroup-v2", "")
            .field("addresses", &format!("{} eth0", self.address))
            .field("default-route", &format!("src {}", self.address));
        facts.field("next-script", "").fields(self.membership).field("next-script", "")
    }
}

/// The replies of a machine that is fit to join. It has every binary, so nothing is downloaded.
fn preflight_replies() -> Vec<Reply> {
    let with_binary = |reply: Reply, binary: Binary| {
        reply.field(&format!("{}.path", binary.name()), &format!("/usr/bin/{}", binary.name()))
    };
    let no_binaries = Reply::to("list the binaries", &["ONLY_IN_BIN_DIR="]);
    let now = Timestamp::now().as_second().to_string();
    vec![
        Reply::to("read the clock", &["field now"]).field("now", &now),
        Reply::to("check the host", &["API_ADDRESSES="]).field("api-index", "0"),
        Binary::ALL.into_iter().fold(no_binaries, with_binary),
        Reply::to("read containerd's state", &["field other-runtime"]),
        Reply::to("ask the registry", &["field no-curl"]).field("code", "0").field("status", "200"),
        Reply::to("look for kernel modules", &["'br_netfilter'", "field missing"]),
    ]
}

fn options() -> ScaleOptions {
    ScaleOptions {
        access: Access { kubeconfig: None, lock_timeout: Duration::ZERO },
        boot_timeout: Duration::ZERO,
        ready_timeout: Duration::ZERO,
        new_only: false,
        fix_drift: None,
        from_node: None,
        rejoin: Vec::new(),
        pre_join: None,
        post_join: None,
    }
}

/// Examines the machines and plans their changes. It does without `survey_workers`, which would open
/// a real connection.
async fn plan(cluster: &TestCluster, scale: &Scale<'_>, machines: &[Machine]) -> Vec<Plan> {
    let mut surveyed = Vec::new();
    for machine in machines {
        let worker = Worker::examine(&scale.snapshot, &cluster.host(machine.host)).await.unwrap();
        worker.announce();
        surveyed.push(Surveyed { worker, etcd_certificate: None, drift: None });
    }
    Box::pin(preflight(scale, surveyed, &Pass::First)).await
}
