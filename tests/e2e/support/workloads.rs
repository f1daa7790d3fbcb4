//! Pods for a test to drain and to place.

use serde_json::{Value, json};

use super::{BRIDGE, Lab, eventually};

impl Lab {
    /// Creates a Pod, a Deployment of one replica, or a DaemonSet, with the label `app=NAME`.
    /// `extra` is added to the pod's spec.
    pub fn deploy(&self, kind: &str, name: &str, extra: Value) {
        let labels = json!({ "app": name });
        let mut pod = json!({
            "metadata": { "name": name, "labels": labels },
            "spec": {
                "terminationGracePeriodSeconds": 0,
                "containers": [{
                    "name": "main",
                    "image": format!("{BRIDGE}:5000/busybox:lab"),
                    "command": ["sleep", "9999"],
                }],
            },
        });
        pod["spec"].as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let (mut object, version) = match kind {
            "Pod" => (pod, "v1"),
            _ => {
                let spec = json!({ "selector": { "matchLabels": labels }, "template": pod });
                (json!({ "metadata": { "name": name }, "spec": spec }), "apps/v1")
            }
        };
        object["apiVersion"] = version.into();
        object["kind"] = kind.into();
        self.on_with_stdin("cp1", "kubectl apply -f -", &object.to_string());
    }

    /// The Node of each running pod of an app, sorted by name.
    pub fn nodes_running(&self, app: &str) -> Vec<String> {
        let listed = self.kubectl(&format!(
            "get pods -l app={app} --field-selector status.phase=Running \
             -o jsonpath={{.items[*].spec.nodeName}}"
        ));
        let mut nodes: Vec<_> = listed.split_whitespace().map(String::from).collect();
        nodes.sort();
        nodes
    }

    #[track_caller]
    pub fn wait_for_pods_on(&self, app: &str, nodes: &[&str]) {
        eventually(&format!("{app} runs on {nodes:?}"), || self.nodes_running(app) == nodes);
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.node(node).unwrap()["spec"]["unschedulable"] == true
    }
}
