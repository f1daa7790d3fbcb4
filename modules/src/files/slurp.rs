//! `slurp`.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_inventory::map;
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
        bail!("{reason}: {src}");
    };
    Ok(Reply::new(false).with_all(
        map! { "content" => STANDARD.encode(content), "source" => src, "encoding" => "base64" },
    ))
}
