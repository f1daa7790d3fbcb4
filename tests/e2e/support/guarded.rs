//! A Deployment that shows whether a command respects workloads.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{BRIDGE, Lab, eventually};

const EVENTS: &str = "/root/guarded-events";

impl Lab {
    /// Deploys three replicas of the app `guarded`, one on each of three workers. Their readiness
    /// probe needs three successes, and their disruption budget needs two available pods. Once all
    /// are Ready, every change to the pods is recorded.
    pub fn deploy_guarded(&self) {
        let selector = json!({ "matchLabels": { "app": "guarded" } });
        let terms = json!([{ "labelSelector": selector, "topologyKey": "kubernetes.io/hostname" }]);
        let anti_affinity = json!({ "requiredDuringSchedulingIgnoredDuringExecution": terms });
        self.deploy_guarded_with(json!({ "podAntiAffinity": anti_affinity }));
    }

    /// Like `deploy_guarded`, but the replicas may share a node.
    pub fn deploy_guarded_anywhere(&self) {
        self.deploy_guarded_with(json!({}));
    }

    fn deploy_guarded_with(&self, affinity: Value) {
        let probe = json!({
            "exec": { "command": ["sh", "-c", "! [ -e /sick ]"] },
            "periodSeconds": 2,
            "timeoutSeconds": 20,
            "successThreshold": 3,
        });
        let container = json!({
            "name": "main",
            "image": format!("{BRIDGE}:5000/busybox:lab"),
            "command": ["sleep", "7777"],
            "readinessProbe": probe,
        });
        let spec = json!({
            "containers": [container],
            "terminationGracePeriodSeconds": 1,
            "affinity": affinity,
        });
        self.deploy("Deployment", "guarded", spec);
        self.kubectl("scale deployment guarded --replicas 3");
        self.kubectl("create pdb guarded --selector app=guarded --min-available 2");
        self.wait_for_guarded_ready(3);
        let watch = "kubectl get --raw \
            '/api/v1/namespaces/default/pods?labelSelector=app%3Dguarded&watch=1'";
        self.on_with_stdin(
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
            self.succeeds_on("cp1", &format!("[ $(grep -c ADDED {EVENTS}) = 3 ]"))
        });
    }

    /// How many `guarded` pods are Ready, as their disruption budget counts them.
    pub fn guarded_ready(&self) -> usize {
        self.kubectl("get pdb guarded -o jsonpath={.status.currentHealthy}").parse().unwrap_or(0)
    }

    #[track_caller]
    pub fn wait_for_guarded_ready(&self, count: usize) {
        eventually(&format!("{count} guarded pods are Ready"), || self.guarded_ready() == count);
    }

    /// Makes the readiness probe of the replica on `node` fail from now on.
    pub fn make_guarded_unready(&self, node: &str) {
        let pod = self.kubectl(&format!(
            "get pods -l app=guarded --field-selector spec.nodeName={node} -o name"
        ));
        self.kubectl(&format!("exec {pod} -- sh -c ': >/sick'"));
        self.wait_for_guarded_ready(2);
    }

    /// The lowest number of `guarded` pods that were Ready at the same time since recording began.
    pub fn fewest_guarded_ready(&self) -> usize {
        let mut pods = BTreeMap::new();
        let mut fewest = usize::MAX;
        let mut is_listing = false;
        let ready = |pods: &BTreeMap<String, bool>| pods.values().filter(|ready| **ready).count();
        let events = self.on("cp1", &format!("cat {EVENTS}"));
        for event in events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            // After the API server restarts, the new watch first lists each pod as added.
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
            let is_ready =
                |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
            let conditions = pod["status"]["conditions"].as_array();
            let is_serving = kind != "DELETED"
                && pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.is_some_and(|all| all.iter().any(is_ready));
            pods.insert(pod["metadata"]["uid"].to_string(), is_serving);
            if !is_listing {
                fewest = fewest.min(ready(&pods));
            }
        }
        fewest.min(ready(&pods))
    }

    /// Checks that no Node is cordoned or still has a rollout's record.
    #[track_caller]
    pub fn assert_no_rollout_is_left(&self) {
        let nodes = self.kubectl("get nodes -o json");
        assert!(
            !nodes.contains("muster/rollout") && !nodes.contains("\"unschedulable\""),
            "{nodes}"
        );
    }
}
