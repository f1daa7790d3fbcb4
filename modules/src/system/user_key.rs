//! `user` with `generate_ssh_key`.

use anyhow::Result;
use muster_inventory::map;

use super::account::Record;
use super::user::UserArgs;
use crate::arguments::TextField;
use crate::files::{Extra, join};
use crate::program::command_line;
use crate::{Call, Reply};

pub(super) async fn ensure_key(
    call: &Call<'_>,
    args: &UserArgs,
    account: &Record,
    mut reply: Reply,
) -> Result<Reply> {
    let kind = args.ssh_key_type.as_str();
    let path = join(
        account.column(5),
        args.ssh_key_file.non_empty().unwrap_or(&format!(".ssh/id_{kind}")),
    );
    let has_key = call.inspect(&path, Extra::Nothing).await?.lstat().is_some()
        || call.inspect(&format!("{path}.pub"), Extra::Nothing).await?.lstat().is_some();
    if args.force || !has_key {
        let script = Call::with_work_folder(call.script(include_str!("user_key.sh")))
            .var("KEY", &path)
            .var("OWNER", format!("{}:{}", account.column(2), account.column(3)))
            .var("PASSPHRASE", args.ssh_key_passphrase.or_empty())
            .flag("HAS_COMMENT", args.ssh_key_comment.is_some())
            .var("COMMENT", args.ssh_key_comment.or_empty());
        let bits = args.ssh_key_bits.filter(|bits| *bits > 0);
        let options = command_line!["-t", kind].option("-b", bits);
        call.apply(script.args(options.words)).await?;
        reply.changed_if(true);
    }
    const DESCRIBE: &str =
        r#"field fingerprint; ssh-keygen -l -f "$1"; field public; cat "$1.pub"; :"#;
    let found = call.probe(call.script(DESCRIBE).args([&path])).await?;
    Ok(reply.with_all(map! {
        "ssh_fingerprint" => found.text("fingerprint"),
        "ssh_key_file" => path,
        "ssh_public_key" => found.filled("public"),
    }))
}
