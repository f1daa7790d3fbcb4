//! Stand-ins for the add-ons that the lab cannot run.

use serde_json::json;

use super::Lab;

impl Lab {
    /// Creates a DaemonSet in kube-system that runs on no Node. The test must delete it.
    pub fn deploy_idle_addon(&self, name: &str) {
        let labels = json!({ "idle": name });
        let pod =
            json!({ "nodeSelector": labels, "containers": [{ "name": "main", "image": "none" }] });
        let object = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": { "name": name, "namespace": "kube-system" },
            "spec": {
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        });
        self.on_with_stdin("cp1", "kubectl apply -f -", &object.to_string());
    }
}
