//! Replacing the data of one etcd member.

use std::time::Duration;

use anyhow::Result;
use muster_runner::{Host, Stopped};
use muster_tasks::{Changes, Command, Permit, Script};

use crate::archive::LargeFile;
use crate::commands::etcd::Member;
use crate::steps::pull_image;

/// A large snapshot takes minutes to check and unpack.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

/// A member of the restored etcd.
pub struct MemberData {
    pub host: Host,
    pub member: Member,
    pub folder: String,
    /// The folder with etcd's tools, or with `ctr` if they are in `image`.
    pub bin_dir: String,
    /// `Some` for a stacked etcd.
    pub image: Option<String>,
}

/// What is the same for all members of one restored etcd.
pub struct NewCluster<'a> {
    pub snapshot: &'a LargeFile,
    pub members: String,
    /// It gives the cluster a new id, so that no old member can join it with the old data.
    pub token: String,
    pub revision_bump: i64,
}

/// What a member shows of an earlier run of the same restore.
pub struct Progress {
    pub has_data: bool,
    pub has_record: bool,
}

impl MemberData {
    fn step(&self, step: &str) -> Script {
        Script::new(include_str!("etcd_data.sh")).var("STEP", step).var("DATA", &self.folder)
    }

    async fn run(&self, permit: Permit, script: Script) -> Result<muster_tasks::Fields> {
        self.host.target.write(permit, Command::from(script).deadline(DEADLINE)).await
    }

    pub async fn begin_receiving(&self, permit: Permit, snapshot: &LargeFile) -> Result<()> {
        self.run(permit, self.step("receive").var("BYTES", snapshot.bytes)).await.map(drop)
    }

    pub async fn append(&self, permit: Permit, mut chunk: &[u8]) -> Result<()> {
        let command = Command::from(self.step("append")).deadline(DEADLINE);
        self.host.target.write_from(permit, command, &mut chunk).await.map(drop)
    }

    /// Makes the member's new data beside its old data.
    pub async fn unpack(&self, cluster: &NewCluster<'_>) -> Result<(), Stopped> {
        let work = async |permit| {
            if let Some(image) = &self.image {
                self.run(permit, Script::new("systemctl start containerd")).await?;
                pull_image(&self.host, permit, ("etcd's image", image), Duration::from_secs(300))
                    .await?;
            }
            let arguments = [
                format!("--name={}", self.member.name),
                format!("--initial-advertise-peer-urls={}", self.member.peer_urls.join(",")),
                format!("--initial-cluster={}", cluster.members),
                format!("--initial-cluster-token={}", cluster.token),
                format!("--bump-revision={}", cluster.revision_bump),
            ];
            let script = (self.step("unpack").args(arguments))
                .var("SHA256", &cluster.snapshot.sha256)
                .var("TOOLS", &self.bin_dir)
                .var("IMAGE", self.image.as_deref().unwrap_or_default());
            self.run(permit, script).await.map(drop)
        };
        let summary = format!("make the data of the member {} from the snapshot", self.member.name);
        self.host.change("unpack the snapshot", vec![summary], work).await
    }

    /// The member must be stopped.
    pub async fn replace(&self) -> Result<(), Stopped> {
        let work = async {
            let mut summaries = vec![format!("put the backup's data in {}/member", self.folder)];
            if let Some(permit) = self.host.run.gate().pass() {
                let kept = self.run(permit, self.step("replace")).await?.text("kept");
                summaries
                    .extend(kept.lines().map(|path| format!("earlier data is kept in {path}")));
            }
            Ok(((), Changes { summaries, files: Vec::new() }))
        };
        self.host.task("replace etcd's data", work).await
    }

    /// Records that all members have the data of the restore `id`, and may start.
    pub async fn record_start(&self, permit: Permit, id: &str) -> Result<()> {
        self.run(permit, self.step("record").args([id])).await.map(drop)
    }

    pub async fn progress(&self, id: &str) -> Result<Progress> {
        let found = self.host.target.read(self.step("probe").args([id])).await?;
        Ok(Progress { has_data: !found.has("no-data"), has_record: found.has("started") })
    }

    pub async fn finish(&self, permit: Permit) -> Result<()> {
        self.run(permit, self.step("finish")).await.map(drop)
    }
}
