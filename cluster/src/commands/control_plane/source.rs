//! The healthy control-plane host that another is copied from, or compared with.

use anyhow::{Result, bail, ensure};
use muster_cluster_node::control_plane::{KubeadmDocuments, Server, ServerChange, Template};
use muster_runner::Host;

use crate::fleet::{Fleet, GRACE, query_hosts};
use crate::observe::control_plane::check_api_server;
use crate::observe::{
    Snapshot, control_plane_servers, read_control_plane_files, read_kubeadm_documents,
};

pub struct Source {
    pub host: Host,
    pub template: Template,
    pub documents: KubeadmDocuments,
}

pub fn has_other_host(fleet: &Fleet, name: &str) -> bool {
    fleet.control_plane.iter().any(|other| other != name)
}

/// The hosts of `kube_control_plane` apart from `subject`.
pub fn other_hosts(snapshot: &Snapshot<'_>, subject: &Host) -> Result<Vec<Host>> {
    let mut hosts = snapshot.fleet.hosts(snapshot.run, &snapshot.fleet.control_plane, &[])?;
    hosts.retain(|host| host.name != subject.name);
    Ok(hosts)
}

impl Source {
    /// Finds a host other than `subject` whose API server is ready and that has all the keys.
    pub async fn find(snapshot: &Snapshot<'_>, subject: &Host) -> Result<Self> {
        ensure!(
            snapshot.cluster.spec.has_kubeadm(),
            "neither kubeadm nor kubespray built this cluster, so muster cannot change its control \
             plane"
        );
        let documents = read_kubeadm_documents(&snapshot.cluster.api).await?;
        let hosts = other_hosts(snapshot, subject)?;
        let mut reasons = String::new();
        for (host, health) in query_hosts(&hosts, check_api_server, |()| true, GRACE).await {
            let read = async {
                health?;
                let files = read_control_plane_files(snapshot, host).await?;
                let template = Template::new(&host.name, files, &snapshot.cluster.spec)?;
                template.check_keys().map(|()| template)
            };
            match read.await {
                Ok(template) => return Ok(Self { host: host.clone(), template, documents }),
                Err(error) => reasons += &format!("\n{}: {error:#}", host.name),
            }
        }
        bail!("no other control-plane host is healthy and has the cluster's keys{reasons}")
    }

    /// A change that keeps every server but the Node `subject`. This host comes first, since it is
    /// known to be healthy.
    pub fn keeping_all_but(&self, snapshot: &Snapshot<'_>, subject: &str) -> ServerChange {
        let mut kept = control_plane_servers(snapshot);
        kept.retain(|server| server.node != subject);
        let address = self.template.address();
        match kept.iter().position(|server| server.host == self.host.name) {
            Some(position) => kept.swap(0, position),
            None => {
                let name = self.host.name.clone();
                kept.insert(0, Server { host: name.clone(), node: name, addresses: vec![address] });
            }
        }
        ServerChange { kept, port: self.template.port(), ..ServerChange::default() }
    }
}
