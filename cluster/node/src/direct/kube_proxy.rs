//! kube-proxy as a static pod, for clusters that have no DaemonSet for it.

use anyhow::{Context, Result};
use muster_cluster_api::{text, yaml};
use serde_json::{Value, json};

pub const FOLDER: &str = "/var/lib/kube-proxy";
pub const LOG: &str = "/var/log/kube-proxy.log";

/// Flags that are not copied: the kubeconfig already names the server, and the others describe the
/// source node.
const NODE_SPECIFIC: [&str; 4] =
    ["--hostname-override=", "--master=", "--kubeconfig=", "--bind-address="];

fn node_flags(node: &str) -> [String; 2] {
    [format!("--kubeconfig={FOLDER}/kubeconfig"), format!("--hostname-override={node}")]
}

fn mount(pod: &mut Value, name: &str, path: &str, kind: &str) -> Option<()> {
    let volume = json!({ "name": name, "hostPath": { "path": path, "type": kind } });
    pod.pointer_mut("/spec/volumes")?.as_array_mut()?.push(volume);
    let mount = json!({ "name": name, "mountPath": path, "readOnly": kind != "FileOrCreate" });
    pod.pointer_mut("/spec/containers/0/volumeMounts")?.as_array_mut()?.push(mount);
    Some(())
}

/// Returns the manifest for a worker that has no source node to copy one from.
pub fn default_manifest(image: &str, node: &str, pod_subnet: Option<String>) -> Value {
    let command = ["kube-proxy".into()].into_iter().chain(node_flags(node));
    let command: Vec<_> =
        command.chain(pod_subnet.map(|subnet| format!("--cluster-cidr={subnet}"))).collect();
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "kube-proxy",
            "namespace": "kube-system",
            "labels": { "k8s-app": "kube-proxy" },
        },
        "spec": {
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            "volumes": [],
            "containers": [{
                "name": "kube-proxy",
                "image": image,
                "command": command,
                "securityContext": { "privileged": true },
                "volumeMounts": [],
            }],
        },
    });
    mount(&mut pod, "credentials", FOLDER, "Directory");
    mount(&mut pod, "modules", "/lib/modules", "DirectoryOrCreate");
    mount(&mut pod, "lock", "/run/xtables.lock", "FileOrCreate");
    pod
}

/// Adapts the source node's manifest to the Node `node`.
pub fn adapt(manifest: &str, node: &str) -> Result<Value> {
    let mut pod = yaml::read(manifest)?;
    let mut has_kubeconfig = false;
    for list in ["command", "args"] {
        let Some(Value::Array(items)) = pod.pointer_mut(&format!("/spec/containers/0/{list}"))
        else {
            continue;
        };
        let mut edited = Vec::new();
        for item in items.iter().map(text) {
            let mut words = Vec::new();
            for word in item.split(' ') {
                has_kubeconfig |= word.starts_with("--kubeconfig=");
                match NODE_SPECIFIC.into_iter().find(|flag| word.starts_with(flag)) {
                    Some("--kubeconfig=") => words.extend(node_flags(node)),
                    Some(_) => {}
                    None => words.push(word.into()),
                }
            }
            // Old kops releases put all the flags in one line of shell.
            if item.contains(' ') { edited.push(words.join(" ")) } else { edited.extend(words) }
        }
        *items = edited.into_iter().map(Value::from).collect();
    }
    // Some manifests mount only the kubeconfig. The certificate is beside it, so such mounts are
    // replaced by one of the whole folder.
    for (list, path) in
        [("/spec/volumes", "/hostPath/path"), ("/spec/containers/0/volumeMounts", "/mountPath")]
    {
        let items = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter();
        items.for_each(|items| {
            items.retain(|item| {
                !item.pointer(path).is_some_and(|path| text(path).starts_with(FOLDER))
            })
        });
    }
    mount(&mut pod, "credentials", FOLDER, "Directory")
        .filter(|()| has_kubeconfig)
        .context("it has no --kubeconfig, or no volumes")?;
    Ok(pod)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_rewritten_in_a_list_and_in_a_line_of_shell() {
        let command = |given: &str| {
            let manifest = format!(
                "spec: {{containers: [{{command: {given}, volumeMounts: [{{mountPath: \
                 {FOLDER}/kubeconfig}}]}}], volumes: [{{hostPath: {{path: \
                 {FOLDER}/kubeconfig}}}}]}}"
            );
            let pod = adapt(&manifest, "new").unwrap();
            assert_eq!(
                pod["spec"]["volumes"],
                json!([{
                    "name": "credentials",
                    "hostPath": { "path": FOLDER, "type": "Directory" },
                }])
            );
            pod["spec"]["containers"][0]["command"].clone()
        };
        let [kubeconfig, name] = node_flags("new");
        assert_eq!(
            command(
                "[/go-runner, --hostname-override=i-1, --kubeconfig=/k, '--master=https://a', \
                 --v=2]"
            ),
            json!(["/go-runner", kubeconfig, name, "--v=2"])
        );
        assert_eq!(
            command("[sh, -c, 'exec kube-proxy --hostname-override=@aws --kubeconfig=/k 2>&1']")[2],
            format!("exec kube-proxy {kubeconfig} {name} 2>&1")
        );
    }
}
