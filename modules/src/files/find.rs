//! `find`.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Flags, Regex};
use muster_inventory::{Encoding, Map, Value, map};

use super::mode::Mode;
use super::path_info::{Entry, Extra, Kind, base_name, join};
use super::stat::{ChecksumAlgorithm, description};
use crate::arguments::{HostPath, Items, NamedText, TextField, arguments, choices, named};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const FIND: Spec = module!("find", FindArgs, find);

arguments! {
    struct FindArgs {
        #[aliases("name", "path")]
        paths: Vec<HostPath>,
        #[aliases("pattern")]
        patterns: Items,
        #[aliases("exclude")]
        excludes: Items,
        contains: Option<String>,
        read_whole_file: bool,
        file_type: FileType = FileType::File,
        age: Option<String>,
        age_stamp: AgeStamp = AgeStamp::Mtime,
        size: Option<String>,
        recurse: bool,
        hidden: bool,
        follow: bool,
        get_checksum: bool,
        #[aliases("checksum", "checksum_algo")]
        #[since(V2_19)]
        checksum_algorithm: ChecksumAlgorithm = ChecksumAlgorithm::Sha1,
        use_regex: bool,
        depth: Option<i64>,
        mode: Option<Value>,
        exact_mode: bool = true,
        limit: Option<i64>,
        encoding: Option<String>,
    }
}

choices! {
    enum FileType {
        Any = "any",
        Directory = "directory",
        File = "file",
        Link = "link",
    }
}

choices! {
    enum AgeStamp {
        Atime = "atime",
        Ctime = "ctime",
        Mtime = "mtime",
    }
}

struct Criteria {
    names: Vec<Regex>,
    excluded: Vec<Regex>,
    age: Option<f64>,
    size: Option<f64>,
    mode: Option<u32>,
}

#[derive(Default)]
struct Findings {
    matched: Vec<Entry>,
    examined: i64,
    /// Why each path was skipped.
    skipped: Map,
    has_warned: bool,
}

async fn find(call: &Call<'_>, args: &FindArgs) -> Result<Reply> {
    let criteria = Criteria::from_args(args)?;
    let limit = args.limit.map(|limit| usize::try_from(limit).ok().filter(|limit| *limit > 0));
    let limit = limit.map(|limit| limit.context("limit must be above 0")).transpose()?;
    let mut findings = Findings::default();
    for root in &args.paths {
        findings.search(call, args, &criteria, root).await?;
    }
    let Findings { mut matched, examined, skipped, has_warned } = findings;
    matched.truncate(limit.unwrap_or(usize::MAX));
    let paths: Vec<_> =
        matched.iter().filter(|_| args.get_checksum).map(|entry| entry.path.clone()).collect();
    let mut sums = call.checksums(args.checksum_algorithm.as_str(), &paths).await?.into_iter();
    let describe = |entry: &Entry| {
        let mut fields = map! { "pw_name" => "", "gr_name" => "" };
        fields.extend(description(call, entry));
        fields.extend(
            sums.next().filter(|_| entry.is(Kind::File)).map(|sum| ("checksum".into(), sum.into())),
        );
        fields
    };
    let message = if has_warned {
        "Not all paths examined, check warnings for details"
    } else if limit == Some(matched.len()) {
        "Limit of matches reached"
    } else {
        "All paths examined"
    };
    let files: Value = matched.iter().map(describe).collect();
    Ok(Reply::new(false).with_all(map! {
        "files" => files,
        "msg" => message,
        "matched" => matched.len(),
        "examined" => examined,
        "skipped_paths" => skipped,
    }))
}

impl Findings {
    async fn search(
        &mut self,
        call: &Call<'_>,
        args: &FindArgs,
        criteria: &Criteria,
        root: &str,
    ) -> Result<()> {
        let start = join(root, "");
        let depth = depth_below(args, &start);
        // Ansible's `examined` count includes one level below the depth limit.
        let counted = if args.recurse { depth + 1 } else { 1 };
        let script = call
            .script(include_str!("find.sh"))
            .flag("FOLLOW", args.follow)
            .var("COUNTED", counted)
            .var("ENTERED", counted - 1);
        let found = call.probe(script.args([&start])).await?;
        let Some(now) = found.number::<f64>("now").filter(|_| !root.is_empty()) else {
            self.skip(call, root, &format!("'{root}' is not a directory"));
            return Ok(());
        };
        self.examined = found.number::<i64>("count").unwrap_or(0).saturating_add(self.examined);
        for path in found.text("unreadable").lines() {
            let path = if path == start { root } else { path };
            self.skipped
                .insert(path.into(), format!("[Errno 13] Permission denied: '{path}'").into());
        }
        for mut entry in candidates(call, args, &start, depth).await? {
            if !criteria.matches(args, &entry, now)? {
                continue;
            }
            match search_content(call, args, &entry).await? {
                ContentSearch::Match => {
                    entry.path = normalize(&entry.path);
                    self.matched.push(entry);
                }
                ContentSearch::NoMatch => {}
                ContentSearch::NotText => {
                    self.skip(call, root, &undecodable(call, args, &entry.path));
                    break;
                }
            }
        }
        Ok(())
    }

    fn skip(&mut self, call: &Call<'_>, root: &str, reason: &str) {
        call.warn_in_result(format!("Skipped '{root}' path due to this access issue: {reason}"));
        self.skipped.insert(root.into(), reason.into());
        self.has_warned = true;
    }
}

/// The entry of `skipped_paths` for a file that is not in the task's encoding.
fn undecodable(call: &Call<'_>, args: &FindArgs, path: &str) -> String {
    let encoding = args.encoding.non_empty().unwrap_or("utf-8");
    if call.release().find_quotes_undecodable_file() {
        format!("Failed to decode the file '{path}' with encoding: {encoding}")
    } else {
        format!(
            "Failed to read the file {path} due to an encoding error. current encoding: {encoding}"
        )
    }
}

/// How many levels of the folder `start` are searched.
fn depth_below(args: &FindArgs, start: &str) -> i64 {
    const MAX_DEPTH: i64 = 1000;
    let max_depth = if args.recurse { MAX_DEPTH } else { 1 };
    let Some(depth) = args.depth.filter(|depth| *depth != 0) else { return max_depth };
    // Ansible measures depth by counting slashes. It counts them in the folder's path as it was
    // written, but in each file's normalized path.
    let slashes = |path: &str| i64::try_from(path.matches('/').count()).unwrap_or(0);
    let extra_slashes = slashes(start) - slashes(&normalize(&format!("{start}file")));
    depth.saturating_add(extra_slashes).clamp(0, max_depth)
}

/// Python's `normpath`.
fn normalize(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." && (is_absolute || parts.last().is_some_and(|last| *last != "..")) {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("{}{}", if is_absolute { "/" } else { "" }, parts.join("/"))
}

/// Lists the entries below `start` in the order of Python's `os.walk`: a folder's files, then its
/// subfolders, and then their contents.
async fn candidates(
    call: &Call<'_>,
    args: &FindArgs,
    start: &str,
    depth: i64,
) -> Result<Vec<Entry>> {
    let depth = depth.to_string();
    let mut arguments = vec![start, "-mindepth", "1", "-maxdepth", &depth];
    // `find` on the host filters by name, so that a large tree is not sent whole. That is done only
    // for simple patterns: to `find`, `?` would match one byte.
    let patterns = &args.patterns;
    let is_plain = |pattern: &String| !pattern.contains(['\\', '[', '?']);
    if !args.use_regex && !patterns.is_empty() && patterns.iter().all(is_plain) {
        for (index, pattern) in patterns.iter().enumerate() {
            arguments.extend([if index == 0 { "(" } else { "-o" }, "-name", pattern]);
        }
        arguments.push(")");
    }
    // A link is followed into a folder, and still counts as a link.
    arguments.splice(..0, args.follow.then_some("-L"));
    let mut ranks = HashMap::new();
    let mut ranked = Vec::new();
    for entry in call.walk(&arguments, false).await? {
        let mut folders = Vec::new();
        for (end, _) in entry.path.match_indices('/') {
            let next = ranks.len();
            folders.push(*ranks.entry(entry.path[..end].to_owned()).or_insert(next));
        }
        ranked.push(((folders, entry.is(Kind::Folder)), entry));
    }
    ranked.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(ranked.into_iter().map(|(_, entry)| entry).collect())
}

impl Criteria {
    fn from_args(args: &FindArgs) -> Result<Self> {
        let compile = |pattern: &String| {
            if args.use_regex {
                regex::compile(pattern, Flags::default())
            } else {
                regex::wildcard(pattern)
            }
        };
        let all = |patterns: &[String]| patterns.iter().map(compile).collect::<Result<Vec<_>>>();
        let amount = |argument: NamedText<'_>, units: &[(char, f64)]| {
            let name = argument.name;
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
            argument.text.map(read).transpose()
        };
        let mode = args.mode.as_ref().filter(|mode| mode.is_true());
        ensure!(
            mode.is_none_or(|mode| mode.as_str().is_some()),
            "mode must be text; put it in quotes"
        );
        Ok(Self {
            names: all(&args.patterns)?,
            excluded: all(&args.excludes)?,
            age: amount(
                named!(args.age),
                &[('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0), ('w', 604_800.0)],
            )?,
            size: amount(
                named!(args.size),
                &[
                    ('b', 1.0),
                    ('k', 1024.0),
                    ('m', 1024_f64.powi(2)),
                    ('g', 1024_f64.powi(3)),
                    ('t', 1024_f64.powi(4)),
                ],
            )?,
            mode: mode.map(Mode::read).transpose()?.map(|mode| mode.applied_to(0, false, 0)),
        })
    }

    fn matches(&self, args: &FindArgs, entry: &Entry, now: f64) -> Result<bool> {
        let name = base_name(&entry.path);
        let any = |patterns: &[Regex]| {
            patterns.iter().try_fold(false, |any, pattern| {
                anyhow::Ok(any || regex::matches_start(pattern, name)?)
            })
        };
        let within = |bound: Option<f64>, amount: f64| {
            bound.is_none_or(|bound| if bound < 0.0 { amount <= -bound } else { amount >= bound })
        };
        let stamp = match args.age_stamp {
            AgeStamp::Atime => &entry.accessed,
            AgeStamp::Ctime => &entry.changed,
            AgeStamp::Mtime => &entry.modified,
        };
        let is_kind = match args.file_type {
            FileType::File => entry.is(Kind::File),
            FileType::Directory => entry.is(Kind::Folder),
            FileType::Link => entry.is(Kind::Link),
            FileType::Any => true,
        };
        let has_mode = self.mode.is_none_or(|mode| {
            if args.exact_mode { mode == entry.mode() } else { mode & entry.mode() != 0 }
        });
        Ok(is_kind
            && (args.hidden || !name.starts_with('.'))
            && (self.names.is_empty() || any(&self.names)?)
            && !any(&self.excluded)?
            && within(self.age, now - stamp.seconds.floor())
            && (!entry.is(Kind::File) || within(self.size, entry.size as f64))
            && has_mode)
    }
}

enum ContentSearch {
    Match,
    NoMatch,
    /// The file cannot be decoded. Ansible then skips the rest of that search path.
    NotText,
}

async fn search_content(call: &Call<'_>, args: &FindArgs, entry: &Entry) -> Result<ContentSearch> {
    let Some(pattern) = named!(args.contains).regex()?.filter(|_| args.file_type == FileType::File)
    else {
        return Ok(ContentSearch::Match);
    };
    let bytes = call.inspect(&entry.path, Extra::Content).await?.content.unwrap_or_default();
    let encoding = Encoding::named(args.encoding.or_empty())?;
    let Ok(text) = encoding.decode_strictly(&bytes) else {
        return Ok(ContentSearch::NotText);
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_match = if args.read_whole_file {
        pattern.is_match(&text)?
    } else {
        let mut lines = text.split_inclusive('\n');
        lines
            .try_fold(false, |any, line| anyhow::Ok(any || regex::matches_start(&pattern, line)?))?
    };
    Ok(if is_match { ContentSearch::Match } else { ContentSearch::NoMatch })
}
