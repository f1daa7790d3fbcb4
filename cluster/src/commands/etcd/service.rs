//! A new member's service, copied from that of a running member.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_cluster_node::urls::without_last_slash;
use muster_runner::Host;
use muster_tasks::{Command, Fields, Permit, Script};
use url::Url;

use super::admin::{EtcdAdmin, Member};
use crate::observe::etcd::Instance;
use crate::steps::put_file_script;

/// The addresses of a new member.
pub struct Addresses {
    /// The DNS name or address at which the other members reach it. It may be a NAT address.
    pub advertised: String,
    pub listening: IpAddr,
}

impl Addresses {
    /// Those that belong in the member's certificates.
    pub fn names(&self) -> Vec<String> {
        let listening = Some(self.listening).filter(|address| !address.is_unspecified());
        [self.advertised.clone()]
            .into_iter()
            .chain(listening.map(|address| address.to_string()))
            .collect()
    }
}

/// The setup of a running member, which a new member copies. It does not derive `Debug`, because
/// the settings may hold secrets.
pub struct MemberTemplate {
    pub host: Host,
    instance: Instance,
    found: Fields,
}

impl MemberTemplate {
    pub async fn read(admin: &EtcdAdmin) -> Result<Self> {
        let host = admin.etcd.host.clone();
        let instance = admin.instance;
        let probe = admin.script(include_str!("service.sh"), 8);
        let found = host.target.read(probe.var("SETTINGS", instance.settings_path())).await;
        let found =
            found.with_context(|| format!("cannot copy etcd's setup from {}", host.name))?;
        Ok(Self { host, instance, found })
    }

    /// A template from a backup's copies of a member's settings. It cannot copy files. `host` is
    /// the one that is to use it.
    pub fn from_settings(host: &Host, instance: Instance, settings: &str, authority: &str) -> Self {
        let found = Fields::from([("settings", settings), ("authority", authority)]);
        Self { host: host.clone(), instance, found }
    }

    pub fn settings(&self) -> String {
        self.found.text("settings") + "\n"
    }

    pub fn setting(&self, name: &str) -> Option<String> {
        self.found.setting("settings", name)
    }

    pub fn data_folder(&self) -> String {
        self.setting("ETCD_DATA_DIR")
            .unwrap_or_else(|| format!("/var/lib/{}", self.instance.name()))
    }

    pub fn architecture(&self) -> String {
        self.found.text("architecture")
    }

    pub fn authority_path(&self) -> String {
        self.found.text("authority")
    }

    pub fn certificate_folder(&self) -> String {
        self.authority_path().rsplit_once('/').map_or_else(String::new, |(folder, _)| folder.into())
    }

    pub fn unit(&self) -> String {
        self.found.text("unit") + "\n"
    }

    /// Returns the path and SHA-256 of each of etcd's binaries.
    pub fn binaries(&self) -> Vec<(String, String)> {
        self.found
            .text("binaries")
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(path, digest)| (path.into(), digest.into()))
            .collect()
    }

    /// Returns the first URL in the setting `name`, with its host replaced by `address`.
    pub fn url_at(&self, name: &str, address: &str) -> Result<String> {
        let urls = self.setting(name).with_context(|| {
            format!("{} on {} has no {name}", self.instance.settings_path(), self.host.name)
        })?;
        with_host(urls.split(',').next().unwrap_or_default(), address)
    }

    pub fn settings_for(
        &self,
        host: &str,
        name: &str,
        addresses: &Addresses,
        others: &[Member],
    ) -> Result<String> {
        let own_peer_url =
            self.url_at("ETCD_INITIAL_ADVERTISE_PEER_URLS", &addresses.advertised)?;
        let mut cluster = initial_cluster(others);
        cluster.push(format!("{name}={own_peer_url}"));
        let listening = addresses.listening.to_string();
        let mut text = format!(
            "ETCD_NAME={name}\nETCD_INITIAL_CLUSTER={}\nETCD_INITIAL_CLUSTER_STATE=existing\n",
            cluster.join(",")
        );
        let pem_path = |kind: &str, is_key: bool| {
            let suffix = if is_key { "-key" } else { "" };
            format!("{}/{kind}-{host}{suffix}.pem", self.certificate_folder())
        };
        for line in self.found.text("settings").lines() {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            let value = match key {
                "ETCD_NAME"
                | "ETCD_INITIAL_CLUSTER"
                | "ETCD_INITIAL_CLUSTER_STATE"
                | "ETCD_FORCE_NEW_CLUSTER" => continue,
                _ if key.ends_with("_TRACING_INSTANCE_ID") => name.to_owned(),
                "ETCD_CERT_FILE"
                | "ETCD_KEY_FILE"
                | "ETCD_PEER_CERT_FILE"
                | "ETCD_PEER_KEY_FILE" => pem_path("member", key.contains("KEY")),
                "ETCDCTL_CERT" | "ETCDCTL_KEY" | "ETCDCTL_CERT_FILE" | "ETCDCTL_KEY_FILE" => {
                    pem_path("admin", key.contains("KEY"))
                }
                _ if key.starts_with("ETCD")
                    && (key.ends_with("_URLS") || key.ends_with("_ENDPOINTS")) =>
                {
                    let address =
                        if key.contains("_LISTEN_") { &listening } else { &addresses.advertised };
                    value
                        .trim_matches(['"', '\''])
                        .split(',')
                        .map(|url| with_host(url, address))
                        .collect::<Result<Vec<_>>>()?
                        .join(",")
                }
                _ => {
                    text.extend([line, "\n"]);
                    continue;
                }
            };
            text += &format!("{key}={value}\n");
        }
        Ok(text)
    }

    /// Copies the file at `path` to the host `to`. The file passes through this process's memory,
    /// and is not stored on the way.
    pub async fn copy(&self, permit: Permit, path: &str, to: &Host, mode: &str) -> Result<()> {
        const CHUNK_SIZE: u64 = 16 << 20;
        let read_digest = Script::new(r#"field digest; digest sha256 "$1""#).args([path]);
        let digest = self.host.target.read(read_digest).await?.text("digest");
        let mut bytes = Vec::new();
        for number in 0.. {
            let chunk = self.host.target.read_chunk(path, CHUNK_SIZE, number).await?;
            ensure!(number < 32, "{path} is too large");
            bytes.extend(&chunk);
            if (chunk.len() as u64) < CHUNK_SIZE {
                break;
            }
        }
        let receive = put_file_script(path, mode, &digest);
        to.target.write_from(permit, Command::from(receive), &mut bytes.as_slice()).await.map(drop)
    }
}

/// Returns the entries of `ETCD_INITIAL_CLUSTER`. A member that has never started has no name, and
/// is left out.
pub fn initial_cluster(members: &[Member]) -> Vec<String> {
    members
        .iter()
        .filter(|member| !member.name.is_empty())
        .flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name)))
        .collect()
}

/// Returns `settings` with `ETCD_INITIAL_CLUSTER` changed to list `members`.
///
/// etcd reads that list only when it starts with no data, so it needs no restart. The cluster state
/// is set to `existing`, because otherwise a member that lost its data could bootstrap a new, empty
/// cluster.
pub fn with_members(settings: &str, members: &[Member]) -> String {
    const LIST: &str = "ETCD_INITIAL_CLUSTER=";
    const STATE: &str = "ETCD_INITIAL_CLUSTER_STATE=";
    let wanted = initial_cluster(members);
    let Some(listed) = settings.lines().rev().find_map(|line| line.strip_prefix(LIST)) else {
        return settings.to_owned();
    };
    let listed: BTreeSet<_> = listed.trim().trim_matches(['"', '\'']).split(',').collect();
    if listed == wanted.iter().map(String::as_str).collect() {
        return settings.to_owned();
    }
    let mut text = String::new();
    for line in settings.lines() {
        if line.starts_with(LIST) {
            text += &format!("{LIST}{}\n{STATE}existing\n", wanted.join(","));
        } else if !line.starts_with(STATE) {
            text.extend([line, "\n"]);
        }
    }
    text
}

/// Replaces the host of the URL `text` with `address`. A URL with a loopback address, a wildcard
/// address or a Unix socket is returned unchanged.
fn with_host(text: &str, address: &str) -> Result<String> {
    let mut url =
        Url::parse(text).with_context(|| format!("{text} in etcd's settings is no URL"))?;
    let local_hosts = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"];
    if url.scheme().starts_with("unix")
        || local_hosts.contains(&url.host_str().unwrap_or("localhost"))
    {
        return Ok(text.into());
    }
    let host = if address.contains(':') { format!("[{address}]") } else { address.to_owned() };
    url.set_host(Some(&host))
        .with_context(|| format!("'{address}' is no host's name or address"))?;
    Ok(without_last_slash(&url).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(name: &str, address: &str) -> Member {
        let mut member = Member::default();
        member.name = name.into();
        member.peer_urls = vec![format!("https://{address}:2380")];
        member
    }

    #[test]
    fn settings_list_the_current_members_and_cannot_bootstrap_a_cluster() {
        let old = "ETCD_INITIAL_CLUSTER_STATE=new\nETCD_INITIAL_CLUSTER_TOKEN=t\n\
                   ETCD_INITIAL_CLUSTER=a=https://10.0.0.1:2380,b=https://10.0.0.2:2380\n# end\n";
        assert_eq!(with_members(old, &[member("b", "10.0.0.2"), member("a", "10.0.0.1")]), old);
        assert_eq!(
            with_members(old, &[member("a", "10.0.0.1"), member("", "10.0.0.3")]),
            "ETCD_INITIAL_CLUSTER_TOKEN=t\nETCD_INITIAL_CLUSTER=a=https://10.0.0.1:2380\n\
             ETCD_INITIAL_CLUSTER_STATE=existing\n# end\n"
        );
    }

    #[test]
    fn the_host_of_a_url_is_replaced_by_an_address_or_a_name() {
        let at = |address| with_host("https://10.0.0.1:2379", address).unwrap();
        assert_eq!(at("fd00::2"), "https://[fd00::2]:2379");
        assert_eq!(at("e2.example"), "https://e2.example:2379");
        assert_eq!(with_host("https://127.0.0.1:2379", "e2").unwrap(), "https://127.0.0.1:2379");
    }
}
