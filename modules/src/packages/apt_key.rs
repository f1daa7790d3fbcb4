//! `apt_key`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of, map};

use crate::catalogue::{Spec, module};
use crate::files::Also;
use crate::network::read_url;
use crate::program::{Words, words};
use crate::{Call, Reply};

pub const APT_KEY: Spec = module(
    "apt_key",
    "id data file:path url keyserver keyring:path state:absent,present=present validate_certs:bool",
    |call| Box::pin(apt_key(call)),
)
.untried("`keyserver`");

/// Of the keys and subkeys that gpg lists with `--with-colons`, but for those that have expired.
fn ids(listed: &str, with_expired: bool) -> Vec<String> {
    let keys = listed
        .lines()
        .map(|line| line.split(':').collect::<Vec<_>>())
        .filter(|columns| matches!(columns.first(), Some(&("pub" | "sub"))));
    keys.filter(|columns| with_expired || columns.get(1) != Some(&"e"))
        .filter_map(|columns| Some((*columns.get(4)?).to_owned()))
        .collect()
}

async fn apt_key(call: &Call<'_>) -> Result<Reply> {
    call.at_most_one_of(&["data", "file", "keyserver", "url"])?;
    let program: Words = words!["apt-key"].option("--keyring", call.filled("keyring"));
    let installed = async || {
        anyhow::Ok(ids(
            &call
                .read(&program.clone().all(["adv", "--list-public-keys", "--with-colons"]))
                .await?,
            !call.is_wanted(),
        ))
    };
    let (mut key, mut id) = (
        None,
        call.filled("id").map(|id| id.trim_start_matches("0x").replace(' ', "").to_uppercase()),
    );
    if id.is_none() {
        ensure!(!call.has("keyserver"), "Missing key_id, required with keyserver.");
        let bytes = key.insert(material(call).await?).clone();
        let shown = call.with_temporary_folder(async |home| {
            call.read(
                &words!["gpg", "--homedir", home, "--with-colons", "--show-keys"].input(bytes),
            )
            .await
        });
        id = ids(&shown.await?, true).into_iter().next();
    }
    let id = id
        .filter(|id| id.chars().all(|c| c.is_ascii_hexdigit()) && (id.len() == 8 || id.len() >= 16))
        .context("Invalid key_id")?;
    let end = |length: usize| &id[id.len().saturating_sub(length)..];
    let has = |all: &[String]| all.iter().any(|own| own.ends_with(end(16)));
    let before = installed().await?;
    let changed = has(&before) != call.is_wanted();
    let mut reply = Reply::new(changed).with_all(map! { "id" => &id, "key_id" => &id, "fp" => end(16), "short_id" => end(8), "before" => Value::from_iter(&before) });
    if changed && !call.is_check() {
        let change = match (call.filled("keyserver"), key) {
            _ if !call.is_wanted() => program.clone().all(["del", end(16)]),
            (Some(server), _) => {
                program.clone().all(["adv", "--no-tty", "--keyserver", server, "--recv", &id])
            }
            (None, Some(key)) => program.clone().all(["add", "-"]).input(key),
            (None, None) => program.clone().all(["add", "-"]).input(material(call).await?),
        };
        call.change(&change).await?;
        let after = installed().await?;
        ensure!(
            has(&after) == call.is_wanted(),
            "apt-key did not fail, but the key {id} is not as asked; check that the id is right"
        );
        reply.set("after", Value::from_iter(after));
    }
    Ok(reply)
}

async fn material(call: &Call<'_>) -> Result<Vec<u8>> {
    match (call.filled("file"), call.filled("url")) {
        (Some(path), _) => call
            .look(path, Also::Content)
            .await?
            .content
            .with_context(|| format!("there is no file {path}")),
        (_, Some(url)) => Ok(bytes_of(&read_url(call, url).await?)),
        _ => call
            .filled("data")
            .map(bytes_of)
            .context("one of data, file, keyserver and url is needed"),
    }
}
