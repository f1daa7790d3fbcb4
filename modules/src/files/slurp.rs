//! `slurp`.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_inventory::{map, text_from, upper_first};
use muster_tasks::{Fields, Supervision};

use super::path_info::split_content;
use crate::arguments::{HostPath, arguments};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const SLURP: Spec = module!("slurp", SlurpArgs, slurp);

arguments! {
    struct SlurpArgs {
        #[aliases("path")]
        src: HostPath,
        #[since(V2_21)]
        armor: bool = true,
    }
}

async fn slurp(call: &Call<'_>, args: &SlurpArgs) -> Result<Reply> {
    let src = args.src.as_str();
    let script = call.script(include_str!("slurp.sh")).args([src]);
    let command = Call::command(script, Supervision::Brief);
    let mut output = call.target()?.query(command).await?.success()?.stdout;
    let Some(content) = split_content(&mut output) else {
        let reason = match Fields::parse(&output).text("problem").as_str() {
            "missing" => "file not found",
            "denied" => "file is not readable",
            "folder" => "source is a directory and must be a file",
            _ => "unable to slurp file, because it is not a regular file",
        };
        let capitalizes = call.release().slurp_capitalizes_errors();
        bail!("{}: {src}", if capitalizes { upper_first(reason) } else { reason.into() });
    };
    let (text, encoding) = match args.armor {
        true => (STANDARD.encode(content), "base64"),
        false => (text_from(&content), "utf-8"),
    };
    Ok(Reply::new(false)
        .with_all(map! { "content" => text, "source" => src, "encoding" => encoding }))
}
