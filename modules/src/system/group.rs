//! `group`.

use anyhow::{Result, ensure};

use super::account::Record;
use crate::catalogue::{Spec, module};
use crate::prefetch::prefetch;
use crate::program::command_line;
use crate::{Call, Reply};

pub const GROUP: Spec = module(
    "group",
    "name! state:absent,present=present gid:int system:bool force:bool local:bool non_unique:bool \
     gid_min:int gid_max:int",
    |call| Box::pin(group(call)),
);

async fn group(call: &Call<'_>) -> Result<Reply> {
    let name = call.operand("name")?;
    let gid = call.number("gid");
    ensure!(
        gid.is_some() || !call.flag("non_unique"),
        "non_unique is True but all of the following are missing: gid"
    );
    let _lock = call.lock("accounts").await?;
    prefetch!(call, Record::named(call, "group", name));
    let with_gid =
        |program| command_line![program].option("-g", gid).flag("-o", call.flag("non_unique"));
    let limit =
        |name: &str| call.number(name).map(|number| format!("{}={number}", name.to_uppercase()));
    let program = match Record::named(call, "group", name).await? {
        None if call.wants_present() => Some(
            with_gid("groupadd")
                .flag("-r", call.flag("system"))
                .option("-K", limit("gid_min"))
                .option("-K", limit("gid_max")),
        ),
        Some(_) if !call.wants_present() => {
            Some(command_line!["groupdel"].flag("-f", call.flag("force")))
        }
        Some(found) if gid.is_some() && gid != found.number(2) => Some(with_gid("groupmod")),
        _ => None,
    };
    let reply =
        Reply::new(program.is_some()).with("name", name).with("state", call.text_or_empty("state"));
    if let Some(program) = program {
        call.change(&program.arg(name)).await?;
    }
    Ok(match Record::named(call, "group", name).await? {
        Some(found) => reply.with("system", call.flag("system")).with("gid", found.number(2)),
        None => reply,
    })
}
