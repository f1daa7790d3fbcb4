//! `fetch`: a host's file, brought to the controller.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{absolute, expand_path, map};

use super::path_info::{Extra, PathInfo, base_name};
use crate::arguments::{HostPath, OtherArguments, arguments};
use crate::catalogue::{Spec, module};
use crate::digest::sha1_and_md5_of;
use crate::{Call, Reply};

pub const FETCH: Spec = module!("fetch", FetchArgs, fetch).without_check_mode();

arguments! {
    struct FetchArgs {
        src: HostPath,
        dest: String,
        flat: bool,
        fail_on_missing: bool = true,
        validate_checksum: bool = true,
        ignored: OtherArguments,
    }
}

async fn fetch(call: &Call<'_>, args: &FetchArgs) -> Result<Reply> {
    for name in args.ignored.0.keys() {
        call.warn(format!("fetch has no parameter {name}, and ignores it as Ansible does"));
    }
    let src = args.src.as_str();
    let info = call.inspect(src, Extra::Checksum).await?;
    let Some(remote_sum) = &info.sha1 else {
        let reason = if info.is_folder() {
            "remote file is a directory, fetch cannot work on directories"
        } else if info.entry.is_some() {
            "no read permission on remote file"
        } else {
            "the remote file does not exist"
        };
        ensure!(!args.fail_on_missing, "{reason}: {src}");
        return Ok(Reply::new(false)
            .with("msg", format!("{reason}, not transferring, ignored"))
            .with("file", src));
    };
    let playbook_dir = call.vars().variables().inventory().playbook_dir();
    let given = playbook_dir.join(expand_path(&args.dest));
    let dest = match args.flat {
        true if args.dest.ends_with('/') => given.join(base_name(src)),
        true if given.is_dir() => bail!(
            "dest is an existing directory, use a trailing slash if you want to fetch src into \
             that directory"
        ),
        true => given,
        false => {
            let inside = format!("{}/{src}", call.vars().name());
            // The path may have come from the host, so it must not lead outside `dest`.
            let stays_inside = Path::new(&inside)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(stays_inside, "{src} would be put outside {}", given.display());
            given.join(inside)
        }
    };
    let dest = absolute(&dest)?;
    ensure!(!dest.is_dir(), "calculated dest '{}' is an existing directory", dest.display());
    // A link on the controller is written through.
    let target = dest.canonicalize().unwrap_or_else(|_| dest.clone());
    let mut sums = sha1_and_md5_of(&dest).await.unwrap_or_default();
    let changed = sums.0 != *remote_sum;
    if changed {
        let folder = target.parent().context("dest has no folder")?;
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        let mode = std::fs::Permissions::from_mode(mode_of_new_file(call, &info)?);
        let mut new =
            ::tempfile::Builder::new().prefix(".muster-").permissions(mode).tempfile_in(folder)?;
        if let Ok(old) = target.metadata() {
            new.as_file().set_permissions(old.permissions())?;
        }
        receive(call, src, new.as_file_mut()).await?;
        sums = sha1_and_md5_of(new.path()).await?;
        ensure!(
            sums.0 == *remote_sum || !args.validate_checksum,
            "checksum mismatch: {src} changed while it was read"
        );
        new.persist(&target).with_context(|| format!("cannot write {}", dest.display()))?;
    }
    let dest = dest.display().to_string();
    Ok(Reply::new(changed).with_all(map! {
        "file" => src,
        "dest" => dest,
        "checksum" => sums.0,
        "md5sum" => sums.1,
        "remote_checksum" => remote_sum,
    }))
}

/// The mode of a newly fetched file, before the umask applies. Without become, Ansible fetches with
/// sftp, which copies the mode of the host's file.
fn mode_of_new_file(call: &Call<'_>, source: &PathInfo) -> Result<u32> {
    let connection = call.connection()?;
    let uses_sftp = connection.address().is_some() && !connection.settings().has_become();
    let entry = source.entry.as_ref().filter(|_| uses_sftp);
    Ok(entry.map_or(0o666, |entry| entry.mode() & 0o777 | 0o200))
}

/// Copies the host's file in chunks, so that memory use does not grow with its size.
pub(crate) async fn receive(call: &Call<'_>, path: &str, into: &mut std::fs::File) -> Result<()> {
    const CHUNK_SIZE: usize = 4 << 20;
    for number in 0_usize.. {
        let script = call.script(include_str!("fetch.sh"));
        let chunk = call
            .target()?
            .read_bytes(script.args([path, &CHUNK_SIZE.to_string(), &number.to_string()]))
            .await?;
        into.write_all(&chunk)?;
        if chunk.len() < CHUNK_SIZE {
            break;
        }
    }
    Ok(())
}
