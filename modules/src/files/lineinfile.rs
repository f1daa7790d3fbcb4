//! `lineinfile`.

use anyhow::{Context, Result, ensure};
use muster_inventory::regex::{self, Regex};

use super::text::with_line_end;
use super::view::View;
use super::{AttributeArgs, FileWriter};
use crate::arguments::{HostPath, Presence, TextField, arguments, at_most_one_of, named};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const LINEINFILE: Spec = module!("lineinfile", LineinfileArgs, lineinfile);

arguments! {
    struct LineinfileArgs {
        #[aliases("dest", "destfile", "name")]
        path: HostPath,
        state: Presence = Presence::Present,
        #[aliases("regex")]
        regexp: Option<String>,
        search_string: Option<String>,
        #[aliases("value")]
        line: Option<String>,
        insertafter: Option<String>,
        insertbefore: Option<String>,
        backrefs: bool,
        create: bool,
        backup: bool,
        firstmatch: bool,
        validate: Option<String>,
        #[since(V2_20)]
        encoding: String = "utf-8",
        file_attributes: AttributeArgs,
    }
}

impl LineinfileArgs {
    fn writer(&self) -> Result<FileWriter> {
        FileWriter::from_args(&self.file_attributes, self.backup, self.validate.as_deref())
    }
}

/// What the task looks for, in the form that the [`View`] gives to text.
struct Search {
    pattern: Option<Regex>,
    string: Option<String>,
    line: String,
    stops_at_first: bool,
}

/// Where the line belongs.
enum Position {
    /// A line that `regexp` or `search_string` matches.
    Matched(usize),
    Equal(usize),
    /// The line that `insertafter` or `insertbefore` matches.
    Anchor(usize),
    NotFound,
}

async fn lineinfile(call: &Call<'_>, args: &LineinfileArgs) -> Result<Reply> {
    at_most_one_of!(args.insertbefore, args.insertafter)?;
    at_most_one_of!(args.regexp, args.search_string)?;
    ensure!(
        !args.backrefs || args.search_string.is_none(),
        "parameters are mutually exclusive: backrefs|search_string"
    );
    for argument in [named!(args.regexp), named!(args.search_string)] {
        if argument.text == Some("") {
            call.warn_in_result(format!("an empty {} matches every line", argument.name));
        }
    }
    let view = View::of_lines(call, &args.encoding)?;
    let search = Search {
        pattern: view.regex(named!(args.regexp))?,
        string: args.search_string.as_deref().map(|string| view.text(string)),
        line: view.text(args.line.or_empty()),
        stops_at_first: args.firstmatch,
    };
    let text = call.open(&args.path).await?;
    let old = view.read_with_plain_line_ends(&text)?;
    let mut lines: Vec<_> = old.split_inclusive('\n').map(String::from).collect();
    if !args.state.is_present() {
        ensure!(
            args.line.is_some() || args.search_string.is_some() || args.regexp.is_some(),
            "one of line, search_string, or regexp is required with state=absent"
        );
        if text.content.is_none() {
            return Ok(Reply::new(false).with("msg", "file not present"));
        }
        let mut kept = String::new();
        let mut found = 0;
        for line in &lines {
            match search.matches(line)?.unwrap_or_else(|| search.is_line(line)) {
                true => found += 1,
                false => kept += line,
            }
        }
        let message = format!("{found} line(s) removed");
        let new = view.content(&text, &old, &kept)?;
        let reply = text.finish_lines(call, &new, args.writer()?, &message).await?;
        return Ok(with_backup(reply).with("found", found));
    }
    ensure!(args.regexp.is_some() || !args.backrefs, "regexp is required with backrefs=true");
    ensure!(args.line.is_some(), "line is required with state=present");
    if !args.create {
        text.must_exist("Destination")?;
    }
    let message = put_line(args, &view, &search, &mut lines)?;
    if text.content.is_none() && lines.is_empty() {
        return Ok(with_backup(Reply::new(false).with("msg", "")));
    }
    let new = view.content(&text, &old, &lines.concat())?;
    Ok(with_backup(text.finish_lines(call, &new, args.writer()?, message).await?))
}

/// Renames the result's `backup_file` to `backup`, which is what `lineinfile` alone calls it.
fn with_backup(mut reply: Reply) -> Reply {
    let name = reply.values.shift_remove("backup_file");
    reply.with("backup", name.unwrap_or_else(|| "".into()))
}

impl Search {
    /// Whether `regexp` or `search_string` matches `line`. Returns `None` if the task has neither.
    fn matches(&self, line: &str) -> Result<Option<bool>> {
        let by_pattern = self.pattern.as_ref().map(|pattern| pattern.is_match(line)).transpose()?;
        Ok(by_pattern.or(self.string.as_ref().map(|string| line.contains(string))))
    }

    fn is_line(&self, line: &str) -> bool {
        line.trim_end_matches(['\r', '\n']) == self.line
    }

    fn position(&self, lines: &[String], anchor: Option<&Regex>) -> Result<Position> {
        let mut position = Position::NotFound;
        for (index, line) in lines.iter().enumerate() {
            if self.matches(line)? == Some(true) {
                position = Position::Matched(index);
                if self.stops_at_first {
                    break;
                }
            }
        }
        if matches!(position, Position::Matched(_)) {
            return Ok(position);
        }
        for (index, line) in lines.iter().enumerate() {
            if self.is_line(line) {
                position = Position::Equal(index);
            } else if anchor.map(|anchor| anchor.is_match(line)).transpose()? == Some(true) {
                if !matches!(position, Position::Equal(_)) {
                    position = Position::Anchor(index);
                }
                // With `firstmatch`, Ansible also stops looking for the line itself here.
                if self.stops_at_first {
                    break;
                }
            }
        }
        Ok(position)
    }

    /// The task's line, with its backreferences filled in from the groups that the pattern matches
    /// in `old`.
    fn expand_backrefs(&self, old: &str) -> Result<String> {
        let pattern = self.pattern.as_ref().context("backrefs needs a regexp")?;
        let found = pattern.captures(old)?.context("the line no longer matches")?;
        let mut new = String::new();
        regex::expand(pattern, &self.line, &found, &mut new)?;
        Ok(new)
    }
}

fn put_line(
    args: &LineinfileArgs,
    view: &View<'_>,
    search: &Search,
    lines: &mut Vec<String>,
) -> Result<&'static str> {
    let after = args.insertafter.non_empty();
    let before = args.insertbefore.non_empty();
    let anchor = match (after, before) {
        (Some("BOF" | "EOF"), _) | (_, Some("BOF")) | (None, None) => None,
        (Some(_), _) => view.regex(named!(args.insertafter))?,
        (None, Some(_)) => view.regex(named!(args.insertbefore))?,
    };
    let position = search.position(lines, anchor.as_ref())?;
    let at = match position {
        Position::Matched(index) | Position::Equal(index) => {
            let old = &mut lines[index];
            let has_groups = args.backrefs && matches!(position, Position::Matched(_));
            let new = if has_groups { search.expand_backrefs(old)? } else { search.line.clone() };
            *old = if new.ends_with('\n') { new } else { new + "\n" };
            return Ok("line replaced");
        }
        _ if args.backrefs => return Ok(""),
        Position::Anchor(index) if after.is_some() => {
            if lines.get(index + 1).is_some_and(|next| search.is_line(next)) {
                return Ok("");
            }
            ensure!(
                lines[index].ends_with('\n'),
                "insertafter matches the last line of {}, which has no line end, and Ansible \
                 would join the new line to it; end that line, or use insertafter: EOF",
                args.path
            );
            index + 1
        }
        Position::Anchor(index) => index,
        Position::NotFound if after.or(before) == Some("BOF") => 0,
        Position::NotFound => {
            if let Some(last) = lines.last_mut() {
                *last = with_line_end(last);
            }
            lines.len()
        }
    };
    lines.insert(at, format!("{}\n", search.line));
    Ok("line added")
}
