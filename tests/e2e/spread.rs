//! `muster spread`, over two clusters of one host each.

use std::collections::BTreeSet;

use muster_events::Kind;

use crate::support::{Outcome, Running, Site, eventually};

const NAME: &str = "web.shop.svc.clusterset.local";
const CLUSTERS: [(&str, &str); 2] = [("east", "cp1"), ("west", "cp2")];
const COREFILE: &str = "kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile}";

fn spread(site: &Site, more: &str) -> Outcome {
    let words = format!(
        "spread --json -f app.yaml --kubeconfig clusters.conf --to east=2 --to west=1 {more}"
    );
    Running::start(site.muster(&Vec::from_iter(words.split_whitespace()))).finish()
}

/// The addresses of the pods that are ready.
fn ready(site: &Site, host: &str) -> BTreeSet<String> {
    let listed = site.on(host, r#"kubectl -n shop get pods -o wide --no-headers | awk '$2 == "1/1" && $3 == "Running"' | grep -o '10\.244\.[0-9.]*' || true"#);
    listed.lines().map(String::from).collect()
}

#[track_caller]
fn runs(site: &Site, counts: [usize; 2]) -> BTreeSet<String> {
    let all = CLUSTERS.map(|(_, host)| ready(site, host));
    assert_eq!(all.each_ref().map(BTreeSet::len), counts);
    all.into_iter().flatten().collect()
}

#[track_caller]
fn answers(site: &Site, host: &str, addresses: &BTreeSet<String>) {
    eventually(&format!("CoreDNS on {host} answers {addresses:?}"), || {
        // A change to the pod has the kubelet fetch its ConfigMap at once.
        site.on(host, "kubectl -n kube-system annotate --overwrite pod coredns asked=$RANDOM");
        let said = site.on(host, &format!("kubectl -n shop exec deploy/web -- nslookup -type=a {NAME}. 10.96.0.10 | sed -n '/^Name/,$s/^Address: //p'"));
        said.lines().map(String::from).collect::<BTreeSet<_>>() == *addresses
    });
}

#[test]
fn six_replicas_follow_two_clusters_weights_health_and_room_and_dns_follows_them() {
    let site = Site::with_own_cluster(&["cp1", "network"], &["cp2"]);
    site.run(&["cluster", "cp2", "network"]);
    for (context, host) in CLUSTERS {
        site.on(host, "kubectl taint nodes --all node-role.kubernetes.io/control-plane-");
        let names = format!("s/kubernetes-admin@//; s/: kubernetes\\(-admin\\)\\?$/: {context}/");
        site.feed(
            "cp1",
            &format!("cat >{context}"),
            &site.on(host, &format!("sed '{names}' /etc/kubernetes/admin.conf")),
        );
    }
    site.write(
        "clusters.conf",
        &site.on("cp1", "KUBECONFIG=east:west kubectl config view --flatten"),
    );
    let app = include_str!("../../examples/spread/app.yaml")
        .replace("busybox:1.37", "registry.k8s.io/busybox:lab");
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}, stringData: {key: hushed}}\n";
    site.write("app.yaml", &(app.clone() + secret));
    let stock = site.on("cp1", COREFILE);

    site.on("cp2", "kubectl create namespace shop; kubectl -n shop create service clusterip web --tcp 80; kubectl -n shop create configmap theirs");
    spread(&site, "")
        .exits(1)
        .fails("west", &["app.yaml:", "the Service web exists, and spread did not make it"]);
    site.on("cp2", "kubectl -n shop delete service web");
    let foreseen = spread(&site, "--check --diff --dns")
        .exits(0)
        .says("create the Deployment web, with 4 replicas");
    assert!(!foreseen.text.contains("hushed") && !foreseen.text.contains("aHVzaGVk"));
    assert!(!site.holds("cp1", "kubectl get namespace shop") && site.on("cp1", COREFILE) == stock);

    spread(&site, "--dns").exits(0);
    let both = runs(&site, [4, 2]);
    answers(&site, "cp1", &both);
    spread(&site, "--dns").exits(0).changes_nothing();

    site.run(&["stop", "cp2"]);
    spread(&site, "--dns").exits(0).says("it is down");
    assert_eq!(ready(&site, "cp1").len(), 6);
    answers(&site, "cp1", &ready(&site, "cp1"));
    let status = spread(&site, "--status").exits(0).changes_nothing().says(NAME);
    let shares = status.events.iter().filter_map(|event| match event {
        Kind::ShareFound(own) => Some((own.up, own.share, own.ready)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(shares), [(true, 6, 6), (false, 0, 0)]);

    // Its CoreDNS starts anew from the file that spread left.
    site.run(&["start", "cp2"]);
    eventually("west is back", || {
        site.holds("cp2", "kubectl -n shop get pods -o jsonpath={..restartCount} | grep '^[1-9] [1-9]$' && kubectl -n shop wait --for=condition=Ready pods --all")
    });
    spread(&site, "--dns").exits(0);
    answers(&site, "cp2", &runs(&site, [4, 2]));

    site.on("cp2", "kubectl cordon cp2; kubectl -n shop delete $(kubectl -n shop get pods -o name | head -n 1)");
    spread(&site, "--dns --patience 2").exits(0);
    runs(&site, [5, 1]);
    spread(&site, "--dns --patience 2").exits(0).changes_nothing();
    site.on("cp2", "kubectl uncordon cp2; kubectl -n shop rollout status deploy/web");
    site.write(
        "app.yaml",
        &app.replace(
            "  ports: [{port: 8080}]",
            "  type: NodePort\n  ports: [{port: 8080, nodePort: 30080}]",
        ),
    );
    spread(&site, "--dns").exits(0).says("delete the Secret key");
    runs(&site, [4, 2]);
    answers(&site, "cp1", &[site.address("cp1"), site.address("cp2")].into());

    let broken = app.replace(
        "name: web, namespace: shop}\nspec:\n  replicas",
        "name: next, namespace: shop}\nspec:\n  replicas",
    );
    site.write(
        "app.yaml",
        &broken.replace("app: web", "app: next").replace("busybox:lab", "busybox:none"),
    );
    spread(&site, "--name web --timeout 2").exits(2).fails("east", &["0 of 4 are ready"]);
    runs(&site, [4, 2]);

    spread(&site, "--name web --delete").exits(0);
    for (_, host) in CLUSTERS {
        assert_eq!(site.on(host, COREFILE), stock);
        assert_eq!(site.on(host, "kubectl -n shop get deployments,services,secrets -o name"), "");
    }
    assert_eq!(
        site.on("cp2", "kubectl -n shop get configmaps -o name | xargs"),
        "configmap/kube-root-ca.crt configmap/theirs"
    );
    spread(&site, "--name web --delete").exits(0).changes_nothing();
}
