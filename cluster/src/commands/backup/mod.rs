//! `muster backup`.
//!
//! It takes no lock, so that a long upgrade does not hold up a scheduled backup.

mod contents;
mod output;

use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use muster_tasks::Permit;

use self::contents::{Contents, RemoteFile};
use self::output::Output;
use crate::archive::{ArchiveWriter, Recipients};
use crate::observe::Snapshot;
use crate::session::Session;

const CHUNK_BYTES: u64 = 16 << 20;

pub struct BackupOptions {
    /// The file, or a folder in which it gets the cluster's name and the time.
    pub output: PathBuf,
    pub recipients: Recipients,
    /// How many of this cluster's backups stay in the folder.
    pub keep: Option<usize>,
}

pub async fn backup(session: &Session<'_>, options: &BackupOptions) -> Result<()> {
    let run = session.run;
    Output::check(&options.output, options.keep)?;
    let snapshot = session.snapshot().await?;
    run.phase("read the control plane");
    let Some(contents) = Contents::read(&snapshot).await? else { return Ok(()) };
    let now = Timestamp::now();
    let output = Output::new(&options.output, &snapshot.cluster.spec, now);

    run.phase("write the backup");
    let host = contents.etcd_host();
    let hosts = Vec::from_iter(contents.hosts.keys().cloned()).join(", ");
    let summary =
        format!("write {}, with etcd's data and the files of {hosts}", output.path.display());
    let work = async |permit| write(&snapshot, &contents, permit, (&output, options), now).await;
    if host.change("write the backup", vec![summary], work).await.is_err() {
        return Ok(());
    }
    let Some(keep) = options.keep else { return Ok(()) };
    let expired = output.expired(keep)?;
    let summaries = expired.iter().map(|path| format!("delete {}", path.display())).collect();
    let delete = async |_| {
        let delete = |path: &PathBuf| {
            std::fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))
        };
        expired.iter().try_for_each(delete)
    };
    host.change("delete old backups", summaries, delete).await.or(Ok(()))
}

async fn write(
    snapshot: &Snapshot<'_>,
    contents: &Contents,
    permit: Permit,
    (output, options): (&Output, &BackupOptions),
    now: Timestamp,
) -> Result<()> {
    let partial = output.begin(permit)?;
    let written = async {
        let (manifest, large_files) = contents.take_snapshots(snapshot, permit, now).await?;
        let time = now.as_second().unsigned_abs();
        let mut writer =
            ArchiveWriter::start(partial.file(), &options.recipients, &manifest, time)?;
        for (host, files) in &contents.hosts {
            writer.add_host(host, files)?;
        }
        for RemoteFile { host, path, entry, mode, expected } in &large_files {
            let progress = host.progress_of(entry);
            let next_chunk = async |offset| {
                progress(offset, Some(expected.bytes));
                host.target.read_chunk(path, CHUNK_BYTES, offset / CHUNK_BYTES).await
            };
            writer.add_large((entry, *mode), expected, next_chunk).await?;
            progress(expected.bytes, Some(expected.bytes));
        }
        writer.finish().map(drop)
    };
    let written = written.await;
    let deleted = contents.delete_snapshots(permit).await;
    written?;
    partial.finish()?;
    deleted
}
