//! `cron`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of};

use crate::by_name::Arguments;
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, base_name, join, with_line_end};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const CRON: Spec = module(
    "cron",
    "name! job|value state:absent,present=present user cron_file:path backup:bool minute=* hour=* \
     day|dom=* month=* weekday|dow=* \
     special_time:annually,daily,hourly,monthly,reboot,weekly,yearly disabled:bool env:bool \
     insertafter insertbefore",
    |call| Box::pin(cron(call)),
);

const NAME_PREFIX: &str = "#Ansible: ";
const TIMES: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];

async fn cron(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["insertafter", "insertbefore"])?;
    call.require_single_line(&[&["name", "job", "user"][..], &TIMES].concat())?;
    ensure!(
        call.has("job") || !call.wants_present(),
        "You must specify 'job' to install a new cron job or variable"
    );
    ensure!(
        call.flag("env")
            || !call.wants_present()
            || call.non_empty("insertafter").or(call.non_empty("insertbefore")).is_none(),
        "Insertafter and insertbefore parameters are valid only with env=yes"
    );
    ensure!(
        !call.has("special_time") || TIMES.iter().all(|name| call.text_or_empty(name) == "*"),
        "You must specify time and date fields or special time."
    );
    let _lock = call.lock("cron").await?;
    let file = match call.non_empty("cron_file") {
        Some(name) => Some(open(call, name).await?),
        None => None,
    };
    let old = match &file {
        Some(file) => file.or_empty().to_owned(),
        None => read_table(call).await?,
    };
    let mut lines: Vec<String> = old.lines().map(String::from).collect();
    if call.flag("env") {
        set_variable(call, &mut lines)?
    } else {
        set_job(call, &mut lines)
    }
    let mut reply = Reply::new(!old.lines().eq(&lines) || !old.is_empty() && !old.ends_with('\n'));
    let new = with_line_end(lines.join("\n").trim_end_matches(['\r', '\n']));
    if reply.is("changed") {
        if call.flag("backup") {
            const SAVE: &str = r#"path=$(mktemp "${TMPDIR:-/tmp}/crontabXXXXXX") && cat >"$path" || exit
                field path; echo "$path""#;
            let save = Call::command(call.script(SAVE), muster_tasks::Supervision::Watched)
                .stdin(bytes_of(&old));
            let saved = call.apply_command(save).await?;
            reply.set("backup_file", saved.filled("path"));
        }
        match &file {
            Some(file) if new.trim().is_empty() && !call.flag("env") => {
                file.remove(call).await?;
            }
            Some(file) if file.content.is_none() => {
                file.save(call, &new, &Attributes::default().with_mode(0o644).into()).await?;
            }
            Some(file) => {
                file.save(call, &new, &Attributes::default().into()).await?;
            }
            None => {
                let install = crontab(call).await?.arg("-").input(bytes_of(&new));
                call.change(&install).await?;
            }
        }
        reply.add_diff(file.as_ref().map_or("crontab", |file| &file.info.path), Some(&old), &new);
    }
    let variables = lines
        .iter()
        .filter_map(|line| line.split_once('='))
        .map(|(name, _)| name)
        .filter(|name| !name.is_empty() && !name.contains([' ', '\t']));
    reply.values.extend(call.non_empty("cron_file").map(|name| ("cron_file".into(), name.into())));
    Ok(reply
        .with(
            "jobs",
            lines.iter().filter_map(|line| line.strip_prefix(NAME_PREFIX)).collect::<Value>(),
        )
        .with("envs", variables.collect::<Value>()))
}

async fn open(call: &Call<'_>, name: &str) -> Result<crate::files::TextFile> {
    ensure!(name != "/etc/crontab", "Will not manage /etc/crontab via cron_file");
    ensure!(
        call.non_empty("user").is_some() || call.flag("env") || !call.wants_present(),
        "To use cron_file=... parameter you must specify user=... as well"
    );
    if !base_name(name).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        call.warn(format!(
            "cron may ignore {name}, whose name has more than letters, digits, _ and -"
        ));
    }
    call.open(&join("/etc/cron.d", name)).await
}

/// The `crontab` command for the task's user. `-u` is left out for the current user, because only
/// root may give it, even for oneself.
async fn crontab(call: &Call<'_>) -> Result<CommandLine> {
    let current_user = call.read(&command_line!["id", "-un"]).await?;
    Ok(command_line!["crontab"]
        .option("-u", call.non_empty("user").filter(|user| *user != current_user.trim())))
}

async fn read_table(call: &Call<'_>) -> Result<String> {
    let guess = command_line!["crontab"]
        .option("-u", call.non_empty("user").filter(|user| *user != "root"))
        .arg("-l");
    prefetch!(call, crontab(call), call.query(&guess));
    let list = crontab(call).await?.arg("-l");
    let result = call.query(&list).await?;
    // Only this failure means an empty table. Taking any other for one would overwrite the user's
    // table.
    if !result.is_ok() && is_no_table_error(&result.stderr) {
        return Ok(String::new());
    }
    // Some crontabs print the header that they add to each table they are given.
    let is_header = |line: &str| {
        line.starts_with("# DO NOT EDIT THIS FILE - edit the master and reinstall.")
            || line.starts_with("# (")
                && ["installed on", "version"].iter().any(|text| line.contains(text))
    };
    let listed = result.checked(&list)?.stdout;
    let lines = listed.split_inclusive('\n').enumerate();
    Ok(lines.filter(|(index, line)| *index > 2 || !is_header(line)).map(|(_, line)| line).collect())
}

/// Whether crontab's error means that the user has no table. That includes a user who does not
/// exist, having been removed or not created in check mode.
fn is_no_table_error(error: &str) -> bool {
    let phrases = ["no crontab", "No such file", "' unknown", "unknown user"];
    phrases.iter().any(|phrase| error.contains(phrase))
}

fn set_job(call: &Arguments, lines: &mut Vec<String>) {
    let name_line = format!("{NAME_PREFIX}{}", call.text_or_empty("name").trim_end_matches('\n'));
    let schedule = call.text("special_time").map_or_else(
        || TIMES.map(|name| call.text_or_empty(name)).join(" "),
        |name| format!("@{name}"),
    );
    let user = match call.non_empty("cron_file") {
        Some(_) => format!("{} ", call.text_or_empty("user")),
        None => String::new(),
    };
    let job = format!(
        "{}{schedule} {user}{}",
        if call.flag("disabled") { "#" } else { "" },
        call.text_or_empty("job").trim_matches(['\r', '\n'])
    );
    let entry = [name_line, job];
    let [name_line, job] = &entry;
    let Some(first) = lines.iter().position(|line| line == name_line) else {
        if call.wants_present() {
            // The same job without a name is taken over, not repeated.
            let above = |index: usize| lines.get(index.checked_sub(1)?);
            let unnamed = lines.iter().enumerate().position(|(index, line)| {
                line == job && above(index).is_none_or(|above| !above.starts_with(NAME_PREFIX))
            });
            lines.splice(unnamed.map_or(lines.len()..lines.len(), |at| at..at + 1), entry);
        }
        return;
    };
    if call.wants_present() && lines.get(first + 1) == Some(job) {
        return;
    }
    // A table can have several jobs of one name, and all of them are replaced.
    let mut old = std::mem::take(lines).into_iter();
    while let Some(line) = old.next() {
        if line != *name_line {
            lines.push(line);
            continue;
        }
        old.next();
        if call.wants_present() {
            lines.extend_from_slice(&entry);
        }
    }
}

fn set_variable(call: &Call<'_>, lines: &mut Vec<String>) -> Result<()> {
    let name = call.text_or_empty("name");
    ensure!(!name.contains(' '), "Invalid name for environment variable");
    let position_of =
        |name: &str| lines.iter().position(|line| line.starts_with(&format!("{name}=")));
    let required_position = |name: &str| {
        position_of(name).with_context(|| format!("Variable named '{name}' not found."))
    };
    let declaration = format!("{name}=\"{}\"", call.text_or_empty("job"));
    let sets_variable = |line: &String| line.starts_with(&format!("{name}="));
    match lines.iter().find(|line| sets_variable(line)) {
        _ if !call.wants_present() => lines.retain(|line| !sets_variable(line)),
        Some(first) if *first == declaration => {}
        Some(_) => {
            for line in lines.iter_mut().filter(|line| sets_variable(line)) {
                line.clone_from(&declaration);
            }
        }
        None => {
            let position = match (call.non_empty("insertafter"), call.non_empty("insertbefore")) {
                (Some(other), _) => required_position(other)? + 1,
                (_, Some(other)) => required_position(other)?,
                _ => 0,
            };
            lines.insert(position, declaration);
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
        assert!(is_no_table_error("crontab:  user `ops' unknown"));
        assert!(is_no_table_error("crontab: unknown user ops"));
        assert!(!is_no_table_error("must be privileged to use -u"));
    }
}
