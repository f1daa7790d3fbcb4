//! What `spread`, `move` and `edge` refuse before they contact a host or a cluster.

use crate::support::Sandbox;

const APP: &str = include_str!("../../examples/spread/app.yaml");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
const KUBECONFIG: &str = "
clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}, \
    {name: b, cluster: {server: 'http://127.0.0.1:2'}}]
contexts: [{name: east, context: {cluster: a}}, {name: west, context: {cluster: b}}, \
    {name: alias, context: {cluster: a}}]
";

fn sandbox() -> Sandbox {
    Sandbox::new(&[
        ("app.yaml", APP),
        ("conf", KUBECONFIG),
        ("hosts", "[kube_node]\nworker1 ansible_host=127.0.0.1 ansible_port=1\n"),
    ])
}

#[test]
fn a_bad_argument_is_named() {
    let sandbox = sandbox();
    for (line, code, message) in [
        ("spread -f app.yaml --kubeconfig conf", 2, "--to"),
        ("spread -f app.yaml --kubeconfig conf --to east=2,west=1", 2, "a --to of its own"),
        ("spread -f app.yaml --kubeconfig conf --to north", 1, "it has east, west, alias"),
        ("spread -f app.yaml --kubeconfig conf --to east --to alias", 1, "the same cluster"),
        ("spread -f app.yaml --kubeconfig conf --to east,max=5", 1, "the maximums add up to 5"),
        ("spread -f none.yaml --kubeconfig conf --to east", 1, "none.yaml"),
        (
            "spread -f app.yaml --kubeconfig conf --to east --to west",
            4,
            "no cluster can be reached",
        ),
        ("move worker1 -i hosts", 2, "--to"),
        ("move wroker1 -i hosts --to hosts", 1, "did you mean worker1?"),
        ("move worker1 -i hosts --to none.ini", 1, "--to"),
        ("move worker1 -i hosts --to hosts", 1, "--yes"),
        ("edge convert worker1 -i hosts", 1, "--yes"),
        ("scale -i hosts -e muster_node_type=local", 1, "use edge or cloud"),
        ("scale -i hosts -e muster_join=kops", 1, "use kubeadm or direct"),
    ] {
        let outcome = sandbox.run(line);
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(message),
            "{line}: {outcome:?}"
        );
    }
}

#[test]
fn a_bad_manifest_is_an_error_that_names_its_line() {
    let sandbox = sandbox();
    let scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, \
        metadata: {name: h}, spec: {scaleTargetRef: {name: web}}}";
    for (text, message) in [
        (APP.replace("replicas: 6", "replicas: many"), "app.yaml:6: its replicas are \"many\""),
        (APP.replace("  selector: {app: web}", "\tselector: {app: web}"), "app.yaml:28"),
        (APP.replace("name: shop", "name: ../x"), "app.yaml:2: its metadata.name is '../x'"),
        (format!("{APP}---\n{APP}"), "is also at app.yaml:2"),
        (format!("{APP}{scaler}"), "would also set the replicas"),
        ("- a list".into(), "app.yaml:1: it is not a Kubernetes object"),
        ("# nothing\n---\n".into(), "no Deployment"),
    ] {
        sandbox.write("app.yaml", text.as_bytes());
        sandbox.run("spread -f app.yaml --kubeconfig conf --to east").assert_fails(1, message);
    }
}

#[test]
fn the_examples_are_read() {
    let sandbox = sandbox();
    for inventory in
        ["kops/inventory.ini", "move/old.ini", "move/new.ini", "openyurt/inventory.yml"]
    {
        sandbox.write(inventory, &std::fs::read(format!("{EXAMPLES}/{inventory}")).unwrap());
        sandbox
            .run(&format!("scale -i {inventory} --kubeconfig none"))
            .assert_fails(1, "--kubeconfig none");
    }
    let jobs = std::fs::read_to_string(format!("{EXAMPLES}/spread/jobs.yml")).unwrap();
    sandbox.write(
        "jobs.yml",
        (jobs + "kubernetes: {image: muster, files: {emptyDir: {}}}\n").as_bytes(),
    );
    assert!(
        sandbox
            .run("serve --jobs jobs.yml --render kubernetes")
            .success()
            .contains("--to=west=1,min=1")
    );
}
