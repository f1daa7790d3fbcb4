//! `find`.

use anyhow::{Context, Result};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{Map, Value, map, text_from};

use super::look::{Also, Entry, Kind, base_name, join};
use super::mode::Mode;
use super::stat::description;
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const FIND: Spec = module(
    "find",
    "paths|name|path:paths! patterns|pattern:list excludes|exclude:list contains read_whole_file:bool \
     file_type:any,directory,file,link=file age age_stamp:atime,ctime,mtime=mtime size recurse:bool hidden:bool follow:bool \
     get_checksum:bool use_regex:bool depth:int mode:raw exact_mode:bool=yes limit:int",
    |call| Box::pin(find(call)),
)
.lacking("encoding");

struct Wanted {
    names: Vec<Regex>,
    excluded: Vec<Regex>,
    age: Option<f64>,
    size: Option<f64>,
    mode: Option<u32>,
}

async fn find(call: &Call<'_>) -> Result<Reply> {
    let wanted = Wanted::of(call)?;
    let (mut matched, mut examined, mut skipped) = (Vec::new(), 0, Map::new());
    let depth = if call.flag("recurse") {
        call.number("depth").filter(|depth| *depth > 0)
    } else {
        Some(1)
    };
    let depth = depth.unwrap_or(1000).to_string();
    for root in call.list("paths") {
        const COUNT: &str = r#"[ -d "$1" ] || exit 0; field now; date +%s; field count; find $FOLLOW "$@" -print0 | tr -cd '\0' | wc -c"#;
        let (start, follow) = (join(&root, ""), call.flag("follow"));
        let mut arguments = vec![start.as_str(), "-mindepth", "1", "-maxdepth", &depth];
        let found = call
            .probe(
                call.script(COUNT).var("FOLLOW", if follow { "-L" } else { "" }).args(&arguments),
            )
            .await?;
        let Some(now) = found.number::<f64>("now").filter(|_| !root.is_empty()) else {
            call.warn(format!(
                "Skipped '{root}' path due to this access issue: '{root}' is not a directory"
            ));
            skipped.insert(root.as_str().into(), format!("'{root}' is not a directory").into());
            continue;
        };
        examined = found.number::<i64>("count").unwrap_or(0).saturating_add(examined);
        // The host picks by name, so that a large tree is not sent whole.
        let patterns = call.list("patterns");
        if !call.flag("use_regex")
            && !patterns.is_empty()
            && !patterns.iter().any(|pattern| pattern.contains(['\\', '[']))
        {
            arguments.extend(patterns.iter().enumerate().flat_map(|(index, pattern)| {
                [if index == 0 { "(" } else { "-o" }, "-name", pattern]
            }));
            arguments.push(")");
        }
        // A link is followed into a folder, and still counts as a link.
        arguments.splice(..0, follow.then_some("-L"));
        for entry in call.walk(&arguments, false).await? {
            if wanted.fits(call, &entry, now)? && has_content(call, &entry).await? {
                matched.push(entry);
            }
        }
    }
    let limit = call
        .number("limit")
        .map(|limit| {
            usize::try_from(limit).ok().filter(|limit| *limit > 0).context("limit must be above 0")
        })
        .transpose()?;
    matched.truncate(limit.unwrap_or(usize::MAX));
    let paths: Vec<_> = matched
        .iter()
        .filter(|_| call.flag("get_checksum"))
        .map(|entry| entry.path.clone())
        .collect();
    let mut sums = call.checksums(&paths).await?.into_iter();
    let describe = |entry: &Entry| {
        let mut all = map! { "pw_name" => "", "gr_name" => "" };
        all.extend(description(entry));
        all.extend(
            sums.next().filter(|_| entry.is(Kind::File)).map(|sum| ("checksum".into(), sum.into())),
        );
        all
    };
    let message = match () {
        () if limit == Some(matched.len()) => "Limit of matches reached",
        () if skipped.is_empty() => "All paths examined",
        () => "Not all paths examined, check warnings for details",
    };
    let files: Value = matched.iter().map(describe).collect();
    Ok(Reply::new(false).with_all(map! { "files" => files, "msg" => message, "matched" => matched.len(), "examined" => examined, "skipped_paths" => skipped }))
}

impl Wanted {
    fn of(call: &Call<'_>) -> Result<Self> {
        let compile = |pattern: &String| {
            if call.flag("use_regex") {
                regex::compile(pattern, Flags::default())
            } else {
                regex::wildcard(pattern)
            }
        };
        let all = |name| call.list(name).iter().map(compile).collect::<Result<Vec<_>>>();
        let amount = |name: &str, units: &[(char, f64)]| {
            let read = |text: &str| {
                let text = text.to_lowercase();
                let (digits, scale) = units
                    .iter()
                    .find_map(|(unit, scale)| Some((text.strip_suffix(*unit)?, *scale)))
                    .unwrap_or((&text, 1.0));
                digits
                    .parse::<i64>()
                    .map(|number| number as f64 * scale)
                    .with_context(|| format!("failed to process {name}: {text}"))
            };
            call.text(name).map(read).transpose()
        };
        Ok(Self {
            names: all("patterns")?,
            excluded: all("excludes")?,
            age: amount(
                "age",
                &[('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0), ('w', 604_800.0)],
            )?,
            size: amount(
                "size",
                &[
                    ('b', 1.0),
                    ('k', 1024.0),
                    ('m', 1024_f64.powi(2)),
                    ('g', 1024_f64.powi(3)),
                    ('t', 1024_f64.powi(4)),
                ],
            )?,
            mode: call
                .value("mode")
                .map(Mode::read)
                .transpose()?
                .map(|mode| mode.applied_to(0, false, 0)),
        })
    }

    fn fits(&self, call: &Call<'_>, entry: &Entry, now: f64) -> Result<bool> {
        let name = base_name(&entry.path);
        let any = |patterns: &[Regex]| {
            patterns.iter().try_fold(false, |any, pattern| {
                anyhow::Ok(any || regex::matches_start(pattern, name)?)
            })
        };
        let within = |bound: Option<f64>, amount: f64| {
            bound.is_none_or(|bound| if bound < 0.0 { amount <= -bound } else { amount >= bound })
        };
        let stamp = match call.word("age_stamp") {
            "atime" => &entry.accessed,
            "ctime" => &entry.changed,
            _ => &entry.modified,
        };
        let is_kind = match call.word("file_type") {
            "file" => entry.is(Kind::File),
            "directory" => entry.is(Kind::Folder),
            "link" => entry.is(Kind::Link),
            _ => true,
        };
        Ok(is_kind
            && (call.flag("hidden") || !name.starts_with('.'))
            && (self.names.is_empty() || any(&self.names)?)
            && !any(&self.excluded)?
            && within(self.age, now - stamp.seconds.floor())
            && (!entry.is(Kind::File) || within(self.size, entry.size as f64))
            && self.mode.is_none_or(|mode| {
                if call.flag("exact_mode") {
                    mode == entry.mode()
                } else {
                    mode & entry.mode() != 0
                }
            }))
    }
}

async fn has_content(call: &Call<'_>, entry: &Entry) -> Result<bool> {
    let Some(pattern) = call.regex("contains")?.filter(|_| call.word("file_type") == "file") else {
        return Ok(true);
    };
    let text = text_from(&call.look(&entry.path, Also::Content).await?.content.unwrap_or_default());
    if call.flag("read_whole_file") {
        return Ok(pattern.is_match(&text)?);
    }
    text.split_inclusive('\n')
        .try_fold(false, |any, line| Ok(any || regex::matches_start(&pattern, line)?))
}
