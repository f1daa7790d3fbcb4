//! `group`.

use anyhow::{Result, ensure};

use super::account::Record;
use crate::arguments::{Presence, arguments, named};
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const GROUP: Spec = module!("group", GroupArgs, group);

arguments! {
    struct GroupArgs {
        name: String,
        state: Presence = Presence::Present,
        gid: Option<i64>,
        system: bool,
        force: bool,
        local: bool,
        non_unique: bool,
        gid_min: Option<i64>,
        gid_max: Option<i64>,
    }
}

async fn group(call: &Call<'_>, args: &GroupArgs) -> Result<Reply> {
    let name = named!(args.name).operand()?;
    let gid = args.gid;
    ensure!(
        gid.is_some() || !args.non_unique,
        "non_unique is True but all of the following are missing: gid"
    );
    let _lock = call.lock("accounts").await?;
    prefetch!(call, Record::named(call, "group", name, args.local));
    let with_gid = |program| command_line![program].option("-g", gid).flag("-o", args.non_unique);
    let program = match Record::named(call, "group", name, args.local).await? {
        None if args.state.is_present() => Some(
            with_gid("groupadd")
                .flag("-r", args.system)
                .option("-K", args.gid_min.map(|limit| format!("GID_MIN={limit}")))
                .option("-K", args.gid_max.map(|limit| format!("GID_MAX={limit}"))),
        ),
        Some(_) if !args.state.is_present() => {
            Some(command_line!["groupdel"].flag("-f", args.force))
        }
        Some(found) if gid.is_some() && gid != found.number(2) => Some(with_gid("groupmod")),
        _ => None,
    };
    let reply = Reply::new(program.is_some()).with("name", name).with("state", args.state);
    if let Some(program) = program {
        call.change(&program.arg(name)).await?;
    }
    Ok(match Record::named(call, "group", name, args.local).await? {
        Some(found) => reply.with("system", args.system).with("gid", found.number(2)),
        None => reply,
    })
}
