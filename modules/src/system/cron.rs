//! `cron`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of};

use crate::arguments::Arguments;
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, base_name, ended, join};
use crate::foresight::foresee;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const CRON: Spec = module(
    "cron",
    "name! job|value state:absent,present=present user cron_file:path backup:bool minute=* hour=* day|dom=* month=* \
     weekday|dow=* special_time:annually,daily,hourly,monthly,reboot,weekly,yearly disabled:bool env:bool insertafter \
     insertbefore",
    |call| Box::pin(cron(call)),
);

const MARK: &str = "#Ansible: ";
const TIMES: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];

async fn cron(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["insertafter", "insertbefore"])?;
    call.single_lines(&[&["name", "job", "user"][..], &TIMES].concat())?;
    ensure!(
        call.has("job") || !call.is_wanted(),
        "You must specify 'job' to install a new cron job or variable"
    );
    ensure!(
        call.flag("env")
            || !call.is_wanted()
            || call.filled("insertafter").or(call.filled("insertbefore")).is_none(),
        "Insertafter and insertbefore parameters are valid only with env=yes"
    );
    ensure!(
        !call.has("special_time") || TIMES.iter().all(|name| call.word(name) == "*"),
        "You must specify time and date fields or special time."
    );
    let _turn = call.take_turn("cron").await?;
    let file = match call.filled("cron_file") {
        Some(name) => Some(open(call, name).await?),
        None => None,
    };
    let old = match &file {
        Some(file) => file.or_empty().to_owned(),
        None => table(call).await?,
    };
    let mut lines: Vec<String> = old.lines().map(String::from).collect();
    if call.flag("env") {
        set_variable(call, &mut lines)?
    } else {
        set_job(call, &mut lines)
    }
    let mut reply = Reply::new(!old.lines().eq(&lines) || !old.is_empty() && !old.ends_with('\n'));
    let new = ended(lines.join("\n").trim_end_matches(['\r', '\n']));
    if reply.is("changed") {
        if call.flag("backup") {
            let save = call.script(
                r#"path=$(mktemp "${TMPDIR:-/tmp}/crontabXXXXXX") && cat >"$path" || exit; field path; echo "$path""#,
            );
            reply.set(
                "backup_file",
                call.apply_command(
                    Call::command(save, muster_tasks::Care::Watched).stdin(bytes_of(&old)),
                )
                .await?
                .filled("path"),
            );
        }
        match &file {
            Some(file) if new.trim().is_empty() && !call.flag("env") => {
                file.remove(call).await.map(drop)?;
            }
            Some(file) if file.content.is_none() => file
                .save(call, &new, &Attributes::default().with_mode(0o644).into())
                .await
                .map(drop)?,
            Some(file) => file.save(call, &new, &Attributes::default().into()).await.map(drop)?,
            None => call
                .change(&crontab(call).await?.word("-").input(bytes_of(&new)))
                .await
                .map(drop)?,
        }
        reply.add_diff(file.as_ref().map_or("crontab", |file| &file.look.path), Some(&old), &new);
    }
    let variables = lines
        .iter()
        .filter_map(|line| line.split_once('='))
        .map(|(name, _)| name)
        .filter(|name| !name.is_empty() && !name.contains([' ', '\t']));
    reply.values.extend(call.filled("cron_file").map(|name| ("cron_file".into(), name.into())));
    Ok(reply
        .with("jobs", lines.iter().filter_map(|line| line.strip_prefix(MARK)).collect::<Value>())
        .with("envs", variables.collect::<Value>()))
}

async fn open(call: &Call<'_>, name: &str) -> Result<crate::files::Text> {
    ensure!(name != "/etc/crontab", "Will not manage /etc/crontab via cron_file");
    ensure!(
        call.filled("user").is_some() || call.flag("env") || !call.is_wanted(),
        "To use cron_file=... parameter you must specify user=... as well"
    );
    if !base_name(name).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        call.warn(format!(
            "cron may ignore {name}, whose name has more than letters, digits, _ and -"
        ));
    }
    call.open(&join("/etc/cron.d", name)).await
}

/// Only root may give `-u`, even for oneself.
async fn crontab(call: &Call<'_>) -> Result<Words> {
    let own = call.read(&words!["id", "-un"]).await?;
    Ok(words!["crontab"].option("-u", call.filled("user").filter(|user| *user != own.trim())))
}

async fn table(call: &Call<'_>) -> Result<String> {
    let guess = words!["crontab"]
        .option("-u", call.filled("user").filter(|user| *user != "root"))
        .word("-l");
    foresee!(call, crontab(call), call.ask(&guess));
    let list = crontab(call).await?.word("-l");
    let ran = call.ask(&list).await?;
    // Any other failure, taken for an empty table, would lose the table.
    if !ran.is_ok() && says_there_is_no_table(&ran.stderr) {
        return Ok(String::new());
    }
    // Some crontabs print the header that they add to each table they are given.
    let is_header = |line: &str| {
        line.starts_with("# DO NOT EDIT THIS FILE - edit the master and reinstall.")
            || line.starts_with("# (")
                && ["installed on", "version"].iter().any(|it| line.contains(it))
    };
    let listed = ran.checked(&list)?.stdout;
    let lines = listed.split_inclusive('\n').enumerate();
    Ok(lines.filter(|(index, line)| *index > 2 || !is_header(line)).map(|(_, line)| line).collect())
}

/// A user who does not exist has none: one who has been removed, or whom check mode has not created.
fn says_there_is_no_table(error: &str) -> bool {
    let phrases = ["no crontab", "No such file", "' unknown", "unknown user"];
    phrases.iter().any(|phrase| error.contains(phrase))
}

fn set_job(call: &Arguments, lines: &mut Vec<String>) {
    let mark = format!("{MARK}{}", call.word("name").trim_end_matches('\n'));
    let when = call
        .text("special_time")
        .map_or_else(|| TIMES.map(|name| call.word(name)).join(" "), |name| format!("@{name}"));
    let user = match call.filled("cron_file") {
        Some(_) => format!("{} ", call.word("user")),
        None => String::new(),
    };
    let job = format!(
        "{}{when} {user}{}",
        if call.flag("disabled") { "#" } else { "" },
        call.word("job").trim_matches(['\r', '\n'])
    );
    let entry = [mark, job];
    let [mark, job] = &entry;
    let Some(first) = lines.iter().position(|line| line == mark) else {
        if call.is_wanted() {
            // The same job without a name is taken over, not repeated.
            let above = |index: usize| lines.get(index.checked_sub(1)?);
            let unnamed = lines.iter().enumerate().position(|(index, line)| {
                line == job && above(index).is_none_or(|above| !above.starts_with(MARK))
            });
            lines.splice(unnamed.map_or(lines.len()..lines.len(), |at| at..at + 1), entry);
        }
        return;
    };
    if call.is_wanted() && lines.get(first + 1) == Some(job) {
        return;
    }
    // A table can have several jobs of one name, and all of them are replaced.
    let mut old = std::mem::take(lines).into_iter();
    while let Some(line) = old.next() {
        if line != *mark {
            lines.push(line);
            continue;
        }
        old.next();
        if call.is_wanted() {
            lines.extend_from_slice(&entry);
        }
    }
}

fn set_variable(call: &Call<'_>, lines: &mut Vec<String>) -> Result<()> {
    let name = call.word("name");
    ensure!(!name.contains(' '), "Invalid name for environment variable");
    let place_of = |name: &str| lines.iter().position(|line| line.starts_with(&format!("{name}=")));
    let beside =
        |name: &str| place_of(name).with_context(|| format!("Variable named '{name}' not found."));
    let declaration = format!("{name}=\"{}\"", call.word("job"));
    let is_own = |line: &String| line.starts_with(&format!("{name}="));
    match lines.iter().find(|line| is_own(line)) {
        _ if !call.is_wanted() => lines.retain(|line| !is_own(line)),
        Some(first) if *first == declaration => {}
        Some(_) => {
            lines.iter_mut().filter(|line| is_own(line)).for_each(|it| it.clone_from(&declaration));
        }
        None => {
            let place = match (call.filled("insertafter"), call.filled("insertbefore")) {
                (Some(other), _) => beside(other)? + 1,
                (_, Some(other)) => beside(other)?,
                _ => 0,
            };
            lines.insert(place, declaration);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use muster_inventory::map;

    use super::*;

    #[test]
    fn only_a_job_in_a_cron_file_names_its_user() {
        for (file, wanted) in [("", "@daily backup"), ("jobs", "@daily ops backup")] {
            let arguments = Arguments(map! {
                "name" => "nightly",
                "job" => "backup",
                "special_time" => "daily",
                "user" => "ops",
                "cron_file" => file,
            });
            let mut lines = Vec::new();
            set_job(&arguments, &mut lines);
            assert_eq!(lines, ["#Ansible: nightly", wanted]);
        }
    }

    #[test]
    fn an_unknown_user_has_no_table_but_a_refusal_is_an_error() {
        assert!(says_there_is_no_table("crontab:  user `ops' unknown"));
        assert!(says_there_is_no_table("crontab: unknown user ops"));
        assert!(!says_there_is_no_table("must be privileged to use -u"));
    }
}
