//! Stand-ins for the add-ons that the lab cannot run.

use serde_json::{Value, json};

use super::Lab;

impl Lab {
    /// Creates a DaemonSet in kube-system that runs on no Node. The test must delete it.
    pub fn deploy_idle_addon(&self, name: &str) {
        let containers = [json!({ "name": "main", "image": "none" })];
        let pod = json!({ "nodeSelector": { "idle": name }, "containers": containers });
        self.deploy_daemon_set("kube-system", name, &pod);
    }

    pub fn deploy_daemon_set(&self, namespace: &str, name: &str, pod: &Value) {
        let labels = json!({ "set": name });
        let object = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": { "name": name, "namespace": namespace },
            "spec": {
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        });
        self.on_with_stdin("cp1", "kubectl apply -f -", &object.to_string());
    }
}
