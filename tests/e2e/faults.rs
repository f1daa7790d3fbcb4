//! Fault injection: after any failure in any phase, one more run succeeds.
//!
//! `MUSTER_FAULT_ROUNDS` sets the total number of rounds for both layouts, and `MUSTER_FAULT_SEED`
//! sets the seed.

use std::time::Duration;

use crate::support::{Rng, Running, Site, WITH_CERTIFICATES, setting};

const ARGS: [&str; 5] = [
    WITH_CERTIFICATES,
    "--ssh-extra-args=-o ServerAliveInterval=1 -o ConnectTimeout=2",
    "--boot-timeout=0",
    "--extra-vars=download_retries=1",
    r#"--extra-vars={"node_labels": {"rack": "r1"}, "node_taints": ["a=b:PreferNoSchedule"]}"#,
];

/// The phases and tasks, in the order that a run reaches them. A blank host passes through all.
const PHASES: [&str; 14] = [
    "find the cluster",
    "survey",
    "preflight",
    "lock the cluster",
    "install packages",
    "install binaries",
    "set sysctls",
    "start containerd",
    "issue the etcd certificate",
    "join the cluster",
    "label the Node",
    "wait for the API proxy",
    "point the kubelet at the API server",
    "wait for Ready",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum InitialState {
    New,
    Reimaged,
    Deleted,
    HalfJoined,
    /// Joined, but with an unusable etcd certificate.
    Joined,
    /// Joined to another cluster. The host is refused until it is reset, and then counts as new.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    DisconnectWorker,
    DisconnectControlPlane,
    FullDisk(&'static str),
    TruncatedDownload,
}

#[test]
fn smoke_one_more_run_recovers_from_any_fault_in_kubeadm_s_layout() {
    run_rounds(Site::new(&["w1"]));
}

#[test]
fn smoke_one_more_run_recovers_from_any_fault_in_kubespray_s_layout() {
    run_rounds(Site::kubespray(&["w1"]));
}

fn run_rounds(mut site: Site) {
    let mut rng = Rng(setting("MUSTER_FAULT_SEED", 1) * 2 + u64::from(site.is_kubespray));
    let mut phases = PHASES.to_vec();
    phases.retain(|phase| site.is_kubespray || !phase.contains(" API "));
    // Cases are drawn without replacement, so that enough rounds are sure to try every one.
    let mut untried = Vec::new();
    let tokens = site.tokens();
    for round in 0..setting("MUSTER_FAULT_ROUNDS", 10) / 2 {
        if untried.is_empty() {
            untried.extend(
                phases
                    .iter()
                    .flat_map(|phase| [(Fault::Kill, *phase), (Fault::DisconnectWorker, *phase)]),
            );
            untried.extend(
                ["install binaries", "join the cluster"]
                    .map(|phase| (Fault::DisconnectControlPlane, phase)),
            );
            let folders = ["/usr/local/bin", "/etc/containerd", "/etc/ssl/etcd", "/etc/kubernetes"];
            let rest = folders.map(Fault::FullDisk).into_iter().chain([Fault::TruncatedDownload]);
            untried.extend(rest.map(|fault| (fault, "install packages")));
        }
        let (fault, phase) = untried.swap_remove(rng.below(untried.len()));
        let state = match fault {
            Fault::FullDisk(_) | Fault::TruncatedDownload => InitialState::New,
            _ if round == 0 => InitialState::New,
            _ => rng.pick(&states_that_reach(phase)),
        };
        let is_slow_phase = phase.contains("join") || phase.contains("programs");
        let max_delay_ms = if is_slow_phase { 2500 } else { 150 };
        let delay = Duration::from_millis(rng.below(max_delay_ms) as u64);
        println!("round {round}: {state:?}, then {fault:?} {delay:?} into '{phase}'");

        set_up_worker(&mut site, state, round == 0);
        let mut running = site.start_scale(&ARGS);
        running.until_task(phase);
        inject(&site, running, fault, delay);

        site.scale(&ARGS).exits(0);
        assert_fully_joined(&site);
        assert_eq!((site.tokens(), site.lock_holder()), (tokens.clone(), String::new()));
    }
}

fn states_that_reach(phase: &str) -> Vec<InitialState> {
    let mut states = vec![InitialState::New, InitialState::Deleted, InitialState::HalfJoined];
    if PHASES[..4].contains(&phase) || phase.contains("certificate") {
        states.push(InitialState::Joined);
    }
    // A reimaged host's Node already has its labels, so that task never starts.
    states.extend((phase != "label the Node").then_some(InitialState::Reimaged));
    states.extend(
        (phase == "survey" || phase == "join the cluster").then_some(InitialState::Foreign),
    );
    states
}

/// Puts w1 in `state`. Beforehand w1 is blank if `is_blank`, and joined otherwise.
fn set_up_worker(site: &mut Site, state: InitialState, is_blank: bool) {
    if matches!(state, InitialState::New | InitialState::Reimaged | InitialState::Foreign)
        && !is_blank
    {
        site.run(&["down", "w1"]);
        site.boot(&["up", "w1"], &[]);
    }
    site.skip_packages("w1");
    site.on("w1", "rm -f /etc/ssl/etcd/ssl/node-w1-key.pem");
    if !matches!(state, InitialState::Joined | InitialState::Reimaged) {
        site.kubectl("delete node w1 --ignore-not-found");
    }
    match state {
        InitialState::HalfJoined => {
            site.on(
                "w1",
                "systemctl stop kubelet; cd /etc/kubernetes; \
                 mv kubelet.conf bootstrap-kubelet.conf",
            );
        }
        // Make the Node and its Lease look as they do some minutes after the machine has gone.
        InitialState::Reimaged => {
            site.kubectl(concat!(
                "patch node w1 --subresource status ",
                r#"-p '{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}'"#,
                "\n            ",
                "kubectl -n kube-node-lease patch lease w1 --type merge ",
                r#"-p '{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}' || true"#,
            ));
        }
        InitialState::Foreign => {
            site.on(
                "w1",
                "mkdir -p /etc/kubernetes/pki; cd /etc/kubernetes; \
                 echo 'kind: Config' >kubelet.conf; \
                 cp /usr/local/share/ca-certificates/* pki/ca.crt",
            );
            site.scale(&ARGS).exits(2).has_state("w1", "foreign").changes_nothing();
            site.on("w1", "rm /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt");
        }
        InitialState::New | InitialState::Deleted | InitialState::Joined => {}
    }
}

/// Injects `fault`, and returns once the run has ended and the fault is removed.
fn inject(site: &Site, running: Running, fault: Fault, delay: Duration) {
    let while_paused = |script: &str| {
        running.signal("STOP");
        site.on("w1", script);
        running.signal("CONT");
    };
    match fault {
        Fault::Kill => {
            std::thread::sleep(delay);
            running.signal("KILL");
            running.finish();
        }
        Fault::DisconnectWorker | Fault::DisconnectControlPlane => {
            let address = site.address(if fault == Fault::DisconnectWorker { "w1" } else { "cp1" });
            std::thread::sleep(delay);
            site.run(&["inside", "ip", "route", "add", "blackhole", &address]);
            let outcome = running.finish();
            site.run(&["inside", "ip", "route", "del", "blackhole", &address]);
            assert!(matches!(outcome.code, Some(0 | 1 | 2 | 4)), "{}", outcome.text);
        }
        Fault::FullDisk(folder) => {
            while_paused(&format!(
                "mkdir -p {folder} && mount -t tmpfs -o size=4k,mode=755 none {folder} && echo >{folder}/filler"
            ));
            running.finish().exits(2).fails("w1", &[]);
            site.on("w1", &format!("rm {folder}/filler && mount -o remount,size=2g {folder}"));
        }
        Fault::TruncatedDownload => {
            while_paused(
                "iptables -A OUTPUT -p tcp --dport 8080 -m statistic --mode nth --every 20 \
                 --packet 19 -j REJECT --reject-with tcp-reset",
            );
            running.finish().exits(2).fails("w1", &["curl"]);
            site.on("w1", "iptables -F OUTPUT && ! ls /usr/local/bin/containerd");
        }
    }
}

#[track_caller]
fn assert_fully_joined(site: &Site) {
    assert!(site.is_ready("w1") && site.etcd_accepts("w1"));
    assert_eq!(site.on("w1", "ls -A /etc/ssl/etcd/ssl"), "ca.pem\nnode-w1-key.pem\nnode-w1.pem");
    let find_leftovers = "find /etc /opt /usr/local -name '*.muster*' -o -name muster-joining -o \
        -name bootstrap-kubelet.conf; find /run -maxdepth 1 -name muster-join";
    assert_eq!(site.on("w1", find_leftovers), "");
    assert!(!site.kubectl("-n kube-system get configmaps -o name").contains("muster"));
    site.scale(&ARGS).exits(0).has_state("w1", "joined").changes_nothing().finds_no_drift();
}
