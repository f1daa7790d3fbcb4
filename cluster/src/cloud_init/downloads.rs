//! The programs that a machine fetches by itself, each with a checksum that is decided here.

use anyhow::{Context, Result, bail};
use muster_tasks::Script;

use crate::layout::Wishes;
use crate::node::Worker;
use crate::programs::{
    CNI_DIR, Depot, Download, Fetching, Installed, Origin, Program, Proof, References, Source, Wish,
};
use crate::site::Site;
use crate::version::Version;

/// Also gives containerd's version.
pub async fn plan(
    site: &Site<'_>,
    example: &Worker,
    wishes: &Wishes,
    references: &References,
) -> Result<(Script, Version)> {
    let Wishes { vars, settings, .. } = wishes;
    let host = &example.host;
    let kubernetes = site.cluster.version;
    let fetching = Fetching::read(vars, &settings.proxy)?;
    let depot = Depot::default();
    let installed = Installed::read(&host.target, &settings.bin_dir, false).await?;
    let wish = Wish {
        host,
        vars,
        installed: &installed,
        references,
        kubernetes,
        fetching: &fetching,
        depot: &depot,
    };
    let mut words = Vec::new();
    let mut containerd = None;
    for program in Program::needed(&site.cluster, vars)?
        .into_iter()
        .filter(|program| !program.is_tool(kubernetes))
    {
        let Source { version, origin: Origin::Download(Download { url, proof, upstream }), .. } =
            Source::plan(program, &wish).await?
        else {
            bail!("{} has no download", program.name());
        };
        let (whole, each) = match proof {
            Proof::Checksum { checksum, .. } => (Some(checksum), Vec::new()),
            // As in scale, either will do: the member's copy may be a distribution's build.
            Proof::Member { digests, .. } => {
                let each = digests.iter().map(|(file, checksum)| format!("{file}={checksum}"));
                (depot.published_checksum(&upstream, host, &fetching).await.ok(), each.collect())
            }
        };
        let folder = if program == Program::Cni { CNI_DIR } else { &settings.bin_dir };
        let name = if program.is_archive() {
            format!("{}.tgz", program.name())
        } else {
            program.name().into()
        };
        words.extend([
            name,
            url,
            folder.into(),
            whole.map(|checksum| checksum.to_string()).unwrap_or_default(),
            each.join(" "),
        ]);
        containerd = containerd.or((program == Program::Containerd).then_some(version));
    }
    let script = Script::new(include_str!("downloads.sh"))
        .env(&fetching.env)
        .flag("UNVERIFIED", !fetching.verify_tls);
    Ok((script.args(words), containerd.context("containerd has no version")?))
}
