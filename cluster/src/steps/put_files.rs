//! Writing files that are held in memory, such as keys, to a host.

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use muster_cluster_node::control_plane::HostFiles;
use muster_runner::Host;
use muster_tasks::{Changes, Command, Script};

/// A script that installs its input as the file `path`, if the input has that SHA-256.
pub fn put_file_script(path: &str, mode: &str, sha256: &str) -> Script {
    Script::new(include_str!("put_file.sh")).args([path, mode, sha256])
}

/// Writes those of `files` that the host lacks or has with other content. A file that exists is
/// replaced only if `may_replace` allows it. No diff is shown.
pub async fn put_files(
    host: &Host,
    files: &HostFiles,
    may_replace: &dyn Fn(&str) -> bool,
) -> Result<Changes> {
    const PROBE: &str =
        r#"for path; do [ ! -f "$path" ] || { field "sum $path"; digest sha256 "$path"; }; done"#;
    let found = host.target.read(Script::new(PROBE).args(files.0.keys())).await?;
    let mut changes = Changes::default();
    for (path, file) in &files.0 {
        let wanted = hex::encode(digest(&SHA256, &file.content));
        let verb = match found.filled(&format!("sum {path}")) {
            None => "create",
            Some(present) if present == wanted => continue,
            Some(_) if may_replace(path) => "replace",
            Some(_) => {
                host.warn(format!("it keeps its own {path}, which differs from the other host's"));
                continue;
            }
        };
        if let Some(permit) = host.run.gate().pass() {
            let script = put_file_script(path, &format!("{:o}", file.mode), &wanted);
            let command = Command::from(script).stdin(file.content.as_slice());
            host.target.run(permit, command).await?.success()?;
        }
        changes.summaries.push(format!("{verb} {path}"));
    }
    Ok(changes)
}
