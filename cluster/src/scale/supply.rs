//! The programs that one worker is to get.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_runner::Stopped;
use muster_tasks::Permit;

use super::survey::Surveyed;
use super::{Scale, ScaleOptions};
use crate::layout::Wishes;
use crate::node::Worker;
use crate::programs::{self, Fetching, Installed, Program, References, Source, Wish};
use crate::settings::go_architecture;
use crate::site::Site;
use crate::version::Version;

pub struct Supply {
    sources: Vec<Source>,
    fetching: Fetching,
    bin_dir: String,
}

/// Finds the members that vouch for programs, if any worker is to get some.
pub async fn find_references(
    references: &mut References,
    site: &Site<'_>,
    options: &ScaleOptions,
    workers: &[Surveyed],
) -> Result<()> {
    let is_supplied = |one: &&Surveyed| {
        one.worker.is_joining()
            || one.drift.as_ref().is_some_and(|drift| !drift.programs.is_empty())
    };
    let architectures: BTreeSet<_> = workers
        .iter()
        .filter(is_supplied)
        .map(|one| go_architecture(&one.worker.facts.architecture))
        .collect();
    if let (Some(lender), false) = (&options.from_node, architectures.is_empty()) {
        references.borrow_from(site, lender).await?;
    }
    references.find(site, architectures).await
}

impl Supply {
    /// A program that nothing vouches for is a fault, or a warning if it is only a tool.
    pub async fn plan(
        scale: &Scale<'_>,
        worker: &Worker,
        wishes: &Wishes,
        (installed, programs): (&Installed, &[Program]),
        faults: &mut Vec<anyhow::Error>,
    ) -> Result<Self> {
        let fetching = Fetching::read(&wishes.vars, &wishes.settings.proxy)?;
        if let Some(lender) = &scale.references.lender {
            let own = installed.architecture();
            let theirs = lender.installed.architecture();
            anyhow::ensure!(
                own == theirs,
                "it is {own}, and --from-node {} is {theirs}",
                lender.host.name
            );
        }
        let wish = Wish {
            host: &worker.host,
            vars: &wishes.vars,
            installed,
            references: &scale.references,
            fetching: &fetching,
            depot: &scale.depot,
            kubernetes: scale.site.cluster.version,
        };
        let planned =
            futures::future::join_all(programs.iter().map(|program| Source::plan(*program, &wish)));
        let mut sources = Vec::new();
        for (program, source) in programs.iter().zip(planned.await) {
            match source {
                Ok(source) => sources.push(source),
                Err(error) if program.is_tool(wish.kubernetes) => {
                    worker.host.warn(format!("it does without {}: {error:#}", program.main_file()));
                }
                Err(error) => faults.push(error),
            }
        }
        Ok(Self { sources, fetching, bin_dir: wishes.settings.bin_dir.clone() })
    }

    pub fn version_of(&self, program: Program) -> Option<Version> {
        self.sources.iter().find(|source| source.program == program).map(|source| source.version)
    }

    pub fn has_archives(&self) -> bool {
        self.sources.iter().any(Source::is_download)
    }

    pub fn is_fetched_by_host(&self) -> bool {
        self.has_archives() && self.fetching.cache.is_none()
    }

    pub async fn install(&self, scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
        let summaries = self.sources.iter().map(Source::summary).collect();
        let work = async |permit| self.fetch(scale, worker, permit, true).await;
        worker.host.change("install programs", summaries, work).await
    }

    /// Fetches and checks them, and keeps none.
    pub async fn rehearse(&self, scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
        let Some(permit) = scale.run.gate().pass() else { return Ok(()) };
        worker.host.look("try the downloads", self.fetch(scale, worker, permit, false)).await
    }

    async fn fetch(
        &self,
        scale: &Scale<'_>,
        worker: &Worker,
        permit: Permit,
        keeps: bool,
    ) -> Result<()> {
        let supply = (&scale.depot, &self.fetching);
        let kubernetes = scale.site.cluster.version;
        programs::install(
            &worker.host,
            permit,
            &self.sources,
            &self.bin_dir,
            supply,
            kubernetes,
            keeps,
        )
        .await
    }
}
