//! The further names that the inventory gives an etcd member's certificates.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use muster_inventory::HostVars;

use super::variables::Read;

/// Returns the names in `etcd_cert_alt_names` and `etcd_cert_alt_ips`, with kubespray's defaults.
pub fn alternative_names(vars: &HostVars, cluster_domain: &str) -> Result<Vec<String>> {
    let domain = vars.filled("dns_domain")?.unwrap_or_else(|| cluster_domain.to_owned());
    let service = format!("etcd.kube-system.svc.{domain}");
    let defaults = [&service, "etcd.kube-system.svc", "etcd.kube-system", "etcd"].map(String::from);
    let mut names =
        vars.get::<Vec<String>>("etcd_cert_alt_names")?.unwrap_or_else(|| defaults.into());
    for name in &names {
        ensure!(
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "*._-".contains(c)),
            "{}: '{name}' is not a DNS name",
            vars.name_with_origin("etcd_cert_alt_names")
        );
    }
    for address in vars.or_default::<Vec<String>>("etcd_cert_alt_ips")? {
        ensure!(
            address.parse::<IpAddr>().is_ok(),
            "{}: '{address}' is not an IP address",
            vars.name_with_origin("etcd_cert_alt_ips")
        );
        names.push(address);
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::vars;

    #[test]
    fn names_in_the_inventory_replace_the_kubespray_defaults() {
        let names = |inventory| alternative_names(&vars(inventory), "k.example");
        assert_eq!(
            names(json!({})).unwrap(),
            ["etcd.kube-system.svc.k.example", "etcd.kube-system.svc", "etcd.kube-system", "etcd"]
        );
        let inventory =
            json!({ "etcd_cert_alt_names": ["*.db.example"], "etcd_cert_alt_ips": ["fd00::9"] });
        assert_eq!(names(inventory).unwrap(), ["*.db.example", "fd00::9"]);
        let error = names(json!({ "etcd_cert_alt_ips": ["db"] })).unwrap_err().to_string();
        assert!(error.contains("etcd_cert_alt_ips") && error.contains("'db' is not an IP address"));
    }
}
