//! `muster isolate`, and the labels and taints that `--fix-drift` may remove.

use serde_json::{Value, json};

use crate::support::{Site, eventually};

const ISOLATE: &str = "isolate w1 --taint team=db:NoSchedule";

fn labels_and_taints(site: &Site) -> (String, String) {
    let node = site.node("w1").unwrap();
    let labels = node["metadata"]["labels"]
        .as_object()
        .unwrap()
        .keys()
        .filter(|key| !key.contains("kubernetes.io"));
    let mut taints: Vec<_> = node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|taint| taint["key"].as_str().unwrap())
        .collect();
    taints.sort_unstable();
    (labels.cloned().collect::<Vec<_>>().join(" "), taints.join(" "))
}

#[test]
fn smoke_only_tolerating_pods_run_on_an_isolated_node_until_it_is_undone() {
    let site = Site::new(&["w1", "w2"]);
    site.write(
        "host_vars/w1.yml",
        "{node_labels: {rack: a, old: b}, node_taints: ['soft=x:PreferNoSchedule']}",
    );
    site.scale(&[]).exits(0);
    site.kubectl(
        "label node w1 mine=c; kubectl taint node w1 own:PreferNoSchedule; kubectl cordon w2",
    );
    site.deploy("Deployment", "web", json!({}));
    site.wait_for_pods_on("web", &["w1"]);
    site.kubectl("uncordon w2");
    site.deploy("DaemonSet", "agent", json!({}));
    site.wait_for_pods_on("agent", &["w1", "w2"]);
    site.on(
        "cp1",
        "systemd-run -q --collect -u watch -E HOME=/root -p StandardOutput=truncate:/root/seen \
         kubectl get node w1 -w -o 'jsonpath={.spec}{\"\\n\"}'",
    );
    eventually("the watch has begun", || site.succeeds_on("cp1", "test -s /root/seen"));

    site.run_muster(&format!("{ISOLATE} --check")).exits(0).prints("evict the pod default/web-");
    assert!(site.nodes_running("web") == ["w1"] && !site.is_cordoned("w1"));
    site.run_muster(ISOLATE).exits(0).prints("default/agent-");
    let seen = site.on("cp1", "systemctl stop watch; cat /root/seen");
    let is_blocked =
        |spec: &str| spec.contains("\"unschedulable\":true") || spec.contains("\"team\"");
    let states: Vec<_> = seen.lines().map(is_blocked).collect();
    assert!(states.ends_with(&[true, true]), "{seen}");
    assert!(states.iter().skip_while(|blocked| !**blocked).all(|blocked| *blocked), "{seen}");
    assert!(!site.is_cordoned("w1"));

    site.kubectl("scale deployment web --replicas 4");
    site.wait_for_pods_on("web", &["w2"; 4]);
    let printed = site
        .muster(&Vec::from_iter(ISOLATE.split(' ').chain(["-i", "inventory.ini"])))
        .output()
        .unwrap()
        .stdout;
    let printed = String::from_utf8(printed).unwrap();
    let advice = printed.split_once("need:").unwrap().1.split_once("PLAY RECAP").unwrap().0;
    let advice = muster_inventory::parse_yaml_map(advice, "advice").unwrap();
    let advice = serde_json::to_string(&muster_inventory::Value::from(advice)).unwrap();
    site.deploy("Pod", "db", serde_json::from_str::<Value>(&advice).unwrap());
    site.wait_for_pods_on("db", &["w1"]);
    site.run_muster(ISOLATE).exits(0).changes_nothing();

    site.write("host_vars/w1.yml", "node_labels: {rack: a}");
    site.scale(&[]).exits(0).prints("remove the label old").changes_nothing();
    site.scale(&["--fix-drift"]).exits(0);
    assert_eq!(labels_and_taints(&site), ("mine rack team".into(), "own team".into()));
    site.run_muster("isolate w1 --undo").exits(0);
    assert_eq!(labels_and_taints(&site), ("mine rack".into(), "own".into()));
    site.run_muster("isolate w1 --undo").exits(0).changes_nothing();
}
