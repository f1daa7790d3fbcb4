//! The script, and the cloud-config that runs it.

use anyhow::Result;
use muster_cluster_api::yaml;
use muster_cluster_node::host::PLACEHOLDER;
use muster_cluster_node::join_config;
use muster_cluster_node::layout::{Blueprint, JoinStage, WorkerSpec};
use muster_cluster_node::paths::search_path;
use muster_cluster_node::urls::without_last_slash;
use muster_tasks::{Script, quote};
use serde_json::json;

use crate::observe::{Cluster, Worker};

/// The script holds the token, so it deletes itself once it has succeeded.
const PATH: &str = "/usr/local/sbin/muster-join";

pub fn write(
    cluster: &Cluster,
    worker: &Worker,
    spec: &WorkerSpec,
    blueprint: &Blueprint,
    downloads: Script,
    token: &str,
) -> Result<String> {
    let start = (Script::new(include_str!("start.sh")).var("MACHINE", &worker.facts.architecture))
        .var("NAME", PLACEHOLDER.name)
        .var("ADDRESS", PLACEHOLDER.address)
        .var("ADDRESS6", PLACEHOLDER.address6)
        .var("RESOLV_CONF", cluster.spec.kubelet.resolv_conf.as_deref().unwrap_or_default());
    let steps = |stage| {
        let steps = blueprint.standalone_scripts(stage)?.into_iter();
        anyhow::Ok(
            steps
                .map(|(step, scripts)| section(step.task, &scripts, step.optional))
                .collect::<String>(),
        )
    };
    const WAIT_FOR_PROXY: &str = concat!(
        r#"for _ in $(seq 600); do curl -q -gsk --noproxy '*' -m 3 -o /dev/null "$1" && exit; "#,
        "sleep 1; done; false",
    );
    let proxy = Vec::from_iter(
        spec.route.local_proxy_url().map(|server| Script::new(WAIT_FOR_PROXY).args([server])),
    );
    let parts = [
        format!("#!/bin/sh\n{}", start.render()),
        steps(JoinStage::Start)?,
        section("install binaries", &[downloads], false),
        steps(JoinStage::BinariesInstalled)?,
        section("join the cluster", &[join(cluster, spec, token)?], false),
        section("wait for the API proxy", &proxy, false),
        steps(JoinStage::Registered)?,
        "rm -f \"$0\" \"$0.begun\"\n".into(),
    ];
    Ok(parts.concat())
}

fn section(task: &str, scripts: &[Script], is_optional: bool) -> String {
    let part = |script: &Script| {
        format!("(\n{}) || {}\n", script.code(), if is_optional { "true" } else { "exit 1" })
    };
    let title =
        (!scripts.is_empty()).then(|| format!("\necho {}\n", quote(&format!("muster: {task}"))));
    title.into_iter().chain(scripts.iter().map(part)).collect()
}

fn join(cluster: &Cluster, spec: &WorkerSpec, token: &str) -> Result<Script> {
    let settings = &spec.desired.settings;
    let resolv_conf = cluster
        .spec
        .kubelet
        .resolv_conf
        .as_ref()
        .filter(|path| !path.is_empty())
        .map(|_| "@RESOLV_CONF@");
    Ok((Script::new(include_str!("join.sh")).var("SEARCH_PATH", search_path(&settings.bin_dir)))
        .var("FOLDER", join_config::FOLDER)
        .var("TIMEOUT", settings.join_timeout.as_secs())
        .var(
            "DISCOVERY",
            join_config::discovery(&cluster.spec, &"https://api.invalid".parse()?, token),
        )
        .var(
            "CONFIGURATION",
            join_config::configuration(
                &cluster.spec,
                PLACEHOLDER.name,
                settings,
                resolv_conf,
                token,
            ),
        )
        .args(spec.route.api_urls.iter().map(without_last_slash)))
}

pub fn as_user_data(script: &str) -> Result<String> {
    let config = json!({
        "write_files": [{ "path": PATH, "permissions": "0700", "content": script }],
        "runcmd": [[PATH]],
    });
    Ok(format!("#cloud-config\n{}", yaml::write(&config)?))
}
