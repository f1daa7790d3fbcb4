//! `deb822_repository`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use muster_inventory::{Value, bytes_of, map, upper_first};

use crate::arguments::{Presence, TextField, WithMap, arguments, at_most_one_of};
use crate::catalogue::{Spec, module};
use crate::files::{Attributes, Extra, FileWriter};
use crate::network::{HttpOptions, read_url};
use crate::{Call, Reply};

pub const DEB822_REPOSITORY: Spec =
    module!("deb822_repository", Deb822RepositoryArgs, deb822_repository);

arguments! {
    struct Deb822RepositoryArgs {
        name: String,
        state: Presence = Presence::Present,
        fields: WithMap<FieldArgs>,
        mode: Value = "0644",
        #[expect(dead_code, reason = "muster needs no Python library on the host")]
        #[since(V2_20)]
        install_python_debian: bool,
    }
}

arguments! {
    /// The fields of the source, apart from its name.
    #[expect(dead_code, reason = "they are written out by name")]
    struct FieldArgs {
        uris: Option<Vec<String>>,
        suites: Option<Vec<String>>,
        components: Option<Vec<String>>,
        types: Vec<String> = "deb",
        architectures: Option<Vec<String>>,
        signed_by: Option<String>,
        enabled: Option<bool>,
        trusted: Option<bool>,
        allow_downgrade_to_insecure: Option<bool>,
        allow_insecure: Option<bool>,
        allow_weak: Option<bool>,
        by_hash: Option<bool>,
        check_date: Option<bool>,
        check_valid_until: Option<bool>,
        date_max_future: Option<i64>,
        inrelease_path: Option<String>,
        languages: Option<Vec<String>>,
        pdiffs: Option<bool>,
        targets: Option<Vec<String>>,
        #[since(V2_21)]
        include: Option<Vec<String>>,
        #[since(V2_21)]
        exclude: Option<Vec<String>>,
    }
}

async fn deb822_repository(call: &Call<'_>, args: &Deb822RepositoryArgs) -> Result<Reply> {
    let given = &args.fields;
    at_most_one_of!(given.exclude, given.include)?;
    let name = file_stem(call, &args.name).await?;
    let dest = sources_path(&name);
    let keys = ["asc", "gpg"].map(|kind| format!("/etc/apt/keyrings/{name}.{kind}"));
    for kind in &args.fields.types {
        ensure!(
            kind == "deb" || kind == "deb-src",
            "value of types must be one or more of: deb, deb-src. Got no match for: {kind}"
        );
    }
    let mut reply = Reply::new(false)
        .with_all(map! { "repo" => Value::Null, "dest" => &dest, "key_filename" => Value::Null });
    if !args.state.is_present() {
        for path in keys.iter().chain([&dest]) {
            reply.merge_changes(call.open(path).await?.remove(call).await?);
        }
        return Ok(reply.with("key_filename", &keys[1]));
    }
    let mut fields: BTreeMap<_, _> =
        args.fields.map.iter().map(|(name, value)| (name.to_string(), text_of(value))).collect();
    fields.insert("name".into(), text_of(&Value::from(&args.name)));
    let signed_by =
        args.fields.signed_by.non_empty().map(str::trim).filter(|text| !text.contains('\n'));
    if let Some(url) = signed_by.filter(|text| url::Url::parse(text).is_ok()) {
        let key = read_url(call, HttpOptions::default(), url).await?;
        ensure!(!key.is_empty(), "Could not fetch signed_by key: {url} is empty");
        let path = &keys[usize::from(!key.contains("-----BEGIN PGP"))];
        // apt reads keys as the user `_apt`, so a new folder must be readable even under a strict
        // umask.
        let info = call.inspect(path, Extra::Nothing).await?;
        FileWriter::make_folders(call, &info, &Attributes::default().with_mode(0o755)).await?;
        let writer = FileWriter::from(Attributes::default().with_mode(0o644));
        let saved = writer.ensure_content(call, path, bytes_of(&key)).await?;
        reply.changed_if(saved.is("changed"));
        reply.set("key_filename", path);
        fields.insert("signed_by".into(), path.clone());
    } else if let Some(path) = signed_by
        && call.inspect(path, Extra::Nothing).await?.entry.is_some()
    {
        reply.set("key_filename", path);
    }
    let text: String = fields
        .iter()
        .map(|(name, value)| {
            let space = if value.is_empty() || value.starts_with('\n') { "" } else { " " };
            format!("{}:{space}{value}\n", field_name(name))
        })
        .collect();
    let writer = FileWriter::from(Attributes::from_mode(Some(&args.mode))?);
    reply.merge_changes(writer.ensure_content(call, &dest, bytes_of(&text)).await?);
    Ok(reply.with("repo", text))
}

fn sources_path(stem: &str) -> String {
    format!("/etc/apt/sources.list.d/{stem}.sources")
}

/// The name of the source's files, without their extensions. A file that has the name which
/// earlier releases gave it keeps that name.
async fn file_stem(call: &Call<'_>, name: &str) -> Result<String> {
    let lower = name.to_lowercase();
    let parts: Vec<_> = lower
        .split(|c: char| c == '_' || c.is_whitespace())
        .filter(|part| !part.is_empty())
        .collect();
    let plain = parts.join("-").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "");
    if !call.release().keeps_name_of_deb822_source()
        || call.inspect(&sources_path(&plain), Extra::Nothing).await?.entry.is_some()
    {
        return Ok(plain);
    }
    ensure!(!name.contains('/'), "name must not hold a slash, because it names a file");
    Ok(name.replace(' ', "-"))
}

fn field_name(parameter: &str) -> String {
    match parameter {
        "name" => "X-Repolib-Name".into(),
        "uris" => "URIs".into(),
        _ => parameter.split('_').map(upper_first).collect::<Vec<_>>().join("-"),
    }
}

fn text_of(value: &Value) -> String {
    let text = match value {
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        _ => value.one_or_many().iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
    };
    let continued =
        |line: &str| format!("\n    {}", if line.trim().is_empty() { "." } else { line.trim() });
    if text.contains('\n') { text.trim().lines().map(continued).collect() } else { text }
}
