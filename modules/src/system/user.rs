//! `user`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, map};

use super::account::{Record, default_home};
use super::user_key;
use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::prefetch::prefetch;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const USER: Spec = module(
    "user",
    "name|user! state:absent,present=present uid:int non_unique:bool comment group groups:list \
     append:bool shell:path home:path create_home|createhome:bool=yes move_home:bool skeleton \
     umask system:bool force:bool remove:bool local:bool seuser password \
     update_password:always,on_create=always password_lock:bool expires:float \
     password_expire_max:int password_expire_min:int password_expire_warn:int \
     password_expire_account_disable:int uid_min:int uid_max:int generate_ssh_key:bool \
     ssh_key_bits:int ssh_key_type=rsa ssh_key_file:path ssh_key_comment \
     ssh_key_passphrase:secret",
    |call| Box::pin(user(call)),
)
.with_unsupported(&["hidden", "login_class", "profile", "authorization", "role"]);

async fn user(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?;
    call.require_single_line(&["name", "password"])?;
    let password = call.text_or_empty("password");
    ensure!(
        !password.contains(':'),
        "password must be a hash, which has no colon; see the password_hash filter"
    );
    if password.len() > 3 {
        call.task.run.keep_secret(password);
        if !password.contains('$') && !password.starts_with(['*', '!']) && password.len() != 13 {
            call.warn(
                "The input password appears not to have been hashed; see the password_hash filter",
            );
        }
    }
    let _lock = call.lock("accounts").await?;
    prefetch_account(call, name).await?;
    let found = Record::named(call, "passwd", name).await?;
    let mut reply = Reply::new(found.is_some() != call.wants_present())
        .with("name", name)
        .with("state", call.text_or_empty("state"));
    match &found {
        None if !call.wants_present() || call.is_check() => return Ok(reply),
        Some(_) if !call.wants_present() => {
            let userdel = command_line!["userdel"]
                .flag("-f", call.flag("force"))
                .flag("-r", call.flag("remove"))
                .arg(name);
            let result = call.change(&userdel).await?;
            let output = if result.stderr.is_empty() {
                map! {}
            } else {
                result.output()
            };
            return Ok(reply
                .with("force", call.flag("force"))
                .with("remove", call.flag("remove"))
                .with_all(output));
        }
        None => {
            call.change(&useradd_command(call, name).await?.arg(name)).await?;
            reply.values.extend(
                map! { "system" => call.flag("system"), "create_home" => call.flag("create_home") },
            );
        }
        Some(found) => {
            reply.changed_if(modify(call, found).await?);
            reply.values.extend(
                map! { "append" => call.flag("append"), "move_home" => call.flag("move_home") },
            );
        }
    }
    reply.changed_if(update_shadow(call, name, found.is_none()).await?);
    let account = Record::named(call, "passwd", name)
        .await?
        .with_context(|| format!("failed to look up user name: {name}"))?;
    reply.changed_if(call.flag("create_home") && make_home(call, &account).await?);
    reply.values.extend(map! {
        "uid" => account.number(2),
        "group" => account.number(3),
        "comment" => account.column(4),
        "home" => account.column(5),
        "shell" => account.column(6),
    });
    if call.has("groups") {
        reply.set("groups", call.list("groups").join(","));
    }
    if call.has("password") {
        reply.set("password", "NOT_LOGGING_PASSWORD");
    }
    if call.flag("generate_ssh_key") {
        user_key::ensure_key(call, &account, reply).await
    } else {
        Ok(reply)
    }
}

async fn prefetch_account(call: &Call<'_>, name: &str) -> Result<()> {
    let home = call.non_empty("home").map_or_else(|| default_home(name), str::to_owned);
    let groups = async {
        for group in call
            .list("groups")
            .iter()
            .flat_map(|names| names.split(','))
            .map(str::trim)
            .chain(call.non_empty("group"))
        {
            Record::group(call, group).await.ok();
        }
        if call.has("groups") {
            all_groups(call).await.ok();
        }
    };
    prefetch!(
        call,
        Record::named(call, "passwd", name),
        Record::named(call, "shadow", name),
        call.inspect(&home, Extra::Nothing),
        groups
    );
    Ok(())
}

async fn all_groups(call: &Call<'_>) -> Result<String> {
    const ALL: &str = "field groups; if has getent; then getent group; else cat /etc/group; fi";
    Ok(call.probe(call.script(ALL)).await?.text("groups"))
}

async fn group_named(call: &Call<'_>, name: &str) -> Result<Record> {
    Record::group(call, name).await?.with_context(|| format!("Group {name} does not exist"))
}

async fn wanted_groups(call: &Call<'_>) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for name in call
        .list("groups")
        .iter()
        .flat_map(|names| names.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        names.insert(group_named(call, name).await?.column(0).to_owned());
    }
    Ok(names)
}

fn comma_separated(groups: &BTreeSet<String>) -> String {
    groups.iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

async fn useradd_command(call: &Call<'_>, name: &str) -> Result<CommandLine> {
    let mut program = command_line!["useradd"]
        .option("-u", call.number("uid"))
        .flag("-o", call.has("uid") && call.flag("non_unique"));
    program = match call.text("group") {
        Some(group) => program.args(["-g", group_named(call, group).await?.column(2)]),
        // useradd refuses to make a group that is there already.
        None => program.flag("-N", Record::group(call, name).await?.is_some()),
    };
    program = program.option(
        "-G",
        Some(comma_separated(&wanted_groups(call).await?)).filter(|groups| !groups.is_empty()),
    );
    program = [("-c", "comment"), ("-d", "home"), ("-s", "shell"), ("-Z", "seuser")]
        .iter()
        .fold(program, |program, (option, name)| program.option(option, call.text(name)));
    let settings = ["uid_min", "uid_max", "umask"]
        .into_iter()
        .filter_map(|name| Some(format!("{}={}", name.to_uppercase(), call.value(name)?)));
    program = settings.fold(program, |program, setting| program.arg("-K").arg(setting));
    let makes_home = call.flag("create_home");
    Ok(program
        .arg(if makes_home { "-m" } else { "-M" })
        .option("-k", call.non_empty("skeleton").filter(|_| makes_home))
        .flag("-r", call.flag("system")))
}

async fn modify(call: &Call<'_>, found: &Record) -> Result<bool> {
    let differing = |name, column| {
        call.value(name).map(ToString::to_string).filter(|wanted| wanted != found.column(column))
    };
    let mut options = command_line![]
        .option("-u", differing("uid", 2))
        .flag("-o", differing("uid", 2).is_some() && call.flag("non_unique"));
    options = options.option("-c", differing("comment", 4)).option("-s", differing("shell", 6));
    options = options
        .option("-d", differing("home", 5))
        .flag("-m", differing("home", 5).is_some() && call.flag("move_home"));
    if let Some(group) = call.text("group") {
        let record = group_named(call, group).await?;
        options =
            options.option("-g", Some(record.column(2)).filter(|gid| *gid != found.column(3)));
    }
    if call.has("groups") {
        let all = all_groups(call).await?;
        let has_user = |line: &&str| {
            line.rsplit(':')
                .next()
                .is_some_and(|members| members.split(',').any(|member| member == found.column(0)))
        };
        let current: BTreeSet<_> = all
            .lines()
            .filter(has_user)
            .filter_map(|line| line.split(':').next())
            .map(String::from)
            .collect();
        let wanted = wanted_groups(call).await?;
        let differs =
            if call.flag("append") { !wanted.is_subset(&current) } else { wanted != current };
        if differs {
            options =
                options.flag("-a", call.flag("append")).arg("-G").arg(comma_separated(&wanted));
        }
    }
    if !options.words.is_empty() {
        call.change(&command_line!["usermod"].args(&options.words).arg(found.column(0))).await?;
    }
    Ok(!options.words.is_empty())
}

/// Updates everything that `shadow` holds: the password, its lock and the expiry settings. Returns
/// whether anything changed.
async fn update_shadow(call: &Call<'_>, name: &str, is_new: bool) -> Result<bool> {
    const AGES: [(&str, &str, usize); 5] = [
        ("password_expire_min", "-m", 3),
        ("password_expire_max", "-M", 4),
        ("password_expire_warn", "-W", 5),
        ("password_expire_account_disable", "-I", 6),
        ("expires", "-E", 7),
    ];
    let is_any_given = AGES
        .iter()
        .map(|(name, ..)| *name)
        .chain(["password", "password_lock"])
        .any(|name| call.has(name));
    if !is_any_given {
        return Ok(false);
    }
    let shadow = Record::named(call, "shadow", name)
        .await?
        .with_context(|| format!("cannot read the shadow entry of {name}"))?;
    let is_password_changed = set_password(call, name, shadow.column(1), is_new).await?;
    let wanted = |name: &str| {
        let amount = call.value(name).and_then(Value::as_float)?;
        let days = if name == "expires" { (amount / 86400.0).floor() } else { amount };
        Some((days as i64).max(-1))
    };
    let ages = AGES.iter().fold(command_line![], |ages, (name, option, column)| {
        ages.option(
            option,
            wanted(name).filter(|days| *days != shadow.number(*column).unwrap_or(-1)),
        )
    });
    if !ages.words.is_empty() {
        call.change(&command_line!["chage"].args(&ages.words).arg(name)).await?;
    }
    Ok(is_password_changed || !ages.words.is_empty())
}

/// Sets the password's hash and its lock. Returns whether either changed.
async fn set_password(call: &Call<'_>, name: &str, current: &str, is_new: bool) -> Result<bool> {
    let current_hash = current.trim_start_matches('!');
    let needs_update = |given: &&str| {
        is_new
            || call.text_or_empty("update_password") == "always"
                && given.trim_start_matches('!') != current_hash
    };
    let new_hash = call.text("password").filter(needs_update);
    let program = match (new_hash, call.optional_flag("password_lock")) {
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

async fn make_home(call: &Call<'_>, account: &Record) -> Result<bool> {
    ensure!(call.text_or_empty("umask").chars().all(|c| c.is_digit(8)), "umask must be octal");
    let home = account.column(5);
    let is_missing =
        home.starts_with('/') && call.inspect(home, Extra::Nothing).await?.lstat().is_none();
    if is_missing {
        let owner = format!("{}:{}", account.column(2), account.column(3));
        let skeleton = call.non_empty("skeleton").unwrap_or("/etc/skel");
        let script = call.script(include_str!("user_home.sh"));
        call.apply(script.args([home, &owner, skeleton, call.text_or_empty("umask")])).await?;
    }
    Ok(is_missing)
}
