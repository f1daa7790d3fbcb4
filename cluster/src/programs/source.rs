//! Where a program comes from, and what vouches for it.

use anyhow::{Context, Result, anyhow, bail};
use muster_inventory::{HostVars, Map};
use muster_runner::Host;
use muster_tasks::transfer::Checksum;
use serde_json::Value;

use super::loan::Loan;
use super::reference::Digests;
use super::{Depot, Fetching, Installed, Program, Reference, References};
use crate::cluster::Cluster;
use crate::settings::{Read, map_of};
use crate::version::Version;

/// The CNI plugins that Calico's pod replaces on every node, so that a member's vouch for nothing.
const CALICO_S_OWN: [&str; 6] =
    ["bandwidth", "flannel", "host-local", "loopback", "portmap", "tuning"];

pub struct Source {
    pub program: Program,
    pub version: Version,
    pub origin: Origin,
}

pub enum Origin {
    Download(Download),
    Loan(Loan),
}

pub struct Download {
    pub url: String,
    pub proof: Proof,
    pub upstream: ChecksumList,
}

pub enum Proof {
    /// Of the download as a whole. `by` names who says so.
    Checksum { checksum: Checksum, by: String },
    /// Of each file in it.
    Member { name: String, digests: Digests },
}

pub struct ChecksumList {
    pub url: String,
    pub file_name: String,
}

/// Gives every version variable a value, so that URLs which refer to them work. The cluster's
/// version of Kubernetes overrules the inventory's.
pub fn with_versions(
    vars: &HostVars,
    cluster: &Cluster,
    member: Option<&Reference>,
) -> Result<HostVars> {
    // Up to kubespray 2.27 versions began with a v, and the URLs of such an inventory expect it.
    let prefix = if vars.filled("kube_version")?.is_some_and(|version| version.starts_with('v')) {
        "v"
    } else {
        ""
    };
    let mut defaults = Map::default();
    for program in Program::ALL.into_iter().filter(|program| !program.is_kubernetes()) {
        let of_nodes = || cluster.nodes.values().filter_map(|node| node.containerd).max();
        let of_calico = || Version::find(&vars.filled("calico_version").ok()??);
        let version = (of_calico().filter(|_| program == Program::Calicoctl))
            .or(member.and_then(|member| member.installed.version(program)))
            .or_else(|| of_nodes().filter(|_| program == Program::Containerd))
            .filter(|version| program.misfit(*version, cluster.version).is_none())
            .unwrap_or(program.default_version(cluster.version));
        let prefix =
            if matches!(program, Program::Containerd | Program::Nerdctl) { "" } else { prefix };
        defaults.insert(
            program.version_variable().as_str().into(),
            format!("{prefix}{version}").as_str().into(),
        );
    }
    let repository = cluster.kubeadm.image_repository.as_deref().unwrap_or("registry.k8s.io");
    defaults
        .insert("kube_image_repo".into(), muster_inventory::Value::from(repository).into_unsafe());
    let Version(major, minor, _) = cluster.version;
    Ok(vars.with_defaults(defaults).with_overrides(map_of([
        ("kube_version", format!("{prefix}{}", cluster.version).into()),
        ("kube_major_version", format!("{prefix}{major}.{minor}").into()),
    ])))
}

/// What planning a download needs to know.
pub struct Wish<'a> {
    pub host: &'a Host,
    pub vars: &'a HostVars,
    pub installed: &'a Installed,
    pub references: &'a References,
    pub kubernetes: Version,
    pub fetching: &'a Fetching,
    pub depot: &'a Depot,
}

impl Source {
    /// # Errors
    /// If nothing vouches for the program.
    pub async fn plan(program: Program, wish: &Wish<'_>) -> Result<Self> {
        let Wish { vars, installed, .. } = wish;
        let parse = |text: &str| {
            Version::find(text).ok_or_else(|| anyhow!("'{text}' is not a version such as 1.2.3"))
        };
        let variable = program.version_variable();
        let version = vars
            .parsed(&variable, parse)?
            .with_context(|| format!("{} has no value", vars.place(&variable)))?;
        if let Some(lender) = &wish.references.lender {
            let loan = Loan::plan(program, lender, wish).await?;
            return Ok(Self {
                program,
                version: loan.version.unwrap_or(version),
                origin: Origin::Loan(loan),
            });
        }
        let architecture = installed.architecture();
        let stated = stated_checksum(program, version, &architecture, vars)?;
        // containerd 2's usual build needs glibc 2.35, which Red Hat 9 and Debian 11 lack.
        let old_glibc =
            version.0 >= 2 && installed.glibc().is_none_or(|glibc| glibc < Version(2, 35, 0));
        let fixed = vars.get("containerd_static_binary")?.unwrap_or(old_glibc && stated.is_none());

        let release = program.release(version, &architecture, fixed);
        let site = vars.required::<String>(release.site_variable)?.trim_end_matches('/').to_owned();
        let url = vars.parsed(&format!("{}_download_url", program.stem()), checked_url)?;
        let url = url.unwrap_or_else(|| format!("{site}/{}", release.file));
        // A list fetched in the clear proves nothing.
        let list_site = if site.starts_with("https://") { &site } else { release.site };
        let upstream = ChecksumList {
            url: format!("{list_site}/{}", release.checksums),
            file_name: release.file.rsplit('/').next().unwrap_or_default().to_owned(),
        };
        let proof = match stated {
            Some((checksum, by)) => Proof::Checksum { checksum, by },
            None => unstated_proof(program, version, &upstream, wish).await?,
        };
        Ok(Self { program, version, origin: Origin::Download(Download { url, proof, upstream }) })
    }

    pub fn is_download(&self) -> bool {
        matches!(self.origin, Origin::Download(_))
    }

    /// A URL, or a host's name.
    pub fn place(&self) -> &str {
        match &self.origin {
            Origin::Download(download) => &download.url,
            Origin::Loan(loan) => &loan.lender.name,
        }
    }

    pub fn summary(&self) -> String {
        let by = match &self.origin {
            Origin::Loan(Loan { by, .. })
            | Origin::Download(Download { proof: Proof::Checksum { by, .. }, .. }) => by.clone(),
            Origin::Download(Download { proof: Proof::Member { name, .. }, .. }) => {
                format!("the copy on {name}")
            }
        };
        let version = match &self.origin {
            Origin::Loan(Loan { version: None, .. }) => String::new(),
            _ => format!(" {}", self.version),
        };
        format!(
            "install {}{version} from {}, checked against {by}",
            self.program.name(),
            self.place()
        )
    }
}

fn checked_url(text: &str) -> Result<String> {
    match url::Url::parse(text).map(|url| matches!(url.scheme(), "http" | "https" | "ftp" | "file"))
    {
        Ok(true) => Ok(text.to_owned()),
        _ => bail!("'{text}' is not an http, https, ftp or file URL"),
    }
}

/// With where it is stated.
pub(super) fn stated_checksum(
    program: Program,
    version: Version,
    architecture: &str,
    vars: &HostVars,
) -> Result<Option<(Checksum, String)>> {
    let variable = program.checksum_variable();
    if let Some(checksum) = vars.parsed(&variable, str::parse)? {
        return Ok(Some((checksum, vars.place(&variable))));
    }
    let variable = program.checksum_table();
    let table: Value = vars.or_default(&variable)?;
    let entry = [version.to_string(), format!("v{version}")]
        .into_iter()
        .find_map(|key| table[architecture][key].as_str());
    let checksum = entry.map(str::parse).transpose().with_context(|| vars.place(&variable))?;
    Ok(checksum.map(|checksum| (checksum, vars.place(&variable))))
}

async fn unstated_proof(
    program: Program,
    version: Version,
    upstream: &ChecksumList,
    wish: &Wish<'_>,
) -> Result<Proof> {
    // Some builds of the CNI plugins do not tell their version; the digests still decide.
    let has_same = |member: &&Reference| {
        member.installed.architecture() == wish.installed.architecture()
            && member.installed.path(program).is_some()
            && member.installed.version(program).is_none_or(|found| found == version)
    };
    if let Some(member) = wish.references.members.iter().find(has_same)
        && let Ok(mut digests) = member.digests(program).await
    {
        if digests.contains_key("calico") {
            digests.retain(|file, _| !CALICO_S_OWN.contains(&file.as_str()));
        }
        return Ok(Proof::Member { name: member.host.name.clone(), digests });
    }
    let checksum = wish.depot.published_checksum(upstream, wish.host, wish.fetching).await.map_err(|error| {
        anyhow!(
            "there is no checksum for {} {version}: {} is not set, no member of the cluster within reach \
             has that program, and {error:#}",
            program.name(),
            program.checksum_variable()
        )
    })?;
    Ok(Proof::Checksum { checksum, by: upstream.url.clone() })
}
