//! `stat`.

use anyhow::Result;
use muster_inventory::{Map, Value, map};

use super::path_info::{Entry, Kind, PathInfo};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const STAT: Spec = module(
    "stat",
    "path|dest|name:path! follow:bool get_checksum:bool=yes \
     checksum_algorithm|checksum|checksum_algo:md5,sha1,sha224,sha256,sha384,sha512=sha1 \
     get_mime|mime|mime_type|mime-type:bool=yes get_attributes|attr|attributes:bool=yes",
    |call| Box::pin(stat(call)),
);

const FLAGS: &str = "A:noatime a:append c:compressed C:nocow d:nodump D:dirsync e:extents \
    E:encrypted h:blocksize i:immutable I:indexed j:journalled N:inline s:zero S:synchronous \
    t:notail T:blockroot u:undelete X:compressedraw Z:compresseddirty";

async fn stat(call: &Call<'_>) -> Result<Reply> {
    let path = call.text_or_empty("path");
    let follow = call.flag("follow");
    let sum = if call.flag("get_checksum") { call.text_or_empty("checksum_algorithm") } else { "" };
    let script = call
        .file_script(include_str!("stat.sh"))
        .var("SUM", sum)
        .flag("FOLLOW", follow)
        .args([path])
        .flag("MIME", call.flag("get_mime"))
        .flag("FLAGS", call.flag("get_attributes"));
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
    stat.extend(description(entry));
    stat.extend(map! { "path" => path });
    stat.extend(
        ["readable", "writeable", "executable"].map(|name| (name.into(), found.has(name).into())),
    );
    stat.extend(found.words("sum").first().map(|sum| ("checksum".into(), sum.into())));
    if let Some(link) = info.link.as_ref().filter(|_| !follow) {
        stat.extend(map! { "lnk_source" => &link.real, "lnk_target" => &link.text });
    }
    if call.flag("get_mime") {
        let mime = found.text("mime");
        let (kind, charset) = mime.split_once("; charset=").unwrap_or(("unknown", "unknown"));
        stat.extend(map! { "mimetype" => kind, "charset" => charset });
    }
    if call.flag("get_attributes") {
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
    Ok(Reply::new(false).with("stat", stat))
}

/// The values that the results of `stat` and `find` both have for an entry.
pub(super) fn description(entry: &Entry) -> Map {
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
