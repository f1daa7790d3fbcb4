//! `template`.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use muster_inventory::{Encoding, FileSyntax, Value, map};

use super::copy::{Destination, with_preserved_mode};
use super::{AttributeArgs, Content, FileWriter, base_name};
use crate::arguments::{WithMap, arguments};
use crate::catalogue::{Spec, module};
use crate::{Call, Reply};

pub const TEMPLATE: Spec = module!("template", TemplateArgs, template);

arguments! {
    struct TemplateArgs {
        src: String,
        dest: String,
        backup: bool,
        force: bool = true,
        follow: bool,
        validate: Option<String>,
        directory_mode: Option<Value>,
        syntax: WithMap<SyntaxArgs>,
        output_encoding: String = "utf-8",
        remote_src: bool,
        #[expect(dead_code, reason = "a vault is always decrypted")]
        decrypt: bool,
        file_attributes: AttributeArgs,
    }
}

arguments! {
    /// Jinja's options.
    #[expect(dead_code, reason = "`FileSyntax` takes them by name")]
    struct SyntaxArgs {
        newline_sequence: Option<String>,
        block_start_string: Option<String>,
        block_end_string: Option<String>,
        variable_start_string: Option<String>,
        variable_end_string: Option<String>,
        comment_start_string: Option<String>,
        comment_end_string: Option<String>,
        trim_blocks: Option<bool>,
        lstrip_blocks: Option<bool>,
    }
}

async fn template(call: &Call<'_>, args: &TemplateArgs) -> Result<Reply> {
    ensure!(
        !args.remote_src || call.connection()?.address().is_none(),
        "remote_src is not supported: a template is read on the controller"
    );
    let src = args.src.as_str();
    let path = call.vars().find_file("templates", src)?;
    let encoding = Encoding::named(&args.output_encoding)?;
    let mut syntax = FileSyntax::default();
    for (name, value) in &args.syntax.map {
        syntax.set(&name.to_string(), value)?;
    }
    let as_written = map! { "template_path" => src, "template_destpath" => &args.dest };
    let text = call.vars().render_file(&path, &syntax, as_written)?;
    let content = Content::Bytes(encoding.encode(&text)?);
    let mut writer =
        FileWriter::for_copy(&args.file_attributes, args.backup, args.validate.as_deref())?;
    writer.has_directory_mode = args.directory_mode.is_some();
    let writer =
        with_preserved_mode(&args.file_attributes, &writer, path.metadata()?.permissions().mode());
    let dest = call.host_path(&args.dest).await?;
    let destination = Destination {
        dest: &dest,
        name: Some(base_name(src)),
        follow: args.follow,
        force: args.force,
        remote_src: args.remote_src,
        checksum: None,
        directory_mode: args.directory_mode.as_ref(),
    };
    let source = path.display().to_string();
    let mut reply = destination.upload(call, &writer, &content, &source).await?;
    reply.diffs.iter_mut().for_each(|diff| diff.after_name = Some(source.clone()));
    Ok(reply.with("src", source))
}
