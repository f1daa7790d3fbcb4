//! `stat`.

use anyhow::Result;
use muster_inventory::{Map, Value, map};

use super::path_info::{Entry, Kind, PathInfo};
use crate::arguments::{HostPath, arguments, choices};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const STAT: Spec = module!("stat", StatArgs, stat);

arguments! {
    struct StatArgs {
        #[aliases("dest", "name")]
        path: HostPath,
        follow: bool,
        get_checksum: bool = true,
        #[aliases("checksum", "checksum_algo")]
        checksum_algorithm: ChecksumAlgorithm = ChecksumAlgorithm::Sha1,
        #[aliases("mime", "mime_type", "mime-type")]
        get_mime: bool = true,
        #[aliases("attr", "attributes")]
        get_attributes: bool = true,
        #[since(V2_20)]
        get_selinux_context: bool,
    }
}

choices! {
    pub(super) enum ChecksumAlgorithm {
        Md5 = "md5",
        Sha1 = "sha1",
        Sha224 = "sha224",
        Sha256 = "sha256",
        Sha384 = "sha384",
        Sha512 = "sha512",
    }
}

const FLAGS: &str = "A:noatime a:append c:compressed C:nocow d:nodump D:dirsync e:extents \
    E:encrypted h:blocksize i:immutable I:indexed j:journalled N:inline s:zero S:synchronous \
    t:notail T:blockroot u:undelete X:compressedraw Z:compresseddirty";

async fn stat(call: &Call<'_>, args: &StatArgs) -> Result<Reply> {
    let path = args.path.as_str();
    let follow = args.follow;
    let sum = if args.get_checksum { args.checksum_algorithm.as_str() } else { "" };
    let script = call
        .file_script(include_str!("stat.sh"))
        .var("SUM", sum)
        .flag("FOLLOW", follow)
        .args([path])
        .flag("MIME", args.get_mime)
        .flag("FLAGS", args.get_attributes)
        .flag("CONTEXT", args.get_selinux_context);
    let found = call.probe(script).await?;
    let info = PathInfo::read(path, &found)?;
    let Some(entry) = info.stat(follow) else {
        return Ok(Reply::new(false).with("stat", map! { "exists" => false }));
    };
    let mut stat = map! {
        "exists" => true,
        "blocks" => entry.blocks,
        "block_size" => entry.block_size,
        "device_type" => entry.device_type,
    };
    stat.extend(description(call, entry));
    stat.extend(map! { "path" => path });
    stat.extend(
        ["readable", "writeable", "executable"].map(|name| (name.into(), found.has(name).into())),
    );
    stat.extend(found.words("sum").first().map(|sum| ("checksum".into(), sum.into())));
    if let Some(link) = info.link.as_ref().filter(|_| !follow) {
        stat.extend(map! { "lnk_source" => &link.real, "lnk_target" => &link.text });
    }
    if args.get_mime {
        let mime = found.text("mime");
        let (kind, charset) = mime.split_once("; charset=").unwrap_or(("unknown", "unknown"));
        stat.extend(map! { "mimetype" => kind, "charset" => charset });
    }
    if args.get_attributes {
        let listed = found.words("flags");
        let flags = listed.get(1).map(|flags| flags.replace('-', "")).unwrap_or_default();
        let named = flags.chars().filter_map(|flag| {
            FLAGS.split_whitespace().find_map(|pair| pair.strip_prefix(flag)?.strip_prefix(':'))
        });
        stat.extend(map! {
            "version" => listed.first(),
            "attributes" => named.collect::<Value>(),
            "attr_flags" => &flags,
        });
    }
    if args.get_selinux_context {
        // Without SELinux, the user, the role and the type are each null.
        let context = found.filled("context").map(|text| text.splitn(4, ':').collect::<Value>());
        stat.insert("selinux_context".into(), context.unwrap_or(vec![Value::Null; 3].into()));
    }
    Ok(Reply::new(false).with("stat", stat))
}

/// The values that the results of `stat` and `find` both have for an entry.
pub(super) fn description(call: &Call<'_>, entry: &Entry) -> Map {
    let mut fields = map! {
        "path" => &entry.path,
        "mode" => format!("{:04o}", entry.mode()),
        "uid" => entry.uid,
        "gid" => entry.gid,
        "size" => entry.size,
        "inode" => entry.inode,
        "dev" => entry.device,
        "nlink" => entry.links,
        "atime" => entry.accessed.seconds,
        "mtime" => entry.modified.seconds,
        "ctime" => entry.changed.seconds,
    };
    if call.release().reports_disk_usage() {
        let bytes = entry.blocks.saturating_mul(512);
        fields.extend(map! { "blocks" => entry.blocks, "disk_usage_bytes" => bytes });
    }
    let kinds = [
        Kind::Folder,
        Kind::Character,
        Kind::Block,
        Kind::File,
        Kind::Fifo,
        Kind::Link,
        Kind::Socket,
    ];
    fields.extend(
        "isdir ischr isblk isreg isfifo islnk issock"
            .split(' ')
            .zip(kinds)
            .map(|(name, kind)| (name.into(), entry.is(kind).into())),
    );
    let bits = "xoth woth roth xgrp wgrp rgrp xusr wusr rusr - isgid isuid"
        .split(' ')
        .enumerate()
        .filter(|(_, name)| *name != "-");
    fields.extend(bits.map(|(bit, name)| (name.into(), (entry.mode() >> bit & 1 == 1).into())));
    fields.extend(
        [("pw_name", &entry.owner), ("gr_name", &entry.group)]
            .into_iter()
            .filter_map(|(key, name)| Some((key.into(), name.as_ref()?.into()))),
    );
    fields
}
