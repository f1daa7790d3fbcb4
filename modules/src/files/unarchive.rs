//! `unarchive`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map, text_from};
use muster_tasks::Supervision;

use super::copy::local_content;
use super::path_info::{Extra, PathInfo, join};
use super::{AttributeArgs, Attributes, FileWriter};
use crate::arguments::{HostPath, Items, TextField, arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::network::{HttpOptions, download};
use crate::program::command_line;
use crate::{Call, Reply};

pub const UNARCHIVE: Spec = module!("unarchive", UnarchiveArgs, unarchive).without_check_mode();

arguments! {
    struct UnarchiveArgs {
        src: String,
        dest: HostPath,
        remote_src: Option<bool>,
        copy: Option<bool>,
        creates: Option<HostPath>,
        list_files: bool,
        keep_newer: bool,
        exclude: Items,
        include: Items,
        extra_opts: Vec<String>,
        validate_certs: bool = true,
        #[expect(dead_code, reason = "the host's tar or unzip does the reading")]
        io_buffer_size: Option<i64>,
        decrypt: bool = true,
        file_attributes: AttributeArgs,
    }
}

async fn unarchive(call: &Call<'_>, args: &UnarchiveArgs) -> Result<Reply> {
    at_most_one_of!(args.copy, args.remote_src)?;
    ensure!(
        args.include.is_empty() || args.exclude.is_empty(),
        "parameters are mutually exclusive: include|exclude"
    );
    if let Some(creates) = args.creates.non_empty()
        && call.inspect(creates, Extra::Nothing).await?.entry.is_some()
    {
        return Ok(Reply::skipped(format!("skipped, since {creates} exists")));
    }
    let src = args.src.as_str();
    let dest = call.inspect(&args.dest, Extra::Nothing).await?;
    ensure!(dest.is_folder(), "dest '{}' must be an existing dir", dest.path);
    let is_remote = args.remote_src == Some(true) || args.copy == Some(false);
    if is_remote && !src.contains("://") {
        return unpack(call, args, &call.host_path(src).await?, &dest).await;
    }
    call.with_temporary_folder(async |folder| {
        let archive = join(folder, "archive");
        if is_remote {
            let options = HttpOptions::with_validate_certs(Some(args.validate_certs));
            download(call, options, src, &archive).await?;
        } else {
            let content = local_content(call, &call.vars().find_file("files", src)?, args.decrypt)?;
            let info = call.inspect(&archive, Extra::Nothing).await?;
            FileWriter::default().put(call, &info, false, &content).await?;
        }
        unpack(call, args, &archive, &dest).await
    })
    .await
}

async fn unpack(
    call: &Call<'_>,
    args: &UnarchiveArgs,
    archive: &str,
    dest: &PathInfo,
) -> Result<Reply> {
    let src = args.src.as_str();
    let attributes = Attributes::from_args(&args.file_attributes)?.with_numeric_ids(call).await?;
    const START: &str = r#"[ -r "$1" ] || exit 0; field start; head -c 3 "$1"; field user; id -u"#;
    let found = call.probe(call.script(START).args([archive])).await?;
    let start = found
        .bytes("start")
        .with_context(|| format!("Source '{src}' does not exist or cannot be read"))?;
    ensure!(!start.is_empty(), "Invalid archive '{src}', the file is 0 bytes");
    let is_zip = start.starts_with(b"PK\x03") || start.starts_with(b"PK\x05");
    // BusyBox's tar does not detect the compression, so it is given the option for it.
    let compressions: [(&[u8], _); 3] = [(b"\x1f\x8b", "-z"), (b"BZh", "-j"), (b"\xfd7z", "-J")];
    let compression =
        compressions.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, option)| option);
    let extra = &args.extra_opts;
    let exclude = &args.exclude[..];
    let include = &args.include[..];
    let option_count = extra.len();
    let options = match is_zip {
        true => {
            command_line![].args(extra).args(include).flag("-x", !exclude.is_empty()).args(exclude)
        }
        false => command_line![]
            .args(compression)
            .args(extra)
            .args(
                exclude
                    .iter()
                    .map(|pattern| format!("--exclude={}", pattern.trim_end_matches('/'))),
            )
            .args(include),
    };
    let is_root = found.text("user") == "0";
    let differences = [
        (true, "No such file|Symlink differs|Mod time differs|Size differs|Contents differ"),
        (is_root && attributes.owner.is_none(), "Uid differs"),
        (is_root && attributes.group.is_none(), "Gid differs"),
        (attributes.mode.is_none(), "Mode differs"),
    ];
    let differences: Vec<_> =
        differences.iter().filter(|(applies, _)| *applies).map(|(_, message)| *message).collect();
    // The `stat` format codes that are compared on a host without GNU tar.
    let stat_codes = [
        (true, "%Y"),
        (attributes.mode.is_none(), "%a"),
        (attributes.owner.is_none(), "%u"),
        (attributes.group.is_none(), "%g"),
    ];
    let stat_codes: Vec<_> =
        stat_codes.iter().filter(|(applies, _)| *applies).map(|(_, code)| *code).collect();
    let script = call
        .script(include_str!("unarchive.sh"))
        .var("ARCHIVE", archive)
        .var("DEST", &dest.path)
        .var("KIND", if is_zip { "zip" } else { "tar" })
        .var("OPTION_COUNT", option_count)
        .var("OWNER", attributes.owner.as_deref().unwrap_or_default())
        .var("GROUP", attributes.group.as_deref().unwrap_or_default())
        .var("STAT_FORMAT", stat_codes.join(" "))
        .var("DIFFERENCES", differences.join("|"))
        .flag("KEEP_NEWER", args.keep_newer);
    let unpacked =
        call.apply_command(Call::command(script.args(&options.words), Supervision::Watched)).await;
    let unpacked = unpacked.with_context(|| format!("failed to unpack {src} to {}", dest.path))?;
    let files: Vec<_> = unpacked
        .text("files")
        .lines()
        .map(|name| name.trim_start_matches('/').to_owned())
        .collect();
    // An archive need not list its top folder.
    let with_folders = files.iter().filter(|name| !name.split('/').any(|part| part == ".."));
    let with_folders = with_folders.flat_map(|name| {
        name.match_indices('/')
            .take(1)
            .map(|(end, _)| &name[..end])
            .chain([name.trim_end_matches('/')])
    });
    let paths: std::collections::BTreeSet<_> =
        with_folders.map(|name| join(&dest.path, name)).collect();
    let paths = Vec::from_iter(paths);
    let entries = if attributes.is_empty() { Vec::new() } else { call.entries(&paths).await? };
    // `extra_opts` may put a file elsewhere, where it would miss its attributes.
    if !attributes.is_empty() && entries.len() < paths.len() {
        let message = "cannot set attributes: some files are not where the archive lists them";
        return Ok(Reply::failed(message).with("changed", unpacked.has("changed")));
    }
    let attributes_changed = attributes.apply_to_entries(call, &entries, dest.umask).await?;
    let handler = match compression {
        _ if is_zip => "ZipArchive",
        Some(&"-z") => "TgzArchive",
        _ => "TarArchive",
    };
    let mut reply =
        Reply::new(unpacked.has("changed") || attributes_changed).with_all(dest.summary());
    if unpacked.has("changed") {
        let stream = |name| text_from(unpacked.bytes(name).unwrap_or_default());
        reply.set(
            "extract_results",
            map! { "rc" => 0, "out" => stream("out"), "err" => stream("err") },
        );
    }
    let reply = reply.with_all(map! { "src" => src, "dest" => &dest.path, "handler" => handler });
    Ok(if args.list_files { reply.with("files", Value::from_iter(files)) } else { reply })
}
