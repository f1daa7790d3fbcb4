//! How long each certificate on a host has left.

use anyhow::Result;
use muster_events::CertificateLife;
use muster_tasks::Script;
use muster_tasks::certs::{Certificate, DAY};

use crate::node::Worker;
use crate::settings::Read;
use crate::site::Site;

const KUBELET: &str = "/var/lib/kubelet/pki";

pub async fn on(site: &Site<'_>, worker: &Worker) -> Result<Vec<CertificateLife>> {
    let (etcd, host) = (worker.vars.absolute_path("etcd_cert_dir")?, &worker.host.name);
    let known = [
        ("kubelet-client", format!("{KUBELET}/kubelet-client-current.pem")),
        ("kubelet-serving", format!("{KUBELET}/kubelet-server-current.pem")),
        ("kubelet-serving", format!("{KUBELET}/kubelet.crt")),
        ("etcd-client", format!("{etcd}/node-{host}.pem")),
        ("etcd-member", format!("{etcd}/member-{host}.pem")),
        ("etcd-admin", format!("{etcd}/admin-{host}.pem")),
        ("etcd-ca", format!("{etcd}/ca.pem")),
    ];
    // The kubelet's files hold its key too, so only their certificates are printed.
    let script = Script::new(
        r#"for file in "$@" /etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt; do
            [ ! -f "$file" ] || { field "$file"; sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file"; }
        done"#,
    );
    let found = worker.host.target.read(script.args(known.iter().map(|(_, path)| path))).await?;
    let mut lives: Vec<CertificateLife> = Vec::new();
    for (path, pem) in found.under("") {
        let name = known.iter().find(|(_, own)| own == path).map_or_else(
            || {
                path.trim_start_matches("/etc/kubernetes/pki/")
                    .trim_end_matches(".crt")
                    .replace('/', "-")
            },
            |(name, _)| (*name).to_owned(),
        );
        match Certificate::all_in(pem).map(|chain| chain.first().map(|leaf| leaf.not_after)) {
            _ if lives.iter().any(|life| life.name == name) => {}
            Ok(Some(end)) => {
                let days_left = (end - site.cluster.now()).div_euclid(DAY);
                lives.push(CertificateLife { name, path: path.to_owned(), days_left });
            }
            _ => worker.host.warn(format!("{path} holds no certificate that can be read")),
        }
    }
    Ok(lives)
}
