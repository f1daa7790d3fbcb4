//! A Deployment that shows whether a command respects workloads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{BRIDGE, Lab, eventually};

const EVENTS: &str = "/root/guarded-events";

impl Lab {
    /// Three replicas of the app `guarded`, one on each of three workers, with a readiness probe that needs
    /// three successes and a budget of two. Every change of its pods is recorded from when all are Ready.
    pub fn deploy_guarded(&self) {
        let selector = json!({ "matchLabels": { "app": "guarded" } });
        let apart = json!([{ "labelSelector": selector, "topologyKey": "kubernetes.io/hostname" }]);
        self.guard(json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": apart } }));
    }

    /// The same, with replicas that may share a node.
    pub fn deploy_guarded_anywhere(&self) {
        self.guard(json!({}));
    }

    fn guard(&self, affinity: Value) {
        let probe = json!({ "exec": { "command": ["sh", "-c", "! [ -e /sick ]"] }, "periodSeconds": 2,
            "timeoutSeconds": 20, "successThreshold": 3 });
        let container = json!({ "name": "main", "image": format!("{BRIDGE}:5000/busybox:lab"),
            "command": ["sleep", "7777"], "readinessProbe": probe });
        let spec = json!({ "containers": [container], "terminationGracePeriodSeconds": 1, "affinity": affinity });
        self.deploy("Deployment", "guarded", spec);
        self.kubectl("scale deployment guarded --replicas 3");
        self.kubectl("create pdb guarded --selector app=guarded --min-available 2");
        self.await_guarded(3);
        let watch = "kubectl get --raw '/api/v1/namespaces/default/pods?labelSelector=app%3Dguarded&watch=1'";
        self.feed(
            "cp1",
            "cat >/root/watch-guarded",
            &format!("while :; do echo '{{}}'; {watch}; sleep 0.2; done >{EVENTS}"),
        );
        self.on(
            "cp1",
            &format!(
                "systemctl stop watch-guarded 2>/dev/null; rm -f {EVENTS}
                 systemd-run -q --collect -u watch-guarded -E HOME=/root sh /root/watch-guarded"
            ),
        );
        eventually("the watch has begun", || {
            self.holds("cp1", &format!("[ $(grep -c ADDED {EVENTS}) = 3 ]"))
        });
    }

    /// How many of its pods are Ready, as its budget counts them.
    pub fn guarded_ready(&self) -> usize {
        self.kubectl("get pdb guarded -o jsonpath={.status.currentHealthy}").parse().unwrap_or(0)
    }

    #[track_caller]
    pub fn await_guarded(&self, count: usize) {
        eventually(&format!("{count} guarded pods are Ready"), || self.guarded_ready() == count);
    }

    /// Makes the readiness probe of the replica on `node` fail from now on.
    pub fn make_guarded_sick(&self, node: &str) {
        let pod = self.kubectl(&format!(
            "get pods -l app=guarded --field-selector spec.nodeName={node} -o name"
        ));
        self.kubectl(&format!("exec {pod} -- sh -c ': >/sick'"));
        self.await_guarded(2);
    }

    /// The lowest number of its pods that have been Ready together.
    pub fn fewest_guarded_ready(&self) -> usize {
        let mut pods = BTreeMap::new();
        let mut fewest = usize::MAX;
        let mut is_listing = false;
        let ready = |pods: &BTreeMap<String, bool>| pods.values().filter(|ready| **ready).count();
        let events = self.on("cp1", &format!("cat {EVENTS}"));
        for event in events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            // A watch that begins anew, after the API server's restart, first lists each pod as added.
            let Some(kind) = event["type"].as_str().filter(|kind| *kind != "ERROR") else {
                is_listing = true;
                pods.clear();
                continue;
            };
            if is_listing && kind != "ADDED" {
                is_listing = false;
                fewest = fewest.min(ready(&pods));
            }
            let pod = &event["object"];
            let is_ready = |one: &Value| one["type"] == "Ready" && one["status"] == "True";
            let conditions = pod["status"]["conditions"].as_array();
            let serves = kind != "DELETED"
                && pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.is_some_and(|all| all.iter().any(is_ready));
            pods.insert(pod["metadata"]["uid"].to_string(), serves);
            if !is_listing {
                fewest = fewest.min(ready(&pods));
            }
        }
        fewest.min(ready(&pods))
    }

    /// That no Node is cordoned or bears the record of a rollout.
    #[track_caller]
    pub fn assert_no_rollout_is_left(&self) {
        let nodes = self.kubectl("get nodes -o json");
        assert!(
            !nodes.contains("muster/rollout") && !nodes.contains("\"unschedulable\""),
            "{nodes}"
        );
    }
}
