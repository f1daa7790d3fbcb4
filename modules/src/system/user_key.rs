//! `user` with `generate_ssh_key`.

use anyhow::Result;
use muster_inventory::map;

use super::account::Record;
use crate::files::{Also, join};
use crate::program::words;
use crate::{Call, Reply};

pub(super) async fn settle(call: &Call<'_>, account: &Record, mut reply: Reply) -> Result<Reply> {
    let kind = call.word("ssh_key_type");
    let path =
        join(account.column(5), call.filled("ssh_key_file").unwrap_or(&format!(".ssh/id_{kind}")));
    let has_key = call.look(&path, Also::Nothing).await?.own().is_some()
        || call.look(&format!("{path}.pub"), Also::Nothing).await?.own().is_some();
    if call.flag("force") || !has_key {
        let script = (Call::with_work_folder(call.script(include_str!("user_key.sh")))
            .var("KEY", &path))
        .var("OWNER", format!("{}:{}", account.column(2), account.column(3)))
        .var("PASSPHRASE", call.word("ssh_key_passphrase"))
        .flag("HAS_COMMENT", call.has("ssh_key_comment"))
        .var("COMMENT", call.word("ssh_key_comment"));
        call.apply(
            script.args(
                words!["-t", kind]
                    .option("-b", call.number("ssh_key_bits").filter(|bits| *bits > 0))
                    .words,
            ),
        )
        .await?;
        reply.changed_if(true);
    }
    let found = call
        .probe(
            call.script(r#"field print; ssh-keygen -l -f "$1"; field public; cat "$1.pub"; :"#)
                .args([&path]),
        )
        .await?;
    Ok(reply.with_all(map! {
        "ssh_fingerprint" => found.text("print"),
        "ssh_key_file" => path,
        "ssh_public_key" => found.filled("public"),
    }))
}
