//! `cron`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of};

use crate::arguments::{
    HostPath, Presence, TextField, arguments, at_most_one_of, choices, require_single_line,
};
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, base_name, join, with_line_end};
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const CRON: Spec = module!("cron", CronArgs, cron);

arguments! {
    struct CronArgs {
        name: String,
        #[aliases("value")]
        job: Option<String>,
        state: Presence = Presence::Present,
        user: Option<String>,
        cron_file: Option<HostPath>,
        backup: bool,
        minute: String = "*",
        hour: String = "*",
        #[aliases("dom")]
        day: String = "*",
        month: String = "*",
        #[aliases("dow")]
        weekday: String = "*",
        special_time: Option<SpecialTime>,
        disabled: bool,
        env: bool,
        insertafter: Option<String>,
        insertbefore: Option<String>,
    }
}

choices! {
    enum SpecialTime {
        Annually = "annually",
        Daily = "daily",
        Hourly = "hourly",
        Monthly = "monthly",
        Reboot = "reboot",
        Weekly = "weekly",
        Yearly = "yearly",
    }
}

const NAME_PREFIX: &str = "#Ansible: ";

impl CronArgs {
    /// The five fields of a schedule, in crontab's order.
    fn times(&self) -> [&str; 5] {
        [&self.minute, &self.hour, &self.day, &self.month, &self.weekday]
    }
}

async fn cron(call: &Call<'_>, args: &CronArgs) -> Result<Reply> {
    at_most_one_of!(args.insertafter, args.insertbefore)?;
    require_single_line!(args.name, args.job, args.user)?;
    require_single_line!(args.minute, args.hour, args.day, args.month, args.weekday)?;
    ensure!(
        args.job.is_some() || !args.state.is_present(),
        "You must specify 'job' to install a new cron job or variable"
    );
    ensure!(
        args.env
            || !args.state.is_present()
            || args.insertafter.non_empty().or(args.insertbefore.non_empty()).is_none(),
        "Insertafter and insertbefore parameters are valid only with env=yes"
    );
    ensure!(
        args.special_time.is_none() || args.times() == ["*"; 5],
        "You must specify time and date fields or special time."
    );
    let _lock = call.lock("cron").await?;
    let file = match args.cron_file.non_empty() {
        Some(name) => Some(open(call, args, name).await?),
        None => None,
    };
    let old = match &file {
        Some(file) => file.or_empty().to_owned(),
        None => read_table(call, args).await?,
    };
    let mut lines: Vec<String> = old.lines().map(String::from).collect();
    if args.env {
        set_variable(args, &mut lines)?
    } else {
        set_job(args, &mut lines)
    }
    let mut reply = Reply::new(!old.lines().eq(&lines) || !old.is_empty() && !old.ends_with('\n'));
    let new = with_line_end(lines.join("\n").trim_end_matches(['\r', '\n']));
    if reply.is("changed") {
        if args.backup {
            const SAVE: &str = r#"path=$(mktemp "${TMPDIR:-/tmp}/crontabXXXXXX") && cat >"$path" || exit
                field path; echo "$path""#;
            let save = Call::command(call.script(SAVE), muster_tasks::Supervision::Watched)
                .stdin(bytes_of(&old));
            let saved = call.apply_command(save).await?;
            reply.set("backup_file", saved.filled("path"));
        }
        match &file {
            Some(file) if new.trim().is_empty() && !args.env => {
                file.remove(call).await?;
            }
            Some(file) if file.content.is_none() => {
                file.save(call, &new, &Attributes::default().with_mode(0o644).into()).await?;
            }
            Some(file) => {
                file.save(call, &new, &Attributes::default().into()).await?;
            }
            None => {
                let install = crontab(call, args).await?.arg("-").input(bytes_of(&new));
                call.change(&install).await?;
            }
        }
        reply.add_diff(file.as_ref().map_or("crontab", |file| &file.info.path), &old, &new);
    }
    let variables = lines
        .iter()
        .filter_map(|line| line.split_once('='))
        .map(|(name, _)| name)
        .filter(|name| !name.is_empty() && !name.contains([' ', '\t']));
    reply.values.extend(args.cron_file.non_empty().map(|name| ("cron_file".into(), name.into())));
    Ok(reply
        .with(
            "jobs",
            lines.iter().filter_map(|line| line.strip_prefix(NAME_PREFIX)).collect::<Value>(),
        )
        .with("envs", variables.collect::<Value>()))
}

async fn open(call: &Call<'_>, args: &CronArgs, name: &str) -> Result<crate::files::TextFile> {
    ensure!(name != "/etc/crontab", "Will not manage /etc/crontab via cron_file");
    ensure!(
        args.user.non_empty().is_some() || args.env || !args.state.is_present(),
        "To use cron_file=... parameter you must specify user=... as well"
    );
    if !base_name(name).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        call.warn_in_result(format!(
            "cron may ignore {name}, whose name has more than letters, digits, _ and -"
        ));
    }
    call.open(&join("/etc/cron.d", name)).await
}

/// The `crontab` command for the task's user. `-u` is left out for the current user, because only
/// root may give it, even for oneself.
async fn crontab(call: &Call<'_>, args: &CronArgs) -> Result<CommandLine> {
    let current_user = call.read(&command_line!["id", "-un"]).await?;
    Ok(command_line!["crontab"]
        .option("-u", args.user.non_empty().filter(|user| *user != current_user.trim())))
}

async fn read_table(call: &Call<'_>, args: &CronArgs) -> Result<String> {
    let guess = command_line!["crontab"]
        .option("-u", args.user.non_empty().filter(|user| *user != "root"))
        .arg("-l");
    prefetch!(call, crontab(call, args), call.query(&guess));
    let list = crontab(call, args).await?.arg("-l");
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

fn set_job(args: &CronArgs, lines: &mut Vec<String>) {
    let name_line = format!("{NAME_PREFIX}{}", args.name.trim_end_matches('\n'));
    let schedule =
        args.special_time.map_or_else(|| args.times().join(" "), |name| format!("@{name}"));
    let user = match args.cron_file.non_empty() {
        Some(_) => format!("{} ", args.user.or_empty()),
        None => String::new(),
    };
    let job = format!(
        "{}{schedule} {user}{}",
        if args.disabled { "#" } else { "" },
        args.job.or_empty().trim_matches(['\r', '\n'])
    );
    let entry = [name_line, job];
    let [name_line, job] = &entry;
    let Some(first) = lines.iter().position(|line| line == name_line) else {
        if args.state.is_present() {
            // The same job without a name is taken over, not repeated.
            let above = |index: usize| lines.get(index.checked_sub(1)?);
            let unnamed = lines.iter().enumerate().position(|(index, line)| {
                line == job && above(index).is_none_or(|above| !above.starts_with(NAME_PREFIX))
            });
            lines.splice(unnamed.map_or(lines.len()..lines.len(), |at| at..at + 1), entry);
        }
        return;
    };
    if args.state.is_present() && lines.get(first + 1) == Some(job) {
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
        if args.state.is_present() {
            lines.extend_from_slice(&entry);
        }
    }
}

fn set_variable(args: &CronArgs, lines: &mut Vec<String>) -> Result<()> {
    let name = args.name.as_str();
    ensure!(!name.contains(' '), "Invalid name for environment variable");
    let position_of =
        |name: &str| lines.iter().position(|line| line.starts_with(&format!("{name}=")));
    let required_position = |name: &str| {
        position_of(name).with_context(|| format!("Variable named '{name}' not found."))
    };
    let declaration = format!("{name}=\"{}\"", args.job.or_empty());
    let sets_variable = |line: &String| line.starts_with(&format!("{name}="));
    match lines.iter().find(|line| sets_variable(line)) {
        _ if !args.state.is_present() => lines.retain(|line| !sets_variable(line)),
        Some(first) if *first == declaration => {}
        Some(_) => {
            for line in lines.iter_mut().filter(|line| sets_variable(line)) {
                line.clone_from(&declaration);
            }
        }
        None => {
            let position = match (args.insertafter.non_empty(), args.insertbefore.non_empty()) {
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
    use crate::arguments::Field;

    #[test]
    fn only_a_job_in_a_cron_file_names_its_user() {
        for (file, wanted) in [("", "@daily backup"), ("jobs", "@daily ops backup")] {
            let given = map! {
                            "name" => "nightly",
                            "job" => "backup",
                            "special_time" => "daily",
                            "user" => "ops",
                            "cron_file" => file,
            };
            let args = CronArgs::read(&CRON.validate_arguments(given).unwrap(), "");
            let mut lines = Vec::new();
            set_job(&args, &mut lines);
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
