//! A new member's service, modelled on one that runs.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_runner::Host;
use muster_tasks::{Command, Fields, Permit, Script};
use url::Url;

use super::control::{self, Control, Member};

pub const SETTINGS: &str = "/etc/etcd.env";
pub const UNIT: &str = "/etc/systemd/system/etcd.service";

/// Not `Debug`: settings may hold secrets.
pub struct Model {
    pub host: Host,
    found: Fields,
}

impl Model {
    pub async fn read(control: &Control) -> Result<Self> {
        let host = control.0.host.clone();
        let found = host
            .target
            .read(control::script(include_str!("service.sh"), 8).var("SETTINGS", SETTINGS))
            .await;
        Ok(Self { found: found.with_context(|| format!("{} cannot be a model", host.name))?, host })
    }

    pub fn setting(&self, name: &str) -> Option<String> {
        self.found.setting("settings", name)
    }

    pub fn data_folder(&self) -> String {
        self.setting("ETCD_DATA_DIR").unwrap_or_else(|| "/var/lib/etcd".into())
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

    /// Each one's path and SHA-256.
    pub fn programs(&self) -> Vec<(String, String)> {
        self.found
            .text("programs")
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(path, digest)| (path.into(), digest.into()))
            .collect()
    }

    /// The URL in a setting, at another address.
    pub fn url_at(&self, name: &str, address: IpAddr) -> Result<String> {
        let own = self
            .setting(name)
            .with_context(|| format!("{SETTINGS} on {} has no {name}", self.host.name))?;
        moved(own.split(',').next().unwrap_or_default(), address)
    }

    pub fn settings_for(
        &self,
        host: &str,
        name: &str,
        (address, own_address): (IpAddr, IpAddr),
        others: &[Member],
    ) -> Result<String> {
        let peers = others
            .iter()
            .flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name)));
        let cluster: Vec<_> = peers
            .chain([format!(
                "{name}={}",
                self.url_at("ETCD_INITIAL_ADVERTISE_PEER_URLS", address)?
            )])
            .collect();
        let mut text = format!(
            "ETCD_NAME={name}\nETCD_INITIAL_CLUSTER={}\nETCD_INITIAL_CLUSTER_STATE=existing\n",
            cluster.join(",")
        );
        let pair = |kind: &str, is_key: bool| {
            format!(
                "{}/{kind}-{host}{}.pem",
                self.certificate_folder(),
                if is_key { "-key" } else { "" }
            )
        };
        for line in self.found.text("settings").lines() {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            let value = match key {
                "ETCD_NAME"
                | "ETCD_INITIAL_CLUSTER"
                | "ETCD_INITIAL_CLUSTER_STATE"
                | "ETCD_FORCE_NEW_CLUSTER" => continue,
                "ETCD_CERT_FILE"
                | "ETCD_KEY_FILE"
                | "ETCD_PEER_CERT_FILE"
                | "ETCD_PEER_KEY_FILE" => pair("member", key.contains("KEY")),
                "ETCDCTL_CERT" | "ETCDCTL_KEY" | "ETCDCTL_CERT_FILE" | "ETCDCTL_KEY_FILE" => {
                    pair("admin", key.contains("KEY"))
                }
                _ if key.starts_with("ETCD")
                    && (key.ends_with("_URLS") || key.ends_with("_ENDPOINTS")) =>
                {
                    let address = if key.contains("_LISTEN_") { own_address } else { address };
                    value
                        .trim_matches(['"', '\''])
                        .split(',')
                        .map(|url| moved(url, address))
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

    /// Passes a file through this process's memory, and stores it nowhere on the way.
    pub async fn copy(&self, permit: Permit, path: &str, to: &Host, mode: &str) -> Result<()> {
        const PIECE: usize = 16 << 20;
        const RECEIVE: &str = r#"set -e; mkdir -p "${1%/*}"; trap 'rm -f "$1.muster"' EXIT; (umask 077; cat >"$1.muster")
            [ "$(digest sha256 "$1.muster")" = "$3" ] || fail "$1 was damaged on the way"; chmod "$2" "$1.muster"; mv -f "$1.muster" "$1"; relabel "$1""#;
        let digest = self
            .host
            .target
            .read(Script::new(r#"field digest; digest sha256 "$1""#).args([path]))
            .await?
            .text("digest");
        let mut bytes = Vec::new();
        for number in 0_usize.. {
            let read = Script::new(r#"dd if="$1" bs="$2" skip="$3" count=1 2>/dev/null"#).args([
                path,
                &PIECE.to_string(),
                &number.to_string(),
            ]);
            bytes.extend(self.host.target.read_bytes(read).await?);
            ensure!(number < 32, "{path} is too large");
            if bytes.len() < (number + 1) * PIECE {
                break;
            }
        }
        to.target
            .write_from(
                permit,
                Command::from(Script::new(RECEIVE).args([path, mode, &digest])),
                &mut bytes.as_slice(),
            )
            .await
            .map(drop)
    }
}

/// A URL of the host itself, or of all its addresses, stays as it is.
fn moved(text: &str, address: IpAddr) -> Result<String> {
    let mut url = Url::parse(text).with_context(|| format!("{text} in {SETTINGS} is no URL"))?;
    if ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"]
        .contains(&url.host_str().unwrap_or("localhost"))
        || url.set_ip_host(address).is_err()
    {
        return Ok(text.into());
    }
    Ok(url.as_str().trim_end_matches('/').into())
}
