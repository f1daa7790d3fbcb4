//! `template`.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use muster_inventory::{FileSyntax, map};

use super::copy::{Destination, with_preserved_mode};
use super::encoding::Encoding;
use super::{Attributes, Content, FileWriter, base_name};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const TEMPLATE: Spec = module(
    "template",
    "src! dest! backup:bool force:bool=yes follow:bool validate directory_mode:raw \
     newline_sequence block_start_string block_end_string variable_start_string \
     variable_end_string comment_start_string comment_end_string trim_blocks:bool \
     lstrip_blocks:bool output_encoding=utf-8 remote_src:bool decrypt:bool +files",
    |call| Box::pin(template(call)),
);

async fn template(call: &Call<'_>) -> Result<Reply> {
    ensure!(
        !call.flag("remote_src") || call.connection()?.address().is_none(),
        "remote_src is not supported: a template is read on the controller"
    );
    let src = call.text_or_empty("src");
    let path = call.vars().find_file("templates", src)?;
    let encoding = Encoding::named(call.text_or_empty("output_encoding"))?;
    let mut syntax = FileSyntax::default();
    for (name, value) in &call.0 {
        syntax.set(&name.to_string(), value)?;
    }
    let as_written =
        map! { "template_path" => src, "template_destpath" => call.text_or_empty("dest") };
    let text = call.vars().render_file(&path, &syntax, as_written)?;
    let content = Content::Bytes(encoding.encode(&text)?);
    let writer = FileWriter::with_attributes(call, Attributes::for_copy(call)?)?;
    let writer = with_preserved_mode(call, &writer, path.metadata()?.permissions().mode());
    let dest = call.host_path(call.text_or_empty("dest")).await?;
    let destination =
        Destination { dest: &dest, name: Some(base_name(src)), follow: call.flag("follow") };
    let source = path.display().to_string();
    let mut reply = destination.upload(call, &writer, &content, &source).await?;
    reply.diffs.iter_mut().for_each(|diff| diff.after_name = Some(source.clone()));
    Ok(reply.with("src", source))
}
