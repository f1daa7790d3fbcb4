//! `--from-node`: programs taken from a worker, in place of a download.

use anyhow::{Context, Result, ensure};
use muster_runner::Host;
use muster_tasks::transfer::Checksum;

use super::source::stated_checksum;
use super::{Program, Reference, Wish};
use crate::settings::Read;
use crate::version::Version;

/// The reference plugins. The rest of that folder is the network plugin's, which brings it itself.
const CNI_PLUGINS: [&str; 19] = [
    "bandwidth",
    "bridge",
    "dhcp",
    "dummy",
    "firewall",
    "host-device",
    "host-local",
    "ipvlan",
    "loopback",
    "macvlan",
    "portmap",
    "ptp",
    "sbr",
    "static",
    "tap",
    "tuning",
    "vlan",
    "vrf",
    "flannel",
];

pub struct Loan {
    pub lender: Host,
    /// Each file's path on the lender, and the digest that its copy must have.
    pub files: Vec<(String, Checksum)>,
    /// Who vouches for the main file.
    pub by: String,
    /// `None` if the program tells none.
    pub version: Option<Version>,
}

impl Loan {
    pub async fn plan(program: Program, lender: &Reference, wish: &Wish<'_>) -> Result<Self> {
        let name = program.main_file();
        let from = &lender.host.name;
        let main = lender
            .installed
            .path(program)
            .with_context(|| format!("--from-node {from} has no {name}"))?;
        let version = lender.installed.version(program);
        if let Some((version, reason)) =
            version.and_then(|own| Some((own, program.misfit(own, wish.kubernetes)?)))
        {
            anyhow::bail!("the {name} on {from} is {version}, and {reason}");
        }
        let variable = program.version_variable();
        let stated = wish.vars.filled(&variable)?.filter(|_| wish.vars.states(&[&variable]));
        if let Some((stated, version)) =
            stated.zip(version).filter(|(one, other)| Version::find(one) != Some(*other))
        {
            wish.host.warn(format!(
                "it gets {name} {version} from {from}, although {variable} is {stated}"
            ));
        }

        let mut digests = lender.digests(program).await?;
        digests.retain(|file, _| program != Program::Cni || CNI_PLUGINS.contains(&file.as_str()));
        let own = digests.get(name).with_context(|| format!("{main} on {from} cannot be read"))?;
        let mut by = format!("the copy on {from}");
        if let Some((expected, witness)) = second_opinion(program, lender, wish).await? {
            let found = match expected.algorithm == own.algorithm {
                true => own.clone(),
                false => lender.checksum(&main, expected.algorithm).await?,
            };
            ensure!(
                found == expected,
                "wrong checksum: {main} on {from} has {found}, but {witness} has {expected}"
            );
            by = witness;
        }
        let folder = main.rsplit_once('/').map_or("", |(folder, _)| folder);
        let files = digests
            .into_iter()
            .map(|(file, digest)| (format!("{folder}/{file}"), digest))
            .collect();
        Ok(Self { lender: lender.host.clone(), files, by, version })
    }
}

/// The inventory's checksum, or else another member's. An archive's says nothing of its files.
async fn second_opinion(
    program: Program,
    lender: &Reference,
    wish: &Wish<'_>,
) -> Result<Option<(Checksum, String)>> {
    let version = lender.installed.version(program);
    let architecture = lender.installed.architecture();
    let Some(version) = version.filter(|_| !program.is_archive()) else { return Ok(None) };
    if let Some(stated) = stated_checksum(program, version, &architecture, wish.vars)? {
        return Ok(Some(stated));
    }
    let has_same = |member: &&Reference| {
        member.host.name != lender.host.name
            && member.installed.architecture() == architecture
            && member.installed.version(program) == Some(version)
    };
    let Some(member) = wish.references.members.iter().find(has_same) else { return Ok(None) };
    let digest = member.digests(program).await?.remove(program.main_file());
    Ok(digest.map(|digest| (digest, format!("the copy on {}", member.host.name))))
}
