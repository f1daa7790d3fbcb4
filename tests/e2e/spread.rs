//! `muster spread`, over two clusters of one host each.

use std::collections::BTreeSet;

use muster_events::Kind;

use crate::support::{Outcome, Running, Site, eventually};

const NAME: &str = "web.shop.svc.clusterset.local";
const CLUSTERS: [(&str, &str); 2] = [("east", "cp1"), ("west", "cp2")];
const COREFILE: &str = "kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile}";

fn spread(site: &Site, extra: &str) -> Outcome {
    let words = format!(
        "spread --json -f app.yaml --kubeconfig clusters.conf --to east=2 --to west=1 {extra}"
    );
    Running::start(site.muster(&Vec::from_iter(words.split_whitespace()))).finish()
}

fn example_app() -> String {
    include_str!("../../examples/spread/app.yaml")
        .replace("busybox:1.37", "registry.k8s.io/busybox:lab")
}

/// The addresses of the pods that are ready.
fn ready_addresses(site: &Site, host: &str) -> BTreeSet<String> {
    let listed = site.on(
        host,
        concat!(
            r#"kubectl -n shop get pods -o wide --no-headers | awk '$2 == "1/1" && "#,
            r#"$3 == "Running"' | grep -o '10\.244\.[0-9.]*' || true"#,
        ),
    );
    listed.lines().map(String::from).collect()
}

#[track_caller]
fn assert_ready_counts(site: &Site, counts: [usize; 2]) -> BTreeSet<String> {
    let all = CLUSTERS.map(|(_, host)| ready_addresses(site, host));
    assert_eq!(all.each_ref().map(BTreeSet::len), counts);
    all.into_iter().flatten().collect()
}

#[track_caller]
fn wait_for_dns(site: &Site, host: &str, addresses: &BTreeSet<String>) {
    eventually(&format!("CoreDNS on {host} answers {addresses:?}"), || {
        // A change to the pod makes the kubelet fetch its ConfigMap at once.
        site.on(host, "kubectl -n kube-system annotate --overwrite pod coredns asked=$RANDOM");
        let output = site.on(
            host,
            &format!(
                "kubectl -n shop exec deploy/web -- nslookup -type=a {NAME}. 10.96.0.10 | \
                 sed -n '/^Name/,$s/^Address: //p'"
            ),
        );
        output.lines().map(String::from).collect::<BTreeSet<_>>() == *addresses
    });
}

#[test]
fn smoke_an_app_is_created_in_a_cluster_and_deleted() {
    let site = Site::with_own_cluster(&["cp1", "network"], &[]);
    site.kubectl("taint nodes --all node-role.kubernetes.io/control-plane-");
    let admin = site.on("cp1", "cat /etc/kubernetes/admin.conf");
    site.write("clusters.conf", &admin.replace("kubernetes-admin@kubernetes", "east"));
    site.write("app.yaml", &example_app());
    let spread = |extra: &str| {
        let words =
            format!("spread --json -f app.yaml --kubeconfig clusters.conf --to east=1 {extra}");
        Running::start(site.muster(&Vec::from_iter(words.split_whitespace()))).finish()
    };

    spread("").exits(0);
    assert_eq!(ready_addresses(&site, "cp1").len(), 6);
    spread("").exits(0).changes_nothing();
    spread("--delete").exits(0);
    assert_eq!(site.kubectl("-n shop get deployments,services -o name"), "");
}

#[test]
fn six_replicas_follow_two_clusters_weights_health_and_room_and_dns_follows_them() {
    let site = Site::with_own_cluster(&["cp1", "network"], &["cp2"]);
    site.run(&["cluster", "cp2", "network"]);
    for (context, host) in CLUSTERS {
        site.on(host, "kubectl taint nodes --all node-role.kubernetes.io/control-plane-");
        let names = format!("s/kubernetes-admin@//; s/: kubernetes\\(-admin\\)\\?$/: {context}/");
        site.on_with_stdin(
            "cp1",
            &format!("cat >{context}"),
            &site.on(host, &format!("sed '{names}' /etc/kubernetes/admin.conf")),
        );
    }
    site.write(
        "clusters.conf",
        &site.on("cp1", "KUBECONFIG=east:west kubectl config view --flatten"),
    );
    let app = example_app();
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}, \
        stringData: {key: hushed}}\n";
    site.write("app.yaml", &(app.clone() + secret));
    let original_corefile = site.on("cp1", COREFILE);

    site.on(
        "cp2",
        "kubectl create namespace shop; kubectl -n shop create service clusterip web --tcp 80; \
         kubectl -n shop create configmap theirs",
    );
    spread(&site, "")
        .exits(1)
        .fails("west", &["app.yaml:", "the Service web exists, and spread did not make it"]);
    site.on("cp2", "kubectl -n shop delete service web");
    let check = spread(&site, "--check --diff --dns")
        .exits(0)
        .prints("create the Deployment web, with 4 replicas");
    assert!(!check.text.contains("hushed") && !check.text.contains("aHVzaGVk"));
    assert!(
        !site.succeeds_on("cp1", "kubectl get namespace shop")
            && site.on("cp1", COREFILE) == original_corefile
    );

    spread(&site, "--dns").exits(0);
    let both = assert_ready_counts(&site, [4, 2]);
    wait_for_dns(&site, "cp1", &both);
    spread(&site, "--dns").exits(0).changes_nothing();

    site.run(&["stop", "cp2"]);
    spread(&site, "--dns").exits(0).prints("it is down");
    assert_eq!(ready_addresses(&site, "cp1").len(), 6);
    wait_for_dns(&site, "cp1", &ready_addresses(&site, "cp1"));
    let status = spread(&site, "--status").exits(0).changes_nothing().prints(NAME);
    let shares = status.events.iter().filter_map(|event| match event {
        Kind::ShareFound(found) => Some((found.up, found.share, found.ready)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(shares), [(true, 6, 6), (false, 0, 0)]);

    // CoreDNS on cp2 restarts with the Corefile that spread left.
    site.run(&["start", "cp2"]);
    eventually("west is back", || {
        site.succeeds_on(
            "cp2",
            "kubectl -n shop get pods -o jsonpath={..restartCount} | grep '^[1-9] [1-9]$' && \
             kubectl -n shop wait --for=condition=Ready pods --all",
        )
    });
    spread(&site, "--dns").exits(0);
    wait_for_dns(&site, "cp2", &assert_ready_counts(&site, [4, 2]));

    site.on(
        "cp2",
        "kubectl cordon cp2; kubectl -n shop delete $(kubectl -n shop get pods -o name | \
         head -n 1)",
    );
    spread(&site, "--dns --patience 2").exits(0);
    assert_ready_counts(&site, [5, 1]);
    spread(&site, "--dns --patience 2").exits(0).changes_nothing();
    site.on("cp2", "kubectl uncordon cp2; kubectl -n shop rollout status deploy/web");
    site.write(
        "app.yaml",
        &app.replace(
            "  ports: [{port: 8080}]",
            "  type: NodePort\n  ports: [{port: 8080, nodePort: 30080}]",
        ),
    );
    spread(&site, "--dns").exits(0).prints("delete the Secret key");
    assert_ready_counts(&site, [4, 2]);
    wait_for_dns(&site, "cp1", &[site.address("cp1"), site.address("cp2")].into());

    let broken = app.replace(
        "name: web, namespace: shop}\nspec:\n  replicas",
        "name: next, namespace: shop}\nspec:\n  replicas",
    );
    site.write(
        "app.yaml",
        &broken.replace("app: web", "app: next").replace("busybox:lab", "busybox:none"),
    );
    spread(&site, "--name web --timeout 2").exits(2).fails("east", &["0 of 4 are ready"]);
    assert_ready_counts(&site, [4, 2]);

    spread(&site, "--name web --delete").exits(0);
    for (_, host) in CLUSTERS {
        assert_eq!(site.on(host, COREFILE), original_corefile);
        assert_eq!(site.on(host, "kubectl -n shop get deployments,services,secrets -o name"), "");
    }
    assert_eq!(
        site.on("cp2", "kubectl -n shop get configmaps -o name | xargs"),
        "configmap/kube-root-ca.crt configmap/theirs"
    );
    spread(&site, "--name web --delete").exits(0).changes_nothing();
}
