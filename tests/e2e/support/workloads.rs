//! Pods for a test to drain and to place.

use serde_json::{Value, json};

use super::{BRIDGE, Lab, eventually};

impl Lab {
    /// A Pod, a Deployment of one, or a DaemonSet, with the label `app=NAME`. `more` adds to the pod's spec.
    pub fn deploy(&self, kind: &str, name: &str, more: Value) {
        let labels = json!({ "app": name });
        let mut pod = json!({
            "metadata": { "name": name, "labels": labels },
            "spec": {
                "terminationGracePeriodSeconds": 0,
                "containers": [{ "name": "main", "image": format!("{BRIDGE}:5000/busybox:lab"), "command": ["sleep", "9999"] }],
            },
        });
        pod["spec"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let (mut object, version) = match kind {
            "Pod" => (pod, "v1"),
            _ => (
                json!({ "metadata": { "name": name }, "spec": { "selector": { "matchLabels": labels }, "template": pod } }),
                "apps/v1",
            ),
        };
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        self.feed("cp1", "kubectl apply -f -", &object.to_string());
    }

    /// The Node of each of an app's pods that runs.
    pub fn places_of(&self, app: &str) -> Vec<String> {
        let listed = self.kubectl(&format!("get pods -l app={app} --field-selector status.phase=Running -o jsonpath={{.items[*].spec.nodeName}}"));
        let mut places: Vec<_> = listed.split_whitespace().map(String::from).collect();
        places.sort();
        places
    }

    #[track_caller]
    pub fn await_places(&self, app: &str, nodes: &[&str]) {
        eventually(&format!("{app} runs on {nodes:?}"), || self.places_of(app) == nodes);
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.node(node).unwrap()["spec"]["unschedulable"] == true
    }
}
