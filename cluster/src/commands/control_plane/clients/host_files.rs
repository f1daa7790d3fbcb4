//! The files on a control-plane host that name the API servers. None of these changes needs a
//! restart: an API server reads its certificate again by itself.

use anyhow::{Context, Result};
use muster_cluster_node::control_plane::{
    KUBECONFIGS, KUBESPRAY_CONFIG, KubeadmDocuments, ServerChange, kubeconfig_server,
    with_server_change,
};
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{self, Certificate, Draft};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Module, Script};

use crate::observe::{Cluster, read_host_files};

pub async fn update_control_plane_host(
    cluster: &Cluster,
    host: &Host,
    documents: &KubeadmDocuments,
    change: &ServerChange,
) -> Result<(), Stopped> {
    let work = async {
        let adds_servers = change.lists_servers(&documents.certificate_names()?);
        let mut changes = update_certificate(cluster, host, change, adds_servers).await?;
        let names = KUBECONFIGS.into_iter().chain(["super-admin"]);
        let paths = names.map(|name| format!("/etc/kubernetes/{name}.conf"));
        let kubeconfig =
            |path| File::edit(path, |text| Ok(text.map(|text| change.kubeconfig(text))));
        let mut files = Vec::from_iter(paths.chain(["/root/.kube/config".into()]).map(kubeconfig));
        files.push(File::edit(KUBESPRAY_CONFIG, |text| {
            text.map(|text| with_server_change(text, change)).transpose()
        }));
        // These files hold keys and tokens.
        let files = Vec::from_iter(files.into_iter().map(File::without_diff));
        let modules = Vec::from_iter(files.iter().map(|file| file as &dyn Module));
        changes.append(host.target.converge_all(&modules).await?);
        Ok(((), changes))
    };
    host.task("update the files that name the API servers", work).await
}

/// Signs the API server's certificate again with its new names. It keeps its key.
async fn update_certificate(
    cluster: &Cluster,
    host: &Host,
    change: &ServerChange,
    adds_servers: bool,
) -> Result<Changes> {
    let folder = cluster.spec.kubeadm.certificate_folder();
    let path = format!("{folder}/apiserver.crt");
    let files = read_host_files(host, &[], std::slice::from_ref(&path)).await?;
    let chain = Certificate::all_in(files.text(&path).unwrap_or_default().as_bytes());
    let chain = chain.context(path.clone())?;
    let Some((old, rest)) = chain.split_first() else { return Ok(Changes::default()) };
    let old_names = old.alternative_names();
    let names = change.certificate_names(&old_names, adds_servers);
    if names == old_names {
        return Ok(Changes::default());
    }
    let authorities = &cluster.spec.authorities;
    let Some(authority) = authorities.iter().rfind(|authority| old.is_issued_by(authority)) else {
        host.warn(format!("{path} is not from the cluster's CA, so it keeps its names"));
        return Ok(Changes::default());
    };
    if let Some(permit) = host.run.gate().pass() {
        let draft = Draft::renewal_for(authority, old, Some(&names), cluster.now())?;
        let new = certs::sign(&host.target, permit, &format!("{folder}/ca.key"), draft).await?;
        let pem: String = [&new].into_iter().chain(rest).map(Certificate::to_pem).collect();
        host.target.converge(&File::edit(&path, |_| Ok(Some(pem.clone())))).await?;
    }
    let added =
        names.iter().filter(|name| !old_names.contains(name)).map(|name| format!("+{name}"));
    let removed =
        old_names.iter().filter(|name| !names.contains(name)).map(|name| format!("-{name}"));
    let differences = Vec::from_iter(added.chain(removed)).join(" ");
    Ok(Changes {
        summaries: vec![format!("change the names in {path}: {differences}")],
        files: Vec::new(),
    })
}

/// Names the components on a control-plane host that know only a server that is gone.
pub async fn cut_off(host: &Host, change: &ServerChange) -> Result<Vec<String>> {
    const COMPONENTS: [&str; 2] = ["controller-manager", "scheduler"];
    let probe =
        r#"for name; do field "$name"; grep -s server: "/etc/kubernetes/$name.conf"; done; true"#;
    let found = host.target.read(Script::new(probe).args(COMPONENTS)).await?;
    let is_cut_off =
        |name: &&str| kubeconfig_server(&found.text(name)).is_some_and(|url| change.cuts_off(&url));
    let title = |name| format!("the {name} on {}", host.name);
    Ok(COMPONENTS.into_iter().filter(is_cut_off).map(title).collect())
}
