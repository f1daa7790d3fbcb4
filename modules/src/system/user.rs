//! `user`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use muster_inventory::map;

use super::account::{Record, default_home};
use super::user_key;
use crate::arguments::{
    HostPath, Presence, Secret, TextField, arguments, choices, named, require_single_line,
};
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const USER: Spec = module!("user", UserArgs, user).with_unsupported(&[
    "hidden",
    "login_class",
    "profile",
    "authorization",
    "role",
]);

arguments! {
    pub(super) struct UserArgs {
        #[aliases("user")]
        name: String,
        state: Presence = Presence::Present,
        uid: Option<i64>,
        non_unique: bool,
        comment: Option<String>,
        group: Option<String>,
        groups: Option<Vec<String>>,
        append: bool,
        shell: Option<HostPath>,
        home: Option<HostPath>,
        #[aliases("createhome")]
        create_home: bool = true,
        move_home: bool,
        skeleton: Option<String>,
        umask: Option<String>,
        system: bool,
        pub force: bool,
        remove: bool,
        local: bool,
        seuser: Option<String>,
        password: Option<String>,
        update_password: UpdatePassword = UpdatePassword::Always,
        password_lock: Option<bool>,
        /// Seconds since 1970.
        expires: Option<f64>,
        password_expire_max: Option<i64>,
        password_expire_min: Option<i64>,
        password_expire_warn: Option<i64>,
        password_expire_account_disable: Option<i64>,
        uid_min: Option<i64>,
        uid_max: Option<i64>,
        generate_ssh_key: bool,
        pub ssh_key_bits: Option<i64>,
        pub ssh_key_type: String = "rsa",
        pub ssh_key_file: Option<HostPath>,
        pub ssh_key_comment: Option<String>,
        pub ssh_key_passphrase: Option<Secret>,
    }
}

choices! {
    enum UpdatePassword {
        Always = "always",
        OnCreate = "on_create",
    }
}

impl UserArgs {
    /// The names in `groups`, whose items may have commas of their own.
    fn group_names(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flatten().flat_map(|names| names.split(',')).map(str::trim)
    }
}

async fn user(call: &Call<'_>, args: &UserArgs) -> Result<Reply> {
    let name = named!(args.name).operand()?;
    require_single_line!(args.name, args.password)?;
    let password = args.password.or_empty();
    ensure!(
        !password.contains(':'),
        "password must be a hash, which has no colon; see the password_hash filter"
    );
    if password.len() > 3 {
        call.task.run.keep_secret(password);
        if !may_be_hash(password) {
            call.warn_in_result(
                "The input password appears not to have been hashed; see the password_hash filter",
            );
        }
    }
    if args.append && args.groups.is_none() {
        ensure!(
            !call.release().user_append_needs_groups(),
            "append is True but all of the following are missing: groups"
        );
        call.warn_in_result("append has no effect without groups");
    }
    let seuser = selinux_user(call, args).await?;
    let _lock = call.lock("accounts").await?;
    prefetch_account(call, args, name).await?;
    let found = Record::named(call, "passwd", name, args.local).await?;
    let mut reply = Reply::new(found.is_some() != args.state.is_present())
        .with("name", name)
        .with("state", args.state);
    match &found {
        None if !args.state.is_present() || call.is_check() => return Ok(reply),
        Some(_) if !args.state.is_present() => {
            let userdel =
                command_line!["userdel"].flag("-f", args.force).flag("-r", args.remove).arg(name);
            let result = call.change(&userdel).await?;
            let output = if result.stderr.is_empty() {
                map! {}
            } else {
                result.output()
            };
            return Ok(reply
                .with("force", args.force)
                .with("remove", args.remove)
                .with_all(output));
        }
        None => {
            call.change(&useradd_command(call, args, name, seuser).await?.arg(name)).await?;
            reply
                .values
                .extend(map! { "system" => args.system, "create_home" => args.create_home });
        }
        Some(found) => {
            reply.changed_if(modify(call, args, found).await?);
            reply.values.extend(map! { "append" => args.append, "move_home" => args.move_home });
        }
    }
    reply.changed_if(update_shadow(call, args, name, found.is_none()).await?);
    let account = Record::named(call, "passwd", name, args.local)
        .await?
        .with_context(|| format!("failed to look up user name: {name}"))?;
    reply.changed_if(args.create_home && make_home(call, args, &account).await?);
    reply.values.extend(map! {
        "uid" => account.number(2),
        "group" => account.number(3),
        "comment" => account.column(4),
        "home" => account.column(5),
        "shell" => account.column(6),
    });
    if !call.release().user_reports_all_groups() {
        reply
            .values
            .extend(args.groups.as_ref().map(|names| ("groups".into(), names.join(",").into())));
    } else if call.task.is_result_read {
        let mut groups = groups_of(call, name).await?;
        groups.retain(|group| group.column(2) != account.column(3));
        reply.set("groups", Vec::from_iter(groups.iter().map(|group| group.column(0))).join(","));
    }
    if args.password.is_some() {
        reply.set("password", "NOT_LOGGING_PASSWORD");
    }
    if args.generate_ssh_key {
        user_key::ensure_key(call, args, &account, reply).await
    } else {
        Ok(reply)
    }
}

/// Whether `password` has the form of a hash, or of a mark that locks an account.
fn may_be_hash(password: &str) -> bool {
    let fields: Vec<_> = password.split('$').collect();
    let ["", scheme, .., digest] = fields[..] else {
        // The oldest scheme has no `$`, and 13 characters.
        return password.starts_with(['*', '!']) || password.len() == 13;
    };
    let length = match scheme {
        "1" => 22,
        "5" | "y" => 43,
        "6" => 86,
        _ => digest.len(),
    };
    digest.len() == length && digest.chars().all(|c| c.is_ascii_alphanumeric() || "./=".contains(c))
}

async fn prefetch_account(call: &Call<'_>, args: &UserArgs, name: &str) -> Result<()> {
    let home = args.home.non_empty().map_or_else(|| default_home(name), str::to_owned);
    let groups = async {
        for group in args.group_names().chain(args.group.non_empty()) {
            Record::group(call, group).await.ok();
        }
        if args.groups.is_some() {
            groups_of(call, name).await.ok();
        }
    };
    prefetch!(
        call,
        Record::named(call, "passwd", name, args.local),
        Record::named(call, "shadow", name, args.local),
        call.inspect(&home, Extra::Nothing),
        groups
    );
    Ok(())
}

/// The groups that list the user among their members.
async fn groups_of(call: &Call<'_>, user: &str) -> Result<Vec<Record>> {
    const ALL: &str = "field groups; if has getent; then getent group; else cat /etc/group; fi";
    let all = call.probe(call.script(ALL)).await?.text("groups");
    let has_user = |group: &Record| group.column(3).split(',').any(|member| member == user);
    Ok(all.lines().map(Record::parse).filter(has_user).collect())
}

/// The task's `seuser`, unless the release leaves it out on this host.
async fn selinux_user<'a>(call: &Call<'_>, args: &'a UserArgs) -> Result<Option<&'a str>> {
    if args.seuser.is_some()
        && call.release().user_ignores_seuser_without_selinux()
        && call.inspect("/sys/fs/selinux/enforce", Extra::Nothing).await?.entry.is_none()
    {
        call.warn_in_result("seuser is ignored, because SELinux is not enabled");
        return Ok(None);
    }
    Ok(args.seuser.as_deref())
}

async fn group_named(call: &Call<'_>, name: &str) -> Result<Record> {
    Record::group(call, name).await?.with_context(|| format!("Group {name} does not exist"))
}

async fn wanted_groups(call: &Call<'_>, args: &UserArgs) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for name in args.group_names().filter(|name| !name.is_empty()) {
        names.insert(group_named(call, name).await?.column(0).to_owned());
    }
    Ok(names)
}

fn comma_separated(groups: &BTreeSet<String>) -> String {
    groups.iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

async fn useradd_command(
    call: &Call<'_>,
    args: &UserArgs,
    name: &str,
    seuser: Option<&str>,
) -> Result<CommandLine> {
    let mut program = command_line!["useradd"]
        .option("-u", args.uid)
        .flag("-o", args.uid.is_some() && args.non_unique);
    program = match args.group.as_deref() {
        Some(group) => program.args(["-g", group_named(call, group).await?.column(2)]),
        // useradd refuses to make a group that is there already.
        None => program.flag("-N", Record::group(call, name).await?.is_some()),
    };
    program = program.option(
        "-G",
        Some(comma_separated(&wanted_groups(call, args).await?))
            .filter(|groups| !groups.is_empty()),
    );
    program = program
        .option("-c", args.comment.as_ref())
        .option("-d", args.home.as_ref())
        .option("-s", args.shell.as_ref())
        .option("-Z", seuser)
        .option("-K", args.uid_min.map(|limit| format!("UID_MIN={limit}")))
        .option("-K", args.uid_max.map(|limit| format!("UID_MAX={limit}")))
        .option("-K", args.umask.as_ref().map(|umask| format!("UMASK={umask}")));
    let makes_home = args.create_home;
    Ok(program
        .arg(if makes_home { "-m" } else { "-M" })
        .option("-k", args.skeleton.non_empty().filter(|_| makes_home))
        .flag("-r", args.system))
}

async fn modify(call: &Call<'_>, args: &UserArgs, found: &Record) -> Result<bool> {
    let uid = args.uid.filter(|uid| uid.to_string() != found.column(2));
    let comment = args.comment.as_deref().filter(|comment| *comment != found.column(4));
    let home = args.home.as_deref().filter(|home| *home != found.column(5));
    let shell = args.shell.as_deref().filter(|shell| *shell != found.column(6));
    let mut options = command_line![]
        .option("-u", uid)
        .flag("-o", uid.is_some() && args.non_unique)
        .option("-c", comment)
        .option("-s", shell)
        .option("-d", home)
        .flag("-m", home.is_some() && args.move_home);
    if let Some(group) = args.group.as_deref() {
        let record = group_named(call, group).await?;
        options =
            options.option("-g", Some(record.column(2)).filter(|gid| *gid != found.column(3)));
    }
    if args.groups.is_some() {
        let groups = groups_of(call, found.column(0)).await?;
        let current: BTreeSet<_> = groups.iter().map(|group| group.column(0).to_owned()).collect();
        let wanted = wanted_groups(call, args).await?;
        let differs = if args.append { !wanted.is_subset(&current) } else { wanted != current };
        if differs {
            options = options.flag("-a", args.append).arg("-G").arg(comma_separated(&wanted));
        }
    }
    if !options.words.is_empty() {
        call.change(&command_line!["usermod"].args(&options.words).arg(found.column(0))).await?;
    }
    Ok(!options.words.is_empty())
}

/// Updates everything that `shadow` holds: the password, its lock and the expiry settings. Returns
/// whether anything changed.
async fn update_shadow(call: &Call<'_>, args: &UserArgs, name: &str, is_new: bool) -> Result<bool> {
    let expiry_day = args.expires.map(|seconds| (seconds / 86400.0).floor() as i64);
    // Each number of days, with its option for `chage` and its column in `shadow`.
    let wanted_ages = [
        (args.password_expire_min, "-m", 3),
        (args.password_expire_max, "-M", 4),
        (args.password_expire_warn, "-W", 5),
        (args.password_expire_account_disable, "-I", 6),
        (expiry_day, "-E", 7),
    ];
    let is_any_given = wanted_ages.iter().any(|(days, ..)| days.is_some())
        || args.password.is_some()
        || args.password_lock.is_some();
    if !is_any_given {
        return Ok(false);
    }
    let shadow = Record::named(call, "shadow", name, args.local).await?;
    // An account without a shadow entry has its hash in `passwd`, and `chage` gives it an entry.
    let with_hash = match &shadow {
        Some(shadow) => shadow.clone(),
        None => Record::named(call, "passwd", name, args.local)
            .await?
            .filter(|account| account.column(1) != "x")
            .with_context(|| format!("cannot read the shadow entry of {name}"))?,
    };
    let is_password_changed = set_password(call, args, name, with_hash.column(1), is_new).await?;
    let mut ages = command_line![];
    for (days, option, column) in wanted_ages {
        let current = shadow.as_ref().map(|shadow| shadow.number(column).unwrap_or(-1));
        let wanted = days.map(|days| days.max(-1));
        ages = ages.option(option, wanted.filter(|_| wanted != current));
    }
    if !ages.words.is_empty() {
        call.change(&command_line!["chage"].args(&ages.words).arg(name)).await?;
    }
    Ok(is_password_changed || !ages.words.is_empty())
}

/// Sets the password's hash and its lock. Returns whether either changed.
async fn set_password(
    call: &Call<'_>,
    args: &UserArgs,
    name: &str,
    current: &str,
    is_new: bool,
) -> Result<bool> {
    let current_hash = current.trim_start_matches('!');
    let needs_update = |given: &&str| {
        is_new
            || args.update_password == UpdatePassword::Always
                && given.trim_start_matches('!') != current_hash
    };
    let new_hash = args.password.as_deref().filter(needs_update);
    let program = match (new_hash, args.password_lock) {
        (Some(hash), lock) => {
            let lock_prefix = if lock == Some(true) { "!" } else { "" };
            // usermod would have the hash on its command line.
            command_line!["chpasswd", "-e"].input(format!("{name}:{lock_prefix}{hash}\n"))
        }
        // chpasswd would also make the password count as new, and so put off its expiry.
        (None, Some(true)) if !current.starts_with('!') => command_line!["usermod", "-L", name],
        // An account is never unlocked into having no password.
        (None, Some(false)) if current.starts_with('!') && !current_hash.is_empty() => {
            command_line!["usermod", "-U", name]
        }
        _ => return Ok(false),
    };
    call.change(&program).await.map(|_| true)
}

async fn make_home(call: &Call<'_>, args: &UserArgs, account: &Record) -> Result<bool> {
    ensure!(args.umask.or_empty().chars().all(|c| c.is_digit(8)), "umask must be octal");
    let home = account.column(5);
    let is_placeholder = ["/nonexistent", "/dev/null", "/var/empty"].contains(&home);
    if is_placeholder && call.release().user_skips_placeholder_home() {
        return Ok(false);
    }
    let is_missing =
        home.starts_with('/') && call.inspect(home, Extra::Nothing).await?.lstat().is_none();
    if is_missing {
        let owner = format!("{}:{}", account.column(2), account.column(3));
        let skeleton = args.skeleton.non_empty().unwrap_or("/etc/skel");
        let script = call.script(include_str!("user_home.sh"));
        call.apply(script.args([home, &owner, skeleton, args.umask.or_empty()])).await?;
    }
    Ok(is_missing)
}
