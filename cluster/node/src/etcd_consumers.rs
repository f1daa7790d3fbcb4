//! The other things that kubespray sets up on a worker along with its etcd certificate.

use anyhow::Result;
use muster_inventory::HostVars;
use muster_tasks::modules::{Directory, File, Guarded};
use muster_tasks::{Family, Module};

use crate::host::ObservedHost;
use crate::settings::Read;

/// Whether something on the worker connects to etcd. kubespray also issues certificates to workers
/// that never do.
pub fn uses_etcd(vars: &HostVars) -> Result<bool> {
    Ok(equals(vars, "muster_etcd_client_certs", "always")?
        || calico_uses_etcd(vars)?
        || cilium_uses_etcd(vars)?)
}

fn calico_uses_etcd(vars: &HostVars) -> Result<bool> {
    Ok(equals(vars, "kube_network_plugin", "calico")? && equals(vars, "calico_datastore", "etcd")?)
}

fn cilium_uses_etcd(vars: &HostVars) -> Result<bool> {
    Ok(vars.has_cilium()? && equals(vars, "cilium_identity_allocation_mode", "kvstore")?)
}

fn equals(vars: &HostVars, name: &str, value: &str) -> Result<bool> {
    Ok(vars.required::<String>(name)? == value)
}

/// Returns modules that hard-link the certificate files for the network plugins that keep their
/// data in etcd. The links must be made again after a file is replaced.
pub fn links(
    worker: &ObservedHost,
    [ca, certificate, key]: [&str; 3],
) -> Result<Vec<Box<dyn Module>>> {
    let vars = &worker.vars;
    let plugins = [
        ("calico_cert_dir", calico_uses_etcd(vars)?),
        ("cilium_cert_dir", cilium_uses_etcd(vars)?),
    ];
    let mut modules: Vec<Box<dyn Module>> = Vec::new();
    for (variable, _) in plugins.into_iter().filter(|(_, uses_etcd)| *uses_etcd) {
        let folder = vars.absolute_path(variable)?;
        if worker.is_joining() {
            modules.push(Box::new(Directory::new(&folder, "root", 0o750)));
        }
        for (source, name) in [(ca, "ca_cert.crt"), (certificate, "cert.crt"), (key, "key.pem")] {
            modules.push(Box::new(Guarded::hard_link(source, &format!("{folder}/{name}"))));
        }
    }
    Ok(modules)
}

/// Returns modules that create the certificate folder and its owner, and add the CA to the system's
/// trust store.
pub fn owner_and_trust(
    worker: &ObservedHost,
    folder: &str,
    ca: &str,
) -> Result<Vec<Box<dyn Module>>> {
    let owner: String = worker.vars.required("etcd_owner")?;
    let mut modules: Vec<Box<dyn Module>> = vec![
        Box::new(Guarded::system_user(&owner, &owner, "Etcd user")),
        Box::new(Directory::new(folder, &owner, 0o700)),
    ];
    let (anchor, bundle, update) = match worker.facts.family {
        Some(Family::Debian) => (
            "/usr/local/share/ca-certificates/etcd-ca.crt",
            "/etc/ssl/certs/ca-certificates.crt",
            "update-ca-certificates",
        ),
        Some(Family::RedHat) => (
            "/etc/pki/ca-trust/source/anchors/etcd-ca.crt",
            "/etc/pki/tls/certs/ca-bundle.crt",
            "update-ca-trust",
        ),
        None => return Ok(modules),
    };
    modules.push(Box::new(File::new(anchor, ca).mode(0o640)));
    modules.push(Box::new(Guarded::new(
        format!("run {update}"),
        r#"! has "$3" || { [ -e "$1" ] && [ ! "$1" -nt "$2" ]; } || field due"#,
        r#""$3" >/dev/null"#,
        &[anchor, bundle, update],
    )));
    Ok(modules)
}
