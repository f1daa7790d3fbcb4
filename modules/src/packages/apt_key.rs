//! `apt_key`.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, bytes_of, map};

use crate::catalogue::{Spec, module};
use crate::files::Extra;
use crate::network::read_url;
use crate::program::{CommandLine, command_line};
use crate::{Call, Reply};

pub const APT_KEY: Spec = module(
    "apt_key",
    "id data file:path url keyserver keyring:path state:absent,present=present validate_certs:bool",
    |call| Box::pin(apt_key(call)),
);

/// The IDs of the keys and subkeys that gpg lists with `--with-colons`. Expired ones are left out
/// unless `with_expired` is set.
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
    let program = command_line!["apt-key"].option("--keyring", call.non_empty("keyring"));
    let mut key = None;
    let given = match call.non_empty("id") {
        Some(id) => id.to_owned(),
        None => {
            ensure!(!call.has("keyserver"), "Missing key_id, required with keyserver.");
            first_id(call, key.insert(key_data(call).await?)).await?
        }
    };
    let id = given.to_uppercase().trim_start_matches("0X").replace(' ', "");
    let is_id = id.chars().all(|c| c.is_ascii_hexdigit()) && (id.len() == 8 || id.len() >= 16);
    ensure!(is_id, "Invalid key_id");
    let long_id = last_digits(&id, 16).to_owned();
    let installed = async || {
        let list = program.clone().args(["adv", "--list-public-keys", "--with-colons"]);
        let all = ids(&call.read(&list).await?, !call.wants_present());
        anyhow::Ok(
            all.iter()
                .map(|key_id| last_digits(key_id, long_id.len()).to_owned())
                .collect::<Vec<_>>(),
        )
    };
    let before = installed().await?;
    let changed = before.contains(&long_id) != call.wants_present();
    let mut reply = Reply::new(changed).with_all(map! {
        "id" => &given,
        "key_id" => &id,
        "fp" => &long_id,
        "short_id" => last_digits(&id, 8),
        "before" => Value::from_iter(&before),
    });
    if !changed || call.is_check() {
        return Ok(reply);
    }
    if !call.wants_present() {
        call.change(&program.clone().args(["del", &long_id])).await?;
    } else if let Some(server) = call.non_empty("keyserver") {
        fetch_from_keyserver(call, program.clone(), server, &id).await?;
    } else {
        let key = match key {
            Some(key) => key,
            None => key_data(call).await?,
        };
        call.change(&program.clone().args(["add", "-"]).input(key)).await?;
    }
    let after = installed().await?;
    ensure!(
        after.contains(&long_id) == call.wants_present(),
        "apt-key did not fail, but the key {id} is not as asked; check that the id is right"
    );
    reply.set("after", Value::from_iter(after));
    Ok(reply)
}

fn last_digits(id: &str, digits: usize) -> &str {
    id.get(id.len().saturating_sub(digits)..).unwrap_or(id)
}

async fn first_id(call: &Call<'_>, key: &[u8]) -> Result<String> {
    let shown = call.with_temporary_folder(async |home| {
        let show_keys =
            command_line!["gpg", "--homedir", home, "--with-colons", "--show-keys"].input(key);
        call.read(&show_keys).await
    });
    ids(&shown.await?, true).into_iter().next().context("Invalid key_id")
}

async fn fetch_from_keyserver(
    call: &Call<'_>,
    program: CommandLine,
    server: &str,
    id: &str,
) -> Result<()> {
    const TRIES: usize = 5;
    // gpg does not read the proxy variables by itself, so the proxy is passed as an option.
    const PROXY: &str = r#"field proxy
        printf %s "${HTTPS_PROXY:-${https_proxy:-${HTTP_PROXY:-${http_proxy:-}}}}""#;
    let proxy = call.probe(call.script(PROXY)).await?.filled("proxy");
    let program = program
        .args(["adv", "--no-tty", "--keyserver", server])
        .option("--keyserver-options", proxy.map(|proxy| format!("http-proxy={proxy}")))
        .args(["--recv", id]);
    let mut result = call.try_change(&program).await?;
    for _ in 1..TRIES {
        if result.is_ok() {
            break;
        }
        result = call.try_change(&program).await?;
    }
    if result.is_ok() {
        return Ok(());
    }
    Err(result.failure(format!("Error fetching key {id} from keyserver: {server}")).into_error())
}

async fn key_data(call: &Call<'_>) -> Result<Vec<u8>> {
    match (call.non_empty("file"), call.non_empty("url")) {
        (Some(path), _) => call
            .inspect(path, Extra::Content)
            .await?
            .content
            .with_context(|| format!("there is no file {path}")),
        (_, Some(url)) => Ok(bytes_of(&read_url(call, call.http_options(), url).await?)),
        _ => call
            .non_empty("data")
            .map(bytes_of)
            .context("one of data, file, keyserver and url is needed"),
    }
}
